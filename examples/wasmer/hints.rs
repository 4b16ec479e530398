//! What Wasmer knows of lengths, as hints. A false one would be a way out of the sandbox.
//!
//! A table's length lies within its declared limits and only grows:
//!
//! - `VMTable` is made at its minimum. Only its `grow` writes the length after that, which adds
//!   to it and refuses to pass the maximum.
//! - An import links only if its present size is at least the importer's minimum, and its maximum
//!   is at most the importer's.
//!
//! The same is **not** true of a memory. The host may call `Memory::reset`, even from an import,
//! and the length is then 0. So a memory gets a hint only if the embedder promises never to reset one:
//!
//! - `grow` is then the only writer, and an import is tested as a table is.
//! - No maximum is given, since a memory that maps a file starts at the size of that file.
//! - A shared memory gets none, since its `grow` writes the length with no atomic operation.
//!
//! Each hint names a path from the function's own `vmctx`, whose layout is fixed by its module.
//! Wasmer emits no Spectre guards for these accesses, and never subtracts from a length, so the
//! hints `memory`, `null_faults` and `no_underflow` would have nothing to do.

use clif_prove::{Hints, Place};
use cranelift_codegen::ir::{ArgumentPurpose, Function, GlobalValue, GlobalValueData};
use wasmer_types::{MemoryType, TableType};

/// What the pass is told.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Trust {
    /// No hint, and no flag of ours on a load.
    Nothing,
    /// What holds whatever the host does.
    Wasmer,
    /// That, and the embedder's promise never to call `Memory::reset`.
    NeverReset,
}

/// A length that a function loads, and the declared type of its owner.
pub enum Length {
    Table(GlobalValue, TableType),
    Memory(GlobalValue, MemoryType),
}

pub fn for_function(func: &Function, lengths: &[Length], trust: Trust) -> Hints {
    let mut hints = Hints::new();
    for length in lengths {
        let (load, min, max) = match *length {
            Length::Table(load, table) if trust != Trust::Nothing => {
                let max = table.maximum.unwrap_or(u32::MAX);
                (load, table.minimum.into(), max.into())
            }
            Length::Memory(load, memory) if trust == Trust::NeverReset && !memory.shared => {
                (load, memory.minimum.bytes().0 as u64, usize::MAX as u64)
            }
            _ => continue,
        };
        let GlobalValueData::Load {
            base,
            offset,
            global_type,
            ..
        } = func.global_values[load]
        else {
            unreachable!("a dynamic length is loaded");
        };
        let place = pointer(func, base).offset(offset.into());
        let hint = hints.loads(global_type, place);
        hint.unsigned(min..=max).only_grows();
    }
    hints
}

/// The `vmctx`, or the pointer in it to the definition of an import.
fn pointer(func: &Function, value: GlobalValue) -> Place {
    match func.global_values[value] {
        GlobalValueData::VMContext => {
            let index = func
                .signature
                .special_param_index(ArgumentPurpose::VMContext);
            Place::param(index.expect("a Wasm function has a vmctx"))
        }
        GlobalValueData::Load { base, offset, .. } => pointer(func, base).deref(offset.into()),
        _ => unreachable!("only loads lead to a length"),
    }
}
