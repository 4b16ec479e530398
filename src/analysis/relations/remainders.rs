//! Remainders, and the reasoning on multiples that plain elimination loses.
//!
//! ```text
//! r = urem n, 3                   ; a term in 0..=2, which equals n - 3*floor(n / 3)
//! end = isub n, r                 ; 3*floor(n / 3)
//! brif (3*t < end), ...           ; floor(n / 3) - t - 1 >= 0, in lowest terms
//! ```
//!
//! A remainder stays a term of its own, so that its bounds are at hand. It is *spelled out* as
//! `n - 3*floor(n / 3)` where that makes a difference or a goal shorter, and in a test for equality. Both are exact.
//!
//! A fact `rest - 3*t >= 0` can be *rounded* to `floor(rest / 3) - t >= 0`, which says the same of integers.
//! That helps only if something is known of the quotient, so it is done only if the quotient is a term already.
//!
//! Each takes time in proportion to the terms of an expression.

use super::terms::TermKind;
use super::{LinearExpr, Linearizer, Term};
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::Def;
use crate::domain::{BinaryOp, Sign};

impl Linearizer<'_> {
    /// The dividend and the divisor, if the term is what is left of a division that rounds down.
    fn as_remainder(&mut self, term: Term) -> Option<(LinearExpr, i128)> {
        let TermKind::Value(vn, sign) = self.terms()[term].kind else {
            return None;
        };
        let (essa, data) = (self.essa, self.essa.numbering[vn]);
        let Def::Binary(op, a, b) = data.def else {
            return None;
        };
        let pattern = essa.numbering.constant(b)?;
        match op {
            BinaryOp::And if sign == Sign::Unsigned && essa.numbering.is_low_mask(b) => {
                let a = essa.clamp_covering(vn).unwrap_or(a);
                Some((self.expr(a, sign), i128::from(pattern) + 1))
            }
            BinaryOp::Rem(own) if own == sign && data.width.read(pattern, sign) > 0 => {
                let rounds_down = sign == Sign::Unsigned
                    || self.ranges.at(essa, a, data.scope.start).is_nonnegative();
                rounds_down.then(|| (self.expr(a, sign), pattern.into()))
            }
            _ => None,
        }
    }

    /// `dividend - divisor * floor(dividend / divisor)`.
    pub(super) fn remainder(&mut self, dividend: &LinearExpr, divisor: i128) -> Option<LinearExpr> {
        let quotient = self.quotient(dividend, divisor, false)?;
        dividend.plus_times(&quotient, -divisor)
    }

    /// The expression with its first remainder spelled out, if it has one.
    pub(super) fn spelled_out(&mut self, expr: &LinearExpr) -> Option<LinearExpr> {
        expr.terms().find_map(|term| {
            let (dividend, divisor) = self.as_remainder(term)?;
            expr.substitute(term, &self.remainder(&dividend, divisor)?)
        })
    }

    /// The expression with a remainder spelled out, if its dividend then cancels and leaves fewer terms.
    pub(super) fn shortened(&mut self, expr: &LinearExpr) -> Option<LinearExpr> {
        if expr.len() < 2 {
            return None;
        }
        expr.parts().find_map(|(term, coefficient)| {
            let (dividend, divisor) = self.as_remainder(term)?;
            let cancels = |(part, _)| expr.coefficient(part).signum() == -coefficient.signum();
            if !dividend.parts().any(cancels) {
                return None;
            }
            let spelled = expr.substitute(term, &self.remainder(&dividend, divisor)?)?;
            (spelled.len() < expr.len()).then_some(spelled)
        })
    }

    /// The fact rounded so that `term` has the coefficient 1 or -1, if that needs no new term.
    pub(super) fn rounded(&mut self, fact: &LinearExpr, term: Term) -> Option<LinearExpr> {
        let coefficient = fact.coefficient(term);
        let divisor = coefficient.abs();
        self.meter.charge(Work::Comparison, 1);
        let mut rest = fact.filter(|each, _| each != term);
        let whole = rest.constant.div_euclid(divisor);
        rest.constant = rest.constant.rem_euclid(divisor);
        let quotient =
            (self.terms().known_quotient(rest, divisor)).filter(|&quotient| quotient != term)?;
        LinearExpr::of(quotient)
            .plus_times(&LinearExpr::of(term), coefficient.signum())?
            .offset(whole)
    }
}
