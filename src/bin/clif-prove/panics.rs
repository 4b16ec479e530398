//! Turns a panic into an error. Cranelift's reader and mid-end panic on some inputs.

use anyhow::{Result, anyhow};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static MESSAGE: Cell<String> = const { Cell::new(String::new()) };
}

/// Keeps a panic inside [`catch`] off standard error, unless a backtrace was asked for.
pub fn silence_caught() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        MESSAGE.set(info.to_string().replace('\n', " "));
        if !CATCHING.get() || std::env::var_os("CLIF_PROVE_BACKTRACE").is_some() {
            report(info);
        }
    }));
}

/// Runs `work`, which `who` does. What it changed must not be used after an error.
pub fn catch<T>(who: &str, work: impl FnOnce() -> T) -> Result<T> {
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    result.map_err(|_| anyhow!("{who} {}", MESSAGE.take()))
}
