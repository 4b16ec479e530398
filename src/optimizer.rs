//! The pipeline, and the buffers that it reuses from function to function.

mod rounds;

use crate::audit::{self, Places};
use crate::checks::Checks;
use crate::edit::Editor;
use crate::essa::{self, LoadOptions, Purpose, Repeats};
use crate::facts::{Choices, Facts};
use crate::hardening::Hardening;
use crate::hints::Markers;
use crate::lowering::Lowering;
use crate::peephole::Peephole;
use crate::tidy::{self, Tidy};
use crate::transform::Transform;
use crate::versioning::{Copies, Versioning};
use crate::widths::{Graphs, Widths};
use crate::{AuditFailure, Config, Error, Hints, Pass, Report, midend, report};
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CompiledCode, Context, ir::Function, isa::TargetIsa};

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
    tidy: Tidy,
    facts: Facts,
    hardening: Hardening,
    editor: Editor,
    checks: Checks,
    lowering: Lowering,
    peephole: Peephole,
    widths: Widths,
    versioning: Versioning,
}

/// What was known of a function before the mid-end.
#[derive(Clone, Copy)]
struct Input<'a> {
    hints: &'a Hints,
    markers: Markers,
    values: usize,
    round: Round<'a>,
}

/// The passes run once, unless loops are versioned.
#[derive(Clone, Copy)]
enum Round<'a> {
    Only,
    First,
    Last(&'a Copies),
}

