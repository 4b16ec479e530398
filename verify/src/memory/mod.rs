//! What a load gives, as far as earlier accesses and hints tell.
//!
//! ```text
//! block0:      store v1, ss0;  jump block1(v1)
//! block1(v2):  v3 = load ss0;  ...  store v4, ss0;  jump block1(v4)
//! ```
//!
//! To show that `v3` is `v2`, walk back from the load on every path. On each edge `v2`, like a pointer that is a
//! parameter, becomes its argument, and each path ends at a store of just that value. The walk fails at anything else that
//! may write those bytes. A path that comes back to a question already asked may stop, by induction
//! on the length of the run.
//!
//! A store leaves a load alone if their alias regions differ, if they lie apart from one base, or if
//! one is in a stack slot that the other cannot reach. The assumptions are those of
//! docs/soundness.md, for one thread. Each guess costs one walk, at worst of the whole function.

mod access;
mod escapes;
mod fields;
mod numbering;

pub use access::{Access, Location};
pub use numbering::{constant, definition};

use crate::flow::Flow;
use crate::hints::{Change, Hints, LoadHint, Place, Root};
use access::Base;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Endianness, Function, Inst, InstructionData, Opcode, Value, ValueDef};
use escapes::Escapes;
use numbering::{Numbering, low_bits};
use std::collections::{HashMap, HashSet};

const MAX_QUESTIONS_PER_BLOCK: usize = 64;

/// What is known of the bits that a load reads.
#[derive(Clone, Copy)]
pub struct Source {
    /// A constant or a value that dominates the load, of which they are the low bits.
    pub equals: Option<Value>,
    /// An earlier access that is still current, and whose address may be the same but looks different.
    pub twin: Option<Access>,
    /// An earlier load, whose low bits are no greater.
    pub at_least: Option<Value>,
    /// Whether all such loads through one pointer agree.
    pub is_unchanging: bool,
}

pub struct Memory<'a> {
    func: &'a Function,
    flow: &'a Flow<'a>,
    hints: &'a Hints,
    native: Endianness,
    numbering: Numbering<'a>,
    accesses: SecondaryMap<Inst, Option<Access>>,
    /// The integer accesses of each location, in reverse postorder.
    by_location: HashMap<Location, Vec<Inst>>,
    /// The same accesses, by the name of their value.
    by_value: SecondaryMap<Value, Vec<Inst>>,
    /// What each value is tested to equal. These are the guesses for a load.
    compared_with: SecondaryMap<Value, Vec<Value>>,
    escapes: Escapes,
}

impl<'a> Memory<'a> {
    pub fn new(flow: &'a Flow<'a>, hints: &'a Hints, native: Endianness) -> Self {
        let func = flow.func;
        let mut this = Self {
            func,
            flow,
            hints,
            native,
            numbering: Numbering::new(flow),
            accesses: SecondaryMap::new(),
            by_location: HashMap::new(),
            by_value: SecondaryMap::new(),
            compared_with: SecondaryMap::new(),
            escapes: Escapes::new(flow),
        };
        for &block in &flow.order {
            for inst in func.layout.block_insts(block) {
                this.note(inst);
            }
        }
        this
    }

    fn note(&mut self, inst: Inst) {
        let (func, data) = (self.func, self.func.dfg.insts[inst]);
        let access = Access::of(func, &self.numbering, inst, self.native);
        self.accesses[inst] = access;
        if let Some(access) = access
            && func.dfg.value_type(access.value).is_int()
        {
            self.by_location
                .entry(access.location)
                .or_default()
                .push(inst);
            let value = low_bits(func, access.value, access.location.bits);
            self.by_value[self.numbering.name(value)].push(inst);
        }
        if let InstructionData::IntCompare {
            cond: IntCC::Equal | IntCC::NotEqual,
            args,
            ..
        } = data
        {
            for (a, b) in [(args[0], args[1]), (args[1], args[0])] {
                self.compared_with[low_bits(func, a, 0)].push(b);
            }
        }
    }

    pub fn access(&self, inst: Inst) -> Option<Access> {
        self.accesses[inst]
    }

