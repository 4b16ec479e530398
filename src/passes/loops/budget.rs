//! How much a function may grow. Peeling, versioning and rotation draw on the one budget, in that order.

use super::region::{links, size};
use cranelift_codegen::ir::Function;

/// A function may grow by this many instructions, or by `PERCENT` if that is more.
const MIN_BUDGET: usize = 400;
const PERCENT: usize = 50;
/// This many links cost as much as one instruction, which has about as many operands and results.
const LINKS_PER_INST: usize = 4;

/// The worth of some code, in instructions.
pub(super) fn cost(insts: usize, links: usize) -> usize {
    insts + links / LINKS_PER_INST
}

#[derive(Clone, Copy, Default)]
pub(super) struct Budget {
    spent: usize,
    /// Few functions get to `MIN_BUDGET`, so the others are not measured.
    total: Option<usize>,
}

impl Budget {
    /// Takes `cost` from the budget of `func`, if that much is left.
    #[must_use]
    pub fn spend(&mut self, func: &Function, cost: usize) -> bool {
        let (spent, wanted) = (self.spent, self.spent + cost);
        let measure = || {
            let blocks = || func.layout.blocks();
            // What has been spent may be part of the function by now.
            let own = self::cost(size(func, blocks()), links(func, blocks())).saturating_sub(spent);
            own * PERCENT / 100
        };
        let fits = wanted <= MIN_BUDGET || wanted <= *self.total.get_or_insert_with(measure);
        if fits {
            self.spent = wanted;
        }
        fits
    }
}
