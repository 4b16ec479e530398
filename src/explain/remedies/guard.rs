//! A fact that might remove a check: as instructions, and in words.

use super::names::Names;
use crate::clif::values::after_definition;
use crate::domain::{Interval, Order, Sign, Width};
use crate::explain::wording::{number, relation};
use crate::{Hints, Remedy};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, TrapCode, Type, Value};

/// A hint that leaves a value hardly any freedom is no advice.
const MIN_FREEDOM: i128 = 2;
/// Nor is a bound that only negative or huge numbers meet. It must let in one of these.
const ORDINARY: Interval = Interval {
    low: MIN_FREEDOM,
    high: 1 << 24,
};

/// That `value` and `other` are in this order, tested just after `last` is defined.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    pub order: Order,
    pub value: Value,
    pub other: Comparand,
    pub last: Value,
}

#[derive(Clone, Copy)]
pub(super) enum Comparand {
    Value(Value),
    Number(i128),
}

impl Guard {
    pub fn nonzero(value: Value) -> Self {
        Self {
            order: Order {
                sign: Sign::Unsigned,
                ascends: false,
                gap: 0,
            },
            value,
            other: Comparand::Number(1),
            last: value,
        }
    }

    pub fn cc(self) -> IntCC {
        let cc = match (self.order.sign, self.order.gap) {
            (Sign::Unsigned, 0) => IntCC::UnsignedLessThanOrEqual,
            (Sign::Unsigned, _) => IntCC::UnsignedLessThan,
            (Sign::Signed, 0) => IntCC::SignedLessThanOrEqual,
            (Sign::Signed, _) => IntCC::SignedLessThan,
        };
        if self.order.ascends {
            cc
        } else {
            cc.swap_args()
        }
    }

    /// Puts the test into the function, and gives its first and its last instruction.
    pub fn insert(self, func: &mut Function) -> Option<(Inst, Inst)> {
        let mut cursor = after_definition(func, self.last)?;
        let ty = cursor.func.dfg.value_type(self.value);
        let width = Width::of(ty)?;
        let first = cursor.ins().nop();
        let other = match self.other {
            Comparand::Value(other) => other,
            Comparand::Number(number) => cursor.ins().iconst(ty, width.truncate(number) as i64),
        };
        let other_ty = cursor.func.dfg.value_type(other);
        let mut extend = |value, from: Type, to: Type| match self.order.sign {
            _ if from.bits() >= to.bits() => value,
            Sign::Unsigned => cursor.ins().uextend(to, value),
            Sign::Signed => cursor.ins().sextend(to, value),
        };
        let (a, b) = (
            extend(self.value, ty, other_ty),
            extend(other, other_ty, ty),
        );
        let holds = cursor.ins().icmp(self.cc(), a, b);
        Some((first, cursor.ins().trapz(holds, TrapCode::unwrap_user(1))))
    }

    pub fn remedy(self, func: &Function, names: &Names) -> Option<Remedy> {
        let (value, cc) = (names.of(self.value)?, self.cc());
        let (ty, mut hints) = (func.dfg.value_type(self.value), Hints::new());
        let condition = match self.other {
            Comparand::Value(other) => {
                let name = names.of(other)?;
                if func.dfg.value_type(other) == ty {
                    hints.relate_values(value, cc, name);
                }
                format!("{value} {} {name}", relation(cc))
            }
            Comparand::Number(1) if cc == IntCC::UnsignedGreaterThanOrEqual => {
                hints.value(value).nonzero();
                format!("{value} != 0")
            }
            Comparand::Number(end) => {
                let limits = Width::of(ty)?.limits(self.order.sign);
                let (low, high) = if self.order.ascends {
                    (limits.low, end)
                } else {
                    (end, limits.high)
                };
                match self.order.sign {
                    Sign::Unsigned => hints.value(value).unsigned(low as u64..=high as u64),
                    Sign::Signed => hints.value(value).signed(low as i64..=high as i64),
                };
                format!("{value} {} {}", relation(cc), number(end))
            }
        };
        let hint = hints.to_string().lines().next().map(str::to_owned);
        Some(Remedy { condition, hint })
    }
}

/// A constant bound on a value, whose number is still to be found.
pub(super) struct OpenBound {
    pub order: Order,
    pub value: Value,
    /// What the value may be at the check.
    pub possible: Interval,
    pub guess: i128,
}

impl OpenBound {
    /// The bound that says least and still helps. The search gallops out from the guess, which is
    /// seldom far off, and then bisects. It gives none if `helps` runs out of answers.
    pub fn weakest(&self, mut helps: impl FnMut(Guard) -> Option<bool>) -> Option<Guard> {
        let Interval { low, high } = self.possible;
        let (start, direction, to_ordinary) = if self.order.ascends {
            (low, 1, ORDINARY.low - low)
        } else {
            (high, -1, high - ORDINARY.high)
        };
        let leaving = |freedom: i128| Guard {
            order: self.order,
            value: self.value,
            other: Comparand::Number(start + direction * freedom),
            last: self.value,
        };
        let (mut good, mut bad) = (MIN_FREEDOM.max(to_ordinary), high - low);
        if good >= bad || !helps(leaving(good))? {
            return None;
        }
        let (mut next, mut stride) = ((self.guess - start) * direction, 1_i128);
        while bad - good > 1 {
            if next <= good || next >= bad {
                next = good.midpoint(bad);
            }
            if helps(leaving(next))? {
                good = next;
                next += stride;
            } else {
                bad = next;
                next -= stride;
            }
            stride = (stride * 4).min(high - low);
        }
        Some(leaving(good))
    }
}
