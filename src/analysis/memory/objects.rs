//! Tells which references are to one *object*, though a collector may have moved it in between.
//!
//! ```text
//! block1(v1):  store v1, ss0                        ; entered with v0
//!              call fn0(), stack_map=[i64 @ ss0+0]
//!              v2 = load ss0
//!              jump block1(v2)                      ; v0, v1 and v2 are one object
//! ```
//!
//! It rests on the hint `stack_maps keep_objects`. An object's references are all null or all not, and
//! agree on its `stable` fields. They are not equal, so no older one may ever be used as an address.
//!
//! A *cell* is an entry of some stack map. Each reference, and what a cell holds at each join, is a node. A
//! load from a cell is the node that was stored. A parameter or a join that is passed only itself and one
//! other node is that node, which is defined on every way to it and so dominates it.
//!
//! Cost: linear, since cells and rounds are limited. Leaving either out only parts an object in two.

use super::location::{Base, Reach};
use super::places::FactsId;
use super::{Frame, HintTable, Location, Write};
use crate::api::hints::Change;
use crate::clif::edges::outgoing;
use crate::clif::values::{base_and_offset, floats, insts, loaded_width, native_load};
use cranelift_codegen::Context;
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Block, Endianness, Function, Inst, Opcode, StackSlot, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Front ends reuse slots, so this is the number of references that may be live at once.
const MAX_CELLS: usize = 64;
/// A nest of loops takes about one round for each level.
const MAX_ROUNDS: usize = 8;
/// How many earlier loads of a field are tried, in case one dominates.
const MAX_EARLIER_LOADS: usize = 4;

/// The first nodes are the function's values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node(u32);
entity_impl!(Node, "node");

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self(value.as_u32())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Cell {
    slot: StackSlot,
    offset: i64,
    ty: Type,
}

impl Cell {
    fn is_at(self, location: Location, ty: Type) -> bool {
        (Base::Slot(self.slot), self.offset, self.ty) == (location.base, location.offset.into(), ty)
    }

    fn may_overlap(self, store: Location, has_escaped: bool) -> bool {
        let start = i64::from(store.offset);
        match store.base {
            Base::Slot(slot) => {
                slot == self.slot
                    && start < self.offset + i64::from(self.ty.bytes())
                    && self.offset < start + i64::from(store.size)
            }
            Base::Pointer(_) => {
                let reach = if has_escaped {
                    Reach::Slot(self.slot)
                } else {
                    Reach::Private(self.slot)
                };
                store.reach.meets(reach)
            }
        }
    }
}

fn cells_of(func: &Function, inst: Inst) -> impl Iterator<Item = Cell> {
    let entries = func.dfg.user_stack_map_entries(inst).unwrap_or_default();
    entries.iter().map(|entry| Cell {
        slot: entry.slot,
        offset: entry.offset.into(),
        ty: entry.ty,
    })
}

#[derive(Default)]
pub(crate) struct Objects {
    frame: Frame,
    cells: Vec<Cell>,
    /// Each node leads to an older one of its object, or to itself.
    older: PrimaryMap<Node, Node>,
    values: usize,
    /// The nodes of what the cells hold at the start of a block are consecutive, from this one.
    starts: SecondaryMap<Block, usize>,
    /// Each parameter or start of a cell, with a node that is passed to it. They are sorted.
    passed: Vec<(Node, Node)>,
    /// The loads of `stable` places, in reverse postorder.
    stable_loads: Vec<Inst>,
    repeats: SecondaryMap<Value, PackedOption<Value>>,
}

