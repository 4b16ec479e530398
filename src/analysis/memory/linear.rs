//! Finds the loads of the base and the length of a linear memory that a `memory` hint names.
//!
//! Such a hint holds on every path, so a load is found by how its address is made, at any time.

use crate::api::hints::{Hints, MAX_DEREFS, Place, Root};
use crate::clif::values::{base_and_offset, definition, native_load};
use cranelift_codegen::ir::{Endianness, Function, Inst, Opcode, Value, ValueDef, types};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The loads that lead from a parameter of the function to a value.
pub(crate) struct LoadPath {
    pub place: Place,
    /// The last comes first.
    pub loads: SmallVec<[Inst; 2]>,
    /// The pointer and the offset of the last.
    pub address: (Value, i32),
}

impl LoadPath {
    /// None unless `value` is loaded whole, with 64 bits, through nothing but such loads.
    pub fn to(func: &Function, mut value: Value, endianness: Endianness) -> Option<Self> {
        let (mut loads, mut steps) = (SmallVec::new(), SmallVec::<[(Value, i32); 2]>::new());
        while let Some((load, data)) = definition(func, value) {
            let is_whole =
                data.opcode() == Opcode::Load && func.dfg.value_type(value) == types::I64;
            if !is_whole || loads.len() > MAX_DEREFS {
                return None;
            }
            let (address, offset, _) = native_load(func, load, endianness)?;
            let step = base_and_offset(func, address, offset);
            loads.push(load);
            steps.push(step);
            value = step.0;
        }
        let ValueDef::Param(block, index) = func.dfg.value_def(value) else {
            return None;
        };
        let (&address, pointers) = steps.split_first()?;
        let place = Place {
            root: Root::Param(index),
            derefs: pointers.iter().rev().map(|&(_, offset)| offset).collect(),
            offset: address.1,
        };
        (func.layout.entry_block() == Some(block)).then_some(Self {
            place,
            loads,
            address,
        })
    }
}

#[derive(Clone)]
pub(crate) struct LinearMemory {
    pub base: Place,
    /// If it is not 0, the memory also changes only during calls.
    pub guard_region: u64,
}

#[derive(Clone, Default)]
pub(crate) struct LinearMemories {
    by_length: FxHashMap<Place, LinearMemory>,
    bases: FxHashSet<Place>,
}

impl LinearMemories {
    pub(super) fn compute(&mut self, hints: &Hints) {
        crate::reset_map(&mut self.by_length);
        self.bases = FxHashSet::default();
        for hint in &hints.space.memories {
            let (base, guard_region) = (hint.base.clone(), hint.guard_region);
            self.bases.insert(base.clone());
            (self.by_length).insert(hint.length.clone(), LinearMemory { base, guard_region });
        }
    }

    pub fn with_length(&self, length: &Place) -> Option<&LinearMemory> {
        self.by_length.get(length)
    }

    pub fn has_base(&self, base: &Place) -> bool {
        self.bases.contains(base)
    }

    /// Whether `load` reads the base or the length of one of them.
    pub fn has_field(&self, func: &Function, load: Inst, endianness: Endianness) -> bool {
        self.place(func, load, endianness)
            .is_some_and(|place| self.bases.contains(&place) || self.by_length.contains_key(&place))
    }

    /// Whether `load` reads the length of one that no other thread can grow.
    pub fn has_private_length(&self, func: &Function, load: Inst, endianness: Endianness) -> bool {
        let memory = self
            .place(func, load, endianness)
            .and_then(|place| self.with_length(&place));
        memory.is_some_and(|memory| memory.guard_region > 0)
    }

    fn place(&self, func: &Function, load: Inst, endianness: Endianness) -> Option<Place> {
        if self.by_length.is_empty() {
            return None;
        }
        Some(LoadPath::to(func, func.dfg.first_result(load), endianness)?.place)
    }
}
