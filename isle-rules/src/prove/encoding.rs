//! Two ways to put a formula to Z3: as bit vectors, and as integers.
//!
//! The first is exact. The second suits products and quotients, and leaves open what integers
//! cannot say, such as `x & y`. So it has every model of the formula, and may have more.

use crate::formula::{Formula, Node, NodeId, Primitive, TRUTH, mask};
use z3::ast::{Ast, BV, Bool, Int};

/// A sort of Z3 that can stand for a node. A truth is 0 or 1.
pub(super) trait Encoding: Ast + Clone {
    fn solver() -> z3::Solver;
    fn literal(value: u64, bits: u32) -> Self;
    /// Any value of so many bits.
    fn unknown(bits: u32, solver: &z3::Solver) -> Self;
    /// `None` if the sort cannot say it.
    fn apply(primitive: Primitive, a: &Self, b: &Self, bits: u32) -> Option<Self>;
    fn zero_extend(&self, from: u32, to: u32) -> Self;
    /// To a greater width.
    fn sign_extend(&self, from: u32, to: u32) -> Self;
    fn is(&self, value: u64) -> Bool;
    fn value(&self) -> Option<u64>;
}

/// Z3's term for each node that some roots need.
pub(super) struct Terms<E>(pub Vec<Option<E>>);

impl<E: Encoding> Terms<E> {
    /// With a `case`, asserts that its node has its value, and puts the value in the node's place.
    pub fn new(
        solver: &z3::Solver,
        f: &Formula,
        roots: &[NodeId],
        case: Option<(NodeId, u64)>,
    ) -> Self {
        let mut terms = Self(vec![None; f.nodes.len()]);
        for id in roots.iter().flat_map(|&root| f.cone(root)) {
            let (node, bits) = f.nodes[id.0];
            let mut term = match node {
                _ if terms.0[id.0].is_some() => continue,
                Node::Literal(value) => E::literal(value, bits),
                Node::Input(_) => E::unknown(bits, solver),
                Node::Apply(primitive, a, b) => {
                    let exact = E::apply(primitive, terms.get(a), terms.get(b), f.bits(a));
                    exact.unwrap_or_else(|| E::unknown(bits, solver))
                }
                Node::If(test, a, b) => terms.get(test).is(1).ite(terms.get(a), terms.get(b)),
                Node::SignExtend(a) if bits > f.bits(a) => {
                    terms.get(a).sign_extend(f.bits(a), bits)
                }
                Node::ZeroExtend(a) | Node::SignExtend(a) => {
                    terms.get(a).zero_extend(f.bits(a), bits)
                }
            };
            if let Some((_, value)) = case.filter(|&(node, _)| node == id) {
                solver.assert(term.is(value));
                term = E::literal(value, bits);
            }
            terms.0[id.0] = Some(term);
        }
        terms
    }

    pub fn get(&self, id: NodeId) -> &E {
        self.0[id.0].as_ref().expect("operands come first")
    }
}

fn truth<E: Encoding>(test: Bool) -> E {
    test.ite(&E::literal(1, TRUTH), &E::literal(0, TRUTH))
}

impl Encoding for BV {
    fn solver() -> z3::Solver {
        z3::Solver::new_for_logic("QF_BV").expect("Z3 knows this logic")
    }

    fn literal(value: u64, bits: u32) -> Self {
        BV::from_u64(value, bits)
    }

    fn unknown(bits: u32, _: &z3::Solver) -> Self {
        BV::fresh_const("n", bits)
    }

    fn apply(primitive: Primitive, a: &Self, b: &Self, bits: u32) -> Option<Self> {
        let high_product = |a: BV, b: BV| a.bvmul(b).extract(2 * bits - 1, bits);
        Some(match primitive {
            Primitive::Add => a.bvadd(b),
            Primitive::Sub => a.bvsub(b),
            Primitive::Mul => a.bvmul(b),
            Primitive::UMulHigh => high_product(a.zero_ext(bits), b.zero_ext(bits)),
            Primitive::SMulHigh => high_product(a.sign_ext(bits), b.sign_ext(bits)),
            Primitive::UDiv => a.bvudiv(b),
            Primitive::URem => a.bvurem(b),
            Primitive::SDiv => a.bvsdiv(b),
            Primitive::SRem => a.bvsrem(b),
            Primitive::And => a.bvand(b),
            Primitive::Or => a.bvor(b),
            Primitive::Xor => a.bvxor(b),
            Primitive::Shl => a.bvshl(b),
            Primitive::LShr => a.bvlshr(b),
            Primitive::AShr => a.bvashr(b),
            Primitive::Eq => truth(a.eq(b)),
            Primitive::ULt => truth(a.bvult(b)),
            Primitive::SLt => truth(a.bvslt(b)),
        })
    }

    fn zero_extend(&self, from: u32, to: u32) -> Self {
        if to > from {
            self.zero_ext(to - from)
        } else {
            self.extract(to - 1, 0)
        }
    }

    fn sign_extend(&self, from: u32, to: u32) -> Self {
        self.sign_ext(to - from)
    }

    fn is(&self, value: u64) -> Bool {
        self.eq(BV::from_u64(value, self.get_size()))
    }

    fn value(&self) -> Option<u64> {
        self.as_u64()
    }
}

fn power_of_two(exponent: u32) -> Int {
    (1u128 << exponent)
        .to_string()
        .parse()
        .expect("this is a numeral")
}

fn is_negative(x: &Int, bits: u32) -> Bool {
    x.ge(power_of_two(bits - 1))
}

fn signed(x: &Int, bits: u32) -> Int {
    is_negative(x, bits).ite(&(x - power_of_two(bits)), x)
}

