//! The phase that makes the checks which stay cheaper. It follows every pass that asks the analysis, so none of
//! them meets its clamps.

use super::phases::Run;
use crate::passes::guards::{self, GuardOptions, SizeTests};
use crate::{CheckKind, Effort, Hints, Pass, audit};
use cranelift_codegen::ir::Inst;
use rustc_hash::FxHashSet;

impl Run<'_> {
    pub(super) fn guards(&mut self, hints: &Hints, had_late_stage: bool) {
        if !self.config.runs(Pass::Guards) || self.config.effort == Effort::Fast {
            return;
        }
        if self.isa.name() == "x64" && !self.buffers.editor.is_spent() {
            guards::add_instead_of_subtracting(&mut self.ctx.func, &self.buffers.census.limits);
        }
        for (kind, gone) in [
            (CheckKind::SpectreGuard, self.share_guards(hints)),
            (CheckKind::OverflowTrap, self.fuse_size_tests()),
        ] {
            let mut gone = FxHashSet::from_iter(gone);
            // The checks that the late stage has made, such as those in the copy of a loop, are not counted.
            if had_late_stage && !gone.is_empty() {
                let counted = self.buffers.decisions.checks.all.iter();
                gone = (counted.map(|each| each.check.inst))
                    .filter(|inst| gone.contains(inst))
                    .collect();
            }
            self.report.count_as_shared(kind, &gone);
        }
        self.buffers.editor.lower_limit(self.report.guards.total());
        self.end("guards");
    }

    /// Gives the guards that have gone.
    fn share_guards(&mut self, hints: &Hints) -> Vec<Inst> {
        if self.buffers.census.guards == 0 {
            return Vec::new();
        }
        let options = GuardOptions {
            config: self.config,
            isa: self.isa,
            null_faults: hints.space.null_faults,
            hints: &self.buffers.hints,
            rewrites_left: self.buffers.editor.rewrites_left(),
            audit_insts: self.audit_insts.clone(),
        };
        let done = self.buffers.guards.run(self.ctx, &options);
        audit::test_addresses(&mut self.ctx.func, &done.claims);
        self.report.guards = done.counts;
        done.shared
    }

    /// Gives the tests that have gone.
    fn fuse_size_tests(&mut self) -> Vec<Inst> {
        let (func, counts, mut fused) = (&mut self.ctx.func, &mut self.report.guards, Vec::new());
        for &sum in &self.buffers.census.nested_sums {
            if counts.total() < self.buffers.editor.rewrites_left()
                && let Some(tests) = SizeTests::decode(func, sum)
            {
                if self.config.audit {
                    audit::fuse_and_test(func, &tests);
                } else {
                    tests.fuse(func);
                }
                counts.fused += 1;
                fused.extend([tests.of_size, tests.of_end]);
            }
        }
        fused
    }
}
