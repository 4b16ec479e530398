//! Turns values into expressions.
//!
//! A value's *expansion* goes through sums, products and extensions, and equals the value modulo 2^w. Its
//! *expression* in a signedness equals it exactly. That is the expansion, less 2^w times the *wrap term*
//! that brings it within the limits of the type. Where ranges show that an operation cannot wrap, there is
//! no wrap term.
//!
//! ```text
//! v2 = iadd.i32 v0, v1        ; v0 + v1 - 2^32*k, with the wrap term k = floor((v0 + v1) / 2^32)
//! v3 = ushr v0, 2             ; floor(v0 / 4)
//! v4 = iadd v3, v3            ; 2*floor(v0 / 4), which cannot wrap
//! block1(v5):                 ; v0 + 4*trips(block1), if v5 starts at v0, grows by 4 and cannot wrap
//! ```
//!
//! Any other value is a term of its own. All rests on one argument: an integer that is congruent to a
//! value modulo 2^w, and lies within the limits of a signedness, is that value in that signedness.
//!
//! Each value is expanded once for each signedness, when it is first needed. [`Linearizer::read`] may do a
//! few levels again, with the ranges at a later point. Recursion is bounded by [`MAX_EXPANSION_DEPTH`].

use super::signedness::Signedness;
use super::terms::{Age, TermKind, Terms};
use super::{LinearExpr, Term};
use crate::analysis::memory::PlaceId;
use crate::analysis::policy::limits::{MAX_EXPANSION_DEPTH, MAX_REREAD_DEPTH, MAX_TERMS};
use crate::analysis::policy::work::{Meter, Work};
use crate::analysis::ranges::Ranges;
use crate::analysis::ssa::{Def, Essa, ValueNumber};
use crate::clif::points::Point;
use crate::domain::Sign::{Signed, Unsigned};
use crate::domain::{Arithmetic, BinaryOp, Interval, Range, Sign, UnaryOp};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Block;

/// What is kept from one question to the next.
#[derive(Default)]
pub(super) struct LinearizerCache {
    pub terms: Terms,
    pub signedness: Signedness,
    /// The loops that are being versioned, if any are.
    pub focus: Option<rustc_hash::FxHashSet<Block>>,
    exprs: Vec<LinearExpr>,
    indices: SecondaryMap<ValueNumber, ExprIndices>,
}

/// Where a value's expressions are in `exprs`.
#[derive(Clone, Default)]
struct ExprIndices {
    expansion: Option<u32>,
    /// By signedness.
    exact: [Option<u32>; 2],
}

impl LinearizerCache {
    pub fn reset(&mut self, essa: &Essa) {
        self.terms.clear();
        self.signedness.compute(essa);
        self.exprs.clear();
        self.indices.clear();
    }

    /// Each value that has an expression, with the signedness in which the two are equal.
    pub fn equations(&self) -> impl Iterator<Item = (ValueNumber, Sign, &LinearExpr)> {
        self.indices.iter().flat_map(move |(vn, indices)| {
            Sign::BOTH.into_iter().filter_map(move |sign| {
                Some((
                    vn,
                    sign,
                    &self.exprs[indices.exact[sign as usize]? as usize],
                ))
            })
        })
    }

    /// Each value's expansion, unless it is also one of its equations.
    pub fn congruences(&self) -> impl Iterator<Item = (ValueNumber, &LinearExpr)> {
        self.indices.iter().filter_map(move |(vn, indices)| {
            let expansion = &self.exprs[indices.expansion? as usize];
            let mut exact = indices.exact.iter().flatten();
            let is_exact = exact.any(|&index| self.exprs[index as usize] == *expansion);
            (!is_exact).then_some((vn, expansion))
        })
    }

    fn store(&mut self, expr: &LinearExpr) -> u32 {
        self.exprs.push(expr.clone());
        self.exprs.len() as u32 - 1
    }
}

/// An operand of a wrapping operation. A constant one may have no value number, as the 8 of `ishl v0, 3`.
#[derive(Clone, Copy)]
enum WrappingOperand {
    Value(ValueNumber),
    Pattern(u64),
}

/// Whose ranges are used for the operands.
#[derive(Clone, Copy)]
enum When {
    /// Those at the definition. The result holds everywhere, and is kept.
    Defined,
    /// Those at a later point, for this many more levels of operands.
    At(Point, u8),
}

