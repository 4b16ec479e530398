//! Binds hints to the instructions of the input, before anything is moved or merged.
//!
//! A hint on a region, or on a place behind a pointer, may be true only under a branch:
//!
//! ```text
//! brif tag, block1, block2
//! block1:  v5 = load.i64 region0 v0+8     ; "at most 10" holds here
//! block2:  v6 = load.i64 region1 v0+8     ; and not here
//! ```
//!
//! So it is bound to the very load, and only if that load stays where it is. If Cranelift's mid-end may
//! move the load, its range becomes an assumption at the load's present place, like a hint on a value.
//! A *fixed* place is a parameter of the function plus a constant. Its hints hold on every path, so
//! they are found by address, for any load and at any time.
//!
//! Hints on one subject are merged first, so the cost is linear in hints plus instructions.

use super::places::{PlaceFacts, PlaceTree};
use super::{LinearMemories, underflow};
use crate::AuditFailure;
use crate::api::hints::{Bounds, Callee, Change, Hints, Relation};
use crate::clif::values::{base_and_offset, floats, insts, loaded_width, native_load};
use crate::domain::{Range, Sign, Width};
use cranelift_codegen::entity::{EntitySet, SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Endianness, FuncRef, Function, Inst, InstructionData, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Whether a mid-end that moves `can_move` loads runs before the table is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Motion {
    LoadsStay,
    LoadsMove,
}

#[derive(Clone, Default)]
pub(crate) struct HintTable {
    places: PlaceTree,
    loads: SecondaryMap<Inst, PackedOption<super::places::FactsId>>,
    quiet_callees: EntitySet<FuncRef>,
    keeps_objects: bool,
    pub memories: LinearMemories,
    /// What holds of the results of calls and of loads that may move, wherever the input defines them.
    pub assumed: Vec<(Value, Bounds)>,
}

impl HintTable {
    /// Binds hints that fit the function. Gives those on loads and callees that match nothing.
    pub fn compute(
        &mut self,
        func: &Function,
        hints: &Hints,
        endianness: Endianness,
        motion: Motion,
    ) -> Hints {
        self.loads.clear();
        self.quiet_callees.clear();
        self.assumed.clear();
        self.keeps_objects = hints.keep_objects;
        self.memories.compute(hints);
        self.places.compute(func, &hints.loads);
        for (id, min) in underflow::minimums(func, &hints.loads, &self.places, endianness) {
            self.places.narrow(id, Bounds::at_least(min));
        }

        let mut unmatched = Hints::new();
        if !hints.loads.is_empty() {
            self.bind_loads(func, endianness, motion);
            let loads = hints.loads.iter().enumerate();
            let unused = loads.filter(|&(index, _)| !self.places.was_matched(index));
            unmatched.loads.extend(unused.map(|(_, hint)| hint.clone()));
        }
        if !hints.results.is_empty() || !hints.write_nothing.is_empty() {
            self.bind_calls(func, hints, &mut unmatched);
        }
        unmatched
    }

    fn bind_loads(&mut self, func: &Function, endianness: Endianness, motion: Motion) {
        let is_load = |&inst: &Inst| matches!(func.dfg.insts[inst], InstructionData::Load { .. });
        for inst in insts(func).filter(is_load) {
            let Some(id) = self.places.bind(func, inst, endianness) else {
                continue;
            };
            if self.places.needs_no_more_loads() {
                break;
            }
            if motion == Motion::LoadsStay || !floats(func, inst) {
                self.loads[inst] = id.into();
            } else if !self.places[id].is_fixed {
                // Its memory is `readonly`, so `stable` and `only_grows` add nothing.
                let bounds = self.places[id].bounds;
                self.assumed.push((func.dfg.first_result(inst), bounds));
            }
        }
    }

    fn bind_calls(&mut self, func: &Function, hints: &Hints, unmatched: &mut Hints) {
        let quiet: FxHashSet<_> = hints.write_nothing.iter().collect();
        let mut results = FxHashMap::<(&Callee, usize), Bounds>::default();
        for (callee, index, hint) in &hints.results {
            let bounds = results.entry((callee, *index)).or_default();
            *bounds = bounds.meet(Bounds::of(hint));
        }

        let mut called = FxHashSet::default();
        for inst in insts(func) {
            let InstructionData::Call { func_ref, .. } = func.dfg.insts[inst] else {
                continue;
            };
            for callee in Callee::naming(func, func_ref) {
                if quiet.contains(&callee) {
                    self.quiet_callees.insert(func_ref);
                }
                for (index, &value) in func.dfg.inst_results(inst).iter().enumerate() {
                    let bounds = results.get(&(&callee, index));
                    self.assumed.extend(bounds.map(|&bounds| (value, bounds)));
                }
                called.insert(callee);
            }
        }

        let results = hints.results.iter();
        (unmatched.results).extend(results.filter(|hint| !called.contains(&hint.0)).cloned());
        let quiet = hints.write_nothing.iter();
        (unmatched.write_nothing).extend(quiet.filter(|&callee| !called.contains(callee)).cloned());
    }

    /// What is known of the `width` bits that `load` reads.
    pub fn of_load(
        &self,
        func: &Function,
        load: Inst,
        width: Width,
        endianness: Endianness,
    ) -> Option<PlaceFacts> {
        let mut facts = self.as_hinted(func, load, width, endianness)?;
        if self.keeps_objects && facts.change == Change::Stable {
            let has_upper_end =
                |range: Range| range.interval(Sign::Unsigned).high < width.mask().into();
            let is_number = width.bits() < func.dfg.value_type(func.dfg.inst_args(load)[0]).bits()
                || facts.bounds.range(width).is_some_and(has_upper_end);
            if !is_number {
                facts.change = Change::Any;
                facts.keeps_only_its_object = true;
            }
        }
        Some(facts)
    }

    #[inline]
    fn as_hinted(
        &self,
        func: &Function,
        load: Inst,
        width: Width,
        endianness: Endianness,
    ) -> Option<PlaceFacts> {
        if let Some(id) = self.loads[load].expand() {
            return Some(self.places[id]);
        }
        if !self.places.has_fixed() {
            return None;
        }
        let (address, offset, _) = native_load(func, load, endianness)?;
        let (base, offset) = base_and_offset(func, address, offset);
        self.places.fixed(base, offset, width.ty())
    }

    /// Gives `copy` the hints of `load`. It must run only where the input would make that load.
    pub fn copy(&mut self, load: Inst, copy: Inst) {
        if self.loads[load].is_some() {
            self.loads[copy] = self.loads[load];
        }
    }

    /// Leaves a new `load`, which may run where the input makes none, only the range of its fixed place. The
    /// other hints speak of the loads that are made.
    pub fn keep_only_range(&mut self, func: &Function, load: Inst, endianness: Endianness) {
        let facts = loaded_width(func, load)
            .and_then(|width| self.as_hinted(func, load, width, endianness));
        if let Some(facts) = facts.filter(|facts| facts.change != Change::Any) {
            self.loads[load] = self.places.range_of(facts.id).into();
        }
    }

    /// Whether a hint names a place behind this parameter of the function.
    pub fn has_place_behind(&self, param: Value) -> bool {
        self.places.starts_at(param)
    }

    /// Those of the `hints` that were bound which are still true of `func`, now that it has been optimized.
    pub fn lasting(&self, func: &Function, hints: &Hints, endianness: Endianness) -> Hints {
        let mut misleading = EntitySet::new();
        for inst in insts(func) {
            let naming = self.places.naming(func, inst, endianness);
            let bound = self.loads[inst].expand();
            if bound.is_none() || self.places.combination(&naming) != bound {
                misleading.extend(naming);
            }
        }
        let mut lasting = Hints {
            values: Vec::new(),
            loads: Vec::new(),
            ..hints.clone()
        };
        (lasting.relations).retain(|relation| matches!(relation, Relation::Call { .. }));
        for (index, hint) in hints.loads.iter().enumerate() {
            let is_true = |id| self.places[id].is_fixed || !misleading.contains(id);
            if let Some(id) = self.places.of_hint(index).filter(|&id| is_true(id)) {
                lasting
                    .loads
                    .push(hint.with_minimum_of(self.places[id].bounds));
            }
        }
        lasting
    }

    /// Whether a hint names this very load.
    pub fn is_bound(&self, load: Inst) -> bool {
        self.loads[load].is_some()
    }

    /// Whether the instruction is a call that changes no memory. At one with a stack map, a collector may
    /// move objects, whatever the hints say.
    pub fn is_quiet_call(&self, func: &Function, inst: Inst) -> bool {
        matches!(func.dfg.insts[inst], InstructionData::Call { func_ref, .. } if self.quiet_callees.contains(func_ref))
            && func.dfg.user_stack_map_entries(inst).is_none()
    }

    /// What an audit reports if a load differs from the access that it was taken to repeat.
    pub fn blame_for_repeats(&self) -> AuditFailure {
        if self.has_quiet_callees() || self.keeps_objects {
            AuditFailure::Hint
        } else {
            AuditFailure::Rewrite
        }
    }

    pub fn keeps_objects(&self) -> bool {
        self.keeps_objects
    }

    pub fn has_quiet_callees(&self) -> bool {
        !self.quiet_callees.is_empty()
    }
}
