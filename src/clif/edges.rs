//! The edges into each block. Cranelift's CFG has one entry for a branch that names a block twice,
//! but facts and arguments belong to each edge.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstBuilder, InstructionData,
    Opcode, Value,
};
use smallvec::SmallVec;

/// One destination of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub from: Block,
    pub branch: Inst,
    /// Its place among the destinations. A `br_table` has its default first.
    pub index: u32,
}

/// The destinations of an instruction; none, unless it is a branch.
pub(crate) fn destinations(func: &Function, inst: Inst) -> &[BlockCall] {
    func.dfg.insts[inst].branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables)
}

/// The edges that leave a block.
pub(crate) fn outgoing(func: &Function, from: Block) -> impl Iterator<Item = (Edge, Block)> {
    func.layout
        .last_inst(from)
        .into_iter()
        .flat_map(move |branch| {
            let calls = (0..).zip(destinations(func, branch));
            calls.map(move |(index, call)| {
                (
                    Edge {
                        from,
                        branch,
                        index,
                    },
                    call.block(&func.dfg.value_lists),
                )
            })
        })
}

pub(crate) fn ends_in_trap(func: &Function, block: Block) -> bool {
    func.layout
        .last_inst(block)
        .is_some_and(|last| func.dfg.insts[last].opcode() == Opcode::Trap)
}

/// Whether two edges pass the same arguments to the same block.
pub(crate) fn are_alike(func: &Function, a: BlockCall, b: BlockCall) -> bool {
    let pool = &func.dfg.value_lists;
    a.block(pool) == b.block(pool) && a.args(pool).eq(b.args(pool))
}

/// Gives each branch its own jump or exception table, so that its edges can be edited.
pub(crate) fn unshare_tables(func: &mut Function) {
    let (mut jump_tables, mut exception_tables) = (EntitySet::new(), EntitySet::new());
    let (layout, dfg) = (&func.stencil.layout, &mut func.stencil.dfg);
    if dfg.jump_tables.is_empty() && dfg.exception_tables.is_empty() {
        return;
    }
    for branch in layout.blocks().filter_map(|block| layout.last_inst(block)) {
        let is_shared = match dfg.insts[branch] {
            InstructionData::BranchTable { table, .. } => !jump_tables.insert(table),
            data => data
                .exception_table()
                .is_some_and(|table| !exception_tables.insert(table)),
        };
        if is_shared {
            clone_table(dfg, branch);
        }
    }
}

/// If the instruction has a jump or exception table, gives it a deep copy.
pub(crate) fn clone_table(dfg: &mut DataFlowGraph, inst: Inst) {
    match &mut dfg.insts[inst] {
        InstructionData::BranchTable { table, .. } => {
            let mut copy = dfg.jump_tables[*table].clone();
            for call in copy.all_branches_mut() {
                *call = call.deep_clone(&mut dfg.value_lists);
            }
            *table = dfg.jump_tables.push(copy);
        }
        InstructionData::TryCall { exception, .. }
        | InstructionData::TryCallIndirect { exception, .. } => {
            let copy = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
            *exception = dfg.exception_tables.push(copy);
        }
        _ => {}
    }
}

impl Edge {
    pub fn call(self, func: &Function) -> BlockCall {
        destinations(func, self.branch)[self.index as usize]
    }

    pub fn set_call(self, func: &mut Function, call: BlockCall) {
        let dfg = &mut func.stencil.dfg;
        let calls = dfg.insts[self.branch]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        calls[self.index as usize] = call;
    }

    /// Sends the edge to another block, with the same arguments.
    pub fn retarget(self, func: &mut Function, block: Block) {
        let mut call = self.call(func).deep_clone(&mut func.dfg.value_lists);
        call.set_block(block, &mut func.dfg.value_lists);
        self.set_call(func, call);
    }

    pub fn args(self, func: &Function) -> impl ExactSizeIterator<Item = BlockArg> {
        self.call(func).args(&func.dfg.value_lists)
    }

    pub fn target(self, func: &Function) -> Block {
        self.call(func).block(&func.dfg.value_lists)
    }

    /// Replaces the arguments. The old list is not freed: a branch that the mid-end took out of the
    /// layout may share it, and Cranelift still walks such instructions.
    pub fn set_args(self, func: &mut Function, args: impl IntoIterator<Item = BlockArg>) {
        let call = BlockCall::new(self.target(func), args, &mut func.dfg.value_lists);
        self.set_call(func, call);
    }

    /// Each call copies the whole list, so pass all that an edge gets at once.
    pub fn push_args(self, func: &mut Function, new: &[Value]) {
        let new = new.iter().map(|&arg| arg.into());
        let args: SmallVec<[_; 8]> = self.args(func).chain(new).collect();
        self.set_args(func, args);
    }

    /// The edge may have been split. This is the part of it that ends at `target`.
    pub fn last_leg(self, func: &Function, target: Block) -> Self {
        let onward = |edge: &Edge| {
            outgoing(func, edge.target(func))
                .next()
                .map(|(edge, _)| edge)
        };
        let mut legs = std::iter::successors(Some(self), onward);
        legs.find(|leg| leg.target(func) == target).unwrap_or(self)
    }

    /// Puts a new block on the edge, which must not be a `try_call`'s, and gives its jump.
    pub fn split(self, func: &mut Function) -> (Block, Inst) {
        let target = self.target(func);
        let args: SmallVec<[_; 8]> = self.args(func).collect();
        let block = func.dfg.make_block();
        func.layout.insert_block_after(block, self.from);
        let jump = FuncCursor::new(func)
            .at_bottom(block)
            .ins()
            .jump(target, &args);
        let call = func.dfg.block_call(block, &[]);
        self.set_call(func, call);
        (block, jump)
    }
}

/// The incoming edges of all blocks, in layout order.
#[derive(Default)]
pub(crate) struct Incoming {
    /// Where each block's edges start and end in `edges`.
    spans: SecondaryMap<Block, (u32, u32)>,
    edges: Vec<Edge>,
    unsorted: Vec<(Edge, Block)>,
}

impl Incoming {
    pub fn compute(&mut self, func: &Function) {
        self.spans.clear();
        self.spans.resize(func.dfg.num_blocks());
        self.unsorted.clear();
        for block in func.layout.blocks() {
            outgoing(func, block).for_each(|each| self.unsorted.push(each));
        }
        for &(_, to) in &self.unsorted {
            self.spans[to].1 += 1;
        }
        let mut start = 0;
        for span in self.spans.values_mut() {
            let count = span.1;
            *span = (start, start);
            start += count;
        }
        self.edges.clear();
        self.edges
            .extend(self.unsorted.iter().map(|&(edge, _)| edge));
        for &(edge, to) in &self.unsorted {
            self.edges[self.spans[to].1 as usize] = edge;
            self.spans[to].1 += 1;
        }
    }

    pub fn of(&self, block: Block) -> &[Edge] {
        let (start, end) = self.spans[block];
        &self.edges[start as usize..end as usize]
    }

    /// Whether every loop has one entry.
    pub fn is_reducible(&self, func: &Function, domtree: &DominatorTree) -> bool {
        let mut left = EntitySet::with_capacity(func.dfg.num_blocks());
        domtree.cfg_postorder().iter().all(|&block| {
            left.insert(block);
            // Only a retreating edge comes from a block that the postorder has left.
            let sources = self
                .of(block)
                .iter()
                .filter_map(|edge| func.layout.inst_block(edge.branch));
            sources
                .filter(|&source| left.contains(source))
                .all(|source| domtree.block_dominates(block, source))
        })
    }
}
