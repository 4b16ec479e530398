//! Projects a goal inside a loop onto the terms that the loop does not change.
//!
//! It is the search's own elimination, except that it stops at an invariant goal and keeps it, to be
//! tested before the loop. The answer is a proposal: nothing rests on it until the search has proved
//! the goal from the test. So this file need not be sound, and guesses freely.

use super::context::{Context, RowList};
use super::rows::{MAX_TERMS, RowId};
use super::search::Depth;
use super::{Form, Kind, Search, Term};
use crate::essa::{Atom, Essa, PlaceId, Site, Var};
use crate::facts::{Effort, Facts};
use cranelift_codegen::ir::{Block, Inst};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// The goals that one projection may visit, and how deep it may go.
const MAX_GOALS: u32 = 96;
const MAX_DEPTH: Depth = 14;
/// How deep the search looks whether a requirement is known to hold already.
const GLANCE: Depth = 2;
/// What a test may demand for the sake of a value that is known only by its range. An array that a
/// byte indexes is likely to have 256 elements; one that 16 bits index seldom has 65,536. A memory
/// has room to spare.
const MAX_DEMAND_OF_ARRAY: i128 = 1 << 11;
const MAX_DEMAND: i128 = 1 << 20;

/// What the conditions that an instruction establishes are to a loop, in the order of their use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Exit,
    Other,
    /// `i < len(a)` gives the test `len(a) <= len(b)`, which a correct program may well fail.
    Check,
}

/// A loop with one way in, and what can be computed there.
pub(crate) trait Region {
    fn header(&self) -> Block;
    fn role(&self, inst: Inst) -> Role;
    fn has_var(&self, essa: &Essa, var: Var) -> bool;
    fn has_length(&self, place: PlaceId) -> bool;
}

impl Facts {
    /// Before the first question: counts the trips of these loops alone, and turns no question away.
    /// The parameters of other loops are then terms, which a test can read, as it cannot their trips.
    pub fn focus_on(&mut self, headers: FxHashSet<Block>) {
        self.relations.dictionary.focus = Some(headers);
    }

    /// Forms that should make the atom hold at a site in the loop, if all are `>= 0` on the way in.
    pub fn project(&mut self, atom: Atom, site: Site, region: &dyn Region) -> Option<Vec<Form>> {
        let way_in = self.essa.flow.gate(region.header())?.site();
        let steps = Effort::Full.steps();
        let mut search = self.relations.search(&self.essa, &mut self.executed, steps);
        let goals = search.meaning.goals(atom, site.point)?;
        let mut projection = Projection {
            search,
            region,
            way_in,
            required: Vec::new(),
            goals_left: MAX_GOALS,
        };
        let task = Task {
            site,
            depth: MAX_DEPTH,
            is_at_latch: false,
            minds_wraps: true,
        };
        let mut forms = goals.forms.into_iter();
        let found = match goals.needs_all {
            true => forms.all(|goal| projection.require(goal, task)),
            false => forms.any(|goal| projection.require(goal, task)),
        };
        found.then_some(projection.required)
    }
}

#[derive(Clone, Copy)]
struct Task {
    site: Site,
    depth: Depth,
    /// Whether the goal has been carried over a back edge, which is done once.
    is_at_latch: bool,
    /// Whether a row that is used must be kept from wrapping. That takes the same row again.
    minds_wraps: bool,
}

fn context(site: Site) -> Context {
    Context {
        site,
        hypotheses: None,
        cases: None,
    }
}

struct Projection<'a> {
    search: Search<'a>,
    region: &'a dyn Region,
    way_in: Site,
    required: Vec<Form>,
    goals_left: u32,
}

