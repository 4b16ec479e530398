//! A function to test, with all that it needs to run.

use crate::build;
use crate::tape::Tape;
use cranelift_codegen::ir::{Function, Type};
use std::fmt;
use std::ops::Range;

/// A function to test. It ends on every input, touches only its buffers, and its hints are true.
#[derive(Clone)]
pub struct Case {
    /// The function to optimize, then its callees and its caller.
    pub(crate) functions: Vec<Function>,
    /// The index of the function to call.
    pub(crate) entry: usize,
    /// The hints on the first function, as comments.
    pub hints: Vec<String>,
    pub(crate) params: Vec<Param>,
    /// Inputs are drawn beside these.
    pub(crate) constants: Vec<i128>,
    /// How many bytes of each buffer it uses.
    pub(crate) window: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Param {
    Buffer,
    Integer(Interval),
}

impl Case {
    /// The case that `bytes` describe. Any bytes will do.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::with_spans(bytes).0
    }

    /// Also gives the parts of `bytes` that made a statement each, and last all that were read.
    pub(crate) fn with_spans(bytes: &[u8]) -> (Self, Vec<Range<usize>>) {
        let mut tape = Tape::new(bytes);
        let case = match tape.one_in(32) {
            #[cfg(feature = "reader")]
            true => crate::mutants::case(&mut tape),
            _ => build::case(&mut tape),
        };
        tape.spans.push(0..tape.position());
        (case, tape.spans)
    }

    /// The function that is optimized.
    pub fn subject(&self) -> &Function {
        &self.functions[0]
    }
}

/// The values of a type from `min` to `max`, read as signed or as unsigned.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Interval {
    pub ty: Type,
    pub signed: bool,
    pub min: i128,
    pub max: i128,
}

impl Interval {
    pub fn full(ty: Type, signed: bool) -> Self {
        let min = -(i128::from(signed) << (ty.bits() - 1));
        Self {
            ty,
            signed,
            min,
            max: min + (1 << ty.bits()) - 1,
        }
    }

    pub fn between(ty: Type, signed: bool, ends: [i128; 2]) -> Self {
        let full = Self::full(ty, signed);
        let [a, b] = ends.map(|end| full.wrap(end));
        Self {
            min: a.min(b),
            max: a.max(b),
            ..full
        }
    }

    pub fn len(self) -> i128 {
        self.max - self.min + 1
    }

    pub fn is_full(self) -> bool {
        self == Self::full(self.ty, self.signed)
    }

    /// The member that differs from `number` by a multiple of the interval's length.
    pub fn wrap(self, number: i128) -> i128 {
        self.min + (number - self.min).rem_euclid(self.len())
    }
}

/// As in a hint.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.signed {
            false if Self { min: 0, ..*self }.is_full() && self.min == 1 => write!(f, "nonzero"),
            false => write!(f, "unsigned {}..={}", self.min, self.max),
            true => write!(f, "signed {}..={}", self.min, self.max),
        }
    }
}
