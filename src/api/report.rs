//! What the optimizer did: counts always, remarks on request.

use super::{Count, ExtensionRemark, LoopRemark, Reshaped};
use crate::Hints;
use cranelift_codegen::ir::{Block, Inst, SourceLoc};
use rustc_hash::FxHashSet;
use std::{fmt, ops::AddAssign};

/// A shape of instruction that the facts may decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CheckKind {
    /// `trapz` or `trapnz`.
    Trap,
    /// `uadd_overflow_trap`.
    OverflowTrap,
    /// `select_spectre_guard`.
    SpectreGuard,
    /// A `brif` to a block that ends in `trap`.
    BranchToTrap,
    /// A `brif` to a cold block that leaves the function in another way, as an exit to an interpreter does.
    BranchToExit,
    /// Any other `brif`.
    Branch,
    /// `br_table`.
    Table,
    /// `select`.
    Select,
    /// The flag of `uadd_overflow` or one of its kin.
    OverflowFlag,
}

impl CheckKind {
    /// Every kind, those that [trap](CheckKind::traps) first.
    pub const ALL: &[CheckKind] = &[
        Self::Trap,
        Self::OverflowTrap,
        Self::SpectreGuard,
        Self::BranchToTrap,
        Self::BranchToExit,
        Self::Branch,
        Self::Table,
        Self::Select,
        Self::OverflowFlag,
    ];

    /// Whether failing means a trap.
    pub fn traps(self) -> bool {
        self <= Self::BranchToTrap
    }

    /// Whether failing means a trap or a cold exit. [`Report::checks`] counts these kinds; the others may be
    /// the program's own logic.
    pub fn is_check(self) -> bool {
        self <= Self::BranchToExit
    }
}

impl fmt::Display for CheckKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Trap => "trap",
            Self::OverflowTrap => "overflow-trap",
            Self::SpectreGuard => "spectre-guard",
            Self::BranchToTrap => "branch-to-trap",
            Self::BranchToExit => "branch-to-exit",
            Self::Branch => "branch",
            Self::Table => "table",
            Self::Select => "select",
            Self::OverflowFlag => "overflow-flag",
        })
    }
}

/// How many checks there were, and how many of those went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The number that Cranelift's mid-end left, and those that went before it. Constant conditions and
    /// exact repeats of a trap, which it removes itself, are not counted.
    pub found: u64,
    /// The number removed.
    pub removed: u64,
}

impl Tally {
    /// The number that remain.
    pub fn kept(self) -> u64 {
        self.found - self.removed
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.found += other.found;
        self.removed += other.removed;
    }
}

/// A tally for each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tallies([Tally; CheckKind::ALL.len()]);

impl Tallies {
    pub fn add_kept(&mut self, kind: CheckKind) {
        self.0[kind as usize].found += 1;
    }

    pub fn has(&self, kind: CheckKind) -> bool {
        self.0[kind as usize].found > 0
    }

    pub fn add_removed(&mut self, kind: CheckKind) {
        self.0[kind as usize] += Tally {
            found: 1,
            removed: 1,
        };
    }
}

impl AddAssign for Tallies {
    fn add_assign(&mut self, other: Self) {
        for (mine, theirs) in self.0.iter_mut().zip(other.0) {
            *mine += theirs;
        }
    }
}

/// What [`Config::version_loops`](crate::Config::version_loops) has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Versioned {
    /// The loops that have a copy.
    pub loops: u64,
    /// The checks that the copies do without. The originals keep them, so a [`Tally`] counts them
    /// as kept.
    pub checks: u64,
    /// The instructions of those loops.
    pub copied_insts: u64,
}

impl AddAssign for Versioned {
    fn add_assign(&mut self, other: Self) {
        self.loops += other.loops;
        self.checks += other.checks;
        self.copied_insts += other.copied_insts;
    }
}

/// The accesses that [`Pass::Guards`](crate::Pass::Guards) has rewritten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GuardCounts {
    /// Those whose guard now poisons the index, and not the pointer.
    pub poisoned: u64,
    /// Those whose guard now clamps the index.
    pub leaders: u64,
    /// Those that use a leader's clamp, and have no guard of their own.
    pub followers: u64,
    /// The accesses to an array whose three tests for overflow are now one.
    pub fused: u64,
}

