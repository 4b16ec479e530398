//! Proves relations between values, such as `i < len`, that ranges cannot.
//!
//! It is ABCD's backward search on demand, with short linear inequalities for goals and one step of
//! Fourier-Motzkin elimination for each move. `docs/design.md` works through a whole proof.
//!
//! ```text
//! brif (n <= len), block1(0), exit
//! block1(i):  brif (i < n), block2, exit
//! block2:     trapz (i < len)             ; len - i - 1  =  (n - i - 1) + (len - n)  >=  0
//! ```
//!
//! | Word | Meaning | File |
//! |---|---|---|
//! | term | an unknown true integer: a value, a loop's trip counter, a quotient or a product | `terms` |
//! | expression | a sum of multiples of terms, and a constant | `linear` |
//! | wrap term | how many times 2^w a result has lost by wrapping; a quotient, and most often 0 | `linearizer` |
//! | goal | an expression that is to be shown `>= 0` at a point | `search` |
//! | constraint | a *fact*, `expr >= 0`, and the *side conditions* under which it holds | `constraints` |
//! | premise | a constraint that is assumed for a while: a *hypothesis* or a *case* | `premises` |
//! | youngest term | the term of a goal that is defined last, and is removed first | `elimination` |
//!
//! The files, in an order in which to read them:
//!
//! | Job | Files |
//! |---|---|
//! | the arithmetic | `linear`, `terms` |
//! | values and comparisons as expressions | `linearizer`, `signedness`, `recurrence`, `remainders`, `atoms` |
//! | what is known at a point | `constraints`, `definitions`, `trips`, `index`, `premises`, `context` |
//! | the search | `search`, `elimination`, `cases`, `joins`, `induction` |
//! | making it cheap | `memo`, `estimate` |
//! | tests for loop versioning | `projection`, `strides` |
//! | the trace log | `display` |
//!
//! It is sound for three reasons. An expression equals its value exactly, wrapping included, wherever
//! the value is defined. A constraint is used only where it holds, and only once its side conditions are
//! proved. Each new goal implies the goal that it replaces.
//!
//! Nothing is computed until the first question. Then an index of the conditions takes linear time, and
//! each question takes the steps that it is given ([`work`](super::policy::work)).

mod atoms;
mod cases;
mod constraints;
mod context;
mod definitions;
mod display;
mod elimination;
mod estimate;
mod index;
mod induction;
mod joins;
mod linear;
mod linearizer;
mod memo;
mod premises;
mod projection;
mod recurrence;
mod remainders;
mod search;
mod signedness;
mod strides;
mod terms;
#[cfg(test)]
mod tests;
mod trips;

pub(crate) use linear::LinearExpr;
pub(crate) use projection::{LoopRole, LoopView};
pub(crate) use terms::{Term, TermKind, Terms};

use super::Asker;
use super::policy::{limits::Limit, triage::Triage};
use super::ranges::Ranges;
use crate::analysis::ssa::{Atom, ConditionId, Essa, Literal, ValueNumber};
use crate::clif::points::{Point, Site};
use crate::domain::Sign;
use crate::trace;
use constraints::Constraints;
use cranelift_codegen::ir::Block;
pub(super) use index::{ConditionIndex, leaves};
use linearizer::{Linearizer, LinearizerCache};
use search::{Search, SearchCache};

/// Something that a proof rests on, or has shown. Remarks word these, and an audit tests them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    /// A test that the program has passed.
    Condition(ConditionId),
    /// The bounds of a term at a point.
    Bound(Term, Point),
    /// The expression is `>= 0` at the point.
    Lemma(LinearExpr, Point),
    /// The expression is `>= 0` on every entry to the block.
    Invariant(LinearExpr, Block),
}

/// How one search ended.
pub(crate) struct Attempt {
    pub proved: bool,
    pub steps: u32,
    /// Whether it failed for want of steps.
    pub ran_out: bool,
    /// What cut a failed search short, if anything did.
    pub limit: Option<Limit>,
}

#[derive(Default)]
pub(crate) struct Relations {
    /// Nothing is computed for a function until the first question.
    has_index: bool,
    has_searched: bool,
    index: ConditionIndex,
    linear_cache: LinearizerCache,
    constraints: Constraints,
    cache: SearchCache,
}

impl Relations {
    pub fn reset(&mut self, keep_steps: bool) {
        self.has_index = false;
        self.has_searched = false;
        self.linear_cache.focus = None;
        self.cache.reset(keep_steps);
    }

    /// How hard it is worth trying to show the atom, if at all.
    pub fn asker(&mut self, essa: &Essa, atom: Atom, site: Site, wanted: Asker) -> Option<Asker> {
        if self.linear_cache.focus.is_some() && wanted == Asker::Check {
            return Some(wanted);
        }
        self.build_index(essa);
        Triage {
            essa,
            index: &self.index,
            site,
        }
        .asker(atom, wanted)
    }

    fn build_index(&mut self, essa: &Essa) {
        if !self.has_index {
            self.has_index = true;
            self.index.compute(essa);
        }
    }

    /// Tries to show that the atom holds at the site if the `given` literals do, in at most `steps` steps.
    pub fn prove(
        &mut self,
        essa: &Essa,
        ranges: &mut Ranges,
        atom: Atom,
        given: &[Literal],
        site: Site,
        steps: u32,
    ) -> Attempt {
        let mut search = self.search(essa, ranges, steps);
        trace!(
            "is {} in {}?",
            essa.numbering.display_atom(atom),
            site.block
        );
        let proved = search.shows(atom, given, site);
        trace!(
            "{}, in {} steps",
            if proved { "proved" } else { "not proved" },
            search.linearizer.meter.steps()
        );
        let ran_out = search.ran_out && !proved;
        let limit = search.limit.max(ran_out.then_some(Limit::Steps(steps)));
        Attempt {
            proved,
            steps: search.linearizer.meter.steps(),
            ran_out,
            limit: limit.filter(|_| !proved),
        }
    }

    fn search<'a>(&'a mut self, essa: &'a Essa, ranges: &'a mut Ranges, steps: u32) -> Search<'a> {
        self.build_index(essa);
        if !self.has_searched {
            self.has_searched = true;
            self.linear_cache.reset(essa);
            self.constraints.clear();
        }
        let linearizer = Linearizer::new(essa, ranges, &mut self.linear_cache, steps);
        Search::new(
            linearizer,
            &self.index,
            &mut self.constraints,
            &mut self.cache,
        )
    }

    pub fn terms(&self) -> &Terms {
        &self.linear_cache.terms
    }

    /// The steps of all proofs so far, if they are kept.
    pub fn proof_log(&self) -> &[Step] {
        self.cache.proof_log.as_deref().unwrap_or_default()
    }

    /// Adds a step that was taken without a search.
    pub fn record(&mut self, step: Step) {
        if let Some(proof_log) = &mut self.cache.proof_log {
            proof_log.push(step);
        }
    }

    /// Each value number that has been found to equal an expression modulo 2^w, with the expression.
    pub fn congruences(&self) -> impl Iterator<Item = (ValueNumber, &LinearExpr)> {
        self.has_searched
            .then(|| self.linear_cache.congruences())
            .into_iter()
            .flatten()
    }

    /// Each value that has an expression, with the signedness in which the two are equal.
    pub fn equations(&self) -> impl Iterator<Item = (ValueNumber, Sign, &LinearExpr)> {
        self.has_searched
            .then(|| self.linear_cache.equations())
            .into_iter()
            .flatten()
    }
}
