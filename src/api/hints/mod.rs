//! What the embedder knows and CLIF cannot say.

mod bounds;
mod memory;
mod relations;
mod text;
mod validate;

pub(crate) use bounds::Bounds;
pub use memory::MemoryHint;
pub(crate) use relations::Relation;
pub(crate) use validate::MAX_DEREFS;

use cranelift_codegen::ir::{FuncRef, Type, UserExternalName, Value};
use std::ops::RangeInclusive;

/// Facts about one function that its embedder vouches for.
///
/// Hints are trusted: **a false hint is a miscompile**. Test them with
/// [`Config::audit`](crate::Config::audit).
///
/// ```
/// use clif_prove::{Hints, Place};
/// use cranelift_codegen::ir::types::I64;
///
/// let mut hints = Hints::new();
/// hints.loads(I64, Place::param(0).offset(64)).unsigned(65536..=1 << 32).only_grows();
/// assert_eq!(
///     hints.to_string(),
///     "; hint: loads i64 param 0 offset 64 unsigned 65536..=4294967296 only_grows\n"
/// );
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    pub(crate) space: memory::AddressSpace,
    pub(crate) values: Vec<(Value, ValueHint)>,
    pub(crate) loads: Vec<LoadHint>,
    pub(crate) results: Vec<(Callee, usize, ValueHint)>,
    pub(crate) write_nothing: Vec<Callee>,
    pub(crate) relations: Vec<Relation>,
    pub(crate) keep_objects: bool,
}

impl Hints {
    /// No hints.
    pub fn new() -> Self {
        Self::default()
    }

    /// Forgets every hint, for the next function.
    pub fn clear(&mut self) {
        self.space = Default::default();
        self.values.clear();
        self.loads.clear();
        self.results.clear();
        self.write_nothing.clear();
        self.relations.clear();
        self.keep_objects = false;
    }

    /// Whether there are no hints.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.space.append(other.space);
        self.values.extend(other.values);
        self.loads.extend(other.loads);
        self.results.extend(other.results);
        self.write_nothing.extend(other.write_nothing);
        self.relations.extend(other.relations);
        self.keep_objects |= other.keep_objects;
    }

    /// Starts a hint that holds whenever `value` has just been defined.
    ///
    /// If `value` is an alias, as `use_var` may give, the hint holds of its value from each use of
    /// the alias on.
    pub fn value(&mut self, value: Value) -> &mut ValueHint {
        &mut self.values.push_mut((value, ValueHint::default())).1
    }

    /// Starts a hint on every load of a `ty` from `place`, in the target's own byte order.
    pub fn loads(&mut self, ty: Type, place: Place) -> &mut LoadHint {
        self.loads.push_mut(LoadHint {
            ty,
            place,
            value: ValueHint::default(),
            change: Change::Any,
            no_underflow: false,
        })
    }

    /// Starts a hint on result `index` of every direct call of `callee`.
    pub fn result(&mut self, callee: impl Into<Callee>, index: usize) -> &mut ValueHint {
        let hint = (callee.into(), index, ValueHint::default());
        &mut self.results.push_mut(hint).2
    }

    /// Says that memory which the function can load is the same after a direct call of `callee`
    /// as before it. An allocator may fill the new object, which the function could not reach before.
    ///
    /// It is false of a callee that may move objects, and is not used at a call that has a stack map.
    pub fn writes_nothing(&mut self, callee: impl Into<Callee>) {
        self.write_nothing.push(callee.into());
    }

    /// Says that after a call, each slot in its stack map holds the same object as before, perhaps
    /// moved, or null if it held null. That is untrue of a weak reference.
    ///
    /// The object's [`stable`](LoadHint::stable) fields then keep their values too. One that is as wide
    /// as a pointer and has no hinted upper end may be a reference, and only keeps its object. So do not
    /// call a compressed reference `stable`, nor give a reference an upper end.
    pub fn stack_maps_keep_objects(&mut self) {
        self.keep_objects = true;
    }
}

/// One thing that is said of an integer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Unsigned(RangeInclusive<u64>),
    Signed(RangeInclusive<i64>),
    Nonzero,
}

/// What is said of an integer of up to 64 bits. All of it holds at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueHint {
    pub(crate) bounds: Vec<Bound>,
}

impl ValueHint {
    /// Read as unsigned, it lies in `range`.
    pub fn unsigned(&mut self, range: RangeInclusive<u64>) -> &mut Self {
        self.bounds.push(Bound::Unsigned(range));
        self
    }

