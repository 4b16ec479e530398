//! Tries a guard in a copy of the function.

use super::guard::Guard;
use crate::Config;
use crate::analysis::ssa::Condition;
use crate::analysis::{self, Analysis, Asker, Trust};
use crate::clif::points::Site;
use crate::clif::snapshot::Snapshot;
use crate::passes::checks::{Check, Edit, Judge, Verdict};
use crate::rewrite::Hardening;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::Function;

/// Each may take a search. The nearest are tried.
const MAX_TESTS_ON_THE_WAY: usize = 32;

pub(super) struct Trial<'a> {
    pub ctx: Context,
    snapshot: Snapshot,
    config: Config,
    options: analysis::Options<'a>,
    analysis: Analysis,
    hardening: Hardening,
    /// As [`Judge::has_traps`].
    pub has_traps: bool,
    /// How many more may be made.
    pub left: u64,
}

impl<'a> Trial<'a> {
    pub fn new(func: Function, options: analysis::Options<'a>) -> Self {
        let mut trial = Self {
            ctx: Context::for_function(func),
            snapshot: Snapshot::default(),
            config: options.config.clone().audit(false).remarks(false),
            options,
            analysis: Analysis::default(),
            hardening: Hardening::default(),
            has_traps: false,
            left: 0,
        };
        trial.ctx.flowgraph();
        trial.hardening.start(options.config.harden);
        trial
    }

    pub fn read(&mut self, analysis: &mut Analysis) {
        self.snapshot.compute(&self.ctx.func);
        let options = analysis::Options {
            config: &self.config,
            ..self.options
        };
        analysis.compute(&self.ctx, &self.snapshot, options);
    }

    pub fn decide(&mut self, check: &Check, analysis: &mut Analysis) -> Verdict {
        let mut judge = Judge {
            func: &self.ctx.func,
            snapshot: &self.snapshot,
            analysis,
            hardening: &mut self.hardening,
            effort: self.config.effort,
            has_traps: self.has_traps,
        };
        judge.decide(check)
    }

    /// Whether, with the guard, the check goes because it passes. None if no trial is left.
    pub fn helps(&mut self, guard: Guard, kept: &Check) -> Option<bool> {
        self.left = self.left.checked_sub(1)?;
        Some(self.with(guard, |this, analysis| {
            let check = Check::decode(
                &this.ctx.func,
                analysis,
                kept.site.block,
                kept.inst,
                kept.kind,
            );
            let edit = this.decide(&check, analysis).edit;
            matches!(edit, Some(Edit::Answer(true) | Edit::DropDefault(_)))
        }))
    }

    /// Whether, with the guard, a run may still come to the check: no test on its way is seen to fail.
    /// It is asked only of a guard that has helped, so it is not counted as a trial.
    pub fn leaves_reachable(&mut self, guard: Guard, kept: &Check) -> bool {
        self.with(guard, |this, analysis| {
            let point = analysis.points().before(kept.inst);
            let conditions = analysis.ssa().conditions.values().rev().copied();
            let passed = conditions.filter(|condition| condition.scope.contains(point));
            let passed = Vec::from_iter(passed.take(MAX_TESTS_ON_THE_WAY));
            !passed.into_iter().any(|Condition { atom, inst, .. }| {
                let (point, block) = (
                    analysis.points().before(inst),
                    this.ctx.func.layout.inst_block(inst),
                );
                let site = Site {
                    point,
                    block: block.expect("a condition is of the function"),
                };
                analysis.atom_by_ranges(atom, point, Trust::Executed) == Some(false)
                    || analysis
                        .atom_by_relations(!atom, site, Asker::Check)
                        .is_ok()
            })
        })
    }

    /// What `ask` says of the function with the guard in it; false if the guard has no place.
    fn with(&mut self, guard: Guard, ask: impl FnOnce(&mut Self, &mut Analysis) -> bool) -> bool {
        let Some((first, last)) = guard.insert(&mut self.ctx.func) else {
            return false;
        };
        let mut analysis = std::mem::take(&mut self.analysis);
        self.read(&mut analysis);
        let answer = ask(self, &mut analysis);
        self.analysis = analysis;

        let mut cursor = FuncCursor::new(&mut self.ctx.func).at_inst(first);
        while cursor.remove_inst() != last {}
        answer
    }
}
