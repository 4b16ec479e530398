//! The backward search: shows `goal >= 0` by removing the goal's youngest term, again and again.
//!
//! ```text
//! brif (i < n), block1, exit
//! block1:  trapz (n <= len)
//!          trapz (i < len)         ; the goal: len - i - 1
//! ```
//!
//! For each goal, [`Search::prove`] tries in turn:
//!
//! 1. the bounds of its terms;
//! 2. those bounds, after one fact is subtracted;
//! 3. each way to be rid of its youngest term (`elimination.rs`), which leaves new goals.
//!
//! Above, the fact `n - i - 1` removes `i` and leaves the goal `len - n`, which is the other fact.
//!
//! Every term of a goal is defined at the goal's point, and each new goal implies the one that it came
//! from. Giving up is always sound. The search deepens by stages, and pays a [`Meter`] for its work.
//! It recurses only as deep as the last of [`DEPTHS`].

use super::constraints::{ConstraintId, Constraints};
use super::context::{ConstraintList, GoalContext, PointCache};
use super::elimination::Elimination;
use super::estimate::{Estimate, Overlap};
use super::index::ConditionIndex;
use super::memo::{GoalId, Memo, Occasion, Progress};
use super::premises::Premises;
use super::{LinearExpr, Linearizer, Step, Term};
use crate::analysis::policy::limits::{DEPTHS, Limit, MAX_TERMS};
#[cfg(doc)]
use crate::analysis::policy::work::Meter;
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::{Atom, Literal};
use crate::clif::points::Site;
use crate::trace;
use std::fmt;

pub(super) type Depth = u8;

/// What the search keeps from one question to the next.
#[derive(Default)]
pub(super) struct SearchCache {
    pub premises: Premises,
    pub at_points: PointCache,
    pub memo: Memo,
    /// The goals on the way to the present one.
    path: Vec<GoalId>,
    /// The ways still to be tried for those goals.
    pub eliminations: Vec<Elimination>,
    /// The steps of the proofs so far, if they are wanted.
    pub proof_log: Option<Vec<Step>>,
}

impl SearchCache {
    pub fn reset(&mut self, keep_steps: bool) {
        self.premises.clear();
        self.at_points.clear();
        self.memo.clear();
        self.proof_log = keep_steps.then(Vec::new);
    }
}

/// The search for one question.
pub(super) struct Search<'a> {
    pub linearizer: Linearizer<'a>,
    pub index: &'a ConditionIndex,
    pub constraints: &'a mut Constraints,
    pub cache: &'a mut SearchCache,
    /// Whether a goal was dropped for want of steps.
    pub ran_out: bool,
    /// The greatest limit that has been hit.
    pub limit: Option<Limit>,
    /// How often a goal was dropped for want of depth.
    cutoffs: u32,
}

impl<'a> Search<'a> {
    pub fn new(
        linearizer: Linearizer<'a>,
        index: &'a ConditionIndex,
        constraints: &'a mut Constraints,
        cache: &'a mut SearchCache,
    ) -> Self {
        debug_assert!(cache.path.is_empty() && cache.eliminations.is_empty());
        cache.memo.trim();
        Self {
            linearizer,
            index,
            constraints,
            cache,
            ran_out: false,
            limit: None,
            cutoffs: 0,
        }
    }

    pub fn shows(&mut self, atom: Atom, given: &[Literal], site: Site) -> bool {
        let Some(goals) = self.linearizer.goals(atom, site.point) else {
            return false;
        };
        let mut context = GoalContext::at(site);
        for &literal in given {
            context = self.in_case(self.linearizer.essa.numbering.test(literal), context);
        }
        if !goals.needs_all {
            return self.deepen(&goals.exprs, context);
        }
        self.attempt(|this| goals.exprs.chunks(1).all(|goal| this.deepen(goal, context)))
    }

