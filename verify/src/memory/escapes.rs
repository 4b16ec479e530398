//! Tells where a pointer from elsewhere may reach a stack slot: on any path from a use of the slot's
//! address as more than the address of a plain access. One flood of the blocks for each slot.

use crate::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, StackSlot, Value};
use std::collections::HashSet;

#[derive(Default)]
pub struct Escapes {
    /// The slot whose address each value is, perhaps with something added.
    slots: SecondaryMap<Value, Option<StackSlot>>,
    uses: SecondaryMap<StackSlot, Vec<Inst>>,
    on_entry: HashSet<(StackSlot, Block)>,
    reads_frame_pointer: bool,
}

impl Escapes {
    pub fn new(flow: &Flow<'_>) -> Self {
        let (func, mut this) = (flow.func, Self::default());
        for inst in flow
            .order
            .iter()
            .flat_map(|&block| func.layout.block_insts(block))
        {
            let data = func.dfg.insts[inst];
            let used = match data {
                InstructionData::Load { .. } => 0,
                InstructionData::Store { .. } => 1,
                _ => usize::MAX,
            };
            let slots = Vec::from_iter(
                func.dfg
                    .inst_values(inst)
                    .take(used)
                    .filter_map(|value| this.slots[value]),
            );
            match (data.opcode(), &slots[..]) {
                (Opcode::StackAddr, _) => {
                    this.slots[func.dfg.first_result(inst)] = data.stack_slot()
                }
                (Opcode::Iadd, &[slot]) => this.slots[func.dfg.first_result(inst)] = Some(slot),
                (Opcode::GetFramePointer | Opcode::GetStackPointer, _) => {
                    this.reads_frame_pointer = true
                }
                _ => slots
                    .into_iter()
                    .for_each(|slot| this.uses[slot].push(inst)),
            }
        }
        for (slot, uses) in this.uses.iter() {
            let mut todo =
                Vec::from_iter(uses.iter().filter_map(|&inst| func.layout.inst_block(inst)));
            while let Some(block) = todo.pop() {
                todo.extend(
                    func.block_successors(block)
                        .filter(|&next| this.on_entry.insert((slot, next))),
                );
            }
        }
        this
    }

    pub fn slot_of(&self, pointer: Value) -> Option<StackSlot> {
        self.slots[pointer]
    }

    pub fn has_escaped(&self, flow: &Flow<'_>, slot: StackSlot, at: Inst) -> bool {
        let layout = &flow.func.layout;
        let block = layout.inst_block(at);
        let is_just_before = |&inst: &Inst| {
            layout.inst_block(inst) == block && flow.position(inst) <= flow.position(at)
        };
        self.reads_frame_pointer
            || block.is_some_and(|block| self.on_entry.contains(&(slot, block)))
            || self.uses[slot].iter().any(is_just_before)
    }
}
