//! Makes the planned rewrites, and removes what only the old guards used.

use super::cover::Clamp;
use super::decode::{Access, Limit, Test};
use super::plan::{Plan, Planned, Role};
use super::survey::Uses;
use super::{Done, GuardOptions};
use crate::clif::values::{after_definition, iconst};
use crate::rewrite::before;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, Opcode, Value, types,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// That an access may go to `address + offset`. It is for an audit to test.
pub(crate) struct NewAddress {
    pub access: Inst,
    pub address: Value,
    pub offset: u64,
    /// The condition of its guard, and the truth for which that fails.
    pub test: (Value, bool),
    pub failure: Failure,
}

/// What becomes of a rewritten access if its test fails.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    /// It cannot, once its leader has passed.
    Impossible,
    /// It traps as if it had gone to its old address.
    AsBefore,
    /// It goes to an address of at most this.
    NearNull(u64),
    /// Its `size` bytes lie in the `region` bytes after `base + length`.
    InRegion {
        base: Value,
        length: Value,
        size: u64,
        region: u64,
    },
}

struct Emitter<'a> {
    func: &'a mut Function,
    options: &'a GuardOptions<'a>,
    /// By the old guard, what takes the place of its index. No clamp stands for poison.
    indices: FxHashMap<(Inst, Option<Clamp>), Value>,
    negated: FxHashMap<Value, Value>,
    sums: FxHashMap<(Block, Value, Value), Value>,
    /// Each access with its new address and offset.
    moves: Vec<(Inst, Value, u64)>,
    done: Done,
}

pub(super) fn emit(
    func: &mut Function,
    plan: &Plan,
    uses: &mut Uses,
    options: &GuardOptions<'_>,
) -> Done {
    let old_insts = func.dfg.num_insts();
    let mut emitter = Emitter {
        func,
        options,
        indices: FxHashMap::default(),
        negated: FxHashMap::default(),
        sums: FxHashMap::default(),
        moves: Vec::new(),
        done: Done::default(),
    };
    // A leader comes before its followers, so any first part of the plan is sound.
    let changed = (plan.accesses.values()).filter(|planned| planned.role != Role::Unchanged);
    for planned in changed.take(options.rewrites_left.try_into().unwrap_or(usize::MAX)) {
        emitter.rewrite(plan, planned);
    }
    let Emitter {
        moves, mut done, ..
    } = emitter;
    for inst in (old_insts..func.dfg.num_insts()).map(Inst::new) {
        uses.add(func, inst);
    }
    // Nothing may be taken for dead until every new use is counted.
    for &(_, address, _) in &moves {
        uses.add_one(func, address);
    }
    for (access, address, offset) in moves {
        let old = set_address(func, access, address, offset);
        uses.release(func, old);
    }

    // A guard that a leader has too lives on as that leader's clamp.
    let (followers, others): (Vec<_>, Vec<_>) =
        (plan.accesses.values()).partition(|planned| matches!(planned.role, Role::Follower { .. }));
    let mut seen = FxHashSet::from_iter(others.iter().map(|planned| planned.access.guard));
    let guards = followers.iter().map(|planned| planned.access.guard);
    let gone = guards.filter(|&guard| func.layout.inst_block(guard).is_none());
    done.shared.extend(gone.filter(|&guard| seen.insert(guard)));
    done
}

