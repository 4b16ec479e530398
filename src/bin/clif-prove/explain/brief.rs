//! What `explain` prints by default: the kept checks in loops in full, and one line for each other kept check.

use super::text::BOLD;
use super::{Check, Explained, Explanation, Verdict};
use clif_prove::{CheckKind, Outcome, Tally};
use std::cmp::Reverse;
use std::fmt;

pub struct Brief<'a>(pub &'a Explanation<'a>);

impl fmt::Display for Brief<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut total, mut in_loops) = (Tally::default(), 0);
        for function in &self.0.functions {
            function.write_brief(f)?;
            total += function.tally;
            in_loops += function
                .checks
                .iter()
                .filter(|check| check.is_hot())
                .count();
        }
        writeln!(
            f,
            "{BOLD}in all, removed {} of {} checks; kept in loops: {in_loops}{BOLD:#}\n\
             `--all` also explains the removed checks, the loops and the extensions",
            total.removed, total.found,
        )
    }
}

impl Explained<'_> {
    fn write_brief(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{BOLD}{}: {}{BOLD:#}",
            self.unit.func.name,
            self.summary()
        )?;
        let kept = self.checks.iter().filter(|check| check.is_kept());
        let (mut hot, cold): (Vec<_>, Vec<_>) = kept.partition(|check| check.is_hot());
        hot.sort_by_key(|check| Reverse(check.site.loop_depth));
        (hot.iter()).try_for_each(|check| self.quote(&check.entry(), f))?;
        if !cold.is_empty() {
            writeln!(f, "\nkept, but not on each trip of a loop:")?;
        }
        for check in cold {
            let (line, entry) = (check.site.line.unwrap_or(self.unit.line), check.entry());
            write!(f, "  {}:{line}:{}", self.file, entry.label)?;
            if !matches!(check.verdict, Verdict::Pass(Outcome::Unproved)) {
                write!(f, "; {}", check.verdict)?;
            }
            if let Some((cause, _)) = entry.causes.first() {
                write!(f, "; {cause}")?;
            }
            match entry.advice() {
                Some(advice) => writeln!(f, "; {advice}")?,
                None => writeln!(f)?,
            }
        }
        let mut loops = self
            .loops
            .iter()
            .filter(|each| each.is_of_interest())
            .peekable();
        if loops.peek().is_some() {
            writeln!(f)?;
        }
        loops.try_for_each(|each| writeln!(f, "{}", each.brief()))?;
        writeln!(f)
    }
}

impl Check {
    /// An overflow flag is left out, since the check that tests it has the same remark.
    fn is_kept(&self) -> bool {
        !self.verdict.is_removed() && self.kind != CheckKind::OverflowFlag
    }

    /// Whether it is kept, and runs on each trip of a loop.
    fn is_hot(&self) -> bool {
        self.is_kept()
            && self.site.loop_depth > 0
            && self.first_trip_of.is_none()
            && !matches!(self.verdict, Verdict::Pass(Outcome::Versioned))
    }
}
