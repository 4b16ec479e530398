//! Bounds the trips of a loop that divides one of its parameters on each.
//!
//! ```text
//! block1(x):  brif (x >= 128), block1(x >> 7), exit       ; after t trips, x <= (2^64 - 1) / 128^t
//! ```
//!
//! That quotient is the parameter's *ceiling*. It holds on entry, and each back edge divides both sides. So
//! where `x` is known to be at least 1, the loop has made only as many trips as leave a ceiling that high. If
//! that is known on each back edge, it bounds the loop's counter everywhere: above, by 9.
//!
//! A ceiling is 0 after 64 trips at most, so a bound takes constant time.

use super::Linearizer;
use crate::analysis::policy::limits::MAX_IN_EDGES;
use crate::analysis::policy::work::Work;
use crate::analysis::ssa::{Def, ValueNumber};
use crate::domain::{BinaryOp, Sign};
use cranelift_codegen::ir::Block;

/// A parameter that each trip divides. It is read as unsigned.
#[derive(Clone, Copy)]
pub(crate) struct Shrinking {
    pub param: ValueNumber,
    /// Its ceiling on entry.
    greatest: u64,
    /// The least divisor of any back edge: 2 or more.
    divisor: u64,
    /// The least that it is on any back edge, before it is divided: 1 or more.
    least_to_go_on: u64,
}

impl Shrinking {
    /// Its ceilings after 0 trips, 1 trip and so on, up to the first that is 0.
    pub fn ceilings(self) -> impl Iterator<Item = u64> {
        let next = move |&ceiling: &u64| (ceiling > 0).then(|| ceiling / self.divisor);
        std::iter::successors(Some(self.greatest), next)
    }

    /// The most trips that the loop can have made, where the parameter is at least `least`.
    pub fn most_trips(self, least: u64) -> i128 {
        let high_enough = |least| self.ceilings().take_while(|&each| each >= least).count();
        let in_all = high_enough(self.least_to_go_on);
        if least == 0 {
            return in_all as i128;
        }
        in_all.min(high_enough(least).saturating_sub(1)) as i128
    }
}

impl Linearizer<'_> {
    /// The first parameter of the loop that bounds its trips so.
    pub(super) fn shrinking(&mut self, header: Block) -> Option<Shrinking> {
        let essa = self.essa;
        if essa.points.in_edges(header).len() > MAX_IN_EDGES {
            return None;
        }
        essa.params(header)
            .find_map(|param| self.as_shrinking(header, param))
    }

    fn as_shrinking(&mut self, header: Block, param: ValueNumber) -> Option<Shrinking> {
        let essa = self.essa;
        let (mut divisor, mut least_to_go_on) = (None, u64::MAX);
        for (index, edge) in essa.points.in_edges(header).iter().enumerate() {
            if !edge.is_back {
                continue;
            }
            let arg = essa.arg(param, index)?;
            let by = self.divisor(param, arg)?;
            self.meter.charge(Work::Query, 2);
            let [before, after] = [param, arg].map(|vn| {
                let range = self.ranges.at(essa, vn, edge.point);
                range.interval(Sign::Unsigned).low as u64
            });
            divisor = Some(divisor.map_or(by, |least: u64| least.min(by)));
            least_to_go_on = least_to_go_on.min(before.max(after.saturating_mul(by)));
        }
        let divisor = divisor.filter(|_| least_to_go_on > 0)?;
        Some(Shrinking {
            param,
            greatest: self.ranges.of(essa, param).interval(Sign::Unsigned).high as u64,
            divisor,
            least_to_go_on,
        })
    }

    /// The `d >= 2` for which `quotient` is `floor(dividend / d)`, both read as unsigned.
    fn divisor(&mut self, dividend: ValueNumber, quotient: ValueNumber) -> Option<u64> {
        let (essa, width) = (self.essa, self.essa.numbering[dividend].width);
        let Def::Binary(op, a, b) = essa.numbering[quotient].def else {
            return None;
        };
        let pattern = essa.numbering.constant(b).filter(|_| a == dividend)?;
        let (sign, divisor) = match op {
            BinaryOp::Shr(sign) => (sign, 1 << (pattern % u64::from(width.bits()))),
            BinaryOp::Div(sign) => (sign, u64::try_from(width.read(pattern, sign)).ok()?),
            _ => return None,
        };
        let defined = essa.numbering[quotient].scope.start;
        let is_unsigned =
            sign == Sign::Unsigned || self.ranges.at(essa, dividend, defined).is_nonnegative();
        (is_unsigned && divisor >= 2).then_some(divisor)
    }
}
