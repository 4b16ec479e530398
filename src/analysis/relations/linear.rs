//! Linear expressions over the true integers, such as `2*i - n + 1`.
//!
//! As a goal or a fact, an expression stands for the inequality `expr >= 0`. So `icmp slt i, n` is
//! `n - i - 1`. [`LinearExpr::eliminate`] is the one rule of inference.
//!
//! Nothing wraps. An operation whose result would overflow `i128`, or have too many terms, gives
//! `None`, and the search then tries another way. Each operation takes time in proportion to the number
//! of terms, and allocates nothing.

use super::Term;
use crate::analysis::policy::limits::MAX_TERMS;
use crate::domain::Interval;
use std::fmt;
use std::hash::{Hash, Hasher};

/// A sum may have more terms than a goal before some of them cancel.
const CAPACITY: usize = MAX_TERMS + 2;

/// `coefficient * term`. Packed, or the alignment of `i128` would make it 32 bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
struct Monomial {
    term: Term,
    /// Never 0, and never so large that it could be taken for a missing bound.
    coefficient: i128,
}

/// `constant + sum(coefficient * term)`. Each summand but the constant is called a *part*.
#[derive(Clone)]
pub(crate) struct LinearExpr {
    /// In the order of the terms.
    parts: [Monomial; CAPACITY],
    len: usize,
    pub constant: i128,
}

impl Default for LinearExpr {
    fn default() -> Self {
        Self::number(0)
    }
}

impl PartialEq for LinearExpr {
    fn eq(&self, other: &Self) -> bool {
        self.constant == other.constant && self.has_same_parts(other)
    }
}

impl Eq for LinearExpr {}

impl Hash for LinearExpr {
    /// One word for each part. The high half is mixed in because a wrap term's coefficient is 2^64.
    fn hash<H: Hasher>(&self, state: &mut H) {
        let fold = |number: i128| number as u64 ^ ((number >> 64) as u64) << 16;
        for (term, coefficient) in self.parts() {
            state.write_u64(fold(coefficient) ^ u64::from(term.as_u32()) << 40);
        }
        state.write_u64(fold(self.constant));
    }
}

/// `a * b`, unless that is so large that it could be taken for a missing bound.
#[inline(always)]
fn times(a: i128, b: i128) -> Option<i128> {
    if let (Ok(a), Ok(b)) = (i64::try_from(a), i64::try_from(b)) {
        return Some(i128::from(a) * i128::from(b));
    }
    wide_times(a, b)
}

#[inline(never)]
fn wide_times(a: i128, b: i128) -> Option<i128> {
    a.checked_mul(b)
        .filter(|&product| Interval::is_bound(product))
}

/// `scale * coefficient`. Nearly every scale is 1 or -1, and a coefficient can always be negated.
#[inline(always)]
fn scale_coefficient(scale: i128, coefficient: i128) -> Option<i128> {
    match scale {
        1 => Some(coefficient),
        -1 => Some(-coefficient),
        _ => times(scale, coefficient),
    }
}

#[inline(always)]
fn sum(a: i128, b: i128) -> Option<i128> {
    a.checked_add(b).filter(|&sum| Interval::is_bound(sum))
}

/// The greatest common divisor. Dividing an `i128` is slow, so the powers of two are taken out first.
pub(super) fn gcd(a: i128, b: i128) -> i128 {
    if a == 0 || b == 0 {
        return (a | b).abs();
    }
    let twos = (a | b).trailing_zeros();
    let mut a = a.unsigned_abs() >> a.trailing_zeros();
    let mut b = b.unsigned_abs() >> b.trailing_zeros();
    while a != 1 && b > 1 {
        a %= b;
        std::mem::swap(&mut a, &mut b);
    }
    let odd = if b == 0 { a } else { 1 };
    (odd << twos) as i128
}

/// `number / divisor`, rounded down, for a positive divisor. Most divisors are powers of two.
pub(super) fn divide(number: i128, divisor: i128) -> i128 {
    debug_assert!(divisor > 0);
    if divisor & (divisor - 1) == 0 {
        number >> divisor.trailing_zeros()
    } else {
        number.div_euclid(divisor)
    }
}

impl LinearExpr {
    pub fn number(constant: i128) -> Self {
        let unused = Monomial {
            term: Term::from_u32(0),
            coefficient: 0,
        };
        Self {
            parts: [unused; CAPACITY],
            len: 0,
            constant,
        }
    }

