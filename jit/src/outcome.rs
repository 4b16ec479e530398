//! How a call ended, and when two endings count as the same.

use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::{Function, SourceLoc, TrapCode};
use std::fmt;

/// A trap that the code declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trap {
    /// Its code.
    pub code: TrapCode,
    /// The index of the function that it is in.
    pub function: usize,
    /// The source location of the machine instruction.
    pub srcloc: SourceLoc,
    /// Whether a memory access raised it. Lowering may fold a load into its user, and `srcloc` is
    /// then the user's.
    pub by_access: bool,
}

/// How a call ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// With these results.
    Returned(Vec<DataValue>),
    /// In a trap.
    Trapped(Trap),
    /// In a signal where the code declares no trap: a stray access, or a stack overflow.
    Crashed,
    /// At the time limit.
    TimedOut,
}

impl Outcome {
    /// Whether the call returned or trapped. If not, there is nothing to compare.
    pub fn is_defined(&self) -> bool {
        matches!(self, Self::Returned(_) | Self::Trapped(_))
    }

    /// Whether both have the same results, bit for bit, or the same trap code.
    pub fn same_result(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Returned(a), Self::Returned(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.bitwise_eq(b))
            }
            (Self::Trapped(a), Self::Trapped(b)) => a.code == b.code,
            _ => false,
        }
    }

    /// [`Outcome::same_result`], and traps are at the same place, as far as that can be told.
    pub fn same_result_and_place(&self, other: &Self) -> bool {
        self.same_result(other)
            && match (self, other) {
                (Self::Trapped(a), Self::Trapped(b)) => {
                    a.function == b.function && (a.srcloc == b.srcloc || a.by_access && b.by_access)
                }
                _ => true,
            }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned(values) if values.is_empty() => write!(f, "returns"),
            Self::Returned(values) => write!(f, "returns {}", DisplayDataValues(values)),
            Self::Trapped(trap) => write!(f, "traps with {}", trap.code),
            Self::Crashed => write!(f, "crashes where no trap is declared"),
            Self::TimedOut => write!(f, "runs past the time limit"),
        }
    }
}

/// A copy of `func` in which the source location of each instruction is its own number.
///
/// Optimizers replace instructions but carry source locations over, so these lead back from a
/// trap, or from an optimized instruction, to the original.
pub fn number_instructions(func: &Function) -> Function {
    // A new function, because locations are stored relative to a base that cannot be reset.
    let mut numbered = Function::new();
    numbered.name = func.name.clone();
    numbered.stencil = func.stencil.clone();
    for name in func.params.user_named_funcs().values() {
        numbered.declare_imported_user_function(name.clone());
    }
    numbered.params.ensure_base_srcloc(SourceLoc::new(0));
    for block in &func.layout {
        for inst in func.layout.block_insts(block) {
            numbered.set_srcloc(inst, SourceLoc::new(inst.as_u32()));
        }
    }
    numbered
}
