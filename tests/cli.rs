//! The tool as its users meet it: arguments, streams, exit codes and messages.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};

/// The check on line 7 follows from the branch on line 4. The one on line 9 can fail.
const GUARDED: &str = "\
function %get(i64, i64) -> i64 {
block0(v0: i64, v1: i64):
    v2 = icmp ult v0, v1
@0010 brif v2, block1, block2
block1:
    v3 = icmp ugt v0, v1
@0020 trapnz v3, heap_oob
    ; v0 may be zero.
@0030 trapz v0, user1
    return v0
block2:
    return v1
}
; run: %get(1, 2) == 1
; traps: %get(0, 8) == user1
; args: len int
";

struct Ending {
    code: i32,
    out: String,
    err: String,
}

fn spawn(args: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_clif-prove"));
    command.args(args.split(' ')).env_remove("CLICOLOR_FORCE");
    command.stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn finish(mut child: Child, input: impl AsRef<[u8]>) -> Ending {
    // After a mistake in its arguments, the tool ends without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    Ending {
        code: output.status.code().expect("no signal ends the tool"),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
fn output(args: &str, input: &str, code: i32) -> String {
    let ending = finish(spawn(args), input);
    assert_eq!(ending.code, code, "{}{}", ending.out, ending.err);
    ending.out
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

#[track_caller]
fn assert_refused(args: &str, input: impl AsRef<[u8]>, message: &str) {
    let ending = finish(spawn(args), input);
    assert_has(&ending.err, message);
    assert_eq!((ending.code, &*ending.out), (2, ""));
}

#[test]
fn bad_input_gets_its_line_and_cause_and_no_output() {
    let cases = [
        ("icmp ugt", "icmq ugt", "6: Unknown opcode: 'icmq'"),
        ("return v1", "return v2", "12: result 0 has type i8"),
        (
            "return v1",
            "return v99999999",
            "12: v99999999 is past the limit",
        ),
        (
            "; args: len int",
            "; hint: value v77 nonzero",
            "16: bad hint for %get: the function defines no value v77",
        ),
        (
            "; args: len int",
            "; hint: value v0 unsigned 1..2",
            "16: bad hint for %get: expected an unsigned range",
        ),
        (
            "; args: len int",
            "; hint: value v2 unsigned 0..=256",
            "16: bad hint for %get: `unsigned 0..=256` does not fit in i8",
        ),
        (
            "; args: len int",
            "; hint: callee fn0 writes_nothing",
            "16: bad hint for %get: the function declares no fn0",
        ),
    ];
    // A good function comes first, and nothing may be printed for it.
    let good = "function %good() { block0: return } ";
    for (from, to, message) in cases {
        let input = format!("test run\n{good}{}", GUARDED.replace(from, to));
        let (line, cause) = message.split_once(':').unwrap();
        let message = format!("<stdin>:{}:{cause}", line.parse::<u32>().unwrap() + 1);
        for command in [
            "opt -",
            "explain -",
            "explain --json -",
            "explain --html -",
            "run -",
            "test -",
        ] {
            assert_refused(command, &input, &message);
        }
    }
}

#[test]
fn bad_calls_and_tests_are_refused() {
    let with = |line: &str| format!("{GUARDED}{line}\n");
    assert_refused(
        "run -",
        with("; args: ptr"),
        ":17: bad call of %get: 1 roles for 2",
    );
    assert_refused(
        "run -",
        with("; run: %get(1) == 1"),
        ":17: bad call of %get",
    );
    assert_refused(
        "run -",
        with("; traps: %get(1, 2) == oops"),
        "`oops` is not a trap code",
    );
    assert_refused(
        "run -",
        "; run: %f() == 1",
        ":1: a call must stand in or after",
    );
    assert_refused(
        "opt -",
        "; hint: value v0 nonzero",
        ":1: a hint must stand in or after",
    );
    assert_refused(
        "test -",
        format!("test optimize fast\n{GUARDED}"),
        ":1: bad options `fast`",
    );
}

#[test]
fn bad_files_and_flags_are_refused() {
    assert_refused("opt missing.clif", "", "missing.clif: ");
    assert_refused(
        "opt -",
        GUARDED.replace('\n', "\r"),
        ":1: a line ends in a lone CR",
    );
    assert_refused("opt -", "function %f() {\n}", ":1: ");
    assert_refused(
        "opt --passes rangez -",
        "",
        "no pass is called `rangez`; the passes are hoist, peel, early, slots, ranges,",
    );
    assert_refused("opt --set speed=11 -", "", "--set speed=11");
    assert_refused("opt --target z80 -", "", "--target z80");
}

#[test]
fn a_file_that_is_not_utf8_is_refused_with_its_line() {
    let (before, after) = GUARDED.split_once("zero").unwrap();
    let latin1 = [before.as_bytes(), b"z\xe9ro", after.as_bytes()].concat();
    assert_refused(
        "opt -",
        latin1,
        "<stdin>:8: the file is not UTF-8 text (byte 0xe9)",
    );
    for mark in ["", "\u{feff}"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let utf16 = Vec::from_iter(format!("{mark}{GUARDED}").encode_utf16().flat_map(order));
            assert_refused("opt -", utf16, "<stdin>:1: the file is not UTF-8 text");
        }
    }
}

#[test]
fn a_stray_character_is_blamed_on_its_own_line() {
    for (stray, cause) in [
        ("\u{a0}", "a no-break space (U+00A0)"),
        ("\u{3000}", "a space that is not ASCII (U+3000)"),
        ("\u{200b}", "the character '\\u{200b}' (U+200B)"),
        ("\u{feff}", "the character '\\u{feff}' (U+FEFF)"),
        ("\u{2212}", "the character '\u{2212}' (U+2212)"),
        ("//", "the character '/'"),
        (" _", "a word cannot start with `_`"),
    ] {
        let input = GUARDED.replace("icmp ugt ", &format!("icmp ugt {stray}"));
        assert_refused("opt -", input, &format!("<stdin>:6: {cause}"));
    }
    let region = "region0 = 0 \"caf\u{e9}; $v99999999\" ; \"\u{a0}\nblock0";
    output("opt -", &GUARDED.replacen("block0", region, 1), 0);
}

#[test]
fn a_huge_number_is_refused_with_its_limit() {
    let kinds = [
        "v", "block", "ss", "dss", "dt", "gv", "sig", "fn", "const", "region",
    ];
    for (kind, number) in kinds.iter().flat_map(|kind| {
        ["100000000", "4000000000", "99999999999999999999999"].map(|number| (kind, number))
    }) {
        let input = format!("function %f() {{\n{kind}{number}:\nreturn\n}}");
        let message = format!("<stdin>:2: {kind}{number} is past the limit of {kind}");
        assert_refused("opt -", input, &message);
    }
    let sparse = "function %f() {\nblock99999:\nreturn\n}\n";
    output("opt -", sparse, 0);
    let message = "<stdin>:6: with block99999, the greatest such numbers";
    assert_refused("opt -", sparse.repeat(100), message);
}

#[test]
fn no_spelling_of_a_hint_is_passed_over() {
    let with = |keyword: &str| format!("{GUARDED}; {keyword} value v0\u{a0}nonzero\n");
    for keyword in ["hint:", "Hint:", "HINTS :", "\u{200b}hints\u{a0}:"] {
        assert!(
            !output("opt -", &with(keyword), 0).contains("trapz"),
            "{keyword}"
        );
    }
    for keyword in ["hint", "Hints -", "hint\u{ff1a}"] {
        assert_refused(
            "opt -",
            with(keyword),
            ":17: bad hint for %get: expected `:`",
        );
    }
    for prose in ["Hints on", "# hint:", "hinted:"] {
        assert_has(&output("opt -", &with(prose), 0), "trapz");
    }
}

#[test]
fn no_spelling_of_a_call_or_a_directive_is_passed_over() {
    let with = |comment: &str| format!("test optimize\n{GUARDED}; {comment}\n");
    for false_claim in [
        "Run: %get(1, 2) == 7",
        "RUNS : %get(1,\u{a0}2) == 7",
        "run %get(1, 2) == 7",
        "Trap: %get(1, 2)",
    ] {
        assert_has(&output("run -", &with(false_claim), 1), "<stdin>:18: ");
    }
    for call in ["Print: %get(1, 2)", "ARGS: LEN 7", "arg len int"] {
        assert_has(&output("run -", &with(call), 0), "4 checked");
    }
    for prose in ["Runs twice", "trap: never", "args are lengths"] {
        assert_has(&output("run -", &with(prose), 0), "3 checked");
    }
    for directive in ["Check: trapz", "check:trapz", "NOT : trapz"] {
        assert_refused("test -", with(directive), ":18: bad directive: write `");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("set opt_level=none\ntarget x86_64\n{GUARDED}");
    let variants = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace(' ', "\t"),
        clean.replace('\n', " \n\n"),
        clean.trim_end().to_owned(),
    ];
    // Calls are copied as they were typed.
    let words = |text| {
        Vec::from_iter(
            output("opt -", text, 0)
                .split_whitespace()
                .map(String::from),
        )
    };
    for variant in &variants {
        assert_eq!(words(variant), words(&clean));
    }
}

#[test]
fn opt_removes_the_needless_check_and_its_output_replays() {
    let input = GUARDED.to_owned() + "; hint: loads i64 param 0 offset 8 stable\n";
    let optimized = output("opt --set opt_level=none -", &input, 0);
    assert!(!optimized.contains("heap_oob"), "{optimized}");
    assert_has(&optimized, "user1");
    assert_has(&optimized, "set opt_level=none\n");
    assert_has(&optimized, "; hint: loads i64 param 0 offset 8 stable\n");
    assert_eq!(output("run -", &optimized, 0), "ok   <stdin>: 3 checked\n");
}

#[test]
fn flags_reach_the_pass() {
    for flags in ["--passes tidy", "--rewrite-limit 0"] {
        assert_has(&output(&format!("opt {flags} -"), GUARDED, 0), "heap_oob");
    }
    let kernels = include_str!("filetests/kernels/bounds.clif");
    assert_has(&output("explain --fuel 0 -", kernels, 0), "ran out of fuel");
    assert!(!output("opt --passes checks -", GUARDED, 0).contains("heap_oob"));
    assert_has(
        &output("opt --target aarch64 -", GUARDED, 0),
        "target aarch64\n",
    );
    assert_has(
        &finish(spawn("opt --stats -"), GUARDED).err,
        "removed 1 of 2 checks",
    );
}

#[test]
fn the_effort_is_set_by_a_flag_or_a_test_line() {
    let kernels = include_str!("filetests/kernels/bounds.clif");
    let explain = |effort| output(&format!("explain --effort {effort} -"), kernels, 0);
    assert_has(&explain("fast"), "not tried at this effort");
    assert!(!explain("Thorough").contains("not tried at this effort"));
    assert_refused("opt --effort slow -", GUARDED, "no effort is called `slow`");
    let test = format!("test optimize effort=slow\ntarget x86_64\n{GUARDED}");
    assert_has(&finish(spawn("test -"), test).err, "`effort=EFFORT`");
}

#[test]
fn opt_times_the_phases_on_standard_error() {
    let [plain, timed] = ["opt -", "opt --time-phases -"].map(|args| finish(spawn(args), GUARDED));
    assert_eq!((timed.code, timed.out, &*plain.err), (0, plain.out, ""));
    assert_has(&timed.err, "\nearly ");
    assert!(timed.err.lines().all(|row| row.ends_with(" ms")));
}

#[test]
fn a_hint_that_matches_nothing_is_warned_of() {
    let hint = "; hint: loads i64 param 0 offset 8 stable\n";
    for command in ["opt -", "explain -"] {
        assert_eq!(finish(spawn(command), GUARDED).err, "");
        let ending = finish(spawn(command), GUARDED.to_owned() + hint);
        let warning = format!("warning: <stdin>:1: in %get, this matched nothing{hint}");
        assert_eq!((ending.code, ending.err), (0, warning));
    }
}

/// The hint holds only under the branch, and the e-graph lifts the load out of the loop.
#[test]
fn opt_prints_no_hint_on_a_load_that_may_have_moved() {
    let input = r#"function %f(i64, i64) {
        region0 = 7 "length"
    block0(v0: i64, v1: i64):
        jump block1
    block1:
        brif v1, block2, block3
    block2:
        v2 = load.i64 notrap readonly can_move region0 v0+8
        brif v2, block1, block3
    block3:
        return
    }
    ; hint: loads i64 region 7 offset 8 unsigned 0..=9
    "#;
    let lifted = output("opt --set opt_level=speed -", input, 0);
    assert!(lifted.find("load.i64").unwrap() < lifted.find("block1:").unwrap());
    assert!(!lifted.contains("hint"), "{lifted}");
    let unmoved = output("opt --set opt_level=none -", input, 0);
    assert_has(&unmoved, "; hint: loads i64 region 7 offset 8");
}

#[test]
fn explain_quotes_the_input() {
    let text = output("explain --all -", GUARDED, 0);
    assert_has(&text, "%get: removed 1 of 2 checks\n");
    assert_has(&text, "removed by relations\n --> <stdin>:7\n");
    assert_has(&text, "4 | @0010 brif v2, block1, block2\n");
    assert_has(&text, "7 | @0020 trapnz v3, heap_oob\n");
    assert!(!text.contains('\x1b'), "colour is for terminals");

    let json = output("explain --json -", GUARDED, 0);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let checks = &json["functions"][0]["checks"];
    assert_eq!(checks[0]["outcome"], "by-relations");
    assert_eq!(checks[0]["at"]["srcloc"], 0x20);
    assert_eq!(checks[1]["removed"], false);
    assert_eq!(checks[1]["at"]["line"], 9);
    assert!(checks[0]["remedy"].is_null());
    assert_eq!(checks[1]["remedy"]["condition"], "v0 != 0");
}

#[test]
fn explain_shows_the_kept_checks_in_loops_first() {
    let input = "\
function %f(i32, i32) {
block0(v0: i32, v1: i32):
    trapz v1, user1
    jump block1(v0)
block1(v2: i32):
    v3 = iconst.i32 7
    v4 = band v2, v3
    v5 = icmp ule v4, v3
    trapz v5, user2
    trapz v4, user3
    v6 = udiv v2, v1
    brif v6, block1(v6), block2
block2:
    return
}";
    let text = output("explain -", input, 0);
    let outside = "<stdin>:3: needs v1 != 0; goes if v1 != 0, as with `; hint: value v1 nonzero`";
    assert_has(&text, outside);
    assert!(text.find("10 | trapz v4, user3").unwrap() < text.find(outside).unwrap());
    assert_has(&text, "in all, removed 1 of 3 checks; kept in loops: 1\n");
    assert!(!text.contains("user2"), "{text}");
    assert_has(&output("explain --all -", input, 0), "user2");
    assert!(!output("explain --no-remedies -", input, 0).contains("goes if"));
}

