//! The arithmetic of everyday code. Each shape ends in a check that holds, or would but for one number.

use super::Builder;
use super::claims::{Claim, Relation};
use super::terms::Term;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode};

impl<'a, 'b> Builder<'a, 'b> {
    pub fn everyday(&mut self) {
        let emit = self.tape.pick::<super::Emit<'a, 'b>>(&[
            Self::bound_on_result,
            Self::bound_on_result,
            Self::saturated,
            Self::below_an_operand,
            Self::under_a_clamp,
            Self::long_sum,
            Self::in_strides,
            Self::shrinking,
            Self::cursor_and_rest,
            Self::boxed_counter,
        ]);
        emit(self);
    }

    /// Mostly the number, or else its neighbour.
    fn about(&mut self, number: i128) -> i128 {
        number + self.tape.pick(&[0, 0, 0, 0, 1, -1])
    }

    /// Mostly the signedness of the function, as one of two opcodes.
    fn by_sign(&mut self, unsigned: Opcode, signed: Opcode) -> Opcode {
        if self.signedness(self.signed) {
            signed
        } else {
            unsigned
        }
    }

    fn order(&self, left: Term, relation: Relation, right: Term) -> Claim {
        Claim::new(left, relation, right, self.signed)
    }

    /// A test of a minimum, a maximum or an `or`, and the same test of an operand.
    fn bound_on_result(&mut self) {
        let (a, b) = (self.term(self.ty), self.operand(self.ty));
        let opcode = self.tape.pick(&[Umin, Umax, Smin, Smax, Bor, Bxor, Isub]);
        let (result, limit) = (
            self.binary(opcode, a, b),
            Term::Constant(self.ty, self.small()),
        );
        let relation = self
            .tape
            .pick(&[Relation::AtMost, Relation::Below, Relation::Equal]);
        let (operand, is_upper) = (self.tape.pick(&[a, b]), self.tape.one_in(2));
        let [known, wanted] = [result, operand].map(|term| {
            if is_upper {
                self.order(term, relation, limit)
            } else {
                self.order(limit, relation, term)
            }
        });
        self.require(known);
        self.check_near(wanted);
    }

    /// A difference that stops at a constant, and is then tested.
    fn saturated(&mut self) {
        let (a, b) = (self.term(self.ty), self.operand(self.ty));
        let (is_short, difference) = (self.order(a, Relation::Below, b), self.binary(Isub, a, b));
        let (floor, passes) = (Term::Constant(self.ty, self.about(0)), self.test(is_short));
        let (test, x, y) = passes.order(self.read(floor), self.read(difference));
        let result = self.code.ins().select(test, x, y);
        let result = self.keep(result);
        self.require(self.order(Term::Constant(self.ty, 0), Relation::Below, result));
        self.check_near(self.order(b, Relation::Below, a));
    }

    /// A high half, a quotient that is rounded up, or a distance.
    fn below_an_operand(&mut self) {
        let (a, b) = (self.term(self.ty), self.term(self.ty));
        let zero = Term::Constant(self.ty, 0);
        let result = match self.tape.below(3) {
            0 => {
                let tested = self.tape.pick(&[a, a, b]);
                self.require(self.order(zero, Relation::Below, tested));
                let opcode = self.by_sign(Umulhi, Smulhi);
                self.binary(opcode, a, b)
            }
            1 => {
                self.require(self.order(zero, Relation::Below, b));
                let (sum, less) = (self.binary(Iadd, a, b), self.about(-1));
                let (sum, opcode) = (self.plus(sum, less), self.by_sign(Udiv, Sdiv));
                let quotient = self.binary(opcode, sum, b);
                self.require(self.order(zero, Relation::Below, quotient));
                self.plus(quotient, -1)
            }
            _ => {
                let c = self.term(self.ty);
                for index in [b, c] {
                    self.require(Claim::new(index, Relation::Below, a, false));
                }
                let difference = self.binary(Isub, b, c);
                let difference = self.read(difference);
                let size = self.code.ins().iabs(difference);
                self.keep(size)
            }
        };
        self.check_near(self.order(result, Relation::Below, a));
    }

    /// A length under a wide mask, and a narrower part of the same word.
    fn under_a_clamp(&mut self) {
        let word = self.term(self.ty);
        let word = self.cast(word, I64, true);
        let bits = self.tape.pick(&[31, 31, 32, 33, 61]);
        let length = self.with_constant(Band, word, (1 << bits) - 1);
        if self.tape.one_in(2) {
            self.require(self.order(length, Relation::AtMost, Term::Constant(I64, 100)));
        }
        let part = match self.tape.pick(&[0, 0, 3, (1 << bits) - 4, (2 << bits) - 4]) {
            0 => {
                let low = self.cast(word, I32, false);
                self.cast(low, I64, false)
            }
            mask => self.with_constant(Band, word, mask),
        };
        self.check_near(self.order(part, Relation::AtMost, length));
    }

    /// A sum of more terms than an inequality holds.
    fn long_sum(&mut self) {
        let mask = self.tape.pick(&[7, 7, 31, 127]);
        let mut sums = vec![Term::Constant(self.ty, 0)];
        for count in 0..self.tape.pick(&[6, 7]) {
            let seed = self.term(self.ty);
            let seed = self.with_constant(Rotl, seed, count + 1);
            let part = self.with_constant(Umin, seed, mask);
            sums.push(self.binary(Iadd, sums[sums.len() - 1], part));
        }
        let (limit, partial) = (self.term(self.ty), self.tape.pick(&sums));
        self.require(self.order(sums[sums.len() - 1], Relation::AtMost, limit));
        self.check_near(self.order(partial, Relation::AtMost, limit));
    }

