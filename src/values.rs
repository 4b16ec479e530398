//! Small questions about how and where a value is defined.

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Value, ValueDef};

/// The instruction that gives a value, unless it is a block's parameter.
pub(crate) fn definition(func: &Function, value: Value) -> Option<(Inst, InstructionData)> {
    let inst = func.dfg.value_def(value).inst()?;
    Some((inst, func.dfg.insts[inst]))
}

/// The immediate of the `iconst` that gives a value.
pub(crate) fn iconst(func: &Function, value: Value) -> Option<u64> {
    match definition(func, value)? {
        (_, InstructionData::UnaryImm { imm, .. }) => Some(imm.bits().cast_unsigned()),
        _ => None,
    }
}

/// The block that defines the value, if that definition is part of the function.
pub(crate) fn home(func: &Function, value: Value) -> Option<Block> {
    match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) => func.layout.inst_block(inst),
        ValueDef::Param(block, _) => func.layout.is_block_inserted(block).then_some(block),
        ValueDef::Union(..) => None,
    }
}

/// A cursor that inserts just after `value` is defined, with that source location. There is none
/// for an alias, or for a value that its instruction or block has given up.
pub(crate) fn after_definition(func: &mut Function, value: Value) -> Option<FuncCursor<'_>> {
    let block = home(func, value).filter(|_| func.dfg.value_is_attached(value))?;
    let Some((inst, _)) = definition(func, value) else {
        return Some(FuncCursor::new(func).at_first_insertion_point(block));
    };
    let mut cursor = FuncCursor::new(func).after_inst(inst);
    cursor.use_srcloc(inst);
    Some(cursor)
}

/// Whether every way to `inst` has defined `value`. The dominator tree must be up to date.
pub(crate) fn is_defined_before(ctx: &Context, value: Value, inst: Inst) -> bool {
    let Context { func, domtree, .. } = ctx;
    match func.dfg.value_def(value) {
        ValueDef::Result(own, _) => own != inst && domtree.dominates(own, inst, &func.layout),
        ValueDef::Param(block, _) => domtree.dominates(block, inst, &func.layout),
        ValueDef::Union(..) => false,
    }
}
