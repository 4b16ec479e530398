//! The one copier: it copies a region, with all that hangs on its instructions.
//!
//! A copy has its original's source locations, stack maps, debug tags, value labels, cold marks and hints, and
//! jump and exception tables of its own. Its edges out of the region lead where the original's do. So a run
//! does the same whether it enters the one or the other.

use super::region::Region;
use crate::analysis::memory::HintTable;
use crate::clif::edges::{Edge, clone_table, outgoing};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use rustc_hash::FxHashMap;

/// The copy of each part of a region.
#[derive(Default)]
pub(crate) struct RegionCopy {
    pub blocks: FxHashMap<Block, Block>,
    pub insts: FxHashMap<Inst, Inst>,
    pub values: FxHashMap<Value, Value>,
}

/// How long a run stays in a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trips {
    /// The copy's back edges lead to the original header.
    First,
    All,
}

/// Sends the `entries` to a copy of the region. No value of the region may be used outside it.
pub(super) fn copy_region(
    func: &mut Function,
    hints: &mut HintTable,
    region: &Region,
    entries: &[Edge],
    trips: Trips,
) -> RegionCopy {
    let mut copy = RegionCopy::default();
    copy.insts.reserve(region.size);
    copy.values.reserve(region.size);
    for &block in &region.blocks {
        let new = func.dfg.make_block();
        func.layout.insert_block(new, region.header);
        copy.fill(func, hints, block, new);
    }
    let inner = (region.blocks.iter())
        .flat_map(|block| outgoing(func, copy.blocks[block]))
        .filter(|&(_, target)| trips == Trips::All || target != region.header);
    let entries = entries.iter().map(|&entry| (entry, region.header));
    for (edge, target) in Vec::from_iter(inner.chain(entries)) {
        if let Some(&new) = copy.blocks.get(&target) {
            edge.retarget(func, new);
        }
    }
    copy
}

impl RegionCopy {
    /// Makes the empty block `new` a copy of `block`.
    fn fill(&mut self, func: &mut Function, hints: &mut HintTable, block: Block, new: Block) {
        self.blocks.insert(block, new);
        if func.layout.is_cold(block) {
            func.layout.set_cold(new);
        }
        for index in 0..func.dfg.num_block_params(block) {
            let param = func.dfg.block_params(block)[index];
            let ty = func.dfg.value_type(param);
            let copy = func.dfg.append_block_param(new, ty);
            copy_labels(func, param, copy);
            self.values.insert(param, copy);
        }
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            let copy = copy_inst(func, inst, &mut self.values);
            func.layout.append_inst(copy, new);
            for index in 0..func.dfg.inst_results(inst).len() {
                let [from, to] = [inst, copy].map(|each| func.dfg.inst_results(each)[index]);
                copy_labels(func, from, to);
            }
            hints.copy(inst, copy);
            self.insts.insert(inst, copy);
            next = func.layout.next_inst(inst);
        }
    }
}

/// A copy that is in no block yet. Its operands are looked up in `values`, and its results added.
pub(super) fn copy_inst(
    func: &mut Function,
    inst: Inst,
    values: &mut FxHashMap<Value, Value>,
) -> Inst {
    let dfg = &mut func.stencil.dfg;
    let copy = dfg.clone_inst(inst);
    clone_table(dfg, copy);
    dfg.map_inst_values(copy, |value| values.get(&value).copied().unwrap_or(value));
    let results = |inst| dfg.inst_results(inst).iter().copied();
    values.extend(results(inst).zip(results(copy)));
    if let Some(entries) = dfg.user_stack_map_entries(inst).map(<[_]>::to_vec) {
        dfg.append_user_stack_map_entries(copy, entries);
    }
    func.debug_tags.clone_tags(inst, copy);
    if !func.srcloc(inst).is_default() {
        func.set_srcloc(copy, func.srcloc(inst));
    }
    copy
}

/// Lets a debugger find a variable in either value.
pub(super) fn copy_labels(func: &mut Function, from: Value, to: Value) {
    if let Some(labels) = &mut func.dfg.values_labels
        && let Some(assignments) = labels.get(&from).cloned()
    {
        labels.insert(to, assignments);
    }
}
