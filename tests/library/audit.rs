//! An audit lets a true hint pass, and traps on a false one whether or not anything rests on it.

use crate::support::{Case, LEVELS, case, cases, files_in, find_all, run, target, x64};
use clif_prove::{AuditFailure, Config, Effort};
use clif_prove_jit::Outcome;
use cranelift_codegen::{Context, ir::Opcode};

/// `%subject` reads a cell that holds the first argument, and then the second.
const PROGRAM: &str = r#"
function %caller(i64, i64) -> i64 {
    ss0 = explicit_slot 16
    fn0 = %subject(i64, i64, i64) -> i64
block0(v0: i64, v1: i64):
    v2 = stack_addr.i64 ss0
    store notrap v2, v2
    store notrap v0, v2+8
    v3 = call fn0(v2, v0, v1)
    return v3
}

function %write(i64, i64) -> i64 {
block0(v0: i64, v1: i64):
    store notrap v1, v0+8
    return v1
}

function %subject(i64, i64, i64) -> i64 {
    region0 = 7 "cell"
    fn0 = %write(i64, i64) -> i64
block0(v0: i64, v1: i64, v2: i64):
    v3 = load.i64 notrap region0 v0+8
    v4 = call fn0(v0, v2)
    v5 = load.i64 notrap region0 v0+8
    v6 = load.i64 notrap v0
    v7 = uload8.i64 notrap v6+8
    v8 = bxor v3, v5
    v9 = iadd v8, v7
    return v9
}
"#;

/// The audited program must pass the first calls, and blame the hint in the others.
fn audit(hint: &str, true_in: &[[i64; 2]], false_in: &[[i64; 2]]) {
    let program = cases(&format!("{PROGRAM}; hint: {hint}\n"));
    let expected = run(
        program.iter().map(|case| case.func.clone()).collect(),
        true_in,
    );
    for isa in LEVELS.map(x64) {
        let audited = |case: &Case| case.optimize(Config::default().audit(true), &*isa).0;
        let audited = Vec::from_iter(program.iter().map(audited));
        for (outcome, expected) in run(audited.clone(), true_in).iter().zip(&expected) {
            assert!(outcome.same_result(expected), "`{hint}` {outcome}");
        }
        for (outcome, args) in run(audited, false_in).iter().zip(false_in) {
            let Outcome::Trapped(trap) = outcome else {
                panic!("`{hint}` with {args:?} {outcome}");
            };
            assert_eq!(
                AuditFailure::from_trap_code(trap.code),
                Some(AuditFailure::Hint)
            );
        }
    }
}

#[test]
fn hints_on_values() {
    audit(
        "value v1 unsigned 3..=9",
        &[[3, 0], [9, 0]],
        &[[2, 0], [10, 0], [-1, 0]],
    );
    audit(
        "value v1 signed -3..=9",
        &[[-3, 0], [9, 0]],
        &[[-4, 0], [10, 0]],
    );
    audit("value v8 nonzero", &[[1, 2], [-1, 0]], &[[5, 5]]);
}

#[test]
fn hints_on_relations() {
    audit("value v1 slt v2", &[[-1, 0]], &[[0, 0], [0, -1]]);
    audit("value v5 uge v3", &[[4, 4], [4, -1]], &[[4, 3]]);
    audit("callee fn0 result 0 ult argument 0", &[[0, 9]], &[[0, -1]]);
    // The first field is the cell, and the second its own address.
    let fields = "fields i64 region 7 offset 8 ult param 0 offset 0";
    audit(fields, &[[-1, 9]], &[[9, -1]]);
}

#[test]
fn hints_on_callees() {
    audit("callee fn0 result 0 unsigned 0..=9", &[[77, 9]], &[[0, 10]]);
    audit("callee fn0 writes_nothing", &[[4, 4]], &[[4, 5]]);
}

#[test]
fn hints_on_the_range_of_loads() {
    for place in ["param 0", "region 7"] {
        let hint = format!("loads i64 {place} offset 8 signed -1..=9");
        audit(&hint, &[[-1, 9]], &[[-2, 0], [0, 10]]);
    }
    audit(
        "loads i8 param 0 deref 0 offset 8 nonzero",
        &[[0, 1]],
        &[[1, 256]],
    );
}

