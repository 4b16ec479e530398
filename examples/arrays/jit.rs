//! Compiles a program with `cranelift-jit`, with or without clif-prove, and runs it.

use crate::{Result, syntax::Program, translate::translate};
use clif_prove::{Config, Optimizer, Report, lowering_isa};
use clif_prove_jit::{Stop, catch_traps};
use cranelift_codegen::Context;
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Compiler {
    Stock,
    WithPass,
}

pub struct Compiled {
    pub report: Report,
    arrays: usize,
    entry: *const u8,
    traps: Vec<(usize, TrapCode)>,
}

pub fn compile(program: &Program<'_>, compiler: Compiler) -> Result<Compiled> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(flags))?;
    let (func, hints) = translate(program, &*isa)?;
    let mut ctx = Context::for_function(func);

    let (report, module_isa) = match compiler {
        Compiler::Stock => (Report::default(), isa),
        // This is the whole embedding: optimize, then give the module an ISA that only lowers.
        Compiler::WithPass => {
            let mut optimizer = Optimizer::new(Config::default().remarks(true));
            let report = optimizer.optimize(&mut ctx, &*isa, &hints)?;
            (report, lowering_isa(&*isa)?)
        }
    };

    let mut module = JITModule::new(JITBuilder::with_isa(module_isa, default_libcall_names()));
    let id = module.declare_anonymous_function(&ctx.func.signature)?;
    module.define_function(id, &mut ctx)?;
    module.finalize_definitions()?;
    let entry = module.get_finalized_function(id);
    let traps = ctx.compiled_code().ok_or("no code")?.buffer.traps().iter();
    let traps = traps.map(|trap| (entry.addr() + trap.offset as usize, trap.code));
    Ok(Compiled {
        report,
        arrays: program.arrays.len(),
        entry,
        traps: traps.collect(),
    })
}

impl Compiled {
    /// What the program returns, which is 0 if it has no `return`, or the code of its trap.
    pub fn run(&self, arrays: &mut [Vec<i64>]) -> std::result::Result<i64, TrapCode> {
        assert_eq!(arrays.len(), self.arrays);
        let mut frame = vec![0];
        for array in arrays {
            frame.extend([array.as_mut_ptr().expose_provenance(), array.len()]);
        }
        // SAFETY: the frame is as `translate` wants it, the code checks every index that it must,
        // and a module that is dropped leaves its code in place.
        let ending = unsafe { catch_traps(self.entry, frame.as_mut_ptr().cast(), Duration::MAX) };
        ending.map(|()| frame[0] as i64).map_err(|stop| {
            let is_here = |&&(at, _): &&_| matches!(stop, Stop::Signal { pc, .. } if pc == at);
            self.traps.iter().find(is_here).expect("a declared trap").1
        })
    }
}
