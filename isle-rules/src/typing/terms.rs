//! Checks patterns and targets.

use super::{Binding, Checker, exprs};
use crate::{
    diagnostic::Fault,
    lexer::Token,
    op::{Comparison, Op, Signature, Width},
    parser::{Form, Syntax},
    rule::{Class, Term, TermId, TermKind},
    source::Span,
};

/// Each commutative operation doubles the ways in which a pattern matches.
const MAX_PATTERN_TERMS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Pattern,
    Target,
}

/// An operation as written, whichever way it was spelled.
struct Application<'s, 'a> {
    op: Op,
    width: Option<Width>,
    operands: Vec<&'s Syntax<'a>>,
}

impl<'a> Checker<'a> {
    /// The term must be able to have the type `expected`. That is passed down to its operands, so a clash
    /// is blamed on the innermost term that has it.
    pub(super) fn term(
        &mut self,
        syntax: &Syntax<'a>,
        side: Side,
        expected: Option<Class>,
    ) -> Result<TermId, Fault> {
        let span = syntax.span;
        let id = if let Some(application) = application(syntax)? {
            self.operation(&application, span, side, expected)?
        } else if let Some(id) = self.variable(syntax, side)? {
            id
        } else if side == Side::Target || is_literal(syntax) {
            let (expr, class) = self.number(syntax)?;
            self.push(TermKind::Number(expr), class, span)
        } else {
            let fault = Fault::new(span, "a pattern holds only operations, names and numbers");
            return Err(fault.note("match a constant, such as `C`, and compare it in a `check`"));
        };
        if let Some(expected) = expected {
            self.classes
                .expect(expected, self.terms[id.0].class, span)?;
        }
        if side == Side::Pattern && self.terms.len() > MAX_PATTERN_TERMS {
            return Err(Fault::new(
                span,
                format!("the pattern has more than the limit of {MAX_PATTERN_TERMS} parts"),
            ));
        }
        Ok(id)
    }

    fn push(&mut self, kind: TermKind, class: Class, span: Span) -> TermId {
        self.terms.push(Term {
            kind,
            class,
            span,
            is_amount: false,
        });
        TermId(self.terms.len() - 1)
    }

    /// Reads `x` or `x.i32`, if that is what `syntax` is.
    fn variable(&mut self, syntax: &Syntax<'a>, side: Side) -> Result<Option<TermId>, Fault> {
        let Form::Path(names, None) = &syntax.form else {
            return Ok(None);
        };
        let (name, width) = match names[..] {
            [name] => (name, None),
            [name, suffix] if Width::from_name(suffix.text).is_some() => {
                (name, Width::from_name(suffix.text))
            }
            _ => return Ok(None),
        };
        let this = TermId(self.terms.len());
        let (kind, first) = match (self.scope.get(name.text), side) {
            (Some(&Binding::Value(first)), Side::Target) => (TermKind::Matched(first), first),
            (Some(&Binding::Value(first)), _) => (TermKind::Value(first), first),
            (Some(&Binding::Constant(first)), Side::Pattern) => (TermKind::Constant(first), first),
            (None, Side::Pattern) if !exprs::is_built_in(name.text) => {
                let (binding, kind) = if name.text.starts_with('C') {
                    (Binding::Constant(this), TermKind::Constant(this))
                } else {
                    (Binding::Value(this), TermKind::Value(this))
                };
                self.scope.insert(name.text, binding);
                (kind, this)
            }
            _ => return Ok(None),
        };
        let class = if first == this {
            self.classes.fresh()
        } else {
            self.terms[first.0].class
        };
        if let Some(width) = width {
            self.classes.restrict(class, &[width], syntax.span)?;
        }
        Ok(Some(self.push(kind, class, name.span)))
    }

