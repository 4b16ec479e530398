//! Gives each guarded access its leader, and then picks the rewrites that pay.
//!
//! Prices are in instructions of x86-64, each weighed by how often its block is guessed to run. An audit
//! takes every rewrite that is sound, since its own tests would change the prices.

use super::GuardOptions;
use super::cover::{self, Clamp, Clampable};
use super::decode::{Access, Root};
use super::memories::Memories;
use super::survey::Survey;
use crate::clif::values::home;
use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntityRef, PrimaryMap, entity_impl};
use cranelift_codegen::ir::{Block, Value};
use rustc_hash::FxHashMap;

/// A follower looks at no more of the leaders on its root, the nearest first.
const MAX_LEADERS: usize = 16;
/// Loops deeper than this are taken to run no more often.
const MAX_DEPTH: usize = 5;
/// A follower saves a limit, a comparison, a sum and a conditional move.
const GAIN_OF_FOLLOWER: u64 = 4;
/// A clamp to the limit needs a second comparison, and a jump.
const COST_OF_TRAP: u64 = 2;
/// Negating a base takes two instructions and a register, and each poisoned guard saves one or two.
const POISONED_GUARDS_PER_BASE: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AccessId(u32);
entity_impl!(AccessId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Unchanged,
    Poisoned,
    Leader(Clamp),
    /// It keeps its guard, at which it faults as before, and only its followers use its clamp. That suits a
    /// guard that has been lifted out of the access's loop, where a trap could not follow it.
    GuardedLeader,
    Follower {
        leader: AccessId,
        distance: u64,
    },
}

pub(super) struct Planned {
    pub access: Access,
    pub clampable: Option<Clampable>,
    pub role: Role,
    /// For a leader: the leader before it with the same [`Family`].
    previous: Option<AccessId>,
    /// For a leader: what its followers would save.
    gain: u64,
}

/// What a leader and its followers have in common. The pair is the address of their lengths.
type Family = (Root, Clamp, Option<(Value, i32)>);

#[derive(Default)]
pub(super) struct Plan {
    /// In preorder of the dominator tree, so a leader comes before its followers.
    pub accesses: PrimaryMap<AccessId, Planned>,
    newest_leaders: FxHashMap<Family, Option<AccessId>>,
    /// For each base, how often guards run that could be poisoned.
    poisonable: FxHashMap<Value, u64>,
    pending: Vec<Block>,
}

impl Plan {
    pub fn compute(
        &mut self,
        ctx: &Context,
        survey: &Survey,
        memories: &Memories<'_>,
        options: &GuardOptions<'_>,
    ) {
        let (func, null_faults) = (&ctx.func, options.null_faults);
        self.accesses.clear();
        crate::reset_map(&mut self.newest_leaders);
        self.pending.clear();
        self.pending.extend(func.layout.entry_block());
        while let Some(block) = self.pending.pop() {
            self.pending.extend(ctx.domtree.children(block));
            let insts = survey.accesses(block).iter();
            let insts = insts.filter(|inst| !options.audit_insts.contains(&inst.index()));
            for access in insts.filter_map(|&inst| Access::decode(func, block, inst)) {
                let may_clamp = null_faults.is_some() && memories.has_fixed_base(func, &access);
                let clampable = may_clamp.then(|| {
                    Clampable::of(&access, memories.length(func, survey, &access), null_faults)
                });
                self.add(ctx, survey, access, clampable.flatten());
            }
        }
        self.drop_costly_clamps(ctx, options);
        // On other targets a guard that gives zero is the cheapest, or the sum fits no address mode.
        if options.isa.name() == "x64" {
            self.poison(ctx, survey, options);
        }
    }

