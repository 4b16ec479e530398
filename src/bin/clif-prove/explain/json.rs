//! An explanation for programs to read.

use super::{Check, Explanation, Site, Verdict};
use clif_prove::Outcome;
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
            })
        });
        json!({"version": JSON_VERSION, "file": self.file, "functions": Vec::from_iter(functions)})
    }
}

impl Check {
    fn to_json(&self) -> Value {
        let facts = self.facts.iter();
        let facts =
            facts.map(|(text, at)| json!({"text": text, "at": at.as_ref().map(Site::to_json)}));
        json!({
            "at": self.site.to_json(),
            "kind": self.kind.to_string(),
            "outcome": self.verdict.id(),
            "removed": self.verdict.is_removed(),
            "condition": self.condition,
            "facts": Vec::from_iter(facts),
        })
    }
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
            Self::Pass(Outcome::Unproved) => "unproved",
            Self::Pass(Outcome::OutOfFuel) => "out-of-fuel",
            Self::Pass(Outcome::Hardened) => "hardened",
            Self::Pass(Outcome::AlwaysFails) => "always-fails",
            Self::Pass(Outcome::OverLimit) => "over-limit",
            Self::Pass(_) => "other",
            Self::MidEndRemoved => "by-mid-end",
            Self::MidEndReplaced => "replaced-by-mid-end",
        }
    }
}
