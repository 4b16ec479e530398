//! One step of the search: the ways to be rid of a goal's youngest term.

use super::context::{Context, RowList};
use super::rows::{Batch, RowId};
use super::search::Depth;
use super::terms::Kind;
use super::{Form, Search, Term};
use crate::essa::{Atom, Def, Literal, Test, Var};
use crate::facts::domain::{BinaryOp, Sign};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::SmallVec;

/// A way to be rid of a term: the goal that is left, and the row that was used, if not a bound.
pub(super) struct Elimination {
    rest: Form,
    term: Term,
    row: Option<RowId>,
}

impl Search<'_> {
    /// Tries each way to be rid of the youngest term: a row, a split into cases, a guess at an
    /// invariant, a walk up the edges.
    pub(super) fn reduce(
        &mut self,
        goal: &Form,
        known: &RowList,
        context: Context,
        depth: Depth,
    ) -> bool {
        let terms = self.meaning.terms();
        // A length that only grows, and helps the goal, can stand in for any earlier one. It goes last.
        let candidates = goal
            .parts()
            .filter(|&(term, factor)| factor < 0 || terms[term].place.is_none());
        let Some(youngest) = candidates
            .clone()
            .map(|(term, _)| term)
            .max_by_key(|&term| (terms[term].age, term))
        else {
            return false;
        };
        // The parameters and the counter of a block are equally young.
        let home = self.home(youngest);
        let is_peer = |&term: &Term| {
            term == youngest || (home.is_some() && terms[term].age == terms[youngest].age)
        };
        let peers: SmallVec<[Term; 4]> = candidates.map(|(term, _)| term).filter(is_peer).collect();

        self.by_rows(goal, &peers, known, context, depth)
            || self.attempt(|this| this.by_cases(goal, youngest, context, depth))
            || home.is_some_and(|home| self.by_guesses(goal, &peers, home, context, depth))
            || self.by_joins(goal, youngest, context, depth)
            || home.is_some_and(|home| self.on_entry(goal, home, context, depth))
            || self.by_younger_rows(goal, youngest, known, context, depth)
    }

    fn by_rows(
        &mut self,
        goal: &Form,
        peers: &[Term],
        known: &RowList,
        context: Context,
        depth: Depth,
    ) -> bool {
        let start = self.memory.eliminations.len();
        for &term in peers {
            let products = self.product_rows(term, context);
            let definitions = self.rows.of_definition(&mut self.meaning, term);
            for row in known
                .iter()
                .copied()
                .chain(products)
                .chain(definitions.iter())
            {
                let fact = &self.rows[row].fact;
                if fact.factor(term).signum() == goal.factor(term).signum() {
                    let rest = goal.eliminate(term, fact);
                    self.memory
                        .eliminations
                        .extend(rest.map(|rest| Elimination {
                            rest,
                            term,
                            row: Some(row),
                        }));
                }
            }
            let bounds = self.bounds(term, context.site.point);
            let worst = if goal.factor(term) > 0 {
                bounds.low
            } else {
                bounds.high
            };
            let rest = goal.substitute(term, &Form::number(worst));
            self.memory
                .eliminations
                .extend(rest.map(|rest| Elimination {
                    rest,
                    term,
                    row: None,
                }));
        }
        self.memory.eliminations[start..].sort_by_key(|each| each.rest.len());
        let proved = (start..self.memory.eliminations.len()).any(|index| {
            let Elimination {
                ref mut rest,
                term,
                row,
            } = self.memory.eliminations[index];
            let rest = std::mem::take(rest);
            self.attempt(|this| {
                !this.ran_out
                    && this.prove(rest, context, depth)
                    && this.justify(term, row, context, depth)
            })
        });
        self.memory.eliminations.truncate(start);
        proved
    }

    /// Trades an older term for one as young as the youngest, of which more is known. With `i < min(a, b)`,
    /// `i < b` follows from the cases of the `min`. With `r < len` tested in a loop, which an induction
    /// would drop, `w < len` follows from `w <= r` on every entry.
    fn by_younger_rows(
        &mut self,
        goal: &Form,
        youngest: Term,
        known: &RowList,
        context: Context,
        depth: Depth,
    ) -> bool {
        let (vars, age) = (&self.meaning.essa.vars, self.meaning.terms()[youngest].age);
        known.iter().any(|&row| {
            let (terms, fact) = (self.meaning.terms(), &self.rows[row].fact);
            let says_more = |term: Term| match terms[term].kind {
                Kind::Value(var, _) => !matches!(vars[var].def, Def::Opaque | Def::Load(_)),
                _ => !terms[term].is_wrap,
            };
            let is_a_gain = fact
                .terms()
                .any(|term| terms[term].age >= age && goal.factor(term) == 0 && says_more(term));
            let traded = goal.parts().find(|&(term, factor)| {
                term != youngest && fact.factor(term).signum() == factor.signum()
            });
            let Some((term, _)) = traded.filter(|_| is_a_gain && self.rows[row].origin.is_some())
            else {
                return false;
            };
            let Some(rest) = goal.eliminate(term, fact) else {
                return false;
            };
            self.attempt(|this| {
                this.prove(rest, context, depth) && this.justify(term, Some(row), context, depth)
            })
        })
    }

    /// Shows what the row needs.
    fn justify(&mut self, term: Term, row: Option<RowId>, context: Context, depth: Depth) -> bool {
        let Some(row) = row else {
            self.record_bound(term, context);
            return true;
        };
        self.record_row(row);
        let mut index = 0;
        while let Some(need) = self.rows.need(row, index).cloned() {
            if !self.prove(need, context, depth) {
                return false;
            }
            index += 1;
        }
        true
    }

    /// Rows on a product: those on either factor, times the other.
    pub(super) fn product_rows(&mut self, term: Term, context: Context) -> RowList {
        let Kind::Product(a, b) = self.meaning.terms()[term].kind else {
            return RowList::new();
        };
        let mut found = RowList::new();
        for (factor, other) in [(a, b), (b, a)] {
            // A quotient's own rows speak of its product with the divisor.
            let definitions = self.rows.of_definition(&mut self.meaning, factor);
            let (known, limits) = (
                self.rows_on(&Form::of(factor), context),
                self.bound_rows(factor, context),
            );
            let multiples = self.rows.batch(|rows| {
                for row in known
                    .into_iter()
                    .chain(definitions.iter())
                    .chain(limits.iter())
                {
                    if rows[row].fact.factor(factor) != 0 {
                        rows.add_multiple(&mut self.meaning, row, other);
                    }
                }
                Some(())
            });
            found.extend(definitions.iter().chain(multiples.iter()));
        }
        found
    }

    fn bound_rows(&mut self, term: Term, context: Context) -> Batch {
        let (bounds, x) = (self.bounds(term, context.site.point), Form::of(term));
        self.rows.batch(|rows| {
            rows.add(x.minus(&Form::number(bounds.low)), []);
            rows.add(Form::number(bounds.high).minus(&x), []);
            Some(())
        })
    }

    /// For a var that is one of two things: shows the goal of each, given that it is chosen.
    fn by_cases(&mut self, goal: &Form, term: Term, context: Context, depth: Depth) -> bool {
        let Kind::Value(var, sign) = self.meaning.terms()[term].kind else {
            return false;
        };
        let Some((test, arms)) = self.cases(var, sign, context) else {
            return false;
        };
        arms.into_iter().zip([test, !test]).all(|(arm, chosen)| {
            let mut atoms = SmallVec::<[Atom; 4]>::new();
            self.meaning
                .essa
                .vars
                .implied(chosen, |atom| atoms.push(atom));
            let mut context = context;
            for atom in atoms {
                for row in self
                    .rows
                    .of_atom(&mut self.meaning, atom, context.site.point)
                    .iter()
                {
                    context.cases = self.assume(context.cases, None, row);
                }
            }
            goal.substitute(term, &arm)
                .is_some_and(|goal| self.prove(goal, context, depth))
        })
    }

    /// The test that picks the first of the two forms.
    fn cases(&mut self, var: Var, sign: Sign, context: Context) -> Option<(Test, [Form; 2])> {
        let vars = &self.meaning.essa.vars;
        let ordered = |own: Sign, a, b| {
            let cc = if own == Sign::Signed {
                IntCC::SignedLessThanOrEqual
            } else {
                IntCC::UnsignedLessThanOrEqual
            };
            Test::Atom(Atom::Compare(cc, a, b))
        };
        let (test, arms) = match vars[var].def {
            Def::Select(condition, a, b) => (vars.test(Literal::new(condition, true)), [a, b]),
            Def::Binary(BinaryOp::Min(own), a, b) => (ordered(own, a, b), [a, b]),
            Def::Binary(BinaryOp::Max(own), a, b) => (ordered(own, b, a), [a, b]),
            Def::Compare(..) => {
                return Some((vars.test(Literal::new(var, true)), [1, 0].map(Form::number)));
            }
            _ => return None,
        };
        Some((
            test,
            arms.map(|arm| self.meaning.read(arm, sign, context.site.point)),
        ))
    }
}
