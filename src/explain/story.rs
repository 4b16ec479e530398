//! Puts the remarks of a function together: those of the early stage and of the late, in the input's order.

use super::reloads::Reloads;
use super::remarks::{RemarkWriter, operands_of};
use super::remedies::add_remedies;
use super::{Naming, Wording};
use crate::analysis::certificate::{Credit, EarlyStep, Reason};
use crate::analysis::ssa::Literal;
use crate::analysis::{self, Analysis};
use crate::clif::edges::outgoing;
use crate::clif::snapshot::Snapshot;
use crate::passes::checks::{Check, Checks, Decision, Judge, Question, Verdict};
use crate::passes::loops::Versioning;
use crate::rewrite::Assumptions;
use crate::{CheckKind, Evidence, Outcome, Remark};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, SourceLoc};
use rustc_hash::FxHashMap;
use std::cell::LazyCell;

/// What a function has been through.
pub(crate) struct Story<'a> {
    /// The function before the early stage.
    pub input: &'a Function,
    pub early_steps: &'a [EarlyStep],
    /// The function as its checks were first decided.
    pub unchanged: &'a Function,
    pub options: analysis::Options<'a>,
    pub assumptions: Assumptions,
    pub naming: Naming<'a>,
    /// Whether the embedder has switched off both passes that remove checks.
    pub has_checks_off: bool,
}

