//! The pipeline.

use crate::{Config, Error, Hints, Report, lowering};
use cranelift_codegen::{CompiledCode, Context, isa::TargetIsa};

/// Optimizes functions one after another, with settings and hints, and reuses its buffers.
#[derive(Default)]
pub struct Optimizer {
    config: Config,
}

impl Optimizer {
    /// An optimizer with these settings.
    pub fn new(config: Config) -> Self {
        Self { config }
    }

    /// Runs Cranelift's mid-end on `ctx.func`.
    pub fn optimize(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Report, Error> {
        hints.validate(&ctx.func)?;
        ctx.optimize(isa, &mut Default::default())?;
        Ok(Report::default())
    }

    /// Optimizes, then lowers.
    pub fn compile(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<(CompiledCode, Report), Error> {
        let report = self.optimize(ctx, isa, hints)?;
        Ok((lowering::lower(ctx, isa)?, report))
    }
}