    /// Shows any one of the goals. Goes deeper for as long as it is the depth that stops it.
    fn deepen(&mut self, goals: &[LinearExpr], context: GoalContext) -> bool {
        for depth in DEPTHS {
            trace!("to a depth of {depth}:");
            let cutoffs = self.cutoffs;
            if goals
                .iter()
                .any(|goal| self.prove(goal.clone(), context, depth))
            {
                return true;
            }
            if self.cutoffs == cutoffs || self.ran_out {
                return false;
            }
        }
        self.hit(Limit::Depth);
        false
    }

    /// Indents a line of the trace log by the number of goals on the way to it.
    pub(super) fn indent(&self) -> impl fmt::Display + use<> {
        let width = 2 + 2 * self.cache.path.len();
        fmt::from_fn(move |f| write!(f, "{:width$}", ""))
    }

    pub(super) fn hit(&mut self, limit: Limit) {
        self.limit = self.limit.max(Some(limit));
    }

    pub(super) fn charge(&mut self, work: Work, count: usize) {
        self.linearizer.meter.charge(work, count);
    }

    /// Whether one more way may be tried.
    fn has_steps(&mut self) -> bool {
        self.ran_out |= self.linearizer.meter.is_spent();
        !self.ran_out
    }

    /// Keeps the steps that `way` records only if it succeeds.
    pub(super) fn attempt(&mut self, way: impl FnOnce(&mut Self) -> bool) -> bool {
        let mark = self.mark();
        let succeeded = way(self);
        if !succeeded && let Some(proof_log) = &mut self.cache.proof_log {
            proof_log.truncate(mark);
        }
        succeeded
    }

    /// Attempts way number `number` to reduce a goal, unless that has failed for good.
    #[inline(always)]
    pub(super) fn attempt_way(
        &mut self,
        id: GoalId,
        number: u32,
        way: impl FnOnce(&mut Self) -> bool,
    ) -> bool {
        if self.cache.memo[id].exhausted.contains(number) || !self.has_steps() {
            return false;
        }
        let cutoffs = self.cutoffs;
        let proved = self.attempt(way);
        if !proved && !self.ran_out && self.cutoffs == cutoffs {
            self.cache.memo[id].exhausted.insert(number);
        }
        proved
    }

    fn mark(&self) -> usize {
        self.cache.proof_log.as_ref().map_or(0, Vec::len)
    }

    pub(super) fn record(&mut self, step: impl FnOnce() -> Step) {
        if let Some(proof_log) = &mut self.cache.proof_log {
            proof_log.push(step());
        }
    }

    pub(super) fn record_constraint(&mut self, constraint: ConstraintId) {
        if let Some(condition) = self.constraints[constraint].origin {
            self.record(|| Step::Condition(condition));
        }
    }

    pub(super) fn record_bound(&mut self, term: Term, context: GoalContext) {
        self.record(|| Step::Bound(term, context.site.point));
    }

    /// Shows that `goal >= 0` in the context, with at most `depth` reductions on any one path.
    pub(super) fn prove(
        &mut self,
        mut goal: LinearExpr,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        self.charge(Work::Goal, 1);
        let point = context.site.point;
        self.simplify(&mut goal, point);
        // Versioning may ask before a loop about a `readonly` load within it, which its test would repeat.
        debug_assert!(
            self.linearizer.cache.focus.is_some()
                || goal
                    .terms()
                    .all(|term| self.linearizer.terms()[term].age.point <= point),
            "a term is used above its definition"
        );
        trace!(
            "{}goal {} >= 0 in {}",
            self.indent(),
            self.names().expr(&goal),
            context.site.block
        );
        let estimate = self.estimate(&goal, point);
        let proved = if estimate.may_be_true() && self.follows_from_bounds(&goal, context) {
            true
        } else if goal.is_number() || (estimate.may_be_false() && self.is_false(&goal, point)) {
            false
        } else {
            self.search(&goal, &estimate, context, depth)
        };
        trace!(
            "{}{}",
            self.indent(),
            if proved { "holds" } else { "not shown" }
        );
        // What holds only in one case of a `select` is no claim about the point.
        if proved && context.cases.is_none() {
            self.record(|| Step::Lemma(goal, point));
        }
        proved
    }

