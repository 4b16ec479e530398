//! The programs give what the same work in Rust gives, and keep the checks that can fail.

use super::*;
use cranelift_codegen::{ir::UserFuncName, isa, settings};

/// Runs `source` without the pass and with it.
fn assert_gives(
    source: &str,
    input: &[Vec<i64>],
    ending: std::result::Result<i64, TrapCode>,
    output: &[Vec<i64>],
) {
    let program = syntax::parse(source).unwrap();
    for compiler in [Compiler::Stock, Compiler::WithPass] {
        let mut arrays = input.to_vec();
        let code = jit::compile(&program, compiler).unwrap();
        assert_eq!(code.run(&mut arrays), ending);
        assert_eq!(arrays, output);
    }
}

/// The lines on which the pass keeps a check.
fn kept(source: &str) -> Vec<u32> {
    let code = jit::compile(&syntax::parse(source).unwrap(), Compiler::WithPass).unwrap();
    assert!(code.report.checks().removed > 0);
    let remarks = code.report.remarks().iter();
    let remarks = remarks.filter(|remark| remark.first_trip_of.is_none());
    let kept = remarks.filter(|remark| remark.kind.traps() && !remark.outcome.is_removed());
    kept.map(|remark| remark.srcloc.bits()).collect()
}

#[test]
fn sort_sorts() {
    for length in [0, 1, 2, 300] {
        let mut sorted = scattered(length);
        sorted.sort();
        assert_gives(SORT, &[scattered(length)], Ok(0), &[sorted]);
    }
}

#[test]
fn sieve_counts_primes() {
    let composite = (0..100).map(|n| (2..n).any(|d| n % d == 0).into());
    assert_gives(SIEVE, &[vec![0; 100]], Ok(25), &[composite.collect()]);
}

#[test]
fn product_multiplies_and_traps_on_overflow() {
    let a = scattered(10_000);
    let element = |at: usize| {
        (0..100)
            .map(|k| a[at / 100 * 100 + k] * a[k * 100 + at % 100])
            .sum()
    };
    let output = [a.clone(), a.clone(), (0..10_000).map(element).collect()];
    assert_gives(PRODUCT, &vec![a; 3], Ok(0), &output);

    let huge = vec![vec![1 << 31; 10_000]; 3];
    assert_gives(PRODUCT, &huge, Err(TrapCode::INTEGER_OVERFLOW), &huge);
}

#[test]
fn search_finds_the_first_place() {
    let input = [vec![1, 3, 3, 7], vec![0, 3, 4, 8]];
    assert_gives(SEARCH, &input, Ok(0), &[input[0].clone(), vec![0, 1, 3, 4]]);
}

#[test]
fn off_by_one_traps_after_its_last_store() {
    let trap = Err(TrapCode::HEAP_OUT_OF_BOUNDS);
    assert_gives(OFF_BY_ONE, &[vec![1, 2, 3]], trap, &[vec![2, 3, 3]]);
}

#[test]
fn only_the_checks_that_may_fail_stay() {
    assert_eq!(kept(SORT), []);
    assert_eq!(kept(PRODUCT), [7, 7], "the product and the sum of elements");
    assert_eq!(kept(OFF_BY_ONE), [3]);
    assert!(kept(SIEVE).iter().all(|&line| line == 5), "only the count");
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let error = |source| {
        let program = syntax::parse(source).map_err(Into::into);
        let compiled = program.and_then(|program| jit::compile(&program, Compiler::Stock));
        compiled.err().unwrap().to_string()
    };
    assert_eq!(error("fn f() {\n x = (1 }"), "line 2: expected `)`");
    assert_eq!(
        error("fn f() {\n\n x = y }"),
        "line 3: there is no variable `y`"
    );
}

#[test]
fn the_example_runs() {
    main().unwrap();
}

/// The benchmark reads that file.
#[test]
fn the_clif_beside_the_programs_is_what_they_translate_to() {
    let flags = settings::Flags::new(settings::builder());
    let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu").unwrap();
    let isa = isa.finish(flags).unwrap();
    let mut text = "target x86_64\n".to_owned();
    for source in [SORT, SIEVE, PRODUCT, SEARCH] {
        let program = syntax::parse(source).unwrap();
        let (mut func, hints) = translate::translate(&program, &*isa).unwrap();
        func.name = UserFuncName::testcase(program.name);
        text += &format!("\n{func}{hints}");
    }
    assert!(
        include_str!("programs/translated.clif")
            .lines()
            .eq(text.lines()),
        "programs/translated.clif should be:\n{text}"
    );
}
