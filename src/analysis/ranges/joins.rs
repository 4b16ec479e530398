//! Makes the nodes that join the arguments of a parameter, and leaves out the edges that cannot be taken.
//!
//! ```text
//! block1(i):  j, carry = sadd_overflow i, 1
//!             brif carry, slow, block2(j)
//! slow cold:  jump block2(call fn0(i))        ; counts only once `carry` can be 1
//! block2(k):  brif (k < 100), block1(k), exit
//! ```
//!
//! A *witness* is a node that has a range as soon as a condition can hold. An argument that is *gated* by a
//! witness has no range until then. Ranges start empty, so a slow path that only its own results could
//! lead to stays out of the fixed point.
//!
//! It is sound by the same induction on a run as all ranges: a run that takes the edge has passed the
//! condition, with values that lie in their ranges. So the witness has a range, and the argument counts.
//!
//! Only the edges out of cold blocks are gated, and those of a join whose [tag](crate::analysis::ssa) has been
//! tested. One test can take thousands of nodes, so a function has a budget for them. Past it, every edge counts.

use super::build::{ARGUMENT_DEPTH, Builder, Inputs};
use super::graph::{Op, RangeNode, Turn};
use crate::analysis::Trust;
use crate::analysis::policy::limits::MAX_IN_EDGES;
use crate::analysis::ssa::{Atom, Def, Item, MAX_TAG_DEPTH, ValueNumber};
use crate::clif::points::{InEdge, Point};
use crate::domain::{Range, Width};
use cranelift_codegen::ir::Block;
use cranelift_codegen::ir::condcodes::IntCC;

/// A slow path is entered from a few tests. A block with more in-edges is shared by many.
const MAX_WAYS_TO_SLOW_PATH: usize = 4;
/// Through how many joins a tag is followed, as when one inlined call returns the result of another.
const MAX_NESTED_JOINS: u8 = 2;

/// The nodes that a function may spend on leaving out edges: so many, and so many for each instruction.
const GATING_NODES: usize = 4096;
const GATING_NODES_PER_INST: usize = 16;

/// A test of a tag.
#[derive(Clone, Copy)]
struct TagTest {
    tag: ValueNumber,
    atom: Atom,
    /// Just before the test.
    point: Point,
}

