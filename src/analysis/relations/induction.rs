//! Proves a goal about a block's parameters by induction over the entries to that block.
//!
//! ```text
//! brif (0 < n), block1(0), exit
//! block1(i):  ...  brif (i + 1 < n), block1(i + 1), exit
//! ```
//!
//! To prove `n - i - 1 >= 0` in block1, put each edge's argument in the place of `i`. The first edge gives
//! `n - 1 >= 0`, and the back edge `n - i - 2 >= 0`. Each follows from its own branch. A back edge may also
//! assume the goal, as its *hypothesis*, since the goal held on the previous entry.
//!
//! The same walk serves for an invariant that the search has guessed from a parameter's steps, and for a join
//! that is no loop's header. If more is known of the join by now, `joins.rs` takes over.
//!
//! It is sound because only what is known on each edge is used, and nothing from below the block. So the
//! claim is about every entry, and may be assumed of the earlier ones. It holds in all that the block
//! dominates, since the goal's terms change only when the block is entered again.
//!
//! It costs one goal for each edge. A block with over [`MAX_IN_EDGES`] edges is skipped.

use super::context::{ConstraintList, GoalContext};
use super::memo::Occasion;
use super::search::Depth;
use super::terms::{Division, TermKind};
use super::{LinearExpr, Linearizer, Search, Step, Term};
use crate::analysis::policy::limits::{Limit, MAX_HYPOTHESES, MAX_IN_EDGES};
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::{Def, ValueNumber};
use crate::clif::points::{Point, Site};
use crate::trace;
use cranelift_codegen::ir::Block;
use smallvec::SmallVec;

