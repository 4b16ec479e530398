//! `clif-prove run`: makes a file's calls without the pass and with it, and compares.

use crate::calls::{self, Call};
use crate::compare::Versions;
use crate::options::PassOptions;
use crate::panics;
use crate::source::Source;
use crate::suite::Log;
use anyhow::Result;
use clif_prove_jit::{host_isa, is_host};
use std::collections::HashSet;

/// Runs the file once for each `test run` line, with its options, or once if there is none.
pub fn file(source: &Source, options: &PassOptions, log: &mut Log) -> Result<()> {
    let tests = source.header.tests.iter().filter(|test| test.name == "run");
    let tests: Vec<_> = tests.collect();
    if tests.is_empty() {
        return with_options(source, options, log);
    }
    for test in tests {
        let options = options.over(&test.options);
        let options = options.map_err(|error| source.error(test.line, error))?;
        with_options(source, &options, log)?;
    }
    Ok(())
}

/// Makes every call once for each target that is the host's.
pub fn with_options(source: &Source, options: &PassOptions, log: &mut Log) -> Result<()> {
    let calls = calls_of(source)?;
    // The host's own features are used, so targets that differ only in features count once.
    let mut seen = HashSet::new();
    let targets = source.header.targets.iter().filter(|isa| is_host(&***isa));
    for target in targets.filter(|isa| seen.insert(isa.flags().to_string())) {
        let isa = host_isa(target.flags())?;
        source.verify(&*isa)?;
        if calls.is_empty() {
            continue;
        }
        let Some(versions) = Versions::compile(source, options, &isa, log)? else {
            continue;
        };
        for (index, line, call) in &calls {
            log.checked += 1;
            let verdict = match call {
                Call::Fixed(call, expectation) => versions.fixed(*index, &call.args, expectation),
                Call::Random(roles) => versions.random(*index, roles)?,
            };
            match verdict {
                Ok(None) => {}
                Ok(Some(remark)) => log.note(source, *line, remark),
                Err(failure) => {
                    let level = isa.flags().opt_level();
                    log.fail(source, *line, format!("{failure} (opt_level={level})"));
                }
            }
        }
    }
    if seen.is_empty() {
        log.for_other_host = true;
    }
    Ok(())
}

/// Every call in the file, with the index of its function and its line.
fn calls_of(source: &Source) -> Result<Vec<(usize, usize, Call)>> {
    let mut calls = Vec::new();
    for (index, unit) in source.units.iter().enumerate() {
        for comment in &unit.comments {
            let parse = || calls::parse(comment, &unit.func.signature);
            let call = panics::catch("cranelift-reader", parse).flatten();
            let blame = |error| format!("bad call of {}: {error}", unit.func.name);
            let call = call.map_err(|error| source.error(comment.line, blame(error)))?;
            calls.extend(call.map(|call| (index, comment.line, call)));
        }
    }
    Ok(calls)
}
