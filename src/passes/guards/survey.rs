//! One walk for all that the pass needs of the function: its guarded accesses, the uses of each value,
//! and its epochs.
//!
//! An *epoch* is a stretch of a run in which no call is made. If a load dominates an access in the same
//! epoch, no call lies between the access and the last run of that load.

use crate::clif::effects::{MemoryEffect, has_effect, has_memory_effect};
use crate::clif::values::definition;
use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntitySet, SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};
use cranelift_codegen::loop_analysis::Loop;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Epoch {
    After(Inst),
    /// The ways into this block differ in their last call.
    From(Block),
}

#[derive(Clone, Default)]
struct BlockInfo {
    /// Its part of `Survey::accesses`.
    accesses: Range<usize>,
    last_call: PackedOption<Inst>,
    first_epoch: Option<Epoch>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub uses: Uses,
    /// The loads and stores whose address is the result of a guard.
    accesses: Vec<Inst>,
    blocks: SecondaryMap<Block, BlockInfo>,
    /// For a load or a store, the last call before it in its block.
    calls_before: SecondaryMap<Inst, PackedOption<Inst>>,
    loops_with_calls: EntitySet<Loop>,
}

impl Survey {
    pub fn compute(&mut self, ctx: &Context) {
        let func = &ctx.func;
        self.uses.reset(func);
        self.accesses.clear();
        self.blocks.clear();
        self.calls_before.clear();
        self.calls_before.resize(func.dfg.num_insts());
        self.loops_with_calls.clear();
        for block in func.layout.blocks() {
            self.read_block(func, block);
            if self.blocks[block].last_call.is_some() {
                let mut around = ctx.loop_analysis.innermost_loop(block);
                while let Some(each) = around.filter(|&each| self.loops_with_calls.insert(each)) {
                    around = ctx.loop_analysis.loop_parent(each);
                }
            }
        }
        for &block in ctx.domtree.cfg_rpo() {
            self.blocks[block].first_epoch = Some(self.first_epoch(ctx, block));
        }
    }

    fn read_block(&mut self, func: &Function, block: Block) {
        let (start, mut last_call) = (self.accesses.len(), PackedOption::default());
        for inst in func.layout.block_insts(block) {
            self.uses.add(func, inst);
            match &func.dfg.insts[inst] {
                &InstructionData::Load { arg: address, .. }
                | &InstructionData::Store {
                    args: [_, address], ..
                } => {
                    self.calls_before[inst] = last_call;
                    if definition(func, address)
                        .is_some_and(|(_, data)| data.opcode() == Opcode::SelectSpectreGuard)
                    {
                        self.accesses.push(inst);
                    }
                }
                data if has_memory_effect(data.opcode())
                    && MemoryEffect::of(func, data) == MemoryEffect::Escapes =>
                {
                    last_call = inst.into();
                }
                _ => {}
            }
        }
        self.blocks[block] = BlockInfo {
            accesses: start..self.accesses.len(),
            last_call,
            first_epoch: None,
        };
    }

    /// Every block before this one in reverse postorder has its epoch.
    fn first_epoch(&self, ctx: &Context, block: Block) -> Epoch {
        let as_header = ctx.loop_analysis.is_loop_header(block);
        let is_quiet_loop = as_header.is_some_and(|each| !self.loops_with_calls.contains(each));
        let edges = (ctx.cfg.pred_iter(block))
            .filter(|edge| !(is_quiet_loop && ctx.domtree.block_dominates(block, edge.block)));
        let mut epochs =
            edges.map(|edge| self.epoch(edge.block, self.blocks[edge.block].last_call));
        match epochs.next().flatten() {
            Some(first) if epochs.all(|other| other == Some(first)) => first,
            _ => Epoch::From(block),
        }
    }

    fn epoch(&self, block: Block, last_call: PackedOption<Inst>) -> Option<Epoch> {
        last_call
            .map(Epoch::After)
            .or(self.blocks[block].first_epoch)
    }

    pub fn accesses(&self, block: Block) -> &[Inst] {
        &self.accesses[self.blocks[block].accesses.clone()]
    }

    /// Whether no call lies between `load` and an `access` that it dominates.
    pub fn is_in_one_epoch(&self, func: &Function, load: Inst, access: Inst) -> bool {
        let [first, second] = [load, access]
            .map(|inst| self.epoch(func.layout.inst_block(inst)?, self.calls_before[inst]));
        first.is_some() && first == second
    }
}

/// How often each value is used.
#[derive(Default)]
pub(super) struct Uses {
    counts: SecondaryMap<Value, u32>,
    pending: Vec<Value>,
}

impl Uses {
    fn reset(&mut self, func: &Function) {
        self.counts.clear();
        self.counts.resize(func.dfg.num_values());
        self.pending.clear();
        // A debugger may show a value that has a label.
        for &value in func.dfg.values_labels.iter().flat_map(|all| all.keys()) {
            self.counts[func.dfg.resolve_aliases(value)] += 1;
        }
    }

    pub fn of(&self, value: Value) -> u32 {
        self.counts[value]
    }

    /// Counts the operands of `inst`.
    #[inline]
    pub fn add(&mut self, func: &Function, inst: Inst) {
        if func.dfg.insts[inst].opcode().is_branch() {
            (func.dfg.inst_values(inst)).for_each(|value| self.add_one(func, value));
        } else {
            (func.dfg.inst_args(inst).iter()).for_each(|&value| self.add_one(func, value));
        }
    }

    #[inline]
    pub fn add_one(&mut self, func: &Function, value: Value) {
        self.counts[func.dfg.resolve_aliases(value)] += 1;
    }

    /// Takes one use from `value`, and removes the instructions that are then dead.
    pub fn release(&mut self, func: &mut Function, value: Value) {
        self.pending.push(value);
        while let Some(value) = self.pending.pop() {
            let value = func.dfg.resolve_aliases(value);
            self.counts[value] -= 1;
            if self.counts[value] == 0
                && let Some((inst, data)) = definition(func, value)
                && !has_effect(func, &data)
                && func.dfg.inst_results(inst).len() == 1
            {
                func.layout.remove_inst(inst);
                self.pending.extend_from_slice(func.dfg.inst_args(inst));
            }
        }
    }
}
