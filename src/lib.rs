//! Removes the checks that it can prove needless from Cranelift IR.
//!
//! ```
#![doc = include_str!("../examples/minimal.rs")]
//! ```
//!
//! [`optimize`] and [`compile`] need nothing more. An [`Optimizer`] adds a [`Config`], [`Hints`] and
//! reused buffers. Each gives a [`Report`]. With `cranelift-module`, see [`lowering_isa`].
//! A [`Query`] gives ranges and relations, and changes nothing.
//!
//! Results, effects, traps and their order never change. When unsure, it keeps the check.
//! docs/architecture.md maps the crate.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod audit;
mod checks;
mod config;
mod edges;
mod edit;
mod essa;
mod facts;
mod hardening;
mod hints;
mod listing;
mod lowering;
mod midend;
mod optimizer;
mod peephole;
mod query;
mod report;
mod slots;
mod tidy;
mod transform;
mod values;
mod versioning;
mod widths;

pub use config::{AuditFailure, Config, Pass, UnknownPass};
pub use hints::{Callee, HintError, Hints, LoadHint, Place, ValueHint};
pub use lowering::lowering_isa;
pub use optimizer::Optimizer;
pub use query::{Query, Runs, ValueRange};
pub use report::{
    CheckKind, Evidence, Outcome, Remark, Remedy, Report, RuleCount, Tally, Versioned,
};
pub use report::{Count, ExtensionOutcome, ExtensionRemark};
pub use widths::Price;

use cranelift_codegen::{CodegenError, CompiledCode, Context, isa::TargetIsa};

/// Why a function was not optimized or compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Cranelift refused the function.
    #[error(transparent)]
    Codegen(#[from] CodegenError),
    /// A hint does not fit the function, which is unchanged.
    #[error("bad hint: {0}")]
    Hint(#[from] HintError),
}

/// Runs Cranelift's mid-end on `ctx.func`, then removes the checks that cannot fail.
///
/// This is [`Optimizer::optimize`] with the default settings and no hints.
///
/// # Errors
///
/// If the ISA has the verifier on, and the function does not pass it.
pub fn optimize(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Report, Error> {
    Optimizer::default().optimize(ctx, isa, &Hints::new())
}

/// Does what [`optimize`] does, then lowers the function. Use it in place of `Context::compile`.
///
/// The code is returned, and is not put into the context: do not ask `Context::compiled_code`.
/// What is left in `ctx.func` is not fit for another mid-end.
///
/// # Errors
///
/// Where `Context::compile` would give one.
pub fn compile(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<(CompiledCode, Report), Error> {
    Optimizer::default().compile(ctx, isa, &Hints::new())
}

/// A hash table with room for so many is always kept.
const MAX_SPARE_CAPACITY: usize = 4096;

/// Empties a map. Clearing costs as much as its capacity, so a far larger one than its last use needed
/// is given up: one huge function must not slow all that follow.
fn reset_map<K, V>(map: &mut rustc_hash::FxHashMap<K, V>) {
    if map.capacity() > MAX_SPARE_CAPACITY.max(16 * map.len()) {
        *map = Default::default();
    }
    map.clear();
}
