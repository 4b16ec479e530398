//! Checks expressions, and spells out helpers and `known_…` methods in terms of the facts.

use super::{Binding, Checker, terms::bare_name};
use crate::{
    diagnostic::Fault,
    lexer::Token,
    op::{Comparison, Op, Width},
    parser::{Form, Syntax},
    rule::{self, Binary, Class, Expr, ExprId, Fact, Number, TermId, Truth, Unary},
    source::Span,
};

#[derive(Clone, Copy)]
enum Helper {
    Unary(Unary),
    Binary(Binary),
    HighestBit,
    IsPowerOfTwo,
    ZeroExtend,
    SignExtend,
}

const HELPERS: &[(&str, Helper)] = &[
    ("highest_bit", Helper::HighestBit),
    ("lowest_bit", Helper::Unary(Unary::TrailingZeros)),
    ("leading_zeros", Helper::Unary(Unary::LeadingZeros)),
    ("trailing_zeros", Helper::Unary(Unary::TrailingZeros)),
    ("is_power_of_two", Helper::IsPowerOfTwo),
    ("abs", Helper::Unary(Unary::Absolute)),
    ("min", Helper::Binary(Binary::SignedMin)),
    ("max", Helper::Binary(Binary::SignedMax)),
    ("umin", Helper::Binary(Binary::UnsignedMin)),
    ("umax", Helper::Binary(Binary::UnsignedMax)),
    ("udiv", Helper::Binary(Binary::UnsignedDivide)),
    ("urem", Helper::Binary(Binary::UnsignedRemainder)),
    ("zero_extend", Helper::ZeroExtend),
    ("sign_extend", Helper::SignExtend),
    ("truncate", Helper::ZeroExtend),
];

pub(super) fn is_helper(name: &str) -> bool {
    HELPERS.iter().any(|helper| helper.0 == name)
}

pub(super) fn is_built_in(name: &str) -> bool {
    matches!(name, "MININT" | "MAXINT" | "LONG_BIT" | "True" | "False")
}

pub(super) fn wrong_count(span: Span, name: &str, expected: usize, found: usize) -> Fault {
    let plural = if expected == 1 { "" } else { "s" };
    Fault::new(
        span,
        format!("`{name}` takes {expected} argument{plural}, not {found}"),
    )
}

fn exactly<'s, 'a, const N: usize>(
    name: Token<'_>,
    arguments: &'s [Syntax<'a>],
) -> Result<&'s [Syntax<'a>; N], Fault> {
    arguments
        .try_into()
        .map_err(|_| wrong_count(name.span, name.text, N, arguments.len()))
}

/// What stands before the dot of `x.lower`. All that there is to know of a number is known.
#[derive(Clone, Copy)]
enum Subject {
    Value(TermId),
    Number(ExprId),
}

impl<'a> Checker<'a> {
    fn add(&mut self, expr: Expr) -> ExprId {
        self.exprs.push(expr);
        ExprId(self.exprs.len() - 1)
    }

    fn add_number(&mut self, class: Class, number: Number) -> ExprId {
        self.add(Expr::Number(class, number))
    }

    fn add_truth(&mut self, truth: Truth) -> ExprId {
        self.add(Expr::Truth(truth))
    }

    pub(super) fn number(&mut self, syntax: &Syntax<'a>) -> Result<(ExprId, Class), Fault> {
        let expr = self.expr(syntax)?;
        let class = rule::class_of(&self.exprs, expr);
        Ok((
            expr,
            class.ok_or_else(|| {
                Fault::new(syntax.span, "expected a number, but this is true or false")
            })?,
        ))
    }

    fn number_of(&mut self, class: Class, syntax: &Syntax<'a>) -> Result<ExprId, Fault> {
        let (expr, found) = self.number(syntax)?;
        self.classes.unify(class, found, syntax.span)?;
        Ok(expr)
    }

    pub(super) fn truth(&mut self, syntax: &Syntax<'a>) -> Result<ExprId, Fault> {
        let expr = self.expr(syntax)?;
        if rule::class_of(&self.exprs, expr).is_some() {
            let fault = Fault::new(syntax.span, "expected true or false, but this is a number");
            return Err(fault.note("compare it, as in `… != 0`"));
        }
        Ok(expr)
    }