impl Builder<'_> {
    pub(super) fn build_param(&mut self, node: RangeNode, block: Block, start: u32) {
        let (essa, mut inputs) = (self.essa, std::mem::take(&mut self.graph.arguments));
        let mut forward = 0;
        let edges = essa.points.in_edges(block);
        for (&edge, &arg) in edges.iter().zip(essa.numbering.args(start)) {
            if self.trust == Trust::Executed && essa.dead.has_edge(edge) {
                continue;
            }
            self.turn = Turn {
                point: edge.point,
                rank: u32::MAX,
                is_owner: false,
            };
            let view = self.view(arg, edge.point, ARGUMENT_DEPTH);
            let gated = self.within_budget(|this| this.past_slow_path(arg, view, edge, block));
            inputs.push(gated.unwrap_or(view));
            if edge.point <= essa.points.scope(block).start {
                let last = inputs.len() - 1;
                inputs.swap(forward, last);
                forward += 1;
            }
        }
        self.connect(node, Op::Join(forward as u32), &inputs);
        inputs.clear();
        self.graph.arguments = inputs;
    }

    /// Gives what `build` makes, unless the budget for leaving out edges is spent.
    pub(super) fn within_budget(
        &mut self,
        build: impl FnOnce(&mut Self) -> RangeNode,
    ) -> Option<RangeNode> {
        let budget = GATING_NODES + GATING_NODES_PER_INST * self.essa.points.inst_count() as usize;
        (self.graph.gating_nodes < budget).then(|| {
            let before = self.graph.len();
            let node = build(self);
            self.graph.gating_nodes += self.graph.len() - before;
            node
        })
    }

    /// Gates an argument that comes out of a slow path by the conditions that lead into that path.
    fn past_slow_path(
        &mut self,
        arg: ValueNumber,
        view: RangeNode,
        edge: InEdge,
        target: Block,
    ) -> RangeNode {
        let (essa, points) = (self.essa, &self.essa.points);
        if self.trust == Trust::Speculated || points.is_cold(target) {
            return view;
        }
        let Some(ways) = (points.cold_entry(edge.edge.from))
            .map(|entry| points.in_edges(entry))
            .filter(|ways| (1..=MAX_WAYS_TO_SLOW_PATH).contains(&ways.len()))
        else {
            return view;
        };
        let mut gated = Inputs::new();
        for way in ways.iter().filter(|way| !way.is_back) {
            let Some(condition) = essa.condition_at(way.point) else {
                return view;
            };
            let before = points.before(condition.inst);
            let witness = self.witness(condition.atom, before, ARGUMENT_DEPTH);
            gated.push(self.helper(arg, Op::Gate, &[view, witness]));
        }
        self.join(arg, &gated)
    }

    fn join(&mut self, vn: ValueNumber, inputs: &[RangeNode]) -> RangeNode {
        self.helper(vn, Op::Join(inputs.len() as u32), inputs)
    }

    /// A node that has a range if the atom can hold at the point.
    fn witness(&mut self, atom: Atom, point: Point, depth: u8) -> RangeNode {
        match (atom, self.essa.arithmetic(atom)) {
            (Atom::Compare(cc, a, b), _) => {
                let inputs = [a, b].map(|side| self.view(side, point, depth));
                self.helper(a, Op::Refine(cc), &inputs)
            }
            (Atom::Fits(sign, _) | Atom::Overflows(sign, _), Some((op, a, b))) => {
                let operands = [a, b].map(|operand| self.view(operand, point, depth));
                let byte = self.essa.numbering.zero(Width::I8);
                let flag = self.helper(byte, Op::Overflows(sign, op), &operands);
                let wanted = Range::of_truth(Width::I8, Some(matches!(atom, Atom::Overflows(..))));
                let wanted = self.graph.given(wanted);
                self.helper(byte, Op::Refine(IntCC::Equal), &[flag, wanted])
            }
            (_, None) => self.graph.given(Range::full(Width::I8)),
        }
    }

    /// What a parameter can be in the scope of a pi that a test of `tag` has made.
    pub(super) fn beside_tag(&mut self, pi: Item, tag: ValueNumber) -> RangeNode {
        let essa = self.essa;
        let test = TagTest {
            tag,
            atom: essa.conditions[essa.pis[pi].condition].atom,
            point: essa.before_pi(pi),
        };
        let mut spare_edges = MAX_IN_EDGES;
        self.passing(
            essa.pis[pi].vn,
            tag,
            test,
            MAX_NESTED_JOINS,
            &mut spare_edges,
        )
    }

    /// Joins the arguments of `vn` on the edges whose argument of `tag` could pass the test. If `vn` is no
    /// parameter of the tag's join, it stands for itself on each edge.
    fn passing(
        &mut self,
        vn: ValueNumber,
        tag: ValueNumber,
        test: TagTest,
        nested: u8,
        spare_edges: &mut usize,
    ) -> RangeNode {
        let essa = self.essa;
        let Def::Param(join, start) = essa.numbering[tag].def else {
            unreachable!("a tag is a parameter");
        };
        let is_beside = matches!(essa.numbering[vn].def, Def::Param(own, _) if own == join);
        let mut inputs = Inputs::new();
        for (index, &edge) in essa.points.in_edges(join).iter().enumerate() {
            if essa.dead.has_edge(edge) {
                continue;
            }
            let tag_arg = essa.numbering.args(start)[index];
            let arg = essa.arg(vn, index).filter(|_| is_beside);
            let mut view = match arg {
                Some(arg) => self.view(arg, edge.point, ARGUMENT_DEPTH),
                None => self.definition(vn),
            };
            if nested > 0
                && let Some(inner) = essa.join_of(tag_arg)
                && let Some(left) = spare_edges.checked_sub(essa.points.in_edges(inner).len())
            {
                *spare_edges = left;
                let inner = self.passing(arg.unwrap_or(vn), tag_arg, test, nested - 1, spare_edges);
                view = self.helper(vn, Op::Meet, &[view, inner]);
            }
            let witness = self.tag_witness(tag_arg, edge.point, test);
            inputs.push(self.helper(vn, Op::Gate, &[view, witness]));
        }
        self.join(vn, &inputs)
    }

    /// A node that has a range if the tag could be `arg`, as it is at `point`, and pass the test.
    fn tag_witness(&mut self, arg: ValueNumber, point: Point, test: TagTest) -> RangeNode {
        let mut tag = self.view(arg, point, ARGUMENT_DEPTH);
        if self.essa.pis.newest(test.tag, test.point).is_some() {
            let earlier_tests = self.newest(test.tag, test.point);
            tag = self.helper(arg, Op::Meet, &[tag, earlier_tests]);
        }
        self.assumed.push((test.tag, tag));
        let witness = self.witness(test.atom, test.point, MAX_TAG_DEPTH);
        self.assumed.clear();
        witness
    }
}
