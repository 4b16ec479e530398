//! The backward search: shows `goal >= 0` by removing the goal's youngest term, again and again.
//!
//! Every term of a goal is defined at the goal's point. Giving up is always sound.

use super::context::{Assumptions, Context};
use super::elimination::Elimination;
use super::mentions::Mentions;
use super::rows::{MAX_TERMS, RowId, Rows};
use super::{Form, Meaning, Step, Term};
use crate::essa::{Atom, Site};
use cranelift_codegen::ir::Block;
use rustc_hash::FxHashMap;

/// The search goes so deep in turn, while it is the depth that stops it.
const DEPTHS: [Depth; 6] = [2, 4, 6, 9, 13, 18];
/// The memo is emptied before a question when it holds more results.
const MAX_REMEMBERED: usize = 200;

pub(super) type Depth = u8;

/// What is to be shown of a form.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    Here(Context),
    OnEntry(Block, Context),
}

enum Remembered {
    /// With the steps of the proof, if steps are kept.
    Proved(Vec<Step>),
    /// A search so deep was not enough. If it never ran out of depth, none is.
    Failed(Depth),
}

/// What the search keeps from one question to the next.
#[derive(Default)]
pub(super) struct Memory {
    pub assumptions: Assumptions,
    results: FxHashMap<(Form, Claim), Remembered>,
    /// The goals on the way to the present one.
    path: Vec<(Form, Context)>,
    pub eliminations: Vec<Elimination>,
    /// The steps of the proofs so far, if they are wanted.
    pub trail: Option<Vec<Step>>,
}

impl Memory {
    pub fn reset(&mut self, keep_steps: bool) {
        self.assumptions.clear();
        crate::reset_map(&mut self.results);
        self.trail = keep_steps.then(Vec::new);
    }
}

pub(super) struct Search<'a> {
    pub meaning: Meaning<'a>,
    pub mentions: &'a Mentions,
    pub rows: &'a mut Rows,
    pub memory: &'a mut Memory,
    pub steps_left: u32,
    pub ran_out: bool,
    /// How often the depth has run out.
    cutoffs: u32,
}

impl<'a> Search<'a> {
    pub fn new(
        meaning: Meaning<'a>,
        mentions: &'a Mentions,
        rows: &'a mut Rows,
        memory: &'a mut Memory,
        steps: u32,
    ) -> Self {
        if memory.results.len() > MAX_REMEMBERED {
            memory.results.clear();
        }
        Self {
            meaning,
            mentions,
            rows,
            memory,
            steps_left: steps,
            ran_out: false,
            cutoffs: 0,
        }
    }

    pub fn shows(&mut self, atom: Atom, site: Site) -> bool {
        let Some(goals) = self.meaning.goals(atom, site.point) else {
            return false;
        };
        let context = Context {
            site,
            hypotheses: None,
            cases: None,
        };
        self.attempt(|this| match goals.needs_all {
            true => goals
                .forms
                .iter()
                .all(|goal| this.deepen(std::slice::from_ref(goal), context)),
            false => this.deepen(&goals.forms, context),
        })
    }

    /// Shows any of the goals.
    fn deepen(&mut self, goals: &[Form], context: Context) -> bool {
        for depth in DEPTHS {
            let cutoffs = self.cutoffs;
            if goals
                .iter()
                .any(|goal| self.prove(goal.clone(), context, depth))
            {
                return true;
            }
            if self.cutoffs == cutoffs || self.ran_out {
                break;
            }
        }
        false
    }

    /// Keeps the steps that `way` records only if it succeeds.
    pub(super) fn attempt(&mut self, way: impl FnOnce(&mut Self) -> bool) -> bool {
        let mark = self.mark();
        let succeeded = way(self);
        if let Some(trail) = self.memory.trail.as_mut().filter(|_| !succeeded) {
            trail.truncate(mark);
        }
        succeeded
    }

    fn mark(&self) -> usize {
        self.memory.trail.as_ref().map_or(0, Vec::len)
    }

    pub(super) fn record(&mut self, step: impl FnOnce(&mut Self) -> Option<Step>) {
        if self.memory.trail.is_some() {
            let step = step(self);
            self.memory
                .trail
                .iter_mut()
                .for_each(|trail| trail.extend(step.clone()));
        }
    }

