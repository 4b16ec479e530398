//! Tests the rewrites that were made before the analysis, in the function as it is now.
//!
//! Tests that were put in at that time would change what the e-graph and the analysis see, and so
//! the code that is audited would not be the code that ships. So the input is replayed afterwards.
//!
//! An instruction of the input *survives* if it has a fixed place and is still in its block. Every
//! other one gets a *shadow*: a copy, put before the next survivor, that computes what the input
//! computed.
//!
//! ```text
//! input                       now                  audited
//! v2 = load v0+8                                   v7 = load v0+8
//! trapnz (v1 >u v2), heap_oob                      trapnz (v1 >u v7), user244
//! store v3, v4                store v3, v4         store v3, v4
//! ```
//!
//! A shadow does only what the input did at that point, so it is as safe as the input. Tidying removes
//! those that no test uses. A step is skipped, and counted, if it is about a float or a vector, needs a
//! value of a versioned loop after that loop, or may follow a trap that always fires.
//! Cost: at most one shadow for each instruction of the input and of each copied loop.

use super::ranges::test_range;
use super::rewrites::test_truth;
use super::values::{constant, expect};
use crate::AuditFailure;
use crate::analysis::certificate::{EarlyStep, Reason};
use crate::analysis::memory::HintTable;
use crate::clif::edges::ends_in_trap;
use crate::clif::effects::MemoryEffect;
use crate::clif::flags::pin;
use crate::clif::opcodes::narrow_load;
use crate::clif::points::Points;
use crate::clif::values::{floats, home};
use crate::domain::Width;
use crate::passes::loops::{LoopCopies, RegionCopy};
use crate::rewrite::{before, test_equal};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{SecondaryMap, packed_option::PackedOption};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstBuilder, InstBuilderBase, InstructionData, Opcode, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) struct Replay<'a> {
    /// The function before the early stage.
    pub input: &'a Function,
    pub copies: &'a LoopCopies,
    pub hints: &'a mut HintTable,
    pub endianness: Endianness,
}

struct Replayer<'a, 'b> {
    replay: Replay<'b>,
    func: &'a mut Function,
    points: &'a Points,
    /// The newest shadow of each value of the input.
    shadows: SecondaryMap<Value, PackedOption<Value>>,
    block: Block,
    /// If the block is in the copy of a loop.
    copy: Option<&'b RegionCopy>,
    /// Whether a store could not be replayed, so that a shadow load might miss it.
    lacks_a_store: bool,
}

/// The steps that are about each instruction.
type Steps = FxHashMap<Inst, SmallVec<[EarlyStep; 1]>>;

/// A value that a test needs is not defined where the test goes.
struct Unavailable;

impl<'b> Replay<'b> {
    /// Gives the number of steps that could not be tested. No edge may have been split yet.
    pub(super) fn run(self, func: &mut Function, points: &Points, steps: &[EarlyStep]) -> u64 {
        let steps = steps.iter().fold(Steps::default(), |mut all, &step| {
            all.entry(subject(step)).or_default().push(step);
            all
        });
        let mut origins = FxHashMap::default();
        for copy in &self.copies.loops {
            origins.extend(
                copy.blocks
                    .iter()
                    .map(|(&block, &new)| (new, (block, Some(copy)))),
            );
        }
        let (input, mut skipped) = (self.input, 0);
        let mut replayer = Replayer {
            replay: self,
            func,
            points,
            shadows: SecondaryMap::new(),
            block: points.order()[0],
            copy: None,
            lacks_a_store: false,
        };
        for &block in points.order() {
            let (origin, copy) = origins.get(&block).copied().unwrap_or((block, None));
            replayer.block = block;
            replayer.copy = copy;
            let mut anchors = replayer.anchors(input, origin);
            for (inst, ..) in anchors.drain(replayer.certain_to_run(&anchors)..) {
                skipped += steps.get(&inst).map_or(0, |steps| steps.len() as u64);
            }
            for (inst, anchor, has_survived) in anchors {
                if !has_survived {
                    replayer.shadow(inst, anchor);
                }
                for &step in steps.get(&inst).into_iter().flatten() {
                    skipped += u64::from(replayer.test(step, anchor).is_err());
                }
            }
        }
        // The mid-end may have made a new load from a slot, of which the input says nothing.
        let is_new = |&&inst: &&Inst| input.layout.inst_block(inst).is_none();
        skipped + steps.keys().filter(is_new).count() as u64
    }
}

