//! What was believed of a function: the facts that were derived, and what each rewrite took for true.
//!
//! Passes only record it. The audit turns it into tests and `explain` into words, after every decision
//! has been taken, so neither can change one. It is kept only for them.

use super::Analysis;
use crate::{AuditFailure, CheckKind};
use cranelift_codegen::ir::{Inst, Value};

pub(crate) struct Certificate<'a> {
    /// With its ranges, equations and proofs.
    pub analysis: &'a Analysis,
    /// The analysis that decided the checks for which loops were copied.
    pub of_copies: Option<&'a Analysis>,
    pub claims: &'a [Claim],
    pub early_steps: &'a [EarlyStep],
}

/// What a rewrite of the late stage took for true.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    /// `old`, which `inst` gives, equals `new`.
    Equal {
        inst: Inst,
        old: Value,
        new: Value,
        failure: AuditFailure,
    },
    /// Just before `inst`, `condition != 0` has this truth.
    Condition {
        inst: Inst,
        condition: Value,
        truth: bool,
    },
    /// The index of this `br_table` is below its length.
    InTable(Inst),
    /// The index of this `br_table` is not this number.
    NotEntry(Inst, usize),
}

/// A rewrite that was made before the analysis. It speaks of the input's instructions and values.
#[derive(Clone, Copy)]
pub(crate) enum EarlyStep {
    /// The condition of `inst` always has this truth; or `inst` is a sum that never overflows.
    Decided {
        inst: Inst,
        kind: CheckKind,
        truth: bool,
        reason: Reason,
        credit: Credit,
    },
    /// The Spectre guard `inst` gives what an earlier one gave.
    SharedGuard {
        inst: Inst,
        earlier: Value,
        credit: Credit,
    },
    /// `inst` tests the second of two references to one object for null, in place of the first.
    SameObject { inst: Inst, references: [Value; 2] },
    /// `load` gives what was loaded or stored before.
    Merged { load: Inst, earlier: Value },
    /// `load` gives what was loaded or stored on each way to it. Its result has become an alias of that.
    Forwarded { load: Inst },
}

/// Who would have removed a check. Reports and remarks show only ours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Credit {
    Ours,
    Cranelift,
}

/// Why the early stage decided a check.
#[derive(Clone, Copy)]
pub(crate) enum Reason {
    /// The bounds that its operands have by their definitions.
    Bounds,
    /// The condition of the dominating `inst` had this truth. `growth` has the earlier and the later
    /// load of a length, if the two checks did not use the same one.
    Earlier {
        inst: Inst,
        truth: bool,
        growth: Option<[Value; 2]>,
        /// Whether both conditions compare with a constant.
        is_bound: bool,
    },
}
