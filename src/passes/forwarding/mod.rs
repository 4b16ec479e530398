//! Replaces a load by what was stored or loaded on each way to it, so that the analyses see the variables
//! that a program keeps in stack slots and in fields.
//!
//! ```text
//!          store v0, v9+8;  jump block1                    store v0, v9+8;  jump block1(v0)
//! block1:  v1 = load v9+8;  v2 = iadd v1, 1    =>    block1(v1):  v2 = iadd v1, 1
//!          store v2, v9+8;  jump block1                    store v2, v9+8;  jump block1(v2)
//! ```
//!
//! The early stage has merged each load that one dominating access decides. This is for those that get
//! another value on each edge, or whose pointer does. It takes the loads of slots, and the others only if a
//! condition depends on them, since each new parameter holds a register. Where only a cold path may change
//! a slot, the load moves to the end of that path.
//!
//! It is sound because, by the [model of memory](crate::analysis::memory), nothing changes the bytes between
//! each access and the load, which therefore cannot trap either. All stores stay. The searches of a function
//! share a budget, so the cost is linear.

mod events;
mod search;

use crate::analysis::memory::{Base, HintTable};
use crate::api::hints::Change;
use crate::clif::opcodes::with_flag;
use crate::clif::snapshot::Snapshot;
use crate::clif::values::loaded_width;
use crate::rewrite::{Editor, Slice, before};
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstBuilder, Opcode, Type, Value, ValueDef,
};
use events::{Events, Read};
use search::{Arrival, JoinId, Joins, Search, Source};
use smallvec::SmallVec;

/// Enough to follow dozens of variables through every block.
const STEPS_PER_INST: usize = 24;
/// A field is seldom known far from its load, and a search that fails is wasted.
const MAX_STEPS_FOR_FIELD: usize = 256;

pub(crate) struct ForwardingOptions<'a> {
    pub hints: &'a HintTable,
    pub endianness: Endianness,
    pub pointer_type: Type,
    pub postorder: &'a [Block],
}

#[derive(Default)]
pub(crate) struct Forwarding {
    events: Events,
    /// All that conditions are computed from.
    tested: Slice,
    joins: Joins,
    found: Vec<(Inst, Source)>,
    /// The parameter of each join.
    params: Vec<Value>,
    /// For each new parameter, the result of the first load that it has replaced.
    first_loads: SecondaryMap<Value, PackedOption<Value>>,
}

impl Forwarding {
    /// Forgets the last function.
    pub fn start(&mut self) {
        self.first_loads.clear();
        self.found.clear();
    }

    /// The loads that have gone.
    pub fn forwarded(&self) -> impl Iterator<Item = Inst> {
        self.found.iter().map(|&(load, _)| load)
    }

    /// The name that a new parameter has in remarks.
    pub fn first_load_of(&self, param: Value) -> Option<Value> {
        self.first_loads[param].expand()
    }

    /// Says whether the function has changed. Its aliases are then still to be resolved.
    pub fn run(
        &mut self,
        func: &mut Function,
        snapshot: &Snapshot,
        editor: &mut Editor,
        options: &ForwardingOptions<'_>,
    ) -> bool {
        self.events.compute(
            func,
            (snapshot, options.postorder),
            options.hints,
            options.endianness,
        );
        self.find_tested(func, snapshot, editor);
        self.search(func, snapshot, options);
        self.found.retain(|_| editor.may_rewrite());
        if self.found.is_empty() {
            return false;
        }
        self.add_params(func, snapshot, options.pointer_type);
        for &(load, source) in &self.found {
            let value = self.value(source);
            if matches!(source, Source::Join(_)) && self.first_loads[value].is_none() {
                self.first_loads[value] = func.dfg.first_result(load).into();
            }
            editor.forward(func, load, value);
        }
        true
    }

