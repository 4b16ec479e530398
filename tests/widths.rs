//! What a filetest cannot show of the pass `widths`: labels, a second mid-end, and huge functions.

use clif_prove::{Config, Effort, Hints, Optimizer, Pass, Report};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Opcode, RelSourceLoc, Value, ValueLabel, types};
use cranelift_codegen::ir::{ValueLabelAssignments, ValueLabelStart};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_reader::parse_functions;
use std::fmt::Write;

fn x86_64(opt_level: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level).unwrap();
    let isa = isa::lookup_by_name("x86_64").unwrap();
    isa.finish(settings::Flags::new(flags)).unwrap()
}

fn optimize(func: Function, opt_level: &str) -> (Context, Report) {
    let mut ctx = Context::for_function(func);
    let thorough = Config::default().effort(Effort::Thorough);
    // In a rotated loop a second mid-end may repeat a sum, in place of the jump that has gone.
    let config = thorough.version_loops(false).pass(Pass::Rotate, false);
    let mut optimizer = Optimizer::new(config.harden(false));
    let report = optimizer.optimize(&mut ctx, &*x86_64(opt_level), &Hints::new());
    (ctx, report.unwrap())
}

fn count(func: &Function, opcodes: &[Opcode]) -> usize {
    let blocks = func.layout.blocks();
    let insts = blocks.flat_map(|block| func.layout.block_insts(block));
    insts
        .filter(|&inst| opcodes.contains(&func.dfg.insts[inst].opcode()))
        .count()
}

#[test]
fn a_second_mid_end_brings_back_no_extension_and_repeats_no_sum() {
    let files = [
        include_str!("filetests/widths/counters.clif"),
        include_str!("filetests/widths/examples.clif"),
        include_str!("filetests/kernels/width.clif"),
    ];
    for func in files
        .into_iter()
        .flat_map(|text| parse_functions(text).unwrap())
    {
        let (mut ctx, _) = optimize(func, "speed");
        let once = ctx.func.clone();
        ctx.optimize(&*x86_64("speed"), &mut Default::default())
            .unwrap();
        for opcodes in [
            [Opcode::Uextend, Opcode::Sextend],
            [Opcode::Iadd, Opcode::Isub],
        ] {
            let is_no_worse = count(&ctx.func, &opcodes) <= count(&once, &opcodes);
            assert!(is_no_worse, "{once}became\n{}", ctx.func);
        }
    }
}

#[test]
fn labels_stay_on_values_of_their_own_type() {
    let text = include_str!("filetests/widths/hardening.clif");
    let mut func = parse_functions(text).unwrap().remove(0);
    func.dfg.collect_debug_info();
    let labelled = [(10, types::I32), (20, types::I64), (21, types::I32)];
    for (number, _) in labelled {
        let starts = vec![ValueLabelStart {
            from: RelSourceLoc::new(0),
            label: ValueLabel::from_u32(number),
        }];
        let labels = func.dfg.values_labels.as_mut().unwrap();
        labels.insert(
            Value::from_u32(number),
            ValueLabelAssignments::Starts(starts),
        );
    }
    let (ctx, report) = optimize(func, "none");
    assert!(report.rewrites() > 0);
    let (dfg, layout) = (&ctx.func.dfg, &ctx.func.layout);
    for (number, ty) in labelled {
        let mut labels = dfg.values_labels.iter().flatten();
        let holder = labels.find(|(_, assignment)| {
            matches!(assignment, ValueLabelAssignments::Starts(starts)
                if starts.iter().any(|start| start.label.as_u32() == number))
        });
        let (&value, _) = holder.expect("the label is kept");
        assert_eq!(dfg.value_type(value), ty);
        assert!((dfg.value_def(value).inst()).is_none_or(|inst| layout.inst_block(inst).is_some()));
    }
}

/// One loop, in which a byte passes through so many joins. `last` gives the next trip's `v4`.
fn chain(joins: u32, last: &str) -> Function {
    let mut text = "function %chain(i64) -> i64 {
        block0(v0: i64):
            v1 = load.i8 v0
            jump block1(v1)
        block1(v2: i8):
            v3 = sextend.i64 v2
            jump block2(v2)\n"
        .to_owned();
    for block in 2..joins {
        let (param, other, next) = (10 * block, 10 * block + 1, block + 1);
        let source = if block == 2 { "v3" } else { "v0" };
        writeln!(
            text,
            "block{block}(v{param}: i8):\n v{other} = load.i8 {source}"
        )
        .unwrap();
        writeln!(
            text,
            "brif v0, block{next}(v{param}), block{next}(v{other})"
        )
        .unwrap();
    }
    let end = joins + 1;
    writeln!(
        text,
        "block{joins}(v5: i8):\n v4 = {last}\n brif v4, block1(v4), block{end}"
    )
    .unwrap();
    writeln!(text, "block{end}:\n return v0\n}}").unwrap();
    parse_functions(&text).unwrap().remove(0)
}

#[test]
fn a_long_cycle_goes_wide_or_stays_as_a_whole() {
    let on_a_small_stack = std::thread::Builder::new().stack_size(256 << 10).spawn(|| {
        for (last, extensions) in [("smax v5, v1", 0), ("bitrev v5", 1)] {
            let (ctx, report) = optimize(chain(20_000, last), "none");
            let paid = report.paid_extensions();
            assert_eq!((paid.before, paid.after), (1, extensions));
            assert_eq!(count(&ctx.func, &[Opcode::Sextend]) as u64, extensions);
        }
    });
    on_a_small_stack.unwrap().join().unwrap();
}
