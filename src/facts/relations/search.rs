//! The backward search: shows `goal >= 0` by removing the goal's youngest term, again and again.
//!
//! Every term of a goal is defined at the goal's point. Giving up is always sound.

use super::context::{Assumptions, Context, RowList};
use super::mentions::Mentions;
use super::rows::{Batch, MAX_TERMS, RowId, Rows};
use super::terms::Kind;
use super::{Form, Meaning, Step, Term};
use crate::essa::{Atom, Def, Literal, Site, Test, Var};
use crate::facts::domain::{BinaryOp, Sign};
use cranelift_codegen::ir::Block;
use cranelift_codegen::ir::condcodes::IntCC;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The search goes so deep in turn, while it is the depth that stops it.
const DEPTHS: [Depth; 6] = [2, 4, 6, 9, 13, 18];
/// The memo is emptied before a question when it holds more results.
const MAX_REMEMBERED: usize = 2048;

pub(super) type Depth = u8;

/// What is to be shown of a form.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    Here(Context),
    OnEntry(Block, Context),
}

enum Remembered {
    /// With the steps of the proof, if steps are kept.
    Proved(Vec<Step>),
    /// A search so deep was not enough. If it never ran out of depth, none is.
    Failed(Depth),
}

/// A way to be rid of a term: the goal that is left, and the row that was used, if not a bound.
struct Elimination {
    rest: Form,
    term: Term,
    row: Option<RowId>,
}

/// What the search keeps from one question to the next.
#[derive(Default)]
pub(super) struct Memory {
    pub assumptions: Assumptions,
    results: FxHashMap<(Form, Claim), Remembered>,
    /// The goals on the way to the present one.
    path: Vec<(Form, Context)>,
    eliminations: Vec<Elimination>,
    /// The steps of the proofs so far, if they are wanted.
    pub trail: Option<Vec<Step>>,
}

impl Memory {
    pub fn reset(&mut self, keep_steps: bool) {
        self.assumptions.clear();
        crate::reset_map(&mut self.results);
        self.trail = keep_steps.then(Vec::new);
    }
}

pub(super) struct Search<'a> {
    pub meaning: Meaning<'a>,
    pub mentions: &'a Mentions,
    pub rows: &'a mut Rows,
    pub memory: &'a mut Memory,
    pub steps_left: u32,
    pub ran_out: bool,
    /// How often the depth has run out.
    cutoffs: u32,
}

impl<'a> Search<'a> {
    pub fn new(
        meaning: Meaning<'a>,
        mentions: &'a Mentions,
        rows: &'a mut Rows,
        memory: &'a mut Memory,
        steps: u32,
    ) -> Self {
        if memory.results.len() > MAX_REMEMBERED {
            memory.results.clear();
        }
        Self {
            meaning,
            mentions,
            rows,
            memory,
            steps_left: steps,
            ran_out: false,
            cutoffs: 0,
        }
    }

    pub fn shows(&mut self, atom: Atom, site: Site) -> bool {
        let Some(goals) = self.meaning.goals(atom, site.point) else {
            return false;
        };
        let context = Context {
            site,
            hypotheses: None,
            cases: None,
        };
        self.attempt(|this| match goals.needs_all {
            true => goals
                .forms
                .iter()
                .all(|goal| this.deepen(std::slice::from_ref(goal), context)),
            false => this.deepen(&goals.forms, context),
        })
    }

    /// Shows any of the goals.
    fn deepen(&mut self, goals: &[Form], context: Context) -> bool {
        for depth in DEPTHS {
            let cutoffs = self.cutoffs;
            if goals
                .iter()
                .any(|goal| self.prove(goal.clone(), context, depth))
            {
                return true;
            }
            if self.cutoffs == cutoffs || self.ran_out {
                break;
            }
        }
        false
    }

    /// Keeps the steps that `way` records only if it succeeds.
    pub(super) fn attempt(&mut self, way: impl FnOnce(&mut Self) -> bool) -> bool {
        let mark = self.mark();
        let succeeded = way(self);
        if let Some(trail) = self.memory.trail.as_mut().filter(|_| !succeeded) {
            trail.truncate(mark);
        }
        succeeded
    }

    fn mark(&self) -> usize {
        self.memory.trail.as_ref().map_or(0, Vec::len)
    }

    pub(super) fn record(&mut self, step: impl FnOnce(&mut Self) -> Option<Step>) {
        if self.memory.trail.is_some() {
            let step = step(self);
            self.memory
                .trail
                .iter_mut()
                .for_each(|trail| trail.extend(step.clone()));
        }
    }

