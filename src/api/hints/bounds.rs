//! All that hints say of one integer, in a form of fixed size.

use super::{Bound, LoadHint, ValueHint};
use crate::domain::{Interval, Range, Sign, Width};

/// An interval for each signedness. Either may be wider than the integer's type, or empty.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Bounds {
    unsigned: (u64, u64),
    signed: (i64, i64),
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            unsigned: (0, u64::MAX),
            signed: (i64::MIN, i64::MAX),
        }
    }
}

impl Bounds {
    pub fn of(hint: &ValueHint) -> Self {
        hint.bounds.iter().fold(Self::default(), |all, bound| {
            let mut one = Self::default();
            match bound {
                Bound::Unsigned(range) => one.unsigned = (*range.start(), *range.end()),
                Bound::Signed(range) => one.signed = (*range.start(), *range.end()),
                Bound::Nonzero => one.unsigned.0 = 1,
            }
            all.meet(one)
        })
    }

    pub fn at_least(min: u64) -> Self {
        Self {
            unsigned: (min, u64::MAX),
            ..Self::default()
        }
    }

    pub fn meet(self, other: Self) -> Self {
        fn meet<T: Ord>(a: (T, T), b: (T, T)) -> (T, T) {
            (a.0.max(b.0), a.1.min(b.1))
        }
        Self {
            unsigned: meet(self.unsigned, other.unsigned),
            signed: meet(self.signed, other.signed),
        }
    }

    pub fn interval(self, sign: Sign, width: Width) -> Interval {
        let interval = match sign {
            Sign::Unsigned => Interval::new(self.unsigned.0, self.unsigned.1),
            Sign::Signed => Interval::new(self.signed.0, self.signed.1),
        };
        interval.meet(width.limits(sign))
    }

    /// `None` if the hints contradict each other.
    pub fn range(self, width: Width) -> Option<Range> {
        (Sign::BOTH.into_iter()).try_fold(Range::full(width), |range, sign| {
            range.within(sign, self.interval(sign, width))
        })
    }
}

impl LoadHint {
    /// The hint, with the least value of `bounds` in the place of `no_underflow`. That speaks of the
    /// subtractions in one function, and optimizing makes others.
    pub(crate) fn with_minimum_of(&self, bounds: Bounds) -> Self {
        let (mut hint, max) = (self.clone(), u64::MAX >> (64 - self.ty.bits()));
        if std::mem::take(&mut hint.no_underflow) && (1..=max).contains(&bounds.unsigned.0) {
            hint.unsigned(bounds.unsigned.0..=max);
        }
        hint
    }
}
