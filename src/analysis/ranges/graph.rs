//! The data-flow graph of ranges, and what each kind of node makes of its inputs.
//!
//! ```text
//! block1(i):  brif (i < n), block2, exit      ; i  = Join(0, i2)
//! block2:     i2 = i + 1                      ; pi = Refine(<)(i, n);  i2 = Binary(add)(pi, 1)
//! ```
//!
//! A node that stands for a value or a pi is an *owner*. A *helper* is a node that an owner or a question
//! needs on the way. An edge into a block is *retreating* if it goes to an earlier point, as a loop's back
//! edge does.
//!
//! Each operation is a function of the domain, and is sound as that is. Evaluating a node takes time in
//! proportion to its inputs.

use crate::analysis::ssa::{Item, ValueNumber};
use crate::clif::points::Point;
use crate::domain::{Arithmetic, BinaryOp, Range, Sign, UnaryOp, Width};
use cranelift_codegen::entity::{
    EntityRef, SecondaryMap, entity_impl, packed_option::PackedOption,
};
use cranelift_codegen::ir::condcodes::IntCC;
use std::ops::{Index, IndexMut};

/// The nodes are the largest table of all. Past this many it grows by a quarter, to spare memory.
const MAX_DOUBLED_NODES: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RangeNode(u32);
entity_impl!(RangeNode, "node");

/// An operation on ranges. Where one refines, its first input is what was known before.
#[derive(Clone, Copy)]
pub(super) enum Op {
    /// No inputs: a constant, a hint, or anything.
    Given,
    /// Its inputs are not made until the solver gets to it.
    UnbuiltDefinition(ValueNumber),
    UnbuiltPi(Item),
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// An operation whose operands are known to compare so.
    Ordered(BinaryOp, IntCC),
    Compare(IntCC),
    Overflows(Sign, Arithmetic),
    /// A division whose own branches may be mispredicted, so that it goes on past its trap.
    Untrapped(BinaryOp),
    Select,
    /// Any one of the inputs. The number counts those of forward edges, which come first.
    Join(u32),
    /// The first input, once the second has a range.
    Gate,
    /// Two ranges of one value.
    Meet,
    /// The first input, given that it compares so with the second.
    Refine(IntCC),
    /// A result, or a left operand, given that the operation did not overflow.
    FittingResult(Sign, Arithmetic),
    FittingLeft(Sign, Arithmetic),
    /// An operand, given the range of the result, which is the last input.
    UnaryOperand(UnaryOp),
    LeftOperand(BinaryOp),
}

/// Nodes are evaluated in this order, in which only a retreating edge leads backwards.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub point: Point,
    pub rank: u32,
    /// A helper has the point and rank of its owner, and so goes just before it.
    pub is_owner: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Unseen,
    /// Its component is not yet known. The number is its index in the solver's `open`.
    Open(u32),
    Solved,
}

pub(super) struct NodeData {
    pub op: Op,
    pub width: Width,
    pub turn: Turn,
    pub state: State,
    /// None while nothing is known to get there.
    pub range: Option<Range>,
    /// The solver's clock at the last evaluation, and at the last change.
    pub evaluated: u32,
    pub changed: u32,
    /// How often a retreating edge has made it grow.
    pub growths: u8,
    inputs: (u32, u32),
}

impl NodeData {
    pub fn is_solved(&self) -> bool {
        self.state == State::Solved
    }

    pub fn is_derived(&self) -> bool {
        self.is_solved() && !matches!(self.op, Op::Given)
    }

    pub fn is_helper(&self) -> bool {
        !self.turn.is_owner
    }
}

#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<NodeData>,
    inputs: Vec<RangeNode>,
    /// Room to gather the inputs of a parameter.
    pub arguments: Vec<RangeNode>,
    /// How many nodes have been made to leave out edges of joins.
    pub gating_nodes: usize,
    pub definitions: SecondaryMap<ValueNumber, PackedOption<RangeNode>>,
    pub pis: SecondaryMap<Item, PackedOption<RangeNode>>,
}

