//! Tests relations. An equation or an inequality is computed in `i128`, and is left untested if it
//! might not fit. A congruence is computed in the width of its value.

use super::Auditor;
use super::lengths::End;
use super::values::{Spot, constant, expect, resize};
use crate::AuditFailure;
use crate::analysis::ssa::{Def, ValueNumber};
use crate::analysis::{LinearExpr, Term, TermKind};
use crate::clif::points::Point;
use crate::domain::{Interval, Sign};
use crate::rewrite::before;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I128};
use cranelift_codegen::ir::{Block, InstBuilder, Type, Value};

/// An audited run is assumed to make at most this many trips round a loop, so that a counter and
/// its multiples fit. At one trip in a nanosecond, that takes two years.
const MAX_TRIPS: i128 = 1 << 56;

impl Auditor<'_> {
    /// Tests that `expr >= 0`.
    pub(super) fn test_lemma(&mut self, expr: &LinearExpr, point: Point) {
        if expr.is_number() {
            return;
        }
        if !self.can_compute_exactly(expr) {
            self.untested += 1;
            return;
        }
        let mut spot = Spot::new(self, point);
        self.pick_worst_ends(&mut spot, expr, 1);
        let total = self.expr(&spot, expr, I128);
        let mut cursor = before(self.func, spot.inst);
        let zero = constant(&mut cursor, I128, 0);
        expect(
            &mut cursor,
            IntCC::SignedGreaterThanOrEqual,
            total,
            zero,
            AuditFailure::Relation,
        );
    }

    pub(super) fn test_equation(&mut self, vn: ValueNumber, sign: Sign, expr: &LinearExpr) {
        if self.mentions(expr, vn, sign) {
            return;
        }
        if self.has_value(vn) && self.can_compute_exactly(expr) {
            self.test_equal(vn, sign, expr, I128);
        } else {
            self.untested += 1;
        }
    }

    pub(super) fn test_congruence(&mut self, vn: ValueNumber, expr: &LinearExpr) {
        if Sign::BOTH.iter().any(|&sign| self.mentions(expr, vn, sign)) {
            return;
        }
        if self.has_value(vn) && expr.terms().all(|term| self.can_compute(term)) {
            self.test_equal(vn, Sign::Unsigned, expr, self.essa.numbering[vn].width.ty());
        } else {
            self.untested += 1;
        }
    }

    /// A value number that is not expanded stands for itself, and there is nothing to test.
    fn mentions(&self, expr: &LinearExpr, vn: ValueNumber, sign: Sign) -> bool {
        expr.terms()
            .any(|term| self.terms[term].kind == TermKind::Value(vn, sign))
    }

    fn test_equal(&mut self, vn: ValueNumber, sign: Sign, expr: &LinearExpr, ty: Type) {
        let spot = Spot::new(self, self.essa.numbering.available(vn));
        let (total, value) = (self.expr(&spot, expr, ty), self.value(&spot, vn));
        let mut cursor = before(self.func, spot.inst);
        let value = resize(&mut cursor, sign, value, ty);
        expect(
            &mut cursor,
            IntCC::Equal,
            total,
            value,
            AuditFailure::Relation,
        );
    }

    /// Takes each `stable` place at the end that makes `direction * expr` least. If the lemma holds
    /// there, it holds for whatever the place turns out to be.
    fn pick_worst_ends(&self, spot: &mut Spot, expr: &LinearExpr, direction: i128) {
        for (term, coefficient) in expr.parts() {
            let direction = direction * coefficient.signum();
            match self.terms[term].kind {
                TermKind::Value(vn, _) if direction < 0 => {
                    if let Def::Load(place) = self.essa.numbering[vn].def {
                        spot.greatest.push(place);
                    }
                }
                // A wrap term is most likely 0, whatever the place holds.
                TermKind::Quotient(id) if !self.terms[term].is_wrap => {
                    self.pick_worst_ends(spot, &self.terms.division(id).dividend, direction);
                }
                _ => {}
            }
        }
    }

    fn can_compute_exactly(&self, expr: &LinearExpr) -> bool {
        self.reach(expr).is_finite() && expr.terms().all(|term| self.can_compute(term))
    }

    /// Whether the term can be computed modulo `2^128`. It recurses as deep as terms nest.
    fn can_compute(&self, term: Term) -> bool {
        match self.terms[term].kind {
            TermKind::Value(vn, _) => self.has_value(vn),
            TermKind::Counter(_) => true,
            TermKind::Length(..) => self.has_room_for_ghosts(),
            TermKind::Quotient(id) => {
                // There is no division of an `i128`.
                let division = self.terms.division(id);
                (self.is_short(&division.dividend, Sign::Unsigned)
                    || division.divisor.count_ones() == 1)
                    && self.can_compute_exactly(&division.dividend)
            }
            TermKind::Product(a, b) => self.can_compute(a) && self.can_compute(b),
        }
    }

    /// Whether the expression fits in 64 bits.
    fn is_short(&self, expr: &LinearExpr, sign: Sign) -> bool {
        self.reach(expr).is_within(match sign {
            Sign::Unsigned => Interval::new(0, u64::MAX),
            Sign::Signed => Interval::new(i64::MIN, i64::MAX),
        })
    }

    fn reach(&self, expr: &LinearExpr) -> Interval {
        expr.interval(|term| self.reach_of(term))
    }

    fn reach_of(&self, term: Term) -> Interval {
        let bounds = self.terms[term].bounds;
        match self.terms[term].kind {
            TermKind::Counter(_) => Interval::new(0, bounds.high.min(MAX_TRIPS)),
            TermKind::Quotient(id) => {
                let division = self.terms.division(id);
                division.bounds(self.reach(&division.dividend))
            }
            TermKind::Product(a, b) => self
                .reach_of(a)
                .corners(self.reach_of(b), i128::saturating_mul),
            TermKind::Value(..) | TermKind::Length(..) => bounds,
        }
    }

    /// The expression, modulo the size of `ty`.
    fn expr(&mut self, spot: &Spot, expr: &LinearExpr, ty: Type) -> Value {
        let mut total = constant(&mut before(self.func, spot.inst), ty, expr.constant);
        for (term, coefficient) in expr.parts() {
            let mut part = self.term(spot, term, ty);
            let mut cursor = before(self.func, spot.inst);
            if coefficient.abs() != 1 {
                let scale = constant(&mut cursor, ty, coefficient.abs());
                part = cursor.ins().imul(part, scale);
            }
            total = if coefficient > 0 {
                cursor.ins().iadd(total, part)
            } else {
                cursor.ins().isub(total, part)
            };
        }
        total
    }

    fn term(&mut self, spot: &Spot, term: Term, ty: Type) -> Value {
        let (value, sign) = match self.terms[term].kind {
            TermKind::Value(vn, sign) => (self.value(spot, vn), sign),
            TermKind::Counter(header) => (self.counter(header, term), Sign::Unsigned),
            TermKind::Length(place, point) => {
                (self.length(place, End::Least, point), Sign::Unsigned)
            }
            TermKind::Quotient(id) => {
                let division = self.terms.division(id);
                self.quotient(spot, &division.dividend, division.divisor)
            }
            TermKind::Product(a, b) => {
                let (a, b) = (self.term(spot, a, ty), self.term(spot, b, ty));
                return before(self.func, spot.inst).ins().imul(a, b);
            }
        };
        resize(&mut before(self.func, spot.inst), sign, value, ty)
    }

    /// The quotient, rounded down, and how to read it. It shifts no `i128`, which Pulley cannot do.
    fn quotient(&mut self, spot: &Spot, dividend: &LinearExpr, divisor: i128) -> (Value, Sign) {
        let [is_unsigned, is_signed] =
            [Sign::Unsigned, Sign::Signed].map(|sign| self.is_short(dividend, sign));
        let dividend = self.expr(spot, dividend, I128);
        let cursor = &mut before(self.func, spot.inst);
        let (low, high) = cursor.ins().isplit(dividend);
        let shift = i128::from(divisor.trailing_zeros());
        if divisor > u64::MAX.into() {
            // A short dividend has no high half, so this is also right if the divisor is no power
            // of two.
            let amount = constant(cursor, I64, (shift - 64).max(0));
            return (cursor.ins().sshr(high, amount), Sign::Signed);
        }
        if is_unsigned {
            let divisor = constant(cursor, I64, divisor);
            return (cursor.ins().udiv(low, divisor), Sign::Unsigned);
        }
        let amount = constant(cursor, I64, shift);
        if is_signed {
            return (cursor.ins().sshr(low, amount), Sign::Signed);
        }
        let low = cursor.ins().ushr(low, amount);
        let (low, high) = (
            cursor.ins().uextend(I128, low),
            cursor.ins().sextend(I128, high),
        );
        let scale = constant(cursor, I128, 1 << (64 - shift));
        let high = cursor.ins().imul(high, scale);
        (cursor.ins().iadd(high, low), Sign::Signed)
    }

    /// The ghost for `term`, which counts the trips of a loop. A new one gets a test of its bound.
    fn counter(&mut self, header: Block, term: Term) -> Value {
        if let Some(counter) = self.counters[header].expand() {
            return counter;
        }
        let counter = self.func.dfg.append_block_param(header, I64);
        self.counters[header] = counter.into();
        for in_edge in self.essa.points.in_edges(header) {
            let edge = self.positions.carrier(in_edge.edge);
            let mut cursor = FuncCursor::new(self.func).at_inst(edge.branch);
            let mut next = cursor.ins().iconst(I64, i64::from(in_edge.is_back));
            if in_edge.is_back {
                next = cursor.ins().iadd(counter, next);
            }
            edge.push_args(self.func, &[next]);
        }
        let bound = self.terms[term].bounds.high;
        let (limit, failure) = if bound <= MAX_TRIPS {
            (bound, AuditFailure::Relation)
        } else {
            (MAX_TRIPS, AuditFailure::Hint)
        };
        let mut cursor = FuncCursor::new(self.func).at_first_insertion_point(header);
        let limit = constant(&mut cursor, I64, limit);
        expect(
            &mut cursor,
            IntCC::UnsignedLessThanOrEqual,
            counter,
            limit,
            failure,
        );
        self.test_ceilings(header, term, counter);
        counter
    }

    /// Tests that a parameter which bounds the counter is below the ceiling of each trip that has been made.
    fn test_ceilings(&mut self, header: Block, term: Term, counter: Value) {
        let Some(shrinking) = self.terms[term].shrinking else {
            return;
        };
        if !self.has_value(shrinking.param) {
            self.untested += 1;
            return;
        }
        let spot = Spot::new(self, self.essa.points.scope(header).start.next());
        let param = self.value(&spot, shrinking.param);
        let ty = self.func.dfg.value_type(param);
        let mut cursor = before(self.func, spot.inst);
        let mut ceiling = constant(&mut cursor, ty, -1);
        for (trips, each) in (0..).zip(shrinking.ceilings()) {
            let (trips, each) = (
                constant(&mut cursor, I64, trips),
                constant(&mut cursor, ty, each.into()),
            );
            let is_past = cursor
                .ins()
                .icmp(IntCC::UnsignedGreaterThanOrEqual, counter, trips);
            ceiling = cursor.ins().select(is_past, each, ceiling);
        }
        expect(
            &mut cursor,
            IntCC::UnsignedLessThanOrEqual,
            param,
            ceiling,
            AuditFailure::Relation,
        );
    }
}
