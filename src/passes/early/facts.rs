//! Decides a condition from the bounds of its operands, or from one condition that dominates it.
//!
//! Each condition is read as a *distance*, `low + gap <= high` in true integers:
//!
//! ```text
//! trapnz (x >u len - 8)      ; passed, so x + 8 <= len
//! trapnz (x >u len2 - 4)     ; needs x + 4 <= len2
//! ```
//!
//! A distance implies another between the same two bases with no larger a gap. `len2` may be a later
//! load of a length that only grows: both loads dominate the check, so the one walked later ran later.
//! Only the newest few facts on a value are looked at, so a question takes constant time.

use super::values::{Affine, Taint, ValueInfo};
use crate::analysis::certificate::Reason;
use crate::clif::values::definition;
use crate::domain::{Order, Sign, Width};
use cranelift_codegen::entity::{
    PrimaryMap, SecondaryMap, entity_impl, packed_option::PackedOption,
};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};

/// An index is seldom tested against more than a few lengths, and a weaker test adds no fact.
const MAX_SCANNED: usize = 8;
/// Front ends extend a comparison and compare that with zero, perhaps twice over.
const MAX_WRAPPERS: usize = 4;

type Values = SecondaryMap<Value, ValueInfo>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FactId(u32);
entity_impl!(FactId, "fact");

/// `low + gap <= high`. A side that is `None` is 0.
#[derive(Clone, Copy)]
pub(super) struct Distance {
    sign: Sign,
    low: Option<Value>,
    high: Option<Value>,
    gap: i128,
    /// Whether the bounds of the two sides show it.
    is_evident: bool,
    pub taint: Taint,
}

impl Distance {
    /// What it says that `condition` is not zero, or with `truth` false that it is.
    pub fn of(
        func: &Function,
        values: &Values,
        mut condition: Value,
        mut truth: bool,
    ) -> Option<Self> {
        for _ in 0..MAX_WRAPPERS {
            match definition(func, condition) {
                Some((
                    _,
                    InstructionData::Unary {
                        opcode: Opcode::Uextend,
                        arg,
                    },
                )) => condition = arg,
                Some((
                    _,
                    InstructionData::IntCompare {
                        cond, args: [a, b], ..
                    },
                )) => {
                    if let Some(order) = Order::of(if truth { cond } else { cond.complement() }) {
                        return Self::of_order(func, values, order, [a, b]);
                    }
                    if values[b].affine.constant() != Some(0)
                        || values[b].taint.has(Taint::CONDITIONAL)
                    {
                        break;
                    }
                    condition = a;
                    truth ^= cond == IntCC::Equal;
                }
                _ => break,
            }
        }
        let width = Width::of(func.dfg.value_type(condition))?;
        let own = values[condition].affine.at_width(width);
        let (zero, taint) = (Affine::within(condition, 0, 0), values[condition].taint);
        Some(if truth {
            Self::unsigned(zero, 1, own, taint)
        } else {
            Self::unsigned(own, 0, zero, taint)
        })
    }

    fn of_order(
        func: &Function,
        values: &Values,
        order: Order,
        [a, b]: [Value; 2],
    ) -> Option<Self> {
        let width = Width::of(func.dfg.value_type(a))?;
        let sides = if order.ascends { [a, b] } else { [b, a] };
        let [low, high] = sides.map(|side| values[side].affine.at_width(width));
        let taint = values[a].taint | values[b].taint;
        if order.sign == Sign::Unsigned || low.max.max(high.max) < width.sign_bit() {
            return Some(Self::unsigned(low, order.gap, high, taint));
        }
        let [(low, below), (high, above)] =
            sides.map(|side| match values[side].affine.constant() {
                Some(pattern) => (None, i128::from(width.to_signed(pattern))),
                None => (Some(side), 0),
            });
        Some(Self {
            sign: Sign::Signed,
            low,
            high,
            gap: order.gap + below - above,
            is_evident: false,
            taint,
        })
    }

    fn unsigned(low: Affine, gap: i128, high: Affine, taint: Taint) -> Self {
        let [(low_base, below), (high_base, above)] =
            [low, high].map(|side| match side.constant() {
                Some(number) => (None, i128::from(number)),
                None => (Some(side.base), i128::from(side.offset)),
            });
        Self {
            sign: Sign::Unsigned,
            low: low_base,
            high: high_base,
            gap: gap + below - above,
            is_evident: i128::from(low.max) + gap <= i128::from(high.min)
                || (low_base == high_base && below + gap <= above),
            taint,
        }
    }

