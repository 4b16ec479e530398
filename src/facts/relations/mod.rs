//! Relations between values: ABCD's backward search, with short linear forms for goals.
//!
//! | File | Job |
//! |---|---|
//! | `form`, `terms` | inequalities over true integers, and their unknowns |
//! | `meaning`, `recurrence`, `readings`, `atoms` | vars and atoms as forms |
//! | `mentions`, `rows`, `context` | the facts at a point |
//! | `prospects` | which questions are worth a search |
//! | `search`, `elimination`, `induction` | the search |
//! | `projection`, `strides` | tests for loop versioning, and rows that read them |
//!
//! It is sound because a form equals its var wherever that is defined, and a row is used only once
//! what it needs is proved. Work is counted in steps, each of bounded cost.

mod atoms;
mod context;
mod elimination;
mod form;
mod induction;
mod meaning;
mod mentions;
mod projection;
mod prospects;
mod readings;
mod recurrence;
mod rows;
mod search;
mod strides;
mod terms;

pub(crate) use form::Form;
pub(crate) use projection::{Region, Role};
pub(crate) use terms::{Kind, Term, Terms};

use super::Effort;
use super::domain::Sign;
use super::ranges::Ranges;
use crate::essa::{Atom, ConditionId, Essa, Point, Site, Var};
use cranelift_codegen::ir::Block;
use meaning::{Dictionary, Meaning};
use mentions::Mentions;
use prospects::Prospects;
use rows::Rows;
use search::{Memory, Search};

/// A step of a proof.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Condition(ConditionId),
    /// The bounds of a term at a point.
    Bound(Term, Point),
    /// The form is `>= 0` at the point.
    Lemma(Form, Point),
    /// The form is `>= 0` on every entry to the block.
    Invariant(Form, Block),
}

/// How one search ended.
pub(crate) struct Attempt {
    pub proved: bool,
    pub steps: u32,
    pub ran_out: bool,
}

#[derive(Default)]
pub(crate) struct Relations {
    /// Nothing is computed for a function until the first question.
    has_mentions: bool,
    has_searched: bool,
    mentions: Mentions,
    dictionary: Dictionary,
    rows: Rows,
    memory: Memory,
}

impl Relations {
    pub fn reset(&mut self, keep_steps: bool) {
        (self.has_mentions, self.has_searched) = (false, false);
        self.dictionary.focus = None;
        self.memory.reset(keep_steps);
    }

    /// How hard it is worth trying to show the atom, if at all.
    pub fn effort(
        &mut self,
        essa: &Essa,
        atom: Atom,
        site: Site,
        wanted: Effort,
    ) -> Option<Effort> {
        if self.dictionary.focus.is_some() && wanted == Effort::Full {
            return Some(wanted);
        }
        self.find_mentions(essa);
        Prospects {
            essa,
            mentions: &self.mentions,
            site,
        }
        .effort(atom, wanted)
    }

    fn find_mentions(&mut self, essa: &Essa) {
        if !std::mem::replace(&mut self.has_mentions, true) {
            self.mentions.compute(essa);
        }
    }

    /// Tries to show that the atom holds at the site, in at most so many steps.
    pub fn prove(
        &mut self,
        essa: &Essa,
        ranges: &mut Ranges,
        atom: Atom,
        site: Site,
        steps: u32,
    ) -> Attempt {
        let mut search = self.search(essa, ranges, steps);
        let proved = search.shows(atom, site);
        Attempt {
            proved,
            steps: steps - search.steps_left,
            ran_out: search.ran_out && !proved,
        }
    }

    fn search<'a>(&'a mut self, essa: &'a Essa, ranges: &'a mut Ranges, steps: u32) -> Search<'a> {
        self.find_mentions(essa);
        if !std::mem::replace(&mut self.has_searched, true) {
            self.dictionary.reset(essa);
            self.rows.clear();
        }
        let meaning = Meaning::new(essa, ranges, &mut self.dictionary);
        Search::new(
            meaning,
            &self.mentions,
            &mut self.rows,
            &mut self.memory,
            steps,
        )
    }

    pub fn terms(&self) -> &Terms {
        &self.dictionary.terms
    }

    /// The steps of all proofs so far, if they are kept.
    pub fn trail(&self) -> &[Step] {
        self.memory.trail.as_deref().unwrap_or_default()
    }

    /// Adds a step that was taken without a search.
    pub fn record(&mut self, step: Step) {
        self.memory
            .trail
            .iter_mut()
            .for_each(|trail| trail.push(step.clone()));
    }

    /// Each var that has been given a form, with the reading and the form.
    pub fn equations(&self) -> impl Iterator<Item = (Var, Sign, &Form)> {
        self.has_searched
            .then(|| self.dictionary.equations())
            .into_iter()
            .flatten()
    }
}
