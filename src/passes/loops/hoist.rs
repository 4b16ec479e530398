//! Hoisting: makes a load once, above the loops that cannot change what it reads.
//!
//! ```text
//!                                                 v9 = load notrap can_move v0+56
//!          jump block1                            jump block1
//! block1:  v2 = load notrap can_move v0+56   =>   block1:  v2 = load notrap can_move v0+56      ; a repeat of v9
//! ```
//!
//! This only adds the load above. The early stage then merges the two, by its own proof, and the e-graph lifts
//! what has become invariant. So the new load must only be safe, and make no fact. It is `notrap`, which
//! says only that it is safe where it stands. It is also safe on the edge into a loop if
//!
//! - it is in the header, with no effect before it, so that each entry makes it anyway;
//! - it is `can_move`, and its address comes only from the function's parameters;
//! - it is the length of a memory with a `guard_region`, whose hints hold on every path; or
//! - a hint gives the range of a parameter plus an offset, which holds on every path, and that parameter is the
//!   `vmctx` or the address of a `can_move` load, and so cannot be null.
//!
//! A load that may run where the input makes none must also say nothing of later loads, since its place may
//! still be set. So it is not `readonly`, unless it is `can_move` too, and it is not `stable` or `only_grows`,
//! unless a `memory` hint names it or the input has read the place above the loop.
//!
//! None of these rests on a branch in the loop, so each holds in speculation too. An atomic load is never
//! hoisted. Each load takes bounded time.

use super::Loops;
use super::copy::copy_inst;
use super::forest::{Forest, insert_preheader, preheader};
use crate::analysis::memory::{FactsId, HintTable, PlaceFacts};
use crate::api::hints::{Bounds, Change};
use crate::clif::effects::has_effect;
use crate::clif::flags::{movable_address, pin};
use crate::clif::values::{base_and_offset, definition, floats, home, insts, loaded_width};
use crate::rewrite::Editor;
use crate::{LoopOutcome, LoopTransform};
use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{ArgumentPurpose, Endianness, Function, Inst, InstructionData, Value};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use std::cell::OnceCell;

/// An address that is made of more values stays in its loop.
const MAX_ADDRESS_PARTS: usize = 12;
/// Out of how many loops one load is lifted. Further out, it would run too seldom to matter.
const MAX_LEVELS: usize = 6;

/// Where a load is known to be safe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Safety {
    OnEntry,
    Anywhere,
    /// Anywhere, but its place may still be set, so of its hints only the range holds.
    BeforeItsFirstLoad,
}

/// The instructions to be copied above a loop, in order: an address, and then its load.
#[derive(Clone)]
struct Lift {
    insts: SmallVec<[Inst; 2]>,
    safety: Safety,
}

struct Planner<'a> {
    ctx: &'a Context,
    forest: &'a Forest,
    hints: &'a HintTable,
    endianness: Endianness,
    /// The values through which any field may be read.
    objects: FxHashSet<Value>,
    /// The first load of each hinted place, in the layout. It is made for the first question.
    first_loads: OnceCell<FxHashMap<FactsId, Inst>>,
}

impl Loops {
    /// The CFG and the dominator tree in `ctx` must be up to date, and the function must have no alias. Says
    /// whether a block has been added.
    pub fn hoist(
        &mut self,
        ctx: &mut Context,
        hints: &mut HintTable,
        endianness: Endianness,
        editor: &mut Editor,
    ) -> bool {
        let mut lifts = self.plan_lifts(ctx, hints, endianness);
        if lifts.is_empty() {
            return false;
        }
        let (func, mut has_new_blocks) = (&mut ctx.func, false);
        self.incoming.compute(func);
        for (id, lifts) in lifts.iter_mut().filter(|(_, lifts)| !lifts.is_empty()) {
            let header = self.forest.header(id);
            lifts.retain(|_| editor.may_rewrite());
            if lifts.is_empty() {
                self.journal
                    .note(header, LoopTransform::Hoist, LoopOutcome::OverLimit);
                continue;
            }
            let entries = Vec::from_iter(self.forest.entries(id, &self.incoming));
            let mut entry = entries[0];
            if preheader(func, &entries).is_none() {
                entry = insert_preheader(func, header, &entries);
                has_new_blocks = true;
            }
            for lift in &*lifts {
                lift.insert_before(func, hints, endianness, entry.branch);
            }
            self.counts.hoisted_loads += lifts.len() as u64;
            self.journal
                .note(header, LoopTransform::Hoist, LoopOutcome::Done);
        }
        has_new_blocks
    }

    fn plan_lifts(
        &mut self,
        ctx: &Context,
        hints: &HintTable,
        endianness: Endianness,
    ) -> SecondaryMap<Loop, Vec<Lift>> {
        let (func, forest) = (&ctx.func, &self.forest);
        let mut planner = Planner {
            ctx,
            forest,
            hints,
            endianness,
            objects: FxHashSet::from_iter(func.special_param(ArgumentPurpose::VMContext)),
            first_loads: OnceCell::new(),
        };
        let loads = planner.loads();
        self.changes.forget();
        let (mut lifts, mut seen) = (SecondaryMap::<_, Vec<_>>::new(), FxHashSet::default());
        for (id, load, is_certain) in loads {
            let (data, ty) = (func.dfg.insts[load], func.dfg.ctrl_typevar(load));
            let (safety, levels) = if planner.is_safe_anywhere(load) {
                (Safety::Anywhere, MAX_LEVELS)
            } else if is_certain {
                (Safety::OnEntry, 1)
            } else {
                continue;
            };
            let outermost = std::iter::successors(Some(id), |&id| forest.parent(id))
                .take(levels)
                .map_while(|id| Some((id, planner.parts(load, Some(id))?)))
                .take_while(|&(id, _)| !self.changes.may_change(ctx, hints, id, load))
                .last();
            if let Some((id, insts)) = outermost
                && seen.insert((id, data, ty))
            {
                let is_first = safety == Safety::Anywhere && planner.may_be_first(load, id);
                let safety = if is_first {
                    Safety::BeforeItsFirstLoad
                } else {
                    safety
                };
                lifts[id].push(Lift { insts, safety });
            }
        }
        lifts
    }
}

