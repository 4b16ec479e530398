//! A small array language with checked indexing and checked arithmetic. This compiles its programs
//! with and without clif-prove, shows which checks went, and runs both.
//!
//! `jit.rs` has the embedding, and `translate.rs` gives the one hint.

mod jit;
mod syntax;
#[cfg(test)]
mod tests;
mod translate;

use cranelift_codegen::ir::TrapCode;
use jit::{Compiled, Compiler};
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Arrays = Vec<Vec<i64>>;

const SORT: &str = include_str!("programs/sort.arr");
const SIEVE: &str = include_str!("programs/sieve.arr");
const PRODUCT: &str = include_str!("programs/product.arr");
const SEARCH: &str = include_str!("programs/search.arr");
const OFF_BY_ONE: &str = include_str!("programs/off_by_one.arr");

fn main() -> Result<()> {
    show(SORT, vec![scattered(2000)])?;
    show(SIEVE, vec![vec![0; 100_000]])?;
    show(PRODUCT, vec![scattered(10_000); 3])?;
    show(SEARCH, vec![(0..1000).collect(), scattered(10_000)])?;
    show(OFF_BY_ONE, vec![scattered(100_000)])
}

/// Numbers below 1,009, in no order.
fn scattered(length: i64) -> Vec<i64> {
    (0..length).map(|i| i * i * 31 % 1009).collect()
}

fn show(source: &str, input: Arrays) -> Result<()> {
    let program = syntax::parse(source)?;
    let stock = jit::compile(&program, Compiler::Stock)?;
    let proved = jit::compile(&program, Compiler::WithPass)?;

    println!("removed  kept");
    for (text, line) in source.lines().zip(1..) {
        let [removed, kept] = [true, false].map(|is_removed| {
            let remarks = proved.report.remarks().iter();
            let here = remarks.filter(|r| r.kind.traps() && r.srcloc.bits() == line);
            match here
                .filter(|r| r.outcome.is_removed() == is_removed)
                .count()
            {
                0 => String::new(),
                count => count.to_string(),
            }
        });
        println!("{removed:>7}{kept:>6} | {text}");
    }

    let (before, after) = (Run::best(&stock, &input), Run::best(&proved, &input));
    if (before.ending, &before.arrays) != (after.ending, &after.arrays) {
        return Err(format!("the pass changed what {} does", program.name).into());
    }
    let ending = match after.ending {
        Ok(result) => format!("returns {result}"),
        Err(code) => format!("traps with {code}"),
    };
    let checks = proved.report.checks();
    println!(
        "{}: removed {} of {} checks. It {ending} either way, in {:.1?} without the pass and \
         {:.1?} with it.\n",
        program.name, checks.removed, checks.found, before.time, after.time
    );
    Ok(())
}

struct Run {
    ending: std::result::Result<i64, TrapCode>,
    arrays: Arrays,
    time: Duration,
}

impl Run {
    /// The fastest of a few runs.
    fn best(code: &Compiled, input: &Arrays) -> Self {
        let runs = (0..25).map(|_| {
            let (mut arrays, start) = (input.clone(), Instant::now());
            let ending = code.run(&mut arrays);
            let time = start.elapsed();
            Self {
                ending,
                arrays,
                time,
            }
        });
        runs.min_by_key(|run| run.time).expect("there were runs")
    }
}
