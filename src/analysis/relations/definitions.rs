//! The constraints that hold of a term by its definition, wherever it is defined.
//!
//! ```text
//! q = floor(a / 4)            a - 4*q >= 0;   4*q + 3 - a >= 0
//! x = umin a, b               a - x >= 0;     b - x >= 0
//! x = srem a, b               b - x - 1 >= 0  if  b >= 0;   ...
//! ```
//!
//! An operation's constraints are true only in the operation's own signedness: `band a, b` is at most `a`
//! when both are read as unsigned, but `band -1, 1` is not when they are read as signed. So they are made
//! in [`own_sign`], and a term in the other signedness has none. A term has at most six.

use super::constraints::Constraints;
use super::signedness::own_sign;
use super::terms::{Division, TermData, TermKind};
use super::{LinearExpr, Linearizer, Term};
use crate::analysis::ssa::{Def, ValueNumber};
use crate::domain::{Arithmetic, BinaryOp, Sign};

impl Constraints {
    pub(super) fn add_definition(&mut self, linearizer: &mut Linearizer<'_>, term: Term) {
        let x = LinearExpr::of(term);
        let terms = linearizer.terms();
        match terms[term].kind {
            TermKind::Quotient(id) => self.add_quotient(&x, &terms[term], terms.division(id)),
            TermKind::Value(vn, sign) => {
                if let Def::Binary(op, a, b) = linearizer.essa.numbering[vn].def
                    && own_sign(op) == Some(sign)
                {
                    let a = linearizer.essa.clamp_covering(vn).unwrap_or(a);
                    self.add_operation(linearizer, &x, op, sign, [a, b]);
                } else if terms[term].is_cut_short {
                    self.add_long_sum(linearizer, &x, vn, sign);
                }
            }
            TermKind::Counter(_) | TermKind::Length(..) | TermKind::Product(..) => {}
        }
    }

    fn add_quotient(&mut self, x: &LinearExpr, data: &TermData, division: &Division) {
        let (dividend, divisor) = (&division.dividend, division.divisor);
        // `expr <= divisor - 1`
        let is_small = |expr: &LinearExpr| expr.scaled(-1)?.offset(divisor - 1);
        // A wrap term is most likely 0, so "it did not wrap this way" comes first.
        if data.is_wrap && data.bounds.low < 0 {
            self.add(Some(x.clone()), [dividend]);
        }
        if data.is_wrap
            && data.bounds.high > 0
            && let Some(side_condition) = is_small(dividend)
        {
            self.add(x.scaled(-1), [&side_condition]);
        }
        if let Some(remainder) = dividend.plus_times(x, -divisor) {
            self.add(is_small(&remainder), []);
            self.add(Some(remainder), []);
        }
    }

    /// Bounds `x`, a sum with too many terms to expand, by each operand and the bounds of the other.
    fn add_long_sum(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        x: &LinearExpr,
        vn: ValueNumber,
        sign: Sign,
    ) {
        let (essa, data) = (linearizer.essa, linearizer.essa.numbering[vn]);
        let Def::Binary(BinaryOp::ADD, a, b) = data.def else {
            return;
        };
        let [of_a, of_b] = [a, b].map(|each| linearizer.ranges.at(essa, each, data.scope.start));
        if Arithmetic::Add.overflows(sign, of_a, of_b) != Some(false) {
            return;
        }
        for (operand, other) in [(a, of_b.interval(sign)), (b, of_a.interval(sign))] {
            if let Some(rest) = x.minus(&linearizer.expr(operand, sign)) {
                self.add(LinearExpr::number(other.high).minus(&rest), []);
                self.add(rest.offset(-other.low), []);
            }
        }
    }

    /// Bounds `x`, the result of an operation that is not linear, by the operands.
    fn add_operation(
        &mut self,
        linearizer: &mut Linearizer<'_>,
        x: &LinearExpr,
        op: BinaryOp,
        sign: Sign,
        [left, right]: [ValueNumber; 2],
    ) {
        use BinaryOp::*;
        let numbering = &linearizer.essa.numbering;
        let width = numbering[left].width;
        let (a, b) = (linearizer.expr(left, sign), linearizer.expr(right, sign));
        // The side conditions that a signed operand is not negative.
        let if_a = (sign == Sign::Signed).then_some(&a);
        let if_b = (sign == Sign::Signed).then_some(&b);
        // `expr < b`
        let is_below_b = |expr: &LinearExpr| b.minus(expr)?.offset(-1);
        match op {
            And | Min(_) => {
                self.add(a.minus(x), []);
                self.add(b.minus(x), []);
            }
            Or | Max(_) => {
                self.add(x.minus(&a), []);
                self.add(x.minus(&b), []);
            }
            Shr(_) | Rem(_) => {
                self.add(a.minus(x), if_a);
                self.add(Some(x.clone()), if_a);
            }
            // Each factor is below 2^w, so the high half is below the other factor, unless that is 0.
            MulHigh(_) => {
                for factor in [&a, &b] {
                    let is_positive = factor.clone().offset(-1);
                    if let Some(is_positive) = is_positive {
                        self.add(is_positive.minus(x), [&is_positive]);
                    }
                    self.add(factor.minus(x), []);
                }
            }
            _ => {}
        }
        match (op, numbering.constant(right)) {
            (Or | Xor, _) => {
                self.add(a.plus(&b).and_then(|sum| sum.minus(x)), []);
            }
            (And, Some(mask)) if mask < width.mask() && (mask + 1).is_power_of_two() => {
                self.add_zero(remainder_less(linearizer, &a, (mask + 1).into(), x), None);
            }
            // The result has no bit above the mask's highest.
            (And, Some(mask @ 1..)) if mask < width.sign_bit() => {
                self.add(remainder_less(linearizer, &a, 2 << mask.ilog2(), x), []);
            }
            (Rem(_), Some(_)) if b.constant > 0 => {
                self.add_zero(remainder_less(linearizer, &a, b.constant, x), if_a);
            }
            // A division that has given a result had a divisor other than 0.
            (Rem(_), _) => {
                self.add(is_below_b(x), if_b);
                self.add(x.scaled(-1).as_ref().and_then(is_below_b), if_b);
            }
            (Div(_), divisor) => {
                // If `x >= 1` then `(x - 1)*(b - 1) >= 0`, and so `a >= x*b >= x + b - 1`.
                if divisor.is_none()
                    && let Some(is_positive) = x.clone().offset(-1)
                {
                    let fact = a.minus(&b).and_then(|rest| rest.minus(&is_positive));
                    self.add(fact, [&is_positive].into_iter().chain(if_a).chain(if_b));
                }
                let Some(rest) = linearizer
                    .times(x, &b)
                    .and_then(|product| a.minus(&product))
                else {
                    return;
                };
                for fact in [is_below_b(&rest), Some(rest), a.minus(x), Some(x.clone())] {
                    self.add(fact, if_a.into_iter().chain(if_b));
                }
            }
            _ => {}
        }
    }
}

/// `(a mod divisor) - x`.
fn remainder_less(
    linearizer: &mut Linearizer<'_>,
    a: &LinearExpr,
    divisor: i128,
    x: &LinearExpr,
) -> Option<LinearExpr> {
    linearizer.remainder(a, divisor)?.minus(x)
}
