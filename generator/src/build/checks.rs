//! Checks, in each shape that embedders emit.

use super::Builder;
use super::claims::{Claim, Relation};
use super::terms::Term;
use crate::case::Interval;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Opcode, TrapCode, Value};

/// A value, and what it is when its check passes.
#[derive(Clone, Copy)]
pub enum Passes {
    IfNonzero(Value),
    IfZero(Value),
}

impl Passes {
    /// The value, and the two choices in the order in which `brif` and `select` take them.
    pub fn order<T>(self, passed: T, failed: T) -> (Value, T, T) {
        match self {
            Self::IfNonzero(value) => (value, passed, failed),
            Self::IfZero(value) => (value, failed, passed),
        }
    }
}

impl Builder<'_, '_> {
    pub fn check(&mut self) {
        let claim = self.consequence();
        self.check_that(claim);
    }

    pub fn check_that(&mut self, claim: Claim) {
        let passes = self.test(claim);
        self.act_on(passes);
        if self.tape.one_in(2) {
            self.claims.push(claim);
        }
    }

    /// A check of something new, which the code after it may rely on.
    pub fn guard(&mut self) {
        let claim = self.premise();
        self.require(claim);
    }

    pub fn require(&mut self, claim: Claim) {
        let passes = self.test(claim);
        self.stop_unless(passes);
        self.claims.push(claim);
    }

    pub fn test(&mut self, claim: Claim) -> Passes {
        match self.tape.one_in(2) {
            false => Passes::IfNonzero(self.condition(claim)),
            true => Passes::IfZero(self.condition(claim.negated())),
        }
    }

    /// Half of all checks do not end the call, so that the code after one that fails is run too.
    fn act_on(&mut self, passes: Passes) {
        match self.tape.below(10) {
            0..5 => self.stop_unless(passes),
            5 | 6 => {
                let [slow, join] = self.blocks();
                self.branch(passes, join, slow);
                self.resume(slow);
                self.mark();
                self.code.ins().jump(join, &[]);
                self.resume(join);
            }
            shape => {
                let passed = self.any_term();
                let failed = self.partner(passed);
                let (test, a, b) = passes.order(self.read(passed), self.read(failed));
                let chosen = match shape {
                    9 => self.code.ins().select_spectre_guard(test, a, b),
                    _ => self.code.ins().select(test, a, b),
                };
                self.keep(chosen);
                self.observe(chosen);
            }
        }
    }

    pub fn stop_unless(&mut self, passes: Passes) {
        let (code, shape) = (self.trap_code(), self.tape.below(9));
        match (shape, passes) {
            (0..4, Passes::IfNonzero(value)) => drop(self.code.ins().trapz(value, code)),
            (0..4, Passes::IfZero(value)) => drop(self.code.ins().trapnz(value, code)),
            _ => {
                let [failed, passed] = self.blocks();
                self.branch(passes, passed, failed);
                self.resume(failed);
                if shape == 4 || shape == 8 {
                    if shape == 8 {
                        self.code.set_cold_block(failed);
                    }
                    self.mark();
                    self.leave();
                } else {
                    // The mid-end turns a branch to a bare trap into a conditional trap.
                    if shape > 5 {
                        self.code.set_cold_block(failed);
                        self.log();
                    }
                    self.code.ins().trap(code);
                }
                self.resume(passed);
            }
        }
    }

    /// Mostly a new code. With equal codes, the mid-end may merge two traps.
    pub fn trap_code(&mut self) -> TrapCode {
        // The codes from 240 on are those of the audit.
        self.traps = (self.traps + u8::from(!self.tape.one_in(4))) % 200;
        TrapCode::unwrap_user(self.traps + 1)
    }

    /// Arithmetic on the sides of a claim, which may show that it cannot overflow.
    pub fn checked_arithmetic(&mut self) {
        use Opcode::*;
        let claim = self.some_claim();
        let small = Term::Constant(claim.left.ty(), self.small());
        let (opcode, a, b) = match self.tape.below(10) {
            0 | 1 => (Iadd, claim.left, small),
            2 | 3 => (Isub, claim.right, claim.left),
            4 => (Isub, claim.right, small),
            5 | 6 => (Imul, claim.left, small),
            _ => (
                self.tape.pick(&[Iadd, Isub, Imul]),
                claim.left,
                self.partner(claim.left),
            ),
        };
        let signed = self.signedness(claim.signed);
        let result = self.checked(opcode, a, b, signed);
        let claim = Claim::new(a, Relation::AtMost, result, signed);
        self.claims.push(if opcode == Isub {
            claim.of(result, a)
        } else {
            claim
        });
        let value = self.read(result);
        self.observe(value);
    }

