//! The rules that need no facts, in the form of Cranelift's own `opts/*.isle`.
//!
//! Numbers are computed by the `imm64_…` helpers of its prelude. Where one of those means
//! something else than our operator, as for a shift by the width or more, the rule does not fire.

use super::{independently_typed, join, value_name};
use crate::{
    Comparison, Rule, RuleSet,
    op::{Op, Signature},
    rule::{Binary, Class, Expr, ExprId, Needs, Number, Shape, TermId, TermKind, Truth, Unary},
};
use std::collections::BTreeSet;

pub(crate) fn rules(set: &RuleSet) -> String {
    let exported = set
        .rules()
        .iter()
        .filter(|rule| rule.needs(rule.computed()) == Needs::Constants);
    let rules = join(exported, "\n", |rule| {
        let is_root = |id| id == rule.pattern || (id == rule.target && rule.root_op().can_trap());
        if (0..rule.terms.len())
            .map(TermId)
            .any(|id| divides(rule, id) && !is_root(id))
        {
            return format!(
                ";; `{}` is left out: Cranelift's rules see no division inside a value.\n",
                rule.name
            );
        }
        let shapes = rule.shapes().into_iter().enumerate();
        join(shapes, "", |(way, shape)| one_way(rule, way, &shape))
    });
    format!(";; Written by clif-rules, for Cranelift's `opts/` folder.\n\n{rules}")
}

fn divides(rule: &Rule, id: TermId) -> bool {
    matches!(rule[id].kind, TermKind::Op(op, _) if op.can_trap())
}

fn one_way(rule: &Rule, way: usize, shape: &Shape) -> String {
    let term = if rule.root_op().can_trap() {
        "simplify_skeleton"
    } else {
        "simplify"
    };
    let target = match (&rule[rule.target].kind, target(rule, rule.target)) {
        (TermKind::Matched(_) | TermKind::Number(_), target) if term == "simplify" => {
            format!("(subsume {target})")
        }
        (_, target) => target,
    };
    let conditions = [type_conditions(rule), number_conditions(rule)].concat();
    format!(
        "(rule {}.{way} ({term} {})\n{}      {target})\n",
        rule.name,
        pattern(rule, shape),
        join(conditions, "", |condition| format!(
            "      (if-let {condition})\n"
        )),
    )
}

fn ty(class: Class) -> String {
    format!("ty{}", class.0)
}

fn operation(rule: &Rule, id: TermId, op: Op, operands: &str) -> String {
    if op.can_trap() {
        format!("({op} {operands})")
    } else {
        format!("({op} {} {operands})", ty(rule[id].class))
    }
}

fn pattern(rule: &Rule, shape: &Shape) -> String {
    match *shape {
        Shape::Op(id, op, ref operands) => {
            let operation = operation(
                rule,
                id,
                op,
                &join(operands, " ", |each| pattern(rule, each)),
            );
            if id == rule.pattern {
                operation
            } else {
                format!("{} @ {operation}", value_name(rule, id))
            }
        }
        Shape::Leaf(id) => {
            let ty = if rule[id].is_amount {
                "_".to_owned()
            } else {
                ty(rule[id].class)
            };
            match rule[id].kind {
                // A division names no type.
                TermKind::Value(_)
                    if rule.root_op().can_trap() || independently_typed(rule).contains(&id) =>
                {
                    format!("(and {} (value_type {ty}))", value_name(rule, id))
                }
                TermKind::Value(_) => value_name(rule, id),
                TermKind::Number(expr) if let Some(number) = rule.small_literal(expr) => {
                    format!("(iconst_s {ty} {number})")
                }
                _ => format!("(iconst {ty} k{})", id.0),
            }
        }
    }
}

fn target(rule: &Rule, id: TermId) -> String {
    match &rule[id].kind {
        TermKind::Op(op, operands) => operation(
            rule,
            id,
            *op,
            &join(operands, " ", |&each| target(rule, each)),
        ),
        TermKind::Number(expr) => format!("(iconst {} e{})", ty(rule[id].class), expr.0),
        TermKind::Matched(id) | TermKind::Value(id) | TermKind::Constant(id) => {
            value_name(rule, *id)
        }
    }
}

/// Each type is one of its widths, and each new extension or reduction goes the right way.
fn type_conditions(rule: &Rule) -> Vec<String> {
    let mut conditions = Vec::new();
    for class in (0..rule.typings[0].0.len()).map(Class) {
        let widths: BTreeSet<_> = rule
            .typings
            .iter()
            .map(|typing| typing[class].bits())
            .collect();
        // Widths are powers of two, so their sum is their set.
        let (ty, set) = (ty(class), widths.iter().sum::<u32>());
        conditions.push(if rule.pattern_terms().any(|id| rule[id].class == class) {
            format!(
                "true (u64_is_non_zero (u64_and (ty_bits_u64 {ty}) {set}))) (if-let (ty_int _) {ty}"
            )
        } else {
            format!("{ty} $I{set}")
        });
    }
    for id in rule.subterms(rule.target) {
        if let TermKind::Op(op, operands) = &rule[id].kind {
            let (operand, result) = (ty(rule[operands[0]].class), ty(rule[id].class));
            let test = match op.signature() {
                Signature::Widen => "u64_lt",
                Signature::Narrow => "u64_gt",
                _ => continue,
            };
            conditions.push(format!(
                "true ({test} (ty_bits_u64 {operand}) (ty_bits_u64 {result}))"
            ));
        }
    }
    conditions
}

