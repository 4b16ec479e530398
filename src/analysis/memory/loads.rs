//! Gives loads their value numbers, by the hints on their places and the flag `readonly`.
//!
//! ```text
//! v1 = load.i64 v0+8
//! call fn0()
//! v2 = load.i64 v0+8      ; a new number, unless the place is `stable` or both loads are `readonly`
//! ```
//!
//! Cost: one hash lookup for each such load.

use super::places::FactsId;
use crate::analysis::ssa::{Def, Numbering, ReadOptions, ValueNumber};
use crate::api::hints::Change;
use crate::clif::points::Scope;
use crate::clif::values::{base_and_offset, native_load};
use crate::domain::{Range, Width};
use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::{Function, Inst};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PlaceId(u32);
entity_impl!(PlaceId, "place");

/// One address with hints, and all that they say of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct HintedPlace {
    pub address: ValueNumber,
    pub offset: i32,
    /// The hints that name it. Loads that other hints name are at another place, even at this address.
    hints: FactsId,
    pub range: Range,
    pub change: Change,
    /// Whether the address is a parameter of the function plus a constant, so that a mispredicted
    /// branch cannot make it point elsewhere.
    pub is_fixed: bool,
}

#[derive(Default)]
pub(crate) struct Loads {
    pub places: PrimaryMap<PlaceId, HintedPlace>,
    /// The loads from those places.
    pub hinted: Vec<(Inst, PlaceId)>,
    place_ids: FxHashMap<HintedPlace, PlaceId>,
    /// The newest `readonly` load of each address, offset and width, and what it dominates.
    readonly: FxHashMap<(ValueNumber, i32, Width), (ValueNumber, Scope)>,
}

impl Loads {
    pub fn start(&mut self) {
        self.places.clear();
        self.hinted.clear();
        crate::reset_map(&mut self.place_ids);
        crate::reset_map(&mut self.readonly);
    }

    /// Numbers the `width` bits that `inst` loads. Memory that a `readonly` load has read never changes.
    pub fn vn(
        &mut self,
        numbering: &mut Numbering,
        func: &Function,
        inst: Inst,
        width: Width,
        scope: Scope,
        options: ReadOptions<'_>,
    ) -> ValueNumber {
        let key = native_load(func, inst, options.endianness)
            .filter(|(_, _, flags)| flags.readonly())
            .and_then(|(address, offset, _)| Some((numbering.of(address)?, offset, width)));
        if let Some(&(vn, seen_in)) = key.and_then(|key| self.readonly.get(&key))
            && seen_in.contains(scope.start)
        {
            return vn;
        }
        let vn = self.by_hints(numbering, func, inst, width, scope, options);
        self.readonly.extend(key.map(|key| (key, (vn, scope))));
        vn
    }

    /// Loads of one `stable` place share a number.
    fn by_hints(
        &mut self,
        numbering: &mut Numbering,
        func: &Function,
        inst: Inst,
        width: Width,
        scope: Scope,
        options: ReadOptions<'_>,
    ) -> ValueNumber {
        let Some(place) = hinted_place(numbering, func, inst, width, options) else {
            return numbering.fresh(Def::Opaque, width, scope);
        };
        let id = *self
            .place_ids
            .entry(place)
            .or_insert_with(|| self.places.push(place));
        self.hinted.push((inst, id));
        if place.change == Change::Stable {
            numbering.lifted(Def::Load(id), width, place.address, scope.start)
        } else {
            numbering.fresh(Def::Load(id), width, scope)
        }
    }
}

fn hinted_place(
    numbering: &Numbering,
    func: &Function,
    inst: Inst,
    width: Width,
    options: ReadOptions<'_>,
) -> Option<HintedPlace> {
    let facts = (options.hints).of_load(func, inst, width, options.endianness)?;
    let (address, offset, _) = native_load(func, inst, options.endianness)?;
    let (base, offset) = base_and_offset(func, address, offset);
    Some(HintedPlace {
        address: numbering.of(base)?,
        offset,
        hints: facts.id,
        // Hints that contradict each other are not used.
        range: facts.bounds.range(width)?,
        change: facts.change,
        is_fixed: facts.is_fixed,
    })
}
