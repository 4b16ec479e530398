//! Makes the nodes for values, for pis, and for values seen again at a later point.
//!
//! ```text
//! v2 = iadd v0, 1                 ; the mid-end has hoisted this above the test
//! brif (v0 < 100), block1, exit
//! block1:  ...                    ; here v2 is in 1..=100
//! ```
//!
//! A *view* of a value at a point is its newest pi, met with its operation on views of its operands. That
//! is sound at any point that the value dominates: its operands dominate it, so they cannot have been given
//! new values since. A view goes only a few levels deep, and only where an operand has a newer pi, so it
//! makes a bounded number of nodes.
//!
//! For the runs that a processor starts on a misprediction, no pi is used.

use super::graph::{Graph, Op, RangeNode, Turn};
use crate::analysis::ssa::{Atom, Def, Essa, Item, Literal, Refinement, ValueNumber};
use crate::analysis::{BranchFree, Trust};
use crate::clif::points::Point;
use crate::domain::{BinaryOp, Range};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use smallvec::{SmallVec, smallvec};

/// How many levels are computed again for an argument of a block, for the other side of a
/// comparison, and for an arm of a `select`.
pub(super) const ARGUMENT_DEPTH: u8 = 3;
const OTHER_SIDE_DEPTH: u8 = 2;
const ARM_DEPTH: u8 = 1;
/// How many of a value's older pis are searched for constants that it is not.
const MAX_HOLES: usize = 3;

/// At one point, pis go before definitions.
const FIRST_DEFINITION_RANK: u32 = 1 << 31;

pub(super) type Inputs = SmallVec<[RangeNode; 4]>;

pub(super) struct Builder<'a> {
    pub essa: &'a Essa,
    pub graph: &'a mut Graph,
    pub trust: Trust,
    branch_free: BranchFree,
    /// The turn of the helpers being made.
    pub turn: Turn,
    /// What values are taken to be, newest last: in an arm of a `select`, or on an edge into a join.
    pub assumed: SmallVec<[(ValueNumber, RangeNode); 4]>,
}

impl<'a> Builder<'a> {
    pub fn new(
        essa: &'a Essa,
        graph: &'a mut Graph,
        trust: Trust,
        branch_free: BranchFree,
    ) -> Self {
        Self {
            essa,
            graph,
            trust,
            branch_free,
            turn: Turn::default(),
            assumed: SmallVec::new(),
        }
    }

    pub fn definition(&mut self, vn: ValueNumber) -> RangeNode {
        if let Some(node) = self.graph.definitions[vn].expand() {
            return node;
        }
        let data = &self.essa.numbering[vn];
        let is_speculated = self.trust == Trust::Speculated;
        let node = match data.def {
            Def::Const(pattern) => self.graph.given(Range::constant(data.width, pattern)),
            Def::Flag => self.graph.given(Range::of_truth(data.width, None)),
            Def::Load(place)
                if self.trust == Trust::Executed || self.essa.loads.places[place].is_fixed =>
            {
                self.graph.given(self.essa.loads.places[place].range)
            }
            Def::Opaque | Def::Load(_) | Def::StackAddress(..) => {
                self.graph.given(Range::full(data.width))
            }
            Def::Unary(op, _) if is_speculated && !self.branch_free.has_unary(op) => {
                self.graph.given(Range::full(data.width))
            }
            Def::Binary(op, ..) if is_speculated && !self.branch_free.has_binary(op) => {
                self.graph.given(Range::full(data.width))
            }
            Def::Compare(..) | Def::Overflows(..)
                if is_speculated && !self.branch_free.has_comparisons() =>
            {
                self.graph.given(Range::of_truth(data.width, None))
            }
            _ => {
                let rank = FIRST_DEFINITION_RANK | vn.as_u32();
                let turn = Turn {
                    point: data.scope.start,
                    rank,
                    is_owner: true,
                };
                self.graph.add(Op::UnbuiltDefinition(vn), data.width, turn)
            }
        };
        self.graph.definitions[vn] = node.into();
        node
    }

    fn pi(&mut self, pi: Item) -> RangeNode {
        if let Some(node) = self.graph.pis[pi].expand() {
            return node;
        }
        let turn = Turn {
            point: self.essa.pis.scope(pi).start,
            rank: pi.index() as u32,
            is_owner: true,
        };
        let node = self.graph.add(
            Op::UnbuiltPi(pi),
            self.essa.numbering[self.essa.pis[pi].vn].width,
            turn,
        );
        self.graph.pis[pi] = node.into();
        node
    }

    /// No condition holds while a branch is mispredicted.
    fn newest_pi(&self, vn: ValueNumber, point: Point) -> Option<Item> {
        self.essa
            .pis
            .newest(vn, point)
            .filter(|_| self.trust == Trust::Executed)
    }

