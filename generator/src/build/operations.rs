//! Operations of every kind, each with a claim on its result.

use super::claims::{Claim, Relation};
use super::terms::Term;
use super::{Builder, TYPES};
use crate::case::Interval;
use cranelift_codegen::ir::types::{F64, I8, I32, I64, I128};
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, Value,
};

impl Builder<'_, '_> {
    /// Any operation, with a claim on its result that is often true.
    pub fn compute(&mut self) {
        use Opcode::*;
        let a = self.claimed_term();
        let (ty, b) = (a.ty(), self.partner(a));
        let (result, bound) = match self.tape.below(20) {
            0..3 => {
                let opcode = self
                    .tape
                    .pick(&[Iadd, Isub, Imul, Iadd, Isub, Bor, Bxor, Umax, Smax]);
                (self.binary(opcode, a, b), a)
            }
            3..6 => {
                let opcode = self.tape.pick(&[Band, Band, Umin, Smin, Urem, Srem]);
                (self.binary(opcode, a, b), b)
            }
            6 | 7 => {
                let opcode = self
                    .tape
                    .pick(&[Ushr, Sshr, Udiv, Sdiv, Ishl, Imul, Urem, Srem]);
                let amount = self.small() + self.tape.pick(&[0, 0, 0, ty.bits().into()]);
                (self.with_constant(opcode, a, amount), a)
            }
            8 => {
                let opcode = self
                    .tape
                    .pick(&[Ushr, Sshr, Ishl, Rotl, Rotr, Udiv, Sdiv, Umulhi, Smulhi]);
                (self.binary(opcode, a, b), a)
            }
            9 | 12 => (self.unary(a), Term::Constant(ty, ty.bits().into())),
            16..20 => {
                let result = self.low_bits_of_wide(a);
                (
                    result,
                    Term::Constant(result.ty(), self.number(result.ty())),
                )
            }
            13..16 => (self.rounded(a), a),
            10 => {
                let (to, signed) = (self.tape.pick(&TYPES), self.tape.one_in(2));
                let limit = Term::Constant(to, Interval::full(ty, signed).max);
                (self.cast(a, to, signed), limit)
            }
            _ => (self.rare_operation(a, b), b),
        };
        let bound = match self.tape.below(8) {
            0..5 => bound,
            5 if result.ty() == ty => self.tape.pick(&[a, b]),
            _ => Term::Constant(result.ty(), self.number(result.ty())),
        };
        let relation = self
            .tape
            .pick(&[Relation::AtMost, Relation::AtMost, Relation::Below]);
        let claim = Claim::new(result, relation, bound, self.signedness(self.signed));
        let claim = if self.tape.one_in(4) {
            claim.negated()
        } else {
            claim
        };
        self.claims.push(claim);
        match self.tape.below(4) {
            0 => {}
            1 => {
                let value = self.read(result);
                self.observe(value);
            }
            _ => self.check_that(claim),
        }
    }

    /// Extends a term, computes with it, and uses as many bits as it had, or nearly as many.
    fn low_bits_of_wide(&mut self, term: Term) -> Term {
        use Opcode::*;
        let narrow = match term.ty() {
            I64 => self.tape.pick(&[I8, I32]),
            ty => ty,
        };
        let signed = self.tape.one_in(2);
        let wide = self.tape.pick(&[I64, narrow.double_width().unwrap_or(I64)]);
        let value = self.read(term);
        let value = self.convert(value, narrow, signed);
        let mut value = self.convert(value, wide, signed);
        for _ in 0..self.tape.below(4) {
            let opcode = self
                .tape
                .pick(&[Iadd, Isub, Imul, Band, Bor, Bxor, Ishl, Ishl, Ushr]);
            let other = match opcode {
                Ishl | Ushr => Term::Constant(wide, self.small() * self.tape.pick(&[1, 1, 4])),
                _ => self.operand(wide),
            };
            let other = self.read(other);
            let (inst, dfg) = self.code.ins().Binary(opcode, wide, value, other);
            value = dfg.first_result(inst);
        }
        let other = self.term(wide);
        let other = self.read(other);
        let result = match self.tape.below(4) {
            0 => self.code.ins().rotl(other, value),
            1 => {
                let bits = narrow.bits() + self.tape.pick(&[0, 0, 1]);
                let mask = self.constant(wide, (1 << bits) - 2);
                self.code.ins().band(value, mask)
            }
            2 => {
                let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
                let slot = self.code.create_sized_stack_slot(slot);
                let (address, flags) = (
                    self.code.ins().stack_addr(I64, slot, 0),
                    MemFlagsData::trusted(),
                );
                self.code.ins().store(flags, other, address, 0);
                match self.tape.pick(&[8, narrow.bits(), wide.bits() / 2]) {
                    8 => self.code.ins().istore8(flags, value, address, 0),
                    16 => self.code.ins().istore16(flags, value, address, 0),
                    _ => self.code.ins().istore32(flags, value, address, 0),
                };
                self.code.ins().load(wide, flags, address, 0)
            }
            _ => {
                let to = self
                    .tape
                    .pick(&[narrow, I8, wide.half_width().unwrap_or(I8)]);
                self.convert(value, to, signed)
            }
        };
        self.observe(result);
        self.keep(result)
    }

