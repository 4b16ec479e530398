//! When a rewrite is sound. Nothing here is about what pays.
//!
//! Below, the leader has the index `x`, the length `len` and the margin `K`, and `s` is its clamp. The
//! follower has the index `x + c`, the length `len'` and the margin `K'`. Its guard gives null unless
//! `x + c <= len' - K'`.
//!
//! Both clamps need `len <= len'`: the two are one value, or the later load of a length that only grows.
//! Both need `x + c` not to wrap in a real run, since the follower's new address does not. And both need
//! `null_faults`, which says that a failed test was a trap with the access's code.

use super::decode::{Access, Limit, MAX_OFFSET};
use super::memories::Length;
use cranelift_codegen::Context;

/// What a leader's index is replaced by if its test fails.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Clamp {
    /// `s <= len - K` in every run, given `K <= len`. If `c + K' <= K`, then `s + c <= len' - K'`: the
    /// follower's own guard would let that index through. In a real run `s` is `x`, so it would have.
    ToLimit,
    /// `s <= len` in every run. So a follower that ends within `G` bytes of `base + s` stays within the
    /// memory and its guard region of `G` bytes. A test against the length itself fails only for an index
    /// at or past the end, and then the new address starts in the region, for leader and follower alike.
    ToLength,
}

/// An access that may lead or follow.
#[derive(Clone)]
pub(super) struct Clampable {
    pub clamp: Clamp,
    /// None if the limit is a constant.
    pub length: Option<Length>,
}

/// Whether the access faults with its own code at this address. One of 16 bytes in integer registers is made
/// in halves, in either order.
fn faults_at(access: &Access, address: u64, null_faults: Option<u64>) -> bool {
    null_faults.is_some_and(|last| address + access.size.saturating_sub(8) <= last)
}

/// Whether the guard may give `-base` as the index. With nothing added, the address is the same number.
pub(super) fn may_poison(access: &Access, null_faults: Option<u64>) -> bool {
    access.added == 0 || faults_at(access, access.offset(), null_faults)
}

impl Clampable {
    /// The base of `access` does not depend on any index.
    pub fn of(access: &Access, length: Option<Length>, null_faults: Option<u64>) -> Option<Self> {
        if !faults_at(access, access.written, null_faults) {
            return None;
        }
        let clamp = match access.limit {
            Limit::Constant(_) => Clamp::ToLimit,
            Limit::Length { margin, .. } => {
                let known = length?;
                let tests_length_itself = margin == u64::from(access.fails_at_bound);
                if tests_length_itself && access.end() <= known.guard_region {
                    Clamp::ToLength
                } else if margin <= known.min {
                    Clamp::ToLimit
                } else {
                    return None;
                }
            }
        };
        Some(Self { clamp, length })
    }
}

/// The constant `c`, if the leader covers the follower. The leader's access dominates the follower's. The
/// two have one root, one kind of clamp, and lengths from one address if they have any.
pub(super) fn distance(
    ctx: &Context,
    (leader, led): (&Access, &Clampable),
    (follower, follows): (&Access, &Clampable),
) -> Option<u64> {
    let mask = if leader.root.is_narrow {
        u32::MAX.into()
    } else {
        u64::MAX
    };
    let distance = follower.shift.wrapping_sub(leader.shift) & mask;
    if distance >= MAX_OFFSET {
        return None;
    }
    // The greatest `x` with which a real run gets past the leader.
    let greatest = match (leader.limit, follower.limit) {
        (Limit::Constant(limit), Limit::Constant(own)) => {
            (limit.checked_add(distance)? <= own).then_some(limit)?
        }
        (Limit::Length { margin, .. }, Limit::Length { margin: own, .. }) => {
            let (first, second) = (led.length?, follows.length?);
            let is_no_shorter = first.load == second.load
                || (first.growth.is_some()
                    && first.growth == second.growth
                    && (ctx.domtree).dominates(first.load, second.load, &ctx.func.layout));
            let (fits, room) = match led.clamp {
                Clamp::ToLimit => (own.checked_add(distance)? <= margin, margin),
                Clamp::ToLength => (
                    distance + follower.end() <= second.guard_region,
                    leader.end(),
                ),
            };
            (is_no_shorter && fits).then_some(first.max.saturating_sub(room))?
        }
        _ => return None,
    };
    // A memory and its guard region lie within the address space, so only a narrow sum can wrap.
    let may_wrap = leader.root.is_narrow && greatest.min(mask) + distance > mask;
    (!may_wrap).then_some(distance)
}
