//! The `clif-prove` tool: the pass on `.clif` files. docs/tool.md is its manual.

mod calls;
mod compare;
mod explain;
mod filetest;
mod header;
mod opt;
mod options;
mod panics;
mod pipeline;
mod run;
mod source;
mod suite;
mod text;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use clif_prove::Report;
use options::Options;
use source::Source;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Removes the checks that it can prove needless from Cranelift IR.
#[derive(Parser)]
#[command(
    version,
    after_help = "`-` is standard input. Exit 1 is a failed test, exit 2 is bad input or usage."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print every function, optimized
    Opt {
        /// A .clif file
        file: PathBuf,
        /// Print the time that each phase took, on standard error
        #[arg(long)]
        time_phases: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Say why checks were kept, those in loops first
    Explain {
        /// A .clif file
        file: PathBuf,
        /// Explain every check, loop and extension, as --json and --html do
        #[arg(long)]
        all: bool,
        /// Do not search for the fact with which a kept check would go, which takes most of the time
        #[arg(long)]
        no_remedies: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Print one self-contained page, with the code before and after
        #[arg(long, conflicts_with = "json")]
        html: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Make the calls in `run:`, `print:`, `traps:` and `args:` comments, before and after the pass
    Run {
        /// .clif files, or folders to search for them
        #[arg(required = true, value_name = "FILE")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        options: Options,
    },
    /// Run filetests, as `clif-util test` does
    Test {
        /// .clif files, or folders to search for them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        options: Options,
    },
}

/// The exit code. The worst of several is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Success = 0,
    Failed = 1,
    BadInput = 2,
}

fn main() -> ExitCode {
    panics::silence_caught();
    let status = execute(&Cli::parse().command).unwrap_or_else(|error| {
        complain(&error);
        Status::BadInput
    });
    ExitCode::from(status as u8)
}

fn execute(command: &Command) -> Result<Status> {
    let mut total = Report::default();
    let (status, options) = match command {
        Command::Opt {
            file,
            time_phases,
            options,
        } => {
            let source = Source::read(file, &options.target)?;
            print(&opt::file(
                &source,
                &options.pass,
                *time_phases,
                &mut total,
            )?)?;
            (Status::Success, options)
        }
        Command::Explain {
            file,
            all,
            no_remedies,
            json,
            html,
            options,
        } => {
            let source = Source::read(file, &options.target)?;
            let config = options.pass.config().remedies(!no_remedies);
            let explanation = explain::file(&source, &config, &mut total)?;
            print(&match (json, html) {
                (true, _) => format!("{:#}\n", explanation.to_json()),
                (_, true) => explanation.to_html(&source, &options.pass)?,
                _ if *all => explanation.to_string(),
                _ => explain::Brief(&explanation).to_string(),
            })?;
            (Status::Success, options)
        }
        Command::Run { paths, options } => {
            (suite::run(paths, options, run::file, &mut total)?, options)
        }
        Command::Test { paths, options } => {
            let status = suite::run(paths, options, filetest::file, &mut total)?;
            (status, options)
        }
    };
    if options.stats {
        // There is nowhere to report a failure of standard error.
        let _ = writeln!(io::stderr(), "{total}");
    }
    Ok(status)
}

/// Writes to standard output, with colour only on a terminal. A reader that has gone, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

fn complain(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "error: {error:#}");
}
