//! Removes what no effect depends on: instructions, parameters, cycles of them, and overflow flags.

use super::params;
use crate::edges::{Arguments, Incoming, is_in_layout};
use crate::essa::with_flag;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    Block, ExceptionTableItem, Function, Inst, InstructionData, Value, ValueDef,
};

#[derive(Default)]
pub(super) struct Liveness {
    live: EntitySet<Value>,
    pending: Vec<Value>,
    /// The instructions that have no effect.
    pure: Vec<Inst>,
}

impl Liveness {
    pub fn remove_dead(
        &mut self,
        func: &mut Function,
        blocks: &[Block],
        incoming: &Incoming,
        arguments: &Arguments,
    ) {
        self.live.clear();
        for &block in blocks {
            self.mark_roots(func, block, arguments);
        }
        // A debugger may show a value that has a label.
        let labelled = func
            .dfg
            .values_labels
            .iter()
            .flat_map(|labels| labels.keys().copied());
        self.pending
            .extend(labelled.filter(|&value| is_present(func, value)));
        while let Some(value) = self.pending.pop() {
            if self.live.insert(value) {
                match func.dfg.value_def(value) {
                    _ if !func.dfg.value_is_real(value) => {
                        self.pending.push(func.dfg.resolve_aliases(value))
                    }
                    ValueDef::Result(inst, _) => self.pending.extend(func.dfg.inst_args(inst)),
                    _ => self.pending.extend(arguments.of(value).flatten()),
                }
            }
        }
        for inst in self.pure.drain(..) {
            match *func.dfg.inst_results(inst) {
                ref results if !results.iter().any(|&result| self.live.contains(result)) => {
                    func.layout.remove_inst(inst)
                }
                [result, flag] if !self.live.contains(flag) => drop_flag(func, inst, result),
                _ => {}
            }
        }
        for &block in blocks {
            params::retain(func, incoming, block, |param| self.live.contains(param));
        }
    }

    fn mark_roots(&mut self, func: &Function, block: Block, arguments: &Arguments) {
        // The signature fixes the entry's parameters, and a `try_call` those that take its outcome.
        let is_fixed = |&param: &Value| {
            arguments.of(param).len() == 0 || arguments.of(param).any(|arg| arg.is_none())
        };
        self.pending.extend(
            func.dfg
                .block_params(block)
                .iter()
                .copied()
                .filter(is_fixed),
        );
        for inst in func.layout.block_insts(block) {
            if !has_effect(func, inst) {
                self.pure.push(inst);
                continue;
            }
            self.pending.extend(func.dfg.inst_args(inst));
            for item in func.dfg.insts[inst]
                .exception_table()
                .into_iter()
                .flat_map(|table| func.dfg.exception_tables[table].items())
            {
                if let ExceptionTableItem::Context(context) = item {
                    self.pending.push(context);
                }
            }
        }
    }
}

fn is_present(func: &Function, value: Value) -> bool {
    func.dfg.value_is_real(value) && func.dfg.value_is_attached(value) && is_in_layout(func, value)
}

pub(crate) fn has_effect(func: &Function, inst: Inst) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    match func.dfg.insts[inst] {
        InstructionData::Load { flags, .. } => !func.dfg.mem_flags[flags].notrap(),
        _ => {
            opcode.is_terminator()
                || opcode.is_call()
                || opcode.can_trap()
                || opcode.can_load()
                || opcode.can_store()
                || opcode.other_side_effects()
        }
    }
}

/// An operation whose overflow flag is dead is the plain one, which wraps in the same way.
fn drop_flag(func: &mut Function, inst: Inst, result: Value) {
    if let InstructionData::Binary { opcode, args } = func.dfg.insts[inst]
        && let Some((_, op)) = with_flag(opcode)
    {
        func.dfg.insts[inst] = InstructionData::Binary {
            opcode: op.opcode(),
            args,
        };
        func.dfg.clear_results(inst);
        let ty = func.dfg.value_type(result);
        func.dfg
            .make_inst_results_reusing(inst, ty, [Some(result)].into_iter());
    }
}
