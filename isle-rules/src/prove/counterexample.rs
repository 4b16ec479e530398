//! Shrinks a counterexample, and tells it in the words of the rule.

use super::solver::{Model, Solver};
use crate::{
    Comparison, Diagnostic, Fact, Rule,
    formula::{Formula, Input, Node, NodeId, Primitive, TRUTH, signed},
    meaning::{Meaning, clif::Trap},
    rule::{TermId, TermKind, Typing},
};

/// A claim that grows stricter, and a model of it.
struct Search<'a> {
    solver: Solver,
    f: &'a mut Formula,
    claim: NodeId,
    model: Model,
}

impl Search<'_> {
    /// Adds `wish` to the claim if the claim can still be true. A timeout only leaves the
    /// counterexample larger.
    fn prefer(&mut self, wish: NodeId) -> bool {
        let stricter = self.f.apply(Primitive::And, self.claim, wish);
        let Ok(Some(model)) = self.solver.solve(self.f, stricter) else {
            return false;
        };
        (self.claim, self.model) = (stricter, model);
        true
    }

    /// Makes the variables small, together and then one by one, and the facts exact.
    fn simplify(&mut self, variables: &[NodeId], facts: &[(NodeId, Input)]) {
        self.shrink(variables);
        for &variable in variables {
            self.shrink(&[variable]);
        }
        // A fact that is exact needs no thought from the reader.
        for &(id, input) in facts {
            let exact = match input {
                Input::Fact(of, Fact::KnownZeros) => self.f.not(of),
                Input::Fact(of, _) => of,
                _ => continue,
            };
            let wish = self.f.apply(Primitive::Eq, id, exact);
            self.prefer(wish);
        }
    }

    /// Finds the least bound on the sizes of all these inputs. The order is 0, 1, -1, 2, -2, ….
    fn shrink(&mut self, inputs: &[NodeId]) {
        let size = |f: &mut Formula, input| {
            let wide = f.add(Node::SignExtend(input), 64);
            let negated = f.negate(wide);
            let doubled = f.apply_literal(Primitive::Shl, negated, 1);
            let signs = f.apply_literal(Primitive::AShr, negated, 63);
            f.apply(Primitive::Xor, doubled, signs)
        };
        let sizes: Vec<_> = inputs.iter().map(|&input| size(self.f, input)).collect();
        let mut least = 0;
        loop {
            self.model.extend(self.f);
            let found = sizes
                .iter()
                .map(|&size| self.model.get(size))
                .max()
                .unwrap_or(0);
            // The last turn asks for what has been found, which keeps it in the claim.
            let bound = least + found.saturating_sub(least) / 2;
            let within = |&size: &NodeId| {
                let bound = self.f.like(size, bound);
                self.f
                    .compare(Comparison::UnsignedLessThanOrEqual, size, bound)
            };
            let all: Vec<_> = sizes.iter().map(within).collect();
            let wish = self.f.all(&all);
            let is_granted = self.prefer(wish);
            if found <= least {
                return;
            }
            if !is_granted {
                least = bound + 1;
            }
        }
    }
}

/// The error for a wrong rule. `model` makes `failure` true, and is shrunk before it is shown.
pub(super) fn explain(
    solver: Solver,
    f: &mut Formula,
    rule: &Rule,
    typing: &Typing,
    meaning: &Meaning,
    failure: NodeId,
    model: Model,
) -> Diagnostic {
    let is_name = |&id: &TermId| matches!(rule[id].kind, TermKind::Value(first) | TermKind::Constant(first) if first == id);
    let names: Vec<_> = rule.pattern_terms().filter(is_name).collect();
    let variables: Vec<_> = names.iter().map(|&id| meaning.term(id)).collect();
    let facts = f.inputs(failure);

    let mut search = Search {
        solver,
        f,
        claim: failure,
        model,
    };
    search.simplify(&variables, &facts);
    let Search { f, model, .. } = search;

    let rows = rows(rule, meaning, &names, &facts);
    let bits = typing[rule.matched].bits();
    let rows = rows.iter().map(|(name, node)| {
        let width = f.bits(*node);
        let suffix = if width == bits || width == TRUTH {
            String::new()
        } else {
            format!(", an i{width}")
        };
        format!("\n  {name} = {}{suffix}", show(model.get(*node), width))
    });
    let note = format!("counterexample at {bits} bits:{}", rows.collect::<String>());

    let mut outcome = |id| {
        let (trap, value) = (meaning.trap(f, rule, id), meaning.term(id));
        match model.get(trap) {
            trap if trap == Trap::DivisionByZero as u64 => "traps on division by zero".to_owned(),
            trap if trap == Trap::Overflow as u64 => "traps on overflow".to_owned(),
            _ => format!("gives {}", show(model.get(value), f.bits(value))),
        }
    };
    Diagnostic::error(format!("rule `{}` is wrong", rule.name))
        .label(
            &rule.source,
            rule[rule.pattern].span,
            format!("the pattern {}", outcome(rule.pattern)),
        )
        .label(
            &rule.source,
            rule[rule.target].span,
            format!("but the target {}", outcome(rule.target)),
        )
        .note(note)
}

/// What a counterexample lists, each with its text: names, facts, locals and inner operations.
fn rows(
    rule: &Rule,
    meaning: &Meaning,
    names: &[TermId],
    facts: &[(NodeId, Input)],
) -> Vec<(String, NodeId)> {
    let name = |node| {
        names
            .iter()
            .find(|&&id| meaning.term(id) == node)
            .map_or(String::new(), |&id| rule.text(id))
    };
    let mut rows: Vec<_> = names
        .iter()
        .map(|&id| (rule.text(id), meaning.term(id)))
        .collect();
    rows.extend(facts.iter().filter_map(|&(id, input)| match input {
        Input::Variable(_) => None,
        Input::Fact(of, fact) => Some((format!("{}.{}", name(of), fact.name()), id)),
        Input::Related(cc, a, b) => {
            Some((format!("{}.known_{}({})", name(a), cc.name(), name(b)), id))
        }
    }));
    rows.extend(
        rule.locals
            .iter()
            .map(|(name, expr)| (name.clone(), meaning.expr(*expr))),
    );
    let inner = [rule.subterms(rule.pattern), rule.subterms(rule.target)]
        .concat()
        .into_iter();
    let inner = inner.filter(|&id| {
        matches!(rule[id].kind, TermKind::Op(..)) && id != rule.pattern && id != rule.target
    });
    rows.extend(inner.map(|id| (rule.text(id), meaning.term(id))));
    rows
}

fn show(value: u64, bits: u32) -> String {
    match signed(value, bits) {
        _ if bits == TRUTH => if value == 1 { "True" } else { "False" }.to_owned(),
        number @ 0.. => number.to_string(),
        number => format!("{number} ({value:#x})"),
    }
}
