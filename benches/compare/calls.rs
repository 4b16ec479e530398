//! Times and counts the calls of the kernels, the array language's programs and the JIT's.

use crate::subjects::{Subject, Unit};
use crate::{CONTENDERS, Contender, Part, Work, compile, geomean};
use anyhow::{Context, Result, ensure};
use clif_prove::lowering_isa;
use clif_prove_jit::{Outcome, Program};
use clif_prove_support::{callgrind, meter::thread_time};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{ExtFuncData, ExternalName, Function, InstBuilder, UserFuncName};
use cranelift_codegen::isa::TargetIsa;

/// A short loop's speed depends on where it lies, so each contender is timed at so many places.
const PLACES: usize = 4;
const TURNS_PER_ROUND: u32 = 10;

pub struct Call {
    pub arguments: Vec<Argument>,
    /// A turn makes the call so many times, so that the harness's own cost does not count.
    pub repeats: usize,
    /// How many of the functions before this one it needs.
    pub callees: usize,
    pub name: String,
}

#[derive(Clone, PartialEq)]
pub enum Argument {
    Number(i64),
    Buffer(Vec<i64>),
    /// As the array language wants it: a word for the result, then each array's address and length.
    Frame(Vec<Vec<i64>>),
}

/// A contender's code for a call.
struct Runnable<'a> {
    program: Program,
    index: usize,
    unit: &'a Unit,
    call: &'a Call,
}

/// What a turn returned, and left in memory.
type Effects = (Vec<DataValue>, Vec<Argument>, Vec<i64>);

impl<'a> Runnable<'a> {
    /// The last of the `units` is the one that is called.
    fn new(
        units: &'a [Unit],
        call: &'a Call,
        contender: Contender,
        place: usize,
        subject: &Subject,
    ) -> Result<Self> {
        let isa = &*subject.isa;
        let mut functions = vec![padding(isa); place];
        for unit in units {
            functions.push(compile::optimized(subject, unit, contender)?.0);
        }
        let unit = units.last().context("no function")?;
        functions.push(repeater(&unit.func, call.repeats)?);
        Ok(Self {
            index: functions.len() - 1,
            program: Program::compile(lowering_isa(isa)?, functions)?,
            unit,
            call,
        })
    }

    /// Fills `memory` afresh and takes a turn, which `around` is given to make.
    fn turn(
        &self,
        memory: &mut Vec<Argument>,
        around: impl FnOnce(&mut dyn FnMut()),
    ) -> Result<Effects> {
        memory.clone_from(&self.call.arguments);
        let (mut frame, mut args) = (vec![0], Vec::new());
        let address = |words: &mut Vec<i64>| words.as_mut_ptr().expose_provenance() as i64;
        for (argument, param) in memory.iter_mut().zip(&self.unit.func.signature.params) {
            let number = match argument {
                Argument::Number(number) => *number,
                Argument::Buffer(words) => address(words),
                Argument::Frame(arrays) => {
                    frame.extend(
                        arrays
                            .iter_mut()
                            .flat_map(|array| [address(array), array.len() as i64]),
                    );
                    address(&mut frame)
                }
            };
            args.push(DataValue::from_integer(number.into(), param.value_type)?);
        }
        let mut outcome = Outcome::TimedOut;
        // SAFETY: no check fails in these calls, so even without checks they stay in their memory.
        around(&mut || outcome = unsafe { self.program.call(self.index, &args) });
        let Outcome::Returned(results) = outcome else {
            anyhow::bail!("{} {outcome}", self.unit.func.name);
        };
        Ok((results, memory.clone(), frame[..1].to_vec()))
    }
}

fn padding(isa: &dyn TargetIsa) -> Function {
    let mut func = Function::new();
    func.signature.call_conv = isa.default_call_conv();
    let mut cursor = FuncCursor::new(&mut func);
    let block = cursor.func.dfg.make_block();
    cursor.insert_block(block);
    cursor.ins().return_(&[]);
    func
}

