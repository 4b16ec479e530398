//! Runs Cranelift's mid-end, and says which functions the passes must leave alone.

use crate::Config;
use crate::clif::flags::{has_room_to_pin, pin_all_loads};
use crate::clif::values::insts;
use crate::clif::version::EGRAPH_MAY_ASSERT;
use crate::rewrite::{PollFences, StoreGuards};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Opcode, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenResult, Context};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Cranelift numbers a block's parameters with 16 bits, and the passes may add up to about 1,200.
const MAX_PARAMS: usize = 64_000;

/// Whether [`optimize`] runs the e-graph.
pub(crate) fn has_egraph(isa: &dyn TargetIsa, config: &Config) -> bool {
    config.mid_end && isa.flags().opt_level() != OptLevel::None
}

/// The start of `Context::optimize`. It leaves no unreachable block.
pub(crate) fn prepare(
    ctx: &mut Context,
    isa: &dyn TargetIsa,
    config: &Config,
) -> CodegenResult<()> {
    if config.mid_end && isa.flags().enable_nan_canonicalization() {
        ctx.canonicalize_nans(isa)?;
    }
    ctx.verify_if(isa)?;
    remove_unreachable_blocks(ctx, isa)
}

pub(crate) fn remove_unreachable_blocks(
    ctx: &mut Context,
    isa: &dyn TargetIsa,
) -> CodegenResult<()> {
    ctx.flowgraph();
    ctx.eliminate_unreachable_code(isa)
}

/// The e-graph, on a function with no aliases. It keeps every live store, and leaves the CFG and the dominator tree in `ctx` up to date.
pub(crate) fn optimize(
    ctx: &mut Context,
    isa: &dyn TargetIsa,
    config: &Config,
    stores: &mut StoreGuards,
) -> CodegenResult<()> {
    if has_egraph(isa, config) {
        run_egraph(ctx, isa, stores)?;
    }
    // The above may have freed a `can_move` load for a later mid-end to lift.
    if !has_room_to_pin(&ctx.func) {
        pin_all_loads(&mut ctx.func);
    }
    Ok(())
}

fn run_egraph(
    ctx: &mut Context,
    isa: &dyn TargetIsa,
    stores: &mut StoreGuards,
) -> CodegenResult<()> {
    let mut egraph = |ctx: &mut Context| {
        stores.guard_for_one_egraph(ctx);
        let fences = PollFences::add(&mut ctx.func);
        ctx.egraph_pass(isa, &mut Default::default())?;
        fences.remove(&mut ctx.func);
        Ok(())
    };
    if !EGRAPH_MAY_ASSERT && !has_short_vectors(&ctx.func) {
        return egraph(ctx);
    }
    // Some functions with short vectors can be lowered only after the e-graph, and on others its
    // rules panic, as on `isub.i32x2 v0, v0`. Only running it tells which, since its own rewrites
    // can bring such an instruction about.
    let input = ctx.func.clone();
    if !matches!(catch_unwind(AssertUnwindSafe(|| egraph(ctx))), Ok(Ok(()))) {
        ctx.func = input;
        ctx.flowgraph();
    }
    Ok(())
}

fn has_short_vectors(func: &Function) -> bool {
    let mut types = (0..func.dfg.num_values()).map(|index| func.dfg.value_type(Value::new(index)));
    types.any(|ty| ty.is_vector() && ty.bits() < 128)
}

/// Whether the function can be edited. One that takes the address of a handler names a block and an
/// edge outside any branch, and may be entered there by ways that the CFG does not show.
pub(crate) fn is_editable(func: &Function) -> bool {
    let takes_handler = !func.dfg.exception_tables.is_empty()
        && insts(func)
            .any(|inst| func.dfg.insts[inst].opcode() == Opcode::GetExceptionHandlerAddress);
    let has_room = |block| func.dfg.num_block_params(block) <= MAX_PARAMS;
    !takes_handler && has_room_to_pin(func) && func.layout.blocks().all(has_room)
}
