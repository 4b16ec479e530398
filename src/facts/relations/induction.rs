//! The ways up the edges of a block: what holds on each of them holds in all that the block dominates.

use super::context::Context;
use super::search::{Claim, Depth};
use super::terms::Kind;
use super::{Form, Search, Step, Term};
use crate::essa::{Def, Entry, Point, Site};
use cranelift_codegen::ir::Block;
use smallvec::SmallVec;

const MAX_HYPOTHESES_PER_BLOCK: usize = 2;
/// A block with more edges is not gone through.
const MAX_ENTRIES: usize = 32;
/// How many of the nearest joins are looked at for facts that every edge brings.
const MAX_JOINS: usize = 6;

impl Search<'_> {
    /// The block of which the term is a parameter or the counter.
    pub(super) fn home(&self, term: Term) -> Option<Block> {
        match self.meaning.terms()[term].kind {
            Kind::Value(var, _) if let Def::Param(block, _) = self.meaning.essa.vars[var].def => {
                Some(block)
            }
            Kind::Counter(block) => Some(block),
            _ => None,
        }
    }

    /// Guesses invariants that would bound a loop's parameters, and proves the one that is of use.
    pub(super) fn by_guesses(
        &mut self,
        goal: &Form,
        peers: &[Term],
        header: Block,
        context: Context,
        depth: Depth,
    ) -> bool {
        let mut guesses = SmallVec::<[(Term, Form); 4]>::new();
        let mut total = Some(Form::default());
        for &term in peers {
            let direction = goal.factor(term).signum();
            let Some((gain, worst)) = self.gain(term, direction) else {
                continue;
            };
            total = total.and_then(|total| total.plus(&gain));
            // No trip loses more than its worst step.
            let trips = Form::of(self.meaning.counter(header));
            guesses.extend(gain.plus_times(&trips, -worst).map(|guess| (term, guess)));
        }
        // What one parameter loses, another gains.
        if let Some(total) = total.filter(|_| guesses.len() > 1) {
            guesses.push((guesses[0].0, total));
        }
        guesses.into_iter().any(|(term, guess)| {
            let Some(rest) = goal.eliminate(term, &guess) else {
                return false;
            };
            self.attempt(|this| {
                this.prove(rest, context, depth) && this.on_entry(&guess, header, context, depth)
            })
        })
    }

    /// How far a parameter has moved from its first value in a direction, and the least that a trip
    /// is seen to add to that, if it is negative.
    fn gain(&mut self, term: Term, direction: i128) -> Option<(Form, i128)> {
        let Kind::Value(var, sign) = self.meaning.terms()[term].kind else {
            return None;
        };
        let recurrence = self.meaning.recurrence(var)?;
        let gain = Form::of(term)
            .minus(&self.meaning.form(recurrence.first, sign))?
            .scaled(direction)?;
        let worst = recurrence.steps.map_or(0, |steps| {
            (steps.low * direction).min(steps.high * direction)
        });
        Some((gain, worst.min(0)))
    }

    /// Goes up the edges of a join below the term's definition, if each brings a fact about it.
    pub(super) fn by_joins(
        &mut self,
        goal: &Form,
        term: Term,
        context: Context,
        depth: Depth,
    ) -> bool {
        let (flow, defined) = (
            &self.meaning.essa.flow,
            self.meaning.terms()[term].age.point,
        );
        let mut joins = flow
            .joins(context.site.block)
            .take(MAX_JOINS)
            .take_while(|&join| flow.scope(join).start > defined);
        joins.any(|join| {
            let (entries, start) = (flow.entries(join), flow.scope(join).start);
            entries.len() <= MAX_ENTRIES
                && entries
                    .iter()
                    .all(|entry| self.knows_more(term, entry.point, start))
                && self.on_entry(goal, join, context, depth)
        })
    }

    fn knows_more(&self, term: Term, point: Point, than: Point) -> bool {
        let (terms, copies) = (self.meaning.terms(), &self.meaning.essa.copies);
        let subject = self.mentions.subject(terms, term);
        let has_newer_copy = |var| copies.newest(var, point) != copies.newest(var, than);
        self.mentions.of(subject, point).next() != self.mentions.of(subject, than).next()
            || matches!(terms[term].kind, Kind::Value(var, _) if has_newer_copy(var))
    }

    /// Shows that the goal holds whenever `block` is entered, by induction on the time of entry.
    ///
    /// Only what is known on each edge is used, and nothing from below. So the claim is about every
    /// entry, which is why it may be assumed of the earlier ones.
    pub(super) fn on_entry(
        &mut self,
        goal: &Form,
        block: Block,
        context: Context,
        depth: Depth,
    ) -> bool {
        let flow = &self.meaning.essa.flow;
        let (entries, start) = (flow.entries(block), flow.scope(block).start);
        let Some(goal) = self
            .lengths_on_entry(goal, start)
            .filter(|_| (1..=MAX_ENTRIES).contains(&entries.len()))
        else {
            return false;
        };
        let open = self
            .memory
            .assumptions
            .list(context.hypotheses)
            .filter(|each| each.header == Some(block));
        if open.enumerate().any(|(index, each)| {
            index + 1 == MAX_HYPOTHESES_PER_BLOCK || self.rows[each.row].fact.has_same_parts(&goal)
        }) {
            return false;
        }
        let mut context = Context {
            site: Site {
                point: start,
                block,
            },
            cases: None,
            ..context
        };
        self.step(&goal, Claim::OnEntry(block, context), depth, |this| {
            if flow.is_header(block) {
                let hypothesis = this.rows.batch(|rows| {
                    rows.add(Some(goal.clone()), []);
                    Some(())
                });
                for row in hypothesis.iter() {
                    context.hypotheses = this.assume(context.hypotheses, Some(block), row);
                }
            }
            this.record(|_| Some(Step::Invariant(goal.clone(), block)));
            entries.iter().enumerate().all(|(index, &entry)| {
                let brought = this.along(&goal, block, index, entry);
                brought.is_some_and(|goal| {
                    this.prove(
                        goal,
                        Context {
                            site: entry.site(),
                            ..context
                        },
                        depth,
                    )
                })
            })
        })
    }

    /// A goal that implies this one, in which a length that helps it, and is loaded after `start`, is
    /// taken at `start`.
    fn lengths_on_entry(&mut self, goal: &Form, start: Point) -> Option<Form> {
        let (essa, mut lowered) = (self.meaning.essa, goal.clone());
        for (term, factor) in goal.parts() {
            let data = &self.meaning.terms()[term];
            if let Some(place) = data.place.filter(|_| data.age.point > start) {
                if factor < 0 || essa.vars[essa.loads.places[place].address].scope.start >= start {
                    return None;
                }
                lowered = lowered.substitute(term, &Form::of(self.meaning.length(place, start)))?;
            }
        }
        Some(lowered)
    }

    /// The form that an edge brings: each of the block's own terms replaced, all at once. There is
    /// none if a term is defined below the block's start. It recurses as deep as terms nest.
    pub(super) fn along(
        &mut self,
        form: &Form,
        block: Block,
        index: usize,
        entry: Entry,
    ) -> Option<Form> {
        let essa = self.meaning.essa;
        let start = essa.flow.scope(block).start;
        form.parts()
            .try_fold(Form::number(form.constant), |sum, (term, factor)| {
                let data = &self.meaning.terms()[term];
                let brought = match data.kind {
                    _ if data.age.point < start => Form::of(term),
                    _ if data.age.point > start => return None,
                    Kind::Value(var, sign) => {
                        let Def::Param(_, args) = essa.vars[var].def else {
                            return None;
                        };
                        self.meaning
                            .read(essa.vars.args(args)[index], sign, entry.point)
                    }
                    Kind::Counter(_) if entry.is_back => Form::of(term).offset(1)?,
                    Kind::Counter(_) => Form::number(0),
                    Kind::Length(place, _) => Form::of(self.meaning.length(place, entry.point)),
                    Kind::Quotient(id) => {
                        let (division, is_wrap) =
                            (self.meaning.terms().division(id).clone(), data.is_wrap);
                        let dividend = self.along(&division.dividend, block, index, entry)?;
                        self.meaning
                            .terms_mut()
                            .quotient(&dividend, division.divisor, is_wrap)?
                    }
                    Kind::Product(a, b) => {
                        let (a, b) = (
                            self.along(&Form::of(a), block, index, entry)?,
                            self.along(&Form::of(b), block, index, entry)?,
                        );
                        self.meaning.terms_mut().times(&a, &b)?
                    }
                };
                sum.plus_times(&brought, factor)
            })
    }
}
