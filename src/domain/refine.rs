//! What a condition or a result says of an operand; and widening, which goes the other way.
//!
//! ```text
//! brif (v0 <u v1), block1, exit       ; with v1 in 0..=10, v0 is in 0..=9 in block1
//! ```
//!
//! To *refine* a range is to drop the members for which the condition cannot hold, whatever the other operand
//! is. To *widen* one is to add members, so that a loop's ranges settle soon; that is always sound. Both take
//! constant time, and widening also time in proportion to its thresholds.

use super::Sign::{Signed, Unsigned};
use super::bits::{Bits, low_bits};
use super::{Arithmetic, BinaryOp, Interval, Range, Sign, UnaryOp};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

/// A comparison other than `eq` and `ne`, taken apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Order {
    pub sign: Sign,
    /// Whether the left operand is the lesser.
    pub ascends: bool,
    /// The least difference between the operands: 1 if the comparison is strict, else 0.
    pub gap: i128,
}

impl Order {
    pub fn of(cc: IntCC) -> Option<Self> {
        let (sign, ascends, gap) = match cc {
            IntCC::Equal | IntCC::NotEqual => return None,
            IntCC::SignedLessThan => (Signed, true, 1),
            IntCC::SignedLessThanOrEqual => (Signed, true, 0),
            IntCC::SignedGreaterThan => (Signed, false, 1),
            IntCC::SignedGreaterThanOrEqual => (Signed, false, 0),
            IntCC::UnsignedLessThan => (Unsigned, true, 1),
            IntCC::UnsignedLessThanOrEqual => (Unsigned, true, 0),
            IntCC::UnsignedGreaterThan => (Unsigned, false, 1),
            IntCC::UnsignedGreaterThanOrEqual => (Unsigned, false, 0),
        };
        Some(Self { sign, ascends, gap })
    }

    /// The left operands for which some right operand in `other` makes the comparison true.
    fn admits(self, other: Range) -> Interval {
        let other = other.interval(self.sign);
        if self.ascends {
            Interval::new(i128::MIN, other.high - self.gap)
        } else {
            Interval::new(other.low + self.gap, i128::MAX)
        }
    }
}

/// A test in a loop, at whose bound widening stops first.
#[derive(Clone, Copy)]
pub(crate) struct Threshold {
    pub cc: IntCC,
    pub other: Range,
}

impl Range {
    /// The members `x` for which `x cc y` holds for some `y` in `other`.
    pub fn refine(self, cc: IntCC, other: Self) -> Option<Self> {
        match (Order::of(cc), other.as_constant()) {
            (Some(order), _) => self.within(order.sign, order.admits(other)),
            _ if cc == IntCC::Equal => self.meet(other),
            (None, None) => Some(self),
            // An interval can lose a member only at an end.
            (None, Some(pattern)) => Sign::BOTH.into_iter().try_fold(self, |range, sign| {
                let Interval { low, high } = range.interval(sign);
                let step = |end| i128::from(end == self.width.read(pattern, sign));
                range.within(sign, Interval::new(low + step(low), high - step(high)))
            }),
        }
    }

    /// Whether `x cc y` holds for all members of the two, or for none.
    pub fn compare(self, cc: IntCC, other: Self) -> Option<bool> {
        let can_hold = |cc| match Order::of(cc) {
            Some(order) => !self
                .interval(order.sign)
                .meet(order.admits(other))
                .is_empty(),
            None if cc == IntCC::Equal => self.meet(other).is_some(),
            None => self.as_constant().is_none() || self != other,
        };
        let (can_be_true, can_be_false) = (can_hold(cc), can_hold(cc.complement()));
        (can_be_true != can_be_false).then_some(can_be_true)
    }

    /// A superset of `grown`, itself a superset of `self`. Each bound that has moved goes on to
    /// the next threshold or the limit, and of the known bits only an alignment and a tag are kept.
    pub fn widen(self, grown: Self, thresholds: &[Threshold]) -> Self {
        let mut wide = Self::full(self.width);
        for sign in Sign::BOTH {
            let (was, now, limits) = (
                self.interval(sign),
                grown.interval(sign),
                self.width.limits(sign),
            );
            let stops = thresholds
                .iter()
                .filter(|each| Order::of(each.cc).is_none_or(|order| order.sign == sign))
                .map(|each| each.other.interval(sign));
            let lows = stops.clone().flat_map(|stop| [stop.low + 1, stop.low]);
            let highs = stops.flat_map(|stop| [stop.high - 1, stop.high]);
            let mut next = now;
            if now.low < was.low {
                next.low = lows
                    .filter(|&low| low <= now.low)
                    .max()
                    .unwrap_or(limits.low);
            }
            if now.high > was.high {
                next.high = highs
                    .filter(|&high| high >= now.high)
                    .min()
                    .unwrap_or(limits.high);
            }
            wide = wide.with_interval(sign, next);
        }
        let alignment = low_bits(grown.bits.known().trailing_ones());
        let wide = wide.with_bits(grown.bits.map(|each| each & (alignment | grown.tag_mask())));
        wide.tightened().unwrap_or(Self::full(self.width))
    }

