//! The ways to be rid of a goal's youngest term. Each leaves new goals that imply the old one.
//!
//! The *youngest* term is the one defined last. Removing it moves the goal towards the function's entry,
//! as ABCD's walk does. In the order in which they are tried:
//!
//! | Way | Goal | Known | New goals |
//! |---|---|---|---|
//! | a constraint | `len - i - 1` | `n - i - 1 >= 0` | `len - n`, and any side conditions |
//! | a bound | `len - i - 1` | `i <= 255` | `len - 256` |
//! | cases | `len - x` | `x = select c, a, b` | `len - a` given `c`, and `len - b` given not `c` |
//! | a guessed invariant, a join, an induction | | | see `induction.rs` and `joins.rs` |
//! | a trade of an older term | `b - i - 1` | `min(a, b) - i - 1 >= 0` | `b - min(a, b)` |
//! | a trade for a multiple | `n - 4*t - 4` | `n - 4*q >= 0` | `q - t - 1` |
//!
//! Constraints are applied by [`LinearExpr::eliminate`], whose comment has the argument. A reduction makes
//! at most one new goal for each constraint on a term.

use super::constraints::ConstraintId;
use super::context::{ConstraintList, GoalContext};
use super::memo::GoalId;
use super::search::Depth;
use super::terms::TermKind;
use super::{LinearExpr, Search, Term};
use crate::analysis::policy::limits::{Limit, MAX_CONDITIONS};
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::Def;
use crate::trace;
use smallvec::SmallVec;

/// The ways by constraints and bounds are numbered from here, after the others of `reduce`.
const FIRST_ELIMINATION: u32 = 6;

/// A way to be rid of a term.
pub(super) struct Elimination {
    /// Its place among the ways to reduce the goal.
    number: u32,
    /// The goal that is left.
    rest: LinearExpr,
    term: Term,
    /// None if the term's bound was used.
    constraint: Option<ConstraintId>,
}

/// Whether two coefficients have the same sign, and neither is 0.
pub(super) fn agree(a: i128, b: i128) -> bool {
    a != 0 && b != 0 && (a < 0) == (b < 0)
}

