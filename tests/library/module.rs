//! However the pass is embedded, Cranelift's mid-end runs once.

use crate::support::{Case, case};
use clif_prove::{Config, Hints, Optimizer, ProvingModule, lowering_isa};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, ir::Opcode, ir::Value};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleError, default_libcall_names};

/// Only the e-graph removes the `imul`, and each mid-end adds an `fcmp` for the NaN of the `fadd`.
fn subject() -> Case {
    case(
        "function %f(i64, i64, f64) -> i64, f64 {
        block0(v0: i64, v1: i64, v2: f64):
            v3 = icmp ult v0, v1
            trapz v3, user1
            v4 = bxor v0, v1
            v5 = bxor v4, v1
            v6 = iconst.i64 8
            v7 = imul v5, v6
            v8 = fadd v2, v2
            return v7, v8
        }
        ; hint: value v0 ult v1",
    )
}

fn isa() -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.enable("enable_nan_canonicalization").unwrap();
    let isa = cranelift_native::builder().unwrap();
    isa.finish(settings::Flags::new(flags)).unwrap()
}

/// No rule may do the e-graph's work.
fn config() -> Config {
    Config::default().pass(clif_prove::Pass::Rules, false)
}

fn jit(isa: OwnedTargetIsa) -> JITModule {
    JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()))
}

#[expect(clippy::result_large_err, reason = "the error is that of `Module`")]
fn wrapped(config: Config) -> ProvingModule<JITModule> {
    ProvingModule::new(isa(), config, |isa| Ok(jit(isa))).unwrap()
}

fn count(ctx: &Context, opcode: Opcode) -> usize {
    let layout = &ctx.func.layout;
    let insts = layout.blocks().flat_map(|block| layout.block_insts(block));
    (insts.filter(|&inst| ctx.func.dfg.insts[inst].opcode() == opcode)).count()
}

fn define(module: &mut impl Module, ctx: &mut Context) {
    let id = module.declare_anonymous_function(&ctx.func.signature);
    module.define_function(id.unwrap(), ctx).unwrap();
}

#[track_caller]
fn assert_one_mid_end(ctx: &Context) {
    let counts = [Opcode::Imul, Opcode::Fcmp].map(|opcode| count(ctx, opcode));
    assert_eq!(counts, [0, 1], "{}", ctx.func);
}

#[test]
fn the_wrapper_runs_the_pass_and_sums_the_reports() {
    let (mut module, subject) = (wrapped(config()), subject());
    let mut ctx = Context::for_function(subject.func.clone());
    define(&mut module, &mut ctx);
    assert_one_mid_end(&ctx);
    assert_eq!(count(&ctx, Opcode::Trapz), 1);

    let mut ctx = Context::for_function(subject.func);
    let id = (module.declare_anonymous_function(&ctx.func.signature)).unwrap();
    let mut hints = subject.hints;
    hints
        .loads(
            cranelift_codegen::ir::types::I8,
            clif_prove::Place::param(0),
        )
        .stable();
    let report = module
        .define_function_with_hints(id, &mut ctx, &hints)
        .unwrap();
    assert_one_mid_end(&ctx);
    assert_eq!(count(&ctx, Opcode::Trapz), 0);
    assert!(ctx.compiled_code().is_some());
    assert!(!report.unmatched_hints().is_empty());

    let sum = module.report();
    assert_eq!((sum.checks().found, sum.checks().removed), (2, 1));
    assert!(sum.unmatched_hints().is_empty());
}

#[test]
#[expect(clippy::result_large_err, reason = "the error is that of `Module`")]
fn the_wrapper_refuses_a_module_with_an_isa_of_its_own() {
    let module = ProvingModule::new(isa(), config(), |_| Ok(jit(isa())));
    let error = module.err().unwrap().to_string();
    assert!(error.contains("must be built with the ISA"), "{error}");
}

#[test]
fn a_bad_hint_leaves_the_function_to_be_defined_again() {
    let (mut module, mut hints) = (wrapped(config()), Hints::new());
    hints.value(Value::from_u32(99)).nonzero();
    let mut ctx = Context::for_function(subject().func);
    let id = (module.declare_anonymous_function(&ctx.func.signature)).unwrap();
    let error = module.define_function_with_hints(id, &mut ctx, &hints);
    let Err(ModuleError::Backend(error)) = error else {
        panic!("{error:?}")
    };
    assert_eq!(
        error.to_string(),
        "bad hint: the function defines no value v99"
    );
    module.define_function(id, &mut ctx).unwrap();
    assert_one_mid_end(&ctx);
}

#[test]
fn a_lowering_isa_stands_for_its_original() {
    let once = lowering_isa(&*isa()).unwrap();
    for lowering in [lowering_isa(&*once).unwrap(), once] {
        let (mut module, mut ctx) = (jit(lowering), Context::for_function(subject().func));
        let mut optimizer = Optimizer::new(config());
        optimizer
            .optimize(&mut ctx, module.isa(), &Hints::new())
            .unwrap();
        define(&mut module, &mut ctx);
        assert_one_mid_end(&ctx);
    }
}

#[test]
fn a_function_that_is_already_optimized_gets_no_second_mid_end() {
    let (mut module, subject) = (wrapped(config().mid_end(false)), subject());
    let mut ctx = Context::for_function(subject.func.clone());
    ctx.optimize(module.isa(), &mut Default::default()).unwrap();
    let id = (module.declare_anonymous_function(&ctx.func.signature)).unwrap();
    let report = module.define_function_with_hints(id, &mut ctx, &subject.hints);
    assert_eq!(report.unwrap().checks().removed, 1);
    assert_one_mid_end(&ctx);

    let mut ctx = Context::for_function(subject.func);
    define(&mut module, &mut ctx);
    assert_eq!([Opcode::Imul, Opcode::Fcmp].map(|x| count(&ctx, x)), [1, 0]);
}