    /// The upper half, if that is a known pattern and no mere extension, as in a boxed integer.
    pub fn tag_mask(self) -> u64 {
        let upper = self.width.mask() & !low_bits(self.width.bits() / 2);
        let is_mixed = self.bits.ones & upper != 0 && self.bits.zeros & upper != 0;
        if is_mixed && self.bits.known() & upper == upper {
            upper
        } else {
            0
        }
    }
}

impl Arithmetic {
    /// The members of `result` that `a op b` gives without overflow.
    pub fn fitting_result(self, sign: Sign, result: Range, a: Range, b: Range) -> Option<Range> {
        result.within(sign, self.exact(a.interval(sign), b.interval(sign)))
    }

    /// The members of `a` for which `a op b` fits for some `b`.
    pub fn fitting_left(self, sign: Sign, a: Range, b: Range) -> Option<Range> {
        let (limits, b) = (a.width.limits(sign), b.interval(sign));
        match self {
            Self::Add => a.within(sign, Self::Sub.exact(limits, b)),
            Self::Sub => a.within(sign, Self::Add.exact(limits, b)),
            Self::Mul if b.low > 0 => {
                a.within(sign, Interval::new(limits.low / b.low, limits.high / b.low))
            }
            Self::Mul => Some(a),
        }
    }
}

impl UnaryOp {
    /// Whether [`Self::operand`] can learn anything.
    pub fn is_reversible(self) -> bool {
        matches!(self, Self::Extend(_) | Self::Reduce)
    }

    /// The members of `a` for which the operation gives a member of `result`.
    pub fn operand(self, a: Range, result: Range) -> Option<Range> {
        match self {
            Self::Extend(_) => {
                let possible = result.meet(self.apply(a, result.width)?)?;
                a.meet(Self::Reduce.apply(possible, a.width)?)
            }
            // If all members have the same upper bits, they are in the order of their lower ones.
            Self::Reduce => {
                let a = a.with_bits(result.bits).tightened()?;
                let upper = a.umin & !result.width.mask();
                if a.umax & !result.width.mask() != upper {
                    return Some(a);
                }
                a.within(
                    Unsigned,
                    Interval::new(upper | result.umin, upper | result.umax),
                )
            }
            _ => Some(a),
        }
    }
}

impl BinaryOp {
    /// Whether [`Self::left_operand`] can learn anything when the right operand is a constant.
    pub fn is_reversible(self) -> bool {
        matches!(self, Self::ADD | Self::SUB | Self::And | Self::Shr(_))
            || self.bounds_both_operands()
    }

    /// Whether it can learn of each operand, whatever the other is. The operands commute.
    pub fn bounds_both_operands(self) -> bool {
        matches!(self, Self::Min(_) | Self::Max(_) | Self::Or)
    }

    /// The members of `result` that `a op b` can give, if `a cc b`.
    pub fn given_order(self, cc: IntCC, a: Range, b: Range, result: Range) -> Option<Range> {
        match (self, Order::of(cc)) {
            // The true difference is in `gap..2^w`, so it is the result read as unsigned.
            (Self::SUB, Some(order)) if !order.ascends => {
                let most = a.interval(order.sign).high - b.interval(order.sign).low;
                result.within(Unsigned, Interval::new(order.gap, most))
            }
            (Self::SUB | Self::Xor, order)
                if order.map_or(cc == IntCC::NotEqual, |order| order.gap > 0) =>
            {
                result.refine(IntCC::NotEqual, Range::constant(result.width, 0))
            }
            _ => Some(result),
        }
    }

    /// The members of `a` for which `a op b` can be in `result`.
    pub fn left_operand(self, a: Range, b: Range, result: Range) -> Option<Range> {
        match (self, b.as_constant()) {
            (Self::ADD, _) => a.meet(Self::SUB.apply(result, b)?),
            (Self::SUB, _) => a.meet(Self::ADD.apply(result, b)?),
            (Self::And, _) => {
                let passed = Bits {
                    zeros: result.bits.zeros & b.bits.ones,
                    ones: result.bits.ones,
                };
                let at_least = Interval::new(result.umin, u64::MAX);
                a.with_bits(passed).tightened()?.within(Unsigned, at_least)
            }
            (Self::Or, _) => {
                let passed = Bits {
                    zeros: result.bits.zeros,
                    ones: result.bits.ones & b.bits.zeros,
                };
                let at_most = Interval::new(0, result.umax);
                a.with_bits(passed).tightened()?.within(Unsigned, at_most)
            }
            // An operand is no less than the minimum. It is the minimum if the other operand cannot be.
            (Self::Min(_) | Self::Max(_), _) if b.meet(result).is_none() => a.meet(result),
            (Self::Min(sign), _) => {
                a.within(sign, Interval::new(result.interval(sign).low, i128::MAX))
            }
            (Self::Max(sign), _) => {
                a.within(sign, Interval::new(i128::MIN, result.interval(sign).high))
            }
            (Self::Shr(sign), Some(amount)) => {
                let amount = amount as u32 % a.width.bits();
                let Interval { low, high } = result.interval(sign);
                let (low, high) = (low << amount, high << amount | i128::from(low_bits(amount)));
                a.within(sign, Interval::new(low, high))
            }
            _ => Some(a),
        }
    }
}
