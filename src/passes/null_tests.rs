//! Tests the oldest reference to an object for null, in place of one that a collector may have moved.
//!
//! ```text
//! call fn0(), stack_map=[i64 @ ss0+0]            ; ss0 held v0
//! v2 = load ss0;  trapz v2, user1         =>     v2 = load ss0;  trapz v0, user1
//! ```
//!
//! The two are [both null or both not](crate::analysis::memory::Objects), so the test goes the same way.
//! It now repeats an earlier one, or is the same on each trip of a loop, as the other passes can see. Only
//! the conditions of branches and traps change, so the old address is never loaded from or passed on.

use crate::analysis::certificate::EarlyStep;
use crate::analysis::memory::Objects;
use crate::clif::values::{definition, floats, iconst, insts};
use crate::rewrite::{Editor, before};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Value};

/// The function has no alias. `record` is told of each rewrite.
pub(crate) fn test_oldest_references(
    func: &mut Function,
    objects: &mut Objects,
    editor: &mut Editor,
    mut record: impl FnMut(EarlyStep),
) {
    let is_test = |&inst: &Inst| {
        matches!(
            func.dfg.insts[inst],
            InstructionData::Brif { .. } | InstructionData::CondTrap { .. }
        )
    };
    for inst in Vec::from_iter(insts(func).filter(is_test)) {
        let condition = func.dfg.inst_args(inst)[0];
        let compared = compared_with_zero(func, condition);
        let moved = compared.map_or(condition, |(_, value, _)| value);
        let Some(oldest) = objects
            .older_reference(moved)
            .filter(|&oldest| stays_in_place(func, oldest) && editor.may_rewrite())
        else {
            continue;
        };
        let condition = compared.map_or(oldest, |(cc, _, zero)| {
            before(func, inst).ins().icmp(cc, oldest, zero)
        });
        func.dfg.inst_args_mut(inst)[0] = condition;
        record(EarlyStep::SameObject {
            inst,
            references: [moved, oldest],
        });
    }
}

/// The comparison, its other side and its zero, if `condition` tests for equality with zero.
fn compared_with_zero(func: &Function, condition: Value) -> Option<(IntCC, Value, Value)> {
    let (
        _,
        InstructionData::IntCompare {
            cond: cc @ (IntCC::Equal | IntCC::NotEqual),
            args: [a, b],
            ..
        },
    ) = definition(func, condition)?
    else {
        return None;
    };
    let mut sides = [(a, b), (b, a)].into_iter();
    sides
        .find(|&(_, zero)| iconst(func, zero) == Some(0))
        .map(|(value, zero)| (cc, value, zero))
}

/// The e-graph computes other values where they are used, and so might load one through an old address.
fn stays_in_place(func: &Function, value: Value) -> bool {
    definition(func, value)
        .is_none_or(|(inst, _)| !floats(func, inst) || func.dfg.inst_args(inst).is_empty())
}
