//! Engines, with or without the pass, for each way of checking an access.

use crate::pass::Pass;
use clap::ValueEnum;
use std::{fmt, sync::Arc};
use wasmtime::{Config, Engine, Result, WasmFeatures, ensure};
use wasmtime_cranelift::hook::NEXT_HOOK;

/// The proposals that a module may use.
pub const FEATURES: WasmFeatures = WasmFeatures::WASM3
    .union(WasmFeatures::THREADS)
    .union(WasmFeatures::CUSTOM_PAGE_SIZES)
    .union(WasmFeatures::WIDE_ARITHMETIC);

/// How Wasmtime keeps an access within its memory or table.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Checks {
    /// Wasmtime's default: guard pages, and no check on a 32-bit memory
    Guard,
    /// No guard pages: a comparison and a trap
    Trap,
    /// No guard pages: a comparison and a Spectre guard
    Spectre,
    /// No guard pages and no signals: a comparison and a branch to the runtime
    Branch,
    /// A guard region but no reservation, as a 64-bit memory has: a Spectre guard on the index alone
    Region,
}

impl Checks {
    pub fn config(self) -> Config {
        let mut config = Config::new();
        config.wasm_features(FEATURES, true).shared_memory(true);
        if self != Self::Guard {
            config.memory_reservation(0);
        }
        if !matches!(self, Self::Guard | Self::Region) {
            config.memory_guard_size(0);
        }
        if self == Self::Branch {
            config.signals_based_traps(false);
        }
        if self == Self::Trap {
            // SAFETY: without these, an access is checked by a trap instead. Only speculative
            // execution can tell.
            unsafe {
                config.cranelift_flag_set("enable_heap_access_spectre_mitigation", "false");
                config.cranelift_flag_set("enable_table_access_spectre_mitigation", "false");
            }
        }
        config
    }
}

impl fmt::Display for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Lets a failed audit be reported even under [`Checks::Branch`]. It is a trap instruction, which
/// only Wasmtime's signal handlers can catch; the first engine that uses signals installs them for
/// the whole process.
pub fn catch_failed_audits() -> Result<()> {
    Engine::new(&Checks::Guard.config()).map(drop)
}

/// An engine that compiles through `pass`; without one, stock Wasmtime.
pub fn new(config: &Config, pass: Option<&Arc<Pass>>) -> Result<Engine> {
    NEXT_HOOK.set(pass.cloned().map(Pass::hook));
    let engine = Engine::new(config);
    let was_taken = NEXT_HOOK.take().is_none();
    let engine = engine?;
    ensure!(was_taken, "the engine did not take the hook");
    Ok(engine)
}
