//! Turns vars into forms.
//!
//! A var's *expansion* goes through sums, products and extensions, and equals it modulo 2^w. Its
//! *form* in a reading equals it exactly: the expansion, less 2^w times a *wrap term* that brings
//! it within the limits. Where ranges show that an operation cannot wrap, there is no such term.

use super::readings::Readings;
use super::terms::{Age, Kind, Terms};
use super::{Form, Term};
use crate::essa::{Def, Essa, PlaceId, Point, Var};
use crate::facts::domain::Sign::{Signed, Unsigned};
use crate::facts::domain::{Arithmetic, BinaryOp, Interval, Range, Sign, UnaryOp};
use crate::facts::ranges::Ranges;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Block;

/// A var that is first met so deep within another is not expanded.
const MAX_NESTING: u8 = 14;
/// Nor is one whose expansion would be longer.
const MAX_TERMS: usize = 5;
/// How many levels of wrapping operations are looked at again at a later point.
const REREAD_DEPTH: u8 = 3;

/// What is kept from one question to the next.
#[derive(Default)]
pub(super) struct Dictionary {
    pub terms: Terms,
    pub readings: Readings,
    /// The loops that are being versioned, if any are.
    pub focus: Option<rustc_hash::FxHashSet<Block>>,
    forms: Vec<Form>,
    entries: SecondaryMap<Var, Entry>,
}

/// Places in `forms`.
#[derive(Clone, Default)]
struct Entry {
    expansion: Option<u32>,
    /// By reading.
    exact: [Option<u32>; 2],
}

impl Dictionary {
    pub fn reset(&mut self, essa: &Essa) {
        self.terms.clear();
        self.readings.compute(essa);
        self.forms.clear();
        self.entries.clear();
    }

    /// Each var that has been given a form, with the reading and the form.
    pub fn equations(&self) -> impl Iterator<Item = (Var, Sign, &Form)> {
        self.entries.iter().flat_map(move |(var, entry)| {
            Sign::BOTH.into_iter().filter_map(move |sign| {
                Some((var, sign, &self.forms[entry.exact[sign as usize]? as usize]))
            })
        })
    }

    fn store(&mut self, form: &Form) -> Option<u32> {
        self.forms.push(form.clone());
        Some(self.forms.len() as u32 - 1)
    }
}

/// An operand that may be a constant which has no var.
#[derive(Clone, Copy)]
enum Operand {
    Var(Var),
    Pattern(u64),
}

/// Where operands are read.
#[derive(Clone, Copy)]
enum When {
    Defined,
    /// At a later point, so many levels deep.
    At(Point, u8),
}

pub(super) struct Meaning<'a> {
    pub essa: &'a Essa,
    pub ranges: &'a mut Ranges,
    pub dictionary: &'a mut Dictionary,
    nesting: u8,
}

impl<'a> Meaning<'a> {
    pub fn new(essa: &'a Essa, ranges: &'a mut Ranges, dictionary: &'a mut Dictionary) -> Self {
        Self {
            essa,
            ranges,
            dictionary,
            nesting: 0,
        }
    }

    pub fn terms(&self) -> &Terms {
        &self.dictionary.terms
    }

    pub fn terms_mut(&mut self) -> &mut Terms {
        &mut self.dictionary.terms
    }

    pub fn counter(&mut self, header: Block) -> Term {
        let age = Age {
            point: self.essa.flow.scope(header).start,
            nesting: 0,
        };
        self.terms_mut()
            .intern(Kind::Counter(header), age, || Interval::new(0, i128::MAX))
    }

    pub fn length(&mut self, place: PlaceId, point: Point) -> Term {
        let bounds = self.essa.loads.places[place].range.interval(Unsigned);
        let term = self.terms_mut().intern(
            Kind::Length(place, point),
            Age { point, nesting: 0 },
            || bounds,
        );
        self.terms_mut()[term].place = Some(place);
        term
    }