impl Search<'_> {
    /// Tries each way to be rid of the goal's youngest term. `known` has the constraints on the goal.
    pub(super) fn reduce(
        &mut self,
        id: GoalId,
        goal: &LinearExpr,
        known: &[ConstraintId],
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let terms = self.linearizer.terms();
        if goal.terms().any(|term| terms.is_true_quotient(term))
            && let Some(shorter) = self.linearizer.shortened(goal)
        {
            return self.prove(shorter, context, depth);
        }
        let terms = self.linearizer.terms();
        // A length that only grows, and helps the goal, can stand in for any earlier load of it. So it stays.
        let candidates = goal
            .parts()
            .filter(|&(term, coefficient)| coefficient < 0 || terms[term].place.is_none())
            .map(|(term, _)| term);
        let Some(youngest) = candidates
            .clone()
            .max_by_key(|&term| (terms[term].age, term))
        else {
            return false;
        };
        // The parameters and the counter of a block are equally young.
        let home = self.home(youngest);
        let is_peer = |&term: &Term| {
            term == youngest || (home.is_some() && terms[term].age == terms[youngest].age)
        };
        let peers: SmallVec<[Term; 4]> = candidates.filter(is_peer).collect();

        let proved = self.by_constraints(id, goal, &peers, known, context, depth)
            || self.attempt_way(id, 0, |this| this.by_cases(goal, youngest, context, depth))
            || home.is_some_and(|home| {
                self.attempt_way(id, 1, |this| {
                    this.by_guesses(goal, &peers, home, context, depth)
                })
            })
            || self.attempt_way(id, 2, |this| this.by_joins(goal, youngest, context, depth))
            || home
                .or_else(|| self.home_of_field(youngest))
                .is_some_and(|home| {
                    self.attempt_way(id, 3, |this| this.on_entry(goal, home, context, depth))
                })
            || self.attempt_way(id, 4, |this| {
                this.by_trades(goal, youngest, known, context, depth)
            })
            || (goal.coefficient(youngest).abs() > 1
                && self.attempt_way(id, 5, |this| {
                    this.by_multiples(goal, youngest, known, context, depth)
                }));
        // Only a remark says which limit was hit.
        if !proved && self.cache.proof_log.is_some() {
            self.note_limits(youngest, context);
        }
        proved
    }

    /// Notes the limits that hid something of a term from the search.
    fn note_limits(&mut self, term: Term, context: GoalContext) {
        let terms = self.linearizer.terms();
        let subject = self.index.subject(terms, term);
        if terms[term].is_cut_short {
            self.hit(Limit::Expansion);
        }
        if self
            .index
            .of(subject, context.site.point)
            .nth(MAX_CONDITIONS)
            .is_some()
        {
            self.hit(Limit::Conditions);
        }
    }

    /// Removes one of `peers` by a constraint or by its bound. The shortest new goals are tried first.
    fn by_constraints(
        &mut self,
        id: GoalId,
        goal: &LinearExpr,
        peers: &[Term],
        known: &[ConstraintId],
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let start = self.cache.eliminations.len();
        let mut number = FIRST_ELIMINATION;
        for &term in peers {
            let coefficient = goal.coefficient(term);
            let mut own = ConstraintList::new();
            self.product_constraints(term, context, &mut own);
            let definitions = self.constraints.of_definition(&mut self.linearizer, term);
            for constraint in known.iter().chain(&own).copied().chain(definitions.iter()) {
                if agree(
                    self.constraints[constraint].fact.coefficient(term),
                    coefficient,
                ) {
                    self.list_elimination(id, goal, number, term, Some(constraint), context);
                    number += 1;
                    if self.loses_a_fraction(goal, term, constraint) {
                        // Its number is kept even if there is no rounded fact yet: a deeper try may have one.
                        if let Some(rounded) =
                            self.constraints
                                .rounded(&mut self.linearizer, constraint, term)
                        {
                            self.list_elimination(id, goal, number, term, Some(rounded), context);
                        }
                        number += 1;
                    }
                }
            }
            self.list_elimination(id, goal, number, term, None, context);
            number += 1;
        }
        let mut order: SmallVec<[usize; 16]> = (start..self.cache.eliminations.len()).collect();
        order.sort_by_key(|&index| self.cache.eliminations[index].rest.len());
        let proved = order.iter().any(|&index| {
            let Elimination {
                number,
                term,
                constraint,
                ..
            } = self.cache.eliminations[index];
            self.attempt_way(id, number, |this| {
                this.trace_removal(term, constraint);
                this.prove(this.cache.eliminations[index].rest.clone(), context, depth)
                    && this.justify(term, constraint, context, depth)
            })
        });
        self.cache.eliminations.truncate(start);
        proved
    }

    /// Whether removing the term by this constraint would take it for a fraction.
    fn loses_a_fraction(&self, goal: &LinearExpr, term: Term, constraint: ConstraintId) -> bool {
        let in_fact = self.constraints[constraint].fact.coefficient(term);
        in_fact.abs() > 1
            && self.constraints[constraint].origin.is_some()
            && !self.linearizer.terms()[term].is_wrap
            && goal.coefficient(term) % in_fact != 0
    }

    fn list_elimination(
        &mut self,
        id: GoalId,
        goal: &LinearExpr,
        number: u32,
        term: Term,
        constraint: Option<ConstraintId>,
        context: GoalContext,
    ) {
        if self.cache.memo[id].exhausted.contains(number) {
            return;
        }
        self.charge(Work::Expression, 1);
        let rest = match constraint {
            Some(constraint) => goal.eliminate(term, &self.constraints[constraint].fact),
            None => {
                let worst = self
                    .bounds(term, context.site.point)
                    .worst_for(goal.coefficient(term));
                goal.substitute(term, &LinearExpr::number(worst))
            }
        };
        if let Some(rest) = rest {
            self.cache.eliminations.push(Elimination {
                number,
                rest,
                term,
                constraint,
            });
        }
    }

    fn trace_removal(&self, term: Term, constraint: Option<ConstraintId>) {
        let (indent, names) = (self.indent(), self.names());
        match constraint {
            Some(id) => trace!(
                "{indent}remove {} by {}",
                names.term(term),
                names.constraint(id)
            ),
            None => trace!("{indent}remove {} by its bound", names.term(term)),
        }
    }

    /// Trades an older term for a new one that is at least as young as `youngest`, and of which more is known.
    ///
    /// With `i < min(a, b)`, the goal `i < b` follows from the cases of the `min`. With `r < len` tested
    /// inside a loop, where an induction would lose it, `w < len` follows from the invariant `w <= r`.
    fn by_trades(
        &mut self,
        goal: &LinearExpr,
        youngest: Term,
        known: &[ConstraintId],
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        known.iter().any(|&constraint| {
            let Some(term) = self.traded_term(goal, youngest, constraint) else {
                return false;
            };
            self.charge(Work::Expression, 1);
            let Some(rest) = goal.eliminate(term, &self.constraints[constraint].fact) else {
                return false;
            };
            self.trace_removal(term, Some(constraint));
            self.attempt(|this| {
                this.prove(rest, context, depth)
                    && this.justify(term, Some(constraint), context, depth)
            })
        })
    }

    /// Trades an older term so that the youngest one's coefficient divides all the others. Putting the new goal in
    /// lowest terms then rounds its constant, which removing the youngest term first would not.
    fn by_multiples(
        &mut self,
        goal: &LinearExpr,
        youngest: Term,
        known: &[ConstraintId],
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let mut candidates = ConstraintList::new();
        let terms = self.linearizer.terms();
        if !terms[youngest].is_wrap {
            let has_quotient = |&id: &ConstraintId| {
                self.constraints[id]
                    .fact
                    .terms()
                    .any(|term| terms.is_true_quotient(term))
            };
            candidates.extend(known.iter().copied().filter(has_quotient));
        }
        for term in goal.terms().filter(|&term| term != youngest) {
            if self.linearizer.terms().is_true_quotient(term) {
                candidates.extend(
                    self.constraints
                        .of_definition(&mut self.linearizer, term)
                        .iter(),
                );
            }
        }
        let stride = goal.coefficient(youngest);
        candidates.iter().any(|&constraint| {
            let fact = &self.constraints[constraint].fact;
            let is_traded = |&(term, coefficient): &(Term, i128)| {
                coefficient % stride != 0 && coefficient == fact.coefficient(term)
            };
            let traded = goal
                .parts()
                .find(is_traded)
                .filter(|_| fact.coefficient(youngest) == 0);
            let Some((term, rest)) = traded.and_then(|(term, _)| Some((term, goal.minus(fact)?)))
            else {
                return false;
            };
            self.charge(Work::Expression, 1);
            rest.divisor() == stride.abs()
                && self.attempt(|this| {
                    this.trace_removal(term, Some(constraint));
                    this.prove(rest, context, depth)
                        && this.justify(term, Some(constraint), context, depth)
                })
        })
    }

    /// The term of the goal that it is worth trading by this constraint, if there is one.
    fn traded_term(
        &self,
        goal: &LinearExpr,
        youngest: Term,
        constraint: ConstraintId,
    ) -> Option<Term> {
        self.constraints[constraint].origin?;
        let (terms, fact) = (self.linearizer.terms(), &self.constraints[constraint].fact);
        let has_definition = |term: Term| match terms[term].kind {
            TermKind::Value(vn, _) => !matches!(
                self.linearizer.essa.numbering[vn].def,
                Def::Opaque | Def::Load(_)
            ),
            _ => !terms[term].is_wrap,
        };
        let is_a_gain = |term: Term| {
            terms[term].age >= terms[youngest].age
                && goal.coefficient(term) == 0
                && has_definition(term)
        };
        if !fact.terms().any(is_a_gain) {
            return None;
        }
        let is_traded = |&(term, coefficient): &(Term, i128)| {
            term != youngest && agree(fact.coefficient(term), coefficient)
        };
        goal.parts().find(is_traded).map(|(term, _)| term)
    }

    /// Shows the side conditions of the constraint that removed `term`. A bound has none.
    fn justify(
        &mut self,
        term: Term,
        constraint: Option<ConstraintId>,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let Some(constraint) = constraint else {
            self.record_bound(term, context);
            return true;
        };
        self.record_constraint(constraint);
        for index in 0..self.constraints.side_conditions(constraint).len() {
            let side_condition = self.constraints.side_conditions(constraint)[index].clone();
            if !self.prove_side_condition(side_condition, context, depth) {
                return false;
            }
        }
        true
    }

    /// If the term is a product, adds its constraints: those on either factor, times the other factor.
    pub(super) fn product_constraints(
        &mut self,
        term: Term,
        context: GoalContext,
        found: &mut ConstraintList,
    ) {
        let TermKind::Product(a, b) = self.linearizer.terms()[term].kind else {
            return;
        };
        for (factor, other) in [(a, b), (b, a)] {
            let definitions = self.constraints.of_definition(&mut self.linearizer, factor);
            // If the factor is `n / d`, its own definition bounds its product with `d`.
            found.extend(definitions.iter());
            let mut on_factor = ConstraintList::new();
            self.constraints_on(&LinearExpr::of(factor), context, &mut on_factor);
            let bounds = self.bounds(factor, context.site.point);
            let bounds = self
                .constraints
                .of_bounds(&mut self.linearizer, factor, bounds);
            for constraint in on_factor
                .iter()
                .copied()
                .chain(definitions.iter())
                .chain(bounds.iter())
            {
                if self.constraints[constraint].fact.coefficient(factor) != 0 {
                    found.extend(self.constraints.multiple(
                        &mut self.linearizer,
                        constraint,
                        other,
                    ));
                }
            }
        }
    }
}
