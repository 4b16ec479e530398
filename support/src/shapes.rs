//! Functions that are large in one way each. All have checks that go and checks that stay.

use clif_prove::{Hints, Place};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC::{
    self, UnsignedLessThan as Below, UnsignedLessThanOrEqual as AtMost,
};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, Block, BlockArg, ExtFuncData, ExternalName, Function, InstBuilder,
    JumpTableData, MemFlagsData, StackSlotData, StackSlotKind, TrapCode, UserExternalName, Value,
};

/// The stack on which every shape must be optimized.
pub const STACK_BYTES: usize = 256 * 1024;

pub struct Shape {
    pub name: &'static str,
    /// The smaller of the two sizes that are measured.
    pub size: u32,
    /// Gives the value to return.
    build: fn(&mut Builder<'_>, u32) -> Value,
}

pub const SHAPES: &[Shape] = &[
    Shape::new("checks in one block", 6000, checks_in_one_block),
    Shape::new("chain of branches", 6000, chain_of_branches),
    Shape::new("chain of joins", 6000, chain_of_joins),
    Shape::new("chain of selects", 6000, chain_of_selects),
    Shape::new("loops in sequence", 6000, loops_in_sequence),
    Shape::new("loops to reshape", 6000, loops_to_reshape),
    Shape::new("parameters of one block", 6000, parameters),
    Shape::new("br_table targets", 6000, table_targets),
    Shape::new("back edges of one loop", 6000, back_edges),
    Shape::new("narrow counters", 6000, narrow_counters),
    Shape::new("WebAssembly accesses", 6000, wasm_accesses),
    Shape::new("variables in stack slots", 6000, slot_variables),
    Shape::new("hints on pointers", 6000, hinted_pointers),
    Shape::new("hints on regions", 6000, hinted_regions),
    Shape::new("hints on callees", 6000, hinted_callees),
    Shape::new("nested loops", 100, nested_loops),
];

impl Shape {
    const fn new(name: &'static str, size: u32, build: fn(&mut Builder<'_>, u32) -> Value) -> Self {
        Self { name, size, build }
    }

    /// In every shape, the first field is the length of a memory.
    pub fn function(&self, size: u32) -> (Function, Hints) {
        let mut hints = Hints::new();
        let length = hints.loads(I64, Place::param(0));
        length.unsigned(1 << 16..=1 << 32).only_grows();
        let mut func = Function::new();
        func.signature.params = vec![AbiParam::new(I64); 3];
        func.signature.returns = vec![AbiParam::new(I64)];
        let entry = func.dfg.make_block();
        let [pointer, index, length] = [I64; 3].map(|ty| func.dfg.append_block_param(entry, ty));
        let mut builder = Builder {
            at: FuncCursor::new(&mut func),
            hints: &mut hints,
            pointer,
            index,
            length,
        };
        builder.at.insert_block(entry);
        let result = (self.build)(&mut builder, size);
        builder.at.ins().return_(&[result]);
        (func, hints)
    }
}

struct Builder<'a> {
    at: FuncCursor<'a>,
    hints: &'a mut Hints,
    pointer: Value,
    index: Value,
    length: Value,
}

