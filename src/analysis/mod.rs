//! All that can be known of a function's integers, behind the questions that transforms ask.
//!
//! ```text
//! trapz (v1 <u v2), heap_oob
//! trapz (v2 != 0), user1        ; by ranges: past the first trap, v2 is in 1..
//! trapz (v1 <=u v2), user2      ; by relations: v1 <u v2
//! ```
//!
//! An *atom* is a comparison of two value numbers, or says that an operation fits or overflows. A
//! *literal* says that a value is zero or that it is not. Every question names a point, and the answer
//! holds in every run that reaches that point; [`Trust`] says whether mispredicted runs count.
//!
//! Nothing here changes a function. Reading one takes linear time. Facts are derived on demand, and the
//! search for relations draws on a counted budget.

mod branch_free;
pub(crate) mod certificate;
pub(crate) mod memory;
mod policy;
mod ranges;
mod relations;
pub(crate) mod ssa;

pub(crate) use branch_free::BranchFree;
pub(crate) use policy::budget::{Allowances, Asker};
pub(crate) use policy::limits::Limit;
pub(crate) use ranges::RangeClaim;
pub(crate) use relations::{LinearExpr, LoopRole, LoopView, Step, Term, TermKind, Terms};

use crate::analysis::ssa::{Atom, Def, Essa, Literal, Numbering, ReadOptions, Test, ValueNumber};
use crate::clif::edges::Edge;
use crate::clif::points::{Point, Points, Site};
use crate::clif::snapshot::Snapshot;
use crate::domain::{BinaryOp, Range, Sign};
use crate::{Config, Pass};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::{Context, isa::TargetIsa};
use memory::HintTable;
use policy::budget::Budget;
use ranges::Ranges;
use relations::Relations;
use std::fmt;

/// How deep a test is followed through `and` and `or`.
const MAX_TEST_DEPTH: u8 = 4;
/// A function with no more conditions than this can afford every range.
const FEW_CONDITIONS: usize = 32;

/// Which runs a fact must hold in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Trust {
    /// Those that really happen.
    #[default]
    Executed,
    /// Also those that a processor starts on a mispredicted branch, or past a trap.
    Speculated,
}

/// Why something was not proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Miss {
    Unproved,
    /// A limit cut the search short.
    Limit(Limit),
    OutOfFuel,
}

#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub config: &'a Config,
    pub isa: &'a dyn TargetIsa,
    pub hints: &'a HintTable,
}

#[derive(Default)]
pub(crate) struct Analysis {
    essa: Essa,
    branch_free: BranchFree,
    executed: Ranges,
    speculated: Ranges,
    relations: Relations,
    uses_ranges: bool,
    uses_relations: bool,
    budget: Budget,
}

impl Analysis {
    /// Reads a function that has no unreachable block, in linear time. Facts are derived only on
    /// demand.
    pub fn compute(&mut self, ctx: &Context, snapshot: &Snapshot, options: Options<'_>) {
        let Options { config, isa, hints } = options;
        let options = ReadOptions {
            hints,
            endianness: isa.endianness(),
        };
        self.essa
            .compute(&ctx.func, &ctx.domtree, snapshot, options);
        self.branch_free = BranchFree::of(isa);
        self.executed
            .reset(Trust::Executed, self.branch_free, config.audit);
        self.speculated
            .reset(Trust::Speculated, self.branch_free, config.audit);
        self.relations.reset(config.keeps_proofs());
        self.uses_ranges = config.runs(Pass::Ranges);
        self.uses_relations = config.runs(Pass::Relations);
        self.budget = Budget::new(config, self.essa.points.inst_count());
    }

    pub fn points(&self) -> &Points {
        &self.essa.points
    }

    pub fn numbering(&self) -> &Numbering {
        &self.essa.numbering
    }

    /// The whole eSSA table, for those who put facts into words or into code.
    pub fn ssa(&self) -> &Essa {
        &self.essa
    }

    pub fn branch_free(&self) -> BranchFree {
        self.branch_free
    }

    /// The range of a value number at a point that it dominates.
    pub fn range(&mut self, vn: ValueNumber, point: Point, trust: Trust) -> Range {
        match trust {
            Trust::Executed => self.executed.at(&self.essa, vn, point),
            Trust::Speculated => self.speculated.of(&self.essa, vn),
        }
    }

