//! What the later releases of Cranelift have changed without a compile error. Each test holds on every release.

use clif_prove::{AuditFailure, Config, Hints, Optimizer, lowering_isa};
use clif_prove_generator::{Case, bytes_of};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, TrapCode, Value};
use cranelift_codegen::ir::{AliasRegionData, InstBuilderBase, InstructionData};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{Context, VERSION};

fn isa(level: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", level).unwrap();
    clif_prove_jit::host_isa(&Flags::new(flags)).unwrap()
}

/// A function of one parameter, which returns where `body` ends.
fn function(body: impl FnOnce(&mut FuncCursor<'_>, Value)) -> Function {
    let mut func = Function::new();
    func.signature.call_conv = CallConv::Tail;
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

/// The function after Cranelift's mid-end alone, and after the pass and a second mid-end.
fn stock_and_ours(func: &Function) -> [String; 2] {
    let isa = isa("speed");
    [false, true].map(|with_pass| {
        let mut ctx = Context::for_function(func.clone());
        if with_pass {
            clif_prove::optimize(&mut ctx, &*isa).unwrap();
        }
        ctx.optimize(&*isa, &mut Default::default()).unwrap();
        ctx.func.to_string()
    })
}

/// If stock Cranelift changes here, so should `DROPS_STORES_ONLY_AT_JOINS`.
#[test]
fn a_store_before_a_join_stays() {
    let func = function(|at, start| {
        let [head, body, join, exit] = [(); 4].map(|()| at.func.dfg.make_block());
        let (address, flags) = (
            at.func.dfg.append_block_param(head, I64),
            MemFlagsData::trusted(),
        );
        let bit = |at: &mut FuncCursor<'_>, bit| {
            let mask = at.ins().iconst(I64, bit);
            at.ins().band(address, mask)
        };
        at.ins().jump(head, &[start.into()]);
        at.insert_block(head);
        let stores = bit(at, 8);
        at.ins().brif(stores, body, &[], join, &[]);
        at.insert_block(body);
        at.ins().store(flags, start, address, 0);
        let goes_on = bit(at, 16);
        at.ins().brif(goes_on, join, &[], exit, &[]);
        at.insert_block(join);
        let step = at.ins().iconst(I64, 8);
        let next = at.ins().iadd(address, step);
        at.ins().jump(head, &[next.into()]);
        at.insert_block(exit);
        at.ins().store(flags, address, address, 0);
    });
    let [stock, ours] = stock_and_ours(&func);
    assert_eq!(ours.matches("store").count(), 2, "{ours}");
    assert_eq!(
        stock.matches("store").count() == 1,
        VERSION >= "0.139",
        "{stock}"
    );
}

/// If stock Cranelift changes here, so should `POLL_IS_NO_FENCE`.
#[test]
fn a_load_is_made_again_after_a_poll() {
    let func = function(|at, address| {
        let (user_id, description) = (0, "length".into());
        let region = at.func.dfg.alias_regions.insert(AliasRegionData {
            user_id,
            description,
        });
        let flags = MemFlagsData::trusted().with_alias_region(Some(region));
        let before = at.ins().load(I64, flags, address, 0);
        match "interrupt_poll".parse() {
            Ok(opcode) => {
                let (args, code) = ([address, before], TrapCode::STACK_OVERFLOW);
                at.ins()
                    .build(InstructionData::IntAddTrap { opcode, args, code }, I64)
                    .0
            }
            Err(_) => at.ins().fence(),
        };
        let after = at.ins().load(I64, flags, address, 0);
        let is_same = at.ins().icmp(IntCC::Equal, before, after);
        at.ins().trapz(is_same, TrapCode::HEAP_OUT_OF_BOUNDS);
    });
    let [stock, ours] = stock_and_ours(&func);
    assert_eq!(ours.matches("load").count(), 2, "{ours}");
    assert_eq!(
        stock.matches("load").count() == 1,
        VERSION >= "0.139",
        "{stock}"
    );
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
