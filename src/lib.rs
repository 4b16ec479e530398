//! Removes the checks that it can prove needless from Cranelift IR.
//!
//! ```
#![doc = include_str!("../examples/minimal.rs")]
//! ```
//!
//! [`optimize`] and [`compile`] need nothing more. An [`Optimizer`] adds a [`Config`], [`Hints`] and
//! reused buffers. Each gives a [`Report`]. [`Effort`] sets how much compile time is spent. With
//! `cranelift-module`, use `ProvingModule`, of the feature `module`.
//! A [`Query`] gives ranges and relations, and changes nothing.
//!
//! Results, effects, traps and their order never change. When unsure, it keeps the check.
//! docs/design.md explains how it works.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod analysis;
mod api;
mod audit;
mod base;
mod clif;
mod domain;
mod explain;
mod passes;
mod pipeline;
mod rewrite;

pub use api::*;
#[cfg(feature = "module")]
pub use pipeline::ProvingModule;
pub use pipeline::{Optimizer, Query, Runs, Timings, ValueRange, lowering_isa};

// No part of the API: support/tests/fills.rs proves this table.
#[doc(hidden)]
pub use passes::widths::fills;

use base::{MAX_SPARE_CAPACITY, reset_map, trace};
use cranelift_codegen::{CompiledCode, Context, isa::TargetIsa};
use std::cell::Cell;

/// Runs Cranelift's mid-end on `ctx.func`, and removes the checks that cannot fail.
///
/// This is [`Optimizer::optimize`] with the default settings and no hints, by an optimizer that the
/// thread keeps.
///
/// # Errors
///
/// If the ISA has the verifier on, and the function does not pass it.
pub fn optimize(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Report, Error> {
    with_own_optimizer(|optimizer| optimizer.optimize(ctx, isa, &Hints::new()))
}

/// Does what [`optimize`] does, then lowers the function. Use it in place of `Context::compile`.
///
/// The code is returned, and `Context::compiled_code` gives `None` afterwards. What is left in
/// `ctx.func` may be compiled again.
///
/// # Errors
///
/// Where `Context::compile` would give one.
pub fn compile(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<(CompiledCode, Report), Error> {
    with_own_optimizer(|optimizer| optimizer.compile(ctx, isa, &Hints::new()))
}

fn with_own_optimizer<T>(work: impl FnOnce(&mut Optimizer) -> T) -> T {
    thread_local!(static IDLE: Cell<Option<Box<Optimizer>>> = const { Cell::new(None) });
    // It is taken out while it works, so that a panic leaves none half used. A thread that is ending has none.
    let mut optimizer = IDLE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut optimizer);
    let _ = IDLE.try_with(|idle| idle.set(Some(optimizer)));
    result
}
