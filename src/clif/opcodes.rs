//! Which operation of the domain each CLIF opcode is.

use crate::domain::Sign::{Signed, Unsigned};
use crate::domain::{Arithmetic, BinaryOp, Sign, UnaryOp, Width};
use cranelift_codegen::ir::{Opcode, Type};

impl UnaryOp {
    pub fn of(opcode: Opcode) -> Option<Self> {
        Some(match opcode {
            Opcode::Uextend => Self::Extend(Unsigned),
            Opcode::Sextend => Self::Extend(Signed),
            Opcode::Ireduce => Self::Reduce,
            Opcode::Ineg => Self::Neg,
            Opcode::Bnot => Self::Not,
            Opcode::Iabs => Self::Abs,
            Opcode::Clz => Self::Clz,
            Opcode::Cls => Self::Cls,
            Opcode::Ctz => Self::Ctz,
            Opcode::Popcnt => Self::Popcnt,
            Opcode::Bswap => Self::Bswap,
            Opcode::Bitrev => Self::Bitrev,
            Opcode::Bmask => Self::Bmask,
            _ => return None,
        })
    }
}

impl BinaryOp {
    pub fn of(opcode: Opcode) -> Option<Self> {
        Some(match opcode {
            Opcode::Iadd => Self::ADD,
            Opcode::Isub => Self::SUB,
            Opcode::Imul => Self::MUL,
            Opcode::Umulhi => Self::MulHigh(Unsigned),
            Opcode::Smulhi => Self::MulHigh(Signed),
            Opcode::Udiv => Self::Div(Unsigned),
            Opcode::Sdiv => Self::Div(Signed),
            Opcode::Urem => Self::Rem(Unsigned),
            Opcode::Srem => Self::Rem(Signed),
            Opcode::Umin => Self::Min(Unsigned),
            Opcode::Smin => Self::Min(Signed),
            Opcode::Umax => Self::Max(Unsigned),
            Opcode::Smax => Self::Max(Signed),
            Opcode::Band => Self::And,
            Opcode::Bor => Self::Or,
            Opcode::Bxor => Self::Xor,
            Opcode::Ishl => Self::Shl,
            Opcode::Ushr => Self::Shr(Unsigned),
            Opcode::Sshr => Self::Shr(Signed),
            Opcode::Rotl => Self::Rotl,
            Opcode::Rotr => Self::Rotr,
            _ => return None,
        })
    }
}

impl Arithmetic {
    /// The opcode that wraps and has no flag.
    pub fn opcode(self) -> Opcode {
        match self {
            Self::Add => Opcode::Iadd,
            Self::Sub => Opcode::Isub,
            Self::Mul => Opcode::Imul,
        }
    }
}

/// The operation of an opcode whose second result tells of overflow.
pub(crate) fn with_flag(opcode: Opcode) -> Option<(Sign, Arithmetic)> {
    Some(match opcode {
        Opcode::UaddOverflow => (Unsigned, Arithmetic::Add),
        Opcode::SaddOverflow => (Signed, Arithmetic::Add),
        Opcode::UsubOverflow => (Unsigned, Arithmetic::Sub),
        Opcode::SsubOverflow => (Signed, Arithmetic::Sub),
        Opcode::UmulOverflow => (Unsigned, Arithmetic::Mul),
        Opcode::SmulOverflow => (Signed, Arithmetic::Mul),
        _ => return None,
    })
}

/// What a load that extends reads, and how it extends it.
pub(crate) fn narrow_load(opcode: Opcode) -> Option<(Sign, Width)> {
    let (sign, bits) = match opcode {
        Opcode::Uload8 => (Unsigned, 8),
        Opcode::Sload8 => (Signed, 8),
        Opcode::Uload16 => (Unsigned, 16),
        Opcode::Sload16 => (Signed, 16),
        Opcode::Uload32 => (Unsigned, 32),
        Opcode::Sload32 => (Signed, 32),
        _ => return None,
    };
    Some((sign, Width::new(bits)))
}

/// How many bytes a plain load or store of a `ty` touches. Zero for a dynamic vector.
#[inline]
pub(crate) fn bytes_accessed(opcode: Opcode, ty: Type) -> u16 {
    use Opcode::*;
    match opcode {
        _ if ty.is_dynamic_vector() => 0,
        Uload8 | Sload8 | Istore8 => 1,
        Uload16 | Sload16 | Istore16 => 2,
        Uload32 | Sload32 | Istore32 => 4,
        Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 => 8,
        _ => ty.bytes() as u16,
    }
}
