//! Runs Cranelift's mid-end, and says which functions the passes must leave alone.

use crate::edit::Aliases;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Opcode, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, Context};

/// Leaves the CFG and the dominator tree in `ctx` up to date, and no block unreachable.
pub(crate) fn run(ctx: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<()> {
    if !has_short_vectors(&ctx.func) {
        return ctx.optimize(isa, &mut Default::default());
    }
    // Some of the e-graph's rules panic on these. This is the mid-end without it.
    if isa.flags().enable_nan_canonicalization() {
        ctx.canonicalize_nans(isa)?;
    }
    ctx.verify_if(isa)?;
    ctx.flowgraph();
    ctx.eliminate_unreachable_code(isa)?;
    ctx.remove_constant_phis(isa)?;
    ctx.func.dfg.resolve_all_aliases();
    Ok(())
}

fn has_short_vectors(func: &Function) -> bool {
    let mut types = (0..func.dfg.num_values()).map(|index| func.dfg.value_type(Value::new(index)));
    types.any(|ty| ty.is_vector() && ty.bits() < 128)
}

/// Whether the function can be edited. One that takes the address of a handler names a block and an
/// edge outside any branch, and may be entered there by ways that the CFG does not show.
pub(crate) fn is_editable(func: &Function) -> bool {
    let mut insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    let takes_handler = !func.dfg.exception_tables.is_empty()
        && insts.any(|inst| func.dfg.insts[inst].opcode() == Opcode::GetExceptionHandlerAddress);
    !takes_handler && Aliases::have_room(func)
}
