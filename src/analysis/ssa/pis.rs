//! Conditions, and the pis that they make.
//!
//! Each value that a condition mentions gets a pi. So do the operands that the condition says something of:
//!
//! ```text
//! v1 = uextend.i64 v0
//! v2 = iadd v1, 4
//! trapz (v2 < v3)         ; pis of v2 and v3; then one of v1, and one of v0
//! ```
//!
//! A pi records its *refinement*: what it knows beyond the value's *older* pi, or else its definition. Each
//! follows from the condition, and leaving one out is sound. A condition makes a bounded number of pis.

use super::{Atom, Def, Essa, Item, Literal, Test, ValueNumber, VnDistance};
use crate::clif::points::{Point, Scope};
use crate::domain::{Arithmetic, BinaryOp, Order, Sign};
use cranelift_codegen::entity::{entity_impl, packed_option::PackedOption};
use cranelift_codegen::ir::Inst;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

/// Through how many operations a condition on a result is carried back to operands.
const MAX_STEPS_BACK: usize = 3;
/// How many of a value's pis are searched for an earlier test, so that a question takes constant time.
const MAX_SCANNED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConditionId(u32);
entity_impl!(ConditionId, "condition");

#[derive(Clone, Copy)]
pub(crate) struct Condition {
    pub atom: Atom,
    /// What the atom says, if it is an ordering.
    pub distance: Option<VnDistance>,
    pub scope: Scope,
    /// The branch, trap or division that shows it.
    pub inst: Inst,
    pub source: ConditionSource,
    /// Whether it is a check against a length that only grows.
    pub checks_length: bool,
    /// The newest other condition that holds wherever this one does.
    enclosing: PackedOption<ConditionId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConditionSource {
    /// The other outcome is a trap.
    Check,
    /// The program goes on either way.
    Logic,
}

/// A condition without its atom.
#[derive(Clone, Copy)]
pub(super) struct ConditionOrigin {
    pub scope: Scope,
    pub inst: Inst,
    pub source: ConditionSource,
}

/// What a pi knows beyond the value's older pi.
#[derive(Clone, Copy)]
pub(crate) enum Refinement {
    /// It compares so with this value.
    Compare(IntCC, ValueNumber),
    /// It is the result of an operation that did not overflow.
    Fits(Sign),
    /// It is the left operand, and this the right one, of an operation that did not overflow.
    FitsWith(Sign, Arithmetic, ValueNumber),
    /// It is an operand of the value that this pi refines: the first, or either if they commute.
    OperandOf(Item),
    /// It is a parameter of the same join as this tag, which the condition tests.
    BesideTag(ValueNumber),
}

#[derive(Clone, Copy)]
pub(crate) struct Pi {
    pub vn: ValueNumber,
    pub refinement: Refinement,
    pub condition: ConditionId,
}

impl Essa {
    /// Records a condition, and makes its pis.
    pub(super) fn add_condition(
        &mut self,
        atom: Atom,
        ConditionOrigin {
            scope,
            inst,
            source,
        }: ConditionOrigin,
    ) {
        let distance = self.distance(atom);
        // A condition that an earlier one implies would only push the stronger one out of the few that are scanned.
        if let Some(distance) = distance {
            let newest = self.pis.open_at(distance.low, scope.start);
            if self.implying(distance, newest).is_some() {
                return;
            }
        }
        let checks_length = source == ConditionSource::Check
            && distance.is_some_and(|distance| self.length_within(distance.high).is_some());
        // The walk passes only scopes that have ended, and no later walk meets those. So all take linear time.
        let enclosing = (self.enclosing_chain(self.conditions.last().map(|(id, _)| id)))
            .find(|&id| self.conditions[id].scope.contains(scope.start))
            .into();
        let condition = self.conditions.push(Condition {
            enclosing,
            atom,
            distance,
            scope,
            inst,
            source,
            checks_length,
        });
        match (atom, self.arithmetic(atom)) {
            (Atom::Compare(cc, a, b), _) => self.add_pis(cc, a, b, condition),
            (Atom::Fits(sign, result), Some((op, a, b))) => {
                self.pi(result, Refinement::Fits(sign), condition);
                self.pi(a, Refinement::FitsWith(sign, op, b), condition);
                if op != Arithmetic::Sub {
                    self.pi(b, Refinement::FitsWith(sign, op, a), condition);
                }
            }
            _ => {}
        }
    }

    /// For an atom on overflow: the operation and its operands.
    pub fn arithmetic(&self, atom: Atom) -> Option<(Arithmetic, ValueNumber, ValueNumber)> {
        let (Atom::Fits(_, result) | Atom::Overflows(_, result)) = atom else {
            return None;
        };
        match self.numbering[result].def {
            Def::Binary(BinaryOp::Wrapping(op), a, b) => Some((op, a, b)),
            _ => None,
        }
    }

    /// What the newest few pis of a value say, newest first.
    pub fn refinements(&self, vn: ValueNumber, point: Point) -> impl Iterator<Item = &Pi> {
        self.pis
            .chain(self.pis.newest(vn, point))
            .take(MAX_SCANNED)
            .map(|pi| &self.pis[pi])
    }

