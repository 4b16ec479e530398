//! Wasmtime with clif-prove in its compiler.
//!
//! [`pass`] and [`hints`] are the whole embedding. The rest is a WASI runner and tests.

mod dump;
mod engine;
mod hints;
mod meter;
mod pass;
mod run;
mod suites;

use clap::Parser;
use std::process::ExitCode;

#[derive(Parser)]
enum Command {
    /// Runs a WASI program in Wasmtime with clif-prove
    #[command(bin_name = "examples/wasmtime/run")]
    Run(run::Options),
    /// Compares Wasmtime with the pass to stock Wasmtime
    Check(suites::Options),
}

fn main() -> ExitCode {
    let (result, on_error) = match Command::parse() {
        Command::Run(options) => (run::main(&options), ExitCode::from(2)),
        Command::Check(suite) => (suite.run().map(|()| ExitCode::SUCCESS), ExitCode::FAILURE),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        on_error
    })
}
