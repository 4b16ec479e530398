//! A JIT for a small language with heap objects, null checks, bounds checks and checked arithmetic. This compiles
//! its programs with and without clif-prove, shows which checks went, and runs both.
//!
//! | To copy | See |
//! |---|---|
//! | the wrapper round the module | `jit.rs` |
//! | alias regions, and the hints that all functions share | `layout.rs` |
//! | checks as deopt exits, and the hint on a new array | `emit.rs` |

mod emit;
mod jit;
mod layout;
mod runtime;
mod syntax;
#[cfg(test)]
mod tests;
mod translate;

use clif_prove::{Config, Report};
use jit::{Compiled, Outcome};
use runtime::Object::{self, Array, List, Rows};
use std::time::Duration;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SORT: &str = include_str!("programs/sort.arr");
const SIEVE: &str = include_str!("programs/sieve.arr");
const PRODUCT: &str = include_str!("programs/product.arr");
const SEARCH: &str = include_str!("programs/search.arr");
const HISTOGRAM: &str = include_str!("programs/histogram.arr");
const DISTINCT: &str = include_str!("programs/distinct.arr");
const OFF_BY_ONE: &str = include_str!("programs/off_by_one.arr");

fn main() -> Result<()> {
    println!(
        "The checks of each line. `once` counts those that stay only on the first trip of a loop.\n"
    );
    show(SORT, &[Array(scattered(2000))])?;
    show(SIEVE, &[Array(vec![0; 100_000])])?;
    show(PRODUCT, &vec![Array(scattered(10_000)); 3])?;
    show(
        SEARCH,
        &[Array((0..1000).collect()), Array(scattered(10_000))],
    )?;
    show(HISTOGRAM, &[Rows(vec![Array(scattered(500)); 200])])?;
    show(DISTINCT, &[Array(scattered(2000)), List(Vec::new())])?;
    show(OFF_BY_ONE, &[Array(scattered(100_000))])
}

/// Numbers below 1,009, in no order.
fn scattered(length: i64) -> Vec<i64> {
    (0..length).map(|i| i * i * 31 % 1009).collect()
}

/// What has become of a check.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Removed,
    /// Peeling has copied it for the first trip of its loop, and the copy stays.
    Once,
    Kept,
}

/// The line and the fate of each check, and of each copy that stays.
fn fates(report: &Report) -> impl Iterator<Item = (u32, Fate)> {
    let checks = report
        .remarks()
        .iter()
        .filter(|remark| remark.kind.is_check());
    checks.filter_map(|remark| {
        let fate = match (remark.outcome.is_removed(), remark.first_trip_of) {
            (true, None) => Fate::Removed,
            (true, Some(_)) => return None,
            (false, Some(_)) => Fate::Once,
            (false, None) => Fate::Kept,
        };
        Some((remark.srcloc.bits(), fate))
    })
}

fn show(source: &str, input: &[Object]) -> Result<()> {
    let program = syntax::parse(source)?;
    let stock = jit::compile_stock(&program)?;
    let (proved, report) = jit::compile(&program, Config::default().remarks(true).remedies(false))?;

    println!("removed  kept  once");
    for (text, line) in source.lines().zip(1..) {
        let [removed, kept, once] =
            [Fate::Removed, Fate::Kept, Fate::Once].map(|fate| {
                match fates(&report).filter(|&each| each == (line, fate)).count() {
                    0 => String::new(),
                    count => count.to_string(),
                }
            });
        println!("{removed:>7}{kept:>6}{once:>6} | {text}");
    }

    let ((expected, before), (outcome, after)) = (fastest(&stock, input), fastest(&proved, input));
    if outcome != expected {
        return Err(format!("the pass changed what {} does", program.name).into());
    }
    let ending = match outcome.ending {
        Ok(result) => format!("returns {result}"),
        Err(deopt) => format!("deoptimizes on line {} ({:?})", deopt.line, deopt.reason),
    };
    println!(
        "{} {ending} either way, in {before:.1?} without the pass and {after:.1?} with it.\n",
        program.name
    );
    Ok(())
}

fn fastest(code: &Compiled, input: &[Object]) -> (Outcome, Duration) {
    let runs = (0..25).map(|_| code.run(input));
    runs.min_by_key(|&(_, time)| time).expect("there were runs")
}
