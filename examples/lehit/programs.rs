//! Lehit's own tests have next to no needless checks. These programs have some, and checks that
//! must stay. Lehit has no `<`, and no parentheses around an operand.

use lehit::runtime::{AbiCallError, AbiCallStatus, ExecutionMode, RuntimeBuilder};

/// Runs a script that takes one argument and returns an `i32`, with checks.
macro_rules! run {
    ($script:expr, $argument:expr) => {{
        let builder = RuntimeBuilder::new().with_execution_mode(ExecutionMode::Checked);
        let mut runtime = builder.build().unwrap();
        runtime.load_script("app://main.lt", $script).unwrap();
        let entry = runtime.function("app://main.lt", "").unwrap();
        let function = entry.abi_function().unwrap();
        let mut call = function.abi_call_builder();
        call.push_rust_value_argument($argument).unwrap();
        match call.call() {
            Ok(value) => Ok(value.into_rust_value::<i32>().unwrap()),
            Err(AbiCallError::Execution(status)) => Err(status),
            Err(error) => panic!("{error}"),
        }
    }};
}

#[test]
fn a_sum_may_overflow_but_its_counter_cannot() {
    let script = "as fn(step: i32) -> i32
        let mut sum: i32 = 0
        let mut i: i32 = 0
        while i != 100 { sum += step
            i += 1 }
        return sum";
    assert_eq!(run!(script, 3_i32), Ok(300));
    assert_eq!(
        run!(script, 1_i32 << 30),
        Err(AbiCallStatus::INTEGER_OVERFLOW)
    );
}

#[test]
fn a_count_down_shifts_and_divides() {
    let script = "as fn(x: i32) -> i32
        let mut sum: i32 = 0
        let mut i: i32 = 8
        while i != 0 { let shifted = x >> i
            sum += shifted / i
            i -= 1 }
        return sum";
    assert_eq!(
        run!(script, 4096_i32),
        Ok((1..=8).map(|i| (4096 >> i) / i).sum())
    );
}

#[test]
fn halves_cannot_overflow() {
    let script = "as fn(x: i32) -> i32
        let quarter = x >> 2
        return x / 2 + quarter - 1";
    assert_eq!(run!(script, 100_i32), Ok(74));
}

#[test]
fn an_index_is_checked_once() {
    let script = "as fn(i: usize) -> i32
        let values: [i32; 4] = [1, 2, 3, 4]
        return values[i] + values[i >> 1] + values[i >> 62] + values[i]";
    assert_eq!(run!(script, 3_usize), Ok(11));
    assert_eq!(run!(script, 4_usize), Err(AbiCallStatus::BOUNDS_VIOLATION));
}

#[test]
fn a_tested_divisor_is_not_zero() {
    let script = "as fn(d: i32) -> i32
        if d != 0 { return 100 / d }
        return 0";
    assert_eq!(run!(script, -1_i32), Ok(-100));
    assert_eq!(run!(script, 0_i32), Ok(0));
}

#[test]
fn a_halved_index_stays_in_bounds() {
    let script = "as fn(start: usize) -> i32
        let values: [i32; 4] = [1, 2, 3, 4]
        let mut i = start
        let mut sum = values[i]
        while i != 0 { i >>= 1
            sum += values[i] }
        return sum";
    assert_eq!(run!(script, 3_usize), Ok(7));
    assert_eq!(run!(script, 4_usize), Err(AbiCallStatus::BOUNDS_VIOLATION));
}

#[test]
fn a_table_of_small_products_cannot_overflow_but_its_sum_may() {
    let script = "as fn(start: i32) -> i32
        let mut sum = start
        let mut row: i32 = 0
        while row != 10 { let mut column: i32 = 0
            while column != 10 { sum += row * column
                column += 1 }
            row += 1 }
        return sum";
    assert_eq!(run!(script, 0_i32), Ok(2025));
    assert_eq!(run!(script, i32::MAX), Err(AbiCallStatus::INTEGER_OVERFLOW));
}
