//! Proves a goal on the edges of a join, with what has been learnt of the join's parameters since.
//!
//! ```text
//! brif (b < a), block1(b), block1(a)
//! block1(n):  brif (n > 2), block2, exit
//! block2:     trapz (a > 2)
//! ```
//!
//! The goal `a - 3 >= 0` does not hold on every entry to block1. But block2 knows that `n - 3 >= 0`, which on
//! the first edge is `b - 3 >= 0`, and on the second `a - 3 >= 0`. Each edge may assume that, as a case. An edge
//! is *ruled out* if it cannot have given the parameters what they are now known to be.
//!
//! It is sound because the terms that are defined at the join or above it have not changed since the join was
//! last entered. So what holds of them at the goal held on that entry. The result is a claim about the goal's
//! point, and no invariant. That is why a loop's header, where the goal would be assumed, is never treated so.
//!
//! It costs up to two goals for each edge.

use super::constraints::ConstraintId;
use super::context::GoalContext;
use super::search::Depth;
use super::{LinearExpr, Linearizer, Search, Step, Term, TermKind};
use crate::analysis::policy::limits::{MAX_IN_EDGES, MAX_JOINS, MAX_LEARNT};
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::{Def, Literal};
use crate::clif::points::{Point, Site};
use crate::trace;
use cranelift_codegen::ir::Block;
use smallvec::SmallVec;

/// What is known at a point of a join's parameters, and was not on entry.
pub(super) struct Learnt {
    constraints: SmallVec<[ConstraintId; MAX_LEARNT]>,
    has_tested_tag: bool,
}

impl Learnt {
    pub fn is_empty(&self) -> bool {
        self.constraints.is_empty() && !self.has_tested_tag
    }
}

impl Linearizer<'_> {
    /// Whether no run that gets to `point` has last entered the join by its in-edge number `index`.
    pub(super) fn is_ruled_out(&mut self, join: Block, index: usize, point: Point) -> bool {
        let essa = self.essa;
        let edge = essa.points.in_edges(join)[index];
        essa.dead.has_edge(edge)
            || essa.tested_tags(join, point).any(|tag| {
                self.meter.charge(Work::Query, 2);
                essa.arg(tag, index).is_some_and(|arg| {
                    let passed = self.ranges.at(essa, arg, edge.point);
                    passed.meet(self.ranges.of_pi(essa, tag, point)).is_none()
                })
            })
    }
}