    /// Shows a side condition of a constraint that has removed a term of the newest goal on the path. It may be
    /// that goal with a tighter constant, and yet be easier: `t != 6` bounds `t` by the invariant `t <= 6`.
    pub(super) fn prove_side_condition(
        &mut self,
        mut goal: LinearExpr,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        goal.normalize();
        let is_tighter = |&mut id: &mut GoalId| {
            let wanted = &self.cache.memo[id].expr;
            wanted.has_same_parts(&goal) && wanted.constant > goal.constant
        };
        let wanted = self.cache.path.pop_if(is_tighter);
        let proved = self.prove(goal, context, depth);
        self.cache.path.extend(wanted);
        proved
    }

    /// Shows the goal by bounds or by one fact. A deeper try of the question would do no more.
    pub(super) fn prove_at_once(&mut self, goal: LinearExpr, context: GoalContext) -> bool {
        let cutoffs = self.cutoffs;
        let proved = self.attempt(|this| this.prove(goal, context, 0));
        self.cutoffs = cutoffs;
        proved
    }

    fn follows_from_bounds(&mut self, goal: &LinearExpr, context: GoalContext) -> bool {
        if !self.is_evident(goal, context.site.point) {
            return false;
        }
        for term in goal.terms() {
            self.record_bound(term, context);
        }
        true
    }

    /// Shows a goal that the bounds of its terms do not decide.
    fn search(
        &mut self,
        goal: &LinearExpr,
        estimate: &Estimate,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let id = self.cache.memo.intern(goal, Occasion::Here(context));
        let mut known = ConstraintList::new();
        let is_new = matches!(self.cache.memo[id].progress, Progress::Untried);
        if is_new {
            self.constraints_on(goal, context, &mut known);
            self.cache.memo[id].progress = self.by_one_fact(goal, estimate, &known, context);
        }
        let is_proved = matches!(self.cache.memo[id].progress, Progress::Proved(_));
        if !is_proved && self.is_circular(goal, context) {
            return false;
        }
        if let Some(proved) = self.recall(id, depth) {
            return proved;
        }
        self.expand(id, depth, |this| {
            if !is_new {
                this.constraints_on(goal, context, &mut known);
            }
            this.cache.path.push(id);
            let proved = this.reduce(id, goal, &known, context, depth - 1);
            this.cache.path.pop();
            proved
        })
    }

    /// Whether a goal on the way to this one was the same, or easier by a constant.
    fn is_circular(&self, goal: &LinearExpr, context: GoalContext) -> bool {
        self.cache.path.iter().any(|&id| {
            let earlier = &self.cache.memo[id];
            earlier.expr.has_same_parts(goal)
                && earlier.expr.constant >= goal.constant
                && earlier.occasion == Occasion::Here(context)
        })
    }

