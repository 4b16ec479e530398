//! clif-prove side by side with stock Cranelift: what it costs, and what it gains.
//!
//! `cargo bench --bench compare -- --help`. docs/performance.md gives the method.

mod calls;
mod chart;
mod compile;
mod manual;
mod subjects;
mod tables;
mod wasm;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use clif_prove::{Config, Effort};
use clif_prove_support::{callgrind, meter};
use indicatif::{ProgressBar, ProgressStyle};
use std::path::{Path, PathBuf};
use std::{env, process::Command};
use subjects::{Origin, Sample};

#[global_allocator]
static ALLOCATOR: meter::Counting = meter::Counting;

#[derive(Parser)]
struct Cli {
    /// Measure only these parts
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "code,compile,compile-count,memory,phases,run,count"
    )]
    parts: Vec<Part>,
    /// Measure only the subjects whose names have one of these words, such as kernels or "zlib trap"; a word
    /// that ends in `$` must end the name
    #[arg(long, value_name = "WORDS", value_delimiter = ',')]
    only: Vec<String>,
    /// Measure the slow parts, compile-count, phases and count, only in these modes of the Wasm programs
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    detail: Vec<String>,
    #[command(flatten)]
    sample: Sample,
    /// The least of so many times counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The effort of our side
    #[arg(long, default_value_t)]
    effort: Effort,
    /// Let our side version loops
    #[arg(long, conflicts_with = "write")]
    version_loops: bool,
    /// Let our side remove what protects the program while a branch is mispredicted
    #[arg(long, conflicts_with = "write")]
    no_harden: bool,
    /// Use this build of examples/wasmtime, and build none
    #[arg(long, value_name = "FILE")]
    runner: Option<PathBuf>,
    /// Put the summaries into docs/performance.md; with compile and run, also the chart
    #[arg(long)]
    write: bool,
    /// Do the work that this part counts, on one subject; this is how it runs under Callgrind
    #[arg(long, hide = true, requires = "subject")]
    counted: Option<Part>,
    #[arg(long, hide = true)]
    subject: Option<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Cli {
    fn config(&self) -> Config {
        let config = Config::default()
            .effort(self.effort)
            .harden(!self.no_harden);
        if self.version_loops {
            config.version_loops(true)
        } else {
            config
        }
    }

    fn chooses(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|word| has_word(name, word))
    }
}

fn has_word(name: &str, word: &str) -> bool {
    format!("{name}$").contains(word)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Checks, paid extensions and code size
    Code,
    /// Compile time, the worst functions, and the checks removed
    Compile,
    /// The same in instructions; needs Valgrind
    CompileCount,
    /// Peak memory and allocations while compiling
    Memory,
    /// The compile time of each of our passes
    Phases,
    /// Run time
    Run,
    /// Executed instructions; needs Valgrind
    Count,
}

impl Part {
    /// This program again, to do the work that this part counts on the subject `name`.
    fn child(self, name: &str) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.args(env::args_os().skip(1));
        command.args(["--counted", &self.to_string(), "--subject", name]);
        Ok(command)
    }
}

/// Who compiles a subject.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contender {
    Stock,
    Ours,
    /// Stock, with every check deleted.
    Limit,
}

const CONTENDERS: [Contender; 3] = [Contender::Stock, Contender::Ours, Contender::Limit];

/// One call or program, and what it takes with each contender.
#[derive(Clone)]
struct Work {
    name: String,
    amounts: [f64; 3],
}

