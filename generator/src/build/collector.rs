//! References in stack maps, and a collector that moves every object and poisons the old copy.
//!
//! The heap is two *spaces* of two objects. An object has a `stable` length, and a `stable` reference that
//! may be null. The two *roots* are one stack slot, whose address the collector is given.

use super::Builder;
use super::checks::Passes;
use super::memory::SPACES;
use super::terms::constant;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AliasRegionData, FuncRef, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind,
    TrapCode, UserStackMapEntry, Value,
};
use cranelift_frontend::FunctionBuilder;

const LENGTH: i32 = 0;
const NEXT: i32 = 8;
const OBJECT: i32 = 16;
const SPACE: i32 = 2 * OBJECT;
/// After the spaces: the offset of the one in use.
const CURRENT: i32 = SPACES + 2 * SPACE;
const ROOTS: [i32; 2] = [0, 8];
const REGION: u32 = 95;
const MAX_DEPTH: usize = 3;

#[derive(Clone, Copy)]
struct Mutator {
    roots: StackSlot,
    collect: FuncRef,
    index: Value,
    depth: usize,
}

fn plus(code: &mut FunctionBuilder<'_>, value: Value, number: i32) -> Value {
    let number = constant(code, I64, number.into());
    code.ins().iadd(value, number)
}

/// Fills the first space as the low bits of `bits` say, and gives its first object.
fn allocate(code: &mut FunctionBuilder<'_>, base: Value, bits: Value) -> Value {
    let (flags, null) = (MemFlagsData::trusted(), constant(code, I64, 0));
    let objects = [SPACES, SPACES + OBJECT].map(|offset| plus(code, base, offset));
    for (own, other, mask) in [(0, 1, 3), (1, 0, 14)] {
        let mask = constant(code, I64, mask);
        let length = code.ins().band(bits, mask);
        let next = code.ins().select(length, objects[other], null);
        code.ins().store(flags, length, objects[own], LENGTH);
        code.ins().store(flags, next, objects[own], NEXT);
    }
    code.ins().store(flags, null, base, CURRENT);
    objects[0]
}

fn collect(code: &mut FunctionBuilder<'_>, base: Value, roots: Value) -> Value {
    let flags = MemFlagsData::trusted();
    let (from, size) = (
        code.ins().load(I64, flags, base, CURRENT),
        constant(code, I64, SPACE.into()),
    );
    let to = code.ins().bxor(from, size);
    code.ins().store(flags, to, base, CURRENT);
    let distance = code.ins().isub(to, from);
    let [from, to] = [from, to].map(|space| code.ins().iadd(base, space));
    let moved = |code: &mut FunctionBuilder<'_>, holder, offset| {
        let old = code.ins().load(I64, flags, holder, offset);
        let new = code.ins().iadd(old, distance);
        code.ins().select(old, new, old)
    };
    let (poison, null) = (constant(code, I64, 9), constant(code, I64, 0));
    for object in [SPACES, SPACES + OBJECT] {
        let length = code.ins().load(I64, flags, from, object + LENGTH);
        let next = moved(code, from, object + NEXT);
        for (value, space, field) in [
            (length, to, LENGTH),
            (next, to, NEXT),
            (poison, from, LENGTH),
            (null, from, NEXT),
        ] {
            code.ins().store(flags, value, space, object + field);
        }
    }
    for root in ROOTS {
        let new = moved(code, roots, root);
        code.ins().store(flags, new, roots, root);
    }
    null
}

