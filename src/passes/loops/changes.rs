//! Asks the model of memory whether a loop may change what a load reads. Its tables are made for the first
//! question, since most loops raise none.

use crate::analysis::memory::{Contents, Frame, HintTable, Location, LoopWrites};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Inst;
use cranelift_codegen::loop_analysis::Loop;

#[derive(Default)]
pub(super) struct Changes {
    frame: Frame,
    writes: LoopWrites,
    is_ready: bool,
}

impl Changes {
    /// Call this whenever the function or its loops have changed.
    pub fn forget(&mut self) {
        self.is_ready = false;
    }

    /// The address of `load` must be the same on each trip.
    pub fn may_change(&mut self, ctx: &Context, hints: &HintTable, id: Loop, load: Inst) -> bool {
        let func = &ctx.func;
        let flags = func.dfg.insts[load].memflags();
        if flags.is_some_and(|flags| func.dfg.mem_flags[flags].readonly()) {
            return false;
        }
        if !std::mem::replace(&mut self.is_ready, true) {
            self.frame.compute(func, ctx.domtree.cfg_postorder());
            (self.writes).compute(func, &self.frame, &ctx.loop_analysis, hints);
        }
        Location::of(func, &self.frame, load).is_none_or(|location| {
            let known = Contents {
                location,
                aligned_value: None,
            };
            self.writes.of(id).may_change(known, |value| value)
        })
    }
}
