//! What the hints say of the base and the length of an access, and is true while a branch is mispredicted.

use super::GuardOptions;
use super::decode::{Access, Limit};
use super::survey::Survey;
use crate::analysis::memory::{FactsId, HintTable, LoadPath};
use crate::api::hints::Change;
use crate::clif::flags::movable_address;
use crate::domain::{Sign, Width};
use cranelift_codegen::ir::{ArgumentPurpose, Endianness, Function, Inst, Value};

/// What is known of the length in an access's limit.
#[derive(Clone, Copy)]
pub(super) struct Length {
    pub load: Inst,
    /// The pointer and the offset that it is loaded from.
    pub address: (Value, i32),
    pub min: u64,
    pub max: u64,
    /// The hints that say that it only grows. They say nothing of a load that others name.
    pub growth: Option<FactsId>,
    /// How many bytes fault from the access's `base + length` on, at the time of the access.
    pub guard_region: u64,
}

pub(super) struct Memories<'a> {
    table: &'a HintTable,
    endianness: Endianness,
}

impl<'a> Memories<'a> {
    pub fn new(options: &GuardOptions<'a>) -> Self {
        Self {
            table: options.hints,
            endianness: options.isa.endianness(),
        }
    }

    /// Whether the base is that of a memory on every path, since a failed test no longer gives null. A field of
    /// just any object may be one arm of a tagged union, and hold any number while a branch is mispredicted.
    pub fn has_fixed_base(&self, func: &Function, access: &Access) -> bool {
        self.path(func, access.base).is_some_and(|path| {
            let (pointer, _) = path.address;
            let is_in_context = func.special_param(ArgumentPurpose::VMContext) == Some(pointer)
                || self.table.has_place_behind(pointer)
                || movable_address(func, &func.dfg.insts[path.loads[0]]).is_some();
            (path.loads.len() == 1 && is_in_context) || self.table.memories.has_base(&path.place)
        })
    }

    pub fn length(&self, func: &Function, survey: &Survey, access: &Access) -> Option<Length> {
        let Limit::Length { length, .. } = access.limit else {
            return None;
        };
        let (path, width) = (self.path(func, length)?, Width::new(64));
        let (load, memory) = (path.loads[0], self.table.memories.with_length(&path.place));
        let facts = self.table.of_load(func, load, width, self.endianness);
        let facts = facts.filter(|facts| facts.is_fixed || memory.is_some());
        let range = facts.and_then(|facts| facts.bounds.range(width));
        let bounds = range.map_or(width.limits(Sign::Unsigned), |it| {
            it.interval(Sign::Unsigned)
        });

        // A call may have grown the memory into what was its guard region, or moved it.
        let is_current = |path: &LoadPath| {
            path.loads.iter().all(|&load| {
                let flags = func.dfg.insts[load].memflags();
                flags.is_some_and(|flags| func.dfg.mem_flags[flags].readonly())
                    || survey.is_in_one_epoch(func, load, access.inst)
            })
        };
        let guarded = memory.filter(|memory| {
            memory.guard_region > 0
                && is_current(&path)
                && (self.path(func, access.base))
                    .is_some_and(|base| base.place == memory.base && is_current(&base))
        });
        Some(Length {
            load,
            address: path.address,
            min: bounds.low as u64,
            max: bounds.high as u64,
            growth: facts
                .filter(|facts| facts.change >= Change::OnlyGrows)
                .map(|facts| facts.id),
            guard_region: guarded.map_or(0, |memory| memory.guard_region),
        })
    }

    fn path(&self, func: &Function, value: Value) -> Option<LoadPath> {
        LoadPath::to(func, value, self.endianness)
    }
}
