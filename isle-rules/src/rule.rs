//! A rule with its names resolved and its types known.
//!
//! A *term* is a part of the pattern or the target: it stands for a CLIF value. An *expression*
//! is computed while the optimizer runs. Terms and expressions that must have one type form a
//! *class*, and a *typing* gives each class a width. A rule is proved, and fires, at exactly the
//! typings that it lists.

use crate::{
    Diagnostic, Source,
    op::{Comparison, Op, Width},
    source::Span,
};
use std::{ops::Index, sync::Arc};

/// The pattern's terms come first, each after its operands, and then the target's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TermId(pub usize);

/// An expression comes after its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExprId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct Typing(pub Vec<Width>);

impl Index<Class> for Typing {
    type Output = Width;

    fn index(&self, class: Class) -> &Width {
        &self.0[class.0]
    }
}

#[derive(Debug)]
pub(crate) struct Term {
    pub kind: TermKind,
    pub class: Class,
    pub span: Span,
    /// A constant shift amount in the pattern. It matches at any type and is read at the type of
    /// the shifted value, which keeps the eight low bits: more than a shift looks at.
    pub is_amount: bool,
}

#[derive(Debug)]
pub(crate) enum TermKind {
    /// In the pattern, any value. Holds the name's first occurrence, which may be this term.
    Value(TermId),
    /// In the pattern, any constant. Holds the name's first occurrence.
    Constant(TermId),
    /// In the pattern, this very number. In the target, a new constant.
    Number(ExprId),
    Op(Op, Vec<TermId>),
    /// In the target, the value that this term of the pattern matched.
    Matched(TermId),
}

/// Something that the analysis knows of a value `x`, and what that promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fact {
    /// `lower <= x`
    Lower,
    /// `x <= upper`
    Upper,
    /// `unsigned_lower <=u x`
    UnsignedLower,
    /// `x <=u unsigned_upper`
    UnsignedUpper,
    /// `x & known_ones == known_ones`
    KnownOnes,
    /// `x & known_zeros == 0`
    KnownZeros,
}

impl Fact {
    pub(crate) const ALL: [Self; 6] = [
        Self::Lower,
        Self::Upper,
        Self::UnsignedLower,
        Self::UnsignedUpper,
        Self::KnownOnes,
        Self::KnownZeros,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::UnsignedLower => "unsigned_lower",
            Self::UnsignedUpper => "unsigned_upper",
            Self::KnownOnes => "known_ones",
            Self::KnownZeros => "known_zeros",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unary {
    Negate,
    Invert,
    Absolute,
    LeadingZeros,
    TrailingZeros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    Modulo,
    UnsignedDivide,
    UnsignedRemainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    SignedShiftRight,
    UnsignedShiftRight,
    SignedMin,
    SignedMax,
    UnsignedMin,
    UnsignedMax,
}

impl Binary {
    pub fn is_shift(self) -> bool {
        matches!(
            self,
            Self::ShiftLeft | Self::SignedShiftRight | Self::UnsignedShiftRight
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expr {
    Number(Class, Number),
    Truth(Truth),
    /// The value of an assignment.
    Local(ExprId),
}

/// An expression that gives a number. All arithmetic wraps, and none traps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    Literal(i128),
    MinInt,
    MaxInt,
    Bits(Class),
    Constant(TermId),
    Fact(TermId, Fact),
    Unary(Unary, ExprId),
    Binary(Binary, ExprId, ExprId),
    /// To this expression's type, dropping high bits if that is narrower.
    ZeroExtend(ExprId),
    SignExtend(ExprId),
}

/// An expression that is true or false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Truth {
    Literal(bool),
    Compare(Comparison, ExprId, ExprId),
    /// The analysis has shown this of two values. False promises nothing.
    Related(Comparison, TermId, TermId),
    Not(ExprId),
    And(ExprId, ExprId),
    Or(ExprId, ExprId),
}

impl Expr {
    fn operands(self) -> [Option<ExprId>; 2] {
        match self {
            Expr::Local(a)
            | Expr::Truth(Truth::Not(a))
            | Expr::Number(
                _,
                Number::Unary(_, a) | Number::ZeroExtend(a) | Number::SignExtend(a),
            ) => [Some(a), None],
            Expr::Number(_, Number::Binary(_, a, b))
            | Expr::Truth(Truth::Compare(_, a, b) | Truth::And(a, b) | Truth::Or(a, b)) => {
                [Some(a), Some(b)]
            }
            _ => [None, None],
        }
    }
}

/// What an expression asks for, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Needs {
    Constants,
    Ranges,
    Relations,
}

/// One conjunct of a `check` line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Check {
    pub expr: ExprId,
    #[cfg_attr(not(feature = "z3"), expect(dead_code))]
    pub span: Span,
}

/// The pattern with one choice of order for the operands of each operation.
#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Leaf(TermId),
    Op(TermId, Op, Vec<Shape>),
}