    pub fn is_evident(self) -> bool {
        self.is_evident
    }

    /// Whether it compares with a constant, and so is a matter of ranges.
    pub fn is_bound(self) -> bool {
        self.low.is_none() || self.high.is_none()
    }

    pub fn is_between_constants(self) -> bool {
        self.low.is_none() && self.high.is_none()
    }

    /// The value under which facts of this shape are filed.
    fn subject(self, values: &Values) -> Option<Value> {
        let high = self
            .high
            .map(|high| values[high].place.expand().unwrap_or(high));
        self.low.or(high)
    }

    /// A distance that implies this one, if the low side is `x + c`: wrapping only makes that smaller.
    fn unwrapped(self, func: &Function, values: &Values) -> Option<Self> {
        let (_, data) = definition(func, self.low.filter(|_| self.sign == Sign::Unsigned)?)?;
        let InstructionData::Binary {
            opcode: Opcode::Iadd,
            args: [x, added],
        } = data
        else {
            return None;
        };
        let (x, added) = (values[x].affine, values[added].affine.constant()?);
        Some(Self {
            low: Some(x.base),
            gap: self.gap + i128::from(x.offset) + i128::from(added),
            ..self
        })
    }
}

struct DistanceFact {
    distance: Distance,
    /// The check or branch that shows it, and the truth of its condition.
    source: (Inst, bool),
    /// It holds until the walk leaves this block's subtree.
    block: Block,
    older: PackedOption<FactId>,
}

#[derive(Default)]
pub(super) struct Facts {
    all: PrimaryMap<FactId, DistanceFact>,
    /// The blocks that dominate the one being walked, itself included.
    pub is_open: SecondaryMap<Block, bool>,
}

impl Facts {
    pub fn reset(&mut self, func: &Function) {
        self.all.clear();
        self.is_open.clear();
        self.is_open.resize(func.dfg.num_blocks());
    }

    pub fn add(
        &mut self,
        values: &mut Values,
        distance: Distance,
        source: (Inst, bool),
        block: Block,
    ) {
        if let Some(subject) = distance.subject(values) {
            let older = self.newest(values, subject).into();
            let fact = DistanceFact {
                distance,
                source,
                block,
                older,
            };
            values[subject].newest_fact = self.all.push(fact).into();
        }
    }

    /// The newest fact on `subject` that holds here. Each that no longer does is passed only once.
    fn newest(&self, values: &mut Values, subject: Value) -> Option<FactId> {
        let newest = &mut values[subject].newest_fact;
        while let Some(id) = newest
            .expand()
            .filter(|&id| !self.is_open[self.all[id].block])
        {
            *newest = self.all[id].older;
        }
        newest.expand()
    }

    /// The earlier condition that implies `wanted`.
    pub fn implying(
        &self,
        func: &Function,
        values: &mut Values,
        wanted: Distance,
    ) -> Option<Reason> {
        self.find(values, wanted)
            .or_else(|| self.find(values, wanted.unwrapped(func, values)?))
    }

    fn find(&self, values: &mut Values, wanted: Distance) -> Option<Reason> {
        let newest = self.newest(values, wanted.subject(values)?);
        let chain = std::iter::successors(newest, |&id| self.all[id].older.expand());
        chain.take(MAX_SCANNED).find_map(|id| {
            let DistanceFact {
                distance: known,
                source: (inst, truth),
                ..
            } = self.all[id];
            if (known.sign, known.low) != (wanted.sign, wanted.low) || known.gap < wanted.gap {
                return None;
            }
            let mut growth = None;
            if known.high != wanted.high {
                let (early, late) = known.high.zip(wanted.high)?;
                let has_grown = wanted.sign == Sign::Unsigned
                    && values[early].place.is_some()
                    && values[early].place == values[late].place
                    && values[early].loaded < values[late].loaded;
                growth = Some(has_grown.then_some([early, late])?);
            }
            Some(Reason::Earlier {
                inst,
                truth,
                growth,
                is_bound: wanted.is_bound(),
            })
        })
    }
}