#[test]
fn the_page_has_ranges_and_checks_in_loops_first() {
    let input = "\
function %f(i32, i32) {
block0(v0: i32, v1: i32):
    trapz v1, user1
    jump block1
block1:
    v2 = iconst.i32 7
    v3 = band v0, v2
    trapz v3, user2
    brif v0, block1, block2
block2:
    return
}";
    let page = output("explain --html -", input, 0);
    assert_has(&page, "<em>v3 is in 0..=7</em>");
    assert!(page.find("user2").unwrap() < page.find("user1").unwrap());
    assert!(page.ends_with("</html>\n"));
}

#[test]
fn names_in_the_page_stay_text() {
    let input = GUARDED.replace("v0 may be zero.", "</code><script>x</script> &amp;");
    let page = output("explain --html -", &input, 0);
    assert_has(&page, "<h1>&lt;stdin&gt;</h1>");
    assert_has(&page, "&lt;script&gt;x&lt;/script&gt; &amp;amp;");
    assert!(!page.contains("<script") && !page.contains("<u "));
}

#[test]
fn extensions_are_counted_and_priced() {
    let file = "tests/filetests/widths/explain.clif";
    let text = std::fs::read_to_string(file).unwrap();
    let json: serde_json::Value =
        serde_json::from_str(&output("explain --json -", &text, 0)).unwrap();
    let [widened, wraps] = [0, 1].map(|index| &json["functions"][index]["extensions"][0]);
    assert_eq!(widened["outcome"], "widened");
    assert_eq!(widened["left"], serde_json::json!({"time": 8, "bytes": 3}));
    assert_eq!(wraps["removed"], false);
    assert_eq!(
        wraps["obstacles"][0]["at"]["instruction"],
        "v21 = iadd v10, v4"
    );
    assert_eq!(
        json["functions"][3]["paid_extensions"],
        serde_json::json!({"before": 1, "after": 0})
    );
}

