//! What compiling a subject costs, and the code that comes of it.
//!
//! Each function is compiled by each contender in turn, so that all meet the same noise. A contender
//! keeps its context and its optimizer from function to function, as an embedder does.

use crate::subjects::{Subject, Unit};
use crate::{CONTENDERS, Contender, Part};
use anyhow::{Context as _, Result, ensure};
use clif_prove::{Config, Optimizer, Pass, Report, lowering_isa};
use clif_prove_support::meter::{self, thread_time};
use clif_prove_support::{callgrind, unchecked};
use cranelift_codegen::ir::Function;
use cranelift_codegen::{Context, isa::TargetIsa};

/// A function of more instructions is large enough for its own ratio to count.
pub const LARGE: usize = 1000;

/// Each array has an entry for each contender.
pub struct Code {
    pub report: Report,
    pub checks: [usize; 3],
    pub bytes: [usize; 3],
}

/// What compiling takes, in seconds or in instructions. Each pair is stock's, then ours.
pub struct Cost {
    pub functions: usize,
    /// In the functions that were lowered.
    pub checks: [usize; 2],
    pub total: [f64; 2],
    pub worst: Option<Worst>,
    pub worst_large: Option<Worst>,
}

/// The function with the greatest ratio of our cost to stock's.
pub struct Worst {
    pub ratio: f64,
    pub place: String,
}

/// Each pair is stock's, then ours.
pub struct Memory {
    pub peak_bytes: [isize; 2],
    /// For each function on average, before it is lowered, once the buffers are warm.
    pub allocations: [f64; 2],
}

/// The function as the contender lowers it.
pub fn optimized(
    subject: &Subject,
    unit: &Unit,
    contender: Contender,
) -> Result<(Function, Report)> {
    let (isa, config) = (&*subject.isa, subject.config.clone());
    let (mut ctx, mut report) = (Context::for_function(unit.func.clone()), Report::default());
    match contender {
        Contender::Stock => ctx.optimize(isa, &mut Default::default())?,
        Contender::Ours => report = Optimizer::new(config).optimize(&mut ctx, isa, &unit.hints)?,
        Contender::Limit => unchecked::delete_checks(&mut ctx, isa)?,
    }
    Ok((ctx.func, report))
}

pub fn code(subject: &Subject) -> Result<Code> {
    let lowering = lowering_isa(&*subject.isa)?;
    let (mut total, mut checks, mut bytes) = (Report::default(), [0; 3], [0; 3]);
    for unit in &subject.units {
        for contender in CONTENDERS {
            let (func, report) = optimized(subject, unit, contender)?;
            checks[contender as usize] += subject.checks(&func);
            let mut ctx = Context::for_function(func);
            let code = ctx.compile(&*lowering, &mut Default::default());
            bytes[contender as usize] += code.map_err(|error| error.inner)?.code_buffer().len();
            total += report;
        }
    }
    Ok(Code {
        report: total,
        checks,
        bytes,
    })
}

/// Stock Cranelift, or else an optimizer; the memory that it has used, and the checks that it left.
struct Compiler {
    ctx: Context,
    optimizer: Option<Optimizer>,
    held: isize,
    peak: isize,
    allocations: u64,
    checks: usize,
}

#[derive(Clone, Copy)]
enum Until {
    Optimized,
    Lowered,
}

impl Compiler {
    fn new(config: Option<Config>) -> Self {
        Self {
            ctx: Context::new(),
            optimizer: config.map(Optimizer::new),
            held: 0,
            peak: 0,
            allocations: 0,
            checks: 0,
        }
    }

    /// Stock's, then ours.
    fn pair(subject: &Subject) -> [Self; 2] {
        [None, Some(subject.config.clone())].map(Self::new)
    }

    /// All that is measured.
    fn work(&mut self, unit: &Unit, isa: &dyn TargetIsa, until: Until) -> Result<()> {
        let ctx = &mut self.ctx;
        match (&mut self.optimizer, until) {
            (None, Until::Optimized) => ctx.optimize(isa, &mut Default::default())?,
            (None, Until::Lowered) => {
                (ctx.compile(isa, &mut Default::default())).map_err(|error| error.inner)?;
                drop(ctx.take_compiled_code());
            }
            (Some(ours), Until::Optimized) => drop(ours.optimize(ctx, isa, &unit.hints)?),
            (Some(ours), Until::Lowered) => drop(ours.compile(ctx, isa, &unit.hints)?),
        }
        Ok(())
    }

    /// Compiles `unit` by the call that `around` is given to make.
    fn compile(
        &mut self,
        subject: &Subject,
        unit: &Unit,
        until: Until,
        around: impl FnOnce(&mut dyn FnMut()),
    ) -> Result<()> {
        let others = meter::restart_peak() - self.held;
        self.ctx.func = unit.func.clone();
        let (allocations, mut result) = (meter::allocations(), Ok(()));
        around(&mut || result = self.work(unit, &*subject.isa, until));
        self.allocations += meter::allocations() - allocations;
        self.checks += subject.checks(&self.ctx.func);
        self.ctx.clear();
        self.peak = self.peak.max(meter::peak() - others);
        self.held = meter::restart_peak() - others;
        result.with_context(|| unit.place.clone())
    }
}