impl Planner<'_> {
    /// The `notrap` loads in loops that the e-graph does not lift, and whether each entry is certain to make them.
    fn loads(&mut self) -> Vec<(Loop, Inst, bool)> {
        let (func, mut loads) = (&self.ctx.func, Vec::new());
        for id in self.forest.loops() {
            let blocks = self.forest.own_blocks(id).iter();
            for &block in blocks.filter(|&&block| !func.layout.is_cold(block)) {
                let mut is_certain = block == self.forest.header(id);
                for inst in func.layout.block_insts(block) {
                    let data = &func.dfg.insts[inst];
                    if !matches!(data, InstructionData::Load { .. }) || has_effect(func, data) {
                        is_certain = is_certain && !has_effect(func, data);
                        continue;
                    }
                    self.objects.extend(movable_address(func, data));
                    if !floats(func, inst) {
                        loads.push((id, inst, is_certain));
                    }
                }
            }
        }
        loads
    }

    fn facts(&self, load: Inst) -> Option<PlaceFacts> {
        let func = &self.ctx.func;
        self.hints
            .of_load(func, load, loaded_width(func, load)?, self.endianness)
    }

    /// Whether the load is `stable` or `only_grows`, and the input may come to the loop before it has read that place.
    fn may_be_first(&self, load: Inst, id: Loop) -> bool {
        let Context { func, domtree, .. } = self.ctx;
        let Some(facts) = self
            .facts(load)
            .filter(|facts| facts.change != Change::Any || facts.keeps_only_its_object)
        else {
            return false;
        };
        if self.hints.memories.has_field(func, load, self.endianness) {
            return false;
        }
        let first_loads = self.first_loads.get_or_init(|| {
            let mut first_loads = FxHashMap::default();
            for inst in insts(func)
                .filter(|&inst| matches!(func.dfg.insts[inst], InstructionData::Load { .. }))
            {
                if let Some(facts) = self.facts(inst) {
                    first_loads.entry(facts.id).or_insert(inst);
                }
            }
            first_loads
        });
        let (first, header) = (
            func.layout.inst_block(first_loads[&facts.id]),
            self.forest.header(id),
        );
        !first.is_some_and(|block| block != header && domtree.block_dominates(block, header))
    }

    fn is_safe_anywhere(&self, load: Inst) -> bool {
        let func = &self.ctx.func;
        let data = &func.dfg.insts[load];
        let is_readonly = (data.memflags_data(&func.dfg)).is_some_and(|flags| flags.readonly());
        match self.facts(load) {
            _ if is_readonly && movable_address(func, data).is_none() => false,
            Some(facts) if facts.is_fixed && facts.bounds != Bounds::default() => {
                let (base, _) = base_and_offset(func, func.dfg.inst_args(load)[0], 0);
                self.objects.contains(&base)
            }
            _ if self
                .hints
                .memories
                .has_private_length(func, load, self.endianness) =>
            {
                self.parts(load, None).is_some()
            }
            // Any other hint may be true only where the load stands, and would be lost with it.
            _ if self.hints.is_bound(load) => false,
            _ => movable_address(func, data).is_some() && self.parts(load, None).is_some(),
        }
    }

    /// What computes the address of `load` from values above the loop, or with no loop from the function's
    /// parameters; and last, the load.
    fn parts(&self, load: Inst, above: Option<Loop>) -> Option<SmallVec<[Inst; 2]>> {
        let func = &self.ctx.func;
        let mut pending: SmallVec<[Value; 4]> = func.dfg.inst_args(load).into();
        let mut parts: SmallVec<[Inst; 2]> = smallvec![load];
        while let Some(value) = pending.pop() {
            let (block, definition) = (home(func, value)?, definition(func, value));
            let is_source = match above {
                Some(id) => !self.forest.contains(id, block),
                None => definition.is_none() && func.layout.entry_block() == Some(block),
            };
            if is_source {
                continue;
            }
            let (inst, data) = definition?;
            let is_held =
                || movable_address(func, &data).is_some_and(|address| !is_parameter(func, address));
            if !floats(func, inst) || is_held() || parts.len() > MAX_ADDRESS_PARTS {
                return None;
            }
            parts.push(inst);
            pending.extend_from_slice(func.dfg.inst_args(inst));
        }
        parts.reverse();
        Some(parts)
    }
}

impl Lift {
    fn insert_before(
        &self,
        func: &mut Function,
        hints: &mut HintTable,
        endianness: Endianness,
        jump: Inst,
    ) {
        let mut values = FxHashMap::default();
        for &inst in &self.insts {
            let copy = copy_inst(func, inst, &mut values);
            func.layout.insert_inst(copy, jump);
            if self.safety == Safety::OnEntry {
                hints.copy(inst, copy);
                pin(func, copy);
            } else if self.safety == Safety::Anywhere && Some(&inst) == self.insts.last() {
                hints.copy(inst, copy);
            } else if matches!(func.dfg.insts[copy], InstructionData::Load { .. }) {
                hints.keep_only_range(func, copy, endianness);
            }
        }
    }
}

fn is_parameter(func: &Function, value: Value) -> bool {
    definition(func, value).is_none() && home(func, value) == func.layout.entry_block()
}