/// A rule that has passed the type checker.
#[derive(Debug)]
pub struct Rule {
    pub(crate) name: String,
    pub(crate) source: Arc<Source>,
    pub(crate) name_span: Span,
    pub(crate) terms: Vec<Term>,
    pub(crate) pattern: TermId,
    pub(crate) target: TermId,
    pub(crate) exprs: Vec<Expr>,
    #[cfg_attr(not(feature = "z3"), expect(dead_code))]
    pub(crate) locals: Vec<(String, ExprId)>,
    /// Cheapest first.
    pub(crate) checks: Vec<Check>,
    /// The type of the result or, for a comparison, of its operands.
    pub(crate) matched: Class,
    /// Narrowest first; never empty.
    pub(crate) typings: Vec<Typing>,
    /// The names of the rules that it is meant to give way to.
    pub(crate) after: Vec<Span>,
    pub(crate) sorry: Option<Span>,
}

impl Index<TermId> for Rule {
    type Output = Term;

    fn index(&self, id: TermId) -> &Term {
        &self.terms[id.0]
    }
}

impl Index<ExprId> for Rule {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.exprs[id.0]
    }
}

impl Rule {
    /// Its name, which no other rule of the set has.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The widths of the matched type at which it is proved and fires.
    pub fn widths(&self) -> Vec<u32> {
        let mut widths: Vec<_> = self
            .typings
            .iter()
            .map(|typing| typing[self.matched].bits())
            .collect();
        widths.dedup();
        widths
    }

    /// The error, if it does not lower the cost and so might rewrite for ever.
    pub fn termination_error(&self) -> Option<Diagnostic> {
        crate::cost::check(self).err()
    }

    /// The warning for a rule that says `SORRY_Z3`.
    pub(crate) fn apology(&self) -> Option<Diagnostic> {
        let warning = Diagnostic::warning(format!("rule `{}` is not proved", self.name));
        Some(warning.label(&self.source, self.sorry?, "SORRY_Z3 skips its proof"))
    }

    pub(crate) fn root_op(&self) -> Op {
        match self[self.pattern].kind {
            TermKind::Op(op, _) => op,
            _ => unreachable!("the type checker accepts only an operation as a pattern"),
        }
    }

    /// Whether the pattern, either way round, starts with `op`.
    #[cfg(feature = "z3")]
    pub(crate) fn has_root(&self, op: Op) -> bool {
        self.root_op() == op || self.root_op().swapped() == Some(op)
    }

    pub(crate) fn pattern_terms(&self) -> impl Iterator<Item = TermId> + use<> {
        (0..=self.pattern.0).map(TermId)
    }

    /// `root` and the terms below it, operands first. A [`TermKind::Matched`] is a leaf.
    pub(crate) fn subterms(&self, root: TermId) -> Vec<TermId> {
        let mut all = match &self[root].kind {
            TermKind::Op(_, operands) => {
                operands.iter().flat_map(|&id| self.subterms(id)).collect()
            }
            _ => Vec::new(),
        };
        all.push(root);
        all
    }

    fn numbers(&self, root: TermId) -> Vec<(TermId, ExprId)> {
        let number = |id: TermId| match self[id].kind {
            TermKind::Number(expr) => Some((id, expr)),
            _ => None,
        };
        self.subterms(root).into_iter().filter_map(number).collect()
    }

    /// The number, if every width reads it alike when it is sign-extended. ISLE can match those.
    pub(crate) fn small_literal(&self, id: ExprId) -> Option<i8> {
        match self[id] {
            Expr::Number(_, Number::Literal(number)) => number.try_into().ok(),
            _ => None,
        }
    }

