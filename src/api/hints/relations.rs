//! Hints that compare two integers.

use super::{Callee, Hints, Place};
use cranelift_codegen::ir::{Type, Value, condcodes::IntCC};
use std::fmt;

/// `cc` holds of two integers of one type, in the order in which they are named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Values {
        values: [Value; 2],
        cc: IntCC,
    },
    Call {
        callee: Callee,
        result: usize,
        cc: IntCC,
        argument: usize,
    },
    Fields {
        ty: Type,
        places: [Place; 2],
        cc: IntCC,
    },
}

impl Hints {
    /// Says that `icmp cc, a, b` is true whenever the later of the two has just been defined.
    ///
    /// The definition of one must dominate that of the other, or the hint matches nothing. An alias
    /// counts as defined at each of its uses.
    pub fn relate_values(&mut self, a: Value, cc: IntCC, b: Value) {
        let values = [a, b];
        self.relations.push(Relation::Values { values, cc });
    }

    /// Says that, in every direct call of `callee` that returns, `cc` holds of the result with the
    /// index `result` and the argument with the index `argument`.
    pub fn relate_result(
        &mut self,
        callee: impl Into<Callee>,
        result: usize,
        cc: IntCC,
        argument: usize,
    ) {
        self.relations.push(Relation::Call {
            callee: callee.into(),
            result,
            cc,
            argument,
        });
    }

    /// Says that `cc` holds of two fields of one object, on entry to the function and after each call.
    ///
    /// The *object* is the pointer at which both places start. The hint is believed where the function
    /// has loaded both fields, and the pointers on the way to them, if:
    ///
    /// - no store of the function that may change one of those can come before the last load. So the
    ///   function may break the relation while it updates the object;
    /// - no call, atomic operation or fence lies between an earlier load and the last. A load that is
    ///   `readonly` or `stable` is taken to be still current, and a callee that writes nothing does not count.
    ///
    /// ```
    /// # use clif_prove::{Hints, Place};
    /// # use cranelift_codegen::ir::{condcodes::IntCC, types::I32};
    /// // this.size <= this.data.length
    /// let (size, length) = (Place::region(1).offset(16), Place::region(0).deref(8).offset(8));
    /// let mut hints = Hints::new();
    /// hints.relate_fields(I32, size, IntCC::SignedLessThanOrEqual, length);
    /// assert_eq!(
    ///     hints.to_string(),
    ///     "; hint: fields i32 region 1 offset 16 sle region 0 deref 8 offset 8\n"
    /// );
    /// ```
    pub fn relate_fields(&mut self, ty: Type, a: Place, cc: IntCC, b: Place) {
        let places = [a, b];
        self.relations.push(Relation::Fields { ty, places, cc });
    }
}

/// The text after `hint:`.
impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Values { values: [a, b], cc } => write!(f, "value {a} {cc} {b}"),
            Self::Call {
                callee,
                result,
                cc,
                argument,
            } => write!(
                f,
                "callee {callee} result {result} {cc} argument {argument}"
            ),
            Self::Fields {
                ty,
                places: [a, b],
                cc,
            } => write!(f, "fields {ty} {a} {cc} {b}"),
        }
    }
}
