//! The plain data that embedders give and get: settings, hints, reports.

mod config;
mod error;
mod extensions;
pub(crate) mod hints;
mod loops;
mod price;
mod report;

pub use config::{AuditFailure, Config, Effort, Pass, UnknownEffort, UnknownPass};
pub use error::Error;
pub use extensions::{Count, ExtensionOutcome, ExtensionRemark};
pub use hints::{Callee, HintError, Hints, LoadHint, MemoryHint, Place, ValueHint};
pub use loops::{LoopOutcome, LoopRemark, LoopTransform, Reshaped};
pub use price::Price;
pub(crate) use report::Tallies;
pub use report::{
    CheckKind, Evidence, GuardCounts, Outcome, Remark, Remedy, Report, RuleCount, Tally, Versioned,
};

// `RULES` and `FINGERPRINT`.
include!(concat!(env!("OUT_DIR"), "/table.rs"));
