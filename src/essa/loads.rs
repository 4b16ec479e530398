//! What is known of loads: the hints on their places, and which of them repeat an earlier access.

use super::{Def, ReadOptions, Scope, Var, Vars};
use crate::facts::domain::{Range, Width};
use crate::hints::{Change, Root};
use crate::values::{definition, iconst};
use cranelift_codegen::entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{
    Block, Endianness, FuncRef, Function, Inst, InstructionData, MemFlagsData, Opcode, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Which loads may be taken for repeats of earlier accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeats {
    None,
    /// Cranelift's mid-end has merged the others.
    OfReadonly,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PlaceId(u32);
entity_impl!(PlaceId, "place");

/// One address with hints, and all that they say of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct HintedPlace {
    pub address: Var,
    pub offset: i32,
    pub range: Range,
    pub change: Change,
    /// Whether the address is a parameter of the function plus a constant, so that a mispredicted
    /// branch cannot make it point elsewhere.
    pub is_fixed: bool,
}

/// A stretch of a run in which nothing is written.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Epoch(pub super::Point);

/// Two accesses with the same key see the same bytes in the same way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub address: Var,
    pub offset: i32,
    /// The opcode that loads it, and the width of the result.
    pub shape: (Opcode, Width),
    pub endianness: Endianness,
    /// None for memory that is never written.
    pub epoch: Option<Epoch>,
}

#[derive(Default)]
pub(crate) struct Loads {
    pub places: PrimaryMap<PlaceId, HintedPlace>,
    /// The loads from those places.
    pub hinted: Vec<(Inst, PlaceId)>,
    /// Loads that share their var with an earlier value. Another thread could make the two differ,
    /// so whoever uses the facts **must** replace each by that value.
    pub repeated: Vec<(Inst, Value)>,
    place_ids: FxHashMap<HintedPlace, PlaceId>,
    /// The indices of the hints on loads, by the offset that they name.
    by_offset: FxHashMap<i32, SmallVec<[usize; 2]>>,
    quiet_callees: EntitySet<FuncRef>,
    seen: FxHashMap<Access, (Value, Scope)>,
    /// The epoch in which each block ends.
    pub(super) last_epochs: SecondaryMap<Block, Epoch>,
}

impl Loads {
    pub(super) fn start(&mut self, func: &Function, options: ReadOptions<'_>) {
        self.places.clear();
        self.hinted.clear();
        self.repeated.clear();
        self.last_epochs.clear();
        crate::reset_map(&mut self.place_ids);
        crate::reset_map(&mut self.by_offset);
        crate::reset_map(&mut self.seen);
        for (index, hint) in options.hints.loads.iter().enumerate() {
            self.by_offset
                .entry(hint.place.offset)
                .or_default()
                .push(index);
        }
        self.quiet_callees.clear();
        for callee in &options.hints.write_nothing {
            self.quiet_callees.extend(callee.declarations(func));
        }
    }

    /// Whether memory may differ after the instruction. At a call with a stack map, a collector
    /// may move objects, whatever the hints say.
    pub(super) fn may_write(&self, func: &Function, inst: Inst) -> bool {
        match func.dfg.insts[inst] {
            InstructionData::Call { func_ref, .. } if self.quiet_callees.contains(func_ref) => {
                func.dfg.user_stack_map_entries(inst).is_some()
            }
            data => {
                let opcode = data.opcode();
                opcode.can_store() || opcode.is_call() || opcode.other_side_effects()
            }
        }
    }

    /// The value that an access which dominates `scope` has loaded or stored.
    pub(super) fn earlier(&self, access: Access, scope: Scope) -> Option<Value> {
        let &(value, seen_in) = self.seen.get(&access)?;
        seen_in.contains(scope.start).then_some(value)
    }

    pub(super) fn remember(&mut self, access: Access, value: Value, scope: Scope) {
        self.seen.insert(access, (value, scope));
    }

