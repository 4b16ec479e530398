//! The answers of a `Query`.

use crate::support;
use clif_prove::{Error, Hints, Query, Runs};
use clif_prove_jit::{Outcome, Program};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, TrapCode, Value};
use cranelift_reader::{RunCommand, parse_run_command};
use std::ops::RangeInclusive;

const FUNCTION: &str = "
function %f(i64, i32, i32, f32) {
block0(v0: i64, v1: i32, v2: i32, v3: f32):
    v4 = load.i32 v0
    v5 = load.i32 v0
    v6 -> v1
    v7 = iconst.i32 0
    v8 = iconst.i32 15
    v9 = band v4, v8
    v10 = icmp ule v6, v2
    trapz v10, user1
    jump block1(v7, v1)

block1(v11: i32, v12: i32):
    v13 = icmp ult v11, v12
    brif v13, block2, block3

block2:
    v14 = iconst.i32 1
    v15 = iadd v11, v14
    jump block1(v15, v12)

block3:
    return

block4:
    v16 = iconst.i32 -1
    jump block1(v16, v16)
}
; hint: value v2 unsigned 0..=100
";

struct Asker(Function, Query);

impl Asker {
    fn new() -> Self {
        let case = support::case(FUNCTION);
        let query = Query::new(&case.func, &*support::host("none"), &case.hints);
        Self(case.func, query.unwrap())
    }

    fn end(&self, block: u32) -> Inst {
        self.0.layout.last_inst(Block::from_u32(block)).unwrap()
    }

    fn range(&mut self, value: u32, block: u32, runs: Runs) -> Option<RangeInclusive<u64>> {
        let end = self.end(block);
        Some(self.1.range(Value::from_u32(value), end, runs)?.unsigned())
    }

    fn is_below(&mut self, a: u32, b: u32, block: u32, runs: Runs) -> Option<bool> {
        let ([a, b], end) = ([a, b].map(Value::from_u32), self.end(block));
        self.1.compare(IntCC::UnsignedLessThan, a, b, end, runs)
    }
}

#[test]
fn tests_and_hints_count_in_real_runs() {
    let mut asker = Asker::new();
    assert_eq!(asker.range(2, 0, Runs::Executed), Some(0..=100));
    assert_eq!(asker.range(11, 2, Runs::Executed), Some(0..=99));
    assert_eq!(asker.is_below(11, 2, 2, Runs::Executed), Some(true));
    assert_eq!(asker.is_below(11, 1, 3, Runs::Executed), Some(false));
    assert_eq!(asker.is_below(11, 2, 3, Runs::Executed), None);
}

#[test]
fn only_arithmetic_counts_under_speculation() {
    let mut asker = Asker::new();
    assert_eq!(asker.range(9, 2, Runs::Speculated), Some(0..=15));
    assert_eq!(
        asker.range(11, 2, Runs::Speculated),
        Some(0..=u32::MAX.into())
    );
    assert_eq!(asker.is_below(11, 2, 2, Runs::Speculated), None);
    assert_eq!(asker.is_below(8, 9, 2, Runs::Speculated), Some(false));
}

#[test]
fn an_alias_is_its_value_but_a_repeated_load_is_not() {
    let mut asker = Asker::new();
    assert_eq!(asker.range(6, 0, Runs::Executed), Some(0..=100));
    assert_eq!(asker.is_below(6, 1, 0, Runs::Executed), Some(false));
    assert_eq!(asker.is_below(4, 5, 0, Runs::Executed), None);
}

#[test]
fn a_question_that_makes_no_sense_has_no_answer() {
    let mut asker = Asker::new();
    let cases = [
        (3, 0, "a float"),
        (15, 3, "not defined there"),
        (16, 3, "never defined"),
        (1, 4, "not reached"),
        (17, 0, "no value"),
    ];
    for (value, block, why) in cases {
        assert_eq!(asker.range(value, block, Runs::Executed), None, "{why}");
    }
    assert_eq!(asker.is_below(0, 1, 0, Runs::Executed), None, "two types");
    let (v9, past) = (
        Value::from_u32(9),
        Inst::from_u32(asker.0.dfg.num_insts() as u32),
    );
    for inst in [past, asker.0.dfg.value_def(v9).unwrap_inst()] {
        assert_eq!(asker.1.range(v9, inst, Runs::Executed), None);
    }
}

