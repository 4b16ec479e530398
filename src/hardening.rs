//! Which values must stay what they are even while a branch is mispredicted.
//!
//! A fact that rests on a branch or a trap is false then. If it took a mask, a clamp or an extension
//! out of an address, or out of the condition of a Spectre guard, the processor could be made to
//! load from anywhere. So such values are rewritten only by facts that hold in speculation too.
//!
//! A value that is returned, or stored outside a stack slot, is not followed further.

use crate::edges::{Arguments, Incoming};
use crate::facts::Trust;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};

#[derive(Default)]
pub(crate) struct Hardening {
    is_on: bool,
    /// How many values there were when `sensitive` was computed, which is on the first question.
    surveyed: Option<usize>,
    sensitive: EntitySet<Value>,
    pending: Vec<Value>,
    incoming: Incoming,
    arguments: Arguments,
}

impl Hardening {
    pub fn start(&mut self, is_on: bool) {
        (self.is_on, self.surveyed) = (is_on, None);
    }

    /// Has the next question look at the function afresh.
    pub fn forget(&mut self) {
        self.surveyed = None;
    }

    /// The runs in which a fact must hold to decide a Spectre guard.
    pub fn trust_for_guards(&self) -> Trust {
        if self.is_on {
            Trust::Speculated
        } else {
            Trust::Executed
        }
    }

    /// The runs in which a fact must hold to replace `value`.
    pub fn trust_for(&mut self, func: &Function, value: Value) -> Trust {
        if !self.is_on {
            return Trust::Executed;
        }
        let surveyed = self.surveyed.unwrap_or_else(|| self.survey(func));
        // A newer value may have taken the place of a sensitive one.
        if value.index() >= surveyed || self.sensitive.contains(value) {
            Trust::Speculated
        } else {
            Trust::Executed
        }
    }

    /// Marks all from which a guard or an address is computed.
    fn survey(&mut self, func: &Function) -> usize {
        self.sensitive.clear();
        self.incoming.compute(func);
        self.arguments.compute(func, &self.incoming);
        for inst in func
            .layout
            .blocks()
            .flat_map(|block| func.layout.block_insts(block))
        {
            self.pending.extend(sensitive_operands(func, inst));
        }
        while let Some(value) = self.pending.pop() {
            if !self.sensitive.insert(value) {
                continue;
            }
            match func.dfg.value_def(value) {
                _ if !func.dfg.value_is_real(value) => {
                    self.pending.push(func.dfg.resolve_aliases(value))
                }
                ValueDef::Result(inst, _) => self.pending.extend(func.dfg.inst_args(inst)),
                _ => self.pending.extend(self.arguments.of(value).flatten()),
            }
        }
        *self.surveyed.insert(func.dfg.num_values())
    }
}

fn sensitive_operands(func: &Function, inst: Inst) -> &[Value] {
    let (data, args) = (&func.dfg.insts[inst], func.dfg.inst_args(inst));
    let opcode = data.opcode();
    match *data {
        // What is put in a stack slot is a variable that may come back as an address.
        InstructionData::Store {
            args: [_, address], ..
        } if !is_in_stack_slot(func, address) => &args[1..],
        // A callee may make an address of any argument.
        _ if opcode.can_load()
            || opcode.can_store()
            || opcode.is_call()
            || opcode == Opcode::SelectSpectreGuard =>
        {
            args
        }
        _ => &[],
    }
}

fn is_in_stack_slot(func: &Function, address: Value) -> bool {
    let definition = |value| {
        func.dfg
            .value_def(value)
            .inst()
            .map(|inst| func.dfg.insts[inst])
    };
    let is_slot = |value| matches!(definition(value), Some(InstructionData::StackAddr { .. }));
    match definition(address) {
        Some(InstructionData::Binary {
            opcode: Opcode::Iadd,
            args,
        }) => args.into_iter().any(is_slot),
        _ => is_slot(address),
    }
}
