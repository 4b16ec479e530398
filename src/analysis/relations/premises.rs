//! What a goal may assume beyond the conditions at its point.
//!
//! A *premise* is a constraint that the search has assumed for a while. It is either the *hypothesis* of
//! an open induction, or a *case*: the condition of a `select` while one arm is looked at, what an edge must
//! have passed to a join, or the failure of one side of an `or`.
//!
//! ```text
//! v3 = select (a < b), a, b       ; the goal for the arm `a` has the case b - a - 1 >= 0
//! ```
//!
//! Premises form lists that share their tails, and equal lists have one number. So a goal's context is a
//! few words, and the memo can keep a result with all that it rests on. Adding one costs one look-up.

use super::LinearExpr;
use super::constraints::{ConstraintId, Constraints};
use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::Block;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Index;

/// The newest premise of a list, which stands for the list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Premise(u32);
entity_impl!(Premise, "premise");

#[derive(Clone, Copy)]
pub(super) struct PremiseData {
    pub older: Option<Premise>,
    /// For a hypothesis: the loop header, on each earlier entry to which the constraint held.
    pub header: Option<Block>,
    pub constraint: ConstraintId,
}

impl PremiseData {
    /// Constraints are compared by what they say, since the search makes the same one many times.
    fn key(
        self,
        constraints: &Constraints,
    ) -> (Option<Premise>, Option<Block>, &LinearExpr, &[LinearExpr]) {
        let fact = &constraints[self.constraint].fact;
        (
            self.older,
            self.header,
            fact,
            constraints.side_conditions(self.constraint),
        )
    }
}

#[derive(Default)]
pub(super) struct Premises {
    items: PrimaryMap<Premise, PremiseData>,
    table: HashTable<Premise>,
}

impl Premises {
    pub fn clear(&mut self) {
        if self.table.capacity() > crate::MAX_SPARE_CAPACITY {
            *self = Self::default();
        }
        self.items.clear();
        self.table.clear();
    }

    /// The list `premise.older` with one more constraint.
    pub fn add(&mut self, premise: PremiseData, constraints: &Constraints) -> Premise {
        let key = premise.key(constraints);
        let hash = FxBuildHasher.hash_one(key);
        let items = &self.items;
        if let Some(&known) = self
            .table
            .find(hash, |&id| items[id].key(constraints) == key)
        {
            return known;
        }
        let id = self.items.push(premise);
        let rehash = |&id: &Premise| FxBuildHasher.hash_one(self.items[id].key(constraints));
        self.table.insert_unique(hash, id, rehash);
        id
    }

    /// The premises of a list, newest first.
    pub fn list(&self, newest: Option<Premise>) -> impl Iterator<Item = PremiseData> {
        std::iter::successors(newest.map(|id| self.items[id]), |item| {
            item.older.map(|id| self.items[id])
        })
    }
}

impl Index<Premise> for Premises {
    type Output = PremiseData;

    fn index(&self, premise: Premise) -> &PremiseData {
        &self.items[premise]
    }
}
