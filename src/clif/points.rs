//! Program points, numbered so that "dominates" is "lies in an interval".
//!
//! Blocks are numbered in preorder of the dominator tree, siblings in reverse postorder, so only a
//! retreating edge goes to an earlier point. Each block has, in order, a point for the edge that
//! all ways into it take (if one does), one for its parameters, one before each instruction, and
//! one for each outgoing edge. Then come the blocks that it dominates.
//!
//! ```text
//! block0(v0):                   ; 1: parameters; the scope of block0 is 1..11
//!     brif v0, block1, block2   ; 2
//! block1:                       ; 5: the edge, 6: parameters
//!     return                    ; 7; the scope of block1 is 6..8
//! block2:                       ; 8: the edge, 9: parameters
//!     return                    ; 10
//! ```
//!
//! A *gate* is the edge that all ways into a block take. Numbering is linear, and a question takes
//! constant time.

use crate::clif::edges::{Edge, destinations};
use crate::clif::snapshot::Snapshot;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, Function, Inst};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Point(u32);

impl Point {
    /// After an instruction that is no terminator, or after a block's parameters.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{}", self.0)
    }
}

/// The points that one point dominates, itself included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    pub start: Point,
    pub end: Point,
}

impl Scope {
    pub fn contains(self, point: Point) -> bool {
        self.start <= point && point < self.end
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)
    }
}

/// A point and the block in which it is, or which it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub point: Point,
    pub block: Block,
}

/// An edge, seen from its target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InEdge {
    pub edge: Edge,
    /// Where the edge's own condition holds and its arguments are read.
    pub point: Point,
    /// Whether the target dominates the source.
    pub is_back: bool,
}

