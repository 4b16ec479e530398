//! Picks the signedness in which a value that is not expanded becomes a term.
//!
//! ```text
//! v2 = icmp slt v0, v1        ; v0 and v1 become signed terms, and the test is v1 - v0 - 1 >= 0
//! ```
//!
//! Either choice is sound. A [`TermKind::Value`](super::TermKind::Value) names its signedness, its bounds
//! are taken in that one, and the value in the other one is the term with a wrap term added. The choice
//! that matches the program's tests needs fewer wrap terms, and so gives shorter proofs.
//!
//! Only [`own_sign`] bears on soundness: `definitions.rs` states an operation's constraints in it.
//!
//! One walk over the numbering, in linear time, finds all that flows into a signed use.

use crate::analysis::ssa::{Atom, Def, Essa, ValueNumber};
use crate::domain::{BinaryOp, Order, Sign, UnaryOp};
use cranelift_codegen::entity::EntitySet;

#[derive(Default)]
pub(super) struct Signedness {
    /// The values that flow into a signed comparison, extension or test for overflow.
    signed: EntitySet<ValueNumber>,
    pending: Vec<ValueNumber>,
}

impl Signedness {
    pub fn compute(&mut self, essa: &Essa) {
        self.signed.clear();
        for (_, data) in essa.numbering.iter() {
            let sign = match data.def {
                Def::Compare(cc, ..) => Order::of(cc).map(|order| order.sign),
                Def::Unary(UnaryOp::Extend(sign), _) | Def::Overflows(sign, _) => Some(sign),
                _ => None,
            };
            if sign == Some(Sign::Signed) {
                self.pending.extend(data.def.operands());
            }
        }
        while let Some(vn) = self.pending.pop() {
            if essa.numbering.constant(vn).is_some() || !self.signed.insert(vn) {
                continue;
            }
            match essa.numbering[vn].def {
                Def::Param(block, start) => self
                    .pending
                    .extend(&essa.numbering.args(start)[..essa.points.in_edges(block).len()]),
                Def::Binary(
                    BinaryOp::Wrapping(_)
                    | BinaryOp::Min(Sign::Signed)
                    | BinaryOp::Max(Sign::Signed),
                    a,
                    b,
                )
                | Def::Select(_, a, b) => self.pending.extend([a, b]),
                Def::Binary(BinaryOp::Shl | BinaryOp::Shr(Sign::Signed), a, _)
                | Def::Unary(UnaryOp::Neg | UnaryOp::Not | UnaryOp::Abs, a) => {
                    self.pending.push(a);
                }
                _ => {}
            }
        }
    }

    pub fn of(&self, essa: &Essa, vn: ValueNumber) -> Sign {
        match essa.numbering[vn].def {
            Def::Binary(op, ..) if let Some(sign) = own_sign(op) => sign,
            Def::Unary(UnaryOp::Abs, _) => Sign::Unsigned,
            _ if essa.growing_place(vn).is_some() => Sign::Unsigned,
            _ if self.signed.contains(vn) => Sign::Signed,
            _ => Sign::Unsigned,
        }
    }

    /// The signedness in which to take an `eq` or a `ne`.
    pub fn of_atom(&self, atom: Atom) -> Sign {
        match atom {
            Atom::Compare(_, a, b) if self.signed.contains(a) || self.signed.contains(b) => {
                Sign::Signed
            }
            _ => Sign::Unsigned,
        }
    }
}

/// The signedness in which the operands bound the result of an operation that is not linear.
pub(super) fn own_sign(op: BinaryOp) -> Option<Sign> {
    use BinaryOp::*;
    match op {
        Div(sign) | Rem(sign) | Min(sign) | Max(sign) | Shr(sign) => Some(sign),
        And | Or | Xor | MulHigh(Sign::Unsigned) => Some(Sign::Unsigned),
        _ => None,
    }
}
