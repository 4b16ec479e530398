//! Finds the conditions that may bear on a term, without making their expressions.
//!
//! Few conditions are ever needed, and an expression costs far more than a walk through operands. So each
//! condition is filed under its *leaves*: the values that may turn out to be terms of its expression.
//!
//! ```text
//! v3 = iadd v0, v1
//! brif (v3 < v2), ...         ; filed under v0, v1 and v2
//! ```
//!
//! What a condition is filed under is called a *subject*. A condition that is missed here is only a fact
//! that goes unused. Building the index takes linear time, and a look-up is a binary search.

use super::Term;
use super::terms::{TermKind, Terms};
use crate::analysis::memory::PlaceId;
use crate::analysis::policy::limits::MAX_VISITS;
use crate::analysis::ssa::{
    Atom, ConditionId, ConditionSource, Def, Essa, Item, ScopedMap, ValueNumber,
};
use crate::clif::points::Point;
use crate::domain::{BinaryOp, UnaryOp};
use cranelift_codegen::entity::{EntityRef, EntitySet, entity_impl};
use cranelift_codegen::ir::Block;
use smallvec::SmallVec;

/// A value, the counter of a loop, or a length in memory that only grows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::analysis) struct ConditionSubject(u32);
entity_impl!(ConditionSubject, "subject");

pub(in crate::analysis) type Leaves = SmallVec<[ValueNumber; 8]>;

#[derive(Default)]
pub(in crate::analysis) struct ConditionIndex {
    conditions: ScopedMap<ConditionSubject, ConditionId>,
    /// The leaves of the conditions that are not checks.
    in_logic: EntitySet<ValueNumber>,
    pub has_overflow_tests: bool,
    /// How many of the conditions are checks.
    pub checks: usize,
    /// Subjects are numbered in this order: lengths, values, loops.
    first_vn: usize,
    first_block: usize,
}

impl ConditionIndex {
    pub fn compute(&mut self, essa: &Essa) {
        self.in_logic.clear();
        self.has_overflow_tests = false;
        self.checks = 0;
        self.first_vn = essa.loads.places.len();
        self.first_block = self.first_vn + essa.numbering.len();
        self.conditions.reset(self.first_block);
        for (id, condition) in &essa.conditions {
            let leaves = match (condition.atom, essa.arithmetic(condition.atom)) {
                (Atom::Compare(_, a, b), _) if only_bounds(essa, a, b) => continue,
                (Atom::Compare(_, a, b), _) | (_, Some((_, a, b))) => leaves(essa, &[a, b]),
                _ => continue,
            };
            self.has_overflow_tests |= !matches!(condition.atom, Atom::Compare(..));
            self.checks += usize::from(condition.source == ConditionSource::Check);
            // Every bounds check of a Wasm memory has its length for a leaf. Filed there, they would hide the
            // few conditions that say something of the length itself.
            let is_notable = condition.source == ConditionSource::Logic
                || leaves
                    .iter()
                    .all(|&leaf| essa.growing_place(leaf).is_some());
            for &leaf in &leaves {
                if condition.source == ConditionSource::Logic {
                    self.in_logic.insert(leaf);
                }
                match (essa.growing_place(leaf), essa.numbering[leaf].def) {
                    (Some(place), _) if is_notable => self.file(essa, Self::place(place), id),
                    (Some(_), _) => {}
                    (None, Def::Param(block, _)) if essa.points.is_header(block) => {
                        self.file(essa, self.vn(leaf), id);
                        self.file(essa, self.block(block), id);
                    }
                    (None, _) => self.file(essa, self.vn(leaf), id),
                }
            }
        }
        self.conditions.finish();
    }

    fn file(&mut self, essa: &Essa, subject: ConditionSubject, condition: ConditionId) {
        let scope = essa.conditions[condition].scope;
        let newest = self.conditions.open_at(subject, scope.start);
        if newest.is_none_or(|item| self.conditions[item] != condition) {
            self.conditions.file(subject, scope, condition);
        }
    }

