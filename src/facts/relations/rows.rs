//! Where the search gets its inequalities: from conditions, and from the definitions of terms.

use super::terms::{Kind, TermData};
use super::{Form, Meaning, Term};
use crate::essa::{Atom, ConditionId, Def, Point, Var};
use crate::facts::domain::Sign::Signed;
use crate::facts::domain::{BinaryOp, Order, Sign};
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::SmallVec;
use std::ops::{Index, Range};

/// The longest form that is worth having as a fact or trying as a goal.
pub(super) const MAX_TERMS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RowId(u32);
entity_impl!(RowId, "row");

/// `fact >= 0` holds if each of its needs is `>= 0`.
pub(super) struct Row {
    pub fact: Form,
    needs: Range<u32>,
    pub origin: Option<ConditionId>,
}

impl Row {
    pub fn is_unconditional(&self) -> bool {
        self.needs.is_empty()
    }
}

/// Rows that were made one after another.
#[derive(Clone, Copy, Default)]
pub(super) struct Batch(u32, u32);

impl Batch {
    pub fn iter(self) -> impl Iterator<Item = RowId> {
        (self.0..self.1).map(RowId)
    }
}

#[derive(Default)]
pub(super) struct Rows {
    rows: PrimaryMap<RowId, Row>,
    needs: Vec<Form>,
    conditions: SecondaryMap<ConditionId, Option<Batch>>,
    definitions: SecondaryMap<Term, Option<Batch>>,
}

