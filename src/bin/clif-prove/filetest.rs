//! `clif-prove test`: does what the `test` lines of a file ask for.

use crate::options::PassOptions;
use crate::source::{Source, Unit};
use crate::suite::Log;
use crate::{explain, opt, panics, pipeline, run};
use anyhow::{Result, anyhow, bail};
use clif_prove::{Optimizer, lowering_isa};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, verify_function};
use filecheck::{Checker, CheckerBuilder, NO_VARIABLES};

const DIRECTIVES: [&str; 6] = ["check", "sameln", "nextln", "unordered", "not", "regex"];

/// A test whose result is text for filecheck.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Optimized,
    Explanation,
    Assembly,
}

impl Output {
    fn of_test(name: &str) -> Option<Self> {
        match name {
            "optimize" | "prove" | "clif-prove" => Some(Self::Optimized),
            "explain" => Some(Self::Explanation),
            "compile" => Some(Self::Assembly),
            _ => None,
        }
    }
}

pub fn file(source: &Source, options: &PassOptions, log: &mut Log) -> Result<()> {
    for test in &source.header.tests {
        let options = || (options.over(&test.options)).map_err(|e| source.error(test.line, e));
        let is_precise = test.options.iter().any(|option| option == "precise-output");
        match (&*test.name, Output::of_test(&test.name)) {
            (_, Some(output)) if !is_precise => check_text(source, output, &options()?, log)?,
            ("run", _) => {
                run::with_options(source, &options()?, log)?;
                if log.for_other_host {
                    log.note(source, test.line, "skipped `test run`: not for this host");
                }
            }
            ("verifier", _) => check_verifier(source, log),
            _ => {
                let message = format!("skipped `{}`: unknown test", source.code(test.line));
                log.note(source, test.line, message);
            }
        }
    }
    Ok(())
}

fn check_text(source: &Source, output: Output, options: &PassOptions, log: &mut Log) -> Result<()> {
    // Directives that are meant for another test's text cannot also match machine code.
    let mut outputs = source
        .header
        .tests
        .iter()
        .filter_map(|t| Output::of_test(&t.name));
    let has_directives = output != Output::Assembly || outputs.all(|other| other == output);
    for isa in &source.header.targets {
        source.verify(&**isa)?;
        for unit in &source.units {
            let checker = checker(source, unit)?;
            let is_checked = has_directives && !checker.is_empty();
            log.checked += usize::from(is_checked || output == Output::Assembly);
            let verdict = text(source, unit, output, options, &**isa, log).and_then(|text| {
                if is_checked && !checker.check(&text, NO_VARIABLES)? {
                    bail!(
                        "filecheck failed:\n{}",
                        checker.explain(&text, NO_VARIABLES)?.1
                    );
                }
                Ok(())
            });
            if let Err(error) = verdict {
                let (name, level) = (&unit.func.name, isa.flags().opt_level());
                let context = format!("{name} on {} at opt_level={level}", isa.name());
                log.fail(source, unit.line, error.context(context));
            }
        }
    }
    Ok(())
}

fn checker(source: &Source, unit: &Unit) -> Result<Checker> {
    let mut builder = CheckerBuilder::new();
    for comment in source.preamble.iter().chain(&unit.comments) {
        let added = panics::catch("filecheck", || builder.directive(&comment.text));
        let added = added.and_then(|result| Ok(result?));
        let refuse = |cause| source.error(comment.line, format!("bad directive: {cause}"));
        if added.map_err(refuse)? {
            continue;
        }
        // Filecheck passes over `Check: x` and `check:x`, and the test would then hold less.
        let has_pattern = |name: &&str| comment.after(name).is_some_and(|rest| !rest.is_empty());
        if let Some(name) = DIRECTIVES.into_iter().find(has_pattern) {
            return Err(refuse(anyhow!(
                "write `{name}:` in lower case, and then a space"
            )));
        }
    }
    Ok(builder.finish())
}

fn text(
    source: &Source,
    unit: &Unit,
    output: Output,
    options: &PassOptions,
    isa: &dyn TargetIsa,
    log: &mut Log,
) -> Result<String> {
    if output == Output::Explanation {
        let explained = explain::function(source, unit, &options.config(), isa, &mut log.report)?;
        return Ok(anstream::adapter::strip_str(&explained.to_string()).to_string());
    }
    let mut optimizer = Optimizer::new(options.config());
    let (func, report) = pipeline::optimize(&mut optimizer, &unit.func, &unit.hints, isa)?;
    log.report += report;
    if output == Output::Optimized {
        return Ok(opt::text_of(&func));
    }
    let mut ctx = Context::for_function(func);
    ctx.set_disasm(true);
    let isa = lowering_isa(isa)?;
    panics::catch("Cranelift", || {
        match ctx.compile(&*isa, &mut Default::default()) {
            Ok(code) => Ok(code.vcode.clone().unwrap_or_default()),
            Err(error) => Err(anyhow!(error.inner)),
        }
    })?
}

/// Each `error: TEXT` comment must match an error on what it follows, and no error may be left.
fn check_verifier(source: &Source, log: &mut Log) {
    for isa in &source.header.targets {
        for unit in &source.units {
            log.checked += 1;
            let verify = || verify_function(&unit.func, &**isa);
            let mut errors = match panics::catch("the verifier", verify) {
                Ok(verdict) => verdict.err().unwrap_or_default().0,
                Err(error) => {
                    log.fail(source, unit.line, error);
                    continue;
                }
            };
            for comment in &unit.comments {
                let Some(wanted) = comment.after("error").map(str::trim) else {
                    continue;
                };
                let found = errors.iter().position(|error| {
                    error.location == comment.entity && error.message.contains(wanted)
                });
                match found {
                    Some(index) => drop(errors.remove(index)),
                    None => log.fail(source, comment.line, format!("no error says `{wanted}`")),
                }
            }
            for error in errors {
                log.fail(source, unit.line_of(error.location), error.message);
            }
        }
    }
}
