//! Tags, and the edges that no run takes.
//!
//! A *join* is a block with several in-edges that heads no loop. A *tag* is a parameter of a join that may
//! tell by which edge it was entered, as the tag of an `Option` does:
//!
//! ```text
//! brif (n >= 3), block1(1, 3), block1(0, 0)
//! block1(tag, len):  brif tag, block2, exit
//! block2:            ...                      ; block1 was entered by its first edge: len is 3, and n >= 3
//! ```
//!
//! A test of a tag against a constant makes a pi of each of the join's parameters. The range of such a pi
//! comes only from the edges whose tag could pass the test. The search skips the other edges too. If
//! only one edge is left, its conditions on values from above the join are conditions again.
//!
//! That is sound because a join's parameters change only together, when it is entered. The join dominates
//! the test, so the test and all that it dominates see the arguments of one edge, and the values from above
//! as they were on that edge.
//!
//! An edge is *dead* if its branch has been decided the other way, or if all ways to its branch are dead.
//! Questions that are asked afterwards leave it out. Each edge dies once, so that takes linear time in all.

use super::{Atom, ConditionId, Def, Essa, Pi, Refinement, ValueNumber};
use crate::analysis::policy::limits::MAX_IN_EDGES;
use crate::clif::edges::{Edge, outgoing};
use crate::clif::points::{InEdge, Point};
use crate::domain::{BinaryOp, Range};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function};
use rustc_hash::FxHashMap;

/// Through how many operations a tag is found, as in `band (ireduce tag), 1`.
pub(crate) const MAX_TAG_DEPTH: u8 = 3;
/// How many parameters of a block are looked at, so that a test of one takes constant time.
const MAX_PARAMS: usize = 8;

#[derive(Default)]
pub(crate) struct DeadCode {
    /// By their points.
    edges: FxHashMap<Point, ()>,
    blocks: EntitySet<Block>,
    /// For a block that has lost an edge: how many ways into it are left. Back edges are none.
    ways_left: SecondaryMap<Block, Option<u32>>,
}

impl DeadCode {
    pub(super) fn clear(&mut self) {
        crate::reset_map(&mut self.edges);
        self.blocks.clear();
        self.ways_left.clear();
    }

    pub fn has_edge(&self, edge: InEdge) -> bool {
        !self.edges.is_empty() && self.edges.contains_key(&edge.point)
    }

    pub fn has_block(&self, block: Block) -> bool {
        self.blocks.contains(block)
    }
}

impl Essa {
    /// Records that no run takes the edge.
    pub(in crate::analysis) fn kill(&mut self, func: &Function, edge: Edge) {
        let mut pending = smallvec::SmallVec::<[Edge; 8]>::from_slice(&[edge]);
        while let Some(edge) = pending.pop() {
            let target = edge.target(func);
            let point = self.points.edge_point(edge, target);
            if self.dead.edges.insert(point, ()).is_some()
                || self.points.scope(target).contains(point)
            {
                continue;
            }
            let ways_in = self
                .points
                .in_edges(target)
                .iter()
                .filter(|each| !each.is_back);
            let left = self.dead.ways_left[target].get_or_insert_with(|| ways_in.count() as u32);
            *left -= 1;
            if *left == 0 {
                self.dead.blocks.insert(target);
                pending.extend(outgoing(func, target).map(|(edge, _)| edge));
            }
        }
    }

    /// The first few integer parameters of a block with several in-edges.
    pub fn params(&self, block: Block) -> impl Iterator<Item = ValueNumber> {
        let first = self.first_params[block].expand();
        let following = first.into_iter().flat_map(|first| {
            (first.as_u32()..self.numbering.len() as u32).map(ValueNumber::from_u32)
        });
        let start = self.points.scope(block).start;
        following
            .take(MAX_PARAMS)
            .take_while(move |&vn| self.numbering[vn].scope.start == start)
            .filter(move |&vn| matches!(self.numbering[vn].def, Def::Param(own, _) if own == block))
    }

    /// What the in-edge number `index` passes to a parameter.
    pub fn arg(&self, param: ValueNumber, index: usize) -> Option<ValueNumber> {
        match self.numbering[param].def {
            Def::Param(_, start) => Some(self.numbering.args(start)[index]),
            _ => None,
        }
    }

