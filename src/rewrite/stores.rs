//! Keeps Cranelift's mid-end from dropping a store that is not dead.
//!
//! Cranelift drops a store that it takes to be unobserved, if a store to the same address value
//! post-dominates it. That goes wrong in four shapes, each of which needs a cycle in the CFG. 0.135 has the
//! first three. 0.136 mends the second, and 0.138 the third. 0.139 trades the first for the fourth.
//!
//! 1. A store with no alias region is not taken to be observed by a call, an atomic operation or
//!    another such store. A join mends that, unless their path loops back to the store or never ends.
//! 2. Nor is it observed by its own loop's header, if it is the first instruction there.
//! 3. A store that can trap is dropped over a loop with no effects, which may never end.
//! 4. A store with no alias region is forgotten at a join, so that nothing after the join observes it.
//!
//! ```text
//! block1(p):  store v, p;  brif more, block1(p + 8), block2      // shape 2: this store is dropped
//! block2:     store w, p
//! ```
//!
//! A mid-end can bring these shapes about for the next one. It folds traps and branches, forwards and
//! moves loads, and finds addresses equal. So we rely only on what no mid-end takes away:
//!
//! - A *fence* is a call, an atomic operation or a `sequence_point`. No store is dropped across one.
//! - A store's *successors* are the first fence, or the first store of the same region, on each path
//!   from it. Having no region counts as a region.
//! - A *rival* is a successor in another block that may come to write the very same location.
//!
//! Only a rival can make Cranelift drop a store wrongly. If a successor that is no rival goes, a load
//! or a store of that successor's location stays on the path, and shields the store as well. If a rival
//! goes, the store takes its place, and the rival's guard, or its need of none, holds for both.
//!
//! A store with a rival is *at risk* if it can reach a cycle, unless the rival is its one successor and
//! no back edge lies between. A store with a region is observed by every other successor, so it is at
//! risk only if it can trap, and has a back edge or a second rival. The fourth shape also needs a path
//! into a join that takes no edge back to a dominator, and no mid-end adds such a path.
//!
//! A guard follows a store at risk and does nothing, so adding one is sound.
//! Cost: a walk of the blocks; if they have a cycle, a walk of the instructions and a bounded search
//! from each store.

