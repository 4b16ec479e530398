//! What the hints say of the base and the length of an access, and is true while a branch is mispredicted.

use super::GuardOptions;
use super::decode::{Access, Limit};
use super::survey::Survey;
use crate::analysis::memory::{HintTable, LoadPath};
use crate::api::hints::Change;
use crate::domain::{Sign, Width};
use cranelift_codegen::ir::{Endianness, Function, Inst, Value};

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

    /// Whether the base comes from the function's parameters by loads alone, so that no index steers it.
    pub fn has_fixed_base(&self, func: &Function, access: &Access) -> bool {
        self.path(func, access.base).is_some()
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
            only_grows: facts.is_some_and(|facts| facts.change >= Change::OnlyGrows),
            guard_region: guarded.map_or(0, |memory| memory.guard_region),
        })
    }

    fn path(&self, func: &Function, value: Value) -> Option<LoadPath> {
        LoadPath::to(func, value, self.endianness)
    }
}
