//! Turns away the questions that the search would most likely fail on, before any expression is made.
//!
//! Most real checks cannot be proved, and failed searches cost the most. In the comparison `index < length`,
//! triage looks for anything that could relate the two sides:
//!
//! ```text
//! v1 = load v0                ; an index that no condition mentions
//! trapz (v1 < len)            ; refused
//! trapz (v1 + 4 < len)        ; a short search, since a part of the index has been checked
//! ```
//!
//! A value is *mentioned* at a point if a condition that holds there is filed under it in the
//! [`ConditionIndex`]. A length is *unrelated* if only checks mention it, as with a Wasm memory. A check
//! against such a length can follow only from other checks.
//!
//! Refusing is always sound. A question costs a few look-ups and walks of bounded length.

use super::limits::MAX_VISITS;
use crate::analysis::Asker;
use crate::analysis::relations::{ConditionIndex, leaves};
use crate::analysis::ssa::{
    Atom, ConditionSource, Def, Essa, Pi, Refinement, ValueNumber, VnDistance,
};
use crate::clif::points::{InEdge, Point, Site};
use crate::domain::{BinaryOp, Order, UnaryOp};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::{SmallVec, smallvec};

/// With no more checks than this, a function can afford to fail on them all.
const FEW_CHECKS: usize = 6;
/// How far triage looks. It runs for every question, so it must cost much less than a step.
const MAX_CONDITIONS_SEEN: usize = 6;
const MAX_JOINS_SEEN: usize = 2;
const MAX_IN_EDGES_SEEN: usize = 8;
const MAX_INDEX_DEPTH: u8 = 3;

pub(in crate::analysis) struct Triage<'a> {
    pub essa: &'a Essa,
    pub index: &'a ConditionIndex,
    pub site: Site,
}

