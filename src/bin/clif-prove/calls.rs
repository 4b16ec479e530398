//! The comments that call their function: `run:`, `print:`, `traps:` and `args:`.

use crate::source::Comment;
use anyhow::{Context, Result, anyhow, bail, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::immediates::Imm64;
use cranelift_codegen::ir::{Signature, TrapCode, Type};
use cranelift_reader::{Comparison, Invocation, RunCommand, parse_run_command};

pub enum Call {
    /// One call with these arguments.
    Fixed(Invocation, Expectation),
    /// Seeded random calls.
    Random(Vec<(Role, Type)>),
}

pub enum Expectation {
    Equal(Vec<DataValue>),
    Unequal(Vec<DataValue>),
    Trap(Option<TrapCode>),
    Print,
}

/// What a parameter is given in a random call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Pointer,
    Length,
    Any,
    Constant(i64),
}

/// The keyword of a call, and what follows its colon.
fn split(comment: &Comment) -> Option<(&str, &str)> {
    let text = comment.text.split(';').next()?.trim_end();
    match text
        .split_once(':')
        .map(|(word, rest)| (word.trim_end(), rest))
    {
        Some(call @ ("run" | "print" | "traps" | "args", _)) => Some(call),
        None if matches!(text, "run" | "print") => Some((text, "")),
        _ => None,
    }
}

pub fn is_call(comment: &Comment) -> bool {
    split(comment).is_some()
}

/// The call in `comment`, if it is one, of a function with this signature.
pub fn parse(comment: &Comment, signature: &Signature) -> Result<Option<Call>> {
    let command = |text: &str| {
        let parsed = parse_run_command(text, signature).map_err(|error| anyhow!(error.message))?;
        parsed.context("expected a call")
    };
    let Some((keyword, rest)) = split(comment) else {
        return Ok(None);
    };
    if keyword == "args" {
        return Ok(Some(Call::Random(roles(rest, signature)?)));
    }
    let call = if keyword == "traps" {
        let (call, code) = rest.split_once("==").unzip();
        let code = code.map(str::trim).map(|code| {
            let parsed = code.parse().ok();
            parsed.with_context(|| format!("`{code}` is not a trap code"))
        });
        let call = call.unwrap_or(rest).trim_end();
        ensure!(call.ends_with(')'), "expected `%f(..)` or `%f(..) == CODE`");
        let (RunCommand::Print(call) | RunCommand::Run(call, ..)) =
            command(&format!("print: {call}"))?;
        Call::Fixed(call, Expectation::Trap(code.transpose()?))
    } else {
        match command(&comment.text)? {
            RunCommand::Print(call) => Call::Fixed(call, Expectation::Print),
            // The reader gives a bare `run` an `i8` to compare with, whatever the result's type.
            RunCommand::Run(call, ..) if rest.is_empty() => {
                let zero = DataValue::from_integer(0, signature.returns[0].value_type)?;
                Call::Fixed(call, Expectation::Unequal(vec![zero]))
            }
            RunCommand::Run(call, Comparison::Equals, values) => {
                Call::Fixed(call, Expectation::Equal(values))
            }
            RunCommand::Run(call, Comparison::NotEquals, values) => {
                Call::Fixed(call, Expectation::Unequal(values))
            }
        }
    };
    Ok(Some(call))
}

fn roles(words: &str, signature: &Signature) -> Result<Vec<(Role, Type)>> {
    let (given, wanted) = (words.split_whitespace().count(), signature.params.len());
    ensure!(given == wanted, "{given} roles for {wanted} parameters");
    let types = signature.params.iter().map(|param| param.value_type);
    let roles = words.split_whitespace().zip(types).map(|(word, ty)| {
        let role = match (word, word.parse::<Imm64>()) {
            ("ptr", _) => Role::Pointer,
            ("len", _) => Role::Length,
            ("int", _) => Role::Any,
            (_, Ok(number)) => Role::Constant(number.bits()),
            _ => bail!("expected `ptr`, `len`, `int` or a number, found `{word}`"),
        };
        let fits = ty.is_int() && (role != Role::Pointer || ty.bits() == usize::BITS);
        ensure!(fits, "`{word}` does not suit a parameter of type {ty}");
        Ok((role, ty))
    });
    roles.collect()
}

impl Role {
    /// A random value for this role. A pointer comes from its buffer instead.
    pub fn draw(self, ty: Type, rng: &mut fastrand::Rng) -> i128 {
        match (self, rng.u8(..4)) {
            (Self::Constant(number), _) => number.into(),
            (_, 0) => rng.i128(0..10),
            (Self::Length, _) | (_, 1) => rng.i128(0..1100),
            // Beside zero, a limit of the type, or another power of two.
            (_, 2) => {
                let any_power = 1 << rng.u32(..ty.bits());
                let edges = [0, 1 << (ty.bits() - 1), any_power];
                i128::wrapping_add(edges[rng.usize(..edges.len())], rng.i128(-3..=3))
            }
            _ => rng.i128(..),
        }
    }
}
