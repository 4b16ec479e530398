//! Formulas over bit vectors, with the meaning that SMT-LIB gives them.
//!
//! This is all that the prover sees of a rule. A formula can also be evaluated here, which lets
//! tests compare it with the generated Rust, and the prover confirm a counterexample.

use crate::{Comparison, Fact};
use std::collections::BTreeMap;

/// A node comes after its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(pub usize);

/// The width of a node that is true or false.
pub(crate) const TRUTH: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Primitive {
    Add,
    Sub,
    Mul,
    UMulHigh,
    SMulHigh,
    UDiv,
    URem,
    SDiv,
    SRem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    Eq,
    ULt,
    SLt,
}

/// What a formula leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Input {
    Variable(usize),
    Fact(NodeId, Fact),
    Related(Comparison, NodeId, NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Node {
    Literal(u64),
    Input(Input),
    Apply(Primitive, NodeId, NodeId),
    If(NodeId, NodeId, NodeId),
    /// To the node's width, which may be narrower.
    ZeroExtend(NodeId),
    SignExtend(NodeId),
}

/// Nodes with their widths. Equal nodes are one node.
#[derive(Clone, Default)]
pub(crate) struct Formula {
    pub nodes: Vec<(Node, u32)>,
    ids: BTreeMap<(Node, u32), NodeId>,
}

pub(crate) fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

pub(crate) fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)).cast_signed() >> (64 - bits)
}

impl Formula {
    pub fn add(&mut self, node: Node, bits: u32) -> NodeId {
        *self.ids.entry((node, bits)).or_insert_with(|| {
            self.nodes.push((node, bits));
            NodeId(self.nodes.len() - 1)
        })
    }

    /// Turns a node into an input.
    #[cfg(feature = "z3")]
    pub fn forget(&mut self, id: NodeId) {
        self.ids.remove(&self.nodes[id.0]);
        self.nodes[id.0].0 = Node::Input(Input::Variable(usize::MAX - id.0));
    }

    pub fn bits(&self, id: NodeId) -> u32 {
        self.nodes[id.0].1
    }

    pub fn literal(&mut self, value: u64, bits: u32) -> NodeId {
        self.add(Node::Literal(value & mask(bits)), bits)
    }

    /// A literal as wide as `other`.
    pub fn like(&mut self, other: NodeId, value: u64) -> NodeId {
        self.literal(value, self.bits(other))
    }

    pub fn apply(&mut self, primitive: Primitive, a: NodeId, b: NodeId) -> NodeId {
        debug_assert_eq!(self.bits(a), self.bits(b));
        let is_test = matches!(primitive, Primitive::Eq | Primitive::ULt | Primitive::SLt);
        self.add(
            Node::Apply(primitive, a, b),
            if is_test { TRUTH } else { self.bits(a) },
        )
    }

    pub fn apply_literal(&mut self, primitive: Primitive, a: NodeId, b: u64) -> NodeId {
        let b = self.like(a, b);
        self.apply(primitive, a, b)
    }

    pub fn not(&mut self, a: NodeId) -> NodeId {
        self.apply_literal(Primitive::Xor, a, u64::MAX)
    }

    pub fn negate(&mut self, a: NodeId) -> NodeId {
        let zero = self.like(a, 0);
        self.apply(Primitive::Sub, zero, a)
    }

    pub fn choose(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        self.add(Node::If(condition, then, otherwise), self.bits(then))
    }

    pub fn all(&mut self, truths: &[NodeId]) -> NodeId {
        self.connect(Primitive::And, 1, truths)
    }

    #[cfg(feature = "z3")]
    pub fn any(&mut self, truths: &[NodeId]) -> NodeId {
        self.connect(Primitive::Or, 0, truths)
    }

    /// Joins truths by a connective, leaving out what its `neutral` value or the other decides.
    fn connect(&mut self, connective: Primitive, neutral: u64, truths: &[NodeId]) -> NodeId {
        let (decisive, neutral) = (
            self.literal(1 - neutral, TRUTH),
            self.literal(neutral, TRUTH),
        );
        if truths.contains(&decisive) {
            return decisive;
        }
        let open = truths.iter().copied().filter(|&truth| truth != neutral);
        open.reduce(|joined, next| self.apply(connective, joined, next))
            .unwrap_or(neutral)
    }