#[test]
fn hints_on_how_loads_change() {
    for place in ["param 0", "region 7"] {
        let hint = |change| format!("loads i64 {place} offset 8 {change}");
        audit(&hint("only_grows"), &[[4, 4], [4, -1]], &[[4, 3], [-1, 4]]);
        audit(&hint("stable"), &[[4, 4]], &[[4, 3], [4, 5]]);
    }
}

#[test]
fn an_audit_compiles_for_pulley() {
    let isa = target("pulley64", "speed");
    let (mut relations, code) = (0, AuditFailure::Relation.trap_code());
    for case in files_in(&["audit", "kernels", "relations"]).flatten() {
        // Pulley lacks some opcodes of the inputs too.
        let mut input = Context::for_function(case.func.clone());
        if input.compile(&*isa, &mut Default::default()).is_err() {
            continue;
        }
        let (func, _) = case.optimize(Config::default().audit(true), &*isa);
        let tests = find_all(&func, Opcode::Trapz).into_iter();
        relations += tests
            .filter(|&test| func.dfg.insts[test].trap_code() == Some(code))
            .count();
        let mut ctx = Context::for_function(func);
        clif_prove::compile(&mut ctx, &*isa).unwrap();
    }
    assert!(relations > 500, "{relations}");
}

#[test]
fn a_fact_that_does_not_fit_in_128_bits_is_counted() {
    let case = case(
        "function %f(i64, i64, i64) {
        block0(v0: i64, v1: i64, v2: i64):
            v3 = imul v0, v1
            v4 = icmp ult v3, v2
            trapz v4, user1
            v5 = iconst.i64 1
            v6 = iadd v3, v5
            v7 = icmp ule v6, v2
            trapz v7, heap_oob
            return
        }",
    );
    let report = |audit| {
        case.optimize(Config::default().audit(audit), &*x64("none"))
            .1
    };
    assert_eq!(report(false).unaudited_facts(), 0);
    let report = report(true);
    assert!(report.unaudited_facts() > 0);
    assert!(
        report
            .to_string()
            .contains("facts that the audit does not test: ")
    );
}

/// The trap is counted, teaches, goes when it is implied, and fires, just as one with another code.
#[test]
fn without_an_audit_its_trap_codes_are_ordinary() {
    let with_code = |code: &str| {
        case(&format!(
            "function %f(i64, i64) {{
            block0(v0: i64, v1: i64):
                v2 = icmp ult v0, v1
                trapz v2, {code}
                v3 = icmp ule v0, v1
                trapz v3, {code}
                trapz v1, user2
                return
            }}
            ; hint: value v1 unsigned 0..=99"
        ))
    };
    for (isa, &effort) in (LEVELS.iter()).flat_map(|it| Effort::ALL.iter().map(|to| (x64(it), to)))
    {
        let optimize =
            |code: &str| with_code(code).optimize(Config::default().effort(effort), &*isa);
        let (ordinary, expected) = optimize("user100");
        assert_eq!(expected.checks().found, 3);
        assert!(expected.checks().removed > 0);
        for number in 240..=245 {
            let code = format!("user{number}");
            let (func, report) = optimize(&code);
            assert_eq!(
                func.to_string(),
                ordinary.to_string().replace("user100", &code)
            );
            assert_eq!(report, expected);
            let outcomes = run(vec![func], &[[2, 2]]);
            assert!(
                matches!(&outcomes[0], Outcome::Trapped(trap) if trap.code.to_string() == code)
            );
        }
    }
}

#[test]
fn a_merged_load_of_a_float_is_counted() {
    let case = case(
        "function %f(i64) -> f64 {
        block0(v0: i64):
            v1 = load.f64 v0
            v2 = load.f64 v0
            v3 = fadd v1, v2
            return v3
        }",
    );
    let (_, report) = case.optimize(Config::default().audit(true), &*x64("none"));
    assert_eq!(report.unaudited_facts(), 1);
}
