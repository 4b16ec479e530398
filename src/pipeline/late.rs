//! The late stage, which runs after the e-graph if the census finds that it can pay.
//!
//! ```text
//! expose -> decide -> version -> apply -> audit, explain -> commit -> tidy
//! ```
//!
//! Two rules of order make it sound, and the phases' types hold both. All checks are [`Decided`] before any
//! is rewritten. And no instruction or edge goes until the [`Applied`] function is committed, so until then
//! every point of the analysis is still there to be asked about, tested or explained.

use super::phases::{Buffers, Input, Run};
use super::record::Record;
use super::versioning::{self, VersionedLoops};
use crate::analysis::certificate::{Certificate, EarlyStep};
use crate::analysis::memory::HintTable;
use crate::analysis::{self, Analysis};
use crate::audit::{self, Positions, Replay};
use crate::clif::snapshot::Snapshot;
use crate::explain::{self, Naming};
use crate::passes::checks::{self, Checks, Judge};
use crate::passes::forwarding::ForwardingOptions;
use crate::passes::{essa, guards};
use crate::rewrite::{Assumptions, Hardening, Transform};
use crate::{CheckKind, Config, Pass, trace};
use cranelift_codegen::{Context, ir::Function, ir::Inst, isa::TargetIsa};

/// A function, read and analysed, and the verdicts on its checks.
#[derive(Default)]
pub(super) struct Decisions {
    pub snapshot: Snapshot,
    pub analysis: Analysis,
    pub hardening: Hardening,
    pub checks: Checks,
}

impl Decisions {
    /// Analyses the function, of which the snapshot must be, and decides the checks that `is_wanted` picks.
    pub fn compute(
        &mut self,
        ctx: &Context,
        options: analysis::Options<'_>,
        assumptions: Assumptions,
        is_wanted: impl Fn(Inst) -> bool,
    ) {
        let Self {
            snapshot,
            analysis,
            hardening,
            checks,
        } = self;
        analysis.compute(ctx, snapshot, options);
        hardening.start(options.config.harden);
        checks.find(&ctx.func, snapshot, analysis, assumptions);
        if options.config.removes_checks() {
            let (func, effort, has_traps) = (&ctx.func, options.config.effort, checks.has_traps());
            checks.decide(
                &mut Judge {
                    func,
                    snapshot,
                    analysis,
                    hardening,
                    effort,
                    has_traps,
                },
                is_wanted,
            );
        }
    }
}

/// Every check has its verdict, and the function is as it was analysed.
struct Decided {
    versioned: VersionedLoops,
    /// The function before any loop was versioned, for remedies to be tried in.
    unchanged: Option<Function>,
}

/// Values have been replaced, but no instruction or edge has gone.
struct Applied {
    decided: Decided,
    positions: Option<Positions>,
}

