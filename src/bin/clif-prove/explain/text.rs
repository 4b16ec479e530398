//! An explanation for people: each check is quoted with the lines that its facts come from.
//!
//! The text always has colour codes. Whoever prints it takes them out unless it has a terminal.

use super::entry::Entry;
use super::{Explained, Explanation, Site, Verdict};
use anstyle::{AnsiColor, Style};
use clif_prove::Count;
use std::collections::BTreeMap;
use std::fmt;

pub(super) const BOLD: Style = Style::new().bold();
const REMOVED: Style = AnsiColor::Green.on_default().bold();
const KEPT: Style = AnsiColor::Yellow.on_default().bold();
const MARGIN: Style = AnsiColor::BrightBlue.on_default().bold();

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, function) in self.functions.iter().enumerate() {
            write!(f, "{}{function}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl fmt::Display for Explained<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.unit.func.name;
        writeln!(f, "{BOLD}{name}: {}{BOLD:#}", self.summary())?;
        (self.checks.iter()).try_for_each(|check| self.quote(&check.entry(), f))?;
        for each in self.loops.iter().filter(|each| each.is_of_interest()) {
            write!(f, "\n{BOLD}{name}:{BOLD:#} {each}")?;
        }
        if !self.extensions.is_empty() {
            let Count { before, after, .. } = self.paid_extensions;
            writeln!(
                f,
                "\n{BOLD}{name}: paid extensions: {before} before, {after} after{BOLD:#}"
            )?;
        }
        (self.extensions.iter()).try_for_each(|extension| self.quote(&extension.entry(), f))
    }
}

/// A quoted instruction, and what is written under it.
struct Quote<'a> {
    site: &'a Site,
    labels: Vec<(char, Style, String)>,
}

impl Explained<'_> {
    pub(super) fn quote<'a>(&self, entry: &Entry<'a>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = if entry.is_removed { REMOVED } else { KEPT };
        let mut quotes = BTreeMap::new();
        let mut label = |site: &'a Site, label| {
            let Site { line, .. } = site;
            let labels = Vec::new();
            let quote = quotes.entry(line.unwrap_or(usize::MAX));
            quote.or_insert(Quote { site, labels }).labels.push(label);
        };
        label(entry.site, ('^', style, entry.label.clone()));
        let mut notes = Vec::new();
        for (note, origin) in entry.notes() {
            match origin {
                Some(site) => label(site, ('-', MARGIN, format!(" {note}"))),
                None => notes.push(note),
            }
        }
        notes.extend(
            entry
                .advice()
                .map(|advice| format!("{BOLD}{advice}{BOLD:#}")),
        );
        if entry.site.line.is_none() {
            notes.push("Cranelift's mid-end made this instruction".to_owned());
        }

        let line = entry.site.line.unwrap_or(self.unit.line);
        let lines = quotes.values().filter_map(|quote| quote.site.line);
        let width = lines.max().unwrap_or(line).to_string().len();
        let margin = |text: &str, mark: &str| format!("{MARGIN}{text:>width$}{mark}{MARGIN:#}");
        writeln!(f, "\n{style}{}{style:#}", entry.heading)?;
        writeln!(f, "{} {}:{line}", margin("", "-->"), self.file)?;
        for Quote { site, labels } in quotes.values() {
            let number = site.line.map(|line| line.to_string()).unwrap_or_default();
            let code = site.to_string();
            writeln!(f, "{} {code}", margin(&number, " |"))?;
            for (mark, style, text) in labels {
                let underline = mark.to_string().repeat(code.chars().count());
                writeln!(f, "{} {style}{underline}{text}{style:#}", margin("", " |"))?;
            }
        }
        (notes.iter()).try_for_each(|note| writeln!(f, "{} {note}", margin("", " =")))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.srcloc.is_default() {
            write!(f, "{} ", self.srcloc)?;
        }
        f.write_str(&self.text)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass(outcome) => outcome.fmt(f),
            Self::MidEndRemoved => f.write_str("removed by Cranelift's mid-end"),
            Self::MidEndReplaced => f.write_str("removed or replaced by Cranelift's mid-end"),
        }
    }
}