    fn find_tested(&mut self, func: &Function, snapshot: &Snapshot, editor: &Editor) {
        self.tested.reset(func);
        for info in snapshot.insts() {
            if matches!(
                info.opcode,
                Opcode::Brif | Opcode::BrTable | Opcode::SelectSpectreGuard
            ) {
                self.tested.extend(&snapshot.operands(info)[..1]);
            } else if info.opcode.can_trap() || with_flag(info.opcode).is_some() {
                self.tested.extend(snapshot.operands(info));
            }
        }
        self.tested.close(func, snapshot, &editor.aliases);
    }

    fn search(&mut self, func: &Function, snapshot: &Snapshot, options: &ForwardingOptions<'_>) {
        self.joins.clear();
        let mut budget = STEPS_PER_INST * snapshot.insts().len();
        let (events, joins) = (&self.events, &mut self.joins);
        let mut search = Search {
            func,
            snapshot,
            events,
            joins,
            steps: 0,
        };
        for &block in options.postorder.iter().rev() {
            for (index, event) in events.of(block).iter().enumerate() {
                let Some((read, result)) = event.gives.filter(|_| event.write.is_none()) else {
                    continue;
                };
                let steps = match read.location.base {
                    Base::Slot(_) => budget,
                    Base::Pointer(pointer)
                        if self.tested.contains(result)
                            && !hints_say_more(func, event.inst, pointer, options) =>
                    {
                        budget.min(MAX_STEPS_FOR_FIELD)
                    }
                    Base::Pointer(_) => continue,
                };
                search.steps = steps;
                self.found.extend(
                    search
                        .run(read, block, index)
                        .map(|source| (event.inst, source)),
                );
                budget -= steps - search.steps;
            }
        }
    }

    /// Makes a parameter of each join. Tidying removes the needless ones.
    fn add_params(&mut self, func: &mut Function, snapshot: &Snapshot, pointer_type: Type) {
        self.params.clear();
        for join in &self.joins.all {
            self.params
                .push(func.dfg.append_block_param(join.block, join.read.ty));
        }
        let mut ids = Vec::from_iter((0..self.params.len()).map(JoinId));
        let block_of = |&id: &JoinId| self.joins.all[id.0].block;
        ids.sort_by_key(block_of);
        for ids in ids.chunk_by(|a, b| block_of(a) == block_of(b)) {
            for (index, edge) in snapshot.incoming.of(block_of(&ids[0])).iter().enumerate() {
                let args = ids.iter().map(|&id| match self.joins.sources(id)[index] {
                    Arrival::Known(source) => self.value(source),
                    Arrival::Reload(slot) => {
                        let Read {
                            location,
                            opcode,
                            ty,
                            flags,
                            ..
                        } = self.joins.all[id.0].read;
                        let mut cursor = before(func, edge.branch);
                        let address = cursor.ins().stack_addr(pointer_type, slot, location.offset);
                        let (load, dfg) = cursor.ins().Load(opcode, ty, flags, 0.into(), address);
                        dfg.first_result(load)
                    }
                });
                let args = SmallVec::<[_; 16]>::from_iter(args);
                edge.push_args(func, &args);
            }
        }
    }

    fn value(&self, source: Source) -> Value {
        match source {
            Source::Value(value) => value,
            Source::Join(id) => self.params[id.0],
        }
    }
}

/// Whether the analyses can relate the load to the others through `pointer` by a hint, which a parameter
/// would not have. They cannot follow a place from a block's parameter to its arguments. Nor do guards share
/// a clamp if the base of their memory is a parameter.
fn hints_say_more(
    func: &Function,
    load: Inst,
    pointer: Value,
    options: &ForwardingOptions<'_>,
) -> bool {
    let is_passed = matches!(func.dfg.value_def(pointer), ValueDef::Param(block, _) if func.layout.entry_block() != Some(block));
    let facts = loaded_width(func, load)
        .and_then(|width| options.hints.of_load(func, load, width, options.endianness));
    (!is_passed && facts.is_some_and(|facts| facts.change != Change::Any))
        || options
            .hints
            .memories
            .has_field(func, load, options.endianness)
}
