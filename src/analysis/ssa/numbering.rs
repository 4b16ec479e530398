//! Value numbering: gives each integer of a function a number, and a repeated computation the same number.
//!
//! ```text
//! v2 = iadd v0, v1
//! v3 = iadd v1, v0            ; the number of v2
//! v4 = uload8.i32 v0          ; two numbers: an unknown i8, and its extension
//! ```
//!
//! Each number has a *definition*, [`Def`], in the operations of the domain. Most have a CLIF value too, so
//! comments elsewhere say "value" for a value number. A number is *lifted* if it counts as defined just after
//! its only operand, above the instructions that compute it.
//!
//! Two values share a number only if they have the same pure definition and the first dominates the second.
//! So they are equal wherever both are defined. Each costs one look-up in a hash table.

use crate::analysis::memory::PlaceId;
use crate::clif::points::{Point, Scope};
use crate::domain::{BinaryOp, Sign, UnaryOp, Width};
use cranelift_codegen::entity::{
    PrimaryMap, SecondaryMap, entity_impl, packed_option::PackedOption,
};
use cranelift_codegen::ir::{Block, StackSlot, Value, condcodes::IntCC};
use hashbrown::{HashTable, hash_table::Entry};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Index;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ValueNumber(u32);
entity_impl!(ValueNumber, "vn");

/// How a value is computed. The definitions of its operands dominate its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Def {
    /// Anything.
    Opaque,
    /// 0 or 1, by a test that the analyses do not follow.
    Flag,
    Const(u64),
    /// A parameter of the block; the number says where [`Numbering::args`] finds its arguments.
    Param(Block, u32),
    /// A load from a place that has a hint.
    Load(PlaceId),
    /// An address in a stack slot: anything, but the same each time.
    StackAddress(StackSlot, i32),
    Unary(UnaryOp, ValueNumber),
    /// A constant operand of a commutative operation is on the right.
    Binary(BinaryOp, ValueNumber, ValueNumber),
    Compare(IntCC, ValueNumber, ValueNumber),
    /// Whether the wrapping operation that defines this value overflows.
    Overflows(Sign, ValueNumber),
    Select(ValueNumber, ValueNumber, ValueNumber),
}

