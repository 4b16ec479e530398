//! Compiles, links and calls a set of functions.

use crate::trampoline::{self, Slot};
use crate::version::{self, RelocTarget};
use crate::{Error, Outcome, Stop, Trap, catch_traps, libcalls};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{ExternalName, Function, Signature, SourceLoc, TrapCode, UserFuncName};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CodegenError, CompiledCode, Context};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleReloc, ModuleRelocTarget};
use std::collections::HashMap;
use std::{mem::ManuallyDrop, time::Duration};

/// Functions in executable memory, which is freed on drop.
pub struct Program {
    _module: OwnedModule,
    functions: Vec<Linked>,
    time_limit: Duration,
}

struct OwnedModule(ManuallyDrop<JITModule>);

impl Drop for OwnedModule {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and a call borrows its program until it ends.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

struct Linked {
    signature: Signature,
    entry: *const u8,
    trampoline: *const u8,
    traps: Vec<TrapSite>,
}

struct TrapSite {
    offset: u32,
    code: TrapCode,
    srcloc: SourceLoc,
}

impl Program {
    /// Compiles `functions` for `isa`, which comes from [`host_isa`](crate::host_isa). They may
    /// call each other by name; of two with one name, the first is called.
    ///
    /// # Errors
    ///
    /// If Cranelift refuses a function, or it uses a name that none of them has.
    pub fn compile(isa: OwnedTargetIsa, functions: Vec<Function>) -> Result<Self, Error> {
        let mut builder = JITBuilder::with_isa(isa.clone(), Box::new(|call| call.to_string()));
        builder.symbol_lookup_fn(Box::new(|name| libcalls::address(name.parse().ok()?)));
        let mut module = OwnedModule(ManuallyDrop::new(JITModule::new(builder)));
        let jit = &mut *module.0;

        let mut names = HashMap::new();
        let mut ids = Vec::new();
        for func in &functions {
            let id = jit.declare_anonymous_function(&func.signature);
            let id = id.map_err(Error::host)?;
            names.entry(func.name.clone()).or_insert(id);
            ids.push(id);
        }

        let mut trampolines = HashMap::new();
        let mut defined = Vec::new();
        for (index, (func, id)) in functions.into_iter().zip(ids).enumerate() {
            let blame = |cause| Error::Function { index, cause };
            let signature = func.signature.clone();
            let traps = define(jit, &*isa, id, func, &names).map_err(blame)?;
            if !trampolines.contains_key(&signature) {
                let func = trampoline::build(&signature, &*isa);
                let id = jit.declare_anonymous_function(&func.signature);
                let id = id.map_err(Error::host)?;
                define(jit, &*isa, id, func, &names).map_err(blame)?;
                trampolines.insert(signature.clone(), id);
            }
            defined.push((signature, id, traps));
        }
        jit.finalize_definitions().map_err(Error::host)?;

        let link = |(signature, id, traps)| Linked {
            entry: jit.get_finalized_function(id),
            trampoline: jit.get_finalized_function(trampolines[&signature]),
            signature,
            traps,
        };
        Ok(Self {
            functions: defined.into_iter().map(link).collect(),
            _module: module,
            time_limit: Duration::from_secs(10),
        })
    }

    /// Sets the processor time after which a call is stopped. The default is 10 seconds.
    pub fn set_time_limit(&mut self, limit: Duration) {
        self.time_limit = limit;
    }