    /// The same test, or a stronger one of the same two value numbers, that has been passed.
    pub fn earlier_test(&self, atom: Atom, point: Point) -> Option<ConditionId> {
        let (Atom::Compare(_, vn, _) | Atom::Fits(_, vn) | Atom::Overflows(_, vn)) = atom;
        let earlier = self
            .refinements(vn, point)
            .find(|pi| match (atom, pi.refinement) {
                (Atom::Compare(cc, _, b), Refinement::Compare(known, other)) => {
                    other == b && implies(known, cc)
                }
                (Atom::Fits(sign, _), Refinement::Fits(known)) => sign == known,
                _ => false,
            });
        earlier.map(|pi| pi.condition)
    }

    /// The arm that a `select` has picked, if its condition has been tested on the way to the point.
    pub fn picked_arm(&self, select: ValueNumber, point: Point) -> Option<ValueNumber> {
        let Def::Select(condition, then, otherwise) = self.numbering[select].def else {
            return None;
        };
        let Test::Atom(atom) = self.numbering.test(Literal::new(condition, true)) else {
            return None;
        };
        let arms = [(atom, then), (!atom, otherwise)];
        (arms.into_iter()).find_map(|(atom, arm)| self.earlier_test(atom, point).map(|_| arm))
    }

    /// Whether a test has shown that the operation which defines the value did not overflow.
    pub fn was_checked(&self, vn: ValueNumber, sign: Sign, point: Point) -> bool {
        self.refinements(vn, point)
            .any(|pi| matches!(pi.refinement, Refinement::Fits(each) if each == sign))
    }

    fn enclosing_chain(&self, newest: Option<ConditionId>) -> impl Iterator<Item = ConditionId> {
        std::iter::successors(newest, |&id| self.conditions[id].enclosing.expand())
    }

    /// The newest few conditions that hold at the point, newest first.
    pub(super) fn conditions_at(&self, point: Point) -> impl Iterator<Item = &Condition> {
        let all = self.conditions.values().as_slice();
        let newest = all
            .partition_point(|each| each.scope.start <= point)
            .checked_sub(1);
        self.enclosing_chain(newest.map(|index| ConditionId::from_u32(index as u32)))
            .take(MAX_SCANNED)
            .map(|id| &self.conditions[id])
            .filter(move |each| each.scope.contains(point))
    }

    /// The first condition that starts to hold at the point, which is that of an edge.
    pub fn condition_at(&self, point: Point) -> Option<&Condition> {
        let all = self.conditions.values().as_slice();
        all.get(all.partition_point(|each| each.scope.start < point))
            .filter(|first| first.scope.start == point)
    }

    /// The point just before the instruction that made a pi.
    pub fn before_pi(&self, pi: Item) -> Point {
        self.points
            .before(self.conditions[self.pis[pi].condition].inst)
    }

    fn add_pis(&mut self, cc: IntCC, a: ValueNumber, b: ValueNumber, condition: ConditionId) {
        self.add_tag_pis(condition);
        for (cc, vn, other) in [(cc, a, b), (cc.swap_args(), b, a)] {
            // A pi for each check would make the range of a length wait for those of all indices.
            let is_length =
                self.conditions[condition].checks_length && self.length_within(vn).is_some();
            if !is_length || self.numbering.constant(other).is_some() {
                self.pi(vn, Refinement::Compare(cc, other), condition);
            }
        }
    }

    /// Makes a pi of `vn`, and then of each operand from which a reversible operation made it.
    fn pi(&mut self, vn: ValueNumber, refinement: Refinement, condition: ConditionId) {
        self.pi_and_operands(vn, refinement, condition, MAX_STEPS_BACK);
    }

    fn pi_and_operands(
        &mut self,
        vn: ValueNumber,
        refinement: Refinement,
        condition: ConditionId,
        steps: usize,
    ) {
        if self.numbering.constant(vn).is_some() {
            return;
        }
        let pi = Pi {
            vn,
            refinement,
            condition,
        };
        let pi = self.pis.file(vn, self.conditions[condition].scope, pi);
        let Some(steps) = steps.checked_sub(1) else {
            return;
        };
        let (first, second) = match self.numbering[vn].def {
            Def::Unary(op, a) if op.is_reversible() => (a, None),
            // The operands of a boolean `bor` get conditions of their own.
            Def::Binary(op, a, b)
                if op.bounds_both_operands() && !self.numbering[vn].is_boolean =>
            {
                (a, Some(b))
            }
            Def::Binary(op, a, b) if op.is_reversible() && self.numbering.constant(b).is_some() => {
                (a, None)
            }
            _ => return,
        };
        for operand in [first].into_iter().chain(second) {
            self.pi_and_operands(operand, Refinement::OperandOf(pi), condition, steps);
        }
    }
}

/// Whether `a known b` implies `a wanted b`.
pub(in crate::analysis) fn implies(known: IntCC, wanted: IntCC) -> bool {
    match (Order::of(known), Order::of(wanted)) {
        (Some(known), Some(wanted)) => {
            known.sign == wanted.sign && known.ascends == wanted.ascends && known.gap >= wanted.gap
        }
        (Some(known), None) => known.gap > 0 && wanted == IntCC::NotEqual,
        (None, Some(wanted)) => wanted.gap == 0 && known == IntCC::Equal,
        (None, None) => known != wanted.complement(),
    }
}