    /// The var of the `width` bits that `inst` loads.
    pub(super) fn var(
        &mut self,
        vars: &mut Vars,
        func: &Function,
        inst: Inst,
        width: Width,
        scope: Scope,
        options: ReadOptions<'_>,
    ) -> Var {
        let Some(place) = self.hinted_place(vars, func, inst, width, options) else {
            return vars.fresh(Def::Opaque, width, scope);
        };
        let id = *self
            .place_ids
            .entry(place)
            .or_insert_with(|| self.places.push(place));
        self.hinted.push((inst, id));
        if place.change == Change::Stable {
            vars.lifted(Def::Load(id), width, place.address, scope.start)
        } else {
            vars.fresh(Def::Load(id), width, scope)
        }
    }

    fn hinted_place(
        &self,
        vars: &Vars,
        func: &Function,
        inst: Inst,
        width: Width,
        options: ReadOptions<'_>,
    ) -> Option<HintedPlace> {
        if self.by_offset.is_empty() {
            return None;
        }
        let load = Load::of(func, inst, options.endianness)?;
        let (base, total) = load.base(func);
        let mut found = None;
        let offsets = [Some(load.offset), (total != load.offset).then_some(total)];
        for &index in offsets
            .iter()
            .flatten()
            .filter_map(|offset| self.by_offset.get(offset))
            .flatten()
        {
            let hint = &options.hints.loads[index];
            let path = &hint.place;
            if hint.ty != width.ty()
                || !load.is_at(
                    func,
                    path.root,
                    &path.derefs,
                    path.offset,
                    options.endianness,
                )
            {
                continue;
            }
            let place = found.get_or_insert(HintedPlace {
                address: vars.of(base)?,
                offset: total,
                range: Range::full(width),
                change: Change::Any,
                is_fixed: true,
            });
            // Hints that contradict each other are not used.
            place.range = place.range.meet(hint.value.range(width)?)?;
            place.change = place.change.max(hint.change);
            place.is_fixed &= matches!(path.root, Root::Param(_)) && path.derefs.is_empty();
        }
        found
    }
}

/// A load in the target's own byte order.
#[derive(Clone, Copy)]
struct Load {
    address: Value,
    offset: i32,
    flags: MemFlagsData,
}

impl Load {
    fn of(func: &Function, inst: Inst, native: Endianness) -> Option<Self> {
        let InstructionData::Load {
            arg, offset, flags, ..
        } = func.dfg.insts[inst]
        else {
            return None;
        };
        let flags = func.dfg.mem_flags[flags];
        (flags.endianness(native) == native).then_some(Self {
            address: arg,
            offset: offset.into(),
            flags,
        })
    }

    /// The address with an added constant moved into the offset.
    fn base(self, func: &Function) -> (Value, i32) {
        let moved = || {
            let InstructionData::Binary {
                opcode: Opcode::Iadd,
                args: [base, added],
            } = definition(func, self.address)?.1
            else {
                return None;
            };
            let added = iconst(func, added)?.cast_signed();
            Some((base, self.offset.checked_add(added.try_into().ok()?)?))
        };
        moved().unwrap_or((self.address, self.offset))
    }

    /// Whether the path names this load. It recurses once for each deref, which are few.
    fn is_at(
        self,
        func: &Function,
        root: Root,
        derefs: &[i32],
        offset: i32,
        native: Endianness,
    ) -> bool {
        let (base, total) = self.base(func);
        match (derefs.split_last(), root) {
            (None, Root::Region(user_id)) => {
                let region = self
                    .flags
                    .alias_region()
                    .map(|region| func.dfg.alias_regions[region].user_id);
                region == Some(user_id) && self.offset == offset
            }
            (None, Root::Param(index)) => {
                let params = func
                    .layout
                    .entry_block()
                    .map(|entry| func.dfg.block_params(entry));
                total == offset && params.and_then(|params| params.get(index)) == Some(&base)
            }
            (Some((&last, derefs)), _) => {
                let inst = func
                    .dfg
                    .value_def(base)
                    .inst()
                    .filter(|&inst| func.dfg.insts[inst].opcode() == Opcode::Load);
                let pointer = inst.and_then(|inst| Self::of(func, inst, native));
                total == offset
                    && pointer.is_some_and(|load| load.is_at(func, root, derefs, last, native))
            }
        }
    }
}
