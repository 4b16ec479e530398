//! Loop versioning: a test before a loop picks between the loop and a copy of it.
//!
//! ```text
//! block0:     jump block1(0)                   block0:     brif (n <=u len), block3(0), block1(0)
//! block1(i):  trapz (i <u len), heap_oob  =>   block1(i):  the original, now cold
//!             ...                              block3(i):  its copy, in which `i <u len` is proved
//! ```
//!
//! That test is the *precheck*. A *candidate* is a check that a copy is meant to lose.
//!
//! | File | Job |
//! |---|---|
//! | `bodies` | the loops that may be copied |
//! | `plan` | which to copy, for which checks, within the budget |
//! | `sources`, `opening` | what a precheck may read, and the loads that it may repeat |
//! | `precheck`, `emit` | a precheck that cannot overflow, and its code |
//!
//! It is sound whatever the precheck says, since both ways lead to the same code and the precheck
//! has no effect. No check is removed here: the ordinary pass does that, if the precheck proves it.
//!
//! The loops that are copied are disjoint, and a copy adds a bounded number of values and edges for each
//! instruction, so the cost is linear.

mod bodies;
mod emit;
mod opening;
mod plan;
mod precheck;
mod sources;

use super::Loops;
use super::budget::Budget;
use super::copy::{RegionCopy, Trips, copy_region};
use super::exits::Exits;
use crate::analysis::memory::HintTable;
use crate::analysis::{self, Analysis};
use crate::clif::edges::Incoming;
use crate::clif::snapshot::Snapshot;
use crate::passes::checks::Checks;
use crate::rewrite::Assumptions;
use crate::{LoopOutcome, LoopTransform, Versioned};
use cranelift_codegen::Context;
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::{Block, Inst};
use plan::LoopPlan;
use precheck::Precheck;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// What [`Versioning::apply`] has made.
#[derive(Default)]
pub(crate) struct LoopCopies {
    pub loops: Vec<RegionCopy>,
    /// The header of each copy.
    pub headers: Vec<Block>,
    origins: FxHashMap<Inst, Inst>,
    /// The copies of the checks that are meant to go.
    candidates: FxHashSet<Inst>,
    first_new: Option<Inst>,
}

impl LoopCopies {
    /// The instruction of which this is a copy, or else itself.
    pub fn origin(&self, inst: Inst) -> Inst {
        self.origins.get(&inst).copied().unwrap_or(inst)
    }

    pub fn is_candidate(&self, inst: Inst) -> bool {
        self.candidates.contains(&inst)
    }

    /// Whether the instruction is part of a copy or of a precheck.
    pub fn is_new(&self, inst: Inst) -> bool {
        self.first_new.is_some_and(|first| inst >= first)
    }
}

#[derive(Default)]
pub(crate) struct Versioning {
    incoming: Incoming,
    /// Of the function before any copy. The terms of the prechecks are this analysis's.
    analysis: Analysis,
    plans: Vec<LoopPlan>,
    /// What would be left if the plans stood.
    budget: Budget,
}

impl Versioning {
    /// Proposes prechecks for the checks in loops that `first` has not decided.
    pub fn plan(
        &mut self,
        ctx: &mut Context,
        loops: &mut Loops,
        snapshot: &Snapshot,
        first: &Checks,
        options: analysis::Options<'_>,
        assumptions: Assumptions,
    ) {
        self.plans.clear();
        loops.forest.compute(ctx);
        let config = &options.config.clone().audit(false).remarks(false);
        let planner = plan::LoopPlanner {
            func: &ctx.func,
            incoming: &snapshot.incoming,
            decisions: first
                .all
                .iter()
                .map(|each| (each.check.inst, each))
                .collect(),
            config,
            assumptions,
        };
        let bodies = loops.bodies(ctx, &snapshot.incoming, |inst| {
            planner.open_check(inst).is_some()
        });
        if bodies.is_empty() {
            return;
        }
        let analysis = &mut self.analysis;
        analysis.compute(ctx, snapshot, analysis::Options { config, ..options });
        analysis.focus_on(bodies.iter().map(|each| each.region.header).collect());
        for body in bodies {
            let header = body.region.header;
            let planned = planner
                .plan(analysis, body)
                .map(|plan| self.plans.push(plan));
            // Until a trial stands, a loop with a plan is taken to have failed it.
            let why = planned.err().unwrap_or(LoopOutcome::Unproved);
            loops.journal.note(header, LoopTransform::Version, why);
        }
    }

    pub fn has_plans(&self) -> bool {
        !self.plans.is_empty()
    }