impl GuardCounts {
    pub(crate) fn total(self) -> u64 {
        self.poisoned + self.leaders + self.followers + self.fused
    }
}

impl AddAssign for GuardCounts {
    fn add_assign(&mut self, other: Self) {
        self.poisoned += other.poisoned;
        self.leaders += other.leaders;
        self.followers += other.followers;
        self.fused += other.fused;
    }
}

/// Why a check went or stayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// Removed: ranges and known bits decide it.
    ByRanges,
    /// Removed: relations between values decide it.
    ByRelations,
    /// Removed: no run reaches it, or nothing uses its result any more.
    Dead,
    /// Kept: nothing that is known implies its condition.
    Unproved,
    /// Kept: the search gave up. More fuel may prove it.
    OutOfFuel,
    /// Kept: it is needless only while branches are predicted rightly.
    Hardened,
    /// Kept: it fails whenever it is reached.
    AlwaysFails,
    /// Kept: [`Config::rewrite_limit`](crate::Config::rewrite_limit) was reached.
    OverLimit,
    /// Kept, but only in the loop that runs when a test before it fails. A copy does without it.
    Versioned,
    /// Kept: it was not tried, to save compile time. A greater [`Effort`](crate::Effort) tries it.
    NotTried,
    /// Removed: another check does its work. It shares the clamp of an earlier access, or is fused with the test before it.
    Shared,
}

impl Outcome {
    /// Whether the check is gone.
    pub fn is_removed(self) -> bool {
        matches!(
            self,
            Self::ByRanges | Self::ByRelations | Self::Dead | Self::Shared
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ByRanges => "removed by ranges",
            Self::ByRelations => "removed by relations",
            Self::Dead => "removed as dead code",
            Self::Shared => "removed: an earlier check now does its work",
            Self::Unproved => "kept: nothing known implies its condition",
            Self::OutOfFuel => "kept: the search ran out of fuel",
            Self::Hardened => "kept for hardening: the proof fails while a branch is mispredicted",
            Self::NotTried => "kept: not tried at this effort",
            Self::AlwaysFails => "kept: it always fails",
            Self::OverLimit => "kept: the rewrite limit was reached",
            Self::Versioned => {
                "versioned: kept only in the loop that runs if a test before it fails"
            }
        })
    }
}

/// One fact in a [`Remark`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evidence {
    /// The fact, such as `v10 <u v5`, over the values that the function had on input.
    pub text: String,
    /// The source location of the instruction that establishes it; the default if there is none.
    pub srcloc: SourceLoc,
}

/// The decision on one check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The instruction, after Cranelift's mid-end, which may have made it in place of another. For a
    /// check that the early stage removed, it is the input's.
    pub inst: Inst,
    /// Its source location.
    pub srcloc: SourceLoc,
    /// Its shape.
    pub kind: CheckKind,
    /// Why it went or stayed.
    pub outcome: Outcome,
    /// What was proved or, if the check stays, what was missing.
    pub condition: String,
    /// The facts of the proof or, if the check stays, what was known of its operands.
    pub facts: Vec<Evidence>,
    /// If the check stays, and a second load of some place hides what is known: that load, an instruction that
    /// may have changed the place, and then the alias regions or hints that would help.
    pub causes: Vec<Evidence>,
    /// One guard or hint with which the check would go, if it stays and one was found.
    pub remedy: Option<Remedy>,
    /// If this is a copy that [peeling](crate::Pass::Peel) has made for a loop's first trip: that loop's header
    /// in the input. The check on the other trips has a remark of its own.
    pub first_trip_of: Option<Block>,
}

/// One more fact, with which a kept check goes. Whether it is true is for the embedder to say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remedy {
    /// The fact, such as `v3 <=u v7`. Test it as soon as its values are defined.
    pub condition: String,
    /// The same fact as the [text of a hint](crate::Hints::add_comment), if a hint can say it.
    pub hint: Option<String>,
}

/// How often a peephole rule fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleCount {
    /// The opcode that the rule rewrites, such as `band`.
    pub operation: &'static str,
    /// The name of the rule. Rules may come and go in any release.
    pub name: &'static str,
    /// The number of rewrites.
    pub count: u64,
}