    fn unary(&mut self, term: Term) -> Term {
        use Opcode::*;
        let opcode = match self.tape.pick(&[
            Ineg, Bnot, Iabs, Clz, Ctz, Cls, Popcnt, Bitrev, Bswap, Bmask,
        ]) {
            Bswap if term.ty() == I8 => Bitrev,
            opcode => opcode,
        };
        let value = self.read(term);
        let (inst, dfg) = self.code.ins().Unary(opcode, term.ty(), value);
        let result = dfg.first_result(inst);
        self.keep(result)
    }

    fn rare_operation(&mut self, a: Term, b: Term) -> Term {
        let (ty, third) = (a.ty(), self.operand(a.ty()));
        let [a, b, third] = [a, b, third].map(|term| self.read(term));
        let result = match self.tape.below(5) {
            0 => self.code.ins().bitselect(third, a, b),
            1 => {
                let claim = self.consequence();
                let holds = self.boolean(claim);
                self.convert(holds, ty, false)
            }
            2 => {
                let wide = self.convert(a, I64, true);
                let float = self.code.ins().fcvt_from_sint(F64, wide);
                let back = self.code.ins().fcvt_to_uint_sat(I32, float);
                self.convert(back, ty, false)
            }
            3 => {
                let vector = ty.by(128 / ty.bits()).expect("it is a lane type");
                let [a, b] = [a, b].map(|value| self.code.ins().splat(vector, value));
                let sum = self.code.ins().iadd(a, b);
                self.code.ins().extractlane(sum, 1)
            }
            _ => {
                let signed = self.tape.one_in(2);
                let [a, b] = [a, b].map(|value| self.convert(value, I128, signed));
                let product = self.code.ins().imul(a, b);
                let halves: [Value; 2] = self.code.ins().isplit(product).into();
                let half = self.tape.pick(&halves);
                self.convert(half, ty, signed)
            }
        };
        self.keep(result)
    }

    /// A division by a constant as a compiler writes it, with a factor that may be a little off.
    fn hidden_division(&mut self, dividend: Term) -> Term {
        use Opcode::*;
        let (ty, divisor) = (dividend.ty(), self.tape.pick(&[3_i128, 5, 6, 7, 10, 19]));
        let (shift, is_long) = (divisor.ilog2(), self.tape.one_in(3));
        // A long factor has one bit more than the type, which the halved sum makes up for.
        let factor = (1 << (ty.bits() + shift + u32::from(is_long))) / divisor;
        let factor = factor + self.tape.pick(&[1, 1, 1, 0, 2]);
        let mut high = self.with_constant(Umulhi, dividend, factor);
        if is_long {
            let rest = self.binary(Isub, dividend, high);
            let half = self.with_constant(Ushr, rest, 1);
            high = self.binary(Iadd, high, half);
        }
        let quotient = self.with_constant(Ushr, high, shift.into());
        let multiple = self.with_constant(Imul, quotient, divisor);
        let remainder = self.binary(Isub, dividend, multiple);
        self.claims.push(Claim::new(
            remainder,
            Relation::Below,
            Term::Constant(ty, divisor),
            false,
        ));
        multiple
    }

    /// A multiple of something, at or just below `term`; or at or just above it.
    pub fn rounded(&mut self, term: Term) -> Term {
        use Opcode::*;
        let bits = self.tape.pick(&[1, 2, 2, 3, 4]);
        let size = 1 << bits;
        let ahead = self.tape.pick(&[0, 0, 0, size - 1]);
        let term = self.plus(term, ahead);
        match self.tape.below(6) {
            0 | 1 => {
                let missing = self
                    .tape
                    .pick(&[0, 0, 0, 1 << (term.ty().bits() - 1), 2 * size]);
                self.with_constant(Band, term, -size & !missing)
            }
            2 => {
                let opcode = self.tape.pick(&[Ushr, Sshr]);
                let quotient = self.with_constant(opcode, term, bits);
                self.with_constant(Ishl, quotient, bits)
            }
            3 => {
                let (opcode, by) =
                    self.tape
                        .pick(&[(Band, size - 1), (Urem, size + 1), (Srem, size)]);
                let remainder = self.with_constant(opcode, term, by);
                self.binary(Isub, term, remainder)
            }
            4 => {
                let (opcode, divisor) = (self.tape.pick(&[Udiv, Sdiv]), self.partner(term));
                let quotient = self.binary(opcode, term, divisor);
                self.binary(Imul, quotient, divisor)
            }
            _ => self.hidden_division(term),
        }
    }
}
