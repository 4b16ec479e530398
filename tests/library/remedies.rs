//! Following a remedy, as its text gives it, removes its check.

use crate::support;
use clif_prove::{Config, Effort, Hints, Optimizer, Outcome, Remark, Remedy};
use clif_prove_jit::number_instructions;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, InstBuilder, ProgramPoint, TrapCode, Value, ValueDef};
use cranelift_codegen::isa::TargetIsa;

fn remarks(func: &Function, hints: &Hints, isa: &dyn TargetIsa, effort: Effort) -> Vec<Remark> {
    let mut optimizer = Optimizer::new(Config::default().effort(effort).remarks(true));
    let report = optimizer.optimize(&mut Context::for_function(func.clone()), isa, hints);
    report.unwrap().remarks().to_vec()
}

/// Tests `condition` as soon as both of its values are defined.
fn with_guard(func: &Function, condition: &str) -> Function {
    let [a, relation, b] = Vec::from_iter(condition.split(' '))[..] else {
        panic!("`{condition}` is no comparison");
    };
    let cc = match relation {
        "<u" => IntCC::UnsignedLessThan,
        "<=u" => IntCC::UnsignedLessThanOrEqual,
        "<s" => IntCC::SignedLessThan,
        "<=s" => IntCC::SignedLessThanOrEqual,
        _ => panic!("`{relation}` is no order"),
    };
    let values = [a, b].map(|name| Value::from_u32(name[1..].parse().unwrap()));
    let mut ctx = Context::for_function(func.clone());
    ctx.flowgraph();
    let [first, second] = values.map(|value| match func.dfg.value_def(value) {
        ValueDef::Param(block, _) => ProgramPoint::Block(block),
        result => ProgramPoint::Inst(result.unwrap_inst()),
    });
    let is_ordered = ctx.domtree.dominates(first, second, &func.layout);

    let mut cursor = FuncCursor::new(&mut ctx.func);
    match if is_ordered { second } else { first } {
        ProgramPoint::Block(block) => cursor.goto_first_insertion_point(block),
        ProgramPoint::Inst(inst) => cursor.goto_after_inst(inst),
    }
    let types = values.map(|value| func.dfg.value_type(value));
    let wider = types.into_iter().max_by_key(|ty| ty.bits()).unwrap();
    let [a, b] = values.map(|value| match func.dfg.value_type(value) == wider {
        true => value,
        false if relation.ends_with('u') => cursor.ins().uextend(wider, value),
        false => cursor.ins().sextend(wider, value),
    });
    let holds = cursor.ins().icmp(cc, a, b);
    cursor.ins().trapz(holds, TrapCode::unwrap_user(99));
    ctx.func
}

#[test]
fn every_remedy_in_the_filetests_works() {
    let (mut guards, mut hinted, mut failures) = (0, 0, Vec::new());
    let folders = [
        "checks",
        "explain",
        "hazards",
        "hints",
        "kernels",
        "ranges",
        "relations",
        "slots",
    ];
    let isas = support::LEVELS.map(support::x64);
    for case in support::files_in(&folders).flatten() {
        let func = number_instructions(&case.func);
        for isa in &isas {
            for remark in remarks(&func, &case.hints, &**isa, Effort::Default) {
                // A check that the mid-end made cannot be found again.
                let Some(Remedy {
                    condition, hint, ..
                }) = remark.remedy.filter(|_| !remark.srcloc.is_default())
                else {
                    continue;
                };
                let mut cures = Vec::new();
                if let Some(hint) = hint {
                    let mut hints = case.hints.clone();
                    assert_eq!(hints.add_comment(&hint, &func), Ok(true));
                    hinted += 1;
                    cures.push((func.clone(), hints));
                }
                if condition.matches('v').count() == 2 {
                    guards += 1;
                    cures.push((with_guard(&func, &condition), case.hints.clone()));
                }
                assert!(!cures.is_empty(), "`{condition}` has no hint");
                let kept = |(cured, hints): &(Function, Hints), effort| {
                    let all = remarks(cured, hints, &**isa, effort).into_iter();
                    all.filter(|after| (after.srcloc, after.kind) == (remark.srcloc, remark.kind))
                        .filter(|after| after.first_trip_of == remark.first_trip_of)
                        .map(|after| after.outcome)
                        .find(|outcome| !outcome.is_removed())
                };
                // Other checks may fail first and use up the credit, and then the remark must say so.
                let stays = |cure| match kept(cure, Effort::Default) {
                    Some(Outcome::OutOfFuel) => kept(cure, Effort::Thorough).is_some(),
                    outcome => outcome.is_some(),
                };
                if cures.iter().any(stays) {
                    let level = isa.flags().opt_level();
                    failures.push(format!(
                        "{} at {level}: {} if {condition}",
                        func.name, remark.condition
                    ));
                }
            }
        }
    }
    assert_eq!(failures, [""; 0], "of {guards} guards and {hinted} hints");
    assert!(
        guards >= 20 && hinted >= 20,
        "only {guards} guards and {hinted} hints"
    );
}

#[test]
fn a_hint_is_the_weakest_that_helps() {
    let text = "function %f(i32) {
        block0(v0: i32):
            v1 = iconst.i32 12
            v2 = imul v0, v1
            v3 = iconst.i32 5000
            v4 = icmp ult v2, v3
            trapz v4, heap_oob
            return
        }";
    let case = support::case(text);
    let remedy = remarks(
        &case.func,
        &case.hints,
        &*support::x64("speed"),
        Effort::Default,
    )
    .remove(0)
    .remedy
    .unwrap();
    assert_eq!(remedy.condition, "v0 <=u 416");
    assert_eq!(remedy.hint.unwrap(), "; hint: value v0 unsigned 0..=416");
}
