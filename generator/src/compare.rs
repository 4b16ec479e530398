//! Runs a case without the pass and with it.
//!
//! The reference is Cranelift's code at `opt_level=none`, since its mid-end can drop live stores.

use crate::case::{Case, Param};
use crate::inputs::{Input, PATTERNS};
use crate::setting::{Again, Setting};
use crate::volatile;
use clif_prove::{Config, Hints, Optimizer, Report};
use clif_prove_jit::{Buffer, Outcome, Program, host_isa, number_instructions};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{Context, verify_function};
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

/// The most buffers that a case takes.
const BUFFERS: usize = 4;
/// A call spends its fuel in well under a millisecond.
const TIME_LIMIT: Duration = Duration::from_millis(200);

/// What kind of thing went wrong. Shrinking keeps the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The case is invalid, or fails without the pass. The generator or Cranelift is to blame.
    Case,
    /// The pass panics or gives an error.
    Panic,
    /// Its output does not verify, or cannot be compiled.
    Invalid,
    /// Its output gives another result or trap, or leaves other memory.
    Difference,
}

/// A fault, and how to meet it again.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Its kind.
    pub fault: Fault,
    /// What happened.
    pub message: String,
    pub(crate) setting: Setting,
    pub(crate) input: Option<Input>,
}

/// How the calls of the reference ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calls {
    pub made: u64,
    pub trapped: u64,
}

/// What one thread needs to test cases.
pub struct Tester {
    /// At `none` and at `speed`.
    isas: [OwnedTargetIsa; 2],
    /// Each buffer, with the contents that it may start with.
    buffers: Vec<(Buffer, [Vec<u8>; PATTERNS])>,
    /// One for each setting so far. They are reused, as an embedder would.
    optimizers: Vec<(Config, Optimizer)>,
    pub(crate) calls: Calls,
}

/// The code for one setting.
struct Version {
    setting: Setting,
    program: Program,
    again: Again,
}

/// The code without the pass.
struct Stock<'a> {
    reference: &'a Program,
    /// At `speed`, if the versions are. The mid-end moves the location of a trap to the branch that
    /// leads to it, so this says where else a version may trap.
    optimized: Option<Program>,
}

impl Default for Tester {
    fn default() -> Self {
        let isas = ["none", "speed"].map(|level| {
            let mut flags = settings::builder();
            // The input and the output of the pass are verified once each, not at every stage.
            let choices = [
                ("opt_level", level),
                ("enable_verifier", "false"),
                ("unwind_info", "false"),
            ];
            for (name, value) in choices {
                flags.set(name, value).expect("Cranelift has this setting");
            }
            host_isa(&Flags::new(flags)).expect("the host can run code")
        });
        let buffers = (0..BUFFERS).map(|place| {
            let patterns = std::array::from_fn(|seed| Buffer::pattern(seed, place));
            (Buffer::new().expect("there is address space"), patterns)
        });
        Self {
            isas,
            buffers: buffers.collect(),
            optimizers: Vec::new(),
            calls: Calls::default(),
        }
    }
}

impl Tester {
    /// Makes every call in every setting, and stops at the first failure.
    pub(crate) fn compare(
        &mut self,
        case: &Case,
        settings: &[Setting],
        inputs: &[Input],
    ) -> Result<(), Failure> {
        let subject = number_instructions(case.subject());
        let bad_case = |setting| failure(Fault::Case, setting, None);
        let reference = (self.link(case, subject.clone(), false)).map_err(bad_case(settings[0]))?;
        for level in settings.chunk_by(|a, b| a.speed == b.speed) {
            let optimized = (level[0].speed).then(|| self.link(case, subject.clone(), true));
            let stock = Stock {
                reference: &reference,
                optimized: optimized.transpose().map_err(bad_case(level[0]))?,
            };
            let mut versions = Vec::new();
            for &setting in level {
                let (config, lowers) = (setting.config(), setting.again == Again::AfterCompile);
                let (output, _) = (self.run_pass(case, &subject, setting.speed, config, lowers))
                    .map_err(failure(Fault::Panic, setting, None))?;
                let further = (setting.again != Again::Never).then_some(setting.again);
                for again in [Again::Never].into_iter().chain(further) {
                    let program = self.link_output(case, output.clone(), again);
                    versions.push(Version {
                        setting,
                        program: program.map_err(failure(Fault::Invalid, setting, None))?,
                        again,
                    });
                }
            }
            for input in inputs {
                self.compare_call(case, &stock, &versions, input)?;
            }
        }
        Ok(())
    }

    pub(crate) fn optimize(
        &mut self,
        case: &Case,
        subject: &Function,
        speed: bool,
        config: Config,
    ) -> Result<(Function, Report), String> {
        self.run_pass(case, subject, speed, config, false)
    }

