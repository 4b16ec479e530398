//! The ISLE that clif-prove builds in.
//!
//! ISLE matches shapes, repeated names and small numbers. All else is one call for each rule, to
//! the code of [`super::rust`], since ISLE would be free to reorder several.

use super::{join, value_name};
use crate::{
    Comparison, Rule, RuleSet,
    op::Op,
    rule::{Shape, TermId, TermKind},
};

pub(crate) fn rules(set: &RuleSet) -> String {
    // ISLE refuses a term that has no rule.
    if set.rules().is_empty() {
        return String::new();
    }
    let mut arms = Vec::new();
    for index in set.order() {
        let rule = &set.rules()[index];
        let shapes = rule.shapes().into_iter().enumerate();
        arms.extend(shapes.map(|(way, shape)| (index, rule, way, shape)));
    }
    // Different operations never compete. Kept together, each one's rules share their tests.
    arms.sort_by_key(|(.., shape)| match shape {
        Shape::Op(_, op, _) => Some((op.arity(), *op)),
        Shape::Leaf(_) => None,
    });
    // ISLE refuses rules that overlap at one priority.
    let priorities = (0..arms.len()).rev();
    let arms = join(arms.iter().zip(priorities), "\n", |(arm, priority)| {
        let (index, rule, way, shape) = arm;
        let suffix = if *way == 0 {
            String::new()
        } else {
            format!(".{way}")
        };
        format!(
            "(rule {name}{suffix} {priority} (simplify {})\n  \
               (if-let (Found.Rule_{name} {}) (check_{name} {}))\n  {})\n",
            pattern(rule, shape),
            join(found(rule), " ", |(name, _)| name),
            join(rule.pattern_terms(), " ", |id| value_name(rule, id)),
            rewrite(rule, *index),
            name = rule.name,
        )
    });
    format!(
        ";; Written by clif-rules.\n\n{}\n{}\n{}\n{}\n{arms}",
        enums(),
        include_str!("prelude.isle"),
        extractors(),
        declarations(set),
    )
}

fn enums() -> String {
    format!(
        "(type Opcode extern (enum {}))\n(type IntCC extern (enum {}))",
        join(Op::PLAIN, " ", |op| format!("{op:?}")),
        join(Comparison::all(), " ", |cc| format!("{cc:?}")),
    )
}

fn extractors() -> String {
    join(Op::all(), "", |op| {
        let operands = ["x", "y", "z"][..op.arity()].join(" ");
        format!(
            "(decl {op} ({}) Value)\n(extractor ({op} {operands}) (shape {}))\n",
            vec!["Value"; op.arity()].join(" "),
            shape(op, &operands),
        )
    })
}

fn declarations(set: &RuleSet) -> String {
    let variants = join(set.rules(), "", |rule| {
        let fields = join(found(rule), " ", |(name, ty)| format!("({name} {ty})"));
        format!("\n  (Rule_{} {fields})", rule.name)
    });
    let checks = join(set.rules(), "", |rule| {
        format!(
            "(decl pure partial check_{name} ({}) Found)\n\
             (extern constructor check_{name} check_{name})\n",
            join(rule.pattern_terms(), " ", |_| "Value".to_owned()),
            name = rule.name,
        )
    });
    format!(
        ";; The types and constants of a rule whose checks have passed.\n\
         (type Found (enum{variants}))\n\n{checks}"
    )
}

/// The fields of the rule's variant of `Found`, with their types.
fn found(rule: &Rule) -> Vec<(String, &'static str)> {
    let types = (0..rule.typings[0].0.len()).map(|class| (format!("t{class}"), "Type"));
    let constants = rule.new_constants().into_iter();
    types
        .chain(constants.map(|(id, _)| (format!("k{}", id.0), "i64")))
        .collect()
}

fn shape(op: Op, operands: &str) -> String {
    match op {
        Op::Icmp(cc) => format!("(Shape.Compare (IntCC.{cc:?}) {operands})"),
        _ => {
            let format = ["Unary", "Binary", "Ternary"][op.arity() - 1];
            format!("(Shape.{format} (Opcode.{op:?}) {operands})")
        }
    }
}

fn pattern(rule: &Rule, shape: &Shape) -> String {
    match *shape {
        Shape::Op(id, op, ref operands) => {
            let operands = join(operands, " ", |operand| pattern(rule, operand));
            format!("{} @ ({op} {operands})", value_name(rule, id))
        }
        Shape::Leaf(id) => {
            let number = match rule[id].kind {
                TermKind::Constant(first) => format!("{}_{}", rule.text(first), first.0),
                TermKind::Number(expr) => rule
                    .small_literal(expr)
                    .map_or("_".to_owned(), |n| n.to_string()),
                _ => return value_name(rule, id),
            };
            format!("{} @ (iconst {number})", value_name(rule, id))
        }
    }
}

fn rewrite(rule: &Rule, index: usize) -> String {
    match rule[rule.target].kind {
        TermKind::Matched(id) => format!("(Rewrite.Reuse {index} {})", value_name(rule, id)),
        _ => format!("(Rewrite.Become {index} {})", built(rule, rule.target)),
    }
}

fn built(rule: &Rule, id: TermId) -> String {
    let TermKind::Op(op, operands) = &rule[id].kind else {
        return format!("(Shape.Constant k{})", id.0);
    };
    let operands = join(operands, " ", |&operand| match rule[operand].kind {
        TermKind::Matched(id) => value_name(rule, id),
        _ => format!(
            "(build t{} {})",
            rule[operand].class.0,
            built(rule, operand)
        ),
    });
    shape(*op, &operands)
}
