//! Makes a failing case small.
//!
//! It cuts and lowers the bytes that made the case, then takes out what nothing uses. Neither can
//! make a hint false or an access unsafe, so the small case shows a true fault too.

use crate::case::{Case, Param};
use crate::compare::{Failure, Tester};
use crate::inputs;
use cranelift_codegen::ir::{Function, Inst};
use fastrand::Rng;
use std::collections::HashSet;
use std::fmt;

/// The most cases that are tried.
const MAX_TRIES: usize = 4000;

/// A small case that fails. Its text is a file that `clif-prove run` replays.
pub struct Reproducer {
    /// The case.
    pub case: Case,
    /// How it fails.
    pub failure: Failure,
}

struct Shrinker<'a> {
    tester: &'a mut Tester,
    adjust: &'a dyn Fn(&mut Case),
    bytes: Vec<u8>,
    best: Reproducer,
    tries: usize,
}

pub fn shrink(
    tester: &mut Tester,
    bytes: &[u8],
    adjust: &dyn Fn(&mut Case),
    best: Reproducer,
) -> Reproducer {
    let mut shrinker = Shrinker {
        tester,
        adjust,
        bytes: bytes.to_vec(),
        best,
        tries: 0,
    };
    while shrinker.cut_statements() || shrinker.clear_runs() || shrinker.lower_bytes() {}
    shrinker.tries = 0;
    shrinker.drop_unused();
    shrinker.best
}

impl Shrinker<'_> {
    /// Deletes a statement, or puts one in the place of another that contains it.
    fn cut_statements(&mut self) -> bool {
        let mut spans = Case::with_spans(&self.bytes).1;
        self.bytes
            .truncate(spans.pop().expect("the last span is all").end);
        spans.sort_by_key(|span| std::cmp::Reverse(span.len()));
        spans.iter().filter(|outer| !outer.is_empty()).any(|outer| {
            let inside = spans
                .iter()
                .filter(|inner| inner.start > outer.start && inner.end <= outer.end);
            [&(0..0)].into_iter().chain(inside).any(|inner| {
                let bytes = &self.bytes;
                self.try_bytes(
                    [
                        &bytes[..outer.start],
                        &bytes[inner.clone()],
                        &bytes[outer.end..],
                    ]
                    .concat(),
                )
            })
        })
    }

    /// One choice often decides how many bytes are read after it, so they must go together.
    fn clear_runs(&mut self) -> bool {
        let before = size(&self.best.case);
        for length in [48, 12, 4] {
            for start in (0..self.bytes.len()).step_by(length / 4) {
                let mut bytes = self.bytes.clone();
                bytes
                    .iter_mut()
                    .skip(start)
                    .take(length)
                    .for_each(|byte| *byte = 0);
                if bytes != self.bytes {
                    self.try_bytes(bytes);
                }
            }
        }
        size(&self.best.case) < before
    }

    fn lower_bytes(&mut self) -> bool {
        let before = size(&self.best.case);
        for index in 0..self.bytes.len() {
            for lower in [0, self.bytes[index] / 2] {
                if lower < self.bytes[index] {
                    let mut bytes = self.bytes.clone();
                    bytes[index] = lower;
                    self.try_bytes(bytes);
                }
            }
        }
        size(&self.best.case) < before
    }

    fn drop_unused(&mut self) {
        for index in (0..self.best.case.hints.len()).rev() {
            let mut case = self.best.case.clone();
            case.hints.remove(index);
            self.try_case(case);
        }
        for inst in Vec::from_iter(insts(self.best.case.subject()))
            .into_iter()
            .rev()
        {
            let func = self.best.case.subject();
            let used: HashSet<_> = insts(func)
                .flat_map(|inst| func.dfg.inst_values(inst))
                .collect();
            let opcode = func.dfg.insts[inst].opcode();
            // A trap may guard an access, and a store may be the first to a stack slot.
            let is_needed = opcode.is_terminator()
                || opcode.can_trap()
                || opcode.can_store() && !func.sized_stack_slots.is_empty();
            if !is_needed
                && !func
                    .dfg
                    .inst_results(inst)
                    .iter()
                    .any(|value| used.contains(value))
            {
                let mut case = self.best.case.clone();
                case.functions[0].layout.remove_inst(inst);
                self.try_case(case);
            }
        }
    }

    fn try_bytes(&mut self, bytes: Vec<u8>) -> bool {
        let mut case = Case::from_bytes(&bytes);
        (self.adjust)(&mut case);
        let fails = self.try_case(case);
        if fails {
            self.bytes = bytes;
        }
        fails
    }

    fn try_case(&mut self, case: Case) -> bool {
        if self.tries == MAX_TRIES || size(&case) > size(&self.best.case) {
            return false;
        }
        self.tries += 1;
        let old = &self.best.failure;
        let mut inputs = Vec::from_iter(old.input.clone());
        inputs.extend(inputs::choose(&case, 256, &mut Rng::with_seed(0)));
        match self.tester.compare(&case, &[old.setting], &inputs) {
            Err(failure) if failure.fault == old.fault => {
                self.best = Reproducer { case, failure };
                true
            }
            _ => false,
        }
    }
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block))
}

fn size(case: &Case) -> usize {
    case.functions.iter().flat_map(insts).count()
}

impl fmt::Display for Reproducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { case, failure } = self;
        writeln!(f, "{}", failure.setting.header())?;
        failure
            .message
            .lines()
            .try_for_each(|line| writeln!(f, "; {line}"))?;
        for (index, func) in case.functions.iter().enumerate() {
            write!(f, "\n{func}")?;
            if index == 0 {
                case.hints
                    .iter()
                    .try_for_each(|hint| writeln!(f, "; {hint}"))?;
            }
            if index == case.entry {
                write!(f, "; args:")?;
                for (index, param) in case.params.iter().enumerate() {
                    match (*param, &failure.input) {
                        (Param::Buffer, _) => write!(f, " ptr")?,
                        (Param::Integer(interval), None) => write!(f, " {}", interval.min as i64)?,
                        (Param::Integer(interval), Some(input)) => {
                            write!(f, " {}", input.argument(index, interval) as i64)?
                        }
                    }
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
