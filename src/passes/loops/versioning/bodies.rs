//! Finds the loops that may be versioned: those that keep a check, and hold no loop that does. They are disjoint.

use crate::clif::edges::{Edge, Incoming};
use crate::passes::loops::Loops;
use crate::passes::loops::exits::Exits;
use crate::passes::loops::region::Region;
use crate::{LoopOutcome, LoopTransform};
use cranelift_codegen::Context;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Inst;
use cranelift_codegen::loop_analysis::Loop;

/// A loop with one way in.
pub(super) struct Body {
    pub region: Region,
    pub entry: Edge,
    /// How many loops it is in, itself included.
    pub depth: u32,
}

impl Loops {
    /// The forest must be up to date. `is_open` says whether an instruction is a check that a copy might lose.
    pub(super) fn bodies(
        &mut self,
        ctx: &Context,
        incoming: &Incoming,
        is_open: impl Fn(Inst) -> bool,
    ) -> Vec<Body> {
        let (mut bodies, mut holds_checks) = (Vec::new(), EntitySet::new());
        for id in self.forest.loops().rev() {
            let blocks = self.forest.own_blocks(id).iter();
            let has_check = blocks
                .flat_map(|&block| ctx.func.layout.block_insts(block))
                .any(&is_open);
            if has_check || holds_checks.contains(id) {
                holds_checks.extend(self.forest.parent(id));
            }
            let body = if holds_checks.contains(id) {
                Err(LoopOutcome::HoldsLoop)
            } else if has_check {
                self.body(ctx, incoming, id)
            } else {
                Err(LoopOutcome::NoCheck)
            };
            match body {
                Ok(body) => bodies.push(body),
                Err(why) => self
                    .journal
                    .note(self.forest.header(id), LoopTransform::Version, why),
            }
        }
        if bodies.is_empty() {
            return bodies;
        }
        bodies.reverse();
        Exits::find(
            ctx,
            incoming,
            &mut Vec::from_iter(bodies.iter_mut().map(|body| &mut body.region)),
        );
        for body in bodies.extract_if(.., |body| body.region.has_too_many_links()) {
            self.journal.note(
                body.region.header,
                LoopTransform::Version,
                LoopOutcome::TooLarge,
            );
        }
        bodies
    }

    fn body(&self, ctx: &Context, incoming: &Incoming, id: Loop) -> Result<Body, LoopOutcome> {
        let (func, forest) = (&ctx.func, &self.forest);
        if func.layout.is_cold(forest.header(id)) {
            return Err(LoopOutcome::Cold);
        }
        let mut entries = forest.entries(id, incoming);
        let (Some(entry), None) = (entries.next(), entries.next()) else {
            return Err(LoopOutcome::OddEntry);
        };
        // A precheck repeats the arguments of the entry, and those of a `try_call` are no values.
        if func.dfg.insts[entry.branch].opcode().is_call() {
            return Err(LoopOutcome::OddEntry);
        }
        Ok(Body {
            region: Region::nest(ctx, forest, incoming, id)?,
            entry,
            depth: forest.depth(id),
        })
    }
}
