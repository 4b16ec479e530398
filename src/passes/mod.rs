//! The transforms.
//!
//! `checks`, `peephole`, `widths` and `loops` ask the analysis, and derive no fact of their own.
//! `early` runs before there is an analysis, and has its own small one. `forwarding` and `null_tests` ask
//! the model of memory. `essa` and `tidy` need no fact.

pub(crate) mod checks;
pub(crate) mod early;
pub(crate) mod essa;
pub(crate) mod forwarding;
pub(crate) mod guards;
pub(crate) mod loops;
pub(crate) mod null_tests;
pub(crate) mod peephole;
pub(crate) mod tidy;
pub(crate) mod widths;
