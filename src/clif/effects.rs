//! The one table of what an instruction does besides giving its results.

use super::version::is_volatile;
use cranelift_codegen::ir::{AliasRegion, Function, InstructionData, Opcode};

/// What an instruction does to memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemoryEffect {
    None,
    /// A plain load.
    Reads,
    /// A plain store. It changes no load of another region; with no region, it may change any.
    Writes(Option<AliasRegion>),
    /// An atomic operation or a volatile access. It may write, and after it the writes of other threads may show.
    Synchronizes,
    /// A call, a fence, a poll for interrupts, or a point at which a debugger may stop. Anything may change, stack slots too.
    Escapes,
}

impl MemoryEffect {
    #[inline]
    pub fn of(func: &Function, data: &InstructionData) -> Self {
        use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore};
        match *data {
            _ if is_volatile(func, data) => Self::Synchronizes,
            InstructionData::Load { .. } => Self::Reads,
            InstructionData::Store { flags, .. } => {
                Self::Writes(func.dfg.mem_flags[flags].alias_region())
            }
            _ => match data.opcode() {
                AtomicCas | AtomicLoad | AtomicRmw | AtomicStore => Self::Synchronizes,
                opcode if has_memory_effect(opcode) => Self::Escapes,
                _ => Self::None,
            },
        }
    }

    /// Whether a load after the instruction may differ from the same load before it.
    pub fn may_write(self) -> bool {
        !matches!(self, Self::None | Self::Reads)
    }
}

/// Whether the opcode's [`MemoryEffect`] is other than `None`.
#[inline(always)]
pub(crate) fn has_memory_effect(opcode: Opcode) -> bool {
    opcode.is_call() || opcode.can_load() || opcode.can_store() || opcode.other_side_effects()
}

/// Whether the opcode is a plain or an atomic load, and writes nothing.
pub(crate) fn only_loads(opcode: Opcode) -> bool {
    opcode.can_load() && !opcode.can_store() && !opcode.is_call()
}

/// Whether the instruction is a memory access without `notrap`.
#[inline(always)]
pub(crate) fn access_can_trap(func: &Function, data: &InstructionData) -> bool {
    (data.memflags()).is_some_and(|flags| !func.dfg.mem_flags[flags].notrap())
        && has_memory_effect(data.opcode())
}

/// Whether the instruction must stay even if its results are not used.
#[inline(always)]
pub(crate) fn has_effect(func: &Function, data: &InstructionData) -> bool {
    match *data {
        InstructionData::Load { flags, .. } => {
            !func.dfg.mem_flags[flags].notrap() || is_volatile(func, data)
        }
        _ => {
            let opcode = data.opcode();
            opcode.is_terminator() || opcode.can_trap() || has_memory_effect(opcode)
        }
    }
}

/// Whether Cranelift's alias analysis drops no store across the opcode: its
/// `has_memory_fence_semantics`. That is fewer opcodes than [may write](MemoryEffect::may_write).
pub(crate) fn is_fence(opcode: Opcode) -> bool {
    use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore, Debugtrap, Fence, SequencePoint};
    opcode.is_call() && !opcode.is_return()
        || matches!(
            opcode,
            AtomicCas | AtomicLoad | AtomicRmw | AtomicStore | Debugtrap | Fence | SequencePoint
        )
}
