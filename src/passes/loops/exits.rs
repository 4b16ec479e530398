//! Makes the values of a region leave it only as arguments, so that a copy can pass its own.
//!
//! Call a block a *landing* if it is outside the region and its immediate dominator is inside. Every
//! use outside the region is dominated by one landing, and no way from there to the use passes the
//! definition without passing the landing again. So only landings need parameters.
//!
//! No landing may be the header of another region, or its new parameters would have to leave that too.
//! Cost: one walk of the blocks below the regions, and the links that are counted.

use super::copy::{copy_inst, copy_labels};
use super::region::Region;
use crate::clif::edges::Incoming;
use crate::clif::values::{definition, floats};
use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// Cranelift numbers a block's parameters with 16 bits, and later passes may add some.
const MAX_PARAMS: usize = 64_000;

/// The place of a region in the list that was given.
type RegionIndex = usize;

#[derive(Default)]
pub(super) struct Exits {
    /// The number of each block in a preorder of the dominator tree.
    preorder: SecondaryMap<Block, u32>,
    owners: SecondaryMap<Block, Option<u32>>,
    definers: SecondaryMap<Value, Option<u32>>,
    /// For each region, in preorder.
    landings: Vec<Vec<Block>>,
    /// The values that are live at each landing.
    live: Vec<(RegionIndex, Block, Value)>,
    /// The instructions that use a value of a region that they are not in.
    users: Vec<(Inst, Block)>,
}

impl Exits {
    /// Finds what leaves the regions, and adds to the links of each: a parameter for each value that is live at
    /// a landing, and an argument for it on each edge there from the region or from its copy. Counting stops
    /// soon after a region has too many, so live values times exits cost no more than that.
    pub fn find(ctx: &Context, incoming: &Incoming, regions: &mut [&mut Region]) -> Self {
        Self::find_until(ctx, incoming, regions, Region::has_too_many_links)
    }