#[test]
fn run_fails_on_a_wrong_expectation() {
    let cases = [
        (
            "; run: %get(1, 2) == 5",
            "%get(1, 2) returns 1 even without the pass",
        ),
        ("; traps: %get(1, 2)", "expected a trap"),
        (
            "; traps: %get(0, 8) == heap_oob",
            "traps with user1 at line 9",
        ),
    ];
    for (call, message) in cases {
        assert_has(&output("run -", &(GUARDED.to_owned() + call), 1), message);
    }
    let no_calls = "function %f() { block0: return }";
    assert_has(&output("run -", no_calls, 1), "nothing was checked");
}

#[test]
fn run_catches_the_miscompile_that_a_false_hint_causes() {
    let input = GUARDED.to_owned() + "; hint: value v0 nonzero";
    let message = "traps with user1 at line 9 without the pass, but returns 0 with it";
    assert_has(&output("run -", &input, 1), message);
    assert_has(&output("run --audit -", &input, 1), "fails the audit");
}

#[test]
fn run_compares_memory() {
    let input = "
function %mark(i64, i64) {
block0(v0: i64, v1: i64):
    v2 = iconst.i64 5
    v3 = select v1, v2, v1
    store v3, v0+16
    return
}
; hint: value v1 nonzero
; args: ptr 0";
    assert_has(
        &output("run --no-harden -", input, 1),
        "leaves another byte 16 in buffer 0",
    );
}

