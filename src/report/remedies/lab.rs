//! Tries a guard in a copy of the function.

use super::guard::Guard;
use crate::checks::{Check, Question};
use crate::edit::Editor;
use crate::essa::{Atom, ReadOptions, Site};
use crate::facts::Facts;
use crate::hardening::Hardening;
use crate::listing::Listing;
use crate::transform::Transform;
use crate::{Config, Outcome};
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::Function;

pub(super) struct Lab<'a> {
    pub ctx: Context,
    listing: Listing,
    config: Config,
    options: ReadOptions<'a>,
    facts: Facts,
    hardening: Hardening,
    editor: Editor,
    /// How many are left.
    pub trials: u64,
}

impl<'a> Lab<'a> {
    pub fn new(func: Function, config: &Config, options: ReadOptions<'a>) -> Self {
        let mut lab = Self {
            ctx: Context::for_function(func),
            listing: Listing::default(),
            config: (config.clone().audit(false).remarks(false)).rewrite_limit(Some(0)),
            options,
            facts: Facts::default(),
            hardening: Hardening::default(),
            editor: Editor::default(),
            trials: 0,
        };
        lab.ctx.flowgraph();
        lab.hardening.start(config.harden);
        lab.editor.start(&lab.config);
        lab
    }

    pub fn read(&mut self, facts: &mut Facts) {
        let Context { func, domtree, .. } = &self.ctx;
        self.listing.compute(func);
        (facts.essa).compute(func, domtree, &self.listing, self.options);
        facts.start(&self.config);
    }

    /// Whether the check would go. The editor allows no rewrite, so it stays.
    pub fn decide(&mut self, check: &mut Check, facts: &mut Facts) -> bool {
        check.remove_if_decided(&mut Transform {
            func: &mut self.ctx.func,
            listing: &self.listing,
            facts,
            hardening: &mut self.hardening,
            editor: &mut self.editor,
        });
        check.outcome == Outcome::OverLimit
    }

    /// Whether, with the guard, the check goes because it passes.
    pub fn helps(&mut self, guard: Guard, kept: &Check) -> bool {
        let Some(trials) = self.trials.checked_sub(1) else {
            return false;
        };
        self.trials = trials;
        let Some((first, last)) = guard.insert(&mut self.ctx.func) else {
            return false;
        };
        let mut facts = std::mem::take(&mut self.facts);
        self.read(&mut facts);
        let point = facts.essa.flow.before(kept.inst);
        let mut check = Check::new(kept.inst, kept.kind, Site { point, ..kept.site });
        let goes = self.decide(&mut check, &mut facts);
        self.facts = facts;

        let mut cursor = FuncCursor::new(&mut self.ctx.func).at_inst(first);
        while cursor.remove_inst() != last {}
        goes && check.question.map(polarity) == kept.question.map(polarity)
    }
}

/// Tells a question from its opposite, whatever the numbers of its vars.
fn polarity(question: Question) -> bool {
    match question {
        Question::Literal(literal) => literal.truth,
        Question::Atom(atom) => !matches!(atom, Atom::Overflows(..)),
    }
}
