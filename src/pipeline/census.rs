//! Looks for work before any table is built: one walk that says which passes of the late stage can pay.
//!
//! Most functions have nothing for it, and listing and numbering a function costs a tenth of compiling it.
//! Leaving a pass out is always sound.

use crate::api::Tallies;
use crate::clif::values::definition;
use crate::passes::checks::kind;
use crate::passes::early::Variables;
use crate::passes::widths::{Charge, CostModel, extension_charge};
use crate::rewrite::Assumptions;
use crate::{CheckKind, Config, Count, Effort, Pass};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};
use cranelift_codegen::isa::TargetIsa;

/// A function of up to so many instructions gets every pass. It costs little, and is often a hot leaf.
const SMALL_FUNCTION: usize = 64;
/// For how many instructions the late stage is worth running, for the sake of one find.
const WORTH_OF_CHECK: usize = 128;
const WORTH_OF_CHECK_IN_LOOP: usize = 1024;
const WORTH_OF_EXTENSION_IN_LOOP: usize = 20;
const WORTH_OF_DIVISION_IN_LOOP: usize = 512;

#[derive(Default)]
pub(super) struct Census {
    /// The checks, all counted as kept.
    pub tallies: Tallies,
    pub extensions: Count,
    pub paid_extensions: Count,
    /// The loads with the flag `can_move`.
    pub movable_loads: Vec<Inst>,
    /// The instructions that subtract from a loaded length, for a check to compare with.
    pub limits: Vec<Inst>,
    /// Each `uadd_overflow_trap` that adds to the result of another.
    pub nested_sums: Vec<Inst>,
    pub guards: usize,
    pub insts: usize,
    /// Of the traps, flags, tables and branches to a cold block that may be provable.
    worth_of_checks: usize,
    worth_of_guards: usize,
    /// Of the divisions and paid extensions in loops: what rules and widths gain most on.
    worth_of_costly: usize,
    has_loops: bool,
}

impl Census {
    /// The loop analysis in `ctx` must be of this function. It may be from before the e-graph.
    pub fn take(&mut self, ctx: &Context, isa: &dyn TargetIsa, assumptions: Assumptions) {
        let (func, costs) = (&ctx.func, CostModel::of(isa));
        let mut movable_loads = std::mem::take(&mut self.movable_loads);
        let mut limits = std::mem::take(&mut self.limits);
        movable_loads.clear();
        limits.clear();
        *self = Self {
            movable_loads,
            limits,
            ..Self::default()
        };
        for block in func.layout.blocks() {
            let is_in_loop = ctx.loop_analysis.innermost_loop(block).is_some();
            self.has_loops |= is_in_loop;
            for inst in func.layout.block_insts(block) {
                self.insts += 1;
                let data = &func.dfg.insts[inst];
                match data.opcode() {
                    Opcode::Iconst | Opcode::Iadd | Opcode::Icmp | Opcode::Store | Opcode::Jump => {
                    }
                    Opcode::Udiv | Opcode::Sdiv | Opcode::Urem | Opcode::Srem => {
                        self.worth_of_costly += usize::from(is_in_loop) * WORTH_OF_DIVISION_IN_LOOP
                    }
                    Opcode::Uextend | Opcode::Sextend => {
                        if let Some(charge) = extension_charge(func, costs, inst) {
                            self.extensions.before += 1;
                            self.paid_extensions.before += u64::from(charge == Charge::Paid);
                            self.worth_of_costly +=
                                usize::from(charge == Charge::Paid && is_in_loop)
                                    * WORTH_OF_EXTENSION_IN_LOOP;
                        }
                    }
                    _ if let InstructionData::Load { flags, .. } = *data => {
                        self.movable_loads
                            .extend(func.dfg.mem_flags[flags].can_move().then_some(inst));
                    }
                    opcode => {
                        if let Some(kind) =
                            kind(func, block, opcode).filter(|_| !assumptions.contains(func, inst))
                        {
                            self.add_check(func, (block, inst), kind, is_in_loop);
                        }
                    }
                }
            }
        }
        self.extensions.after = self.extensions.before;
        self.paid_extensions.after = self.paid_extensions.before;
    }

