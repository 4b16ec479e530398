//! The ways in which passes change a function, and what they must keep while they do.
//!
//! | File | Job |
//! |---|---|
//! | `editor`, `transform`, `insert` | replaces values, inserts code, and puts off removals |
//! | `aliases`, `pinning` | keeps labels and `can_move` loads right when a value is replaced |
//! | `hardening`, `slice` | which values no fact from a branch may rewrite |
//! | `assumptions`, `relations` | carries hints on values, and those that compare two, through the mid-end |
//! | `stores`, `addresses` | keeps the mid-end from dropping a live store |
//! | `polls` | keeps it from carrying memory across a poll for interrupts |

mod addresses;
mod aliases;
mod assumptions;
mod editor;
mod hardening;
mod insert;
mod pinning;
mod polls;
mod relations;
mod slice;
mod stores;
mod transform;

pub(crate) use aliases::{Aliases, shorten};
pub(crate) use assumptions::Assumptions;
pub(crate) use editor::Editor;
pub(crate) use hardening::Hardening;
pub(crate) use insert::{after, before, reduce, test_equal};
pub(crate) use pinning::{pin_loads, pin_loads_held_in_loops};
pub(crate) use polls::PollFences;
pub(crate) use relations::Relations;
pub(crate) use slice::Slice;
pub(crate) use stores::StoreGuards;
pub(crate) use transform::Transform;
