//! All that differs between the releases of Cranelift that this tree serves.
//!
//! The package's version names the release. build.rs sets `since_cranelift` to it and to each one before it.

use cranelift_codegen::ir::{Function, InstructionData, MemFlagsData};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, CompiledCode, Context};

/// Whether the mid-end may [drop a live store](crate::rewrite::StoreGuards) that has an alias region.
pub(crate) const DROPS_STORES_WITH_REGION: bool = !cfg!(since_cranelift = "0.138");

/// Whether it drops a live store with no region only if a path from that store enters a join.
pub(crate) const DROPS_STORES_ONLY_AT_JOINS: bool = cfg!(since_cranelift = "0.139");

/// Whether it [carries memory across a poll](crate::rewrite::PollFences).
pub(crate) const POLL_IS_NO_FENCE: bool = cfg!(since_cranelift = "0.139");

/// Whether the e-graph may fail an assertion of its own, about the stores that it has observed, on valid input.
pub(crate) const EGRAPH_MAY_ASSERT: bool = cfg!(all(since_cranelift = "0.139", debug_assertions));

/// Whether the e-graph turns a `trapz` that always fires into a `trap`.
pub(crate) const MAKES_TRAPS_UNCONDITIONAL: bool = cfg!(since_cranelift = "0.139");

/// Whether lowering orders the blocks by `Context::loop_analysis`, which only the e-graph computes.
pub(crate) const LOWERS_BY_LOOPS: bool = cfg!(since_cranelift = "0.139");

/// Whether the instruction is an access that must be made just as it is written. No pass takes it for a plain
/// load or store. Like an atomic one, it is never merged, forwarded, repeated, moved or removed.
#[cfg(since_cranelift = "0.138")]
#[inline(always)]
pub(crate) fn is_volatile(func: &Function, data: &InstructionData) -> bool {
    (data.memflags()).is_some_and(|flags| func.dfg.mem_flags[flags].volatile())
}

#[cfg(not(since_cranelift = "0.138"))]
#[inline(always)]
pub(crate) fn is_volatile(_: &Function, _: &InstructionData) -> bool {
    false
}

#[cfg(since_cranelift = "0.138")]
pub(super) fn without_can_move(old: MemFlagsData) -> MemFlagsData {
    old.with_can_move(false)
}

/// These releases can set the flag, but not clear it.
#[cfg(not(since_cranelift = "0.138"))]
pub(super) fn without_can_move(old: MemFlagsData) -> MemFlagsData {
    let mut new = MemFlagsData::new()
        .with_trap_code(old.trap_code())
        .with_alias_region(old.alias_region());
    if let Some(endianness) = old.explicit_endianness() {
        new.set_endianness(endianness);
    }
    if old.aligned() {
        new.set_aligned();
    }
    if old.readonly() {
        new.set_readonly();
    }
    new
}

/// Lowers a function whose analyses in the `Context` are up to date.
pub(crate) type Lower = dyn FnMut(&Context, &dyn TargetIsa) -> CodegenResult<CompiledCode> + Send;

/// It keeps the register allocator's buffers. Cranelift does not export their type, but a closure can
/// hold them without naming it.
pub(crate) fn new_lower() -> Box<Lower> {
    let mut buffers = Default::default();
    Box::new(move |ctx, isa| {
        let stencil = isa.compile_function(
            &ctx.func,
            &ctx.domtree,
            #[cfg(since_cranelift = "0.139")]
            &ctx.loop_analysis,
            &mut buffers,
            ctx.want_disasm,
            &mut Default::default(),
        )?;
        Ok(stencil.apply_params(&ctx.func.params))
    })
}
