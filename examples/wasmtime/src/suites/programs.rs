//! Real programs: their output, their dumps, and the checks that they lose.

use super::{Variant, in_each_mode, test_engine};
use crate::{dump::Files, engine::Checks, pass::Pass, run};
use clif_prove::{Hints, Optimizer};
use clif_prove_support::checks::checks;
use cranelift_codegen::ir::Function;
use cranelift_reader::{ParseOptions, parse_functions, parse_test};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wasmtime::error::Context;
use wasmtime::{Module, Result, ensure};
use wasmtime_wasi::{WasiCtxBuilder, p2::pipe::MemoryOutputPipe};

/// The checks after Cranelift's mid-end, counted in the text and not taken from a report.
struct Census {
    stock: usize,
    left: usize,
    left_unhardened: usize,
}

impl Census {
    fn share_removed(&self, left: usize) -> f64 {
        1.0 - left as f64 / self.stock.max(1) as f64
    }
}

pub fn check(modules: &[PathBuf]) -> Result<()> {
    println!("program  checks     stock      left  removed  unhardened");
    let mut shares = Vec::new();
    for path in modules {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let modes = in_each_mode(|checks| {
            compare(path, checks).with_context(|| format!("{name}, --checks {checks}"))
        })?;
        for (checks, (census, output)) in &modes {
            ensure!(*output == modes[0].1.1, "{name} differs between modes");
            let Census { stock, left, .. } = *census;
            let share = census.share_removed(left);
            println!(
                "{name:<9}{checks:<8}{stock:>8}{left:>10}{:>8.1}%{:>11.1}%",
                100.0 * share,
                100.0 * census.share_removed(census.left_unhardened),
            );
            if *checks == Checks::Trap {
                shares.push(share);
            }
        }
    }
    println!("same output everywhere");
    if shares.is_empty() {
        return Ok(());
    }
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    println!("--checks trap: {:.1}% removed on average", 100.0 * mean);
    ensure!(mean >= 1.0 / 3.0, "less than a third were removed");
    Ok(())
}

/// Runs the program on stock Wasmtime and with each variant of the pass; gives their one output.
fn compare(path: &Path, checks: Checks) -> Result<(Census, String)> {
    let compile_and_run = |config| -> Result<(Files, String)> {
        let pass = Arc::new(Pass::new(config).dumping());
        let module = Module::from_file(&test_engine(checks.config(), Some(&pass))?, path)?;
        let files = pass.dump().context("no dump")?.files(&module);
        Ok((files, output(&module)?))
    };
    let (stock, expected) = compile_and_run(None).context("stock")?;
    let with_pass = |variant: Variant| -> Result<usize> {
        let (files, output) = compile_and_run(Some(variant.config())).context(variant)?;
        ensure!(output == expected, "{variant}:\n{output}stock:\n{expected}");
        ensure!(files.before == stock.before, "before.clif varies");
        Ok(parse_functions(&files.after)?.iter().map(count).sum())
    };
    let census = Census {
        stock: parse_functions(&stock.after)?.iter().map(count).sum(),
        left: with_pass(Variant::Plain)?,
        left_unhardened: with_pass(Variant::Unhardened)?,
    };
    with_pass(Variant::Audited)?;
    // These take long, and the other suites run them in every mode.
    if checks == Checks::Trap {
        with_pass(Variant::Versioned)?;
        with_pass(Variant::VersionedAndAudited)?;
    }
    let (left, replayed) = (census.left, replay(&stock.before)?);
    ensure!(
        replayed == left,
        "{left} checks are left, but {replayed} when before.clif is replayed"
    );
    Ok((census, expected))
}

fn output(module: &Module) -> Result<String> {
    let stdout = MemoryOutputPipe::new(1 << 20);
    let mut wasi = WasiCtxBuilder::new();
    wasi.arg("program").stdout(stdout.clone()).inherit_stderr();
    let status = run::execute(module, wasi, run::UnknownImports::Refused)??;
    ensure!(status == 0, "exit status {status}");
    let output = String::from_utf8(stdout.contents().into())?;
    ensure!(!output.is_empty(), "no output");
    Ok(output)
}

/// Compiles a dump with nothing but its own header and hints, and counts the checks left.
fn replay(before: &str) -> Result<usize> {
    let file = parse_test(before, ParseOptions::default())?;
    let isa = file.isa_spec.unique_isa().context("no target")?;
    let mut optimizer = Optimizer::default();
    let mut left = 0;
    for (func, details) in file.functions {
        let mut hints = Hints::new();
        for comment in &details.comments {
            hints.add_comment(comment.text, &func)?;
        }
        let mut ctx = cranelift_codegen::Context::for_function(func);
        // As the hook does: `optimize` may add traps that guard stores, and they are no checks.
        optimizer.compile(&mut ctx, isa, &hints)?;
        left += count(&ctx.func);
    }
    Ok(left)
}

fn count(func: &Function) -> usize {
    checks(func).count()
}