pub(super) struct Linearizer<'a> {
    pub essa: &'a Essa,
    pub ranges: &'a mut Ranges,
    pub cache: &'a mut LinearizerCache,
    pub meter: Meter,
    /// How many expansions are under way.
    nesting: u8,
}

impl<'a> Linearizer<'a> {
    pub fn new(
        essa: &'a Essa,
        ranges: &'a mut Ranges,
        cache: &'a mut LinearizerCache,
        steps: u32,
    ) -> Self {
        Self {
            essa,
            ranges,
            cache,
            meter: Meter::new(steps),
            nesting: 0,
        }
    }

    pub fn terms(&self) -> &Terms {
        &self.cache.terms
    }

    fn terms_mut(&mut self) -> &mut Terms {
        &mut self.cache.terms
    }

    /// See [`Terms::quotient`].
    pub fn quotient(
        &mut self,
        expr: &LinearExpr,
        divisor: i128,
        is_wrap: bool,
    ) -> Option<LinearExpr> {
        self.meter.charge(Work::Expression, 3);
        self.terms_mut().quotient(expr, divisor, is_wrap)
    }

    pub fn times(&mut self, a: &LinearExpr, b: &LinearExpr) -> Option<LinearExpr> {
        self.meter.charge(Work::Expression, 1 + a.len() * b.len());
        self.terms_mut().times(a, b)
    }

    pub fn counter(&mut self, header: Block) -> Term {
        let kind = TermKind::Counter(header);
        if let Some(known) = self.terms().known(kind) {
            return known;
        }
        let age = Age {
            point: self.essa.points.scope(header).start,
            nesting: 0,
        };
        let shrinking = self.shrinking(header);
        let most = shrinking.map_or(i128::MAX, |shrinking| shrinking.most_trips(0));
        let counter = self
            .terms_mut()
            .intern(kind, age, || Interval::new(0, most));
        self.terms_mut()[counter].shrinking = shrinking;
        counter
    }

    pub fn length(&mut self, place: PlaceId, point: Point) -> Term {
        let bounds = self.essa.loads.places[place].range.interval(Unsigned);
        let term = self.terms_mut().intern(
            TermKind::Length(place, point),
            Age { point, nesting: 0 },
            || bounds,
        );
        self.terms_mut().set_place(term, place);
        term
    }

    /// The value as a term of its own.
    fn opaque(&mut self, vn: ValueNumber, sign: Sign) -> LinearExpr {
        let (essa, terms) = (self.essa, &mut self.cache.terms);
        let age = Age {
            point: essa.numbering[vn].scope.start,
            nesting: 0,
        };
        let term = terms.intern(TermKind::Value(vn, sign), age, || {
            self.ranges.of(essa, vn).interval(sign)
        });
        if sign == Unsigned
            && let Some(place) = essa.growing_place(vn)
        {
            terms.set_place(term, place);
        }
        LinearExpr::of(term)
    }

    /// An expression that equals the value at a point that it dominates. Tests since its definition may show
    /// that it did not wrap.
    pub fn read(&mut self, vn: ValueNumber, sign: Sign, point: Point) -> LinearExpr {
        self.expr_when(vn, sign, When::At(point, MAX_REREAD_DEPTH))
    }

    fn expr_when(&mut self, vn: ValueNumber, sign: Sign, when: When) -> LinearExpr {
        let general = self.expr(vn, sign);
        match when {
            When::At(point, depth @ 1..) if self.terms().has_wrap(&general) => self
                .unwrapped(vn, sign, When::At(point, depth - 1))
                .unwrap_or(general),
            _ => general,
        }
    }

    /// An expression that equals the value wherever it is defined.
    pub fn expr(&mut self, vn: ValueNumber, sign: Sign) -> LinearExpr {
        if let Some(pattern) = self.essa.numbering.constant(vn) {
            return LinearExpr::number(self.essa.numbering[vn].width.read(pattern, sign));
        }
        if let Some(index) = self.cache.indices[vn].exact[sign as usize] {
            return self.cache.exprs[index as usize].clone();
        }
        let exact = self.nested(|this| this.unwrapped(vn, sign, When::Defined));
        let expr = exact
            .or_else(|| self.wrapped(vn, sign))
            .unwrap_or_else(|| self.opaque(vn, sign));
        debug_assert!(
            expr.terms()
                .all(|term| self.terms()[term].age.point <= self.essa.numbering[vn].scope.start),
            "a term is younger than its value"
        );
        self.cache.indices[vn].exact[sign as usize] = Some(self.cache.store(&expr));
        expr
    }