impl Def {
    /// The value numbers from which it is computed. A parameter's arguments are not among them.
    pub fn operands(self) -> impl Iterator<Item = ValueNumber> {
        let operands = match self {
            Self::Unary(_, a) | Self::Overflows(_, a) => [Some(a), None, None],
            Self::Binary(_, a, b) | Self::Compare(_, a, b) => [Some(a), Some(b), None],
            Self::Select(a, b, c) => [Some(a), Some(b), Some(c)],
            _ => [None; 3],
        };
        operands.into_iter().map_while(|operand| operand)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NumberData {
    pub def: Def,
    pub width: Width,
    /// It is defined at the scope's start, and may be used in the rest of it.
    pub scope: Scope,
    /// A CLIF value that holds it, in its low bits. A step inside an instruction has none.
    pub value: PackedOption<Value>,
    /// Whether its definition alone makes it 0 or 1.
    pub is_boolean: bool,
    /// Whether it counts as defined above the instructions that compute it. Its `value` then only
    /// gives it a name.
    pub is_lifted: bool,
    /// Whether it is a parameter that may tell by which edge its block was entered.
    pub is_tag: bool,
}

#[derive(Default)]
pub(crate) struct Numbering {
    data: PrimaryMap<ValueNumber, NumberData>,
    of_value: SecondaryMap<Value, PackedOption<ValueNumber>>,
    /// The newest value number of each definition that always gives the same.
    table: HashTable<ValueNumber>,
    /// For each parameter in turn, an argument for each in-edge of its block.
    pub(super) args: Vec<ValueNumber>,
}

impl Numbering {
    pub(super) fn reset(&mut self, values: usize, insts: usize) {
        self.data.clear();
        self.data.reserve(insts);
        self.of_value.clear();
        self.of_value.resize(values);
        // Clearing costs as much as the capacity, so one huge function must not slow all that follow.
        if self.table.capacity() > crate::MAX_SPARE_CAPACITY.max(16 * insts) {
            self.table = HashTable::new();
        }
        self.table.clear();
        self.table.reserve(insts, |_| 0);
        self.args.clear();
    }

    /// A value number that equals no other.
    #[inline]
    pub(in crate::analysis) fn fresh(
        &mut self,
        def: Def,
        width: Width,
        scope: Scope,
    ) -> ValueNumber {
        debug_assert!(
            def.operands()
                .all(|operand| self[operand].scope.contains(scope.start)),
            "an operand does not dominate its use"
        );
        let data = self.describe(def, width, scope);
        self.data.push(data)
    }

    /// The value number of a definition that always gives the same: an earlier one if that dominates.
    #[inline(always)]
    pub(super) fn numbered(&mut self, def: Def, width: Width, scope: Scope) -> ValueNumber {
        self.earlier(def, width, scope.start)
            .unwrap_or_else(|| self.fresh(def, width, scope))
    }

    /// The value number with this definition that holds at the point. If there is none, the table gets
    /// the next number, which the caller must then make.
    #[inline(always)]
    fn earlier(&mut self, def: Def, width: Width, point: Point) -> Option<ValueNumber> {
        let data = &self.data;
        let is_same = |&vn: &ValueNumber| data[vn].def == def && data[vn].width == width;
        let rehash = |&vn: &ValueNumber| hash(data[vn].def, data[vn].width);
        match self.table.entry(hash(def, width), is_same, rehash) {
            Entry::Occupied(known) if data[*known.get()].scope.contains(point) => {
                Some(*known.get())
            }
            entry => {
                entry.insert(data.next_key());
                None
            }
        }
    }

    /// The value number of a definition that depends on `operand` alone and cannot trap, defined just after it.
    /// It is then one value number in all branches, and is older than the loops that do not change it.
    pub(in crate::analysis) fn lifted(
        &mut self,
        def: Def,
        width: Width,
        operand: ValueNumber,
        point: Point,
    ) -> ValueNumber {
        if let Some(earlier) = self.earlier(def, width, point) {
            return earlier;
        }
        let vn = self.fresh(
            def,
            width,
            Scope {
                // The operand may be a part of the very instruction at `point`.
                start: self.available(operand).min(point),
                ..self[operand].scope
            },
        );
        self.data[vn].is_lifted = true;
        vn
    }

    #[inline]
    fn describe(&self, def: Def, width: Width, scope: Scope) -> NumberData {
        let boolean = |vn: ValueNumber| self[vn].is_boolean;
        let is_boolean = match def {
            Def::Flag | Def::Compare(..) | Def::Overflows(..) | Def::Const(0 | 1) => true,
            Def::Unary(UnaryOp::Extend(_) | UnaryOp::Reduce, a) => boolean(a),
            Def::Binary(BinaryOp::And, a, b) => boolean(a) || boolean(b),
            Def::Binary(BinaryOp::Or | BinaryOp::Xor, a, b) | Def::Select(_, a, b) => {
                boolean(a) && boolean(b)
            }
            _ => false,
        };
        NumberData {
            def,
            width,
            scope,
            value: None.into(),
            is_boolean,
            is_lifted: false,
            is_tag: false,
        }
    }

    /// Records that `value` is `vn`.
    pub(super) fn bind(&mut self, value: Value, vn: ValueNumber) {
        self.of_value[value] = vn.into();
    }

    /// Records that `value`, defined at `point`, holds `vn`, if it is the first to.
    pub(super) fn name(&mut self, vn: ValueNumber, value: Value, point: Point) {
        let data = &mut self.data[vn];
        if data.value.is_none() && (data.scope.start == point || data.is_lifted) {
            data.value = value.into();
        }
    }

    pub(super) fn make_param(&mut self, vn: ValueNumber, block: Block, args: u32, is_tag: bool) {
        self.data[vn].def = Def::Param(block, args);
        self.data[vn].is_tag = is_tag;
    }

    /// The value number of a value, if that is an integer of up to 64 bits and was there when the function
    /// was read.
    pub fn of(&self, value: Value) -> Option<ValueNumber> {
        self.of_value[value].expand()
    }

    /// The first point at which the value number has its value.
    pub fn available(&self, vn: ValueNumber) -> Point {
        let data = &self[vn];
        if data.is_lifted {
            data.scope.start
        } else {
            data.scope.start.next()
        }
    }

    pub fn constant(&self, vn: ValueNumber) -> Option<u64> {
        match self[vn].def {
            Def::Const(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// The constant 0. The first value numbers are the zeros of the four widths.
    pub fn zero(&self, width: Width) -> ValueNumber {
        ValueNumber::from_u32((width.bits() / 8).ilog2())
    }

    /// The constant with which a `br_table` of `len` entries compares its index.
    pub fn table_length(&self, len: u64) -> Option<ValueNumber> {
        let (def, width) = (Def::Const(len), Width::new(32));
        let is_same = |&vn: &ValueNumber| self[vn].def == def && self[vn].width == width;
        self.table.find(hash(def, width), is_same).copied()
    }

    /// The arguments of a parameter, in the order of its block's in-edges. Those of other parameters follow.
    pub fn args(&self, start: u32) -> &[ValueNumber] {
        &self.args[start as usize..]
    }

    pub fn len(&self) -> usize {
        self.data.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ValueNumber, &NumberData)> {
        self.data.iter()
    }
}

#[inline(always)]
fn hash(def: Def, width: Width) -> u64 {
    FxBuildHasher.hash_one((def, width))
}

impl Index<ValueNumber> for Numbering {
    type Output = NumberData;

    fn index(&self, vn: ValueNumber) -> &NumberData {
        &self.data[vn]
    }
}