impl Optimizer {
    /// An optimizer with these settings.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            ..Self::default()
        }
    }

    /// Runs Cranelift's mid-end on `ctx.func`, then the passes of the [`Config`].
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
        ctx.verify_if(isa)?;
        hints.validate(&ctx.func)?;
        // Cranelift's verifier accepts a function with no blocks, but its mid-end does not.
        if ctx.func.layout.entry_block().is_none() {
            return Ok(Report::default());
        }
        let values = ctx.func.dfg.num_values();
        if !midend::is_editable(&ctx.func) {
            midend::run(ctx, isa)?;
            return Ok(Report::default());
        }
        tidy::unshare_tables(&mut ctx.func);
        let markers = Markers::plant(&mut ctx.func, hints);
        midend::run(ctx, isa).inspect_err(|_| markers.remove(&mut ctx.func))?;
        let input = Input {
            hints,
            markers,
            values,
            round: Round::Only,
        };
        let report = match self.config.version_loops && self.versioning.has_loops(ctx) {
            true => self.run_rounds(ctx, isa, input),
            false => self.run_passes(ctx, isa, input),
        };
        ctx.verify_if(isa)?;
        Ok(report)
    }

    /// Does what [`Optimizer::optimize`] does, then lowers the function.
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
        let report = self.optimize(ctx, isa, hints)?;
        Ok((self.lowering.lower(ctx, isa)?, report))
    }

    fn run_passes(&mut self, ctx: &mut Context, isa: &dyn TargetIsa, input: Input<'_>) -> Report {
        self.editor.start(&self.config);
        self.facts.choices = Choices::of(isa);
        self.hardening.start(self.config.harden);
        self.tidy.start(&ctx.func, ctx.domtree.cfg_postorder());
        if self.config.runs(Pass::Tidy) {
            self.tidy
                .remove_copies(&mut ctx.func, &mut self.editor.aliases);
        }
        let options = self.load_options(isa, input.hints);
        self.read(ctx, options);
        let unchanged = self.config.remarks.then(|| ctx.func.clone());
        self.checks
            .find(&ctx.func, &self.facts.essa.flow, input.markers);
        self.widths.find(&ctx.func, isa);
        if let Round::Last(copies) = input.round {
            copies.narrow(&mut self.checks, &mut self.facts);
        }
        let places = self
            .config
            .audit
            .then(|| Places::new(&ctx.func, &self.facts.essa.flow));

        self.replace_repeated_loads(&mut ctx.func, input.hints);
        let Self {
            facts,
            hardening,
            editor,
            ..
        } = self;
        let mut transform = Transform {
            func: &mut ctx.func,
            facts,
            hardening,
            editor,
        };
        if self.config.runs(Pass::Ranges) || self.config.runs(Pass::Relations) {
            self.checks.remove(&mut transform);
        }
        let mut rules = Vec::new();
        if self.config.runs(Pass::Rules) {
            let checks_were_asked = self.config.runs(Pass::Ranges);
            rules = (self.peephole).run(&mut transform, input.markers, checks_were_asked);
        }
        if self.config.runs(Pass::Widths) {
            let graphs = Graphs {
                cfg: &ctx.cfg,
                domtree: &ctx.domtree,
                incoming: &self.tidy.incoming,
            };
            self.widths.plan(&mut transform, graphs);
        }

        let mut report = Report {
            rules,
            rewrites: self.editor.rewrites(),
            steps: self.facts.steps(),
            ran_out_of_fuel: self.facts.ran_out_of_fuel(),
            ..Report::default()
        };
        let mut flow_changed = places.is_some();
        if let Some(places) = places {
            audit::insert_tests(&mut ctx.func, &self.facts, places);
        }
        let mut remarks = Vec::new();
        if self.config.remarks {
            remarks = self.remarks(&ctx.func, input);
            report.extension_remarks =
                (self.widths).remarks(&ctx.func, &mut self.facts, input.values);
        }
        (self.widths).rebuild(&mut ctx.func, &mut self.editor, &self.tidy.incoming);
        match self.config.audit {
            _ if matches!(input.round, Round::First) => {}
            true => input.markers.keep_as_tests(&mut ctx.func),
            false => input.markers.remove(&mut ctx.func),
        }
        flow_changed |= self.editor.finish(&mut ctx.func);
        self.clean_up(ctx, isa, flow_changed);

        self.checks.count(&ctx.func, &mut report);
        self.widths.count(&ctx.func, &mut report);
        for (index, mut remark) in remarks {
            remark.outcome = self.checks.all[index].outcome;
            report.remarks.push(remark);
        }
        if let Some(func) = unchanged {
            report::add_remedies(
                &mut report.remarks,
                func,
                &self.config,
                options,
                input.values,
            );
        }
        report
    }

    fn load_options<'a>(&self, isa: &dyn TargetIsa, hints: &'a Hints) -> LoadOptions<'a> {
        LoadOptions {
            hints,
            endianness: isa.endianness(),
            repeats: self.repeats(isa, hints),
            purpose: Purpose::Analysis,
        }
    }

    /// At `speed`, the mid-end has merged the loads that it knows to be repeats.
    fn repeats(&self, isa: &dyn TargetIsa, hints: &Hints) -> Repeats {
        if !self.config.runs(Pass::Ranges) && !self.config.runs(Pass::Relations) {
            Repeats::None
        } else if isa.flags().opt_level() == OptLevel::None || !hints.write_nothing.is_empty() {
            Repeats::All
        } else {
            Repeats::OfReadonly
        }
    }

    fn read(&mut self, ctx: &Context, options: LoadOptions<'_>) {
        self.facts
            .essa
            .compute(&ctx.func, &ctx.domtree, &self.tidy.incoming, options);
        self.facts.start(&self.config);
    }

    /// The facts take a repeated load for the earlier value, so it must be that, whatever another
    /// thread writes. These go first: if the limit stops one, no fact is used after it.
    fn replace_repeated_loads(&mut self, func: &mut Function, hints: &Hints) {
        let failure = if hints.write_nothing.is_empty() {
            AuditFailure::Rewrite
        } else {
            AuditFailure::Hint
        };
        for &(load, earlier) in &self.facts.essa.loads.repeated {
            if self.editor.may_rewrite() {
                self.editor
                    .replace_blaming(func, func.dfg.first_result(load), earlier, failure);
                self.editor.remove(func, load);
            }
        }
    }

    /// The questions that remarks ask come last, so that they cannot change the code.
    fn remarks(&mut self, func: &Function, input: Input<'_>) -> Vec<(usize, crate::Remark)> {
        if self.config.harden {
            self.checks
                .all
                .iter_mut()
                .for_each(|check| check.blame_hardening(&mut self.facts));
        }
        report::remarks(
            func,
            &mut self.facts,
            &self.checks.all,
            input.markers,
            input.values,
        )
    }

    /// Leaves the CFG and the dominator tree in `ctx` up to date.
    fn clean_up(&mut self, ctx: &mut Context, isa: &dyn TargetIsa, mut flow_changed: bool) {
        if flow_changed {
            self.tidy.remove_unreachable_blocks(&mut ctx.func);
        }
        if self.config.runs(Pass::Essa) {
            ctx.flowgraph();
            self.read(
                ctx,
                LoadOptions {
                    hints: &Hints::new(),
                    endianness: isa.endianness(),
                    repeats: Repeats::None,
                    purpose: Purpose::Writing,
                },
            );
            essa::write_copies(&mut ctx.func, &self.facts.essa);
            self.tidy.remove_unreachable_blocks(&mut ctx.func);
            flow_changed = true;
        }
        if self.config.runs(Pass::Tidy) {
            if flow_changed || self.editor.rewrites() > 0 {
                self.tidy
                    .remove_copies(&mut ctx.func, &mut self.editor.aliases);
            }
            flow_changed |= self.tidy.remove_dead_code(&mut ctx.func);
        }
        if flow_changed {
            ctx.flowgraph();
        }
    }
}
