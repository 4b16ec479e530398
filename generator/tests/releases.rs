//! What the later releases of Cranelift have changed without a compile error. Each test holds on every release.

use clif_prove::{AuditFailure, Config, Hints, Optimizer, lowering_isa};
use clif_prove_generator::{Case, bytes_of};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, TrapCode, Value};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{Context, VERSION};

fn isa(level: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", level).unwrap();
    clif_prove_jit::host_isa(&Flags::new(flags)).unwrap()
}

/// A function of one block and one parameter.
fn function(body: impl FnOnce(&mut FuncCursor<'_>, Value)) -> Function {
    let mut func = Function::new();
    func.signature.params.push(AbiParam::new(I64));
    let block = func.dfg.make_block();
    let param = func.dfg.append_block_param(block, I64);
    let mut at = FuncCursor::new(&mut func);
    at.insert_block(block);
    body(&mut at, param);
    at.ins().return_(&[]);
    func
}

fn optimized(func: &Function, level: &str, config: Config, hints: &Hints) -> String {
    let mut ctx = Context::for_function(func.clone());
    (Optimizer::new(config).optimize(&mut ctx, &*isa(level), hints)).unwrap();
    ctx.func.to_string()
}

/// Wasmtime panics on a trap code that it does not know.
#[test]
fn a_hint_that_is_false_where_no_run_comes_leaves_no_code_of_ours() {
    let mut hints = Hints::new();
    let func = function(|at, _| {
        let zero = at.ins().iconst(I64, 0);
        hints.value(zero).nonzero();
    });
    let plain = optimized(&func, "speed", Config::default(), &hints);
    assert!(!plain.contains("user"), "{plain}");
    let audited = optimized(&func, "speed", Config::default().audit(true), &hints);
    let code = AuditFailure::Hint.trap_code().to_string();
    assert!(
        audited.contains(&code) && !audited.contains("user239"),
        "{audited}"
    );
}

#[test]
fn volatile_accesses_stay_and_the_check_between_them_goes() {
    let mut flags = MemFlagsData::trusted();
    let has_volatile = flags.set_by_name("volatile") == Ok(true);
    let func = function(|at, address| {
        let byte = at.ins().uload8(I64, flags, address, 0);
        at.ins().store(flags, byte, address, 8);
        let limit = at.ins().iconst(I64, 256);
        let fits = at.ins().icmp(IntCC::UnsignedLessThan, byte, limit);
        at.ins().trapz(fits, TrapCode::HEAP_OUT_OF_BOUNDS);
        at.ins().load(I64, flags, address, 8);
        at.ins().load(I64, flags, address, 8);
    });
    for level in ["none", "speed"] {
        let text = optimized(&func, level, Config::default(), &Hints::new());
        assert_eq!(
            text.matches("load").count(),
            if has_volatile { 3 } else { 1 },
            "{text}"
        );
        assert!(!text.contains("trapz"), "{text}");
    }
}

#[test]
fn the_generator_makes_volatile_accesses_and_polls_where_they_exist() {
    let texts = (0..100).map(|seed| Case::from_bytes(&bytes_of(seed)).subject().to_string());
    let texts = Vec::from_iter(texts);
    for word in ["volatile", "interrupt_poll"] {
        let count = texts.iter().filter(|text| text.contains(word)).count();
        assert_eq!(count >= 3, VERSION >= "0.138", "{count} have {word}");
    }
}

/// From 0.139 on, lowering reads the loops that the `Context` holds, and a module does not compute them again.
#[test]
fn a_module_lowers_by_the_loops_of_the_output() {
    let (isa, mut optimizer) = (isa("speed"), Optimizer::default());
    let lowering = lowering_isa(&*isa).unwrap();
    let code = |ctx: &mut Context| {
        let code = ctx.compile(&*lowering, &mut Default::default()).unwrap();
        code.code_buffer().to_vec()
    };
    for seed in 0..60 {
        let mut ctx = Context::for_function(Case::from_bytes(&bytes_of(seed)).subject().clone());
        optimizer.optimize(&mut ctx, &*isa, &Hints::new()).unwrap();
        let mut fresh = Context::for_function(ctx.func.clone());
        fresh.flowgraph();
        fresh.compute_loop_analysis();
        assert!(code(&mut ctx) == code(&mut fresh), "seed {seed}");
    }
}
