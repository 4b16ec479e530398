//! Finds the loops that may be versioned.

use crate::clif::edges::{Edge, Incoming};
use crate::passes::loops::Loops;
use crate::passes::loops::exits::Exits;
use crate::passes::loops::region::{Region, has_check};
use crate::{LoopOutcome, LoopTransform};
use cranelift_codegen::Context;
use cranelift_codegen::loop_analysis::Loop;

/// An innermost loop with one way in.
pub(super) struct Body {
    pub region: Region,
    pub entry: Edge,
    /// How many loops it is in, itself included.
    pub depth: u32,
}

impl Loops {
    /// The innermost loops that are not cold, not too large, and have a check.
    pub(super) fn bodies(&mut self, ctx: &mut Context, incoming: &Incoming) -> Vec<Body> {
        let mut bodies = Vec::new();
        self.forest.compute(ctx);
        for id in self.forest.loops() {
            match self.body(ctx, incoming, id) {
                Ok(body) => bodies.push(body),
                Err(why) => self
                    .journal
                    .note(self.forest.header(id), LoopTransform::Version, why),
            }
        }
        if bodies.is_empty() {
            return bodies;
        }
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
        if !has_check(func, forest.own_blocks(id)) {
            return Err(LoopOutcome::NoCheck);
        }
        let region = Region::new(ctx, forest, incoming, id, None)?;
        let mut entries = forest.entries(id, incoming);
        // A precheck repeats the arguments of the entry, and those of a `try_call` are no values.
        let (Some(entry), None) = (entries.next(), entries.next()) else {
            return Err(LoopOutcome::OddEntry);
        };
        if func.dfg.insts[entry.branch].opcode().is_call() {
            return Err(LoopOutcome::OddEntry);
        }
        Ok(Body {
            region,
            entry,
            depth: forest.depth(id),
        })
    }
}
