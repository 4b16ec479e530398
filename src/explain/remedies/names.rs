//! The names by which the embedder knows the values that a remedy may speak of.

use crate::clif::values::{after_definition, definition, iconst};
use crate::explain::Naming;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, Opcode, Value};
use rustc_hash::FxHashSet;

/// For each value: its name, and what it was when the early stage began. They differ for what peeling has made.
pub(super) struct Names(SecondaryMap<Value, Option<(Value, Value)>>);

impl Names {
    /// The mid-end repeats a mask under a new name in each block that uses it, where no test before a
    /// loop could see it. So each mask of the input is put into `func` once more, beside its operand.
    pub fn restore(func: &mut Function, naming: Naming<'_>) -> Self {
        let (mut names, mut restored) = (SecondaryMap::new(), FxHashSet::default());
        for value in Vec::from_iter(func.dfg.values()) {
            let origin = naming.loops.origin(value);
            if origin.index() >= naming.input_values {
                continue;
            }
            names[value] = Some((origin, value));
            if let Some((opcode, operand, mask)) = as_mask(func, value)
                && restored.insert((opcode, operand, mask))
                && let Some(mut cursor) = after_definition(func, operand)
            {
                let ty = cursor.func.dfg.value_type(operand);
                let mask = cursor.ins().iconst(ty, mask);
                let (inst, dfg) = cursor.ins().Binary(opcode, ty, operand, mask);
                names[dfg.first_result(inst)] = Some((origin, value));
            }
        }
        Self(names)
    }

    pub fn of(&self, value: Value) -> Option<Value> {
        self.0[value].map(|(name, _)| name)
    }

    pub fn before_early_stage(&self, value: Value) -> Option<Value> {
        self.0[value].map(|(_, before)| before)
    }
}

/// The instruction of `value` need not be in the layout any more.
fn as_mask(func: &Function, value: Value) -> Option<(Opcode, Value, i64)> {
    let real = |value| func.dfg.value_is_real(value).then_some(value);
    let InstructionData::Binary {
        opcode: opcode @ (Opcode::Band | Opcode::Bor | Opcode::Bxor),
        args: [operand, mask],
    } = definition(func, real(value)?)?.1
    else {
        return None;
    };
    Some((
        opcode,
        real(operand)?,
        iconst(func, real(mask)?)?.cast_signed(),
    ))
}
