//! Rules as code: ISLE for their shapes, Rust for their checks, or a file for Cranelift itself.
//!
//! A name from a rule file holds only letters, digits and `_`, and always gets a prefix or a
//! suffix here, so it cannot be taken for a keyword.

pub(crate) mod cranelift;
pub(crate) mod isle;
pub(crate) mod rust;

use crate::{
    Rule,
    op::Signature,
    rule::{TermId, TermKind},
};

/// What the code calls the value that a term of the pattern matched.
fn value_name(rule: &Rule, id: TermId) -> String {
    match rule[id].kind {
        TermKind::Value(first) => format!("{}_{}", rule.text(first), first.0),
        _ => format!("v{}", id.0),
    }
}

/// The terms of the pattern from whose types CLIF's own rules give the types of all the others.
fn independently_typed(rule: &Rule) -> Vec<TermId> {
    let operands = rule.pattern_terms().filter_map(|id| match &rule[id].kind {
        TermKind::Op(op, operands) => match op.signature() {
            Signature::Uniform(_) => None,
            Signature::Shift => Some(operands[1]).filter(|&amount| !rule[amount].is_amount),
            _ => Some(operands[0]),
        },
        _ => None,
    });
    std::iter::once(rule.pattern).chain(operands).collect()
}

/// `item`, for each of `items`, with `separator` between.
fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    item: impl FnMut(T) -> String,
) -> String {
    let items: Vec<_> = items.into_iter().map(item).collect();
    items.join(separator)
}
