//! The start of a loop's first trip, which a precheck may rehearse in order to load a length.
//!
//! A `notrap` load is safe, and its hint true, only where it stands: above it the pointer may be
//! null, or the length not yet stored. So a precheck gets to such a load as the first trip would, past
//! the same conditions, and with nothing written on the way.

use crate::clif::edges::{Edge, Incoming, outgoing};
use crate::clif::effects::has_effect;
use crate::clif::flags::movable_address;
use crate::clif::values::home;
use crate::passes::loops::region::Region;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};

#[derive(Clone, Copy)]
pub(super) enum OpeningStep {
    /// An instruction that has no effect.
    Compute(Inst),
    /// The trip goes on only if `value != 0` has this truth.
    Require(Value, bool),
    Follow(Edge),
}

/// The steps from the header to the first effect, or to where the path forks or joins. `truth`
/// gives the answer for a check that has been decided, which need not be tested.
pub(super) fn steps(
    func: &Function,
    incoming: &Incoming,
    body: &Region,
    truth: impl Fn(Inst) -> Option<bool>,
) -> Vec<OpeningStep> {
    let (mut steps, mut block) = (Vec::new(), body.header);
    loop {
        for inst in func.layout.block_insts(block) {
            match func.dfg.insts[inst] {
                InstructionData::CondTrap { .. } if truth(inst).is_some() => {}
                InstructionData::CondTrap { opcode, arg, .. } => {
                    steps.push(OpeningStep::Require(arg, opcode == Opcode::Trapz));
                }
                InstructionData::Jump { .. } | InstructionData::Brif { .. } => {}
                _ if can_repeat(func, body, inst) => steps.push(OpeningStep::Compute(inst)),
                _ => return steps,
            }
        }
        let may_take =
            |edge: Edge| truth(edge.branch).is_none_or(|truth| truth == (edge.index == 0));
        let mut onward =
            outgoing(func, block).filter(|&(edge, target)| body.contains(target) && may_take(edge));
        let (Some((edge, target)), None) = (onward.next(), onward.next()) else {
            return steps;
        };
        if incoming.of(target).len() > 1 {
            return steps;
        }
        if let InstructionData::Brif { arg, .. } = func.dfg.insts[edge.branch]
            && truth(edge.branch).is_none()
        {
            steps.push(OpeningStep::Require(arg, edge.index == 0));
        }
        steps.push(OpeningStep::Follow(edge));
        block = target;
    }
}

fn can_repeat(func: &Function, body: &Region, inst: Inst) -> bool {
    // A `can_move` load is held in place only by its address, so that must stay the same.
    let data = &func.dfg.insts[inst];
    !has_effect(func, data)
        && movable_address(func, data).is_none_or(|address| !is_defined_in(func, body, address))
}

fn is_defined_in(func: &Function, body: &Region, value: Value) -> bool {
    home(func, value).is_some_and(|block| body.contains(block))
}
