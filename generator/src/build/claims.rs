//! What seems to hold, what seems to follow from it, and the ways to write it as a condition.

use super::terms::Term;
use super::{Builder, TYPES};
use crate::case::Interval;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Below,
    AtMost,
    Equal,
    Unequal,
}

/// A comparison of two terms of one type. It need not be true.
#[derive(Clone, Copy)]
pub struct Claim {
    pub left: Term,
    pub relation: Relation,
    pub right: Term,
    pub signed: bool,
}

impl Claim {
    pub fn new(left: Term, relation: Relation, right: Term, signed: bool) -> Self {
        Self {
            left,
            relation,
            right,
            signed,
        }
    }

    pub fn negated(self) -> Self {
        let relation = match self.relation {
            Relation::Below => Relation::AtMost,
            Relation::AtMost => Relation::Below,
            Relation::Equal => Relation::Unequal,
            Relation::Unequal => Relation::Equal,
        };
        Self::new(self.right, relation, self.left, self.signed)
    }

    pub fn of(self, left: Term, right: Term) -> Self {
        Self {
            left,
            right,
            ..self
        }
    }

    pub fn by(self, relation: Relation) -> Self {
        Self { relation, ..self }
    }

    pub fn code(self) -> IntCC {
        match (self.relation, self.signed) {
            (Relation::Below, false) => IntCC::UnsignedLessThan,
            (Relation::Below, true) => IntCC::SignedLessThan,
            (Relation::AtMost, false) => IntCC::UnsignedLessThanOrEqual,
            (Relation::AtMost, true) => IntCC::SignedLessThanOrEqual,
            (Relation::Equal, _) => IntCC::Equal,
            (Relation::Unequal, _) => IntCC::NotEqual,
        }
    }
}

impl Builder<'_, '_> {
    pub fn claim_within(&mut self, term: Term, interval: Interval) {
        let [min, max] = [interval.min, interval.max].map(|end| Term::Constant(term.ty(), end));
        let full = Interval::full(interval.ty, interval.signed);
        let claim = Claim::new(min, Relation::AtMost, term, interval.signed);
        self.claims
            .extend((interval.min > full.min).then_some(claim));
        self.claims
            .extend((interval.max < full.max).then_some(claim.of(term, max)));
    }

    /// A term that is not a constant, mostly one of which something is claimed.
    pub fn claimed_term(&mut self) -> Term {
        let claim = self.tape.recent(&self.claims);
        let sides = claim
            .into_iter()
            .flat_map(|claim| [claim.left, claim.right]);
        let sides = Vec::from_iter(sides.filter(|term| !matches!(term, Term::Constant(..))));
        match sides.is_empty() || self.tape.one_in(4) {
            true => self.any_term(),
            false => self.tape.pick(&sides),
        }
    }

    /// Something new to test. It often shares a term with an earlier claim, to make a chain.
    pub fn premise(&mut self) -> Claim {
        use Relation::*;
        let mut term = self.claimed_term();
        let mut other = self.partner(term);
        match self.tape.below(12) {
            0..8 => {}
            8 => other = Term::Constant(term.ty(), 0),
            9 => term = self.nudge(term, 1),
            10 => other = self.nudge(other, -1),
            _ => {
                let (opcode, third) = (
                    self.tape.pick(&[Opcode::Iadd, Opcode::Isub]),
                    self.term(term.ty()),
                );
                term = self.binary(opcode, term, third);
            }
        }
        let relation = self
            .tape
            .weighted(&[(8, Below), (5, AtMost), (2, Unequal), (1, Equal)]);
        let claim = Claim::new(term, relation, other, self.signedness(self.signed));
        match self.tape.one_in(3) {
            true => claim.of(other, term),
            false => claim,
        }
    }

    pub fn some_claim(&mut self) -> Claim {
        self.tape
            .recent(&self.claims)
            .unwrap_or_else(|| self.premise())
    }

    /// Something that follows from the claims, or nearly does.
    pub fn consequence(&mut self) -> Claim {
        let claim = self.some_claim();
        let steps = self.tape.pick(&[0, 1, 1, 1, 1, 2, 2, 3]);
        (0..steps).fold(claim, |claim, _| self.infer(claim))
    }

    /// `term`, moved a little, mostly in `direction`.
    fn nudge(&mut self, term: Term, direction: i128) -> Term {
        let offset = self.small()
            * self
                .tape
                .pick(&[direction, direction, direction, -direction]);
        self.plus(term, offset)
    }

