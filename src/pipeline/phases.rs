//! The way of a function, phase by phase.
//!
//! ```text
//! prepare -> hoist, peel -> early stage -> e-graph -> census -> late stage -> guards -> rotate
//! ```

use super::census::Census;
use super::late::Decisions;
use super::midend;
use super::record::Record;
use super::timings::Timer;
use crate::analysis::certificate::EarlyStep;
use crate::analysis::memory::{HintTable, Motion, Objects};
use crate::clif::edges::unshare_tables;
use crate::passes::early::{self, Early, Variables};
use crate::passes::forwarding::Forwarding;
use crate::passes::guards::Guards;
use crate::passes::loops::{Loops, Versioning};
use crate::passes::null_tests::test_oldest_references;
use crate::passes::peephole::Peephole;
use crate::passes::tidy::Tidy;
use crate::passes::widths::Widths;
use crate::rewrite::{
    Assumptions, Editor, Relations, StoreGuards, pin_loads, pin_loads_held_in_loops,
};
use crate::{Config, Error, Hints, Pass, Report, trace};
use cranelift_codegen::{Context, ir::Function, isa::TargetIsa};
use std::ops::Range;

/// The tables that are reused from function to function.
#[derive(Default)]
pub(super) struct Buffers {
    pub hints: HintTable,
    pub editor: Editor,
    pub stores: StoreGuards,
    pub census: Census,
    pub objects: Objects,
    pub loops: Loops,
    early: Early,
    pub forwarding: Forwarding,
    pub guards: Guards,
    pub tidy: Tidy,
    pub decisions: Decisions,
    pub versioning: Versioning,
    pub peephole: Peephole,
    pub widths: Widths,
}

impl Buffers {
    /// Frees all but the hints, which [`Optimizer`](super::Optimizer) may still be asked about.
    pub fn shrink(&mut self) {
        *self = Self {
            hints: std::mem::take(&mut self.hints),
            ..Self::default()
        };
    }
}

/// The function as it was before the early stage.
pub(super) struct Input {
    /// Values with lower numbers are the embedder's.
    pub values: usize,
    /// Kept only for an audit or for remarks.
    pub func: Option<Function>,
    /// What has been done to it before the analysis.
    pub steps: Vec<EarlyStep>,
    variables: Variables,
}

pub(super) struct Run<'a> {
    pub ctx: &'a mut Context,
    pub isa: &'a dyn TargetIsa,
    pub config: &'a Config,
    pub buffers: &'a mut Buffers,
    pub timer: &'a mut Timer,
    pub assumptions: Assumptions,
    pub report: Report,
    /// The numbers of the instructions that an audit has added.
    pub audit_insts: Range<usize>,
    pub record: Option<&'a mut Record>,
}

