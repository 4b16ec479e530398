//! The arguments that a case is called with.

use crate::case::{Case, Interval, Param};
use fastrand::Rng;

/// The contents that a buffer may start with: the first of those that `clif-prove run` tries.
pub const PATTERNS: usize = 8;

/// One call. Its numbers are fitted to the parameters when it is made, so it suits any case.
#[derive(Clone, Debug)]
pub struct Input {
    pub numbers: Vec<i128>,
    pub pattern: usize,
}

impl Input {
    /// The argument for parameter `index`.
    pub fn argument(&self, index: usize, interval: Interval) -> i128 {
        let number = self.numbers.get(index).copied().unwrap_or(0);
        interval.wrap(Interval::full(interval.ty, interval.signed).wrap(number))
    }
}

/// Every input if there are at most `limit`. Otherwise a sample, larger for narrow parameters,
/// where it covers more.
pub fn choose(case: &Case, limit: i128, rng: &mut Rng) -> Vec<Input> {
    let sizes = case.params.iter().map(|param| match param {
        Param::Buffer => 1,
        Param::Integer(interval) => interval.len(),
    });
    let total = sizes.clone().fold(1, i128::saturating_mul);
    let mut input = |numbers| Input {
        numbers,
        pattern: rng.usize(..PATTERNS),
    };
    if total <= limit {
        let digits = |mut index: i128| {
            let digits = sizes.clone().map(move |size| {
                let digit = index % size;
                index /= size;
                digit
            });
            let firsts = case.params.iter().map(|param| match param {
                Param::Buffer => 0,
                Param::Integer(interval) => interval.min,
            });
            Vec::from_iter(digits.zip(firsts).map(|(digit, first)| first + digit))
        };
        return (0..total).map(|index| input(digits(index))).collect();
    }
    let count = if total <= 1 << 16 { 96 } else { 48 };
    (0..count).map(|_| sample(case, rng)).collect()
}

fn sample(case: &Case, rng: &mut Rng) -> Input {
    let (mut numbers, mut earlier) = (Vec::new(), Vec::new());
    // Small numbers pass most guards, and so reach the end of the function.
    let kinds = if rng.u8(..4) == 0 { 2 } else { 10 };
    for param in &case.params {
        let Param::Integer(interval) = param else {
            numbers.push(0);
            continue;
        };
        let bits = interval.ty.bits();
        let near = match rng.u8(..kinds) {
            0 => rng.i128(2..8),
            1 => rng.i128(2..40),
            2 | 3 => rng.choice(&case.constants).copied().unwrap_or(0),
            4 => rng.choice(&earlier).copied().unwrap_or(0),
            5 => [interval.min, interval.max][rng.usize(..2)],
            6 => [0, 1 << (bits - 1), 1 << (bits - 2)][rng.usize(..3)] - rng.i128(0..3).pow(3),
            7 => 1 << rng.u32(..bits),
            8 => -rng.choice(&case.constants).copied().unwrap_or(0),
            _ => rng.u64(..).into(),
        };
        let number = near + [0, 0, -1, 1, -2, 2][rng.usize(..6)];
        earlier.push(number);
        numbers.push(number);
    }
    Input {
        numbers,
        pattern: rng.usize(..PATTERNS),
    }
}
