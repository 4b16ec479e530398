//! The hook that compiles each Wasm function, on any of Wasmtime's threads.

use crate::{dump::Dump, hints, meter::Meter};
use clif_prove::{Config, Error, Hints, Optimizer, Report};
use clif_prove_support::unchecked;
use cranelift_codegen::{CompiledCode, Context, ir::Function, isa::TargetIsa};
use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use wasmtime_cranelift::hook::{Hook, Layout};
use wasmtime_environ::CompileError;

/// How an engine compiles its Wasm functions, and what came of it.
pub struct Pass {
    /// `None` is Cranelift alone, for a dump to compare with.
    config: Option<Config>,
    hints: fn(&Function, &Layout) -> Hints,
    report: Mutex<Report>,
    dump: Option<Dump>,
    meter: Option<Meter>,
    deletes_checks: bool,
}

impl Pass {
    pub fn new(config: Option<Config>) -> Self {
        Self {
            config,
            hints: hints::for_function,
            report: Mutex::default(),
            dump: None,
            meter: None,
            deletes_checks: false,
        }
    }

    /// Keeps every function, as it came and as it went.
    pub fn dumping(mut self) -> Self {
        self.dump = Some(Dump::default());
        self
    }

    /// Makes the code count its checks.
    pub fn metering(mut self) -> Self {
        self.meter = Some(Meter::default());
        self
    }

    /// Deletes every check instead, to show the most that removing them could gain.
    pub fn deleting_checks(mut self) -> Self {
        (self.config, self.deletes_checks) = (None, true);
        self
    }

    /// Takes its hints from elsewhere: none at all, or false ones for the audit to find.
    pub fn with_hints(mut self, hints: fn(&Function, &Layout) -> Hints) -> Self {
        self.hints = hints;
        self
    }

    /// The sum over all functions so far.
    pub fn report(&self) -> Report {
        self.report.lock().unwrap().clone()
    }

    pub fn dump(&self) -> Option<&Dump> {
        self.dump.as_ref()
    }

    pub fn meter(&self) -> Option<&Meter> {
        self.meter.as_ref()
    }

    pub fn hook(self: Arc<Self>) -> Hook {
        Arc::new(move |ctx, isa, layout| {
            let hints = (self.hints)(&ctx.func, layout);
            if let Some(dump) = &self.dump {
                dump.before(&ctx.func, isa, &hints);
            }
            let code = self.compile(ctx, isa, &hints).map_err(|error| {
                CompileError::Codegen(format!("in {}: {error} ({error:?})", ctx.func.name))
            })?;
            if let Some(dump) = &self.dump {
                dump.after(&ctx.func);
            }
            Ok(code)
        })
    }

    fn compile(
        &self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<CompiledCode, Error> {
        if self.deletes_checks {
            unchecked::delete_checks(ctx, isa)?;
        }
        if let Some(meter) = &self.meter {
            match &self.config {
                Some(config) => {
                    let report = with_optimizer(config, |each| each.optimize(ctx, isa, hints))?;
                    *self.report.lock().unwrap() += report;
                }
                None => ctx.optimize(isa, &mut Default::default())?,
            }
            return Ok(meter.lower(ctx, isa)?);
        }
        let Some(config) = &self.config else {
            let compiled = ctx.compile(isa, &mut Default::default());
            return Ok(compiled.map_err(|error| error.inner)?.clone());
        };
        let (code, report) = with_optimizer(config, |each| each.compile(ctx, isa, hints))?;
        *self.report.lock().unwrap() += report;
        Ok(code)
    }
}

/// Lends this thread's optimizer, whose buffers last from function to function. Engines with
/// different settings share their threads.
fn with_optimizer<T>(config: &Config, work: impl FnOnce(&mut Optimizer) -> T) -> T {
    thread_local! {
        static CURRENT: RefCell<(Config, Optimizer)> = RefCell::default();
    }
    CURRENT.with_borrow_mut(|current| {
        if current.0 != *config {
            *current = (config.clone(), Optimizer::new(config.clone()));
        }
        work(&mut current.1)
    })
}

/// Whether an audited function trapped because a hint or a fact was false.
///
/// The patch makes each trap code that Wasmtime does not know an internal assertion. That is an
/// error of another type than [`wasmtime::Trap`], so it never passes for a Wasm trap.
pub fn is_failed_assertion(error: &wasmtime::Error) -> bool {
    let bug = error.downcast_ref::<wasmtime::WasmtimeBug>();
    bug.is_some_and(|bug| bug.to_string().contains("internal assert triggered"))
}
