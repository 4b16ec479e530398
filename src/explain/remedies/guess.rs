//! Guesses guards and bounds from the values that bear on a check. A wrong guess only costs a trial.

use super::guard::{Comparand, Guard, OpenBound};
use super::names::Names;
use crate::analysis::ssa::{Atom, Def, Test, ValueNumber};
use crate::analysis::{Analysis, Asker, Trust};
use crate::clif::points::Point;
use crate::clif::values::{home, is_defined_before};
use crate::domain::{BinaryOp, Interval, Order, Sign, UnaryOp};
use crate::passes::checks::Check;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Value, ValueDef, condcodes::IntCC};

/// How many value numbers are visited from each side of a check, and how many candidates of each
/// kind are kept.
const MAX_VISITED: usize = 24;
const MAX_CANDIDATES: usize = 6;

/// A value of the input that is defined before the check, and bears on it.
#[derive(Clone, Copy)]
struct Influence {
    value: Value,
    vn: ValueNumber,
    defined: Point,
    is_in_loop: bool,
    /// Whether the check's operand is computed from it.
    is_direct: bool,
}

pub(super) struct Guesser<'a> {
    pub ctx: &'a Context,
    pub analysis: &'a mut Analysis,
    pub check: &'a Check,
    pub names: &'a Names,
    /// The function before the mid-end.
    pub input: &'a Function,
}