    /// Whether ranges show that the literal holds at the point, or that it does not.
    pub fn by_ranges(&mut self, literal: Literal, point: Point, trust: Trust) -> Option<bool> {
        self.evaluate(literal, point, trust, MAX_TEST_DEPTH)
    }

    fn evaluate(
        &mut self,
        literal: Literal,
        point: Point,
        trust: Trust,
        depth: u8,
    ) -> Option<bool> {
        let (a, b, decisive) = match self.essa.numbering.test(literal) {
            Test::Atom(atom @ Atom::Compare(..)) => return self.atom_by_ranges(atom, point, trust),
            Test::Atom(atom) => {
                return self
                    .atom_by_ranges(atom, point, trust)
                    .or_else(|| self.whole(literal, point, trust));
            }
            Test::Both(a, b) => (a, b, false),
            Test::Either(a, b) => (a, b, true),
        };
        let mut part = |part| self.evaluate(part, point, trust, depth.checked_sub(1)?);
        match (part(a), part(b)) {
            (a, b) if a == Some(decisive) || b == Some(decisive) => Some(decisive),
            (Some(_), Some(_)) => Some(!decisive),
            _ => self.whole(literal, point, trust),
        }
    }

    fn whole(&mut self, literal: Literal, point: Point, trust: Trust) -> Option<bool> {
        Some(self.range(literal.vn, point, trust).truth()? == literal.truth)
    }

    /// Whether ranges show that the atom holds at the point, or that it does not.
    pub fn atom_by_ranges(&mut self, atom: Atom, point: Point, trust: Trust) -> Option<bool> {
        match atom {
            Atom::Compare(cc, a, b) if a == b => Some(ssa::implies(IntCC::Equal, cc)),
            Atom::Compare(_, a, b) if self.is_hopeless(a, b, point) => None,
            Atom::Compare(cc, a, b) => self
                .range(a, point, trust)
                .compare(cc, self.range(b, point, trust)),
            Atom::Fits(sign, _) | Atom::Overflows(sign, _) => {
                let (op, a, b) = self.essa.arithmetic(atom)?;
                let overflows = op.overflows(
                    sign,
                    self.range(a, point, trust),
                    self.range(b, point, trust),
                )?;
                Some(overflows == matches!(atom, Atom::Overflows(..)))
            }
        }
    }

    /// Whether one side may be anything. Only an extreme constant on the other side could then decide
    /// a comparison, which in a large function is not worth solving for.
    fn is_hopeless(&self, a: ValueNumber, b: ValueNumber, point: Point) -> bool {
        let Essa { numbering, pis, .. } = &self.essa;
        let is_untested = |vn| pis.newest(vn, point).is_none();
        let is_unknown = |vn: ValueNumber| {
            let base = match numbering[vn].def {
                Def::Binary(BinaryOp::ADD | BinaryOp::SUB, base, _) => base,
                _ => vn,
            };
            numbering[base].def == Def::Opaque && is_untested(base) && is_untested(vn)
        };
        self.essa.conditions.len() > FEW_CONDITIONS
            && numbering.constant(b).is_none()
            && (is_unknown(b) || is_unknown(a))
    }

    /// Shows by relations that the literal holds at the site, in the runs that really happen.
    pub fn by_relations(&mut self, literal: Literal, site: Site, asker: Asker) -> Result<(), Miss> {
        // Ranges may decide each part of a test, and would then do so with every pass off.
        if !self.uses_relations {
            return Err(Miss::Unproved);
        }
        self.prove(
            self.essa.numbering.test(literal),
            &[],
            site,
            asker,
            MAX_TEST_DEPTH,
        )
    }

    /// Shows that the test holds in the runs in which the `given` literals do.
    fn prove(
        &mut self,
        test: Test,
        given: &[Literal],
        site: Site,
        asker: Asker,
        depth: u8,
    ) -> Result<(), Miss> {
        let mut part = |part: Literal, given: &[Literal]| {
            let depth = depth.checked_sub(1).ok_or(Miss::Unproved)?;
            match self.evaluate(part, site.point, Trust::Executed, 0) {
                Some(holds) => holds.then_some(()).ok_or(Miss::Unproved),
                None => self.prove(self.essa.numbering.test(part), given, site, asker, depth),
            }
        };
        match test {
            Test::Both(a, b) => part(a, given).and_then(|()| part(b, given)),
            // Only the runs in which `a` fails need `b`.
            Test::Either(a, b) => part(a, given).or_else(|first| {
                part(b, &[given, &[!a]].concat()).map_err(|second| first.max(second))
            }),
            Test::Atom(atom) => self.search(atom, given, site, asker),
        }
    }

