//! Generates functions that tempt clif-prove, runs them without it and with it, and shrinks those
//! that differ. CONTRIBUTING.md has the commands.
//!
//! Bytes make a [`Case`]: a function that `build` writes, or a kernel that `mutants` changes. A
//! [`Tester`] compares it in some settings, and turns a failure into a [`Reproducer`]. A
//! [`Campaign`] does that for a range of seeds, and takes a [`Census`] of what the pass did. A `Simulation`
//! tests hardening, which no real run can.

#![warn(missing_docs)]

mod build;
mod campaign;
mod case;
mod census;
mod compare;
mod inputs;
#[cfg(feature = "reader")]
mod misprediction;
#[cfg(feature = "reader")]
mod mutants;
mod setting;
mod shrink;
mod tape;
mod volatile;

pub use campaign::{Campaign, Depth, Summary, bytes_of};
pub use case::Case;
pub use census::{Census, Event};
pub use compare::{Failure, Fault, Tester};
#[cfg(feature = "reader")]
pub use misprediction::{Findings, Leak, Sandbox, SandboxFindings, Simulation, Way};
pub use shrink::Reproducer;
