//! The prover, mostly as its user sees it: through the tool.

use clif_prove_rules::{RuleSet, Source};
use std::{fs, path::Path, process::Command};

struct Run {
    code: i32,
    out: String,
    err: String,
}

fn tool(folder: &Path, arguments: &[&str]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_clif-rules"));
    let output = command
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

fn run(text: &str, arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("test.rules"), text).unwrap();
    tool(folder.path(), &[arguments, &["test.rules"]].concat())
}

#[track_caller]
fn expect(text: &str, code: i32, phrases: &[&str]) -> Run {
    let run = run(text, &["prove"]);
    let all = format!("{}{}", run.out, run.err);
    assert_eq!(run.code, code, "{all}");
    for phrase in phrases {
        assert!(all.contains(phrase), "no `{phrase}` in:\n{all}");
    }
    run
}

#[test]
fn every_shipped_rule_is_proved_and_on_record() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../rules");
    let run = tool(&folder, &["prove", "--timeout=600", "."]);
    assert_eq!((run.code, run.err.as_str()), (0, ""));
    let rules = RuleSet::new(Source::read(&folder).unwrap()).unwrap();
    assert!(run.out.ends_with(&format!(
        "\n{} proved, 0 skipped, 0 refused\n",
        rules.rules().len()
    )));
    assert_eq!(
        fs::read_to_string(folder.join("proofs.txt")).unwrap(),
        rules.record()
    );
}

#[test]
fn a_wrong_rule_gets_the_smallest_counterexample() {
    let expected = "\
error: rule `mul_is_add` is wrong
 --> test.rules:1:13
  |
1 | mul_is_add: imul(a, b)
  |             ^^^^^^^^^^ the pattern gives 0
2 |     => iadd(a, b)
  |        ^^^^^^^^^^ but the target gives 1
  |
  = note: counterexample at 8 bits:
            a = 0
            b = 1

";
    assert_eq!(
        expect("mul_is_add: imul(a, b)\n    => iadd(a, b)\n", 1, &[]).err,
        expected
    );
}

#[test]
fn a_counterexample_passes_the_checks() {
    let rule =
        "mul_is_add: imul(a, b) check a.known_gt_const(1) and b.known_gt_const(2) => iadd(a, b)";
    expect(
        rule,
        1,
        &["a = 2\n", "b = 3\n", "pattern gives 6", "target gives 5"],
    );
}

#[test]
fn a_counterexample_shows_what_lies_between() {
    let rule = |sum| format!("sub_add_consts: isub(iadd(x, C1), C2)  C = {sum}  => isub(x, C)");
    expect(
        &rule("C1 + C1"),
        1,
        &["C1 = 0\n", "C2 = 1\n", "C = 0\n", "iadd(x, C1) = 0\n"],
    );
    expect(
        &rule("C2 - C1"),
        0,
        &["proved sub_add_consts at 8, 16, 32, 64 bits"],
    );
}

#[test]
fn every_width_is_proved_unless_the_rule_names_some() {
    expect(
        "a: band(x, 0xffff_ffff) => x",
        1,
        &["at 64 bits", "x = -1 "],
    );
    expect(
        "a: band(x, 0xffff_ffff) widths 32 => x",
        0,
        &["proved a at 32 bits"],
    );
    // Found among the cases of a constant, and with no cases to go by.
    expect(
        "a: sdiv.i64(x, C) check C > 0 and is_power_of_two(C) => sshr(x, highest_bit(C))",
        1,
        &["C = 2\n"],
    );
    expect(
        "a: udiv.i64(x, y) check x.known_ule(y) and y.known_nonzero() => 0",
        1,
        &["x = 1\n", "y = 1\n"],
    );
}