/// What the optimizer did to a function. Add reports with `+=`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub(crate) tallies: Tallies,
    /// A count for each rule, or none at all.
    pub(crate) rules: Vec<u64>,
    pub(crate) versioned: Versioned,
    pub(crate) guards: GuardCounts,
    pub(crate) reshaped: Reshaped,
    pub(crate) loop_remarks: Vec<LoopRemark>,
    /// Without those of guards, of which an audit tests more than are made.
    pub(crate) rewrites: u64,
    pub(crate) steps: u64,
    pub(crate) ran_out_of_fuel: bool,
    pub(crate) unaudited_facts: u64,
    pub(crate) remarks: Vec<Remark>,
    pub(crate) extensions: Count,
    pub(crate) paid_extensions: Count,
    pub(crate) extension_remarks: Vec<ExtensionRemark>,
    pub(crate) unmatched_hints: Hints,
}

impl Report {
    /// The count over all kinds that [trap or take a cold exit](CheckKind::is_check). A check that
    /// [peeling](crate::Pass::Peel) has copied is counted twice: on the first trip, and on the others.
    pub fn checks(&self) -> Tally {
        let mut total = Tally::default();
        for &kind in CheckKind::ALL.iter().filter(|kind| kind.is_check()) {
            total += self.tally(kind);
        }
        total
    }

    /// The count for one kind, which need not be one that traps.
    pub fn tally(&self, kind: CheckKind) -> Tally {
        self.tallies.0[kind as usize]
    }

    /// The count of `uextend` and `sextend` to types of up to 64 bits.
    pub fn extensions(&self) -> Count {
        self.extensions
    }

    /// The count of those that are neither free on the target nor directly on a load.
    pub fn paid_extensions(&self) -> Count {
        self.paid_extensions
    }

    /// The count for every peephole rule, zero or not, grouped by operation.
    pub fn rules(&self) -> impl Iterator<Item = RuleCount> + use<> {
        let counts = self.rules.iter().copied().chain(std::iter::repeat(0));
        let rules = super::RULES.into_iter().zip(counts);
        let mut all: Vec<_> = rules
            .map(|((operation, name), count)| RuleCount {
                operation,
                name,
                count,
            })
            .collect();
        all.sort_by_key(|rule| rule.operation);
        all.into_iter()
    }

    /// The loops that were versioned.
    pub fn versioned(&self) -> Versioned {
        self.versioned
    }

    /// The guarded accesses that were rewritten.
    pub fn guards(&self) -> GuardCounts {
        self.guards
    }

    /// The loads that were hoisted, and the loops that were peeled or rotated.
    pub fn reshaped(&self) -> Reshaped {
        self.reshaped
    }

    /// A remark on each [transform](crate::LoopTransform) of each loop of the input, by the numbers of their
    /// headers. Empty unless [`Config::remarks`](crate::Config::remarks) is on.
    pub fn loop_remarks(&self) -> &[LoopRemark] {
        &self.loop_remarks
    }

    /// The rewrites made, as [`Config::rewrite_limit`](crate::Config::rewrite_limit) counts them.
    pub fn rewrites(&self) -> u64 {
        self.rewrites + self.guards.total()
    }

    /// The steps that the search for relations took, as
    /// [`Config::fuel_per_inst`](crate::Config::fuel_per_inst) counts them.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// How many derived facts an [audit](crate::Config::audit) left without a test, because no
    /// instruction can compute them. It is 0 with no audit.
    pub fn unaudited_facts(&self) -> u64 {
        self.unaudited_facts
    }

    /// Whether an analysis stopped for lack of fuel. The output is valid all the same.
    ///
    /// The short searches for the program's own logic and for widths stop after many failures, and
    /// that does not count.
    pub fn ran_out_of_fuel(&self) -> bool {
        self.ran_out_of_fuel
    }

    /// The hints that matched no load, no call and no use of a value, and the relations that were
    /// believed nowhere. Unless they are shared by many
    /// functions, look for a wrong offset, region or type.
    pub fn unmatched_hints(&self) -> &Hints {
        &self.unmatched_hints
    }

