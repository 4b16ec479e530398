//! Tokens to syntax trees. Patterns, targets and expressions share one grammar, with Python's
//! precedence; `typing` tells them apart.
//!
//! The limits here bound the depth of every tree, so later stages may recurse. After a fault, reading
//! goes on at the next statement or rule.

use crate::{
    diagnostic::{Fault, MAX_ERRORS},
    lexer::{self, Kind, Token},
    op::Comparison,
    rule::{Binary, Unary},
    source::Span,
};

const MAX_NESTING: usize = 32;
const MAX_TOKENS_IN_RULE: usize = 512;

pub(crate) struct RuleSyntax<'a> {
    pub name: Token<'a>,
    pub pattern: Syntax<'a>,
    pub statements: Vec<Statement<'a>>,
    pub target: Syntax<'a>,
}

pub(crate) enum Statement<'a> {
    Check(Syntax<'a>),
    Assign(Token<'a>, Syntax<'a>),
    Widths(Vec<Token<'a>>),
    After(Vec<Token<'a>>),
    Sorry(Span),
}

pub(crate) struct Syntax<'a> {
    pub form: Form<'a>,
    pub span: Span,
}

pub(crate) enum Form<'a> {
    Number(i128),
    /// `x`, `x.lower`, `iadd.i32(x, y)`, `x.is_bool()`: names between dots, and any arguments.
    Path(Vec<Token<'a>>, Option<Vec<Syntax<'a>>>),
    Unary(Unary, Box<Syntax<'a>>),
    Binary(Binary, Box<[Syntax<'a>; 2]>),
    /// `a < b <= c`.
    Chain(Box<Syntax<'a>>, Vec<(Comparison, Syntax<'a>)>),
    Not(Box<Syntax<'a>>),
    And(Box<[Syntax<'a>; 2]>),
    Or(Box<[Syntax<'a>; 2]>),
}

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Any,
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
}

enum Infix {
    Or,
    And,
    Compare(Comparison),
    Binary(Binary),
}

fn infix(text: &str) -> Option<(Level, Infix)> {
    let (level, operator) = match text {
        "or" => return Some((Level::Or, Infix::Or)),
        "and" => return Some((Level::And, Infix::And)),
        "|" => (Level::BitOr, Binary::Or),
        "^" => (Level::BitXor, Binary::Xor),
        "&" => (Level::BitAnd, Binary::And),
        "<<" => (Level::Shift, Binary::ShiftLeft),
        ">>" => (Level::Shift, Binary::SignedShiftRight),
        ">>u" => (Level::Shift, Binary::UnsignedShiftRight),
        "+" => (Level::Sum, Binary::Add),
        "-" => (Level::Sum, Binary::Subtract),
        "*" => (Level::Product, Binary::Multiply),
        "//" => (Level::Product, Binary::FloorDivide),
        "%" => (Level::Product, Binary::Modulo),
        _ => {
            return Some((
                Level::Compare,
                Infix::Compare(Comparison::from_symbol(text)?),
            ));
        }
    };
    Some((level, Infix::Binary(operator)))
}

const KEYWORDS: &[&str] = &["and", "or", "not", "check", "widths", "after", "SORRY_Z3"];

/// The rules of a file that have no fault, and the faults of the others.
pub(crate) fn parse(text: &str) -> (Vec<RuleSyntax<'_>>, Vec<Fault>) {
    let mut faults = Vec::new();
    let mut parser = Parser {
        text,
        tokens: lexer::tokens(text, &mut faults),
        next: 0,
        rule_start: 0,
        nesting: 0,
        faults: Vec::new(),
    };
    let mut rules = Vec::new();
    while parser.peek().kind != Kind::End && parser.faults.len() <= MAX_ERRORS {
        rules.extend(parser.rule());
    }
    faults.append(&mut parser.faults);
    (rules, faults)
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    rule_start: usize,
    nesting: usize,
    faults: Vec<Fault>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    fn second_is(&self, text: &str) -> bool {
        self.tokens
            .get(self.next + 1)
            .is_some_and(|token| token.text == text)
    }

    fn last_span(&self) -> Span {
        self.tokens[self.next.saturating_sub(1)].span
    }

    /// Takes a token, which the caller has seen not to be the end.
    fn take(&mut self) -> Token<'a> {
        self.next += 1;
        self.tokens[self.next - 1]
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str, what: &str) -> Result<(), Fault> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.missing(what))
        }
    }

    fn unexpected(&self, what: &str) -> Fault {
        let found = self.peek();
        Fault::new(
            found.span,
            match found.kind {
                Kind::End => format!("expected {what}, found the end of the file"),
                _ => format!("expected {what}, found `{}`", found.text),
            },
        )
    }

    /// What is missing at the end of a line is reported there, not on the next line.
    fn missing(&self, what: &str) -> Fault {
        let end = self.last_span().end;
        if self.text[end..self.peek().span.start].contains('\n') {
            return Fault::new(Span { start: end, end }, format!("expected {what}"));
        }
        self.unexpected(what)
    }

    fn at_name(&self) -> bool {
        self.peek().kind == Kind::Name && !KEYWORDS.contains(&self.peek().text)
    }

    fn at_rule(&self) -> bool {
        self.at_name() && self.second_is(":")
    }

    /// Whether the rule that is being read has no more tokens.
    fn is_past_rule(&self) -> bool {
        self.peek().kind == Kind::End || self.at_rule()
    }

    fn at_statement(&self) -> bool {
        let between = &self.text[self.last_span().end..self.peek().span.start];
        // In the middle of a line, `C = 0` is more likely a comparison.
        let is_assignment = self.at_name() && self.second_is("=") && between.contains(['\n', '\r']);
        is_assignment || ["check", "widths", "after", "SORRY_Z3", "=>"].contains(&self.peek().text)
    }

    fn skip_to_next_rule(&mut self) {
        while !self.is_past_rule() {
            self.take();
        }
    }

    /// The lexer has reported a bad token, and what the parser makes of it adds nothing.
    fn report(&mut self, fault: Fault) {
        if self.peek().kind != Kind::Bad {
            self.faults.push(fault);
        }
    }

    /// Reads one part of a rule. If that fails, reports why and moves to the next part.
    fn part<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Option<T> {
        self.nesting = 0;
        let fault = match read(self) {
            Ok(part) => return Some(part),
            Err(fault) => fault,
        };
        self.report(fault);
        if self.next - self.rule_start > MAX_TOKENS_IN_RULE {
            self.skip_to_next_rule();
        }
        while !self.is_past_rule() && !self.at_statement() {
            self.take();
        }
        None
    }

    fn rule(&mut self) -> Option<RuleSyntax<'a>> {
        self.rule_start = self.next;
        if !self.at_rule() {
            let advice = "a rule starts with `name: pattern` and ends with `=> target`";
            self.report(self.unexpected("a rule").note(advice));
            self.skip_to_next_rule();
            return None;
        }
        let name = self.take();
        self.take();
        let pattern = self.part(|this| this.expression(Level::Any));
        let (mut statements, mut is_whole) = (Vec::new(), pattern.is_some());
        while !self.eat("=>") {
            if self.is_past_rule() {
                // What was skipped may have been meant for the target.
                if is_whole {
                    let fault =
                        Fault::new(name.span, format!("rule `{}` has no target", name.text));
                    self.report(fault.note("end it with `=> target`"));
                }
                return None;
            }
            let statement = self.part(Self::statement);
            is_whole &= statement.is_some();
            statements.extend(statement);
        }
        let target = self.part(|this| this.expression(Level::Any))?;
        let pattern = pattern.filter(|_| is_whole && self.peek().kind != Kind::Bad)?;
        Some(RuleSyntax {
            name,
            pattern,
            statements,
            target,
        })
    }

    fn statement(&mut self) -> Result<Statement<'a>, Fault> {
        if self.eat("check") {
            Ok(Statement::Check(self.expression(Level::Any)?))
        } else if self.eat("SORRY_Z3") {
            Ok(Statement::Sorry(self.last_span()))
        } else if self.eat("widths") {
            let mut widths = Vec::new();
            loop {
                if !matches!(self.peek().kind, Kind::Number(_)) {
                    return Err(self.missing("a width: 8, 16, 32 or 64"));
                }
                widths.push(self.take());
                if !self.eat(",") && !matches!(self.peek().kind, Kind::Number(_)) {
                    return Ok(Statement::Widths(widths));
                }
            }
        } else if self.eat("after") {
            let mut names = Vec::new();
            while names.is_empty() || self.eat(",") {
                if !self.at_name() {
                    return Err(self.missing("the name of a rule"));
                }
                names.push(self.take());
            }
            Ok(Statement::After(names))
        } else if self.at_name() && self.second_is("=") {
            let name = self.take();
            self.take();
            Ok(Statement::Assign(name, self.expression(Level::Any)?))
        } else if self.peek().text == "=" {
            Err(self
                .unexpected("an operator")
                .note("to compare, write `==`"))
        } else {
            Err(self.unexpected("`check`, `widths`, `after`, an assignment or `=>`"))
        }
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn expression(&mut self, floor: Level) -> Result<Syntax<'a>, Fault> {
        let start = self.peek().span;
        if self.next - self.rule_start > MAX_TOKENS_IN_RULE {
            return Err(Fault::new(
                start,
                format!("the rule is longer than the limit of {MAX_TOKENS_IN_RULE} tokens"),
            ));
        }
        if self.nesting == MAX_NESTING {
            return Err(Fault::new(
                start,
                format!("this nests deeper than the limit of {MAX_NESTING} levels"),
            ));
        }
        self.nesting += 1;
        let form = self.operand(floor)?;
        let mut left = Syntax {
            form,
            span: start.to(self.last_span()),
        };
        while let Some((level, operator)) =
            infix(self.peek().text).filter(|(level, _)| *level > floor)
        {
            self.take();
            let right = self.expression(level)?;
            let form = match operator {
                Infix::Or => Form::Or(Box::new([left, right])),
                Infix::And => Form::And(Box::new([left, right])),
                Infix::Binary(operator) => Form::Binary(operator, Box::new([left, right])),
                Infix::Compare(first) => {
                    let mut links = vec![(first, right)];
                    while let Some(next) = Comparison::from_symbol(self.peek().text) {
                        self.take();
                        links.push((next, self.expression(level)?));
                    }
                    Form::Chain(Box::new(left), links)
                }
            };
            left = Syntax {
                form,
                span: start.to(self.last_span()),
            };
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn operand(&mut self, floor: Level) -> Result<Form<'a>, Fault> {
        if let Kind::Number(number) = self.peek().kind {
            self.take();
            Ok(Form::Number(number.into()))
        } else if floor <= Level::Not && self.eat("not") {
            Ok(Form::Not(Box::new(self.expression(Level::Not)?)))
        } else if self.eat("-") {
            let operand = self.expression(Level::Product)?;
            Ok(match operand.form {
                Form::Number(number) => Form::Number(-number),
                _ => Form::Unary(Unary::Negate, Box::new(operand)),
            })
        } else if self.eat("~") {
            Ok(Form::Unary(
                Unary::Invert,
                Box::new(self.expression(Level::Product)?),
            ))
        } else if self.eat("(") {
            let inner = self.expression(Level::Any)?;
            self.expect(")", "`)`")?;
            Ok(inner.form)
        } else if self.at_name() && !self.second_is(":") {
            self.path()
        } else {
            Err(self.missing("a name, a number or `(`"))
        }
    }

    fn path(&mut self) -> Result<Form<'a>, Fault> {
        let mut names = vec![self.take()];
        loop {
            // CLIF itself writes `icmp ult`, with a space.
            let spaced =
                names[0].text == "icmp" && Comparison::from_name(self.peek().text).is_some();
            if !spaced && !self.eat(".") {
                break;
            }
            if self.peek().kind != Kind::Name {
                return Err(self.missing("a name after `.`"));
            }
            names.push(self.take());
        }
        if !self.eat("(") {
            return Ok(Form::Path(names, None));
        }
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.expression(Level::Any)?);
            if self.peek().text != ")" {
                self.expect(",", "`,` or `)`")?;
            }
        }
        Ok(Form::Path(names, Some(arguments)))
    }
}