    pub fn infer(&mut self, claim: Claim) -> Claim {
        use {Opcode::*, Relation::*};
        let Claim {
            left,
            right,
            signed,
            ..
        } = claim;
        let zero = Term::Constant(left.ty(), 0);
        match self.tape.below(31) {
            0 | 1 => claim.by(self.tape.pick(&[AtMost, AtMost, Below, Unequal])),
            2 => claim.of(self.plus(left, 1), right).by(AtMost),
            3 => claim.of(left, self.plus(right, -1)).by(AtMost),
            4 => claim.of(self.nudge(left, -1), right),
            5 => claim.of(left, self.nudge(right, 1)),
            6 => {
                let offset = self.small() * self.tape.pick(&[1, -1]);
                claim.of(self.plus(left, offset), self.plus(right, offset))
            }
            7..11 => self.chain(claim),
            11 => Claim {
                signed: !signed,
                ..claim
            },
            12 | 13 => {
                let (to, extension) = (self.tape.pick(&TYPES), self.signedness(signed));
                let [left, right] = [left, right].map(|side| self.cast(side, to, extension));
                Claim::new(left, claim.relation, right, self.signedness(signed))
            }
            14 | 15 => {
                let (opcode, amount) = (
                    self.tape.pick(&[Imul, Ishl, Ushr, Sshr, Udiv]),
                    self.small(),
                );
                let [left, right] =
                    [left, right].map(|side| self.with_constant(opcode, side, amount));
                let slack = self.tape.pick(&[0, 0, amount - 1, amount]);
                claim.of(self.plus(left, slack), right)
            }
            16 => {
                let opcode = self.tape.pick(&[Ushr, Sshr, Udiv, Sdiv, Urem, Srem, Band]);
                let amount = self.small();
                claim.of(self.with_constant(opcode, left, amount), right)
            }
            17 => {
                let (opcode, other) = (
                    self.tape.pick(&[Umin, Smin, Band, Isub]),
                    self.partner(left),
                );
                claim.of(self.binary(opcode, left, other), right)
            }
            18 => {
                let distance = self.binary(Isub, right, left);
                match self.tape.one_in(2) {
                    false => claim.of(zero, distance),
                    true => claim.of(self.plus(distance, -1), right),
                }
            }
            19 => claim.of(self.midpoint(claim), right),
            20 => {
                let other = self.some_claim();
                let [a, b] =
                    [other.left, other.right].map(|side| self.cast(side, left.ty(), signed));
                claim.of(self.binary(Iadd, left, a), self.binary(Iadd, right, b))
            }
            21 => claim.of(self.rounded(left), right),
            22 => {
                let (opcode, all) = self.tape.pick(&[(Bxor, -1), (Imul, -1)]);
                claim.of(
                    self.with_constant(opcode, right, all),
                    self.with_constant(opcode, left, all),
                )
            }
            // An element of a matrix.
            23 | 24 => {
                let column = self.some_claim();
                let [x, width] =
                    [column.left, column.right].map(|side| self.cast(side, left.ty(), signed));
                let [row, size] = [left, right].map(|side| self.binary(Imul, side, width));
                claim.of(self.binary(Iadd, row, x), size)
            }
            // An `or` that adds, unless a bit is in both operands.
            25 => {
                let [row, size] = [left, right].map(|side| self.with_constant(Ishl, side, 2));
                let (opcode, low) = (
                    self.tape.pick(&[Bor, Bxor]),
                    self.tape.pick(&[1, 3, 3, 4, 7]),
                );
                claim.of(self.with_constant(opcode, row, low), size)
            }
            26 => {
                let (opcode, other) = (
                    self.tape.pick(&[Iadd, Isub, Imul, Udiv, Umax, Bor]),
                    self.partner(left),
                );
                claim.of(
                    self.binary(opcode, left, other),
                    self.binary(opcode, right, other),
                )
            }
            _ => self.rearrange(claim),
        }
    }

    /// From `a < b` and `b < c`, `a < c`.
    fn chain(&mut self, claim: Claim) -> Claim {
        let links = self.claims.iter().filter_map(|other| match other {
            _ if other.left == claim.right => Some(claim.of(claim.left, other.right)),
            _ if other.right == claim.left => Some(claim.of(other.left, claim.right)),
            _ => None,
        });
        let links = Vec::from_iter(links);
        self.tape
            .recent(&links)
            .unwrap_or(claim.by(Relation::AtMost))
    }

