//! What a rule claims, as a formula.
//!
//! A fact is a free input, tied to its value only by what it promises. So a proof holds for every
//! sound analysis, however precise, and there is no second model of the analysis to go wrong.

pub(crate) mod clif;
#[cfg(test)]
mod tests;

use crate::{
    Comparison, Fact, Rule,
    formula::{Formula, Input, Node, NodeId, Primitive, TRUTH, mask},
    op::Op,
    rule::{Binary, Expr, ExprId, Number, TermId, TermKind, Truth, Typing, Unary},
};
use clif::Trap;

/// The nodes of a rule's terms and expressions, at one typing.
pub(crate) struct Meaning {
    terms: Vec<NodeId>,
    exprs: Vec<NodeId>,
}

impl Meaning {
    /// The meaning when each name of the pattern is an input, numbered by its first occurrence.
    pub fn open(f: &mut Formula, rule: &Rule, typing: &Typing) -> Self {
        Self::new(f, rule, typing, |f, id| {
            f.add(
                Node::Input(Input::Variable(id.0)),
                typing[rule[id].class].bits(),
            )
        })
    }

    /// The meaning when `bound` gives the node for the first occurrence of each name.
    pub fn new(
        f: &mut Formula,
        rule: &Rule,
        typing: &Typing,
        mut bound: impl FnMut(&mut Formula, TermId) -> NodeId,
    ) -> Self {
        // Expressions read only the pattern's names, so those go first; the other places are
        // filled in below, before anything reads them.
        let unset = f.literal(0, TRUTH);
        let mut this = Self {
            terms: vec![unset; rule.terms.len()],
            exprs: Vec::new(),
        };
        for id in rule.pattern_terms() {
            if let TermKind::Value(first) | TermKind::Constant(first) = rule[id].kind {
                this.terms[id.0] = bound(f, first);
            }
        }
        for expr in &rule.exprs {
            let node = match *expr {
                Expr::Number(class, number) => this.number(f, number, typing[class].bits(), typing),
                Expr::Truth(truth) => this.truth(f, truth),
                Expr::Local(value) => this.expr(value),
            };
            this.exprs.push(node);
        }
        for (index, term) in rule.terms.iter().enumerate() {
            this.terms[index] = match &term.kind {
                TermKind::Value(_) | TermKind::Constant(_) => continue,
                TermKind::Matched(id) => this.term(*id),
                TermKind::Number(expr) => this.expr(*expr),
                TermKind::Op(op, operands) => {
                    let operands: Vec<_> = operands.iter().map(|&id| this.term(id)).collect();
                    clif::result(f, *op, typing[term.class].bits(), &operands)
                }
            };
        }
        this
    }

    pub fn term(&self, id: TermId) -> NodeId {
        self.terms[id.0]
    }

    pub fn expr(&self, id: ExprId) -> NodeId {
        self.exprs[id.0]
    }

    /// That every check passes.
    pub fn checks(&self, f: &mut Formula, rule: &Rule) -> NodeId {
        f.all(
            &rule
                .checks
                .iter()
                .map(|check| self.expr(check.expr))
                .collect::<Vec<_>>(),
        )
    }

    /// The first [`Trap`] that evaluating `id` meets.
    pub fn trap(&self, f: &mut Formula, rule: &Rule, id: TermId) -> NodeId {
        let none = Trap::None.node(f);
        match &rule[id].kind {
            TermKind::Matched(matched) => self.trap(f, rule, *matched),
            TermKind::Op(op, operands) => {
                let own = if op.can_trap() {
                    clif::trap(f, *op, self.term(operands[0]), self.term(operands[1]))
                } else {
                    none
                };
                operands.iter().rev().fold(own, |later, &operand| {
                    match self.trap(f, rule, operand) {
                        earlier if earlier == none => later,
                        earlier => {
                            let passed = f.apply(Primitive::Eq, earlier, none);
                            f.choose(passed, later, earlier)
                        }
                    }
                })
            }
            _ => none,
        }
    }

    /// That the rule fires, on true facts, and changes the value or the trap.
    pub fn failure(&self, f: &mut Formula, rule: &Rule) -> NodeId {
        let (before, after) = (
            self.trap(f, rule, rule.pattern),
            self.trap(f, rule, rule.target),
        );
        let returns = f.apply_literal(Primitive::Eq, before, Trap::None as u64);
        let other_value = f.compare(
            Comparison::NotEqual,
            self.term(rule.pattern),
            self.term(rule.target),
        );
        let other_value = f.apply(Primitive::And, returns, other_value);
        let other_trap = f.compare(Comparison::NotEqual, before, after);
        let parts = [
            self.checks(f, rule),
            f.apply(Primitive::Or, other_trap, other_value),
        ];
        let failure = f.all(&parts);
        with_promises(f, failure)
    }

    fn number(&self, f: &mut Formula, number: Number, bits: u32, typing: &Typing) -> NodeId {
        match number {
            Number::Literal(value) => f.literal(value as u64, bits),
            Number::MinInt => f.literal(1 << (bits - 1), bits),
            Number::MaxInt => f.literal(mask(bits) >> 1, bits),
            Number::Bits(class) => f.literal(typing[class].bits().into(), bits),
            Number::Constant(id) => self.term(id),
            Number::Fact(id, fact) => f.add(Node::Input(Input::Fact(self.term(id), fact)), bits),
            Number::ZeroExtend(a) => f.add(Node::ZeroExtend(self.expr(a)), bits),
            Number::SignExtend(a) => f.add(Node::SignExtend(self.expr(a)), bits),
            Number::Binary(operator, a, b) => binary(f, operator, self.expr(a), self.expr(b)),
            Number::Unary(operator, a) => {
                let op = match operator {
                    Unary::Negate => Op::Ineg,
                    Unary::Invert => Op::Bnot,
                    Unary::Absolute => Op::Iabs,
                    Unary::LeadingZeros => Op::Clz,
                    Unary::TrailingZeros => Op::Ctz,
                };
                clif::result(f, op, bits, &[self.expr(a)])
            }
        }
    }