    /// `iadd`, `isub` or `imul`, with a check for overflow.
    pub fn checked(&mut self, opcode: Opcode, a: Term, b: Term, signed: bool) -> Term {
        let (x, y, shape) = (self.read(a), self.read(b), self.tape.below(5));
        if opcode == Opcode::Iadd && !signed && a.ty().bits() >= 32 && shape < 2 {
            let code = self.trap_code();
            let sum = self.code.ins().uadd_overflow_trap(x, y, code);
            return self.keep(sum);
        }
        let (result, overflows) = match (shape, opcode, signed) {
            (3.., _, _) => self.overflow_idiom(opcode, x, y, signed),
            (_, Opcode::Iadd, false) => self.code.ins().uadd_overflow(x, y),
            (_, Opcode::Iadd, true) => self.code.ins().sadd_overflow(x, y),
            (_, Opcode::Isub, false) => self.code.ins().usub_overflow(x, y),
            (_, Opcode::Isub, true) => self.code.ins().ssub_overflow(x, y),
            (_, _, false) => self.code.ins().umul_overflow(x, y),
            (_, _, true) => self.code.ins().smul_overflow(x, y),
        };
        let result = self.keep(result);
        self.act_on(Passes::IfZero(overflows));
        result
    }

    /// The result, and the overflow flag written as comparisons.
    fn overflow_idiom(
        &mut self,
        opcode: Opcode,
        x: Value,
        y: Value,
        signed: bool,
    ) -> (Value, Value) {
        use IntCC::*;
        let ty = self.code.func.dfg.value_type(x);
        let (inst, dfg) = self.code.ins().Binary(opcode, ty, x, y);
        let (result, zero) = (dfg.first_result(inst), self.constant(ty, 0));
        // Now and then it is not quite the idiom.
        let (x, y) = match self.tape.below(12) {
            0..10 => (x, y),
            10 => (y, x),
            _ => (x, x),
        };
        let is_off = self.tape.one_in(4);
        let code = |right, wrong| if is_off { wrong } else { right };
        let overflows = match (opcode, signed) {
            (Opcode::Imul, _) if ty.bits() < 64 && self.tape.one_in(2) => {
                let wide = ty.double_width().expect("it is narrow");
                let [x, y, wrapped] = [x, y, result].map(|value| self.convert(value, wide, signed));
                let (product, limit) = (self.code.ins().imul(x, y), Interval::full(ty, false).max);
                let limit = self.constant(wide, limit);
                match signed {
                    true => self.code.ins().icmp(NotEqual, product, wrapped),
                    false => self.code.ins().icmp(UnsignedGreaterThan, product, limit),
                }
            }
            (Opcode::Imul, false) => self.code.ins().umulhi(x, y),
            (Opcode::Imul, true) => {
                let (high, top) = (
                    self.code.ins().smulhi(x, y),
                    self.constant(ty, 63 - i128::from(is_off)),
                );
                let sign = self.code.ins().sshr(result, top);
                self.code.ins().icmp(NotEqual, high, sign)
            }
            (Opcode::Iadd, false) => {
                self.code
                    .ins()
                    .icmp(code(UnsignedLessThan, UnsignedLessThanOrEqual), result, x)
            }
            (_, false) => {
                self.code
                    .ins()
                    .icmp(code(UnsignedGreaterThan, SignedGreaterThan), result, x)
            }
            // Right if `y` is not negative.
            (Opcode::Iadd, true) if self.tape.one_in(2) => {
                self.code.ins().icmp(SignedLessThan, result, x)
            }
            (_, true) => {
                let moved = if opcode == Opcode::Iadd {
                    SignedLessThan
                } else {
                    SignedGreaterThan
                };
                let moved = self.code.ins().icmp(moved, result, x);
                let is_negative =
                    self.code
                        .ins()
                        .icmp(code(SignedLessThan, SignedLessThanOrEqual), y, zero);
                self.code.ins().bxor(is_negative, moved)
            }
        };
        (result, overflows)
    }

    /// A division after the tests for a zero divisor and for `MIN / -1`.
    pub fn checked_division(&mut self) {
        use Opcode::*;
        let divisor = self.claimed_term();
        let (ty, signed) = (divisor.ty(), self.signedness(self.signed));
        let dividend = self.partner(divisor);
        let equals =
            |term, number| Claim::new(term, Relation::Equal, Term::Constant(ty, number), signed);
        self.require(equals(divisor, 0).negated());
        if signed {
            let is_min = self.boolean(equals(dividend, Interval::full(ty, true).min));
            let is_minus_one = self.boolean(equals(divisor, -1));
            let both = self.code.ins().band(is_min, is_minus_one);
            self.stop_unless(Passes::IfZero(both));
        }
        let opcode = self
            .tape
            .pick(if signed { &[Srem, Sdiv] } else { &[Urem, Udiv] });
        let result = self.binary(opcode, dividend, divisor);
        let bound = if matches!(opcode, Srem | Urem) {
            divisor
        } else {
            dividend
        };
        self.claims
            .push(Claim::new(result, Relation::Below, bound, signed));
    }
}