    pub fn newest(&mut self, vn: ValueNumber, point: Point) -> RangeNode {
        if let Some(&(_, node)) = self.assumed.iter().rfind(|&&(each, _)| each == vn) {
            return node;
        }
        match self.newest_pi(vn, point) {
            Some(pi) => self.pi(pi),
            None => self.definition(vn),
        }
    }

    /// The view of a value at a point, `depth` levels deep.
    pub fn view(&mut self, vn: ValueNumber, point: Point, depth: u8) -> RangeNode {
        let own = self.newest(vn, point);
        if !self.has_news(vn, point, depth) {
            return own;
        }
        let (op, inputs) = self.operation(vn, point, depth - 1);
        let again = self.helper(vn, op, &inputs);
        self.helper(vn, Op::Meet, &[own, again])
    }

    /// Whether more is known of some operand at the point than where the value is defined.
    fn has_news(&self, vn: ValueNumber, point: Point, depth: u8) -> bool {
        let data = &self.essa.numbering[vn];
        let may_have = depth > 0 && (self.trust == Trust::Executed || !self.assumed.is_empty());
        may_have
            && data.def.operands().any(|operand| {
                let pi = self.newest_pi(operand, point);
                pi.is_some_and(|pi| self.essa.pis.scope(pi).start > data.scope.start)
                    || self.assumed.iter().any(|&(each, _)| each == operand)
                    || self.has_news(operand, point, depth - 1)
            })
    }

    pub(super) fn helper(&mut self, vn: ValueNumber, op: Op, inputs: &[RangeNode]) -> RangeNode {
        let node = self.graph.add(op, self.essa.numbering[vn].width, self.turn);
        self.graph.connect(node, op, inputs);
        node
    }

    /// Gives a node its operation and inputs, if it has none yet.
    pub fn build(&mut self, node: RangeNode) {
        self.turn = Turn {
            is_owner: false,
            ..self.graph[node].turn
        };
        let (op, inputs) = match self.graph[node].op {
            Op::UnbuiltDefinition(vn) => match self.essa.numbering[vn].def {
                Def::Param(block, start) => return self.build_param(node, block, start),
                _ => self.operation(vn, self.turn.point, 0),
            },
            Op::UnbuiltPi(pi) => self.refinement(pi),
            _ => return,
        };
        self.connect(node, op, &inputs);
    }

    pub(super) fn connect(&mut self, node: RangeNode, op: Op, inputs: &[RangeNode]) {
        // One unknown input makes a join, a sum or an xor unknown, and then the other inputs need no solving.
        let spreads = matches!(
            op,
            Op::Join(_) | Op::Binary(BinaryOp::ADD | BinaryOp::SUB | BinaryOp::Xor)
        );
        let unknown = inputs.iter().find(|&&input| {
            spreads
                && self.graph[input].is_solved()
                && self.graph[input].range.is_some_and(Range::is_full)
        });
        match unknown {
            Some(&input) => self.graph.connect(node, Op::Join(1), &[input]),
            None => self.graph.connect(node, op, inputs),
        }
    }

    /// The operation of a value that has operands, on views of them.
    fn operation(&mut self, vn: ValueNumber, point: Point, depth: u8) -> (Op, Inputs) {
        let is_speculated = self.trust == Trust::Speculated;
        let mut def = self.essa.numbering[vn].def;
        let op = match def {
            Def::Unary(op, _) => Op::Unary(op),
            Def::Binary(op @ (BinaryOp::Div(_) | BinaryOp::Rem(_)), ..) if is_speculated => {
                Op::Untrapped(op)
            }
            Def::Binary(op @ (BinaryOp::SUB | BinaryOp::Xor), a, b)
                if !is_speculated && let Some(cc) = self.known_order(a, b, point) =>
            {
                Op::Ordered(op, cc)
            }
            Def::Binary(op, ..) => Op::Binary(op),
            Def::Compare(cc, ..) => Op::Compare(cc),
            Def::Overflows(sign, result)
                if let Def::Binary(BinaryOp::Wrapping(op), ..) =
                    self.essa.numbering[result].def =>
            {
                def = self.essa.numbering[result].def;
                Op::Overflows(sign, op)
            }
            // A target may lower a `select` to a branch.
            Def::Select(_, a, b) if is_speculated => {
                return (
                    Op::Join(2),
                    smallvec![self.definition(a), self.definition(b)],
                );
            }
            Def::Select(..) if let Some(arm) = self.essa.picked_arm(vn, point) => {
                return (Op::Join(1), smallvec![self.view(arm, point, depth)]);
            }
            Def::Select(condition, a, b) => {
                let chosen = Literal::new(condition, true);
                let condition = self.view(condition, point, depth);
                return (
                    Op::Select,
                    smallvec![
                        condition,
                        self.arm(a, chosen, point, depth),
                        self.arm(b, !chosen, point, depth)
                    ],
                );
            }
            _ => {
                return (
                    Op::Join(1),
                    smallvec![self.graph.given(Range::full(self.essa.numbering[vn].width))],
                );
            }
        };
        let mut inputs = Inputs::new();
        for operand in def.operands() {
            inputs.push(self.view(operand, point, depth));
        }
        (op, inputs)
    }