    fn record_row(&mut self, row: RowId) {
        self.record(|this| this.rows[row].origin.map(Step::Condition));
    }

    fn record_bound(&mut self, term: Term, context: Context) {
        self.record(|_| Some(Step::Bound(term, context.site.point)));
    }

    pub(super) fn prove(&mut self, goal: Form, context: Context, depth: Depth) -> bool {
        let goal = self.simplified(goal, context.site.point);
        let proved = self.is_evident_by(&goal, None, context)
            || (!goal.is_number() && self.search(&goal, context, depth));
        if proved && context.cases.is_none() {
            self.record(|_| Some(Step::Lemma(goal, context.site.point)));
        }
        proved
    }

    /// Whether the goal follows from the bounds of its terms, after one fact is taken from it.
    fn is_evident_by(&mut self, goal: &Form, row: Option<RowId>, context: Context) -> bool {
        let rest = match row {
            Some(row) => goal
                .minus(&self.rows[row].fact)
                .map(|rest| self.meaning.terms().without_growth(rest)),
            None => Some(goal.clone()),
        };
        let Some(rest) = rest.filter(|rest| self.is_evident(rest, context.site.point)) else {
            return false;
        };
        row.into_iter().for_each(|row| self.record_row(row));
        rest.terms()
            .for_each(|term| self.record_bound(term, context));
        true
    }

    fn search(&mut self, goal: &Form, context: Context, depth: Depth) -> bool {
        let point = context.site.point;
        if self.is_false(goal, point) {
            return false;
        }
        let known = self.rows_on(goal, context);
        let mut is_refuted = false;
        for &row in &known {
            let (row_data, terms) = (&self.rows[row], self.meaning.terms());
            let (mut helps, mut opposes) = (false, false);
            for (term, factor) in goal.parts().filter(|_| row_data.is_unconditional()) {
                let agreement = row_data.fact.factor(term).signum() * factor.signum();
                helps |= agreement > 0 || (goal.len() == 1 && terms[term].place.is_some());
                opposes |= agreement < 0;
            }
            if helps && self.is_evident_by(goal, Some(row), context) {
                return true;
            }
            is_refuted = is_refuted
                || (opposes
                    && goal
                        .plus(&self.rows[row].fact)
                        .is_some_and(|both| self.is_false(&both, point)));
        }
        let is_no_easier = |(earlier, at): &(Form, Context)| {
            *at == context && earlier.has_same_parts(goal) && earlier.constant >= goal.constant
        };
        if is_refuted || goal.len() > MAX_TERMS || self.memory.path.iter().any(is_no_easier) {
            return false;
        }
        self.step(goal, Claim::Here(context), depth, |this| {
            this.memory.path.push((goal.clone(), context));
            let proved = this.reduce(goal, &known, context, depth - 1);
            this.memory.path.pop();
            proved
        })
    }

    /// Counts and remembers one attempt. Its key holds the open hypotheses, on which it may rest.
    pub(super) fn step(
        &mut self,
        goal: &Form,
        claim: Claim,
        depth: Depth,
        way: impl FnOnce(&mut Self) -> bool,
    ) -> bool {
        let key = (goal.clone(), claim);
        let tried = match self.memory.results.get(&key) {
            Some(Remembered::Proved(steps)) => {
                self.memory
                    .trail
                    .iter_mut()
                    .for_each(|trail| trail.extend_from_slice(steps));
                return true;
            }
            Some(&Remembered::Failed(tried)) => tried,
            None => 0,
        };
        if tried >= depth {
            self.cutoffs += u32::from(tried != Depth::MAX);
            return false;
        }
        if self.steps_left == 0 {
            self.ran_out = true;
            return false;
        }
        self.steps_left -= 1;
        let (cutoffs, mark) = (self.cutoffs, self.mark());
        let proved = self.attempt(way);
        let result = match &self.memory.trail {
            Some(trail) if proved => Remembered::Proved(trail[mark..].to_vec()),
            None if proved => Remembered::Proved(Vec::new()),
            _ if self.ran_out => return false,
            _ => Remembered::Failed(if self.cutoffs == cutoffs {
                Depth::MAX
            } else {
                depth
            }),
        };
        self.memory.results.insert(key, result);
        proved
    }

    /// Tries each way to be rid of the youngest term: a row, a split into cases, a guess at an
    /// invariant, a walk up the edges.
    fn reduce(&mut self, goal: &Form, known: &RowList, context: Context, depth: Depth) -> bool {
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
