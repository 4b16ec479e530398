//! Puts vars, atoms and forms into words, in terms of the values that the function had on input.

use crate::essa::{Atom, Def, Essa, Literal, Test, Var};
pub(super) use crate::facts::domain::number;
use crate::facts::domain::{Arithmetic, BinaryOp, Order, Sign};
use crate::facts::{Form, Kind, Term, Terms};
use crate::slots::Slots;
use crate::values::definition;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, InstructionData, Value};

/// How many levels of operands are spelled out for a value that the mid-end has made.
const MAX_DEPTH: u8 = 4;

/// Which values the embedder knows, and by what name.
#[derive(Clone, Copy)]
pub(crate) struct Naming<'a> {
    /// Values with lower numbers were in the input.
    pub input_values: usize,
    pub slots: &'a Slots,
}

impl Naming<'_> {
    fn of(self, value: Value) -> Option<Value> {
        let value = self.slots.first_load_of(value).unwrap_or(value);
        (value.index() < self.input_values).then_some(value)
    }
}

pub(crate) struct Wording<'a> {
    pub func: &'a Function,
    pub essa: &'a Essa,
    pub naming: Naming<'a>,
}

impl Wording<'_> {
    pub fn var(&self, var: Var) -> String {
        self.var_to_depth(var, MAX_DEPTH)
    }

    fn var_to_depth(&self, var: Var, depth: u8) -> String {
        let data = &self.essa.vars[var];
        let value = data.value.expand();
        let operand = |operand| {
            depth
                .checked_sub(1)
                .map_or("..".to_owned(), |depth| self.var_to_depth(operand, depth))
        };
        match (data.def, value) {
            (Def::Const(pattern), _) => number(data.width.to_signed(pattern).into()),
            (_, Some(value)) if let Some(name) = self.naming.of(value) => name.to_string(),
            (Def::Binary(BinaryOp::Wrapping(op), a, b), _) => {
                format!("({} {} {})", operand(a), symbol(op), operand(b))
            }
            (Def::Compare(cc, a, b), _) => {
                format!("({} {} {})", operand(a), relation(cc), operand(b))
            }
            (_, Some(value)) => self.value_to_depth(value, depth),
            (def, None) => format!(
                "a step on {}",
                def.operands()
                    .map(operand)
                    .collect::<Vec<_>>()
                    .join(" and ")
            ),
        }
    }

    /// A value, by its name or as the instruction that gives it.
    pub fn value(&self, value: Value) -> String {
        self.value_to_depth(value, MAX_DEPTH)
    }

    fn value_to_depth(&self, value: Value, depth: u8) -> String {
        let dfg = &self.func.dfg;
        match definition(self.func, value) {
            Some((_, InstructionData::UnaryImm { imm, .. })) => imm
                .sign_extend_from_width(dfg.value_type(value).bits())
                .to_string(),
            Some((inst, data)) if self.naming.of(value).is_none() => {
                let operand = |&arg: &Value| {
                    depth
                        .checked_sub(1)
                        .map_or("..".to_owned(), |depth| self.value_to_depth(arg, depth))
                };
                format!(
                    "{}({})",
                    data.opcode(),
                    dfg.inst_args(inst)
                        .iter()
                        .map(operand)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            _ => self.naming.of(value).unwrap_or(value).to_string(),
        }
    }

    pub fn literal(&self, literal: Literal) -> String {
        self.literal_to_depth(literal, MAX_DEPTH)
    }

    fn literal_to_depth(&self, literal: Literal, depth: u8) -> String {
        let (a, word, b) = match self.essa.vars.test(literal) {
            Test::Atom(atom) => return self.atom(atom),
            _ if depth == 0 => return self.atom(self.essa.vars.against_zero(literal)),
            Test::Both(a, b) => (a, "and", b),
            Test::Either(a, b) => (a, "or", b),
        };
        let text = format!(
            "{} {word} {}",
            self.literal_to_depth(a, depth - 1),
            self.literal_to_depth(b, depth - 1)
        );
        if depth == MAX_DEPTH {
            text
        } else {
            format!("({text})")
        }
    }

    pub fn atom(&self, atom: Atom) -> String {
        match (atom, self.essa.arithmetic(atom)) {
            (Atom::Compare(cc, a, b), _) => {
                format!("{} {} {}", self.var(a), relation(cc), self.var(b))
            }
            (Atom::Fits(sign, result) | Atom::Overflows(sign, result), operation) => {
                let what = operation.map_or(self.var(result), |(op, a, b)| {
                    format!("{} {} {}", self.var(a), symbol(op), self.var(b))
                });
                let verb = if matches!(atom, Atom::Fits(..)) {
                    "does not overflow"
                } else {
                    "overflows"
                };
                format!(
                    "{what} {verb} ({})",
                    if sign == Sign::Signed {
                        "signed"
                    } else {
                        "unsigned"
                    }
                )
            }
        }
    }

    /// `form >= 0`, with what is subtracted moved to the other side.
    pub fn inequality(&self, terms: &Terms, form: &Form) -> String {
        let side = |sign: i128| {
            let parts = form
                .parts()
                .map(|(term, factor)| (term, factor * sign))
                .filter(|&(_, factor)| factor > 0);
            self.sum(terms, parts, (form.constant * sign).max(0))
        };
        format!("{} <= {}", side(-1), side(1))
    }

    fn sum(
        &self,
        terms: &Terms,
        parts: impl Iterator<Item = (Term, i128)>,
        constant: i128,
    ) -> String {
        let mut words: Vec<_> = parts
            .map(|(term, factor)| match factor {
                1 => self.term(terms, term),
                -1 => format!("-{}", self.term(terms, term)),
                _ => format!("{}*{}", number(factor), self.term(terms, term)),
            })
            .collect();
        if constant != 0 || words.is_empty() {
            words.push(number(constant));
        }
        words.join(" + ").replace("+ -", "- ")
    }

    fn term(&self, terms: &Terms, term: Term) -> String {
        match terms[term].kind {
            Kind::Value(var, _) => self.var(var),
            Kind::Counter(header) => format!("trips({header})"),
            Kind::Length(place, _) => {
                let place = &self.essa.loads.places[place];
                format!("load({} + {})", self.var(place.address), place.offset)
            }
            Kind::Quotient(id) => {
                let division = terms.division(id);
                let dividend =
                    self.sum(terms, division.dividend.parts(), division.dividend.constant);
                format!("floor(({dividend}) / {})", number(division.divisor))
            }
            Kind::Product(a, b) => format!("{}*{}", self.term(terms, a), self.term(terms, b)),
        }
    }
}

fn symbol(op: Arithmetic) -> char {
    match op {
        Arithmetic::Add => '+',
        Arithmetic::Sub => '-',
        Arithmetic::Mul => '*',
    }
}

pub(super) fn relation(cc: IntCC) -> String {
    let Some(Order { sign, ascends, gap }) = Order::of(cc) else {
        return if cc == IntCC::Equal { "==" } else { "!=" }.to_owned();
    };
    [
        if ascends { "<" } else { ">" },
        if gap == 0 { "=" } else { "" },
        if sign == Sign::Signed { "s" } else { "u" },
    ]
    .concat()
}