fn subject(step: EarlyStep) -> Inst {
    match step {
        EarlyStep::Decided { inst, .. }
        | EarlyStep::SharedGuard { inst, .. }
        | EarlyStep::SameObject { inst, .. } => inst,
        EarlyStep::Merged { load, .. } | EarlyStep::Forwarded { load } => load,
    }
}

impl Replayer<'_, '_> {
    /// The instructions of a block of the input, each with the first from there on that has survived, and
    /// whether that is itself.
    fn anchors(&self, input: &Function, origin: Block) -> Vec<(Inst, Inst, bool)> {
        let mut anchor = self
            .func
            .layout
            .last_inst(self.block)
            .expect("a block ends in an instruction");
        let mut anchors = Vec::new();
        for inst in input.layout.block_insts(origin).rev() {
            let now = self
                .copy
                .map_or(Some(inst), |copy| copy.insts.get(&inst).copied());
            let survivor = now.filter(|&now| {
                self.func.layout.inst_block(now) == Some(self.block)
                    && self.func.dfg.insts[now].opcode() == input.dfg.insts[inst].opcode()
                    && !floats(input, inst)
            });
            anchor = survivor.unwrap_or(anchor);
            anchors.push((inst, anchor, survivor.is_some()));
        }
        anchors.reverse();
        anchors
    }

    /// How many instructions of the block the input is known to reach. The e-graph may have ended the block at
    /// one that always traps. What followed that never ran, and it may be any after the last survivor.
    fn certain_to_run(&self, anchors: &[(Inst, Inst, bool)]) -> usize {
        if !ends_in_trap(self.func, self.block) {
            return anchors.len();
        }
        let last_survivor = anchors.iter().rposition(|&(.., has_survived)| has_survived);
        last_survivor.map_or(0, |index| index + 1)
    }

    /// What stands for a value of the input in the present block.
    fn value(&self, value: Value) -> Option<Value> {
        let value = self.replay.input.dfg.resolve_aliases(value);
        match self.shadows[value].expand() {
            Some(shadow) if shadow == value => None,
            Some(shadow) => Some(shadow).filter(|&shadow| self.is_defined(shadow)),
            None => self.present(value),
        }
    }

    /// The value that `value` has become, or its copy.
    fn present(&self, mut value: Value) -> Option<Value> {
        let dfg = &self.func.dfg;
        loop {
            value = self
                .copy
                .and_then(|copy| copy.values.get(&value))
                .copied()
                .unwrap_or(value);
            if !dfg.value_is_valid_for_parser(value) {
                return None;
            }
            match dfg.value_alias_dest_for_serialization(value) {
                Some(next) => value = next,
                None => return Some(value).filter(|&value| self.is_defined(value)),
            }
        }
    }

