//! The quick run of the simulation of misprediction, and a test that it would notice a leak.

use clif_prove_generator::{Findings, Sandbox, SandboxFindings, Simulation, Way};

fn simulate(functions: u64, harden: bool) -> Findings {
    let simulation = Simulation {
        seeds: 0..functions,
        harden,
        threads: 2,
    };
    let findings = simulation.run();
    println!("{findings}");
    findings
}

#[test]
fn hardened_output_shows_only_what_its_input_would() {
    let findings = simulate(3000, true);
    if let Some(leak) = findings.leaks.iter().min_by_key(|leak| leak.text.len()) {
        panic!("seed {} leaks:\n{}", leak.seed, leak.text);
    }
    assert!(findings.rewritten >= findings.functions / 3);
    assert!(findings.mispredicted >= 5 * findings.functions);
    // A peeled loop calls for many guesses, and about one run in a thousand for too many.
    assert!(findings.undecided <= findings.mispredicted / 400);
}

#[test]
fn without_hardening_a_defence_leaks_by_every_way() {
    let findings = simulate(1000, false);
    for way in Way::ALL.map(Some).into_iter().chain([None]) {
        let leaks = findings.leaks.iter().filter(|leak| leak.way == way);
        assert!(leaks.count() >= 10, "too few leaks by {way:?}");
    }
}

fn sandbox(functions: u64, harden: bool) -> SandboxFindings {
    let seeds = 0..functions;
    let findings = Sandbox { seeds, harden }.run();
    println!("{findings}");
    if let Some(difference) = findings.differences.iter().min_by_key(|it| it.text.len()) {
        panic!("seed {} differs:\n{}", difference.seed, difference.text);
    }
    findings
}

#[test]
fn shared_guards_keep_every_access_in_the_sandbox() {
    let findings = sandbox(2000, true);
    if let Some(leak) = findings.leaks.iter().min_by_key(|leak| leak.text.len()) {
        panic!("seed {} leaks:\n{}", leak.seed, leak.text);
    }
    let guards = findings.guards;
    assert!(guards.poisoned.min(guards.leaders).min(guards.followers) >= 300);
    assert!(findings.mispredicted >= 10_000);
}

#[test]
fn without_hardening_shared_guards_leave_the_sandbox_only_in_speculation() {
    assert!(sandbox(200, false).leaks.len() >= 20);
}
