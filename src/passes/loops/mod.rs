//! Reshapes loops, so that each trip does less.
//!
//! | File | Job |
//! |---|---|
//! | `hoist` | loads once, above a loop, what the loop cannot change |
//! | `peel` | copies the start of the first trip, after which invariant checks and loads are repeats |
//! | `versioning` | tests before a loop whether its checks can fail, and runs a copy without them |
//! | `rotate` | moves a loop's test to its bottom |
//! | `forest`, `changes` | the loops of a function, and which loads each may change |
//! | `region`, `exits`, `copy` | the blocks that are copied, the values that leave them, and the one copier |
//! | `budget`, `journal` | how much a function may grow, and what became of each loop |
//!
//! None of them removes a check or a load. They add code that does what the input did, and the passes that
//! follow prove what has become needless. So a wrong guess here costs time or space, but no result.

mod budget;
mod changes;
mod copy;
mod exits;
mod forest;
mod hoist;
mod journal;
mod peel;
mod region;
mod rotate;
mod versioning;

pub(crate) use copy::RegionCopy;
pub(crate) use journal::Journal;
pub(crate) use peel::Preview;
pub(crate) use versioning::{LoopCopies, Versioning};

use crate::clif::edges::{Edge, Incoming};
use crate::rewrite::Editor;
use crate::{Config, LoopOutcome, LoopTransform, Reshaped};
use budget::Budget;
use changes::Changes;
use cranelift_codegen::Context;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Function;
use forest::{Forest, insert_preheader};
use region::Region;

/// What the transforms of loops share.
#[derive(Default)]
pub(crate) struct Loops {
    forest: Forest,
    changes: Changes,
    incoming: Incoming,
    budget: Budget,
    pub journal: Journal,
    pub counts: Reshaped,
}

impl Loops {
    pub fn start(&mut self, config: &Config) {
        self.budget = Budget::default();
        self.journal.start(config.remarks);
        self.counts = Reshaped::default();
    }

    /// Says whether the input has a loop. Until more is known, each gets these `outcomes`.
    pub fn find(&mut self, ctx: &mut Context, outcomes: &[(LoopTransform, LoopOutcome)]) -> bool {
        let has_loops = self.forest.compute(ctx);
        for id in self.forest.loops() {
            self.journal
                .open(&ctx.func, self.forest.header(id), outcomes);
        }
        has_loops
    }

    /// Gives a preheader to each region that another's block immediately dominates, as [`Exits`](exits::Exits) wants.
    fn separate<'a>(
        &mut self,
        ctx: &mut Context,
        regions: impl Iterator<Item = (&'a Region, &'a mut Vec<Edge>)>,
    ) {
        let regions = Vec::from_iter(regions);
        let mut is_copied = EntitySet::new();
        is_copied.extend(
            regions
                .iter()
                .flat_map(|(region, _)| region.blocks.iter().copied()),
        );
        let mut has_new_blocks = false;
        for (region, entries) in regions {
            if ctx
                .domtree
                .idom(region.header)
                .is_some_and(|idom| is_copied.contains(idom))
                || entries.iter().any(|entry| is_copied.contains(entry.from))
            {
                *entries = vec![insert_preheader(&mut ctx.func, region.header, entries)];
                has_new_blocks = true;
            }
        }
        if has_new_blocks {
            ctx.flowgraph();
            self.incoming.compute(&ctx.func);
        }
    }

    /// Takes the cost of a copy from the budget, and a rewrite from the limit, or else says why not.
    fn pay(
        &mut self,
        func: &Function,
        editor: &mut Editor,
        region: &Region,
        cost: usize,
    ) -> LoopOutcome {
        if region.has_too_many_links() {
            LoopOutcome::TooLarge
        } else if !self.budget.spend(func, cost) {
            LoopOutcome::OverBudget
        } else if !editor.may_rewrite() {
            LoopOutcome::OverLimit
        } else {
            LoopOutcome::Done
        }
    }
}