#[test]
fn bad_input_is_an_error() {
    let (mut func, isa) = (Asker::new().0, support::host("none"));
    let mut hints = Hints::new();
    hints.value(Value::from_u32(99)).nonzero();
    assert!(matches!(
        Query::new(&func, &*isa, &hints),
        Err(Error::Hint(_))
    ));
    let end = func.layout.last_inst(Block::from_u32(3)).unwrap();
    func.layout.remove_inst(end);
    assert!(matches!(
        Query::new(&func, &*isa, &Hints::new()),
        Err(Error::Codegen(_))
    ));
}

const WRONG: TrapCode = TrapCode::unwrap_user(99);

/// Tests before each instruction what the query says of its operands. Gives the number of tests.
fn insert_answers(func: &mut Function, mut query: Query) -> usize {
    let insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    let mut count = 0;
    for inst in insts.collect::<Vec<_>>() {
        let values = Vec::from_iter(func.dfg.inst_values(inst));
        let mut cursor = FuncCursor::new(func).at_inst(inst);
        let mut tests = Vec::new();
        for &a in &values {
            let Some(range) = query.range(a, inst, Runs::Executed) else {
                continue;
            };
            let ty = cursor.func.dfg.value_type(a);
            let (unsigned, signed) = (range.unsigned(), range.signed());
            for (cc, end) in [
                (IntCC::UnsignedGreaterThanOrEqual, *unsigned.start()),
                (IntCC::UnsignedLessThanOrEqual, *unsigned.end()),
                (IntCC::SignedGreaterThanOrEqual, *signed.start() as u64),
                (IntCC::SignedLessThanOrEqual, *signed.end() as u64),
            ] {
                let pattern = end & u64::MAX >> (64 - ty.bits());
                tests.push((cc, a, cursor.ins().iconst(ty, pattern as i64)));
            }
            for (&b, &cc) in values
                .iter()
                .flat_map(|b| IntCC::all().iter().map(move |cc| (b, cc)))
            {
                let answer = query
                    .compare(cc, a, b, inst, Runs::Executed)
                    .filter(|_| a < b);
                tests.extend(answer.map(|holds| (if holds { cc } else { cc.complement() }, a, b)));
            }
        }
        for (cc, a, b) in tests {
            let holds = cursor.ins().icmp(cc, a, b);
            cursor.ins().trapz(holds, WRONG);
            count += 1;
        }
    }
    count
}

#[test]
fn answers_hold_in_the_runs_of_the_filetests() {
    let (isa, mut answers, mut calls) = (support::host("none"), 0, 0);
    // A file that makes no call may have code that the host cannot compile.
    let makes_calls = |cases: &Vec<support::Case>| {
        let mut comments = cases.iter().flat_map(|case| &case.comments);
        comments.any(|comment| comment.contains("run:") || comment.contains("traps:"))
    };
    for mut cases in
        support::files_in(&["hazards", "hints", "ranges", "relations"]).filter(makes_calls)
    {
        for case in &mut cases {
            let query = Query::new(&case.func, &*isa, &case.hints).unwrap();
            answers += insert_answers(&mut case.func, query);
        }
        let functions = cases.iter().map(|case| case.func.clone());
        let program = Program::compile(isa.clone(), functions.collect()).unwrap();
        for (index, case) in cases.iter().enumerate() {
            for comment in &case.comments {
                let call = comment
                    .split(" ==")
                    .next()
                    .unwrap()
                    .replace("traps:", "print:")
                    .replace("run:", "print:");
                let Ok(Some(RunCommand::Print(call))) =
                    parse_run_command(&call, &case.func.signature)
                else {
                    continue;
                };
                // SAFETY: these are the calls that the filetests make.
                let outcome = unsafe { program.call(index, &call.args) };
                let is_wrong = matches!(outcome, Outcome::Trapped(trap) if trap.code == WRONG);
                assert!(outcome.is_defined() && !is_wrong, "{comment}: {outcome}");
                calls += 1;
            }
        }
    }
    assert!(
        answers > 10_000 && calls > 200,
        "only {answers} answers and {calls} calls"
    );
}