    /// Inserts before `anchor`, with the source location of the input's `inst`.
    fn cursor(&mut self, inst: Inst, anchor: Inst) -> FuncCursor<'_> {
        let mut cursor = before(self.func, anchor);
        cursor.set_srcloc(self.replay.input.srcloc(inst));
        cursor
    }

    fn is_defined(&self, value: Value) -> bool {
        let here = self.points.scope(self.block).start;
        home(self.func, value).is_some_and(|block| self.points.scope(block).contains(here))
    }

    fn shadow(&mut self, inst: Inst, anchor: Inst) {
        let input = self.replay.input;
        let (mut data, results) = (input.dfg.insts[inst], input.dfg.inst_results(inst));
        let effect = MemoryEffect::of(input, &data);
        let is_store = matches!(effect, MemoryEffect::Writes(_));
        if data.opcode().is_terminator() || (results.is_empty() && !is_store) {
            return;
        }
        let operands: Option<Vec<_>> = input
            .dfg
            .inst_args(inst)
            .iter()
            .map(|&arg| self.value(arg))
            .collect();
        let may_miss_a_store = self.lacks_a_store && effect == MemoryEffect::Reads;
        let Some(operands) = operands.filter(|_| !may_miss_a_store) else {
            self.lacks_a_store |= is_store;
            // A value that is its own shadow has none.
            results
                .iter()
                .for_each(|&result| self.shadows[result] = result.into());
            return;
        };
        data.arguments_mut(&mut self.func.dfg.value_lists)
            .copy_from_slice(&operands);
        // The sum is tested as a step if we removed its trap. If Cranelift did, the trap cannot fire.
        if let InstructionData::IntAddTrap { code, .. } = &mut data
            && self.func.dfg.insts[inst].opcode() == Opcode::Iadd
        {
            *code = AuditFailure::Rewrite.trap_code();
        }
        let mut cursor = self.cursor(inst, anchor);
        let shadow = cursor.ins().build(data, input.dfg.ctrl_typevar(inst)).0;
        for (&result, &new) in results.iter().zip(self.func.dfg.inst_results(shadow)) {
            self.shadows[result] = new.into();
        }
        if effect == MemoryEffect::Reads {
            pin(self.func, shadow);
            self.replay.hints.copy(inst, shadow);
            self.test_hint(shadow, anchor);
        }
    }

    /// A load that has gone may have been the only one of its place.
    fn test_hint(&mut self, load: Inst, anchor: Inst) {
        let mut value = self.func.dfg.first_result(load);
        let narrow = narrow_load(self.func.dfg.insts[load].opcode()).map(|(_, width)| width);
        if let Some(width) = narrow.or(Width::of(self.func.dfg.value_type(value)))
            && let Some(facts) =
                self.replay
                    .hints
                    .of_load(self.func, load, width, self.replay.endianness)
            && let Some(range) = facts.bounds.range(width)
        {
            let mut cursor = before(self.func, anchor);
            if narrow.is_some() {
                value = cursor.ins().ireduce(width.ty(), value);
            }
            test_range(
                &mut cursor,
                value,
                range,
                AuditFailure::Hint,
                AuditFailure::Hint,
            );
        }
    }

    fn needed(&self, value: Value) -> Result<Value, Unavailable> {
        self.value(value).ok_or(Unavailable)
    }

    fn test(&mut self, step: EarlyStep, anchor: Inst) -> Result<(), Unavailable> {
        let (input, inst) = (self.replay.input, subject(step));
        let result = || input.dfg.first_result(inst);
        let (expected, failure) = match step {
            EarlyStep::Decided { truth, reason, .. } => {
                return self.test_condition(inst, truth, reason, anchor);
            }
            EarlyStep::SameObject {
                references: [a, b], ..
            } => {
                let references = [self.needed(a)?, self.needed(b)?];
                let mut cursor = self.cursor(inst, anchor);
                let ty = cursor.func.dfg.value_type(references[0]);
                let null = constant(&mut cursor, ty, 0);
                let [a, b] = references.map(|each| cursor.ins().icmp(IntCC::Equal, each, null));
                test_equal(&mut cursor, a, b, AuditFailure::Hint);
                return Ok(());
            }
            EarlyStep::SharedGuard { earlier, .. } => (self.value(earlier), AuditFailure::Rewrite),
            EarlyStep::Merged { earlier, .. } => {
                (self.value(earlier), self.replay.hints.blame_for_repeats())
            }
            EarlyStep::Forwarded { .. } => (
                self.present(result()),
                self.replay.hints.blame_for_repeats(),
            ),
        };
        if !input.dfg.value_type(result()).is_int() {
            return Err(Unavailable);
        }
        let (actual, expected) = (self.needed(result())?, expected.ok_or(Unavailable)?);
        test_equal(&mut self.cursor(inst, anchor), actual, expected, failure);
        Ok(())
    }

    fn test_condition(
        &mut self,
        inst: Inst,
        truth: bool,
        reason: Reason,
        anchor: Inst,
    ) -> Result<(), Unavailable> {
        let input = self.replay.input;
        // The shadow of such a sum traps on overflow, and so is its own test.
        if input.dfg.insts[inst].opcode() == Opcode::UaddOverflowTrap {
            return self.needed(input.dfg.first_result(inst)).map(drop);
        }
        let condition = self.needed(input.dfg.inst_args(inst)[0])?;
        if let Reason::Earlier {
            growth: Some([early, late]),
            ..
        } = reason
        {
            let (early, late) = (self.needed(early)?, self.needed(late)?);
            let cc = IntCC::UnsignedLessThanOrEqual;
            expect(
                &mut self.cursor(inst, anchor),
                cc,
                early,
                late,
                AuditFailure::Hint,
            );
        }
        test_truth(&mut self.cursor(inst, anchor), condition, truth);
        Ok(())
    }
}
