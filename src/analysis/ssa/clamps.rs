//! Finds the clamp that the mid-end has taken out from under a narrower mask.
//!
//! A *clamp* is a mask that keeps 31 low bits or more, as front ends put on a length. The mid-end merges masks,
//! and then facts on the length are no longer about the value that is used:
//!
//! ```text
//! len = band v0, 0x7fff_ffff_ffff_ffff        len = band v0, 0x7fff_ffff_ffff_ffff
//! v1 = band len, 3                     =>     v1 = band v0, 3
//! v2 = ireduce.i32 len                        v2 = ireduce.i32 v0
//! ```
//!
//! A clamp *covers* an operation on its operand that reads only bits which it keeps. The operation then gives
//! the same for both. A clamp is lifted, so it is defined wherever its operand is. A look-up takes constant time.

use super::{Def, Essa, Numbering, ValueNumber};
use crate::domain::{BinaryOp, UnaryOp};

const LEAST_CLAMP: u64 = (1 << 31) - 1;

impl Numbering {
    /// Whether it is a constant with some low bits set, but not all, and no other.
    pub fn is_low_mask(&self, vn: ValueNumber) -> bool {
        self.constant(vn)
            .is_some_and(|mask| mask < self[vn].width.mask() && (mask + 1).is_power_of_two())
    }

    pub(super) fn is_clamp(&self, def: Def) -> bool {
        matches!(def, Def::Binary(BinaryOp::And, _, mask)
            if self.constant(mask) >= Some(LEAST_CLAMP) && self.is_low_mask(mask))
    }
}

impl Essa {
    /// The clamp that may stand for the operand of `vn`, which is a narrower mask or a reduction.
    pub fn clamp_covering(&self, vn: ValueNumber) -> Option<ValueNumber> {
        if self.clamps.is_empty() {
            return None;
        }
        let numbering = &self.numbering;
        let (operand, read) = match numbering[vn].def {
            Def::Binary(BinaryOp::And, a, mask) => (a, numbering.constant(mask)?),
            Def::Unary(UnaryOp::Reduce, a) => (a, numbering[vn].width.mask()),
            _ => return None,
        };
        let &(clamp, kept) = self.clamps.get(&operand)?;
        let is_defined = numbering[clamp].scope.contains(numbering[vn].scope.start);
        (clamp != vn && read & !kept == 0 && is_defined).then_some(clamp)
    }
}
