//! The blocks that are copied together: a loop, or the start of its trip.
//!
//! A *region* is entered only at its header. The regions that one transform copies are disjoint, so it at most
//! doubles a function.
//!
//! One instruction can have any number of edges, arguments and results, so code is measured in
//! *links* too: its edges, their arguments, its blocks' parameters, and each result after the first.

use super::forest::Forest;
use crate::clif::edges::{Incoming, outgoing};
use crate::passes::checks::kind;
use crate::{CheckKind, LoopOutcome};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function, Inst};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::FxHashSet;

/// The instructions of the largest region that is copied.
pub(super) const MAX_SIZE: usize = 400;
/// The links that a copy may add for each instruction. All copies together then take linear memory.
const MAX_LINKS_PER_INST: usize = 32;

#[derive(Clone)]
pub(super) struct Region {
    pub header: Block,
    /// Each comes after those that dominate it.
    pub blocks: Vec<Block>,
    members: FxHashSet<Block>,
    pub size: usize,
    /// The links that a copy adds: its own and, once [`Exits`](super::exits::Exits) has counted them, those
    /// that take values out.
    pub links: usize,
}

impl Region {
    /// The blocks of a trip that come before `rest`, which is on the loop's spine; or else the whole loop. They
    /// hold no inner loop.
    pub fn new(
        ctx: &Context,
        forest: &Forest,
        incoming: &Incoming,
        id: Loop,
        rest: Option<Block>,
    ) -> Result<Self, LoopOutcome> {
        let is_before =
            |&block: &Block| rest.is_none_or(|rest| !ctx.domtree.block_dominates(rest, block));
        let blocks = Vec::from_iter(forest.own_blocks(id).iter().copied().filter(is_before));
        if rest.is_none() && !forest.is_innermost(id) {
            return Err(LoopOutcome::HoldsLoop);
        }
        Self::of(ctx, incoming, blocks)
    }

    /// The whole loop with its inner loops, none of which may be in another region.
    pub fn nest(
        ctx: &Context,
        forest: &Forest,
        incoming: &Incoming,
        id: Loop,
    ) -> Result<Self, LoopOutcome> {
        let (mut pending, mut blocks) = (vec![forest.header(id)], Vec::new());
        while let Some(block) = pending.pop() {
            if blocks.len() == MAX_SIZE {
                return Err(LoopOutcome::TooLarge);
            }
            blocks.push(block);
            let first = pending.len();
            pending.extend(
                ctx.domtree
                    .children(block)
                    .filter(|&child| forest.contains(id, child)),
            );
            pending[first..].reverse();
        }
        Self::of(ctx, incoming, blocks)
    }

    fn of(ctx: &Context, incoming: &Incoming, blocks: Vec<Block>) -> Result<Self, LoopOutcome> {
        let size = size(&ctx.func, blocks.iter().copied());
        if size > MAX_SIZE {
            return Err(LoopOutcome::TooLarge);
        }
        let members = FxHashSet::from_iter(blocks.iter().copied());
        let mut edges = blocks[1..].iter().flat_map(|&block| incoming.of(block));
        if !edges.all(|edge| members.contains(&edge.from)) {
            return Err(LoopOutcome::HoldsLoop);
        }
        Ok(Self {
            header: blocks[0],
            links: links(&ctx.func, blocks.iter().copied()),
            size,
            blocks,
            members,
        })
    }

    pub fn max_links(&self) -> usize {
        self.size * MAX_LINKS_PER_INST
    }

    pub fn has_too_many_links(&self) -> bool {
        self.links > self.max_links()
    }

    pub fn contains(&self, block: Block) -> bool {
        self.members.contains(&block)
    }

    pub fn insts<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = Inst> + 'a {
        (self.blocks.iter()).flat_map(|&block| func.layout.block_insts(block))
    }

    pub fn is_left_from(&self, func: &Function, block: Block) -> bool {
        outgoing(func, block).any(|(_, target)| !self.contains(target))
    }
}

pub(super) fn has_check(func: &Function, blocks: &[Block]) -> bool {
    blocks.iter().any(|&block| {
        let is_check = |inst| {
            kind(func, block, func.dfg.insts[inst].opcode()).is_some_and(CheckKind::is_check)
        };
        func.layout.block_insts(block).any(is_check)
    })
}

pub(super) fn size(func: &Function, blocks: impl Iterator<Item = Block>) -> usize {
    blocks
        .flat_map(|block| func.layout.block_insts(block))
        .count()
}

pub(super) fn links(func: &Function, blocks: impl Iterator<Item = Block>) -> usize {
    let mut links = 0;
    for block in blocks {
        links += func.dfg.num_block_params(block);
        for inst in func.layout.block_insts(block) {
            links += func.dfg.inst_results(inst).len().saturating_sub(1);
        }
        for (edge, _) in outgoing(func, block) {
            links += 1 + edge.args(func).len();
        }
    }
    links
}