    /// Looks for one fact that proves the goal, or refutes it.
    fn by_one_fact(
        &mut self,
        goal: &LinearExpr,
        estimate: &Estimate,
        known: &[ConstraintId],
        context: GoalContext,
    ) -> Progress {
        let point = context.site.point;
        // A fact on an earlier load of a length shares no term with a goal on a later load.
        let is_one_length =
            goal.len() == 1 && self.linearizer.terms()[goal.term(0)].place.is_some();
        let mut is_refuted = false;
        for &constraint in known {
            if !self.constraints[constraint].is_unconditional() {
                continue;
            }
            self.charge(Work::Comparison, 1);
            let mut overlap = Overlap::default();
            for (term, in_goal) in goal.parts() {
                let in_fact = self.constraints[constraint].fact.coefficient(term);
                if in_fact != 0 {
                    overlap.add(in_goal, in_fact, self.term_bounds(term, point));
                }
            }
            let may_help = overlap.agrees || is_one_length;
            let may_harm = overlap.opposes && !is_refuted;
            if !may_help && !may_harm {
                continue;
            }
            let of_fact = self.estimate_constraint(constraint, point);
            if may_help && overlap.may_prove(estimate, &of_fact) {
                let mark = self.mark();
                if self.follows_from_constraint(goal, constraint, context) {
                    trace!(
                        "{}  by the fact {}",
                        self.indent(),
                        self.names().constraint(constraint)
                    );
                    // `recall` puts the steps back.
                    let steps = self.cache.proof_log.as_mut().map(|log| log.split_off(mark));
                    return Progress::Proved(steps.unwrap_or_default());
                }
            }
            if may_harm && overlap.may_refute(estimate, &of_fact) {
                self.charge(Work::Expression, 1);
                let sum = goal.plus(&self.constraints[constraint].fact);
                is_refuted = sum.is_some_and(|sum| self.is_false(&sum, point));
            }
        }
        if is_refuted || self.is_far_fetched(goal, point) {
            Progress::Failed(Depth::MAX, None)
        } else if goal.len() > MAX_TERMS {
            Progress::Failed(Depth::MAX, Some(Limit::Terms))
        } else {
            Progress::Failed(0, None)
        }
    }

    /// Whether the bounds of the terms show that `goal - fact >= 0`, and so that `goal >= fact >= 0`.
    fn follows_from_constraint(
        &mut self,
        goal: &LinearExpr,
        constraint: ConstraintId,
        context: GoalContext,
    ) -> bool {
        debug_assert!(self.constraints[constraint].is_unconditional());
        self.charge(Work::Expression, 1);
        let Some(mut rest) = goal.minus(&self.constraints[constraint].fact) else {
            return false;
        };
        self.linearizer.terms().drop_growth(&mut rest);
        self.attempt(|this| {
            this.record_constraint(constraint);
            this.follows_from_bounds(&rest, context)
        })
    }

    /// Whether the goal was proved, if it has been tried at this depth or a greater one.
    pub(super) fn recall(&mut self, id: GoalId, depth: Depth) -> Option<bool> {
        let tried = match &self.cache.memo[id].progress {
            Progress::Proved(steps) => {
                if let Some(proof_log) = &mut self.cache.proof_log {
                    proof_log.extend_from_slice(steps);
                }
                return Some(true);
            }
            Progress::Untried => 0,
            &Progress::Failed(tried, limit) => {
                self.limit = self.limit.max(limit);
                tried
            }
        };
        if tried < depth {
            return None;
        }
        self.cutoffs += u32::from(tried != Depth::MAX);
        Some(false)
    }

    /// Tries `way` on a goal, if there are steps left, and remembers what came of it.
    pub(super) fn expand(
        &mut self,
        id: GoalId,
        depth: Depth,
        way: impl FnOnce(&mut Self) -> bool,
    ) -> bool {
        if !self.has_steps() {
            return false;
        }
        self.charge(Work::Reduction, 1);
        let (cutoffs, mark) = (self.cutoffs, self.mark());
        let own_limit = match self.cache.memo[id].progress {
            Progress::Failed(_, limit) => limit,
            Progress::Untried | Progress::Proved(_) => None,
        };
        let earlier_limit = std::mem::replace(&mut self.limit, own_limit);
        let proved = self.attempt(way);
        let limit = self.limit.filter(|_| !proved);
        self.limit = earlier_limit.max(limit);
        self.cache.memo[id].progress = if proved {
            let steps = self
                .cache
                .proof_log
                .as_ref()
                .map(|log| log[mark..].to_vec());
            Progress::Proved(steps.unwrap_or_default())
        } else if self.ran_out {
            return false;
        } else if self.cutoffs == cutoffs {
            Progress::Failed(Depth::MAX, limit)
        } else {
            Progress::Failed(depth, limit)
        };
        proved
    }
}
