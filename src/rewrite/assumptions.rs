//! Carries hints on values through Cranelift's mid-end, which renames, merges and moves values.
//!
//! Each such hint becomes a *marker*: a `trapz` with a code that the function does not use.
//!
//! ```text
//! v3 = call fn0()
//! v4 = icmp ule v3, 255
//! trapz v4, user239        ; hint: value v3 unsigned 0..=255
//! ```
//!
//! That ties the hint to a point, where the analyses learn from it as from any check that has been
//! passed. Afterwards the markers go, or stay as the tests of an audit.
//!
//! A newer e-graph turns a marker that always fires into a `trap`, and deletes what follows. The hint is true,
//! so no run comes there. That trap stays, with one of Cranelift's own codes, which every embedder knows.
//!
//! An alias no longer says where it was defined, and its value may be defined further up, where the
//! hint is false. But every use of the alias follows its definition, so its markers go before its uses.

use crate::AuditFailure;
use crate::api::hints::{Bounds, Hints};
use crate::clif::values::{after_definition, insts};
use crate::clif::version::MAKES_TRAPS_UNCONDITIONAL;
use crate::domain::{Sign, Width};
use crate::rewrite::before;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, InstructionData, TrapCode, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The code of a function's markers, if it has any.
#[derive(Clone, Copy, Default)]
pub(crate) struct Assumptions(Option<TrapCode>);

/// The hints on an alias, and the last block that has its markers.
type AliasHints = FxHashMap<Value, (Bounds, Option<Block>)>;

impl Assumptions {
    /// Plants the hints on values, and adds to `unmatched` those that get no marker.
    pub fn plant_hints(&mut self, func: &mut Function, hints: &Hints, unmatched: &mut Hints) {
        if hints.values.is_empty() {
            return;
        }
        let Some(code) = self.code(func) else {
            return unmatched.values.extend_from_slice(&hints.values);
        };
        let mut aliases = AliasHints::default();
        for (value, hint) in &hints.values {
            if let Some(mut cursor) = after_definition(func, *value) {
                mark(&mut cursor, *value, Bounds::of(hint), code);
            } else {
                let (all, _) = aliases.entry(*value).or_default();
                *all = all.meet(Bounds::of(hint));
            }
        }
        if !aliases.is_empty() {
            mark_uses(func, &mut aliases, code);
            let is_unused = |value| matches!(aliases.get(value), Some((_, None)));
            let unused = hints.values.iter().filter(|(value, _)| is_unused(value));
            unmatched.values.extend(unused.cloned());
        }
    }

    /// Plants what holds of some results of instructions.
    pub fn plant(&mut self, func: &mut Function, results: &[(Value, Bounds)]) {
        for &(value, bounds) in results {
            let Some(code) = self.code(func) else { return };
            if let Some(mut cursor) = after_definition(func, value) {
                mark(&mut cursor, value, bounds, code);
            }
        }
    }

    /// None if the function uses every code.
    pub(super) fn code(&mut self, func: &Function) -> Option<TrapCode> {
        self.0 = self.0.or_else(|| unused_code(func));
        self.0
    }

    pub fn has_any(self) -> bool {
        self.0.is_some()
    }

    pub fn contains(self, func: &Function, inst: Inst) -> bool {
        self.0.is_some_and(|own| {
            matches!(func.dfg.insts[inst], InstructionData::CondTrap { code, .. } if code == own)
        })
    }

    pub fn remove(self, func: &mut Function) {
        self.for_each(func, |func, marker| match &mut func.dfg.insts[marker] {
            InstructionData::Trap { code, .. } => *code = TrapCode::INTEGER_OVERFLOW,
            _ => func.layout.remove_inst(marker),
        });
    }

    pub fn keep_as_tests(self, func: &mut Function) {
        self.for_each(func, |func, marker| {
            if let Some(code) = func.dfg.insts[marker].trap_code_mut() {
                *code = AuditFailure::Hint.trap_code();
            }
        });
    }

    fn for_each(self, func: &mut Function, mut visit: impl FnMut(&mut Function, Inst)) {
        if self.0.is_some() {
            for_each_inst(func, |func, inst| {
                if self.contains(func, inst)
                    || MAKES_TRAPS_UNCONDITIONAL && func.dfg.insts[inst].trap_code() == self.0
                {
                    visit(func, inst);
                }
            });
        }
    }
}

/// `visit` may remove its instruction, or add some beside it, which are passed over.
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
    for code in insts(func).filter_map(|inst| func.dfg.insts[inst].trap_code()) {
        is_used[usize::from(code.as_raw().get())] = true;
    }
    let mut codes = (1..AuditFailure::Hint.trap_code().as_raw().get()).rev();
    TrapCode::user(codes.find(|&code| !is_used[usize::from(code)])?)
}

/// Marks each alias before its first use in each block.
fn mark_uses(func: &mut Function, aliases: &mut AliasHints, code: TrapCode) {
    for_each_inst(func, |func, inst| {
        let block = func.layout.inst_block(inst);
        for value in SmallVec::<[Value; 8]>::from_iter(func.dfg.inst_values(inst)) {
            if let Some((bounds, marked)) = aliases.get_mut(&value)
                && std::mem::replace(marked, block) != block
            {
                mark(&mut before(func, inst), value, *bounds, code);
            }
        }
    });
}

fn mark(cursor: &mut FuncCursor<'_>, value: Value, bounds: Bounds, code: TrapCode) {
    let ty = cursor.func.dfg.value_type(value);
    let width = Width::of(ty).expect("hints are for integers of up to 64 bits");
    for (sign, at_least) in [
        (Sign::Unsigned, IntCC::UnsignedGreaterThanOrEqual),
        (Sign::Signed, IntCC::SignedGreaterThanOrEqual),
    ] {
        let (interval, limits) = (bounds.interval(sign, width), width.limits(sign));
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
}