    /// Read as signed, it lies in `range`.
    pub fn signed(&mut self, range: RangeInclusive<i64>) -> &mut Self {
        self.bounds.push(Bound::Signed(range));
        self
    }

    /// It is not zero.
    pub fn nonzero(&mut self) -> &mut Self {
        self.bounds.push(Bound::Nonzero);
        self
    }
}

/// How two loads through one pointer compare. Later is stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Change {
    Any,
    OnlyGrows,
    Stable,
}

/// What is said of the loads from a [`Place`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadHint {
    pub(crate) ty: Type,
    pub(crate) place: Place,
    pub(crate) value: ValueHint,
    pub(crate) change: Change,
    pub(crate) no_underflow: bool,
}

impl LoadHint {
    /// Read as unsigned, every value loaded lies in `range`.
    pub fn unsigned(&mut self, range: RangeInclusive<u64>) -> &mut Self {
        self.value.unsigned(range);
        self
    }

    /// Read as signed, every value loaded lies in `range`.
    pub fn signed(&mut self, range: RangeInclusive<i64>) -> &mut Self {
        self.value.signed(range);
        self
    }

    /// No value loaded is zero.
    pub fn nonzero(&mut self) -> &mut Self {
        self.value.nonzero();
        self
    }

    /// A load never gives less, read as unsigned, than an earlier load through the same pointer, in the
    /// sense of [`LoadHint::stable`].
    pub fn only_grows(&mut self) -> &mut Self {
        self.change = self.change.max(Change::OnlyGrows);
        self
    }

    /// Every value loaded is at least each constant that the function, anywhere, subtracts from such a load
    /// with `isub`, before or after a `uextend`. That gives a length a least value, with no need to know it.
    ///
    /// It is false if the program that you compile can get the length as it is, and subtract from it.
    pub fn no_underflow(&mut self) -> &mut Self {
        self.no_underflow = true;
        self
    }

    /// All loads through one pointer give the same value. A pointer is one run of the definition of
    /// a value; two values count as one if they are computed alike from the same operands, or if one is
    /// the other passed to a block, or stored and loaded again. So this
    /// says nothing of an address that a collector has used again.
    pub fn stable(&mut self) -> &mut Self {
        self.change = Change::Stable;
        self
    }
}

/// Where a path to a [`Place`] starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    Param(usize),
    Region(u32),
}

/// Names loads by how their address is made, or by their alias region.
///
/// ```
/// # use clif_prove::Place;
/// // With `v0` as parameter 0, this names the second of `v1 = load v0+16` and `v2 = load v1+8`.
/// let length = Place::param(0).deref(16).offset(8);
/// assert_eq!(length.to_string(), "param 0 deref 16 offset 8");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub(crate) root: Root,
    /// The offsets of the pointers that are loaded on the way.
    pub(crate) derefs: Vec<i32>,
    pub(crate) offset: i32,
}

impl Place {
    /// The address in the function's parameter `index`, counted from 0.
    ///
    /// With no [`Place::deref`] after it, a hinted range is also trusted while a branch is
    /// mispredicted. So it must hold on every path, which that of one arm of a tagged union does
    /// not.
    pub fn param(index: usize) -> Self {
        Self::at(Root::Param(index))
    }

    /// Any address, in a load whose alias region has this `user_id`.
    pub fn region(user_id: u32) -> Self {
        Self::at(Root::Region(user_id))
    }

    fn at(root: Root) -> Self {
        Self {
            root,
            derefs: Vec::new(),
            offset: 0,
        }
    }

    /// The address that is loaded from `offset` bytes past this one. A place may have 8 such steps.
    #[must_use]
    pub fn deref(self, offset: i32) -> Self {
        let mut place = self.offset(offset);
        place.derefs.push(std::mem::take(&mut place.offset));
        place
    }

    /// The place `offset` bytes past this one: the offset written in the load.
    #[must_use]
    pub fn offset(mut self, offset: i32) -> Self {
        self.offset = self.offset.wrapping_add(offset);
        self
    }
}

/// The function that a hint speaks of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Callee {
    /// By its declaration in the calling function.
    Declared(FuncRef),
    /// By its name. Such a hint can be shared by all functions, whether they call it or not.
    Named(UserExternalName),
}

impl From<FuncRef> for Callee {
    fn from(func_ref: FuncRef) -> Self {
        Self::Declared(func_ref)
    }
}

impl From<UserExternalName> for Callee {
    fn from(name: UserExternalName) -> Self {
        Self::Named(name)
    }
}

/// A hint is malformed, or does not fit its function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HintError(String);
