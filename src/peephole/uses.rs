//! How many users each value has, not counting those that are about to go.

use crate::hints::Markers;
use crate::tidy::has_effect;
use crate::transform::Transform;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};

/// An instruction that a rule may match.
pub(super) struct Root {
    pub inst: Inst,
    pub block: Block,
    pub value: Value,
    /// Whether it is a comparison on which a branch, a trap or a `select` turns.
    pub is_tested: bool,
}

#[derive(Default)]
pub(super) struct Uses {
    counts: SecondaryMap<Value, u32>,
    /// The last is the first in the function.
    pub roots: Vec<Root>,
    doomed: EntitySet<Inst>,
    tested: EntitySet<Value>,
    released: Vec<Inst>,
}

impl Uses {
    /// One walk backwards meets all users of a result before its instruction. Every argument of an
    /// edge counts as used.
    pub fn compute(&mut self, t: &Transform<'_>, markers: Markers) {
        let (func, essa) = (&*t.func, &t.facts.essa);
        self.counts.clear();
        self.counts.resize(func.dfg.num_values());
        self.tested.clear();
        self.doomed.clear();
        self.doomed.extend(t.editor.doomed());
        for &block in essa.flow.order().iter().rev() {
            for inst in func.layout.block_insts(block).rev() {
                let results = func.dfg.inst_results(inst);
                let is_used = results.iter().any(|&result| self.counts[result] > 0);
                if is_used
                    || (has_effect(func, inst)
                        && !self.doomed.contains(inst)
                        && !markers.contains(func, inst))
                {
                    self.add(func, inst);
                    self.classify(t, block, inst, results);
                }
            }
        }
    }

    fn classify(&mut self, t: &Transform<'_>, block: Block, inst: Inst, results: &[Value]) {
        use InstructionData::*;
        let dfg = &t.func.dfg;
        let data = &dfg.insts[inst];
        match *data {
            Brif { arg, .. }
            | CondTrap { arg, .. }
            | Ternary {
                opcode: Opcode::Select | Opcode::SelectSpectreGuard,
                args: [arg, ..],
            } => {
                self.tested.insert(dfg.resolve_aliases(arg));
            }
            Unary {
                opcode: Opcode::Uextend,
                arg,
            } if self.tested.contains(results[0]) => {
                self.tested.insert(dfg.resolve_aliases(arg));
            }
            _ => {}
        }
        // An instruction that is newer than the facts has no var, and no point to ask them at.
        if let (Unary { .. } | Binary { .. } | Ternary { .. } | IntCompare { .. }, &[value]) =
            (data, results)
            && t.facts.essa.vars.of(value).is_some()
        {
            let is_tested = matches!(data, IntCompare { .. }) && self.tested.contains(value);
            self.roots.push(Root {
                inst,
                block,
                value,
                is_tested,
            });
        }
    }

    pub fn count(&self, value: Value) -> u32 {
        self.counts[value]
    }

    /// Counts what the instruction uses.
    pub fn add(&mut self, func: &Function, inst: Inst) {
        let mut count = |value| self.counts[func.dfg.resolve_aliases(value)] += 1;
        if func.dfg.insts[inst].opcode().is_branch() {
            func.dfg.inst_values(inst).for_each(count);
        } else {
            func.dfg
                .inst_args(inst)
                .iter()
                .for_each(|&value| count(value));
        }
    }

    /// Hands the users of `old`, the one result of `inst`, to `new`, and forgets all that then dies.
    pub fn replace(&mut self, func: &Function, inst: Inst, old: Value, new: Value) {
        self.counts[new] += std::mem::take(&mut self.counts[old]);
        self.released.push(inst);
        while let Some(inst) = self.released.pop() {
            for &operand in func.dfg.inst_args(inst) {
                let operand = func.dfg.resolve_aliases(operand);
                self.counts[operand] -= 1;
                let is_dead = |&inst: &Inst| {
                    func.dfg
                        .inst_results(inst)
                        .iter()
                        .all(|&result| self.counts[result] == 0)
                        && !has_effect(func, inst)
                };
                self.released
                    .extend(func.dfg.value_def(operand).inst().filter(is_dead));
            }
        }
    }
}
