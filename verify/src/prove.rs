//! Finds which of a function's claims are proved.
//!
//! A proof may assume the claims on its path, and each that it needs must then be proved too. When
//! one is not, it is struck out, and every proof that needed it is tried again without it (the
//! Houdini algorithm of Flanagan and Leino). In the end each proved claim rests only on proved
//! claims, at earlier moments of the run. So there is no first one to fail.

use crate::conditions::{Conditions, Kind, Loops};
use crate::input::Unit;
use crate::path::Claim;
use crate::solver::{Answer, Counterexample, Solver};
use crate::speculation;
use crate::term::Origin;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Inst;
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub struct Options {
    /// Whether to prove the lemmas that no removal needs.
    pub all_lemmas: bool,
    /// Whether to prove where accesses go in speculation, and not the claims.
    pub speculation: bool,
    /// How many steps Z3 has for a query.
    pub steps: u32,
}

#[derive(Clone)]
pub enum Verdict {
    Proved,
    /// The claim is false when the function is called with these arguments.
    Refuted(Counterexample),
    /// It is false with these results of loads, calls and floats, which may be impossible.
    DependsOnUnknowns(Counterexample),
    /// It is not seen to fail on a first trip, but does not follow from what is proved.
    NotInductive(Counterexample),
    TimedOut,
}

pub struct Finding {
    pub inst: Inst,
    pub kind: Kind,
    pub verdict: Verdict,
}

#[derive(Clone, Default)]
enum State {
    #[default]
    NotNeeded,
    /// If these claims are.
    Proved(Vec<Claim>),
    Failed(Answer),
}

/// A finding for each claim that was tried.
pub fn check(unit: &Unit, options: Options) -> Vec<Finding> {
    let read = |loops| {
        if options.speculation {
            speculation::conditions(unit)
        } else {
            Conditions::new(unit, loops)
        }
    };
    let conditions = read(Loops::Cut);
    let goals = conditions
        .claims
        .iter()
        .filter(|(_, data)| options.all_lemmas || data.kind != Kind::Lemma);
    let goals = BTreeSet::from_iter(goals.map(|(claim, _)| claim));
    if goals.is_empty() {
        return Vec::new();
    }
    // With a context of its own, Z3 takes the same way whatever was asked before.
    z3::with_z3_config(&z3::Config::new(), || {
        let states = prove_all(&conditions, goals, options);
        let first_trip = std::cell::LazyCell::new(|| read(Loops::FirstTrip));
        let mut findings = Vec::new();
        for (claim, data) in &conditions.claims {
            let verdict = match &states[claim] {
                State::NotNeeded => continue,
                State::Proved(_) => Verdict::Proved,
                State::Failed(answer) => diagnose(&first_trip, claim, answer, options),
            };
            let (inst, kind) = (data.inst, data.kind);
            findings.push(Finding {
                inst,
                kind,
                verdict,
            });
        }
        findings
    })
}

fn prove_all(
    conditions: &Conditions,
    mut todo: BTreeSet<Claim>,
    options: Options,
) -> SecondaryMap<Claim, State> {
    let mut solver = Solver::new(conditions, options.steps);
    let mut states = SecondaryMap::<Claim, State>::new();
    'claims: while let Some(claim) = todo.pop_first() {
        let mut needs = Vec::new();
        for &obligation in &conditions.claims[claim].obligations {
            match solver.prove(obligation, |other| {
                !matches!(states[other], State::Failed(_))
            }) {
                Answer::Holds(more) => needs.extend(more),
                failure => {
                    states[claim] = State::Failed(failure);
                    todo.extend(states.iter().filter_map(|(other, state)| match state {
                        State::Proved(needs) if needs.contains(&claim) => Some(other),
                        _ => None,
                    }));
                    continue 'claims;
                }
            }
        }
        states[claim] = State::Proved(needs.clone());
        todo.extend(
            needs
                .into_iter()
                .filter(|&other| matches!(states[other], State::NotNeeded)),
        );
    }
    states
}

/// Says why a claim is not proved. `failure` is the answer with loops cut.
fn diagnose(first_trip: &Conditions, claim: Claim, failure: &Answer, options: Options) -> Verdict {
    let mut solver = Solver::new(first_trip, options.steps / 10);
    for &obligation in &first_trip.claims[claim].obligations {
        if let Answer::Fails(mut values) = solver.refute(obligation) {
            if options.speculation {
                return Verdict::DependsOnUnknowns(values);
            }
            values.retain(|(origin, _)| !matches!(origin, Origin::Parameter(_)));
            return if values
                .iter()
                .all(|(origin, _)| matches!(origin, Origin::Argument(_)))
            {
                Verdict::Refuted(values)
            } else {
                Verdict::DependsOnUnknowns(values)
            };
        }
    }
    match failure {
        Answer::Fails(values) => Verdict::NotInductive(values.clone()),
        _ => Verdict::TimedOut,
    }
}
