//! A `cranelift_module::Module` that runs the pass on each function that it defines.
//!
//! The pass runs Cranelift's mid-end, so the module inside gets an ISA that only lowers. The wrapper
//! has no `Deref`: by that, a function could reach the inner module unnoticed, and get no mid-end at all.

use super::{Optimizer, lowering_isa};
use crate::{Config, Error, Hints, Report};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValue, Signature};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CodegenError, Context};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleError, ModuleReloc, ModuleResult,
};

/// Wraps a `JITModule`, an `ObjectModule` or any other [`Module`], so that `define_function` removes
/// the checks that cannot fail. Cranelift's mid-end runs once.
///
/// ```
/// use clif_prove::{Config, ProvingModule};
/// use cranelift_jit::{JITBuilder, JITModule};
/// use cranelift_module::{Module, default_libcall_names};
/// # use cranelift_codegen::{Context, settings};
/// # let isa = cranelift_native::builder()?.finish(settings::Flags::new(settings::builder()))?;
/// # let text = "function %f(i64) {\nblock0(v0: i64):\n v1 = iconst.i64 1\n v2 = bor v0, v1\n trapz v2, user1\n return\n}";
/// # let mut ctx = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
///
/// let mut module = ProvingModule::new(isa, Config::default(), |isa| {
///     Ok(JITModule::new(JITBuilder::with_isa(isa, default_libcall_names())))
/// })?;
/// let id = module.declare_anonymous_function(&ctx.func.signature)?;
/// module.define_function(id, &mut ctx)?;
/// module.inner_mut().finalize_definitions()?;
/// assert_eq!(module.report().checks().removed, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ProvingModule<M> {
    inner: M,
    isa: OwnedTargetIsa,
    optimizer: Optimizer,
    report: Report,
}

#[expect(clippy::result_large_err, reason = "the error is that of `Module`")]
impl<M: Module> ProvingModule<M> {
    /// Wraps the module that `build` makes. It must use the ISA that it is given, which is `isa` without
    /// the mid-end.
    ///
    /// # Errors
    ///
    /// If `build` gives one, or a module with another ISA.
    pub fn new(
        isa: OwnedTargetIsa,
        config: Config,
        build: impl FnOnce(OwnedTargetIsa) -> ModuleResult<M>,
    ) -> ModuleResult<Self> {
        let lowering = lowering_isa(&*isa)?;
        let inner = build(lowering.clone())?;
        if !std::ptr::addr_eq(inner.isa(), &*lowering) {
            let cause = "the module must be built with the ISA that `ProvingModule::new` passes to its closure";
            return Err(CodegenError::Unsupported(cause.to_owned()).into());
        }
        Ok(Self {
            inner,
            isa,
            optimizer: Optimizer::new(config),
            report: Report::default(),
        })
    }

    /// Does what `define_function` does, with hints, and gives the report on this function.
    ///
    /// # Errors
    ///
    /// If a hint does not fit the function, which is then unchanged; or where `define_function` would give
    /// one. The function may then have been optimized, so that `hints` are no longer true of it.
    pub fn define_function_with_hints(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        hints: &Hints,
    ) -> ModuleResult<Report> {
        self.define(id, ctx, hints, &mut ControlPlane::default())
    }

    fn define(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        hints: &Hints,
        control: &mut ControlPlane,
    ) -> ModuleResult<Report> {
        let mut report = self.optimizer.optimize(ctx, &*self.isa, hints)?;
        (self.inner).define_function_with_control_plane(id, ctx, control)?;
        // Hints that all functions share would make the sum grow with each.
        let unmatched_hints = std::mem::take(&mut report.unmatched_hints);
        self.report += report.clone();
        Ok(Report {
            unmatched_hints,
            ..report
        })
    }

    /// The sum of the reports on all functions that have been defined, without their unmatched hints.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The module inside, as for `JITModule::get_finalized_function`.
    pub fn inner(&self) -> &M {
        &self.inner
    }

    /// The module inside, as for `JITModule::finalize_definitions`. Its own `define_function` only lowers.
    pub fn inner_mut(&mut self) -> &mut M {
        &mut self.inner
    }

    /// The module inside, as for `ObjectModule::finish`.
    pub fn into_inner(self) -> M {
        self.inner
    }
}

impl<M: Module> Module for ProvingModule<M> {
    fn isa(&self) -> &dyn TargetIsa {
        &*self.isa
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.define(id, ctx, &Hints::new(), control).map(drop)
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.inner.declarations()
    }

    fn get_name(&self, name: &str) -> Option<FuncOrDataId> {
        self.inner.get_name(name)
    }

    fn make_context(&self) -> Context {
        self.inner.make_context()
    }

    fn clear_context(&self, ctx: &mut Context) {
        self.inner.clear_context(ctx);
    }

    fn make_signature(&self) -> Signature {
        self.inner.make_signature()
    }

    fn clear_signature(&self, signature: &mut Signature) {
        self.inner.clear_signature(signature);
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        self.inner.declare_function(name, linkage, signature)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.inner.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.inner.declare_data(name, linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.inner.declare_anonymous_data(writable, tls)
    }

    fn declare_func_in_func(&mut self, id: FuncId, func: &mut Function) -> FuncRef {
        self.inner.declare_func_in_func(id, func)
    }

    fn declare_data_in_func(&self, id: DataId, func: &mut Function) -> GlobalValue {
        self.inner.declare_data_in_func(id, func)
    }

    fn declare_func_in_data(&self, id: FuncId, data: &mut DataDescription) -> FuncRef {
        self.inner.declare_func_in_data(id, data)
    }

    fn declare_data_in_data(&self, id: DataId, data: &mut DataDescription) -> GlobalValue {
        self.inner.declare_data_in_data(id, data)
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        (self.inner).define_function_bytes(id, alignment, bytes, relocs)
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, data)
    }
}

/// A bad hint is a `ModuleError::Backend` that holds the [`Error`].
impl From<Error> for ModuleError {
    fn from(error: Error) -> Self {
        match error {
            Error::Codegen(error) => Self::Compilation(error),
            Error::Hint(_) => Self::Backend(error.into()),
        }
    }
}