impl Search<'_> {
    /// Proves the goal on entry to a join below the term's definition, if each edge that may have been
    /// taken has a new test of the term.
    pub(super) fn by_joins(
        &mut self,
        goal: &LinearExpr,
        term: Term,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let (essa, point) = (self.linearizer.essa, context.site.point);
        let defined = self.linearizer.terms()[term].age.point;
        for join in essa.points.joins(context.site.block).take(MAX_JOINS) {
            let (edges, start) = (essa.points.in_edges(join), essa.points.scope(join).start);
            if start <= defined {
                break;
            }
            self.charge(Work::Comparison, 2);
            if edges.len() <= MAX_IN_EDGES
                && edges.iter().enumerate().all(|(index, &edge)| {
                    self.knows_more(term, edge.point, start)
                        || self.passed_test(join, index, point).is_some()
                        || self.linearizer.is_ruled_out(join, index, point)
                })
                && self.on_entry(goal, join, context, depth)
            {
                return true;
            }
        }
        false
    }

    /// Whether some condition on the term holds at `point` and not at `than`.
    fn knows_more(&self, term: Term, point: Point, than: Point) -> bool {
        let (terms, pis) = (self.linearizer.terms(), &self.linearizer.essa.pis);
        let subject = self.index.subject(terms, term);
        let has_newer_pi = |vn| pis.newest(vn, point) != pis.newest(vn, than);
        self.index.newest(subject, point) != self.index.newest(subject, than)
            || matches!(terms[term].kind, TermKind::Value(vn, _) if has_newer_pi(vn))
    }

    /// The comparison that the edge passes as a tag, with the truth that the tag has at `point`.
    fn passed_test(&mut self, join: Block, index: usize, point: Point) -> Option<Literal> {
        let Linearizer { essa, ranges, .. } = &mut self.linearizer;
        essa.tested_tags(join, point).find_map(|tag| {
            let arg = essa.arg(tag, index).filter(|&arg| essa.is_test(arg))?;
            Some(Literal::new(arg, ranges.of_pi(essa, tag, point).truth()?))
        })
    }

    /// The newest conditions on the join's parameters, and the open cases, that can be carried up its edges.
    pub(super) fn learnt_since(&mut self, join: Block, context: GoalContext) -> Learnt {
        let (essa, point) = (self.linearizer.essa, context.site.point);
        let start = essa.points.scope(join).start;
        let cases = self.cache.premises.list(context.cases);
        let mut constraints =
            SmallVec::from_iter(cases.map(|case| case.constraint).take(MAX_LEARNT));
        for param in essa.params(join) {
            for condition in self.index.of(self.index.vn(param), point).take(2) {
                self.charge(Work::Comparison, 1);
                let batch = self
                    .constraints
                    .of_condition(&mut self.linearizer, condition);
                for constraint in batch.iter() {
                    if !constraints.contains(&constraint) {
                        constraints.push(constraint);
                    }
                }
            }
        }
        let terms = self.linearizer.terms();
        constraints.retain(|constraint| {
            let fact = &self.constraints[*constraint].fact;
            fact.terms().all(|term| terms[term].age.point <= start)
        });
        constraints.truncate(MAX_LEARNT);
        Learnt {
            constraints,
            has_tested_tag: essa.tested_tags(join, point).next().is_some(),
        }
    }

    /// Shows that the goal held on the last entry to the join, in each run that gets to the context's point.
    pub(super) fn on_last_entry(
        &mut self,
        goal: &LinearExpr,
        join: Block,
        learnt: &Learnt,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let (point, essa) = (context.site.point, self.linearizer.essa);
        trace!(
            "{}on the last entry to {join}: {} >= 0",
            self.indent(),
            self.names().expr(goal)
        );
        let mut is_invariant = true;
        for (index, edge) in essa.points.in_edges(join).iter().enumerate() {
            if self.linearizer.is_ruled_out(join, index, point) {
                is_invariant = false;
                continue;
            }
            let Some(brought) = self.along(goal, join, index) else {
                return false;
            };
            let context = GoalContext {
                site: edge.site(),
                cases: None,
                ..context
            };
            if self.attempt(|this| this.prove(brought.clone(), context, depth)) {
                continue;
            }
            is_invariant = false;
            let Some(mut informed) = self.carry(learnt, join, index, context) else {
                continue;
            };
            if let Some(literal) = self.passed_test(join, index, point) {
                informed = self.in_case(essa.numbering.test(literal), informed);
            }
            if informed == context || !self.prove_case(brought, informed, context, depth) {
                return false;
            }
        }
        if is_invariant {
            self.record(|| Step::Invariant(goal.clone(), join));
        } else {
            self.record_tests(join, learnt, context.site);
        }
        true
    }

    /// The context of an edge, with what has been learnt for cases. None if that is plainly false there.
    fn carry(
        &mut self,
        learnt: &Learnt,
        join: Block,
        index: usize,
        mut context: GoalContext,
    ) -> Option<GoalContext> {
        let point = context.site.point;
        for &constraint in &learnt.constraints {
            let sides =
                SmallVec::<[LinearExpr; 1]>::from(self.constraints.side_conditions(constraint));
            let sides: Option<SmallVec<[LinearExpr; 1]>> = sides
                .iter()
                .map(|side| self.along(side, join, index))
                .collect();
            let fact = self.constraints[constraint].fact.clone();
            let (Some(fact), Some(mut sides)) = (self.along(&fact, join, index), sides) else {
                continue;
            };
            self.charge(Work::Expression, 1 + sides.len());
            sides.retain(|side| !self.is_evident(side, point));
            if sides.is_empty() && self.is_false(&fact, point) {
                return None;
            }
            if !self.is_evident(&fact, point)
                && !sides.iter().any(|side| self.is_false(side, point))
                && let Some(case) = self.constraints.add(Some(fact), &sides)
            {
                context.cases = Some(self.assume(context.cases, None, case));
            }
        }
        Some(context)
    }

    /// Records the tests of the join's parameters that a proof may have rested on.
    fn record_tests(&mut self, join: Block, learnt: &Learnt, site: Site) {
        if self.cache.proof_log.is_none() {
            return;
        }
        for &constraint in &learnt.constraints {
            self.record_constraint(constraint);
        }
        let essa = self.linearizer.essa;
        for tag in essa.tested_tags(join, site.point) {
            debug_assert!(matches!(essa.numbering[tag].def, Def::Param(..)));
            if let Some(pi) = essa.refinements(tag, site.point).next() {
                self.record(|| Step::Condition(pi.condition));
            }
        }
    }
}
