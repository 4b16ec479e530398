//! Compiles a program with `cranelift-jit`, with or without clif-prove, and runs it.

use crate::Result;
use crate::runtime::{self, Deopt, Object, Reference, Runtime};
use crate::syntax::{Program, Type};
use crate::translate::translate;
use clif_prove::{Config, ProvingModule, Report};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use std::time::{Duration, Instant};

/// This is the whole embedding: wrap the module, and define each function with its hints.
#[expect(clippy::result_large_err, reason = "the error is that of `Module`")]
pub fn compile(program: &Program<'_>, config: Config) -> Result<(Compiled, Report)> {
    let mut module = ProvingModule::new(host()?, config, |isa| Ok(jit_module(isa)))?;
    let (id, mut ctx, hints) = translate(program, &mut module)?;
    let report = module.define_function_with_hints(id, &mut ctx, &hints)?;
    Ok((Compiled::new(module.into_inner(), id, program)?, report))
}

/// The same with stock Cranelift, to compare.
pub fn compile_stock(program: &Program<'_>) -> Result<Compiled> {
    let mut module = jit_module(host()?);
    let (id, mut ctx, _) = translate(program, &mut module)?;
    module.define_function(id, &mut ctx)?;
    Compiled::new(module, id, program)
}

fn host() -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    Ok(cranelift_native::builder()?.finish(settings::Flags::new(flags))?)
}

fn jit_module(isa: OwnedTargetIsa) -> JITModule {
    let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
    builder.symbol("new_array", runtime::new_array as *const u8);
    builder.symbol("push", runtime::push as *const u8);
    builder.symbol("deoptimize", runtime::deoptimize as *const u8);
    JITModule::new(builder)
}

type Entry = unsafe extern "C" fn(&mut Runtime, *const Reference) -> i64;

pub struct Compiled {
    entry: Entry,
    params: Vec<Type>,
}

/// What a run has done.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// What the program has returned, which is 0 if it has no `return`.
    pub ending: std::result::Result<i64, Deopt>,
    /// Its arguments, as it has left them.
    pub objects: Vec<Object>,
}

impl Compiled {
    fn new(mut module: JITModule, id: FuncId, program: &Program<'_>) -> Result<Self> {
        module.finalize_definitions()?;
        // SAFETY: `translate` gives this signature, and a module that is dropped leaves its code in place.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        let params = program.params.iter().map(|&(_, ty)| ty).collect();
        Ok(Self { entry, params })
    }

    /// Runs the program on copies of the objects. The time is that of the call alone.
    pub fn run(&self, objects: &[Object]) -> (Outcome, Duration) {
        assert_eq!(objects.len(), self.params.len());
        let mut runtime = Runtime::default();
        let arguments = objects.iter().zip(&self.params);
        let arguments = Vec::from_iter(arguments.map(|(object, &ty)| runtime.import(object, ty)));

        let start = Instant::now();
        // SAFETY: each argument has its parameter's type, and the code makes every check that can fail.
        let result = unsafe { (self.entry)(&mut runtime, arguments.as_ptr()) };
        let time = start.elapsed();

        // SAFETY: no object changes its type.
        let export = |(&object, &ty)| unsafe { runtime.export(object, ty) };
        let objects = arguments.iter().zip(&self.params).map(export).collect();
        let ending = runtime.deopt.map_or(Ok(result), Err);
        (Outcome { ending, objects }, time)
    }
}
