//! Reading rules, and writing them out.

use clif_prove_rules::{RuleSet, Source};
use std::{fs, path::Path, process::Command};

/// Uses every statement, operator and helper that needs no fact.
const TOUR: &str = include_str!("tour.rules");

fn read(text: &str) -> Result<RuleSet, String> {
    RuleSet::new([Source::new("test.rules", text)]).map_err(|errors| errors[0].render())
}

fn rules(text: &str) -> RuleSet {
    read(text).unwrap_or_else(|error| panic!("{error}"))
}

fn shipped() -> Vec<Source> {
    Source::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../rules")).unwrap()
}

fn compile_isle(mut files: Vec<std::path::PathBuf>, text: &str) {
    let folder = tempfile::tempdir().unwrap();
    files.push(folder.path().join("ours.isle"));
    fs::write(files.last().unwrap(), text).unwrap();
    if let Err(errors) = cranelift_isle::compile::from_files(files, &Default::default()) {
        panic!("{:?}", errors.errors);
    }
}

#[test]
fn an_error_quotes_the_line_and_underlines_the_cause() {
    let expected = "\
error: `C` is not defined
 --> test.rules:2:16
  |
2 |     => isub(x, C)
  |                ^
  |
  = note: bind it in the pattern, or assign it first: `C = …`";
    let error = read("sub_add_consts: isub(iadd(x, C1), C2)\n    => isub(x, C)\n").unwrap_err();
    assert_eq!(error, expected);
}

#[test]
fn each_mistake_is_named() {
    let cases = [
        ("iadd(x, 0) => x", "expected a rule, found `iadd`"),
        ("a: iadd(x, 0)", "rule `a` has no target"),
        ("a: iadd(x, 0 => x", "expected `,` or `)`"),
        ("a: iadd(x, 0) -> x", "write `=>`"),
        ("a: int_add(x, 0) => x", "did you mean `iadd`?"),
        ("a: iadd(x) => x", "`iadd` takes 2 arguments, not 1"),
        ("a: x => x", "a pattern must be an operation"),
        (
            "a: iadd(x, C + 1) => x",
            "a pattern holds only operations, names and numbers",
        ),
        ("a: iadd(x, C) check C => x", "expected true or false"),
        ("a: iadd(x, C) => C > 0 and C < 3", "expected a number"),
        (
            "a: iadd(x, C) check x > 0 => x",
            "`x` has no value until the program runs",
        ),
        ("a: iadd(x, C) check C = 0 => x", "to compare, write `==`"),
        ("a: iadd(x, C) C = 0 => x", "`C` already has a meaning"),
        (
            "a: iadd(x, C) check x.is_odd() => x",
            "no method is called `is_odd`",
        ),
        (
            "a: iadd(x, C) check log2(C) == 0 => x",
            "no function is called `log2`",
        ),
        (
            "a: iadd(x, C) check x.tmask == 0 => x",
            "`~(x.known_ones | x.known_zeros)`",
        ),
        ("a: uextend(x) => x", "mismatched types"),
        (
            "a: iadd(x.i8, y.i16) => x",
            "mismatched types: expected i8, found i16",
        ),
        ("a: uextend.i8(x) => 0", "no choice of types fits"),
        (
            "a: iadd(x, y) => uextend(ireduce(x))",
            "nothing decides the type",
        ),
        ("a: iadd(x, 0) widths 12 => x", "a width is 8, 16, 32 or 64"),
        ("a: iadd(x, 300) widths 8, 16 => x", "do not allow i8"),
        (
            "a: iadd(x, 0x1_0000_0000_0000_0000) => x",
            "does not fit in 64 bits",
        ),
        (
            "a: iadd(x, 0) after b => x\nb: isub(x, 0) => x",
            "no rule called `b` is tried before `a`",
        ),
        (
            "a: iadd(x, 0) => x\na: isub(x, 0) => x",
            "two rules are called `a`",
        ),
    ];
    for (text, message) in cases {
        let error = read(text).expect_err(text);
        assert!(
            error.contains(message) && error.contains("test.rules:"),
            "{text}\n{error}"
        );
    }
}

/// Each error without its notes, on one line.
fn errors(text: &str) -> Vec<String> {
    let errors = RuleSet::new([Source::new("f", text)]).unwrap_err();
    let line = |error: String| {
        let lines = error.lines().map(str::trim);
        Vec::from_iter(lines.filter(|line| !line.starts_with("note:"))).join(" ")
    };
    Vec::from_iter(errors.iter().map(|error| line(error.to_string())))
}