impl Builder<'_> {
    fn block(&mut self) -> Block {
        self.at.func.dfg.make_block()
    }

    /// Ends the block with a jump, and goes on in its target. Gives the parameter that takes `arg`.
    fn enter(&mut self, block: Block, arg: Value) -> Value {
        self.at.ins().jump(block, &[arg.into()]);
        self.at.insert_block(block);
        let ty = self.at.func.dfg.value_type(arg);
        self.at.func.dfg.append_block_param(block, ty)
    }

    /// Ends the block with a jump to the next trip, and goes on in the loop's exit.
    fn repeat(&mut self, head: Block, counter: Value, exit: Block) {
        let next = self.plus(counter, 1);
        self.at.ins().jump(head, &[next.into()]);
        self.at.insert_block(exit);
    }

    fn plus(&mut self, value: Value, number: u32) -> Value {
        let ty = self.at.func.dfg.value_type(value);
        let number = self.at.ins().iconst(ty, i64::from(number));
        self.at.ins().iadd(value, number)
    }

    fn load(&mut self, field: u32) -> Value {
        let offset = field.cast_signed() * 8;
        self.at
            .ins()
            .load(I64, MemFlagsData::new(), self.pointer, offset)
    }

    fn check(&mut self, cc: IntCC, index: Value, length: Value) {
        let passes = self.at.ins().icmp(cc, index, length);
        self.at.ins().trapz(passes, TrapCode::HEAP_OUT_OF_BOUNDS);
    }

    /// Goes on in a new block if `index < length`.
    fn branch(&mut self, index: Value, length: Value, otherwise: Block, args: &[BlockArg]) {
        let (passes, next) = (self.at.ins().icmp(Below, index, length), self.block());
        self.at.ins().brif(passes, next, &[], otherwise, args);
        self.at.insert_block(next);
    }

    /// Two checks, of which the first implies the second.
    fn access(&mut self, index: Value) {
        self.check(Below, index, self.length);
        let next = self.plus(index, 1);
        self.check(AtMost, next, self.length);
    }
}

/// Each of 64 variables lives through all the joins.
fn slot_variables(b: &mut Builder<'_>, size: u32) -> Value {
    const VARIABLES: i32 = 64;
    let frame = StackSlotData::new(
        StackSlotKind::ExplicitSlot,
        8 * VARIABLES.cast_unsigned(),
        3,
    );
    let frame = b.at.func.create_sized_stack_slot(frame);
    let (address, flags) = (
        b.at.ins().stack_addr(I64, frame, 0),
        MemFlagsData::trusted(),
    );
    for variable in 0..VARIABLES {
        b.at.ins().store(flags, b.index, address, 8 * variable);
    }
    for field in 0..size {
        let (offset, join) = (8 * (field.cast_signed() % VARIABLES), b.block());
        let loaded = b.load(field);
        b.branch(loaded, b.length, join, &[]);
        b.at.ins().store(flags, loaded, address, offset);
        b.at.ins().jump(join, &[]);
        b.at.insert_block(join);
        let variable = b.at.ins().load(I64, flags, address, offset);
        b.access(variable);
    }
    b.index
}

fn checks_in_one_block(b: &mut Builder<'_>, size: u32) -> Value {
    (0..size / 2).fold(b.index, |index, field| {
        let step = b.load(field);
        let index = b.at.ins().iadd(index, step);
        b.access(index);
        index
    })
}

fn chain_of_branches(b: &mut Builder<'_>, size: u32) -> Value {
    let exit = b.block();
    let lowest = (0..size).fold(b.length, |bound, field| {
        let lower = b.load(field);
        b.branch(lower, bound, exit, &[lower.into()]);
        b.check(AtMost, lower, if field % 2 == 0 { bound } else { b.index });
        lower
    });
    b.enter(exit, lowest)
}

fn chain_of_joins(b: &mut Builder<'_>, size: u32) -> Value {
    (0..size).fold(b.index, |index, field| {
        let (join, other) = (b.block(), b.load(field));
        b.branch(other, index, join, &[index.into()]);
        let lesser = b.enter(join, other);
        b.access(lesser);
        lesser
    })
}

fn chain_of_selects(b: &mut Builder<'_>, size: u32) -> Value {
    (0..size).fold(b.index, |index, field| {
        let other = b.load(field);
        let fits = b.at.ins().icmp(Below, other, b.length);
        let chosen = b.at.ins().select(fits, other, index);
        b.access(chosen);
        chosen
    })
}

