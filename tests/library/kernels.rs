//! Holds each kernel to the `; verdict:` comment after it. A better result fails too, so that the
//! comments, and the totals in docs/performance.md, stay true.
//!
//! Checks are counted in the function that was lowered, and not taken from the report.

use crate::support::{Case, files_in, x64};
use clif_prove::{Config, Optimizer, Report};
use clif_prove_support::checks::{checks, is_cold};
use cranelift_codegen::{Context, ir::Function};

fn lowered(kernel: &Case, config: Config, opt_level: &str) -> (Function, Report) {
    let mut ctx = Context::for_function(kernel.func.clone());
    let compiled = Optimizer::new(config).compile(&mut ctx, &*x64(opt_level), &kernel.hints);
    (ctx.func, compiled.unwrap().1)
}

/// `clean`, or how many checks are left.
fn checks_left(kernel: &Case) -> String {
    let (stock, _) = lowered(kernel, Config::default().only([]), "speed");
    assert!(checks(&stock).count() > 0, "{} needs no proof", stock.name);
    let left = |level| checks(&lowered(kernel, Config::default(), level).0).count();
    match (left("speed"), left("none")) {
        (0, 0) => "clean".to_owned(),
        (speed, none) if speed == none => format!("keeps {speed}"),
        (speed, none) => format!("keeps {speed} at speed and {none} at none"),
    }
}

/// The verdicts of the kernels under `path`, which must be those that are written beside them.
fn verdicts(path: &str, judge: impl Fn(&Case) -> String) -> Vec<String> {
    let (mut verdicts, mut wrong) = (Vec::new(), String::new());
    for kernel in files_in(&[path]).flatten() {
        let name = kernel.func.name.to_string();
        // Such a function only builds the arguments of a kernel.
        if name.starts_with("%call_") {
            continue;
        }
        let comments = kernel.comments.iter().map(|comment| comment.trim_end());
        let written = Vec::from_iter(comments.filter_map(|c| c.strip_prefix("; verdict: ")));
        let verdict = judge(&kernel);
        if written != [&verdict] {
            wrong += &format!("{name} has {written:?}, but earns `; verdict: {verdict}`\n");
        }
        verdicts.push(verdict);
    }
    assert!(wrong.is_empty(), "in tests/filetests/{path}:\n{wrong}");
    verdicts
}

/// How many are clean, and of how many.
fn score(verdicts: &[String]) -> (usize, usize) {
    let clean = verdicts.iter().filter(|&verdict| verdict == "clean");
    (clean.count(), verdicts.len())
}

#[test]
fn every_bounds_kernel_is_clean() {
    let verdicts = verdicts("kernels/bounds.clif", checks_left);
    assert_eq!(score(&verdicts), (42, 42));
}

#[test]
fn the_arithmetic_kernels_have_their_verdicts() {
    let verdicts = verdicts("kernels/arithmetic.clif", checks_left);
    assert_eq!(score(&verdicts), (20, 21));
}

#[test]
fn the_fresh_kernels_have_their_verdicts() {
    assert_eq!(score(&verdicts("fresh", checks_left)), (60, 60));
}

#[test]
fn the_versioning_kernels_have_their_verdicts() {
    let verdicts = verdicts("kernels/versioning.clif", |kernel| {
        let (func, _) = lowered(kernel, Config::default().version_loops(true), "speed");
        let hot = checks(&func).filter(|&inst| !is_cold(&func, inst)).count();
        format!(
            "{}; versioned, {hot} outside cold blocks",
            checks_left(kernel)
        )
    });
    assert_eq!(verdicts.len(), 6);
}

#[test]
fn the_width_kernels_have_their_verdicts() {
    let verdicts = verdicts("kernels/width.clif", |kernel| {
        let (func, report) = lowered(kernel, Config::default(), "speed");
        let (checks, paid) = (checks(&func).count(), report.paid_extensions());
        format!(
            "keeps {checks}; paid extensions, {} of {}",
            paid.after, paid.before
        )
    });
    assert_eq!(verdicts.len(), 10);
}
