//! Turns inequalities over true integers into comparisons of 64-bit sums that cannot overflow.
//!
//! Where a sum could, its wide terms are first tested against a cap. The ranges then show the prover
//! that nothing wraps, so it reads each comparison as the very inequality.

use crate::analysis::{Analysis, LinearExpr, Term, TermKind, Terms, Trust};
use crate::clif::points::Point;
use crate::domain::{Interval, Sign, Width};
use std::collections::BTreeMap;

/// The caps that are tried in turn, as numbers of bits. The first caps nothing.
const CAP_BITS: [u32; 8] = [64, 62, 61, 60, 56, 48, 31, 15];

/// The bounds, on the way into a loop, of the terms that a precheck reads from values.
pub(super) struct EntryBounds(BTreeMap<Term, Interval>);

impl EntryBounds {
    pub fn new<'a>(
        analysis: &mut Analysis,
        exprs: impl Iterator<Item = &'a LinearExpr>,
        way_in: Point,
    ) -> Self {
        let mut bounds = BTreeMap::new();
        for expr in exprs {
            for term in leaves(analysis.terms(), expr) {
                let interval = match analysis.terms()[term].kind {
                    TermKind::Value(vn, sign)
                        if analysis.numbering()[vn].scope.contains(way_in) =>
                    {
                        analysis.range(vn, way_in, Trust::Executed).interval(sign)
                    }
                    _ => analysis.terms()[term].bounds,
                };
                bounds.insert(term, interval);
            }
        }
        Self(bounds)
    }
}

/// The terms that are not made of others.
pub(super) fn leaves(terms: &Terms, expr: &LinearExpr) -> Vec<Term> {
    let (mut pending, mut found) = (Vec::from_iter(expr.terms()), Vec::new());
    while let Some(term) = pending.pop() {
        match terms[term].kind {
            TermKind::Quotient(id) => pending.extend(terms.division(id).dividend.terms()),
            TermKind::Product(a, b) => pending.extend([a, b]),
            _ => found.push(term),
        }
    }
    found
}

/// `low <= high`, or `low < high`. A constant that stands alone needs no addition.
pub(super) struct Sides {
    pub low: LinearExpr,
    pub high: LinearExpr,
    pub is_strict: bool,
}

impl Sides {
    pub fn of(expr: &LinearExpr) -> Option<Self> {
        let mut low = expr.filter(|_, coefficient| coefficient < 0).scaled(-1)?;
        let mut high = expr.filter(|_, coefficient| coefficient > 0);
        let is_strict = expr.constant == -1;
        if is_strict {
            low.constant = 0;
            high.constant = 0;
        } else if high.is_number() || (!low.is_number() && expr.constant > 0) {
            low.constant = 0;
        } else {
            high.constant = 0;
        }
        Some(Self {
            low,
            high,
            is_strict,
        })
    }
}

/// What is tested at run time, before a loop, to pick its copy.
#[derive(Clone, Default)]
pub(crate) struct Precheck {
    /// Each of these terms lies between 0 and its cap. That is tested first.
    pub caps: BTreeMap<Term, i128>,
    /// Each expression is `>= 0`, and its sides are compared with this signedness.
    pub comparisons: Vec<(LinearExpr, Sign)>,
}

impl Precheck {
    pub fn len(&self) -> usize {
        self.caps.len() + self.comparisons.len()
    }

    /// All that it shows, each as an expression that is `>= 0`.
    pub fn exprs(&self) -> impl Iterator<Item = LinearExpr> {
        let caps = self.caps.iter().flat_map(|(&term, &cap)| {
            [
                Some(LinearExpr::of(term)),
                LinearExpr::number(cap).minus(&LinearExpr::of(term)),
            ]
        });
        caps.flatten()
            .chain(self.comparisons.iter().map(|(expr, _)| expr.clone()))
    }

