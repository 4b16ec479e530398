//! Finds the accesses to stack slots that are still *private*: no pointer from elsewhere can reach them.
//!
//! ```text
//! v1 = stack_addr ss0;  store v0, v1      ; private
//! store v0, v9                            ; so this cannot change ss0
//! v2 = load v1                            ; private
//! call fn0(v1)                            ; ss0 has escaped, on every path from here
//! ```
//!
//! A slot *escapes* where its address, or that plus an offset, is used as anything but the address of a
//! load or a store. A function reaches a slot only by its `stack_addr` or by the frame or stack pointer,
//! so until then only those loads and stores touch it.
//!
//! Cost: one walk of a function that has slots, and a few sweeps of its blocks.

use crate::clif::edges::outgoing;
use crate::clif::version::is_volatile;
use cranelift_codegen::entity::{EntityRef, EntitySet, SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, StackSlot, Value};

/// Settling takes about one sweep for each level of loops. After so many, every slot that escapes
/// anywhere is taken to have escaped everywhere.
const MAX_SWEEPS: usize = 16;

/// Slots that escape share the bits of one word. Sharing only makes a slot escape sooner.
type SlotSet = u128;

/// What a pointer is computed from.
#[derive(Clone, Copy)]
pub(super) enum Provenance {
    Slot(StackSlot),
    Other,
    /// The value is newer than the table.
    Unknown,
}

#[derive(Clone, Copy)]
struct SlotUse {
    block: Block,
    slot: StackSlot,
    /// The load or store, or none for an escape.
    access: Option<Inst>,
}

#[derive(Default)]
pub(crate) struct Frame {
    slots: SecondaryMap<Value, PackedOption<StackSlot>>,
    /// How many values the function had. None if it has no slot.
    values: Option<usize>,
    private_accesses: EntitySet<Inst>,
    /// Block by block, in reverse postorder.
    uses: Vec<SlotUse>,
    bits: SecondaryMap<StackSlot, SlotSet>,
    escaping_slots: u32,
    reads_frame_pointer: bool,
    escaped_before: SecondaryMap<Block, SlotSet>,
    escaping_in: SecondaryMap<Block, SlotSet>,
}

impl Frame {
    /// The function has no alias.
    pub fn compute(&mut self, func: &Function, postorder: &[Block]) {
        self.slots.clear();
        self.private_accesses.clear();
        self.values = (!func.sized_stack_slots.is_empty()).then(|| func.dfg.num_values());
        if self.values.is_none() {
            return;
        }
        self.slots.resize(func.dfg.num_values());
        self.uses.clear();
        self.bits.clear();
        self.escaping_slots = 0;
        self.escaped_before.clear();
        self.escaping_in.clear();
        self.reads_frame_pointer = false;
        for &block in postorder.iter().rev() {
            for inst in func.layout.block_insts(block) {
                self.read(func, block, inst);
            }
        }
        if !self.reads_frame_pointer {
            self.find_private_accesses(func, postorder);
        }
    }

    #[inline(always)]
    fn read(&mut self, func: &Function, block: Block, inst: Inst) {
        let slot_of = |frame: &Self, value| {
            debug_assert!(func.dfg.value_is_real(value));
            frame.slots[value].expand()
        };
        match func.dfg.insts[inst] {
            InstructionData::UnaryImm { .. } => {}
            InstructionData::StackAddr { stack_slot, .. } => {
                self.slots[func.dfg.first_result(inst)] = stack_slot.into();
            }
            ref data if is_volatile(func, data) => (func.dfg.inst_values(inst))
                .for_each(|value| self.note(block, slot_of(self, value), None)),
            InstructionData::Load { arg, .. } => self.note(block, slot_of(self, arg), Some(inst)),
            InstructionData::Store { args, .. } => {
                self.note(block, slot_of(self, args[0]), None);
                self.note(block, slot_of(self, args[1]), Some(inst));
            }
            InstructionData::Binary { opcode, args } => {
                match (opcode, args.map(|arg| slot_of(self, arg))) {
                    (Opcode::Iadd, [Some(slot), None] | [None, Some(slot)]) => {
                        self.slots[func.dfg.first_result(inst)] = slot.into();
                    }
                    (_, slots) => slots
                        .into_iter()
                        .for_each(|slot| self.note(block, slot, None)),
                }
            }
            InstructionData::Unary { arg, .. } => self.note(block, slot_of(self, arg), None),
            InstructionData::IntCompare { args, .. } => {
                (args.into_iter()).for_each(|arg| self.note(block, slot_of(self, arg), None));
            }
            InstructionData::NullAry { opcode } => {
                self.reads_frame_pointer |=
                    matches!(opcode, Opcode::GetFramePointer | Opcode::GetStackPointer);
            }
            _ => (func.dfg.inst_values(inst))
                .for_each(|value| self.note(block, slot_of(self, value), None)),
        }
    }

    #[inline(always)]
    fn note(&mut self, block: Block, slot: Option<StackSlot>, access: Option<Inst>) {
        let Some(slot) = slot else {
            return;
        };
        self.uses.push(SlotUse {
            block,
            slot,
            access,
        });
        if access.is_none() {
            if self.bits[slot] == 0 {
                self.bits[slot] = 1 << (self.escaping_slots % SlotSet::BITS);
                self.escaping_slots += 1;
            }
            self.escaping_in[block] |= self.bits[slot];
        }
    }

    fn find_private_accesses(&mut self, func: &Function, postorder: &[Block]) {
        if self.escaping_slots > 0 && (0..MAX_SWEEPS).all(|_| self.sweep(func, postorder)) {
            postorder
                .iter()
                .for_each(|&block| self.escaped_before[block] = SlotSet::MAX);
        }
        for uses in self.uses.chunk_by(|a, b| a.block == b.block) {
            let mut escaped = self.escaped_before[uses[0].block];
            for &SlotUse { slot, access, .. } in uses {
                match access {
                    None => escaped |= self.bits[slot],
                    Some(inst) if escaped & self.bits[slot] == 0 => {
                        self.private_accesses.insert(inst);
                    }
                    Some(_) => {}
                }
            }
        }
    }

    /// Passes the escapes along each edge. Says whether a block that it had left has got more.
    fn sweep(&mut self, func: &Function, postorder: &[Block]) -> bool {
        let (mut left, mut changed) = (EntitySet::with_capacity(func.dfg.num_blocks()), false);
        for &block in postorder.iter().rev() {
            left.insert(block);
            let escaped = self.escaped_before[block] | self.escaping_in[block];
            for (_, target) in outgoing(func, block).filter(|_| escaped != 0) {
                changed |= left.contains(target) && escaped & !self.escaped_before[target] != 0;
                self.escaped_before[target] |= escaped;
            }
        }
        changed
    }

    #[inline]
    pub(super) fn provenance(&self, pointer: Value) -> Provenance {
        if self.values.is_some_and(|values| pointer.index() >= values) {
            return Provenance::Unknown;
        }
        self.slots[pointer]
            .expand()
            .map_or(Provenance::Other, Provenance::Slot)
    }

    /// Whether the slot may have escaped by the end of the block.
    pub(super) fn may_have_escaped(&self, slot: StackSlot, block: Block) -> bool {
        self.reads_frame_pointer
            || (self.escaped_before[block] | self.escaping_in[block]) & self.bits[slot] != 0
    }

    /// Whether the load or store is of a slot that has escaped on no path to it.
    pub(super) fn is_private(&self, access: Inst) -> bool {
        self.private_accesses.contains(access)
    }
}