impl Rows {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.needs.clear();
        self.conditions.clear();
        self.definitions.clear();
    }

    /// Rows that hold in the condition's scope.
    pub fn of_condition(&mut self, meaning: &mut Meaning<'_>, id: ConditionId) -> Batch {
        if let Some(batch) = self.conditions[id] {
            return batch;
        }
        let condition = meaning.essa.conditions[id];
        let batch = self.of_atom(
            meaning,
            condition.atom,
            meaning.essa.flow.before(condition.inst),
        );
        batch
            .iter()
            .for_each(|row| self.rows[row].origin = Some(id));
        self.conditions[id] = Some(batch);
        batch
    }

    pub fn need(&self, row: RowId, index: usize) -> Option<&Form> {
        self[row]
            .needs
            .clone()
            .nth(index)
            .map(|place| &self.needs[place as usize])
    }

    pub fn batch(&mut self, make: impl FnOnce(&mut Self) -> Option<()>) -> Batch {
        let start = self.rows.len() as u32;
        make(self);
        Batch(start, self.rows.len() as u32)
    }

    /// Adds a row, unless it could not be computed or is of no use.
    pub fn add<'a>(&mut self, fact: Option<Form>, needs: impl IntoIterator<Item = &'a Form>) {
        let Some(mut fact) = fact.filter(|fact| (1..=MAX_TERMS).contains(&fact.len())) else {
            return;
        };
        fact.normalize();
        let start = self.needs.len() as u32;
        self.needs.extend(needs.into_iter().cloned());
        self.rows.push(Row {
            fact,
            needs: start..self.needs.len() as u32,
            origin: None,
        });
    }

    fn add_zero(&mut self, form: Option<Form>) {
        self.add(form.as_ref().and_then(|form| form.scaled(-1)), []);
        self.add(form, []);
    }

    /// A gap that is not 0, and not less, is at least 1.
    fn add_nonzero(&mut self, gap: &Form) {
        for gap in [1, -1].into_iter().filter_map(|sign| gap.scaled(sign)) {
            self.add(gap.clone().offset(-1), [&gap]);
        }
    }

    /// Rows that hold where the atom does. Its vars are read at `point`.
    pub fn of_atom(&mut self, meaning: &mut Meaning<'_>, atom: Atom, point: Point) -> Batch {
        self.batch(|rows| {
            let sign = meaning.dictionary.readings.of_atom(atom);
            match atom {
                Atom::Compare(IntCC::Equal, a, b) => rows.add_zero(meaning.gap(a, b, sign, point)),
                Atom::Compare(IntCC::NotEqual, a, b) => {
                    // Values that differ have expansions that differ, and those have no wrap terms.
                    let gap = meaning.gap(a, b, sign, point)?;
                    let expanded = meaning.expansion(b).minus(&meaning.expansion(a));
                    if let (Some(expanded), Some(_)) = (&expanded, &meaning.dictionary.focus) {
                        rows.add_strided(meaning, expanded);
                    }
                    rows.add_nonzero(&gap);
                    rows.add_nonzero(&expanded.filter(|expanded| *expanded != gap)?);
                }
                Atom::Compare(cc, a, b) => {
                    rows.add(meaning.ordering(Order::of(cc)?, a, b, point), [])
                }
                Atom::Fits(sign, result) => {
                    let exact = meaning.unbounded(atom, point)?;
                    rows.add_zero(meaning.form(result, sign).minus(&exact));
                    for margin in meaning.margins(&exact, result, sign)? {
                        if meaning.terms().bounds(&margin).low < 0 {
                            rows.add(Some(margin), []);
                        }
                    }
                }
                Atom::Overflows(sign, result) => {
                    // If it cannot have left the limits one way, it has left them the other.
                    let exact = meaning.unbounded(atom, point)?;
                    let [above_least, below_greatest] = meaning.margins(&exact, result, sign)?;
                    rows.add(above_least.scaled(-1)?.offset(-1), [&below_greatest]);
                    rows.add(below_greatest.scaled(-1)?.offset(-1), [&above_least]);
                }
            }
            Some(())
        })
    }

    /// Rows that hold wherever the term is defined, apart from its bounds.
    pub fn of_definition(&mut self, meaning: &mut Meaning<'_>, term: Term) -> Batch {
        if let Some(batch) = self.definitions[term] {
            return batch;
        }
        let batch = self.batch(|rows| match meaning.terms()[term].kind {
            Kind::Quotient(_) => rows.add_quotient(meaning, term),
            Kind::Value(var, sign) => rows.add_operation(meaning, &Form::of(term), var, sign),
            _ => None,
        });
        self.definitions[term] = Some(batch);
        batch
    }

    fn add_quotient(&mut self, meaning: &Meaning<'_>, term: Term) -> Option<()> {
        let Kind::Quotient(id) = meaning.terms()[term].kind else {
            return None;
        };
        let (division, x) = (meaning.terms().division(id), Form::of(term));
        let (dividend, divisor) = (&division.dividend, division.divisor);
        // The usual case: it did not wrap that way.
        let TermData {
            is_wrap, bounds, ..
        } = meaning.terms()[term];
        if is_wrap && bounds.low < 0 {
            self.add(Some(x.clone()), [dividend]);
        }
        if is_wrap && bounds.high > 0 {
            self.add(x.scaled(-1), [&dividend.scaled(-1)?.offset(divisor - 1)?]);
        }
        let remainder = dividend.plus_times(&x, -divisor)?;
        self.add(remainder.scaled(-1)?.offset(divisor - 1), []);
        self.add(Some(remainder), []);
        Some(())
    }

    /// Bounds `x`, the result of an operation that is not linear, by the operands.
    fn add_operation(
        &mut self,
        meaning: &mut Meaning<'_>,
        x: &Form,
        var: Var,
        sign: Sign,
    ) -> Option<()> {
        use BinaryOp::*;
        let (essa, width) = (meaning.essa, meaning.essa.vars[var].width);
        let Def::Binary(
            op @ (And | Or | Xor | Min(_) | Max(_) | Shr(_) | Div(_) | Rem(_)),
            left,
            right,
        ) = essa.vars[var].def
        else {
            return None;
        };
        if sign != meaning.dictionary.readings.of(essa, var) {
            return None;
        }
        let (a, b) = (meaning.form(left, sign), meaning.form(right, sign));
        // In the signed reading, some rows need an operand not to be negative.
        let (if_a, if_b) = (
            (sign == Signed).then_some(&a),
            (sign == Signed).then_some(&b),
        );
        match op {
            And | Min(_) => [&a, &b]
                .into_iter()
                .for_each(|operand| self.add(operand.minus(x), [])),
            Or | Max(_) => [&a, &b]
                .into_iter()
                .for_each(|operand| self.add(x.minus(operand), [])),
            Shr(_) | Rem(_) => {
                self.add(a.minus(x), if_a);
                self.add(Some(x.clone()), if_a);
            }
            _ => {}
        }
        match (op, essa.vars.constant(right)) {
            (Or | Xor, _) => self.add(a.plus(&b)?.minus(x), []),
            (And, Some(mask)) if mask < width.mask() && (mask + 1).is_power_of_two() => {
                self.add_remainder(meaning, x, &a, (mask + 1).into(), None)?;
            }
            // It has no bit above the mask's highest.
            (And, Some(mask @ 1..)) if mask < width.sign_bit() => {
                let modulus = 2 << mask.ilog2();
                let above = meaning.terms_mut().quotient(&a, modulus, false)?;
                self.add(a.plus_times(&above, -modulus)?.minus(x), []);
            }
            (Rem(_), Some(_)) if b.constant > 0 => {
                self.add_remainder(meaning, x, &a, b.constant, if_a)?
            }
            // A division that has given a result had a divisor other than 0.
            (Rem(_), _) => {
                self.add(b.minus(x)?.offset(-1), if_b);
                self.add(b.plus(x)?.offset(-1), if_b);
            }
            (Div(_), _) => {
                let rest = a.minus(&meaning.terms_mut().times(x, &b)?)?;
                for fact in [
                    b.minus(&rest)?.offset(-1),
                    Some(rest),
                    a.minus(x),
                    Some(x.clone()),
                ] {
                    self.add(fact, if_a.into_iter().chain(if_b));
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add_remainder(
        &mut self,
        meaning: &mut Meaning<'_>,
        x: &Form,
        a: &Form,
        divisor: i128,
        need: Option<&Form>,
    ) -> Option<()> {
        let quotient = meaning.terms_mut().quotient(a, divisor, false)?;
        let zero = a.plus_times(&quotient, -divisor)?.minus(x)?;
        self.add(zero.scaled(-1), need);
        self.add(Some(zero), need);
        Some(())
    }

    /// A row on one factor, times the other, which then needs not to be negative.
    pub fn add_multiple(
        &mut self,
        meaning: &mut Meaning<'_>,
        row: RowId,
        other: Term,
    ) -> Option<()> {
        let fact = &self[row].fact;
        if fact
            .terms()
            .any(|term| matches!(meaning.terms()[term].kind, Kind::Product(..)))
        {
            return None;
        }
        // A product with a wrap term is of no use. The row without them is still to be shown.
        let plain = fact.filter(|term, _| !meaning.terms()[term].is_wrap);
        let mut needs: SmallVec<[Form; 3]> = match plain == *fact {
            true => (0..)
                .map_while(|index| self.need(row, index).cloned())
                .collect(),
            false => smallvec::smallvec![plain.clone()],
        };
        let (other, origin) = (Form::of(other), self[row].origin);
        let product = meaning.terms_mut().times(&plain, &other);
        needs.push(other);
        let next = self.rows.next_key();
        self.add(product, &needs);
        self.rows.get_mut(next)?.origin = origin;
        Some(())
    }
}

impl Index<RowId> for Rows {
    type Output = Row;

    fn index(&self, row: RowId) -> &Row {
        &self.rows[row]
    }
}
