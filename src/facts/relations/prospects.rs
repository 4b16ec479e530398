//! Turns away the questions that the search would most likely fail on, before any form is made.
//! Most real checks cannot be proved, and failed searches cost the most. Refusing is always sound.

use super::mentions::{Mentions, leaves};
use crate::essa::{Atom, Def, Distance, Essa, Point, Refinement, Site, Source, Var};
use crate::facts::Effort;
use crate::facts::domain::{BinaryOp, Order, UnaryOp};

/// How many conditions on one subject, joins above a check, and levels of an index are looked at.
const MAX_SCANNED: usize = 6;
const MAX_JOINS: usize = 2;
const MAX_DEPTH: u8 = 3;
const MAX_ENTRIES: usize = 4;

pub(super) struct Prospects<'a> {
    pub essa: &'a Essa,
    pub mentions: &'a Mentions,
    pub site: Site,
}

impl Prospects<'_> {
    /// How hard it is worth trying, if at all.
    pub fn effort(&self, atom: Atom, wanted: Effort) -> Option<Effort> {
        if let Some(distance) = self
            .essa
            .distance(atom)
            .filter(|&distance| self.is_against_unknown_length(distance))
        {
            return self.may_follow_from_checks(distance.low).then_some(
                if wanted == Effort::Glance {
                    wanted
                } else {
                    Effort::LongShot
                },
            );
        }
        if let Some(length) = self
            .essa
            .distance(atom)
            .and_then(|distance| self.unrelated_length(distance))
        {
            let is_checked = self
                .mentions
                .of(self.mentions.var(length), self.site.point)
                .next()
                .is_some();
            return is_checked.then_some(if wanted == Effort::Glance {
                wanted
            } else {
                Effort::LongShot
            });
        }
        match atom {
            Atom::Compare(cc, a, b) if wanted != Effort::Full => {
                let is_against_constant = self.essa.vars.constant(b).is_some();
                let is_worth_it = if is_against_constant {
                    Order::of(cc).is_some() && self.is_related(a)
                } else {
                    self.are_related(a, b)
                };
                is_worth_it.then_some(wanted)
            }
            _ => Some(wanted),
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

    /// The bound's var, if only checks speak of it and no induction could help: it is newer than the
    /// index, or may be too small for what is subtracted from it. So is a Wasm memory without hints.
    fn unrelated_length(&self, distance: Distance) -> Option<Var> {
        let vars = &self.essa.vars;
        let (length, is_lowered) = match vars[distance.high].def {
            Def::Binary(BinaryOp::SUB, length, offset) if vars.constant(offset).is_some() => {
                (length, true)
            }
            _ => (distance.high, false),
        };
        if vars[length].def != Def::Opaque || self.mentions.is_in_logic(length) {
            return None;
        }
        let mut tests = self.essa.refinements(length, self.site.point);
        let may_wrap = is_lowered && !tests.any(|copy| matches!(copy.refinement, Refinement::Compare(_, other) if vars.constant(other).is_some()));
        let index = leaves(self.essa, &[distance.low]);
        let is_newer = || {
            index
                .iter()
                .all(|&leaf| vars[leaf].scope.start < vars[length].scope.start)
        };
        (!index.contains(&length) && (may_wrap || is_newer())).then_some(length)
    }

    /// Whether a part of the index has been checked, or the whole of it on every way here.
    fn may_follow_from_checks(&self, index: Var) -> bool {
        let (essa, index) = (self.essa, self.unextended(index));
        let base = match essa.vars[index].def {
            Def::Const(_) => return true,
            Def::Binary(BinaryOp::ADD, base, offset) if essa.vars.constant(offset).is_some() => {
                base
            }
            _ => index,
        };
        if self.has_checked_part(index, self.site.point, MAX_DEPTH) {
            return true;
        }
        let mut joins = essa
            .flow
            .joins(self.site.block)
            .take(MAX_JOINS)
            .take_while(|&join| essa.flow.scope(join).start > essa.vars[base].scope.start);
        let on_all_ways = joins.any(|join| {
            let (entries, above) = (
                essa.flow.entries(join),
                essa.copies.newest(base, essa.flow.scope(join).start),
            );
            entries.len() <= MAX_ENTRIES
                && entries.iter().all(|entry| {
                    essa.copies.newest(base, entry.point) != above
                        && self.checks_on(base, entry.point).next().is_some()
                })
        });
        on_all_ways
            || matches!(essa.vars[index].def, Def::Param(block, start) if essa.flow.entries(block).len() <= MAX_ENTRIES && {
                let mut args = essa.flow.entries(block).iter().zip(essa.vars.args(start));
                args.all(|(entry, &arg)| self.was_checked(arg, entry.point))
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
            .filter_map(|condition| self.essa.distance(condition.atom))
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

    fn is_related(&self, var: Var) -> bool {
        let leaves = leaves(self.essa, &[var]);
        leaves.iter().all(|&leaf| self.is_spoken_of(leaf))
            && leaves.iter().any(|&leaf| {
                self.mentions
                    .of(self.mentions.var(leaf), self.site.point)
                    .next()
                    .is_some()
                    || !matches!(self.essa.vars[leaf].def, Def::Opaque | Def::Load(_))
            })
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