impl Objects {
    /// The function has no alias, and its dominator tree is up to date. Says whether the hint applies.
    pub fn compute(&mut self, ctx: &Context, hints: &HintTable, native: Endianness) -> bool {
        let (func, postorder) = (&ctx.func, ctx.domtree.cfg_postorder());
        self.repeats.clear();
        self.values = 0;
        if !hints.keeps_objects() || !self.find_cells(func) {
            return false;
        }
        self.frame.compute(func, postorder);
        self.values = func.dfg.num_values();
        self.older.clear();
        self.passed.clear();
        self.stable_loads.clear();
        self.add_nodes(self.values);
        for &block in postorder {
            self.starts[block] = self.add_nodes(self.cells.len());
        }
        for &block in postorder.iter().rev() {
            self.read_block(func, block, hints, native);
        }
        self.passed.sort_by_key(|&(node, _)| node.index());
        // A field may hold a reference that is then passed on, and has fields of its own.
        for _ in 0..2 {
            self.join_copies();
            self.join_fields(ctx, hints, native);
        }
        true
    }

    fn find_cells(&mut self, func: &Function) -> bool {
        self.cells.clear();
        for cell in insts(func).flat_map(|inst| cells_of(func, inst)) {
            if self.cells.len() < MAX_CELLS && !self.cells.contains(&cell) {
                self.cells.push(cell);
            }
        }
        !self.cells.is_empty()
    }

    /// Gives the number of the first.
    fn add_nodes(&mut self, count: usize) -> usize {
        let first = self.older.len();
        for _ in 0..count {
            self.older.push(self.older.next_key());
        }
        first
    }

    fn read_block(&mut self, func: &Function, block: Block, hints: &HintTable, native: Endianness) {
        // None for a cell that has just been overwritten.
        let start = self.starts[block];
        let mut held: SmallVec<[_; 16]> = (0..self.cells.len())
            .map(|cell| Some(Node::new(start + cell)))
            .collect();
        for inst in func.layout.block_insts(block) {
            if let Some(write) = Write::of(func, &self.frame, hints, inst) {
                self.write(func, (block, inst, write), &mut held, native);
            } else if native_load(func, inst, native).is_some() {
                self.load(func, inst, &mut held);
                if stable_field(func, inst, hints, native).is_some() {
                    self.stable_loads.push(inst);
                }
            }
        }
        for (edge, target) in outgoing(func, block) {
            for (cell, &node) in held.iter().enumerate() {
                let node = node.unwrap_or_else(|| Node::new(self.add_nodes(1)));
                self.passed
                    .push((Node::new(self.starts[target] + cell), node));
            }
            for (arg, &param) in edge.args(func).zip(func.dfg.block_params(target)) {
                let arg = arg
                    .as_value()
                    .map_or_else(|| Node::new(self.add_nodes(1)), Node::from);
                self.passed.push((param.into(), arg));
            }
        }
    }

    fn write(
        &self,
        func: &Function,
        (block, inst, write): (Block, Inst, Write),
        held: &mut [Option<Node>],
        native: Endianness,
    ) {
        for (&cell, held) in self.cells.iter().zip(held) {
            let has_escaped = self.frame.may_have_escaped(cell.slot, block);
            match write {
                Write::Shared if !has_escaped => {}
                Write::All if cells_of(func, inst).any(|listed| listed == cell) => {}
                Write::Shared | Write::All => *held = None,
                Write::Store(store) if !cell.may_overlap(store.location, has_escaped) => {}
                Write::Store(store) => {
                    let (data, value) = (func.dfg.insts[inst], func.dfg.inst_args(inst)[0]);
                    let flags = data.memflags_data(&func.dfg);
                    let is_whole = data.opcode() == Opcode::Store
                        && flags.is_some_and(|flags| flags.endianness(native) == native)
                        && cell.is_at(store.location, func.dfg.value_type(value));
                    *held = is_whole.then(|| value.into());
                }
            }
        }
    }

    fn load(&mut self, func: &Function, inst: Inst, held: &mut [Option<Node>]) {
        let result = func.dfg.first_result(inst);
        if func.dfg.insts[inst].opcode() == Opcode::Load
            && let Some(location) = Location::of(func, &self.frame, inst)
            && let Some(cell) = (self.cells.iter())
                .position(|cell| cell.is_at(location, func.dfg.value_type(result)))
        {
            self.older[result.into()] = *held[cell].get_or_insert(result.into());
        }
    }

