//! Tests hardening, by running functions as a processor does while it mispredicts.
//!
//! The *input* is what Cranelift's mid-end leaves, and the *output* what the hardened pass makes of it.
//! The output is interpreted with its traps erased and some branches forced the wrong way. Then the
//! input is sent down the same path. Every address, argument, stored, pinned and returned value of the
//! output must be the input's. One that is not is a [`Leak`].
//!
//! | File | Job |
//! |---|---|
//! | `shapes` | small functions in which one defence leaves by one way |
//! | `machine` | the interpreter |
//! | `paths` | the output's path, and the search for the same path in the input |
//! | `sandbox` | a simulation of its own for `Pass::Guards`, which changes addresses and is off here |
//!
//! At `speed` the input has had the early stage too, since merged loads change which needless stores the
//! e-graph drops. The early stage is tested at `none`.
//!
//! Loops are not versioned here, since the input has no path that matches a test before a loop. Nor are
//! loads hoisted, since the input need not make a load that is safe anywhere.

mod machine;
mod paths;
mod sandbox;
mod shapes;

pub use sandbox::{Sandbox, SandboxFindings};
pub use shapes::Way;

use crate::campaign::bytes_of;
use crate::case::Case;
use crate::inputs;
use crate::tape::Tape;
use clif_prove::{Config, Effort, Hints, Optimizer, Pass, Report};
use clif_prove_jit::{host_isa, number_instructions};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags, OptLevel};
use fastrand::Rng;
use paths::{Path, Search, Verdict};
use std::ops::Range;
use std::{fmt, thread};

/// How many times each function is run.
const RUNS: usize = 24;

/// A run of the simulation over many seeds. An even seed makes a [`Case`], and an odd one a shape.
pub struct Simulation {
    /// Each makes one function.
    pub seeds: Range<u64>,
    /// Without hardening there must be leaks, which shows that the simulation can see them.
    pub harden: bool,
    /// How many threads share the work.
    pub threads: usize,
}

/// A function whose output, on some mispredicted path, does what its input cannot.
pub struct Leak {
    /// The seed of the function.
    pub seed: u64,
    /// How the defence leaves, if the function is a shape.
    pub way: Option<Way>,
    /// What differs, with the arguments, the input and the output.
    pub text: String,
}

/// What a [`Simulation`] did.
#[derive(Default)]
pub struct Findings {
    /// The functions that were simulated.
    pub functions: u64,
    /// How many of those the pass rewrote.
    pub rewritten: u64,
    /// The runs that passed a trap or took a wrong edge, and were compared.
    pub mispredicted: u64,
    /// The runs for which the search gave up.
    pub undecided: u64,
    /// At most one for each function, in the order of the seeds.
    pub leaks: Vec<Leak>,
}

impl Simulation {
    /// Runs it.
    pub fn run(&self) -> Findings {
        let work = |first: usize| {
            let (isas, mut findings) = (["none", "speed"].map(isa), Findings::default());
            for seed in self.seeds.clone().skip(first).step_by(self.threads) {
                self.simulate(seed, &isas, &mut findings);
            }
            findings
        };
        let mut all = Findings::default();
        thread::scope(|scope| {
            let threads = (0..self.threads).map(|first| scope.spawn(move || work(first)));
            for thread in Vec::from_iter(threads) {
                let part = thread.join().expect("no thread has panicked");
                all.functions += part.functions;
                all.rewritten += part.rewritten;
                all.mispredicted += part.mispredicted;
                all.undecided += part.undecided;
                all.leaks.extend(part.leaks);
            }
        });
        all.leaks.sort_by_key(|leak| leak.seed);
        all
    }

    fn simulate(&self, seed: u64, isas: &[OwnedTargetIsa; 2], findings: &mut Findings) {
        let (bytes, mut rng) = (bytes_of(seed), Rng::with_seed(!seed));
        let (case, way) = if seed.is_multiple_of(2) {
            (Case::from_bytes(&bytes), None)
        } else {
            let (case, way) = shapes::case(&mut Tape::new(&bytes));
            (case, Some(way))
        };
        let isa = &*isas[rng.usize(..2)];
        let config = Config::default()
            .harden(self.harden)
            .pass(Pass::Guards, false)
            .pass(Pass::Hoist, false);
        let reference = match isa.flags().opt_level() {
            OptLevel::None => config.clone().only([]),
            _ => config.clone().effort(Effort::Fast).pass(Pass::Tidy, false),
        };
        let (input, _) = optimize(&case, reference, isa);
        let (output, report) = optimize(&case, config, isa);
        findings.functions += 1;
        findings.rewritten += u64::from(report.rewrites() > 0);

        let is_peeled = report.reshaped().peeled > 0;
        let mut search = Search::new(&case, &input, &output, is_peeled);
        let mut calls = inputs::choose(&case, 0, &mut rng);
        calls.truncate(RUNS);
        for call in &calls {
            let path = Path::of(&case, &output, is_peeled, call, &mut rng);
            match search.compare(call, &path) {
                Verdict::Same => findings.mispredicted += u64::from(path.is_mispredicted),
                Verdict::Undecided => findings.undecided += 1,
                Verdict::Differs(what) => {
                    let hints = case.hints.join("\n; ");
                    let text = format!(
                        "; {what}\n; {call:?}\n; the input:\n{input}; {hints}\n; the output:\n{output}"
                    );
                    findings.leaks.push(Leak { seed, way, text });
                    return;
                }
            }
        }
    }
}

fn isa(opt_level: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", opt_level),
        ("enable_verifier", "false"),
        ("enable_pinned_reg", "true"),
    ] {
        flags.set(name, value).expect("Cranelift has this setting");
    }
    host_isa(&Flags::new(flags)).expect("Cranelift knows the host")
}

/// The subject with a source location of its own on each branch.
fn optimize(case: &Case, config: Config, isa: &dyn TargetIsa) -> (Function, Report) {
    let (mut ctx, mut hints) = (
        Context::for_function(number_instructions(case.subject())),
        Hints::new(),
    );
    for hint in &case.hints {
        let added = hints.add_comment(hint, &ctx.func);
        added.expect("the generator's hints can be read");
    }
    let report = Optimizer::new(config).optimize(&mut ctx, isa, &hints);
    (ctx.func, report.expect("the case is valid"))
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "misprediction: {} functions, {} rewritten, {} leak; {} mispredicted runs compared, {} undecided",
            self.functions,
            self.rewritten,
            self.leaks.len(),
            self.mispredicted,
            self.undecided,
        )
    }
}
