//! Picks the reading in which a var that is not expanded becomes a term. Either would be sound;
//! the one that the program tests needs fewer wrap terms.

use crate::essa::{Atom, Def, Essa, Var};
use crate::facts::domain::{BinaryOp, Order, Sign, UnaryOp};
use cranelift_codegen::entity::EntitySet;

#[derive(Default)]
pub(super) struct Readings {
    /// All that flows into a signed use.
    signed: EntitySet<Var>,
    pending: Vec<Var>,
}

impl Readings {
    pub fn compute(&mut self, essa: &Essa) {
        self.signed.clear();
        for (_, data) in essa.vars.iter() {
            let sign = match data.def {
                Def::Compare(cc, ..) => Order::of(cc).map(|order| order.sign),
                Def::Unary(UnaryOp::Extend(sign), _) | Def::Overflows(sign, _) => Some(sign),
                _ => None,
            };
            if sign == Some(Sign::Signed) {
                self.pending.extend(data.def.operands());
            }
        }
        while let Some(var) = self.pending.pop() {
            if essa.vars.constant(var).is_some() || !self.signed.insert(var) {
                continue;
            }
            match essa.vars[var].def {
                Def::Param(block, start) => self
                    .pending
                    .extend(&essa.vars.args(start)[..essa.flow.entries(block).len()]),
                Def::Binary(
                    BinaryOp::Wrapping(_)
                    | BinaryOp::Min(Sign::Signed)
                    | BinaryOp::Max(Sign::Signed),
                    a,
                    b,
                )
                | Def::Select(_, a, b) => self.pending.extend([a, b]),
                Def::Binary(BinaryOp::Shl | BinaryOp::Shr(Sign::Signed), a, _)
                | Def::Unary(UnaryOp::Neg | UnaryOp::Not, a) => {
                    self.pending.push(a);
                }
                _ => {}
            }
        }
    }

    pub fn of(&self, essa: &Essa, var: Var) -> Sign {
        use BinaryOp::*;
        match essa.vars[var].def {
            Def::Binary(Div(sign) | Rem(sign) | Min(sign) | Max(sign) | Shr(sign), ..) => sign,
            Def::Binary(And | Or | Xor, ..) => Sign::Unsigned,
            _ if essa.growing_place(var).is_some() => Sign::Unsigned,
            _ if self.signed.contains(var) => Sign::Signed,
            _ => Sign::Unsigned,
        }
    }

    /// The reading in which to take an `eq` or a `ne`.
    pub fn of_atom(&self, atom: Atom) -> Sign {
        match atom {
            Atom::Compare(_, a, b) if self.signed.contains(a) || self.signed.contains(b) => {
                Sign::Signed
            }
            _ => Sign::Unsigned,
        }
    }
}
