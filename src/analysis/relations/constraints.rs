//! The inequalities that the search may use. They come from conditions, and from the definitions of terms.
//!
//! A *constraint* is a *fact*, `fact >= 0`, with *side conditions*: expressions that must be shown to be
//! `>= 0` before the fact may be used.
//!
//! ```text
//! brif (i < n), ...           n - i - 1 >= 0
//! brif (i != n), ...          n - i - 1 >= 0  if  n - i >= 0;    i - n - 1 >= 0  if  i - n >= 0
//! ```
//!
//! This file has the table, and the constraints of conditions; `definitions.rs` has the others. Each
//! constraint follows from its source for all integers, and leaving one out is always sound. A condition
//! or a term gets its constraints when they are first asked for, and has a bounded number of them.

use super::terms::TermKind;
use super::{LinearExpr, Linearizer, Term};
use crate::analysis::policy::limits::MAX_TERMS;
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::{Atom, ConditionId, ValueNumber};
use crate::clif::points::Point;
use crate::domain::{Interval, Order, Sign};
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::condcodes::IntCC;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::{Index, Range};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ConstraintId(u32);
entity_impl!(ConstraintId, "constraint");

/// `fact >= 0` holds if each of the side conditions is `>= 0`.
pub(super) struct Constraint {
    pub fact: LinearExpr,
    side_conditions: Range<u32>,
    /// The condition that it comes from, if any does.
    pub origin: Option<ConditionId>,
}

impl Constraint {
    pub fn is_unconditional(&self) -> bool {
        self.side_conditions.is_empty()
    }
}

/// Constraints that were made one after another.
#[derive(Clone, Copy, Default)]
pub(super) struct Batch(u32, u32);

impl Batch {
    pub fn iter(self) -> impl Iterator<Item = ConstraintId> {
        (self.0..self.1).map(ConstraintId)
    }
}

#[derive(Default)]
pub(super) struct Constraints {
    constraints: PrimaryMap<ConstraintId, Constraint>,
    side_conditions: Vec<LinearExpr>,
    conditions: SecondaryMap<ConditionId, Option<Batch>>,
    definitions: SecondaryMap<Term, Option<Batch>>,
    /// By a term, its least value and its greatest.
    bounds: FxHashMap<(Term, i128, i128), Batch>,
    multiples: FxHashMap<(ConstraintId, Term), Option<ConstraintId>>,
}

impl Constraints {
    pub fn clear(&mut self) {
        self.constraints.clear();
        self.side_conditions.clear();
        self.conditions.clear();
        self.definitions.clear();
        crate::reset_map(&mut self.bounds);
        crate::reset_map(&mut self.multiples);
    }

    pub fn ids(&self) -> impl Iterator<Item = ConstraintId> {
        self.constraints.keys()
    }

    pub fn side_conditions(&self, constraint: ConstraintId) -> &[LinearExpr] {
        let Range { start, end } = self[constraint].side_conditions;
        &self.side_conditions[start as usize..end as usize]
    }

    /// The constraints that `make` adds.
    fn batch(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        make: impl FnOnce(&mut Self, &mut Linearizer<'_>),
    ) -> Batch {
        let start = self.constraints.len();
        make(self, linearizer);
        let end = self.constraints.len();
        linearizer.meter.charge(Work::Expression, end - start);
        Batch(start as u32, end as u32)
    }

    /// Adds a constraint, unless its fact could not be computed, is a number, or is too long.
    pub fn add<'a>(
        &mut self,
        fact: Option<LinearExpr>,
        side_conditions: impl IntoIterator<Item = &'a LinearExpr>,
    ) -> Option<ConstraintId> {
        let mut fact = fact.filter(|fact| (1..=MAX_TERMS).contains(&fact.len()))?;
        fact.normalize();
        let start = self.side_conditions.len() as u32;
        self.side_conditions
            .extend(side_conditions.into_iter().cloned());
        let side_conditions = start..self.side_conditions.len() as u32;
        Some(self.constraints.push(Constraint {
            fact,
            side_conditions,
            origin: None,
        }))
    }

    /// Adds `expr == 0`, as two inequalities.
    pub fn add_zero(&mut self, expr: Option<LinearExpr>, side_condition: Option<&LinearExpr>) {
        self.add(
            expr.as_ref().and_then(|expr| expr.scaled(-1)),
            side_condition,
        );
        self.add(expr, side_condition);
    }

    /// Adds `gap != 0`: if the gap is at least 0, it is at least 1; and likewise below.
    fn add_nonzero(&mut self, gap: &LinearExpr) {
        for gap in [1, -1].into_iter().filter_map(|sign| gap.scaled(sign)) {
            self.add(gap.clone().offset(-1), [&gap]);
        }
    }

    /// Constraints that hold in the condition's scope.
    pub fn of_condition(&mut self, linearizer: &mut Linearizer<'_>, id: ConditionId) -> Batch {
        if let Some(batch) = self.conditions[id] {
            return batch;
        }
        let condition = linearizer.essa.conditions[id];
        let point = linearizer.essa.points.before(condition.inst);
        let batch = self.of_atom(linearizer, condition.atom, point);
        for constraint in batch.iter() {
            self.constraints[constraint].origin = Some(id);
        }
        self.conditions[id] = Some(batch);
        batch
    }

