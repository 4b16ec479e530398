//! Keeps a second mid-end from dropping a store that something can see.
//!
//! Cranelift drops a store with no alias region if nothing has seen it and a store to the same
//! place post-dominates it. But it forgets that a *fence*, such as a call or another such store,
//! sees it too, or hides it from what follows. A join usually mends that. It does not if the fence's
//! path leads back to the first store, or never leaves the function. Taking away a check or a way
//! out of a loop can bring this shape about, and so can the first mid-end alone.
//!
//! Such a store gets a trap after it that never fires, which is why the change is sound. The
//! mid-end first notes that the trap sees the store, and only then folds it away.

use super::before;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, InstructionData, Opcode, TrapCode, types,
};
use cranelift_codegen::post_dominator_tree::PostDominatorTree;

/// What an instruction does to the last store with no region, in the eyes of the mid-end.
enum Effect {
    None,
    Sees,
    Fence,
}

/// The last store, and the block that it is in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Unreached,
    Unseen(Block, Inst),
    /// There is none, or the mid-end knows that it is seen.
    Safe,
}

#[derive(Default)]
pub(crate) struct StoreKeeper {
    arriving: SecondaryMap<Block, Last>,
    /// How many fences in other blocks come next after each block's last store.
    fences: SecondaryMap<Block, u32>,
    /// A block, its last store, and a fence among those that may overwrite it.
    overwrites: Vec<(Block, Inst, Inst)>,
}

impl StoreKeeper {
    /// The CFG and the dominator tree in `ctx` must be up to date, and stay so.
    pub fn keep_seen_stores(&mut self, ctx: &mut Context) {
        if ctx.func.layout.entry_block().is_none() {
            return;
        }
        self.follow_stores(ctx);
        let mut tree = None;
        for &(block, store, overwriter) in &self.overwrites {
            if self.fences[block] > 1
                && (tree.get_or_insert_with(|| PostDominatorTree::with_cfg(&ctx.cfg)))
                    .post_dominates(overwriter, store, &ctx.func.layout)
            {
                self.fences[block] = 0;
                let mut cursor = before(&mut ctx.func, store);
                cursor.goto_after_inst(store);
                let one = cursor.ins().iconst(types::I8, 1);
                // A user's code might be one that the embedder refuses.
                cursor.ins().trapz(one, TrapCode::INTEGER_OVERFLOW);
            }
        }
    }

    /// Back edges are left out: they can only make a store safe.
    fn follow_stores(&mut self, ctx: &Context) {
        let func = &ctx.func;
        self.arriving.clear();
        self.fences.clear();
        self.overwrites.clear();
        for &block in ctx.domtree.cfg_rpo() {
            let mut last = match self.arriving[block] {
                Last::Unreached => Last::Safe,
                last => last,
            };
            for inst in func.layout.block_insts(block) {
                match effect(func, inst) {
                    Effect::None => {}
                    Effect::Sees => last = Last::Safe,
                    Effect::Fence => {
                        if let Last::Unseen(home, store) = last
                            && home != block
                        {
                            self.fences[home] += 1;
                            if may_overwrite(func, inst, store) {
                                self.overwrites.push((home, store, inst));
                            }
                        }
                        last = match func.dfg.insts[inst] {
                            InstructionData::Store { .. } => Last::Unseen(block, inst),
                            _ => Last::Safe,
                        };
                    }
                }
            }
            for next in ctx.cfg.succ_iter(block) {
                let agrees = [Last::Unreached, last].contains(&self.arriving[next]);
                self.arriving[next] = if agrees { last } else { Last::Safe };
            }
        }
    }
}

/// This must agree with `LastStores::update` in Cranelift's alias analysis.
fn effect(func: &Function, inst: Inst) -> Effect {
    use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore, Debugtrap, Fence, SequencePoint};
    let data = &func.dfg.insts[inst];
    match data.opcode() {
        AtomicCas | AtomicLoad | AtomicRmw | AtomicStore => Effect::Fence,
        Debugtrap | Fence | SequencePoint => Effect::Fence,
        opcode if opcode.is_call() => Effect::Fence,
        opcode if opcode.can_trap() => Effect::Sees,
        opcode if opcode.can_store() => match data.alias_region(&func.dfg) {
            Some(_) => Effect::None,
            None => Effect::Fence,
        },
        opcode if opcode.can_load() => Effect::Sees,
        _ => Effect::None,
    }
}

/// The mid-end may yet find two addresses equal, but it changes no offset.
fn may_overwrite(func: &Function, later: Inst, store: Inst) -> bool {
    let shape = |inst| {
        let data: &InstructionData = &func.dfg.insts[inst];
        (data.opcode(), data.load_store_offset())
    };
    shape(later) == shape(store)
}
