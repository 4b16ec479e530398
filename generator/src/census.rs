//! How often each transform fires. A generator that never makes one fire tests nothing.

use crate::case::Case;
use crate::compare::Tester;
use crate::setting::{Setting, Twist};
use clif_prove::{CheckKind, ExtensionOutcome, Outcome, Pass};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Something that may happen to a function.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The output differs with this pass on and off.
    Pass(Pass),
    /// A check has this outcome.
    Outcome(Outcome),
    /// A check of this kind is decided by facts, and removed.
    Removed(CheckKind),
    /// An extension has this outcome.
    Extension(ExtensionOutcome),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass(pass) => write!(f, "changed by pass {pass}"),
            Self::Outcome(outcome) => write!(f, "outcome {outcome:?}"),
            Self::Extension(outcome) => write!(f, "extension {outcome:?}"),
            Self::Removed(kind) => write!(f, "proved and removed: {kind}"),
        }
    }
}

/// In how many functions of a sample each [`Event`] happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    functions: u64,
    counts: BTreeMap<String, u64>,
}

impl Census {
    /// The share of the functions in which `event` happened, from 0 to 1.
    pub fn share(&self, event: Event) -> f64 {
        self.counts
            .get(&event.to_string())
            .map_or(0.0, |&count| count as f64 / self.functions as f64)
    }

    /// Counts `case`, unless the pass fails on it, which is for the comparison to report.
    pub(crate) fn count(
        &mut self,
        tester: &mut Tester,
        case: &Case,
        setting: Setting,
    ) -> Option<()> {
        let config = Setting {
            audit: false,
            twist: Twist::None,
            ..setting
        }
        .config();
        let mut optimize = |config| {
            tester
                .optimize(case, case.subject(), setting.speed, config)
                .ok()
        };
        let (usual, report) = optimize(config.clone().remarks(true))?;
        let usual = usual.to_string();

        let mut events = Vec::new();
        for &pass in Pass::ALL {
            let [on, off] = [true, false].map(|on| config.clone().pass(pass, on));
            let is_changed = optimize(if on == config { off } else { on })?.0.to_string() != usual;
            events.push((Event::Pass(pass), is_changed));
        }
        events.extend(
            CheckKind::ALL
                .iter()
                .map(|&kind| (Event::Removed(kind), false)),
        );
        let extensions = report.extension_remarks().iter();
        events.extend(extensions.map(|remark| (Event::Extension(remark.outcome), true)));
        for remark in report.remarks() {
            let is_proved = remark.outcome.is_removed() && remark.outcome != Outcome::Dead;
            events.extend([
                (Event::Outcome(remark.outcome), true),
                (Event::Removed(remark.kind), is_proved),
            ]);
        }
        let events = BTreeSet::from_iter(
            events
                .iter()
                .map(|(event, happened)| (event.to_string(), *happened)),
        );
        for (event, happened) in events {
            *self.counts.entry(event).or_default() += u64::from(happened);
        }
        self.functions += 1;
        Some(())
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.functions += other.functions;
        for (event, count) in other.counts {
            *self.counts.entry(event).or_default() += count;
        }
    }
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "in a sample of {} functions:", self.functions)?;
        for (event, &count) in &self.counts {
            writeln!(
                f,
                "{:>7.1}%  {event}",
                100.0 * count as f64 / self.functions as f64
            )?;
        }
        Ok(())
    }
}
