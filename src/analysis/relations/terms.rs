//! Terms: the unknowns of expressions. Each is a true integer, with bounds that hold wherever it is defined.
//!
//! ```text
//! v3 = isub v1, v0            ; v1 - v0, if it cannot wrap
//! v4 = ushr v3, 1             ; the term q = floor((v1 - v0) / 2)
//! v5 = imul v4, v2            ; the term q*v2
//! ```
//!
//! Each term is made once, so that equal ones cancel between a fact and a goal. A quotient is first put
//! in lowest terms, so that `(4*a + 2*b) / 4` and `a + b / 2` share theirs.
//!
//! A term's *age* says where it is defined. A quotient or a product is a function of the terms within it,
//! so it is defined wherever they all are. Making a term costs one look-up in a hash table.

use super::LinearExpr;
use super::linear::{divide, gcd};
use super::trips::Shrinking;
use crate::analysis::memory::PlaceId;
use crate::analysis::policy::limits::{MAX_TERM_NESTING, MAX_TERMS};
use crate::analysis::ssa::ValueNumber;
use crate::clif::points::Point;
use crate::domain::{Interval, Sign};
use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::Block;
use rustc_hash::FxHashMap;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Term(u32);
entity_impl!(Term, "term");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DivisionId(u32);
entity_impl!(DivisionId, "division");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TermKind {
    /// A value that is not expanded, read as signed or as unsigned.
    Value(ValueNumber, Sign),
    /// The trips that a loop has made: the back edges taken to its header since the loop was last entered.
    Counter(Block),
    /// For a length in memory that only grows: the greatest value loaded from it before the point was last
    /// passed. Any later load gives at least that.
    Length(PlaceId, Point),
    Quotient(DivisionId),
    Product(Term, Term),
}

/// An expression over a positive number, rounded down.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Division {
    pub dividend: LinearExpr,
    pub divisor: i128,
}

impl Division {
    /// The bounds of the quotient, from those of the dividend.
    pub fn bounds(&self, dividend: Interval) -> Interval {
        let over = |end, missing| {
            if Interval::is_bound(end) {
                divide(end, self.divisor)
            } else {
                missing
            }
        };
        Interval::new(
            over(dividend.low, i128::MIN),
            over(dividend.high, i128::MAX),
        )
    }
}

/// Orders terms by where they are defined: the greater, the younger. A quotient or a product is just
/// younger than the terms within it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Age {
    pub point: Point,
    pub nesting: u8,
}

pub(crate) struct TermData {
    pub kind: TermKind,
    /// These hold wherever the term is defined.
    pub bounds: Interval,
    pub(super) age: Age,
    /// Whether it is a wrap term: a quotient that counts how often a result has wrapped. That only guides
    /// the search.
    pub is_wrap: bool,
    /// Whether it is a sum or a product that a limit kept from being expanded.
    pub(super) is_cut_short: bool,
    /// For a counter: the parameter that bounds it, if one does.
    pub shrinking: Option<Shrinking>,
    /// For a length that only grows: where it is in memory. The term is its value at `age.point`.
    pub(super) place: Option<PlaceId>,
}

#[derive(Default)]
pub(crate) struct Terms {
    data: PrimaryMap<Term, TermData>,
    divisions: PrimaryMap<DivisionId, Division>,
    by_kind: FxHashMap<TermKind, Term>,
    by_division: FxHashMap<Division, Term>,
    /// Whether any term has a place. In most functions none has.
    has_lengths: bool,
}

impl Terms {
    pub(super) fn clear(&mut self) {
        self.data.clear();
        self.has_lengths = false;
        self.divisions.clear();
        crate::reset_map(&mut self.by_kind);
        crate::reset_map(&mut self.by_division);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Term, &TermData)> {
        self.data.iter()
    }

    pub fn division(&self, id: DivisionId) -> &Division {
        &self.divisions[id]
    }

    pub(super) fn known(&self, kind: TermKind) -> Option<Term> {
        self.by_kind.get(&kind).copied()
    }

    /// The term of a kind other than a quotient.
    pub(super) fn intern(
        &mut self,
        kind: TermKind,
        age: Age,
        bounds: impl FnOnce() -> Interval,
    ) -> Term {
        debug_assert!(!matches!(kind, TermKind::Quotient(_)));
        let made = || {
            self.data.push(TermData {
                kind,
                bounds: bounds(),
                age,
                is_wrap: false,
                is_cut_short: false,
                shrinking: None,
                place: None,
            })
        };
        *self.by_kind.entry(kind).or_insert_with(made)
    }

    pub fn bounds(&self, expr: &LinearExpr) -> Interval {
        expr.interval(|term| self[term].bounds)
    }

    /// Whether it is a quotient, and no wrap term.
    pub(super) fn is_true_quotient(&self, term: Term) -> bool {
        matches!(self[term].kind, TermKind::Quotient(_)) && !self[term].is_wrap
    }

    pub(super) fn has_wrap(&self, expr: &LinearExpr) -> bool {
        expr.terms().any(|term| self[term].is_wrap)
    }