/// What has been measured of a subject.
#[derive(Default)]
struct Figures {
    name: String,
    group: String,
    code: Option<compile::Code>,
    compile_seconds: Option<compile::Cost>,
    compile_instructions: Option<compile::Cost>,
    memory: Option<compile::Memory>,
    phases: Option<Vec<f64>>,
    seconds: Vec<Work>,
    instructions: Vec<Work>,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Where the scripts build, as `examples/wasmtime/lib.sh` finds it.
fn build_folder() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), PathBuf::from)
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let mut origins = subjects::all();
    // The runner of the Wasm programs is always hardened.
    origins.retain(|origin| !(cli.no_harden && matches!(origin, Origin::Wasm(_))));
    let runner = wasm::Runner::new(cli.runner.clone(), cli.effort, cli.version_loops)?;
    if let Some((part, name)) = cli.counted.zip(cli.subject.as_ref()) {
        let origin = origins.iter().find(|origin| origin.to_string() == *name);
        let origin = origin.context("no such subject")?;
        let subject = origin.load(&runner, cli.sample, cli.config())?;
        return match part {
            Part::CompileCount => compile::make_counted(&subject),
            _ => calls::make_counted(&subject),
        };
    }
    let names = Vec::from_iter(origins.iter().map(Origin::to_string));
    for word in &cli.only {
        ensure!(
            names.iter().any(|name| has_word(name, word)),
            "no subject has `{word}` in its name; CONTRIBUTING.md says how to add the corpora. There are: {}",
            names.join(", ")
        );
    }
    origins.retain(|origin| cli.chooses(&origin.to_string()));
    if cli.parts.contains(&Part::Count) || cli.parts.contains(&Part::CompileCount) {
        let version = callgrind::output(Command::new("valgrind").arg("--version"));
        version.context("install Valgrind, or leave `count` and `compile-count` out of --parts")?;
    }

    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")?;
    let progress = ProgressBar::new((origins.len() * cli.parts.len()) as u64).with_style(style);
    let mut all = Vec::new();
    for origin in origins {
        let figures = measure(&cli, origin, &runner, &progress);
        all.push(figures.with_context(|| origin.to_string())?);
    }
    progress.finish_and_clear();

    for &part in &cli.parts {
        println!("{}", tables::of(part, &all));
    }
    let summaries = manual::tables(&cli.parts, &all);
    summaries.iter().for_each(|(_, table)| println!("{table}"));
    if cli.write {
        manual::write(&summaries, chart::draw(&all))?;
    }
    Ok(())
}

fn measure(
    cli: &Cli,
    origin: Origin,
    runner: &wasm::Runner,
    progress: &ProgressBar,
) -> Result<Figures> {
    let subject = origin.load(runner, cli.sample, cli.config())?;
    let wasm = match origin {
        Origin::Wasm(program) => Some(program),
        _ => None,
    };
    let in_detail = cli.detail.is_empty()
        || wasm.is_none_or(|program| cli.detail.iter().any(|mode| mode == program.mode));
    let mut figures = Figures {
        name: origin.to_string(),
        group: origin.group(),
        ..Figures::default()
    };
    for &part in &cli.parts {
        progress.set_message(format!("{origin}: {part}"));
        match (part, wasm) {
            (Part::CompileCount | Part::Phases | Part::Count, _) if !in_detail => {}
            (Part::Code, _) => figures.code = Some(compile::code(&subject)?),
            (Part::Compile, _) => {
                figures.compile_seconds = Some(compile::time(&subject, cli.rounds)?)
            }
            (Part::CompileCount, _) => {
                figures.compile_instructions = Some(compile::count(&subject, &figures.name)?)
            }
            (Part::Memory, _) => figures.memory = Some(compile::memory(&subject)?),
            (Part::Phases, _) => figures.phases = Some(compile::phases(&subject, cli.rounds)?),
            (Part::Run, Some(program)) => figures.seconds.push(runner.time(program, cli.rounds)?),
            (Part::Run, None) => figures.seconds = calls::time(&subject, cli.rounds)?,
            (Part::Count, Some(program)) => figures.instructions.push(runner.count(program)?),
            (Part::Count, None) => figures.instructions = calls::count(&subject, &figures.name)?,
        }
        progress.inc(1);
    }
    Ok(figures)
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.to_possible_value().ok_or(std::fmt::Error)?.get_name())
    }
}

fn geomean(numbers: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = numbers.len() as f64;
    (numbers.map(f64::ln).sum::<f64>() / count).exp()
}

/// The geometric mean of what the contender takes, as a share of what stock takes.
fn share(works: &[Work], contender: Contender) -> f64 {
    geomean(
        works
            .iter()
            .map(|work| work.amounts[contender as usize] / work.amounts[0]),
    )
}