    /// The other numbers that the pattern spells out, such as `MININT`.
    pub(crate) fn matched_numbers(&self) -> Vec<(TermId, ExprId)> {
        let mut numbers = self.numbers(self.pattern);
        numbers.retain(|&(_, expr)| self.small_literal(expr).is_none());
        numbers
    }

    /// The target's constants.
    pub(crate) fn new_constants(&self) -> Vec<(TermId, ExprId)> {
        self.numbers(self.target)
    }

    /// `roots` and the expressions that they need, each once, operands first.
    pub(crate) fn subexprs(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
        let mut needed = vec![false; self.exprs.len()];
        roots.into_iter().for_each(|root| needed[root.0] = true);
        for index in (0..needed.len()).rev() {
            if needed[index] {
                self.exprs[index]
                    .operands()
                    .into_iter()
                    .flatten()
                    .for_each(|id| needed[id.0] = true);
            }
        }
        (0..needed.len())
            .filter(|&index| needed[index])
            .map(ExprId)
            .collect()
    }

    pub(crate) fn needs(&self, roots: impl IntoIterator<Item = ExprId>) -> Needs {
        let needs = self.subexprs(roots).into_iter().map(|id| match self[id] {
            Expr::Number(_, Number::Fact(..)) => Needs::Ranges,
            Expr::Truth(Truth::Related(..)) => Needs::Relations,
            _ => Needs::Constants,
        });
        needs.max().unwrap_or(Needs::Constants)
    }

    /// The checks, then the numbers of the pattern and of the target.
    pub(crate) fn computed(&self) -> Vec<ExprId> {
        let numbers = [self.matched_numbers(), self.new_constants()].concat();
        self.checks
            .iter()
            .map(|check| check.expr)
            .chain(numbers.into_iter().map(|(_, expr)| expr))
            .collect()
    }

    pub(crate) fn is_number(&self, id: ExprId) -> bool {
        class_of(&self.exprs, id).is_some()
    }

    /// The class of an expression that gives a number.
    pub(crate) fn class_of(&self, id: ExprId) -> Class {
        class_of(&self.exprs, id).expect("the type checker puts only numbers here")
    }

    /// The term as its author wrote it, on one line.
    pub(crate) fn text(&self, id: TermId) -> String {
        let lines = self.source.slice(self[id].span).split(['\n', '\r']);
        let code = lines.map(|line| line.split_once('#').map_or(line, |(code, _)| code));
        code.flat_map(str::split_whitespace)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Every way round that the pattern matches, the written one first.
    pub(crate) fn shapes(&self) -> Vec<Shape> {
        self.shapes_of(self.pattern)
    }

    fn shapes_of(&self, id: TermId) -> Vec<Shape> {
        let TermKind::Op(op, operands) = &self[id].kind else {
            return vec![Shape::Leaf(id)];
        };
        let choices = operands
            .iter()
            .fold(vec![Vec::new()], |prefixes, &operand| {
                let shapes = self.shapes_of(operand);
                let extend = |prefix: &Vec<Shape>| {
                    shapes
                        .iter()
                        .map(|shape| [prefix.as_slice(), std::slice::from_ref(shape)].concat())
                        .collect::<Vec<_>>()
                };
                prefixes.iter().flat_map(extend).collect()
            });
        let mut shapes: Vec<_> = choices
            .iter()
            .map(|choice| Shape::Op(id, *op, choice.clone()))
            .collect();
        if let Some(swapped) = op.swapped()
            && (swapped != *op || self.text(operands[0]) != self.text(operands[1]))
        {
            shapes.extend(
                choices
                    .into_iter()
                    .map(|choice| Shape::Op(id, swapped, choice.into_iter().rev().collect())),
            );
        }
        shapes
    }
}

/// `None` for an expression that is true or false.
pub(crate) fn class_of(exprs: &[Expr], mut id: ExprId) -> Option<Class> {
    loop {
        match exprs[id.0] {
            Expr::Number(class, _) => return Some(class),
            Expr::Truth(_) => return None,
            Expr::Local(value) => id = value,
        }
    }
}
