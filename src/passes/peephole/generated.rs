//! What `build.rs` makes of the rules.

// Generated code is uniform rather than tidy, and a rule's name may be in any case.
#![allow(non_snake_case, unused_parens, unused_variables, clippy::all)]

#[cfg(test)]
use super::tests;
use super::{Operands, number::Number};
use cranelift_codegen::ir::{Opcode, Type, Value, condcodes::IntCC};

include!(concat!(env!("OUT_DIR"), "/facts.rs"));
include!(concat!(env!("OUT_DIR"), "/checks.rs"));

/// The decision tree.
#[allow(
    dead_code,
    irrefutable_let_patterns,
    non_camel_case_types,
    unreachable_code,
    unreachable_patterns,
    unused_imports,
    unused_mut
)]
pub(super) mod isle {
    extern crate alloc;

    include!(concat!(env!("OUT_DIR"), "/isle.rs"));
}
