//! Finds the hinted places that a load reads, in a time that does not depend on the number of hints.
//!
//! Places form a tree. `param 0 deref 16 offset 8` is the field at 8 of the pointer that is reached
//! from the root `param 0` by the step 16.

use crate::api::hints::{Bounds, Change, LoadHint, Root};
use crate::clif::opcodes::narrow_load;
use crate::clif::values::{base_and_offset, definition, native_load};
use cranelift_codegen::entity::{EntitySet, PrimaryMap, entity_impl};
use cranelift_codegen::ir::{Endianness, Function, Inst, Opcode, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Index;

/// A node of the tree.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pointer {
    Param(Value),
    Region(u32),
    /// What is loaded by the step with this number.
    Loaded(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FactsId(u32);
entity_impl!(FactsId, "facts");

/// All that the hints say of a place.
#[derive(Clone, Copy)]
pub(crate) struct PlaceFacts {
    pub id: FactsId,
    pub bounds: Bounds,
    pub change: Change,
    /// Whether the address is a parameter of the function plus a constant, so that a mispredicted
    /// branch cannot make it point elsewhere.
    pub is_fixed: bool,
    /// Whether it is `stable` but may hold a reference that a collector moves. Its `change` is then `Any`.
    pub keeps_only_its_object: bool,
}

impl PlaceFacts {
    fn meet(self, other: Self) -> Self {
        Self {
            bounds: self.bounds.meet(other.bounds),
            change: self.change.max(other.change),
            is_fixed: self.is_fixed && other.is_fixed,
            ..self
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct PlaceTree {
    steps: FxHashMap<(Pointer, i32), usize>,
    fields: FxHashMap<(Pointer, i32, Type), FactsId>,
    facts: PrimaryMap<FactsId, PlaceFacts>,
    /// For loads that the hints of two places name.
    combined: FxHashMap<[FactsId; 2], FactsId>,
    of_hint: Vec<FactsId>,
    matched: EntitySet<FactsId>,
    matched_count: usize,
    /// The parameters at which a place starts.
    roots: EntitySet<Value>,
    has_regions: bool,
    most_derefs: usize,
}

impl PlaceTree {
    pub fn compute(&mut self, func: &Function, hints: &[LoadHint]) {
        crate::reset_map(&mut self.steps);
        crate::reset_map(&mut self.fields);
        crate::reset_map(&mut self.combined);
        self.facts.clear();
        self.of_hint.clear();
        self.matched.clear();
        self.roots.clear();
        self.has_regions = false;
        self.most_derefs = 0;
        self.matched_count = 0;
        let entry = func.layout.entry_block();
        let params = entry.map_or(&[][..], |entry| func.dfg.block_params(entry));
        for hint in hints {
            let id = self.add(hint, params);
            self.of_hint.push(id);
        }
    }

    fn add(&mut self, hint: &LoadHint, params: &[Value]) -> FactsId {
        let mut pointer = match hint.place.root {
            Root::Param(index) => {
                self.roots.insert(params[index]);
                Pointer::Param(params[index])
            }
            Root::Region(user_id) => {
                self.has_regions = true;
                Pointer::Region(user_id)
            }
        };
        self.most_derefs = self.most_derefs.max(hint.place.derefs.len());
        for &offset in &hint.place.derefs {
            let next = self.steps.len();
            pointer = Pointer::Loaded(*self.steps.entry((pointer, offset)).or_insert(next));
        }
        let facts = PlaceFacts {
            id: self.facts.next_key(),
            bounds: Bounds::of(&hint.value),
            change: hint.change,
            is_fixed: matches!(pointer, Pointer::Param(_)),
            keeps_only_its_object: false,
        };
        let field = self.fields.entry((pointer, hint.place.offset, hint.ty));
        let id = *field.or_insert_with(|| self.facts.push(facts));
        self.facts[id] = self.facts[id].meet(facts);
        id
    }

    /// Adds bounds to a place. No load may have been bound yet.
    pub fn narrow(&mut self, id: FactsId, bounds: Bounds) {
        self.facts[id].bounds = self.facts[id].bounds.meet(bounds);
    }

    /// What the hints say of the instruction, if it is a load from a hinted place.
    pub fn bind(&mut self, func: &Function, inst: Inst, endianness: Endianness) -> Option<FactsId> {
        let ids = self.naming(func, inst, endianness);
        for &id in &ids {
            self.matched_count += usize::from(self.matched.insert(id));
        }
        ids.into_iter().reduce(|a, b| {
            *self.combined.entry([a, b]).or_insert_with(|| {
                let id = self.facts.next_key();
                self.facts.push(PlaceFacts {
                    id,
                    ..self.facts[a].meet(self.facts[b])
                })
            })
        })
    }

    /// Whether every place is fixed, and so is found by its address, and some load has matched it.
    pub fn needs_no_more_loads(&self) -> bool {
        !self.has_regions && self.most_derefs == 0 && self.matched_count == self.fields.len()
    }

    /// What [`PlaceTree::bind`] has given for a load that these places name.
    pub fn combination(&self, ids: &[FactsId]) -> Option<FactsId> {
        let (&first, rest) = ids.split_first()?;
        rest.iter()
            .try_fold(first, |a, &b| self.combined.get(&[a, b]).copied())
    }

    pub fn of_hint(&self, hint: usize) -> Option<FactsId> {
        self.of_hint.get(hint).copied()
    }

    /// The places that name the instruction.
    pub fn naming(
        &self,
        func: &Function,
        inst: Inst,
        endianness: Endianness,
    ) -> SmallVec<[FactsId; 2]> {
        let paths = self
            .paths(func, inst, endianness, self.most_derefs)
            .into_iter();
        let field = |(pointer, offset)| {
            let ty = match narrow_load(func.dfg.insts[inst].opcode()) {
                Some((_, width)) => width.ty(),
                None => func.dfg.value_type(func.dfg.first_result(inst)),
            };
            self.fields.get(&(pointer, offset, ty)).copied()
        };
        paths.filter_map(field).collect()
    }

    /// The pointers, each with an offset, that name what `load` reads. It recurses `derefs` deep.
    fn paths(
        &self,
        func: &Function,
        load: Inst,
        endianness: Endianness,
        derefs: usize,
    ) -> SmallVec<[(Pointer, i32); 2]> {
        let mut paths = SmallVec::new();
        let Some((address, written, flags)) = native_load(func, load, endianness) else {
            return paths;
        };
        if let Some(region) = flags.alias_region().filter(|_| self.has_regions) {
            let user_id = func.dfg.alias_regions[region].user_id;
            paths.push((Pointer::Region(user_id), written));
        }
        let (base, offset) = base_and_offset(func, address, written);
        if self.roots.contains(base) {
            paths.push((Pointer::Param(base), offset));
        } else if derefs > 0
            && let Some((inner, data)) = definition(func, base)
            && data.opcode() == Opcode::Load
        {
            let steps = self.paths(func, inner, endianness, derefs - 1).into_iter();
            let known = steps.filter_map(|step| self.steps.get(&step));
            paths.extend(known.map(|&step| (Pointer::Loaded(step), offset)));
        }
        paths
    }

    /// A place of its own, which has only the range of `id`.
    pub fn range_of(&mut self, id: FactsId) -> FactsId {
        self.facts.push(PlaceFacts {
            id: self.facts.next_key(),
            change: Change::Any,
            ..self.facts[id]
        })
    }

    pub fn starts_at(&self, param: Value) -> bool {
        self.roots.contains(param)
    }

    pub fn has_fixed(&self) -> bool {
        !self.roots.is_empty()
    }

    pub fn fixed(&self, base: Value, offset: i32, ty: Type) -> Option<PlaceFacts> {
        if !self.roots.contains(base) {
            return None;
        }
        Some(self.facts[*self.fields.get(&(Pointer::Param(base), offset, ty))?])
    }

    /// Whether any load has been bound to the hint with this index.
    pub fn was_matched(&self, hint: usize) -> bool {
        self.matched.contains(self.of_hint[hint])
    }
}

impl Index<FactsId> for PlaceTree {
    type Output = PlaceFacts;

    fn index(&self, id: FactsId) -> &PlaceFacts {
        &self.facts[id]
    }
}
