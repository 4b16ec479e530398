//! Where a `fields` hint holds: at a load of one field, of it and an earlier load of the other.
//!
//! All the loads of the two must still be current, and no store to their regions may have come before.

use super::{Access, Memory};
use crate::hints::{Change, Fields, Place, Root};
use cranelift_codegen::ir::{Inst, Value};
use std::collections::HashSet;

impl Memory<'_> {
    /// The pairs of loaded values, in the hint's order, of which it holds just after `last`.
    pub fn related(&self, hint: &Fields, last: Inst) -> Vec<[Value; 2]> {
        let (flow, mut pairs) = (self.flow, Vec::new());
        for side in [0, 1] {
            let Some((object, own)) = self.reading(last, hint.bits, &hint.places[side]) else {
                continue;
            };
            let layout = &self.func.layout;
            let insts = (flow.order.iter()).flat_map(|&block| layout.block_insts(block));
            for first in insts.filter(|&inst| flow.dominators.dominates(inst, last, layout)) {
                if let Some((same, other)) = self.reading(first, hint.bits, &hint.places[1 - side])
                    && same == object
                    && (own.iter().chain(&other)).all(|&load| self.is_trusted(load, last))
                {
                    let mut pair = [last, first].map(|load| self.func.dfg.first_result(load));
                    pair.rotate_left(side);
                    pairs.push(pair);
                }
            }
        }
        pairs
    }

    /// If `load` reads the place: the object, and the loads from there on.
    fn reading(&self, load: Inst, bits: u32, place: &Place) -> Option<(Value, Vec<Inst>)> {
        let mut access = self.accesses[load]?;
        let is_integer = self.func.dfg.value_type(access.value).is_int();
        if !is_integer
            || access.location.bits != bits
            || !self.is_at(load, place.root, &place.offsets)
        {
            return None;
        }
        let mut loads = vec![load];
        while loads.len() < place.offsets.len() {
            let inner = self.func.dfg.value_def(access.pointer).inst()?;
            access = self.accesses[inner]?;
            loads.push(inner);
        }
        match place.root {
            Root::Param(_) => Some((access.pointer, loads)),
            Root::Region(_) => Some((access.address.0, loads)),
        }
    }

    fn is_trusted(&self, load: Inst, last: Inst) -> bool {
        self.accesses[load].is_some_and(|access| {
            let is_current = load == last
                || access.is_readonly
                || self.change(load) == Change::Stable
                || self.holds(last, access, access.value);
            is_current && !self.may_follow_a_store(access, last)
        })
    }

    fn may_follow_a_store(&self, load: Access, last: Inst) -> bool {
        let layout = &self.func.layout;
        let may_store = |inst| match self.accesses[inst] {
            Some(other) => {
                other.is_store && other.region.zip(load.region).is_none_or(|(a, b)| a == b)
            }
            None => self.func.dfg.insts[inst].opcode().can_store(),
        };
        let (mut todo, mut seen) = (vec![last], HashSet::new());
        while let Some(end) = todo.pop() {
            if std::iter::successors(Some(end), |&inst| layout.prev_inst(inst)).any(may_store) {
                return true;
            }
            let block = layout.inst_block(end).expect("it is in the layout");
            let sources = self.flow.edges_into[block].iter().map(|edge| edge.from);
            let new = sources.filter(|&from| seen.insert(from));
            todo.extend(new.map(|from| self.flow.terminator(from)));
        }
        false
    }
}
