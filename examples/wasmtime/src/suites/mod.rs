//! The tests that `check` runs. Each compares Wasmtime with the pass to stock Wasmtime.

mod ends;
mod generated;
mod hints;
mod programs;
mod spec;

use crate::engine::{self, Checks};
use crate::pass::Pass;
use clap::ValueEnum;
use clif_prove::Config;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};
use std::{fmt, path::PathBuf, thread};
use wasmtime::{Engine, Result, bail};
use wasmtime_wast::{Async, SpectestConfig, WastContext};

/// The modes that the command line has asked for; all of them if it has named none.
static ONLY_CHECKS: OnceLock<Vec<Checks>> = OnceLock::new();

#[derive(clap::Args)]
pub struct Options {
    /// Test only these modes, separated by commas
    #[arg(long, value_name = "MODES", value_delimiter = ',', global = true)]
    checks: Vec<Checks>,
    #[command(subcommand)]
    suite: Suite,
}

#[derive(clap::Subcommand)]
enum Suite {
    /// WASI programs print the same, and lose a third of their checks
    Programs {
        #[arg(required = true)]
        modules: Vec<PathBuf>,
    },
    /// Scripts aimed at the hints pass, and the audit finds false hints
    Hints {
        #[arg(required = true)]
        scripts: Vec<PathBuf>,
    },
    /// Each of the specification's tests ends as it does on stock Wasmtime
    Spec {
        /// Only the files whose names contain this
        filter: Option<String>,
    },
    /// Random accesses at the end of a memory behave as they do on stock Wasmtime
    Ends {
        /// The seed of the first module
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// How many modules
        #[arg(long, default_value_t = 100)]
        count: u64,
    },
    /// Modules from wasm-smith behave as they do on stock Wasmtime
    Smith {
        /// The seed of the first module
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// How many modules
        #[arg(long, default_value_t = 1000)]
        count: u64,
    },
}

impl Options {
    pub fn run(&self) -> Result<()> {
        engine::catch_failed_audits()?;
        ONLY_CHECKS.get_or_init(|| self.checks.clone());
        match &self.suite {
            Suite::Programs { modules } => programs::check(modules),
            Suite::Hints { scripts } => hints::check(scripts),
            Suite::Spec { filter } => spec::check(filter.as_deref().unwrap_or("")),
            Suite::Ends { seed, count } => ends::check(*seed..seed.saturating_add(*count)),
            Suite::Smith { seed, count } => generated::check(*seed..seed.saturating_add(*count)),
        }
    }
}

/// The settings of the pass that are tested.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Variant {
    Plain,
    Audited,
    Unhardened,
    /// Unhardened too, so that copies lose their guards.
    Versioned,
    VersionedAndAudited,
}

impl Variant {
    const ALL: [Self; 5] = [
        Self::Plain,
        Self::Audited,
        Self::Unhardened,
        Self::Versioned,
        Self::VersionedAndAudited,
    ];

    fn config(self) -> Config {
        Config::default()
            .audit(matches!(self, Self::Audited | Self::VersionedAndAudited))
            .harden(!matches!(self, Self::Unhardened | Self::Versioned))
            .effort(match self {
                Self::Versioned | Self::VersionedAndAudited => clif_prove::Effort::Thorough,
                _ => clif_prove::Effort::Default,
            })
    }

    fn pass(self) -> Arc<Pass> {
        Arc::new(Pass::new(Some(self.config())))
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Plain => "plain",
            Self::Audited => "audited",
            Self::Unhardened => "unhardened",
            Self::Versioned => "versioned",
            Self::VersionedAndAudited => "versioned and audited",
        })
    }
}

/// An engine that compiles on the calling thread, and verifies what the pass gives.
fn test_engine(mut config: wasmtime::Config, pass: Option<&Arc<Pass>>) -> Result<Engine> {
    config
        .parallel_compilation(false)
        .cranelift_debug_verifier(pass.is_some());
    engine::new(&config, pass)
}

/// Does `work` for every mode at once, and gives the results in the order of the modes.
fn in_each_mode<T: Send>(work: impl Fn(Checks) -> Result<T> + Sync) -> Result<Vec<(Checks, T)>> {
    let only = ONLY_CHECKS.get().filter(|only| !only.is_empty());
    let modes = only.map_or(Checks::value_variants(), Vec::as_slice);
    thread::scope(|scope| {
        let work = &work;
        let spawn = |&checks| scope.spawn(move || Ok((checks, work(checks)?)));
        let threads: Vec<_> = modes.iter().map(spawn).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}

/// Turns a panic into an error, to which the caller can add the input that caused it.
fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| bail!("panicked"))
}

/// Runs a `.wast` script up to its first failed directive.
fn run_script(engine: &Engine, name: &str, script: &[u8]) -> Result<()> {
    let mut context = WastContext::new(engine, Async::No, |_| {});
    // These are the words in which an invalid module is refused. A trap's are still compared.
    context.ignore_error_messages(true).generate_dwarf(false);
    context.register_spectest(&SpectestConfig {
        use_shared_memory: engine.get_wasm_features().threads(),
        suppress_prints: true,
    })?;
    catch_panic(|| context.run_wast(name, script))
}
