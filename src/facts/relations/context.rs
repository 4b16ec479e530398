//! Where a goal is to be shown, what is assumed there, and what is thus known.

use super::rows::RowId;
use super::terms::Kind;
use super::{Form, Search, Term};
use crate::essa::{ConditionId, Point, Site};
use crate::facts::domain::Interval;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::Block;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// How many of the newest conditions on a term are looked at, for facts and for its bounds.
const MAX_CONDITIONS: usize = 12;
const MAX_BOUNDING_CONDITIONS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Assumption(u32);
entity_impl!(Assumption, "assumption");

#[derive(Clone, Copy)]
pub(super) struct Assumed {
    pub older: Option<Assumption>,
    /// For a hypothesis: the block on each earlier entry to which the row held.
    pub header: Option<Block>,
    pub row: RowId,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Context {
    pub site: Site,
    /// The newest open hypothesis of an induction.
    pub hypotheses: Option<Assumption>,
    /// The newest row that holds only in the present case of a `select`, at this very moment.
    pub cases: Option<Assumption>,
}

pub(super) type RowList = SmallVec<[RowId; 24]>;

/// A point, and where the rows are that hold there.
type RowsAt = (Point, Range<u32>);

/// The older list, the header, and the row's needs and fact.
type AssumptionKey = (Option<Assumption>, Option<Block>, SmallVec<[Form; 1]>);

/// Lists of assumptions. Equal lists have one number, so a result can be kept with all that it rests on.
#[derive(Default)]
pub(super) struct Assumptions {
    items: PrimaryMap<Assumption, Assumed>,
    numbers: FxHashMap<AssumptionKey, Assumption>,
    /// Each term's bounds at the point at which they were last asked for.
    local_bounds: SecondaryMap<Term, Option<(Point, Interval)>>,
    /// Likewise its rows, without and with those of checks against a length that grows.
    known: SecondaryMap<Term, [Option<RowsAt>; 2]>,
    known_rows: Vec<RowId>,
}

impl Assumptions {
    pub fn clear(&mut self) {
        self.items.clear();
        crate::reset_map(&mut self.numbers);
        self.local_bounds.clear();
        self.known.clear();
        self.known_rows.clear();
    }

    pub fn list(&self, newest: Option<Assumption>) -> impl Iterator<Item = Assumed> {
        std::iter::successors(newest.map(|id| self.items[id]), |item| {
            item.older.map(|id| self.items[id])
        })
    }
}

impl Search<'_> {
    /// The list `older` with one more row.
    pub(super) fn assume(
        &mut self,
        older: Option<Assumption>,
        header: Option<Block>,
        row: RowId,
    ) -> Option<Assumption> {
        let Assumptions { items, numbers, .. } = &mut self.memory.assumptions;
        let needs = (0..).map_while(|index| self.rows.need(row, index));
        let key = (
            older,
            header,
            needs.chain([&self.rows[row].fact]).cloned().collect(),
        );
        Some(
            *numbers
                .entry(key)
                .or_insert_with(|| items.push(Assumed { older, header, row })),
        )
    }

    /// The rows that hold here and share a term, or a place that only grows, with the form.
    pub(super) fn rows_on(&mut self, form: &Form, context: Context) -> RowList {
        let (point, mut found) = (context.site.point, RowList::new());
        let assumptions = &self.memory.assumptions;
        for assumed in assumptions
            .list(context.cases)
            .chain(assumptions.list(context.hypotheses))
        {
            // What held on entry to a dominator still holds: its terms have not changed since.
            if assumed
                .header
                .is_none_or(|header| self.meaning.essa.flow.scope(header).contains(point))
            {
                found.push(assumed.row);
            }
        }
        let has_length = form
            .terms()
            .any(|term| self.meaning.terms()[term].place.is_some());
        for term in form.terms() {
            for index in self.known(term, point, has_length) {
                let row = self.memory.assumptions.known_rows[index as usize];
                if !found.contains(&row) {
                    found.push(row);
                }
            }
        }
        found
    }

    /// Where in `known_rows` the rows on the term are. A search asks again and again at one point.
    fn known(&mut self, term: Term, point: Point, with_lengths: bool) -> Range<u32> {
        if let Some((last, span)) = &self.memory.assumptions.known[term][usize::from(with_lengths)]
            && *last == point
        {
            return span.clone();
        }
        let mut rows = RowList::new();
        self.add_known(term, point, MAX_CONDITIONS, with_lengths, &mut rows);
        let Assumptions {
            known, known_rows, ..
        } = &mut self.memory.assumptions;
        let start = known_rows.len() as u32;
        known_rows.extend_from_slice(&rows);
        let span = start..known_rows.len() as u32;
        known[term][usize::from(with_lengths)] = Some((point, span.clone()));
        span
    }

