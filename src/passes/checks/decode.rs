//! Decodes an instruction as a [`Check`]: its shape, its question, and what a branch seems to be for.
//!
//! The role of a branch is a guess. It sets only how long a search may be, so a wrong one is sound.

use super::Question;
use crate::CheckKind;
use crate::analysis::Analysis;
use crate::analysis::ssa::{Atom, Literal};
use crate::clif::edges::{destinations, ends_in_trap, outgoing};
use crate::clif::opcodes::with_flag;
use crate::clif::points::Site;
use crate::domain::Sign;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};

/// A `return` may lie behind a few blocks that only clean up.
const MAX_JUMPS_TO_EXIT: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Check {
    pub inst: Inst,
    pub kind: CheckKind,
    pub site: Site,
    pub shape: Shape,
    /// What holds when it passes, or else what is likely. None for a table, or for a type that is
    /// not analysed.
    pub question: Option<Question>,
}

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Trap,
    OverflowTrap,
    /// The question is whether `condition` has the truth `likely`.
    Branch {
        condition: Value,
        likely: bool,
        role: Role,
    },
    Table {
        index: Value,
    },
    Select {
        condition: Value,
        likely: bool,
        result: Value,
    },
    Flag {
        flag: Value,
    },
}

/// What a branch seems to be for, by what becomes of its less likely side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// That side traps.
    Trap,
    /// It is cold.
    SlowPath,
    /// It leaves the function.
    Exit,
    /// Both sides leave the function, or are cold.
    TwoExits,
    /// The branch is a loop's own test, at its end.
    Latch,
    Logic,
}

#[inline]
pub(crate) fn kind(func: &Function, block: Block, opcode: Opcode) -> Option<CheckKind> {
    Some(match opcode {
        Opcode::Trapz | Opcode::Trapnz => CheckKind::Trap,
        Opcode::UaddOverflowTrap => CheckKind::OverflowTrap,
        Opcode::SelectSpectreGuard => CheckKind::SpectreGuard,
        Opcode::Brif if outgoing(func, block).any(|(_, target)| ends_in_trap(func, target)) => {
            CheckKind::BranchToTrap
        }
        Opcode::Brif
            if outgoing(func, block)
                .filter(|&(_, target)| is_cold_exit(func, target))
                .count()
                == 1 =>
        {
            CheckKind::BranchToExit
        }
        Opcode::Brif => CheckKind::Branch,
        Opcode::BrTable => CheckKind::Table,
        Opcode::Select => CheckKind::Select,
        opcode => with_flag(opcode).map(|_| CheckKind::OverflowFlag)?,
    })
}

impl Check {
    /// Reads an instruction of this [kind].
    pub fn decode(
        func: &Function,
        analysis: &Analysis,
        block: Block,
        inst: Inst,
        kind: CheckKind,
    ) -> Self {
        let (numbering, dfg) = (analysis.numbering(), &func.dfg);
        let site = Site {
            point: analysis.points().before(inst),
            block,
        };
        let is = |value, truth| Some(Question::Literal(Literal::new(numbering.of(value)?, truth)));
        let first = || dfg.inst_args(inst)[0];
        let (shape, question) = match kind {
            CheckKind::Trap => (
                Shape::Trap,
                is(first(), dfg.insts[inst].opcode() == Opcode::Trapz),
            ),
            CheckKind::OverflowTrap => {
                let sum = numbering.of(dfg.first_result(inst));
                (
                    Shape::OverflowTrap,
                    sum.map(|sum| Question::Atom(Atom::Fits(Sign::Unsigned, sum))),
                )
            }
            CheckKind::Branch | CheckKind::BranchToTrap | CheckKind::BranchToExit => {
                let (condition, (likely, role)) = (first(), role(func, analysis, site, inst));
                (
                    Shape::Branch {
                        condition,
                        likely,
                        role,
                    },
                    is(condition, likely),
                )
            }
            CheckKind::Table => (Shape::Table { index: first() }, None),
            CheckKind::Select | CheckKind::SpectreGuard => {
                // A guard picks a harmless constant when its check fails.
                let then = numbering.of(dfg.inst_args(inst)[1]);
                let likely = then.and_then(|then| numbering.constant(then)).is_none();
                let (condition, result) = (first(), dfg.first_result(inst));
                (
                    Shape::Select {
                        condition,
                        likely,
                        result,
                    },
                    is(condition, likely),
                )
            }
            CheckKind::OverflowFlag => {
                let flag = dfg.inst_results(inst)[1];
                (Shape::Flag { flag }, is(flag, false))
            }
        };
        Self {
            inst,
            kind,
            site,
            shape,
            question,
        }
    }
}

/// The likely truth of a branch's condition, and its role.
fn role(func: &Function, analysis: &Analysis, site: Site, branch: Inst) -> (bool, Role) {
    let targets = [0, 1].map(|edge| destinations(func, branch)[edge].block(&func.dfg.value_lists));
    let [then, otherwise] = targets.map(|target| Fate::of(func, target));
    let is_header = |block| analysis.points().scope(block).contains(site.point);
    let role = match then.max(otherwise) {
        Fate::Traps if then != otherwise => Role::Trap,
        Fate::IsCold if then != otherwise => Role::SlowPath,
        _ if targets
            .into_iter()
            .any(|target| is_header(past_bare_jump(func, target))) =>
        {
            Role::Latch
        }
        Fate::GoesOn => Role::Logic,
        _ if then != otherwise => Role::Exit,
        _ => Role::TwoExits,
    };
    (then <= otherwise, role)
}

fn past_bare_jump(func: &Function, block: Block) -> Block {
    match func
        .layout
        .first_inst(block)
        .map(|first| func.dfg.insts[first])
    {
        Some(InstructionData::Jump { destination, .. }) => destination.block(&func.dfg.value_lists),
        _ => block,
    }
}

/// What becomes of a run that enters a block. The later, the more likely that a check has failed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    GoesOn,
    Leaves,
    IsCold,
    Traps,
}

impl Fate {
    fn of(func: &Function, block: Block) -> Self {
        if ends_in_trap(func, block) {
            Self::Traps
        } else if func.layout.is_cold(block) {
            Self::IsCold
        } else if leaves(func, block) {
            Self::Leaves
        } else {
            Self::GoesOn
        }
    }
}

fn is_cold_exit(func: &Function, block: Block) -> bool {
    func.layout.is_cold(block) && leaves(func, block)
}

/// Whether a run that enters the block leaves the function, with no branch on the way.
fn leaves(func: &Function, mut block: Block) -> bool {
    for _ in 0..=MAX_JUMPS_TO_EXIT {
        match func
            .layout
            .last_inst(block)
            .map(|last| destinations(func, last))
        {
            Some([]) => return true,
            Some([next]) => block = next.block(&func.dfg.value_lists),
            _ => break,
        }
    }
    false
}
