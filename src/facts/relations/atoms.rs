//! Atoms as forms, both for facts and for goals.

use super::{Form, Meaning};
use crate::essa::{Atom, Point, Var};
use crate::facts::domain::{Order, Sign};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::{SmallVec, smallvec};

/// Forms of which all, or at least one, must be `>= 0` for an atom to hold.
pub(super) struct Goals {
    pub forms: SmallVec<[Form; 2]>,
    pub needs_all: bool,
}

impl Meaning<'_> {
    /// `b - a`.
    pub fn gap(&mut self, a: Var, b: Var, sign: Sign, point: Point) -> Option<Form> {
        self.read(b, sign, point).minus(&self.read(a, sign, point))
    }

    /// A form that is `>= 0` exactly when `a` and `b` are in this order.
    pub fn ordering(&mut self, order: Order, a: Var, b: Var, point: Point) -> Option<Form> {
        let (low, high) = if order.ascends { (a, b) } else { (b, a) };
        self.gap(low, high, order.sign, point)?.offset(-order.gap)
    }

    /// The true result of the operation of which an atom on overflow speaks.
    pub fn unbounded(&mut self, atom: Atom, point: Point) -> Option<Form> {
        let (Atom::Fits(sign, _) | Atom::Overflows(sign, _)) = atom else {
            return None;
        };
        let (op, a, b) = self.essa.arithmetic(atom)?;
        let (a, b) = (self.read(a, sign, point), self.read(b, sign, point));
        self.apply(op, &a, &b)
    }

    /// How far a true result is above the least number that `result` can hold, and below the greatest.
    pub fn margins(&self, exact: &Form, result: Var, sign: Sign) -> Option<[Form; 2]> {
        let limits = self.essa.vars[result].width.limits(sign);
        Some([
            exact.clone().offset(-limits.low)?,
            exact.scaled(-1)?.offset(limits.high)?,
        ])
    }

    pub fn goals(&mut self, atom: Atom, point: Point) -> Option<Goals> {
        let (both, needs_all) = match atom {
            Atom::Compare(cc, a, b) => {
                if let Some(order) = Order::of(cc) {
                    return Some(Goals {
                        forms: smallvec![self.ordering(order, a, b, point)?],
                        needs_all: true,
                    });
                }
                let gap = self.gap(a, b, self.dictionary.readings.of_atom(atom), point)?;
                ([gap.scaled(-1)?, gap], cc == IntCC::Equal)
            }
            Atom::Fits(sign, result) | Atom::Overflows(sign, result) => {
                let exact = self.unbounded(atom, point)?;
                (
                    self.margins(&exact, result, sign)?,
                    matches!(atom, Atom::Fits(..)),
                )
            }
        };
        // The opposite of "both are at least 0" is that one is at most -1.
        let forms = both.into_iter().map(|form| {
            if needs_all {
                Some(form)
            } else {
                form.scaled(-1)?.offset(-1)
            }
        });
        Some(Goals {
            forms: forms.collect::<Option<_>>()?,
            needs_all,
        })
    }
}