use super::addresses::may_become_equal;
use super::after;
use crate::clif::effects::{MemoryEffect, access_can_trap, is_fence};
use crate::clif::version::{DROPS_STORES_ONLY_AT_JOINS, DROPS_STORES_WITH_REGION};
use cranelift_codegen::Context;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::{EntitySet, SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{AliasRegion, Block, Inst, InstBuilder, TrapCode, types};
use smallvec::SmallVec;
use std::ops::Range;

/// The edges and stores that one search may pass, which keeps the time linear. A store whose search
/// needs more gets a guard.
const MAX_STEPS: usize = 256;

#[derive(Clone, Copy)]
enum Write {
    Fence,
    Store(Inst, Option<AliasRegion>),
}

#[derive(Clone, Default)]
struct BlockInfo {
    /// Its place in the postorder, from 1.
    number: u32,
    reaches_cycle: bool,
    /// Computed only where the fourth shape is the only one.
    reaches_join: bool,
    /// Its part of `StoreGuards::writes`.
    writes: Range<usize>,
    /// The store whose search came here last.
    searched_for: PackedOption<Inst>,
}

/// What the search from one store has found.
#[derive(Default)]
struct Successors {
    in_other_blocks: SmallVec<[Write; 8]>,
    has_back_edge: bool,
}

struct OutOfSteps;

#[derive(Default)]
pub(crate) struct StoreGuards {
    blocks: SecondaryMap<Block, BlockInfo>,
    writes: Vec<Write>,
    /// The regions in which some store can trap. Such a store may take the place of one that cannot.
    trapping_regions: EntitySet<AliasRegion>,
    pending: Vec<Block>,
    steps_left: usize,
}

/// Both methods need the CFG and the dominator tree in `ctx` to be up to date, and leave them so.
impl StoreGuards {
    /// Guards with a trap that never fires. The e-graph notes that the trap observes the store and
    /// then folds it away, so it stops no forwarding and our passes never meet it.
    pub fn guard_for_one_egraph(&mut self, ctx: &mut Context) {
        self.guard(ctx, |cursor| {
            let one = cursor.ins().iconst(types::I8, 1);
            cursor.ins().trapz(one, TrapCode::INTEGER_OVERFLOW);
        });
    }

    /// Guards with a `sequence_point`, which every mid-end keeps and no back end emits code for.
    /// Lowering folds no load across the store before it, so it stops no folding either.
    pub fn guard_for_good(&mut self, ctx: &mut Context) {
        self.guard(ctx, |cursor| {
            cursor.ins().sequence_point();
        });
    }

    fn guard(&mut self, ctx: &mut Context, insert: impl Fn(&mut FuncCursor<'_>)) {
        for store in self.stores_at_risk(ctx) {
            insert(&mut after(&mut ctx.func, store));
        }
    }

    fn stores_at_risk(&mut self, ctx: &Context) -> Vec<Inst> {
        let mut at_risk = Vec::new();
        let Some(entry) = ctx.func.layout.entry_block() else {
            return at_risk;
        };
        self.find_cycles(ctx);
        if !self.blocks[entry].reaches_cycle {
            return at_risk;
        }
        self.list_writes(ctx);
        for &block in ctx.domtree.cfg_postorder() {
            let info = &self.blocks[block];
            if !info.reaches_cycle || (DROPS_STORES_ONLY_AT_JOINS && !info.reaches_join) {
                continue;
            }
            for index in self.blocks[block].writes.clone() {
                if let Write::Store(store, region) = self.writes[index]
                    && region.is_none_or(|region| self.trapping_regions.contains(region))
                    && (self.successors(ctx, block, index, store, region))
                        .map_or(true, |found| found.put_at_risk(ctx, store, region))
                {
                    at_risk.push(store);
                }
            }
        }
        at_risk
    }

    fn find_cycles(&mut self, ctx: &Context) {
        self.blocks.clear();
        for (number, &block) in (1..).zip(ctx.domtree.cfg_postorder()) {
            // Only a back edge leads to a block that has no number yet.
            let reaches_cycle = (ctx.cfg.succ_iter(block))
                .any(|next| self.blocks[next].number == 0 || self.blocks[next].reaches_cycle);
            self.blocks[block].number = number;
            self.blocks[block].reaches_cycle = reaches_cycle;
            self.blocks[block].reaches_join = DROPS_STORES_ONLY_AT_JOINS
                && (ctx.cfg.succ_iter(block))
                    .filter(|&next| !ctx.domtree.block_dominates(next, block))
                    .any(|next| {
                        self.blocks[next].reaches_join || ctx.cfg.pred_iter(next).nth(1).is_some()
                    });
        }
    }

    fn list_writes(&mut self, ctx: &Context) {
        let dfg = &ctx.func.dfg;
        self.writes.clear();
        self.trapping_regions.clear();
        for &block in ctx.domtree.cfg_postorder() {
            let start = self.writes.len();
            for inst in ctx.func.layout.block_insts(block) {
                let data = &dfg.insts[inst];
                if let MemoryEffect::Writes(region) = MemoryEffect::of(&ctx.func, data) {
                    self.writes.push(Write::Store(inst, region));
                    if let Some(region) = region.filter(|_| DROPS_STORES_WITH_REGION)
                        && access_can_trap(&ctx.func, data)
                    {
                        self.trapping_regions.insert(region);
                    }
                } else if is_fence(data.opcode()) {
                    self.writes.push(Write::Fence);
                }
            }
            self.blocks[block].writes = start..self.writes.len();
        }
    }

    /// Searches from `store`, which is in `home` and at `index` of `writes`.
    fn successors(
        &mut self,
        ctx: &Context,
        home: Block,
        index: usize,
        store: Inst,
        region: Option<AliasRegion>,
    ) -> Result<Successors, OutOfSteps> {
        let mut found = Successors::default();
        self.steps_left = MAX_STEPS;
        let rest = index + 1..self.blocks[home].writes.end;
        if self.first_successor(rest, region)?.is_some() {
            return Ok(found);
        }
        // Cranelift does not take a store to be overwritten by an earlier one in its own block.
        self.blocks[home].searched_for = store.into();
        self.pending.clear();
        self.pending.push(home);
        while let Some(block) = self.pending.pop() {
            for next in ctx.cfg.succ_iter(block) {
                self.step()?;
                found.has_back_edge |= self.blocks[next].number >= self.blocks[block].number;
                if self.blocks[next].searched_for == store.into() {
                    continue;
                }
                self.blocks[next].searched_for = store.into();
                match self.first_successor(self.blocks[next].writes.clone(), region)? {
                    Some(write) => found.in_other_blocks.push(write),
                    None => self.pending.push(next),
                }
            }
        }
        Ok(found)
    }

    fn first_successor(
        &mut self,
        writes: Range<usize>,
        region: Option<AliasRegion>,
    ) -> Result<Option<Write>, OutOfSteps> {
        for index in writes {
            match self.writes[index] {
                Write::Store(_, other) if other != region => self.step()?,
                write => return Ok(Some(write)),
            }
        }
        Ok(None)
    }

    fn step(&mut self) -> Result<(), OutOfSteps> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(OutOfSteps)?;
        Ok(())
    }
}

impl Successors {
    fn put_at_risk(&self, ctx: &Context, store: Inst, region: Option<AliasRegion>) -> bool {
        let forks = self.in_other_blocks.len() > 1;
        if !self.has_back_edge && !forks {
            return false;
        }
        let is_rival = |write: &&Write| match **write {
            Write::Store(later, _) => may_write_same_location(ctx, store, later),
            Write::Fence => false,
        };
        let mut rivals = self.in_other_blocks.iter().filter(is_rival);
        rivals.next().is_some()
            && (self.has_back_edge || region.is_none() || rivals.next().is_some())
    }
}

/// A mid-end changes no store's opcode, type or offset. Trap codes are not compared, since a store
/// that writes the same value again goes whatever its code is.
fn may_write_same_location(ctx: &Context, first: Inst, second: Inst) -> bool {
    let func = &ctx.func;
    let shape = |inst: Inst| {
        let data = &func.dfg.insts[inst];
        let ty = func.dfg.value_type(func.dfg.inst_args(inst)[0]);
        (data.opcode(), ty, data.load_store_offset())
    };
    let address = |inst: Inst| func.dfg.inst_args(inst)[1];
    shape(first) == shape(second) && may_become_equal(ctx, address(first), address(second))
}
