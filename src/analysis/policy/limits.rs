//! The limits of the search for relations. Giving up is always sound, so none of them bears on
//! soundness. Together they keep the work of one step below a constant.
//!
//! How many steps a question gets is decided in [`budget`](super::budget).

use std::fmt;

/// The most terms in a goal or a constraint. `a[i * w + j]` against `w * h` takes four, and each
/// further term multiplies the ways to go on.
pub(crate) const MAX_TERMS: usize = 6;

/// How deep the search goes on each try. Most proofs are shallow, and a deep first try would spend
/// all its steps in the first blind alley.
pub(crate) const DEPTHS: [u8; 6] = [2, 4, 6, 9, 13, 18];

/// A goal that fails by more than this when its terms are as near to 0 as they can be is given up. Programs
/// seldom test that a value is so large, and half of all blind alleys end in such a goal.
pub(crate) const FAR_FETCHED: i128 = 1 << 28;

/// How many of the newest conditions on a term are used. Without it, the last of a thousand checks
/// on one length would look at all the others. A third as many are used for a term's bounds.
pub(crate) const MAX_CONDITIONS: usize = 12;

/// Induction makes one goal for each edge into a block, so an interpreter's dispatch block would use
/// up the fuel.
pub(crate) const MAX_IN_EDGES: usize = 32;

/// How many invariants of one loop may be assumed at once. Each may call for another, without end.
pub(crate) const MAX_HYPOTHESES: usize = 2;

/// How many of the nearest joins above a goal are tried for a fact that each of their edges brings.
/// A long run of `if`s would otherwise be walked again for each check below it.
pub(crate) const MAX_JOINS: usize = 6;

/// How many constraints on a join's parameters are carried up its edges. Each is compared with every goal there.
pub(crate) const MAX_LEARNT: usize = 6;

/// How many operations deep a value is expanded into an expression. The expansion is recursive, so
/// this bounds the stack.
pub(crate) const MAX_EXPANSION_DEPTH: u8 = 14;

/// How many wrapping operations deep a value is expanded again with what is known at a goal's point.
/// Those expansions are not kept, and each level may double their cost.
pub(crate) const MAX_REREAD_DEPTH: u8 = 3;

/// How deep quotients and products may lie within each other. Their bounds are found by recursion.
pub(crate) const MAX_TERM_NESTING: u8 = 4;

/// How many definitions a walk through operands visits, to find the terms of a condition or the steps
/// of a loop's parameter. Operands are shared, so an unbounded walk may take exponential time.
pub(crate) const MAX_VISITS: usize = 24;

/// A limit that cut a failed search short. Of several, the greatest is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    Terms,
    Expansion,
    Hypotheses,
    Conditions,
    InEdges,
    Depth,
    /// The question took all the steps that it was given, which are this many.
    Steps(u32),
}

/// What happened, as a sentence for `explain`.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the search ")?;
        match self {
            Self::Terms => write!(f, "dropped an inequality of over {MAX_TERMS} terms"),
            Self::Expansion => write!(f, "took a long computation for an unknown value"),
            Self::Hypotheses => write!(f, "assumed only {MAX_HYPOTHESES} invariants of one loop"),
            Self::Conditions => write!(f, "used only the {MAX_CONDITIONS} newest tests of a value"),
            Self::InEdges => write!(f, "skipped a block with over {MAX_IN_EDGES} incoming edges"),
            Self::Depth => write!(f, "stopped at a depth of {}", DEPTHS[DEPTHS.len() - 1]),
            Self::Steps(steps) => write!(f, "stopped at its allowance of {steps} steps"),
        }
    }
}
