//! Finds how far a loop's parameter moves in one trip.
//!
//! ```text
//! jump block1(v0)
//! block1(i):  j = select c, i + 1, i + 3
//!             brif d, block1(j), exit         ; starts at v0, with steps in 1..=3
//! ```
//!
//! A *step* is what one trip adds to the parameter, modulo 2^w. If every trip adds the same constant, that
//! is the parameter's *stride*. The linearizer relies on a stride, so there is one only if every way round
//! the loop was followed back to the parameter. Other steps only suggest invariants, which are then proved.
//!
//! The walk visits at most [`MAX_VISITS`] definitions.

use super::Linearizer;
use crate::analysis::policy::limits::{MAX_IN_EDGES, MAX_VISITS};
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::{Def, ValueNumber};
use crate::clif::points::Point;
use crate::domain::{Arithmetic, BinaryOp, Interval, Sign};
use cranelift_codegen::ir::Block;

/// A value with a wider range is not taken for a step. It tells the step of `i + n` from the parameter.
const MAX_STEP_SPREAD: i128 = 1 << 16;

/// A parameter that starts from one value.
pub(super) struct Recurrence {
    pub header: Block,
    pub first: ValueNumber,
    /// The steps of the ways round the loop that could be followed.
    pub steps: Option<Interval>,
    /// Whether every way could be.
    pub is_regular: bool,
}

impl Recurrence {
    pub fn stride(&self) -> Option<i128> {
        self.steps.filter(|_| self.is_regular)?.single()
    }
}

impl Linearizer<'_> {
    pub(super) fn recurrence(&mut self, param: ValueNumber) -> Option<Recurrence> {
        let essa = self.essa;
        let Def::Param(header, start) = essa.numbering[param].def else {
            return None;
        };
        let focus = self.cache.focus.as_ref();
        if focus.is_some_and(|focus| !focus.contains(&header)) {
            return None;
        }
        if !essa.points.is_header(header) || essa.points.in_edges(header).len() > MAX_IN_EDGES {
            return None;
        }
        let args = essa
            .points
            .in_edges(header)
            .iter()
            .zip(essa.numbering.args(start));
        let mut firsts = args
            .clone()
            .filter(|(edge, _)| !edge.is_back)
            .map(|(_, &arg)| arg);
        let first = firsts
            .next()
            .filter(|&first| firsts.all(|each| each == first))?;
        let mut found = Recurrence {
            header,
            first,
            steps: None,
            is_regular: true,
        };
        let mut visits = MAX_VISITS;
        for (edge, &arg) in args.filter(|(edge, _)| edge.is_back) {
            self.follow(
                param,
                (arg, edge.point),
                Interval::new(0, 0),
                &mut found,
                &mut visits,
            );
        }
        self.meter.charge(Work::Comparison, 1 + MAX_VISITS - visits);
        Some(found)
    }

    /// Another parameter of the loop that each trip moves as far, by an amount that is no constant; and 1 if
    /// it moves the same way, or else -1.
    pub(super) fn partner(
        &mut self,
        param: ValueNumber,
        header: Block,
    ) -> Option<(ValueNumber, i128)> {
        let essa = self.essa;
        let back = essa
            .points
            .in_edges(header)
            .iter()
            .take(MAX_IN_EDGES)
            .position(|edge| edge.is_back)?;
        let step = |param| match essa.numbering[essa.arg(param, back)?].def {
            Def::Binary(BinaryOp::ADD, a, step) | Def::Binary(BinaryOp::ADD, step, a)
                if a == param =>
            {
                Some((step, 1))
            }
            Def::Binary(BinaryOp::SUB, a, step) if a == param => Some((step, -1)),
            _ => None,
        };
        let (own, direction) =
            step(param).filter(|&(step, _)| essa.numbering.constant(step).is_none())?;
        essa.params(header).find_map(|other| {
            let (_, way) = step(other).filter(|&(step, _)| other != param && step == own)?;
            Some((other, way * direction))
        })
    }

    /// Records the steps of the trips that pass `vn + added` back to the parameter. A value that is defined
    /// below the parameter and above a back edge was computed in the same trip. Each such trip passes `point`,
    /// where a test of a tag may have ruled out the edge on which an iterator ended without a step.
    fn follow(
        &mut self,
        param: ValueNumber,
        (vn, point): (ValueNumber, Point),
        added: Interval,
        found: &mut Recurrence,
        visits: &mut usize,
    ) {
        let essa = self.essa;
        if vn == param {
            found.steps = Some(found.steps.map_or(added, |steps| steps.hull(added)));
            return;
        }
        if *visits == 0 || essa.numbering[vn].scope.start <= essa.numbering[param].scope.start {
            found.is_regular = false;
            return;
        }
        *visits -= 1;
        match essa.numbering[vn].def {
            Def::Param(block, start)
                if !essa.points.is_header(block)
                    && essa.points.in_edges(block).len() <= MAX_VISITS =>
            {
                let edges = essa.points.in_edges(block).iter().enumerate();
                for ((index, edge), &arg) in edges.zip(essa.numbering.args(start)) {
                    if !self.is_ruled_out(block, index, point) {
                        self.follow(param, (arg, edge.point), added, found, visits);
                    }
                }
            }
            Def::Select(..) if let Some(arm) = essa.picked_arm(vn, point) => {
                self.follow(param, (arm, point), added, found, visits);
            }
            Def::Select(_, a, b) => {
                self.follow(param, (a, point), added, found, visits);
                self.follow(param, (b, point), added, found, visits);
            }
            Def::Binary(BinaryOp::Wrapping(op @ (Arithmetic::Add | Arithmetic::Sub)), a, b) => {
                let turned = (op == Arithmetic::Add).then_some((b, a));
                let steps = [(a, b)]
                    .into_iter()
                    .chain(turned)
                    .filter(|&(_, step)| step != param);
                let smallest = steps
                    .map(|(rest, step)| (rest, self.ranges.of(essa, step).interval(Sign::Signed)))
                    .min_by_key(|(_, step)| step.high - step.low);
                match smallest.filter(|(_, step)| step.high - step.low <= MAX_STEP_SPREAD) {
                    Some((rest, step)) => {
                        self.follow(param, (rest, point), op.exact(added, step), found, visits)
                    }
                    None => found.is_regular = false,
                }
            }
            _ => found.is_regular = false,
        }
    }
}