impl Story<'_> {
    /// Each remark, with the index of its check among `checks`. No instruction may be removed yet.
    pub fn remarks(
        &self,
        judge: &mut Judge<'_>,
        checks: &mut Checks,
        versioning: Option<&Versioning>,
    ) -> Vec<(Option<usize>, Remark)> {
        let (mut indices, mut remarks) = (Vec::new(), Vec::new());
        for (index, Decision { check, verdict }) in checks.all.iter_mut().enumerate() {
            judge.blame_hardening(check, verdict);
            if self.has_checks_off {
                verdict.outcome = Outcome::Unproved;
                verdict.question = None;
            }
            if deserves_remark(judge.func, check, verdict) {
                indices.push(Some(index));
                remarks.push(
                    self.writer(judge.func, judge.analysis)
                        .remark(check, verdict),
                );
            }
        }
        if let Some(versioning) = versioning {
            self.add_prechecks(&mut remarks, versioning);
        }
        self.add_causes(&mut remarks, &indices, checks, judge.analysis);
        add_remedies(&mut remarks, self);
        let mut all = self.with_early_remarks(indices.into_iter().zip(remarks));
        all.iter_mut()
            .for_each(|(_, remark)| self.mark_first_trip(remark));
        all
    }

    /// Tells the remark on a peeled copy of a check from that on the check itself.
    fn mark_first_trip(&self, remark: &mut Remark) {
        let block = [self.input, self.unchanged]
            .into_iter()
            .find_map(|func| func.layout.inst_block(remark.inst));
        remark.first_trip_of = block.and_then(|block| self.naming.loops.first_trip_of(block));
    }

    fn writer<'w>(&'w self, func: &'w Function, analysis: &'w mut Analysis) -> RemarkWriter<'w> {
        RemarkWriter::new(func, analysis, self.assumptions, self.naming)
    }

    fn add_causes(
        &self,
        remarks: &mut [Remark],
        indices: &[Option<usize>],
        checks: &Checks,
        analysis: &Analysis,
    ) {
        let reloads = LazyCell::new(|| Reloads::new(self));
        for (remark, &index) in remarks.iter_mut().zip(indices.iter().flatten()) {
            let Decision { check, verdict } = &checks.all[index];
            if let Some(question) = verdict.question
                && matches!(
                    remark.outcome,
                    Outcome::Unproved | Outcome::OutOfFuel | Outcome::NotTried
                )
            {
                let operands = operands_of(analysis, question);
                remark.causes = reloads.causes(analysis.ssa(), operands, check.site.point);
            }
        }
    }

    fn add_prechecks(&self, remarks: &mut [Remark], versioning: &Versioning) {
        let (analysis, prechecks) = (
            versioning.analysis(),
            FxHashMap::from_iter(versioning.prechecks()),
        );
        let wording = Wording {
            func: self.unchanged,
            essa: analysis.ssa(),
            naming: self.naming,
        };
        for remark in remarks {
            let Some((header, precheck)) = prechecks.get(&remark.inst) else {
                continue;
            };
            let evidence = |expr| Evidence {
                text: format!(
                    "{}, tested before {}",
                    wording.inequality(analysis.terms(), &expr),
                    self.naming.loops.name(*header)
                ),
                srcloc: SourceLoc::default(),
            };
            remark.outcome = Outcome::Versioned;
            remark.facts = precheck.exprs().map(evidence).collect();
        }
    }

    fn with_early_remarks(
        &self,
        late: impl Iterator<Item = (Option<usize>, Remark)>,
    ) -> Vec<(Option<usize>, Remark)> {
        let mut all = Vec::from_iter(late);
        let is_of_check = |step: &EarlyStep| {
            matches!(
                step,
                EarlyStep::Decided { .. } | EarlyStep::SharedGuard { .. }
            )
        };
        if !self.early_steps.iter().any(is_of_check) {
            return all;
        }
        let mut ctx = Context::for_function(self.input.clone());
        // A merged load goes by the name of the value that it repeats.
        for &step in self.early_steps {
            if let EarlyStep::Merged { load, earlier } = step {
                let (dfg, result) = (&mut ctx.func.dfg, self.input.dfg.first_result(load));
                dfg.replace_result(result, dfg.value_type(result));
                dfg.change_to_alias(result, earlier);
            }
        }
        ctx.func.dfg.resolve_all_aliases();
        ctx.flowgraph();
        let (mut snapshot, mut analysis) = (Snapshot::default(), Analysis::default());
        snapshot.compute(&ctx.func);
        analysis.compute(&ctx, &snapshot, self.options);

        // A check that the mid-end has made stands for the branch that ended its block.
        let points = analysis.points();
        let point = |remark: &Remark| match ctx.func.layout.inst_block(remark.inst) {
            Some(_) => Some(points.before(remark.inst)),
            None => Some(
                points.before(
                    ctx.func
                        .layout
                        .last_inst(self.unchanged.layout.inst_block(remark.inst)?)?,
                ),
            ),
        };
        let mut keys = Vec::from_iter(all.iter().map(|(_, remark)| point(remark)));
        for &step in self.early_steps {
            if let Some(remark) = self.early_remark(&ctx.func, &mut analysis, step) {
                keys.push(Some(analysis.points().before(remark.inst)));
                all.push((None, remark));
            }
        }
        let mut keyed = Vec::from_iter(keys.into_iter().zip(all));
        keyed.sort_by_key(|&(point, _)| point);
        keyed.into_iter().map(|(_, each)| each).collect()
    }

    fn early_remark(
        &self,
        func: &Function,
        analysis: &mut Analysis,
        step: EarlyStep,
    ) -> Option<Remark> {
        let (inst, kind) = match step {
            EarlyStep::Decided {
                inst,
                kind,
                credit: Credit::Ours,
                ..
            } => (inst, kind),
            EarlyStep::SharedGuard {
                inst,
                credit: Credit::Ours,
                ..
            } => (inst, CheckKind::SpectreGuard),
            _ => return None,
        };
        let check = Check::decode(func, analysis, func.layout.inst_block(inst)?, inst, kind);
        let literal = |inst, truth| {
            Some(Literal::new(
                analysis.numbering().of(func.dfg.inst_args(inst)[0])?,
                truth,
            ))
        };
        let mut verdict = Verdict::untried(&check);
        if let EarlyStep::Decided { truth, .. } = step
            && kind != CheckKind::OverflowTrap
        {
            verdict.question = literal(inst, truth).map(Question::Literal);
        }
        verdict.outcome = Outcome::ByRelations;
        Some(match step {
            EarlyStep::Decided {
                reason:
                    Reason::Earlier {
                        inst,
                        truth,
                        growth,
                        is_bound,
                    },
                ..
            } => {
                let known = literal(inst, truth)?;
                if is_bound {
                    verdict.outcome = Outcome::ByRanges;
                }
                self.writer(func, analysis)
                    .implied(&check, &verdict, (inst, known), growth)
            }
            EarlyStep::SharedGuard { earlier, .. } => self
                .writer(func, analysis)
                .shared(&check, &verdict, earlier),
            _ => {
                verdict.outcome = Outcome::ByRanges;
                self.writer(func, analysis).remark(&check, &verdict)
            }
        })
    }
}

fn deserves_remark(func: &Function, check: &Check, verdict: &Verdict) -> bool {
    match check.kind {
        _ if !matches!(
            verdict.outcome,
            Outcome::Unproved | Outcome::OutOfFuel | Outcome::NotTried
        ) =>
        {
            true
        }
        CheckKind::Select => false,
        CheckKind::Branch | CheckKind::Table => {
            let block = check.site.block;
            !func.layout.is_cold(block)
                && outgoing(func, block).any(|(_, target)| func.is_effectively_cold(target))
        }
        _ => true,
    }
}
