//! Tries the plans of loop versioning, until a function stands in which they all work.
//!
//! Nothing is rewritten here. The loops are copied in a clone of the function, and its checks are
//! decided afresh: those that went before, and those that the copies were made for. If one of them
//! stays, the clone is thrown away and the plans are cut down. So each removal is proved in the
//! very function that ships.
//! Cost: two analyses of the whole function for each of at most `MAX_TRIALS` trials.

use super::late::{Decisions, options};
use crate::analysis::Analysis;
use crate::analysis::memory::HintTable;
use crate::passes::checks::{Checks, Judge};
use crate::passes::loops::{LoopCopies, Loops, Versioning};
use crate::rewrite::Assumptions;
use crate::{Config, Outcome, Versioned};
use cranelift_codegen::ir::Inst;
use cranelift_codegen::{Context, isa::TargetIsa};
use rustc_hash::FxHashMap;

/// The first trial shows what can be proved, the second that it holds without the comparisons that
/// went.
const MAX_TRIALS: usize = 4;
/// The checks of a trial are few and likely to be proved, but their proofs are long.
const FUEL_FACTOR: u32 = 8;

/// The copies in a function, and the verdicts on the checks that they were made for.
#[derive(Default)]
pub(super) struct VersionedLoops {
    pub copies: LoopCopies,
    pub checks: Checks,
    /// The analysis that decided `checks`. It counts trips only in the copies, as the prechecks do.
    pub analysis: Option<Box<Analysis>>,
    pub counts: Versioned,
    /// The steps of search in all analyses but the one that is left in [`Decisions`].
    pub steps: u64,
    pub ran_out_of_fuel: bool,
}

/// A function whose checks have been decided. A trial that stands takes the place of all this.
pub(super) struct Subject<'a> {
    pub ctx: &'a mut Context,
    pub decisions: &'a mut Decisions,
    pub hints: &'a mut HintTable,
    pub loops: &'a mut Loops,
    pub assumptions: Assumptions,
}

impl Subject<'_> {
    pub fn version_loops(
        self,
        versioning: &mut Versioning,
        config: &Config,
        isa: &dyn TargetIsa,
        rewrites_left: u64,
    ) -> VersionedLoops {
        let first = &*self.decisions;
        versioning.plan(
            self.ctx,
            self.loops,
            &first.snapshot,
            &first.checks,
            options(config, isa, self.hints),
            self.assumptions,
        );
        let outcomes: FxHashMap<Inst, Outcome> = (first.checks.all.iter())
            .map(|each| (each.check.inst, each.verdict.outcome))
            .collect();
        let config = &config
            .clone()
            .effort(crate::Effort::Thorough)
            .fuel_per_inst(config.fuel_per_inst.saturating_mul(FUEL_FACTOR));
        for _ in 0..MAX_TRIALS {
            if !versioning.has_plans() {
                break;
            }
            let (mut ctx, mut hints) = (
                Context::for_function(self.ctx.func.clone()),
                self.hints.clone(),
            );
            let copies = versioning.apply(&mut ctx, &mut hints);
            let options = options(config, isa, &hints);
            let went = |inst| {
                outcomes
                    .get(&copies.origin(inst))
                    .is_some_and(|outcome| outcome.is_removed())
            };

            let mut decisions = Decisions::default();
            decisions.snapshot.compute(&ctx.func);
            decisions.compute(&ctx, options, self.assumptions, went);

            let mut analysis = Box::<Analysis>::default();
            analysis.compute(&ctx, &decisions.snapshot, options);
            analysis.focus_on(copies.headers.iter().copied().collect());
            let mut checks = Checks::default();
            checks.find(&ctx.func, &decisions.snapshot, &analysis, self.assumptions);
            checks
                .all
                .retain(|each| copies.is_candidate(each.check.inst));
            let mut judge = Judge {
                func: &ctx.func,
                snapshot: &decisions.snapshot,
                analysis: &mut analysis,
                hardening: &mut decisions.hardening,
                effort: config.effort,
                has_traps: true,
            };
            checks.decide(&mut judge, |_| true);

            let lost = (decisions.checks.all.iter())
                .filter(|each| {
                    each.check.kind.is_check()
                        && each.verdict.edit.is_none()
                        && went(each.check.inst)
                })
                .map(|each| copies.origin(each.check.inst));
            if !versioning.review(self.ctx, self.loops, &copies, &checks, lost) {
                continue;
            }
            let rewrites = decisions.checks.decided().count() + checks.all.len();
            if rewrites as u64 > rewrites_left {
                break;
            }
            for each in decisions
                .checks
                .all
                .iter_mut()
                .filter(|each| !went(each.check.inst))
            {
                each.verdict.keep(
                    outcomes
                        .get(&each.check.inst)
                        .copied()
                        .unwrap_or(Outcome::NotTried),
                );
            }
            versioning.commit(self.loops, &copies);
            let versioned = VersionedLoops {
                counts: versioning.counts(),
                steps: first.analysis.steps() + analysis.steps(),
                ran_out_of_fuel: first.analysis.ran_out_of_fuel(),
                copies,
                checks,
                analysis: Some(analysis),
            };
            self.ctx.func = ctx.func;
            self.ctx.flowgraph();
            *self.decisions = decisions;
            *self.hints = hints;
            return versioned;
        }
        VersionedLoops::default()
    }
}