    /// An expression that equals the value modulo 2^w.
    pub fn expansion(&mut self, vn: ValueNumber) -> LinearExpr {
        if self.essa.numbering.constant(vn).is_some() {
            return self.expr(vn, Signed);
        }
        if let Some(index) = self.cache.indices[vn].expansion {
            return self.cache.exprs[index as usize].clone();
        }
        let expr = match self.nested(|this| this.expand(vn)) {
            Some(expr) => expr,
            None => {
                let own = self.opaque(vn, self.cache.signedness.of(self.essa, vn));
                let is_arithmetic = matches!(
                    self.essa.numbering[vn].def,
                    Def::Binary(BinaryOp::Wrapping(_), ..)
                );
                self.terms_mut()[own.term(0)].is_cut_short = is_arithmetic;
                own
            }
        };
        self.cache.indices[vn].expansion = Some(self.cache.store(&expr));
        expr
    }

    fn nested(&mut self, make: impl FnOnce(&mut Self) -> Option<LinearExpr>) -> Option<LinearExpr> {
        if self.nesting == MAX_EXPANSION_DEPTH {
            return None;
        }
        self.meter.charge(Work::Expression, 1);
        self.nesting += 1;
        let expr = make(self);
        self.nesting -= 1;
        // Room is left for a wrap term.
        expr.filter(|expr| expr.len() < MAX_TERMS)
    }

    /// The expansion, with a wrap term if its bounds pass the limits.
    fn wrapped(&mut self, vn: ValueNumber, sign: Sign) -> Option<LinearExpr> {
        let (expansion, width) = (self.expansion(vn), self.essa.numbering[vn].width);
        let limits = width.limits(sign);
        if self.terms().bounds(&expansion).is_within(limits) {
            return Some(expansion);
        }
        let wraps = self.quotient(
            &expansion.clone().offset(-limits.low)?,
            width.modulus(),
            true,
        )?;
        expansion.plus_times(&wraps, -width.modulus())
    }

    fn expand(&mut self, vn: ValueNumber) -> Option<LinearExpr> {
        if let Some((op, a, b)) = self.arithmetic(vn) {
            let width = self.essa.numbering[vn].width;
            let [a, b] = [a, b].map(|operand| match operand {
                WrappingOperand::Value(vn) => self.expansion(vn),
                WrappingOperand::Pattern(pattern) => {
                    LinearExpr::number(width.read(pattern, Signed))
                }
            });
            return self.apply(op, &a, &b);
        }
        match self.essa.numbering[vn].def {
            Def::Unary(UnaryOp::Reduce, a) => {
                Some(self.expansion(self.essa.clamp_covering(vn).unwrap_or(a)))
            }
            Def::Param(..) => {
                let recurrence = self.recurrence(vn)?;
                let (stride, counter) = (recurrence.stride()?, self.counter(recurrence.header));
                self.expansion(recurrence.first)
                    .plus_times(&LinearExpr::of(counter), stride)
            }
            _ => self.in_own_sign(vn, When::Defined).map(|(expr, _)| expr),
        }
    }

    pub fn apply(&mut self, op: Arithmetic, a: &LinearExpr, b: &LinearExpr) -> Option<LinearExpr> {
        match op {
            Arithmetic::Add => a.plus(b),
            Arithmetic::Sub => a
                .minus(b)
                .map(|plain| self.shortened(&plain).unwrap_or(plain)),
            Arithmetic::Mul => self.times(a, b),
        }
    }

