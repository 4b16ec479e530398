//! Finds one guard or hint with which a kept check would go.
//!
//! Candidates are guessed from the values that bear on the check. None is believed: each is put into
//! a copy of the function as a trap, and the check is decided again. One with which no run comes to the
//! check is no remedy. `nonzero` is tried first, then relations, then constant bounds. A trial reads the whole function,
//! so their number is bounded, and checks in loops get them first.

mod guard;
mod guess;
mod names;
mod trial;

use super::Story;
use crate::analysis::Analysis;
use crate::passes::checks::Check;
use crate::{Outcome, Remark};
use guess::Guesser;
use names::Names;
use trial::Trial;

/// A function gets `MIN_TRIALS` trials, or as many as together read `TRIED_INSTS` instructions.
const MIN_TRIALS: u64 = 32;
const TRIED_INSTS: u64 = 50_000;

/// Adds remedies to the remarks of the late stage.
pub(super) fn add_remedies(remarks: &mut [Remark], story: &Story<'_>) {
    if story.has_checks_off
        || !story.options.config.remedies
        || remarks
            .iter()
            .all(|remark| remark.outcome != Outcome::Unproved)
    {
        return;
    }
    let mut func = story.unchanged.clone();
    let names = Names::restore(&mut func, story.naming);
    let mut trial = Trial::new(func, story.options);
    trial.has_traps = remarks.iter().any(|remark| remark.kind.is_check());
    let mut known = Analysis::default();
    trial.read(&mut known);
    trial.left = MIN_TRIALS.max(TRIED_INSTS / known.points().inst_count().max(1));

    let unproved = remarks
        .iter_mut()
        .filter(|remark| remark.outcome == Outcome::Unproved);
    let unproved = unproved.filter_map(|remark| {
        let block = trial.ctx.func.layout.inst_block(remark.inst)?;
        Some((
            Check::decode(&trial.ctx.func, &known, block, remark.inst, remark.kind),
            remark,
        ))
    });
    let mut unproved: Vec<_> = unproved.collect();
    unproved.sort_by_key(|(check, _)| !known.points().seems_in_loop(check.site.block));

    for (mut check, remark) in unproved {
        if trial.left == 0 {
            break;
        }
        // With fuel to itself it may be proved as it is, and then any candidate would seem to help.
        let verdict = trial.decide(&check, &mut known);
        if verdict.edit.is_some() {
            continue;
        }
        check.question = verdict.question;
        let mut guesser = Guesser {
            ctx: &trial.ctx,
            analysis: &mut known,
            check: &check,
            names: &names,
            input: story.input,
        };
        let Some((guards, bounds)) = guesser.candidates() else {
            continue;
        };
        let guard = guards.into_iter().find(|&guard| {
            trial.helps(guard, &check) == Some(true) && trial.leaves_reachable(guard, &check)
        });
        let guard = guard.or_else(|| {
            bounds.into_iter().find_map(|bound| {
                let guard = bound.weakest(|guard| trial.helps(guard, &check))?;
                trial.leaves_reachable(guard, &check).then_some(guard)
            })
        });
        remark.remedy = guard.and_then(|guard| guard.remedy(&trial.ctx.func, &names));
    }
}
