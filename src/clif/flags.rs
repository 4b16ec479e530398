//! Memory flags, which Cranelift keeps in a table of at most 65,535 entries for each function.
//!
//! To *pin* a load is to clear its `can_move`, so that no mid-end moves it. That is always sound.

use super::version::without_can_move;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    Function, GlobalValueData, Inst, InstructionData, MemFlags, MemFlagsSet, Value,
};

/// The address of a load that has the flag `can_move`.
#[inline]
pub(crate) fn movable_address(func: &Function, data: &InstructionData) -> Option<Value> {
    match *data {
        InstructionData::Load { flags, arg, .. } if func.dfg.mem_flags[flags].can_move() => {
            Some(arg)
        }
        _ => None,
    }
}

/// Whether the function's table of memory flags has room for each entry once more.
pub(crate) fn has_room_to_pin(func: &Function) -> bool {
    MemFlags::with_number(u32::from(u16::MAX / 2))
        .is_some_and(|half| !func.dfg.mem_flags.is_valid(half))
}

/// Pins every load. That needs no room, since the table of flags is built anew and cannot grow.
pub(crate) fn pin_all_loads(func: &mut Function) {
    let stencil = &mut func.stencil;
    let dfg = &mut stencil.dfg;
    let insts = (0..dfg.num_insts()).map(Inst::new);
    let old = std::mem::replace(&mut dfg.mem_flags, MemFlagsSet::new());
    let mut pin = |flags: &mut MemFlags| {
        *flags = (dfg.mem_flags).insert_unchecked(without_can_move(old[*flags]));
    };
    // Lowering looks up some entries that no instruction names.
    let entries = (0..).map_while(MemFlags::with_number);
    for mut flags in entries.take_while(|&flags| old.is_valid(flags)) {
        pin(&mut flags);
    }
    for inst in insts {
        if let Some(flags) = dfg.insts[inst].memflags_mut() {
            pin(flags);
        }
    }
    for global in stencil.global_values.values_mut() {
        if let GlobalValueData::Load { flags, .. } = global {
            pin(flags);
        }
    }
}

/// Pins one load. The function must [have room](has_room_to_pin).
pub(crate) fn pin(func: &mut Function, load: Inst) {
    let dfg = &mut func.stencil.dfg;
    if let InstructionData::Load { flags, .. } = &mut dfg.insts[load] {
        *flags = (dfg.mem_flags).insert_unchecked(without_can_move(dfg.mem_flags[*flags]));
    }
}
