//! What memory is known to hold, by the accesses that dominate the walk.
//!
//! A load repeats the newest dominating load or store of the same bytes, if the
//! [model of memory](crate::analysis::memory) shows that nothing between can have changed them. It could not
//! have trapped, since the earlier access did not.

use super::Walk;
use super::values::Taint;
use crate::analysis::memory::{
    Base, Contents, Frame, Location, LoopWrites, MemoryState, Version, Versions, Write,
    is_whole_and_aligned,
};
use crate::clif::edges::Edge;
use crate::clif::values::{definition, floats, home};
use cranelift_codegen::entity::{PrimaryMap, entity_impl, packed_option::PackedOption};
use cranelift_codegen::ir::{
    Block, Function, Inst, InstructionData, MemFlagsData, Opcode, Type, Value,
};
use rustc_hash::FxHashMap;

/// Two accesses with the same key see the same bytes in the same way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct AccessKey {
    base: Base,
    offset: i32,
    shape: Shape,
}

/// How a load reads its bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    opcode: Opcode,
    ty: Type,
    /// Such loads repeat only each other, since Cranelift may move them past a store.
    is_readonly: bool,
    /// The e-graph makes such a load where it is used, perhaps after a collector has moved its object.
    floats: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct KnownId(u32);
entity_impl!(KnownId, "known");

/// What some bytes held at one point of a block.
#[derive(Clone, Copy)]
struct Known {
    value: Value,
    block: Block,
    since: Version,
    is_stored: bool,
    /// Whether a load with no region has carried it past a write or a loop, as Cranelift alone would not.
    has_come_far: bool,
    older: PackedOption<KnownId>,
}

/// The best that the walk has seen of loads which may get another value on each way to them. Only
/// [forwarding](crate::passes::forwarding) can replace those.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Variables {
    #[default]
    None,
    Some,
    /// A slot that a loop changes.
    InSlotsRoundLoops,
}

#[derive(Default)]
pub(super) struct Memory {
    pub versions: Versions,
    frame: Frame,
    /// Most functions never ask what a loop writes.
    loop_writes: LoopWrites,
    has_loop_writes: bool,
    known: PrimaryMap<KnownId, Known>,
    newest: FxHashMap<AccessKey, KnownId>,
}

impl Memory {
    /// Gives the state on entry to the function.
    pub fn reset(&mut self, func: &Function, postorder: &[Block]) -> MemoryState {
        self.frame.compute(func, postorder);
        self.has_loop_writes = false;
        self.known.clear();
        crate::reset_map(&mut self.newest);
        self.versions.reset()
    }
}

