//! What Wasmtime knows of lengths, as hints. A false one would be a way out of the sandbox.
//!
//! The length of a linear memory or a table lies within its declared limits and only grows:
//!
//! - It is made at its minimum before any of its module's code runs. Only the runtime writes
//!   it after that, in `grow`, which adds to it and refuses to pass the maximum.
//! - An import links only if its present size is at least the importer's minimum, its maximum
//!   is at most the importer's, and its page size and index type are the same.
//! - Other threads may grow a shared memory, but they store its lengths in rising order, under a
//!   lock, and one thread's loads of one word never go back in that order.
//! - A hint names a path from this function's own `vmctx`, whose layout is fixed by its module.
//!   Code inlined from the same instance reads the same lengths by the same paths. Code inlined
//!   from another instance starts at that instance's `vmctx`, so no hint matches it.
//!
//! Nothing is said of the GC heap: its checks guard against Wasmtime's own faults.

use clif_prove::{Hints, Place};
use cranelift_codegen::ir::{ArgumentPurpose, Function};
use std::ops::RangeInclusive;
use wasmtime_cranelift::hook::Length;
use wasmtime_environ::{EntityType, IndexType};

/// The hints for `func`, which reads these lengths.
pub fn for_function(func: &Function, lengths: &[Length]) -> Hints {
    let mut hints = Hints::new();
    for length in lengths {
        add(&mut hints, func, length);
    }
    hints
}

/// Says nothing of a length that cannot be named, or that could never be allocated.
fn add(hints: &mut Hints, func: &Function, length: &Length) -> Option<()> {
    let (&(offset, ty), pointers) = length.loads.split_last()?;
    let vmctx = func
        .signature
        .special_param_index(ArgumentPurpose::VMContext)?;
    let mut place = Place::param(vmctx);
    for &(offset, _) in pointers {
        place = place.deref(offset.try_into().ok()?);
    }
    let place = place.offset(offset.try_into().ok()?);

    let (min, max) = limits(&length.of)?.into_inner();
    let max = max.min(u64::MAX >> (64 - ty.bits()));
    if min <= max {
        hints.loads(ty, place).unsigned(min..=max).only_grows();
    }
    Some(())
}

/// In bytes for a memory and in elements for a table: the bounds that `grow` enforces.
fn limits(of: &EntityType) -> Option<RangeInclusive<u64>> {
    match of {
        EntityType::Memory(memory) => {
            Some(memory.minimum_byte_size().ok()?..=memory.maximum_byte_size().unwrap_or(u64::MAX))
        }
        EntityType::Table(table) => {
            let largest_index = match table.idx_type {
                IndexType::I32 => u32::MAX.into(),
                IndexType::I64 => u64::MAX,
            };
            Some(table.limits.min..=table.limits.max.unwrap_or(largest_index))
        }
        _ => None,
    }
}