impl Guesser<'_> {
    pub fn candidates(&mut self) -> Option<(Vec<Guard>, Vec<OpenBound>)> {
        let atom = self.missing()?;
        let (sign, low, high, ends) = match (atom, self.analysis.ssa().arithmetic(atom)) {
            (Atom::Compare(cc, a, b), _) => {
                let order = Order::of(cc);
                let sign = order.map_or(Sign::Unsigned, |order| order.sign);
                let (low, high) = match order {
                    Some(order) if order.ascends => (a, b),
                    _ => (b, a),
                };
                let ends = (self.interval(low, sign).high, self.interval(high, sign).low);
                (sign, low, high, ends)
            }
            (Atom::Fits(sign, _), Some((_, a, b))) => {
                let limits = self.analysis.numbering()[a].width.limits(sign);
                // A difference fits if what is taken away is the less.
                (sign, b, a, (0, limits.high))
            }
            _ => return None,
        };
        let (below, above) = (self.sources(low), self.sources(high));
        let mut guards = Vec::new();
        if let Atom::Compare(IntCC::NotEqual, _, zero) = atom
            && self.analysis.numbering().constant(zero) == Some(0)
        {
            guards.extend(
                above
                    .iter()
                    .take(MAX_CANDIDATES)
                    .map(|source| Guard::nonzero(source.value)),
            );
        }
        guards.extend(self.guards(sign, &below, &above));
        Some((guards, self.bounds(sign, [&below, &above], ends)))
    }

    /// The first part of the check's condition that ranges do not show.
    fn missing(&mut self) -> Option<Atom> {
        let mut atoms = Vec::new();
        let numbering = self.analysis.numbering();
        let test = match self.check.question?.test(self.analysis) {
            Test::Either(first, _) => numbering.test(first),
            test => test,
        };
        numbering.implied(test, |atom| atoms.push(atom));
        atoms.into_iter().find(|&atom| !self.is_known(atom))
    }

    fn is_known(&mut self, atom: Atom) -> bool {
        let site = self.check.site;
        self.analysis
            .atom_by_ranges(atom, site.point, Trust::Executed)
            == Some(true)
            || (self.analysis.atom_by_relations(atom, site, Asker::Check)).is_ok()
    }

    fn interval(&mut self, vn: ValueNumber, sign: Sign) -> Interval {
        let range = self
            .analysis
            .range(vn, self.check.site.point, Trust::Executed);
        range.interval(sign)
    }

    fn unextended(&self, vn: ValueNumber) -> ValueNumber {
        match self.analysis.numbering()[vn].def {
            Def::Unary(UnaryOp::Extend(_), narrow) => narrow,
            _ => vn,
        }
    }

    /// What the value number is made from or was compared with, and so on, nearest first.
    fn sources(&self, start: ValueNumber) -> Vec<Influence> {
        let essa = self.analysis.ssa();
        let mut visited = vec![(start, true)];
        for index in 0..MAX_VISITED {
            let Some(&(vn, is_direct)) = visited.get(index) else {
                break;
            };
            let def = essa.numbering[vn].def;
            let mut next = Vec::from_iter(def.operands().map(|operand| (operand, is_direct)));
            let mut points = vec![(vn, self.check.site.point)];
            if let Def::Param(block, start) = def {
                let in_edges = essa.points.in_edges(block).iter().take(MAX_VISITED);
                for (in_edge, &arg) in in_edges.zip(essa.numbering.args(start)) {
                    next.push((arg, false));
                    points.push((arg, in_edge.point));
                }
            }
            for (vn, point) in points {
                for pi in essa.refinements(vn, point) {
                    if let Atom::Compare(_, a, b) = essa.conditions[pi.condition].atom {
                        next.extend([(a, false), (b, false)]);
                    }
                }
            }
            for (vn, is_direct) in next {
                if visited.len() < MAX_VISITED && visited.iter().all(|&(seen, _)| seen != vn) {
                    visited.push((vn, is_direct));
                }
            }
        }
        let sources = visited
            .into_iter()
            .filter_map(|(vn, is_direct)| self.source(vn, is_direct));
        let mut sources = Vec::from_iter(sources);
        sources.dedup_by_key(|source| source.value);
        sources
    }

    fn source(&self, vn: ValueNumber, is_direct: bool) -> Option<Influence> {
        let (essa, func) = (self.analysis.ssa(), &self.ctx.func);
        let value = essa.numbering[vn].value.expand()?;
        let (vn, definition) = (essa.numbering.of(value)?, func.dfg.value_def(value));
        let (defined, block) = match definition {
            ValueDef::Result(inst, _) => (essa.points.before(inst), func.layout.inst_block(inst)?),
            ValueDef::Param(block, _) => (essa.points.scope(block).start, block),
            _ => return None,
        };
        // The mid-end may have lifted the value out of another arm, where a guard would not help.
        let home = home(self.input, self.names.before_early_stage(value)?)?;
        let is_usable = essa.points.scope(home).contains(self.check.site.point)
            && essa.numbering.constant(vn).is_none()
            && is_defined_before(self.ctx, value, self.check.inst);
        is_usable.then_some(Influence {
            value,
            vn,
            defined,
            is_in_loop: essa.points.seems_in_loop(block),
            is_direct,
        })
    }

    /// Orders between the two sides, first those that can be tested outside a loop. Of these, the
    /// nearest to the check say least.
    fn guards(&mut self, sign: Sign, below: &[Influence], above: &[Influence]) -> Vec<Guard> {
        let mut pairs = Vec::new();
        for (low_rank, &low) in below.iter().enumerate() {
            let ranked = above.iter().zip(low_rank..);
            pairs.extend(ranked.map(|(&high, rank)| (low, high, rank)));
        }
        // A test of the check's own operands is only the check in other words.
        pairs.retain(|(low, high, _)| {
            !(low.is_direct && high.is_direct)
                && self.unextended(low.vn) != self.unextended(high.vn)
        });
        pairs.sort_by_key(|&(low, high, rank)| (low.is_in_loop || high.is_in_loop, rank));

        let mut guards = Vec::new();
        for (low, high, _) in pairs.into_iter().take(MAX_CANDIDATES) {
            // A negative end of a signed loop is harmless, but would make an unsigned hint false.
            let mut signs = vec![self.tested_sign(low.vn).unwrap_or(sign), sign];
            signs.dedup();
            for (gap, &sign) in [0, 1]
                .into_iter()
                .flat_map(|gap| signs.iter().map(move |sign| (gap, sign)))
            {
                let guard = Guard {
                    order: Order {
                        sign,
                        ascends: true,
                        gap,
                    },
                    value: low.value,
                    other: Comparand::Value(high.value),
                    last: if low.defined > high.defined {
                        low.value
                    } else {
                        high.value
                    },
                };
                // A guard that no run to the check can pass would remove it, and be of no use.
                let numbering = self.analysis.numbering();
                let is_hopeless = if numbering[low.vn].width == numbering[high.vn].width {
                    self.is_known(!Atom::Compare(guard.cc(), low.vn, high.vn))
                } else {
                    self.interval(low.vn, sign).low + gap > self.interval(high.vn, sign).high
                };
                if !is_hopeless {
                    guards.push(guard);
                }
            }
        }
        guards
    }

    /// The signedness in which the value number was last put in order with another.
    fn tested_sign(&self, vn: ValueNumber) -> Option<Sign> {
        let essa = self.analysis.ssa();
        let mut pis = essa
            .refinements(vn, self.check.site.point)
            .take(MAX_VISITED);
        pis.find_map(|pi| match essa.conditions[pi.condition].atom {
            Atom::Compare(cc, ..) => Some(Order::of(cc)?.sign),
            _ => None,
        })
    }

    /// Bounds on the values that come from outside, masked or not: from above on the low side of
    /// the check, and from below on the high side. The ends are the most that the low side may be,
    /// and the least of the high.
    fn bounds(
        &mut self,
        sign: Sign,
        sides: [&[Influence]; 2],
        (most, least): (i128, i128),
    ) -> Vec<OpenBound> {
        let [below, above] = sides;
        let ways = [
            (below, sign, true),
            (above, sign, false),
            (above, sign, true),
            (below, sign, false),
            (below, sign.other(), true),
        ];
        let mut bounds = Vec::new();
        for (sources, sign, ascends) in ways {
            for &Influence { value, vn, .. } in sources {
                let def = self.analysis.numbering()[self.unextended(vn)].def;
                let is_new = |bound: &OpenBound| {
                    (bound.value, bound.order.sign, bound.order.ascends) != (value, sign, ascends)
                };
                if matches!(
                    def,
                    Def::Opaque | Def::Load(_) | Def::Binary(BinaryOp::And, ..)
                ) && bounds.iter().all(is_new)
                {
                    bounds.push(OpenBound {
                        order: Order {
                            sign,
                            ascends,
                            gap: 0,
                        },
                        value,
                        possible: self.interval(vn, sign),
                        guess: if ascends { least } else { most },
                    });
                }
            }
        }
        bounds.truncate(MAX_CANDIDATES);
        bounds
    }
}
