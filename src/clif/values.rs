//! Small questions about how and where a value is defined.

use super::version::is_volatile;
use crate::clif::effects::has_effect;
use crate::clif::opcodes::narrow_load;
use crate::domain::Width;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstructionData, MemFlagsData, Opcode, Value, ValueDef,
    types,
};

/// The instructions of the function, in layout order.
pub(crate) fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block))
}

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

/// Whether Cranelift's mid-end puts the instruction wherever its operands allow.
pub(crate) fn floats(func: &Function, inst: Inst) -> bool {
    match func.dfg.insts[inst] {
        InstructionData::Load { opcode, flags, .. } => {
            let flags = func.dfg.mem_flags[flags];
            opcode == Opcode::Load && flags.readonly() && flags.notrap() && flags.can_move()
        }
        ref data => !has_effect(func, data) && func.dfg.inst_results(inst).len() == 1,
    }
}

/// The address, offset and flags of a plain load in the target's own byte order.
pub(crate) fn native_load(
    func: &Function,
    inst: Inst,
    native: Endianness,
) -> Option<(Value, i32, MemFlagsData)> {
    let InstructionData::Load {
        arg, offset, flags, ..
    } = func.dfg.insts[inst]
    else {
        return None;
    };
    let flags = func.dfg.mem_flags[flags];
    (flags.endianness(native) == native && !is_volatile(func, &func.dfg.insts[inst])).then_some((
        arg,
        offset.into(),
        flags,
    ))
}

/// How many bits a plain load of an integer reads.
pub(crate) fn loaded_width(func: &Function, load: Inst) -> Option<Width> {
    let narrow = narrow_load(func.dfg.insts[load].opcode()).map(|(_, width)| width);
    narrow.or(Width::of(func.dfg.value_type(func.dfg.first_result(load))))
}

/// The address of an access, with a constant that is added to it moved into the offset.
pub(crate) fn base_and_offset(func: &Function, address: Value, offset: i32) -> (Value, i32) {
    let moved = || {
        let InstructionData::Binary {
            opcode: Opcode::Iadd,
            args: [a, b],
        } = definition(func, address)?.1
        else {
            return None;
        };
        let (base, added) =
            (iconst(func, b).map(|added| (a, added))).or_else(|| Some((b, iconst(func, a)?)))?;
        Some((
            base,
            offset.checked_add(added.cast_signed().try_into().ok()?)?,
        ))
    };
    let (base, offset) = moved().unwrap_or((address, offset));
    (func.dfg.resolve_aliases(base), offset)
}

/// The 32 bits that `value` extends with zeros to 64.
pub(crate) fn unextended(func: &Function, value: Value) -> Option<Value> {
    match definition(func, value)?.1 {
        InstructionData::Unary {
            opcode: Opcode::Uextend,
            arg,
        } if [arg, value].map(|it| func.dfg.value_type(it)) == [types::I32, types::I64] => {
            Some(arg)
        }
        _ => None,
    }
}
