//! Long runs of the generator.

use clap::Parser;
use clif_prove_generator::{Campaign, Case, Depth, bytes_of};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use std::{fs, panic, thread};

const PROGRESS_EVERY: u64 = 50_000;

/// Runs generated functions without clif-prove and with it, and then simulates misprediction for a
/// fifth as many. Exit 1 means that some differ.
#[derive(Parser)]
struct Cli {
    /// How many functions to test
    count: u64,
    /// The seed of the first
    #[arg(long, default_value_t = 0, value_name = "SEED")]
    from: u64,
    /// Test each function in all eight settings, not in one
    #[arg(long)]
    all_settings: bool,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Stop after N failures
    #[arg(long, default_value_t = 10, value_name = "N")]
    max_failures: usize,
    /// Where to write the shrunk failures, as SEED.clif
    #[arg(long, default_value = "target/failures", value_name = "FOLDER")]
    out: PathBuf,
    /// Print the functions, and test nothing
    #[arg(long)]
    print: bool,
    /// Print the functions of guarded accesses instead
    #[cfg(feature = "reader")]
    #[arg(long, requires = "print")]
    guards: bool,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let seeds = cli.from..cli.from.saturating_add(cli.count);
    #[cfg(feature = "reader")]
    if cli.print && cli.guards {
        seeds.for_each(|seed| print!("{}", clif_prove_generator::Sandbox::text(seed)));
        return ExitCode::SUCCESS;
    }
    if cli.print {
        for case in seeds.map(|seed| Case::from_bytes(&bytes_of(seed))) {
            print!("{}", case.subject());
            case.hints.iter().for_each(|hint| println!("; {hint}"));
        }
        return ExitCode::SUCCESS;
    }

    // A panic of the pass is reported with its case, and recurs many times while that is shrunk.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if info
            .location()
            .is_some_and(|at| at.file().starts_with("generator"))
        {
            report(info);
        }
    }));
    let cores = thread::available_parallelism().ok();
    let campaign = Campaign {
        seeds,
        depth: if cli.all_settings {
            Depth::AllSettings
        } else {
            Depth::OneSetting
        },
        threads: cli.threads.or(cores).map_or(1, NonZero::get),
        max_failures: cli.max_failures,
    };
    let save = |name: String, text: &str, message: &str| {
        let path = cli.out.join(name);
        println!("{}: {message}", path.display());
        if let Err(error) = fs::create_dir_all(&cli.out).and_then(|()| fs::write(path, text)) {
            println!("cannot write it: {error}\n{text}");
        }
    };
    let start = Instant::now();
    let summary = campaign.run(|seed, reproducer| {
        if let Some(reproducer) = reproducer {
            let message = &reproducer.failure.message;
            save(format!("{seed}.clif"), &reproducer.to_string(), message);
        }
        if (seed - cli.from + 1) % PROGRESS_EVERY == 0 {
            eprintln!("seed {seed} after {:.0?}", start.elapsed());
        }
    });
    print!("{summary}");

    let leaks = simulate(&cli, campaign.threads, save);
    println!("took {:.1?}", start.elapsed());
    ExitCode::from(u8::from(leaks || !summary.failures.is_empty()))
}

#[cfg(not(feature = "reader"))]
fn simulate(_: &Cli, _: usize, _: impl Fn(String, &str, &str)) -> bool {
    println!("no mutants, and no simulation of misprediction: they need the feature `reader`");
    false
}

/// Says whether a function leaks, or has a wrong guard.
#[cfg(feature = "reader")]
fn simulate(cli: &Cli, threads: usize, save: impl Fn(String, &str, &str)) -> bool {
    use clif_prove_generator::{Sandbox, Simulation};
    // The simulations interpret, so they get fewer seeds.
    const SIMULATED_ONE_IN: u64 = 5;
    const SANDBOXED_ONE_IN: u64 = 20;

    let seeds = |one_in| cli.from..cli.from.saturating_add(cli.count.div_ceil(one_in));
    let simulation = Simulation {
        seeds: seeds(SIMULATED_ONE_IN),
        harden: true,
        threads,
    };
    let findings = simulation.run();
    for leak in findings.leaks.iter().take(cli.max_failures) {
        let message = "it leaks while a branch is mispredicted";
        save(format!("{}-leak.txt", leak.seed), &leak.text, message);
    }
    let sandbox = Sandbox {
        seeds: seeds(SANDBOXED_ONE_IN),
        harden: true,
    }
    .run();
    let escapes = Vec::from_iter(sandbox.leaks.iter().chain(&sandbox.differences));
    for escape in escapes.iter().take(cli.max_failures) {
        let message = "a rewrite of its guards is wrong";
        save(format!("{}-guards.txt", escape.seed), &escape.text, message);
    }
    print!("{findings}{sandbox}");
    !findings.leaks.is_empty() || !escapes.is_empty()
}