impl Run<'_> {
    /// `late` has the passes that are worth running.
    pub(super) fn late_stage(&mut self, late: &Config, input: &mut Input) {
        self.expose_values(late, input);
        let decided = self.decide(late);
        if let Some(record) = &mut self.record {
            let checks = [&self.buffers.decisions.checks, &decided.versioned.checks];
            **record = Record::new(&self.ctx.func, &checks);
        }
        let mut applied = self.apply(late, decided);
        self.audit(input, &mut applied);
        let remarked = self.explain(late, input, &applied);
        let has_new_edges = self.commit(late, applied);
        self.tidy(late, has_new_edges);
        self.count(remarked);
    }

    /// Takes the snapshot, and takes away what would hide values from the analysis.
    fn expose_values(&mut self, late: &Config, input: &mut Input) {
        let Buffers {
            hints,
            editor,
            forwarding,
            tidy,
            decisions,
            ..
        } = self.buffers;
        let (func, postorder) = (&mut self.ctx.func, self.ctx.domtree.cfg_postorder());
        let snapshot = &mut decisions.snapshot;
        tidy.start(postorder);
        snapshot.compute(func);
        let options = ForwardingOptions {
            hints,
            endianness: self.isa.endianness(),
            pointer_type: self.isa.pointer_type(),
            postorder,
        };
        if late.runs(Pass::Slots) && forwarding.run(func, snapshot, editor, &options) {
            let forwarded = forwarding.forwarded().filter(|_| late.keeps_proofs());
            input
                .steps
                .extend(forwarded.map(|load| EarlyStep::Forwarded { load }));
            snapshot.update(func);
            editor.aliases.resolve(func, snapshot);
        }
        if late.runs(Pass::Tidy) {
            tidy.remove_copies(func, snapshot, &mut editor.aliases);
        }
        self.end("expose");
    }

    fn decide(&mut self, late: &Config) -> Decided {
        let Buffers {
            hints,
            editor,
            decisions,
            versioning,
            loops,
            ..
        } = self.buffers;
        decisions.compute(
            self.ctx,
            options(late, self.isa, hints),
            self.assumptions,
            |_| true,
        );
        trace!("the analysis after deciding:\n{}", decisions.analysis);
        self.timer.end("decide");
        let unchanged = late.remarks.then(|| self.ctx.func.clone());
        let mut versioned = VersionedLoops::default();
        if late.versions_loops() {
            let subject = versioning::Subject {
                ctx: self.ctx,
                decisions,
                hints,
                loops,
                assumptions: self.assumptions,
            };
            versioned = subject.version_loops(versioning, late, self.isa, editor.rewrites_left());
            self.end("version");
        }
        Decided {
            versioned,
            unchanged,
        }
    }

    /// Rewrites the checks, runs the rules, and plans the widths.
    fn apply(&mut self, late: &Config, mut decided: Decided) -> Applied {
        let has_objects = self.buffers.census.tallies.has(CheckKind::OverflowTrap);
        let Buffers {
            editor,
            decisions,
            peephole,
            widths,
            ..
        } = self.buffers;
        let Decisions {
            snapshot,
            analysis,
            hardening,
            checks,
        } = decisions;
        let Context {
            func, cfg, domtree, ..
        } = self.ctx;
        let positions = late.audit.then(|| Positions::new(func, analysis.points()));
        widths.find(func, snapshot, self.isa);

        if has_objects && self.config.runs(Pass::Guards) && late.runs(Pass::Relations) {
            guards::address_from_start(&mut Transform {
                func,
                snapshot,
                analysis,
                hardening,
                editor,
            });
        }
        checks::apply(checks, func, editor);
        checks::apply(&mut decided.versioned.checks, func, editor);
        // The copies are not counted or explained: their originals are.
        checks
            .all
            .retain(|each| !decided.versioned.copies.is_new(each.check.inst));
        self.timer.end("apply");

        let mut transform = Transform {
            func,
            snapshot,
            analysis,
            hardening,
            editor,
        };
        if late.runs(Pass::Rules) {
            peephole.set_target(self.isa);
            self.report.rules =
                peephole.run(&mut transform, self.assumptions, late.runs(Pass::Ranges));
            self.timer.end("rules");
        }
        if late.runs(Pass::Widths) {
            widths.plan(&mut transform, cfg, domtree);
        } else if self.config.runs(Pass::Widths) {
            widths.pass_over(transform.func);
        }
        self.report.versioned = decided.versioned.counts;
        self.report.steps = analysis.steps() + decided.versioned.steps;
        self.report.ran_out_of_fuel =
            analysis.ran_out_of_fuel() || decided.versioned.ran_out_of_fuel;
        self.end("widths");
        Applied { decided, positions }
    }

    fn audit(&mut self, input: &Input, applied: &mut Applied) {
        let (Some(positions), Some(func)) = (applied.positions.take(), &input.func) else {
            return;
        };
        let Buffers {
            hints,
            editor,
            decisions,
            ..
        } = self.buffers;
        let first = self.ctx.func.dfg.num_insts();
        let versioned = &applied.decided.versioned;
        let certificate = Certificate {
            analysis: &decisions.analysis,
            of_copies: versioned.analysis.as_deref(),
            claims: &editor.take_claims(),
            early_steps: &input.steps,
        };
        let replay = Replay {
            input: func,
            copies: &versioned.copies,
            hints,
            endianness: self.isa.endianness(),
        };
        self.report.unaudited_facts =
            audit::insert_tests(&mut self.ctx.func, &certificate, positions, replay);
        self.audit_insts = first..self.ctx.func.dfg.num_insts();
        self.end("audit");
    }

    /// Its questions come after all others, so they cannot change the code. Gives, for each remark, the
    /// index of its check if the late stage saw it.
    fn explain(&mut self, late: &Config, input: &Input, applied: &Applied) -> Vec<Option<usize>> {
        let (Some(func), Some(unchanged)) = (&input.func, &applied.decided.unchanged) else {
            return Vec::new();
        };
        let Buffers {
            hints,
            forwarding,
            decisions,
            versioning,
            loops,
            widths,
            ..
        } = self.buffers;
        let Decisions {
            snapshot,
            analysis,
            hardening,
            checks,
        } = decisions;
        let story = explain::Story {
            input: func,
            early_steps: &input.steps,
            unchanged,
            options: options(late, self.isa, hints),
            assumptions: self.assumptions,
            naming: Naming {
                input_values: input.values,
                forwarding,
                loops: &loops.journal,
            },
            has_checks_off: !self.config.removes_checks(),
        };
        let (func, effort, has_traps) = (&self.ctx.func, late.effort, checks.has_traps());
        let mut judge = Judge {
            func,
            snapshot,
            analysis,
            hardening,
            effort,
            has_traps,
        };
        let versioning = Some(&*versioning).filter(|_| applied.decided.versioned.counts.loops > 0);
        let (indices, remarks) = story
            .remarks(&mut judge, checks, versioning)
            .into_iter()
            .unzip();
        self.report.remarks = remarks;
        self.report.extension_remarks =
            explain::extension_remarks(func, analysis, widths, story.naming);
        self.end("explain");
        indices
    }

    /// Makes the edits that were put off. Says whether any edge has come or gone.
    fn commit(&mut self, late: &Config, applied: Applied) -> bool {
        let Buffers {
            editor,
            decisions,
            widths,
            ..
        } = self.buffers;
        let func = &mut self.ctx.func;
        widths.rebuild(func, editor, &decisions.snapshot.incoming);
        audit::test_claims(func, &editor.take_claims());
        if late.runs(Pass::Essa) {
            essa::write_pis(func, &decisions.snapshot, decisions.analysis.ssa());
        }
        if late.audit {
            self.assumptions.keep_as_tests(func);
        } else {
            self.assumptions.remove(func);
        }
        let has_copies = applied.decided.versioned.counts.loops > 0;
        editor.finish(func) || has_copies || late.audit || late.runs(Pass::Essa)
    }

    /// Leaves the CFG and the dominator tree in `ctx` up to date.
    pub(super) fn tidy(&mut self, late: &Config, mut has_new_edges: bool) {
        let Buffers {
            editor,
            tidy,
            decisions,
            ..
        } = self.buffers;
        let (func, snapshot) = (&mut self.ctx.func, &mut decisions.snapshot);
        if has_new_edges {
            tidy.remove_unreachable_blocks(func);
            snapshot.compute(func);
        } else if late.runs_any() || late.keeps_proofs() {
            snapshot.update(func);
        }
        editor.aliases.resolve(func, snapshot);
        if late.runs(Pass::Tidy) && (has_new_edges || editor.rewrites() > 0) {
            tidy.remove_copies(func, snapshot, &mut editor.aliases);
        }
        // Hints and an audit leave dead code behind, even where no pass was worth running.
        if late.runs(Pass::Tidy)
            || (self.config.runs(Pass::Tidy) && (late.audit || self.assumptions.has_any()))
        {
            has_new_edges |= tidy.remove_dead_code(func, snapshot, &editor.aliases);
        }
        if has_new_edges {
            self.ctx.flowgraph();
        }
        self.end("tidy");
    }

    fn count(&mut self, remarked: Vec<Option<usize>>) {
        let checks = &mut self.buffers.decisions.checks;
        checks.count(&self.ctx.func, &mut self.report.tallies);
        self.buffers.widths.count(&self.ctx.func, &mut self.report);
        for (remark, index) in self.report.remarks.iter_mut().zip(remarked) {
            if index.is_some_and(|index| checks.all[index].verdict.outcome == crate::Outcome::Dead)
            {
                remark.outcome = crate::Outcome::Dead;
                remark.remedy = None;
            }
        }
    }
}

pub(super) fn options<'a>(
    config: &'a Config,
    isa: &'a dyn TargetIsa,
    hints: &'a HintTable,
) -> analysis::Options<'a> {
    analysis::Options { config, isa, hints }
}
