//! What the hints say of the base and the length of an access, and is true while a branch is mispredicted.

use super::GuardOptions;
use super::decode::{Access, Limit};
use super::survey::Survey;
use crate::Place;
use crate::analysis::memory::HintTable;
use crate::api::hints::{Change, MAX_DEREFS, Root};
use crate::clif::values::{base_and_offset, definition, native_load};
use crate::domain::{Sign, Width};
use cranelift_codegen::ir::{Endianness, Function, Inst, Opcode, Value, ValueDef};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What is known of the length in an access's limit.
#[derive(Clone, Copy)]
pub(super) struct Length {
    pub load: Inst,
    /// The pointer and the offset that it is loaded from.
    pub address: (Value, i32),
    pub min: u64,
    pub max: u64,
    pub only_grows: bool,
    /// How many bytes fault from the access's `base + length` on, at the time of the access.
    pub guard_region: u64,
}

/// The loads that lead from a parameter of the function to a value.
struct Path {
    place: Place,
    /// The last comes first.
    loads: SmallVec<[Inst; 2]>,
    /// The pointer and the offset of the last.
    address: (Value, i32),
}

pub(super) struct Memories<'a> {
    /// By the place of its length: that of a memory's base, and the size of its guard region.
    hinted: FxHashMap<&'a Place, (&'a Place, u64)>,
    table: &'a HintTable,
    endianness: Endianness,
}

impl<'a> Memories<'a> {
    pub fn new(options: &GuardOptions<'a>) -> Self {
        let memories = options.hints.space.memories.iter();
        Self {
            hinted: FxHashMap::from_iter(
                memories.map(|each| (&each.length, (&each.base, each.guard_region))),
            ),
            table: options.table,
            endianness: options.isa.endianness(),
        }
    }

    /// Whether the base comes from the function's parameters by loads alone, so that no index steers it.
    pub fn has_fixed_base(&self, func: &Function, access: &Access) -> bool {
        self.path(func, access.base).is_some()
    }

    pub fn length(&self, func: &Function, survey: &Survey, access: &Access) -> Option<Length> {
        let Limit::Length { length, .. } = access.limit else {
            return None;
        };
        let (path, width) = (self.path(func, length)?, Width::new(64));
        let (load, memory) = (path.loads[0], self.hinted.get(&path.place));
        let facts = self.table.of_load(func, load, width, self.endianness);
        let facts = facts.filter(|facts| facts.is_fixed || memory.is_some());
        let range = facts.and_then(|facts| facts.bounds.range(width));
        let bounds = range.map_or(width.limits(Sign::Unsigned), |it| {
            it.interval(Sign::Unsigned)
        });

        // A call may have grown the memory into what was its guard region, or moved it.
        let is_current = |path: &Path| {
            path.loads.iter().all(|&load| {
                let flags = func.dfg.insts[load].memflags();
                flags.is_some_and(|flags| func.dfg.mem_flags[flags].readonly())
                    || survey.is_in_one_epoch(func, load, access.inst)
            })
        };
        let guarded = memory.filter(|&&(place, size)| {
            size > 0
                && is_current(&path)
                && (self.path(func, access.base))
                    .is_some_and(|base| base.place == *place && is_current(&base))
        });
        Some(Length {
            load,
            address: path.address,
            min: bounds.low as u64,
            max: bounds.high as u64,
            only_grows: facts.is_some_and(|facts| facts.change >= Change::OnlyGrows),
            guard_region: guarded.map_or(0, |&(_, size)| size),
        })
    }

    /// `value` has 64 bits.
    fn path(&self, func: &Function, mut value: Value) -> Option<Path> {
        let (mut loads, mut steps) = (SmallVec::new(), SmallVec::<[(Value, i32); 2]>::new());
        while let Some((load, data)) = definition(func, value) {
            if data.opcode() != Opcode::Load || loads.len() > MAX_DEREFS {
                return None;
            }
            let (address, offset, _) = native_load(func, load, self.endianness)?;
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
        (func.layout.entry_block() == Some(block)).then_some(Path {
            place,
            loads,
            address,
        })
    }
}
