//! Volatile accesses and polls for interrupts, where Cranelift has them.
//!
//! To merge, repeat or drop one changes no result. So after the pass each is made to add its source location
//! to a hash in the buffer, and the comparison of memory shows whether the same ones ran, in the same order.
//!
//! Flags and opcodes are looked up by name, so that this builds with every release of Cranelift.

use crate::build::VOLATILE_TRACE;
use crate::tape::Tape;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode};

pub fn poll_opcode() -> Option<Opcode> {
    "interrupt_poll".parse().ok()
}

fn made_volatile(mut flags: MemFlagsData) -> Option<MemFlagsData> {
    (flags.set_by_name("volatile") == Ok(true)).then_some(flags)
}

fn insts(func: &Function) -> Vec<Inst> {
    Vec::from_iter((func.layout.blocks()).flat_map(|block| func.layout.block_insts(block)))
}

/// Makes some loads and stores of one function in three volatile.
pub fn mark_some(func: &mut Function, tape: &mut Tape<'_>) {
    if made_volatile(MemFlagsData::new()).is_none() || !tape.one_in(3) {
        return;
    }
    for inst in insts(func) {
        let dfg = &mut func.stencil.dfg;
        if let InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. } =
            &mut dfg.insts[inst]
            && let old = dfg.mem_flags[*flags]
            && !old.readonly()
            && !old.can_move()
            && let Some(new) = made_volatile(old).filter(|_| tape.one_in(3))
        {
            *flags = dfg.mem_flags.insert_unchecked(new);
        }
    }
}

/// The function's first parameter is its buffer.
pub fn trace(func: &mut Function) {
    let Some(flags) = made_volatile(MemFlagsData::trusted()) else {
        return;
    };
    for inst in insts(func) {
        let data = func.dfg.insts[inst];
        let is_volatile = |own| made_volatile(own) == Some(own);
        if Some(data.opcode()) == poll_opcode()
            || data.memflags_data(&func.dfg).is_some_and(is_volatile)
        {
            let entry = func.layout.entry_block().expect("it has an instruction");
            let (buffer, place) = (func.dfg.block_params(entry)[0], func.srcloc(inst).bits());
            let mut at = FuncCursor::new(func).at_inst(inst);
            let [factor, place] = [31, 1 + i64::from(place)].map(|n| at.ins().iconst(I64, n));
            let hash = at.ins().load(I64, flags, buffer, VOLATILE_TRACE);
            let hash = at.ins().imul(hash, factor);
            let hash = at.ins().iadd(hash, place);
            at.ins().store(flags, hash, buffer, VOLATILE_TRACE);
        }
    }
}
