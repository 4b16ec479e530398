//! Replaces each division by a few plain truths about it, which Z3 handles at any width.
//!
//! The real quotient and remainder satisfy them, so every model of the claim remains one: if the
//! new claim has none, the old one has none.

use crate::{
    Comparison::*,
    formula::{Formula, Input, Node, NodeId, Primitive},
};

/// Unsigned, and extended to 64 bits.
#[derive(Clone, Copy)]
struct Division {
    dividend: NodeId,
    divisor: NodeId,
    quotient: NodeId,
    remainder: NodeId,
}

/// The nodes of `f` keep their ids.
pub(super) fn abstracted(f: &Formula, claim: NodeId) -> (Formula, NodeId) {
    let unknown = |f: &mut Formula, bits| {
        f.add(
            Node::Input(Input::Variable(usize::MAX - f.nodes.len())),
            bits,
        )
    };
    rewrite(f, claim, |f, a, _| {
        [unknown(f, f.bits(a)), unknown(f, f.bits(a))]
    })
}

/// `divide` gives the nodes that stand for an unsigned quotient and remainder.
fn rewrite(
    original: &Formula,
    claim: NodeId,
    divide: impl Fn(&mut Formula, NodeId, NodeId) -> [NodeId; 2],
) -> (Formula, NodeId) {
    use Primitive::{SDiv, SRem, UDiv, URem};
    let mut formula = original.clone();
    let f = &mut formula;
    let (mut parts, mut earlier) = (vec![claim], Vec::new());
    for id in original.cone(claim) {
        let Node::Apply(primitive @ (UDiv | URem | SDiv | SRem), a, b) = f.nodes[id.0].0 else {
            continue;
        };
        f.forget(id);
        // A signed division is the unsigned one of the magnitudes, with a sign put back.
        let zero = f.like(a, 0);
        let is_negative = if matches!(primitive, SDiv | SRem) {
            SignedLessThan
        } else {
            UnsignedLessThan
        };
        let [a_sign, b_sign] = [a, b].map(|x| f.compare(is_negative, x, zero));
        let (a, b) = (negated_if(f, a_sign, a), negated_if(f, b_sign, b));
        let [quotient, remainder] = divide(f, a, b);
        let (sign, magnitude) = match primitive {
            UDiv | SDiv => (f.apply(Primitive::Xor, a_sign, b_sign), quotient),
            _ => (a_sign, remainder),
        };
        let result = negated_if(f, sign, magnitude);
        parts.push(f.compare(Equal, id, result));

        let [dividend, divisor, quotient, remainder] =
            [a, b, quotient, remainder].map(|x| f.add(Node::ZeroExtend(x), 64));
        let division = Division {
            dividend,
            divisor,
            quotient,
            remainder,
        };
        parts.push(division.truths(f, &earlier));
        earlier.push(division);
    }
    let claim = f.all(&parts);
    (formula, claim)
}

fn negated_if(f: &mut Formula, test: NodeId, x: NodeId) -> NodeId {
    let negated = f.negate(x);
    f.choose(test, negated, x)
}

fn implies(f: &mut Formula, premises: &[NodeId], conclusions: &[NodeId]) -> NodeId {
    let premise = f.all(premises);
    let ways = [f.not(premise), f.all(conclusions)];
    f.any(&ways)
}

impl Division {
    fn truths(self, f: &mut Formula, others: &[Division]) -> NodeId {
        let Self {
            dividend: a,
            divisor: b,
            quotient: q,
            remainder: r,
        } = self;
        let (zero, one, excess) = (f.like(a, 0), f.like(a, 1), f.apply(Primitive::Sub, a, b));
        let mut cases = vec![
            (
                vec![],
                [(UnsignedLessThanOrEqual, q, a), (UnsignedLessThan, r, b)],
            ),
            (
                vec![(UnsignedLessThan, a, b)],
                [(Equal, q, zero), (Equal, r, a)],
            ),
            (
                vec![
                    (UnsignedLessThanOrEqual, b, a),
                    (UnsignedLessThan, excess, b),
                ],
                [(Equal, q, one), (Equal, r, excess)],
            ),
        ];
        // The same numbers give the same results, whatever the width.
        cases.extend(others.iter().map(|other| {
            let same = vec![(Equal, a, other.dividend), (Equal, b, other.divisor)];
            (
                same,
                [(Equal, q, other.quotient), (Equal, r, other.remainder)],
            )
        }));
        let truths = cases.into_iter().map(|(premises, conclusions)| {
            let premises = premises.into_iter().chain([(NotEqual, b, zero)]);
            let premises: Vec<_> = premises.map(|(cc, x, y)| f.compare(cc, x, y)).collect();
            let conclusions = conclusions.map(|(cc, x, y)| f.compare(cc, x, y));
            implies(f, &premises, &conclusions)
        });
        let truths: Vec<_> = truths.collect();
        f.all(&truths)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Primitive::{SDiv, SRem, UDiv, URem};

    #[test]
    fn real_divisions_satisfy_the_truths_on_all_8_bit_inputs() {
        let f = &mut Formula::default();
        let narrow = [0, 1].map(|name| f.add(Node::Input(Input::Variable(name)), 8));
        let operands = [
            narrow,
            narrow.map(|x| f.add(Node::ZeroExtend(x), 16)),
            narrow.map(|x| f.add(Node::SignExtend(x), 64)),
        ];
        let divisions = operands
            .map(|[a, b]| [UDiv, URem, SDiv, SRem].map(|primitive| f.apply(primitive, a, b)));
        let mentions: Vec<_> = divisions
            .as_flattened()
            .iter()
            .map(|&id| f.compare(Equal, id, id))
            .collect();
        let claim = f.all(&mentions);
        let (rewritten, claim) = rewrite(f, claim, |f, a, b| {
            [f.apply(UDiv, a, b), f.apply(URem, a, b)]
        });

        let [before, after] =
            [&*f, &rewritten].map(|f| (0..f.nodes.len()).map(NodeId).collect::<Vec<_>>());
        let mut values = vec![0; after.len()];
        for both in 0..1 << 16 {
            (values[narrow[0].0], values[narrow[1].0]) = (both >> 8, both & 0xff);
            f.evaluate(&before, &mut values);
            rewritten.evaluate(&after, &mut values);
            assert_eq!(values[claim.0], 1, "{both:#06x}");
        }
    }
}