impl Search<'_> {
    /// The block of which the term is a parameter or the counter.
    pub(super) fn home(&self, term: Term) -> Option<Block> {
        match self.linearizer.terms()[term].kind {
            TermKind::Value(vn, _)
                if let Def::Param(block, _) = self.linearizer.essa.numbering[vn].def =>
            {
                Some(block)
            }
            TermKind::Counter(block) => Some(block),
            _ => None,
        }
    }

    /// The block of a parameter, if the term cuts bits off that alone. What is left may be simple on each edge
    /// when neither term is, as with the payload of a boxed integer.
    pub(super) fn home_of_field(&self, term: Term) -> Option<Block> {
        let (essa, terms) = (self.linearizer.essa, self.linearizer.terms());
        let TermKind::Quotient(id) = terms[term].kind else {
            return None;
        };
        let Division { dividend, divisor } = terms.division(id);
        let whole = dividend.terms().next().filter(|_| dividend.len() == 1)?;
        let TermKind::Value(vn, _) = terms[whole].kind else {
            return None;
        };
        self.home(whole)
            .filter(|_| *divisor < essa.numbering[vn].width.modulus())
    }

    /// Guesses invariants that bound a loop's parameters, such as `hi <= n` for a `hi` that starts at `n`.
    /// A guess is proved only once it is seen to imply the goal.
    pub(super) fn by_guesses(
        &mut self,
        goal: &LinearExpr,
        peers: &[Term],
        header: Block,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let mut guesses = SmallVec::<[(Term, LinearExpr); 4]>::new();
        let mut total = Some(LinearExpr::default());
        for &term in peers {
            let direction = goal.coefficient(term).signum();
            let Some((gain, worst)) = self.gain(term, direction) else {
                continue;
            };
            self.charge(Work::Expression, 3);
            total = total.and_then(|total| total.plus(&gain));
            // The first kind of guess: no trip loses more than the worst step.
            let trips = LinearExpr::of(self.linearizer.counter(header));
            guesses.extend(gain.plus_times(&trips, -worst).map(|guess| (term, guess)));
        }
        // The second kind: what one parameter loses, another gains.
        if guesses.len() > 1
            && let Some(total) = total
        {
            guesses.push((guesses[0].0, total));
        }
        // The third kind: the same of a parameter that the goal lacks, such as what is left beside a cursor.
        if let [term] = *peers {
            guesses.extend(
                self.with_partner(term, goal.coefficient(term).signum(), header)
                    .map(|guess| (term, guess)),
            );
        }
        if let Some(&counter) = peers
            .iter()
            .find(|&&term| self.linearizer.terms()[term].kind == TermKind::Counter(header))
            && goal.coefficient(counter) < 0
        {
            guesses.extend(
                self.before_exit(counter, header, context)
                    .map(|guess| (counter, guess)),
            );
        }
        guesses.iter().any(|(term, guess)| {
            let Some(rest) = goal.eliminate(*term, guess) else {
                return false;
            };
            trace!(
                "{}remove {} by the guess {} >= 0",
                self.indent(),
                self.names().term(*term),
                self.names().expr(guess)
            );
            self.attempt(|this| {
                this.prove(rest, context, depth) && this.on_entry(guess, header, context, depth)
            })
        })
    }

    /// The fourth kind of guess: a loop that ends with `brif (t != n), header` has not stepped over `n`.
    fn before_exit(
        &mut self,
        counter: Term,
        header: Block,
        context: GoalContext,
    ) -> Option<LinearExpr> {
        let points = &self.linearizer.essa.points;
        let back = points
            .in_edges(header)
            .iter()
            .take(MAX_IN_EDGES)
            .find(|edge| edge.is_back)?;
        let mut known = ConstraintList::new();
        self.constraints_on(
            &LinearExpr::of(counter),
            GoalContext::at(back.site()),
            &mut known,
        );
        let (essa, terms) = (self.linearizer.essa, self.linearizer.terms());
        known.iter().find_map(|&constraint| {
            // Where the test has been passed already, its constraint is used without a guess.
            let test = &essa.conditions[self.constraints[constraint].origin?];
            let [gap] = self.constraints.side_conditions(constraint) else {
                return None;
            };
            let is_on_entry =
                |term| terms[term].age.point <= points.scope(header).start && !terms[term].is_wrap;
            let is_a_bound = gap.coefficient(counter) < 0 && gap.terms().all(is_on_entry);
            (is_a_bound && !test.scope.contains(context.site.point)).then(|| gap.clone())
        })
    }

    /// What `param` has gained in `direction`, less what its partner has in the matching one. That stays 0.
    fn with_partner(&mut self, param: Term, direction: i128, header: Block) -> Option<LinearExpr> {
        let TermKind::Value(vn, sign) = self.linearizer.terms()[param].kind else {
            return None;
        };
        let (partner, way) = self.linearizer.partner(vn, header)?;
        let first = self.linearizer.recurrence(partner)?.first;
        let moved =
            (self.linearizer.expr(partner, sign)).minus(&self.linearizer.expr(first, sign))?;
        self.gain(param, direction)?
            .0
            .plus_times(&moved, -way * direction)
    }

    /// What moves in order when `param` has the value `whole`. For a boxed integer that is the signed lower
    /// half: the box of -1 is above that of 0.
    fn payload(&mut self, whole: LinearExpr, param: ValueNumber) -> Option<LinearExpr> {
        let Linearizer { essa, ranges, .. } = &mut self.linearizer;
        let range = ranges.of(essa, param);
        if range.tag_mask() == 0 {
            return Some(whole);
        }
        let modulus = 1 << (range.width().bits() / 2);
        let tag = self
            .linearizer
            .quotient(&whole.clone().offset(modulus / 2)?, modulus, true)?;
        whole.plus_times(&tag, -modulus)
    }

    /// `direction * (param - first value)`, and the least that one trip is seen to add to it, or else 0.
    fn gain(&mut self, param: Term, direction: i128) -> Option<(LinearExpr, i128)> {
        let TermKind::Value(vn, sign) = self.linearizer.terms()[param].kind else {
            return None;
        };
        let recurrence = self.linearizer.recurrence(vn)?;
        let first = self.linearizer.expr(recurrence.first, sign);
        let (now, first) = (
            self.payload(LinearExpr::of(param), vn)?,
            self.payload(first, vn)?,
        );
        let gain = now.minus(&first)?.scaled(direction)?;
        let worst = recurrence
            .steps
            .map_or(0, |steps| steps.worst_for(direction) * direction);
        Some((gain, worst.min(0)))
    }

    /// Shows that the goal held when `block` was last entered. For a loop's header, it shows that of each entry.
    pub(super) fn on_entry(
        &mut self,
        goal: &LinearExpr,
        block: Block,
        context: GoalContext,
        depth: Depth,
    ) -> bool {
        let points = &self.linearizer.essa.points;
        let (edges, start) = (points.in_edges(block), points.scope(block).start);
        if edges.len() > MAX_IN_EDGES {
            self.hit(Limit::InEdges);
            return false;
        }
        self.charge(Work::Goal, 1);
        let Some(goal) = self.lengths_on_entry(goal, start) else {
            return false;
        };
        if edges.is_empty() || !self.may_assume(&goal, block, context) {
            return false;
        }
        if !points.is_header(block) {
            let learnt = self.learnt_since(block, context);
            if !learnt.is_empty() {
                return self
                    .attempt(|this| this.on_last_entry(&goal, block, &learnt, context, depth));
            }
        }
        // A case holds on this trip only, so it is dropped.
        let site = Site {
            point: start,
            block,
        };
        let mut context = GoalContext {
            site,
            cases: None,
            ..context
        };
        let id = self
            .cache
            .memo
            .intern(&goal, Occasion::OnEntry(block, context));
        if let Some(proved) = self.recall(id, depth) {
            return proved;
        }
        self.expand(id, depth, |this| {
            trace!(
                "{}on entry to {block}: {} >= 0",
                this.indent(),
                this.names().expr(&goal)
            );
            if points.is_header(block)
                && let Some(hypothesis) = this.constraints.add(Some(goal.clone()), [])
            {
                context.hypotheses = Some(this.assume(context.hypotheses, Some(block), hypothesis));
            }
            this.record(|| Step::Invariant(goal.clone(), block));
            edges.iter().enumerate().all(|(index, edge)| {
                let context = GoalContext {
                    site: edge.site(),
                    ..context
                };
                this.linearizer.essa.dead.has_edge(*edge)
                    || (this.along(&goal, block, index))
                        .is_some_and(|goal| this.prove(goal, context, depth))
            })
        })
    }

    /// Whether one more induction over `block` is worth opening. One on the same terms as an open
    /// hypothesis would go round the loop again, with a constant that differs by a step.
    fn may_assume(&mut self, goal: &LinearExpr, block: Block, context: GoalContext) -> bool {
        let mut open = 0;
        for premise in self.cache.premises.list(context.hypotheses) {
            if premise.header == Some(block) {
                if self.constraints[premise.constraint]
                    .fact
                    .has_same_parts(goal)
                {
                    return false;
                }
                open += 1;
            }
        }
        if open >= MAX_HYPOTHESES {
            self.hit(Limit::Hypotheses);
        }
        open < MAX_HYPOTHESES
    }

    /// Replaces each growing length that is loaded after `start` by its value at `start`. That can only
    /// lower the goal, if the length's coefficient is positive; otherwise there is no answer.
    fn lengths_on_entry(&mut self, goal: &LinearExpr, start: Point) -> Option<LinearExpr> {
        let (essa, mut lowered) = (self.linearizer.essa, goal.clone());
        for (term, coefficient) in goal.parts() {
            let data = &self.linearizer.terms()[term];
            if let Some(place) = data.place
                && data.age.point > start
            {
                let address = essa.loads.places[place].address;
                if coefficient < 0 || essa.numbering[address].scope.start >= start {
                    return None;
                }
                let earlier = self.linearizer.length(place, start);
                lowered = lowered.substitute(term, &LinearExpr::of(earlier))?;
            }
        }
        Some(lowered)
    }

    /// What `expr` will be on entry to `block`, in terms of the values on its in-edge number `index`. All of
    /// the block's own terms are replaced at once. There is no answer if a term is defined below the
    /// block's start. It recurses as deep as terms nest.
    pub(super) fn along(
        &mut self,
        expr: &LinearExpr,
        block: Block,
        index: usize,
    ) -> Option<LinearExpr> {
        let start = self.linearizer.essa.points.scope(block).start;
        let terms = self.linearizer.terms();
        if expr.terms().any(|term| terms[term].age.point > start) {
            return None;
        }
        let mut sum = expr.filter(|term, _| terms[term].age.point < start);
        for (term, coefficient) in expr.parts() {
            if self.linearizer.terms()[term].age.point == start {
                self.charge(Work::Expression, 1);
                sum = sum.plus_times(&self.term_along(term, block, index)?, coefficient)?;
            }
        }
        Some(sum)
    }

    /// The same for one term that changes on entry to the block.
    fn term_along(&mut self, term: Term, block: Block, index: usize) -> Option<LinearExpr> {
        let essa = self.linearizer.essa;
        let edge = essa.points.in_edges(block)[index];
        let data = &self.linearizer.terms()[term];
        match data.kind {
            TermKind::Value(vn, sign) => {
                let Def::Param(_, args) = essa.numbering[vn].def else {
                    return None;
                };
                Some(
                    self.linearizer
                        .read(essa.numbering.args(args)[index], sign, edge.point),
                )
            }
            TermKind::Counter(_) if edge.is_back => LinearExpr::of(term).offset(1),
            TermKind::Counter(_) => Some(LinearExpr::number(0)),
            TermKind::Length(place, _) => {
                Some(LinearExpr::of(self.linearizer.length(place, edge.point)))
            }
            TermKind::Quotient(id) => {
                let is_wrap = data.is_wrap;
                let division = self.linearizer.terms().division(id).clone();
                let dividend = self.along(&division.dividend, block, index)?;
                self.linearizer
                    .quotient(&dividend, division.divisor, is_wrap)
            }
            TermKind::Product(a, b) => {
                let a = self.along(&LinearExpr::of(a), block, index)?;
                let b = self.along(&LinearExpr::of(b), block, index)?;
                self.linearizer.times(&a, &b)
            }
        }
    }
}
