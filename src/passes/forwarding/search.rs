//! Goes back from a load, along every path, to the accesses that give its value.
//!
//! Where ways meet, the answer is a *join*: a parameter still to be made, with a source for each edge. A path
//! that comes back to a join stops there, which is sound by induction on the length of the run. At the
//! block whose parameter is the load's pointer, each edge goes on with its argument.

use super::events::{Events, Read};
use crate::analysis::memory::{Base, Contents, Write};
use crate::clif::snapshot::Snapshot;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Opcode, StackSlot, Value, ValueDef};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Cranelift numbers a block's parameters with 16 bits, and so many already spill.
const MAX_JOINS_IN_BLOCK: u8 = 128;

/// A place in [`Joins::all`].
#[derive(Clone, Copy)]
pub(super) struct JoinId(pub usize);

#[derive(Clone, Copy)]
pub(super) enum Source {
    Value(Value),
    Join(JoinId),
}

/// What an edge brings to a join.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    Known(Source),
    /// A cold path, such as a collector's poll, may have changed a slot. It is loaded at that path's end.
    Reload(StackSlot),
}

pub(super) struct Join {
    pub block: Block,
    pub read: Read,
    /// Where its sources are, in the order of the block's edges.
    sources: Range<usize>,
    /// The join on whose behalf it was made.
    parent: Option<JoinId>,
}

#[derive(Default)]
pub(super) struct Joins {
    pub all: Vec<Join>,
    sources: Vec<Arrival>,
    /// None where a search has failed.
    ids: FxHashMap<(Block, Read), Option<JoinId>>,
    counts: SecondaryMap<Block, u8>,
}

impl Joins {
    pub fn clear(&mut self) {
        self.all.clear();
        self.sources.clear();
        self.counts.clear();
        crate::reset_map(&mut self.ids);
    }

    pub fn sources(&self, join: JoinId) -> &[Arrival] {
        &self.sources[self.all[join.0].sources.clone()]
    }
}

pub(super) struct Search<'a> {
    pub func: &'a Function,
    pub snapshot: &'a Snapshot,
    pub events: &'a Events,
    pub joins: &'a mut Joins,
    /// How many more events and blocks it may look at.
    pub steps: usize,
}

impl Search<'_> {
    /// What `read` gives before the event at `index` in `block`, if that is known on every path.
    pub fn run(&mut self, read: Read, block: Block, index: usize) -> Option<Source> {
        let (first_join, first_source) = (self.joins.all.len(), self.joins.sources.len());
        let source = self.source(read, block, index, None)?;
        let mut next = first_join;
        while next < self.joins.all.len() {
            let id = JoinId(next);
            let Some(sources) = self.sources_of(id) else {
                self.give_up(id, first_join);
                self.joins.sources.truncate(first_source);
                return None;
            };
            self.joins.all[id.0].sources = sources;
            next += 1;
        }
        Some(source)
    }

    /// Finds a source for each edge of the join, and says where they are listed.
    fn sources_of(&mut self, join: JoinId) -> Option<Range<usize>> {
        let Join { block, read, .. } = self.joins.all[join.0];
        let start = self.joins.sources.len();
        for (index, edge) in self.snapshot.incoming.of(block).iter().enumerate() {
            let (func, end) = (self.func, self.events.of(edge.from).len());
            let source = self.source(self.before(read, block, index)?, edge.from, end, Some(join));
            let is_rare = func.layout.is_cold(edge.from)
                && !func.layout.is_cold(block)
                && func.dfg.insts[edge.branch].opcode() == Opcode::Jump;
            self.joins.sources.push(match (source, read.location.base) {
                (Some(source), _) => Arrival::Known(source),
                (None, Base::Slot(slot)) if is_rare => Arrival::Reload(slot),
                (None, _) => return None,
            });
        }
        Some(start..self.joins.sources.len())
    }

    /// Drops the joins of a search. Those that need the `failed` one are not tried again.
    fn give_up(&mut self, failed: JoinId, first: usize) {
        let Joins {
            all, ids, counts, ..
        } = self.joins;
        for join in &all[first..] {
            ids.remove(&(join.block, join.read));
            counts[join.block] -= 1;
        }
        for id in std::iter::successors(Some(failed), |&id| all[id.0].parent) {
            ids.insert((all[id.0].block, all[id.0].read), None);
        }
        all.truncate(first);
    }

    /// Follows the one way back from an event, to an access or a join.
    fn source(
        &mut self,
        mut read: Read,
        mut block: Block,
        mut end: usize,
        parent: Option<JoinId>,
    ) -> Option<Source> {
        // What the stores on the way have written, if they may have been to the very same bytes.
        let mut stored = None;
        loop {
            self.steps = self.steps.checked_sub(1)?;
            for event in self.events.of(block)[..end].iter().rev() {
                self.steps = self.steps.checked_sub(1)?;
                if let Some((_, value)) = event.gives.filter(|&(given, _)| given.is_like(read)) {
                    return stored
                        .is_none_or(|stored| stored == value)
                        .then_some(Source::Value(value));
                }
                let known = Contents {
                    location: read.location,
                    aligned_value: stored,
                };
                match event.write.filter(|write| write.may_change(known)) {
                    None => {}
                    Some(Write::Store(Contents {
                        aligned_value: Some(value),
                        ..
                    })) if stored.is_none()
                        && read.is_aligned
                        && self.func.dfg.value_type(value) == read.ty =>
                    {
                        stored = Some(value);
                    }
                    Some(_) => return None,
                }
            }
            match *self.snapshot.incoming.of(block) {
                [] => return None,
                [only] => {
                    read = self.before(read, block, 0)?;
                    block = only.from;
                    end = self.events.of(block).len();
                }
                _ if stored.is_some() => return None,
                _ => return self.join(read, block, parent).map(Source::Join),
            }
        }
    }

    /// The same bytes as they are named on an edge into `block`. None if the block computes the pointer.
    fn before(&self, read: Read, block: Block, edge: usize) -> Option<Read> {
        let Base::Pointer(pointer) = read.location.base else {
            return Some(read);
        };
        match self.func.dfg.value_def(pointer) {
            ValueDef::Param(home, _) if home == block => {
                let arg = self.snapshot.inputs(pointer)?[edge];
                let location = read.location.through(self.func, &self.events.frame, arg);
                Some(Read { location, ..read })
            }
            ValueDef::Result(inst, _) if self.func.layout.inst_block(inst) == Some(block) => None,
            _ => Some(read),
        }
    }

    fn join(&mut self, read: Read, block: Block, parent: Option<JoinId>) -> Option<JoinId> {
        let Joins {
            all, ids, counts, ..
        } = self.joins;
        *ids.entry((block, read)).or_insert_with(|| {
            (counts[block] < MAX_JOINS_IN_BLOCK).then(|| {
                counts[block] += 1;
                all.push(Join {
                    block,
                    read,
                    sources: 0..0,
                    parent,
                });
                JoinId(all.len() - 1)
            })
        })
    }
}
