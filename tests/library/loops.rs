//! What a copy of a loop keeps, and which settings make one.

use crate::support::{Case, case, find_all, insts, x64};
use clif_prove::{CheckKind, Config, Effort, LoopOutcome, LoopTransform, Pass, Reshaped};
use cranelift_codegen::ir::{
    DebugTag, Function, Opcode, RelSourceLoc, SourceLoc, Value, ValueLabel, ValueLabelAssignments,
    ValueLabelStart,
};

/// The test of `v0` is invariant, and all else is annotated.
const ANNOTATED: &str = r#"
function %annotated(i64, i64) -> i64 tail {
    ss0 = explicit_slot 16
    region0 = 7 "length"
    sig0 = (i64) -> i64 tail
    fn0 = %callee sig0

block0(v0: i64, v1: i64):
    v2 = iconst.i64 0
    jump block1(v2)

block1(v3: i64):
    <1> @10 sequence_point
    @11 v4 = icmp ult v3, v1
    @12 brif v4, block2, block6

block2:
    @20 trapz v0, user1
    @21 v5 = load.i64 notrap region0 v0
    @22 v6 = icmp ule v5, v1
    @23 v7 = iconst.i64 256
    @24 v8 = icmp ult v5, v7
    @25 trapz v8, user2
    @26 brif v6, block4, block3

block3 cold:
    <2> @30 try_call fn0(v3), sig0, block4, [ default: block5 ], stack_map=[i64 @ ss0+8]

block4:
    @40 v9 = iconst.i64 1
    @41 v10 = iadd v3, v9
    @42 jump block1(v10)

block5:
    @50 v11 = ineg v3
    @51 return v11

block6:
    @60 return v3
}
; hint: loads i64 region 7 unsigned 0..=255
"#;

fn reshape(case: &Case, config: Config) -> (Function, Reshaped) {
    let (func, report) = case.optimize(config, &*x64("speed"));
    (func, report.reshaped())
}

#[test]
fn a_peeled_trip_keeps_what_hangs_on_its_instructions() {
    let (func, done) = reshape(&case(ANNOTATED), Config::default());
    assert_eq!((done.peeled, done.rotated), (1, 1), "{func}");
    let calls = find_all(&func, Opcode::TryCall);
    assert_eq!(calls.len(), 2, "{func}");
    for &call in &calls {
        assert_eq!(func.srcloc(call), SourceLoc::new(0x30));
        assert_eq!(func.debug_tags.get(call), [DebugTag::User(2)]);
        assert_eq!(func.dfg.user_stack_map_entries(call).unwrap()[0].offset, 8);
        assert!(func.layout.is_cold(func.layout.inst_block(call).unwrap()));
        assert!(
            func.dfg
                .display_inst(call)
                .to_string()
                .contains("default: block5("),
            "{func}"
        );
    }
    assert_ne!(
        func.dfg.insts[calls[0]].exception_table(),
        func.dfg.insts[calls[1]].exception_table()
    );
    assert_eq!(
        func.layout
            .blocks()
            .filter(|&it| func.layout.is_cold(it))
            .count(),
        2
    );

    let points = insts(&func).filter(|&inst| func.debug_tags.get(inst) == [DebugTag::User(1)]);
    assert_eq!(
        points.count(),
        3,
        "one for the first trip, the second test, and the others"
    );
    let traps = find_all(&func, Opcode::Trapz)
        .into_iter()
        .map(|trap| func.srcloc(trap).bits());
    assert_eq!(
        Vec::from_iter(traps),
        [0x20],
        "the copied load has its hint: {func}"
    );
}

#[test]
fn a_label_is_on_each_copy_of_its_value() {
    let mut case = case(ANNOTATED);
    let start = ValueLabelStart {
        from: RelSourceLoc::new(0),
        label: ValueLabel::from_u32(7),
    };
    let labels = case.func.dfg.values_labels.get_or_insert_default();
    labels.insert(
        Value::from_u32(5),
        ValueLabelAssignments::Starts(vec![start]),
    );
    let (func, _) = reshape(&case, Config::default());
    let loads = find_all(&func, Opcode::Load);
    assert_eq!(loads.len(), 2, "{func}");
    let labels = func.dfg.values_labels.as_ref().unwrap();
    assert!(
        loads
            .iter()
            .all(|&load| labels.contains_key(&func.dfg.first_result(load)))
    );
}

#[test]
fn the_least_effort_copies_no_code() {
    let case = case(ANNOTATED);
    assert_eq!(
        reshape(&case, Config::default().effort(Effort::Fast)).1,
        Reshaped::default()
    );
    let (_, report) = case.optimize(Config::default(), &*x64("none"));
    assert_eq!(report.reshaped(), Reshaped::default());
}

#[test]
fn each_transform_can_be_switched_off_and_says_so() {
    for (pass, transform) in [
        (Pass::Hoist, LoopTransform::Hoist),
        (Pass::Peel, LoopTransform::Peel),
        (Pass::Rotate, LoopTransform::Rotate),
    ] {
        let config = Config::default()
            .version_loops(true)
            .remarks(true)
            .pass(pass, false);
        let (_, report) = case(ANNOTATED).optimize(config, &*x64("speed"));
        let off = report
            .loop_remarks()
            .iter()
            .filter(|it| it.outcome == LoopOutcome::Off);
        assert_eq!(
            Vec::from_iter(off.map(|it| (it.transform, it.srcloc.bits()))),
            [(transform, 0x10)]
        );
        let done = report.reshaped();
        assert_eq!(
            (done.peeled == 0, done.rotated == 0),
            (pass == Pass::Peel, pass == Pass::Rotate)
        );
    }
}

#[test]
fn a_branch_to_a_cold_exit_is_a_check() {
    let text = |mark| {
        format!(
            "function %f(i64) -> i64 {{
             block0(v0: i64):
                 brif v0, block1, block2
             block1:
                 return v0
             block2 {mark}:
                 v1 = iconst.i64 -1
                 return v1
             }}"
        )
    };
    for (mark, found) in [("cold", 1), ("", 0)] {
        let (_, report) = case(&text(mark)).optimize(Config::default(), &*x64("speed"));
        assert_eq!(report.checks().found, found);
        assert_eq!(report.tally(CheckKind::BranchToExit).kept(), found);
    }
}
