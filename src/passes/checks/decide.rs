//! Asks the analysis about a check: ranges first, which are cheap, then relations. Nothing is edited.

use super::decode::{Check, Role, Shape};
use crate::analysis::ssa::{Atom, Literal, Test};
use crate::analysis::{Allowances, Analysis, Asker, Limit, Miss, Trust};
use crate::clif::edges::{Edge, are_alike, destinations};
use crate::clif::points::Site;
use crate::clif::snapshot::Snapshot;
use crate::domain::{Interval, Sign};
use crate::rewrite::{Aliases, Hardening};
use crate::{CheckKind, Effort, Outcome};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Value};
use std::ops::{Not, Range};

/// A statement on which a check depends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Question {
    Literal(Literal),
    Atom(Atom),
}

impl Not for Question {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Literal(literal) => Self::Literal(!literal),
            Self::Atom(atom) => Self::Atom(!atom),
        }
    }
}

impl Question {
    /// What it tests, one level down.
    pub fn test(self, analysis: &Analysis) -> Test {
        match self {
            Self::Literal(literal) => analysis.numbering().test(literal),
            Self::Atom(atom) => Test::Atom(atom),
        }
    }

    fn by_ranges(self, analysis: &mut Analysis, site: Site, trust: Trust) -> Option<bool> {
        match self {
            _ if !analysis.uses_ranges() => None,
            Self::Literal(literal) => analysis.by_ranges(literal, site.point, trust),
            Self::Atom(atom) => analysis.atom_by_ranges(atom, site.point, trust),
        }
    }

    fn by_relations(self, analysis: &mut Analysis, site: Site, asker: Asker) -> Result<(), Miss> {
        match self {
            Self::Literal(literal) => analysis.by_relations(literal, site, asker),
            Self::Atom(atom) => analysis.atom_by_relations(atom, site, asker),
        }
    }
}

/// How a decided check is to be rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    /// The check's question always has this answer.
    Answer(bool),
    /// Every edge that a `br_table` can take is like the one with this index.
    Jump(usize),
    /// Its default is never taken, and may go where this edge does.
    DropDefault(usize),
}

#[derive(Clone)]
pub(crate) struct Verdict {
    pub outcome: Outcome,
    /// There is one exactly if the outcome is a removal.
    pub edit: Option<Edit>,
    /// What was proved or, if nothing was, what would have removed the check.
    pub question: Option<Question>,
    /// The steps of its proof, in the analysis's log.
    pub proof: Range<usize>,
    /// What cut the search short.
    pub limit: Option<Limit>,
}

impl Verdict {
    pub fn untried(check: &Check) -> Self {
        Self {
            outcome: Outcome::NotTried,
            edit: None,
            question: check.question,
            proof: 0..0,
            limit: None,
        }
    }

    pub fn keep(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        self.edit = None;
    }
}

/// Who asks for the answer "yes", and who for "no" if that is of use. It sets how long a search may be.
type Askers = (Asker, Option<Asker>);

const CHECK: Askers = (Asker::Check, None);
const NO_SEARCH: Askers = (Asker::Latch, Some(Asker::Latch));

pub(crate) struct Judge<'a> {
    pub func: &'a Function,
    pub snapshot: &'a Snapshot,
    pub analysis: &'a mut Analysis,
    pub hardening: &'a mut Hardening,
    pub effort: Effort,
    /// Whether the function has checks that trap. A branch that merely leaves it is then no check.
    pub has_traps: bool,
}