    pub(super) fn record_row(&mut self, row: RowId) {
        self.record(|this| this.rows[row].origin.map(Step::Condition));
    }

    pub(super) fn record_bound(&mut self, term: Term, context: Context) {
        self.record(|_| Some(Step::Bound(term, context.site.point)));
    }

    pub(super) fn prove(&mut self, mut goal: Form, context: Context, depth: Depth) -> bool {
        self.simplify(&mut goal, context.site.point);
        let proved = self.follows_from_bounds(&goal, context)
            || (!goal.is_number() && self.search(&goal, context, depth));
        if proved && context.cases.is_none() {
            self.record(|_| Some(Step::Lemma(goal, context.site.point)));
        }
        proved
    }

    fn follows_from_bounds(&mut self, goal: &Form, context: Context) -> bool {
        let follows = self.is_evident(goal, context.site.point);
        if follows {
            (goal.terms()).for_each(|term| self.record_bound(term, context));
        }
        follows
    }

    /// Whether the goal follows from the bounds of its terms, after one fact is taken from it.
    fn follows_from_row(&mut self, goal: &Form, row: RowId, context: Context) -> bool {
        if !self.may_exceed(goal, row, context.site.point) {
            return false;
        }
        let Some(mut rest) = goal.minus(&self.rows[row].fact) else {
            return false;
        };
        self.meaning.terms().drop_growth(&mut rest);
        self.attempt(|this| {
            this.record_row(row);
            this.follows_from_bounds(&rest, context)
        })
    }

    fn search(&mut self, goal: &Form, context: Context, depth: Depth) -> bool {
        let point = context.site.point;
        if self.is_false(goal, point) {
            return false;
        }
        let known = self.rows_on(goal, context);
        let mut is_refuted = false;
        for &row in &known {
            let (row_data, terms) = (&self.rows[row], self.meaning.terms());
            let (mut helps, mut opposes) = (false, false);
            for (term, factor) in goal.parts().filter(|_| row_data.is_unconditional()) {
                let agreement = row_data.fact.factor(term).signum() * factor.signum();
                helps |= agreement > 0 || (goal.len() == 1 && terms[term].place.is_some());
                opposes |= agreement < 0;
            }
            if helps && self.follows_from_row(goal, row, context) {
                return true;
            }
            is_refuted = is_refuted || (opposes && self.contradicts(goal, row, point));
        }
        let is_no_easier = |(earlier, at): &(Form, Context)| {
            *at == context && earlier.has_same_parts(goal) && earlier.constant >= goal.constant
        };
        if is_refuted || goal.len() > MAX_TERMS || self.memory.path.iter().any(is_no_easier) {
            return false;
        }
        self.step(goal, Claim::Here(context), depth, |this| {
            this.memory.path.push((goal.clone(), context));
            let proved = this.reduce(goal, &known, context, depth - 1);
            this.memory.path.pop();
            proved
        })
    }

    /// Counts and remembers one attempt. Its key holds the open hypotheses, on which it may rest.
    pub(super) fn step(
        &mut self,
        goal: &Form,
        claim: Claim,
        depth: Depth,
        way: impl FnOnce(&mut Self) -> bool,
    ) -> bool {
        let key = (goal.clone(), claim);
        let tried = match self.memory.results.get(&key) {
            Some(Remembered::Proved(steps)) => {
                self.memory
                    .trail
                    .iter_mut()
                    .for_each(|trail| trail.extend_from_slice(steps));
                return true;
            }
            Some(&Remembered::Failed(tried)) => tried,
            None => 0,
        };
        if tried >= depth {
            self.cutoffs += u32::from(tried != Depth::MAX);
            return false;
        }
        if self.steps_left == 0 {
            self.ran_out = true;
            return false;
        }
        self.steps_left -= 1;
        let (cutoffs, mark) = (self.cutoffs, self.mark());
        let proved = self.attempt(way);
        let result = match &self.memory.trail {
            Some(trail) if proved => Remembered::Proved(trail[mark..].to_vec()),
            None if proved => Remembered::Proved(Vec::new()),
            _ if self.ran_out => return false,
            _ => Remembered::Failed(if self.cutoffs == cutoffs {
                Depth::MAX
            } else {
                depth
            }),
        };
        self.memory.results.insert(key, result);
        proved
    }
}
