//! The entry to the pipeline, and the buffers that it reuses from function to function.

mod census;
mod guarding;
mod late;
mod lowering;
mod midend;
#[cfg(feature = "module")]
mod module;
mod phases;
mod query;
mod record;
mod reshaping;
mod timings;
mod versioning;

pub use lowering::lowering_isa;
#[cfg(feature = "module")]
pub use module::ProvingModule;
pub use query::{Query, Runs, ValueRange};
pub use timings::Timings;

use crate::clif::flags::has_room_to_pin;
use crate::clif::version::{LOWERS_BY_LOOPS, Lower, new_lower};
use crate::rewrite::{Assumptions, PollFences, pin_loads};
use crate::{Config, Error, Hints, Report};
use cranelift_codegen::{CompiledCode, Context, ir::Function, isa::TargetIsa};
use phases::{Buffers, Run};
use record::Record;
use timings::Timer;

/// The buffers of a function of up to this many instructions are always kept for the next.
const MAX_KEPT_INSTS: usize = 2000;

/// Optimizes functions one after another, with settings and hints, and reuses its buffers.
///
/// Keep one for each thread that compiles. Its output does not depend on what it has done before.
///
/// ```
/// # use cranelift_codegen::{Context, isa, settings};
/// # let isa = isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(settings::builder()))?;
/// # let text = "function %f(i64) system_v {\nblock0(v0: i64):\n trapz v0, user1\n return\n}";
/// # let mut ctx = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
/// use clif_prove::{Config, Hints, Optimizer};
///
/// let mut optimizer = Optimizer::new(Config::default().remarks(true));
/// let this = ctx.func.dfg.block_params(ctx.func.layout.entry_block().unwrap())[0];
/// let mut hints = Hints::new();
/// hints.value(this).nonzero();
///
/// let report = optimizer.optimize(&mut ctx, &*isa, &hints)?;
/// assert_eq!(report.checks().removed, 1);
/// assert_eq!(report.remarks()[0].condition, "v0 != 0");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Optimizer {
    config: Config,
    buffers: Box<Buffers>,
    lower: Option<Box<Lower>>,
    timer: Timer,
    /// The size of the largest function whose buffers were dropped.
    most_insts: usize,
}

