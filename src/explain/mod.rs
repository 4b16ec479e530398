//! Says in words why each check went or stayed, and what would remove it.
//!
//! A *remark* is the verdict on one check with its *evidence*: the facts of the proof, or what was
//! known. Its *causes* name a second load that hides a fact. A *remedy* is one more fact with which a kept check would go.
//!
//! ```text
//! trapz (v1 <u v2), heap_oob      ; kept: needs v1 <u v2; known: v1 <u v3; goes if v3 <=u v2
//! ```
//!
//! It changes no function, and its questions come after every decision, so the code is the same with it
//! and without. Each remark has a bounded size, and the search for remedies a bounded number of trials.

mod extensions;
mod reloads;
mod remarks;
mod remedies;
mod story;
mod wording;

pub(crate) use extensions::extension_remarks;
pub(crate) use story::Story;
pub(crate) use wording::Naming;
use wording::Wording;
