//! Runs Cranelift IR functions on the host and survives their traps.
//!
//! This is a harness for tests, not a sandbox. The first call installs handlers for `SIGILL`,
//! `SIGFPE`, `SIGSEGV`, `SIGBUS` and `SIGTRAP`, which pass on any signal that no call raised, and
//! takes the process's `ITIMER_VIRTUAL` to stop calls that never return. Any number of threads may
//! run programs at once.

#![warn(missing_docs)]

mod host;
mod libcalls;
mod memory;
mod outcome;
mod program;
mod signals;
mod trampoline;
mod version;

pub use host::{host_isa, is_host};
pub use memory::Buffer;
pub use outcome::{Outcome, Trap, number_instructions};
pub use program::Program;
pub use signals::{Stop, catch_traps};

/// Why functions cannot be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One function cannot be compiled or linked.
    #[error("{cause}")]
    Function {
        /// Its place in the list given to [`Program::compile`].
        index: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// This machine cannot run them.
    #[error("cannot run code on this host: {0}")]
    Host(String),
}

impl Error {
    fn host(cause: impl ToString) -> Self {
        Self::Host(cause.to_string())
    }
}