    /// `while (going_on) body`.
    fn repeat(&mut self, going_on: impl FnOnce(&mut Self) -> Claim, body: impl FnOnce(&mut Self)) {
        let [head, inside, exit] = self.blocks();
        self.code.ins().jump(head, &[]);
        self.code.switch_to_block(head);
        self.scope(|this| {
            let claim = going_on(this);
            let passes = this.test(claim);
            this.branch(passes, inside, exit);
            this.resume(inside);
            this.claims.push(claim);
            body(this);
            this.spend_fuel();
            this.code.ins().jump(head, &[]);
        });
        self.code.seal_block(head);
        self.resume(exit);
    }

    fn advance(&mut self, variable: Term, opcode: Opcode, amount: Term) {
        let next = self.binary(opcode, variable, amount);
        self.set(variable, next);
    }

    /// Strides up to a limit that is a multiple of the stride, with a second cursor in a ratio.
    fn in_strides(&mut self) {
        let (ty, stride, length) = (self.ty, self.tape.pick(&[2, 3, 4, 6]), self.term(self.ty));
        let number = |number| Term::Constant(ty, number);
        let (divisor, opcode) = (self.about(stride), self.by_sign(Urem, Srem));
        let (rest, mut end) = (self.with_constant(opcode, length, divisor), length);
        if self.tape.one_in(2) {
            end = self.binary(Isub, length, rest);
        } else {
            let wanted = number(self.about(0));
            self.require(self.order(rest, Relation::Equal, wanted));
        }
        let groups = self.with_constant(Udiv, length, stride);
        let room = self.with_constant(Imul, groups, stride + 1);
        let [input, output] = [(); 2].map(|()| self.variable(number(0)));
        let going_on = self.order(input, Relation::Below, end);
        self.repeat(
            |_| going_on,
            |this| {
                let (cursor, ahead, limit) = this
                    .tape
                    .pick(&[(input, stride - 1, length), (output, stride, room)]);
                let ahead = this.about(ahead);
                let last = this.plus(cursor, ahead);
                this.check_that(this.order(last, Relation::Below, limit));
                this.advance(input, Iadd, number(stride));
                this.advance(output, Iadd, number(stride + 1));
            },
        );
    }

    /// Counts the digits of a number.
    fn shrinking(&mut self) {
        let (ty, start, bits) = (self.ty, self.term(self.ty), self.tape.pick(&[1, 3, 4, 7]));
        let number = |number| Term::Constant(ty, number);
        let (rest, count) = (self.variable(start), self.variable(number(0)));
        let digits = number(self.about(u32::div_ceil(ty.bits(), bits).into()));
        let least = number(self.tape.pick(&[1, 1, 0, 1 << (bits - 1), 1 << bits]));
        let going_on = self.order(least, Relation::AtMost, rest);
        self.repeat(
            |_| going_on,
            |this| {
                this.check_that(this.order(count, Relation::Below, digits));
                let (shift, divide) = (this.by_sign(Ushr, Sshr), this.by_sign(Udiv, Sdiv));
                let (opcode, amount) = this
                    .tape
                    .pick(&[(shift, bits.into()), (divide, (1 << bits) + 1)]);
                this.advance(rest, opcode, number(amount));
                this.advance(count, Iadd, number(1));
            },
        );
        self.check_near(self.order(count, Relation::AtMost, digits));
    }

    /// A cursor goes up, and what is left goes down, by a step that is no constant.
    fn cursor_and_rest(&mut self) {
        let (length, step, other) = (self.term(self.ty), self.term(self.ty), self.term(self.ty));
        let (cursor, rest) = (
            self.variable(Term::Constant(self.ty, 0)),
            self.variable(length),
        );
        let going_on = self.order(step, Relation::Below, rest);
        self.repeat(
            |_| going_on,
            |this| {
                this.check_near(this.order(cursor, Relation::Below, length));
                let (opcode, taken) =
                    this.tape
                        .weighted(&[(6, (Isub, step)), (1, (Isub, other)), (1, (Iadd, step))]);
                this.advance(cursor, Iadd, step);
                this.advance(rest, opcode, taken);
            },
        );
    }

    /// A counter in the lower half of a word, under a tag.
    fn boxed_counter(&mut self) {
        let (narrow, wide) = if self.ty == I8 { (I8, I16) } else { (I32, I64) };
        let tag = 0x79 << (wide.bits() - 8);
        let boxed = move |this: &mut Self, payload| {
            let is_extended_by_sign = this.tape.one_in(8);
            let payload = this.cast(payload, wide, is_extended_by_sign);
            this.with_constant(Bor, payload, tag)
        };
        let length = self.term(self.ty);
        let (length, less) = (self.cast(length, narrow, false), self.about(-1));
        let first = self.plus(length, less);
        let first = boxed(self, first);
        let word = self.variable(first);
        let zero = Term::Constant(narrow, 0);
        self.require(Claim::new(zero, Relation::AtMost, length, true));
        self.repeat(
            |this| Claim::new(zero, Relation::AtMost, this.cast(word, narrow, false), true),
            |this| {
                let upper = this.with_constant(Ushr, word, narrow.bits().into());
                let wanted = Term::Constant(wide, tag >> narrow.bits());
                this.check_that(Claim::new(upper, Relation::Equal, wanted, false));
                let (index, step) = (
                    this.cast(word, narrow, false),
                    this.tape.pick(&[-1, -1, -2, 1]),
                );
                this.check_near(Claim::new(index, Relation::Below, length, false));
                let next = this.plus(index, step);
                let next = boxed(this, next);
                this.set(word, next);
            },
        );
    }
}
