//! Turns the hint `no_underflow` into a least value: the greatest constant that the function subtracts
//! from a load of that place. It costs one walk, and only if there is such a hint.

use super::places::{FactsId, PlaceTree};
use crate::api::hints::LoadHint;
use crate::clif::opcodes::narrow_load;
use crate::clif::values::{definition, iconst, insts};
use crate::domain::Sign;
use cranelift_codegen::ir::{Endianness, Function, Inst, InstructionData, Opcode};
use rustc_hash::FxHashMap;

/// The least value of each place that has the hint. `places` was computed from `hints`.
pub(super) fn minimums(
    func: &Function,
    hints: &[LoadHint],
    places: &PlaceTree,
    endianness: Endianness,
) -> FxHashMap<FactsId, u64> {
    let hinted = (0..hints.len()).filter(|&index| hints[index].no_underflow);
    let hinted = hinted.filter_map(|index| places.of_hint(index));
    let mut minimums = FxHashMap::from_iter(hinted.map(|id| (id, 0)));
    if minimums.is_empty() {
        return minimums;
    }
    for (load, taken) in insts(func).filter_map(|inst| subtraction(func, inst)) {
        for id in places.naming(func, load, endianness) {
            minimums.entry(id).and_modify(|min| *min = taken.max(*min));
        }
    }
    minimums
}

/// The load and the constant in `isub load, constant`. The load may be extended with zeros.
fn subtraction(func: &Function, inst: Inst) -> Option<(Inst, u64)> {
    let InstructionData::Binary {
        opcode: Opcode::Isub,
        args: [length, taken],
    } = func.dfg.insts[inst]
    else {
        return None;
    };
    let (load, data) = match definition(func, length)? {
        (
            _,
            InstructionData::Unary {
                opcode: Opcode::Uextend,
                arg,
            },
        ) => definition(func, arg)?,
        other => other,
    };
    let is_signed = matches!(narrow_load(data.opcode()), Some((Sign::Signed, _)));
    Some((load, iconst(func, taken)?)).filter(|_| !is_signed)
}