/// A function that calls `callee` so many times, and returns what the last call does.
fn repeater(callee: &Function, repeats: usize) -> Result<Function> {
    let UserFuncName::Testcase(name) = &callee.name else {
        anyhow::bail!("{} cannot be called by name", callee.name);
    };
    let mut func = Function::with_name_signature(UserFuncName::default(), callee.signature.clone());
    let signature = func.import_signature(callee.signature.clone());
    let func_ref = func.import_function(ExtFuncData {
        name: ExternalName::TestCase(name.clone()),
        signature,
        colocated: false,
        patchable: false,
    });
    let block = func.dfg.make_block();
    let params = callee.signature.params.iter();
    let args =
        Vec::from_iter(params.map(|param| func.dfg.append_block_param(block, param.value_type)));
    let mut cursor = FuncCursor::new(&mut func);
    cursor.insert_block(block);
    let calls = Vec::from_iter((0..repeats).map(|_| cursor.ins().call(func_ref, &args)));
    let results = cursor
        .func
        .dfg
        .inst_results(*calls.last().context("no call")?)
        .to_vec();
    cursor.ins().return_(&results);
    Ok(func)
}

fn calls(subject: &Subject) -> impl Iterator<Item = (&[Unit], &Call)> {
    subject
        .units
        .iter()
        .enumerate()
        .filter_map(|(index, unit)| {
            let call = unit.call.as_ref()?;
            Some((&subject.units[index - call.callees..=index], call))
        })
}

/// For each call and contender, the geometric mean over its places of the least time of a turn.
pub fn time(subject: &Subject, rounds: u32) -> Result<Vec<Work>> {
    let time_call = |(units, call): (_, &Call)| {
        let mut entrants = Vec::new();
        for contender in CONTENDERS {
            for place in 0..PLACES {
                entrants.push((
                    Runnable::new(units, call, contender, place, subject)?,
                    f64::MAX,
                ));
            }
        }
        let (name, mut memory, mut expected) = (call.name.clone(), Vec::new(), None);
        for _ in 0..rounds * TURNS_PER_ROUND {
            for (runnable, best) in &mut entrants {
                let effects = runnable.turn(&mut memory, |call| {
                    let start = thread_time();
                    call();
                    *best = (thread_time() - start).as_secs_f64().min(*best);
                })?;
                ensure!(
                    *expected.get_or_insert_with(|| effects.clone()) == effects,
                    "the contenders disagree on {name}"
                );
            }
        }
        let amounts = CONTENDERS.map(|contender| {
            geomean(
                entrants[contender as usize * PLACES..][..PLACES]
                    .iter()
                    .map(|&(_, best)| best),
            )
        });
        Ok(Work { name, amounts })
    };
    calls(subject).map(time_call).collect()
}

/// Runs this program again under Callgrind, where it calls [`make_counted`].
pub fn count(subject: &Subject, name: &str) -> Result<Vec<Work>> {
    if calls(subject).next().is_none() {
        return Ok(Vec::new());
    }
    let (_, counts) = callgrind::count(&Part::Count.child(name)?)?;
    let counts = counts.as_chunks().0;
    ensure!(
        counts.len() == calls(subject).count(),
        "Callgrind missed a call"
    );
    let works = calls(subject)
        .zip(counts)
        .map(|((_, call), &amounts)| Work {
            name: call.name.clone(),
            amounts,
        });
    Ok(works.collect())
}

pub fn make_counted(subject: &Subject) -> Result<()> {
    for (units, call) in calls(subject) {
        for contender in CONTENDERS {
            let runnable = Runnable::new(units, call, contender, 0, subject)?;
            // The first call of all sets up the harness.
            runnable.turn(&mut Vec::new(), |call| call())?;
            // The ticks of its timer would be counted, and one during exit crashes Valgrind.
            // SAFETY: these calls end without a time limit.
            unsafe { libc::signal(libc::SIGVTALRM, libc::SIG_IGN) };
            runnable.turn(&mut Vec::new(), callgrind::counted_call)?;
        }
    }
    Ok(())
}
