//! Rotation: moves a loop's test from its top to its bottom, so that a trip takes one jump and not two.
//!
//! ```text
//!           jump head(0)                            brif (0 < n), body(0), exit
//! head(i):  brif (i < n), body, exit    =>    body(i):  ...  jump head(i + 1)
//! body:     ...  jump head(i + 1)             head(i):  brif (i < n), body(i), exit
//! ```
//!
//! It is [peeling](super::peel) of the test alone, and sound for the same reason: each run executes the same
//! instructions in the same order. It comes after all other passes. A test at the top dominates the body, so
//! checks are cheaper to prove before; and only now is it known how small the test is.
//!
//! No check is copied, so the counts of checks stay true. Cost: one walk below the loops that are rotated.

use super::Loops;
use super::budget::cost;
use super::copy::{Trips, copy_inst, copy_region};
use super::exits::Exits;
use super::region::{Region, has_check};
use crate::analysis::memory::HintTable;
use crate::clif::edges::{Edge, outgoing};
use crate::clif::values::insts;
use crate::rewrite::Editor;
use crate::{LoopOutcome, LoopTransform};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function, InstructionData, Opcode, Value};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The instructions of the largest test that is copied.
const MAX_TEST: usize = 12;
/// A latch may lie behind a few blocks that only jump.
const MAX_BARE_JUMPS: usize = 4;

impl Loops {
    /// The CFG and the dominator tree in `ctx` must be up to date, and are left so. Each `can_move` load that a
    /// parameter holds in place must have been pinned.
    pub fn rotate(&mut self, ctx: &mut Context, hints: &mut HintTable, editor: &mut Editor) {
        if !self.forest.compute(ctx) {
            return;
        }
        self.incoming.compute(&ctx.func);
        let mut tests = Vec::new();
        for id in self.forest.loops() {
            match self.test_at_top(ctx, id) {
                Ok(region) => tests.push((
                    region,
                    Vec::from_iter(self.forest.entries(id, &self.incoming)),
                )),
                Err(why) => self
                    .journal
                    .note(self.forest.header(id), LoopTransform::Rotate, why),
            }
        }
        if tests.is_empty() {
            return;
        }
        // Inner loops come last in the forest, and are to have the budget first.
        tests.reverse();
        reduce_below(ctx, tests.iter().map(|(region, _)| region));
        self.separate(
            ctx,
            tests
                .iter_mut()
                .map(|(region, entries)| (&*region, entries)),
        );
        let mut regions = Vec::from_iter(tests.iter_mut().map(|(region, _)| region));
        let exits = Exits::find(ctx, &self.incoming, &mut regions);
        let outcomes = Vec::from_iter((tests.iter()).map(|(region, _)| {
            self.pay(&ctx.func, editor, region, cost(region.size, region.links))
        }));
        let func = &mut ctx.func;
        drop(exits.pass_values_out(func, &self.incoming, &|index| {
            outcomes[index] == LoopOutcome::Done
        }));
        for ((region, entries), outcome) in tests.into_iter().zip(outcomes) {
            self.journal
                .note(region.header, LoopTransform::Rotate, outcome);
            if outcome == LoopOutcome::Done {
                copy_region(func, hints, &region, &entries, Trips::First);
                self.counts.rotated += 1;
                self.counts.copied_insts += region.size as u64;
            }
        }
        ctx.flowgraph();
    }

    fn test_at_top(&self, ctx: &Context, id: Loop) -> Result<Region, LoopOutcome> {
        let (func, forest) = (&ctx.func, &self.forest);
        if func.layout.is_cold(forest.header(id)) {
            return Err(LoopOutcome::Cold);
        }
        if !forest
            .back_edges(id, &self.incoming)
            .any(|edge| self.costs_a_jump(func, edge))
        {
            return Err(LoopOutcome::TestsAtBottom);
        }
        let leaves = |block: Block| {
            outgoing(func, block).any(|(edge, target)| {
                func.dfg.insts[edge.branch].opcode() == Opcode::Brif && !forest.contains(id, target)
            })
        };
        let mut spine = forest
            .spine(id, &ctx.domtree, &self.incoming)
            .take(MAX_TEST);
        let rest = spine
            .find(|&block| leaves(block))
            .and_then(|_| spine.next());
        let region = Region::new(
            ctx,
            forest,
            &self.incoming,
            id,
            Some(rest.ok_or(LoopOutcome::NoTestAtTop)?),
        )?;
        if region.size > MAX_TEST || has_check(func, &region.blocks) {
            return Err(LoopOutcome::NoTestAtTop);
        }
        Ok(region)
    }

    /// Whether a back edge is a jump of its own in the machine code. A branch goes past a block that only jumps.
    fn costs_a_jump(&self, func: &Function, mut edge: Edge) -> bool {
        for _ in 0..MAX_BARE_JUMPS {
            if func.dfg.insts[edge.branch].opcode() != Opcode::Jump
                || func.layout.is_cold(edge.from)
            {
                return false;
            }
            let is_bare = (func.layout.block_insts(edge.from)).all(|inst| {
                inst == edge.branch
                    || matches!(func.dfg.insts[inst], InstructionData::UnaryImm { .. })
            });
            match *self.incoming.of(edge.from) {
                [only] if is_bare => edge = only,
                _ => break,
            }
        }
        true
    }
}

/// A widened counter is reduced in the test. Passing both to the body would cost a move on each trip, so each
/// later user gets an `ireduce` of its own, which is free.
fn reduce_below<'a>(ctx: &mut Context, tests: impl Iterator<Item = &'a Region>) {
    let (func, mut homes) = (&mut ctx.func, FxHashMap::default());
    for region in tests {
        let reductions = region
            .insts(func)
            .filter(|&inst| func.dfg.insts[inst].opcode() == Opcode::Ireduce);
        homes.extend(reductions.map(|inst| (func.dfg.first_result(inst), (inst, region))));
    }
    if homes.is_empty() {
        return;
    }
    for user in Vec::from_iter(insts(func)) {
        let (block, mut copies) = (func.layout.inst_block(user), FxHashMap::default());
        let mut values = SmallVec::<[Value; 8]>::from_iter(func.dfg.inst_values(user));
        for value in &mut values {
            if let Some(&(inst, region)) = homes.get(value)
                && block.is_some_and(|block| !region.contains(block))
            {
                let copy = copy_inst(func, inst, &mut copies);
                func.layout.insert_inst(copy, user);
                *value = func.dfg.first_result(copy);
            }
        }
        if !copies.is_empty() {
            func.dfg.overwrite_inst_values(user, values.into_iter());
        }
    }
}
