//! Reading hints, and learning which of them matched nothing or no longer hold.

use crate::support::{LEVELS, case, x64};
use clif_prove::{Config, Effort, Hints, Optimizer};

/// `v6` is an alias that is used, and `v7` one that is not. `fn1` is never called.
const SUBJECT: &str = r#"
function %f(i64) -> i64 {
    region0 = 7 "length"
    fn0 = u0:1() -> i64
    fn1 = u0:2() -> i64
    fn2 = u0:3(i64, i32) -> i64
block0(v0: i64):
    v1 = load.i64 notrap region0 v0+8
    v4 = load.i64 notrap v0+32
    v2 = call fn0()
    v5 = iconst.i32 0
    v8 = call fn2(v4, v5)
    v6 -> v1
    v7 -> v2
    v3 = iadd v6, v2
    return v3
}
"#;

const MATCHING: &str = "\
; hint: value v6 nonzero
; hint: loads i64 param 0 offset 8 stable
; hint: loads i64 region 7 offset 8 nonzero
; hint: callee fn0 result 0 nonzero
; hint: callee u0:1 writes_nothing
; hint: value v6 ult v2
; hint: callee u0:3 result 0 sle argument 0
; hint: fields i64 region 7 offset 8 ne param 0 offset 32
";

const UNMATCHED: &str = "\
; hint: value v7 nonzero
; hint: loads i64 param 0 offset 16 stable
; hint: loads i32 param 0 offset 8 stable
; hint: loads i64 param 0 deref 8 offset 0 nonzero
; hint: loads i64 region 7 offset 0 nonzero
; hint: loads i64 region 8 offset 8 nonzero
; hint: callee fn1 result 0 nonzero
; hint: callee u0:9 writes_nothing
; hint: value v7 ult v0
; hint: callee u0:9 result 0 sle argument 0
; hint: fields i64 region 7 offset 8 ule param 0 offset 40
";

#[test]
fn just_the_hints_that_match_nothing_are_reported() {
    for isa in LEVELS.map(x64) {
        for &effort in Effort::ALL {
            for unmatched in ["", UNMATCHED] {
                let case = case(&format!("{SUBJECT}{MATCHING}{unmatched}"));
                let (_, report) = case.optimize(Config::default().effort(effort), &*isa);
                assert_eq!(report.unmatched_hints().to_string(), unmatched);
            }
        }
    }
}

#[test]
fn comments_are_added_all_or_none() {
    let (func, mut hints) = (case(SUBJECT).func, Hints::new());
    let comments = || MATCHING.lines().chain(["; prose"]);
    assert_eq!(hints.add_comments(comments(), &func), Ok(8));
    assert_eq!(hints.to_string(), MATCHING);

    let with_a_bad_one = comments().chain(["hint: value v99 nonzero", "hint: junk"]);
    let (index, error) = hints.add_comments(with_a_bad_one, &func).unwrap_err();
    assert_eq!(index, 9);
    assert_eq!(error.to_string(), "the function defines no value v99");
    assert_eq!(hints.to_string(), MATCHING);
}

#[test]
fn a_bad_relation_is_refused_with_its_cause() {
    let func = case(
        &SUBJECT
            .replace("(i64) -> i64 {", "(i64, i64) -> i64 {")
            .replace("v0: i64", "v0: i64, v10: i64"),
    )
    .func;
    for (hint, cause) in [
        (
            "value v1 ule v5",
            "`value v1 ule v5` compares an i64 with an i32",
        ),
        ("value v1 ule v1", "names one value twice"),
        ("value v1 ule v99", "the function defines no value v99"),
        ("value v1 ule 5", "expected a value such as `v3`, found `5`"),
        (
            "value v1 <= v2",
            "or a comparison such as `ule`, found `<=`",
        ),
        ("value v1 ule v2 nonzero", "expected the end of the hint"),
        (
            "callee fn2 result 0 ule argument 1",
            "compares an i64 with an i32",
        ),
        (
            "callee u0:3 result 0 ule argument 2",
            "u0:3 has no argument 2",
        ),
        ("callee fn2 result 1 ule argument 0", "fn2 has no result 1"),
        (
            "callee fn9 result 0 ule argument 0",
            "the function declares no fn9",
        ),
        (
            "callee fn2 result 0 ule v0",
            "expected `argument`, found `v0`",
        ),
        (
            "fields i64 param 0 param 0 offset 8",
            "expected a comparison",
        ),
        (
            "fields i64 param 0 ule param 0 offset 0",
            "names one field twice",
        ),
        ("fields i64 param 0 ule param 1", "starts at two parameters"),
        (
            "fields i64 region 7 ule param 2",
            "the function has no parameter 2",
        ),
    ] {
        let added = Hints::new().add_comment(&format!("hint: {hint}"), &func);
        let error = added.unwrap_err().to_string();
        assert!(error.contains(cause), "`{hint}`: {error}");
    }
}

/// The e-graph may lift a `can_move` load above the branch under which its hint holds.
#[test]
fn a_hint_lasts_only_if_its_load_stays_in_place() {
    let hint = "; hint: loads i64 region 7 offset 8 unsigned 0..=9\n";
    for (flags, level, lasting) in [
        ("readonly can_move", "speed", ""),
        ("readonly can_move", "none", hint),
        ("", "speed", hint),
    ] {
        let case = case(&format!(
            r#"function %f(i64, i64) -> i64 {{
                region0 = 7 "length"
            block0(v0: i64, v1: i64):
                brif v1, block1, block2
            block1:
                v2 = load.i64 notrap {flags} region0 v0+8
                return v2
            block2:
                return v1
            }}
            ; hint: value v0 nonzero
            {hint}"#
        ));
        let (isa, mut optimizer) = (x64(level), Optimizer::default());
        let (func, _) = case.optimize_with(&mut optimizer, &*isa);
        let found = optimizer.lasting_hints(&func, &*isa, &case.hints);
        assert_eq!(found.to_string(), lasting, "`{flags}` at {level}");
    }
}
