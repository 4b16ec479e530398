//! Lists the loads and the writes of each block.

use crate::analysis::memory::{Contents, Frame, HintTable, Location, Write, is_whole_and_aligned};
use crate::clif::effects::has_memory_effect;
use crate::clif::snapshot::{InstInfo, Snapshot};
use crate::domain::Width;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstructionData, MemFlags, Opcode, Type, Value,
};
use std::ops::Range;

/// Some bytes, and how a load reads an integer from them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Read {
    pub location: Location,
    pub opcode: Opcode,
    pub ty: Type,
    pub flags: MemFlags,
    pub is_aligned: bool,
}

impl Read {
    pub fn is_like(self, other: Self) -> bool {
        let key = |read: Self| {
            (
                read.location.base,
                read.location.offset,
                read.opcode,
                read.ty,
            )
        };
        key(self) == key(other)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub inst: Inst,
    /// A load that would give this value just after the instruction.
    pub gives: Option<(Read, Value)>,
    /// None for a load.
    pub write: Option<Write>,
}

#[derive(Default)]
pub(super) struct Events {
    pub frame: Frame,
    all: Vec<Event>,
    blocks: SecondaryMap<Block, Range<usize>>,
}

impl Events {
    pub fn compute(
        &mut self,
        func: &Function,
        (snapshot, postorder): (&Snapshot, &[Block]),
        hints: &HintTable,
        native: Endianness,
    ) {
        self.frame.compute(func, postorder);
        self.all.clear();
        for &block in postorder {
            let start = self.all.len();
            let touches_memory = |info: &&InstInfo| has_memory_effect(info.opcode);
            for &InstInfo { inst, .. } in snapshot.insts_of(block).iter().filter(touches_memory) {
                let write = Write::of(func, &self.frame, hints, inst);
                let gives = self.given_by(func, inst, write, native);
                if write.is_some() || gives.is_some() {
                    self.all.push(Event { inst, gives, write });
                }
            }
            self.blocks[block] = start..self.all.len();
        }
    }

    fn given_by(
        &self,
        func: &Function,
        inst: Inst,
        write: Option<Write>,
        native: Endianness,
    ) -> Option<(Read, Value)> {
        let (opcode, value, id) = match func.dfg.insts[inst] {
            InstructionData::Load { opcode, flags, .. } => {
                (opcode, func.dfg.first_result(inst), flags)
            }
            InstructionData::Store {
                opcode: Opcode::Store,
                args,
                flags,
                ..
            } => (Opcode::Load, args[0], flags),
            _ => return None,
        };
        let (flags, ty) = (func.dfg.mem_flags[id], func.dfg.value_type(value));
        // Cranelift may have moved a `readonly` load past a store.
        if Width::of(ty).is_none() || flags.endianness(native) != native || flags.readonly() {
            return None;
        }
        let location = match write {
            Some(Write::Store(Contents { location, .. })) => location,
            _ => Location::of(func, &self.frame, inst)?,
        };
        let is_aligned = is_whole_and_aligned(opcode, flags);
        Some((
            Read {
                location,
                opcode,
                ty,
                flags: id,
                is_aligned,
            },
            value,
        ))
    }

    pub fn of(&self, block: Block) -> &[Event] {
        &self.all[self.blocks[block].clone()]
    }
}
