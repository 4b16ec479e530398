//! The harness reports each way in which a call can end, and goes on working afterwards.

use clif_prove_jit::{Buffer, Error, Outcome, Program, host_isa, number_instructions};
use cranelift_codegen::data_value::DataValue::I64;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::settings::{self, Flags};
use std::{thread, time::Duration};

const TEXT: &str = "
function %quotient(i64, i64) -> i64 {
    fn0 = %nonzero(i64)
block0(v0: i64, v1: i64):
    call fn0(v0)
    v2 = udiv v0, v1
    return v2
}
function %nonzero(i64) {
block0(v0: i64):
    v1 = iadd v0, v0
    trapz v1, user7
    return
}
function %store(i64, i64) {
block0(v0: i64, v1: i64):
    store notrap v1, v0
    return
}
function %spin(i64, i64) {
block0(v0: i64, v1: i64):
    jump block1
block1:
    jump block1
}
function %recurse(i64, i64) {
    fn0 = %recurse(i64, i64)
block0(v0: i64, v1: i64):
    call fn0(v0, v1)
    return
}";

fn compile(text: &str) -> Result<Program, Error> {
    let functions = cranelift_reader::parse_functions(text).unwrap();
    let isa = host_isa(&Flags::new(settings::builder()))?;
    Program::compile(isa, functions.iter().map(number_instructions).collect())
}

fn call(program: &Program, index: usize, a: i64, b: i64) -> Outcome {
    // SAFETY: the only store is aimed at a `Buffer` or its guards.
    unsafe { program.call(index, &[I64(a), I64(b)]) }
}

fn trap(outcome: Outcome) -> (TrapCode, usize, u32) {
    match outcome {
        Outcome::Trapped(trap) => (trap.code, trap.function, trap.srcloc.bits()),
        other => panic!("the call {other}"),
    }
}

#[test]
fn many_threads_return_and_trap_at_once() {
    let work = || {
        let program = compile(TEXT).unwrap();
        for n in 1..500 {
            assert!(call(&program, 0, 3 * n, n).same_result(&Outcome::Returned(vec![I64(3)])));
            let by_zero = (TrapCode::INTEGER_DIVISION_BY_ZERO, 0, 1);
            assert_eq!(trap(call(&program, 0, n, 0)), by_zero);
            let in_callee = (TrapCode::unwrap_user(7), 1, 1);
            assert_eq!(trap(call(&program, 0, 0, n)), in_callee);
        }
    };
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
}

#[test]
fn a_store_beside_a_buffer_crashes_the_call_only() {
    let program = compile(TEXT).unwrap();
    let buffer = Buffer::new().unwrap();
    let store = |offset| call(&program, 2, buffer.address() as i64 + offset, -1);
    assert!(matches!(store(-8), Outcome::Crashed));
    assert!(matches!(store(1 << 32), Outcome::Crashed));
    assert!(store(8).is_defined());
    assert_eq!(buffer.bytes()[7..9], [0, 0xff]);
}

#[test]
fn endless_loops_and_recursion_end() {
    let mut program = compile(TEXT).unwrap();
    assert!(matches!(call(&program, 4, 0, 0), Outcome::Crashed));
    program.set_time_limit(Duration::ZERO);
    assert!(matches!(call(&program, 3, 0, 0), Outcome::TimedOut));
}

#[test]
fn an_unknown_callee_is_named() {
    let error = compile(&TEXT.replace("function %nonzero", "function %other"));
    assert_eq!(error.err().unwrap().to_string(), "%nonzero is not defined");
}
