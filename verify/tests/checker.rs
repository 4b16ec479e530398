//! Runs the checker as its users do. It needs the `clif-prove` that `./test` builds beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CHECKER: &str = env!("CARGO_BIN_EXE_clif-verify");

struct Run {
    code: i32,
    out: String,
    errors: String,
}

impl Run {
    fn of(path: &Path, flags: &[&str]) -> Self {
        let output = Command::new(CHECKER)
            .arg(path)
            .args(flags)
            .output()
            .unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            errors: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn of_text(text: &str, flags: &[&str]) -> Self {
        let file = tempfile::NamedTempFile::with_suffix(".clif").unwrap();
        fs::write(&file, text).unwrap();
        Self::of(file.path(), flags)
    }

    /// How many removals were proved, and how many there are.
    fn removals(&self) -> (u32, u32) {
        let totals = self.out.lines().find(|line| line.starts_with("proved "));
        let words = Vec::from_iter(totals.expect(&self.errors).split(' '));
        (words[1].parse().unwrap(), words[3].parse().unwrap())
    }

    fn has(&self, function: &str, finding: &str) -> bool {
        self.out.contains(&format!(": {function}: {finding}"))
    }
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The name and the text of each function.
fn functions(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let texts = text.split("\nfunction ").skip(1);
    texts.map(|text| (text.split_once('(').unwrap().0, text))
}

#[test]
fn it_proves_98_percent_of_the_removals_in_the_filetests_and_refutes_nothing() {
    let run = Run::of(
        &in_repository("tests/filetests"),
        &["--version-loops", "--all-lemmas"],
    );
    let (proved, all) = run.removals();
    assert!(all > 1000 && proved * 100 >= all * 98, "{}", run.out);
    assert!(run.out.contains("; refuted 0\n"), "{}", run.out);
}

/// With a callee that writes nothing, the audit's claims about loads have the code of a hint too.
#[test]
fn a_hint_that_a_load_equals_a_value_is_assumed() {
    let text = "function %f(i32) {
        fn0 = %new_array(i32) -> i64
    block0(v0: i32):
        v1 = call fn0(v0)
        v2 = load.i32 notrap v1
        v3 = icmp ule v0, v2
        trapz v3, heap_oob
        return
    }
    ; hint: value v2 eq v0
    ; hint: callee fn0 writes_nothing";
    assert_eq!(Run::of_text(text, &[]).removals(), (1, 1));
}

#[test]
fn it_proves_every_removal_in_the_kernels() {
    for (name, flags) in [
        ("bounds", &[][..]),
        ("bounds", &["--no-harden", "--set", "opt_level=none"]),
        ("versioning", &["--version-loops"]),
    ] {
        let run = Run::of(
            &in_repository(&format!("tests/filetests/kernels/{name}.clif")),
            flags,
        );
        assert_eq!(run.code, 0, "{}{}", run.out, run.errors);
        assert!(run.removals().0 > 0);
    }
}

/// Each hazard keeps a check that one of its calls makes fire. With the checks relabelled as removals,
/// and all the audit's lemmas to help, the checker must leave one unproved.
#[test]
fn it_proves_no_check_that_can_fire() {
    let mut hazards = 0;
    for file in fs::read_dir(in_repository("tests/filetests/hazards")).unwrap() {
        let file = file.unwrap().path();
        let mut opt = Command::new(Path::new(CHECKER).with_file_name("clif-prove"));
        let output = opt.args(["opt", "--audit"]).arg(&file).output().unwrap();
        let mut text = String::from_utf8(output.stdout).unwrap();
        for code in ["heap_oob", "int_ovf", "int_divz", "user1", "user2"] {
            text = text.replace(&format!(" {code}\n"), " user244\n");
            text = text.replace(&format!(" {code}  ;"), " user244  ;");
        }
        let run = Run::of_text(&text, &["--claims", "--steps=200000"]);
        for (name, text) in functions(&fs::read_to_string(&file).unwrap()) {
            // A division's own trap has no code to relabel.
            let divides = ["div", "rem"].iter().any(|op| {
                ["u", "s"]
                    .iter()
                    .any(|sign| text.contains(&format!("= {sign}{op}")))
            });
            if text.contains("\n; traps:") && !divides {
                assert!(
                    run.has(name, "removal"),
                    "{text}\n{}{}",
                    run.out,
                    run.errors
                );
                hazards += 1;
            }
        }
    }
    assert!(hazards >= 40, "{hazards}");
}

#[test]
fn each_claim_gets_the_verdict_in_its_name() {
    let file = in_repository("verify/tests/claims.clif");
    let run = Run::of(&file, &["--claims"]);
    assert_eq!(run.code, 1, "{}", run.errors);
    for (name, _) in functions(&fs::read_to_string(&file).unwrap()) {
        let verdict = if run.has(name, "removal refuted") {
            "refuted"
        } else if run.has(name, "removal not proved") {
            "open"
        } else {
            assert!(!run.has(name, ""), "{}", run.out);
            "proved"
        };
        assert!(name.contains(verdict), "{name} is {verdict}\n{}", run.out);
    }
    let shown = "claims.clif:10: %refuted_by_wrapping: removal refuted
    v3 = icmp.i32 ugt v2, v0
    trapz.i8 v3, user244
  it is false for the arguments: v0 = 0xffffffff\n";
    assert!(run.out.contains(shown), "{}", run.out);
}

#[test]
fn a_time_out_is_not_a_proof() {
    let run = Run::of(
        &in_repository("tests/filetests/kernels/bounds.clif"),
        &["--steps=1"],
    );
    assert_eq!(run.code, 1);
    assert!(run.out.contains("Z3 ran out of steps"), "{}", run.out);
}

#[test]
fn bad_input_is_refused_with_its_line() {
    let good = "function %f(i8) {\nblock0(v0: i8):\n    trapz v0, user244\n    return\n}\n";
    for (text, cause) in [
        (good.replace("trapz", "trapzz"), ".clif:3: "),
        (good.replace("return", "return v0"), ".clif:4: "),
        (
            good.to_owned() + "; hint: value v0 unsigned 2..=1\n",
            ".clif:6: bad hint",
        ),
        (format!("; comment\r{good}"), ".clif:1: "),
    ] {
        for flags in [&[][..], &["--claims"]] {
            let run = Run::of_text(&text, flags);
            assert_eq!((run.code, &*run.out), (2, ""), "{text}");
            assert!(run.errors.contains(cause), "{}", run.errors);
        }
    }
    assert_eq!(Run::of(Path::new("missing.clif"), &[]).code, 2);
    assert_eq!(Run::of_text(good, &["--passes=unheard-of"]).code, 2);
    let windows = format!(
        "\u{feff}{}; Hint: value v0 nonzero\r\n",
        good.replace('\n', "\r\n")
    );
    assert_eq!(Run::of_text(&windows, &["--claims"]).code, 0);
}

/// The clamps are data, so they hold on every path. Without hardening only a trap takes their place.
#[test]
fn it_proves_that_only_hardened_accesses_stay_in_their_memory() {
    let file = in_repository("tests/filetests/guards/contained.clif");
    let run = Run::of(&file, &["--speculation"]);
    assert_eq!(run.code, 0, "{}{}", run.out, run.errors);
    let run = Run::of(&file, &["--speculation", "--no-harden"]);
    assert!(run.has("%frame", "containment not proved"), "{}", run.out);
    let no_memory = in_repository("tests/filetests/kernels/bounds.clif");
    assert_eq!(Run::of(&no_memory, &["--speculation"]).code, 2);
}
