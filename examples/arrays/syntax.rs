//! The language, and its parser. A program is one function of objects, which hold 64-bit integers.

use cranelift_codegen::ir::condcodes::IntCC;
use std::fmt;

pub struct Program<'a> {
    pub name: &'a str,
    pub params: Vec<(&'a str, Type)>,
    pub body: Block<'a>,
}

/// Parameters are written `a[]`, `rows[][]` and `xs: list`. Each may be null, and so may each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Int,
    Array,
    Rows,
    /// It can grow, by `push`.
    List,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Int => "an integer",
            Self::Array => "an array",
            Self::Rows => "an array of arrays",
            Self::List => "a list",
        })
    }
}

/// Statements, each with the number of its line.
pub type Block<'a> = Vec<(u32, Statement<'a>)>;

pub enum Statement<'a> {
    Assign(&'a str, Expr<'a>),
    /// The object, the index and the value.
    Store(Expr<'a>, Expr<'a>, Expr<'a>),
    Push(Expr<'a>, Expr<'a>),
    If(Condition<'a>, Block<'a>, Block<'a>),
    While(Condition<'a>, Block<'a>),
    For(&'a str, Expr<'a>, Expr<'a>, Block<'a>),
    Return(Expr<'a>),
}

/// Comparisons joined by `and`. The first that is false ends the evaluation.
pub type Condition<'a> = Vec<(Expr<'a>, IntCC, Expr<'a>)>;

pub enum Expr<'a> {
    Number(i64),
    Variable(&'a str),
    Length(Box<Expr<'a>>),
    /// An array of so many zeros.
    New(Box<Expr<'a>>),
    Element(Box<Expr<'a>>, Box<Expr<'a>>),
    Binary(Operator, Box<Expr<'a>>, Box<Expr<'a>>),
}

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// From the loosest binding to the tightest.
const OPERATORS: [[(&str, Operator); 2]; 2] = [
    [("+", Operator::Add), ("-", Operator::Subtract)],
    [("*", Operator::Multiply), ("/", Operator::Divide)],
];

const COMPARISONS: [(&str, IntCC); 6] = [
    ("==", IntCC::Equal),
    ("!=", IntCC::NotEqual),
    ("<=", IntCC::SignedLessThanOrEqual),
    (">=", IntCC::SignedGreaterThanOrEqual),
    ("<", IntCC::SignedLessThan),
    (">", IntCC::SignedGreaterThan),
];

type Result<T> = std::result::Result<T, String>;

pub fn parse(text: &str) -> Result<Program<'_>> {
    let rest = text.trim_start();
    let mut parser = Parser { text, rest };
    parser.expect("fn")?;
    let name = parser.word()?;
    parser.expect("(")?;
    let mut params = Vec::new();
    while !parser.accept(")") {
        params.push((parser.word()?, parser.param_type()?));
        parser.accept(",");
    }
    let body = parser.block()?;
    match parser.rest {
        "" => Ok(Program { name, params, body }),
        _ => parser.expected("the end of the file"),
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn param_type(&mut self) -> Result<Type> {
        if self.accept(":") {
            return self.expect("list").map(|()| Type::List);
        }
        let ty = self.one_of(&[("[][]", Type::Rows), ("[]", Type::Array)]);
        ty.map_or_else(|| self.expected("`[]`, `[][]` or `: list`"), Ok)
    }

    fn block(&mut self) -> Result<Block<'a>> {
        self.expect("{")?;
        let mut block = Vec::new();
        while !self.accept("}") {
            block.push((self.line(), self.statement()?));
        }
        Ok(block)
    }

    fn statement(&mut self) -> Result<Statement<'a>> {
        Ok(match self.word()? {
            "return" => Statement::Return(self.expr(0)?),
            "while" => Statement::While(self.condition()?, self.block()?),
            "if" => {
                let (condition, then) = (self.condition()?, self.block()?);
                let otherwise = self.accept("else").then(|| self.block()).transpose()?;
                Statement::If(condition, then, otherwise.unwrap_or_default())
            }
            "for" => {
                let (counter, start) = (self.word()?, self.expr_after("in")?);
                Statement::For(counter, start, self.expr_after("..")?, self.block()?)
            }
            "push" => {
                let (list, value) = (self.expr_after("(")?, self.expr_after(",")?);
                self.expect(")")?;
                Statement::Push(list, value)
            }
            name => match self.indexed(Expr::Variable(name))? {
                Expr::Element(object, index) => {
                    Statement::Store(*object, *index, self.expr_after("=")?)
                }
                _ => Statement::Assign(name, self.expr_after("=")?),
            },
        })
    }

    fn condition(&mut self) -> Result<Condition<'a>> {
        let mut comparisons = Vec::new();
        while comparisons.is_empty() || self.accept("and") {
            let left = self.expr(0)?;
            let Some(comparison) = self.one_of(&COMPARISONS) else {
                return self.expected("a comparison");
            };
            comparisons.push((left, comparison, self.expr(0)?));
        }
        Ok(comparisons)
    }

    fn expr(&mut self, level: usize) -> Result<Expr<'a>> {
        let Some(operators) = OPERATORS.get(level) else {
            return self.operand();
        };
        let mut left = self.expr(level + 1)?;
        while let Some(operator) = self.one_of(operators) {
            left = Expr::Binary(operator, left.into(), self.expr(level + 1)?.into());
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr<'a>> {
        let operand = if self.rest.starts_with('(') {
            self.enclosed()?
        } else {
            match self.word()? {
                "len" => Expr::Length(self.enclosed()?.into()),
                "new" => Expr::New(self.enclosed()?.into()),
                word => word.parse().map_or(Expr::Variable(word), Expr::Number),
            }
        };
        self.indexed(operand)
    }

    fn enclosed(&mut self) -> Result<Expr<'a>> {
        let expr = self.expr_after("(")?;
        self.expect(")").map(|()| expr)
    }

    /// `object`, with the indices that follow it.
    fn indexed(&mut self, mut object: Expr<'a>) -> Result<Expr<'a>> {
        while self.accept("[") {
            object = Expr::Element(object.into(), self.expr(0)?.into());
            self.expect("]")?;
        }
        Ok(object)
    }

    fn expr_after(&mut self, token: &str) -> Result<Expr<'a>> {
        self.expect(token)?;
        self.expr(0)
    }

    fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let found = choices.iter().find(|(token, _)| self.accept(token));
        found.map(|&(_, meaning)| meaning)
    }

    fn word(&mut self) -> Result<&'a str> {
        match self.next_word() {
            "" => self.expected("a name or a number"),
            word => self.expect(word).map(|()| word),
        }
    }

    fn next_word(&self) -> &'a str {
        let mut words = self.rest.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap_or_default()
    }

    fn accept(&mut self, token: &str) -> bool {
        let found = match self.next_word() {
            "" => self.rest.starts_with(token),
            word => word == token,
        };
        if found {
            self.rest = self.rest[token.len()..].trim_start();
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        match self.accept(token) {
            true => Ok(()),
            false => self.expected(&format!("`{token}`")),
        }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Err(format!("line {}: expected {what}", self.line()))
    }

    fn line(&self) -> u32 {
        let read = &self.text[..self.text.len() - self.rest.len()];
        1 + read.matches('\n').count() as u32
    }
}
