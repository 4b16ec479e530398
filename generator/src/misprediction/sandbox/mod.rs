//! Tests the rewrites of Spectre guards, which change addresses and so cannot be compared with the input's.
//!
//! Each function makes guarded accesses to a linear memory that a callee grows and moves.
//!
//! - In a *mispredicted* run, traps are erased and branches are forced either way. Every access must lie in the
//!   memory as it then is, in its guard region, or near null.
//! - In a *real* run, an access in those two zones traps. The output must store, return and trap as it does
//!   without [`Pass::Guards`].
//!
//! Both hold also after a second mid-end, and after a second run of the whole pass.

mod functions;

use super::machine::{self, Branch, Driver, Effect, Stop, Touch};
use super::{Leak, isa};
use crate::case::Case;
use crate::inputs::Input;
use clif_prove::{Config, Effort, GuardCounts, Hints, Optimizer, Pass};
use clif_prove_jit::number_instructions;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, SourceLoc, TrapCode};
use cranelift_codegen::isa::TargetIsa;
use fastrand::Rng;
use functions::{Hinting, World};
use std::fmt;
use std::ops::Range;

/// How many real runs, and how many mispredicted ones, each output gets.
const RUNS: usize = 8;

/// A run of the simulation of guarded accesses over many seeds.
pub struct Sandbox {
    /// Each makes one function.
    pub seeds: Range<u64>,
    /// Without hardening there must be leaks, which shows that the simulation can see them.
    pub harden: bool,
}

/// What a [`Sandbox`] did.
#[derive(Default)]
pub struct SandboxFindings {
    /// The accesses that the pass rewrote.
    pub guards: GuardCounts,
    /// The mispredicted runs that went on past a trap or a fault.
    pub mispredicted: u64,
    /// The functions that reach outside their memory in a mispredicted run.
    pub leaks: Vec<Leak>,
    /// Those that behave otherwise in a real run.
    pub differences: Vec<Leak>,
}

impl Sandbox {
    /// Runs it.
    pub fn run(&self) -> SandboxFindings {
        let (isas, mut findings) = (["none", "speed"].map(isa), SandboxFindings::default());
        for seed in self.seeds.clone() {
            let mut rng = Rng::with_seed(seed);
            let isa = &*isas[usize::from(rng.u8(..4) > 0)];
            self.simulate(seed, isa, &mut rng, &mut findings);
        }
        findings
    }

    /// A function as CLIF, with the hints that the checker needs to prove where its accesses go.
    pub fn text(seed: u64) -> String {
        text(&functions::case(&mut Rng::with_seed(seed), Hinting::Complete).0)
    }

    fn simulate(
        &self,
        seed: u64,
        isa: &dyn TargetIsa,
        rng: &mut Rng,
        findings: &mut SandboxFindings,
    ) {
        let (case, world) = functions::case(&mut Rng::with_seed(!seed), Hinting::Partial);
        let effort = [Effort::Default, Effort::Thorough][rng.usize(..2)];
        let config = Config::default().harden(self.harden).effort(effort);
        let input = number_instructions(case.subject());
        let mut hints = Hints::new();
        let added = hints.add_comments(case.hints.iter().map(String::as_str), &input);
        added.expect("the generator's hints can be read");
        let optimize = |func: &Function, config: Config, hints: &Hints| {
            let (mut ctx, mut optimizer) =
                (Context::for_function(func.clone()), Optimizer::new(config));
            let report = optimizer.optimize(&mut ctx, isa, hints);
            let lasting = optimizer.lasting_hints(&ctx.func, isa, hints);
            (ctx.func, report.expect("the case is valid"), lasting)
        };
        let (reference, ..) = optimize(&input, config.clone().pass(Pass::Guards, false), &hints);
        let (output, report, lasting) = optimize(&input, config.clone(), &hints);
        findings.guards += report.guards();
        let (name, further) = match rng.u8(..3) {
            0 => ("audited", optimize(&input, config.audit(true), &hints).0),
            1 => ("optimized twice", optimize(&output, config, &lasting).0),
            _ => {
                let mut ctx = Context::for_function(output.clone());
                (ctx.optimize(isa, &mut Default::default())).expect("the output is valid");
                ("after a second mid-end", ctx.func)
            }
        };

        let finding = |what: String, call: &Input, func: &Function| Leak {
            seed,
            way: None,
            text: format!("; {what}\n; {call:?}\n{}; the output:\n{func}", text(&case)),
        };
        for _ in 0..RUNS {
            let call = world.call(rng);
            let expected = Run::real(&case, &reference, &call, &world);
            assert!(
                !matches!(expected.end, End::Outside(_)),
                "seed {seed} is no sandbox"
            );
            let [first, second] = [&output, &further].map(|it| Run::real(&case, it, &call, &world));
            if (&first.end, &first.stores) != (&expected.end, &expected.stores) {
                let what = format!("{:x?}, and not {:x?}", first.end, expected.end);
                return findings.differences.push(finding(what, &call, &output));
            }
            // A further mid-end may drop a store that a later one repeats, and so move its trap.
            if second.end.without_location() != expected.end.without_location() {
                let what = format!("{name}: {:x?}, and not {:x?}", second.end, expected.end);
                return findings.differences.push(finding(what, &call, &further));
            }
            for (name, func) in [("as it is", &output), (name, &further)] {
                // An audit makes accesses of its own, and is not for code that must be contained.
                if name == "audited" {
                    continue;
                }
                let run = Run::mispredicted(&case, func, &call, &world, rng.fork());
                findings.mispredicted += u64::from(run.has_passed_a_trap);
                if let End::Outside(address) = run.end {
                    let what = format!("{name}, a mispredicted run reaches {address:#x}");
                    return findings.leaks.push(finding(what, &call, func));
                }
            }
        }
    }
}