impl Projection<'_> {
    /// Adds what the goal needs, or else nothing.
    fn require(&mut self, goal: Form, task: Task) -> bool {
        if self.goals_left == 0 || task.depth == 0 {
            return false;
        }
        self.goals_left -= 1;
        let task = Task {
            depth: task.depth - 1,
            ..task
        };
        self.attempt(|this| this.reduce(goal, task))
    }

    fn attempt(&mut self, way: impl FnOnce(&mut Self) -> Option<bool>) -> bool {
        let mark = self.required.len();
        let found = way(self) == Some(true);
        if !found {
            self.required.truncate(mark);
        }
        found
    }

    fn reduce(&mut self, mut goal: Form, task: Task) -> Option<bool> {
        let point = task.site.point;
        self.search.simplify(&mut goal, point);
        if self.search.is_evident(&goal, point) {
            return Some(true);
        }
        if self.search.is_false(&goal, point) {
            return None;
        }
        let (goal, unwrapped) = self.without_wraps(&goal)?;
        if !unwrapped.is_empty() {
            let mut goals = unwrapped.into_iter().chain([goal]);
            return Some(goals.all(|goal| self.require(goal, task)));
        }
        let goal = self.with_first_lengths(goal)?;
        let terms = self.search.meaning.terms();
        let mut changing: SmallVec<[Term; 4]> =
            goal.terms().filter(|&term| !self.is_fixed(term)).collect();
        let Some(youngest) = changing.iter().map(|&term| terms[term].age).max() else {
            return self.keep(goal);
        };
        changing.retain(|term| terms[*term].age == youngest);
        // Other terms bring the counter in, so it goes last.
        changing.sort_by_key(|&term| matches!(terms[term].kind, Kind::Counter(_)));
        Some((changing.into_iter()).any(|term| self.eliminate(&goal, term, task)))
    }

    /// The form if nothing in it wraps to its harm, and the goals that say so.
    fn without_wraps(&self, form: &Form) -> Option<(Form, SmallVec<[Form; 2]>)> {
        let (terms, mut goals) = (self.search.meaning.terms(), SmallVec::new());
        for (term, factor) in form.parts().filter(|&(term, _)| terms[term].is_wrap) {
            if let Kind::Quotient(id) = terms[term].kind {
                let division = terms.division(id);
                goals.push(match factor > 0 {
                    true => division.dividend.clone(),
                    false => division.dividend.scaled(-1)?.offset(division.divisor - 1)?,
                });
            }
        }
        Some((form.filter(|term, _| !terms[term].is_wrap), goals))
    }

    /// A length that only grows, and helps the goal, is at its worst on the way in.
    fn with_first_lengths(&mut self, mut goal: Form) -> Option<Form> {
        for (term, factor) in goal.clone().parts() {
            let (essa, data) = (self.search.meaning.essa, &self.search.meaning.terms()[term]);
            let is_kept =
                matches!(data.kind, Kind::Value(var, _) if self.region.has_var(essa, var));
            if let Some(place) = data.place.filter(|_| !is_kept) {
                if factor < 0 {
                    return None;
                }
                let first = self.search.meaning.length(place, self.way_in.point);
                goal = goal.substitute(term, &Form::of(first))?;
            }
        }
        Some(goal)
    }

    /// Whether a test can cheaply compute the term. It recurses as deep as terms nest.
    fn is_fixed(&self, term: Term) -> bool {
        let terms = self.search.meaning.terms();
        match terms[term].kind {
            Kind::Value(var, _) => self.region.has_var(self.search.meaning.essa, var),
            Kind::Length(place, _) => self.region.has_length(place),
            Kind::Counter(_) => false,
            Kind::Quotient(id) => {
                let division = terms.division(id);
                i64::try_from(division.divisor).is_ok_and(|divisor| divisor.count_ones() == 1)
                    && division.dividend.terms().all(|part| self.is_fixed(part))
            }
            Kind::Product(a, b) => self.is_fixed(a) && self.is_fixed(b),
        }
    }

    fn keep(&mut self, goal: Form) -> Option<bool> {
        let way_in = context(self.way_in);
        if goal.len() > MAX_TERMS || self.search.is_false(&goal, self.way_in.point) {
            return None;
        }
        if !self.search.prove(goal.clone(), way_in, GLANCE) {
            self.required.push(goal);
        }
        Some(true)
    }

    /// Tries the ways to be rid of a term, those that demand the least first.
    fn eliminate(&mut self, goal: &Form, term: Term, task: Task) -> bool {
        let search = &mut self.search;
        let mut known = search.rows_on(&Form::of(term), context(task.site));
        known.extend(search.product_rows(term, context(task.site)));
        let definitions = search.rows.of_definition(&mut search.meaning, term);
        let is_counter = matches!(search.meaning.terms()[term].kind, Kind::Counter(_));
        self.by_rows(goal, term, known, task)
            || (is_counter && goal.factor(term) > 0 && self.by_bound(goal, term, task))
            || self.attempt(|this| this.by_steps(goal, term, task))
            || self.attempt(|this| this.by_edges(goal, this.home(term)?, task))
            || self.by_bound(goal, term, task)
            || self.by_rows(goal, term, definitions.iter().collect(), task)
    }

    /// The block of which the term, or the younger factor of a product, is a parameter or the counter.
    fn home(&self, term: Term) -> Option<Block> {
        let terms = self.search.meaning.terms();
        self.search.home(match terms[term].kind {
            Kind::Product(a, b) => std::cmp::max_by_key(a, b, |&factor| terms[factor].age),
            _ => term,
        })
    }

    fn by_rows(&mut self, goal: &Form, term: Term, mut rows: RowList, task: Task) -> bool {
        let (all, essa) = (&*self.search.rows, self.search.meaning.essa);
        let role = |row: RowId| {
            let inst = all[row].origin.map(|id| essa.conditions[id].inst);
            inst.map_or(Role::Other, |inst| self.region.role(inst))
        };
        rows.retain(|&mut row| {
            all[row].fact.factor(term).signum() == goal.factor(term).signum()
                && role(row) != Role::Check
        });
        rows.sort_by_key(|&row| role(row));
        (rows.into_iter()).any(|row| self.attempt(|this| this.by_row(goal, term, row, task)))
    }

    fn by_row(&mut self, goal: &Form, term: Term, row: RowId, task: Task) -> Option<bool> {
        // What would help a goal harms a fact.
        let (fact, unwrapped) = self.without_wraps(&self.search.rows[row].fact.scaled(-1)?)?;
        let mut fact = fact.scaled(-1)?;
        fact.normalize();
        let mut needs = SmallVec::<[Form; 3]>::new();
        for index in 0.. {
            let Some(need) = self.search.rows.need(row, index).cloned() else {
                break;
            };
            let is_of_condition = self.search.rows[row].origin.is_some();
            needs.push(match is_of_condition && need.factor(term) != 0 {
                true => self.first_of_invariant(&need, &self.search.rows[row].fact.clone())?,
                false => need,
            });
        }
        if fact.factor(term) == 0 {
            return None;
        }
        needs.push(goal.eliminate(term, &fact)?);
        if !needs.into_iter().all(|need| self.require(need, task)) {
            return None;
        }
        // The row cannot vouch for its own operands, but it can for those of the next trip.
        for goal in unwrapped.into_iter().filter(|_| task.minds_wraps) {
            let task = Task {
                is_at_latch: false,
                minds_wraps: false,
                ..task
            };
            if !self.search.is_evident(&goal, task.site.point) {
                self.attempt(|this| this.by_edges(&goal, this.region.header(), task));
            }
        }
        Some(true)
    }

    /// `i != n` says `i < n` if `i <= n`. Where that gives `i <= n` on the next trip, it is needed
    /// only of the first.
    fn first_of_invariant(&mut self, need: &Form, fact: &Form) -> Option<Form> {
        let counter = self.search.meaning.counter(self.region.header());
        let mut next = need.clone().offset(need.factor(counter))?;
        next.normalize();
        let is_kept = next.has_same_parts(fact) && next.constant >= fact.constant;
        (need.factor(counter) < 0 && is_kept && !self.search.meaning.terms().has_wrap(need))
            .then(|| need.filter(|term, _| term != counter))
    }

    /// A parameter is no further from its first value than its longest steps take it.
    fn by_steps(&mut self, goal: &Form, term: Term, task: Task) -> Option<bool> {
        let meaning = &mut self.search.meaning;
        let Kind::Value(var, sign) = meaning.terms()[term].kind else {
            return None;
        };
        let recurrence = meaning.recurrence(var).filter(|each| each.is_regular)?;
        let steps = recurrence.steps?;
        let worst = if goal.factor(term) > 0 {
            steps.low
        } else {
            steps.high
        };
        let trips = Form::of(meaning.counter(recurrence.header));
        let furthest = meaning
            .form(recurrence.first, sign)
            .plus_times(&trips, worst)?;
        Some(self.require(goal.substitute(term, &furthest)?, task))
    }

    /// Requires the goal on each edge into a block of the loop.
    fn by_edges(&mut self, goal: &Form, block: Block, task: Task) -> Option<bool> {
        let flow = &self.search.meaning.essa.flow;
        let is_header = block == self.region.header();
        if (is_header && task.is_at_latch) || flow.scope(block).start < self.way_in.point {
            return None;
        }
        let changing = goal.filter(|term, _| !self.is_fixed(term));
        let fixed = goal.minus(&changing)?;
        for (index, &entry) in flow.entries(block).iter().enumerate() {
            let brought = self.search.along(&changing, block, index, entry)?;
            let task = Task {
                site: entry.site(),
                is_at_latch: task.is_at_latch || is_header,
                ..task
            };
            if !self.require(brought.plus(&fixed)?, task) {
                return None;
            }
        }
        Some(true)
    }

    fn by_bound(&mut self, goal: &Form, term: Term, task: Task) -> bool {
        let (bounds, factor) = (self.search.bounds(term, task.site.point), goal.factor(term));
        let worst = if factor > 0 { bounds.low } else { bounds.high };
        let terms = self.search.meaning.terms();
        let is_array_length = |(each, factor): (Term, i128)| {
            factor > 0 && terms[each].place.is_none() && self.is_fixed(each)
        };
        let is_data = !matches!(terms[term].kind, Kind::Counter(_));
        let limit = match is_data && goal.parts().any(is_array_length) {
            true => MAX_DEMAND_OF_ARRAY,
            false => MAX_DEMAND,
        };
        let rest = goal.substitute(term, &Form::number(worst));
        factor.saturating_mul(worst) >= -limit && rest.is_some_and(|rest| self.require(rest, task))
    }
}
