//! Projects a goal inside a loop onto the terms that the loop does not change, for loop versioning.
//!
//! ```text
//! block1(i):  brif (i < n), block2, exit
//! block2:     trapz (i < len)             ; projects to len - n >= 0, which can be tested before the loop
//! ```
//!
//! A term is *fixed* if a test before the loop can compute it. Projection is the search's own elimination,
//! except that it stops at a goal whose terms are all fixed, and keeps that as a *requirement*.
//!
//! The answer is a proposal: nothing rests on it until the search has proved the goal from the test. So
//! this file need not be sound, and guesses freely. A projection visits at most [`MAX_GOALS`] goals.

use super::constraints::ConstraintId;
use super::context::{ConstraintList, GoalContext};
use super::elimination::agree;
use super::search::Depth;
use super::{LinearExpr, Search, Term, TermKind};
use crate::analysis::memory::PlaceId;
use crate::analysis::policy::limits::MAX_TERMS;
use crate::analysis::ssa::{Atom, Essa, ValueNumber};
use crate::analysis::{Analysis, Asker};
use crate::clif::points::Site;
use cranelift_codegen::ir::{Block, Inst};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// The goals that one projection may visit, and how deep it may go. It has no memo, so these bound its work.
const MAX_GOALS: u32 = 96;
const MAX_DEPTH: Depth = 14;
/// How deep the search looks whether a requirement is known to hold already.
const REQUIREMENT_DEPTH: Depth = 2;
/// The same, for whether it is known to fail. That takes the loop's test and its counter's first value.
const REFUTATION_DEPTH: Depth = 4;
/// What a test may demand for the sake of a value that is known only by its range. An array that a
/// byte indexes is likely to have 256 elements; one that 16 bits index seldom has 65,536. A memory
/// has room to spare.
const MAX_DEMAND_OF_ARRAY: i128 = 1 << 11;
const MAX_DEMAND: i128 = 1 << 20;
/// A goal with so large a constant only says that a sum does not wrap.
const MIN_ROOM_TO_WRAP: i128 = 1 << 30;

/// What a branch or a trap is to a loop. The conditions of exits are tried first, and those of checks never.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LoopRole {
    Exit,
    Other,
    /// `i < len(a)` gives the test `len(a) <= len(b)`, which a correct program may well fail.
    Check,
}

/// A loop with one way in, and what can be computed there.
pub(crate) trait LoopView {
    fn header(&self) -> Block;
    fn role(&self, inst: Inst) -> LoopRole;
    fn has_vn(&self, essa: &Essa, vn: ValueNumber) -> bool;
    fn has_length(&self, place: PlaceId) -> bool;
}

impl Analysis {
    /// Before the first question: counts the trips of these loops alone, and turns no question away.
    /// The parameters of other loops are then terms, which a test can read, as it cannot their trips.
    pub fn focus_on(&mut self, headers: FxHashSet<Block>) {
        self.relations.linear_cache.focus = Some(headers);
    }

    /// Expressions that should make the atom hold at a site in the loop, if all are `>= 0` on the way in.
    pub fn project(
        &mut self,
        atom: Atom,
        site: Site,
        region: &dyn LoopView,
    ) -> Option<Vec<LinearExpr>> {
        let way_in = self.essa.points.gate(region.header())?.site();
        let steps = crate::analysis::Allowances::of(crate::Effort::Thorough).steps(Asker::Check);
        let mut search = self.relations.search(&self.essa, &mut self.executed, steps);
        let goals = search.linearizer.goals(atom, site.point)?;
        let mut projection = Projection {
            search,
            region,
            way_in,
            required: Vec::new(),
            goals_left: MAX_GOALS,
        };
        let position = Position {
            site,
            depth: MAX_DEPTH,
            is_at_latch: false,
            minds_wraps: true,
        };
        let mut exprs = goals.exprs.into_iter();
        let found = if goals.needs_all {
            exprs.all(|goal| projection.require(goal, position))
        } else {
            exprs.any(|goal| projection.require(goal, position))
        };
        found.then_some(projection.required)
    }

    /// Whether `expr >= 0` is false in every run that gets to the site.
    pub fn refutes(&mut self, expr: &LinearExpr, site: Site) -> bool {
        let steps = crate::analysis::Allowances::of(crate::Effort::Thorough).steps(Asker::Check);
        let mut search = self.relations.search(&self.essa, &mut self.executed, steps);
        let negated = expr.scaled(-1).and_then(|negated| negated.offset(-1));
        negated.is_some_and(|goal| search.prove(goal, GoalContext::at(site), REFUTATION_DEPTH))
    }
}