#[test]
fn every_syntax_error_is_reported_once() {
    let text = "a: iadd(x, 0 => x
        b: iadd(x, C)
            check C = 0
            check C > 0 && C < 4
            shift = (C +
            => x
        fine: isub(x, 0) => x
        c: iadd(x, 0) -> x
        d: iadd(x) => x
        e: iadd(x, 0) => x / 2
        f: iadd(x, 0)
        iadd(x, 1) => x
        g: ineg(x)";
    let expected = [
        "error: expected `,` or `)`, found `=>` f:1:14:",
        "error: expected an operator, found `=` f:3:21:",
        "error: unexpected `&&` f:4:25:",
        "error: expected a name, a number or `(` f:5:25:",
        "error: unexpected `->` f:8:23:",
        "error: `iadd` takes 2 arguments, not 1 f:9:12:",
        "error: unexpected character '/' f:10:28:",
        "error: expected `check`, `widths`, `after`, an assignment or `=>`, found `iadd` f:12:9:",
        "error: rule `g` has no target f:13:9:",
    ];
    assert_eq!(errors(text), expected);
    for many in ["a: ? => x\n", "a: ( => x\n", "a: ineg() => x\n"] {
        let errors = errors(&many.repeat(1000));
        assert_eq!(errors[100..], ["error: stopped after 100 errors"]);
    }
}

#[test]
fn a_clash_of_types_is_blamed_on_the_term_that_causes_it() {
    let clash = "error: mismatched types: expected i32, found i8";
    for (text, places) in [
        (
            "a: iadd(x, y) widths 32 => iadd(eq(x, y), x)",
            "f:1:33: f:1:22: this asks for i32",
        ),
        (
            "a: iadd(x.i32, y) => ineg(bor(eq(x, y), y))",
            "f:1:31: f:1:9: this asks for i32",
        ),
        (
            "a: ishl(x.i32, y.i8) => y",
            "f:1:25: f:1:9: this asks for i32 f:1:16: this makes it i8",
        ),
    ] {
        assert_eq!(errors(text), [format!("{clash} {places}")]);
    }
}

#[test]
fn known_bits_have_the_names_of_pypy_too() {
    let with = |ones, zeros| {
        rules(&format!(
            "a: band(x, C) check x.{ones} | x.{zeros} << 1 == C => x"
        ))
        .record()
    };
    assert_eq!(with("ones", "zeros"), with("known_ones", "known_zeros"));
    assert_eq!(with("tvalue", "zeros"), with("known_ones", "known_zeros"));
    assert_ne!(with("zeros", "ones"), with("known_ones", "known_zeros"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let check = |condition: String| format!("a: iadd(x, C) check {condition} => x");
    let cases = [
        (check("(".repeat(100_000)), "limit of 32 levels"),
        (check("-".repeat(100_000)), "limit of 32 levels"),
        (check("C + ".repeat(100_000)), "limit of 512 tokens"),
        (
            format!("a: {}x{} => x", "iadd(x, ".repeat(9), ")".repeat(9)),
            "limit of 16 parts",
        ),
        (
            "a: ishl(ishl(ishl(ishl(x, a), b), c), d) => x".to_owned(),
            "limit of 256 combinations",
        ),
        ("#".repeat((1 << 20) + 1), "limit of 1048576 bytes"),
    ];
    for (text, message) in cases {
        let error = read(&text).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn operators_have_the_precedence_and_meaning_of_python() {
    let cases = [
        ("1 + 2 * 3", 7),
        ("10 - 3 - 2", 5),
        ("1 << 2 + 1", 8),
        ("1 | 6 ^ 3 & 5", 7),
        ("~1 + 1", -1),
        ("-7 // 2", -4),
        ("-7 % 2", 1),
        ("7 % -2", -1),
        ("-8 >> 1", -4),
        ("-8 >>u 1", 124),
        ("1 << 8", 0),
        ("highest_bit(40) + lowest_bit(40)", 8),
        ("MININT - 1 - MAXINT + LONG_BIT", 8),
        ("min(-1, 1) + umin(-1, 3) + abs(-4)", 6),
    ];
    let first = |text: String| rules(&text).rules()[0].probes()[0][0].evaluate(&[]) as i8;
    for (expression, value) in cases {
        assert_eq!(
            first(format!("a: ineg(x) => {expression}")),
            value,
            "{expression}"
        );
    }
    for truth in [
        "6 & 3 == 2",
        "1 < 2 < 3",
        "not 1 < 3 < 2",
        "1 <u -1",
        "True or True and False",
    ] {
        assert_eq!(
            first(format!("a: ineg(x) check {truth} => x")),
            1,
            "{truth}"
        );
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let clean = rules(TOUR);
    let variants = [
        TOUR.replace('\n', "\r\n"),
        TOUR.replace('\n', "\r"),
        format!("\u{feff}{TOUR}"),
        TOUR.replace("    ", "\t"),
        TOUR.replace('\n', " \n\n"),
        TOUR.trim_end().to_owned(),
    ];
    for text in variants {
        assert_eq!(rules(&text).to_rust(), clean.to_rust());
        assert!(
            rules(&text)
                .unrecorded(&clean.record().replace('\n', "\r\n"))
                .is_empty()
        );
    }
}

#[test]
fn a_rule_must_lower_the_cost() {
    let refused = [
        "neg_complication: ineg(x) => imul(-1, x)",
        "swap: iadd(x, y) => iadd(y, x)",
        "rotate: iadd(iadd(x, y), z) => iadd(x, iadd(y, z))",
        // The division stays for its trap, so it pays for nothing.
        "trap: iadd(udiv(x, y), 0) => imul(x, y)",
    ];
    for text in refused {
        let errors = rules(text).termination_errors();
        assert!(
            errors[0].to_string().contains("does not lower the cost"),
            "{text}"
        );
    }
    assert!(
        rules("a: imul(x, -1) => ineg(x)")
            .termination_errors()
            .is_empty()
    );
}

#[test]
fn the_record_follows_meaning_and_not_spelling() {
    let record = rules("a: band(x, C) check x.unsigned_upper <=u C => x").record();
    let is_recorded = |text| rules(text).unrecorded(&record).is_empty();
    assert!(is_recorded(
        "b: band(y, C1) # renamed\n check y.unsigned_upper <=u C1 => y"
    ));
    assert!(!is_recorded(
        "a: band(x, C) check x.unsigned_lower <=u C => x"
    ));
    assert!(!is_recorded(
        "a: band(x, C) check x.unsigned_upper <=u C => C"
    ));
    assert!(!is_recorded(
        "a: band(x, C) widths 8 check x.unsigned_upper <=u C => x"
    ));
    assert!(!is_recorded(
        "a: band(x, C) SORRY_Z3 check x.unsigned_upper <=u C => x"
    ));
}

#[test]
fn constants_go_before_values_and_values_before_operations() {
    let isle = rules("op: isub(0, x) => ineg(x)  value: isub(x, 0) => x  number: isub(x, x) => 0")
        .to_isle();
    for head in ["(rule number 2 ", "(rule value 1 ", "(rule op 0 "] {
        assert!(isle.contains(head), "{head} is not in {isle}");
    }
}

#[test]
fn isle_compiles_whatever_the_names() {
    let keywords =
        "rule: iadd(_, let) => _  _: isub(true, Const) => true  simplify: ineg(v0) => v0";
    for text in [TOUR, keywords, ""] {
        compile_isle(Vec::new(), &rules(text).to_isle());
    }
}

#[test]
fn exported_rules_fit_the_prelude_of_cranelift() {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let codegen = packages
        .find(|package| package["name"] == "cranelift-codegen")
        .unwrap();
    let codegen = Path::new(codegen["manifest_path"].as_str().unwrap())
        .parent()
        .unwrap();
    let generated = tempfile::tempdir().unwrap();
    cranelift_codegen_meta::generate_isle(generated.path()).unwrap();
    let compilations =
        cranelift_codegen_meta::isle::get_isle_compilations(codegen, generated.path());

    let sources = shipped().into_iter().chain([Source::new("tour", TOUR)]);
    let exported = RuleSet::new(sources).unwrap().to_cranelift_isle();
    assert!(exported.contains("(rule add_zero.0 (simplify (iadd ty0 x_0 (iconst_s ty0 0)))"));
    assert!(exported.contains("(rule udiv_power_of_two.0 (simplify_skeleton"));
    assert!(exported.contains("`inner_division` is left out"));
    assert!(!exported.contains("and_needless"));
    compile_isle(
        compilations.lookup("opt").unwrap().paths().unwrap(),
        &exported,
    );
}

/// `FUZZ_CASES` asks for a longer run.
#[test]
fn mangled_rules_give_an_error_or_code_and_never_a_panic() {
    let text = TOUR.to_owned()
        + include_str!("../../rules/divide.rules")
        + include_str!("../../rules/extend.rules");
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let split = |rule: &str| {
        let chars: Vec<_> = rule.chars().collect();
        chars
            .chunk_by(|&a, &b| is_word(a) && is_word(b))
            .map(String::from_iter)
            .collect::<Vec<_>>()
    };
    let seeds: Vec<_> = text.split("\n\n").map(split).collect();
    let mut pieces = seeds.concat();
    pieces.extend(
        [
            "é",
            "\0",
            "\u{2028}",
            "\u{feff}",
            "\r",
            "\"",
            "99999999999999999999",
        ]
        .map(String::from),
    );

    let cases = std::env::var("FUZZ_CASES").map_or(20_000, |cases| cases.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..cases {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rule = random.choice(&seeds).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let (at, other) = (random.usize(..rule.len()), random.usize(..rule.len()));
            match random.u8(..4) {
                0 => rule[at].clear(),
                1 => rule.swap(at, other),
                2 => rule[at] = rule[other].clone(),
                _ => rule[at] = random.choice(&pieces).unwrap().clone(),
            }
        }
        let rule = rule.concat();
        let survives = std::panic::catch_unwind(|| {
            let Ok(set) = read(&rule) else { return 0 };
            set.termination_errors()
                .iter()
                .for_each(|error| drop(error.render()));
            drop((set.to_rust(), set.to_cranelift_isle()));
            assert!(set.unrecorded(&set.record()).is_empty());
            if seed % 16 == 0 {
                compile_isle(Vec::new(), &set.to_isle());
            }
            set.rules().len() as u64
        });
        accepted += survives.unwrap_or_else(|_| panic!("seed {seed}: {rule:?}"));
    }
    assert!(
        accepted > cases / 50,
        "only {accepted} rules got past the type checker"
    );
}