    pub fn of(term: Term) -> Self {
        let mut expr = Self::number(0);
        expr.push(term, 1);
        expr
    }

    fn used(&self) -> &[Monomial] {
        &self.parts[..self.len]
    }

    #[inline(always)]
    fn push(&mut self, term: Term, coefficient: i128) {
        debug_assert!(coefficient != 0 && Interval::is_bound(coefficient));
        debug_assert!(self.terms().all(|earlier| earlier < term));
        self.parts[self.len] = Monomial { term, coefficient };
        self.len += 1;
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = (Term, i128)> + Clone {
        self.used().iter().map(|part| (part.term, part.coefficient))
    }

    pub fn terms(&self) -> impl ExactSizeIterator<Item = Term> + Clone {
        self.used().iter().map(|part| part.term)
    }

    pub fn term(&self, index: usize) -> Term {
        self.used()[index].term
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_number(&self) -> bool {
        self.len == 0
    }

    /// It is 0 for a term that the expression lacks.
    #[inline]
    pub fn coefficient(&self, term: Term) -> i128 {
        let part = self.used().iter().find(|part| { part.term } == term);
        part.map_or(0, |part| part.coefficient)
    }

    /// Whether the two differ at most in their constants.
    pub fn has_same_parts(&self, other: &Self) -> bool {
        self.used() == other.used()
    }

    /// The parts that pass the test, and the constant.
    pub fn filter(&self, mut keep: impl FnMut(Term, i128) -> bool) -> Self {
        let mut expr = Self::number(self.constant);
        for (term, coefficient) in self.parts() {
            if keep(term, coefficient) {
                expr.push(term, coefficient);
            }
        }
        expr
    }

    /// `scale * self + other_scale * other`, for scales other than 0.
    #[inline(always)]
    fn combine(&self, scale: i128, other: &Self, other_scale: i128) -> Option<Self> {
        let mut expr = Self::number(sum(
            times(scale, self.constant)?,
            times(other_scale, other.constant)?,
        )?);
        let mut left = self.parts().peekable();
        let mut right = other.parts().peekable();
        loop {
            let term = match (left.peek(), right.peek()) {
                (None, None) => return Some(expr),
                (Some(a), Some(b)) => a.0.min(b.0),
                (Some(only), None) | (None, Some(only)) => only.0,
            };
            let mut total = 0;
            if let Some((_, coefficient)) = left.next_if(|part| part.0 == term) {
                total = scale_coefficient(scale, coefficient)?;
            }
            if let Some((_, coefficient)) = right.next_if(|part| part.0 == term) {
                total = sum(total, scale_coefficient(other_scale, coefficient)?)?;
            }
            if total != 0 {
                if expr.len == CAPACITY {
                    return None;
                }
                expr.push(term, total);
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
            return Some(self.clone());
        }
        self.combine(1, other, scale)
    }

    pub fn scaled(&self, scale: i128) -> Option<Self> {
        if scale == 0 {
            return Some(Self::number(0));
        }
        let mut expr = Self::number(times(scale, self.constant)?);
        for (term, coefficient) in self.parts() {
            expr.push(term, scale_coefficient(scale, coefficient)?);
        }
        Some(expr)
    }

    pub fn offset(mut self, amount: i128) -> Option<Self> {
        self.constant = sum(self.constant, amount)?;
        Some(self)
    }

    /// The inequality that holds exactly when this one does not: `-self - 1`.
    pub fn negation(&self) -> Option<Self> {
        self.scaled(-1)?.offset(-1)
    }

    /// The expression with `replacement` in the place of `term`.
    pub fn substitute(&self, term: Term, replacement: &Self) -> Option<Self> {
        self.filter(|each, _| each != term)
            .plus_times(replacement, self.coefficient(term))
    }

    /// Puts a number in the place of the term with this index. If that overflows, it changes nothing
    /// and returns false.
    pub fn fix(&mut self, index: usize, number: i128) -> bool {
        let amount = times(self.used()[index].coefficient, number);
        let Some(constant) = amount.and_then(|amount| sum(self.constant, amount)) else {
            return false;
        };
        self.constant = constant;
        self.parts.copy_within(index + 1..self.len, index);
        self.len -= 1;
        true
    }

    /// The greatest number that divides every coefficient; 0 if there are no terms.
    pub fn divisor(&self) -> i128 {
        if self
            .parts()
            .any(|(_, coefficient)| matches!(coefficient, 1 | -1))
        {
            return 1;
        }
        self.parts()
            .fold(0, |all, (_, coefficient)| gcd(all, coefficient))
    }

    /// The expression over a positive number that divides every coefficient. The constant is rounded down.
    pub fn divided(mut self, divisor: i128) -> Self {
        self.divide_by(divisor);
        self
    }

    fn divide_by(&mut self, divisor: i128) {
        if divisor <= 1 {
            return;
        }
        for part in &mut self.parts[..self.len] {
            debug_assert_eq!(part.coefficient % divisor, 0);
            part.coefficient = divide(part.coefficient, divisor);
        }
        self.constant = divide(self.constant, divisor);
    }

    /// Puts the inequality in lowest terms. On integers, `4x - 1 >= 0` is `x - 1 >= 0`.
    pub fn normalize(&mut self) {
        self.divide_by(self.divisor());
    }

    /// A goal without `term` that, together with `fact`, implies this goal. The coefficients of `term` in
    /// the two must have the same sign. This is one step of Fourier-Motzkin elimination.
    ///
    /// Let `f` and `g` be the sizes of those coefficients in the fact and in the goal. The new goal is
    /// `f*goal - g*fact + f - 1`, in which `term` cancels. If it and the fact are `>= 0`, then
    /// `f*goal > -f`, so the integer `goal` is at least 0.
    pub fn eliminate(&self, term: Term, fact: &Self) -> Option<Self> {
        let (f, g) = (fact.coefficient(term), self.coefficient(term));
        let agree = f != 0 && f.signum() == g.signum();
        debug_assert!(agree);
        if !agree {
            return None;
        }
        let (f, g) = (f.abs(), g.abs());
        let mut rest = self.combine(f, fact, -g)?;
        rest.constant = sum(rest.constant, f - 1)?;
        rest.normalize();
        Some(rest)
    }

    /// The least value, if there is one, when each term lies within its bounds.
    pub fn least(&self, mut bounds: impl FnMut(Term) -> Interval) -> Option<i128> {
        self.value_at(|term, coefficient| bounds(term).worst_for(coefficient))
    }

    pub fn greatest(&self, mut bounds: impl FnMut(Term) -> Interval) -> Option<i128> {
        self.value_at(|term, coefficient| bounds(term).worst_for(-coefficient))
    }

    pub fn interval(&self, mut bounds: impl FnMut(Term) -> Interval) -> Interval {
        Interval::new(
            self.least(&mut bounds).unwrap_or(i128::MIN),
            self.greatest(&mut bounds).unwrap_or(i128::MAX),
        )
    }

    /// No coefficient is 0, so `times` gives `None` for a missing bound.
    fn value_at(&self, mut value: impl FnMut(Term, i128) -> i128) -> Option<i128> {
        let mut total = self.constant;
        for (term, coefficient) in self.parts() {
            total = sum(total, times(coefficient, value(term, coefficient))?)?;
        }
        Some(total)
    }

    /// Writes the expression, as in `n - 2*i - 1`, with the names that `name` gives to terms.
    pub fn write<N: fmt::Display>(
        &self,
        f: &mut fmt::Formatter<'_>,
        name: impl Fn(Term) -> N,
    ) -> fmt::Result {
        let added = self.parts().filter(|part| part.1 > 0);
        let subtracted = self.parts().filter(|part| part.1 < 0);
        for (index, (term, coefficient)) in added.chain(subtracted).enumerate() {
            if index > 0 {
                f.write_str(if coefficient < 0 { " - " } else { " + " })?;
            } else if coefficient < 0 {
                f.write_str("-")?;
            }
            match coefficient.unsigned_abs() {
                1 => {}
                size if size > 1 << 10 && size.is_power_of_two() => {
                    write!(f, "2^{}*", size.ilog2())?
                }
                size => write!(f, "{size}*")?,
            }
            write!(f, "{}", name(term))?;
        }
        match self.constant {
            constant if self.is_number() => write!(f, "{constant}"),
            0 => Ok(()),
            constant @ 1.. => write!(f, " + {constant}"),
            constant => write!(f, " - {}", constant.unsigned_abs()),
        }
    }
}
