//! What an embedder sees of `Pass::Guards`: its hints, its report, its audit and its limits.

use crate::support::{Case, LEVELS, case, cases, find_all, run, target, x64};
use clif_prove::{AuditFailure, CheckKind, Config, Effort, Hints, Outcome, Pass};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Opcode;

/// `%subject` reads at `x` and at `x + 4`, in a memory of 16 bytes. Nothing faults after its end.
const PROGRAM: &str = "
function %caller(i64) -> i32 {
    ss0 = explicit_slot 16
    ss1 = explicit_slot 64
    fn0 = %subject(i64, i64) -> i32
block0(v0: i64):
    v1 = stack_addr.i64 ss0
    v2 = stack_addr.i64 ss1
    v3 = iconst.i64 16
    store notrap v2, v1
    store notrap v3, v1+8
    v4 = call fn0(v1, v0)
    return v4
}

function %subject(i64, i64) -> i32 {
block0(v0: i64, v1: i64):
    v2 = load.i64 notrap v0
    v3 = load.i64 notrap v0+8
    v4 = icmp ugt v1, v3
    v5 = iconst.i64 0
    v6 = iadd v2, v1
    v7 = select_spectre_guard v4, v5, v6
    v8 = load.i32 v7
    v9 = iconst.i64 4
    v10 = iadd v6, v9
    v11 = select_spectre_guard v4, v5, v10
    v12 = load.i32 v11
    v13 = bxor v8, v12
    return v13
}
";

const HINTS: &str = "\
; hint: null_faults 32
; hint: memory base param 0 offset 0 length param 0 offset 8 guard_region 64
; hint: loads i64 param 0 offset 8 no_underflow only_grows
";

fn subject() -> Case {
    cases(&format!("{PROGRAM}{HINTS}")).remove(1)
}

#[test]
fn the_hints_are_printed_as_they_are_read() {
    assert_eq!(subject().hints.to_string(), HINTS);
}

#[test]
fn a_bad_hint_is_refused_with_its_cause() {
    for (hint, cause) in [
        ("null_faults -1", "expected an address, found `-1`"),
        (
            "memory base param 0",
            "expected `length`, found the end of the hint",
        ),
        (
            "memory base param 0 length param 2",
            "the function has no parameter 2",
        ),
        (
            "memory base region 1 length param 0",
            "the places of a memory must start at a parameter",
        ),
    ] {
        let error = Hints::new().add_comment(&format!("hint: {hint}"), &subject().func);
        assert_eq!(error.unwrap_err().to_string(), cause);
    }
}

#[test]
fn the_report_counts_a_shared_guard_as_removed() {
    for isa in LEVELS.map(x64) {
        let (func, report) = subject().optimize(Config::default().remarks(true), &*isa);
        assert_eq!(find_all(&func, Opcode::SelectSpectreGuard).len(), 1);
        let (counts, tally) = (report.guards(), report.tally(CheckKind::SpectreGuard));
        assert_eq!((counts.leaders, counts.followers), (1, 1));
        assert_eq!((tally.found, tally.removed), (2, 1));
        let outcomes = Vec::from_iter(report.remarks().iter().map(|remark| remark.outcome));
        assert_eq!(outcomes, [Outcome::Unproved, Outcome::Shared]);
    }
}

#[test]
fn the_settings_stop_it() {
    let base = Config::default;
    for (config, rewritten) in [
        (base().pass(Pass::Guards, false), 0),
        (base().effort(Effort::Fast), 0),
        (base().rewrite_limit(Some(0)), 0),
        (base().rewrite_limit(Some(1)), 1),
        (base().only([Pass::Guards]), 2),
    ] {
        let counts = subject().optimize(config, &*x64("speed")).1.guards();
        assert_eq!(counts.leaders + counts.followers, rewritten);
    }
}

#[test]
fn an_audit_finds_a_guard_region_that_does_not_fault() {
    let isa = x64("speed");
    let audited = subject().optimize(Config::default().audit(true), &*isa).0;
    let outcomes = run(vec![case(PROGRAM).func, audited], &[[8], [9], [17]]);
    let failures = outcomes.iter().map(|outcome| match outcome {
        clif_prove_jit::Outcome::Trapped(trap) => AuditFailure::from_trap_code(trap.code),
        _ => None,
    });
    let hint = Some(AuditFailure::Hint);
    assert_eq!(Vec::from_iter(failures), [None, hint, hint]);
}

#[test]
fn a_clamp_compiles_for_other_targets() {
    for triple in ["aarch64", "riscv64"] {
        let isa = target(triple, "speed");
        let (func, report) = subject().optimize(Config::default(), &*isa);
        assert_eq!(report.guards().followers, 1);
        let mut ctx = Context::for_function(func);
        ctx.compile(&*isa, &mut Default::default()).unwrap();
    }
}
