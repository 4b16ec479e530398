//! What the walk knows of each value from its definition alone.

use crate::domain::Width;
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::ir::{Opcode, Value};

/// An integer, read as unsigned, that is `base + offset` exactly and lies in `min..=max`.
///
/// With `v1 = uextend.i64 v0` and `v2 = iadd v1, 4`, the base of `v2` is `v0` and its offset is 4.
#[derive(Clone, Copy)]
pub(super) struct Affine {
    /// It only serves to tell values apart, and need not be defined where the integer is.
    pub base: Value,
    pub offset: i32,
    pub min: u64,
    /// It may exceed what the type can hold.
    pub max: u64,
}

impl Affine {
    pub fn opaque(value: Value) -> Self {
        Self::within(value, 0, u64::MAX)
    }

    pub fn within(base: Value, min: u64, max: u64) -> Self {
        Self {
            base,
            offset: 0,
            min,
            max,
        }
    }

    pub fn constant(self) -> Option<u64> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn at_width(self, width: Width) -> Self {
        Self {
            max: self.max.min(width.mask()),
            ..self
        }
    }

    /// `self + amount`, unless that may wrap.
    pub fn plus(self, amount: i128, width: Width) -> Option<Self> {
        let [min, max] = [self.min, self.max].map(|end| u64::try_from(i128::from(end) + amount));
        Some(Self {
            base: self.base,
            offset: (i128::from(self.offset) + amount).try_into().ok()?,
            min: min.ok()?,
            max: max.ok().filter(|&max| max <= width.mask())?,
        })
    }

    /// The `result` of an operation on `a` and `b`, if anything is known of it. No target computes
    /// any of these with a branch.
    #[inline]
    pub fn binary(opcode: Opcode, result: Value, a: Self, b: Self, width: Width) -> Option<Self> {
        // The amount of a shift may have another type.
        let constant = b.constant();
        let (a, b) = (a.at_width(width), b.at_width(width));
        let signed = |pattern| i128::from(width.to_signed(pattern));
        let amount = |pattern: u64| pattern % u64::from(width.bits());
        let (min, max) = match (opcode, constant) {
            (Opcode::Iadd, Some(pattern)) => return a.plus(signed(pattern), width),
            (Opcode::Isub, Some(pattern)) => return a.plus(-signed(pattern), width),
            (Opcode::Iadd, None) => (a.min.checked_add(b.min)?, a.max.checked_add(b.max)?),
            (Opcode::Imul, _) => (a.min.checked_mul(b.min)?, a.max.checked_mul(b.max)?),
            (Opcode::Band, _) => (0, a.max.min(b.max)),
            // No bit is set above the highest of either operand.
            (Opcode::Bor | Opcode::Bxor, _) => {
                (0, u64::MAX.unbounded_shr((a.max | b.max).leading_zeros()))
            }
            (Opcode::Ushr, Some(by)) => (a.min >> amount(by), a.max >> amount(by)),
            (Opcode::Ishl, Some(by)) => (0, a.max.checked_mul(1 << amount(by))?),
            _ => return None,
        };
        (max <= width.mask()).then_some(Self::within(result, min, max))
    }
}

/// Properties that a result has if any operand has them.
#[derive(Clone, Copy, Default)]
pub(super) struct Taint(u8);

impl Taint {
    /// The walk has replaced it by what Cranelift does not know.
    pub const REPLACED: Self = Self(1);
    /// The walk has replaced it in a way that Cranelift alone may or may not have.
    pub const MERGED: Self = Self(8);
    /// It comes from a load or a trapping operation that stays in its place.
    pub const HELD: Self = Self(2);
    /// Its [`Affine`] rests on a trap, or on a hint that may be false while a branch is mispredicted.
    pub const CONDITIONAL: Self = Self(4);

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl std::ops::BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct ValueInfo {
    /// The value that its users get. None until its definition has been walked.
    pub real: PackedOption<Value>,
    /// The same for all values that must be equal. It differs from `real` only for a constant.
    pub number: Value,
    pub affine: Affine,
    pub taint: Taint,
    pub uses: u32,
    /// For a load from a place that is stable or only grows: the first load from there.
    pub place: PackedOption<Value>,
    /// How many such loads the walk had come to, with this one.
    pub loaded: u32,
    pub newest_fact: PackedOption<super::facts::FactId>,
}

impl ValueInfo {
    pub fn of(value: Value, affine: Affine, taint: Taint) -> Self {
        Self {
            real: value.into(),
            number: value,
            affine,
            taint,
            uses: 0,
            place: None.into(),
            loaded: 0,
            newest_fact: None.into(),
        }
    }
}

impl Default for ValueInfo {
    fn default() -> Self {
        let any = Value::from_u32(0);
        Self {
            real: None.into(),
            ..Self::of(any, Affine::opaque(any), Taint::default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_its_base_plus_its_offset_and_within_its_bounds() {
        use Opcode::*;
        let (width, [x, y, result]) = (Width::new(4), [0, 1, 2].map(Value::from_u32));
        let all = |base| {
            (0..16).flat_map(move |min| (min..16).map(move |max| Affine::within(base, min, max)))
        };
        let mut known = 0;
        for opcode in [Iadd, Isub, Imul, Band, Ushr, Ishl] {
            for (a, b) in all(x).flat_map(|a| all(y).map(move |b| (a, b))) {
                let Some(found) = Affine::binary(opcode, result, a, b, width) else {
                    continue;
                };
                known += 1;
                for (i, j) in (a.min..=a.max).flat_map(|i| (b.min..=b.max).map(move |j| (i, j))) {
                    let truth = 15
                        & match opcode {
                            Iadd => i + j,
                            Isub => i.wrapping_sub(j),
                            Imul => i * j,
                            Band => i & j,
                            Ushr => i >> (j % 4),
                            _ => i << (j % 4),
                        };
                    assert!((found.min..=found.max).contains(&truth), "{i} {opcode} {j}");
                    let base = if found.base == x { i } else { truth };
                    assert_eq!(base.checked_add_signed(found.offset.into()), Some(truth));
                }
            }
        }
        assert!(known > 20_000, "only {known} results were known");
    }
}