    /// How the newest test of `a` against `b` found the two to compare.
    fn known_order(&self, a: ValueNumber, b: ValueNumber, point: Point) -> Option<IntCC> {
        if self.essa.numbering.constant(b).is_some() {
            return None;
        }
        self.essa
            .refinements(a, point)
            .find_map(|pi| match pi.refinement {
                Refinement::Compare(cc, other) if other == b => Some(cc),
                _ => None,
            })
    }

    /// An arm of a `select`, with what is known when it is chosen.
    fn arm(&mut self, arm: ValueNumber, chosen: Literal, point: Point, depth: u8) -> RangeNode {
        // An arm within an arm takes no new condition, which ends the recursion.
        if !self.assumed.is_empty() {
            return self.view(arm, point, depth);
        }
        let numbering = &self.essa.numbering;
        let matters = |vn: ValueNumber| {
            numbering.constant(vn).is_none()
                && (vn == arm || numbering[arm].def.operands().any(|each| each == vn))
        };
        numbering.implied(numbering.test(chosen), |atom| {
            let Atom::Compare(cc, a, b) = atom else {
                return;
            };
            for (cc, vn, other) in [(cc, a, b), (cc.swap_args(), b, a)] {
                if matters(vn) {
                    let inputs = [self.newest(vn, point), self.newest(other, point)];
                    let refined = self.helper(vn, Op::Refine(cc), &inputs);
                    self.assumed.push((vn, refined));
                }
            }
        });
        let depth = if self.assumed.is_empty() {
            depth
        } else {
            depth.max(ARM_DEPTH)
        };
        let node = self.view(arm, point, depth);
        self.assumed.clear();
        node
    }

    fn refinement(&mut self, pi: Item) -> (Op, Inputs) {
        let (essa, vn) = (self.essa, self.essa.pis[pi].vn);
        let older = match essa.pis.older(pi) {
            Some(older) => self.pi(older),
            None => self.definition(vn),
        };
        if let Refinement::BesideTag(tag) = essa.pis[pi].refinement
            && let Some(passing) = self.within_budget(|this| this.beside_tag(pi, tag))
        {
            return (Op::Meet, smallvec![older, passing]);
        }
        let before = essa.before_pi(pi);
        let mut other = |vn| self.view(vn, before, OTHER_SIDE_DEPTH);
        match (essa.pis[pi].refinement, essa.numbering[vn].def) {
            (Refinement::Compare(cc, b), _) => {
                let inputs = smallvec![older, other(b)];
                self.without_holes(pi, Op::Refine(cc), inputs)
            }
            (Refinement::Fits(sign), Def::Binary(BinaryOp::Wrapping(op), a, b)) => (
                Op::FittingResult(sign, op),
                smallvec![older, other(a), other(b)],
            ),
            (Refinement::FitsWith(sign, op, b), _) => {
                (Op::FittingLeft(sign, op), smallvec![older, other(b)])
            }
            (Refinement::OperandOf(result), _) => match essa.numbering[essa.pis[result].vn].def {
                Def::Unary(op, _) => (Op::UnaryOperand(op), smallvec![older, self.pi(result)]),
                Def::Binary(op, a, b) => {
                    debug_assert!(vn == a || op.commutes());
                    let other = other(if vn == a { b } else { a });
                    (
                        Op::LeftOperand(op),
                        smallvec![older, other, self.pi(result)],
                    )
                }
                _ => (Op::Join(1), smallvec![older]),
            },
            (Refinement::Fits(_) | Refinement::BesideTag(_), _) => (Op::Join(1), smallvec![older]),
        }
    }

    /// Applies the older tests `!= constant` again. An interval loses a member only at an end, and the pi may
    /// have moved an end there: after `n != 1`, the test `n != 0` gives `n >= 2`.
    fn without_holes(&mut self, pi: Item, mut op: Op, mut inputs: Inputs) -> (Op, Inputs) {
        let (pis, numbering) = (&self.essa.pis, &self.essa.numbering);
        for older in pis.chain(pis.older(pi)).take(MAX_HOLES) {
            if let Refinement::Compare(IntCC::NotEqual, hole) = pis[older].refinement
                && numbering.constant(hole).is_some_and(|hole| hole != 0)
            {
                inputs = smallvec![self.helper(pis[pi].vn, op, &inputs), self.definition(hole)];
                op = Op::Refine(IntCC::NotEqual);
            }
        }
        (op, inputs)
    }
}