fn holds(ty: &str, cc: Comparison, a: &str, b: &str) -> String {
    format!("(u64_from_imm64 1) (imm64_icmp {ty} (IntCC.{cc:?}) {a} {b})")
}

/// A matched constant, read at the type of its class.
fn constant(rule: &Rule, id: TermId) -> String {
    if rule[id].is_amount {
        format!(
            "(imm64_masked {} (u64_uextend_imm64 $I64 k{}))",
            ty(rule[id].class),
            id.0
        )
    } else {
        format!("k{}", id.0)
    }
}

fn number_conditions(rule: &Rule) -> Vec<String> {
    let mut roots: Vec<_> = rule.checks.iter().map(|check| check.expr).collect();
    let mut tests: Vec<_> = roots
        .iter()
        .map(|id| format!("(u64_from_imm64 1) e{}", id.0))
        .collect();
    roots.extend(rule.new_constants().iter().map(|&(_, expr)| expr));
    for id in rule.pattern_terms() {
        let expected = match rule[id].kind {
            TermKind::Constant(first) if first != id => constant(rule, first),
            TermKind::Number(expr) if rule.small_literal(expr).is_none() => {
                roots.push(expr);
                format!("e{}", expr.0)
            }
            _ => continue,
        };
        tests.push(holds(
            &ty(rule[id].class),
            Comparison::Equal,
            &constant(rule, id),
            &expected,
        ));
    }
    let mut conditions = Vec::new();
    for id in rule.subexprs(roots) {
        let value = expression(rule, id, &mut conditions);
        conditions.push(format!("e{} {value}", id.0));
    }
    [conditions, tests].concat()
}

/// An `Imm64` with no bits above its type; 0 or 1 for a truth. Adds what it relies on to `guards`.
fn expression(rule: &Rule, id: ExprId, guards: &mut Vec<String>) -> String {
    let e = |id: ExprId| format!("e{}", id.0);
    let ty_of = |id| ty(rule.class_of(id));
    let number = match rule[id] {
        Expr::Local(value) => return e(value),
        Expr::Number(_, number) => number,
        Expr::Truth(truth) => {
            return match truth {
                Truth::Literal(value) => format!("(imm64 {})", u8::from(value)),
                Truth::Compare(cc, a, b) => {
                    format!("(imm64_icmp {} (IntCC.{cc:?}) {} {})", ty_of(a), e(a), e(b))
                }
                Truth::Not(a) => format!("(imm64_xor $I8 {} (imm64 1))", e(a)),
                Truth::And(a, b) => format!("(imm64_and $I8 {} {})", e(a), e(b)),
                Truth::Or(a, b) => format!("(imm64_or $I8 {} {})", e(a), e(b)),
                Truth::Related(..) => unreachable!("rules with facts are not exported"),
            };
        }
    };
    let own = ty_of(id);
    let masked = |value: String| format!("(imm64_masked {own} {value})");
    match number {
        Number::Literal(value) => masked(format!("{:#x}", value as u64)),
        Number::MinInt => masked(format!("(ty_smin {own})")),
        Number::MaxInt => masked(format!("(ty_smax {own})")),
        Number::Bits(of) => masked(format!("(ty_bits_u64 {})", ty(of))),
        Number::Constant(term) => constant(rule, term),
        Number::ZeroExtend(a) => masked(format!("(u64_uextend_imm64 {} {})", ty_of(a), e(a))),
        Number::SignExtend(a) => masked(format!(
            "(i64_cast_unsigned (i64_sextend_imm64 {} {}))",
            ty_of(a),
            e(a)
        )),
        Number::Unary(operator, a) => format!("(imm64_{} {own} {})", unary(operator), e(a)),
        Number::Binary(operator, a, b) => {
            if operator.is_shift() {
                let width = format!("(imm64 (ty_bits_u64 {own}))");
                guards.push(holds("$I64", Comparison::UnsignedLessThan, &e(b), &width));
            } else if matches!(operator, Binary::FloorDivide | Binary::Modulo) {
                let nonnegative = |id| {
                    holds(
                        &own,
                        Comparison::SignedGreaterThanOrEqual,
                        &e(id),
                        "(imm64 0)",
                    )
                };
                guards.extend([a, b].map(nonnegative));
            }
            format!("(imm64_{} {own} {} {})", binary(operator), e(a), e(b))
        }
        Number::Fact(..) => unreachable!("rules with facts are not exported"),
    }
}

fn unary(operator: Unary) -> &'static str {
    match operator {
        Unary::Negate => "neg",
        Unary::Invert => "not",
        Unary::Absolute => "abs",
        Unary::LeadingZeros => "clz",
        Unary::TrailingZeros => "ctz",
    }
}

fn binary(operator: Binary) -> &'static str {
    match operator {
        Binary::Add => "add",
        Binary::Subtract => "sub",
        Binary::Multiply => "mul",
        Binary::FloorDivide | Binary::UnsignedDivide => "udiv",
        Binary::Modulo | Binary::UnsignedRemainder => "urem",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::ShiftLeft => "shl",
        Binary::SignedShiftRight => "sshr",
        Binary::UnsignedShiftRight => "ushr",
        Binary::SignedMin => "smin",
        Binary::SignedMax => "smax",
        Binary::UnsignedMin => "umin",
        Binary::UnsignedMax => "umax",
    }
}