    fn operation(
        &mut self,
        application: &Application<'_, 'a>,
        span: Span,
        side: Side,
        expected: Option<Class>,
    ) -> Result<TermId, Fault> {
        let &Application { op, width, .. } = application;
        if application.operands.len() != op.arity() {
            return Err(exprs::wrong_count(
                span,
                &op.to_string(),
                op.arity(),
                application.operands.len(),
            ));
        }
        let signature = op.signature();
        let operands = application
            .operands
            .iter()
            .enumerate()
            .map(|(index, operand)| {
                let has_result_type = match signature {
                    Signature::Uniform(_) => true,
                    Signature::Select => index > 0,
                    Signature::Shift => index == 0,
                    _ => false,
                };
                self.term(operand, side, expected.filter(|_| has_result_type))
            });
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        let first = self.terms[operands[0].0].class;
        let result = self.classes.fresh();
        // As in CLIF, the suffix of a comparison names the type of its operands.
        let controlling = if signature == Signature::Compare {
            first
        } else {
            result
        };
        if let Some(width) = width {
            self.classes.restrict(controlling, &[width], span)?;
        }
        let tied = match signature {
            Signature::Uniform(_) | Signature::Compare => &operands[..],
            Signature::Select => &operands[1..],
            Signature::Shift => {
                let amount = &mut self.terms[operands[1].0];
                amount.is_amount = side == Side::Pattern
                    && matches!(amount.kind, TermKind::Constant(_) | TermKind::Number(_));
                if amount.is_amount {
                    &operands[..]
                } else {
                    &operands[..1]
                }
            }
            Signature::Widen | Signature::Narrow | Signature::Convert => &[],
        };
        for operand in tied {
            let Term { class, span, .. } = self.terms[operand.0];
            self.classes.unify(controlling, class, span)?;
        }
        match signature {
            Signature::Compare => self.classes.restrict(result, &[Width::I8], span)?,
            Signature::Widen => self.classes.order(first, result, span),
            Signature::Narrow => self.classes.order(result, first, span),
            _ if op == Op::Bswap => self.classes.restrict(result, &Width::ALL[1..], span)?,
            _ => {}
        }
        Ok(self.push(TermKind::Op(op, operands), result, span))
    }
}

fn is_literal(syntax: &Syntax<'_>) -> bool {
    matches!(syntax.form, Form::Number(_)) || bare_name(syntax).is_some_and(exprs::is_built_in)
}

pub(super) fn bare_name<'a>(syntax: &Syntax<'a>) -> Option<&'a str> {
    match &syntax.form {
        Form::Path(names, None) if names.len() == 1 => Some(names[0].text),
        _ => None,
    }
}

/// Reads `syntax` as an operation, if it is one. A comparison may be `ult(x, y)`,
/// `icmp_ult(x, y)`, `icmp.ult(x, y)`, `icmp ult(x, y)`, `icmp(ult, x, y)` or `x <u y`.
fn application<'s, 'a>(syntax: &'s Syntax<'a>) -> Result<Option<Application<'s, 'a>>, Fault> {
    let (names, arguments) = match &syntax.form {
        Form::Chain(left, links) if links.len() == 1 => {
            let (comparison, right) = &links[0];
            return Ok(Some(Application {
                op: Op::Icmp(*comparison),
                width: None,
                operands: vec![left, right],
            }));
        }
        Form::Path(names, Some(arguments)) => (names, arguments),
        _ => return Ok(None),
    };
    let name = names[0];
    let mut op = Op::from_name(name.text);
    if op.is_none() && name.text != "icmp" {
        let is_number = exprs::is_helper(name.text)
            || names
                .get(1)
                .is_some_and(|next| Width::from_name(next.text).is_none());
        return if is_number {
            Ok(None)
        } else {
            Err(unknown_operation(name))
        };
    }
    let mut width = None;
    for suffix in &names[1..] {
        match (
            Width::from_name(suffix.text),
            Comparison::from_name(suffix.text),
        ) {
            (Some(named), _) if width.is_none() => width = Some(named),
            (_, Some(comparison)) if op.is_none() => op = Some(Op::Icmp(comparison)),
            _ => {
                return Err(Fault::new(
                    suffix.span,
                    "expected one type here: `i8`, `i16`, `i32` or `i64`",
                ));
            }
        }
    }
    let mut operands: Vec<_> = arguments.iter().collect();
    if op.is_none() {
        op = arguments
            .first()
            .and_then(bare_name)
            .and_then(Comparison::from_name)
            .map(Op::Icmp);
        operands = operands.into_iter().skip(1).collect();
    }
    let op = op.ok_or_else(|| {
        let codes: Vec<_> = Comparison::all().map(Comparison::name).collect();
        Fault::new(
            syntax.span,
            "`icmp` needs a condition, as in `icmp(ult, x, y)`",
        )
        .note(format!("the conditions are {}", codes.join(", ")))
    })?;
    Ok(Some(Application {
        op,
        width,
        operands,
    }))
}

fn unknown_operation(name: Token<'_>) -> Fault {
    let fault = Fault::new(name.span, format!("no operation is called `{}`", name.text));
    let stem = name
        .text
        .trim_start_matches("int_")
        .trim_end_matches("_imm");
    match ["", "i", "b"]
        .iter()
        .find_map(|prefix| Op::from_name(&format!("{prefix}{stem}")))
    {
        Some(op) => fault.note(format!("did you mean `{op}`?")),
        None => {
            let all = Op::all();
            fault.note(format!(
                "the operations are {}",
                all.map(|op| op.to_string()).collect::<Vec<_>>().join(", ")
            ))
        }
    }
}