impl InEdge {
    pub fn site(self) -> Site {
        Site {
            point: self.point,
            block: self.edge.from,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct BlockPoints {
    /// From the parameters on.
    scope: Scope,
    in_edges: (u32, u32),
    idom: PackedOption<Block>,
    /// The nearest dominator, or the block itself, that no single edge dominates.
    join: PackedOption<Block>,
    /// For a cold block: the first of the cold blocks that lead down the dominator tree to it.
    cold_entry: PackedOption<Block>,
    is_header: bool,
    is_in_loop: bool,
}

#[derive(Default)]
pub(crate) struct Points {
    order: Vec<Block>,
    blocks: SecondaryMap<Block, BlockPoints>,
    in_edges: Vec<InEdge>,
    points: SecondaryMap<Inst, Point>,
    pending: Vec<Block>,
    inst_count: u64,
}

impl Points {
    pub fn compute(&mut self, func: &Function, domtree: &DominatorTree, snapshot: &Snapshot) {
        self.number_points(func, domtree, snapshot);
        self.in_edges.clear();
        let mut loops_end = Point(0);
        for index in 0..self.order.len() {
            let block = self.order[index];
            let BlockPoints { scope, idom, .. } = self.blocks[block];
            let edges = snapshot.incoming.of(block);
            let ways_in = edges
                .iter()
                .filter(|edge| !scope.contains(self.before(edge.branch)));
            self.blocks[block].join = match (idom.expand(), ways_in.count()) {
                (None, _) => None.into(),
                (Some(idom), 1) => self.blocks[idom].join,
                _ => block.into(),
            };
            if func.layout.is_cold(block) {
                let above = idom.expand().and_then(|idom| self.cold_entry(idom));
                self.blocks[block].cold_entry = above.unwrap_or(block).into();
            }
            let first = self.in_edges.len() as u32;
            for &edge in edges {
                let point = self.edge_point(edge, block);
                if point > scope.start {
                    self.blocks[block].is_header = true;
                    loops_end = loops_end.max(point);
                }
                self.in_edges.push(InEdge {
                    edge,
                    point,
                    is_back: scope.contains(point),
                });
            }
            self.blocks[block].in_edges = (first, self.in_edges.len() as u32);
            self.blocks[block].is_in_loop = scope.start < loops_end;
        }
    }

    fn number_points(&mut self, func: &Function, domtree: &DominatorTree, snapshot: &Snapshot) {
        self.order.clear();
        self.blocks.clear();
        self.blocks.resize(func.dfg.num_blocks());
        self.points.clear();
        self.points.resize(func.dfg.num_insts());
        self.pending.extend(func.layout.entry_block());
        self.inst_count = snapshot.insts().len() as u64;
        let mut next = 0;
        while let Some(block) = self.pending.pop() {
            self.order.push(block);
            let points = &mut self.blocks[block];
            points.idom = domtree.idom(block).into();
            points.scope.start = Point(next + 1);
            next += 2;
            let insts = snapshot.insts_of(block);
            for info in insts {
                self.points[info.inst] = Point(next);
                next += 1;
            }
            next += (insts.last()).map_or(0, |last| destinations(func, last.inst).len()) as u32;
            points.scope.end = Point(next);
            let older = self.pending.len();
            self.pending.extend(domtree.children(block));
            self.pending[older..].reverse();
        }
        for &block in self.order.iter().rev() {
            let BlockPoints { scope, idom, .. } = self.blocks[block];
            if let Some(idom) = idom.expand() {
                let end = &mut self.blocks[idom].scope.end;
                *end = scope.end.max(*end);
            }
        }
    }

    /// The blocks, in the order of their points.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    pub fn inst_count(&self) -> u64 {
        self.inst_count
    }

    /// The point just before an instruction.
    pub fn before(&self, inst: Inst) -> Point {
        self.points[inst]
    }

    /// What the block's parameters dominate.
    pub fn scope(&self, block: Block) -> Scope {
        self.blocks[block].scope
    }

    pub fn in_edges(&self, block: Block) -> &[InEdge] {
        let (start, end) = self.blocks[block].in_edges;
        &self.in_edges[start as usize..end as usize]
    }

    /// The edge by which every run first comes to the block. What it shows of values from above
    /// holds in all that the block dominates, even if the block heads a loop.
    pub fn gate(&self, block: Block) -> Option<InEdge> {
        let mut in_edges = self.in_edges(block).iter().copied();
        in_edges.find(|each| self.is_gate(each.edge, block))
    }

    pub fn is_gate(&self, edge: Edge, target: Block) -> bool {
        let points = &self.blocks[target];
        points.join != target.into() && !points.scope.contains(self.before(edge.branch))
    }

    pub fn edge_point(&self, edge: Edge, target: Block) -> Point {
        if self.is_gate(edge, target) {
            Point(self.scope(target).start.0 - 1)
        } else {
            Point(self.before(edge.branch).0 + 1 + edge.index)
        }
    }

    /// The point of an edge, even if an audit has since put a block on it.
    pub fn point_of(&self, func: &Function, edge: Edge) -> Point {
        let target = edge.target(func);
        let is_new = self.scope(target) == Scope::default();
        let beyond = func.block_successors(target).next().filter(|_| is_new);
        self.edge_point(edge, beyond.unwrap_or(target))
    }

    /// Whether a retreating edge comes here. Every cycle passes such a block.
    pub fn is_header(&self, block: Block) -> bool {
        self.blocks[block].is_header
    }

    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].cold_entry.is_some()
    }

    /// For a cold block: the dominator, or the block itself, at which its slow path starts.
    pub fn cold_entry(&self, block: Block) -> Option<Block> {
        self.blocks[block].cold_entry.expand()
    }

    /// Whether the block lies between a header and one of its retreating edges: a cheap guess,
    /// fit only to decide what is tried first.
    pub fn seems_in_loop(&self, block: Block) -> bool {
        self.blocks[block].is_in_loop
    }

    /// The dominators of a block at which ways meet, nearest first.
    pub fn joins(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(self.blocks[block].join.expand(), |&join| {
            self.blocks[self.blocks[join].idom.expand()?].join.expand()
        })
    }
}