    fn add_check(
        &mut self,
        func: &Function,
        (block, inst): (Block, Inst),
        kind: CheckKind,
        is_in_loop: bool,
    ) {
        self.tallies.add_kept(kind);
        self.guards += usize::from(kind == CheckKind::SpectreGuard);
        let operand = func.dfg.inst_args(inst)[0];
        self.limits.extend(limit(func, operand));
        let is_sum = |&arg: &Value| {
            definition(func, arg).is_some_and(|(_, data)| data.opcode() == Opcode::UaddOverflowTrap)
        };
        if kind == CheckKind::OverflowTrap && func.dfg.inst_args(inst).iter().any(is_sum) {
            self.nested_sums.push(inst);
        }
        let (total, is_promising) = match kind {
            CheckKind::Select => return,
            CheckKind::Branch
                if !func
                    .block_successors(block)
                    .any(|next| func.layout.is_cold(next)) =>
            {
                return;
            }
            CheckKind::SpectreGuard => (&mut self.worth_of_guards, !is_given(func, operand)),
            CheckKind::OverflowFlag | CheckKind::OverflowTrap => (&mut self.worth_of_checks, true),
            _ => (&mut self.worth_of_checks, !is_given(func, operand)),
        };
        *total += usize::from(is_promising)
            * if is_in_loop {
                WORTH_OF_CHECK_IN_LOOP
            } else {
                WORTH_OF_CHECK
            };
    }

    /// `config`, less the passes that are not worth running.
    pub fn worthwhile(&self, config: &Config, variables: Variables) -> Config {
        let is_all_worth_it = config.effort == Effort::Thorough || self.insts <= SMALL_FUNCTION;
        // Under hardening only bounds decide a guard, and the early stage has found most of those.
        let guards = if config.harden {
            0
        } else {
            self.worth_of_guards
        };
        let has_checks = is_all_worth_it
            || self.worth_of_checks + guards >= self.insts
            || variables == Variables::InSlotsRoundLoops;
        let has_costly = is_all_worth_it || self.worth_of_costly >= self.insts;
        let worthwhile = Pass::ALL.iter().copied().filter(|&pass| {
            let can_pay = match pass {
                Pass::Hoist | Pass::Peel | Pass::Early | Pass::Guards | Pass::Rotate => false,
                Pass::Essa => true,
                _ if config.effort == Effort::Fast => false,
                Pass::Rules | Pass::Widths => has_costly,
                Pass::Slots if variables == Variables::None => is_all_worth_it,
                _ => has_checks || has_costly,
            };
            can_pay && config.runs(pass)
        });
        let versions_loops = config.versions_loops() && self.has_loops;
        config
            .clone()
            .only(worthwhile)
            .version_loops(versions_loops)
    }
}

/// The `isub` in a condition of the shape `x >u load - K`.
fn limit(func: &Function, condition: Value) -> Option<Inst> {
    let InstructionData::IntCompare { args, .. } = definition(func, condition)?.1 else {
        return None;
    };
    match definition(func, args[1])? {
        (
            inst,
            InstructionData::Binary {
                opcode: Opcode::Isub,
                args: [length, _],
            },
        ) if definition(func, length)?.1.opcode() == Opcode::Load => Some(inst),
        _ => None,
    }
}

/// Whether a condition tests only constants and what loads and calls give. If the early stage has not
/// decided it by hints or by an earlier test, a search seldom will.
fn is_given(func: &Function, condition: Value) -> bool {
    let data_of = |value| {
        let (_, data) = definition(func, value)?;
        match data {
            InstructionData::Unary {
                opcode: Opcode::Uextend,
                arg,
            } => Some(definition(func, arg)?.1),
            _ => Some(data),
        }
    };
    let is_leaf = |data: InstructionData| {
        matches!(
            data,
            InstructionData::Load { .. } | InstructionData::UnaryImm { .. }
        ) || data.opcode().is_call()
    };
    data_of(condition).is_some_and(|data| match data {
        InstructionData::IntCompare { args, .. } => args
            .into_iter()
            .all(|side| data_of(side).is_some_and(is_leaf)),
        _ => is_leaf(data),
    })
}
