//! Proves a goal case by case, for a term that is one of two things.
//!
//! ```text
//! x = select (a < b), a, b        ; a if b - a - 1 >= 0, and b if a - b >= 0
//! x = iabs a                      ; a if a >= 0, and -a if -a - 1 >= 0
//! ```
//!
//! Each arm takes the term's place in the goal, and may assume the test that picks it. That is sound because
//! one of the two tests holds in every run. An arm whose test is known to fail needs no proof.
//!
//! It costs a goal for each arm, and a look at the known facts for each arm that fails.

use super::context::GoalContext;
use super::search::Depth;
use super::terms::TermKind;
use super::{LinearExpr, Search, Term};
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::{Atom, Def, Literal, Test, ValueNumber};
use crate::domain::{BinaryOp, Sign, UnaryOp};
use crate::trace;
use cranelift_codegen::ir::condcodes::IntCC;

impl Search<'_> {
    /// For a term that is one of two things: shows the goal of each, given that it is the one chosen.
    pub(super) fn by_cases(
        &mut self,
        goal: &LinearExpr,
        term: Term,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let TermKind::Value(vn, sign) = self.linearizer.terms()[term].kind else {
            return false;
        };
        let Some((test, arms)) = self.cases(vn, sign, context) else {
            return false;
        };
        arms.iter().zip([test, !test]).all(|(arm, chosen)| {
            trace!(
                "{}if {} is {}",
                self.indent(),
                self.names().term(term),
                self.names().expr(arm)
            );
            let inner = self.in_case(chosen, context);
            self.charge(Work::Expression, 1);
            goal.substitute(term, arm)
                .is_some_and(|goal| self.prove_case(goal, inner, context, depth))
        })
    }

    /// The context in which the test is also assumed.
    pub(super) fn in_case(&mut self, test: Test, mut context: GoalContext) -> GoalContext {
        let numbering = &self.linearizer.essa.numbering;
        numbering.implied(test, |atom| {
            for constraint in self
                .constraints
                .of_atom(&mut self.linearizer, atom, context.site.point)
                .iter()
            {
                context.cases = Some(self.assume(context.cases, None, constraint));
            }
        });
        context
    }

    /// The two expressions that a value may be, and the test that picks the first.
    fn cases(
        &mut self,
        vn: ValueNumber,
        sign: Sign,
        context: GoalContext,
    ) -> Option<(Test, [LinearExpr; 2])> {
        let numbering = &self.linearizer.essa.numbering;
        let is_at_most = |own: Sign, a, b| {
            let cc = match own {
                Sign::Signed => IntCC::SignedLessThanOrEqual,
                Sign::Unsigned => IntCC::UnsignedLessThanOrEqual,
            };
            Test::Atom(Atom::Compare(cc, a, b))
        };
        let (test, arms) = match numbering[vn].def {
            Def::Select(condition, a, b) => (numbering.test(Literal::new(condition, true)), [a, b]),
            Def::Binary(BinaryOp::Min(own), a, b) => (is_at_most(own, a, b), [a, b]),
            Def::Binary(BinaryOp::Max(own), a, b) => (is_at_most(own, b, a), [a, b]),
            // Read as unsigned, the result is the true size even of the least number.
            Def::Unary(UnaryOp::Abs, a) if sign == Sign::Unsigned => {
                let test = is_at_most(Sign::Signed, numbering.zero(numbering[a].width), a);
                let a = self.linearizer.read(a, Sign::Signed, context.site.point);
                let negated = a.scaled(-1)?;
                return Some((test, [a, negated]));
            }
            Def::Compare(..) => {
                return Some((
                    numbering.test(Literal::new(vn, true)),
                    [1, 0].map(LinearExpr::number),
                ));
            }
            _ => return None,
        };
        Some((
            test,
            arms.map(|arm| self.linearizer.read(arm, sign, context.site.point)),
        ))
    }

    /// Shows the goal in a context that has more cases than `outer`, or that one of those cannot hold.
    pub(super) fn prove_case(
        &mut self,
        goal: LinearExpr,
        context: GoalContext,
        outer: GoalContext,
        depth: Depth,
    ) -> bool {
        if self.attempt(|this| this.prove(goal, context, depth)) {
            return true;
        }
        let mut newest = context.cases;
        while let Some(premise) = newest.filter(|_| newest != outer.cases) {
            let case = self.cache.premises[premise];
            let constraint = &self.constraints[case.constraint];
            if constraint.is_unconditional()
                && let Some(negation) = constraint.fact.negation()
                && self.prove_at_once(negation, outer)
            {
                return true;
            }
            newest = case.older;
        }
        false
    }
}
