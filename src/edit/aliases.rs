//! Replaces one value by another, and keeps right what hangs on it: its labels, and the loads that it
//! holds in place.

use cranelift_codegen::ir::{
    Function, Inst, InstructionData, MemFlags, MemFlagsData, Value, ValueDef,
    ValueLabelAssignments, ValueLabelStart,
};
use smallvec::{SmallVec, smallvec};

/// An address made of more values is taken to have changed.
const MAX_ADDRESS_PARTS: usize = 32;
/// Cranelift follows a label's aliases no further.
const MAX_LABEL_ALIASES: usize = 10;

#[derive(Default)]
pub(crate) struct Aliases {
    are_pending: bool,
    distrusts_params: bool,
    pinned: Vec<Inst>,
}

impl Aliases {
    /// Whether the function's table of memory flags has room for each entry once more.
    pub fn have_room(func: &Function) -> bool {
        MemFlags::with_number(u32::from(u16::MAX / 2))
            .is_some_and(|half| !func.dfg.mem_flags.is_valid(half))
    }

    /// Makes `value`, which nothing defines any more, another name for `with`.
    pub fn make(&mut self, func: &mut Function, value: Value, with: Value) {
        let with = func.dfg.resolve_aliases(with);
        move_labels(func, value, with);
        func.dfg.change_to_alias(value, with);
        self.are_pending = true;
    }

    /// Says that edges or arguments may have changed. A later mid-end may then find a parameter
    /// needless, so that it no longer holds a load in place.
    pub fn distrust_params(&mut self) {
        self.distrusts_params = true;
    }

    /// Puts the values for which aliases stand in their places.
    pub fn resolve(&mut self, func: &mut Function) {
        if self.are_pending || self.distrusts_params {
            self.pin_loads(func);
        }
        if self.are_pending {
            func.dfg.resolve_all_aliases();
        }
        (self.are_pending, self.distrusts_params) = (false, false);
    }

    /// A `can_move` load is held in place only by its operands. With one of them replaced, a later
    /// mid-end could lift it above the test that made the replacement right.
    fn pin_loads(&mut self, func: &mut Function) {
        for inst in func
            .layout
            .blocks()
            .flat_map(|block| func.layout.block_insts(block))
        {
            if let InstructionData::Load { flags, arg, .. } = func.dfg.insts[inst]
                && func.dfg.mem_flags[flags].can_move()
                && may_have_changed(func, arg, self.distrusts_params)
            {
                self.pinned.push(inst);
            }
        }
        let dfg = &mut func.stencil.dfg;
        for inst in self.pinned.drain(..) {
            if let InstructionData::Load { flags, .. } = &mut dfg.insts[inst] {
                *flags = dfg
                    .mem_flags
                    .insert_unchecked(without_can_move(dfg.mem_flags[*flags]));
            }
        }
    }
}

/// An instruction that cannot move still holds its users where it did, and so may a parameter.
fn may_have_changed(func: &Function, address: Value, distrusts_params: bool) -> bool {
    let mut pending: SmallVec<[Value; 8]> = smallvec![address];
    for _ in 0..MAX_ADDRESS_PARTS {
        let Some(value) = pending.pop() else {
            return false;
        };
        if !func.dfg.value_is_real(value) {
            return true;
        }
        let inst = match func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => inst,
            ValueDef::Param(block, _)
                if distrusts_params && Some(block) != func.layout.entry_block() =>
            {
                return true;
            }
            _ => continue,
        };
        let can_move = match func.dfg.insts[inst] {
            InstructionData::Load { flags, .. } => func.dfg.mem_flags[flags].can_move(),
            data => !data.opcode().is_call() && !data.opcode().can_trap(),
        };
        if can_move {
            pending.extend_from_slice(func.dfg.inst_args(inst));
        }
    }
    true
}

/// Cranelift can set the flag, but not clear it.
fn without_can_move(old: MemFlagsData) -> MemFlagsData {
    let mut new = MemFlagsData::new()
        .with_trap_code(old.trap_code())
        .with_alias_region(old.alias_region());
    if let Some(endianness) = old.explicit_endianness() {
        new.set_endianness(endianness);
    }
    if old.aligned() {
        new.set_aligned();
    }
    if old.readonly() {
        new.set_readonly();
    }
    new
}

/// Cranelift drops the labels of an alias.
fn move_labels(func: &mut Function, from: Value, to: Value) -> Option<()> {
    let labels = func
        .dfg
        .values_labels
        .as_mut()
        .filter(|labels| labels.contains_key(&from))?;
    let [mut more, mut starts] = [from, to].map(|value| -> Vec<ValueLabelStart> {
        let mut assignment = labels.remove(&value);
        for _ in 0..MAX_LABEL_ALIASES {
            match assignment {
                Some(ValueLabelAssignments::Alias { value, .. }) => {
                    assignment = labels.get(&value).cloned()
                }
                Some(ValueLabelAssignments::Starts(starts)) => return starts,
                None => break,
            }
        }
        Vec::new()
    });
    if more.len() > starts.len() {
        std::mem::swap(&mut more, &mut starts);
    }
    starts.append(&mut more);
    labels.insert(to, ValueLabelAssignments::Starts(starts));
    Some(())
}
