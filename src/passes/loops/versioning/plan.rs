//! Decides which loops are copied, and for which of their checks.

use super::bodies::Body;
use super::opening::{self, OpeningStep};
use super::precheck::{EntryBounds, Precheck};
use super::sources::Sources;
use crate::analysis::memory::PlaceId;
use crate::analysis::ssa::{Atom, Essa, ValueNumber};
use crate::analysis::{Analysis, LinearExpr, LoopRole, LoopView, Terms};
use crate::clif::edges::Incoming;
use crate::passes::checks::{Check, Decision, kind};
use crate::passes::loops::budget::cost;
use crate::rewrite::Assumptions;
use crate::{CheckKind, Config, LoopOutcome};
use cranelift_codegen::ir::{Block, Function, Inst};
use rustc_hash::FxHashMap;

/// A copy with more instructions than this for each check that it loses does not pay.
const MAX_INSTS_PER_CHECK: usize = 48;
/// The comparisons before one loop, and those for each check that they remove.
const MAX_COMPARISONS: usize = 24;
const MAX_COMPARISONS_PER_CHECK: usize = 5;

/// A check, and what should make it needless.
pub(super) struct Candidate {
    pub check: Inst,
    exprs: Vec<LinearExpr>,
}

pub(super) struct LoopPlan {
    pub body: Body,
    pub opening: Vec<OpeningStep>,
    pub sources: Sources,
    pub candidates: Vec<Candidate>,
    pub precheck: Precheck,
    bounds: EntryBounds,
}

impl LoopPlan {
    /// Makes the precheck for the candidates that are left, or says why the copy does not pay.
    pub fn settle(&mut self, terms: &Terms) -> Result<(), LoopOutcome> {
        let mut precheck = Precheck::default();
        self.candidates.retain(|candidate| {
            let larger = precheck.with(&candidate.exprs, terms, &self.bounds);
            let Some(larger) = larger.filter(|larger| larger.len() <= MAX_COMPARISONS) else {
                return false;
            };
            precheck = larger;
            true
        });
        self.precheck = precheck;
        let gain = self.candidates.len();
        if self.precheck.len() == 0 {
            return Err(LoopOutcome::NoPrecheck);
        }
        if self.precheck.len() > gain * MAX_COMPARISONS_PER_CHECK
            || self.body.region.size > gain * MAX_INSTS_PER_CHECK
        {
            return Err(LoopOutcome::Unprofitable);
        }
        Ok(())
    }

    /// What it adds, in instructions; a comparison takes about four.
    pub fn cost(&self) -> usize {
        cost(
            self.body.region.size + 4 * self.precheck.len(),
            self.body.region.links,
        )
    }
}

pub(super) struct LoopPlanner<'a> {
    pub func: &'a Function,
    pub incoming: &'a Incoming,
    /// The verdicts in the function as it is.
    pub decisions: FxHashMap<Inst, &'a Decision>,
    pub config: &'a Config,
    pub assumptions: Assumptions,
}

impl LoopPlanner<'_> {
    pub fn plan(&self, analysis: &mut Analysis, body: Body) -> Result<LoopPlan, LoopOutcome> {
        let truth = |inst| self.decisions.get(&inst)?.truth();
        let opening = opening::steps(self.func, self.incoming, &body.region, truth);
        let sources = Sources::new(self.func, analysis.ssa(), &body, &opening);
        let view = View {
            planner: self,
            body: &body,
            sources: &sources,
        };
        let (mut candidates, mut why) = (Vec::new(), LoopOutcome::NoPrecheck);
        for check in body
            .region
            .insts(self.func)
            .filter_map(|inst| self.open_check(inst))
        {
            let exprs = atoms(analysis, check).and_then(|atoms| {
                let project = |atom| analysis.project(atom, check.site, &view);
                Some(
                    atoms
                        .into_iter()
                        .map(project)
                        .collect::<Option<Vec<_>>>()?
                        .concat(),
                )
            });
            match exprs {
                Some(exprs) if exprs.iter().any(|expr| analysis.refutes(expr, check.site)) => {
                    why = LoopOutcome::PrecheckCannotPass;
                }
                Some(exprs) => candidates.push(Candidate {
                    check: check.inst,
                    exprs,
                }),
                None => {}
            }
        }
        if candidates.is_empty() {
            return Err(why);
        }
        let way_in = analysis.points().edge_point(body.entry, body.region.header);
        let bounds = EntryBounds::new(
            analysis,
            candidates.iter().flat_map(|candidate| &candidate.exprs),
            way_in,
        );
        let mut plan = LoopPlan {
            body,
            opening,
            sources,
            candidates,
            precheck: Precheck::default(),
            bounds,
        };
        plan.settle(analysis.terms()).map(|()| plan)
    }

    /// The check at `inst`, if it has been kept. A precheck is a branch, so with hardening it
    /// cannot decide a Spectre guard.
    pub fn open_check(&self, inst: Inst) -> Option<&Check> {
        let Decision { check, verdict } = self.decisions.get(&inst)?;
        let is_hardened = check.kind == CheckKind::SpectreGuard && self.config.harden;
        (check.kind.is_check() && verdict.edit.is_none() && !is_hardened).then_some(check)
    }
}

/// Atoms that together let the check pass. `check` was decoded with another analysis of the same
/// function, which numbers its values alike.
fn atoms(analysis: &Analysis, check: &Check) -> Option<Vec<Atom>> {
    let mut atoms = Vec::new();
    (analysis.numbering()).implied(check.question?.test(analysis), |atom| atoms.push(atom));
    Some(atoms).filter(|atoms| !atoms.is_empty())
}

/// A loop, as the projection sees it.
struct View<'a> {
    planner: &'a LoopPlanner<'a>,
    body: &'a Body,
    sources: &'a Sources,
}

impl LoopView for View<'_> {
    fn header(&self) -> Block {
        self.body.region.header
    }

    fn role(&self, inst: Inst) -> LoopRole {
        let LoopPlanner {
            func, assumptions, ..
        } = *self.planner;
        match func
            .layout
            .inst_block(inst)
            .filter(|&block| self.body.region.contains(block))
        {
            Some(_) if assumptions.contains(func, inst) => LoopRole::Other,
            Some(block)
                if kind(func, block, func.dfg.insts[inst].opcode())
                    .is_some_and(|kind| kind.is_check()) =>
            {
                LoopRole::Check
            }
            Some(block) if self.body.region.is_left_from(func, block) => LoopRole::Exit,
            _ => LoopRole::Other,
        }
    }

    fn has_vn(&self, essa: &Essa, vn: ValueNumber) -> bool {
        self.sources.of_vn(essa, vn).is_some()
    }

    fn has_length(&self, place: PlaceId) -> bool {
        self.sources.of_place(place).is_some()
    }
}
