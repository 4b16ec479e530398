//! Which bytes a plain load or store touches.

use super::numbering::{Numbering, constant, definition};
use crate::term::ones;
use cranelift_codegen::ir::{
    Endianness, Function, Inst, InstructionData, Opcode, StackSlot, Value,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Base {
    Slot(StackSlot),
    /// The name of a pointer.
    Pointer(Value),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Location {
    pub base: Base,
    /// Modulo the size of the address space, which has `address_bits` bits.
    pub offset: u128,
    pub address_bits: u32,
    pub bits: u32,
    pub endianness: Endianness,
}

impl Location {
    /// Whether two locations with one base share a byte.
    pub fn overlaps(self, other: Self) -> bool {
        let starts_in = |a: Self, b: Self| {
            a.offset.wrapping_sub(b.offset) & ones(a.address_bits) < (b.bits / 8).into()
        };
        starts_in(self, other) || starts_in(other, self)
    }

    pub fn is_at(self, offset: i64) -> bool {
        self.offset == offset as u128 & ones(self.address_bits)
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub location: Location,
    /// The instruction's own operand and offset.
    pub address: (Value, i32),
    /// The address, without the constants that were added to it.
    pub pointer: Value,
    /// What was loaded or stored. Its low bits are those in memory.
    pub value: Value,
    pub is_store: bool,
    pub is_readonly: bool,
    pub is_aligned: bool,
    /// The user id of its alias region.
    pub region: Option<u32>,
}

impl Access {
    /// `None` for an atomic access, and for one whose size is not plain.
    pub fn of(
        func: &Function,
        numbering: &Numbering<'_>,
        inst: Inst,
        native: Endianness,
    ) -> Option<Self> {
        let data = func.dfg.insts[inst];
        let (value, address) = match data {
            InstructionData::Load { arg, .. } => (func.dfg.first_result(inst), arg),
            InstructionData::Store { args, .. } => (args[0], args[1]),
            _ => return None,
        };
        let ty = func.dfg.value_type(value);
        let bits = match data.opcode() {
            Opcode::Load | Opcode::Store if !ty.is_dynamic_vector() => ty.bits(),
            Opcode::Uload8 | Opcode::Sload8 | Opcode::Istore8 if ty.is_int() => 8,
            Opcode::Uload16 | Opcode::Sload16 | Opcode::Istore16 if ty.is_int() => 16,
            Opcode::Uload32 | Opcode::Sload32 | Opcode::Istore32 if ty.is_int() => 32,
            _ => return None,
        };
        let (pointer, base, added) = locate(func, numbering, address);
        let own = i64::from(data.load_store_offset()?);
        let address_bits = func.dfg.value_type(address).bits();
        let flags = data.memflags_data(&func.dfg)?;
        Some(Self {
            location: Location {
                base,
                offset: added.wrapping_add(own as u128) & ones(address_bits),
                address_bits,
                bits,
                endianness: flags.endianness(native),
            },
            address: (address, data.load_store_offset()?),
            pointer,
            value,
            is_store: data.opcode().can_store(),
            is_readonly: flags.readonly(),
            is_aligned: flags.aligned(),
            region: (flags.alias_region()).map(|region| func.dfg.alias_regions[region].user_id),
        })
    }

    /// The same bytes, named by a value that equals the pointer.
    pub fn through(self, func: &Function, numbering: &Numbering<'_>, equal: Value) -> Self {
        let (pointer, base, added) = locate(func, numbering, equal);
        let offset = added.wrapping_add(self.location.offset) & ones(self.location.address_bits);
        Self {
            location: Location {
                base,
                offset,
                ..self.location
            },
            pointer,
            ..self
        }
    }
}

/// The pointer of an address, its base, and how far from that base the address is.
fn locate(func: &Function, numbering: &Numbering<'_>, address: Value) -> (Value, Base, u128) {
    let (pointer, added) = split(func, address);
    match definition(func, pointer) {
        Some(InstructionData::StackAddr {
            stack_slot, offset, ..
        }) => (
            pointer,
            Base::Slot(stack_slot),
            added.wrapping_add(i64::from(offset) as u128),
        ),
        _ => (pointer, Base::Pointer(numbering.name(pointer)), added),
    }
}

/// An address as a pointer plus a constant.
pub fn split(func: &Function, mut address: Value) -> (Value, u128) {
    let mut offset = 0u128;
    while let Some(InstructionData::Binary {
        opcode: Opcode::Iadd,
        args: [a, b],
    }) = definition(func, address)
    {
        let (rest, added) = match (constant(func, a), constant(func, b)) {
            (_, Some(added)) => (a, added),
            (Some(added), _) => (b, added),
            _ => break,
        };
        (address, offset) = (rest, offset.wrapping_add(added));
    }
    (address, offset)
}
