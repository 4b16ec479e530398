//! An explanation for programs to read.

use super::{Check, Explanation, Extension, Site, Verdict};
use clif_prove::{ExtensionOutcome, Outcome, Price, Remedy};
use serde_json::{Value, json};

/// Raised when a field of the JSON changes its meaning or goes.
const JSON_VERSION: u32 = 1;

impl Explanation<'_> {
    pub fn to_json(&self) -> Value {
        let functions = self.functions.iter().map(|function| {
            json!({
                "name": function.unit.func.name.to_string(),
                "line": function.unit.line,
                "found": function.tally.found,
                "removed": function.tally.removed,
                "ran_out_of_fuel": function.ran_out_of_fuel,
                "checks": Vec::from_iter(function.checks.iter().map(Check::to_json)),
                "paid_extensions": {
                    "before": function.paid_extensions.before,
                    "after": function.paid_extensions.after,
                },
                "extensions": Vec::from_iter(function.extensions.iter().map(Extension::to_json)),
                "loops": Vec::from_iter(function.loops.iter().map(super::loops::Loop::to_json)),
            })
        });
        json!({"version": JSON_VERSION, "file": self.file, "functions": Vec::from_iter(functions)})
    }
}

impl Check {
    fn to_json(&self) -> Value {
        json!({
            "at": self.site.to_json(),
            "kind": self.kind.to_string(),
            "outcome": self.verdict.id(),
            "removed": self.verdict.is_removed(),
            "condition": self.condition,
            "facts": facts_to_json(&self.facts),
            "causes": facts_to_json(&self.causes),
            "remedy": self.remedy.as_ref().map(remedy_to_json),
            "first_trip_of": self.first_trip_of.map(|header| header.to_string()),
        })
    }
}

impl Extension {
    fn to_json(&self) -> Value {
        let remark = &self.remark;
        let price = |price: Option<Price>| {
            price.map(|price| json!({"time": price.time, "bytes": price.bytes}))
        };
        let outcome = match remark.outcome {
            ExtensionOutcome::Widened => "widened",
            ExtensionOutcome::Narrowed => "narrowed",
            ExtensionOutcome::Dead => "dead",
            ExtensionOutcome::Free => "free",
            ExtensionOutcome::Negligible => "negligible",
            ExtensionOutcome::Unprofitable => "unprofitable",
            ExtensionOutcome::Hardened => "hardened",
            ExtensionOutcome::OverLimit => "over-limit",
            ExtensionOutcome::NotTried => "not-tried",
            _ => "other",
        };
        json!({
            "at": self.site.to_json(),
            "outcome": outcome,
            "removed": remark.outcome.is_removed(),
            "left": price(remark.left),
            "widened": price(remark.widened),
            "narrowed": price(remark.narrowed),
            "obstacles": facts_to_json(&self.obstacles),
        })
    }
}

fn remedy_to_json(remedy: &Remedy) -> Value {
    json!({"condition": remedy.condition, "hint": remedy.hint})
}

fn facts_to_json(facts: &[(String, Option<Site>)]) -> Value {
    let facts = facts.iter();
    facts
        .map(|(text, at)| json!({"text": text, "at": at.as_ref().map(Site::to_json)}))
        .collect()
}

impl Site {
    fn to_json(&self) -> Value {
        let srcloc = (!self.srcloc.is_default()).then(|| self.srcloc.bits());
        json!({"line": self.line, "instruction": self.text, "srcloc": srcloc})
    }
}

impl Verdict {
    /// The name in JSON, which unlike the wording never changes.
    fn id(self) -> &'static str {
        match self {
            Self::Pass(Outcome::ByRanges) => "by-ranges",
            Self::Pass(Outcome::ByRelations) => "by-relations",
            Self::Pass(Outcome::Dead) => "dead",
            Self::Pass(Outcome::Shared) => "shared",
            Self::Pass(Outcome::Unproved) => "unproved",
            Self::Pass(Outcome::OutOfFuel) => "out-of-fuel",
            Self::Pass(Outcome::Hardened) => "hardened",
            Self::Pass(Outcome::AlwaysFails) => "always-fails",
            Self::Pass(Outcome::OverLimit) => "over-limit",
            Self::Pass(Outcome::NotTried) => "not-tried",
            Self::Pass(Outcome::Versioned) => "versioned",
            Self::Pass(_) => "other",
            Self::MidEndRemoved => "by-mid-end",
            Self::MidEndReplaced => "replaced-by-mid-end",
        }
    }
}