#[test]
fn test_holds_text_to_its_directives() {
    let file = |test, directive| format!("test {test}\n{GUARDED}; {directive}\n");
    output("test -", &file("optimize", "not: heap_oob"), 0);
    output("test -", &file("optimize", "not: user1"), 1);
    output("test -", &file("optimize passes=tidy", "not: heap_oob"), 1);
    output("test -", &file("explain", "check: removed 1 of 2"), 0);
    output("test -", &file("explain", "check: removed 2 of 2"), 1);
    output("test -", &file("compile", "check: block0:"), 0);
    output("test -", &file("compile", "check: no such instruction"), 1);
    output("test -", &file("optimize", "no directive"), 1);

    let invalid = "test verifier\nfunction %f() -> i8 {\nblock0:\nreturn";
    output("test -", &format!("{invalid} ; error: must match\n}}"), 0);
    output("test -", &format!("{invalid}\n}}"), 1);
}

#[test]
fn a_folder_is_searched_and_the_worst_file_decides() {
    let folder = tempfile::tempdir().unwrap();
    let command = format!("run {}", folder.path().display());
    assert_refused(&command, "", "no .clif files");
    let add = |name, text: String| fs::write(folder.path().join(name), text).unwrap();
    add("c.clif", GUARDED.to_owned());
    output(&command, "", 0);
    add("b.clif", GUARDED.to_owned() + "; traps: %get(1, 2)");
    output(&command, "", 1);
    add("a.clif", "function".to_owned());
    assert_has(
        &output(&command, "", 2),
        "1 files passed, 1 failed, 0 skipped, 1 refused",
    );
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    for command in ["opt -", "explain -", "run -"] {
        let mut child = spawn(command);
        drop(child.stdout.take());
        let ending = finish(child, GUARDED);
        assert_eq!((ending.code, &*ending.err), (0, ""));
    }
}
