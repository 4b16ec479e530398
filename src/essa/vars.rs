//! Vars: the integers of a function, numbered so that a repeated computation is the same var.

use super::{PlaceId, Point, Scope};
use crate::facts::domain::{BinaryOp, Sign, UnaryOp, Width};
use cranelift_codegen::entity::{
    PrimaryMap, SecondaryMap, entity_impl, packed_option::PackedOption,
};
use cranelift_codegen::ir::{Block, StackSlot, Value, condcodes::IntCC};
use hashbrown::{HashTable, hash_table::Entry};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Index;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Var(u32);
entity_impl!(Var, "var");

/// How a var is computed. The definition of an operand always dominates the var's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Def {
    /// Anything.
    Opaque,
    /// 0 or 1, by a test that the analyses do not follow.
    Flag,
    Const(u64),
    /// A parameter of the block; the number says where [`Vars::args`] finds its arguments.
    Param(Block, u32),
    /// A load from a place that has a hint.
    Load(PlaceId),
    /// An address in a stack slot: anything, but the same each time.
    StackAddress(StackSlot, i32),
    Unary(UnaryOp, Var),
    /// A constant operand of a commutative operation is on the right.
    Binary(BinaryOp, Var, Var),
    Compare(IntCC, Var, Var),
    /// Whether the wrapping operation that defines the var overflows.
    Overflows(Sign, Var),
    Select(Var, Var, Var),
}

impl Def {
    /// The vars from which it is computed. A parameter's arguments are not among them.
    pub fn operands(self) -> impl Iterator<Item = Var> {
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
pub(crate) struct VarData {
    pub def: Def,
    pub width: Width,
    /// It is defined at the start, and may be used in the rest.
    pub scope: Scope,
    /// A value whose low bits the var is. A step inside an instruction has none.
    pub value: PackedOption<Value>,
    /// Whether its definition alone makes it 0 or 1.
    pub is_boolean: bool,
    /// Whether it counts as defined above the instructions that compute it. Its `value` then only
    /// gives it a name.
    pub is_lifted: bool,
}

#[derive(Default)]
pub(crate) struct Vars {
    data: PrimaryMap<Var, VarData>,
    of_value: SecondaryMap<Value, PackedOption<Var>>,
    /// The newest var of each definition that always gives the same.
    numbering: HashTable<Var>,
    /// For each parameter in turn, an argument for each entry of its block.
    pub(super) args: Vec<Var>,
}

impl Vars {
    pub(super) fn reset(&mut self, values: usize, insts: usize) {
        self.data.clear();
        self.data.reserve(insts);
        self.of_value.clear();
        self.of_value.resize(values);
        // Clearing costs as much as the capacity, so one huge function must not slow all that follow.
        if self.numbering.capacity() > crate::MAX_SPARE_CAPACITY.max(16 * insts) {
            self.numbering = HashTable::new();
        }
        self.numbering.clear();
        self.numbering.reserve(insts, |_| 0);
        self.args.clear();
    }

    /// A var that equals no other.
    #[inline]
    pub(super) fn fresh(&mut self, def: Def, width: Width, scope: Scope) -> Var {
        let data = self.describe(def, width, scope);
        self.data.push(data)
    }

    /// The var of a definition that always gives the same: an earlier one if that dominates.
    #[inline(always)]
    pub(super) fn numbered(&mut self, def: Def, width: Width, scope: Scope) -> Var {
        self.earlier(def, width, scope.start)
            .unwrap_or_else(|| self.fresh(def, width, scope))
    }

    /// The var with this definition that holds at the point. If there is none, the next one is it.
    #[inline(always)]
    fn earlier(&mut self, def: Def, width: Width, point: Point) -> Option<Var> {
        let data = &self.data;
        let is_same = |&var: &Var| data[var].def == def && data[var].width == width;
        let rehash = |&var: &Var| hash(data[var].def, data[var].width);
        match self.numbering.entry(hash(def, width), is_same, rehash) {
            Entry::Occupied(known) if data[*known.get()].scope.contains(point) => {
                Some(*known.get())
            }
            entry => {
                entry.insert(data.next_key());
                None
            }
        }
    }

    /// The var of a definition that depends on `operand` alone and cannot trap, defined just after it.
    /// It is then one var in all branches, and is older than the loops that do not change it.
    pub(super) fn lifted(&mut self, def: Def, width: Width, operand: Var, point: Point) -> Var {
        if let Some(earlier) = self.earlier(def, width, point) {
            return earlier;
        }
        let var = self.fresh(
            def,
            width,
            Scope {
                start: self.available(operand),
                ..self[operand].scope
            },
        );
        self.data[var].is_lifted = true;
        var
    }

    #[inline]
    fn describe(&self, def: Def, width: Width, scope: Scope) -> VarData {
        let boolean = |var: Var| self[var].is_boolean;
        let is_boolean = match def {
            Def::Flag | Def::Compare(..) | Def::Overflows(..) | Def::Const(0 | 1) => true,
            Def::Unary(UnaryOp::Extend(_) | UnaryOp::Reduce, a) => boolean(a),
            Def::Binary(BinaryOp::And, a, b) => boolean(a) || boolean(b),
            Def::Binary(BinaryOp::Or | BinaryOp::Xor, a, b) | Def::Select(_, a, b) => {
                boolean(a) && boolean(b)
            }
            _ => false,
        };
        VarData {
            def,
            width,
            scope,
            value: None.into(),
            is_boolean,
            is_lifted: false,
        }
    }

    /// Records that `value` is `var`.
    pub(super) fn bind(&mut self, value: Value, var: Var) {
        self.of_value[value] = var.into();
    }

    /// Records that `value`, defined at `point`, holds `var`, if it is the first to.
    pub(super) fn name(&mut self, var: Var, value: Value, point: Point) {
        let data = &mut self.data[var];
        if data.value.is_none() && (data.scope.start == point || data.is_lifted) {
            data.value = value.into();
        }
    }

    pub(super) fn redefine(&mut self, var: Var, def: Def) {
        self.data[var].def = def;
    }

    /// The var of a value, if that is an integer of up to 64 bits and was there when the function
    /// was read.
    pub fn of(&self, value: Value) -> Option<Var> {
        self.of_value[value].expand()
    }

    /// The first point at which the var has its value.
    pub fn available(&self, var: Var) -> Point {
        let data = &self[var];
        if data.is_lifted {
            data.scope.start
        } else {
            data.scope.start.next()
        }
    }

    pub fn constant(&self, var: Var) -> Option<u64> {
        match self[var].def {
            Def::Const(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// The constant 0. The first vars are the zeros of the four widths.
    pub fn zero(&self, width: Width) -> Var {
        Var::from_u32((width.bits() / 8).ilog2())
    }

    /// The constant with which a `br_table` of so many entries compares its index.
    pub fn table_length(&self, len: u64) -> Option<Var> {
        let (def, width) = (Def::Const(len), Width::new(32));
        let is_same = |&var: &Var| self[var].def == def && self[var].width == width;
        self.numbering.find(hash(def, width), is_same).copied()
    }

    /// The arguments of a parameter, in the order of its block's entries, and then those of others.
    pub fn args(&self, start: u32) -> &[Var] {
        &self.args[start as usize..]
    }

    pub fn len(&self) -> usize {
        self.data.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Var, &VarData)> {
        self.data.iter()
    }
}

#[inline(always)]
fn hash(def: Def, width: Width) -> u64 {
    FxBuildHasher.hash_one((def, width))
}

impl Index<Var> for Vars {
    type Output = VarData;

    fn index(&self, var: Var) -> &VarData {
        &self.data[var]
    }
}
