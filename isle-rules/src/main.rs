//! `clif-rules`: proves peephole rules, and compiles them to ISLE.

use clap::{Parser, Subcommand};
use clif_prove_rules::{Diagnostic, RuleSet, Source};
use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

/// Proves clif-prove's peephole rules, and compiles them to ISLE.
///
/// Exits with 1 if a rule is refused, and with 2 on bad input or usage.
#[derive(Parser)]
#[command(name = "clif-rules", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Proves that each rule is right, can apply, and lowers the cost
    Prove(Prove),
    /// Writes the rules as ISLE on standard output, without proving them
    Isle {
        /// Write only the rules that need no facts, in the form of Cranelift's own `opts/`
        #[arg(long)]
        cranelift: bool,
        #[command(flatten)]
        input: Input,
    },
}

#[derive(clap::Args)]
struct Prove {
    /// Once every rule is proved, write the record of proofs to this file
    #[arg(long, value_name = "RECORD")]
    record: Option<PathBuf>,
    /// The seconds that one rule may take
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: std::time::Duration,
    #[command(flatten)]
    input: Input,
}

#[derive(clap::Args)]
struct Input {
    /// Rule files, folders of `*.rules`, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
}

fn seconds(text: &str) -> Result<std::time::Duration, Box<dyn std::error::Error + Send + Sync>> {
    Ok(std::time::Duration::try_from_secs_f64(text.parse()?)?)
}

/// Why the tool stops. The cause has been printed.
enum Failure {
    Refused = 1,
    BadInput = 2,
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Prove(options) => prove(&options),
        Command::Isle { cranelift, input } => isle(&input, cranelift),
    };
    result.map_or_else(
        |failure| ExitCode::from(failure as u8),
        |()| ExitCode::SUCCESS,
    )
}

fn report<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) {
    for diagnostic in diagnostics {
        eprintln!("{}\n", diagnostic.render());
    }
}

fn bad_input(message: impl std::fmt::Display) -> Failure {
    eprintln!("error: {message}");
    Failure::BadInput
}

fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(bad_input(format_args!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

fn read(input: &Input) -> Result<RuleSet, Failure> {
    let sources: Result<Vec<_>, _> = input.paths.iter().map(|path| Source::read(path)).collect();
    let rules = sources
        .map_err(|error| vec![error])
        .and_then(|all| RuleSet::new(all.into_iter().flatten()));
    let rules = rules
        .inspect_err(|errors| report(errors))
        .map_err(|_| Failure::BadInput)?;
    report(&rules.skipped_proofs());
    Ok(rules)
}

fn isle(input: &Input, cranelift: bool) -> Result<(), Failure> {
    let rules = read(input)?;
    let errors = rules.termination_errors();
    if !errors.is_empty() {
        report(&errors);
        return Err(Failure::Refused);
    }
    print(&if cranelift {
        rules.to_cranelift_isle()
    } else {
        rules.to_isle()
    })
}

#[cfg(not(feature = "z3"))]
fn prove(_: &Prove) -> Result<(), Failure> {
    Err(bad_input(
        "this build has no prover; use `isle-rules/run`, or build with `--features z3`",
    ))
}

#[cfg(feature = "z3")]
fn prove(options: &Prove) -> Result<(), Failure> {
    use clif_prove_rules::{Prover, Verdict};

    if let Some(path) = &options.record
        && std::fs::read(path).is_ok_and(|old| !old.is_empty() && !RuleSet::is_record(&old))
    {
        return Err(bad_input(format_args!(
            "{} is not a record of proofs, so it is left alone",
            path.display()
        )));
    }
    let rules = read(&options.input)?;
    let prover = Prover::with_timeout(options.timeout);
    let (mut proved, mut refused, mut lines) = (0, 0, String::new());
    for (rule, verdict) in rules.rules().iter().zip(prover.prove_all(&rules)) {
        if let Some(error) = verdict
            .error()
            .cloned()
            .or_else(|| rule.termination_error())
        {
            report([&error]);
            refused += 1;
        } else if matches!(verdict, Verdict::Proved) {
            let widths: Vec<_> = rule.widths().iter().map(u32::to_string).collect();
            lines += &format!("proved {} at {} bits\n", rule.name(), widths.join(", "));
            proved += 1;
        }
    }
    if refused == 0 {
        report(&prover.warnings(&rules));
    }
    let skipped = rules.rules().len() - proved - refused;
    print(&format!(
        "{lines}{proved} proved, {skipped} skipped, {refused} refused\n"
    ))?;
    match &options.record {
        _ if refused > 0 => Err(Failure::Refused),
        None => Ok(()),
        Some(path) => replace_file(path, &rules.record())
            .map_err(|error| bad_input(format_args!("cannot write {}: {error}", path.display()))),
    }
}

/// Writes all of the text, or leaves the file as it was.
#[cfg(feature = "z3")]
fn replace_file(path: &std::path::Path, text: &str) -> io::Result<()> {
    let folder = tempfile::tempdir_in(std::path::absolute(path)?.with_file_name(""))?;
    let draft = folder.path().join("record");
    std::fs::write(&draft, text)?;
    std::fs::rename(draft, path)
}