    /// A remark on every check, in the order of the function; on a plain `brif`, `br_table` or
    /// `select`, only if it was decided or leads to a cold block. Empty unless
    /// [`Config::remarks`](crate::Config::remarks) is on.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// A remark on every extension, in the order of the function. Empty unless
    /// [`Config::remarks`](crate::Config::remarks) is on.
    pub fn extension_remarks(&self) -> &[ExtensionRemark] {
        &self.extension_remarks
    }
}

impl Report {
    /// Takes these checks, which were counted as kept, for removed.
    pub(crate) fn count_as_shared(&mut self, kind: CheckKind, checks: &FxHashSet<Inst>) {
        self.tallies.0[kind as usize].removed += checks.len() as u64;
        for remark in &mut self.remarks {
            if checks.contains(&remark.inst) && !remark.outcome.is_removed() {
                remark.outcome = Outcome::Shared;
                remark.condition.clear();
                remark.facts.clear();
                remark.remedy = None;
            }
        }
    }
}

impl AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.tallies += other.tallies;
        self.rules
            .resize(self.rules.len().max(other.rules.len()), 0);
        for (mine, theirs) in self.rules.iter_mut().zip(other.rules) {
            *mine += theirs;
        }
        self.versioned += other.versioned;
        self.guards += other.guards;
        self.reshaped += other.reshaped;
        self.loop_remarks.extend(other.loop_remarks);
        self.rewrites += other.rewrites;
        self.steps += other.steps;
        self.ran_out_of_fuel |= other.ran_out_of_fuel;
        self.unaudited_facts += other.unaudited_facts;
        self.remarks.extend(other.remarks);
        self.extensions += other.extensions;
        self.paid_extensions += other.paid_extensions;
        self.extension_remarks.extend(other.extension_remarks);
        self.unmatched_hints.append(other.unmatched_hints);
    }
}

/// A table of the counts, a kind a line.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { found, removed } = self.checks();
        writeln!(f, "removed {removed} of {found} checks")?;
        for &kind in CheckKind::ALL {
            let Tally { found, removed } = self.tally(kind);
            if found > 0 {
                writeln!(f, "  {kind:<16}{removed:>7} of {found}")?;
            }
        }
        let (all, paid) = (self.extensions, self.paid_extensions);
        if all.before > 0 {
            writeln!(
                f,
                "extensions: {} before, {} after; paid: {} before, {} after",
                all.before, all.after, paid.before, paid.after
            )?;
        }
        if self.reshaped != Reshaped::default() {
            let Reshaped {
                hoisted_loads,
                peeled,
                rotated,
                copied_insts,
            } = self.reshaped;
            writeln!(
                f,
                "hoisted {hoisted_loads} loads; peeled {peeled} loops and rotated {rotated}, which copied {copied_insts} instructions"
            )?;
        }
        if self.versioned.loops > 0 {
            let Versioned {
                loops,
                checks,
                copied_insts,
            } = self.versioned;
            writeln!(
                f,
                "versioned {loops} loops of {copied_insts} instructions, whose copies lose {checks} checks"
            )?;
        }
        if self.guards.total() > 0 {
            let GuardCounts {
                poisoned,
                leaders,
                followers,
                fused,
            } = self.guards;
            writeln!(
                f,
                "guarded accesses: {poisoned} poison their index, {leaders} clamp it, {followers} share a clamp, {fused} have fused tests"
            )?;
        }
        let fired: Vec<_> = self.rules().filter(|rule| rule.count > 0).collect();
        for group in fired.chunk_by(|a, b| a.operation == b.operation) {
            writeln!(f, "rules for {}", group[0].operation)?;
            for RuleCount { name, count, .. } in group {
                writeln!(f, "  {name:<26}{count:>7}")?;
            }
        }
        for hint in self.unmatched_hints.to_string().lines() {
            writeln!(f, "matched nothing{hint}")?;
        }
        if self.unaudited_facts > 0 {
            writeln!(
                f,
                "facts that the audit does not test: {}",
                self.unaudited_facts
            )?;
        }
        write!(f, "{} steps of search", self.steps)?;
        if self.ran_out_of_fuel {
            write!(f, "; ran out of fuel")?;
        }
        Ok(())
    }
}
