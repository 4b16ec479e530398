//! The one notion of a loop: Cranelift's natural loops, with each question answered in constant time.
//!
//! A loop's *own* blocks are those that are in no inner loop. A *latch* is a block with an edge back to the
//! header. The *spine* is the chain of blocks that dominate every latch, so each whole trip runs all of it.
//!
//! ```text
//! block1:  brif v1, block2, exit          ; header, on the spine
//! block2:  brif v2, block3, block4        ; on the spine
//! block3:  jump block4
//! block4:  jump block1                    ; latch, on the spine
//! ```

use crate::clif::edges::{Edge, Incoming};
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntityRef, SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, BlockArg, Function, InstBuilder, Opcode};
use cranelift_codegen::loop_analysis::Loop;
use std::ops::Range;

/// Finding the next block of the spine asks about each latch. An interpreter's loop has hundreds.
const MAX_LATCHES: usize = 16;

#[derive(Clone, Default)]
struct Node {
    header: PackedOption<Block>,
    parent: PackedOption<Loop>,
    depth: u32,
    /// Its number in a preorder of the forest, and those of its inner loops.
    numbers: Range<u32>,
    /// Where its own blocks are in the list.
    own: Range<usize>,
}

#[derive(Default)]
pub(super) struct Forest {
    /// A loop comes after its parent.
    nodes: Vec<Node>,
    innermost: SecondaryMap<Block, PackedOption<Loop>>,
    blocks: Vec<Block>,
}

impl Forest {
    /// The CFG and the dominator tree in `ctx` must be up to date. Says whether there is any loop.
    pub fn compute(&mut self, ctx: &mut Context) -> bool {
        ctx.compute_loop_analysis();
        let analysis = &ctx.loop_analysis;
        self.nodes.clear();
        self.nodes.extend(analysis.loops().map(|id| Node {
            header: analysis.loop_header(id).into(),
            parent: analysis.loop_parent(id).into(),
            ..Node::default()
        }));
        if self.nodes.is_empty() {
            return false;
        }
        self.number();
        self.innermost.clear();
        self.innermost.resize(ctx.func.dfg.num_blocks());
        self.blocks.clear();
        for &block in ctx.domtree.cfg_rpo() {
            if let Some(id) = analysis.innermost_loop(block) {
                self.innermost[block] = id.into();
                self.nodes[id.index()].own.end += 1;
                self.blocks.push(block);
            }
        }
        self.blocks
            .sort_by_key(|&block| self.innermost[block].map(Loop::index));
        let mut start = 0;
        for node in &mut self.nodes {
            node.own = start..start + node.own.end;
            start = node.own.end;
        }
        true
    }

    fn number(&mut self) {
        let mut sizes = vec![1; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent.expand() {
                sizes[parent.index()] += sizes[index];
            }
        }
        let mut next_root = 0;
        for (index, size) in sizes.into_iter().enumerate() {
            let (next, depth) = match self.nodes[index].parent.expand() {
                Some(parent) => {
                    let parent = &mut self.nodes[parent.index()];
                    (&mut parent.numbers.end, parent.depth + 1)
                }
                None => (&mut next_root, 1),
            };
            let start = *next;
            *next += size;
            // The end moves on as its inner loops are numbered.
            self.nodes[index].numbers = start..start + 1;
            self.nodes[index].depth = depth;
        }
    }

    /// Each comes after its parent.
    pub fn loops(&self) -> impl DoubleEndedIterator<Item = Loop> + use<> {
        (0..self.nodes.len()).map(Loop::new)
    }

    pub fn header(&self, id: Loop) -> Block {
        self.nodes[id.index()].header.unwrap()
    }

    pub fn parent(&self, id: Loop) -> Option<Loop> {
        self.nodes[id.index()].parent.expand()
    }

    /// How many loops it is in, itself included.
    pub fn depth(&self, id: Loop) -> u32 {
        self.nodes[id.index()].depth
    }

    pub fn is_innermost(&self, id: Loop) -> bool {
        self.nodes[id.index()].numbers.len() == 1
    }

    /// In reverse postorder, so the header is first.
    pub fn own_blocks(&self, id: Loop) -> &[Block] {
        &self.blocks[self.nodes[id.index()].own.clone()]
    }

    pub fn owns(&self, id: Loop, block: Block) -> bool {
        self.innermost[block] == id.into()
    }

    /// Whether `inner` is `outer` or lies in it.
    pub fn nests(&self, outer: Loop, inner: Loop) -> bool {
        let number = self.nodes[inner.index()].numbers.start;
        self.nodes[outer.index()].numbers.contains(&number)
    }

    pub fn contains(&self, id: Loop, block: Block) -> bool {
        (self.innermost[block].expand()).is_some_and(|inner| self.nests(id, inner))
    }

    /// The edges into the loop from outside.
    pub fn entries(&self, id: Loop, incoming: &Incoming) -> impl Iterator<Item = Edge> {
        let edges = incoming.of(self.header(id)).iter().copied();
        edges.filter(move |edge| !self.contains(id, edge.from))
    }

    pub fn back_edges(&self, id: Loop, incoming: &Incoming) -> impl Iterator<Item = Edge> {
        let edges = incoming.of(self.header(id)).iter().copied();
        edges.filter(move |edge| self.contains(id, edge.from))
    }

    /// The spine from the header down, as far as the first inner loop that lies on it.
    pub fn spine(
        &self,
        id: Loop,
        domtree: &DominatorTree,
        incoming: &Incoming,
    ) -> impl Iterator<Item = Block> {
        let latches = self.back_edges(id, incoming).map(|edge| edge.from);
        let latches = smallvec::SmallVec::<[Block; 4]>::from_iter(latches.take(MAX_LATCHES + 1));
        std::iter::successors(Some(self.header(id)), move |&block| {
            let is_next = |&child: &Block| {
                latches.len() <= MAX_LATCHES
                    && self.owns(id, child)
                    && (latches.iter()).all(|&latch| domtree.block_dominates(child, latch))
            };
            domtree.children(block).find(is_next)
        })
    }
}

/// The block that ends in the only one of the `entries`, if that is a jump.
pub(super) fn preheader(func: &Function, entries: &[Edge]) -> Option<Block> {
    match *entries {
        [only] if func.dfg.insts[only.branch].opcode() == Opcode::Jump => Some(only.from),
        _ => None,
    }
}

/// Sends the `entries` of a loop through a new block, and gives the edge from there to the header.
pub(super) fn insert_preheader(func: &mut Function, header: Block, entries: &[Edge]) -> Edge {
    let block = func.dfg.make_block();
    func.layout.insert_block(block, header);
    if func.layout.is_cold(header) {
        func.layout.set_cold(block);
    }
    let mut args = Vec::new();
    for param in func.dfg.block_params(header).to_vec() {
        let ty = func.dfg.value_type(param);
        args.push(BlockArg::from(func.dfg.append_block_param(block, ty)));
    }
    entries.iter().for_each(|edge| edge.retarget(func, block));
    let mut cursor = FuncCursor::new(func).at_bottom(block);
    cursor.use_srcloc(entries[0].branch);
    Edge {
        from: block,
        branch: cursor.ins().jump(header, &args),
        index: 0,
    }
}
