//! Hints on where an access faults, with which Spectre guards can be shared.

use super::validate::refuse;
use super::{HintError, Hints, Place, Root};
use cranelift_codegen::ir::Function;
use std::fmt;

/// What is said of the address space.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AddressSpace {
    pub null_faults: Option<u64>,
    pub memories: Vec<MemoryHint>,
}

/// What is said of a linear memory. See [`Hints::memory`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryHint {
    pub(crate) base: Place,
    pub(crate) length: Place,
    pub(crate) guard_region: u64,
}

impl Hints {
    /// Says that an access which can trap, at an address of at most `address`, traps with its own code.
    pub fn null_faults(&mut self, address: u64) {
        self.space.null_faults = self.space.null_faults.max(Some(address));
    }

    /// Says that these places hold, as `i64`, the address of a memory and its length in bytes. Both
    /// must start at a parameter.
    ///
    /// This, and all that other hints say of a load of the length, must hold from the function's entry on, on
    /// every path and even behind a pointer, so both places can always be read. They may be loaded early, and
    /// are trusted while a branch is mispredicted.
    pub fn memory(&mut self, base: Place, length: Place) -> &mut MemoryHint {
        self.space.memories.push_mut(MemoryHint {
            base,
            length,
            guard_region: 0,
        })
    }
}

impl MemoryHint {
    /// An access that can trap, and touches one of the `bytes` after the memory's end, traps with its
    /// own code. And the memory moves or grows only during the function's calls, so it is not one that
    /// other threads can grow.
    pub fn guard_region(&mut self, bytes: u64) -> &mut Self {
        self.guard_region = self.guard_region.max(bytes);
        self
    }
}

impl AddressSpace {
    pub(super) fn append(&mut self, other: Self) {
        self.null_faults = self.null_faults.max(other.null_faults);
        self.memories.extend(other.memories);
    }

    pub(super) fn validate(&self, func: &Function) -> Result<(), HintError> {
        for place in self.memories.iter().flat_map(|it| [&it.base, &it.length]) {
            if let Root::Region(_) = place.root {
                return refuse("the places of a memory must start at a parameter".to_owned());
            }
            place.validate(func)?;
        }
        Ok(())
    }
}

impl fmt::Display for AddressSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(address) = self.null_faults {
            writeln!(f, "; hint: null_faults {address}")?;
        }
        for memory in &self.memories {
            let (base, length) = (&memory.base, &memory.length);
            write!(f, "; hint: memory base {base} length {length}")?;
            if memory.guard_region > 0 {
                write!(f, " guard_region {}", memory.guard_region)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