    /// From `a + b < c`, `a < c - b` or `a < c`. From `a < c - b`, `a + b < c` or `a < c`.
    fn rearrange(&mut self, claim: Claim) -> Claim {
        let drops = self.tape.one_in(2);
        if let Some([a, b]) = self.operands(claim.left, Opcode::Iadd) {
            let right = if drops {
                claim.right
            } else {
                self.binary(Opcode::Isub, claim.right, b)
            };
            claim.of(a, right)
        } else if let Some([c, b]) = self.operands(claim.right, Opcode::Isub) {
            let left = if drops {
                claim.left
            } else {
                self.binary(Opcode::Iadd, claim.left, b)
            };
            claim.of(left, c)
        } else {
            self.chain(claim)
        }
    }

    fn operands(&mut self, term: Term, wanted: Opcode) -> Option<[Term; 2]> {
        let Term::Value(_, value) = term else {
            return None;
        };
        let dfg = &self.code.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::Binary { opcode, args } if opcode == wanted => {
                Some(args.map(|arg| self.keep(arg)))
            }
            _ => None,
        }
    }

    /// Halfway between the two sides, in the right way or in the one that overflows.
    pub fn midpoint(&mut self, claim: Claim) -> Term {
        use Opcode::*;
        let (halve, amount) = self
            .tape
            .pick(&[(Ushr, 1), (Udiv, 2), (Sshr, 1), (Sdiv, 2)]);
        if self.tape.one_in(3) {
            let sum = self.binary(Iadd, claim.left, claim.right);
            return self.with_constant(halve, sum, amount);
        }
        let distance = self.binary(Isub, claim.right, claim.left);
        let half = self.with_constant(halve, distance, amount);
        self.binary(Iadd, claim.left, half)
    }

    /// 1 if `claim` holds, and 0 if not.
    pub fn boolean(&mut self, claim: Claim) -> Value {
        let (left, right) = (self.read(claim.left), self.read(claim.right));
        let (code, ins) = (claim.code(), self.code.ins());
        let opposite = match self.tape.below(12) {
            0..6 => return ins.icmp(code, left, right),
            6..10 => return ins.icmp(code.swap_args(), right, left),
            _ => ins.icmp(code.complement(), left, right),
        };
        let [zero, one] = [0, 1].map(|number| self.constant(I8, number));
        match self.tape.below(5) {
            0 => self.code.ins().icmp(IntCC::Equal, opposite, zero),
            1 => self.code.ins().bxor(opposite, one),
            2 => self.code.ins().icmp(IntCC::NotEqual, opposite, one),
            3 => self.code.ins().select(opposite, zero, one),
            _ => {
                let inverted = self.code.ins().bnot(opposite);
                self.code.ins().band(inverted, one)
            }
        }
    }

    /// A value that is nonzero exactly if `claim` holds.
    pub fn exactly(&mut self, claim: Claim) -> Value {
        match (claim.relation, claim.left, claim.right) {
            (Relation::Unequal, Term::Constant(_, 0), term)
            | (Relation::Unequal, term, Term::Constant(_, 0)) => return self.read(term),
            _ => {}
        }
        let (holds, ty) = (self.boolean(claim), self.tape.pick(&TYPES));
        match self.tape.below(16) {
            0..13 => holds,
            13 | 14 => self.convert(holds, ty, false),
            _ => self.code.ins().bmask(ty, holds),
        }
    }

    /// Mostly [`Self::exactly`]; otherwise `claim` is mixed with something else.
    pub fn condition(&mut self, claim: Claim) -> Value {
        if !self.tape.one_in(8) {
            return self.exactly(claim);
        }
        let holds = self.boolean(claim);
        let other = match self.tape.below(6) {
            0..2 => self.consequence(),
            2..5 => self.premise(),
            // Not a boolean: its low bit and its being nonzero are different things.
            _ => {
                let term = self.operand(I8);
                let value = self.read(term);
                let (mixed, one) = (self.mix(holds, value), self.constant(I8, 1));
                return match self.tape.below(4) {
                    0 | 1 => mixed,
                    2 => self.code.ins().bxor(mixed, one),
                    _ => self.code.ins().icmp(IntCC::Equal, mixed, one),
                };
            }
        };
        self.claims.push(other);
        let other = self.boolean(other);
        self.mix(holds, other)
    }

    fn mix(&mut self, a: Value, b: Value) -> Value {
        match self.tape.below(8) {
            0..4 => self.code.ins().band(a, b),
            4..6 => self.code.ins().bor(a, b),
            6 => self.code.ins().bxor(a, b),
            _ => {
                let not_b = self.code.ins().bnot(b);
                self.code.ins().band(a, not_b)
            }
        }
    }
}