    fn add(
        &mut self,
        ctx: &Context,
        survey: &Survey,
        access: Access,
        clampable: Option<Clampable>,
    ) {
        let (id, mut role, mut previous) = (self.accesses.next_key(), Role::Unchanged, None);
        if let Some(own) = &clampable {
            let family = (
                access.root.clone(),
                own.clamp,
                own.length.map(|it| it.address),
            );
            let (newest, all) = (
                self.newest_leaders.entry(family).or_default(),
                &self.accesses,
            );
            // The walk is in preorder, so a leader that does not dominate this block dominates no later one.
            while let Some(leader) = *newest
                && !(ctx.domtree).block_dominates(all[leader].access.block, access.block)
            {
                *newest = all[leader].previous;
            }
            let leaders = std::iter::successors(*newest, |&leader| all[leader].previous);
            let covering = leaders.take(MAX_LEADERS).find_map(|leader| {
                let led = (&all[leader].access, all[leader].clampable.as_ref()?);
                Some((leader, cover::distance(ctx, led, (&access, own))?))
            });
            if let Some((leader, distance)) = covering {
                role = Role::Follower { leader, distance };
                let saved = gain(ctx, survey, &all[leader].access, &access);
                self.accesses[leader].gain += saved;
            } else {
                role = Role::Leader(own.clamp);
                previous = newest.replace(id);
            }
        }
        self.accesses.push(Planned {
            access,
            clampable,
            role,
            previous,
            gain: 0,
        });
    }

    /// A clamp to the length is cheaper than the guard that it replaces, even with no follower.
    fn drop_costly_clamps(&mut self, ctx: &Context, options: &GuardOptions<'_>) {
        for id in self.accesses.keys() {
            let Planned { access, gain, .. } = &self.accesses[id];
            let at_guard = guard_frequency(ctx, access);
            self.accesses[id].role = match self.accesses[id].role {
                Role::Leader(Clamp::ToLimit)
                    if *gain == 0 || (*gain < COST_OF_TRAP * at_guard && !options.config.audit) =>
                {
                    Role::Unchanged
                }
                Role::Leader(Clamp::ToLimit) if at_guard < frequency(ctx, access.block) => {
                    Role::GuardedLeader
                }
                Role::Follower { leader, .. } if self.accesses[leader].role == Role::Unchanged => {
                    Role::Unchanged
                }
                role => role,
            };
        }
    }

    fn poison(&mut self, ctx: &Context, survey: &Survey, options: &GuardOptions<'_>) {
        // A guard above the access's loop gives a pointer, which takes one register in place of two.
        let is_candidate = |planned: &Planned| {
            planned.role == Role::Unchanged
                && cover::may_poison(&planned.access, options.null_faults)
                && guard_frequency(ctx, &planned.access) >= frequency(ctx, planned.access.block)
        };
        crate::reset_map(&mut self.poisonable);
        for Planned { access, .. } in self.accesses.values().filter(|it| is_candidate(it)) {
            *self.poisonable.entry(access.base).or_default() +=
                guard_frequency(ctx, access) / users(ctx, survey, access);
        }
        for planned in self.accesses.values_mut().filter(|it| is_candidate(it)) {
            let base = planned.access.base;
            let at_base = home(&ctx.func, base).map_or(0, |block| frequency(ctx, block));
            if self.poisonable[&base] >= POISONED_GUARDS_PER_BASE * at_base || options.config.audit
            {
                planned.role = Role::Poisoned;
            }
        }
    }
}

/// What it saves if the follower uses the leader's clamp.
fn gain(ctx: &Context, survey: &Survey, leader: &Access, follower: &Access) -> u64 {
    if follower.guard == leader.guard {
        return 0;
    }
    let saved = GAIN_OF_FOLLOWER * guard_frequency(ctx, follower) / users(ctx, survey, follower);
    // A branch may lead round it.
    (saved / if follower.block == leader.block { 1 } else { 2 }).max(1)
}

/// How many share the access's guard.
fn users(ctx: &Context, survey: &Survey, access: &Access) -> u64 {
    let pointer = ctx.func.dfg.first_result(access.guard);
    survey.uses.of(pointer).into()
}

fn guard_frequency(ctx: &Context, access: &Access) -> u64 {
    let block = ctx.func.layout.inst_block(access.guard);
    frequency(ctx, block.unwrap_or(access.block))
}

/// A loop is taken to make eight trips, and a cold block to run an eighth as often as one in no loop.
fn frequency(ctx: &Context, block: Block) -> u64 {
    if ctx.func.layout.is_cold(block) {
        return 8;
    }
    64 << (3 * ctx.loop_analysis.loop_level(block).level().min(MAX_DEPTH))
}
