//! Linear forms over the true integers. Nothing wraps: what would overflow gives `None`.

use super::Term;
use crate::facts::domain::Interval;
use smallvec::SmallVec;
use std::cmp::Ordering;

/// Packed, or the alignment of `i128` would make it 32 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
struct Part {
    term: Term,
    factor: i128,
}

/// `constant + sum(factor * term)`. As a goal or a fact, it stands for `form >= 0`.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    /// In the order of the terms. No factor is 0.
    parts: SmallVec<[Part; 4]>,
    pub constant: i128,
}

impl Clone for Form {
    fn clone(&self) -> Self {
        Self {
            parts: SmallVec::from_slice(&self.parts),
            constant: self.constant,
        }
    }
}

/// A product that cannot be taken for a missing bound, and can be negated.
fn times(a: i128, b: i128) -> Option<i128> {
    match a {
        1 => Some(b),
        -1 => b.checked_neg(),
        _ => a.checked_mul(b),
    }
    .filter(|&product| Interval::is_bound(product))
}

fn sum(a: i128, b: i128) -> Option<i128> {
    a.checked_add(b).filter(|&sum| Interval::is_bound(sum))
}

pub(super) fn gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 && a != 1 {
        (a, b) = (b, a % b);
    }
    a.abs()
}

/// Rounds down. Most divisors are powers of two, and dividing an `i128` is slow.
pub(super) fn divide(number: i128, divisor: i128) -> i128 {
    if divisor.count_ones() == 1 {
        number >> divisor.trailing_zeros()
    } else {
        number.div_euclid(divisor)
    }
}

impl Form {
    pub fn number(constant: i128) -> Self {
        Self {
            parts: SmallVec::new(),
            constant,
        }
    }

    pub fn of(term: Term) -> Self {
        Self {
            parts: SmallVec::from_slice(&[Part { term, factor: 1 }]),
            constant: 0,
        }
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = (Term, i128)> + Clone {
        self.parts.iter().map(|part| (part.term, part.factor))
    }

    pub fn terms(&self) -> impl ExactSizeIterator<Item = Term> + Clone {
        self.parts.iter().map(|part| part.term)
    }

    pub fn len(&self) -> usize {
        self.parts.len()
    }

    pub fn is_number(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn factor(&self, term: Term) -> i128 {
        self.parts()
            .find(|&(each, _)| each == term)
            .map_or(0, |(_, factor)| factor)
    }

    pub fn has_same_parts(&self, other: &Self) -> bool {
        self.parts == other.parts
    }

    /// The parts that pass the test, and the constant.
    pub fn filter(&self, mut keep: impl FnMut(Term, i128) -> bool) -> Self {
        let mut form = self.clone();
        form.parts.retain(|part| keep(part.term, part.factor));
        form
    }

    /// `scale * self + other_scale * other`, for scales other than 0.
    pub fn combine(&self, scale: i128, other: &Self, other_scale: i128) -> Option<Self> {
        let mut form = Self::number(sum(
            times(scale, self.constant)?,
            times(other_scale, other.constant)?,
        )?);
        let (mut left, mut right) = (&self.parts[..], &other.parts[..]);
        loop {
            let order = match (left.first(), right.first()) {
                (None, None) => return Some(form),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(a), Some(b)) => { a.term }.cmp(&{ b.term }),
            };
            let mut part = if order.is_le() { left[0] } else { right[0] };
            part.factor = 0;
            if order.is_le() {
                (part.factor, left) = (times(scale, left[0].factor)?, &left[1..]);
            }
            if order.is_ge() {
                (part.factor, right) = (
                    sum(part.factor, times(other_scale, right[0].factor)?)?,
                    &right[1..],
                );
            }
            if part.factor != 0 {
                form.parts.push(part);
            }
        }
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        self.combine(1, other, 1)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.combine(1, other, -1)
    }

    /// `self + scale * other`.
    pub fn plus_times(&self, other: &Self, scale: i128) -> Option<Self> {
        if scale == 0 {
            Some(self.clone())
        } else {
            self.combine(1, other, scale)
        }
    }

    pub fn scaled(&self, scale: i128) -> Option<Self> {
        Self::default().plus_times(self, scale)
    }

    pub fn offset(mut self, amount: i128) -> Option<Self> {
        self.constant = sum(self.constant, amount)?;
        Some(self)
    }

    /// The form with `replacement` in the place of `term`.
    pub fn substitute(&self, term: Term, replacement: &Self) -> Option<Self> {
        self.filter(|each, _| each != term)
            .plus_times(replacement, self.factor(term))
    }

    /// The greatest number that divides every factor; 0 if there is none.
    pub fn divisor(&self) -> i128 {
        if self.parts().any(|(_, factor)| factor.abs() == 1) {
            return 1;
        }
        self.parts().fold(0, |all, (_, factor)| gcd(all, factor))
    }

    /// The form over a positive number that divides every factor, with the constant rounded down.
    pub fn divided(mut self, divisor: i128) -> Self {
        if divisor > 1 {
            self.parts
                .iter_mut()
                .for_each(|part| part.factor = divide(part.factor, divisor));
            self.constant = divide(self.constant, divisor);
        }
        self
    }

    /// The same inequality in lowest terms. On integers, `4x - 1 >= 0` is `x - 1 >= 0`.
    pub fn normalized(self) -> Self {
        let divisor = self.divisor();
        self.divided(divisor)
    }

    /// A goal without `term` that, with `fact`, implies this one. Both have `term` with one sign.
    ///
    /// From `f*goal - g*fact + f - 1 >= 0` and `fact >= 0` comes `f*goal > -f`, so the integer
    /// `goal` is at least 0.
    pub fn eliminate(&self, term: Term, fact: &Self) -> Option<Self> {
        let (f, g) = (fact.factor(term).abs(), self.factor(term).abs());
        Some(self.combine(f, fact, -g)?.offset(f - 1)?.normalized())
    }

    /// The least value, if there is one, when each term lies within its bounds.
    pub fn least(&self, mut bounds: impl FnMut(Term) -> Interval) -> Option<i128> {
        self.extreme(|term, factor| {
            if factor > 0 {
                bounds(term).low
            } else {
                bounds(term).high
            }
        })
    }

    pub fn greatest(&self, mut bounds: impl FnMut(Term) -> Interval) -> Option<i128> {
        self.extreme(|term, factor| {
            if factor > 0 {
                bounds(term).high
            } else {
                bounds(term).low
            }
        })
    }

    pub fn interval(&self, mut bounds: impl FnMut(Term) -> Interval) -> Interval {
        Interval::new(
            self.least(&mut bounds).unwrap_or(i128::MIN),
            self.greatest(&mut bounds).unwrap_or(i128::MAX),
        )
    }

    /// No factor is 0, so `times` refuses a missing bound.
    fn extreme(&self, mut end: impl FnMut(Term, i128) -> i128) -> Option<i128> {
        self.parts()
            .try_fold(self.constant, |total, (term, factor)| {
                sum(total, times(factor, end(term, factor))?)
            })
    }
}
