//! Turns away the questions that the search would most likely fail on, before any form is made.
//! Most real checks cannot be proved, and failed searches cost the most. Refusing is always sound.

use super::mentions::{Mentions, leaves};
use crate::essa::{Atom, Copy, Def, Distance, Essa, Point, Refinement, Site, Source, Var};
use crate::facts::Effort;
use crate::facts::domain::{BinaryOp, Order, UnaryOp};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::{SmallVec, smallvec};

/// With no more checks than this, a function can afford to fail on them all.
const FEW_CHECKS: usize = 6;
/// How many conditions on one subject, joins above a check, and levels of an index are looked at.
const MAX_SCANNED: usize = 6;
const MAX_JOINS: usize = 2;
const MAX_DEPTH: u8 = 3;
const MAX_ENTRIES: usize = 8;
const MAX_SOURCES: usize = 24;

pub(super) struct Prospects<'a> {
    pub essa: &'a Essa,
    pub mentions: &'a Mentions,
    pub site: Site,
}

impl Prospects<'_> {
    /// How hard it is worth trying, if at all.
    pub fn effort(&self, atom: Atom, wanted: Effort) -> Option<Effort> {
        let Atom::Compare(cc, a, b) = atom else {
            return Some(wanted);
        };
        let has_many_checks = self.mentions.checks > FEW_CHECKS;
        // Where checks trap, a branch that merely leaves is the program's own logic.
        let wanted = match wanted {
            Effort::Probe if has_many_checks => Effort::Glance,
            _ => wanted,
        };
        let distance = has_many_checks.then(|| self.essa.distance(atom));
        let effort = match distance.flatten() {
            Some(distance) if self.is_against_unknown_length(distance) => {
                self.by_other_checks(distance.low)
            }
            Some(distance) if let Some(length) = self.unrelated_length(distance) => {
                self.against_unrelated(length, distance)
            }
            _ => return self.is_promising(cc, a, b, wanted).then_some(wanted),
        };
        match wanted {
            Effort::Glance => effort.and(Some(wanted)),
            _ => effort,
        }
    }

    fn against_unrelated(&self, length: Var, distance: Distance) -> Option<Effort> {
        // Unless the length has a minimum, `length - 4` may wrap, and a check against it says nothing.
        let is_minimum = |copy: &Copy| match copy.refinement {
            Refinement::Compare(_, other) => self.essa.vars.constant(other).is_some(),
            _ => false,
        };
        let has_minimum = || (self.essa.refinements(length, self.site.point)).any(is_minimum);
        (self.is_mentioned(length) && (length == distance.high || has_minimum())).then_some(())?;
        self.by_other_checks(distance.low).or_else(|| {
            let leaves = leaves(self.essa, &[distance.low]);
            let is_near_a_check = leaves.iter().all(|&leaf| self.is_mentioned(leaf));
            is_near_a_check.then_some(Effort::LongShot)
        })
    }

    /// Whether any condition could bear on the comparison.
    fn is_promising(&self, cc: IntCC, a: Var, b: Var, wanted: Effort) -> bool {
        let is_worth_it = match self.essa.vars.constant(b) {
            _ if wanted == Effort::Full => [a, b]
                .into_iter()
                .any(|side| self.essa.vars.constant(side).is_none() && self.is_spoken_of(side)),
            Some(_) => Order::of(cc).is_some() && self.is_related(a),
            None => self.are_related(a, b),
        };
        let is_joined = |side| self.on_all_ways(self.unextended(side), |_| true);
        is_worth_it || is_joined(a) || is_joined(b)
    }

    /// How hard to look for a proof from the checks of other indices.
    fn by_other_checks(&self, wide: Var) -> Option<Effort> {
        let (essa, index) = (self.essa, self.unextended(wide));
        let is_carried = |&leaf: &Var| match essa.vars[leaf].def {
            Def::Param(block, _) => essa.flow.is_header(block),
            _ => false,
        };
        let is_in_loop = || leaves(essa, &[index]).iter().any(is_carried);
        let is_below_checked =
            essa.refinements(index, self.site.point)
                .any(|copy| match copy.refinement {
                    Refinement::Compare(cc, other) => {
                        Order::of(cc).is_some_and(|order| order.ascends)
                            && self.was_checked(other, self.site.point)
                    }
                    _ => false,
                });
        // An index as wide as the length is not an address that wraps, and may have been counted up
        // to a checked one.
        if is_below_checked || (wide == index && is_in_loop()) {
            Some(Effort::Probe)
        } else if essa.vars.constant(index).is_some() || self.is_checked_on_all_ways(index) {
            Some(Effort::LongShot)
        } else if self.has_checked_part(index, self.site.point, MAX_DEPTH) {
            Some(if is_in_loop() {
                Effort::Look
            } else {
                Effort::LongShot
            })
        } else {
            None
        }
    }

    /// Whether the bound is a length that grows, and that the program's own logic has not looked at, as
    /// is that of a Wasm memory. Then only other checks speak of it.
    fn is_against_unknown_length(&self, distance: Distance) -> bool {
        self.essa.length_within(distance.high).is_some_and(|place| {
            let mut conditions = self
                .mentions
                .of(Mentions::place(place), self.site.point)
                .take(MAX_SCANNED);
            conditions.all(|condition| self.essa.conditions[condition].source == Source::Check)
        })
    }

    /// The bound's var, if it is no parameter, only checks speak of it, and the index is not made
    /// from it. So is the length of a Wasm memory without hints.
    fn unrelated_length(&self, distance: Distance) -> Option<Var> {
        let vars = &self.essa.vars;
        let length = match vars[distance.high].def {
            Def::Binary(BinaryOp::SUB, length, offset) if vars.constant(offset).is_some() => length,
            _ => distance.high,
        };
        let is_parameter =
            self.essa.flow.order().first().is_some_and(|&entry| {
                vars[length].scope.start == self.essa.flow.scope(entry).start
            });
        let is_unrelated = vars[length].def == Def::Opaque
            && !is_parameter
            && !self.mentions.is_in_logic(length)
            && !self.is_made_from(distance.low, length);
        is_unrelated.then_some(length)
    }

    /// Looks a little way back, breadth first, through operands and arguments.
    fn is_made_from(&self, var: Var, source: Var) -> bool {
        let vars = &self.essa.vars;
        let mut queue: SmallVec<[Var; MAX_SOURCES]> = smallvec![var];
        for next in 0..MAX_SOURCES {
            let Some(&var) = queue.get(next) else { break };
            let args = match vars[var].def {
                Def::Param(block, start) => {
                    &vars.args(start)[..self.essa.flow.entries(block).len().min(MAX_ENTRIES)]
                }
                _ => &[],
            };
            for part in vars[var].def.operands().chain(args.iter().copied()) {
                if queue.len() < MAX_SOURCES
                    && vars[part].scope.start >= vars[source].scope.start
                    && !queue.contains(&part)
                {
                    queue.push(part);
                }
            }
        }
        queue.contains(&source)
    }

    fn is_checked_on_all_ways(&self, index: Var) -> bool {
        let essa = self.essa;
        let base = match essa.vars[index].def {
            Def::Binary(BinaryOp::ADD, base, offset) if essa.vars.constant(offset).is_some() => {
                base
            }
            _ => index,
        };
        self.on_all_ways(base, |point| self.checks_on(base, point).next().is_some())
            || self.has_checked_arguments(index)
    }

    fn has_checked_arguments(&self, param: Var) -> bool {
        let Def::Param(block, start) = self.essa.vars[param].def else {
            return false;
        };
        let entries = self.essa.flow.entries(block);
        let mut args = entries.iter().zip(self.essa.vars.args(start));
        entries.len() <= MAX_ENTRIES && args.all(|(entry, &arg)| self.was_checked(arg, entry.point))
    }

    /// Whether every edge of a near join brings a new copy of the var, and passes the test.
    fn on_all_ways(&self, var: Var, test: impl Fn(Point) -> bool) -> bool {
        let Essa {
            flow, vars, copies, ..
        } = self.essa;
        if vars.constant(var).is_some() {
            return false;
        }
        flow.joins(self.site.block)
            .take(MAX_JOINS)
            .take_while(|&join| flow.scope(join).start > vars[var].scope.start)
            .any(|join| {
                let (entries, above) = (
                    flow.entries(join),
                    copies.newest(var, flow.scope(join).start),
                );
                entries.len() <= MAX_ENTRIES
                    && entries
                        .iter()
                        .all(|entry| copies.newest(var, entry.point) != above && test(entry.point))
            })
    }

    fn has_checked_part(&self, var: Var, point: Point, depth: u8) -> bool {
        let parts = match self.essa.vars[var].def {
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

    fn was_checked(&self, var: Var, point: Point) -> bool {
        self.checks_on(var, point)
            .any(|distance| self.unextended(distance.low) == var)
    }

    /// The checks of an index that is the var, or nearly.
    fn checks_on(&self, var: Var, point: Point) -> impl Iterator<Item = Distance> {
        let conditions = self
            .essa
            .refinements(var, point)
            .map(|copy| &self.essa.conditions[copy.condition]);
        conditions
            .filter(|condition| condition.source == Source::Check)
            .filter_map(|condition| condition.distance)
    }

    fn unextended(&self, var: Var) -> Var {
        match self.essa.vars[var].def {
            Def::Unary(UnaryOp::Extend(_), narrow) => narrow,
            _ => var,
        }
    }

    fn are_related(&self, a: Var, b: Var) -> bool {
        let (left, right) = (leaves(self.essa, &[a]), leaves(self.essa, &[b]));
        let has_way = |own: &[Var], others: &[Var]| {
            own.iter()
                .all(|leaf| others.contains(leaf) || self.is_spoken_of(*leaf))
        };
        has_way(&left, &right) && has_way(&right, &left)
    }

    /// Whether more than its range may be known of a var that is compared with a constant.
    fn is_related(&self, var: Var) -> bool {
        let leaves = leaves(self.essa, &[var]);
        let is_given = |leaf: Var| matches!(self.essa.vars[leaf].def, Def::Opaque | Def::Load(_));
        leaves.iter().all(|&leaf| self.is_spoken_of(leaf))
            && leaves
                .iter()
                .any(|&leaf| self.is_mentioned(leaf) || !is_given(leaf))
    }

    fn is_mentioned(&self, var: Var) -> bool {
        self.mentions
            .of(self.mentions.var(var), self.site.point)
            .next()
            .is_some()
    }

    /// Whether anything could bound the var by another.
    fn is_spoken_of(&self, var: Var) -> bool {
        let mut conditions = self
            .mentions
            .of(self.mentions.var(var), self.site.point)
            .take(MAX_SCANNED);
        self.essa.vars[var].def != Def::Opaque
            || conditions.any(|condition| !self.essa.conditions[condition].checks_length)
    }
}
