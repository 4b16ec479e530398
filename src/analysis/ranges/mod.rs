//! Sparse range analysis, on demand.
//!
//! ```text
//! jump block1(0)
//! block1(i):  brif (i < 100), block2, exit        ; i is in 0..=100
//! block2:     jump block1(i + 1)                  ; the pi of i is in 0..=99
//! ```
//!
//! Each value and each pi is a *node* of a data-flow graph, whose inputs are the nodes that its range is
//! computed from. A question builds and solves only the nodes on which its answer depends. It takes one
//! strongly connected *component* at a time, so an outer loop is done before an inner one that starts from it.
//!
//! | File | Job |
//! |---|---|
//! | `graph` | the nodes, and what each kind makes of its inputs |
//! | `build` | makes nodes from the eSSA table |
//! | `joins` | makes those of parameters, without the edges that cannot be taken |
//! | `solve` | finds components, and iterates each to a fixed point |
//!
//! It is sound because a component is left only when each node's range contains all that its operation can
//! make of its inputs' ranges. By induction on a run, every value then lies in its range.
//!
//! A node is solved once, and a component takes a bounded number of sweeps. A question adds a bounded number
//! of nodes of its own. So all questions together take linear time.

mod build;
mod graph;
mod joins;
mod solve;

use super::{BranchFree, Trust};
use crate::analysis::ssa::{Essa, ValueNumber};
use crate::clif::points::Point;
use crate::domain::Range;
use build::Builder;
use graph::{Graph, RangeNode};
use solve::RangeSolver;
use std::fmt;

/// How many levels of operands a question computes again with what is known at its point.
const QUESTION_DEPTH: u8 = 3;

/// Says that a value lies in a range at a point. With no range, it says that no run gets there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RangeClaim {
    pub vn: ValueNumber,
    pub point: Point,
    pub range: Option<Range>,
}

#[derive(Default)]
pub(crate) struct Ranges {
    trust: Trust,
    branch_free: BranchFree,
    graph: Graph,
    solver: RangeSolver,
    /// For an audit: the answers that came from helper nodes, which no table leads to.
    answers: Option<Vec<RangeClaim>>,
}

impl Ranges {
    pub fn reset(&mut self, trust: Trust, branch_free: BranchFree, keep_claims: bool) {
        self.trust = trust;
        self.branch_free = branch_free;
        self.graph.clear();
        self.solver.reset();
        self.answers = keep_claims.then(Vec::new);
    }

    /// The range of a value wherever it is defined.
    pub fn of(&mut self, essa: &Essa, vn: ValueNumber) -> Range {
        let node = self.builder(essa).definition(vn);
        self.solved(essa, node)
    }

    /// The range of the value's newest pi at the point.
    pub fn of_pi(&mut self, essa: &Essa, vn: ValueNumber, point: Point) -> Range {
        let node = self.builder(essa).newest(vn, point);
        self.solved(essa, node)
    }

    /// The range of a value at a point, where more may be known of its operands than at its
    /// definition: Cranelift hoists `i + 1` above the test of `i`.
    pub fn at(&mut self, essa: &Essa, vn: ValueNumber, point: Point) -> Range {
        if let Some(pattern) = essa.numbering.constant(vn) {
            return Range::constant(essa.numbering[vn].width, pattern);
        }
        let node = self.builder(essa).view(vn, point, QUESTION_DEPTH);
        let range = self.solved(essa, node);
        if let Some(answers) = self
            .answers
            .as_mut()
            .filter(|_| self.graph[node].is_helper())
        {
            let point = point.max(essa.numbering.available(vn));
            answers.push(RangeClaim {
                vn,
                point,
                range: self.graph[node].range,
            });
        }
        range
    }

    /// Whether a loop did not settle, and its values were taken for unknown.
    pub fn gave_up(&self) -> bool {
        self.solver.gave_up
    }

    /// All that has been derived.
    pub fn claims(&self, essa: &Essa) -> impl Iterator<Item = RangeClaim> {
        let defined = self
            .graph
            .definitions
            .iter()
            .map(|(vn, &node)| (vn, essa.numbering.available(vn), node));
        let refined = self
            .graph
            .pis
            .iter()
            .map(|(pi, &node)| (essa.pis[pi].vn, essa.pis.scope(pi).start, node));
        let solved = defined.chain(refined).filter_map(|(vn, point, node)| {
            let node = &self.graph[node.expand()?];
            node.is_derived().then_some(RangeClaim {
                vn,
                point,
                range: node.range,
            })
        });
        solved.chain(self.answers.iter().flatten().copied())
    }

    /// The ranges that have been derived, for the trace log.
    pub fn display<'a>(&'a self, essa: &'a Essa) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            writeln!(f, "ranges, {:?}:", self.trust)?;
            for RangeClaim { vn, point, range } in self.claims(essa) {
                write!(f, "  at {point}, {} ", essa.numbering.label(vn))?;
                match range {
                    Some(range) => writeln!(f, "{range}")?,
                    None => writeln!(f, "is never reached")?,
                }
            }
            Ok(())
        })
    }

    fn builder<'a>(&'a mut self, essa: &'a Essa) -> Builder<'a> {
        Builder::new(essa, &mut self.graph, self.trust, self.branch_free)
    }

    /// The node's range. Where no run gets, any answer would be true, and the full range is given.
    fn solved(&mut self, essa: &Essa, node: RangeNode) -> Range {
        if !self.graph[node].is_solved() {
            self.solver.solve(
                &mut Builder::new(essa, &mut self.graph, self.trust, self.branch_free),
                node,
            );
        }
        let node = &self.graph[node];
        debug_assert!(node.is_solved());
        node.range.unwrap_or_else(|| Range::full(node.width))
    }
}
