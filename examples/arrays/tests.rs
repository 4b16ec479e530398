//! The programs give what the same work in Rust gives, and keep the checks that can fail.

use super::*;
use clif_prove::Effort;
use runtime::Object::Null;
use runtime::{Deopt, Reason};

type Ending = std::result::Result<i64, Deopt>;

/// Runs `source` without the pass, and with it in several ways. The audits also test the hints.
#[track_caller]
fn assert_gives(source: &str, input: &[Object], ending: Ending, output: &[Object]) {
    let program = syntax::parse(source).unwrap();
    let objects = output.to_vec();
    let expected = Outcome { ending, objects };
    assert_eq!(jit::compile_stock(&program).unwrap().run(input).0, expected);
    for &effort in Effort::ALL {
        for audit in [false, true] {
            let config = Config::default().effort(effort).audit(audit);
            let (code, _) = jit::compile(&program, config).unwrap();
            assert_eq!(code.run(input).0, expected, "at {effort}");
        }
    }
}

fn deopt(reason: Reason, line: i64, locals: &[i64]) -> Ending {
    let locals = locals.to_vec();
    Err(Deopt {
        reason,
        line,
        locals,
    })
}

/// The lines on which the pass keeps a check, other than on the first trip of a loop.
fn kept(source: &str) -> Vec<u32> {
    let config = Config::default().remarks(true).remedies(false);
    let (_, report) = jit::compile(&syntax::parse(source).unwrap(), config).unwrap();
    assert!(report.checks().removed > 0);
    let kept = fates(&report).filter(|&(_, fate)| fate == Fate::Kept);
    let mut lines = Vec::from_iter(kept.map(|(line, _)| line));
    lines.sort();
    lines
}

#[test]
fn sort_sorts() {
    for length in [0, 1, 2, 300] {
        let mut sorted = scattered(length);
        sorted.sort();
        assert_gives(SORT, &[Array(scattered(length))], Ok(0), &[Array(sorted)]);
    }
    assert_gives(SORT, &[Null], deopt(Reason::Null, 2, &[]), &[Null]);
}

#[test]
fn sieve_counts_primes() {
    let composite = (0..100).map(|n| (2..n).any(|d| n % d == 0).into());
    assert_gives(
        SIEVE,
        &[Array(vec![0; 100])],
        Ok(25),
        &[Array(composite.collect())],
    );
}

#[test]
fn product_multiplies_and_deoptimizes_on_overflow() {
    let a = scattered(10_000);
    let element = |at: usize| {
        (0..100)
            .map(|k| a[at / 100 * 100 + k] * a[k * 100 + at % 100])
            .sum()
    };
    let output = [a.clone(), a.clone(), (0..10_000).map(element).collect()];
    assert_gives(PRODUCT, &vec![Array(a); 3], Ok(0), &output.map(Array));

    let huge = vec![Array(vec![1 << 31; 10_000]); 3];
    assert_gives(
        PRODUCT,
        &huge,
        deopt(Reason::Overflow, 7, &[0, 0, 1 << 62, 1]),
        &huge,
    );
}

#[test]
fn search_finds_the_first_place() {
    let input = [vec![1, 3, 3, 7], vec![0, 3, 4, 8]].map(Array);
    assert_gives(
        SEARCH,
        &input,
        Ok(0),
        &[input[0].clone(), Array(vec![0, 1, 3, 4])],
    );
}

#[test]
fn histogram_counts_and_deoptimizes_on_a_null_row() {
    let mut rows = vec![
        Array(vec![0, -1, 256, 0]),
        Array(Vec::new()),
        Array(vec![255, 0]),
    ];
    assert_gives(
        HISTOGRAM,
        &[Rows(rows.clone())],
        Ok(3),
        &[Rows(rows.clone())],
    );
    rows[2] = Null;
    assert_gives(
        HISTOGRAM,
        &[Rows(rows.clone())],
        deopt(Reason::Null, 4, &[2]),
        &[Rows(rows)],
    );
}

#[test]
fn distinct_grows_its_list() {
    let a = Array((0..40).map(|i| i % 13).collect());
    let seen = List([5].into_iter().chain((0..13).filter(|&i| i != 5)).collect());
    assert_gives(DISTINCT, &[a.clone(), List(vec![5])], Ok(13), &[a, seen]);
}

#[test]
fn off_by_one_deoptimizes_after_its_last_store() {
    let ending = deopt(Reason::Bounds, 3, &[2]);
    assert_gives(
        OFF_BY_ONE,
        &[Array(vec![1, 2, 3])],
        ending,
        &[Array(vec![2, 3, 3])],
    );
}

#[test]
fn each_other_check_can_fail() {
    for (body, reason) in [
        ("return a[0] / a[1]", Reason::DivisionByZero),
        ("return a[2] / a[0]", Reason::Overflow),
        ("return len(new(a[0]))", Reason::BadLength),
        ("return new(4)[4]", Reason::Bounds),
        ("return xs[len(xs)]", Reason::Bounds),
    ] {
        let input = [Array(vec![-1, 0, i64::MIN]), List(vec![7])];
        let source = format!("fn f(a[], xs: list) {{ {body} }}");
        assert_gives(&source, &input, deopt(reason, 1, &[]), &input);
    }
}

#[test]
fn only_the_checks_that_may_fail_stay() {
    assert_eq!(kept(SORT), [2], "the first null check");
    assert_eq!(kept(SIEVE), [3], "the first null check");
    assert_eq!(
        kept(PRODUCT),
        [2, 2, 2, 7, 7],
        "nulls, and the product and the sum of elements"
    );
    assert_eq!(kept(HISTOGRAM), [3, 4, 7], "null rows, and the count");
    assert_eq!(kept(DISTINCT), [2, 11], "only null checks");
    assert_eq!(kept(OFF_BY_ONE), [2, 3]);
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (source, error) in [
        ("fn f() {\n x = (1 }", "line 2: expected `)`"),
        ("fn f() {\n\n x = y }", "line 3: there is no variable `y`"),
        (
            "fn f(m[][]) {\n m[0] = 1 }",
            "line 2: expected an array, found an integer",
        ),
        (
            "fn f(a[]) {\n a = 1 }",
            "line 2: expected an array, found an integer",
        ),
    ] {
        let program = syntax::parse(source).map_err(Into::into);
        let compiled = program.and_then(|program| jit::compile_stock(&program));
        assert_eq!(compiled.err().unwrap().to_string(), error);
    }
}

#[test]
fn the_example_runs() {
    main().unwrap();
}
