//! Loads from the constant table that Cranelift may move anywhere, and that fault if it does.
//!
//! Each stands in a loop, under a test of its index. Something that the test makes look needless
//! keeps it safe. If that goes and `can_move` stays, a second mid-end lifts the load above the test.

use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::memory::{TABLE, TABLE_MAX_INDEX, flagged};
use super::terms::Term;
use super::{Builder, Emit};
use crate::case::Interval;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, TrapCode, Value};

const ZERO: Term = Term::Constant(I64, 0);
const LIMIT: Term = Term::Constant(I64, TABLE_MAX_INDEX);

fn in_table(index: Term) -> Claim {
    Claim::new(index, Relation::AtMost, LIMIT, false)
}

impl<'a, 'b> Builder<'a, 'b> {
    pub fn movable_load(&mut self) {
        let emit = self.tape.pick::<Emit<'a, 'b>>(&[
            Self::load_under_clamp,
            Self::load_under_clamp,
            Self::load_held_by_parameter,
            Self::load_held_by_sum,
            Self::load_held_by_slot,
        ]);
        emit(self);
    }

    /// This one is safe wherever it goes, so its test may let a bad index by.
    fn load_under_clamp(&mut self) {
        let index = self.term(I64);
        let index = self.spread(index);
        let claim = in_table(index);
        let clamp = |this: &mut Self| {
            let (wide, limit) = (this.read(index), this.read(LIMIT));
            match this.tape.below(3) {
                0 => this.code.ins().band(wide, limit),
                1 => this.code.ins().umin(wide, limit),
                _ => {
                    let (fits, zero) = (this.boolean(claim), this.read(ZERO));
                    this.code.ins().select(fits, wide, zero)
                }
            }
        };
        self.load_in_loop(|this| this.test(claim), clamp);
    }

    fn load_held_by_parameter(&mut self) {
        self.held_load(|this, index| {
            let (passes, [join]) = (this.test(in_table(index)), this.blocks());
            let (test, a, b) = passes.order(this.read(index), this.read(ZERO));
            let chosen = this.code.append_block_param(join, I64);
            this.code
                .ins()
                .brif(test, join, &[a.into()], join, &[b.into()]);
            this.resume(join);
            chosen
        });
    }

    /// A sum has a fixed place while it can trap or has a flag.
    fn load_held_by_sum(&mut self) {
        self.held_load(|this, index| {
            let (index, one) = (this.read(index), this.constant(I64, 1));
            if this.tape.one_in(2) {
                // No other sum has this code, so none can be merged with this one.
                let code = TrapCode::INTEGER_OVERFLOW;
                return this.code.ins().uadd_overflow_trap(index, one, code);
            }
            let (sum, overflows) = this.code.ins().uadd_overflow(index, one);
            if this.tape.one_in(2) {
                this.stop_unless(Passes::IfZero(overflows));
            }
            sum
        });
    }

    /// The index is read back from a slot, behind a store that does not change it.
    fn load_held_by_slot(&mut self) {
        let (index, slot) = (self.opaque_index(), self.slot(I64));
        self.set(slot, index);
        self.load_at_checked(index, |this| {
            if this.tape.one_in(2) {
                this.mark();
                this.log();
            } else {
                let ([never, join], fits) = (this.blocks(), this.exactly(in_table(index)));
                this.branch(Passes::IfNonzero(fits), join, never);
                this.resume(never);
                this.set(slot, ZERO);
                this.code.ins().jump(join, &[]);
                this.resume(join);
            }
            this.read(slot)
        });
    }

    fn held_load(&mut self, hold: impl FnOnce(&mut Self, Term) -> Value) {
        let index = self.opaque_index();
        self.load_at_checked(index, |this| hold(this, index));
    }

    fn load_at_checked(&mut self, index: Term, offset: impl FnOnce(&mut Self) -> Value) {
        let test = |this: &mut Self| Passes::IfNonzero(this.exactly(in_table(index)));
        self.load_in_loop(test, offset);
    }

    /// An index that the first mid-end cannot fold, since that would free the load without the pass.
    fn opaque_index(&mut self) -> Term {
        let (term, base) = (self.term(I64), self.base());
        let value = self.read(term);
        let flags = MemFlagsData::trusted();
        let byte = self.code.ins().uload8(I64, flags, base, TABLE);
        let sum = self.code.ins().iadd(value, byte);
        self.spread(Term::Value(I64, sum))
    }

    /// Leaves a good index as it is, and puts a bad one far enough off to fault.
    fn spread(&mut self, index: Term) -> Term {
        let excess = self.with_constant(Opcode::Band, index, !TABLE_MAX_INDEX);
        let distance = self.with_constant(Opcode::Ishl, excess, 14);
        self.binary(Opcode::Bor, index, distance)
    }

    /// The mid-end moves a load only to get it out of a loop.
    fn load_in_loop(
        &mut self,
        test: impl FnOnce(&mut Self) -> Passes,
        offset: impl FnOnce(&mut Self) -> Value,
    ) {
        self.twice(|this| {
            let ([then, join], passes) = (this.blocks(), test(this));
            this.branch(passes, then, join);
            this.resume(then);
            this.scope(|this| {
                let offset = offset(this);
                this.load_from_table(offset);
                this.code.ins().jump(join, &[]);
            });
            this.resume(join);
        });
    }

    fn load_from_table(&mut self, offset: Value) {
        let base = self.base();
        let address = self.code.ins().iadd(base, offset);
        let flags = flagged(MemFlagsData::new(), "notrap readonly can_move");
        if !self.tape.one_in(3) {
            // Only a plain load ever moves, and widening would make a narrow one an extending load.
            let value = self.code.ins().load(I64, flags, address, TABLE);
            return self.observe(value);
        }
        let value = match self.tape.one_in(2) {
            true => self.code.ins().sload8(I32, flags, address, TABLE),
            false => self.code.ins().uload16(I32, flags, address, TABLE),
        };
        self.observe(value);
        let loaded = self.keep(value);
        let (ty, signed) = self.tape.pick(&[(I8, true), (I8, false), (I16, false)]);
        let Interval { min, max, .. } = Interval::full(ty, signed);
        self.claim_within(loaded, Interval::between(I32, signed, [min, max]));
        if self.tape.one_in(2) {
            self.check();
        }
    }
}
