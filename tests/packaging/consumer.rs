//! A user of `JITModule` and `ObjectModule`, outside the checkout. `check` builds and runs it.

use clif_prove::{Config, ProvingModule};
use cranelift_codegen::ir::{AbiParam, InstBuilder, TrapCode, condcodes::IntCC, types::I64};
use cranelift_codegen::settings::{self, Flags};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Defines a function that masks an index, and then checks it. Gives the traps in its code.
fn define(module: &mut impl Module, with_pass: bool) -> Result<(FuncId, usize)> {
    let mut ctx = module.make_context();
    ctx.func.signature.params.push(AbiParam::new(I64));
    ctx.func.signature.returns.push(AbiParam::new(I64));
    let id = module.declare_function("slot", Linkage::Export, &ctx.func.signature)?;

    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut ctx.func, &mut scratch);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    let hash = builder.block_params(block)[0];
    let [mask, length] = [7, 10].map(|number| builder.ins().iconst(I64, number));
    let index = builder.ins().band(hash, mask);
    let in_bounds = builder.ins().icmp(IntCC::UnsignedLessThan, index, length);
    builder.ins().trapz(in_bounds, TrapCode::HEAP_OUT_OF_BOUNDS);
    builder.ins().return_(&[index]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());

    if with_pass {
        clif_prove::optimize(&mut ctx, module.isa())?; // The one added line.
    }
    module.define_function(id, &mut ctx)?;
    Ok((
        id,
        ctx.compiled_code().ok_or("no code")?.buffer.traps().len(),
    ))
}

fn main() -> Result<()> {
    for (with_pass, expected) in [(false, 1), (true, 0)] {
        let mut jit = JITModule::new(JITBuilder::new(default_libcall_names())?);
        let (id, traps) = define(&mut jit, with_pass)?;
        jit.finalize_definitions()?;
        // SAFETY: this is its signature, and the module lives on.
        let slot: extern "C" fn(u64) -> u64 =
            unsafe { std::mem::transmute(jit.get_finalized_function(id)) };
        assert_eq!((slot(13), traps), (5, expected));

        let isa = cranelift_native::builder()?.finish(Flags::new(settings::builder()))?;
        let mut object =
            ObjectModule::new(ObjectBuilder::new(isa, "slot", default_libcall_names())?);
        assert_eq!(define(&mut object, with_pass)?.1, expected);
        assert!(
            object
                .finish()
                .emit()?
                .windows(4)
                .any(|name| name == b"slot")
        );
    }

    let isa = cranelift_native::builder()?.finish(Flags::new(settings::builder()))?;
    let mut wrapped = ProvingModule::new(isa, Config::default(), |isa| {
        let builder = ObjectBuilder::new(isa, "slot", default_libcall_names())?;
        Ok(ObjectModule::new(builder))
    })?;
    assert_eq!(define(&mut wrapped, false)?.1, 0);
    assert_eq!(wrapped.report().checks().removed, 1);
    assert!(!wrapped.into_inner().finish().emit()?.is_empty());
    eprintln!("the check is gone from a JITModule and from an ObjectModule");
    println!("{}", Config::default().fingerprint());
    Ok(())
}