    /// Shows by relations that the atom holds at the site, in the runs that really happen.
    pub fn atom_by_relations(&mut self, atom: Atom, site: Site, asker: Asker) -> Result<(), Miss> {
        self.search(atom, &[], site, asker)
    }

    fn search(
        &mut self,
        atom: Atom,
        given: &[Literal],
        site: Site,
        asker: Asker,
    ) -> Result<(), Miss> {
        if !self.uses_relations {
            return Err(Miss::Unproved);
        }
        if self.was_tested(atom, site.point) {
            return Ok(());
        }
        self.budget.allowance(asker).ok_or(Miss::Unproved)?;
        let asker = self
            .relations
            .asker(&self.essa, atom, site, asker)
            // Triage sees only conditions, and the given literals are none.
            .or((!given.is_empty()).then_some(asker))
            .ok_or(Miss::Unproved)?;
        let steps = self.budget.allowance(asker).ok_or(Miss::Unproved)?;
        let attempt =
            self.relations
                .prove(&self.essa, &mut self.executed, atom, given, site, steps);
        self.budget.pay(asker, attempt.steps, attempt.proved);
        if attempt.ran_out
            && steps < self.budget.full_steps(asker)
            && (asker == Asker::Check || self.budget.is_spent())
        {
            self.budget.ran_out = true;
            return Err(Miss::OutOfFuel);
        }
        if attempt.proved {
            return Ok(());
        }
        Err(attempt.limit.map_or(Miss::Unproved, Miss::Limit))
    }

    /// Whether the same test, or a stronger one of the same two value numbers, has been passed.
    fn was_tested(&mut self, atom: Atom, point: Point) -> bool {
        let earlier = self.essa.earlier_test(atom, point);
        earlier
            .inspect(|&condition| self.relations.record(Step::Condition(condition)))
            .is_some()
    }

    /// Records that no run takes the edge. Later questions about the runs that really happen leave it out.
    pub fn kill(&mut self, func: &Function, edge: Edge) {
        self.essa.kill(func, edge);
    }

    /// Whether every way to the block has been [killed](Self::kill).
    pub fn is_dead(&self, block: Block) -> bool {
        self.essa.dead.has_block(block)
    }

    /// Whether ranges alone may decide a check.
    pub fn uses_ranges(&self) -> bool {
        self.uses_ranges
    }

    /// The steps that the search has taken.
    pub fn steps(&self) -> u64 {
        self.budget.spent
    }

    pub fn ran_out_of_fuel(&self) -> bool {
        self.budget.ran_out || self.executed.gave_up() || self.speculated.gave_up()
    }

    /// The steps of all proofs by relations so far. Kept only for remarks and audits.
    pub fn proof_log(&self) -> &[Step] {
        self.relations.proof_log()
    }

    pub fn terms(&self) -> &Terms {
        self.relations.terms()
    }

    /// Every range that has been derived. Complete only in an audit.
    pub fn range_claims(&self) -> impl Iterator<Item = RangeClaim> {
        self.executed
            .claims(&self.essa)
            .chain(self.speculated.claims(&self.essa))
    }

    /// Each value number that has been found to equal an expression modulo 2^w, with the expression.
    pub fn congruences(&self) -> impl Iterator<Item = (ValueNumber, &LinearExpr)> {
        self.relations.congruences()
    }

    /// Each value number that has been given an expression, with the signedness and the expression.
    pub fn equations(&self) -> impl Iterator<Item = (ValueNumber, Sign, &LinearExpr)> {
        self.relations.equations()
    }
}

/// The tables, with all that has been derived so far.
impl fmt::Display for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let essa = &self.essa;
        write!(
            f,
            "{essa}{}{}{}",
            self.executed.display(essa),
            self.speculated.display(essa),
            self.relations.display(essa)
        )
    }
}