    /// Carries the plans out, on a clone of the function for which they were made.
    pub fn apply(&mut self, ctx: &mut Context, hints: &mut HintTable) -> LoopCopies {
        let mut copies = LoopCopies {
            first_new: Some(Inst::from_u32(ctx.func.dfg.num_insts() as u32)),
            ..LoopCopies::default()
        };
        let entries: Vec<_> = (self.plans.iter())
            .map(|plan| emit::insert_precheck(&mut ctx.func, &self.analysis, plan, hints))
            .collect();
        ctx.flowgraph();
        self.incoming.compute(&ctx.func);
        let exits = Exits::find_all(
            ctx,
            &self.incoming,
            self.plans.iter().map(|plan| &plan.body.region),
        );
        drop(exits.pass_values_out(&mut ctx.func, &self.incoming, &|_| true));
        for (plan, entry) in self.plans.iter().zip(entries) {
            let region = &plan.body.region;
            let copy = copy_region(&mut ctx.func, hints, region, &[entry], Trips::All);
            (region.blocks.iter()).for_each(|&block| ctx.func.layout.set_cold(block));
            (copies.origins).extend(copy.insts.iter().map(|(&inst, &new)| (new, inst)));
            (copies.candidates).extend(plan.candidates.iter().map(|each| copy.insts[&each.check]));
            copies.headers.push(copy.blocks[&region.header]);
            copies.loops.push(copy);
        }
        ctx.flowgraph();
        copies
    }

    /// Drops the candidates that were not `proved`, and the plans to blame for a `lost` check: one
    /// that went before versioning and now stays. Then drops the plans that no longer pay or fit
    /// the budget. Says whether the plans stand as they are.
    pub fn review(
        &mut self,
        ctx: &Context,
        loops: &mut Loops,
        copies: &LoopCopies,
        proved: &Checks,
        lost: impl Iterator<Item = Inst>,
    ) -> bool {
        self.drop_to_blame(ctx, lost);
        let granted: FxHashSet<_> = proved
            .decided()
            .map(|(inst, _)| copies.origin(inst))
            .collect();
        self.plans.retain_mut(|plan| {
            plan.candidates.retain(|each| granted.contains(&each.check));
            plan.settle(self.analysis.terms()).is_ok()
        });
        // The deepest loops first, then those that gain most for their cost.
        (self.plans).sort_by_key(|plan| {
            (
                Reverse(plan.body.depth),
                plan.cost() / plan.candidates.len(),
            )
        });
        self.budget = loops.budget;
        for plan in self
            .plans
            .extract_if(.., |plan| !self.budget.spend(&ctx.func, plan.cost()))
        {
            (loops.journal).note(
                plan.body.region.header,
                LoopTransform::Version,
                LoopOutcome::OverBudget,
            );
        }
        self.counts().checks == copies.candidates.len() as u64
    }

    /// Records that the plans have been carried out, with these `copies`.
    pub fn commit(&self, loops: &mut Loops, copies: &LoopCopies) {
        loops.budget = self.budget;
        for plan in &self.plans {
            loops.journal.note(
                plan.body.region.header,
                LoopTransform::Version,
                LoopOutcome::Done,
            );
        }
        for (&block, &new) in copies.loops.iter().flat_map(|copy| &copy.blocks) {
            loops.journal.rename(block, new);
        }
    }

    /// Facts from inside a loop can get lost where its two versions meet. So a check that no longer
    /// goes is blamed on the nearest versioned loop above it or, if there is none, on all.
    fn drop_to_blame(&mut self, ctx: &Context, lost: impl Iterator<Item = Inst>) {
        let mut nearest = SecondaryMap::<Block, PackedOption<Block>>::new();
        for plan in &self.plans {
            nearest[plan.body.region.header] = plan.body.region.header.into();
        }
        for &block in ctx.domtree.cfg_rpo() {
            if let Some(idom) = ctx.domtree.idom(block).filter(|_| nearest[block].is_none()) {
                nearest[block] = nearest[idom];
            }
        }
        let blamed: FxHashSet<_> = lost
            .map(|inst| nearest[ctx.func.layout.inst_block(inst)?].expand())
            .collect();
        (self.plans).retain(|plan| {
            !blamed.contains(&None) && !blamed.contains(&Some(plan.body.region.header))
        });
    }

    pub fn counts(&self) -> Versioned {
        let mut counts = Versioned::default();
        for plan in &self.plans {
            counts += Versioned {
                loops: 1,
                checks: plan.candidates.len() as u64,
                copied_insts: plan.body.region.size as u64,
            };
        }
        counts
    }

    /// For each check that a copy does without: the header of its loop, and the precheck.
    pub fn prechecks(&self) -> impl Iterator<Item = (Inst, (Block, &Precheck))> {
        self.plans.iter().flat_map(|plan| {
            (plan.candidates.iter())
                .map(move |each| (each.check, (plan.body.region.header, &plan.precheck)))
        })
    }

    /// The analysis that defines the terms of the prechecks.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }
}
