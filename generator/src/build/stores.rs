//! Live stores that Cranelift's mid-end would drop, since a later store has the same address value.
//!
//! Each of the four shapes may be hidden by a check that never fails, or by an address that is only
//! later found to be the same. The shape then comes about after a mid-end, or after the pass.

use super::memory::SCRATCH;
use super::{Builder, Emit};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AliasRegionData, InstBuilder, MemFlagsData, Opcode, TrapCode, Value};

impl<'a, 'b> Builder<'a, 'b> {
    pub fn live_store(&mut self) {
        let emit = self.tape.pick::<Emit<'a, 'b>>(&[
            Self::store_seen_by_a_fence,
            Self::store_that_heads_its_loop,
            Self::store_before_a_spin,
            Self::store_before_a_join,
        ]);
        emit(self);
    }

    /// `loop { *p = n; if n == 0 { break }; observe(*p); n -= 1 }  *p = w`
    fn store_seen_by_a_fence(&mut self) {
        let ([head, body, exit], flags) = (self.blocks(), MemFlagsData::trusted());
        let (address, last, trips) = (self.scratch(), self.word(), self.constant(I64, 2));
        let left = self.code.append_block_param(head, I64);
        self.code.ins().jump(head, &[trips.into()]);
        self.code.switch_to_block(head);
        let value = self.code.ins().iadd(left, last);
        self.code.ins().store(flags, value, address, 0);
        self.code.ins().brif(left, body, &[], exit, &[]);

        self.resume(body);
        self.perhaps_check_small(left);
        let seen = if self.tape.one_in(2) {
            self.code.ins().atomic_load(I64, flags, address)
        } else {
            let peek = self.callee(I64, |code, at, _| code.ins().load(I64, flags, at, 0));
            let call = self.code.ins().call(peek, &[address, left]);
            self.code.inst_results(call)[0]
        };
        self.observe(seen);
        let next = self.step_by(left, -1);
        self.code.ins().jump(head, &[next.into()]);
        self.code.seal_block(head);

        self.resume(exit);
        let address = self.perhaps_disguise(address, left);
        self.code.ins().store(flags, trips, address, 0);
    }

    /// `loop { *p = v; if --n == 0 { break }; p += 8 }  *p = w`
    fn store_that_heads_its_loop(&mut self) {
        let ([head, exit], flags) = (self.blocks(), MemFlagsData::trusted());
        let (start, value, trips) = (self.scratch(), self.word(), self.constant(I64, 3));
        let [address, left] = [(); 2].map(|()| self.code.append_block_param(head, I64));
        self.code.ins().jump(head, &[start.into(), trips.into()]);
        self.code.switch_to_block(head);
        self.perhaps_check_small(left);
        // The mid-end sinks these below the store.
        let early = self.tape.one_in(2).then(|| self.step_by(left, -1));
        self.code.ins().store(flags, value, address, 0);
        let left = early.unwrap_or_else(|| self.step_by(left, -1));
        let next = [self.step_by(address, 8).into(), left.into()];
        self.code.ins().brif(left, head, &next, exit, &[]);
        self.code.seal_block(head);

        self.resume(exit);
        let address = self.perhaps_disguise(address, left);
        self.code.ins().store(flags, trips, address, 0);
    }

    /// `loop { if n != 2 { *p = v; if n == 1 { break } }  p += 8; n -= 1 }  *p = w`
    fn store_before_a_join(&mut self) {
        let ([head, body, join, exit], flags) = (self.blocks(), MemFlagsData::trusted());
        let (start, value, trips) = (self.scratch(), self.word(), self.constant(I64, 3));
        let [address, left] = [(); 2].map(|()| self.code.append_block_param(head, I64));
        self.code.ins().jump(head, &[start.into(), trips.into()]);
        self.code.switch_to_block(head);
        let stores = self.step_by(left, -2);
        self.code.ins().brif(stores, body, &[], join, &[]);

        self.resume(body);
        self.code.ins().store(flags, value, address, 0);
        self.perhaps_check_small(left);
        let left = self.step_by(left, -1);
        self.code.ins().brif(left, join, &[], exit, &[]);

        self.resume(join);
        let next = [
            self.step_by(address, 8).into(),
            self.step_by(stores, 1).into(),
        ];
        self.code.ins().jump(head, &next);
        self.code.seal_block(head);

        self.resume(exit);
        let address = self.perhaps_disguise(address, left);
        self.code.ins().store(flags, trips, address, 0);
    }

    /// `*p = v; while p == null {}  *p = w`. The first store traps where the loop would never end.
    fn store_before_a_spin(&mut self) {
        let mut flags = MemFlagsData::new().with_trap_code(Some(TrapCode::HEAP_OUT_OF_BOUNDS));
        if self.tape.one_in(2) {
            let (user_id, description) = (99, "scratch".into());
            let regions = &mut self.code.func.dfg.alias_regions;
            flags.set_alias_region(Some(regions.insert(AliasRegionData {
                user_id,
                description,
            })));
        }
        let ([spin, exit], term) = (self.blocks(), self.term(I64));
        let bits = self.with_constant(Opcode::Band, term, 7);
        let (bits, good, null) = (self.read(bits), self.scratch(), self.constant(I64, 0));
        let rare = self.constant(I64, 5);
        let is_null = self.code.ins().icmp(IntCC::Equal, bits, rare);
        let address = self.code.ins().select(is_null, null, good);
        self.code.ins().store(flags, bits, address, 0);
        self.code.ins().jump(spin, &[]);
        self.code.switch_to_block(spin);
        self.perhaps_check_small(bits);
        self.code.ins().brif(is_null, spin, &[], exit, &[]);
        self.code.seal_block(spin);

        self.resume(exit);
        let address = self.perhaps_disguise(address, null);
        self.code.ins().store(flags, good, address, 0);
    }

    /// A check that never fails, of a value below 8. The pass or the first mid-end may remove it.
    fn perhaps_check_small(&mut self, small: Value) {
        let passes = match self.tape.below(4) {
            0 | 1 => return,
            2 => self.constant(I64, 1),
            _ => {
                let limit = self.constant(I64, 8);
                self.code.ins().icmp(IntCC::UnsignedLessThan, small, limit)
            }
        };
        let code = self.trap_code();
        self.code.ins().trapz(passes, code);
    }

    /// `address`, perhaps as a value that only the pass or a second mid-end finds to be the same.
    fn perhaps_disguise(&mut self, address: Value, zero: Value) -> Value {
        match self.tape.below(4) {
            0 | 1 => address,
            2 => self.code.ins().iadd(address, zero),
            _ => {
                let ([join], one, other) = (self.blocks(), self.constant(I64, 1), self.base());
                let chosen = self.code.append_block_param(join, I64);
                let (taken, never) = ([address.into()], [other.into()]);
                self.code.ins().brif(one, join, &taken, join, &never);
                self.resume(join);
                chosen
            }
        }
    }

    fn scratch(&mut self) -> Value {
        self.step_by(self.base(), SCRATCH.into())
    }

    fn word(&mut self) -> Value {
        let term = self.term(I64);
        self.read(term)
    }

    fn step_by(&mut self, value: Value, step: i128) -> Value {
        let step = self.constant(I64, step);
        self.code.ins().iadd(value, step)
    }
}