impl Builder<'_, '_> {
    pub fn moving_objects(&mut self) {
        self.hints.extend([
            "hint: stack_maps keep_objects".to_owned(),
            format!("hint: loads i32 region {REGION} offset {LENGTH} stable"),
            format!("hint: loads i64 region {REGION} offset {NEXT} stable"),
        ]);
        let [bits, index] = [(); 2].map(|()| {
            let term = self.any_term();
            self.read(term)
        });
        let (index, three) = (self.convert(index, I32, false), self.constant(I32, 3));
        let (callee, args) = (
            self.callee(I64, allocate),
            [self.base(), self.convert(bits, I64, false)],
        );
        let call = self.code.ins().call(callee, &args);
        let first = self.code.inst_results(call)[0];
        let mutator = Mutator {
            roots: (self.code).create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                16,
                3,
            )),
            collect: self.callee(I64, collect),
            index: self.code.ins().band(index, three),
            depth: 0,
        };
        ROOTS
            .into_iter()
            .for_each(|root| self.set_root(mutator, root, first));
        let count = self.tape.pick(&[4, 8]);
        self.mutate(mutator, count);
    }

    fn mutate(&mut self, mutator: Mutator, count: usize) {
        let inner = Mutator {
            depth: mutator.depth + 1,
            ..mutator
        };
        let nests = usize::from(mutator.depth < MAX_DEPTH);
        for _ in 0..count {
            let (root, count) = (self.tape.pick(&ROOTS), self.tape.below(4));
            match self.tape.below(9 + 3 * nests) {
                0..3 => self.safepoint(mutator),
                3..6 => self.if_not_null(mutator, root, |this, object| {
                    this.test_length(mutator, object)
                }),
                6 | 7 => self.if_not_null(mutator, root, |this, object| {
                    let (flags, target) = (this.field_flags(), this.tape.pick(&ROOTS));
                    let next = this.code.ins().load(I64, flags, object, NEXT);
                    this.set_root(mutator, target, next);
                }),
                8 => {
                    let (object, target) = (self.root(mutator, root), self.tape.pick(&ROOTS));
                    self.set_root(mutator, target, object);
                }
                9 => self.if_not_null(mutator, root, |this, _| this.mutate(inner, count)),
                10 => self.twice(|this| this.mutate(inner, count + 1)),
                // As cranelift-frontend does it: a parameter is stored, and reloaded for the next trip.
                _ => {
                    let (variable, first) = (self.code.declare_var(I64), self.root(mutator, root));
                    self.code.def_var(variable, first);
                    self.twice(|this| {
                        let object = this.code.use_var(variable);
                        this.set_root(mutator, root, object);
                        this.mutate(inner, count + 1);
                        let object = this.root(mutator, root);
                        this.code.def_var(variable, object);
                    });
                }
            }
        }
    }

    fn safepoint(&mut self, mutator: Mutator) {
        let args = [
            self.base(),
            self.code.ins().stack_addr(I64, mutator.roots, 0),
        ];
        let call = self.code.ins().call(mutator.collect, &args);
        for offset in ROOTS.map(i32::cast_unsigned) {
            let entry = UserStackMapEntry {
                ty: I64,
                slot: mutator.roots,
                offset,
            };
            self.code.func.dfg.append_user_stack_map_entry(call, entry);
        }
    }

    fn root(&mut self, mutator: Mutator, root: i32) -> Value {
        let address = self.code.ins().stack_addr(I64, mutator.roots, root);
        self.code
            .ins()
            .load(I64, MemFlagsData::trusted(), address, 0)
    }

    fn set_root(&mut self, mutator: Mutator, root: i32, object: Value) {
        let mut address = self.code.ins().stack_addr(I64, mutator.roots, root);
        // The same address, by a way that does not name the slot.
        if self.tape.one_in(12) {
            address = self
                .code
                .ins()
                .select_spectre_guard(mutator.index, address, address);
        }
        self.code
            .ins()
            .store(MemFlagsData::trusted(), object, address, 0);
    }

    /// A load from null traps, so that a test which has wrongly gone shows.
    fn field_flags(&mut self) -> MemFlagsData {
        let region = AliasRegionData {
            user_id: REGION,
            description: "object".into(),
        };
        let region = self.code.func.dfg.alias_regions.insert(region);
        let flags = MemFlagsData::new().with_trap_code(Some(TrapCode::HEAP_OUT_OF_BOUNDS));
        flags.with_alias_region(Some(region))
    }

    fn if_not_null(&mut self, mutator: Mutator, root: i32, then: impl FnOnce(&mut Self, Value)) {
        let object = self.root(mutator, root);
        let passes = if self.tape.one_in(2) {
            Passes::IfNonzero(object)
        } else {
            let null = self.constant(I64, 0);
            Passes::IfZero(self.code.ins().icmp(IntCC::Equal, object, null))
        };
        self.only_if(passes, |this| then(this, object));
    }

    fn test_length(&mut self, mutator: Mutator, object: Value) {
        let flags = self.field_flags();
        let length = self.code.ins().load(I32, flags, object, LENGTH);
        self.observe(length);
        let fits = self
            .code
            .ins()
            .icmp(IntCC::UnsignedLessThan, mutator.index, length);
        self.only_if(Passes::IfNonzero(fits), Self::mark);
    }

    fn only_if(&mut self, passes: Passes, then: impl FnOnce(&mut Self)) {
        if self.tape.one_in(3) {
            self.stop_unless(passes);
            return then(self);
        }
        let [passed, join] = self.blocks();
        self.branch(passes, passed, join);
        self.resume(passed);
        self.scope(then);
        self.code.ins().jump(join, &[]);
        self.resume(join);
    }
}
