//! The phases that hoist, peel and rotate. Like Cranelift's own work on loops, they run only with the e-graph.

use super::phases::{Input, Run};
use crate::passes::loops::Preview;
use crate::{Effort, Error, LoopOutcome, LoopTransform, Pass};

impl Run<'_> {
    fn reshapes(&self, transform: LoopTransform) -> bool {
        let config = self.config;
        let may_run = self.has_egraph() && config.effort > Effort::Fast;
        // The early stage removes what these two have made needless.
        let has_early = config.runs(Pass::Early) && config.removes_checks();
        match transform {
            LoopTransform::Hoist => may_run && has_early && config.runs(Pass::Hoist),
            LoopTransform::Peel => may_run && has_early && config.runs(Pass::Peel),
            LoopTransform::Version => config.versions_loops(),
            // An audit tests a loop's invariants in its header, where `verify/` looks for them.
            LoopTransform::Rotate => may_run && !config.audit && config.runs(Pass::Rotate),
        }
    }

    /// Says whether there is a loop to reshape or to remark on.
    pub(super) fn find_loops(&mut self) -> bool {
        self.buffers.loops.start(self.config);
        let outcomes = LoopTransform::ALL.iter().map(|&transform| match transform {
            _ if !self.reshapes(transform) => (transform, LoopOutcome::Off),
            LoopTransform::Hoist => (transform, LoopOutcome::NothingToHoist),
            _ => (transform, LoopOutcome::Gone),
        });
        let outcomes = smallvec::SmallVec::<[_; 4]>::from_iter(outcomes);
        let is_wanted = self.config.remarks
            || outcomes
                .iter()
                .any(|&(_, outcome)| outcome != LoopOutcome::Off);
        is_wanted && self.buffers.loops.find(self.ctx, &outcomes)
    }

    /// The early stage, with what comes before it in a function that has loops.
    pub(super) fn early_stage_with_loops(&mut self, input: &mut Input) -> Result<(), Error> {
        if self.reshapes(LoopTransform::Hoist) {
            let buffers = &mut *self.buffers;
            if (buffers.loops).hoist(
                self.ctx,
                &mut buffers.hints,
                self.isa.endianness(),
                &mut buffers.editor,
            ) {
                self.restart_from_copies()?;
            }
            self.end("hoist");
        }
        if !self.reshapes(LoopTransform::Peel) {
            return self.early_stage(input);
        }
        let (before, rewrites) = (self.ctx.func.clone(), self.buffers.editor.rewrites());
        self.early_stage(input)?;
        let mut preview = Preview {
            objects: &mut self.buffers.objects,
            endianness: self.isa.endianness(),
            hints: &self.buffers.hints,
            assumptions: self.assumptions,
            config: self.config,
        };
        let peels = self.buffers.loops.plan_peels(self.ctx, &mut preview);
        if peels.is_empty() {
            drop(before);
            self.end("peel");
            return Ok(());
        }
        self.ctx.func = before;
        self.ctx.flowgraph();
        let buffers = &mut *self.buffers;
        buffers.editor.rewind(rewrites);
        (buffers.loops).peel(self.ctx, &peels, &mut buffers.hints, &mut buffers.editor);
        self.restart_from_copies()?;
        self.end("peel");
        self.early_stage(input)
    }

    /// Readies the function for the early stage, after blocks have been added.
    fn restart_from_copies(&mut self) -> Result<(), Error> {
        self.ctx.flowgraph();
        self.ctx.verify_if(self.isa)?;
        self.remove_copies()
    }

    pub(super) fn rotate(&mut self) {
        if self.reshapes(LoopTransform::Rotate) {
            let buffers = &mut *self.buffers;
            (buffers.loops).rotate(self.ctx, &mut buffers.hints, &mut buffers.editor);
            self.end("rotate");
        }
    }
}