    pub fn compare(&mut self, comparison: Comparison, a: NodeId, b: NodeId) -> NodeId {
        use Comparison::*;
        let (primitive, a, b, negated) = match comparison {
            Equal => (Primitive::Eq, a, b, false),
            NotEqual => (Primitive::Eq, a, b, true),
            SignedLessThan => (Primitive::SLt, a, b, false),
            SignedGreaterThan => (Primitive::SLt, b, a, false),
            SignedLessThanOrEqual => (Primitive::SLt, b, a, true),
            SignedGreaterThanOrEqual => (Primitive::SLt, a, b, true),
            UnsignedLessThan => (Primitive::ULt, a, b, false),
            UnsignedGreaterThan => (Primitive::ULt, b, a, false),
            UnsignedLessThanOrEqual => (Primitive::ULt, b, a, true),
            UnsignedGreaterThanOrEqual => (Primitive::ULt, a, b, true),
        };
        let test = self.apply(primitive, a, b);
        if negated { self.not(test) } else { test }
    }

    /// The nodes that `root` is computed from, and itself, operands first.
    pub fn cone(&self, root: NodeId) -> Vec<NodeId> {
        let mut needed = vec![false; root.0 + 1];
        needed[root.0] = true;
        for index in (0..=root.0).rev() {
            if needed[index] {
                let operands: &[NodeId] = match self.nodes[index].0 {
                    Node::Literal(_) | Node::Input(_) => &[],
                    Node::ZeroExtend(a) | Node::SignExtend(a) => &[a],
                    Node::Apply(_, a, b) => &[a, b],
                    Node::If(a, b, c) => &[a, b, c],
                };
                operands.iter().for_each(|operand| needed[operand.0] = true);
            }
        }
        (0..=root.0)
            .filter(|&index| needed[index])
            .map(NodeId)
            .collect()
    }

    /// The inputs that `root` depends on.
    pub fn inputs(&self, root: NodeId) -> Vec<(NodeId, Input)> {
        let input = |id: NodeId| match self.nodes[id.0].0 {
            Node::Input(input) => Some((id, input)),
            _ => None,
        };
        self.cone(root).into_iter().filter_map(input).collect()
    }

    /// Computes the nodes of `cone` into `values`, which has a place for each node and holds the
    /// inputs already.
    pub fn evaluate(&self, cone: &[NodeId], values: &mut [u64]) {
        for &id in cone {
            let (node, bits) = self.nodes[id.0];
            let value = match node {
                Node::Literal(value) => value,
                Node::Input(_) => values[id.0],
                Node::Apply(primitive, a, b) => {
                    primitive.evaluate(values[a.0], values[b.0], self.bits(a))
                }
                Node::If(condition, a, b) => {
                    values[if values[condition.0] == 1 { a.0 } else { b.0 }]
                }
                Node::ZeroExtend(a) => values[a.0],
                Node::SignExtend(a) => signed(values[a.0], self.bits(a)).cast_unsigned(),
            };
            values[id.0] = value & mask(bits);
        }
    }
}

impl Primitive {
    /// The result, with any bits above `bits` still to be dropped.
    #[inline]
    pub fn evaluate(self, a: u64, b: u64, bits: u32) -> u64 {
        let (signed_a, signed_b) = (signed(a, bits), signed(b, bits));
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::UMulHigh => ((u128::from(a) * u128::from(b)) >> bits) as u64,
            Self::SMulHigh => ((i128::from(signed_a) * i128::from(signed_b)) >> bits) as u64,
            Self::UDiv => a.checked_div(b).unwrap_or(u64::MAX),
            Self::URem => a.checked_rem(b).unwrap_or(a),
            Self::SDiv if b == 0 && signed_a < 0 => 1,
            Self::SDiv if b == 0 => u64::MAX,
            Self::SDiv => signed_a.wrapping_div(signed_b).cast_unsigned(),
            Self::SRem if b == 0 => a,
            Self::SRem => signed_a.wrapping_rem(signed_b).cast_unsigned(),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl | Self::LShr if b >= u64::from(bits) => 0,
            Self::Shl => a << b,
            Self::LShr => a >> b,
            Self::AShr => (signed_a >> b.min(63)).cast_unsigned(),
            Self::Eq => u64::from(a == b),
            Self::ULt => u64::from(a < b),
            Self::SLt => u64::from(signed_a < signed_b),
        }
    }
}