#[test]
fn products_and_quotients_are_proved_at_every_width() {
    let rule = "a: udiv(imul(x, y), y)
        check (x.unsigned_upper >>u LONG_BIT // 2) == 0 and (y.unsigned_upper >>u LONG_BIT // 2) == 0
        check y.known_nonzero()
        => x";
    expect(rule, 0, &["proved a at 8, 16, 32, 64 bits"]);
}

#[test]
fn a_trap_must_stay_the_same() {
    expect("a: udiv(x, x) => 1", 1, &["traps on division by zero"]);
    expect(
        "a: sdiv(x, -1) => ineg(x)",
        1,
        &["x = -128 ", "traps on overflow"],
    );
    expect("a: srem(x, -1) => 0", 0, &[]);
}

#[test]
fn a_fact_promises_only_a_bound() {
    expect(
        "a: iabs(x) check x.upper >= 0 => x",
        1,
        &["x = -1 ", "x.upper = "],
    );
    expect(
        "a: ult(x, y) check not x.known_ult(y) => 0",
        1,
        &["x.known_ult(y) = False"],
    );
}

#[test]
fn shift_amounts_wrap_in_clif_and_not_in_expressions() {
    expect("a: ishl(x, LONG_BIT) => x", 0, &[]);
    expect("a: ishl(C1, C2) => C1 << C2", 1, &["is wrong"]);
}

#[test]
fn a_rule_that_cannot_apply_names_only_the_checks_that_conflict() {
    let rule = "never_applies: ne(x, 0)
        check x.known_lt_const(0) and x.known_ne(5)
        check x.known_gt_const(0)
        => x";
    let run = expect(
        rule,
        1,
        &[
            "`never_applies` can never apply",
            "^ this check",
            "^ conflicts with this one",
        ],
    );
    assert_eq!(run.err.matches(" ^").count(), 2, "{}", run.err);
}

#[test]
fn a_right_rule_that_raises_the_cost_is_refused() {
    let rule = "neg_complication: ineg(x) => imul(-1, x)";
    expect(rule, 1, &["does not lower the cost"]);
    assert_eq!(run(rule, &["isle"]).code, 1);
}

#[test]
fn a_timeout_is_a_failure_of_its_own() {
    let run = run("a: iadd(x, 0) => x", &["prove", "--timeout=0"]);
    assert_eq!(run.code, 1);
    assert!(
        run.err.contains("the proof of rule `a` timed out"),
        "{}",
        run.err
    );
}

#[test]
fn a_skipped_proof_is_always_reported() {
    let rule = "a: imul(x, y) SORRY_Z3 => x";
    expect(rule, 0, &["rule `a` is not proved", "0 proved, 1 skipped"]);
    assert!(run(rule, &["isle"]).err.contains("rule `a` is not proved"));
}

#[test]
fn a_shadowed_rule_gets_a_warning() {
    let general = "general: imul(x, C) check is_power_of_two(C) => ishl(x, highest_bit(C))\n";
    let special = "special: imul(4, x) => ishl(x, 2)\n";
    expect(
        &format!("{general}{special}"),
        0,
        &["rule `special` is shadowed"],
    );
    assert_eq!(expect(&format!("{special}{general}"), 0, &[]).err, "");
}

#[test]
fn rules_that_lead_apart_get_a_warning_unless_it_is_meant_or_they_meet_again() {
    let rules = "double: imul(x, 2) => iadd(x, x)
        shift: imul(x, C) check is_power_of_two(C) => ishl(x, highest_bit(C))\n";
    let phrases = [
        "`double` and `shift` overlap",
        "gives iadd(v0, v0)",
        "gives ishl(v0, 1)",
        "apply to imul(v0, 2)",
    ];
    expect(rules, 0, &phrases);
    assert_eq!(
        expect(&rules.replace("check", "after double check"), 0, &[]).err,
        ""
    );
    assert_eq!(
        expect(&format!("{rules}join: ishl(x, 1) => iadd(x, x)"), 0, &[]).err,
        ""
    );
}

#[test]
fn only_a_full_success_is_recorded_and_only_over_a_record() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, right) = (folder.path(), "a: iadd(x, 0) => x");
    fs::write(folder.join("right.rules"), right).unwrap();
    fs::write(folder.join("wrong.rules"), "b: iadd(x, 1) => x").unwrap();
    assert_eq!(
        tool(folder, &["prove", "--record", "proofs", "right.rules"]).code,
        0
    );
    let record = fs::read_to_string(folder.join("proofs")).unwrap();
    assert!(record.ends_with(" proved a\n"));
    assert_eq!(tool(folder, &["prove", "--record", "proofs", "."]).code, 1);
    assert_eq!(fs::read_to_string(folder.join("proofs")).unwrap(), record);
    assert_eq!(
        tool(folder, &["prove", "--record", "right.rules", "right.rules"]).code,
        2
    );
    assert_eq!(
        fs::read_to_string(folder.join("right.rules")).unwrap(),
        right
    );
}

#[test]
fn bad_input_exits_with_2() {
    expect("a: iadd(x", 2, &["test.rules:1:"]);
    assert_eq!(run("", &["prove", "missing.rules"]).code, 2);
    assert_eq!(run("", &["disprove"]).code, 2);
}
