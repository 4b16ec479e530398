//! Cleans a function, so that Cranelift's mid-end need not run again. This is also the way out of eSSA.
//!
//! ```text
//!     v2 = icmp ult v0, v1;  jump block1(v0)      =>      return v0
//! block1(v3):  return v3
//! ```
//!
//! It removes *copies*, which are parameters that are only ever passed one value; then what no effect
//! depends on; then blocks that only jump or are only jumped to. No step rests on a fact, so each is
//! right in speculation too. Every step is linear.

mod blocks;
mod dead;
mod params;

use crate::clif::snapshot::Snapshot;
use crate::rewrite::Aliases;
use cranelift_codegen::ir::{Block, Function, Value};
use cranelift_codegen::traversals::Dfs;

#[derive(Default)]
pub(crate) struct Tidy {
    dfs: Dfs,
    postorder: Vec<Block>,
    copies: params::CopyParams,
    liveness: dead::Liveness,
}

impl Tidy {
    /// Forgets the last function.
    pub fn forget_copies(&mut self) {
        self.copies.originals.clear();
    }

    /// Takes note of the blocks of a function that has no unreachable one.
    pub fn start(&mut self, postorder: &[Block]) {
        self.postorder.clear();
        self.postorder.extend(postorder);
    }

    /// Takes note of the blocks again, after edges have changed.
    pub fn remove_unreachable_blocks(&mut self, func: &mut Function) {
        self.postorder.clear();
        self.postorder.extend(self.dfs.post_order_iter(func));
        blocks::keep_only(func, &self.postorder);
    }

    /// Removes each parameter that is only ever passed one other value. The snapshot stays true.
    pub fn remove_copies(
        &mut self,
        func: &mut Function,
        snapshot: &mut Snapshot,
        aliases: &mut Aliases,
    ) {
        self.alias_copies(func, snapshot, aliases);
        aliases.resolve(func, snapshot);
    }

    /// The same, but leaves aliases for the caller to resolve. The snapshot need list only the parameters.
    /// Says whether it got to the end.
    pub fn alias_copies(
        &mut self,
        func: &mut Function,
        snapshot: &mut Snapshot,
        aliases: &mut Aliases,
    ) -> bool {
        self.copies.remove(func, snapshot, aliases)
    }

    /// The values that took the place of parameters, last time.
    pub fn copied(&self) -> &[Value] {
        &self.copies.originals
    }

    /// Removes dead instructions and parameters, then needless blocks. Says whether any block went.
    pub fn remove_dead_code(
        &mut self,
        func: &mut Function,
        snapshot: &Snapshot,
        aliases: &Aliases,
    ) -> bool {
        self.liveness.remove_dead(func, snapshot, aliases);
        blocks::merge(func, &self.postorder, &snapshot.incoming)
            | blocks::bypass(func, &self.postorder, &snapshot.incoming)
    }
}
