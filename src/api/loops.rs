//! What was done to loops.

use cranelift_codegen::ir::{Block, SourceLoc};
use std::{fmt, ops::AddAssign};

/// What hoisting, peeling and rotation have done. [`Versioned`](crate::Versioned) counts versioning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reshaped {
    /// The loads that are made above a loop, in place of on each trip.
    pub hoisted_loads: u64,
    /// The loops whose first trip starts in a copy.
    pub peeled: u64,
    /// The loops whose test has been moved to the bottom.
    pub rotated: u64,
    /// The instructions that peeling and rotation have copied.
    pub copied_insts: u64,
}

impl AddAssign for Reshaped {
    fn add_assign(&mut self, other: Self) {
        self.hoisted_loads += other.hoisted_loads;
        self.peeled += other.peeled;
        self.rotated += other.rotated;
        self.copied_insts += other.copied_insts;
    }
}

/// A way to reshape a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LoopTransform {
    /// See [`Pass::Hoist`](crate::Pass::Hoist).
    Hoist,
    /// See [`Pass::Peel`](crate::Pass::Peel).
    Peel,
    /// See [`Config::version_loops`](crate::Config::version_loops).
    Version,
    /// See [`Pass::Rotate`](crate::Pass::Rotate).
    Rotate,
}

impl LoopTransform {
    /// Every transform, in the order in which they run.
    pub const ALL: &[LoopTransform] = &[Self::Hoist, Self::Peel, Self::Version, Self::Rotate];
}

impl fmt::Display for LoopTransform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hoist => "hoist",
            Self::Peel => "peel",
            Self::Version => "version",
            Self::Rotate => "rotate",
        })
    }
}

/// Whether a transform was applied to a loop, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LoopOutcome {
    /// It was applied.
    Done,
    /// The settings leave it out.
    Off,
    /// It was not tried, to save compile time. A greater [`Effort`](crate::Effort) tries it.
    NotTried,
    /// No run goes round the loop, so it was no loop any more when the transform came to it.
    Gone,
    /// The loop is marked cold.
    Cold,
    /// No load is both safe above the loop and unchanged by it.
    NothingToHoist,
    /// No check or load that each trip makes is the same on every trip.
    NothingInvariant,
    /// No check is left in the loop.
    NoCheck,
    /// The code to be copied holds another loop.
    HoldsLoop,
    /// More than one edge enters the loop, or that of a `try_call` does.
    OddEntry,
    /// The code to be copied has too many instructions, edges or live values.
    TooLarge,
    /// The copy would gain too little for its size.
    Unprofitable,
    /// The function has grown by as much as it may.
    OverBudget,
    /// [`Config::rewrite_limit`](crate::Config::rewrite_limit) was reached.
    OverLimit,
    /// No test before the loop was found that rules out any of its checks.
    NoPrecheck,
    /// The only such test fails in every run that gets to the check.
    PrecheckCannotPass,
    /// A test was found, but the copy's checks were not proved from it, or others were no longer proved.
    Unproved,
    /// The loop already ends in a test.
    TestsAtBottom,
    /// The loop does not start with a small test that is free of checks.
    NoTestAtTop,
}

impl fmt::Display for LoopOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Done => "done",
            Self::Off => "off with these settings",
            Self::NotTried => "not tried at this effort",
            Self::Gone => "it is no loop any more",
            Self::Cold => "the loop is cold",
            Self::NothingToHoist => "no load is both safe above the loop and unchanged by it",
            Self::NothingInvariant => "no check or load that each trip makes is invariant",
            Self::NoCheck => "no check is left in the loop",
            Self::HoldsLoop => "the copy would hold another loop",
            Self::OddEntry => "the loop is entered by more than one edge, or by a `try_call`",
            Self::TooLarge => "the copy would be too large",
            Self::Unprofitable => "the copy would gain too little for its size",
            Self::OverBudget => "the function has grown by as much as it may",
            Self::OverLimit => "the rewrite limit was reached",
            Self::NoPrecheck => "no test before the loop rules out any of its checks",
            Self::PrecheckCannotPass => "the test before the loop could not pass",
            Self::Unproved => "the checks of a copy were not all proved",
            Self::TestsAtBottom => "the loop already ends in a test",
            Self::NoTestAtTop => "the loop does not start with a small test that is free of checks",
        })
    }
}

/// What one transform did to one loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopRemark {
    /// The loop's header in the input.
    pub header: Block,
    /// The source location of the first instruction of that block.
    pub srcloc: SourceLoc,
    /// The transform.
    pub transform: LoopTransform,
    /// Whether it was applied, or why not.
    pub outcome: LoopOutcome,
}
