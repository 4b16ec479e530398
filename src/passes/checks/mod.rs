//! Checks as data: [`decode`](Check::decode) each, [`decide`](Judge::decide) it, and [`apply`] the verdict.
//!
//! A *check* is an instruction that acts on a condition: a trap, a branch, a `select`, an overflow flag.
//! Its *question* is what would make it needless.
//!
//! ```text
//! v3 = icmp ult v1, v2
//! trapz v3, heap_oob       ; the question is `v1 <u v2`
//! ```
//!
//! Deciding edits nothing, and applying asks nothing. A check that is removed still serves as a fact for
//! later ones: it was proved from earlier facts, so what it showed is still true. Its comparison is left
//! alone, for a Spectre guard may share it; tidying removes it if it is dead. The cost is one walk, and
//! the analysis's answers.

mod apply;
mod decide;
mod decode;

pub(crate) use apply::apply;
pub(crate) use decide::{Edit, Judge, Question, Verdict};
pub(crate) use decode::{Check, Shape, kind};

use crate::analysis::Analysis;
use crate::api::Tallies;
use crate::clif::snapshot::Snapshot;
use crate::rewrite::Assumptions;
use crate::{CheckKind, Outcome};
use cranelift_codegen::ir::{Function, Inst};

pub(crate) struct Decision {
    pub check: Check,
    pub verdict: Verdict,
}

impl Decision {
    /// For a trap or a branch that has been decided: whether it passes, or takes its first edge.
    pub fn truth(&self) -> Option<bool> {
        match (self.check.shape, self.verdict.edit?) {
            (Shape::Trap, Edit::Answer(passes)) => Some(passes),
            (Shape::Branch { likely, .. }, Edit::Answer(answer)) => Some(answer == likely),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Checks {
    /// In the order of their points.
    pub all: Vec<Decision>,
}

impl Checks {
    /// Lists the checks, none of which has been tried yet.
    pub fn find(
        &mut self,
        func: &Function,
        snapshot: &Snapshot,
        analysis: &Analysis,
        assumptions: Assumptions,
    ) {
        self.all.clear();
        for &block in analysis.points().order() {
            for info in snapshot.insts_of(block) {
                if let Some(kind) = kind(func, block, info.opcode)
                    && !assumptions.contains(func, info.inst)
                {
                    let check = Check::decode(func, analysis, block, info.inst, kind);
                    let verdict = Verdict::untried(&check);
                    self.all.push(Decision { check, verdict });
                }
            }
        }
    }

    /// Decides those that `is_wanted` picks. Fuel goes first to checks in loops, and last to the
    /// program's own logic. Ranges have the branches before that, so that dead edges count at no join.
    pub fn decide(&mut self, judge: &mut Judge<'_>, is_wanted: impl Fn(Inst) -> bool) {
        for Decision { check, verdict } in &mut self.all {
            if matches!(check.shape, Shape::Branch { .. }) && is_wanted(check.inst) {
                *verdict = judge.glance(check);
            }
        }
        for round in [(true, true), (true, false), (false, true), (false, false)] {
            for Decision { check, verdict } in &mut self.all {
                let is_in_loop = judge.analysis.points().seems_in_loop(check.site.block);
                let is_check = check.kind.is_check() || check.kind == CheckKind::OverflowFlag;
                if (is_check, is_in_loop) != round
                    || !is_wanted(check.inst)
                    || judge.analysis.is_dead(check.site.block)
                {
                    continue;
                }
                match check.shape {
                    Shape::Branch { role, .. } => judge.search_branch(check, role, verdict),
                    _ => *verdict = judge.decide(check),
                }
            }
        }
    }

    /// Whether the function says which of its branches are checks, by a trap or a cold exit when they fail.
    pub fn has_traps(&self) -> bool {
        self.all.iter().any(|each| each.check.kind.is_check())
    }

    /// The instructions whose verdict is an edit.
    pub fn decided(&self) -> impl Iterator<Item = (Inst, Edit)> {
        (self.all.iter()).filter_map(|each| Some((each.check.inst, each.verdict.edit?)))
    }

    /// Counts the checks, once tidying has removed those that became dead.
    pub fn count(&mut self, func: &Function, tallies: &mut Tallies) {
        for Decision { check, verdict } in &mut self.all {
            let lost_flag = check.kind == CheckKind::OverflowFlag
                && func.dfg.inst_results(check.inst).len() == 1;
            if !verdict.outcome.is_removed()
                && (lost_flag || func.layout.inst_block(check.inst).is_none())
            {
                verdict.outcome = Outcome::Dead;
            }
            if verdict.outcome.is_removed() {
                tallies.add_removed(check.kind);
            } else {
                tallies.add_kept(check.kind);
            }
        }
    }
}