impl Walk<'_> {
    /// Adds to the state of memory what the edges bring that the walk has not yet come to.
    pub(super) fn enter_cycle(&mut self, edges: &[Edge]) {
        let (versions, header) = (&mut self.state.memory.versions, self.block);
        let is_walked_or_back_edge = |edge: &Edge| {
            self.state.is_walked.contains(edge.from)
                || self.domtree.block_dominates(header, edge.from)
        };
        if edges.iter().all(is_walked_or_back_edge) {
            versions.enter_loop(&mut self.memory, header);
        } else {
            versions.write(&mut self.memory, Write::All);
        }
    }

    /// Notes what the instruction may write. Its operands have been replaced.
    #[inline]
    pub(super) fn write(&mut self, inst: Inst) {
        let Some(mut write) = Write::of(
            self.func,
            &self.state.memory.frame,
            self.options.hints,
            inst,
        ) else {
            return;
        };
        if let Write::Store(store) = &mut write {
            *store = store.renamed(|value| self.state.values[value].number);
        }
        self.state.memory.versions.write(&mut self.memory, write);
        if let Write::Store(store) = write
            && let InstructionData::Store {
                opcode: Opcode::Store,
                args: [value, _],
                flags,
                ..
            } = self.func.dfg.insts[inst]
            && let flags = self.func.dfg.mem_flags[flags]
            && !flags.readonly()
            && self.merges(flags)
        {
            let shape = Shape {
                opcode: Opcode::Load,
                ty: self.func.dfg.value_type(value),
                is_readonly: false,
                floats: false,
            };
            let (id, ..) = self.remember(store.location, shape, value);
            self.state.memory.known[id].is_stored = true;
        }
    }

    /// The earlier value that `load` would give, and the taint that its users get. If there is none, its own
    /// `result` is remembered.
    #[inline]
    pub(super) fn earlier_access(
        &mut self,
        load: Inst,
        (opcode, flags): (Opcode, MemFlagsData),
        result: Value,
    ) -> Option<(Value, Taint)> {
        if !self.merges(flags) {
            return None;
        }
        if let Some(earlier) = self.options.objects.repeated_field(result) {
            return Some((self.operand(earlier).0, Taint::REPLACED));
        }
        let location = Location::of(self.func, &self.state.memory.frame, load)?;
        let location = location.renamed(|value| self.state.values[value].number);
        let shape = Shape {
            opcode,
            ty: self.func.dfg.value_type(result),
            is_readonly: flags.readonly(),
            floats: floats(self.func, load),
        };
        let (id, known, is_stored_elsewhere) = self.remember(location, shape, result);
        if is_stored_elsewhere || (flags.alias_region().is_some() && self.is_passed(location.base))
        {
            self.done.variables = self.done.variables.max(Variables::Some);
        }
        let mut known = known?;
        if !shape.is_readonly
            && self.state.memory.versions.seen_by(&self.memory, location) > known.since
        {
            let aligned_value =
                is_whole_and_aligned(opcode, flags).then(|| self.state.values[known.value].number);
            if !self.is_unchanged(
                Contents {
                    location,
                    aligned_value,
                },
                known.since,
            ) {
                return None;
            }
            known.has_come_far |= flags.alias_region().is_none();
        }
        let newest = &mut self.state.memory.known[id];
        newest.value = known.value;
        newest.has_come_far = known.has_come_far;

        // Cranelift numbers the loads that it may move, as it does arithmetic.
        let twin = definition(self.func, known.value).map(|(twin, _)| twin);
        let taint = if shape.floats && twin.is_some_and(|twin| floats(self.func, twin)) {
            Taint::default()
        } else if shape.is_readonly || known.has_come_far || self.options.hints.has_quiet_callees()
        {
            Taint::REPLACED
        } else {
            Taint::MERGED
        };
        Some((known.value, taint))
    }

    /// Whether the base is a parameter of a block, but not of the function.
    fn is_passed(&self, base: Base) -> bool {
        matches!(base, Base::Pointer(pointer) if self.func.dfg.value_def(pointer).inst().is_none()
            && home(self.func, pointer) != self.func.layout.entry_block())
    }

    /// Accesses in the other byte order are too rare to follow.
    fn merges(&self, flags: MemFlagsData) -> bool {
        let native = self.options.endianness;
        flags.endianness(native) == native && self.options.config.removes_checks()
    }

    /// Notes that the bytes hold `value` from here on. Gives the new note, that of the newest dominating
    /// access, and whether a later store lies on another way.
    #[inline(always)]
    fn remember(
        &mut self,
        Location { base, offset, .. }: Location,
        shape: Shape,
        value: Value,
    ) -> (KnownId, Option<Known>, bool) {
        let (
            Memory {
                versions,
                known,
                newest,
                ..
            },
            is_open,
        ) = (&mut self.state.memory, &self.state.facts.is_open);
        let key = AccessKey {
            base,
            offset,
            shape,
        };
        let mut older = newest.insert(key, known.next_key());
        let mut is_stored_elsewhere = false;
        // Each that the walk has left behind is passed only once.
        while let Some(left) = older.filter(|&id| !is_open[known[id].block]) {
            is_stored_elsewhere |= known[left].is_stored;
            older = known[left].older.expand();
        }
        let id = known.push(Known {
            value,
            block: self.block,
            since: versions.now(),
            is_stored: false,
            has_come_far: false,
            older: older.into(),
        });
        (id, older.map(|id| known[id]), is_stored_elsewhere)
    }

    fn is_unchanged(&mut self, known: Contents, since: Version) -> bool {
        let Memory {
            versions,
            frame,
            loop_writes,
            has_loop_writes,
            ..
        } = &mut self.state.memory;
        let values = &self.state.values;
        versions.is_unchanged(&self.memory, (known, since), |header| {
            if !std::mem::replace(has_loop_writes, true) {
                self.loops.compute(self.func, self.cfg, self.domtree);
                loop_writes.compute(self.func, frame, self.loops, self.options.hints);
            }
            // A value of the loop that has been walked may be known to equal one from before it.
            let name = |value: Value| {
                values[value]
                    .real
                    .expand()
                    .map_or(value, |real| values[real].number)
            };
            let Some(writes) = self
                .loops
                .is_loop_header(header)
                .map(|id| loop_writes.of(id))
            else {
                return true;
            };
            let may_change = writes.may_change(known, name);
            if may_change && matches!(known.location.base, Base::Slot(_)) {
                self.done.variables = Variables::InSlotsRoundLoops;
            } else if may_change && writes.has_store_to(known.location, name) {
                self.done.variables = self.done.variables.max(Variables::Some);
            }
            may_change
        })
    }
}
