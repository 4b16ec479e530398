//! Keeps Cranelift's mid-end from carrying memory across an `interrupt_poll`, whose handler may do anything.
//!
//! Cranelift 0.139 takes a poll for a store with no alias region. So it merges the loads of a region across
//! one, and drops such a store. Our passes would give it more occasion to:
//!
//! ```text
//! n = load region0 p; ...; interrupt_poll          ; a peeled first trip
//! loop:  n = load region0 p; ...; interrupt_poll   ; this load would go, though the handler changes it
//! ```
//!
//! A `sequence_point` after the poll is a fence to the mid-end, and has no machine code.
//! Cost: a walk of the instructions, where Cranelift has the fault and the function may have a poll.

use super::after;
use crate::clif::values::insts;
use crate::clif::version::POLL_IS_NO_FENCE;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode};
use cranelift_codegen::isa::CallConv;

/// The fences that were added.
pub(crate) struct PollFences(Vec<Inst>);

impl PollFences {
    /// Adds a fence after each poll that has none.
    pub fn add(func: &mut Function) -> Self {
        if !POLL_IS_NO_FENCE || func.signature.call_conv != CallConv::Tail {
            return Self(Vec::new());
        }
        let opcode = |inst| func.dfg.insts[inst].opcode();
        let needs_fence = |&inst: &Inst| {
            matches!(func.dfg.insts[inst], InstructionData::IntAddTrap { .. })
                && opcode(inst).can_store()
                && func.layout.next_inst(inst).map(opcode) != Some(Opcode::SequencePoint)
        };
        let polls = Vec::from_iter(insts(func).filter(needs_fence));
        let fence = |poll| after(func, poll).ins().sequence_point();
        Self(polls.into_iter().map(fence).collect())
    }

    /// Our analyses must not meet them: with no stack map, a fence would end what `keep_objects` carries over.
    pub fn remove(self, func: &mut Function) {
        for fence in self.0 {
            if func.layout.inst_block(fence).is_some() {
                func.layout.remove_inst(fence);
            }
        }
    }
}
