//! What was done to each loop, or why not: in text, in JSON and in a page.

use crate::source::Unit;
use clif_prove::{LoopOutcome, LoopRemark, LoopTransform, Report};
use cranelift_codegen::ir::Block;
use serde_json::{Map, Value, json};
use std::fmt;

pub(super) struct Loop {
    header: Block,
    line: usize,
    outcomes: Vec<(LoopTransform, LoopOutcome)>,
}

/// The loops of a function, in the order of its lines.
pub(super) fn of(unit: &Unit, report: &Report) -> Vec<Loop> {
    let each = |remarks: &[LoopRemark]| Loop {
        header: remarks[0].header,
        line: unit.line_of(remarks[0].header),
        outcomes: remarks
            .iter()
            .map(|remark| (remark.transform, remark.outcome))
            .collect(),
    };
    let mut loops = Vec::from_iter(
        report
            .loop_remarks()
            .chunk_by(|a, b| a.header == b.header)
            .map(each),
    );
    loops.sort_by_key(|each| each.line);
    loops
}

impl Loop {
    /// Whether any transform is on.
    pub fn is_of_interest(&self) -> bool {
        self.outcomes
            .iter()
            .any(|&(_, outcome)| outcome != LoopOutcome::Off)
    }

    /// One line: what was done, and why the loop has no copy if it might have had one.
    pub fn brief(&self) -> String {
        let is_news = |&&(transform, outcome): &&(LoopTransform, LoopOutcome)| {
            outcome == LoopOutcome::Done
                || (transform == LoopTransform::Version && outcome != LoopOutcome::Off)
        };
        let mut news = Vec::from_iter(
            self.outcomes
                .iter()
                .filter(is_news)
                .map(|&(transform, outcome)| words(transform, outcome)),
        );
        if news.is_empty() {
            news.push("left as it is".to_owned());
        }
        format!(
            "the loop at {}, line {}: {}",
            self.header,
            self.line,
            news.join("; ")
        )
    }

    pub fn to_json(&self) -> Value {
        let outcomes = self
            .outcomes
            .iter()
            .map(|&(transform, outcome)| (transform.to_string(), id(outcome).into()));
        json!({"header": self.header.to_string(), "line": self.line, "outcomes": Map::from_iter(outcomes)})
    }
}

impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "the loop at {}, line {}", self.header, self.line)?;
        (self.outcomes.iter())
            .try_for_each(|&(transform, outcome)| writeln!(f, "  - {}", words(transform, outcome)))
    }
}

fn words(transform: LoopTransform, outcome: LoopOutcome) -> String {
    let (done, left) = match transform {
        LoopTransform::Hoist => ("loads are hoisted out of it", "nothing is hoisted"),
        LoopTransform::Peel => ("peeled", "not peeled"),
        LoopTransform::Version => ("has a copy with fewer checks", "has no copy"),
        LoopTransform::Rotate => ("rotated", "not rotated"),
        _ => ("reshaped", "not reshaped"),
    };
    match outcome {
        LoopOutcome::Done => done.to_owned(),
        _ => format!("{left}: {outcome}"),
    }
}

/// The name in JSON, which unlike the wording never changes.
fn id(outcome: LoopOutcome) -> &'static str {
    match outcome {
        LoopOutcome::Done => "done",
        LoopOutcome::Off => "off",
        LoopOutcome::NotTried => "not-tried",
        LoopOutcome::Gone => "gone",
        LoopOutcome::Cold => "cold",
        LoopOutcome::NothingToHoist => "nothing-to-hoist",
        LoopOutcome::NothingInvariant => "nothing-invariant",
        LoopOutcome::NoCheck => "no-check",
        LoopOutcome::HoldsLoop => "holds-loop",
        LoopOutcome::OddEntry => "odd-entry",
        LoopOutcome::TooLarge => "too-large",
        LoopOutcome::Unprofitable => "unprofitable",
        LoopOutcome::OverBudget => "over-budget",
        LoopOutcome::OverLimit => "over-limit",
        LoopOutcome::NoPrecheck => "no-precheck",
        LoopOutcome::PrecheckCannotPass => "precheck-cannot-pass",
        LoopOutcome::Unproved => "unproved",
        LoopOutcome::TestsAtBottom => "tests-at-bottom",
        LoopOutcome::NoTestAtTop => "no-test-at-top",
        _ => "other",
    }
}