/// For each function, the least time of each compiler. Who goes first, with cold caches, changes
/// from function to function and from round to round.
fn race(
    subject: &Subject,
    compilers: &mut [(Compiler, Until)],
    rounds: u32,
) -> Result<Vec<Vec<f64>>> {
    let mut best = vec![vec![f64::MAX; compilers.len()]; subject.units.len()];
    for round in 0..rounds as usize {
        for (index, unit) in subject.units.iter().enumerate() {
            for turn in 0..compilers.len() {
                let which = (round + index + turn) % compilers.len();
                let (compiler, until) = &mut compilers[which];
                let best = &mut best[index][which];
                compiler.compile(subject, unit, *until, |work| {
                    let start = thread_time();
                    work();
                    *best = (thread_time() - start).as_secs_f64().min(*best);
                })?;
            }
        }
    }
    Ok(best)
}

fn total(times: &[Vec<f64>], which: usize) -> f64 {
    times.iter().map(|each| each[which]).sum()
}

impl Cost {
    /// `amounts` has stock's and ours for each function.
    fn new(subject: &Subject, amounts: &[Vec<f64>], checks: [usize; 2]) -> Self {
        let worst_over = |insts: usize| {
            let units = subject.units.iter().zip(amounts);
            let units = units.filter(|(unit, _)| unit.func.dfg.num_insts() > insts);
            let ratios = units.map(|(unit, amounts)| (unit, amounts[1] / amounts[0]));
            let (unit, ratio) = ratios.max_by(|a, b| a.1.total_cmp(&b.1))?;
            let place = unit.place.clone();
            Some(Worst { ratio, place })
        };
        Self {
            functions: amounts.len(),
            checks,
            total: [0, 1].map(|which| total(amounts, which)),
            worst: worst_over(0),
            worst_large: worst_over(LARGE),
        }
    }
}

pub fn time(subject: &Subject, rounds: u32) -> Result<Cost> {
    let mut compilers = Compiler::pair(subject).map(|compiler| (compiler, Until::Lowered));
    let times = race(subject, &mut compilers, rounds)?;
    let checks = compilers.map(|(compiler, _)| compiler.checks / rounds as usize);
    Ok(Cost::new(subject, &times, checks))
}

/// Runs this program again under Callgrind, where it calls [`make_counted`].
pub fn count(subject: &Subject, name: &str) -> Result<Cost> {
    let (printed, counts) = callgrind::count(&Part::CompileCount.child(name)?)?;
    let counts = Vec::from_iter(counts.chunks_exact(2).map(Vec::from));
    ensure!(
        counts.len() == subject.units.len(),
        "Callgrind missed a call"
    );
    Ok(Cost::new(subject, &counts, serde_json::from_str(&printed)?))
}

/// Compiles each function with stock Cranelift and then with ours, and prints the checks left.
pub fn make_counted(subject: &Subject) -> Result<()> {
    let mut compilers = Compiler::pair(subject);
    for compiler in &mut compilers {
        // What is set up once in a process must not count against the first function.
        compiler.compile(subject, &subject.units[0], Until::Lowered, |work| work())?;
        compiler.checks = 0;
    }
    for unit in &subject.units {
        for compiler in &mut compilers {
            compiler.compile(subject, unit, Until::Lowered, callgrind::counted_call)?;
        }
    }
    println!("{:?}", compilers.map(|compiler| compiler.checks));
    Ok(())
}

pub fn memory(subject: &Subject) -> Result<Memory> {
    let mut compilers = Compiler::pair(subject);
    for compiler in &mut compilers {
        // The first round warms it.
        for until in [Until::Lowered, Until::Optimized] {
            compiler.allocations = 0;
            for unit in &subject.units {
                compiler.compile(subject, unit, until, |work| work())?;
            }
        }
    }
    let functions = subject.units.len() as f64;
    Ok(Memory {
        peak_bytes: compilers.each_ref().map(|compiler| compiler.peak),
        allocations: compilers.map(|compiler| compiler.allocations as f64 / functions),
    })
}

/// The passes that run by default.
pub fn passes() -> Vec<Pass> {
    let is_default = |&pass: &Pass| Config::default().pass(pass, true) == Config::default();
    Pass::ALL.iter().copied().filter(is_default).collect()
}

/// What reading the function adds to the mid-end, and then each of [`passes`] to those before it, as
/// shares of stock's whole compile time.
pub fn phases(subject: &Subject, rounds: u32) -> Result<Vec<f64>> {
    let passes = passes();
    let configs =
        (0..=passes.len()).map(|count| subject.config.clone().only(passes[..count].to_vec()));
    let mut compilers = vec![
        (Compiler::new(None), Until::Lowered),
        (Compiler::new(None), Until::Optimized),
    ];
    compilers.extend(configs.map(|config| (Compiler::new(Some(config)), Until::Optimized)));
    let times = race(subject, &mut compilers, rounds)?;
    let added = |which| (total(&times, which) - total(&times, which - 1)) / total(&times, 0);
    Ok((2..compilers.len()).map(added).collect())
}