    /// The oldest node of an object. It halves the way for next time.
    fn oldest(&mut self, mut node: Node) -> Node {
        while self.older[node] != node {
            self.older[node] = self.older[self.older[node]];
            node = self.older[node];
        }
        node
    }

    /// Joins each parameter, and each start of a cell, to the one other node that is passed to it.
    fn join_copies(&mut self) {
        let passed = std::mem::take(&mut self.passed);
        let mut open = Vec::from_iter(passed.chunk_by(|a, b| a.0 == b.0));
        for _ in 0..MAX_ROUNDS {
            let before = open.len();
            open.retain(|edges| !self.join_if_copy(edges));
            if open.len() == before {
                break;
            }
        }
        self.passed = passed;
    }

    fn join_if_copy(&mut self, edges: &[(Node, Node)]) -> bool {
        let (node, mut only) = (edges[0].0, None);
        if self.older[node] != node {
            return true;
        }
        for &(_, passed) in edges {
            let passed = self.oldest(passed);
            if passed != node && only.replace(passed).is_some_and(|other| other != passed) {
                return false;
            }
        }
        self.older[node] = only.unwrap_or(node);
        true
    }

    /// Joins each load of a `stable` field to a dominating one from the same object.
    fn join_fields(&mut self, ctx: &Context, hints: &HintTable, native: Endianness) {
        let func = &ctx.func;
        let mut seen = FxHashMap::<_, SmallVec<[Inst; 2]>>::default();
        for index in 0..self.stable_loads.len() {
            let load = self.stable_loads[index];
            let Some(field) = stable_field(func, load, hints, native) else {
                continue;
            };
            let result = func.dfg.first_result(load);
            let shape = (func.dfg.insts[load].opcode(), func.dfg.value_type(result));
            let loads = seen
                .entry((
                    self.oldest(field.pointer.into()),
                    field.offset,
                    field.hints,
                    shape,
                ))
                .or_default();
            let mut candidates = loads.iter().rev().take(MAX_EARLIER_LOADS);
            match candidates.find(|&&earlier| ctx.domtree.dominates(earlier, load, &func.layout)) {
                None => loads.push(load),
                Some(&earlier) if field.is_number => {
                    self.repeats[result] = func.dfg.first_result(earlier).into()
                }
                Some(_) if self.older[result.into()] != result.into() => {}
                Some(&earlier) => self.older[result.into()] = func.dfg.first_result(earlier).into(),
            }
        }
    }

    /// An older reference to the same object, which dominates `reference`.
    pub fn older_reference(&mut self, reference: Value) -> Option<Value> {
        let oldest = (reference.index() < self.values).then(|| self.oldest(reference.into()))?;
        (oldest != reference.into() && oldest.index() < self.values)
            .then(|| Value::new(oldest.index()))
    }

    /// The result of a dominating load that has read the same number from the same object.
    #[inline]
    pub fn repeated_field(&self, result: Value) -> Option<Value> {
        self.repeats[result].expand()
    }
}

struct StableField {
    pointer: Value,
    offset: i32,
    hints: FactsId,
    /// Otherwise it may hold a reference, which a move changes.
    is_number: bool,
}

fn stable_field(
    func: &Function,
    load: Inst,
    hints: &HintTable,
    native: Endianness,
) -> Option<StableField> {
    let (address, offset, _) = native_load(func, load, native).filter(|_| !floats(func, load))?;
    let facts = hints.of_load(func, load, loaded_width(func, load)?, native)?;
    let is_number = facts.change == Change::Stable;
    let (pointer, offset) = base_and_offset(func, address, offset);
    (is_number || facts.keeps_only_its_object).then_some(StableField {
        pointer,
        offset,
        hints: facts.id,
        is_number,
    })
}
