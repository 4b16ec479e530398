//! Words the findings, and counts them.

use crate::conditions::Kind;
use crate::input::Unit;
use crate::prove::{Finding, Verdict};
use crate::solver::Counterexample;
use crate::term::Origin;
use std::fmt::{self, Write};
use std::path::Path;

/// A counterexample in a large function has hundreds of values.
const MAX_VALUES: usize = 16;

/// A paragraph for each claim of the function that is not proved.
pub fn describe(file: &Path, unit: &Unit, findings: &[Finding]) -> Result<String, fmt::Error> {
    let (mut out, dfg) = (String::new(), &unit.func.dfg);
    for finding in findings {
        let (verdict, cause, values) = match &finding.verdict {
            Verdict::Proved => continue,
            Verdict::Refuted(values) => ("refuted", "it is false for the arguments", Some(values)),
            Verdict::DependsOnUnknowns(values) => (
                "not proved",
                "it is false if loads, calls and floats can give",
                Some(values),
            ),
            Verdict::NotInductive(values) => (
                "not proved",
                "it is not inductive: the proved claims allow",
                Some(values),
            ),
            Verdict::TimedOut => ("not proved", "Z3 ran out of steps", None),
        };
        let kind = match finding.kind {
            Kind::Lemma => "lemma",
            Kind::Removal => "removal",
            Kind::Access => "containment",
        };
        let location = unit
            .map
            .location(finding.inst.into())
            .filter(|_| !unit.is_audited);
        let line = location.map_or(unit.line, |location| location.line_number);
        writeln!(
            out,
            "{}:{line}: {}: {kind} {verdict}",
            file.display(),
            unit.func.name
        )?;
        let operands = dfg.inst_args(finding.inst).iter();
        for inst in operands
            .filter_map(|&arg| dfg.value_def(arg).inst())
            .chain([finding.inst])
        {
            writeln!(out, "    {}", dfg.display_inst(inst))?;
        }
        writeln!(out, "  {cause}{}", values.map(list).unwrap_or_default())?;
    }
    Ok(out)
}

fn list(values: &Counterexample) -> String {
    let mut parts = Vec::from_iter(values.iter().take(MAX_VALUES).map(|&(origin, word)| {
        let (Origin::Argument(value) | Origin::Parameter(value) | Origin::Unmodelled(value)) =
            origin;
        if word < 1 << 16 {
            format!("{value} = {word}")
        } else {
            format!("{value} = {word:#x}")
        }
    }));
    if values.is_empty() {
        parts.push("anything".to_owned());
    } else if values.len() > MAX_VALUES {
        parts.push(format!("and {} more", values.len() - MAX_VALUES));
    }
    format!(": {}", parts.join(", "))
}

#[derive(Default)]
pub struct Tally {
    pub tried: usize,
    pub proved: usize,
    pub refuted: usize,
}

#[derive(Default)]
pub struct Totals {
    pub functions: usize,
    pub removals: Tally,
    pub lemmas: Tally,
    pub accesses: Tally,
    unaudited_facts: usize,
}

impl Totals {
    pub fn add(&mut self, unit: &Unit, findings: &[Finding]) {
        self.unaudited_facts += unit.unaudited_facts;
        self.functions += 1;
        for finding in findings {
            let tally = match finding.kind {
                Kind::Lemma => &mut self.lemmas,
                Kind::Removal => &mut self.removals,
                Kind::Access => &mut self.accesses,
            };
            tally.tried += 1;
            tally.proved += usize::from(matches!(finding.verdict, Verdict::Proved));
            tally.refuted += usize::from(matches!(finding.verdict, Verdict::Refuted(_)));
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            functions,
            removals,
            lemmas,
            unaudited_facts,
            accesses: _,
        } = self;
        if *unaudited_facts > 0 {
            writeln!(f, "facts that the audit does not test: {unaudited_facts}")?;
        }
        write!(
            f,
            "proved {} of {} removals and {} of {} lemmas in {functions} functions; refuted {}",
            removals.proved,
            removals.tried,
            lemmas.proved,
            lemmas.tried,
            removals.refuted + lemmas.refuted
        )
    }
}