impl Graph {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.inputs.clear();
        self.definitions.clear();
        self.pis.clear();
        self.gating_nodes = 0;
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn add(&mut self, op: Op, width: Width, turn: Turn) -> RangeNode {
        let (state, len) = (State::Unseen, self.nodes.len());
        if len == self.nodes.capacity() && len >= MAX_DOUBLED_NODES {
            self.nodes.reserve_exact(len / 4);
        }
        self.nodes.push(NodeData {
            op,
            width,
            turn,
            state,
            range: None,
            evaluated: 0,
            changed: 0,
            growths: 0,
            inputs: (0, 0),
        });
        RangeNode::new(len)
    }

    pub fn given(&mut self, range: Range) -> RangeNode {
        let node = self.add(
            Op::Given,
            range.width(),
            Turn {
                is_owner: true,
                ..Turn::default()
            },
        );
        self[node].range = Some(range);
        self[node].state = State::Solved;
        node
    }

    pub fn connect(&mut self, node: RangeNode, op: Op, inputs: &[RangeNode]) {
        debug_assert!(self[node].state == State::Unseen);
        let start = self.inputs.len() as u32;
        self.inputs.extend_from_slice(inputs);
        self[node].op = op;
        self[node].inputs = (start, start + inputs.len() as u32);
    }

    pub fn inputs(&self, node: RangeNode) -> &[RangeNode] {
        let (start, end) = self[node].inputs;
        &self.inputs[start as usize..end as usize]
    }

    pub fn join(&self, nodes: &[RangeNode]) -> Option<Range> {
        nodes
            .iter()
            .filter_map(|&node| self[node].range)
            .reduce(Range::join)
    }

    /// What the node's operation makes of its inputs' present ranges.
    pub fn evaluate(&self, node: RangeNode) -> Option<Range> {
        let (inputs, width) = (self.inputs(node), self[node].width);
        let input = |index: usize| self[inputs[index]].range;
        match self[node].op {
            Op::Given => self[node].range,
            Op::UnbuiltDefinition(_) | Op::UnbuiltPi(_) => Some(Range::full(width)),
            Op::Unary(op) => op.apply(input(0)?, width),
            Op::Untrapped(op) => Some(untrapped(op, input(0)?, input(1)?)),
            Op::Binary(op) => op.apply(input(0)?, input(1)?),
            Op::Ordered(op, cc) => {
                let (a, b) = (input(0)?, input(1)?);
                op.given_order(cc, a, b, op.apply(a, b)?)
            }
            Op::Compare(cc) => Some(Range::of_truth(width, input(0)?.compare(cc, input(1)?))),
            Op::Overflows(sign, op) => Some(Range::of_truth(
                width,
                op.overflows(sign, input(0)?, input(1)?),
            )),
            Op::Select => match input(0)?.truth() {
                Some(true) => input(1),
                Some(false) => input(2),
                None => self.join(&inputs[1..]),
            },
            Op::Join(_) => self.join(inputs),
            Op::Gate => input(1).and(input(0)),
            Op::Meet => input(0)?.meet(input(1)?),
            Op::Refine(cc) => input(0)?.refine(cc, input(1)?),
            Op::FittingResult(sign, op) => op.fitting_result(sign, input(0)?, input(1)?, input(2)?),
            Op::FittingLeft(sign, op) => op.fitting_left(sign, input(0)?, input(1)?),
            Op::UnaryOperand(op) => op.operand(input(0)?, input(1)?),
            Op::LeftOperand(op) => op.left_operand(input(0)?, input(1)?, input(2)?),
        }
    }
}

impl Index<RangeNode> for Graph {
    type Output = NodeData;

    fn index(&self, node: RangeNode) -> &NodeData {
        &self.nodes[node.index()]
    }
}

impl IndexMut<RangeNode> for Graph {
    fn index_mut(&mut self, node: RangeNode) -> &mut NodeData {
        &mut self.nodes[node.index()]
    }
}

/// What a division may give if the branches that it is lowered with are mispredicted.
fn untrapped(op: BinaryOp, dividend: Range, divisor: Range) -> Range {
    let width = dividend.width();
    let may_overflow = op == BinaryOp::Div(Sign::Signed)
        && dividend.contains(width.sign_bit())
        && divisor.contains(width.mask());
    if may_overflow || divisor.contains(0) {
        return Range::full(width);
    }
    let result = op.apply(dividend, divisor).unwrap_or(Range::full(width));
    if op == BinaryOp::Rem(Sign::Signed) {
        // x86-64 branches on whether the divisor is -1, and then gives 0.
        return result.join(Range::constant(width, 0));
    }
    result
}