    pub fn is_in_logic(&self, vn: ValueNumber) -> bool {
        self.in_logic.contains(vn)
    }

    pub fn place(place: PlaceId) -> ConditionSubject {
        ConditionSubject::new(place.index())
    }

    pub fn vn(&self, vn: ValueNumber) -> ConditionSubject {
        ConditionSubject::new(self.first_vn + vn.index())
    }

    fn block(&self, block: Block) -> ConditionSubject {
        ConditionSubject::new(self.first_block + block.index())
    }

    /// For a quotient or a product, it is the subject of the youngest term within it.
    pub fn subject(&self, terms: &Terms, mut term: Term) -> ConditionSubject {
        loop {
            term = match (terms[term].place, terms[term].kind) {
                (Some(place), _) | (_, TermKind::Length(place, _)) => return Self::place(place),
                (_, TermKind::Value(vn, _)) => return self.vn(vn),
                (_, TermKind::Counter(block)) => return self.block(block),
                (_, TermKind::Product(a, b)) => std::cmp::max_by_key(a, b, |&part| terms[part].age),
                (_, TermKind::Quotient(id)) => {
                    let parts = terms.division(id).dividend.terms();
                    parts
                        .max_by_key(|&part| (terms[part].place.is_none(), terms[part].age))
                        .expect("a dividend is no constant")
                }
            };
        }
    }

    /// Stands for the conditions that hold at the point: where it is the same, so are they.
    pub fn newest(&self, subject: ConditionSubject, point: Point) -> Option<Item> {
        self.conditions.newest(subject, point)
    }

    /// The conditions that an answer of `newest` stands for, newest first.
    pub fn starting_at(&self, newest: Item) -> impl Iterator<Item = ConditionId> {
        self.conditions
            .chain(Some(newest))
            .map(|item| self.conditions[item])
    }

    /// The conditions that hold at the point, newest first.
    pub fn of(&self, subject: ConditionSubject, point: Point) -> impl Iterator<Item = ConditionId> {
        self.conditions
            .chain(self.conditions.newest(subject, point))
            .map(|item| self.conditions[item])
    }
}

/// The values that may be terms in the expressions of `roots`.
pub(in crate::analysis) fn leaves(essa: &Essa, roots: &[ValueNumber]) -> Leaves {
    use BinaryOp::*;
    let (mut found, mut pending) = (Leaves::new(), Leaves::from_slice(roots));
    for _ in 0..MAX_VISITS {
        let Some(vn) = pending.pop() else { break };
        let by_constant = |b| essa.numbering.constant(b).is_some();
        let (may_be_term, may_expand) = match essa.numbering[vn].def {
            Def::Const(_) => (false, false),
            Def::Binary(Wrapping(_), ..)
            | Def::Unary(UnaryOp::Extend(_) | UnaryOp::Reduce | UnaryOp::Neg | UnaryOp::Not, _) => {
                (false, true)
            }
            Def::Binary(Shl | Shr(_), _, b) if by_constant(b) => (false, true),
            Def::Binary(Div(_) | Rem(_) | MulHigh(_) | And, _, b) => (true, by_constant(b)),
            Def::Binary(Or | Xor, ..) => (true, true),
            _ => (true, false),
        };
        if may_be_term {
            found.push(vn);
        }
        if may_expand {
            pending.extend(essa.clamp_covering(vn));
            (essa.numbering[vn].def.operands()).for_each(|operand| pending.push(operand));
        }
    }
    found
}

/// Whether `a` is its own term and `b` a constant, so that the range of `a` says as much as a constraint.
pub(super) fn only_bounds(essa: &Essa, a: ValueNumber, b: ValueNumber) -> bool {
    let inner = match essa.numbering[a].def {
        Def::Unary(UnaryOp::Extend(_), inner) => inner,
        _ => a,
    };
    essa.numbering.constant(b).is_some()
        && (essa.numbering[inner].def == Def::Opaque || essa.numbering[inner].is_boolean)
}