    pub(super) fn expr(&mut self, syntax: &Syntax<'a>) -> Result<ExprId, Fault> {
        let truth = match &syntax.form {
            Form::Number(number) => return self.literal(*number, syntax.span),
            Form::Unary(operator, operand) => return self.unary(*operator, operand),
            Form::Binary(operator, operands) => return self.binary(*operator, operands),
            Form::Chain(first, links) => return self.chain(first, links),
            Form::Path(names, arguments) => {
                return match (&names[..], arguments) {
                    (&[name], None) => self.name(name),
                    (&[name], Some(arguments)) => self.helper(name, arguments),
                    (&[subject, name], None) => self.attribute(subject, name),
                    (&[subject, name], Some(arguments)) => self.method(subject, name, arguments),
                    _ => Err(Fault::new(
                        syntax.span,
                        "only a name can be asked for a fact",
                    )),
                };
            }
            Form::Not(operand) => Truth::Not(self.truth(operand)?),
            Form::And(both) => Truth::And(self.truth(&both[0])?, self.truth(&both[1])?),
            Form::Or(both) => Truth::Or(self.truth(&both[0])?, self.truth(&both[1])?),
        };
        Ok(self.add_truth(truth))
    }

    /// A number rules out the widths that cannot hold it.
    fn literal(&mut self, number: i128, span: Span) -> Result<ExprId, Fault> {
        if !Width::I64.holds(number) {
            return Err(Fault::new(span, "this number does not fit in 64 bits"));
        }
        let class = self.classes.fresh();
        let widths: Vec<_> = Width::ALL
            .into_iter()
            .filter(|width| width.holds(number))
            .collect();
        self.classes.restrict(class, &widths, span)?;
        Ok(self.add_number(class, Number::Literal(number)))
    }

    fn unary(&mut self, operator: Unary, operand: &Syntax<'a>) -> Result<ExprId, Fault> {
        let (operand, class) = self.number(operand)?;
        Ok(self.add_number(class, Number::Unary(operator, operand)))
    }

