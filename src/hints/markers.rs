//! Carries hints on values through Cranelift's mid-end, which renames, merges and moves values.
//!
//! Each such hint becomes a `trapz` with a code that the function does not use. That ties it to a
//! point, where the analyses learn from it as from any check that has been passed. Afterwards the
//! markers go, or stay as the tests of an audit.

use super::{Hints, ValueHint};
use crate::AuditFailure;
use crate::facts::domain::{Sign, Width};
use crate::values::after_definition;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    FuncRef, Function, Inst, InstBuilder, InstructionData, TrapCode, Value,
};
use smallvec::SmallVec;

/// The code of a function's markers, if it has any.
#[derive(Clone, Copy, Default)]
pub(crate) struct Markers(Option<TrapCode>);

impl Markers {
    pub fn plant(func: &mut Function, hints: &Hints) -> Self {
        if hints.values.is_empty() && hints.results.is_empty() {
            return Self(None);
        }
        let Some(code) = unused_code(func) else {
            return Self(None);
        };
        for (value, hint) in &hints.values {
            mark(func, *value, hint, code);
        }
        let mut by_callee = SecondaryMap::<FuncRef, SmallVec<[usize; 2]>>::new();
        for (index, (callee, ..)) in hints.results.iter().enumerate() {
            callee
                .declarations(func)
                .for_each(|func_ref| by_callee[func_ref].push(index));
        }
        for_each_inst(func, |func, inst| {
            let InstructionData::Call { func_ref, .. } = func.dfg.insts[inst] else {
                return;
            };
            for (_, result, hint) in by_callee[func_ref]
                .iter()
                .map(|&index| &hints.results[index])
            {
                // A tail call has no results.
                if let Some(&value) = func.dfg.inst_results(inst).get(*result) {
                    mark(func, value, hint, code);
                }
            }
        });
        Self(Some(code))
    }

    pub fn contains(self, func: &Function, inst: Inst) -> bool {
        self.0.is_some_and(|own| {
            matches!(func.dfg.insts[inst], InstructionData::CondTrap { code, .. } if code == own)
        })
    }

    pub fn remove(self, func: &mut Function) {
        self.for_each(func, |func, marker| func.layout.remove_inst(marker));
    }

    pub fn keep_as_tests(self, func: &mut Function) {
        self.for_each(func, |func, marker| {
            if let InstructionData::CondTrap { code, .. } = &mut func.dfg.insts[marker] {
                *code = AuditFailure::Hint.trap_code();
            }
        });
    }

    fn for_each(self, func: &mut Function, mut visit: impl FnMut(&mut Function, Inst)) {
        if self.0.is_some() {
            for_each_inst(func, |func, inst| {
                if self.contains(func, inst) {
                    visit(func, inst);
                }
            });
        }
    }
}

/// `visit` may remove its instruction, or add some just after it, which are passed over.
fn for_each_inst(func: &mut Function, mut visit: impl FnMut(&mut Function, Inst)) {
    let mut next_block = func.layout.entry_block();
    while let Some(block) = next_block {
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            visit(func, inst);
        }
        next_block = func.layout.next_block(block);
    }
}

fn unused_code(func: &Function) -> Option<TrapCode> {
    let mut is_used = [false; 256];
    let insts = (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block));
    for code in insts.filter_map(|inst| func.dfg.insts[inst].trap_code()) {
        is_used[usize::from(code.as_raw().get())] = true;
    }
    let mut codes = (1..AuditFailure::Hint.trap_code().as_raw().get()).rev();
    TrapCode::user(codes.find(|&code| !is_used[usize::from(code)])?)
}

fn mark(func: &mut Function, value: Value, hint: &ValueHint, code: TrapCode) -> Option<()> {
    let ty = func.dfg.value_type(value);
    // An alias gets no marker, since it does not say where its hint holds.
    let (width, mut cursor) = (Width::of(ty)?, after_definition(func, value)?);
    for (sign, interval) in hint.bounds.iter().map(|bound| bound.interval(width)) {
        let at_least = match sign {
            Sign::Unsigned => IntCC::UnsignedGreaterThanOrEqual,
            Sign::Signed => IntCC::SignedGreaterThanOrEqual,
        };
        let limits = width.limits(sign);
        for (cc, end, limit) in [
            (at_least, interval.low, limits.low),
            (at_least.swap_args(), interval.high, limits.high),
        ] {
            if end != limit {
                let end = cursor.ins().iconst(ty, width.truncate(end) as i64);
                let holds = cursor.ins().icmp(cc, value, end);
                cursor.ins().trapz(holds, code);
            }
        }
    }
    Some(())
}