    fn opaque(&mut self, var: Var, sign: Sign) -> Form {
        let (essa, terms) = (self.essa, &mut self.dictionary.terms);
        let age = Age {
            point: essa.vars[var].scope.start,
            nesting: 0,
        };
        let term = terms.intern(Kind::Value(var, sign), age, || {
            self.ranges.of(essa, var).interval(sign)
        });
        terms[term].place = essa.growing_place(var).filter(|_| sign == Unsigned);
        Form::of(term)
    }

    /// A form that equals the var at a point that it dominates, where fewer operations may wrap
    /// than at its definition.
    pub fn read(&mut self, var: Var, sign: Sign, point: Point) -> Form {
        self.form_when(var, sign, When::At(point, REREAD_DEPTH))
    }

    fn form_when(&mut self, var: Var, sign: Sign, when: When) -> Form {
        let general = self.form(var, sign);
        match when {
            When::At(point, depth @ 1..) if self.terms().has_wrap(&general) => self
                .unwrapped(var, sign, When::At(point, depth - 1))
                .unwrap_or(general),
            _ => general,
        }
    }

    /// A form that equals the var wherever it is defined.
    pub fn form(&mut self, var: Var, sign: Sign) -> Form {
        if let Some(pattern) = self.essa.vars.constant(var) {
            return Form::number(self.essa.vars[var].width.read(pattern, sign));
        }
        if let Some(place) = self.dictionary.entries[var].exact[sign as usize] {
            return self.dictionary.forms[place as usize].clone();
        }
        let exact = self.nested(|this| this.unwrapped(var, sign, When::Defined));
        let form = exact
            .or_else(|| self.wrapped(var, sign))
            .unwrap_or_else(|| self.opaque(var, sign));
        self.dictionary.entries[var].exact[sign as usize] = self.dictionary.store(&form);
        form
    }

    /// A form that equals the var modulo 2^w.
    pub fn expansion(&mut self, var: Var) -> Form {
        if self.essa.vars.constant(var).is_some() {
            return self.form(var, Signed);
        }
        if let Some(place) = self.dictionary.entries[var].expansion {
            return self.dictionary.forms[place as usize].clone();
        }
        let form = self.nested(|this| this.expand(var));
        let form =
            form.unwrap_or_else(|| self.opaque(var, self.dictionary.readings.of(self.essa, var)));
        self.dictionary.entries[var].expansion = self.dictionary.store(&form);
        form
    }

    fn nested(&mut self, make: impl FnOnce(&mut Self) -> Option<Form>) -> Option<Form> {
        if self.nesting == MAX_NESTING {
            return None;
        }
        self.nesting += 1;
        let form = make(self);
        self.nesting -= 1;
        form.filter(|form| form.len() <= MAX_TERMS)
    }

    fn wrapped(&mut self, var: Var, sign: Sign) -> Option<Form> {
        let (expansion, width) = (self.expansion(var), self.essa.vars[var].width);
        let limits = width.limits(sign);
        if self.terms().bounds(&expansion).is_within(limits) {
            return Some(expansion);
        }
        let wraps = self.terms_mut().quotient(
            &expansion.clone().offset(-limits.low)?,
            width.modulus(),
            true,
        )?;
        expansion.plus_times(&wraps, -width.modulus())
    }

    fn expand(&mut self, var: Var) -> Option<Form> {
        if let Some((op, a, b)) = self.arithmetic(var) {
            let width = self.essa.vars[var].width;
            let [a, b] = [a, b].map(|operand| match operand {
                Operand::Var(var) => self.expansion(var),
                Operand::Pattern(pattern) => Form::number(width.read(pattern, Signed)),
            });
            return self.apply(op, &a, &b);
        }
        match self.essa.vars[var].def {
            Def::Unary(UnaryOp::Reduce, a) => Some(self.expansion(a)),
            Def::Param(..) => {
                let recurrence = self.recurrence(var)?;
                let (stride, counter) = (recurrence.stride()?, self.counter(recurrence.header));
                self.expansion(recurrence.first)
                    .plus_times(&Form::of(counter), stride)
            }
            _ => self
                .in_own_reading(var, When::Defined)
                .map(|(form, _)| form),
        }
    }

    pub fn apply(&mut self, op: Arithmetic, a: &Form, b: &Form) -> Option<Form> {
        match op {
            Arithmetic::Add => a.plus(b),
            Arithmetic::Sub => a.minus(b),
            Arithmetic::Mul => self.terms_mut().times(a, b),
        }
    }