    /// The hints that speak of this load.
    pub fn hints_on(&self, load: Inst) -> impl Iterator<Item = &'a LoadHint> {
        let bits = self.accesses[load].map(|access| access.location.bits);
        let hints = self.hints.loads.iter();
        hints.filter(move |hint| {
            Some(hint.bits) == bits && self.is_at(load, hint.place.root, &hint.place.offsets)
        })
    }

    /// Whether the instruction loads 64 bits from this place.
    pub fn reads(&self, inst: Inst, place: &Place) -> bool {
        self.accesses[inst].is_some_and(|it| it.location.bits == 64)
            && self.is_at(inst, place.root, &place.offsets)
    }

    /// Whether `load` would give the same again just before `later`, which it dominates.
    pub fn is_current(&self, load: Inst, later: Inst) -> bool {
        self.accesses[load].is_some_and(|it| it.is_readonly || self.holds(later, it, it.value))
    }

    fn is_at(&self, load: Inst, root: Root, offsets: &[i64]) -> bool {
        let (Some(access), Some((&offset, earlier))) = (self.accesses[load], offsets.split_last())
        else {
            return false;
        };
        let dfg = &self.func.dfg;
        if access.is_store || access.location.endianness != self.native {
            return false;
        }
        match (root, earlier) {
            (Root::Region(id), []) => {
                let own_offset = dfg.insts[load].load_store_offset().map(i64::from);
                access.region == Some(id) && own_offset == Some(offset)
            }
            _ if !access.location.is_at(offset) => false,
            (Root::Param(index), []) => {
                dfg.block_params(self.flow.order[0]).get(index) == Some(&access.pointer)
            }
            _ => dfg.value_def(access.pointer).inst().is_some_and(|pointer| {
                dfg.insts[pointer].opcode() == Opcode::Load && self.is_at(pointer, root, earlier)
            }),
        }
    }

    fn change(&self, load: Inst) -> Change {
        let changes = self.hints_on(load).map(|hint| hint.change);
        changes.max().unwrap_or(Change::Any)
    }

    /// `access` is that of `load`, which gives an integer.
    pub fn source(&self, load: Inst, access: Access) -> Source {
        let (flow, bits) = (self.flow, access.location.bits);
        let all = &self.by_location[&access.location];
        let before = all.partition_point(|&inst| flow.position(inst) < flow.position(load));
        let earlier = (all[..before].iter().rev().copied())
            .filter(|&inst| flow.dominators.dominates(inst, load, &self.func.layout))
            .filter_map(|inst| Some((inst, self.accesses[inst]?)));

        let nearest = earlier.clone().next().map(|(_, earlier)| earlier.value);
        let guesses = self.compared_with[access.value]
            .iter()
            .copied()
            .chain(nearest);
        let equals = guesses
            .filter(|&guess| self.func.dfg.value_type(guess).bits() >= bits)
            .map(|guess| low_bits(self.func, guess, bits))
            .filter(|&guess| constant(self.func, guess).is_some() || flow.is_available(guess, load))
            .find(|&guess| self.holds(load, access, guess));

        let change = self.change(load);
        let mut grown = earlier.filter(|&(inst, _)| self.change(inst) != Change::Any);
        let grown = (change == Change::OnlyGrows)
            .then(|| grown.next())
            .flatten();
        Source {
            equals,
            twin: equals.is_none().then(|| self.twin(load, access)).flatten(),
            at_least: grown.map(|(_, earlier)| earlier.value),
            is_unchanging: access.is_readonly || change == Change::Stable,
        }
    }

    fn twin(&self, load: Inst, access: Access) -> Option<Access> {
        let shape = |at: Location| (at.bits, at.address_bits, at.endianness);
        self.compared_with[access.value].iter().find_map(|&guess| {
            let guess = low_bits(self.func, guess, access.location.bits);
            let mut earlier = self.by_value[self.numbering.name(guess)].iter().rev();
            let dominates = |inst| {
                self.flow
                    .dominators
                    .dominates(inst, load, &self.func.layout)
            };
            let twin = self.accesses[*earlier.find(|&&inst| inst != load && dominates(inst))?]?;
            let is_alike = shape(twin.location) == shape(access.location);
            (is_alike && self.holds(load, twin, twin.value)).then_some(twin)
        })
    }

    /// Whether, just before `load`, the bytes of `access` always hold the low bits of `content`.
    fn holds(&self, load: Inst, access: Access, content: Value) -> bool {
        let (layout, bits) = (&self.func.layout, access.location.bits);
        let block = layout.inst_block(load).expect("the load is in the layout");
        let mut todo = vec![(block, layout.prev_inst(load), access, content)];
        let mut asked = HashSet::new();
        'paths: while let Some((block, last, access, content)) = todo.pop() {
            let leaves = [access.pointer, content].map(|value| self.numbering.newest_leaf(value));
            for inst in std::iter::successors(last, |&inst| layout.prev_inst(inst)) {
                let same = self.accesses[inst].filter(|other| other.location == access.location);
                if let Some(other) = same
                    && self.func.dfg.value_type(other.value).is_int()
                    && self
                        .numbering
                        .have_same_low_bits(other.value, content, bits)
                {
                    continue 'paths;
                }
                if (self.may_write(inst, access) && !self.stores_the_same(inst, access, content))
                    || leaves.contains(&self.flow.position(inst))
                {
                    return false;
                }
            }
            let [pointer, index] =
                [access.pointer, content].map(|value| match self.func.dfg.value_def(value) {
                    ValueDef::Param(home, index) if home == block => Some(index),
                    _ => None,
                });
            let start = self.flow.start(block);
            let is_stuck = |leaf, index: Option<usize>| leaf == start && index.is_none();
            if block == self.flow.order[0]
                || is_stuck(leaves[0], pointer)
                || is_stuck(leaves[1], index)
            {
                return false;
            }
            for edge in &self.flow.edges_into[block] {
                let passed = |index: Option<usize>, own| {
                    index.map_or(Some(own), |index| edge.args[index].as_value())
                };
                let (Some(brought), Some(equal)) =
                    (passed(index, content), passed(pointer, access.pointer))
                else {
                    return false;
                };
                let brought = low_bits(self.func, brought, bits);
                let access = pointer.map_or(access, |_| {
                    access.through(self.func, &self.numbering, equal)
                });
                if asked.insert((edge.from, access.location, brought)) {
                    todo.push((edge.from, layout.last_inst(edge.from), access, brought));
                }
            }
            // A pointer that moves on with each trip may never come back to a question.
            if asked.len() > MAX_QUESTIONS_PER_BLOCK * self.flow.order.len() {
                return false;
            }
        }
        true
    }

    /// Two aligned accesses of one size share all their bytes or none.
    fn stores_the_same(&self, inst: Inst, load: Access, content: Value) -> bool {
        let shape = |access: Access| (access.location.bits, access.location.endianness);
        self.accesses[inst].is_some_and(|store| {
            store.is_aligned
                && load.is_aligned
                && shape(store) == shape(load)
                && self.func.dfg.value_type(store.value).is_int()
                && self
                    .numbering
                    .have_same_low_bits(store.value, content, load.location.bits)
        })
    }

    fn may_write(&self, inst: Inst, load: Access) -> bool {
        if let Some(store) = self.accesses[inst] {
            return store.is_store && self.may_alias(inst, store, load);
        }
        match self.func.dfg.insts[inst] {
            // At a stack map a collector may move objects, whatever the hint says.
            InstructionData::Call { func_ref, .. }
                if self.hints.write_nothing.contains(&func_ref) =>
            {
                self.func.dfg.user_stack_map_entries(inst).is_some()
            }
            // It only keeps Cranelift from moving or dropping what is around it.
            data if data.opcode() == Opcode::SequencePoint => false,
            InstructionData::AtomicCas { .. }
            | InstructionData::AtomicRmw { .. }
            | InstructionData::LoadNoOffset { .. }
            | InstructionData::StoreNoOffset { .. }
                if self.is_private(load, inst) =>
            {
                false
            }
            data => {
                let opcode = data.opcode();
                opcode.can_store() || opcode.is_call() || opcode.other_side_effects()
            }
        }
    }

    fn is_private(&self, access: Access, at: Inst) -> bool {
        (self.escapes.slot_of(access.pointer))
            .is_some_and(|slot| !self.escapes.has_escaped(self.flow, slot, at))
    }

    /// Both pointers are defined at `at`.
    fn may_alias(&self, at: Inst, a: Access, b: Access) -> bool {
        let slots = [a, b].map(|access| self.escapes.slot_of(access.pointer));
        let is_argument = |pointer| {
            self.func
                .dfg
                .block_params(self.flow.order[0])
                .contains(&pointer)
        };
        match (a.location.base, b.location.base) {
            (x, y) if x == y => a.location.overlaps(b.location),
            _ if a.region.zip(b.region).is_some_and(|(x, y)| x != y) => false,
            _ if slots[0].is_some() && slots[0] == slots[1] => true,
            (Base::Slot(_), Base::Slot(_)) => false,
            (Base::Slot(_), Base::Pointer(other)) | (Base::Pointer(other), Base::Slot(_))
                if is_argument(other) =>
            {
                false
            }
            _ => !self.is_private(a, at) && !self.is_private(b, at),
        }
    }
}