fn text(case: &Case) -> String {
    format!("{}; {}\n", case.subject(), case.hints.join("\n; "))
}

#[derive(Clone, Debug, PartialEq)]
enum End {
    Unfinished,
    Returned(Vec<u128>),
    Trapped(TrapCode, SourceLoc),
    /// An access was neither in the memory nor where the hints say that it faults.
    Outside(u64),
}

impl End {
    fn without_location(&self) -> Self {
        match *self {
            Self::Trapped(code, _) => Self::Trapped(code, SourceLoc::default()),
            ref other => other.clone(),
        }
    }
}

struct Run<'a> {
    world: &'a World,
    /// It steers a mispredicted run.
    rng: Option<Rng>,
    base: u64,
    length: u64,
    stores: Vec<Effect>,
    end: End,
    has_passed_a_trap: bool,
}

impl<'a> Run<'a> {
    fn real(case: &Case, func: &Function, call: &Input, world: &'a World) -> Self {
        Self::of(case, func, call, world, None)
    }

    fn mispredicted(
        case: &Case,
        func: &Function,
        call: &Input,
        world: &'a World,
        rng: Rng,
    ) -> Self {
        Self::of(case, func, call, world, Some(rng))
    }

    fn of(case: &Case, func: &Function, call: &Input, world: &'a World, rng: Option<Rng>) -> Self {
        let mut run = Self {
            world,
            rng,
            base: 0,
            length: 0,
            stores: Vec::new(),
            end: End::Unfinished,
            has_passed_a_trap: false,
        };
        machine::run(case, func, call, &mut run);
        run
    }

    fn stop(&mut self, end: End) -> Result<(), Stop> {
        self.end = end;
        Err(Stop)
    }
}

impl Driver for Run<'_> {
    const MAX_BLOCKS: usize = 300;

    fn branch(&mut self, branch: Branch) -> Result<usize, Stop> {
        if let Some(rng) = &mut self.rng
            && rng.u8(..3) == 0
        {
            return Ok(rng.usize(..branch.edges));
        }
        Ok(branch.selected)
    }

    fn effect(&mut self, effect: Effect) -> Result<(), Stop> {
        match effect {
            Effect::Store { address, ref bytes } => {
                let word = bytes.as_slice().try_into().map_or(0, u64::from_le_bytes);
                match address.wrapping_sub(machine::BUFFER_STRIDE) {
                    functions::BASE_FIELD => self.base = word,
                    functions::LENGTH_FIELD => self.length = word,
                    _ => self.stores.push(effect),
                }
            }
            Effect::Return(values) => self.end = End::Returned(values),
            _ => {}
        }
        Ok(())
    }

    fn touch(&mut self, touch: Touch) -> Result<(), Stop> {
        let end = u128::from(touch.address.wrapping_sub(self.base)) + u128::from(touch.size);
        if end <= self.length.into() {
            Ok(())
        } else if end <= (self.length + self.world.guard_region).into()
            || touch.address <= self.world.null_faults
        {
            self.trap(touch.code, touch.location)
        } else {
            self.stop(End::Outside(touch.address))
        }
    }

    fn trap(&mut self, code: TrapCode, location: SourceLoc) -> Result<(), Stop> {
        self.has_passed_a_trap = true;
        if self.rng.is_some() {
            return Ok(());
        }
        self.stop(End::Trapped(code, location))
    }

    fn load(&mut self, _address: u64) {}

    fn pass_trap(&mut self) {}

    fn leave_the_model(&mut self) -> Result<(), Stop> {
        unreachable!("no division is made, and an access to the fields is outside the memory")
    }
}

impl fmt::Display for SandboxFindings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let guards = self.guards;
        writeln!(
            f,
            "sandbox: {} poisoned, {} leaders, {} followers; {} mispredicted runs; {} leak, {} differ",
            guards.poisoned,
            guards.leaders,
            guards.followers,
            self.mispredicted,
            self.leaks.len(),
            self.differences.len(),
        )
    }
}
