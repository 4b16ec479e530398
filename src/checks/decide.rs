//! Asks the facts about a check: ranges first, which are cheap, then relations.

use super::Check;
use crate::essa::{Atom, Literal, Site, Test};
use crate::facts::{Effort, Facts, Miss, Trust};
use crate::report::{CheckKind, Outcome};
use std::ops::Not;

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
    pub fn test(self, facts: &Facts) -> Test {
        match self {
            Self::Literal(literal) => facts.essa.vars.test(literal),
            Self::Atom(atom) => Test::Atom(atom),
        }
    }

    pub(super) fn by_ranges(self, facts: &mut Facts, site: Site, trust: Trust) -> Option<bool> {
        match self {
            _ if !facts.uses_ranges() => None,
            Self::Literal(literal) => facts.by_ranges(literal, site.point, trust),
            Self::Atom(atom) => facts.atom_by_ranges(atom, site.point, trust),
        }
    }

    fn by_relations(self, facts: &mut Facts, site: Site, effort: Effort) -> Result<(), Miss> {
        match self {
            Self::Literal(literal) => facts.by_relations(literal, site, effort),
            Self::Atom(atom) => facts.atom_by_relations(atom, site, effort),
        }
    }
}

/// How hard to try for each answer, if at all.
#[derive(Clone, Copy)]
pub(super) struct Efforts {
    pub yes: Effort,
    pub no: Option<Effort>,
}

impl Efforts {
    /// Only one answer is likely, or of use.
    pub const CHECK: Self = Self {
        yes: Effort::Full,
        no: None,
    };
    pub const EXIT: Self = Self {
        yes: Effort::Probe,
        no: Some(Effort::Glance),
    };
    pub const LOGIC: Self = Self {
        yes: Effort::Glance,
        no: Some(Effort::Glance),
    };
    pub const LATCH: Self = Self {
        yes: Effort::Recall,
        no: Some(Effort::Recall),
    };
}

impl Check {
    /// Whether the question is true in every run that really happens, or false in every one.
    pub(super) fn decide(
        &mut self,
        facts: &mut Facts,
        question: Question,
        efforts: Efforts,
    ) -> Option<bool> {
        self.question = Some(question);
        let start = facts.trail().len();
        if let Test::Atom(atom) = question.test(facts)
            && facts.repeats_a_test(atom, self.site.point)
        {
            (self.outcome, self.proof) = (Outcome::ByRelations, start..facts.trail().len());
            return Some(true);
        }
        if let Some(answer) = self.decide_by_ranges(facts, question, Trust::Executed) {
            return Some(answer);
        }
        for (asked, effort) in [(question, Some(efforts.yes)), (!question, efforts.no)] {
            let start = facts.trail().len();
            match asked.by_relations(facts, self.site, effort?) {
                Ok(()) => {
                    (self.outcome, self.question, self.proof) = (
                        Outcome::ByRelations,
                        Some(asked),
                        start..facts.trail().len(),
                    );
                    return Some(asked == question);
                }
                Err(Miss::OutOfFuel) => self.outcome = Outcome::OutOfFuel,
                Err(Miss::Unproved) => {}
            }
        }
        None
    }

    pub(super) fn decide_by_ranges(
        &mut self,
        facts: &mut Facts,
        question: Question,
        trust: Trust,
    ) -> Option<bool> {
        let answer = question.by_ranges(facts, self.site, trust)?;
        (self.outcome, self.question) = (
            Outcome::ByRanges,
            Some(if answer { question } else { !question }),
        );
        Some(answer)
    }

    /// For a guard that hardening did not let be tried: finds out whether that is why it stays.
    pub fn blame_hardening(&mut self, facts: &mut Facts) {
        if let Some(question) = self
            .question
            .filter(|_| self.kind == CheckKind::SpectreGuard && self.outcome == Outcome::Unproved)
            && self.decide(facts, question, Efforts::CHECK).is_some()
        {
            self.outcome = Outcome::Hardened;
        }
    }
}
