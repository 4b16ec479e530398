//! The pass in Wasmer's compiler. `cargo` links this file into it, and `hook.patch` calls it.
//!
//! Wasmer's tests make their own engines, so the settings come from the environment:
//!
//! | Variable | Effect |
//! |---|---|
//! | `WASMER_GUARD` | makes memories dynamic, with a guard region of this many bytes |
//! | `WASMER_PROVE` | an effort, or `off` for stock Wasmer |
//! | `WASMER_HINTS` | `none`, `safe` (the default) or `never-reset`: see [`Trust`] |
//! | `WASMER_AUDIT` | if set, a false hint or fact aborts the process |
//! | `WASMER_FUNCTIONS` | a folder for the input and the counts of each function |

use crate::func_environ::FuncEnvironment;
use crate::hints::{self, Trust};
use clif_prove::{AuditFailure, CheckKind, Config, Optimizer, Report};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{AliasRegionData, Function, GlobalValue, GlobalValueData, TrapCode};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{cell::RefCell, env, fs, path::Path, path::PathBuf, sync::LazyLock};
use wasmer_types::{CompileError, MemoryType};

struct Settings {
    /// `None` is Cranelift alone.
    config: Option<Config>,
    trust: Trust,
    functions: Option<PathBuf>,
}

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let mode = env::var("WASMER_PROVE").unwrap_or_else(|_| "default".into());
    let config = (mode != "off").then(|| {
        let effort = mode.parse().expect("WASMER_PROVE names an effort");
        let audit = env::var_os("WASMER_AUDIT").is_some();
        Config::default().effort(effort).audit(audit)
    });
    let trust = match env::var("WASMER_HINTS").as_deref() {
        _ if config.is_none() => Trust::Nothing,
        Ok("none") => Trust::Nothing,
        Ok("safe") | Err(_) => Trust::Wasmer,
        Ok("never-reset") => Trust::NeverReset,
        Ok(other) => panic!("WASMER_HINTS cannot be {other}"),
    };
    Settings {
        config,
        trust,
        functions: env::var_os("WASMER_FUNCTIONS").map(PathBuf::from),
    }
});

thread_local! {
    static OPTIMIZER: RefCell<Option<Optimizer>> =
        RefCell::new(SETTINGS.config.clone().map(Optimizer::new));
}

/// What the functions of one module share.
pub struct Hook {
    lowering: OwnedTargetIsa,
}

impl Hook {
    pub fn new(isa: &dyn TargetIsa) -> Result<Self, CompileError> {
        let lowering = clif_prove::lowering_isa(isa).map_err(codegen_error)?;
        Ok(Self { lowering })
    }

    /// Optimizes one function, and gives the ISA with which to compile it.
    pub fn optimize<'a>(
        &'a self,
        context: &mut Context,
        environment: &FuncEnvironment,
        isa: &'a dyn TargetIsa,
    ) -> Result<&'a dyn TargetIsa, CompileError> {
        OPTIMIZER.with_borrow_mut(|optimizer| {
            let Some(optimizer) = optimizer else {
                return Ok(isa);
            };
            let func = &context.func;
            let hints = hints::for_function(func, &environment.lengths, SETTINGS.trust);
            let record = SETTINGS.functions.as_ref().map(|folder| {
                let (level, target) = (isa.flags().opt_level(), isa.triple().architecture);
                let text = format!("set opt_level={level}\ntarget {target}\n\n{func}{hints}");
                (folder, text)
            });
            let report = optimizer
                .optimize(context, isa, &hints)
                .map_err(codegen_error)?;
            if let Some((folder, before)) = record {
                keep(folder, before, &report);
            }
            Ok(&*self.lowering)
        })
    }
}

/// Gives the loads of a memory's base and length an alias region and `can_move`, which Wasmer does not.
///
/// Without a region, each store to the memory might change them. In truth they lie outside it, only
/// the runtime writes them, and compiled code reaches that by a call. They can be read as long as the
/// instance lives, so a loop may load them early. Another thread may write those of a shared memory
/// at any time, so they stay as they are.
pub fn mark_loads(func: &mut Function, loads: [GlobalValue; 2], memory: &MemoryType) {
    if SETTINGS.trust == Trust::Nothing || memory.shared {
        return;
    }
    // Wasmer's own regions are 0 and 1.
    let region = func.dfg.alias_regions.insert(AliasRegionData {
        user_id: 2,
        description: "definition".into(),
    });
    let func = &mut func.stencil;
    for load in loads {
        if let GlobalValueData::Load { flags, .. } = &mut func.global_values[load] {
            let mut data = func.dfg.mem_flags[*flags].with_can_move();
            data.set_alias_region(Some(region));
            let inserted = func.dfg.mem_flags.insert(data);
            *flags = inserted.expect("Wasmer uses few different flags");
        }
    }
}

/// The end of the compiler's deterministic id, which keys cached code.
pub fn fingerprint() -> String {
    match &SETTINGS.config {
        Some(config) => {
            // The id becomes part of a file name.
            let key = hash((config.fingerprint(), SETTINGS.trust));
            format!("-prove{key:016x}")
        }
        None => String::new(),
    }
}

pub fn is_audit(code: TrapCode) -> bool {
    AuditFailure::from_trap_code(code).is_some()
}

/// Files are named by their contents, so a function that many tests compile counts once.
fn keep(folder: &Path, before: String, report: &Report) {
    let name = hash(&before);
    let checks = CheckKind::ALL.iter().filter(|kind| kind.is_check());
    let counts = checks.map(|&kind| {
        let tally = report.tally(kind);
        format!("{kind} {} {}\n", tally.found, tally.removed)
    });
    for (extension, text) in [("clif", before), ("counts", counts.collect())] {
        let path = folder.join(format!("{name:016x}.{extension}"));
        fs::write(path, text).expect("the folder of functions can be written");
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

fn codegen_error(error: clif_prove::Error) -> CompileError {
    CompileError::Codegen(format!("{error:?}"))
}
