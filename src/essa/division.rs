//! Finds the unsigned division by a constant that a compiler has turned into a multiplication.

use super::{Def, Var, Vars};
use crate::facts::domain::{BinaryOp, Sign, Width};

const SHR: BinaryOp = BinaryOp::Shr(Sign::Unsigned);

impl Vars {
    /// The dividend and divisor, if `def` gives their quotient for every dividend.
    pub(super) fn hidden_division(&self, def: Def, width: Width) -> Option<(Var, u64)> {
        let (product, shift) = match def {
            Def::Binary(SHR, a, amount) => {
                (self[a].def, self.constant(amount)? as u32 % width.bits())
            }
            _ => (def, 0),
        };
        let (dividend, factor, shift) = match self.high_product(product, width) {
            Some((dividend, factor)) => (dividend, factor.into(), shift),
            None => {
                let (dividend, factor) = self.halved_sum(product, width)?;
                (
                    dividend,
                    u128::from(factor) + (1 << width.bits()),
                    shift + 1,
                )
            }
        };
        Some((dividend, divisor(factor, width.bits() + shift, width)?))
    }

    /// `x` and `m`, if `def` is `x * m >> w`.
    fn high_product(&self, def: Def, width: Width) -> Option<(Var, u64)> {
        match def {
            Def::Binary(BinaryOp::MulHigh(Sign::Unsigned), x, factor) if self[x].width == width => {
                Some((x, self.constant(factor)?))
            }
            _ => None,
        }
    }

    /// `x` and `m`, if `def` is `h + (x - h) / 2` with `h = x * m >> w`. As `h <= x`, nothing
    /// wraps, and that is `x * (m + 2^w) >> (w + 1)`.
    fn halved_sum(&self, def: Def, width: Width) -> Option<(Var, u64)> {
        let Def::Binary(BinaryOp::ADD, a, b) = def else {
            return None;
        };
        [(a, b), (b, a)].into_iter().find_map(|(high, half)| {
            let (x, factor) = self.high_product(self[high].def, width)?;
            let Def::Binary(SHR, rest, one) = self[half].def else {
                return None;
            };
            let matches = self.constant(one) == Some(1)
                && self[rest].def == Def::Binary(BinaryOp::SUB, x, high);
            matches.then_some((x, factor))
        })
    }
}

/// The `d` for which `x * factor >> shift` is `x / d` for every `x` of the width.
///
/// With `factor * d = 2^shift + excess`, the product is `x / d + x * excess / (d * 2^shift)`. If
/// `x * excess < 2^shift`, the second part is below `1 / d`, and cannot reach the next integer.
fn divisor(factor: u128, shift: u32, width: Width) -> Option<u64> {
    let power = 1u128.checked_shl(shift).filter(|_| factor != 0)?;
    let divisor = u64::try_from(power.div_ceil(factor))
        .ok()
        .filter(|&d| d <= width.mask())?;
    let excess = factor.checked_mul(divisor.into())? - power;
    (excess.checked_mul(width.mask().into())? < power).then_some(divisor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_divisor_found_at_8_bits_is_right() {
        let mut found = 0;
        for (factor, shift) in (0..512).flat_map(|factor| (8..17).map(move |shift| (factor, shift)))
        {
            let Some(divisor) = divisor(factor, shift, Width::I8) else {
                continue;
            };
            found += 1;
            for x in 0..256 {
                assert_eq!(
                    (x * factor) >> shift,
                    x / u128::from(divisor),
                    "{x} * {factor} >> {shift}"
                );
            }
        }
        assert!(found > 255, "only {found} were found");
    }
}
