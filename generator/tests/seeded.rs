//! The quick run, and tests that it would notice a fault.

use clif_prove::{CheckKind, ExtensionOutcome, Outcome, Pass};
use clif_prove_generator::{Campaign, Case, Depth, Event, Fault, Tester, bytes_of};
use std::{fs, path::Path, process::Command};

const FUNCTIONS: u64 = 4000;

#[test]
fn the_pass_fires_often_and_changes_no_behaviour() {
    let campaign = Campaign {
        seeds: 0..FUNCTIONS,
        depth: Depth::AllSettings,
        threads: 2,
        max_failures: 1,
    };
    let summary = campaign.run(|seed, reproducer| {
        if let Some(reproducer) = reproducer {
            println!("; seed {seed}\n{reproducer}");
        }
    });
    println!("{summary}");
    assert_eq!(summary.failures, []);
    assert_eq!(summary.functions, FUNCTIONS);

    let passes = Pass::ALL.iter().copied().map(Event::Pass);
    let kinds = CheckKind::ALL.iter().copied().map(Event::Removed);
    let outcomes = [
        Outcome::ByRanges,
        Outcome::ByRelations,
        Outcome::Unproved,
        Outcome::Hardened,
        Outcome::Versioned,
    ];
    let extensions = [ExtensionOutcome::Widened, ExtensionOutcome::Narrowed].map(Event::Extension);
    for event in passes
        .chain(kinds)
        .chain(outcomes.map(Event::Outcome))
        .chain(extensions)
    {
        assert!(summary.census.share(event) >= 0.01, "too rare: {event}");
    }
    let trap_share = summary.traps as f64 / summary.calls as f64;
    assert!(
        (0.1..0.7).contains(&trap_share),
        "calls must often trap, and often reach the end"
    );
}

/// A false hint stands in for a fault of the pass.
#[test]
fn a_miscompile_is_caught_shrunk_and_replayed_by_the_tool() {
    let lie = |case: &mut Case| case.hints.push("hint: value v1 unsigned 1..=5".to_owned());
    let mut tester = Tester::default();
    let caught = (0..100).filter_map(|seed| {
        tester
            .test(&bytes_of(seed), seed, Depth::OneSetting, &lie)
            .err()
    });
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let files = caught.take(8).enumerate().map(|(index, reproducer)| {
        assert_eq!(reproducer.failure.fault, Fault::Difference, "{reproducer}");
        let size = reproducer.case.subject().to_string().lines().count();
        assert!(size <= 60, "{reproducer}");
        let file = folder.join(format!("false-hint-{index}.clif"));
        fs::write(&file, reproducer.to_string()).unwrap();
        file
    });

    // `./test` builds it, beside the generator.
    let generator = Path::new(env!("CARGO_BIN_EXE_clif-prove-generator"));
    let mut tool = Command::new(generator.with_file_name("clif-prove"));
    tool.arg("run");
    let output = tool.args(files).output().expect("the tool is built");
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(said.matches(" with it").count(), 8, "{said}");
    assert!(said.contains("0 files passed, 8 failed"), "{said}");
}

/// A fuzzer starts from short inputs, and likes runs of one byte.
#[test]
fn any_bytes_make_a_valid_case() {
    let mut tester = Tester::default();
    for byte in 0..=u8::MAX {
        for bytes in [&bytes_of(byte.into())[..byte.into()], &[byte; 4000]] {
            if let Err(reproducer) = tester.test(bytes, 0, Depth::OneSetting, &|_| {}) {
                panic!("{reproducer}");
            }
        }
    }
}
