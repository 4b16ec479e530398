//! Loops over an array on a heap, as a JIT emits them: each trip checks for null and loads the length.
//!
//! The array lies in the constant table, and its pointer may be null. Its loads are `notrap`, so one that is moved
//! above its null check, or above the test of a loop that makes no trip, crashes.

use super::Builder;
use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::memory::{LOG, TABLE, flagged};
use super::terms::Term;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Value};

/// Lengths and trips are masked by these, so that a bounds check often fails and often does not.
const MAX_LENGTH: i128 = 15;
const MAX_TRIPS: i128 = 7;
const ELEMENTS: i32 = 8;

#[derive(Clone, Copy)]
struct Array {
    pointer: Value,
    /// If not, it is null only where the loop makes no trip.
    needs_null_check: bool,
    flags: MemFlagsData,
}

impl Builder<'_, '_> {
    pub fn loop_over_array(&mut self) {
        let count = self.term(I64);
        let count = self.with_constant(Opcode::Band, count, MAX_TRIPS);
        let array = self.array(count);
        let index = self.variable(Term::Constant(I64, 0));
        let goes_on = Claim::new(index, Relation::Below, count, false);
        let [head, body, exit] = self.blocks();
        self.code.ins().jump(head, &[]);

        self.code.switch_to_block(head);
        self.scope(|this| {
            let passes = Passes::IfNonzero(this.exactly(goes_on));
            this.branch(passes, body, exit);
            this.resume(body);
            for _ in 0..=this.tape.below(4) {
                match this.tape.below(8) {
                    0 => this.log(),
                    1 => this.read_log(),
                    2 => this.statements(2),
                    _ => this.read_element(array, index),
                }
            }
            this.read_element(array, index);
            // The body may have assigned to the counter.
            this.spend_fuel();
            let next = this.with_constant(Opcode::Iadd, index, 1);
            this.set(index, next);
            this.code.ins().jump(head, &[]);
        });
        self.code.seal_block(head);
        self.resume(exit);
    }

    fn array(&mut self, count: Term) -> Array {
        let needs_null_check = !self.tape.one_in(4);
        let exists = if needs_null_check {
            self.term(I64)
        } else {
            count
        };
        let offset = TABLE + 8 * self.tape.below(4) as i32;
        let (exists, base) = (self.read(exists), self.base());
        let [offset, null] = [offset.into(), 0].map(|number| self.constant(I64, number));
        let address = self.code.ins().iadd(base, offset);
        let mut flags = MemFlagsData::new().with_notrap();
        if self.tape.one_in(3) {
            flags = flagged(flags, "readonly");
        }
        Array {
            pointer: self.code.ins().select(exists, address, null),
            needs_null_check,
            flags,
        }
    }

    fn read_element(&mut self, array: Array, index: Term) {
        if array.needs_null_check {
            self.stop_unless(Passes::IfNonzero(array.pointer));
        }
        let length = self.code.ins().uload8(I64, array.flags, array.pointer, 0);
        let length = self.with_constant(Opcode::Band, Term::Value(I64, length), MAX_LENGTH);
        let ahead = self.tape.pick(&[0, 0, 1, 2]);
        let index = self.with_constant(Opcode::Iadd, index, ahead);
        let is_inside = self.exactly(Claim::new(index, Relation::Below, length, false));
        self.stop_unless(Passes::IfNonzero(is_inside));
        let index = self.read(index);
        let address = self.code.ins().iadd(array.pointer, index);
        let element = self.code.ins().uload8(I64, array.flags, address, ELEMENTS);
        self.observe(element);
    }

    /// Loads what is safe to load anywhere, but may be written in the loop.
    fn read_log(&mut self) {
        let (flags, base) = (flagged(MemFlagsData::trusted(), "can_move"), self.base());
        let logged = self.code.ins().load(I64, flags, base, LOG);
        self.observe(logged);
    }
}
