//! The rules of several files, in the order in which they are tried.

use crate::{
    Diagnostic, Rule, Source,
    diagnostic::MAX_ERRORS,
    emit, parser, record,
    rule::TermKind,
    source::{MAX_FILE_BYTES, too_large},
    typing,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// Rules that have passed the type checker, and have distinct names.
#[derive(Debug)]
pub struct RuleSet {
    rules: Vec<Rule>,
}

impl RuleSet {
    /// Parses and type-checks.
    ///
    /// # Errors
    ///
    /// Every syntax error, and the first type error of each rule that has none.
    pub fn new(sources: impl IntoIterator<Item = Source>) -> Result<Self, Vec<Diagnostic>> {
        let mut rules: Vec<Rule> = Vec::new();
        let mut names = BTreeMap::new();
        let mut errors = Vec::new();
        for source in sources.into_iter().map(Arc::new) {
            if source.text.len() > MAX_FILE_BYTES {
                errors.push(too_large(&source.name));
                continue;
            }
            let (parsed, mut faults) = parser::parse(&source.text);
            let mut duplicates = Vec::new();
            for syntax in &parsed {
                match typing::check(syntax, &source) {
                    Err(fault) => faults.push(fault),
                    Ok(rule) => {
                        let first = *names.entry(rule.name.clone()).or_insert(rules.len());
                        match rules.get(first) {
                            Some(first) => duplicates.push(duplicate(first, &rule)),
                            None => rules.push(rule),
                        }
                    }
                }
            }
            faults.sort_by_key(|fault| fault.span.start);
            errors.extend(faults.into_iter().map(|fault| fault.within(&source)));
            errors.append(&mut duplicates);
            if errors.len() > MAX_ERRORS {
                errors.truncate(MAX_ERRORS);
                errors.push(Diagnostic::error(format!(
                    "stopped after {MAX_ERRORS} errors"
                )));
                return Err(errors);
            }
        }
        let set = Self { rules };
        if errors.is_empty() {
            errors = set.misplaced();
        }
        if errors.is_empty() {
            Ok(set)
        } else {
            Err(errors)
        }
    }

    /// An error for each name in an `after` that is not of an earlier rule.
    fn misplaced(&self) -> Vec<Diagnostic> {
        let mut earlier = BTreeSet::new();
        let mut errors = Vec::new();
        for rule in self.order().into_iter().map(|index| &self.rules[index]) {
            if let Some(&span) = rule
                .after
                .iter()
                .find(|&&span| !earlier.contains(rule.source.slice(span)))
            {
                let message = format!(
                    "no rule called `{}` is tried before `{}`",
                    rule.source.slice(span),
                    rule.name
                );
                errors.push(Diagnostic::error(message).label(&rule.source, span, ""));
            }
            if errors.len() == MAX_ERRORS {
                break;
            }
            earlier.insert(rule.name());
        }
        errors
    }

    /// The rules, as they were written.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Indices of the rules: first those that give a constant, then those that give a matched
    /// value, then those that build an operation; otherwise as written.
    pub(crate) fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.rules.len()).collect();
        order.sort_by_key(|&index| {
            let rule = &self.rules[index];
            match rule[rule.target].kind {
                TermKind::Number(_) => 0,
                TermKind::Matched(_) => 1,
                _ => 2,
            }
        });
        order
    }

    /// An error for each rule that does not lower the cost, and so might rewrite for ever.
    pub fn termination_errors(&self) -> Vec<Diagnostic> {
        self.rules
            .iter()
            .filter_map(Rule::termination_error)
            .collect()
    }

    /// A warning for each rule that says `SORRY_Z3`.
    pub fn skipped_proofs(&self) -> Vec<Diagnostic> {
        self.rules.iter().filter_map(Rule::apology).collect()
    }

    /// The record of proofs for these rules. Store it only once the prover has accepted them all.
    pub fn record(&self) -> String {
        record::write(&self.rules)
    }

    /// Whether the bytes start as a record of proofs does.
    pub fn is_record(bytes: &[u8]) -> bool {
        record::has_header(&String::from_utf8_lossy(bytes))
    }

    /// An error for each rule that `record` does not hold as it now stands.
    pub fn unrecorded(&self, record: &str) -> Vec<Diagnostic> {
        record::missing(&self.rules, record)
    }

    /// The rules in ISLE, with the prelude that they need.
    pub fn to_isle(&self) -> String {
        emit::isle::rules(self)
    }

    /// The Rust that goes with [`RuleSet::to_isle`]: each rule's types, checks and constants.
    pub fn to_rust(&self) -> String {
        emit::rust::rules(self)
    }

    /// The Rust `enum` of the facts that [`RuleSet::to_rust`] asks for.
    pub fn facts_in_rust() -> String {
        emit::rust::facts()
    }

    /// Rust constants with the names of the rules, and a hash of them.
    pub fn to_table(&self) -> String {
        emit::rust::table(self)
    }

    /// The rules that need no facts, as a file for Cranelift's `opts/` folder.
    pub fn to_cranelift_isle(&self) -> String {
        emit::cranelift::rules(self)
    }
}

fn duplicate(first: &Rule, second: &Rule) -> Diagnostic {
    Diagnostic::error(format!("two rules are called `{}`", first.name))
        .label(&second.source, second.name_span, "named again here")
        .label(&first.source, first.name_span, "first named here")
}
