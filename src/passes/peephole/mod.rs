//! Applies the rules of `rules/*.rules`, each of which Z3 has proved.
//!
//! ```text
//! v2 = band v1, 255      =>      v2 -> v1      ; where v1 is known to lie in 0..=255
//! ```
//!
//! A rule keeps the value and the trap if the facts that it reads are true. They are asked at the
//! rewritten instruction, which dominates all its users, and at the trust that hardening sets for
//! its result. The target can refuse a rule: see `Matched::keeps_defences` and
//! `Matched::extending`. Every rewrite lowers the function's cost, so there are linearly many.

mod generated;
mod knowledge;
mod matcher;
mod number;
#[cfg(test)]
mod tests;
mod uses;

use crate::api::RULES;
use crate::clif::points::Site;
use crate::passes::widths::CostModel;
use crate::rewrite::{Assumptions, Transform};
use cranelift_codegen::ir::{Value, condcodes::IntCC};
use cranelift_codegen::isa::TargetIsa;
use generated::Fact;
use knowledge::Knowledge;
use matcher::Matcher;
use number::Number;
use uses::UseCounts;

/// The values that a pattern matched, numbered as its parts are.
trait Operands {
    /// A matched constant, extended or cut to `bits`.
    fn constant(&mut self, operand: usize, bits: u32) -> Number;
    fn fact(&mut self, operand: usize, fact: Fact) -> Number;
    /// Whether the two are known to compare by `cc`.
    fn related(&mut self, cc: IntCC, a: usize, b: usize) -> bool;
}

#[derive(Default)]
pub(crate) struct Peephole {
    costs: &'static CostModel,
    uses: UseCounts,
    knowledge: Knowledge,
    /// New values that rules have yet to see.
    pending: Vec<Value>,
}

impl Peephole {
    pub fn set_target(&mut self, isa: &dyn TargetIsa) {
        self.costs = CostModel::of(isa);
    }

    /// Rewrites the function, operands before their users. Gives the number of times that each
    /// rule fired, or nothing if none did.
    ///
    /// If `checks_were_asked`, no fact is spent on a comparison that a check still tests: the same
    /// question has failed at the check, where at least as much is known.
    pub fn run(
        &mut self,
        t: &mut Transform<'_>,
        assumptions: Assumptions,
        checks_were_asked: bool,
    ) -> Vec<u64> {
        let mut counts = Vec::new();
        self.uses.compute(t, assumptions);
        while let Some(root) = self.uses.roots.pop() {
            let site = Site {
                point: t.analysis.points().before(root.inst),
                block: root.block,
            };
            self.knowledge
                .move_to(site, root.value, !(checks_were_asked && root.is_tested));
            self.pending.push(root.value);
            while let Some(value) = self.pending.pop() {
                if t.editor.is_spent() || self.uses.count(value) == 0 {
                    continue;
                }
                let seen = self.pending.len();
                if let Some(rule) = Matcher::new(t, self, value).rewrite() {
                    counts.resize(RULES.len(), 0);
                    counts[rule] += 1;
                    self.pending[seen..].reverse();
                }
            }
        }
        counts
    }
}