impl Optimizer {
    /// An optimizer with these settings.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            ..Self::default()
        }
    }

    /// Runs Cranelift's mid-end on `ctx.func`, with the passes of the [`Config`] before and after its e-graph.
    /// For a function that has been through the mid-end already, see [`Config::mid_end`].
    ///
    /// # Errors
    ///
    /// If a hint does not fit the function; or if the ISA has the verifier on, and the function does
    /// not pass it. The function is then unchanged.
    pub fn optimize(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Report, Error> {
        let report = self.run(ctx, isa, hints)?;
        self.buffers.editor.aliases.purge(&mut ctx.func);
        self.guard_against_further_mid_ends(ctx);
        self.drop_large_buffers();
        Ok(report)
    }

    /// Does what [`Optimizer::optimize`] does, then lowers the function.
    ///
    /// The code is returned, and `Context::compiled_code` gives `None` afterwards. What is left in
    /// `ctx.func` may be compiled again.
    ///
    /// # Errors
    ///
    /// Where that would give one, or `Context::compile` would.
    pub fn compile(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<(CompiledCode, Report), Error> {
        ctx.take_compiled_code();
        let report = self.run(ctx, isa, hints)?;
        self.drop_large_buffers();
        let code = self.lower.get_or_insert_with(new_lower)(ctx, isa);
        self.timer.end("lowering");
        self.guard_against_further_mid_ends(ctx);
        Ok((code?, report))
    }

    /// Those of `hints` that are true of `func`, which the last call has optimized with them.
    ///
    /// Use these to optimize or [query](Query) the output. A value, or a load that a region or a pointer names,
    /// may have been moved to where its hint is false.
    pub fn lasting_hints(&self, func: &Function, isa: &dyn TargetIsa, hints: &Hints) -> Hints {
        self.buffers.hints.lasting(func, hints, isa.endianness())
    }

    /// From now on, times each phase.
    pub fn time_phases(&mut self) {
        self.timer.switch_on();
    }

    /// The times since [`Optimizer::time_phases`] was called, if it was.
    pub fn timings(&self) -> Option<&Timings> {
        self.timer.timings()
    }

    fn run(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Report, Error> {
        self.timer.start();
        let original = lowering::original(isa);
        let isa = original.as_deref().unwrap_or(isa);
        ctx.verify_if(isa)?;
        hints.validate(&ctx.func)?;
        // Cranelift's verifier accepts a function with no blocks, but its mid-end does not.
        if ctx.func.layout.entry_block().is_none() {
            return Ok(Report::default());
        }
        let config = self.config.clone();
        let report = if !midend::is_editable(&ctx.func) {
            self.run_mid_end_alone(ctx, isa)?;
            Report {
                unmatched_hints: hints.clone(),
                ..Report::default()
            }
        } else if config.audit {
            self.run_audited(ctx, isa, hints, config)?
        } else {
            self.run_phases(ctx, isa, hints, &config, None)?
        };
        if LOWERS_BY_LOOPS {
            ctx.compute_loop_analysis();
        }
        Ok(report)
    }

    /// An audit's tests keep values alive and add extensions, so the counts come from a run without them.
    fn run_audited(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
        config: Config,
    ) -> Result<Report, Error> {
        let mut run = |ctx: &mut Context, config: Config| {
            let mut record = cfg!(debug_assertions).then(Record::default);
            let report = self.run_phases(ctx, isa, hints, &config, record.as_mut())?;
            let rewrites = report.rewrites - report.reshaped.rotated;
            let counts = (rewrites, report.steps, report.rules.clone());
            Ok::<_, Error>((report, (record, counts)))
        };
        let mut clone = Context::for_function(ctx.func.clone());
        let (shipped, shipped_decisions) = run(&mut clone, config.clone().audit(false))?;
        let (audited, audited_decisions) = run(ctx, config.remarks(false))?;
        debug_assert_eq!(
            shipped_decisions, audited_decisions,
            "an audit changes no decision"
        );
        Ok(Report {
            unaudited_facts: audited.unaudited_facts,
            ..shipped
        })
    }

    fn run_phases(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
        config: &Config,
        record: Option<&mut Record>,
    ) -> Result<Report, Error> {
        let run = Run {
            ctx,
            isa,
            config,
            buffers: &mut self.buffers,
            timer: &mut self.timer,
            assumptions: Assumptions::default(),
            report: Report::default(),
            audit_insts: 0..0,
            record,
        };
        run.all_phases(hints)
    }

    fn run_mid_end_alone(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> Result<(), Error> {
        let Buffers {
            stores,
            census,
            editor,
            hints,
            ..
        } = &mut *self.buffers;
        editor.start(&self.config);
        *hints = Default::default();
        midend::prepare(ctx, isa, &self.config)?;
        ctx.remove_constant_phis(isa)?;
        editor.aliases.resolve_all(&mut ctx.func);
        midend::optimize(ctx, isa, &self.config, stores)?;
        if has_room_to_pin(&ctx.func) {
            census.take(ctx, isa, Assumptions::default());
            pin_loads(&mut ctx.func, &census.movable_loads);
        }
        Ok(())
    }

    fn guard_against_further_mid_ends(&mut self, ctx: &mut Context) {
        PollFences::add(&mut ctx.func);
        self.buffers.stores.guard_for_good(ctx);
    }

    /// The largest functions set the peak of memory, so their tables go before they are lowered.
    fn drop_large_buffers(&mut self) {
        let insts = self.buffers.census.insts;
        if insts > MAX_KEPT_INSTS.max(self.most_insts / 2) {
            self.most_insts = self.most_insts.max(insts);
            self.buffers.shrink();
        }
    }
}