impl Emitter<'_> {
    fn rewrite(&mut self, plan: &Plan, planned: &Planned) {
        let (access, counts) = (&planned.access, &mut self.done.counts);
        let (index, distance, failure) = match planned.role {
            Role::Unchanged => return,
            Role::Poisoned => {
                counts.poisoned += 1;
                let failure = match self.options.null_faults {
                    Some(last) if access.added > 0 => Failure::NearNull(last),
                    _ => Failure::Impossible,
                };
                (self.index(access, None), 0, failure)
            }
            Role::GuardedLeader if !self.options.config.audit => {
                counts.leaders += 1;
                return;
            }
            Role::GuardedLeader | Role::Leader(Clamp::ToLimit) => {
                counts.leaders += 1;
                self.trap(access);
                let index = self.index(access, Some(Clamp::ToLimit));
                (index, 0, Failure::AsBefore)
            }
            Role::Leader(Clamp::ToLength) => {
                counts.leaders += 1;
                let index = self.index(access, Some(Clamp::ToLength));
                (index, 0, failure_in_region(planned))
            }
            Role::Follower { leader, distance } => {
                counts.followers += 1;
                let clamp = planned.clampable.as_ref().map(|it| it.clamp);
                let index = self.index(&plan.accesses[leader].access, clamp);
                (index, distance, failure_in_region(planned))
            }
        };
        let sum = || {
            before(self.func, access.inst)
                .ins()
                .iadd(access.base, index)
        };
        let key = (access.block, access.base, index);
        let address = *self.sums.entry(key).or_insert_with(sum);
        let offset = distance + access.offset();
        if self.options.config.audit {
            self.done.claims.push(NewAddress {
                access: access.inst,
                address,
                offset,
                test: (access.test.condition, access.test.fails_if),
                failure,
            });
        } else {
            self.moves.push((access.inst, address, offset));
        }
    }

    fn trap(&mut self, access: &Access) {
        if self.options.config.audit {
            return;
        }
        let mut cursor = before(self.func, access.inst);
        if access.test.fails_if {
            cursor.ins().trapnz(access.test.condition, access.code);
        } else {
            cursor.ins().trapz(access.test.condition, access.code);
        }
    }

    /// The index of the access, clamped or poisoned. It is made beside the old guard, which the mid-end
    /// has lifted as far as it can.
    fn index(&mut self, access: &Access, clamp: Option<Clamp>) -> Value {
        // A clamp to the limit acts only while the leader's trap is mispredicted.
        if clamp == Some(Clamp::ToLimit) && !self.options.config.harden {
            return access.index;
        }
        if let Some(&known) = self.indices.get(&(access.guard, clamp)) {
            return known;
        }
        let fallback = match clamp {
            None => self.negated(access.base),
            Some(Clamp::ToLimit) if access.fails_at_bound => {
                let mut cursor = before(self.func, access.guard);
                let minus_one = cursor.ins().iconst(types::I64, -1);
                cursor.ins().iadd(access.bound, minus_one)
            }
            Some(_) => access.bound,
        };
        let mut cursor = before(self.func, access.guard);
        let index = guard(&mut cursor, access.test, fallback, access.index);
        self.indices.insert((access.guard, clamp), index);
        index
    }

    fn negated(&mut self, base: Value) -> Value {
        *self.negated.entry(base).or_insert_with(|| {
            let cursor = after_definition(self.func, self.func.dfg.resolve_aliases(base));
            cursor.expect("a guard uses it").ins().ineg(base)
        })
    }
}

fn failure_in_region(planned: &Planned) -> Failure {
    let access = &planned.access;
    match (&planned.clampable, access.limit) {
        (Some(own), Limit::Length { length, .. }) if own.clamp == Clamp::ToLength => {
            Failure::InRegion {
                base: access.base,
                length,
                size: access.size,
                region: own.length.map_or(0, |it| it.guard_region),
            }
        }
        _ => Failure::Impossible,
    }
}

fn guard(cursor: &mut FuncCursor<'_>, test: Test, failed: Value, passed: Value) -> Value {
    let (then, otherwise) = if test.fails_if {
        (failed, passed)
    } else {
        (passed, failed)
    };
    cursor
        .ins()
        .select_spectre_guard(test.condition, then, otherwise)
}

/// Gives the old address.
fn set_address(func: &mut Function, access: Inst, address: Value, new_offset: u64) -> Value {
    let (InstructionData::Load { arg, offset, .. }
    | InstructionData::Store {
        args: [_, arg],
        offset,
        ..
    }) = &mut func.dfg.insts[access]
    else {
        unreachable!("a guarded access is a load or a store")
    };
    let new_offset = i32::try_from(new_offset).expect("both parts are below `MAX_OFFSET`");
    *offset = new_offset.into();
    std::mem::replace(arg, address)
}

/// Turns each of these limits from `len - K` into `len + -K`. For x86-64, where the sum is one `lea`, and
/// the difference a move and a subtraction.
pub(crate) fn add_instead_of_subtracting(func: &mut Function, limits: &[Inst]) {
    for &inst in limits {
        if let InstructionData::Binary {
            opcode: Opcode::Isub,
            args: [length, margin],
        } = func.dfg.insts[inst]
            && func.layout.inst_block(inst).is_some()
            && func.dfg.value_type(length) == types::I64
            && let Some(margin) = iconst(func, margin)
        {
            let negated = margin.wrapping_neg().cast_signed();
            let negated = before(func, inst).ins().iconst(types::I64, negated);
            func.replace(inst).iadd(length, negated);
        }
    }
}