impl Judge<'_> {
    pub fn decide(&mut self, check: &Check) -> Verdict {
        let mut verdict = Verdict::untried(check);
        verdict.outcome = Outcome::Unproved;
        match (check.shape, check.kind) {
            (Shape::Trap | Shape::OverflowTrap, _) => {
                if self.ask(check.site, &mut verdict, CHECK) == Some(false) {
                    verdict.keep(Outcome::AlwaysFails);
                    verdict.question = check.question;
                }
            }
            // The losing side may do anything: no run goes there.
            (Shape::Branch { role, .. }, _) => {
                self.ask(check.site, &mut verdict, self.askers(role));
            }
            (Shape::Table { index }, _) => self.table(check, index, &mut verdict),
            (Shape::Select { .. }, CheckKind::SpectreGuard) => {
                match self.hardening.trust_for_guards() {
                    Trust::Speculated => {
                        self.ask_ranges(check.site, &mut verdict, Trust::Speculated);
                    }
                    Trust::Executed => {
                        self.ask(check.site, &mut verdict, self.askers(Role::SlowPath));
                    }
                }
            }
            (Shape::Select { result, .. }, _) => {
                self.ask_to_replace(check, result, &mut verdict, self.askers(Role::Logic))
            }
            (Shape::Flag { flag }, _) => self.ask_to_replace(check, flag, &mut verdict, CHECK),
        }
        verdict
    }

    /// Asks only ranges about a branch. The edge that it never takes then counts at no join.
    pub(super) fn glance(&mut self, check: &Check) -> Verdict {
        let mut verdict = Verdict::untried(check);
        verdict.outcome = Outcome::Unproved;
        let answer = self.ask_ranges(check.site, &mut verdict, Trust::Executed);
        self.kill_other_edge(check, answer);
        verdict
    }

    /// Goes on with a branch that has had its [glance](Self::glance).
    pub(super) fn search_branch(&mut self, check: &Check, role: Role, verdict: &mut Verdict) {
        if verdict.edit.is_none() {
            let answer = self.ask_relations(check.site, verdict, self.askers(role));
            self.kill_other_edge(check, answer);
        }
    }

    fn kill_other_edge(&mut self, check: &Check, answer: Option<bool>) {
        if let (Shape::Branch { likely, .. }, Some(answer)) = (check.shape, answer) {
            let edge = Edge {
                from: check.site.block,
                branch: check.inst,
                index: u32::from(answer == likely),
            };
            self.analysis.kill(self.func, edge);
        }
    }

    fn askers(&self, role: Role) -> Askers {
        let allowances = Allowances::of(self.effort);
        let logic = allowances.logic;
        let exit = if self.has_traps {
            allowances.exit_among_traps
        } else {
            Asker::EarlyExit
        };
        match role {
            Role::Trap => CHECK,
            Role::SlowPath => (Asker::Check, Some(logic)),
            Role::Latch => NO_SEARCH,
            Role::Exit => (exit, Some(logic)),
            Role::TwoExits => (exit, Some(exit)),
            Role::Logic => (logic, Some(logic)),
        }
    }

    /// Whether the verdict's question is true in every run that really happens, or false in every one.
    fn ask(&mut self, site: Site, verdict: &mut Verdict, askers: Askers) -> Option<bool> {
        self.ask_ranges(site, verdict, Trust::Executed)
            .or_else(|| self.ask_relations(site, verdict, askers))
    }

    fn ask_relations(
        &mut self,
        site: Site,
        verdict: &mut Verdict,
        (yes, no): Askers,
    ) -> Option<bool> {
        let question = verdict.question?;
        for (asked, asker) in [(question, Some(yes)), (!question, no)] {
            let start = self.analysis.proof_log().len();
            match asked.by_relations(self.analysis, site, asker?) {
                Ok(()) => {
                    *verdict = Verdict {
                        outcome: Outcome::ByRelations,
                        edit: Some(Edit::Answer(asked == question)),
                        question: Some(asked),
                        proof: start..self.analysis.proof_log().len(),
                        limit: None,
                    };
                    return Some(asked == question);
                }
                Err(Miss::OutOfFuel) => verdict.outcome = Outcome::OutOfFuel,
                Err(Miss::Limit(limit)) => verdict.limit = verdict.limit.or(Some(limit)),
                Err(Miss::Unproved) => {}
            }
        }
        None
    }

    fn ask_ranges(&mut self, site: Site, verdict: &mut Verdict, trust: Trust) -> Option<bool> {
        let question = verdict.question?;
        let answer = question.by_ranges(self.analysis, site, trust)?;
        verdict.outcome = Outcome::ByRanges;
        verdict.edit = Some(Edit::Answer(answer));
        verdict.question = Some(if answer { question } else { !question });
        Some(answer)
    }

    /// Asks a question by whose answer `value` is to be replaced, which hardening may forbid.
    fn ask_to_replace(
        &mut self,
        check: &Check,
        value: Value,
        verdict: &mut Verdict,
        askers: Askers,
    ) {
        let Some((answer, question)) = self.ask(check.site, verdict, askers).zip(check.question)
        else {
            return;
        };
        let trust =
            (self.hardening).trust_for(self.func, self.snapshot, &Aliases::default(), value);
        if trust == Trust::Speculated
            && question.by_ranges(self.analysis, check.site, trust) != Some(answer)
        {
            verdict.keep(Outcome::Hardened);
        }
    }

    /// A table whose possible edges are all alike is a jump. Otherwise its default may be impossible.
    fn table(&mut self, check: &Check, index: Value, verdict: &mut Verdict) {
        let Some(index) = self
            .analysis
            .numbering()
            .of(index)
            .filter(|_| self.analysis.uses_ranges())
        else {
            return;
        };
        let range = self
            .analysis
            .range(index, check.site.point, Trust::Executed);
        let Interval { low, high } = range.interval(Sign::Unsigned);
        let (func, calls) = (self.func, destinations(self.func, check.inst));
        let len = calls.len() as i128 - 1;
        let entries = (low..=high.min(len - 1))
            .filter(|&entry| range.contains(entry as u64))
            .map(|entry| entry as usize + 1);
        let mut possible = entries.clone().chain((high >= len).then_some(0));
        let Some(first) = possible.next() else {
            return;
        };
        if possible.all(|edge| are_alike(func, calls[edge], calls[first])) {
            verdict.outcome = Outcome::ByRanges;
            verdict.edit = Some(Edit::Jump(first));
            return;
        }
        let target = |edge: usize| calls[edge].block(&func.dfg.value_lists);
        if entries.clone().all(|edge| target(edge) != target(0))
            && let Some(len) = self.analysis.numbering().table_length(len as u64)
        {
            verdict.question = Some(Question::Atom(Atom::Compare(
                IntCC::UnsignedLessThan,
                index,
                len,
            )));
            match self.ask(check.site, verdict, CHECK) {
                Some(true) => verdict.edit = Some(Edit::DropDefault(first)),
                Some(false) => verdict.keep(Outcome::Unproved),
                None => {}
            }
        }
    }

    /// For a guard that hardening did not let be tried: finds out whether that is why it stays.
    pub fn blame_hardening(&mut self, check: &Check, verdict: &mut Verdict) {
        if check.kind == CheckKind::SpectreGuard
            && verdict.outcome == Outcome::Unproved
            && self.hardening.trust_for_guards() == Trust::Speculated
            && self.ask(check.site, verdict, CHECK).is_some()
        {
            verdict.keep(Outcome::Hardened);
        }
    }
}
