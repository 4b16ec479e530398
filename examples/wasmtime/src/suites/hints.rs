//! Scripts aimed at the hints, and proof that the audit would notice a false one.

use super::{Variant, in_each_mode, run_script, test_engine};
use crate::engine::Checks;
use crate::hints;
use crate::pass::{Pass, is_failed_assertion};
use clif_prove::{AuditFailure, Hints};
use cranelift_codegen::MachTrap;
use cranelift_codegen::ir::{Function, TrapCode};
use std::{fs, path::PathBuf, sync::Arc};
use wasmtime::error::Context;
use wasmtime::{Inlining, Instance, Module, Result, Store, Trap, ensure};
use wasmtime_cranelift::{hook::Layout, mach_trap_to_trap};
use wasmtime_environ::{CompiledTrap, Tunables};

pub fn check(scripts: &[PathBuf]) -> Result<()> {
    for (checks, tally) in in_each_mode(|checks| run_all(checks, scripts))? {
        let (count, removed, found) = (scripts.len(), tally.removed, tally.found);
        println!("{checks:<8}{count} scripts pass; {removed} of {found} checks removed");
    }
    audit_codes_are_not_wasm_traps()?;
    audit_finds_a_false_hint()?;
    println!("a false hint fails the audit, and not as a Wasm trap");
    Ok(())
}

fn run_all(checks: Checks, scripts: &[PathBuf]) -> Result<clif_prove::Tally> {
    let passes = Variant::ALL.map(Variant::pass);
    for inlining in [Inlining::No, Inlining::Yes] {
        let mut config = checks.config();
        config.compiler_inlining(inlining);
        let mut engines = vec![("stock".to_owned(), test_engine(config.clone(), None)?)];
        for (variant, pass) in Variant::ALL.iter().zip(&passes) {
            engines.push((
                variant.to_string(),
                test_engine(config.clone(), Some(pass))?,
            ));
        }
        for path in scripts {
            let name = path.display().to_string();
            let script = fs::read(path).with_context(|| name.clone())?;
            for (variant, engine) in &engines {
                run_script(engine, &name, &script).with_context(|| {
                    format!("--checks {checks}, {variant}, inlining {inlining:?}")
                })?;
            }
        }
    }
    Ok(passes[Variant::Plain as usize].report().checks())
}

fn audit_codes_are_not_wasm_traps() -> Result<()> {
    for code in (0..=u8::MAX).filter_map(TrapCode::user) {
        if let Some(failure) = AuditFailure::from_trap_code(code) {
            let trap = mach_trap_to_trap(&MachTrap { offset: 0, code }, &Tunables::default_host());
            ensure!(
                trap.is_some_and(|trap| trap.trap_code == CompiledTrap::InternalAssert),
                "Wasmtime has a meaning of its own for {code}, the code of {failure:?}"
            );
        }
    }
    Ok(())
}

/// The access is out of bounds, so a Wasm trap is what a test would expect here.
fn audit_finds_a_false_hint() -> Result<()> {
    const MODULE: &str = r#"(module (memory 1)
        (func (export "load") (param i32) (result i32) (i32.load (local.get 0))))"#;

    fn one_page_too_many(func: &Function, layout: &Layout) -> Hints {
        let mut layout = layout.clone();
        for memory in &mut layout.memories {
            memory.ty.limits.min += 1;
        }
        hints::for_function(func, &layout)
    }

    for checks in [Checks::Trap, Checks::Spectre, Checks::Branch] {
        let pass = Pass::new(Some(Variant::Audited.config())).with_hints(one_page_too_many);
        let engine = test_engine(checks.config(), Some(&Arc::new(pass)))?;
        let mut store = Store::new(&engine, ());
        let instance = Instance::new(&mut store, &Module::new(&engine, MODULE)?, &[])?;
        let load = instance.get_typed_func::<u32, u32>(&mut store, "load")?;
        let result = load.call(&mut store, 65536);
        ensure!(
            matches!(&result, Err(error) if is_failed_assertion(error) && !error.is::<Trap>()),
            "--checks {checks}: the audit missed a false hint; the call gave {result:?}"
        );
    }
    Ok(())
}