/// Each loop starts where the one before it ended.
fn loops_in_sequence(b: &mut Builder<'_>, size: u32) -> Value {
    (0..size).fold(b.index, |first, field| {
        let (head, exit, end) = (b.block(), b.block(), b.load(field));
        b.check(AtMost, end, b.length);
        let counter = b.enter(head, first);
        b.branch(counter, end, exit, &[]);
        b.check(Below, counter, b.length);
        b.repeat(head, counter, exit);
        counter
    })
}

/// Each parameter is passed the one before it, so that all depend on each other.
fn parameters(b: &mut Builder<'_>, size: u32) -> Value {
    let (head, exit, zero) = (b.block(), b.block(), b.at.ins().iconst(I64, 0));
    b.at.ins().jump(head, &vec![zero.into(); size as usize]);
    b.at.insert_block(head);
    let mut params = Vec::from_iter((0..size).map(|_| b.at.func.dfg.append_block_param(head, I64)));
    params.iter().for_each(|&param| b.access(param));
    params.rotate_right(1);
    b.branch(params[0], b.index, exit, &[]);
    params[0] = b.plus(params[0], 1);
    let args = Vec::from_iter(params.iter().map(|&param| param.into()));
    b.at.ins().jump(head, &args);
    b.at.insert_block(exit);
    params[1]
}

fn table_targets(b: &mut Builder<'_>, size: u32) -> Value {
    let (join, default) = (b.block(), b.block());
    let targets = Vec::from_iter((0..size).map(|_| b.block()));
    let dfg = &mut b.at.func.dfg;
    let calls = Vec::from_iter(targets.iter().map(|&target| dfg.block_call(target, &[])));
    let table = JumpTableData::new(dfg.block_call(default, &[]), &calls);
    let (table, index) = (
        dfg.jump_tables.push(table),
        b.at.ins().ireduce(I32, b.index),
    );
    b.at.ins().br_table(index, table);
    for (target, field) in targets.into_iter().zip(0..) {
        b.at.insert_block(target);
        let (limit, result) = (b.at.ins().iconst(I32, i64::from(field)), b.load(field));
        b.check(AtMost, index, limit);
        b.check(Below, result, b.length);
        b.at.ins().jump(join, &[result.into()]);
    }
    b.at.insert_block(default);
    let result = b.enter(join, b.length);
    b.access(result);
    result
}

/// An interpreter's loop, in which each case goes back to the top.
fn back_edges(b: &mut Builder<'_>, size: u32) -> Value {
    let (head, zero) = (b.block(), b.at.ins().iconst(I64, 0));
    let position = b.enter(head, zero);
    b.access(position);
    for field in 0..size {
        let (limit, next) = (b.load(field), b.plus(position, field % 4 + 1));
        b.check(AtMost, position, b.length);
        b.check(Below, limit, next);
        b.branch(limit, b.index, head, &[next.into()]);
    }
    position
}

/// Loops in sequence on one 32-bit counter, which each extends.
fn narrow_counters(b: &mut Builder<'_>, size: u32) -> Value {
    let [first, end] = [b.index, b.length].map(|wide| b.at.ins().ireduce(I32, wide));
    let last = (0..size).fold(first, |first, _| {
        let (head, exit) = (b.block(), b.block());
        let counter = b.enter(head, first);
        b.branch(counter, end, exit, &[]);
        let index = b.at.ins().uextend(I64, counter);
        b.access(index);
        b.check(Below, b.index, index);
        b.repeat(head, counter, exit);
        counter
    });
    b.at.ins().uextend(I64, last)
}

/// Each access loads the length again, and gives the index of the next.
fn wasm_accesses(b: &mut Builder<'_>, size: u32) -> Value {
    (0..size / 2).fold(b.index, |wide, _| {
        let narrow = b.at.ins().ireduce(I32, wide);
        let index = b.at.ins().uextend(I64, narrow);
        let (address, flags) = (b.at.ins().iadd(b.length, index), MemFlagsData::new());
        for end in [16, 8] {
            let (length, end) = (b.load(0), b.at.ins().iconst(I64, end));
            let last = b.at.ins().isub(length, end);
            b.check(AtMost, index, last);
            b.at.ins().store(flags, wide, address, 0);
        }
        b.at.ins().load(I64, flags, address, 8)
    })
}

