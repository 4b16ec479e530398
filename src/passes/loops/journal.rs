//! Records what became of each loop, if remarks are wanted.
//!
//! A transform may give a loop another header, so a loop is named by the header that it had at first.

use super::RegionCopy;
use crate::{LoopOutcome, LoopRemark, LoopTransform};
use cranelift_codegen::ir::{Block, Function, SourceLoc, Value};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Journal {
    is_kept: bool,
    /// For each header: the loop's name, and the source location of its first instruction.
    names: FxHashMap<Block, (Block, SourceLoc)>,
    /// The same names, for blocks that no longer start the loop that is meant to run.
    former: FxHashMap<Block, Block>,
    origins: FxHashMap<Value, Value>,
    first_trips: FxHashMap<Block, Block>,
    remarks: BTreeMap<(Block, LoopTransform), LoopRemark>,
}

impl Journal {
    pub(super) fn start(&mut self, is_kept: bool) {
        self.is_kept = is_kept;
        self.names.clear();
        self.former.clear();
        self.origins.clear();
        self.first_trips.clear();
        self.remarks.clear();
    }

    /// Starts the record of a loop of the input.
    pub(super) fn open(
        &mut self,
        func: &Function,
        header: Block,
        outcomes: &[(LoopTransform, LoopOutcome)],
    ) {
        if !self.is_kept {
            return;
        }
        let first = func.layout.first_inst(header);
        let srcloc = first.map(|inst| func.srcloc(inst)).unwrap_or_default();
        self.names.insert(header, (header, srcloc));
        for &(transform, outcome) in outcomes {
            self.note(header, transform, outcome);
        }
    }

    /// Records that `new` does for a copy, or after one, what `value` did in the input.
    pub(super) fn add_values(&mut self, values: impl Iterator<Item = (Value, Value)>) {
        if self.is_kept {
            self.origins.extend(values.map(|(value, new)| (new, value)));
        }
    }

    pub(super) fn add_first_trip(&mut self, header: Block, copy: &RegionCopy) {
        self.add_values(copy.values.iter().map(|(&value, &new)| (value, new)));
        if self.is_kept {
            self.first_trips
                .extend(copy.blocks.values().map(|&block| (block, header)));
        }
    }

    /// The value of the input for which peeling has made this one, or else itself.
    pub fn origin(&self, mut value: Value) -> Value {
        while let Some(&origin) = self.origins.get(&value) {
            value = origin;
        }
        value
    }

    /// If the block is in the copy of a first trip, the name of that loop.
    pub fn first_trip_of(&self, block: Block) -> Option<Block> {
        self.first_trips.get(&block).copied()
    }

    /// This takes the place of what was noted of the transform before.
    pub(super) fn note(&mut self, header: Block, transform: LoopTransform, outcome: LoopOutcome) {
        if let Some(&(header, srcloc)) = self.names.get(&header) {
            let remark = LoopRemark {
                header,
                srcloc,
                transform,
                outcome,
            };
            self.remarks.insert((header, transform), remark);
        }
    }

    /// From now on, the loop that started at `old` starts at `new`.
    pub(super) fn rename(&mut self, old: Block, new: Block) {
        if let Some(name) = self.names.remove(&old) {
            self.names.insert(new, name);
            self.former.insert(old, name.0);
        }
    }

    /// The header that the loop had in the input.
    pub fn name(&self, header: Block) -> Block {
        let name = self.names.get(&header).map(|(name, _)| name);
        name.or(self.former.get(&header)).copied().unwrap_or(header)
    }

    pub fn take(&mut self) -> Vec<LoopRemark> {
        std::mem::take(&mut self.remarks).into_values().collect()
    }
}
