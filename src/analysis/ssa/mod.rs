//! The function in extended SSA form (eSSA), as a table beside it.
//!
//! | Word | Meaning |
//! |---|---|
//! | value number | stands for an integer of up to 64 bits. Values that must be equal share one |
//! | atom | a comparison of two value numbers, or the statement that an operation does or does not overflow |
//! | condition | an atom that taking an edge, or passing a trap, has shown |
//! | scope | the points that one point dominates. A condition holds in the scope of its edge or trap |
//! | tag | a parameter that may tell by which edge its block was entered |
//! | pi | a new name for a value in the scope of a condition on it, which can have a range of its own |
//!
//! ```text
//! v2 = icmp ult v0, v1
//! brif v2, block1, block2
//! block1:  ...        ; the condition v0 < v1, a pi of v0 and a pi of v1
//! block2:  ...        ; the condition v0 >= v1, and two more pis
//! ```
//!
//! `--passes essa` writes the pis as block parameters. The analyses read the table, which needs no edit and
//! no undoing.
//!
//! It is sound because every run that reaches a point has passed the conditions whose scopes hold that point,
//! and their values have not been defined again since. The table does not borrow the function, and stays true
//! while the function is rewritten, since a rewrite never changes a value.
//!
//! One walk of the dominator tree (`reader`) builds it, in linear time.

mod clamps;
mod conditions;
mod consequences;
mod display;
mod distance;
mod division;
mod joins;
mod numbering;
mod pis;
mod reader;
mod scoped;

pub(crate) use conditions::{Atom, Literal, Test};
pub(crate) use distance::VnDistance;
pub(crate) use joins::MAX_TAG_DEPTH;
pub(crate) use numbering::{Def, Numbering, ValueNumber};
pub(super) use pis::implies;
pub(crate) use pis::{Condition, ConditionId, ConditionSource, Pi, Refinement};
pub(crate) use scoped::{Item, ScopedMap};

use crate::analysis::memory::{HintTable, Loads, PlaceId};
use crate::api::hints::Change;
use crate::clif::points::Points;
use crate::clif::snapshot::Snapshot;
use crate::domain::BinaryOp;
use cranelift_codegen::{
    dominator_tree::DominatorTree,
    entity::{PrimaryMap, SecondaryMap, packed_option::PackedOption},
    ir::{Block, Endianness, Function},
};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub(crate) struct ReadOptions<'a> {
    pub hints: &'a HintTable,
    pub endianness: Endianness,
}

#[derive(Default)]
pub(crate) struct Essa {
    pub points: Points,
    pub numbering: Numbering,
    pub loads: Loads,
    /// In the order of their scopes' starts.
    pub conditions: PrimaryMap<ConditionId, Condition>,
    pub pis: ScopedMap<ValueNumber, Pi>,
    pub dead: joins::DeadCode,
    /// The first integer parameter of each block with several in-edges. The others have the next numbers.
    first_params: SecondaryMap<Block, PackedOption<ValueNumber>>,
    /// By its join, each tag in the scope of a test of it.
    tag_tests: ScopedMap<Block, ValueNumber>,
    /// While reading: those whose scopes may still be open, the newest last.
    implications: Vec<consequences::Implication>,
    /// By its operand, the first clamp and its mask.
    clamps: FxHashMap<ValueNumber, (ValueNumber, u64)>,
}

impl Essa {
    /// Reads a function that has no unreachable block.
    pub fn compute(
        &mut self,
        func: &Function,
        domtree: &DominatorTree,
        snapshot: &Snapshot,
        options: ReadOptions<'_>,
    ) {
        self.points.compute(func, domtree, snapshot);
        self.numbering
            .reset(func.dfg.num_values(), snapshot.insts().len());
        self.loads.start();
        self.conditions.clear();
        self.pis.reset(self.points.inst_count() as usize);
        self.dead.clear();
        self.implications.clear();
        self.first_params.clear();
        self.tag_tests.reset(0);
        crate::reset_map(&mut self.clamps);
        reader::read(self, func, snapshot, options);
        self.pis.finish();
        self.tag_tests.finish();
    }

    /// Like [`Essa::growing_place`], for a length with or without a constant added.
    pub fn length_within(&self, vn: ValueNumber) -> Option<PlaceId> {
        match self.numbering[vn].def {
            Def::Binary(BinaryOp::ADD | BinaryOp::SUB, length, offset)
                if self.numbering.constant(offset).is_some() =>
            {
                self.growing_place(length)
            }
            _ => self.growing_place(vn),
        }
    }

    /// Where the value was loaded from, if a hint says that what is there only grows.
    pub fn growing_place(&self, vn: ValueNumber) -> Option<PlaceId> {
        match self.numbering[vn].def {
            Def::Load(place) if self.loads.places[place].change == Change::OnlyGrows => Some(place),
            _ => None,
        }
    }
}
