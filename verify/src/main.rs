//! Proves with Z3 that no trap of an audit can fire, for all inputs. docs/tool.md is the manual.
//!
//! It shares no code with clif-prove: it runs the tool, and reads the text that comes out.
//!
//! | Stage | Modules |
//! |---|---|
//! | Text to functions | `input`, `hints` |
//! | Functions to obligations | `conditions`, with `flow`, `memory` and `meaning`, giving `term` and `path`; or `speculation` |
//! | Obligations to verdicts | `prove`, with `solver`, `slice` and `smt` |
//! | Output | `report` |

#![forbid(unsafe_code)]

mod conditions;
mod flow;
mod hints;
mod input;
mod meaning;
mod memory;
mod path;
mod prove;
mod report;
mod slice;
mod smt;
mod solver;
mod speculation;
mod term;

use anyhow::{Result, ensure};
use clap::{Args, Parser};
use rayon::prelude::*;
use report::{Tally, Totals};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{collections::HashMap, sync::mpsc, thread};

/// Optimizes each file with the audit on, and proves each removal for all inputs.
///
/// Exit 0: all are proved. 1: one is not, or a claim is refuted. 2: bad input.
#[derive(Parser)]
#[command(name = "verify/run", bin_name = "verify/run")]
struct Cli {
    /// CLIF files, or folders of them
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Do not optimize: prove that no trap with a code from user241 to user245 can fire
    #[arg(long, conflicts_with = "OptFlags")]
    claims: bool,
    /// Prove instead that no mispredicted branch takes an access out of the memory that a hint names
    #[arg(long, conflicts_with_all = ["all_lemmas", "audit"])]
    speculation: bool,
    /// Also try the lemmas that no removal needs
    #[arg(long)]
    all_lemmas: bool,
    /// Allow Z3 N steps for each query
    #[arg(long, value_name = "N", default_value_t = 2_000_000)]
    steps: u32,
    /// The clif-prove to run [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    tool: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Passed to `clif-prove opt`")]
    opt: OptFlags,
}

#[derive(Args)]
struct OptFlags {
    #[arg(long, value_name = "NAME[=VALUE]")]
    set: Vec<String>,
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[arg(long, value_name = "LIST")]
    passes: Option<String>,
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    #[arg(long, value_name = "N")]
    fuel: Option<String>,
    #[arg(long, value_name = "N")]
    rewrite_limit: Option<String>,
    #[arg(long)]
    no_harden: bool,
    #[arg(long)]
    version_loops: bool,
    /// Always on
    #[arg(long)]
    audit: bool,
    /// Has no effect
    #[arg(long)]
    stats: bool,
}

impl OptFlags {
    fn words(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.set.iter().map(|value| format!("--set={value}")));
        for (name, value) in [
            ("target", &self.target),
            ("passes", &self.passes),
            ("effort", &self.effort),
            ("fuel", &self.fuel),
            ("rewrite-limit", &self.rewrite_limit),
        ] {
            words.extend(value.iter().map(|value| format!("--{name}={value}")));
        }
        words.extend(self.no_harden.then(|| "--no-harden".to_owned()));
        words.extend(self.version_loops.then(|| "--version-loops".to_owned()));
        words
    }
}

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Says whether all that was asked for is proved.
fn run(cli: &Cli) -> Result<bool> {
    let tool = match &cli.tool {
        Some(tool) => tool.clone(),
        None => std::env::current_exe()?.with_file_name("clif-prove"),
    };
    let mut files = Vec::new();
    for path in &cli.paths {
        files.extend(input::files(path)?);
    }
    let read = |file: &PathBuf| {
        if cli.claims {
            input::as_it_stands(file)
        } else {
            input::optimized(file, &tool, &cli.opt.words(), !cli.speculation)
        }
    };
    let mut units = Vec::new();
    for (file, read) in files
        .iter()
        .zip(Vec::from_par_iter(files.par_iter().map(read)))
    {
        units.extend(read?.into_iter().map(|unit| (file, unit)));
    }

    let options = prove::Options {
        all_lemmas: cli.claims || cli.all_lemmas,
        speculation: cli.speculation,
        steps: cli.steps,
    };
    let (mut totals, mut out) = (Totals::default(), io::stdout());
    thread::scope(|scope| -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        let check = |sender: &mut mpsc::Sender<_>,
                     (index, (_, unit)): (usize, &(_, input::Unit))| {
            sender.send((index, prove::check(unit, options))).ok()
        };
        let todo = units.iter().enumerate().par_bridge();
        scope.spawn(move || todo.try_for_each_with(sender, check));
        // A long run prints as it goes, but in the order of the input.
        let mut done = HashMap::new();
        for (index, (file, unit)) in units.iter().enumerate() {
            while !done.contains_key(&index) {
                done.extend([receiver.recv()?]);
            }
            write!(out, "{}", report::describe(file, unit, &done[&index])?)?;
            totals.add(unit, &done[&index]);
        }
        Ok(())
    })?;
    if cli.speculation {
        let (Tally { tried, proved, .. }, functions) = (totals.accesses, totals.functions);
        ensure!(
            tried > 0,
            "no access is made to a memory that a `memory` hint names"
        );
        writeln!(
            out,
            "proved {proved} of {tried} accesses contained in {functions} functions"
        )?;
        return Ok(proved == tried);
    }
    writeln!(out, "{totals}")?;
    let Totals {
        removals, lemmas, ..
    } = totals;
    let lemmas_pass = if cli.claims {
        lemmas.proved == lemmas.tried
    } else {
        lemmas.refuted == 0
    };
    Ok(removals.proved == removals.tried && lemmas_pass)
}