impl Run<'_> {
    /// The function has been verified, and the hints fit it.
    pub fn all_phases(mut self, hints: &Hints) -> Result<Report, Error> {
        let mut input = self.prepare(hints)?;
        let has_loops = self.find_loops();
        if has_loops {
            self.early_stage_with_loops(&mut input)?;
        } else {
            self.early_stage(&mut input)?;
        }
        self.egraph()?;
        let late = self.census(&input);
        let has_late_stage = late.runs_any() || late.keeps_proofs();
        if has_late_stage {
            self.late_stage(&late, &mut input);
        } else {
            if let Some(record) = &mut self.record {
                **record = Record::new(&self.ctx.func, &[]);
            }
            self.finish_early();
        }
        self.guards(hints, has_late_stage);
        if has_loops {
            self.rotate();
        }
        self.report.reshaped = self.buffers.loops.counts;
        self.report.loop_remarks = self.buffers.loops.journal.take();
        self.report.rewrites += self.buffers.editor.rewrites();
        self.ctx.verify_if(self.isa)?;
        Ok(self.report)
    }

    pub(super) fn end(&mut self, phase: &'static str) {
        trace!("after the phase `{phase}`:\n{}", self.ctx.func);
        self.timer.end(phase);
    }

    pub(super) fn has_egraph(&self) -> bool {
        midend::has_egraph(self.isa, self.config)
    }

    /// Ties each hint to its place in the input, before anything is moved or merged.
    fn prepare(&mut self, hints: &Hints) -> Result<Input, Error> {
        let motion = if self.has_egraph() {
            Motion::LoadsMove
        } else {
            Motion::LoadsStay
        };
        let func = &mut self.ctx.func;
        let values = func.dfg.num_values();
        self.buffers.editor.start(self.config);
        self.buffers.forwarding.start();
        self.buffers.tidy.forget_copies();
        unshare_tables(func);
        self.assumptions
            .plant_hints(func, hints, &mut self.report.unmatched_hints);
        midend::prepare(self.ctx, self.isa, self.config)?;
        let mut relations = Relations::new(&self.ctx.func, hints);
        relations.plant_on_values(self.ctx, &mut self.assumptions);
        self.remove_copies()?;
        let (func, table) = (&mut self.ctx.func, &mut self.buffers.hints);
        self.report.unmatched_hints.append(table.compute(
            func,
            hints,
            self.isa.endianness(),
            motion,
        ));
        self.assumptions.plant(func, &table.assumed);
        relations.plant_on_fields(
            self.ctx,
            table,
            self.isa.endianness(),
            &mut self.assumptions,
        );
        relations.report(&mut self.report.unmatched_hints);
        self.end("prepare");
        Ok(Input {
            values,
            func: None,
            steps: Vec::new(),
            // Unless the early stage says otherwise, there may be any.
            variables: Variables::InSlotsRoundLoops,
        })
    }

    /// Removes the aliases, and the parameters that copy one value. Cranelift's pass costs more than ours,
    /// and finds more only where a loop has two entries or ours gives up.
    pub(super) fn remove_copies(&mut self) -> Result<(), Error> {
        let Buffers {
            editor,
            tidy,
            decisions,
            ..
        } = self.buffers;
        let (Context { func, domtree, .. }, snapshot) = (&mut *self.ctx, &mut decisions.snapshot);
        let is_done = self.config.runs(Pass::Early) && {
            snapshot.compute_params(func);
            tidy.alias_copies(func, snapshot, &mut editor.aliases)
                && snapshot.incoming.is_reducible(func, domtree)
        };
        if !is_done {
            self.ctx.remove_constant_phis(self.isa)?;
        }
        editor.aliases.resolve_all(&mut self.ctx.func);
        Ok(())
    }

    /// Sees through the moves of a collector, if a hint allows.
    fn follow_objects(&mut self, input: &mut Input) {
        let Buffers {
            hints,
            editor,
            objects,
            ..
        } = self.buffers;
        if objects.compute(self.ctx, hints, self.isa.endianness()) && self.config.removes_checks() {
            let keeps_steps = self.config.keeps_proofs();
            let record = |step| input.steps.extend(keeps_steps.then_some(step));
            test_oldest_references(&mut self.ctx.func, objects, editor, record);
        }
    }

    pub(super) fn early_stage(&mut self, input: &mut Input) -> Result<(), Error> {
        input.steps.clear();
        input.func = self.config.keeps_proofs().then(|| self.ctx.func.clone());
        if self.config.runs(Pass::Early) {
            self.follow_objects(input);
        }
        let has_egraph = self.has_egraph();
        let Buffers {
            hints,
            editor,
            objects,
            early,
            tidy,
            decisions,
            ..
        } = self.buffers;
        if self.config.runs(Pass::Early) {
            let options = early::EarlyOptions {
                config: self.config,
                hints,
                objects,
                assumptions: self.assumptions,
                endianness: self.isa.endianness(),
                has_egraph,
                copied: tidy.copied(),
            };
            let done = early.run(self.ctx, &decisions.snapshot.incoming, editor, &options);
            self.report.tallies = done.tallies;
            input.steps.extend(done.steps);
            input.variables = done.variables;
            if done.lost_edges {
                midend::remove_unreachable_blocks(self.ctx, self.isa)?;
            }
            if has_egraph {
                pin_loads_held_in_loops(self.ctx, &done.held_loads);
            }
        }
        self.end("early");
        Ok(())
    }

    fn egraph(&mut self) -> Result<(), Error> {
        midend::optimize(self.ctx, self.isa, self.config, &mut self.buffers.stores)?;
        self.end("e-graph");
        Ok(())
    }

    /// The settings of the late stage.
    fn census(&mut self, input: &Input) -> Config {
        if !self.has_egraph() {
            self.ctx.compute_loop_analysis();
        }
        self.buffers
            .census
            .take(self.ctx, self.isa, self.assumptions);
        let late = (self.buffers.census).worthwhile(self.config, input.variables);
        self.end("census");
        late
    }

    /// The end of a function that has nothing for the late stage.
    fn finish_early(&mut self) {
        let census = &self.buffers.census;
        self.report.tallies += census.tallies;
        self.report.extensions = census.extensions;
        self.report.paid_extensions = census.paid_extensions;
        pin_loads(&mut self.ctx.func, &census.movable_loads);
        if self.assumptions.has_any() {
            self.assumptions.remove(&mut self.ctx.func);
            self.buffers.tidy.start(self.ctx.domtree.cfg_postorder());
            self.buffers.decisions.snapshot.compute(&self.ctx.func);
            self.tidy(&self.config.clone().only([]), false);
        }
    }
}