    /// Says that the term is a load of a length that only grows.
    pub(super) fn set_place(&mut self, term: Term, place: PlaceId) {
        self[term].place = Some(place);
        self.has_lengths = true;
    }

    pub(super) fn has_length(&self, expr: &LinearExpr) -> bool {
        self.has_lengths && expr.terms().any(|term| self[term].place.is_some())
    }

    fn age_of_parts(&self, parts: impl Iterator<Item = Term> + Clone) -> Option<Age> {
        let point = parts.clone().map(|part| self[part].age.point).max()?;
        let nesting = parts.map(|part| self[part].age.nesting).max()? + 1;
        (nesting <= MAX_TERM_NESTING).then_some(Age { point, nesting })
    }

    /// `expr / divisor`, rounded down. Whole multiples of the divisor stay outside the new term.
    pub(super) fn quotient(
        &mut self,
        expr: &LinearExpr,
        divisor: i128,
        is_wrap: bool,
    ) -> Option<LinearExpr> {
        debug_assert!(divisor > 0);
        let divides = |coefficient: i128| {
            coefficient.abs() >= divisor
                && divide(coefficient, divisor).checked_mul(divisor) == Some(coefficient)
        };
        let mut whole = expr.filter(|_, coefficient| divides(coefficient));
        whole.constant = 0;
        let rest = expr.filter(|_, coefficient| !divides(coefficient));
        let common = gcd(rest.divisor(), divisor);
        let division = Division {
            dividend: rest.divided(common),
            divisor: divide(divisor, common),
        };
        let bounds = division.bounds(self.bounds(&division.dividend));
        let part = match bounds.single() {
            Some(number) => LinearExpr::number(number),
            None => LinearExpr::of(self.intern_quotient(division, bounds, is_wrap)?),
        };
        whole.divided(divisor).plus(&part)
    }

    /// The term `floor(dividend / divisor)`, if there is one already.
    pub(super) fn known_quotient(&self, dividend: LinearExpr, divisor: i128) -> Option<Term> {
        self.by_division
            .get(&Division { dividend, divisor })
            .copied()
    }

    fn intern_quotient(
        &mut self,
        division: Division,
        bounds: Interval,
        is_wrap: bool,
    ) -> Option<Term> {
        let age = self.age_of_parts(division.dividend.terms())?;
        let term = *self
            .by_division
            .entry(division)
            .or_insert_with_key(|division| {
                let kind = TermKind::Quotient(self.divisions.push(division.clone()));
                self.data.push(TermData {
                    kind,
                    bounds,
                    age,
                    is_wrap,
                    is_cut_short: false,
                    shrinking: None,
                    place: None,
                })
            });
        self[term].is_wrap |= is_wrap;
        Some(term)
    }

    fn product(&mut self, a: Term, b: Term) -> Option<Term> {
        let age = self.age_of_parts([a, b].into_iter())?;
        let bounds = self[a].bounds.corners(self[b].bounds, i128::saturating_mul);
        Some(self.intern(TermKind::Product(a.min(b), a.max(b)), age, || bounds))
    }

    /// `a * b`, multiplied out.
    pub(super) fn times(&mut self, a: &LinearExpr, b: &LinearExpr) -> Option<LinearExpr> {
        if a.len() * b.len() > MAX_TERMS {
            return None;
        }
        let mut expr = a
            .scaled(b.constant)?
            .plus_times(&b.clone().offset(-b.constant)?, a.constant)?;
        for (x, j) in a.parts() {
            for (y, k) in b.parts() {
                expr = expr.plus_times(&LinearExpr::of(self.product(x, y)?), j.checked_mul(k)?)?;
            }
        }
        Some(expr)
    }

    /// Takes `late - early` off the expression, for two loads of a length that only grows. That difference is
    /// not negative, so the result implies the original. Both loads dominate the point in question, so the
    /// one with the later point ran later.
    pub(super) fn drop_growth(&self, expr: &mut LinearExpr) {
        while self.has_lengths
            && let Some((late, early, scale)) = self.growth(expr)
            && let Some(gain) = LinearExpr::of(late).minus(&LinearExpr::of(early))
            && let Some(rest) = expr.plus_times(&gain, -scale)
        {
            *expr = rest;
        }
    }

    /// A later load with a positive coefficient, an earlier one with a negative one, and how many cancel.
    fn growth(&self, expr: &LinearExpr) -> Option<(Term, Term, i128)> {
        let mut later = expr
            .parts()
            .filter(|&(term, coefficient)| coefficient > 0 && self[term].place.is_some());
        later.find_map(|(late, gained)| {
            let is_earlier = |term: Term| {
                self[term].place == self[late].place && self[term].age < self[late].age
            };
            let (early, lost) = expr
                .parts()
                .find(|&(term, coefficient)| coefficient < 0 && is_earlier(term))?;
            Some((late, early, gained.min(-lost)))
        })
    }
}

impl Index<Term> for Terms {
    type Output = TermData;

    fn index(&self, term: Term) -> &TermData {
        &self.data[term]
    }
}

impl IndexMut<Term> for Terms {
    fn index_mut(&mut self, term: Term) -> &mut TermData {
        &mut self.data[term]
    }
}