/// Where a goal is, and how the projection got there.
#[derive(Clone, Copy)]
struct Position {
    site: Site,
    depth: Depth,
    /// Whether the goal has been carried over a back edge, which is done once.
    is_at_latch: bool,
    /// Whether to require that the operands of a constraint do not wrap. That uses the same constraint again,
    /// so it is done only once.
    minds_wraps: bool,
}

struct Projection<'a> {
    search: Search<'a>,
    region: &'a dyn LoopView,
    way_in: Site,
    required: Vec<LinearExpr>,
    goals_left: u32,
}

impl Projection<'_> {
    /// Adds what the goal needs, or else nothing.
    fn require(&mut self, goal: LinearExpr, position: Position) -> bool {
        if self.goals_left == 0 || position.depth == 0 {
            return false;
        }
        self.goals_left -= 1;
        let position = Position {
            depth: position.depth - 1,
            ..position
        };
        self.attempt(|this| this.reduce(goal, position))
    }

    /// Keeps the requirements that `way` adds only if it succeeds.
    fn attempt(&mut self, way: impl FnOnce(&mut Self) -> bool) -> bool {
        let mark = self.required.len();
        let found = way(self);
        if !found {
            self.required.truncate(mark);
        }
        found
    }

    fn reduce(&mut self, mut goal: LinearExpr, position: Position) -> bool {
        let point = position.site.point;
        self.search.simplify(&mut goal, point);
        if self.search.is_evident(&goal, point) {
            return true;
        }
        if self.search.is_false(&goal, point) {
            return false;
        }
        let Some((goal, unwrapped)) = self.without_wraps(&goal) else {
            return false;
        };
        if !unwrapped.is_empty() {
            return unwrapped
                .into_iter()
                .chain([goal])
                .all(|goal| self.require(goal, position));
        }
        let Some(goal) = self.with_first_lengths(goal) else {
            return false;
        };
        let terms = self.search.linearizer.terms();
        let mut changing: SmallVec<[Term; 4]> =
            goal.terms().filter(|&term| !self.is_fixed(term)).collect();
        let Some(youngest) = changing.iter().map(|&term| terms[term].age).max() else {
            return self.keep(goal);
        };
        changing.retain(|term| terms[*term].age == youngest);
        // Removing another term may bring the counter in, so the counter goes last.
        changing.sort_by_key(|&term| matches!(terms[term].kind, TermKind::Counter(_)));
        changing
            .into_iter()
            .any(|term| self.eliminate(&goal, term, position))
    }

    /// The expression without its wrap terms, and for each a goal that says that it does not lower the expression.
    fn without_wraps(&self, expr: &LinearExpr) -> Option<(LinearExpr, SmallVec<[LinearExpr; 2]>)> {
        let (terms, mut goals) = (self.search.linearizer.terms(), SmallVec::new());
        for (term, coefficient) in expr.parts().filter(|&(term, _)| terms[term].is_wrap) {
            if let TermKind::Quotient(id) = terms[term].kind {
                let division = terms.division(id);
                goals.push(if coefficient > 0 {
                    division.dividend.clone()
                } else {
                    division.dividend.scaled(-1)?.offset(division.divisor - 1)?
                });
            }
        }
        Some((expr.filter(|term, _| !terms[term].is_wrap), goals))
    }

    /// A length that only grows, and helps the goal, is at its worst on the way in.
    fn with_first_lengths(&mut self, mut goal: LinearExpr) -> Option<LinearExpr> {
        for (term, coefficient) in goal.clone().parts() {
            let (essa, data) = (
                self.search.linearizer.essa,
                &self.search.linearizer.terms()[term],
            );
            let is_kept =
                matches!(data.kind, TermKind::Value(vn, _) if self.region.has_vn(essa, vn));
            if let Some(place) = data.place.filter(|_| !is_kept) {
                if coefficient < 0 {
                    return None;
                }
                let first = self.search.linearizer.length(place, self.way_in.point);
                goal = goal.substitute(term, &LinearExpr::of(first))?;
            }
        }
        Some(goal)
    }

    /// Whether a test can cheaply compute the term. It recurses as deep as terms nest.
    fn is_fixed(&self, term: Term) -> bool {
        let terms = self.search.linearizer.terms();
        match terms[term].kind {
            TermKind::Value(vn, _) => self.region.has_vn(self.search.linearizer.essa, vn),
            TermKind::Length(place, _) => self.region.has_length(place),
            TermKind::Counter(_) => false,
            TermKind::Quotient(id) => {
                let division = terms.division(id);
                i64::try_from(division.divisor).is_ok_and(|divisor| divisor.count_ones() == 1)
                    && division.dividend.terms().all(|part| self.is_fixed(part))
            }
            TermKind::Product(a, b) => self.is_fixed(a) && self.is_fixed(b),
        }
    }

    /// Makes a requirement of a goal whose terms are all fixed, unless it is known to hold.
    fn keep(&mut self, goal: LinearExpr) -> bool {
        if goal.len() > MAX_TERMS || self.search.is_false(&goal, self.way_in.point) {
            return false;
        }
        if !self.search.prove(
            goal.clone(),
            GoalContext::at(self.way_in),
            REQUIREMENT_DEPTH,
        ) {
            self.required.push(goal);
        }
        true
    }

    /// Tries the ways to be rid of a term, those that demand the least first.
    fn eliminate(&mut self, goal: &LinearExpr, term: Term, position: Position) -> bool {
        let search = &mut self.search;
        let mut known = ConstraintList::new();
        let context = GoalContext::at(position.site);
        search.constraints_on(&LinearExpr::of(term), context, &mut known);
        search.product_constraints(term, context, &mut known);
        let definitions = search
            .constraints
            .of_definition(&mut search.linearizer, term);
        let is_counter = matches!(search.linearizer.terms()[term].kind, TermKind::Counter(_));
        self.by_constraints(goal, term, known, position)
            || (is_counter && goal.coefficient(term) > 0 && self.by_bound(goal, term, position))
            || self
                .furthest(goal, term)
                .is_some_and(|rest| self.require(rest, position))
            || self
                .home(term)
                .is_some_and(|home| self.attempt(|this| this.by_edges(goal, home, position)))
            || self.by_bound(goal, term, position)
            || self.by_constraints(goal, term, definitions.iter().collect(), position)
    }

    /// The block of which the term, or the younger factor of a product, is a parameter or the counter.
    fn home(&self, term: Term) -> Option<Block> {
        let terms = self.search.linearizer.terms();
        self.search.home(match terms[term].kind {
            TermKind::Product(a, b) => std::cmp::max_by_key(a, b, |&factor| terms[factor].age),
            _ => term,
        })
    }

    fn by_constraints(
        &mut self,
        goal: &LinearExpr,
        term: Term,
        mut constraints: ConstraintList,
        position: Position,
    ) -> bool {
        let (all, essa) = (&*self.search.constraints, self.search.linearizer.essa);
        let role = |constraint: ConstraintId| {
            let inst = all[constraint].origin.map(|id| essa.conditions[id].inst);
            inst.map_or(LoopRole::Other, |inst| self.region.role(inst))
        };
        constraints.retain(|&mut constraint| {
            agree(
                all[constraint].fact.coefficient(term),
                goal.coefficient(term),
            ) && role(constraint) != LoopRole::Check
        });
        constraints.sort_by_key(|&constraint| role(constraint));
        (constraints.into_iter()).any(|constraint| {
            self.attempt(|this| this.by_constraint(goal, term, constraint, position))
        })
    }

    fn by_constraint(
        &mut self,
        goal: &LinearExpr,
        term: Term,
        constraint: ConstraintId,
        position: Position,
    ) -> bool {
        // A wrap that would lower a goal raises a fact, so the fact is negated for this.
        let negated = self.search.constraints[constraint].fact.scaled(-1);
        let Some((negated, unwrapped)) = negated.and_then(|negated| self.without_wraps(&negated))
        else {
            return false;
        };
        let Some(goals) = self.goals_after(goal, term, constraint, &negated) else {
            return false;
        };
        if !goals.into_iter().all(|goal| self.require(goal, position)) {
            return false;
        }
        // The constraint cannot vouch for its own operands, but it can for those of the next trip.
        for goal in unwrapped {
            if position.minds_wraps && !self.search.is_evident(&goal, position.site.point) {
                let position = Position {
                    is_at_latch: false,
                    minds_wraps: false,
                    ..position
                };
                self.attempt(|this| this.by_edges(&goal, this.region.header(), position));
            }
        }
        true
    }

    /// The side conditions of the constraint, and then the goal without `term`. `negated` is minus the
    /// constraint's fact, without wrap terms.
    fn goals_after(
        &mut self,
        goal: &LinearExpr,
        term: Term,
        constraint: ConstraintId,
        negated: &LinearExpr,
    ) -> Option<SmallVec<[LinearExpr; 3]>> {
        let mut goals: SmallVec<_> = self.search.constraints.side_conditions(constraint).into();
        if self.search.constraints[constraint].origin.is_some() {
            let fact = self.search.constraints[constraint].fact.clone();
            for side_condition in goals
                .iter_mut()
                .filter(|each: &&mut LinearExpr| each.coefficient(term) != 0)
            {
                *side_condition = self.first_of_invariant(side_condition, &fact)?;
            }
        }
        let mut fact = negated
            .scaled(-1)
            .filter(|fact| fact.coefficient(term) != 0)?;
        fact.normalize();
        goals.push(goal.eliminate(term, &fact)?);
        Some(goals)
    }

    /// The side condition of `i != n` is `i <= n`. If the fact `i < n` gives that again for the next trip, it
    /// is an invariant, and this is what it needs on the first trip.
    fn first_of_invariant(
        &mut self,
        side_condition: &LinearExpr,
        fact: &LinearExpr,
    ) -> Option<LinearExpr> {
        let counter = self.search.linearizer.counter(self.region.header());
        let mut next = side_condition
            .clone()
            .offset(side_condition.coefficient(counter))?;
        next.normalize();
        let is_kept = next.has_same_parts(fact) && next.constant >= fact.constant;
        (side_condition.coefficient(counter) < 0
            && is_kept
            && !self.search.linearizer.terms().has_wrap(side_condition))
        .then(|| side_condition.filter(|term, _| term != counter))
    }

    /// The goal with a parameter as far from its first value as its worst step, taken on every trip, would bring it.
    fn furthest(&mut self, goal: &LinearExpr, term: Term) -> Option<LinearExpr> {
        let linearizer = &mut self.search.linearizer;
        let TermKind::Value(vn, sign) = linearizer.terms()[term].kind else {
            return None;
        };
        let recurrence = linearizer.recurrence(vn).filter(|each| each.is_regular)?;
        let worst = recurrence.steps?.worst_for(goal.coefficient(term));
        let trips = LinearExpr::of(linearizer.counter(recurrence.header));
        let furthest = linearizer
            .expr(recurrence.first, sign)
            .plus_times(&trips, worst)?;
        goal.substitute(term, &furthest)
    }

    /// Requires the goal on each edge into a block of the loop.
    fn by_edges(&mut self, goal: &LinearExpr, block: Block, position: Position) -> bool {
        let points = &self.search.linearizer.essa.points;
        let is_header = block == self.region.header();
        if (is_header && position.is_at_latch) || points.scope(block).start < self.way_in.point {
            return false;
        }
        let changing = goal.filter(|term, _| !self.is_fixed(term));
        let Some(fixed) = goal.minus(&changing) else {
            return false;
        };
        points
            .in_edges(block)
            .iter()
            .enumerate()
            .all(|(index, edge)| {
                let position = Position {
                    site: edge.site(),
                    is_at_latch: position.is_at_latch || is_header,
                    ..position
                };
                let brought = self.search.along(&changing, block, index);
                brought
                    .and_then(|brought| brought.plus(&fixed))
                    .is_some_and(|goal| self.require(goal, position))
            })
    }

    /// Puts the term's worst value in its place, unless a correct program would likely fail that test.
    fn by_bound(&mut self, goal: &LinearExpr, term: Term, position: Position) -> bool {
        let coefficient = goal.coefficient(term);
        let worst = self
            .search
            .bounds(term, position.site.point)
            .worst_for(coefficient);
        let terms = self.search.linearizer.terms();
        let is_array_length = |(each, coefficient): (Term, i128)| {
            coefficient > 0 && terms[each].place.is_none() && self.is_fixed(each)
        };
        let is_data = !matches!(terms[term].kind, TermKind::Counter(_));
        let limit = if is_data && goal.parts().any(is_array_length) {
            MAX_DEMAND_OF_ARRAY
        } else {
            MAX_DEMAND
        };
        let rest = goal.substitute(term, &LinearExpr::number(worst));
        // `len - i - 1 >= 0` with the least `len` would test `i` against a constant, and not against the length.
        let loses_bound = |rest: &LinearExpr| {
            is_data
                && coefficient > 0
                && !rest.is_number()
                && rest.parts().all(|(_, coefficient)| coefficient < 0)
                && rest.constant < MIN_ROOM_TO_WRAP
        };
        coefficient.saturating_mul(worst) >= -limit
            && !rest.as_ref().is_some_and(loses_bound)
            && rest.is_some_and(|rest| self.require(rest, position))
    }
}