    /// Finds all that leaves regions which have been counted before, when the function was a little smaller.
    pub fn find_all<'a>(
        ctx: &Context,
        incoming: &Incoming,
        regions: impl Iterator<Item = &'a Region>,
    ) -> Self {
        let mut regions = Vec::from_iter(regions.cloned());
        Self::find_until(ctx, incoming, &mut Vec::from_iter(&mut regions), |_| false)
    }

    fn find_until(
        ctx: &Context,
        incoming: &Incoming,
        regions: &mut [&mut Region],
        gives_up: fn(&Region) -> bool,
    ) -> Self {
        let (func, mut exits) = (&ctx.func, Self::default());
        exits.mark(func, regions);
        let (mut seen, mut uses) = (FxHashSet::default(), Vec::new());
        for block in exits.blocks_below(ctx) {
            for inst in func.layout.block_insts(block) {
                let before = uses.len();
                let is_foreign = |&value: &Value| exits.foreign_definer(value, block).is_some();
                uses.extend(
                    func.dfg
                        .inst_values(inst)
                        .filter(is_foreign)
                        .map(|value| (value, block)),
                );
                if uses.len() > before {
                    exits.users.push((inst, block));
                }
            }
        }
        uses.reverse();
        while let Some((value, block)) = uses.pop() {
            let Some((index, landing)) = exits.landing(value, block) else {
                continue;
            };
            let (region, edges) = (&mut regions[index], incoming.of(landing));
            if gives_up(region) || !seen.insert((landing, value)) {
                continue;
            }
            exits.live.push((index, landing, value));
            if constant(func, value).is_some() {
                region.links += 1;
                continue;
            }
            region.links += 1 + 2 * edges.len();
            if func.dfg.num_block_params(landing) + region.max_links() > MAX_PARAMS {
                region.links += region.max_links();
            }
            uses.extend(edges.iter().map(|edge| (value, edge.from)));
        }
        exits
    }

    fn mark(&mut self, func: &Function, regions: &[&mut Region]) {
        self.definers.resize(func.dfg.num_values());
        self.owners.resize(func.dfg.num_blocks());
        self.landings.resize(regions.len(), Vec::new());
        for (index, region) in (0..).zip(regions) {
            for &block in &region.blocks {
                self.owners[block] = Some(index);
                let results =
                    (func.layout.block_insts(block)).flat_map(|inst| func.dfg.inst_results(inst));
                for &value in func.dfg.block_params(block).iter().chain(results) {
                    self.definers[value] = Some(index);
                }
            }
        }
    }

    /// Numbers the blocks and finds the landings. Gives the blocks that a landing dominates.
    fn blocks_below(&mut self, ctx: &Context) -> Vec<Block> {
        self.preorder.resize(ctx.func.dfg.num_blocks());
        let mut pending = Vec::from_iter(ctx.func.layout.entry_block().map(|entry| (entry, false)));
        let (mut below, mut number) = (Vec::new(), 0);
        while let Some((block, mut is_below)) = pending.pop() {
            number += 1;
            self.preorder[block] = number;
            if let Some(above) = ctx.domtree.idom(block).and_then(|idom| self.owners[idom])
                && Some(above) != self.owners[block]
            {
                self.landings[above as usize].push(block);
                is_below = true;
            }
            below.extend(is_below.then_some(block));
            pending.extend(ctx.domtree.children(block).map(|child| (child, is_below)));
        }
        below
    }

    /// The region that defines `value`, if `block` is outside it.
    #[inline]
    fn foreign_definer(&self, value: Value, block: Block) -> Option<RegionIndex> {
        let index = self.definers[value].filter(|&index| Some(index) != self.owners[block]);
        index.map(|index| index as usize)
    }

    /// That region, and its landing above `block`, which `value` must dominate.
    fn landing(&self, value: Value, block: Block) -> Option<(RegionIndex, Block)> {
        let index = self.foreign_definer(value, block)?;
        let landings = &self.landings[index];
        let after =
            landings.partition_point(|&landing| self.preorder[landing] <= self.preorder[block]);
        Some((index, landings[after.checked_sub(1)?]))
    }

    /// Adds the parameters and arguments for the regions that are chosen, which must not have too many links.
    /// Gives each value with each parameter for it, in no order.
    pub fn pass_values_out(
        self,
        func: &mut Function,
        incoming: &Incoming,
        is_chosen: &dyn Fn(RegionIndex) -> bool,
    ) -> impl Iterator<Item = (Value, Value)> + use<> {
        debug_assert!(
            self.live
                .iter()
                .all(|&(_, landing, _)| self.owners[landing].is_none())
        );
        let mut params = FxHashMap::default();
        let mut passed = BTreeMap::<Block, Vec<Value>>::new();
        for &(_, landing, value) in self.live.iter().filter(|&&(index, ..)| is_chosen(index)) {
            if let Some(inst) = constant(func, value) {
                let copy = copy_inst(func, inst, &mut FxHashMap::default());
                let first = func
                    .layout
                    .first_inst(landing)
                    .expect("a block is not empty");
                func.layout.insert_inst(copy, first);
                params.insert((landing, value), func.dfg.first_result(copy));
                continue;
            }
            let ty = func.dfg.value_type(value);
            let param = func.dfg.append_block_param(landing, ty);
            copy_labels(func, value, param);
            params.insert((landing, value), param);
            passed.entry(landing).or_default().push(value);
        }
        let seen_from = |value, block| match self.landing(value, block) {
            Some((index, landing)) if is_chosen(index) => params[&(landing, value)],
            _ => value,
        };
        let mut values = Vec::new();
        for &(inst, block) in &self.users {
            values.clear();
            values.extend(
                func.dfg
                    .inst_values(inst)
                    .map(|value| seen_from(value, block)),
            );
            func.dfg.overwrite_inst_values(inst, values.iter().copied());
        }
        for (landing, passed) in passed {
            for edge in incoming.of(landing) {
                values.clear();
                values.extend(passed.iter().map(|&value| seen_from(value, edge.from)));
                edge.push_args(func, &values);
            }
        }
        params.into_iter().map(|((_, value), param)| (value, param))
    }
}

/// The instruction of a value that depends on nothing. A landing makes it again, since a parameter would hide
/// it from the e-graph.
fn constant(func: &Function, value: Value) -> Option<Inst> {
    let (inst, _) = definition(func, value)?;
    (floats(func, inst) && func.dfg.inst_args(inst).is_empty()).then_some(inst)
}
