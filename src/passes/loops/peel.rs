//! Peeling: copies a loop's first trip, so that what is invariant is done only there.
//!
//! ```text
//!           jump head(0)                            brif (0 < n), check', exit
//! head(i):  brif (i < n), check, exit     check':   brif a, body', throw
//! check:    brif a, body, throw      =>   body':    ...  jump head(1)
//! body:     ...  jump head(i + 1)         head(i):  brif (i < n), check, exit
//!                                         check:    brif a, body, throw         ; repeats check'
//! ```
//!
//! The copy of the [spine](super::forest) dominates the loop. So an invariant check, load or division there repeats
//! one that has run, and the ordinary passes remove it. Of a loop that is large or holds another, only the *start*
//! of the trip is copied, as far as the last thing that is invariant; the loop then begins where the copy ends.
//!
//! Each run executes the same instructions in the same order as before, some of them in the copy. So traps keep
//! their order, a loop of no trips loads nothing, and no load passes a test, in speculation or otherwise.
//!
//! What pays is judged after the early stage, when only the checks and loads that it could not remove are left. But
//! the copy is made in the early stage's input, and that stage runs again. Thus it still runs once on the function
//! that ships, which is what an audit replays. Cost: one walk of the loops, and a second early stage.

use super::Loops;
use super::budget::cost;
use super::copy::{Trips, copy_region};
use super::exits::Exits;
use super::region::{MAX_SIZE, Region, has_check, size};
use crate::analysis::memory::{HintTable, Objects};
use crate::api::hints::Change;
use crate::clif::edges::{Edge, outgoing};
use crate::clif::effects::{MemoryEffect, has_effect};
use crate::clif::flags::movable_address;
use crate::clif::values::{definition, floats, home};
use crate::domain::Width;
use crate::rewrite::{Assumptions, Editor, pin_loads};
use crate::{Config, Effort, LoopOutcome, LoopTransform};
use cranelift_codegen::Context;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Endianness, Function, Inst, InstructionData, Value, ValueDef};
use cranelift_codegen::loop_analysis::Loop;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The machine instructions that each trip saves.
const GAIN_OF_LOAD: usize = 1;
const GAIN_OF_CHECK: usize = 2;
const GAIN_OF_DIVISION: usize = 8;
/// Less is not worth the proofs that it makes longer, for the loop no longer starts from simple values.
const MIN_GAIN: usize = 2;
/// How many instructions are worth copying to save one on each trip: of a whole trip, and of its start. The first
/// leaves the loop its shape, with which the prover and the register allocator do better.
const TRIP_PER_GAIN: usize = 16;
const START_PER_GAIN: usize = 4;
/// For how many instructions the early stage is worth running again, to save one on each trip.
const WALKED_PER_GAIN: usize = 64;

/// A loop that is worth peeling.
pub(crate) struct Peel {
    header: Block,
    /// The first block of the spine that is not copied. With none, the whole trip is.
    rest: Option<Block>,
    /// The instructions that the early stage will leave of the copy.
    size: usize,
    gain: usize,
    depth: u32,
}

/// What peeling is judged in: the function after the early stage.
pub(crate) struct Preview<'a> {
    pub hints: &'a HintTable,
    pub objects: &'a mut Objects,
    pub endianness: Endianness,
    pub assumptions: Assumptions,
    pub config: &'a Config,
}

impl Loops {
    /// The CFG and the dominator tree in `ctx` must be up to date.
    pub fn plan_peels(&mut self, ctx: &mut Context, preview: &mut Preview<'_>) -> Vec<Peel> {
        let mut peels = Vec::new();
        if !self.forest.compute(ctx) {
            return peels;
        }
        self.incoming.compute(&ctx.func);
        self.changes.forget();
        let mut invariants = EntitySet::new();
        for id in self.forest.loops() {
            match self.plan_peel(ctx, preview, id, &mut invariants) {
                Ok(peel) => peels.push(peel),
                Err(why) => self
                    .journal
                    .note(self.forest.header(id), LoopTransform::Peel, why),
            }
        }
        let gain: usize = peels.iter().map(|peel| peel.gain).sum();
        if gain > 0
            && preview.config.effort < Effort::Thorough
            && gain * WALKED_PER_GAIN < size(&ctx.func, ctx.func.layout.blocks())
        {
            for peel in peels.drain(..) {
                self.journal
                    .note(peel.header, LoopTransform::Peel, LoopOutcome::NotTried);
            }
        }
        peels.sort_by_key(|peel| (Reverse(peel.depth), peel.size / peel.gain));
        peels
    }

