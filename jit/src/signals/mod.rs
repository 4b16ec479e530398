//! Turns a signal in generated code into a return from the call that entered it.

use std::time::Duration;

cfg_select! {
    all(
        any(target_os = "linux", target_os = "macos"),
        any(target_arch = "x86_64", target_arch = "aarch64"),
    ) => {
        mod handler;
        mod machine;
        use handler::call;
        pub(crate) const SUPPORTED: bool = true;
    }
    _ => {
        unsafe fn call(_: *const u8, _: *mut u8, _: Duration) -> Result<(), Stop> {
            panic!("traps cannot be caught on this host")
        }
        pub(crate) const SUPPORTED: bool = false;
    }
}

/// Why a call did not return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// An instruction raised a signal.
    Signal {
        /// Its address.
        pc: usize,
        /// Whether it accessed memory that it may not.
        by_access: bool,
    },
    /// It used up its processor time.
    TimeLimit,
}

/// Calls `entry(data)`, and comes back even if it traps or runs for longer than `time_limit`.
/// [`Program`](crate::Program) is built on this; it is public for code in a module of one's own.
///
/// # Errors
///
/// If the call did not return.
///
/// # Panics
///
/// On a host for which [`host_isa`](crate::host_isa) gives an error.
///
/// # Safety
///
/// `entry` must be an `extern "C" fn(*mut u8)` that is safe to call with `data`, and safe to
/// abandon at any instruction: no destructor runs, and no lock is released.
pub unsafe fn catch_traps(
    entry: *const u8,
    data: *mut u8,
    time_limit: Duration,
) -> Result<(), Stop> {
    // SAFETY: the caller's promise.
    unsafe { call(entry, data, time_limit) }
}