    fn binary(
        &mut self,
        operator: Binary,
        [left, right]: &[Syntax<'a>; 2],
    ) -> Result<ExprId, Fault> {
        let (left, class) = self.number(left)?;
        let right = if operator.is_shift() {
            self.number(right)?.0
        } else {
            self.number_of(class, right)?
        };
        Ok(self.add_number(class, Number::Binary(operator, left, right)))
    }

    fn chain(
        &mut self,
        first: &Syntax<'a>,
        links: &[(Comparison, Syntax<'a>)],
    ) -> Result<ExprId, Fault> {
        let (mut left, class) = self.number(first)?;
        let mut all = None;
        for (comparison, right) in links {
            let right = self.number_of(class, right)?;
            let link = self.add_truth(Truth::Compare(*comparison, left, right));
            all = Some(all.map_or(link, |earlier| self.add_truth(Truth::And(earlier, link))));
            left = right;
        }
        Ok(all.expect("a chain has a link"))
    }

    fn subject(&mut self, name: Token<'a>) -> Result<(Subject, Class), Fault> {
        if let Some(&Binding::Value(term)) = self.scope.get(name.text) {
            return Ok((Subject::Value(term), self.terms[term.0].class));
        }
        let (expr, class) = self.number(&Syntax {
            form: Form::Path(vec![name], None),
            span: name.span,
        })?;
        Ok((Subject::Number(expr), class))
    }

    fn name(&mut self, name: Token<'a>) -> Result<ExprId, Fault> {
        let text = name.text;
        let expr = match (self.scope.get(text), text) {
            (Some(&Binding::Local(value)), _) => Expr::Local(value),
            (Some(&Binding::Constant(term)), _) => {
                Expr::Number(self.terms[term.0].class, Number::Constant(term))
            }
            (Some(Binding::Value(_)), _) => {
                return Err(Fault::new(name.span, format!("`{text}` has no value until the program runs")).note(format!(
                    "ask what is known of it, as in `{text}.upper`, or match a constant with a name that starts with `C`"
                )));
            }
            (None, "True" | "False") => Expr::Truth(Truth::Literal(text == "True")),
            (None, "MININT") => Expr::Number(self.classes.fresh(), Number::MinInt),
            (None, "MAXINT") => Expr::Number(self.classes.fresh(), Number::MaxInt),
            (None, "LONG_BIT") => {
                let matched = self.classes.fresh();
                self.long_bits.push(matched);
                Expr::Number(self.classes.fresh(), Number::Bits(matched))
            }
            (None, _) => {
                let fault = Fault::new(name.span, format!("`{text}` is not defined"));
                return Err(fault.note(format!(
                    "bind it in the pattern, or assign it first: `{text} = …`"
                )));
            }
        };
        Ok(self.add(expr))
    }

    fn helper(&mut self, name: Token<'a>, arguments: &[Syntax<'a>]) -> Result<ExprId, Fault> {
        let Some(&(_, helper)) = HELPERS.iter().find(|helper| helper.0 == name.text) else {
            let message = match Op::from_name(name.text) {
                Some(_) => format!(
                    "`{}` is an operation, which belongs in the pattern or the target",
                    name.text
                ),
                None => format!("no function is called `{}`", name.text),
            };
            let names: Vec<_> = HELPERS.iter().map(|helper| helper.0).collect();
            return Err(Fault::new(name.span, message)
                .note(format!("the functions are {}", names.join(", "))));
        };
        if let Helper::Binary(operator) = helper {
            return self.binary(operator, exactly(name, arguments)?);
        }
        let [argument] = exactly(name, arguments)?;
        let (operand, class) = self.number(argument)?;
        let expr = match helper {
            Helper::Unary(operator) => Expr::Number(class, Number::Unary(operator, operand)),
            Helper::ZeroExtend => Expr::Number(self.classes.fresh(), Number::ZeroExtend(operand)),
            Helper::SignExtend => Expr::Number(self.classes.fresh(), Number::SignExtend(operand)),
            Helper::HighestBit => {
                let bits = self.add_number(class, Number::Bits(class));
                let top = self.predecessor(class, bits);
                let zeros = self.add_number(class, Number::Unary(Unary::LeadingZeros, operand));
                Expr::Number(class, Number::Binary(Binary::Subtract, top, zeros))
            }
            Helper::IsPowerOfTwo => {
                let below = self.predecessor(class, operand);
                let rest = self.add_number(class, Number::Binary(Binary::And, operand, below));
                let zero = self.add_number(class, Number::Literal(0));
                let some = self.add_truth(Truth::Compare(Comparison::NotEqual, operand, zero));
                Expr::Truth(Truth::And(
                    some,
                    self.add_truth(Truth::Compare(Comparison::Equal, rest, zero)),
                ))
            }
            Helper::Binary(_) => unreachable!("handled above"),
        };
        Ok(self.add(expr))
    }

    fn predecessor(&mut self, class: Class, number: ExprId) -> ExprId {
        let one = self.add_number(class, Number::Literal(1));
        self.add_number(class, Number::Binary(Binary::Subtract, number, one))
    }

    fn fact(&mut self, (subject, class): (Subject, Class), fact: Fact) -> ExprId {
        match (subject, fact) {
            (Subject::Value(term), _) => self.add_number(class, Number::Fact(term, fact)),
            (Subject::Number(number), Fact::KnownZeros) => {
                self.add_number(class, Number::Unary(Unary::Invert, number))
            }
            (Subject::Number(number), _) => number,
        }
    }

    fn attribute(&mut self, subject: Token<'a>, name: Token<'a>) -> Result<ExprId, Fault> {
        let subject = self.subject(subject)?;
        if name.text == "bits" {
            let class = self.classes.fresh();
            return Ok(self.add_number(class, Number::Bits(subject.1)));
        }
        // The other names are PyPy's.
        let fact = match name.text {
            "ones" | "tvalue" => Some(Fact::KnownOnes),
            "zeros" => Some(Fact::KnownZeros),
            "tmask" | "unknowns" => {
                let advice = "the bits that are not known are `~(x.known_ones | x.known_zeros)`";
                return Err(unknown_fact(name, "attribute").note(advice));
            }
            text => Fact::ALL.into_iter().find(|fact| fact.name() == text),
        };
        Ok(self.fact(
            subject,
            fact.ok_or_else(|| unknown_fact(name, "attribute"))?,
        ))
    }

    fn method(
        &mut self,
        subject: Token<'a>,
        name: Token<'a>,
        arguments: &[Syntax<'a>],
    ) -> Result<ExprId, Fault> {
        let subject @ (_, class) = self.subject(subject)?;
        let code = name
            .text
            .strip_prefix("known_")
            .map(|rest| rest.strip_suffix("_const").unwrap_or(rest));
        if let Some(comparison) = code.and_then(Comparison::from_name) {
            let [argument] = exactly(name, arguments)?;
            let binding = bare_name(argument).and_then(|name| self.scope.get(name));
            let Some(&Binding::Value(other)) = binding.filter(|_| !name.text.ends_with("_const"))
            else {
                let number = self.number_of(class, argument)?;
                return Ok(self.known(subject, comparison, number));
            };
            self.classes
                .unify(class, self.terms[other.0].class, argument.span)?;
            return Ok(match subject.0 {
                Subject::Value(term) => self.add_truth(Truth::Related(comparison, term, other)),
                Subject::Number(number) => {
                    self.known((Subject::Value(other), class), comparison.swapped(), number)
                }
            });
        }
        let (comparison, number) = match name.text {
            "is_bool" => (Comparison::UnsignedLessThanOrEqual, Number::Literal(1)),
            "known_nonnegative" => (Comparison::SignedGreaterThanOrEqual, Number::Literal(0)),
            "known_negative" => (Comparison::SignedLessThan, Number::Literal(0)),
            "known_nonzero" => (Comparison::UnsignedGreaterThan, Number::Literal(0)),
            "is_constant" => {
                let [] = exactly(name, arguments)?;
                let (lower, upper) = (
                    self.fact(subject, Fact::Lower),
                    self.fact(subject, Fact::Upper),
                );
                return Ok(self.add_truth(Truth::Compare(Comparison::Equal, lower, upper)));
            }
            _ => return Err(unknown_fact(name, "method")),
        };
        let [] = exactly(name, arguments)?;
        let number = self.add_number(class, number);
        Ok(self.known(subject, comparison, number))
    }

    /// Whether the subject's range shows that it compares so with `number`.
    fn known(
        &mut self,
        subject: (Subject, Class),
        comparison: Comparison,
        number: ExprId,
    ) -> ExprId {
        use Comparison::*;
        let truth = match comparison {
            SignedLessThan | SignedLessThanOrEqual => {
                Truth::Compare(comparison, self.fact(subject, Fact::Upper), number)
            }
            SignedGreaterThan | SignedGreaterThanOrEqual => {
                Truth::Compare(comparison, self.fact(subject, Fact::Lower), number)
            }
            UnsignedLessThan | UnsignedLessThanOrEqual => {
                Truth::Compare(comparison, self.fact(subject, Fact::UnsignedUpper), number)
            }
            UnsignedGreaterThan | UnsignedGreaterThanOrEqual => {
                Truth::Compare(comparison, self.fact(subject, Fact::UnsignedLower), number)
            }
            Equal => Truth::And(
                self.known(subject, SignedGreaterThanOrEqual, number),
                self.known(subject, SignedLessThanOrEqual, number),
            ),
            NotEqual => {
                let [a, b, c, d] = [
                    SignedLessThan,
                    SignedGreaterThan,
                    UnsignedLessThan,
                    UnsignedGreaterThan,
                ]
                .map(|side| self.known(subject, side, number));
                Truth::Or(
                    self.add_truth(Truth::Or(a, b)),
                    self.add_truth(Truth::Or(c, d)),
                )
            }
        };
        self.add_truth(truth)
    }
}

fn unknown_fact(name: Token<'_>, kind: &str) -> Fault {
    Fault::new(name.span, format!("no {kind} is called `{}`", name.text)).note(format!(
        "the attributes are {}, bits\n\
         the methods are is_bool(), is_constant(), known_nonnegative(), known_negative(), known_nonzero(),\n\
         and known_lt(y) and known_lt_const(n) with any of eq, ne, lt, le, gt, ge, ult, ule, ugt, uge",
        Fact::ALL.map(Fact::name).join(", ")
    ))
}
