//! How fast the calls of `bench:` lines run with loops versioned, against stock Cranelift.
//!
//! `cargo bench --bench versioning -- [FILE.clif]`

use anyhow::{Context as _, Result, ensure};
use clif_prove::{Config, Hints, Optimizer, lowering_isa};
use clif_prove_jit::{Buffer, Outcome, Program, host_isa};
use cranelift_codegen::Context;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_reader::{ParseOptions, parse_functions, parse_test};
use std::time::{Duration, Instant};

/// The shortest of so many turns counts. The contenders take their turns in rotation.
const TURNS: usize = 200;
const CALLS_PER_TURN: usize = 100;
/// A short loop's speed depends on where it lies, so each contender is timed at so many places.
const PLACES: usize = 8;

fn main() -> Result<()> {
    let file = std::env::args().skip(1).find(|arg| arg != "--bench");
    let file = file.unwrap_or("tests/filetests/kernels/versioning.clif".into());
    let text = std::fs::read_to_string(&file).context(file)?;
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    let isa = host_isa(&settings::Flags::new(flags))?;

    println!(
        "{:<16}checks left   times stock speed: default  versioned  unchecked",
        ""
    );
    let mut ratios = Vec::new();
    for (func, details) in parse_test(&text, ParseOptions::default())?.functions {
        let mut comments = details.comments.iter();
        let Some(words) = comments.find_map(|each| each.text.strip_prefix("; bench:")) else {
            continue;
        };
        let (contenders, left) = contenders(&func, &*isa)?;
        let times = time(&contenders, words, &*isa)?;
        let row = [1, 2, 3].map(|index| times[0] / times[index]);
        print(&func.name.to_string(), &left.to_string(), row);
        ratios.push(row);
    }
    let mean = |column| {
        ratios
            .iter()
            .map(|row: &[f64; 3]| f64::ln(row[column]))
            .sum::<f64>()
            / ratios.len() as f64
    };
    print("geomean", "", [0, 1, 2].map(|column| mean(column).exp()));
    Ok(())
}

fn print(name: &str, left: &str, [default, versioned, unchecked]: [f64; 3]) {
    println!("{name:<16}{left:>11}{default:>29.2}{versioned:>11.2}{unchecked:>11.2}");
}

/// Stock, default, versioned and with every check deleted; and the checks left in code that is not cold.
fn contenders(func: &Function, isa: &dyn TargetIsa) -> Result<([Function; 4], usize)> {
    let optimized = |config: Config| -> Result<Function> {
        let mut ctx = Context::for_function(func.clone());
        Optimizer::new(config).optimize(&mut ctx, isa, &Hints::new())?;
        Ok(ctx.func)
    };
    let stock = optimized(Config::default().only([]))?;
    let versioned = optimized(Config::default().version_loops(true))?;
    let left = delete_checks(&mut versioned.clone());
    let mut unchecked = Context::for_function(stock.clone());
    delete_checks(&mut unchecked.func);
    unchecked.optimize(isa, &mut Default::default())?;
    Ok((
        [
            stock,
            optimized(Config::default())?,
            versioned,
            unchecked.func,
        ],
        left,
    ))
}

/// Deletes the checks outside cold blocks, and counts them. The mid-end has made each a conditional trap.
fn delete_checks(func: &mut Function) -> usize {
    let warm = func
        .layout
        .blocks()
        .filter(|&block| !func.layout.is_cold(block));
    let checks: Vec<_> = warm
        .flat_map(|block| func.layout.block_insts(block))
        .filter(|&inst| {
            matches!(
                func.dfg.insts[inst].opcode(),
                Opcode::Trapz | Opcode::Trapnz
            )
        })
        .collect();
    checks
        .iter()
        .for_each(|&check| func.layout.remove_inst(check));
    checks.len()
}

/// For each contender, the geometric mean over its places of the seconds that a turn takes.
fn time(contenders: &[Function; 4], words: &str, isa: &dyn TargetIsa) -> Result<[f64; 4]> {
    let (mut buffers, mut args) = (Vec::new(), Vec::new());
    for (word, param) in words
        .split_whitespace()
        .zip(&contenders[0].signature.params)
    {
        let number = match word {
            "ptr" => {
                let buffer = buffers.push_mut(Buffer::new()?);
                buffer.bytes_mut().copy_from_slice(&Buffer::pattern(0, 0));
                buffer.address() as i128
            }
            _ => word.parse()?,
        };
        args.push(DataValue::from_integer(number, param.value_type)?);
    }
    let mut programs = Vec::new();
    for func in contenders {
        for place in 0..PLACES {
            let mut functions = vec![padding()?; place];
            functions.extend([func.clone(), repeater(func)?]);
            programs.push((Program::compile(lowering_isa(isa)?, functions)?, place + 1));
        }
    }
    let mut best = vec![Duration::MAX; programs.len()];
    for _ in 0..TURNS {
        for ((program, repeater), best) in programs.iter().zip(&mut best) {
            let start = Instant::now();
            // SAFETY: a `bench:` call stays within its buffers.
            let outcome = unsafe { program.call(*repeater, &args) };
            *best = start.elapsed().min(*best);
            ensure!(
                matches!(outcome, Outcome::Returned(_)),
                "the call {outcome}"
            );
        }
    }
    let logs: Vec<_> = best.iter().map(|time| time.as_secs_f64().ln()).collect();
    Ok([0, 1, 2, 3]
        .map(|index| (logs[index * PLACES..][..PLACES].iter().sum::<f64>() / PLACES as f64).exp()))
}

fn padding() -> Result<Function> {
    Ok(parse_functions("function %padding() {\nblock0:\nreturn\n}")?.remove(0))
}

/// A function that calls `func` many times, so that the harness's own cost does not count.
fn repeater(func: &Function) -> Result<Function> {
    let types = || {
        func.signature
            .params
            .iter()
            .map(|param| param.value_type)
            .enumerate()
    };
    let list = |word: fn((usize, _)) -> String| Vec::from_iter(types().map(word)).join(", ");
    let text = format!(
        "function %repeat({}) system_v {{\nfn0 = {}{}\nblock0({}):\n{}return\n}}",
        list(|(_, ty)| format!("{ty}")),
        func.name,
        func.signature,
        list(|(index, ty)| format!("v{index}: {ty}")),
        (0..CALLS_PER_TURN)
            .map(|call| {
                let result = if func.signature.returns.is_empty() {
                    String::new()
                } else {
                    format!("v{} = ", 100 + call)
                };
                format!(
                    "{result}call fn0({})\n",
                    list(|(index, _)| format!("v{index}"))
                )
            })
            .collect::<String>(),
    );
    Ok(parse_functions(&text)?.remove(0))
}
