//! Cleans a function, so that Cranelift's mid-end need not run again. This is also the way out of
//! eSSA. Every step is linear, and none rests on a fact.

mod blocks;
mod dead;
mod params;

use crate::edges::{Arguments, Incoming};
use crate::edit::Aliases;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::traversals::Dfs;

pub(crate) use blocks::unshare_tables;
pub(crate) use dead::has_effect;

#[derive(Default)]
pub(crate) struct Tidy {
    pub incoming: Incoming,
    arguments: Arguments,
    dfs: Dfs,
    postorder: Vec<Block>,
    copies: params::Copies,
    liveness: dead::Liveness,
}

impl Tidy {
    /// Takes note of the edges of a function that has no unreachable block.
    pub fn start(&mut self, func: &Function, postorder: &[Block]) {
        self.postorder.clear();
        self.postorder.extend(postorder);
        self.incoming.compute(func);
    }

    /// Takes note of the edges again, after they have changed.
    pub fn remove_unreachable_blocks(&mut self, func: &mut Function) {
        self.postorder.clear();
        self.postorder.extend(self.dfs.post_order_iter(func));
        blocks::keep_only(func, &self.postorder);
        self.incoming.compute(func);
    }

    /// Removes each parameter that is only ever passed one other value.
    pub fn remove_copies(&mut self, func: &mut Function, aliases: &mut Aliases) {
        self.arguments.compute(func, &self.incoming);
        self.copies.remove(
            func,
            &self.postorder,
            &self.incoming,
            &self.arguments,
            aliases,
        );
        aliases.resolve(func);
    }

    /// Removes dead instructions and parameters, then needless blocks. Says whether any block went.
    pub fn remove_dead_code(&mut self, func: &mut Function) -> bool {
        self.arguments.compute(func, &self.incoming);
        self.liveness
            .remove_dead(func, &self.postorder, &self.incoming, &self.arguments);
        blocks::merge(func, &self.postorder, &self.incoming)
            | blocks::bypass(func, &self.postorder, &self.incoming)
    }
}