    /// A precheck that shows these expressions too, if they can be computed.
    pub(super) fn with(
        &self,
        exprs: &[LinearExpr],
        terms: &Terms,
        bounds: &EntryBounds,
    ) -> Option<Self> {
        let mut precheck = self.clone();
        for expr in exprs {
            let (caps, sign) = CAP_BITS.into_iter().find_map(|bits| {
                let caps = Sizer::new(terms, bounds, &precheck.caps).capped(expr, (1 << bits) - 1);
                let sign = Sizer::new(terms, bounds, &caps).signedness(expr)?;
                Some((caps, sign))
            })?;
            precheck.caps = caps;
            precheck.comparisons.push((expr.clone(), sign));
        }
        let sizer = Sizer::new(terms, bounds, &precheck.caps);
        let mut kept = Vec::<(LinearExpr, Sign)>::new();
        for (expr, sign) in precheck.comparisons {
            if !sizer.is_evident(&expr)
                && !kept.iter().any(|(other, _)| sizer.implies(other, &expr))
            {
                kept.retain(|(other, _)| !sizer.implies(&expr, other));
                kept.push((expr, sign));
            }
        }
        precheck.comparisons = kept;
        Some(precheck)
    }
}

/// Works out how large sums can get. It recurses as deep as terms nest.
struct Sizer<'a> {
    terms: &'a Terms,
    bounds: &'a EntryBounds,
    caps: &'a BTreeMap<Term, i128>,
}

impl<'a> Sizer<'a> {
    fn new(terms: &'a Terms, bounds: &'a EntryBounds, caps: &'a BTreeMap<Term, i128>) -> Self {
        Self {
            terms,
            bounds,
            caps,
        }
    }

    /// The caps, with this one on each term of the expression that is wider.
    fn capped(&self, expr: &LinearExpr, cap: i128) -> BTreeMap<Term, i128> {
        let is_wide = |&term: &Term| !self.term(term).is_within(Interval::new(-cap - 1, cap));
        let wide = leaves(self.terms, expr).into_iter().filter(is_wide);
        self.caps
            .clone()
            .into_iter()
            .chain(wide.map(|term| (term, cap)))
            .collect()
    }

    fn term(&self, term: Term) -> Interval {
        match self.terms[term].kind {
            TermKind::Quotient(id) => {
                let division = self.terms.division(id);
                division.bounds(division.dividend.interval(|part| self.term(part)))
            }
            TermKind::Product(a, b) => self.term(a).corners(self.term(b), i128::saturating_mul),
            _ => {
                let known = self
                    .bounds
                    .0
                    .get(&term)
                    .copied()
                    .unwrap_or(self.terms[term].bounds);
                let capped = self
                    .caps
                    .get(&term)
                    .map(|&cap| known.meet(Interval::new(0, cap)));
                capped.filter(|capped| !capped.is_empty()).unwrap_or(known)
            }
        }
    }

    fn signedness(&self, expr: &LinearExpr) -> Option<Sign> {
        let Sides { low, high, .. } = Sides::of(expr)?;
        let mut signs = [Sign::Unsigned, Sign::Signed].into_iter();
        signs.find(|&sign| self.fits(&low, sign) && self.fits(&high, sign))
    }

    /// Whether every step of the sum stays within 64 bits, read with this signedness.
    fn fits(&self, expr: &LinearExpr, sign: Sign) -> bool {
        let limits = Width::new(64).limits(sign);
        let fits = |part: &LinearExpr| part.interval(|term| self.term(term)).is_within(limits);
        let is_computable = |term: Term| match self.terms[term].kind {
            TermKind::Quotient(id) => self.fits(&self.terms.division(id).dividend, Sign::Signed),
            _ => self.term(term).is_within(limits),
        };
        let bare = |keep: &dyn Fn(Term) -> bool| {
            let mut part = expr.filter(|term, _| keep(term));
            part.constant = 0;
            part
        };
        fits(expr)
            && expr.terms().all(|term| {
                is_computable(term)
                    && fits(&bare(&|each| each == term))
                    && fits(&bare(&|each| each <= term))
            })
    }

    fn is_evident(&self, expr: &LinearExpr) -> bool {
        expr.least(|term| self.term(term))
            .is_some_and(|least| least >= 0)
    }

    fn implies(&self, stronger: &LinearExpr, weaker: &LinearExpr) -> bool {
        weaker
            .minus(stronger)
            .is_some_and(|rest| self.is_evident(&rest))
    }
}