    /// Constraints that hold where the atom does. Its values are read at `point`.
    pub fn of_atom(&mut self, linearizer: &mut Linearizer<'_>, atom: Atom, point: Point) -> Batch {
        let sign = linearizer.cache.signedness.of_atom(atom);
        self.batch(linearizer, |this, linearizer| match atom {
            Atom::Compare(IntCC::Equal, a, b) => {
                let gap = linearizer.gap(a, b, sign, point);
                let spelled = gap.as_ref().and_then(|gap| linearizer.spelled_out(gap));
                this.add_zero(gap, None);
                this.add_zero(spelled, None);
            }
            Atom::Compare(cc, a, b) if let Some(order) = Order::of(cc) => {
                this.add(linearizer.ordering(order, a, b, point), []);
            }
            Atom::Compare(cc, a, b) => {
                debug_assert_eq!(cc, IntCC::NotEqual);
                if let Some(gap) = linearizer.gap(a, b, sign, point) {
                    this.add_unequal(linearizer, a, b, &gap);
                }
            }
            Atom::Fits(sign, result) => {
                if let Some(exact) = linearizer.unbounded(atom, point) {
                    this.add_fits(linearizer, result, sign, &exact);
                }
            }
            Atom::Overflows(sign, result) => {
                let exact = linearizer.unbounded(atom, point);
                if let Some([above_least, below_greatest]) =
                    exact.and_then(|exact| linearizer.margins(&exact, result, sign))
                {
                    // If the result has not left the limits one way, it has left them the other.
                    this.add(above_least.negation(), [&below_greatest]);
                    this.add(below_greatest.negation(), [&above_least]);
                }
            }
        })
    }

    /// Adds `a != b`, where `gap` is `b - a`.
    fn add_unequal(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        a: ValueNumber,
        b: ValueNumber,
        gap: &LinearExpr,
    ) {
        // Values that differ have expansions that differ, and expansions have no wrap terms.
        let expanded = linearizer.expansion(b).minus(&linearizer.expansion(a));
        if let Some(expanded) = &expanded
            && linearizer.cache.focus.is_some()
            && let Some((fact, side_conditions)) = linearizer.stride_constraint(expanded)
        {
            self.add(Some(fact), &side_conditions);
        }
        self.add_nonzero(gap);
        if let Some(expanded) = expanded.filter(|expanded| expanded != gap) {
            self.add_nonzero(&expanded);
        }
    }

    /// Adds that `result` equals its true value `exact`, which thus lies within the limits of the type.
    fn add_fits(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        result: ValueNumber,
        sign: Sign,
        exact: &LinearExpr,
    ) {
        self.add_zero(linearizer.expr(result, sign).minus(exact), None);
        for margin in linearizer
            .margins(exact, result, sign)
            .into_iter()
            .flatten()
        {
            if linearizer.terms().bounds(&margin).low < 0 {
                self.add(Some(margin), []);
            }
        }
    }

    /// Constraints that hold wherever the term is defined, apart from its bounds.
    pub fn of_definition(&mut self, linearizer: &mut Linearizer<'_>, term: Term) -> Batch {
        if let Some(batch) = self.definitions[term] {
            return batch;
        }
        let batch = self.batch(linearizer, |this, linearizer| {
            this.add_definition(linearizer, term)
        });
        self.definitions[term] = Some(batch);
        batch
    }

    /// Constraints that hold where the term lies within the bounds.
    pub fn of_bounds(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        term: Term,
        bounds: Interval,
    ) -> Batch {
        let key = (term, bounds.low, bounds.high);
        if let Some(&batch) = self.bounds.get(&key) {
            return batch;
        }
        let x = LinearExpr::of(term);
        let batch = self.batch(linearizer, |this, _| {
            this.add(x.minus(&LinearExpr::number(bounds.low)), []);
            this.add(LinearExpr::number(bounds.high).minus(&x), []);
        });
        self.bounds.insert(key, batch);
        batch
    }

    /// The constraint with its fact [rounded](Linearizer::rounded) for the term.
    pub fn rounded(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        constraint: ConstraintId,
        term: Term,
    ) -> Option<ConstraintId> {
        let fact = linearizer.rounded(&self[constraint].fact, term)?;
        Some(self.constraints.push(Constraint {
            fact,
            side_conditions: self[constraint].side_conditions.clone(),
            origin: self[constraint].origin,
        }))
    }

    /// The constraint times a term: `n - i - 1 >= 0` gives `n*w - i*w - w >= 0`, if `w >= 0`.
    pub fn multiple(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        constraint: ConstraintId,
        factor: Term,
    ) -> Option<ConstraintId> {
        linearizer.meter.charge(Work::Comparison, 1);
        if let Some(&known) = self.multiples.get(&(constraint, factor)) {
            return known;
        }
        let multiple = self.add_multiple(linearizer, constraint, factor);
        self.multiples.insert((constraint, factor), multiple);
        multiple
    }

    fn add_multiple(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        constraint: ConstraintId,
        factor: Term,
    ) -> Option<ConstraintId> {
        let (fact, terms) = (&self[constraint].fact, linearizer.terms());
        if fact
            .terms()
            .any(|term| matches!(terms[term].kind, TermKind::Product(..)))
        {
            return None;
        }
        // A product with a wrap term is of no use. The fact without its wrap terms must then be shown.
        let plain = fact.filter(|term, _| !terms[term].is_wrap);
        let mut side_conditions: SmallVec<[LinearExpr; 3]> = if plain == *fact {
            self.side_conditions(constraint).into()
        } else {
            smallvec::smallvec![plain.clone()]
        };
        let factor = LinearExpr::of(factor);
        let product = linearizer.times(&plain, &factor);
        side_conditions.push(factor);
        let multiple = self.add(product, &side_conditions)?;
        self.constraints[multiple].origin = self[constraint].origin;
        Some(multiple)
    }
}

impl Index<ConstraintId> for Constraints {
    type Output = Constraint;

    fn index(&self, constraint: ConstraintId) -> &Constraint {
        &self.constraints[constraint]
    }
}
