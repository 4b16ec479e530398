//! What is known where a goal is asked: the constraints on its terms, and their bounds.
//!
//! ```text
//! brif (i < n), block1, exit
//! block1:  trapz (n < 100)
//!          ...             ; the constraint n - i - 1 >= 0, and the bounds 1..=99 for n
//! ```
//!
//! A condition gives constraints at each point in its scope, where every run has passed its test. The
//! bounds of a value are the range of its newest pi. Those of other terms come from the terms within
//! them, and from constraints that have no other term.
//!
//! Only the newest [`MAX_CONDITIONS`] conditions on a term are used, and answers are cached, so a goal
//! costs a constant.

use super::constraints::ConstraintId;
use super::estimate::{Estimate, TermBounds};
use super::premises::{Premise, PremiseData};
use super::terms::TermKind;
use super::{LinearExpr, Linearizer, Search, Term};
use crate::analysis::policy::limits::{FAR_FETCHED, MAX_CONDITIONS};
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::Item;
use crate::clif::points::{Point, Site};
use crate::domain::{Interval, Sign};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Block;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// Where a goal is to be shown, and what is assumed there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct GoalContext {
    pub site: Site,
    /// The hypotheses of the open inductions.
    pub hypotheses: Option<Premise>,
    /// What is assumed of this one run, such as the arm that a `select` picks. It does not hold on an earlier trip.
    pub cases: Option<Premise>,
}

impl GoalContext {
    pub fn at(site: Site) -> Self {
        Self {
            site,
            hypotheses: None,
            cases: None,
        }
    }
}

pub(super) type ConstraintList = SmallVec<[ConstraintId; 24]>;

/// Which of the conditions on a term are wanted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Selection {
    /// Only the few newest, to bound the term.
    Newest,
    /// All but checks against a length that grows. Those help only a goal that has such a length.
    NoLengthChecks,
    All,
}

/// Answers that are kept, since a search asks again and again at a few points.
#[derive(Default)]
pub(super) struct PointCache {
    /// Each term's bounds, and each constraint's estimate, at the point where it was last asked for.
    bounds: SecondaryMap<Term, Option<(Point, Interval)>>,
    estimates: SecondaryMap<ConstraintId, Option<(Point, Estimate)>>,
    /// Likewise the newest condition on each term.
    newest: SecondaryMap<Term, Option<(Point, Option<Item>)>>,
    /// By a term and the newest condition on it, its constraints, as a span of `listed`.
    lists: FxHashMap<(Term, Item, Selection), Range<usize>>,
    listed: Vec<ConstraintId>,
}

impl PointCache {
    pub fn clear(&mut self) {
        self.bounds.clear();
        self.estimates.clear();
        self.newest.clear();
        crate::reset_map(&mut self.lists);
        self.listed.clear();
    }
}