    fn truth(&self, f: &mut Formula, truth: Truth) -> NodeId {
        match truth {
            Truth::Literal(value) => f.literal(value.into(), TRUTH),
            Truth::Compare(comparison, a, b) => f.compare(comparison, self.expr(a), self.expr(b)),
            Truth::Related(comparison, a, b) => f.add(
                Node::Input(Input::Related(comparison, self.term(a), self.term(b))),
                TRUTH,
            ),
            Truth::Not(a) => f.not(self.expr(a)),
            Truth::And(a, b) => f.apply(Primitive::And, self.expr(a), self.expr(b)),
            Truth::Or(a, b) => f.apply(Primitive::Or, self.expr(a), self.expr(b)),
        }
    }
}

fn binary(f: &mut Formula, operator: Binary, a: NodeId, b: NodeId) -> NodeId {
    let bits = f.bits(a);
    let op = match operator {
        Binary::Add => Op::Iadd,
        Binary::Subtract => Op::Isub,
        Binary::Multiply => Op::Imul,
        Binary::UnsignedDivide => Op::Udiv,
        Binary::UnsignedRemainder => Op::Urem,
        Binary::And => Op::Band,
        Binary::Or => Op::Bor,
        Binary::Xor => Op::Bxor,
        Binary::SignedMin => Op::Smin,
        Binary::SignedMax => Op::Smax,
        Binary::UnsignedMin => Op::Umin,
        Binary::UnsignedMax => Op::Umax,
        Binary::ShiftLeft => return unmasked_shift(f, Primitive::Shl, a, b),
        Binary::SignedShiftRight => return unmasked_shift(f, Primitive::AShr, a, b),
        Binary::UnsignedShiftRight => return unmasked_shift(f, Primitive::LShr, a, b),
        Binary::FloorDivide => return floor_division(f, a, b).0,
        Binary::Modulo => return floor_division(f, a, b).1,
    };
    clif::result(f, op, bits, &[a, b])
}

/// As in Python, and unlike CLIF, a large amount shifts everything out.
fn unmasked_shift(f: &mut Formula, primitive: Primitive, a: NodeId, mut amount: NodeId) -> NodeId {
    let bits = f.bits(a);
    if f.bits(amount) > bits {
        let limit = f.like(amount, bits.into());
        amount = clif::result(f, Op::Umin, f.bits(amount), &[amount, limit]);
    }
    let amount = f.add(Node::ZeroExtend(amount), bits);
    f.apply(primitive, a, amount)
}

/// Python's `a // b` and `a % b`; for a zero `b`, 0 and `a`.
fn floor_division(f: &mut Formula, a: NodeId, b: NodeId) -> (NodeId, NodeId) {
    let (quotient, remainder) = (
        f.apply(Primitive::SDiv, a, b),
        f.apply(Primitive::SRem, a, b),
    );
    let zero = f.like(a, 0);
    let signs = f.apply(Primitive::Xor, remainder, b);
    let both = [
        f.compare(Comparison::NotEqual, remainder, zero),
        f.apply(Primitive::SLt, signs, zero),
    ];
    let rounded_up = f.all(&both);
    let (lower, wrapped) = (
        f.apply_literal(Primitive::Sub, quotient, 1),
        f.apply(Primitive::Add, remainder, b),
    );
    let (quotient, by_zero) = (
        f.choose(rounded_up, lower, quotient),
        f.apply(Primitive::Eq, b, zero),
    );
    (
        f.choose(by_zero, zero, quotient),
        f.choose(rounded_up, wrapped, remainder),
    )
}

/// That `claim` holds, and every fact in it keeps its promise.
pub(crate) fn with_promises(f: &mut Formula, claim: NodeId) -> NodeId {
    let mut parts = vec![claim];
    for (id, input) in f.inputs(claim) {
        parts.push(match input {
            Input::Variable(_) => continue,
            Input::Fact(x, Fact::Lower) => f.compare(Comparison::SignedLessThanOrEqual, id, x),
            Input::Fact(x, Fact::Upper) => f.compare(Comparison::SignedLessThanOrEqual, x, id),
            Input::Fact(x, Fact::UnsignedLower) => {
                f.compare(Comparison::UnsignedLessThanOrEqual, id, x)
            }
            Input::Fact(x, Fact::UnsignedUpper) => {
                f.compare(Comparison::UnsignedLessThanOrEqual, x, id)
            }
            Input::Fact(x, Fact::KnownOnes) => {
                let common = f.apply(Primitive::And, x, id);
                f.apply(Primitive::Eq, common, id)
            }
            Input::Fact(x, Fact::KnownZeros) => {
                let common = f.apply(Primitive::And, x, id);
                f.apply_literal(Primitive::Eq, common, 0)
            }
            Input::Related(comparison, a, b) => {
                let (unproved, holds) = (f.not(id), f.compare(comparison, a, b));
                f.apply(Primitive::Or, unproved, holds)
            }
        });
    }
    f.all(&parts)
}
