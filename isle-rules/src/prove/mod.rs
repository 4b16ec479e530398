//! The prover: whether a rule is right, and whether it can ever apply.

mod counterexample;
mod division;
mod encoding;
mod overlap;
mod solver;
mod symbolic;

use crate::{
    Diagnostic, Rule, RuleSet,
    formula::Formula,
    meaning::{Meaning, with_promises},
    rule::{Check, Typing},
};
use solver::{Solver, Timeout};
use std::{
    num::NonZero,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

/// What the prover found of a rule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// It keeps the value and the trap, at each of its widths, and it can apply.
    Proved,
    /// It says `SORRY_Z3`.
    Skipped,
    /// It has a counterexample.
    Wrong(Diagnostic),
    /// Its checks contradict each other.
    NeverApplies(Diagnostic),
    /// Z3 ran out of time, so the rule may be right or wrong.
    TimedOut(Diagnostic),
}

impl Verdict {
    /// Why the rule may not be used, if it may not.
    pub fn error(&self) -> Option<&Diagnostic> {
        match self {
            Self::Proved | Self::Skipped => None,
            Self::Wrong(error) | Self::NeverApplies(error) | Self::TimedOut(error) => Some(error),
        }
    }
}

/// Proves rules with Z3.
///
/// It does not ask that a rule lower the cost, so any claim that two CLIF expressions are equal can
/// be put to it:
///
/// ```
/// use clif_prove_rules::{Prover, RuleSet, Source, Verdict};
///
/// let claim = "wide_add: uextend(iadd(x, y))
///     check x.unsigned_upper <=u ~y.unsigned_upper
///     => iadd(uextend(x), uextend(y))";
/// let claims = RuleSet::new([Source::new("claim", claim)]).unwrap();
/// assert!(matches!(Prover::default().prove(&claims.rules()[0]), Verdict::Proved));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Prover {
    timeout: Duration,
}

impl Default for Prover {
    /// A prover that gives each rule a minute.
    fn default() -> Self {
        Self::with_timeout(Duration::from_secs(60))
    }
}

impl Prover {
    /// A prover that gives each rule so long.
    pub fn with_timeout(timeout: Duration) -> Self {
        Self { timeout }
    }

    /// Proves a rule at each choice of types, narrowest first.
    pub fn prove(&self, rule: &Rule) -> Verdict {
        let solver = Solver::new(self.timeout);
        match conflict(solver, rule) {
            Ok(Some(checks)) => return Verdict::NeverApplies(never_applies(rule, &checks)),
            _ if rule.sorry.is_some() => return Verdict::Skipped,
            Err(Timeout) => return self.timed_out(rule, "whether its checks can pass"),
            Ok(None) => {}
        }
        for typing in &rule.typings {
            match refute(solver, rule, typing) {
                Ok(None) => {}
                Ok(Some(error)) => return Verdict::Wrong(error),
                Err(Timeout) => {
                    return self
                        .timed_out(rule, &format!("it at {} bits", typing[rule.matched].bits()));
                }
            }
        }
        Verdict::Proved
    }

    /// The verdict on each rule, in order. It uses every core.
    pub fn prove_all(&self, set: &RuleSet) -> Vec<Verdict> {
        in_parallel(set.rules(), |rule| self.prove(rule))
    }

    /// A warning for each rule that earlier ones leave nothing to do, and for each pair of rules
    /// that can lead from one input to different results.
    pub fn warnings(&self, set: &RuleSet) -> Vec<Diagnostic> {
        let ordered: Vec<_> = set
            .order()
            .into_iter()
            .map(|index| &set.rules()[index])
            .collect();
        let places: Vec<_> = (0..ordered.len()).collect();
        in_parallel(&places, |&place| {
            overlap::warnings(Solver::new(self.timeout), &ordered, place)
        })
        .concat()
    }

    fn timed_out(&self, rule: &Rule, what: &str) -> Verdict {
        let error = Diagnostic::error(format!("the proof of rule `{}` timed out", rule.name))
            .label(&rule.source, rule.name_span, format!("Z3 did not decide {what} in {:?}", self.timeout))
            .note("the rule may be right or wrong; allow more with `--timeout`, or name fewer `widths`");
        Verdict::TimedOut(error)
    }
}

fn in_parallel<T: Sync, R: Send + Sync>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            results[index].get_or_init(|| work(item));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism()
            .map_or(1, NonZero::get)
            .min(items.len())
        {
            scope.spawn(worker);
        }
    });
    results
        .into_iter()
        .map(|result| result.into_inner().expect("each item was taken"))
        .collect()
}

fn refute(solver: Solver, rule: &Rule, typing: &Typing) -> Result<Option<Diagnostic>, Timeout> {
    let f = &mut Formula::default();
    let meaning = Meaning::open(f, rule, typing);
    let (failure, checks) = (meaning.failure(f, rule), meaning.checks(f, rule));
    let premise = with_promises(f, checks);
    let model = solver.solve_by_cases(f, failure, premise)?;
    Ok(model
        .map(|model| counterexample::explain(solver, f, rule, typing, &meaning, failure, model)))
}

/// Checks that cannot pass together at any width, none of them spare.
fn conflict(solver: Solver, rule: &Rule) -> Result<Option<Vec<Check>>, Timeout> {
    if rule.checks.is_empty() || can_pass(solver, rule, &rule.checks)? {
        return Ok(None);
    }
    let mut needed = rule.checks.clone();
    for index in (0..needed.len()).rev() {
        let check = needed.remove(index);
        if can_pass(solver, rule, &needed).unwrap_or(true) {
            needed.insert(index, check);
        }
    }
    Ok(Some(needed))
}

fn can_pass(solver: Solver, rule: &Rule, checks: &[Check]) -> Result<bool, Timeout> {
    for typing in &rule.typings {
        let f = &mut Formula::default();
        let meaning = Meaning::open(f, rule, typing);
        let all = f.all(
            &checks
                .iter()
                .map(|check| meaning.expr(check.expr))
                .collect::<Vec<_>>(),
        );
        let claim = with_promises(f, all);
        if solver.solve(f, claim)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn never_applies(rule: &Rule, checks: &[Check]) -> Diagnostic {
    let error = Diagnostic::error(format!("rule `{}` can never apply", rule.name));
    checks
        .iter()
        .enumerate()
        .fold(error, |error, (index, check)| {
            let text = match (checks.len(), index) {
                (1, _) => "this is never true",
                (_, 0) => "this check",
                _ => "conflicts with this one",
            };
            error.label(&rule.source, check.span, text)
        })
}