    /// The sum, difference or product that gives the value, also where it is written as `ishl`, `bor` or the like.
    fn arithmetic(
        &mut self,
        vn: ValueNumber,
    ) -> Option<(Arithmetic, WrappingOperand, WrappingOperand)> {
        let (essa, width) = (self.essa, self.essa.numbering[vn].width);
        let operand = |vn| {
            essa.numbering
                .constant(vn)
                .map_or(WrappingOperand::Value(vn), WrappingOperand::Pattern)
        };
        Some(match essa.numbering[vn].def {
            Def::Binary(BinaryOp::Wrapping(op), a, b) => (op, operand(a), operand(b)),
            Def::Binary(BinaryOp::Shl, a, amount) => {
                let amount = essa.numbering.constant(amount)? % u64::from(width.bits());
                (
                    Arithmetic::Mul,
                    operand(a),
                    WrappingOperand::Pattern(1 << amount),
                )
            }
            // With no bit set in both operands, nothing carries.
            Def::Binary(BinaryOp::Or | BinaryOp::Xor, a, b) => {
                let clear =
                    self.ranges.of(essa, a).known_zeros() | self.ranges.of(essa, b).known_zeros();
                (clear == width.mask()).then_some((Arithmetic::Add, operand(a), operand(b)))?
            }
            Def::Unary(UnaryOp::Neg, a) => {
                (Arithmetic::Sub, WrappingOperand::Pattern(0), operand(a))
            }
            Def::Unary(UnaryOp::Not, a) => (
                Arithmetic::Sub,
                WrappingOperand::Pattern(width.mask()),
                operand(a),
            ),
            _ => return None,
        })
    }

    /// The range of `operand` when `user` is read.
    fn range(&mut self, operand: ValueNumber, user: ValueNumber, when: When) -> Range {
        self.meter.charge(Work::Query, 1);
        match when {
            When::Defined => {
                self.ranges
                    .at(self.essa, operand, self.essa.numbering[user].scope.start)
            }
            When::At(point, _) => self.ranges.at(self.essa, operand, point),
        }
    }

    /// The expression of a value whose own operation cannot wrap.
    fn unwrapped(&mut self, vn: ValueNumber, sign: Sign, when: When) -> Option<LinearExpr> {
        let (def, width) = (self.essa.numbering[vn].def, self.essa.numbering[vn].width);
        if let Some((op, a, b)) = self.arithmetic(vn) {
            return self.unwrapped_arithmetic(vn, sign, when, op, [a, b]);
        }
        match (def, when) {
            (Def::Unary(UnaryOp::Reduce, a), _) => {
                let clamp = self.essa.clamp_covering(vn);
                [a].into_iter().chain(clamp).find_map(|a| {
                    let range = self.range(a, vn, when);
                    let signedness = Sign::BOTH
                        .into_iter()
                        .find(|&each| range.interval(each).is_within(width.limits(sign)))?;
                    Some(self.expr_when(a, signedness, when))
                })
            }
            (Def::Param(..), When::Defined) => self.unwrapped_counter(vn, sign),
            _ => {
                let (expr, own) = self.in_own_sign(vn, when)?;
                (own == sign || self.range(vn, vn, when).is_nonnegative()).then_some(expr)
            }
        }
    }

    /// Any signedness of the operands gives the result modulo 2^w, so one that makes it fit is looked for.
    fn unwrapped_arithmetic(
        &mut self,
        vn: ValueNumber,
        sign: Sign,
        when: When,
        op: Arithmetic,
        operands: [WrappingOperand; 2],
    ) -> Option<LinearExpr> {
        let width = self.essa.numbering[vn].width;
        let mut range = |operand| match operand {
            WrappingOperand::Value(operand) => self.range(operand, vn, when),
            WrappingOperand::Pattern(pattern) => Range::constant(width, pattern),
        };
        let ranges = [range(operands[0]), range(operands[1])];
        let fits = |&[a, b]: &[Sign; 2]| {
            op.exact(ranges[0].interval(a), ranges[1].interval(b))
                .is_within(width.limits(sign))
        };
        let other = sign.other();
        let signedness = match when {
            When::At(point, _) if self.essa.was_checked(vn, sign, point) => [sign, sign],
            _ => [[sign, sign], [sign, other], [other, sign], [other, other]]
                .into_iter()
                .find(fits)?,
        };
        let [a, b] = [0, 1].map(
            |index| match (operands[index], ranges[index].as_constant()) {
                (_, Some(pattern)) | (WrappingOperand::Pattern(pattern), _) => {
                    LinearExpr::number(width.read(pattern, signedness[index]))
                }
                (WrappingOperand::Value(operand), None) => {
                    self.agreed_expr(operand, signedness[index], ranges[index], when)
                }
            },
        );
        self.apply(op, &a, &b)
    }