    /// Calls the function at `index` of the list that was compiled.
    ///
    /// # Panics
    ///
    /// If there is no such function, or `args` do not have the sizes of its parameters.
    ///
    /// # Safety
    ///
    /// The code runs with all the rights of the process. It may write only to its own stack and
    /// to memory that the caller may write, such as a [`Buffer`](crate::Buffer).
    pub unsafe fn call(&self, index: usize, args: &[DataValue]) -> Outcome {
        let callee = &self.functions[index];
        let Signature {
            params, returns, ..
        } = &callee.signature;
        let sizes = params.iter().map(|param| param.value_type.bytes());
        assert!(
            sizes.eq(args.iter().map(|arg| arg.ty().bytes())),
            "{args:?} do not fit {}",
            callee.signature
        );

        let mut slots = Vec::with_capacity(1 + args.len().max(returns.len()));
        slots.push(Slot::from(&DataValue::I64(callee.entry.addr() as i64)));
        slots.extend(args.iter().map(Slot::from));
        slots.resize(slots.capacity(), Slot::default());
        let data = slots.as_mut_ptr().cast();
        // SAFETY: the trampoline has the C signature, and touches only the slots. The caller
        // answers for the function. It can call no Rust code that owns anything.
        match unsafe { catch_traps(callee.trampoline, data, self.time_limit) } {
            Ok(()) => {
                let results = returns.iter().zip(&slots[1..]);
                let values =
                    results.map(|(r, s)| DataValue::read_from_slice_ne(&s.0, r.value_type));
                Outcome::Returned(values.collect())
            }
            Err(Stop::TimeLimit) => Outcome::TimedOut,
            Err(Stop::Signal { pc, by_access }) => self
                .trap_at(pc, by_access)
                .map_or(Outcome::Crashed, Outcome::Trapped),
        }
    }

    fn trap_at(&self, pc: usize, by_access: bool) -> Option<Trap> {
        self.functions.iter().zip(0..).find_map(|(func, function)| {
            let offset = u32::try_from(pc.checked_sub(func.entry.addr())?).ok()?;
            let found = func.traps.binary_search_by_key(&offset, |site| site.offset);
            let TrapSite { code, srcloc, .. } = func.traps[found.ok()?];
            Some(Trap {
                code,
                function,
                srcloc,
                by_access,
            })
        })
    }
}

/// Compiles `func` into the module, and lists its traps in the order of their addresses.
fn define(
    jit: &mut JITModule,
    isa: &dyn TargetIsa,
    id: FuncId,
    func: Function,
    names: &HashMap<UserFuncName, FuncId>,
) -> Result<Vec<TrapSite>, String> {
    let mut ctx = Context::for_function(func);
    let compiled = ctx.compile(isa, &mut Default::default());
    compiled.map_err(|error| match error.inner {
        CodegenError::Verifier(errors) => errors.to_string(),
        other => other.to_string(),
    })?;
    let code = ctx.compiled_code().expect("it was just compiled");

    let mut relocs = Vec::new();
    for reloc in code.buffer.relocs() {
        let RelocTarget::ExternalName(name) = &reloc.target else {
            relocs.push(ModuleReloc::from_mach_reloc(reloc, &ctx.func, id));
            continue;
        };
        let name = resolve(name, &ctx.func, names)
            .ok_or_else(|| format!("{} is not defined", name.display(Some(&ctx.func.params))))?;
        relocs.push(ModuleReloc {
            offset: reloc.offset,
            kind: reloc.kind,
            name,
            addend: reloc.addend,
        });
    }
    jit.define_function_bytes(id, version::alignment(code), code.code_buffer(), &relocs)
        .map_err(|error| error.to_string())?;
    Ok(trap_sites(code))
}

fn resolve(
    name: &ExternalName,
    func: &Function,
    names: &HashMap<UserFuncName, FuncId>,
) -> Option<ModuleRelocTarget> {
    let name = match name {
        ExternalName::User(name) => {
            UserFuncName::User(func.params.user_named_funcs().get(*name)?.clone())
        }
        ExternalName::TestCase(name) => UserFuncName::Testcase(name.clone()),
        ExternalName::LibCall(call) => {
            return libcalls::address(*call).map(|_| ModuleRelocTarget::LibCall(*call));
        }
        ExternalName::KnownSymbol(_) => return None,
    };
    names.get(&name).map(|&id| id.into())
}

fn trap_sites(code: &CompiledCode) -> Vec<TrapSite> {
    let sites = code.buffer.traps().iter().map(|trap| TrapSite {
        offset: trap.offset,
        code: trap.code,
        srcloc: version::srcloc(code, trap.offset).unwrap_or_default(),
    });
    let mut sites: Vec<_> = sites.collect();
    sites.sort_by_key(|site| site.offset);
    sites
}
