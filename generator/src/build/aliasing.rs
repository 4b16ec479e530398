//! Loads and stores that do and do not overlap, by every kind of pointer that the model of memory knows.
//!
//! There are four *objects*: two stack slots, and two stretches of the buffer. Every pointer is to the start
//! of one. In some functions the two halves of an object are two alias regions. Each plain access then names
//! its region, as Cranelift demands.

use super::Builder;
use super::memory::{OBJECTS, flagged};
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{
    AliasRegionData, AtomicRmwOp, InstBuilder, MemFlagsData, StackSlot, StackSlotData,
    StackSlotKind, Type, Value,
};

const HALF: i32 = 16;
const MAX_DEPTH: usize = 3;

#[derive(Clone, Copy)]
enum Pointer {
    Slot(StackSlot),
    Buffer(i32),
    Value(Value),
}

#[derive(Clone, Copy)]
struct Field {
    ty: Type,
    offset: i32,
}

/// What the accesses may use. There is little of each, so that they often meet.
#[derive(Clone)]
struct Arena {
    pointers: Vec<Pointer>,
    fields: Vec<Field>,
    values: Vec<Value>,
    /// A slot for one pointer.
    stash: StackSlot,
    depth: usize,
}

impl Builder<'_, '_> {
    pub fn overlapping_accesses(&mut self) {
        let zero = self.constant(I64, 0);
        let [stash, first, second] = [8, 2 * HALF, 2 * HALF].map(|size| {
            let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size as u32, 3);
            let slot = self.code.create_sized_stack_slot(slot);
            let address = self.code.ins().stack_addr(I64, slot, 0);
            for offset in (0..size).step_by(8) {
                self.code
                    .ins()
                    .store(MemFlagsData::trusted(), zero, address, offset);
            }
            slot
        });
        let all = [
            Pointer::Slot(first),
            Pointer::Slot(second),
            Pointer::Buffer(OBJECTS[0]),
            Pointer::Buffer(OBJECTS[1]),
        ];
        let mut arena = Arena {
            pointers: Vec::from_iter((0..2 + self.tape.below(2)).map(|_| self.tape.pick(&all))),
            fields: Vec::from_iter((0..1 + self.tape.below(3)).map(|_| self.field())),
            values: Vec::new(),
            stash,
            depth: 0,
        };
        self.stash(&arena, all[2]);
        let count = self.tape.pick(&[4, 8, 12]);
        self.accesses(&mut arena, count);
    }

    fn field(&mut self) -> Field {
        let ty = self.tape.pick(&[I8, I16, I32, I32, I64, I64]);
        let within = match self.tape.one_in(4) {
            true => self.tape.below(9) as i32,
            false => self.tape.pick(&[0, 0, 8]),
        };
        Field {
            ty,
            offset: within + self.tape.pick(&[0, 0, HALF]),
        }
    }

    fn accesses(&mut self, arena: &mut Arena, count: usize) {
        for _ in 0..count {
            let nests = usize::from(arena.depth < MAX_DEPTH);
            let emit = self.tape.weighted::<fn(&mut Self, &mut Arena)>(&[
                (10, Self::load_field),
                (8, Self::store_field),
                (2, Self::write_unseen),
                (2, Self::hide_pointer),
                (2 * nests, Self::accesses_in_two_arms),
                (2 * nests, Self::accesses_in_a_loop),
            ]);
            emit(self, arena);
        }
    }

    fn pointer(&mut self, pointer: Pointer) -> Value {
        match pointer {
            Pointer::Slot(slot) => self.code.ins().stack_addr(I64, slot, 0),
            Pointer::Buffer(offset) => {
                let (base, offset) = (self.base(), self.constant(I64, offset.into()));
                self.code.ins().iadd(base, offset)
            }
            Pointer::Value(value) => value,
        }
    }

    fn any_pointer(&mut self, arena: &Arena) -> Value {
        let pointer = self.tape.pick(&arena.pointers);
        self.pointer(pointer)
    }

    /// One bit of some term, in the place of `mask`.
    fn bit(&mut self, mask: i128) -> Value {
        let term = self.any_term();
        let value = self.read(term);
        let (value, one) = (self.convert(value, I64, false), self.constant(I64, 1));
        let (bit, mask) = (self.code.ins().band(value, one), self.constant(I64, mask));
        self.code.ins().imul(bit, mask)
    }

    /// The type, flags, address and offset of an access.
    fn access(&mut self, arena: &Arena) -> (Type, MemFlagsData, Value, i32) {
        let Field { ty, mut offset } = self.tape.pick(&arena.fields);
        let mut flags = MemFlagsData::new().with_notrap();
        if offset % ty.bytes() as i32 == 0 && !self.tape.one_in(4) {
            flags = flagged(flags, "aligned");
        }
        if self.memory.objects_have_regions {
            let half = AliasRegionData {
                user_id: 90 + (offset / HALF) as u32,
                description: "half".into(),
            };
            flags.set_alias_region(Some(self.code.func.dfg.alias_regions.insert(half)));
        }
        let mut address = self.any_pointer(arena);
        let added = match self.tape.below(8) {
            0 if offset % HALF == 0 => self.bit(8),
            1 => {
                let moved = self.tape.pick(&[offset, 8, -8]);
                offset -= moved;
                self.constant(I64, moved.into())
            }
            _ => return (ty, flags, address, offset),
        };
        address = self.code.ins().iadd(address, added);
        (ty, flags, address, offset)
    }

    fn load_field(&mut self, arena: &mut Arena) {
        let (ty, flags, address, offset) = self.access(arena);
        let value = match ty == I8 && self.tape.one_in(2) {
            true => self.code.ins().uload8(I32, flags, address, offset),
            false => self.code.ins().load(ty, flags, address, offset),
        };
        arena.values.push(value);
        self.observe(value);
        // Only a field that a condition depends on is followed through joins.
        if !self.tape.one_in(3) {
            let ([taken, join], one) = (
                self.blocks(),
                self.constant(self.code.func.dfg.value_type(value), 1),
            );
            let is_odd = self.code.ins().band(value, one);
            self.code.ins().brif(is_odd, taken, &[], join, &[]);
            self.resume(taken);
            self.mark();
            self.code.ins().jump(join, &[]);
            self.resume(join);
        }
    }

    /// Often one that has been stored or loaded before.
    fn stored_value(&mut self, arena: &mut Arena, ty: Type) -> Value {
        let old = self
            .tape
            .recent(&arena.values)
            .filter(|_| !self.tape.one_in(3));
        let value = old.unwrap_or_else(|| {
            let term = self.operand(ty);
            self.read(term)
        });
        let mut value = self.convert(value, ty, false);
        if self.tape.one_in(3) {
            let step = self.constant(ty, 0x0101);
            value = self.code.ins().iadd(value, step);
        }
        arena.values.push(value);
        value
    }

    fn store_field(&mut self, arena: &mut Arena) {
        let (ty, flags, address, offset) = self.access(arena);
        let value = self.stored_value(arena, ty);
        match ty != I8 && self.tape.one_in(8) {
            true => self.code.ins().istore8(flags, value, address, offset),
            false => self.code.ins().store(flags, value, address, offset),
        };
    }

    fn write_unseen(&mut self, arena: &mut Arena) {
        let (address, value) = (self.any_pointer(arena), self.stored_value(arena, I64));
        if self.tape.one_in(2) {
            self.store_by_call(address, value);
        } else {
            self.code.ins().atomic_rmw(
                I64,
                MemFlagsData::trusted(),
                AtomicRmwOp::Xchg,
                address,
                value,
            );
        }
    }

    fn stash(&mut self, arena: &Arena, pointer: Pointer) {
        let (pointer, stash) = (
            self.pointer(pointer),
            self.code.ins().stack_addr(I64, arena.stash, 0),
        );
        self.code
            .ins()
            .store(MemFlagsData::trusted(), pointer, stash, 0);
    }

    /// Makes a pointer that does not show its object.
    fn hide_pointer(&mut self, arena: &mut Arena) {
        let hidden = match self.tape.below(3) {
            0 => {
                let pointer = self.tape.pick(&arena.pointers);
                return self.stash(arena, pointer);
            }
            1 => {
                let stash = self.code.ins().stack_addr(I64, arena.stash, 0);
                self.code.ins().load(I64, MemFlagsData::trusted(), stash, 0)
            }
            _ => {
                let (bit, a, b) = (
                    self.bit(1),
                    self.any_pointer(arena),
                    self.any_pointer(arena),
                );
                self.code.ins().select(bit, a, b)
            }
        };
        arena.pointers.push(Pointer::Value(hidden));
    }

    fn inner_accesses(&mut self, arena: &Arena, passed: Option<Value>) -> Arena {
        let mut inner = Arena {
            depth: arena.depth + 1,
            ..arena.clone()
        };
        inner.pointers.extend(
            passed
                .into_iter()
                .flat_map(|value| [Pointer::Value(value); 2]),
        );
        let count = self.tape.below(5);
        self.scope(|this| this.accesses(&mut inner, count));
        inner
    }

    /// The arms may pass a pointer to their join.
    fn accesses_in_two_arms(&mut self, arena: &mut Arena) {
        let ([left, right, join], bit) = (self.blocks(), self.bit(1));
        let passed = self
            .tape
            .one_in(2)
            .then(|| self.code.append_block_param(join, I64));
        self.code.ins().brif(bit, left, &[], right, &[]);
        for arm in [left, right] {
            self.resume(arm);
            let inner = self.inner_accesses(arena, None);
            let args = Vec::from_iter(passed.map(|_| self.any_pointer(&inner).into()));
            self.code.ins().jump(join, &args);
        }
        self.resume(join);
        arena.pointers.extend(
            passed
                .into_iter()
                .flat_map(|value| [Pointer::Value(value); 2]),
        );
    }

    /// The trips may pass a pointer round.
    fn accesses_in_a_loop(&mut self, arena: &mut Arena) {
        let carried = self.tape.one_in(2).then(|| self.code.declare_var(I64));
        if let Some(carried) = carried {
            let first = self.any_pointer(arena);
            self.code.def_var(carried, first);
        }
        self.twice(|this| {
            let passed = carried.map(|carried| this.code.use_var(carried));
            let inner = this.inner_accesses(arena, passed);
            if let Some(carried) = carried {
                let next = this.any_pointer(&inner);
                this.code.def_var(carried, next);
            }
        });
    }
}