/// The pattern of a number from `-2^bits` up to, but without, `2^bits`.
fn unsigned(x: &Int, bits: u32) -> Int {
    x.lt(0).ite(&(x + power_of_two(bits)), x)
}

/// A node is the integer that its bits are when read as unsigned.
impl Encoding for Int {
    fn solver() -> z3::Solver {
        z3::Solver::new()
    }

    fn literal(value: u64, _: u32) -> Self {
        Int::from_u64(value)
    }

    fn unknown(bits: u32, solver: &z3::Solver) -> Self {
        let unknown = Int::fresh_const("n");
        solver.assert(unknown.ge(0) & unknown.lt(power_of_two(bits)));
        unknown
    }

    fn apply(primitive: Primitive, a: &Self, b: &Self, bits: u32) -> Option<Self> {
        let modulus = &power_of_two(bits);
        let scale = || Some(power_of_two(b.value()?.min(bits.into()) as u32));
        let negated_if = |test: Bool, x: &Int| (test & x.gt(0)).ite(&(modulus - x), x);
        let magnitude = |x| negated_if(is_negative(x, bits), x);
        let divided = |primitive| Self::apply(primitive, &magnitude(a), &magnitude(b), bits);
        Some(match primitive {
            Primitive::Add => unsigned(&(a + b - modulus), bits),
            Primitive::Sub => unsigned(&(a - b), bits),
            Primitive::Mul => (a * b).modulo(modulus),
            Primitive::UMulHigh => (a * b).div(modulus),
            Primitive::SMulHigh => {
                unsigned(&(signed(a, bits) * signed(b, bits)).div(modulus), bits)
            }
            Primitive::UDiv => b.is(0).ite(&(modulus - 1), &a.div(b)),
            Primitive::URem => b.is(0).ite(a, &a.modulo(b)),
            Primitive::SDiv => negated_if(
                is_negative(a, bits).xor(is_negative(b, bits)),
                &divided(Primitive::UDiv)?,
            ),
            Primitive::SRem => negated_if(is_negative(a, bits), &divided(Primitive::URem)?),
            Primitive::And if bits == TRUTH => truth(a.is(1) & b.is(1)),
            Primitive::Or if bits == TRUTH => truth(a.is(1) | b.is(1)),
            Primitive::Xor if bits == TRUTH => truth(a.is(1).xor(b.is(1))),
            Primitive::And => {
                let low_bits = b.value().filter(|mask| mask & mask.wrapping_add(1) == 0)?;
                a.modulo(power_of_two(low_bits.count_ones()))
            }
            Primitive::Xor if b.value() == Some(mask(bits)) => b - a,
            Primitive::Or | Primitive::Xor => return None,
            Primitive::Shl => (a * scale()?).modulo(modulus),
            Primitive::LShr => a.div(scale()?),
            Primitive::AShr => unsigned(&signed(a, bits).div(scale()?), bits),
            Primitive::Eq => truth(a.eq(b)),
            Primitive::ULt => truth(a.lt(b)),
            Primitive::SLt => truth(signed(a, bits).lt(signed(b, bits))),
        })
    }

    fn zero_extend(&self, from: u32, to: u32) -> Self {
        if to < from {
            self.modulo(power_of_two(to))
        } else {
            self.clone()
        }
    }

    fn sign_extend(&self, from: u32, to: u32) -> Self {
        unsigned(&signed(self, from), to)
    }

    fn is(&self, value: u64) -> Bool {
        self.eq(Int::from_u64(value))
    }

    fn value(&self) -> Option<u64> {
        self.simplify().as_u64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares with our own evaluation on every 4-bit input, and on the edges of 64 bits.
    fn agrees_with_evaluation<E: Encoding>() {
        use Primitive::*;
        let all = [
            Add, Sub, Mul, UMulHigh, SMulHigh, UDiv, URem, SDiv, SRem, And, Or, Xor, Shl, LShr,
            AShr, Eq, ULt, SLt,
        ];
        for bits in [1, 4, 64] {
            let ones = mask(bits);
            let edges = [63, 64, ones / 2, ones / 2 + 1, ones - 1, ones];
            let values: std::collections::BTreeSet<_> =
                (0..16).chain(edges).map(|each| each & ones).collect();
            for &a in &values {
                let term = E::literal(a, bits);
                if bits < 64 {
                    let extended = crate::formula::signed(a, bits).cast_unsigned();
                    assert_eq!(evaluate(&term.sign_extend(bits, 64)), extended);
                }
                assert_eq!(evaluate(&term.zero_extend(bits, 3)), a & 7);
                for (primitive, &b) in all
                    .into_iter()
                    .flat_map(|each| values.iter().map(move |b| (each, b)))
                {
                    match E::apply(primitive, &term, &E::literal(b, bits), bits) {
                        Some(theirs) => assert_eq!(
                            evaluate(&theirs),
                            primitive.evaluate(a, b, bits) & ones,
                            "{primitive:?} of {a} and {b} at {bits} bits"
                        ),
                        None => assert!(matches!(primitive, And | Or | Xor)),
                    }
                }
            }
        }
    }

    fn evaluate<E: Encoding>(term: &E) -> u64 {
        term.simplify().value().unwrap()
    }

    #[test]
    fn bit_vectors_agree_with_evaluation() {
        agrees_with_evaluation::<BV>();
    }

    #[test]
    fn integers_agree_with_evaluation() {
        agrees_with_evaluation::<Int>();
    }

    #[test]
    fn the_installed_z3_is_the_one_that_is_linked() {
        assert!(
            z3::full_version().contains("5.5.0"),
            "{}",
            z3::full_version()
        );
    }
}