    /// Adds the rows on a term of so many of the newest conditions that may speak of it. A check
    /// against a length that grows is of use only for a goal with such a length.
    fn add_known(
        &mut self,
        term: Term,
        point: Point,
        limit: usize,
        with_lengths: bool,
        found: &mut RowList,
    ) {
        let (subject, place) = (
            self.mentions.subject(self.meaning.terms(), term),
            self.meaning.terms()[term].place,
        );
        let essa = self.meaning.essa;
        let is_of_use =
            |&condition: &ConditionId| with_lengths || !essa.conditions[condition].checks_length;
        for condition in self
            .mentions
            .of(subject, point)
            .take(2 * limit)
            .filter(is_of_use)
            .take(limit)
        {
            for row in self.rows.of_condition(&mut self.meaning, condition).iter() {
                let mut speaks = false;
                for index in 0..self.rows[row].fact.len() {
                    let part = self.rows[row].fact.term(index);
                    let data = &self.meaning.terms()[part];
                    speaks |= part == term || (place.is_some() && data.place == place);
                    // A fact on `n / 4` is also one on `n`, by way of the quotient's definition.
                    if part != term && matches!(data.kind, Kind::Quotient(_)) && !data.is_wrap {
                        for definition in self.rows.of_definition(&mut self.meaning, part).iter() {
                            if self.rows[definition].fact.factor(term) != 0
                                && !found.contains(&definition)
                            {
                                found.push(definition);
                            }
                        }
                    }
                }
                if speaks && !found.contains(&row) {
                    found.push(row);
                }
            }
        }
    }

    /// The bounds of a term at a point. It recurses as deep as terms nest.
    #[inline]
    pub(super) fn bounds(&mut self, term: Term, point: Point) -> Interval {
        match self.memory.assumptions.local_bounds[term] {
            Some((last, bounds)) if last == point => bounds,
            _ => self.find_bounds(term, point),
        }
    }

    fn find_bounds(&mut self, term: Term, point: Point) -> Interval {
        let general = self.meaning.terms()[term].bounds;
        let here = match self.meaning.terms()[term].kind {
            Kind::Value(var, sign) => self
                .meaning
                .ranges
                .of_copy(self.meaning.essa, var, point)
                .interval(sign),
            Kind::Length(..) => general,
            Kind::Counter(_) => self.bounded_by_rows(term, general, point),
            Kind::Quotient(id) => {
                let division = self.meaning.terms().division(id).clone();
                let dividend = division.dividend.interval(|part| self.bounds(part, point));
                self.bounded_by_rows(term, division.bounds(dividend), point)
            }
            Kind::Product(a, b) => self
                .bounds(a, point)
                .corners(self.bounds(b, point), i128::saturating_mul),
        };
        // They are empty only where no run gets.
        let bounds = Some(general.meet(here))
            .filter(|both| !both.is_empty())
            .unwrap_or(general);
        self.memory.assumptions.local_bounds[term] = Some((point, bounds));
        bounds
    }

    fn bounded_by_rows(&mut self, term: Term, mut bounds: Interval, point: Point) -> Interval {
        // Only a test for overflow speaks of a wrap term alone.
        if self.meaning.terms()[term].is_wrap && !self.mentions.has_overflow_tests {
            return bounds;
        }
        let mut known = RowList::new();
        self.add_known(term, point, MAX_BOUNDING_CONDITIONS, false, &mut known);
        for row in known.into_iter().map(|row| &self.rows[row]) {
            match (row.fact.len(), row.fact.factor(term)) {
                (1, 1) if row.is_unconditional() => bounds.low = bounds.low.max(-row.fact.constant),
                (1, -1) if row.is_unconditional() => {
                    bounds.high = bounds.high.min(row.fact.constant)
                }
                _ => {}
            }
        }
        bounds
    }

    /// Makes of the goal one that implies it at the point, in lowest terms, with no term that is a
    /// constant there.
    pub(super) fn simplify(&mut self, goal: &mut Form, point: Point) {
        for index in (0..goal.len()).rev() {
            if let Some(number) = self.bounds(goal.term(index), point).single() {
                goal.fix(index, number);
            }
        }
        self.meaning.terms().drop_growth(goal);
        goal.normalize();
    }

    /// A quick test that `goal - fact >= 0` must pass to be evident. Lengths that balance may cancel.
    pub(super) fn may_exceed(&mut self, goal: &Form, row: RowId, point: Point) -> bool {
        let (fact, terms) = (self.rows[row].fact.clone(), self.meaning.terms());
        let lengths = |form: &Form| {
            let parts = form
                .parts()
                .filter(|&(term, _)| terms[term].place.is_some());
            parts.fold(0, |all: i128, (_, factor)| all.saturating_add(factor))
        };
        let cancel = lengths(goal) == lengths(&fact);
        let least = goal.least_over(&fact, |term| match self.meaning.terms()[term].place {
            Some(_) if cancel => Interval::new(0, 0),
            _ => self.bounds(term, point),
        });
        least.is_some_and(|least| least >= 0)
    }

    /// Whether the bounds of their terms show that the goal and the fact cannot both hold.
    pub(super) fn contradicts(&mut self, goal: &Form, row: RowId, point: Point) -> bool {
        let fact = self.rows[row].fact.clone();
        (goal.greatest_with(&fact, |term| self.bounds(term, point))).is_some_and(|most| most < 0)
    }

    /// Whether the bounds of its terms show that the form is `>= 0`.
    pub(super) fn is_evident(&mut self, form: &Form, point: Point) -> bool {
        form.least(|term| self.bounds(term, point))
            .is_some_and(|least| least >= 0)
    }

    /// Whether they show that it is not.
    pub(super) fn is_false(&mut self, form: &Form, point: Point) -> bool {
        form.greatest(|term| self.bounds(term, point))
            .is_some_and(|greatest| greatest < 0)
    }
}