    /// Calls `compile` if it `lowers`, or else `optimize`, and gives the function that is left.
    fn run_pass(
        &mut self,
        case: &Case,
        subject: &Function,
        speed: bool,
        config: Config,
        lowers: bool,
    ) -> Result<(Function, Report), String> {
        let mut hints = Hints::new();
        for hint in &case.hints {
            hints
                .add_comment(hint, subject)
                .map_err(|error| format!("{hint}: {error}"))?;
        }
        // An optimizer that panics is not put back.
        let found = self.optimizers.iter().position(|(each, _)| *each == config);
        let (config, mut optimizer) = match found {
            Some(index) => self.optimizers.swap_remove(index),
            None => (config.clone(), Optimizer::new(config)),
        };
        let (mut ctx, isa) = (
            Context::for_function(subject.clone()),
            &*self.isas[usize::from(speed)],
        );
        let report = if lowers {
            catch(|| optimizer.compile(&mut ctx, isa, &hints))?.1
        } else {
            catch(|| optimizer.optimize(&mut ctx, isa, &hints))?
        };
        self.optimizers.push((config, optimizer));
        Ok((ctx.func, report))
    }

    fn link_output(&self, case: &Case, output: Function, again: Again) -> Result<Program, String> {
        let mut ctx = Context::for_function(output);
        if again == Again::Twice {
            catch(|| ctx.optimize(&*self.isas[1], &mut Default::default()))?;
        }
        self.link(case, ctx.func, again != Again::Never)
    }

    fn link(&self, case: &Case, mut subject: Function, speed: bool) -> Result<Program, String> {
        let isa = &self.isas[usize::from(speed)];
        catch(|| verify_function(&subject, &**isa))?;
        volatile::trace(&mut subject);
        let functions = [subject]
            .into_iter()
            .chain(case.functions[1..].iter().cloned());
        let mut program = catch(|| Program::compile(isa.clone(), functions.collect()))?;
        program.set_time_limit(TIME_LIMIT);
        Ok(program)
    }

    fn compare_call(
        &mut self,
        case: &Case,
        stock: &Stock<'_>,
        versions: &[Version],
        input: &Input,
    ) -> Result<(), Failure> {
        let mut buffers = self.buffers.iter();
        let args = case
            .params
            .iter()
            .enumerate()
            .map(|(index, param)| match *param {
                Param::Buffer => DataValue::I64(buffers.next().expect("enough").0.address() as i64),
                Param::Integer(interval) => {
                    DataValue::from_integer(input.argument(index, interval), interval.ty)
                        .expect("an integer")
                }
            });
        let args = Vec::from_iter(args);
        let used = BUFFERS - buffers.len();
        let buffers = &mut self.buffers[..used];
        let call = |program: &Program, buffers: &mut [(Buffer, [Vec<u8>; PATTERNS])]| {
            for (buffer, patterns) in buffers {
                buffer.bytes_mut()[..case.window]
                    .copy_from_slice(&patterns[input.pattern][..case.window]);
            }
            // SAFETY: a case touches only its buffers. If the pass breaks that, they have guards.
            unsafe { program.call(case.entry, &args) }
        };

        let before = call(stock.reference, buffers);
        if !before.is_defined() {
            let blame = failure(Fault::Case, versions[0].setting, Some(input));
            return Err(blame(format!("it {before} without the pass")));
        }
        self.calls.made += 1;
        self.calls.trapped += u64::from(matches!(before, Outcome::Trapped(_)));
        let memory = Vec::from_iter(
            buffers
                .iter()
                .map(|(buffer, _)| buffer.bytes()[..case.window].to_vec()),
        );
        let has_same_memory = |buffers: &[(Buffer, _)]| {
            (buffers.iter().zip(&memory))
                .all(|((buffer, _), bytes)| buffer.bytes().starts_with(bytes))
        };
        // Only made when it is needed: without a store that traps, this call may never end.
        let mut stock_call = None;
        for version in versions {
            let after = call(&version.program, buffers);
            let when = match version.again {
                Again::Never => "with it",
                Again::AfterCompile => "with `compile` and a second mid-end",
                Again::Twice => "with it and two more mid-ends",
            };
            let blame = failure(Fault::Difference, version.setting, Some(input));
            let differs = || blame(format!("it {before} without the pass, but {after} {when}"));
            if !before.same_result(&after) {
                return Err(differs());
            }
            if !has_same_memory(buffers) {
                return Err(blame(format!(
                    "it leaves one memory without the pass, and another {when}"
                )));
            }
            // Each further mid-end may move the location of a trap again.
            if version.again != Again::Never || before.same_result_and_place(&after) {
                continue;
            }
            let Some(optimized) = &stock.optimized else {
                return Err(differs());
            };
            let (moved, is_right) = stock_call.get_or_insert_with(|| {
                let outcome = call(optimized, buffers);
                let is_right = before.same_result(&outcome) && has_same_memory(buffers);
                (outcome, is_right)
            });
            if *is_right && !moved.same_result_and_place(&after) {
                return Err(differs());
            }
        }
        Ok(())
    }
}

fn failure(fault: Fault, setting: Setting, input: Option<&Input>) -> impl Fn(String) -> Failure {
    move |message| Failure {
        fault,
        message,
        setting,
        input: input.cloned(),
    }
}

/// Gives an error or a panic as text.
fn catch<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(payload) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied());
            Err(format!("panic: {}", text.unwrap_or_default()))
        }
    }
}
