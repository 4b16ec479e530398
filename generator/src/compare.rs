//! Runs a case without the pass and with it.

use crate::case::{Case, Param};
use crate::inputs::{Input, PATTERNS};
use crate::setting::Setting;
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

/// How the calls of stock Cranelift's code ended.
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
    has_second_mid_end: bool,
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
        for level in settings.chunk_by(|a, b| a.speed == b.speed) {
            let bad_case = failure(Fault::Case, level[0], None);
            let stock = self
                .link(case, subject.clone(), level[0].speed)
                .map_err(bad_case)?;
            let mut versions = Vec::new();
            for &setting in level {
                let (output, _) = (self.optimize(case, &subject, setting.speed, setting.config()))
                    .map_err(failure(Fault::Panic, setting, None))?;
                for has_second_mid_end in [false, true] {
                    if setting.again || !has_second_mid_end {
                        let program = self.link(case, output.clone(), has_second_mid_end);
                        versions.push(Version {
                            setting,
                            program: program.map_err(failure(Fault::Invalid, setting, None))?,
                            has_second_mid_end,
                        });
                    }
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
        let report = catch(|| optimizer.optimize(&mut ctx, isa, &hints))?;
        self.optimizers.push((config, optimizer));
        Ok((ctx.func, report))
    }

    fn link(&self, case: &Case, subject: Function, speed: bool) -> Result<Program, String> {
        let isa = &self.isas[usize::from(speed)];
        catch(|| verify_function(&subject, &**isa))?;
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
        stock: &Program,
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

        let before = call(stock, buffers);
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
        for version in versions {
            let after = call(&version.program, buffers);
            // The mid-end moves the location of a trap to the branch that leads to it.
            let (is_same, when) = match version.has_second_mid_end {
                false => (before.same_result_and_place(&after), "with it"),
                true => (before.same_result(&after), "with it and a second mid-end"),
            };
            let blame = failure(Fault::Difference, version.setting, Some(input));
            if !is_same {
                return Err(blame(format!(
                    "it {before} without the pass, but {after} {when}"
                )));
            }
            if !buffers
                .iter()
                .zip(&memory)
                .all(|((buffer, _), bytes)| buffer.bytes().starts_with(bytes))
            {
                return Err(blame(format!(
                    "it leaves one memory without the pass, and another {when}"
                )));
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
