//! The part of CLIF that rules speak of: widths, comparisons and operations.

use std::fmt;

/// The width of an integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Width {
    I8 = 8,
    I16 = 16,
    I32 = 32,
    I64 = 64,
}

impl Width {
    pub const ALL: [Width; 4] = [Self::I8, Self::I16, Self::I32, Self::I64];

    pub fn bits(self) -> u32 {
        self as u32
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|width| width.to_string() == name)
    }

    /// Whether `number` is a value of this width, read as signed or as unsigned.
    pub fn holds(self, number: i128) -> bool {
        (-(1 << (self.bits() - 1))..1 << self.bits()).contains(&number)
    }
}

impl fmt::Display for Width {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "i{}", self.bits())
    }
}

/// A condition code of `icmp`. The variants have the names of Cranelift's `IntCC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    Equal,
    NotEqual,
    SignedLessThan,
    SignedLessThanOrEqual,
    UnsignedLessThan,
    UnsignedLessThanOrEqual,
    SignedGreaterThan,
    SignedGreaterThanOrEqual,
    UnsignedGreaterThan,
    UnsignedGreaterThanOrEqual,
}

/// Each comparison in the order of the enum, with its name in CLIF and its operator.
const COMPARISONS: [(Comparison, &str, &str); 10] = [
    (Comparison::Equal, "eq", "=="),
    (Comparison::NotEqual, "ne", "!="),
    (Comparison::SignedLessThan, "slt", "<"),
    (Comparison::SignedLessThanOrEqual, "sle", "<="),
    (Comparison::UnsignedLessThan, "ult", "<u"),
    (Comparison::UnsignedLessThanOrEqual, "ule", "<=u"),
    (Comparison::SignedGreaterThan, "sgt", ">"),
    (Comparison::SignedGreaterThanOrEqual, "sge", ">="),
    (Comparison::UnsignedGreaterThan, "ugt", ">u"),
    (Comparison::UnsignedGreaterThanOrEqual, "uge", ">=u"),
];

impl Comparison {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        COMPARISONS.iter().map(|row| row.0)
    }

    /// Its name in CLIF, such as `ult`.
    pub fn name(self) -> &'static str {
        COMPARISONS[self as usize].1
    }

    /// Reads CLIF's names, and `lt`, `le`, `gt` and `ge` as signed.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|each| each.name() == name || each.name().strip_prefix('s') == Some(name))
    }

    pub(crate) fn from_symbol(symbol: &str) -> Option<Self> {
        COMPARISONS
            .iter()
            .find(|row| row.2 == symbol)
            .map(|row| row.0)
    }

    /// The comparison that says the same of swapped operands.
    pub(crate) fn swapped(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::SignedLessThan => Self::SignedGreaterThan,
            Self::SignedLessThanOrEqual => Self::SignedGreaterThanOrEqual,
            Self::UnsignedLessThan => Self::UnsignedGreaterThan,
            Self::UnsignedLessThanOrEqual => Self::UnsignedGreaterThanOrEqual,
            Self::SignedGreaterThan => Self::SignedLessThan,
            Self::SignedGreaterThanOrEqual => Self::SignedLessThanOrEqual,
            Self::UnsignedGreaterThan => Self::UnsignedLessThan,
            Self::UnsignedGreaterThanOrEqual => Self::UnsignedLessThanOrEqual,
        }
    }
}

/// How the types of an operation's operands and result are tied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signature {
    /// So many operands, all of the result's type.
    Uniform(usize),
    /// A value of the result's type, and an amount of any type.
    Shift,
    /// Two operands of one type, giving an `i8`.
    Compare,
    /// A condition of any type, and two values of the result's type.
    Select,
    Widen,
    Narrow,
    /// One operand of any type.
    Convert,
}

macro_rules! operations {
    ($($signature:expr => $($op:ident)*;)*) => {
        /// An operation. The variants have the names of Cranelift's `Opcode`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Op {
            $($($op,)*)*
            Icmp(Comparison),
        }

        impl Op {
            /// Every operation but `icmp`.
            pub const PLAIN: &[Op] = &[$($(Op::$op,)*)*];

            pub fn signature(self) -> Signature {
                match self {
                    $($(Op::$op)|* => $signature,)*
                    Op::Icmp(_) => Signature::Compare,
                }
            }
        }
    };
}

operations! {
    Signature::Uniform(2) => Iadd Isub Imul Umulhi Smulhi Udiv Sdiv Urem Srem Band Bor Bxor Umin Umax Smin Smax;
    Signature::Uniform(1) => Ineg Iabs Bnot Clz Cls Ctz Popcnt Bswap Bitrev;
    Signature::Uniform(3) => Bitselect;
    Signature::Shift => Ishl Ushr Sshr Rotl Rotr;
    Signature::Select => Select;
    Signature::Widen => Uextend Sextend;
    Signature::Narrow => Ireduce;
    Signature::Convert => Bmask;
}

impl Op {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::PLAIN
            .iter()
            .copied()
            .chain(Comparison::all().map(Op::Icmp))
    }

    /// Its opcode in CLIF.
    pub fn opcode(self) -> String {
        match self {
            Op::Icmp(_) => "icmp".to_owned(),
            _ => self.to_string(),
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let comparison = Comparison::from_name(name.strip_prefix("icmp_").unwrap_or(name));
        let plain = || {
            Self::PLAIN
                .iter()
                .copied()
                .find(|op| op.to_string() == name)
        };
        comparison.map(Op::Icmp).or_else(plain)
    }

    pub fn arity(self) -> usize {
        match self.signature() {
            Signature::Uniform(count) => count,
            Signature::Widen | Signature::Narrow | Signature::Convert => 1,
            Signature::Shift | Signature::Compare => 2,
            Signature::Select => 3,
        }
    }

    /// The operation that gives the same result on swapped operands, if there is one.
    pub fn swapped(self) -> Option<Self> {
        use Op::*;
        match self {
            Iadd | Imul | Umulhi | Smulhi | Band | Bor | Bxor | Umin | Umax | Smin | Smax => {
                Some(self)
            }
            Icmp(comparison) => Some(Icmp(comparison.swapped())),
            _ => None,
        }
    }

    pub fn can_trap(self) -> bool {
        matches!(self, Op::Udiv | Op::Sdiv | Op::Urem | Op::Srem)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Op::Icmp(comparison) => f.write_str(comparison.name()),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}
