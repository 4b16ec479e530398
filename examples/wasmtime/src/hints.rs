//! What Wasmtime knows of lengths and faults, as hints. A false one would be a way out of the sandbox.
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
//! - That layout does not depend on the path taken, so all of this holds in speculation too.
//!
//! With signals, a fault in a load or store that has a trap code becomes that trap, but only at these
//! addresses. At any other, `StoreOpaque::wasm_fault` aborts the process:
//!
//! - Those up to the size of a `VMFuncRef`, which is four pointers.
//! - Those in the reservation of a memory, or in the guard region after it.
//!
//! An unshared memory has a guard region that starts at its very end:
//!
//! - Wasmtime's own test for it is `index > length`, whatever the offset, if offset and size fit in the
//!   guard size. So it relies on faults in exactly these bytes, for every allocator and for a host's
//!   `MemoryCreator`. The hook gives the size only under the conditions of that test: signals are on,
//!   and the memory's pages are no smaller than the host's.
//! - Only `memory.grow` and the host grow or move it, and compiled code reaches both by a call.
//! - A shared memory gets no such hint, since another thread may make those bytes accessible. An
//!   unshared import never links to a shared memory.
//!
//! Nothing is said of the GC heap: its checks guard against Wasmtime's own faults.

use clif_prove::{Hints, Place};
use cranelift_codegen::ir::{ArgumentPurpose, Function, types};
use wasmtime_cranelift::hook::{Layout, Memory, Path};
use wasmtime_environ::IndexType;

/// x86-64 reports a fault at the first byte of the access. Another processor may name any of its 16.
const LAST_NULL_FAULT: u64 = {
    let size_of_func_ref = 4 * size_of::<usize>() as u64;
    if cfg!(target_arch = "x86_64") {
        size_of_func_ref
    } else {
        size_of_func_ref - 15
    }
};

/// The hints for `func`, which accesses these memories and tables.
pub fn for_function(func: &Function, layout: &Layout) -> Hints {
    let mut hints = Hints::new();
    if layout.catches_faults {
        hints.null_faults(LAST_NULL_FAULT);
    }
    for memory in &layout.memories {
        add_memory(&mut hints, func, memory);
    }
    for (table, length) in &layout.tables {
        let largest_index = match table.idx_type {
            IndexType::I32 => u32::MAX.into(),
            IndexType::I64 => u64::MAX,
        };
        let max = table.limits.max.unwrap_or(largest_index);
        add_length(&mut hints, func, length, (table.limits.min, max));
    }
    hints
}

fn add_memory(hints: &mut Hints, func: &Function, memory: &Memory) {
    // A memory whose least size overflows could never be allocated.
    let Ok(min) = memory.ty.minimum_byte_size() else {
        return;
    };
    let max = memory.ty.maximum_byte_size().unwrap_or(u64::MAX);
    add_length(hints, func, &memory.length, (min, max));
    if let (Some((base, types::I64)), Some((length, types::I64))) =
        (place(func, &memory.base), place(func, &memory.length))
    {
        let hint = hints.memory(base, length);
        if !memory.ty.shared {
            hint.guard_region(memory.guard_size);
        }
    }
}

/// The limits are those that `grow` enforces: in bytes for a memory, and in elements for a table.
fn add_length(hints: &mut Hints, func: &Function, path: &Path, (min, max): (u64, u64)) {
    let Some((place, ty)) = place(func, path) else {
        return;
    };
    let max = max.min(u64::MAX >> (64 - ty.bits()));
    if min <= max {
        hints.loads(ty, place).unsigned(min..=max).only_grows();
    }
}

/// With the type of the field. None if no hint can name it.
fn place(func: &Function, path: &Path) -> Option<(Place, types::Type)> {
    let (&(offset, ty), pointers) = path.split_last()?;
    let vmctx = func
        .signature
        .special_param_index(ArgumentPurpose::VMContext)?;
    let mut place = Place::param(vmctx);
    for &(offset, _) in pointers {
        place = place.deref(offset.try_into().ok()?);
    }
    Some((place.offset(offset.try_into().ok()?), ty))
}
