//! Says whether the function, or anything else, may have written a field.
//!
//! ```text
//! store region1 v5, v0+16          ; size += 1, which may now be above the capacity
//! v6 = load.i32 region1 v0+16
//! v7 = load.i32 region2 v0+20
//! ```
//!
//! Nothing lies between those loads, but the object is in the middle of an *update*. No instruction shows where
//! an update ends, not even a call, so it lasts until the function returns. A *barrier* is an instruction at which
//! others may write: a call, an atomic operation or a fence.
//!
//! Cost: a block is visited once for each bit of [`Regions`], and each question visits a bounded number of edges.

use crate::analysis::memory::HintTable;
use crate::clif::effects::MemoryEffect;
use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{AliasRegion, Block, Function, Inst};
use rustc_hash::FxHashSet;

/// Loads that are further apart are taken to have a barrier between them.
const MAX_EDGES_BETWEEN: usize = 128;

/// A set of alias regions, one bit each. Regions may share a bit, which only hides a relation.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Regions(u64);

impl Regions {
    /// An access with no region may touch any.
    fn of(region: Option<AliasRegion>) -> Self {
        Self(region.map_or(u64::MAX, |region| 1 << (region.index() % 64)))
    }

    fn written_by(func: &Function, inst: Inst) -> Self {
        let data = &func.dfg.insts[inst];
        match MemoryEffect::of(func, data) {
            MemoryEffect::Writes(region) => Self::of(region),
            MemoryEffect::Synchronizes if data.opcode().can_store() => Self::of(None),
            _ => Self::default(),
        }
    }

    fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a stretch of a block does, from the block's start.
#[derive(Clone, Copy, Default)]
struct Summary {
    written: Regions,
    barriers: u32,
}

pub(super) struct Updates<'a> {
    ctx: &'a Context,
    up_to: SecondaryMap<Inst, Summary>,
    whole: SecondaryMap<Block, Summary>,
    /// What the function may have written when it enters a block.
    written_before: SecondaryMap<Block, Regions>,
}

impl<'a> Updates<'a> {
    pub fn new(ctx: &'a Context, hints: &HintTable) -> Self {
        let func = &ctx.func;
        let mut up_to = SecondaryMap::new();
        let mut whole = SecondaryMap::<Block, Summary>::new();
        for block in func.layout.blocks() {
            let summary = &mut whole[block];
            for inst in func.layout.block_insts(block) {
                up_to[inst] = *summary;
                summary.written = summary.written.union(Regions::written_by(func, inst));
                let is_barrier = matches!(
                    MemoryEffect::of(func, &func.dfg.insts[inst]),
                    MemoryEffect::Synchronizes | MemoryEffect::Escapes
                );
                summary.barriers += u32::from(is_barrier && !hints.is_quiet_call(func, inst));
            }
        }

        let mut written_before = SecondaryMap::<Block, Regions>::new();
        let mut pending = Vec::from_iter(func.layout.blocks().map(|b| (b, whole[b].written)));
        while let Some((block, written)) = pending.pop() {
            for successor in ctx.cfg.succ_iter(block) {
                let all = written_before[successor].union(written);
                if std::mem::replace(&mut written_before[successor], all) != all {
                    pending.push((successor, all));
                }
            }
        }
        Self {
            ctx,
            up_to,
            whole,
            written_before,
        }
    }

    /// Whether some path to `last` has a store that may change what `load` reads.
    pub fn may_follow_a_store(&self, load: Inst, last: Inst) -> bool {
        let dfg = &self.ctx.func.dfg;
        let region = (dfg.insts[load].memflags()).and_then(|id| dfg.mem_flags[id].alias_region());
        let written = self.written_before[self.block(last)].union(self.up_to[last].written);
        written.0 & Regions::of(region).0 != 0
    }

    /// Whether a barrier may lie between `last` and the latest run of `first`, which dominates it.
    pub fn may_change_between(&self, first: Inst, last: Inst) -> bool {
        let (start, end) = (self.block(first), self.block(last));
        let [at_first, at_last] = [first, last].map(|inst| self.up_to[inst].barriers);
        if start == end {
            return at_first != at_last;
        }
        if at_first != self.whole[start].barriers || at_last != 0 {
            return true;
        }
        let (mut pending, mut seen, mut edges) = (vec![end], FxHashSet::default(), 0);
        while let Some(block) = pending.pop() {
            for from in self.ctx.cfg.pred_iter(block).map(|edge| edge.block) {
                edges += 1;
                if edges > MAX_EDGES_BETWEEN || (from != start && self.whole[from].barriers > 0) {
                    return true;
                }
                if from != start && seen.insert(from) {
                    pending.push(from);
                }
            }
        }
        false
    }

    fn block(&self, inst: Inst) -> Block {
        let block = self.ctx.func.layout.inst_block(inst);
        block.expect("a load is in the layout")
    }
}