    /// The expression in `sign`. A value that is not negative is the same in both, so it gets the shorter one.
    fn agreed_expr(&mut self, vn: ValueNumber, sign: Sign, range: Range, when: When) -> LinearExpr {
        let expr = self.expr_when(vn, sign, when);
        if !range.is_nonnegative() || !self.terms().has_wrap(&expr) {
            return expr;
        }
        std::cmp::min_by_key(
            expr,
            self.expr_when(vn, sign.other(), when),
            LinearExpr::len,
        )
    }

    /// A parameter with a stride starts within the limits, and stays there if no trip can take it out.
    fn unwrapped_counter(&mut self, param: ValueNumber, sign: Sign) -> Option<LinearExpr> {
        let (essa, recurrence) = (self.essa, self.recurrence(param)?);
        let (stride, limits) = (
            recurrence.stride()?,
            essa.numbering[param].width.limits(sign),
        );
        let mut backs = essa
            .points
            .in_edges(recurrence.header)
            .iter()
            .filter(|edge| edge.is_back);
        let stays = backs.all(|edge| {
            let before = self.ranges.at(essa, param, edge.point).interval(sign);
            Arithmetic::Add
                .exact(before, Interval::new(stride, stride))
                .is_within(limits)
        });
        if !stays {
            return None;
        }
        let (first, counter) = (
            self.expr(recurrence.first, sign),
            self.counter(recurrence.header),
        );
        // The parameter's range thus limits the number of trips.
        let range = self.ranges.of(essa, param).interval(sign);
        if let Some(trips) = (range.high - range.low).checked_div(stride.abs()) {
            let bounds = &mut self.terms_mut()[counter].bounds;
            bounds.high = bounds.high.min(trips);
        }
        first.plus_times(&LinearExpr::of(counter), stride)
    }

    /// The expression of an operation that is exact in one signedness, and that signedness.
    fn in_own_sign(&mut self, vn: ValueNumber, when: When) -> Option<(LinearExpr, Sign)> {
        let (essa, width) = (self.essa, self.essa.numbering[vn].width);
        let (op, a, pattern) = match essa.numbering[vn].def {
            Def::Unary(UnaryOp::Extend(sign), a) => {
                let range = self.range(a, vn, when);
                return Some((self.agreed_expr(a, sign, range, when), sign));
            }
            Def::Binary(op, a, b) => {
                let a = essa.clamp_covering(vn).unwrap_or(a);
                (op, a, essa.numbering.constant(b)?)
            }
            _ => return None,
        };
        // The result is `floor(a * factor / divisor) * multiple`.
        let (sign, factor, divisor, multiple) = match op {
            BinaryOp::Shr(sign) => (sign, 1, 1 << (pattern % u64::from(width.bits())), 1),
            BinaryOp::MulHigh(sign) if width.bits() < 64 => {
                (sign, width.read(pattern, sign), width.modulus(), 1)
            }
            // A signed division rounds towards zero, which is down only for a dividend that is not negative.
            BinaryOp::Div(sign) if sign == Unsigned || self.range(a, vn, when).is_nonnegative() => {
                (
                    sign,
                    1,
                    Some(width.read(pattern, sign)).filter(|&divisor| divisor > 0)?,
                    1,
                )
            }
            BinaryOp::And => {
                // `band a, -8` rounds `a` down to a multiple of 8. The mask may lack high bits that `a` never has.
                let step = 1 << pattern.trailing_zeros().min(63);
                let kept = pattern | self.range(a, vn, when).known_zeros() | (step - 1);
                if pattern == 0 || (step == 1 && kept != width.mask()) {
                    return None;
                }
                if kept != width.mask() {
                    // Any other mask gives a multiple of its lowest bit.
                    let own = self.opaque(vn, Unsigned);
                    return Some((
                        self.quotient(&own, step.into(), false)?
                            .scaled(step.into())?,
                        Unsigned,
                    ));
                }
                (Unsigned, 1, step.into(), step.into())
            }
            _ => return None,
        };
        let range = self.range(a, vn, when);
        let dividend = self.agreed_expr(a, sign, range, when).scaled(factor)?;
        Some((
            self.quotient(&dividend, divisor, false)?.scaled(multiple)?,
            sign,
        ))
    }
}
