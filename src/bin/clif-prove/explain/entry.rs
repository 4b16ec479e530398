//! What is said of a function, a check or an extension, in text and in a page alike.

use super::{Check, Explained, Extension, Site, Verdict};
use clif_prove::{Outcome, Remedy, Tally};
use std::fmt;

pub(super) struct Entry<'a> {
    pub site: &'a Site,
    pub heading: &'a dyn fmt::Display,
    pub is_removed: bool,
    /// It is written under the instruction.
    pub label: String,
    /// It is written before each fact.
    pub premise: &'static str,
    pub facts: &'a [(String, Option<Site>)],
    pub causes: &'a [(String, Option<Site>)],
    pub remedy: Option<&'a Remedy>,
}

impl<'a> Entry<'a> {
    /// The facts and the causes, each with its place.
    pub fn notes(&self) -> impl Iterator<Item = (String, Option<&'a Site>)> {
        let facts = self.facts.iter().map(|note| (self.premise, note));
        let all = facts.chain(self.causes.iter().map(|note| ("", note)));
        all.map(|(premise, (text, site))| (format!("{premise}{text}"), site.as_ref()))
    }

    pub fn advice(&self) -> Option<String> {
        let Remedy {
            condition, hint, ..
        } = self.remedy?;
        Some(match hint {
            Some(hint) => format!("goes if {condition}, as with `{hint}`"),
            None => format!("goes if {condition}"),
        })
    }
}

impl Explained<'_> {
    pub(super) fn summary(&self) -> String {
        let Tally { found, removed, .. } = self.tally;
        let fuel = match self.ran_out_of_fuel {
            true => ", and ran out of fuel",
            false => "",
        };
        format!("removed {removed} of {found} checks{fuel}")
    }
}

impl Check {
    pub(super) fn entry(&self) -> Entry<'_> {
        let (goal, premise) = match self.verdict.is_removed() {
            true => ("proved", "from "),
            _ if matches!(self.verdict, Verdict::Pass(Outcome::Versioned)) => {
                ("proved in the copy:", "from ")
            }
            false => ("needs", "known "),
        };
        Entry {
            site: &self.site,
            heading: &self.verdict,
            is_removed: self.verdict.is_removed(),
            label: match (&*self.condition, self.first_trip_of) {
                ("", _) => String::new(),
                (condition, None) => format!(" {goal} {condition}"),
                (condition, Some(header)) => {
                    format!(" on the first trip of {header}, {goal} {condition}")
                }
            },
            premise,
            facts: &self.facts,
            causes: &self.causes,
            remedy: self.remedy.as_ref(),
        }
    }
}

impl Extension {
    pub(super) fn entry(&self) -> Entry<'_> {
        let remark = &self.remark;
        let prices = [
            ("left", remark.left),
            ("widened", remark.widened),
            ("narrowed", remark.narrowed),
        ];
        let prices = prices
            .into_iter()
            .filter_map(|(way, price)| Some(format!(" {way}: {}", price?)));
        Entry {
            site: &self.site,
            heading: &remark.outcome,
            is_removed: remark.outcome.is_removed(),
            label: Vec::from_iter(prices).join(";"),
            premise: "",
            facts: &self.obstacles,
            causes: &[],
            remedy: None,
        }
    }
}
