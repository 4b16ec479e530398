//! Linear forms over the true integers. Nothing wraps: what would overflow gives `None`.

use super::Term;
use crate::facts::domain::Interval;
use std::hash::{Hash, Hasher};

/// A form with more terms is of no use, and is treated as one that overflows.
const CAPACITY: usize = 8;

/// Packed, or the alignment of `i128` would make it 32 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
struct Part {
    term: Term,
    factor: i128,
}

/// `constant + sum(factor * term)`. As a goal or a fact, it stands for `form >= 0`.
#[derive(Clone)]
pub(crate) struct Form {
    /// In the order of the terms. No factor is 0.
    parts: [Part; CAPACITY],
    len: usize,
    pub constant: i128,
}

impl Default for Form {
    fn default() -> Self {
        Self::number(0)
    }
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        self.constant == other.constant && self.has_same_parts(other)
    }
}

impl Eq for Form {}

impl Hash for Form {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.used(), self.constant).hash(state);
    }
}

/// A product that cannot be taken for a missing bound, and can be negated.
#[inline]
fn times(a: i128, b: i128) -> Option<i128> {
    match a {
        1 => Some(b),
        -1 => b.checked_neg(),
        _ => a.checked_mul(b),
    }
    .filter(|&product| Interval::is_bound(product))
}

#[inline]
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
            parts: [Part {
                term: Term::from_u32(0),
                factor: 0,
            }; CAPACITY],
            len: 0,
            constant,
        }
    }

    pub fn of(term: Term) -> Self {
        let mut form = Self::number(0);
        (form.parts[0], form.len) = (Part { term, factor: 1 }, 1);
        form
    }

    fn used(&self) -> &[Part] {
        &self.parts[..self.len]
    }

    /// Appends a part, unless its factor is 0.
    fn push(&mut self, term: Term, factor: i128) -> Option<()> {
        if factor != 0 {
            *self.parts.get_mut(self.len)? = Part { term, factor };
            self.len += 1;
        }
        Some(())
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = (Term, i128)> + Clone {
        self.used().iter().map(|part| (part.term, part.factor))
    }

    pub fn terms(&self) -> impl ExactSizeIterator<Item = Term> + Clone {
        self.used().iter().map(|part| part.term)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_number(&self) -> bool {
        self.len == 0
    }

    pub fn factor(&self, term: Term) -> i128 {
        self.parts()
            .find(|&(each, _)| each == term)
            .map_or(0, |(_, factor)| factor)
    }

    pub fn has_same_parts(&self, other: &Self) -> bool {
        self.used() == other.used()
    }

    /// The parts that pass the test, and the constant.
    pub fn filter(&self, mut keep: impl FnMut(Term, i128) -> bool) -> Self {
        let mut form = Self::number(self.constant);
        for (term, factor) in self.parts().filter(|&(term, factor)| keep(term, factor)) {
            form.push(term, factor);
        }
        form
    }

    /// `scale * self + other_scale * other`, for scales other than 0.
    pub fn combine(&self, scale: i128, other: &Self, other_scale: i128) -> Option<Self> {
        let mut form = Self::number(sum(
            times(scale, self.constant)?,
            times(other_scale, other.constant)?,
        )?);
        let mut right = other.parts().peekable();
        for (term, factor) in self.parts() {
            let mut factor = times(scale, factor)?;
            while let Some((next, added)) = right.next_if(|&(next, _)| next <= term) {
                match times(other_scale, added)? {
                    added if next == term => factor = sum(factor, added)?,
                    added => form.push(next, added)?,
                }
            }
            form.push(term, factor)?;
        }
        for (term, factor) in right {
            form.push(term, times(other_scale, factor)?)?;
        }
        Some(form)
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
            self.parts[..self.len]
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
