//! The record of proofs, which lets a build without Z3 refuse an unproved rule.
//!
//! A rule's key is a hash of the very formulas that were proved. It changes with the rule and with
//! the meaning of anything that the rule uses, but not with names, comments or layout. It guards
//! against forgetting; against forgery there is the test that proves every rule again.

use crate::{
    Diagnostic, Rule,
    formula::{Formula, Input, Node, NodeId},
    meaning::Meaning,
};
use siphasher::sip128::SipHasher24;
use std::collections::BTreeSet;

const HEADER: &str = "clif-prove proofs, format 1";

/// Raise this when the prover reads a formula differently, or is found to have been wrong.
const PROVER_VERSION: u64 = 1;

fn key(rule: &Rule) -> String {
    let mut words = vec![PROVER_VERSION, rule.sorry.is_some().into()];
    for typing in &rule.typings {
        let mut formula = Formula::default();
        let failure = Meaning::open(&mut formula, rule, typing).failure(&mut formula, rule);
        words.extend([formula.nodes.len() as u64, failure.0 as u64]);
        for &(node, bits) in &formula.nodes {
            words.push(bits.into());
            words.extend(encode(node));
        }
    }
    let bytes: Vec<_> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    format!("{:032x}", SipHasher24::new().hash(&bytes).as_u128())
}

/// The same on every machine and with every compiler, which a derived `Hash` is not.
fn encode(node: Node) -> [u64; 4] {
    let n = |id: NodeId| id.0 as u64;
    match node {
        Node::Literal(value) => [0, value, 0, 0],
        Node::Input(Input::Variable(index)) => [1, index as u64, 0, 0],
        Node::Input(Input::Fact(of, fact)) => [2, n(of), fact as u64, 0],
        Node::Input(Input::Related(comparison, a, b)) => [3, comparison as u64, n(a), n(b)],
        Node::Apply(primitive, a, b) => [4, primitive as u64, n(a), n(b)],
        Node::If(a, b, c) => [5, n(a), n(b), n(c)],
        Node::ZeroExtend(a) => [6, n(a), 0, 0],
        Node::SignExtend(a) => [7, n(a), 0, 0],
    }
}

pub(crate) fn write(rules: &[Rule]) -> String {
    let line = |rule: &Rule| {
        let status = if rule.sorry.is_some() {
            "skipped"
        } else {
            "proved"
        };
        format!("{} {status} {}\n", key(rule), rule.name)
    };
    let lines: String = rules.iter().map(line).collect();
    format!("{HEADER}\n# Written by `clif-rules prove --record`. Do not edit.\n{lines}")
}

pub(crate) fn has_header(record: &str) -> bool {
    record.trim_start_matches('\u{feff}').lines().next() == Some(HEADER)
}

pub(crate) fn missing(rules: &[Rule], record: &str) -> Vec<Diagnostic> {
    if !has_header(record) {
        return vec![Diagnostic::error(format!(
            "the record of proofs does not start with `{HEADER}`"
        ))];
    }
    let keys: BTreeSet<_> = record
        .lines()
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    let refuse = |rule: &Rule| {
        Diagnostic::error(format!("rule `{}` has no proof on record", rule.name)).label(
            &rule.source,
            rule.name_span,
            "new, or changed since it was proved",
        )
    };
    rules
        .iter()
        .filter(|rule| !keys.contains(key(rule).as_str()))
        .map(refuse)
        .collect()
}