    /// Whether a parameter of a join is worth taking for a tag: an argument is a constant, may be one, or has
    /// one packed into it.
    pub(super) fn may_be_tag(&self, args: &[ValueNumber]) -> bool {
        let is_telling = |&arg: &ValueNumber| match self.numbering[arg].def {
            Def::Const(_) | Def::Binary(BinaryOp::Or, ..) => true,
            Def::Select(_, a, b) => [a, b]
                .iter()
                .any(|&arm| self.numbering.constant(arm).is_some()),
            _ => self.numbering[arg].is_tag,
        };
        args.len() <= MAX_IN_EDGES && args.iter().any(is_telling)
    }

    /// The join of which the value is a tag.
    pub fn join_of(&self, vn: ValueNumber) -> Option<Block> {
        match self.numbering[vn].def {
            Def::Param(block, _) if self.numbering[vn].is_tag => Some(block),
            _ => None,
        }
    }

    /// The tags of a join that have been tested on the way to a point, the newest first.
    pub fn tested_tags(&self, join: Block, point: Point) -> impl Iterator<Item = ValueNumber> {
        let tests = self.tag_tests.chain(self.tag_tests.newest(join, point));
        tests.take(2).map(|item| self.tag_tests[item])
    }

    /// Whether the value is the outcome of a test that the analyses follow.
    pub fn is_test(&self, vn: ValueNumber) -> bool {
        self.numbering[vn].is_boolean && self.numbering[vn].def.operands().next().is_some()
    }

    /// The tag that the atom compares with a constant, perhaps after a few operations; and its join.
    fn tag_in(&self, atom: Atom) -> Option<(ValueNumber, Block)> {
        let Atom::Compare(_, mut tested, bound) = atom else {
            return None;
        };
        self.numbering.constant(bound)?;
        for _ in 0..MAX_TAG_DEPTH {
            tested = match self.numbering[tested].def {
                Def::Unary(_, a) => a,
                Def::Binary(_, a, b) if self.numbering.constant(b).is_some() => a,
                _ => break,
            };
        }
        Some((tested, self.join_of(tested)?))
    }

    /// What `vn` is if `tag`, from which it is computed, is the constant `arg`.
    fn folded(&self, vn: ValueNumber, tag: ValueNumber, arg: ValueNumber) -> Option<Range> {
        let data = &self.numbering[if vn == tag { arg } else { vn }];
        match data.def {
            Def::Const(pattern) => Some(Range::constant(data.width, pattern)),
            _ if vn == tag => None,
            Def::Unary(op, a) => op.apply(self.folded(a, tag, arg)?, data.width),
            Def::Binary(op, a, b) => op.apply(self.folded(a, tag, arg)?, self.folded(b, tag, arg)?),
            _ => None,
        }
    }

    /// If the atom rules out all edges of a join but one: the newest conditions that hold on that edge, of
    /// values from above the join.
    pub(super) fn on_only_edge(&self, atom: Atom, mut visit: impl FnMut(Atom)) {
        let (Atom::Compare(cc, tested, bound), Some((tag, join))) = (atom, self.tag_in(atom))
        else {
            return;
        };
        let may_pass = |&(index, _): &(usize, &InEdge)| {
            let outcome = self.arg(tag, index).and_then(|arg| {
                let [tested, bound] = [tested, bound].map(|side| self.folded(side, tag, arg));
                tested?.compare(cc, bound?)
            });
            outcome != Some(false)
        };
        let mut possible = self
            .points
            .in_edges(join)
            .iter()
            .enumerate()
            .filter(may_pass);
        let (Some((_, edge)), None) = (possible.next(), possible.next()) else {
            return;
        };
        let start = self.points.scope(join).start;
        let is_above = |vn: ValueNumber| self.numbering[vn].scope.contains(start);
        let on_edge = self.conditions_at(edge.point);
        for condition in on_edge.take_while(|each| !each.scope.contains(start)) {
            let (Atom::Compare(_, a, b) | Atom::Fits(_, a @ b) | Atom::Overflows(_, a @ b)) =
                condition.atom;
            if is_above(a) && is_above(b) {
                visit(condition.atom);
            }
        }
    }

    /// Makes the pis for a condition, if it tests a tag.
    pub(super) fn add_tag_pis(&mut self, condition: ConditionId) {
        let Some((tested, join)) = self.tag_in(self.conditions[condition].atom) else {
            return;
        };
        let scope = self.conditions[condition].scope;
        self.tag_tests.file(join, scope, tested);
        let refinement = Refinement::BesideTag(tested);
        for vn in smallvec::SmallVec::<[_; MAX_PARAMS]>::from_iter(self.params(join)) {
            let pi = Pi {
                vn,
                refinement,
                condition,
            };
            self.pis.file(vn, scope, pi);
        }
    }
}