impl Search<'_> {
    /// The list `older` with one more constraint.
    pub(super) fn assume(
        &mut self,
        older: Option<Premise>,
        header: Option<Block>,
        constraint: ConstraintId,
    ) -> Premise {
        let premise = PremiseData {
            older,
            header,
            constraint,
        };
        self.cache.premises.add(premise, self.constraints)
    }

    /// Adds the premises, and the constraints that hold here and share a term with `expr`. Two loads of a
    /// length that only grows count as one term.
    pub(super) fn constraints_on(
        &mut self,
        expr: &LinearExpr,
        context: GoalContext,
        found: &mut ConstraintList,
    ) {
        let point = context.site.point;
        let premises = &self.cache.premises;
        for premise in premises
            .list(context.cases)
            .chain(premises.list(context.hypotheses))
        {
            // What held on entry to a dominator still holds: its terms have not changed since.
            if premise
                .header
                .is_none_or(|header| self.linearizer.essa.points.scope(header).contains(point))
            {
                found.push(premise.constraint);
            }
        }
        let has_length = self.linearizer.terms().has_length(expr);
        let selection = if has_length {
            Selection::All
        } else {
            Selection::NoLengthChecks
        };
        let start = found.len();
        for term in expr.terms() {
            let span = self.list(term, point, selection);
            let of_earlier_terms = start..found.len();
            for &constraint in &self.cache.at_points.listed[span] {
                if !found[of_earlier_terms.clone()].contains(&constraint) {
                    found.push(constraint);
                }
            }
        }
    }

    /// The span of `listed` with the constraints that conditions put on the term at the point.
    fn list(&mut self, term: Term, point: Point, selection: Selection) -> Range<usize> {
        let Some(newest) = self.newest_condition(term, point) else {
            return 0..0;
        };
        let key = (term, newest, selection);
        if let Some(span) = self.cache.at_points.lists.get(&key) {
            return span.clone();
        }
        let limit = match selection {
            Selection::Newest => MAX_CONDITIONS / 3,
            Selection::NoLengthChecks | Selection::All => MAX_CONDITIONS,
        };
        let essa = self.linearizer.essa;
        let conditions = self.index.starting_at(newest).take(2 * limit);
        let useful = conditions
            .filter(|&id| selection == Selection::All || !essa.conditions[id].checks_length);
        let mut found = ConstraintList::new();
        for condition in useful.take(limit) {
            self.charge(Work::Comparison, 1);
            for constraint in self
                .constraints
                .of_condition(&mut self.linearizer, condition)
                .iter()
            {
                self.add_if_relevant(constraint, term, &mut found);
            }
        }
        let cache = &mut self.cache.at_points;
        let span = cache.listed.len()..cache.listed.len() + found.len();
        cache.listed.extend_from_slice(&found);
        cache.lists.insert(key, span.clone());
        span
    }

    fn newest_condition(&mut self, term: Term, point: Point) -> Option<Item> {
        if let Some((last, newest)) = self.cache.at_points.newest[term]
            && last == point
        {
            return newest;
        }
        let subject = self.index.subject(self.linearizer.terms(), term);
        let newest = self.index.newest(subject, point);
        self.cache.at_points.newest[term] = Some((point, newest));
        newest
    }

    fn add_if_relevant(
        &mut self,
        constraint: ConstraintId,
        term: Term,
        found: &mut ConstraintList,
    ) {
        let place = self.linearizer.terms()[term].place;
        let mut is_relevant = false;
        for index in 0..self.constraints[constraint].fact.len() {
            let part = self.constraints[constraint].fact.term(index);
            let data = &self.linearizer.terms()[part];
            is_relevant |= part == term || (place.is_some() && data.place == place);
            // A fact on `n / 4` is also one on `n`, by way of the quotient's definition.
            if part != term && matches!(data.kind, TermKind::Quotient(_)) && !data.is_wrap {
                for definition in self
                    .constraints
                    .of_definition(&mut self.linearizer, part)
                    .iter()
                {
                    if self.constraints[definition].fact.coefficient(term) != 0
                        && !found.contains(&definition)
                    {
                        found.push(definition);
                    }
                }
            }
        }
        if is_relevant && !found.contains(&constraint) {
            found.push(constraint);
        }
    }

    /// The bounds of a term at a point. It recurses as deep as terms nest.
    #[inline(always)]
    pub(super) fn bounds(&mut self, term: Term, point: Point) -> Interval {
        match self.cache.at_points.bounds[term] {
            Some((last, bounds)) if last == point => bounds,
            _ => self.find_bounds(term, point),
        }
    }

    #[inline(never)]
    fn find_bounds(&mut self, term: Term, point: Point) -> Interval {
        self.charge(Work::Query, 1);
        let general = self.linearizer.terms()[term].bounds;
        let here = match self.linearizer.terms()[term].kind {
            TermKind::Value(vn, sign) => {
                let Linearizer { ranges, essa, .. } = &mut self.linearizer;
                ranges.of_pi(essa, vn, point).interval(sign)
            }
            TermKind::Length(..) => general,
            TermKind::Counter(_) => {
                let mut bounds = general;
                if let Some(shrinking) = self.linearizer.terms()[term].shrinking {
                    let Linearizer { ranges, essa, .. } = &mut self.linearizer;
                    let range = ranges.of_pi(essa, shrinking.param, point);
                    bounds.high = shrinking.most_trips(range.interval(Sign::Unsigned).low as u64);
                }
                self.bounded_by_constraints(term, bounds, point)
            }
            TermKind::Quotient(id) => {
                let division = self.linearizer.terms().division(id).clone();
                let dividend = division.dividend.interval(|part| self.bounds(part, point));
                self.bounded_by_constraints(term, division.bounds(dividend), point)
            }
            TermKind::Product(a, b) => self
                .bounds(a, point)
                .corners(self.bounds(b, point), i128::saturating_mul),
        };
        // The two are disjoint only where no run gets.
        let both = general.meet(here);
        let bounds = if both.is_empty() { general } else { both };
        self.cache.at_points.bounds[term] = Some((point, bounds));
        bounds
    }

    /// Narrows the bounds of a term by the constraints that have no other term.
    fn bounded_by_constraints(
        &mut self,
        term: Term,
        mut bounds: Interval,
        point: Point,
    ) -> Interval {
        // Only a test for overflow gives a constraint on a wrap term alone.
        if self.linearizer.terms()[term].is_wrap && !self.index.has_overflow_tests {
            return bounds;
        }
        let span = self.list(term, point, Selection::Newest);
        for &id in &self.cache.at_points.listed[span] {
            let constraint = &self.constraints[id];
            if constraint.fact.len() != 1 || !constraint.is_unconditional() {
                continue;
            }
            match constraint.fact.coefficient(term) {
                1 => bounds.low = bounds.low.max(-constraint.fact.constant),
                -1 => bounds.high = bounds.high.min(constraint.fact.constant),
                _ => {}
            }
        }
        bounds
    }

    /// Turns the goal into one that implies it at the point: in lowest terms, and without the terms that
    /// are constant there.
    pub(super) fn simplify(&mut self, goal: &mut LinearExpr, point: Point) {
        for index in (0..goal.len()).rev() {
            if let Some(number) = self.bounds(goal.term(index), point).single() {
                goal.fix(index, number);
            }
        }
        self.linearizer.terms().drop_growth(goal);
        goal.normalize();
    }

    #[inline(always)]
    pub(super) fn term_bounds(&mut self, term: Term, point: Point) -> TermBounds {
        TermBounds {
            bounds: self.bounds(term, point),
            is_length: self.linearizer.terms()[term].place.is_some(),
        }
    }

    pub(super) fn estimate(&mut self, expr: &LinearExpr, point: Point) -> Estimate {
        Estimate::of(expr, |term| self.term_bounds(term, point))
    }

    pub(super) fn estimate_constraint(
        &mut self,
        constraint: ConstraintId,
        point: Point,
    ) -> Estimate {
        if let Some((last, estimate)) = self.cache.at_points.estimates[constraint]
            && last == point
        {
            return estimate;
        }
        self.charge(Work::Comparison, 2);
        let fact = self.constraints[constraint].fact.clone();
        let estimate = self.estimate(&fact, point);
        self.cache.at_points.estimates[constraint] = Some((point, estimate));
        estimate
    }

    /// Whether the bounds of its terms show that `expr >= 0`.
    pub(super) fn is_evident(&mut self, expr: &LinearExpr, point: Point) -> bool {
        expr.least(|term| self.bounds(term, point))
            .is_some_and(|least| least >= 0)
    }

    /// Whether the goal holds only if some term is huge, though the term's bounds let it be small. Such a goal
    /// is what is left when a term has been removed by the limit of its type, and is not worth a search.
    pub(super) fn is_far_fetched(&mut self, goal: &LinearExpr, point: Point) -> bool {
        let mut nearest_zero = |term| {
            let Interval { low, high } = self.bounds(term, point);
            let number = 0.max(low).min(high);
            Interval::new(number, number)
        };
        goal.least(&mut nearest_zero)
            .is_some_and(|value| value < -FAR_FETCHED)
    }

    /// Whether the bounds of its terms show that `expr < 0`.
    pub(super) fn is_false(&mut self, expr: &LinearExpr, point: Point) -> bool {
        expr.greatest(|term| self.bounds(term, point))
            .is_some_and(|greatest| greatest < 0)
    }
}