impl Triage<'_> {
    /// How hard it is worth trying, if at all.
    pub fn asker(&self, atom: Atom, wanted: Asker) -> Option<Asker> {
        let Atom::Compare(cc, a, b) = atom else {
            return Some(wanted);
        };
        let has_many_checks = self.index.checks > FEW_CHECKS;
        // Where checks trap, a branch that merely leaves is the program's own logic.
        let wanted = match wanted {
            Asker::EarlyExit if has_many_checks => Asker::Branch,
            _ => wanted,
        };
        let distance = has_many_checks.then(|| self.essa.distance(atom));
        let asker = match distance.flatten() {
            Some(distance) if self.is_against_unknown_length(distance) => {
                self.by_other_checks(distance.low)
            }
            Some(distance) if let Some(length) = self.unrelated_length(distance) => {
                self.against_unrelated(length, distance)
            }
            _ => return self.is_promising(cc, a, b, wanted).then_some(wanted),
        };
        match wanted {
            Asker::Branch => asker.and(Some(wanted)),
            _ => asker,
        }
    }

    /// How hard to try for a check against an unrelated length.
    fn against_unrelated(&self, length: ValueNumber, distance: VnDistance) -> Option<Asker> {
        // Unless the length has a minimum, `length - 4` may wrap, and a check against it says nothing.
        let is_minimum = |pi: &Pi| match pi.refinement {
            Refinement::Compare(_, other) => self.essa.numbering.constant(other).is_some(),
            _ => false,
        };
        let has_minimum = || (self.essa.refinements(length, self.site.point)).any(is_minimum);
        if !self.is_mentioned(length) || (length != distance.high && !has_minimum()) {
            return None;
        }
        self.by_other_checks(distance.low).or_else(|| {
            let leaves = leaves(self.essa, &[distance.low]);
            let is_near_a_check = leaves.iter().all(|&leaf| self.is_mentioned(leaf));
            is_near_a_check.then_some(Asker::UnrelatedCheck)
        })
    }

    /// Whether any condition could bear on the comparison.
    fn is_promising(&self, cc: IntCC, a: ValueNumber, b: ValueNumber, wanted: Asker) -> bool {
        let is_worth_it = match self.essa.numbering.constant(b) {
            _ if wanted == Asker::Check => [a, b].into_iter().any(|side| {
                self.essa.numbering.constant(side).is_none() && self.may_be_bounded(side)
            }),
            Some(_) => Order::of(cc).is_some() && self.is_related(a),
            None => self.are_related(a, b),
        };
        let is_joined = |side| self.on_all_ways(self.unextended(side), |_| true);
        is_worth_it || is_joined(a) || is_joined(b)
    }

    /// How hard to look for a proof from the checks of other indices.
    fn by_other_checks(&self, wide: ValueNumber) -> Option<Asker> {
        let (essa, index) = (self.essa, self.unextended(wide));
        let is_carried = |&leaf: &ValueNumber| match essa.numbering[leaf].def {
            Def::Param(block, _) => essa.points.is_header(block),
            _ => false,
        };
        let is_in_loop = || leaves(essa, &[index]).iter().any(is_carried);
        let is_below_checked =
            essa.refinements(index, self.site.point)
                .any(|pi| match pi.refinement {
                    Refinement::Compare(cc, other) => {
                        Order::of(cc).is_some_and(|order| order.ascends)
                            && self.was_checked(other, self.site.point)
                    }
                    _ => false,
                });
        // An index as wide as the length is not an address that wraps, and may have been counted up
        // to a checked one.
        if is_below_checked || (wide == index && is_in_loop()) {
            Some(Asker::EarlyExit)
        } else if essa.numbering.constant(index).is_some() || self.is_checked_on_all_ways(index) {
            Some(Asker::UnrelatedCheck)
        } else if self.has_checked_part(index, self.site.point, MAX_INDEX_DEPTH) {
            Some(if is_in_loop() {
                Asker::UnrelatedCheckInLoop
            } else {
                Asker::UnrelatedCheck
            })
        } else {
            None
        }
    }

    /// Whether the upper side is a length that only grows, and that only checks have tested.
    fn is_against_unknown_length(&self, distance: VnDistance) -> bool {
        self.essa.length_within(distance.high).is_some_and(|place| {
            let mut conditions = self
                .index
                .of(ConditionIndex::place(place), self.site.point)
                .take(MAX_CONDITIONS_SEEN);
            conditions
                .all(|condition| self.essa.conditions[condition].source == ConditionSource::Check)
        })
    }

    /// The length on the upper side, if it is unrelated: it is no parameter of the function, only checks
    /// mention it, and the index is not computed from it.
    fn unrelated_length(&self, distance: VnDistance) -> Option<ValueNumber> {
        let numbering = &self.essa.numbering;
        let length = match numbering[distance.high].def {
            Def::Binary(BinaryOp::SUB, length, offset) if numbering.constant(offset).is_some() => {
                length
            }
            _ => distance.high,
        };
        let is_parameter = self.essa.points.order().first().is_some_and(|&entry| {
            numbering[length].scope.start == self.essa.points.scope(entry).start
        });
        let is_given = match numbering[length].def {
            Def::Load(place) => self.essa.loads.places[place].is_fixed,
            def => def == Def::Opaque,
        };
        let is_unrelated = is_given
            && !is_parameter
            && !self.index.is_in_logic(length)
            && !self.is_made_from(distance.low, length);
        is_unrelated.then_some(length)
    }

    /// Whether `source` is among the nearest operands and arguments from which `vn` is computed.
    fn is_made_from(&self, vn: ValueNumber, source: ValueNumber) -> bool {
        let numbering = &self.essa.numbering;
        let mut queue: SmallVec<[ValueNumber; MAX_VISITS]> = smallvec![vn];
        for next in 0..MAX_VISITS {
            let Some(&vn) = queue.get(next) else { break };
            let args = match numbering[vn].def {
                Def::Param(block, start) => &numbering.args(start)[..self
                    .essa
                    .points
                    .in_edges(block)
                    .len()
                    .min(MAX_IN_EDGES_SEEN)],
                _ => &[],
            };
            for part in numbering[vn].def.operands().chain(args.iter().copied()) {
                if queue.len() < MAX_VISITS
                    && numbering[part].scope.start >= numbering[source].scope.start
                    && !queue.contains(&part)
                {
                    queue.push(part);
                }
            }
        }
        queue.contains(&source)
    }

    fn is_checked_on_all_ways(&self, index: ValueNumber) -> bool {
        let essa = self.essa;
        let base = match essa.numbering[index].def {
            Def::Binary(BinaryOp::ADD, base, offset)
                if essa.numbering.constant(offset).is_some() =>
            {
                base
            }
            _ => index,
        };
        self.on_all_ways(base, |point| self.checks_on(base, point).next().is_some())
            || self.has_checked_arguments(index)
    }

    fn has_checked_arguments(&self, param: ValueNumber) -> bool {
        let Def::Param(block, start) = self.essa.numbering[param].def else {
            return false;
        };
        let in_edges = self.essa.points.in_edges(block);
        let mut args = in_edges.iter().zip(self.essa.numbering.args(start));
        in_edges.len() <= MAX_IN_EDGES_SEEN
            && args.all(|(edge, &arg)| self.was_checked(arg, edge.point))
    }

    /// Whether every edge of a near join that may have been taken has a new pi of the value, and passes `test`.
    fn on_all_ways(&self, vn: ValueNumber, test: impl Fn(Point) -> bool) -> bool {
        let Essa {
            points,
            numbering,
            pis,
            ..
        } = self.essa;
        if numbering.constant(vn).is_some() {
            return false;
        }
        points
            .joins(self.site.block)
            .take(MAX_JOINS_SEEN)
            .take_while(|&join| points.scope(join).start > numbering[vn].scope.start)
            .any(|join| {
                let (in_edges, above) = (
                    points.in_edges(join),
                    pis.newest(vn, points.scope(join).start),
                );
                let is_new =
                    |edge: &InEdge| pis.newest(vn, edge.point) != above && test(edge.point);
                // A test of a tag may rule out all edges but one, or be of a comparison that an edge passes.
                if let Some(tag) = self.essa.tested_tags(join, self.site.point).next() {
                    let passes_test = |index| {
                        self.essa
                            .arg(tag, index)
                            .is_some_and(|arg| self.essa.is_test(arg))
                    };
                    return in_edges.iter().any(is_new) || (0..in_edges.len()).any(passes_test);
                }
                in_edges.len() <= MAX_IN_EDGES_SEEN && in_edges.iter().all(is_new)
            })
    }

    fn has_checked_part(&self, vn: ValueNumber, point: Point, depth: u8) -> bool {
        let parts = match self.essa.numbering[vn].def {
            Def::Binary(BinaryOp::ADD | BinaryOp::Or | BinaryOp::And | BinaryOp::Min(_), a, b)
            | Def::Select(_, a, b)
                if depth > 0 =>
            {
                [a, b]
            }
            _ => return false,
        };
        parts.into_iter().any(|part| {
            self.was_checked(part, point) || self.has_checked_part(part, point, depth - 1)
        })
    }

    fn was_checked(&self, vn: ValueNumber, point: Point) -> bool {
        self.checks_on(vn, point)
            .any(|distance| self.unextended(distance.low) == vn)
    }

    /// The checks whose index is the value, perhaps extended or with a constant added.
    fn checks_on(&self, vn: ValueNumber, point: Point) -> impl Iterator<Item = VnDistance> {
        let conditions = self
            .essa
            .refinements(vn, point)
            .map(|pi| &self.essa.conditions[pi.condition]);
        conditions
            .filter(|condition| condition.source == ConditionSource::Check)
            .filter_map(|condition| condition.distance)
    }

    fn unextended(&self, vn: ValueNumber) -> ValueNumber {
        match self.essa.numbering[vn].def {
            Def::Unary(UnaryOp::Extend(_), narrow) => narrow,
            _ => vn,
        }
    }

    fn are_related(&self, a: ValueNumber, b: ValueNumber) -> bool {
        let (left, right) = (leaves(self.essa, &[a]), leaves(self.essa, &[b]));
        let has_way = |own: &[ValueNumber], others: &[ValueNumber]| {
            own.iter()
                .all(|leaf| others.contains(leaf) || self.may_be_bounded(*leaf))
        };
        has_way(&left, &right) && has_way(&right, &left)
    }

    /// Whether more than its range may be known of a value that is compared with a constant.
    fn is_related(&self, vn: ValueNumber) -> bool {
        let leaves = leaves(self.essa, &[vn]);
        let is_given =
            |leaf: ValueNumber| matches!(self.essa.numbering[leaf].def, Def::Opaque | Def::Load(_));
        leaves.iter().all(|&leaf| self.may_be_bounded(leaf))
            && leaves
                .iter()
                .any(|&leaf| self.is_mentioned(leaf) || !is_given(leaf))
    }

    fn is_mentioned(&self, vn: ValueNumber) -> bool {
        self.index
            .of(self.index.vn(vn), self.site.point)
            .next()
            .is_some()
    }

    /// Whether anything could bound the value by another.
    fn may_be_bounded(&self, vn: ValueNumber) -> bool {
        let mut conditions = self
            .index
            .of(self.index.vn(vn), self.site.point)
            .take(MAX_CONDITIONS_SEEN);
        self.essa.numbering[vn].def != Def::Opaque
            || conditions.any(|condition| !self.essa.conditions[condition].checks_length)
    }
}