    fn plan_peel(
        &mut self,
        ctx: &Context,
        preview: &mut Preview<'_>,
        id: Loop,
        invariants: &mut EntitySet<Value>,
    ) -> Result<Peel, LoopOutcome> {
        let (func, header) = (&ctx.func, self.forest.header(id));
        if func.layout.is_cold(header) {
            return Err(LoopOutcome::Cold);
        }
        let spine = Vec::from_iter(
            self.forest
                .spine(id, &ctx.domtree, &self.incoming)
                .take(MAX_SIZE),
        );
        // What is invariant under an `if` goes only if the spine has it too, as it mostly does.
        let (mut sure, mut likely, mut last, mut next) = (0, 0, 0, 0);
        for index in 0..self.forest.own_blocks(id).len() {
            let block = self.forest.own_blocks(id)[index];
            let gain = self.gain_in(ctx, preview, id, block, invariants);
            if spine.get(next) == Some(&block) {
                sure += gain;
                last = if gain > 0 { next } else { last };
                next += 1;
            } else if next == spine.len() && sure == 0 {
                break;
            } else if !func.layout.is_cold(block) {
                likely += gain;
            }
        }
        if sure == 0 {
            return Err(LoopOutcome::NothingInvariant);
        }
        let (forest, gain) = (&self.forest, sure + likely.min(sure));
        let peel = |rest: Option<Block>, max_size: usize| {
            let Region { size, .. } = Region::new(ctx, forest, &self.incoming, id, rest)?;
            if size > max_size {
                return Err(LoopOutcome::Unprofitable);
            }
            let depth = forest.depth(id);
            Ok(Peel {
                header,
                rest,
                size,
                gain,
                depth,
            })
        };
        // Versioning needs the lengths that a first trip loads, and gains more than is counted here.
        let is_for_versioning =
            preview.config.versions_loops() && has_check(func, forest.own_blocks(id));
        if gain < MIN_GAIN && !is_for_versioning {
            return Err(LoopOutcome::Unprofitable);
        }
        let max_trip = if is_for_versioning {
            MAX_SIZE
        } else {
            gain * TRIP_PER_GAIN
        };
        peel(None, max_trip).or_else(|why| {
            // The loop will end where the copy does. If that is a test, no trip needs a jump.
            let ends_in_test =
                |pair: &&[Block]| outgoing(func, pair[0]).any(|(_, to)| !forest.contains(id, to));
            let pair = spine[last..].windows(2).find(ends_in_test).ok_or(why)?;
            peel(Some(pair[1]), sure * START_PER_GAIN)
        })
    }

    /// What a trip would save in the block, if all that is invariant there had been done before. Adds its
    /// invariant values to those of the blocks above it.
    fn gain_in(
        &mut self,
        ctx: &Context,
        preview: &mut Preview<'_>,
        id: Loop,
        block: Block,
        invariants: &mut EntitySet<Value>,
    ) -> usize {
        let (func, forest, mut gain) = (&ctx.func, &self.forest, 0);
        for inst in func.layout.block_insts(block) {
            let is_invariant = |value: Value| {
                invariants.contains(value)
                    || home(func, value).is_some_and(|home| !forest.contains(id, home))
            };
            // A collector may move an object, but its `stable` fields are the same through any reference.
            let is_stable = is_stable_load(func, inst, preview);
            let is_same = |&value: &Value| {
                is_invariant(value)
                    || (is_stable
                        && preview
                            .objects
                            .older_reference(value)
                            .is_some_and(is_invariant))
            };
            if func.dfg.inst_args(inst).iter().all(is_same)
                && let Some(own) = gain_of(func, inst, |block| forest.contains(id, block))
                && !preview.assumptions.contains(func, inst)
                && (!is_load(func, inst)
                    || is_stable
                    || !self.changes.may_change(ctx, preview.hints, id, inst))
            {
                invariants.extend(func.dfg.inst_results(inst).iter().copied());
                if !tests_a_counter(ctx, inst) {
                    gain += own;
                }
            }
        }
        gain
    }

