//! Puts value numbers, atoms and expressions into words, in terms of the input's values.

use crate::analysis::ssa::{Atom, Def, Essa, Literal, Test, ValueNumber};
use crate::analysis::{LinearExpr, Term, TermKind, Terms};
use crate::clif::values::definition;
pub(super) use crate::domain::number;
use crate::domain::{Arithmetic, BinaryOp, Order, Sign};
use crate::passes::forwarding::Forwarding;
use crate::passes::loops::Journal;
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
    pub forwarding: &'a Forwarding,
    pub loops: &'a Journal,
}

impl Naming<'_> {
    fn of(self, value: Value) -> Option<Value> {
        let value = self.forwarding.first_load_of(value).unwrap_or(value);
        let value = self.loops.origin(value);
        (value.index() < self.input_values).then_some(value)
    }
}

pub(crate) struct Wording<'a> {
    pub func: &'a Function,
    pub essa: &'a Essa,
    pub naming: Naming<'a>,
}

impl Wording<'_> {
    pub fn vn(&self, vn: ValueNumber) -> String {
        self.vn_to_depth(vn, MAX_DEPTH)
    }

    fn vn_to_depth(&self, vn: ValueNumber, depth: u8) -> String {
        let data = &self.essa.numbering[vn];
        let value = data.value.expand();
        let operand = |operand| {
            depth
                .checked_sub(1)
                .map_or("..".to_owned(), |depth| self.vn_to_depth(operand, depth))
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
        let (a, word, b) = match self.essa.numbering.test(literal) {
            Test::Atom(atom) => return self.atom(atom),
            _ if depth == 0 => return self.atom(self.essa.numbering.against_zero(literal)),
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
                format!("{} {} {}", self.vn(a), relation(cc), self.vn(b))
            }
            (Atom::Fits(sign, result) | Atom::Overflows(sign, result), operation) => {
                let what = operation.map_or(self.vn(result), |(op, a, b)| {
                    format!("{} {} {}", self.vn(a), symbol(op), self.vn(b))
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

    /// `expr >= 0`, with what is subtracted moved to the other side.
    pub fn inequality(&self, terms: &Terms, expr: &LinearExpr) -> String {
        let side = |sign: i128| {
            let parts = expr
                .parts()
                .map(|(term, coefficient)| (term, coefficient * sign))
                .filter(|&(_, coefficient)| coefficient > 0);
            self.sum(terms, parts, (expr.constant * sign).max(0))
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
            .map(|(term, coefficient)| match coefficient {
                1 => self.term(terms, term),
                -1 => format!("-{}", self.term(terms, term)),
                _ => format!("{}*{}", number(coefficient), self.term(terms, term)),
            })
            .collect();
        if constant != 0 || words.is_empty() {
            words.push(number(constant));
        }
        words.join(" + ").replace("+ -", "- ")
    }

    fn term(&self, terms: &Terms, term: Term) -> String {
        match terms[term].kind {
            TermKind::Value(vn, _) => self.vn(vn),
            TermKind::Counter(header) => format!("trips({header})"),
            TermKind::Length(place, _) => {
                let place = &self.essa.loads.places[place];
                format!("load({} + {})", self.vn(place.address), place.offset)
            }
            TermKind::Quotient(id) => {
                let division = terms.division(id);
                let dividend =
                    self.sum(terms, division.dividend.parts(), division.dividend.constant);
                format!("floor(({dividend}) / {})", number(division.divisor))
            }
            TermKind::Product(a, b) => format!("{}*{}", self.term(terms, a), self.term(terms, b)),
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