    /// The wrapping operation that gives the var, under whatever name.
    fn arithmetic(&mut self, var: Var) -> Option<(Arithmetic, Operand, Operand)> {
        let (essa, width) = (self.essa, self.essa.vars[var].width);
        let operand = |var| {
            essa.vars
                .constant(var)
                .map_or(Operand::Var(var), Operand::Pattern)
        };
        Some(match essa.vars[var].def {
            Def::Binary(BinaryOp::Wrapping(op), a, b) => (op, operand(a), operand(b)),
            Def::Binary(BinaryOp::Shl, a, amount) => {
                let amount = essa.vars.constant(amount)? % u64::from(width.bits());
                (Arithmetic::Mul, operand(a), Operand::Pattern(1 << amount))
            }
            // With no bit set in both operands, nothing carries.
            Def::Binary(BinaryOp::Or | BinaryOp::Xor, a, b) => {
                let clear =
                    self.ranges.of(essa, a).known_zeros() | self.ranges.of(essa, b).known_zeros();
                (clear == width.mask()).then_some((Arithmetic::Add, operand(a), operand(b)))?
            }
            Def::Unary(UnaryOp::Neg, a) => (Arithmetic::Sub, Operand::Pattern(0), operand(a)),
            Def::Unary(UnaryOp::Not, a) => {
                (Arithmetic::Sub, Operand::Pattern(width.mask()), operand(a))
            }
            _ => return None,
        })
    }

    /// The range of `operand` when `user` is read.
    fn range(&mut self, operand: Var, user: Var, when: When) -> Range {
        match when {
            When::Defined => self
                .ranges
                .at(self.essa, operand, self.essa.vars[user].scope.start),
            When::At(point, _) => self.ranges.at(self.essa, operand, point),
        }
    }

    /// The exact form of a var whose own operation cannot wrap. An integer that is congruent to the
    /// var and lies within the limits of the reading is the var.
    fn unwrapped(&mut self, var: Var, sign: Sign, when: When) -> Option<Form> {
        let (def, width) = (self.essa.vars[var].def, self.essa.vars[var].width);
        if let Some((op, a, b)) = self.arithmetic(var) {
            return self.unwrapped_arithmetic(var, sign, when, op, [a, b]);
        }
        match (def, when) {
            (Def::Unary(UnaryOp::Reduce, a), _) => {
                let range = self.range(a, var, when);
                let reading = Sign::BOTH
                    .into_iter()
                    .find(|&each| range.interval(each).is_within(width.limits(sign)))?;
                Some(self.form_when(a, reading, when))
            }
            (Def::Param(..), When::Defined) => self.unwrapped_counter(var, sign),
            _ => {
                let (form, own) = self.in_own_reading(var, when)?;
                (own == sign || self.range(var, var, when).is_nonnegative()).then_some(form)
            }
        }
    }

    fn unwrapped_arithmetic(
        &mut self,
        var: Var,
        sign: Sign,
        when: When,
        op: Arithmetic,
        operands: [Operand; 2],
    ) -> Option<Form> {
        let width = self.essa.vars[var].width;
        let mut range = |operand| match operand {
            Operand::Var(operand) => self.range(operand, var, when),
            Operand::Pattern(pattern) => Range::constant(width, pattern),
        };
        let ranges = [range(operands[0]), range(operands[1])];
        let fits = |&[a, b]: &[Sign; 2]| {
            op.exact(ranges[0].interval(a), ranges[1].interval(b))
                .is_within(width.limits(sign))
        };
        let other = sign.other();
        let readings = match when {
            When::At(point, _) if self.essa.was_checked(var, sign, point) => [sign, sign],
            _ => [[sign, sign], [sign, other], [other, sign], [other, other]]
                .into_iter()
                .find(fits)?,
        };
        let [a, b] = [0, 1].map(
            |index| match (operands[index], ranges[index].as_constant()) {
                (_, Some(pattern)) | (Operand::Pattern(pattern), _) => {
                    Form::number(width.read(pattern, readings[index]))
                }
                (Operand::Var(operand), None) => {
                    self.agreed_form(operand, readings[index], ranges[index], when)
                }
            },
        );
        self.apply(op, &a, &b)
    }

