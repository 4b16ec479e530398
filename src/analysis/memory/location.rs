//! The bytes that a plain load or store touches, and whether two such *locations* may share one.
//!
//! They share none if
//!
//! - their alias regions differ;
//! - they are at constant offsets from one base, and lie apart; or
//! - one is in a stack slot that the other cannot reach: the slot is [private](super::frame), or the other
//!   is in another slot or is reached from a parameter of the function, which is older than its frame.

use super::frame::{Frame, Provenance};
use crate::clif::opcodes::bytes_accessed;
use crate::clif::values::{base_and_offset, definition};
use crate::clif::version::is_volatile;
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::ir::{
    AliasRegion, Function, Inst, InstructionData, StackSlot, Value, ValueDef,
};

/// Front ends add the offset of a field to that of a field, seldom more often.
const MAX_ADDED_CONSTANTS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    Slot(StackSlot),
    Pointer(Value),
}

/// Where an address may point.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    /// Into this slot, which has not escaped.
    Private(StackSlot),
    /// Into this slot.
    Slot(StackSlot),
    /// Into this slot or, since it has escaped and the offset may depend on its address, to shared memory.
    Derived(StackSlot),
    /// Outside the frame.
    Argument,
    /// To *shared* memory: all but the private slots.
    Shared,
    Anywhere,
}

impl Reach {
    pub fn slot(self) -> Option<StackSlot> {
        match self {
            Self::Private(slot) | Self::Slot(slot) | Self::Derived(slot) => Some(slot),
            _ => None,
        }
    }

    pub fn meets(self, other: Self) -> bool {
        match (self, other) {
            (Self::Anywhere, _) | (_, Self::Anywhere) => true,
            _ if self.slot().is_some() && self.slot() == other.slot() => true,
            (Self::Private(_), _) | (_, Self::Private(_)) => false,
            (Self::Slot(_), Self::Slot(_) | Self::Argument) | (Self::Argument, Self::Slot(_)) => {
                false
            }
            _ => true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Location {
    pub base: Base,
    pub offset: i32,
    /// Zero for a dynamic vector, which may be of any size.
    pub(super) size: u16,
    pub(super) region: PackedOption<AliasRegion>,
    pub(super) reach: Reach,
}

impl Location {
    /// None unless the instruction is a plain load or store.
    #[inline]
    pub fn of(func: &Function, frame: &Frame, inst: Inst) -> Option<Self> {
        let (opcode, value, address, offset, flags) = match func.dfg.insts[inst] {
            ref data if is_volatile(func, data) => return None,
            InstructionData::Load {
                opcode,
                arg,
                offset,
                flags,
            } => (opcode, func.dfg.first_result(inst), arg, offset, flags),
            InstructionData::Store {
                opcode,
                args,
                offset,
                flags,
            } => (opcode, args[0], args[1], offset, flags),
            _ => return None,
        };
        let size = bytes_accessed(opcode, func.dfg.value_type(value));
        let region = func.dfg.mem_flags[flags].alias_region().into();
        let mut location = Self::at(func, frame, (address, offset.into()), size, region);
        if let Reach::Slot(slot) | Reach::Derived(slot) = location.reach
            && frame.is_private(inst)
        {
            location.reach = Reach::Private(slot);
        }
        Some(location)
    }

    /// The same bytes, named by a `pointer` that equals the base.
    pub fn through(self, func: &Function, frame: &Frame, pointer: Value) -> Self {
        Self::at(func, frame, (pointer, self.offset), self.size, self.region)
    }

    #[inline(always)]
    fn at(
        func: &Function,
        frame: &Frame,
        (mut pointer, mut offset): (Value, i32),
        size: u16,
        region: PackedOption<AliasRegion>,
    ) -> Self {
        for _ in 0..MAX_ADDED_CONSTANTS {
            let last = pointer;
            (pointer, offset) = base_and_offset(func, pointer, offset);
            if pointer == last {
                break;
            }
        }
        let mut base = Base::Pointer(pointer);
        let reach = match frame.provenance(pointer) {
            Provenance::Unknown => Reach::Anywhere,
            Provenance::Other => match func.dfg.value_def(pointer) {
                ValueDef::Param(block, _) if func.layout.entry_block() == Some(block) => {
                    Reach::Argument
                }
                _ => Reach::Shared,
            },
            Provenance::Slot(slot) => match definition(func, pointer) {
                Some((_, InstructionData::StackAddr { offset: start, .. })) => {
                    let start = i64::from(start) + i64::from(offset);
                    let room = i64::from(func.sized_stack_slots[slot].size) - i64::from(size);
                    match i32::try_from(start) {
                        Ok(total) if size > 0 && (0..=room).contains(&start) => {
                            (base, offset) = (Base::Slot(slot), total);
                            Reach::Slot(slot)
                        }
                        _ => Reach::Anywhere,
                    }
                }
                _ => Reach::Derived(slot),
            },
        };
        Self {
            base,
            offset,
            size,
            region,
            reach,
        }
    }

    /// The same location, with its pointer replaced by an equal value.
    #[inline]
    pub fn renamed(self, name: impl Fn(Value) -> Value) -> Self {
        match self.base {
            Base::Pointer(pointer) => Self {
                base: Base::Pointer(name(pointer)),
                ..self
            },
            Base::Slot(_) => self,
        }
    }

    pub fn is_private(self) -> bool {
        matches!(self.reach, Reach::Private(_))
    }

    /// A pointer that both have as their base must not have been defined anew between the two accesses.
    #[inline]
    pub fn may_overlap(self, other: Self) -> bool {
        if self.region.is_some() && other.region.is_some() && self.region != other.region {
            return false;
        }
        if self.base != other.base || self.size == 0 || other.size == 0 {
            return self.reach.meets(other.reach);
        }
        // Addresses may have 32 bits, and then wrap.
        let starts_in =
            |a: Self, b: Self| a.offset.wrapping_sub(b.offset).cast_unsigned() < b.size.into();
        starts_in(self, other) || starts_in(other, self)
    }
}