/// Each loop has a load to hoist, a check to peel and a test to rotate. All leave by one exit too, and the
/// counter of each is used at the very end.
fn loops_to_reshape(b: &mut Builder<'_>, size: u32) -> Value {
    let (mut counters, failed) = (Vec::new(), b.block());
    for field in 0..size / 4 {
        let (head, exit, bound) = (b.block(), b.block(), b.load(field));
        let counter = b.enter(head, b.index);
        let length = b.at.ins().load(I64, MemFlagsData::trusted(), bound, 0);
        b.branch(counter, length, exit, &[]);
        b.branch(bound, b.length, failed, &[counter.into()]);
        b.access(counter);
        b.repeat(head, counter, exit);
        counters.push(counter);
    }
    let sum = counters
        .into_iter()
        .fold(b.index, |sum, counter| b.at.ins().bxor(sum, counter));
    b.enter(failed, sum)
}

/// Each loop starts from the counter of the one around it.
fn nested_loops(b: &mut Builder<'_>, depth: u32) -> Value {
    let (mut counter, mut open) = (b.at.ins().iconst(I64, 0), Vec::new());
    for _ in 0..depth {
        let (head, exit) = (b.block(), b.block());
        counter = b.enter(head, counter);
        b.branch(counter, b.index, exit, &[]);
        b.access(counter);
        open.push((head, counter, exit));
    }
    for (head, counter, exit) in open.into_iter().rev() {
        b.repeat(head, counter, exit);
    }
    b.index
}

/// Checks a value whose hint says that it is small.
fn hinted(b: &mut Builder<'_>, value: Value) {
    let limit = b.at.ins().iconst(I64, 100);
    b.check(Below, value, limit);
    b.check(Below, value, b.length);
}

fn hinted_pointers(b: &mut Builder<'_>, size: u32) -> Value {
    for field in 1..=size {
        let pointer = b.load(field);
        let value = b.at.ins().load(I64, MemFlagsData::new(), pointer, 8);
        let place = Place::param(0).deref(field.cast_signed() * 8).offset(8);
        b.hints.loads(I64, place).unsigned(0..=99);
        hinted(b, value);
    }
    b.index
}

/// Cranelift has room for about 65,000 memory flags, so four fields share a region.
fn hinted_regions(b: &mut Builder<'_>, size: u32) -> Value {
    for index in 0..size {
        let (user_id, offset) = (index / 4, index.cast_signed() % 4 * 8);
        let data = AliasRegionData {
            user_id,
            description: "field".into(),
        };
        let region = b.at.func.dfg.alias_regions.insert(data);
        let flags = MemFlagsData::new().with_alias_region(Some(region));
        let address = b.plus(b.index, index * 32);
        let value = b.at.ins().load(I64, flags, address, offset);
        (b.hints.loads(I64, Place::region(user_id).offset(offset))).unsigned(0..=99);
        hinted(b, value);
    }
    b.index
}

fn hinted_callees(b: &mut Builder<'_>, size: u32) -> Value {
    let mut signature = b.at.func.signature.clone();
    signature.params.clear();
    let signature = b.at.func.import_signature(signature);
    for index in 0..size {
        let name = UserExternalName::new(0, index);
        let declared = b.at.func.declare_imported_user_function(name.clone());
        let callee = b.at.func.import_function(ExtFuncData {
            name: ExternalName::User(declared),
            signature,
            colocated: false,
            patchable: false,
        });
        let call = b.at.ins().call(callee, &[]);
        b.hints.result(name.clone(), 0).unsigned(0..=99);
        b.hints.writes_nothing(name);
        hinted(b, b.at.func.dfg.first_result(call));
    }
    b.index
}