    /// The form in a reading or, if both give the same here, the shorter.
    fn agreed_form(&mut self, var: Var, sign: Sign, range: Range, when: When) -> Form {
        let form = self.form_when(var, sign, when);
        if !range.is_nonnegative() || !self.terms().has_wrap(&form) {
            return form;
        }
        std::cmp::min_by_key(form, self.form_when(var, sign.other(), when), Form::len)
    }

    /// A parameter with a stride starts within the limits, and stays there if no trip can take it out.
    fn unwrapped_counter(&mut self, param: Var, sign: Sign) -> Option<Form> {
        let (essa, recurrence) = (self.essa, self.recurrence(param)?);
        let (stride, limits) = (recurrence.stride()?, essa.vars[param].width.limits(sign));
        let mut backs = essa
            .flow
            .entries(recurrence.header)
            .iter()
            .filter(|entry| entry.is_back);
        let stays = backs.all(|entry| {
            let before = self.ranges.at(essa, param, entry.point).interval(sign);
            Arithmetic::Add
                .exact(before, Interval::new(stride, stride))
                .is_within(limits)
        });
        if !stays {
            return None;
        }
        let (first, counter) = (
            self.form(recurrence.first, sign),
            self.counter(recurrence.header),
        );
        // The parameter's range thus limits the number of trips.
        let range = self.ranges.of(essa, param).interval(sign);
        if let Some(trips) = (range.high - range.low).checked_div(stride.abs()) {
            let bounds = &mut self.terms_mut()[counter].bounds;
            bounds.high = bounds.high.min(trips);
        }
        first.plus_times(&Form::of(counter), stride)
    }

    /// The form of an operation that is exact in one reading, and that reading.
    fn in_own_reading(&mut self, var: Var, when: When) -> Option<(Form, Sign)> {
        let (essa, width) = (self.essa, self.essa.vars[var].width);
        let (op, a, pattern) = match essa.vars[var].def {
            Def::Unary(UnaryOp::Extend(sign), a) => {
                let range = self.range(a, var, when);
                return Some((self.agreed_form(a, sign, range, when), sign));
            }
            Def::Binary(op, a, b) => (op, a, essa.vars.constant(b)?),
            _ => return None,
        };
        // The result is `a * factor / divisor * multiple`.
        let (sign, factor, divisor, multiple) = match op {
            BinaryOp::Shr(sign) => (sign, 1, 1 << (pattern % u64::from(width.bits())), 1),
            BinaryOp::MulHigh(sign) if width.bits() < 64 => {
                (sign, width.read(pattern, sign), width.modulus(), 1)
            }
            // A signed division rounds towards zero, which is down only from above.
            BinaryOp::Div(sign)
                if sign == Unsigned || self.range(a, var, when).is_nonnegative() =>
            {
                (
                    sign,
                    1,
                    Some(width.read(pattern, sign)).filter(|&divisor| divisor > 0)?,
                    1,
                )
            }
            BinaryOp::And => {
                // A mask of high bits rounds down. Bits that `a` never has may be missing from it.
                let step = 1 << pattern.trailing_zeros().min(63);
                let kept = pattern | self.range(a, var, when).known_zeros() | (step - 1);
                if pattern == 0 || (step == 1 && kept != width.mask()) {
                    return None;
                } else if kept != width.mask() {
                    // Any other mask gives a multiple of its lowest bit.
                    let own = self.opaque(var, Unsigned);
                    return Some((
                        self.terms_mut()
                            .quotient(&own, step.into(), false)?
                            .scaled(step.into())?,
                        Unsigned,
                    ));
                }
                (Unsigned, 1, step.into(), step.into())
            }
            _ => return None,
        };
        let range = self.range(a, var, when);
        let dividend = self.agreed_form(a, sign, range, when).scaled(factor)?;
        Some((
            self.terms_mut()
                .quotient(&dividend, divisor, false)?
                .scaled(multiple)?,
            sign,
        ))
    }
}