    /// Peels the loops in the function as it was before the early stage, whose CFG and dominator tree are in
    /// `ctx`, and leaves those out of date. The copied headers have parameters that only copy their arguments.
    pub fn peel(
        &mut self,
        ctx: &mut Context,
        peels: &[Peel],
        hints: &mut HintTable,
        editor: &mut Editor,
    ) {
        let mut starts = self.starts(ctx, peels);
        let func = &mut ctx.func;
        // Only its operands keep a `can_move` load in its loop, and a parameter among them may be about to go.
        let blocks = self
            .forest
            .loops()
            .flat_map(|id| self.forest.own_blocks(id));
        let insts = blocks.flat_map(|&block| func.layout.block_insts(block));
        let movable = Vec::from_iter(
            insts.filter(|&inst| movable_address(func, &func.dfg.insts[inst]).is_some()),
        );
        pin_loads(func, &movable);

        self.separate(
            ctx,
            starts
                .iter_mut()
                .map(|start| (&start.region, &mut start.entries)),
        );
        let mut regions = Vec::from_iter(starts.iter_mut().map(|start| &mut start.region));
        let exits = Exits::find(ctx, &self.incoming, &mut regions);
        let outcomes = Vec::from_iter(starts.iter().map(|start| {
            self.pay(
                &ctx.func,
                editor,
                &start.region,
                cost(start.peel.size, start.region.links),
            )
        }));
        let func = &mut ctx.func;
        let params = exits.pass_values_out(func, &self.incoming, &|index| {
            outcomes[index] == LoopOutcome::Done
        });
        self.journal.add_values(params);
        for (
            Start {
                peel,
                region,
                entries,
            },
            outcome,
        ) in starts.into_iter().zip(outcomes)
        {
            self.journal.note(peel.header, LoopTransform::Peel, outcome);
            if outcome == LoopOutcome::Done {
                let copy = copy_region(func, hints, &region, &entries, Trips::First);
                self.journal.add_first_trip(peel.header, &copy);
                self.journal
                    .rename(peel.header, peel.rest.unwrap_or(peel.header));
                self.counts.peeled += 1;
                self.counts.copied_insts += peel.size as u64;
            }
        }
    }

    /// The early stage may have removed edges, so each loop is found again, and may have another shape.
    fn starts<'a>(&mut self, ctx: &mut Context, peels: &'a [Peel]) -> Vec<Start<'a>> {
        self.forest.compute(ctx);
        self.incoming.compute(&ctx.func);
        let (forest, incoming) = (&self.forest, &self.incoming);
        let ids = FxHashMap::from_iter(forest.loops().map(|id| (forest.header(id), id)));
        let start = |peel: &'a Peel| {
            let id = *ids.get(&peel.header).ok_or(LoopOutcome::HoldsLoop)?;
            if peel.rest.is_some_and(|rest| {
                !forest
                    .spine(id, &ctx.domtree, incoming)
                    .any(|block| block == rest)
            }) {
                return Err(LoopOutcome::HoldsLoop);
            }
            Ok(Start {
                peel,
                region: Region::new(ctx, forest, incoming, id, peel.rest)?,
                entries: forest.entries(id, incoming).collect(),
            })
        };
        let mut starts = Vec::new();
        for peel in peels {
            match start(peel) {
                Ok(start) => starts.push(start),
                Err(why) => self.journal.note(peel.header, LoopTransform::Peel, why),
            }
        }
        starts
    }
}

/// The start of a trip, and the edges that are to lead to its copy.
struct Start<'a> {
    peel: &'a Peel,
    region: Region,
    entries: Vec<Edge>,
}

/// Whether the instruction compares a parameter of an enclosing loop. The late stage mostly proves such a check.
fn tests_a_counter(ctx: &Context, inst: Inst) -> bool {
    let dfg = &ctx.func.dfg;
    let is_counter = |value| matches!(dfg.value_def(value), ValueDef::Param(block, _) if ctx.loop_analysis.is_loop_header(block).is_some());
    let condition = dfg
        .inst_args(inst)
        .first()
        .and_then(|&arg| definition(&ctx.func, arg));
    matches!(condition, Some((_, InstructionData::IntCompare { args, .. })) if args.into_iter().any(is_counter))
}

fn is_stable_load(func: &Function, inst: Inst, preview: &Preview<'_>) -> bool {
    let facts = || {
        let width = Width::of(func.dfg.ctrl_typevar(inst))?;
        preview.hints.of_load(func, inst, width, preview.endianness)
    };
    is_load(func, inst)
        && facts()
            .is_some_and(|facts| facts.change == Change::Stable || facts.keeps_only_its_object)
}

fn is_load(func: &Function, inst: Inst) -> bool {
    matches!(func.dfg.insts[inst], InstructionData::Load { .. })
}

/// What a trip saves if the instruction repeats an earlier one. None if it cannot be a repeat.
fn gain_of(func: &Function, inst: Inst, is_in_loop: impl Fn(Block) -> bool) -> Option<usize> {
    let data = &func.dfg.insts[inst];
    match data {
        _ if floats(func, inst) => Some(0),
        _ if MemoryEffect::of(func, data).may_write() => None,
        InstructionData::Load { .. } => Some(GAIN_OF_LOAD),
        InstructionData::CondTrap { .. } | InstructionData::IntAddTrap { .. } => {
            Some(GAIN_OF_CHECK)
        }
        InstructionData::Brif { blocks, .. } => {
            let leaves = blocks
                .iter()
                .any(|call| !is_in_loop(call.block(&func.dfg.value_lists)));
            leaves.then_some(GAIN_OF_CHECK)
        }
        _ if data.opcode().is_terminator() => None,
        _ if has_effect(func, data) => Some(GAIN_OF_DIVISION),
        _ => Some(0),
    }
}
