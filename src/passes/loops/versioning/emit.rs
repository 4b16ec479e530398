//! Writes a precheck on the edge into its loop: a chain of branches, each to the original on failure.

use super::opening::OpeningStep;
use super::plan::LoopPlan;
use super::precheck::{Sides, leaves};
use super::sources::ValueSource;
use crate::analysis::memory::HintTable;
use crate::analysis::ssa::ValueNumber;
use crate::analysis::{Analysis, LinearExpr, Term, TermKind};
use crate::clif::edges::Edge;
use crate::domain::Sign;
use crate::passes::loops::copy::copy_inst;
use crate::rewrite::reduce;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, Function, InstBuilder, Type, Value};
use rustc_hash::FxHashMap;

/// Gives the edge that is taken when the precheck passes. Until the loop is copied, it too leads to
/// the original.
pub(super) fn insert_precheck(
    func: &mut Function,
    analysis: &Analysis,
    plan: &LoopPlan,
    hints: &mut HintTable,
) -> Edge {
    let LoopPlan { body, precheck, .. } = plan;
    let args: Vec<_> = body.entry.args(func).collect();
    let [first, failed] = [(); 2].map(|()| {
        let block = func.dfg.make_block();
        func.layout.insert_block(block, body.region.header);
        block
    });
    func.layout.set_cold(failed);
    let call = func.dfg.block_call(first, &[]);
    body.entry.set_call(func, call);

    let mut cursor = FuncCursor::new(func).at_bottom(failed);
    cursor.use_srcloc(body.entry.branch);
    cursor.ins().jump(body.region.header, &args);
    cursor.goto_bottom(first);
    let params = cursor
        .func
        .dfg
        .block_params(body.region.header)
        .iter()
        .copied();
    let mut emitter = Emitter {
        rehearsed: params
            .zip(args.iter().filter_map(|arg| arg.as_value()))
            .collect(),
        cursor,
        analysis,
        plan,
        hints,
        block: first,
        failed,
        steps_done: 0,
        terms: FxHashMap::default(),
    };
    // A load that is rehearsed comes first, so that the comparisons are the newest facts.
    for expr in precheck.exprs() {
        for term in leaves(analysis.terms(), &expr) {
            emitter.term(term);
        }
    }
    for (&term, &cap) in &precheck.caps {
        let (value, cap) = (emitter.term(term), emitter.constant(cap));
        emitter.compare(IntCC::UnsignedLessThanOrEqual, value, cap);
    }
    for (expr, sign) in &precheck.comparisons {
        emitter.inequality(expr, *sign);
    }
    Edge {
        from: emitter.block,
        branch: emitter.cursor.ins().jump(body.region.header, &args),
        index: 0,
    }
}

struct Emitter<'a> {
    cursor: FuncCursor<'a>,
    analysis: &'a Analysis,
    plan: &'a LoopPlan,
    hints: &'a mut HintTable,
    block: Block,
    failed: Block,
    steps_done: usize,
    /// What the values of the opening are on the first trip.
    rehearsed: FxHashMap<Value, Value>,
    terms: FxHashMap<Term, Value>,
}

impl Emitter<'_> {
    fn require(&mut self, condition: Value, truth: bool) {
        let (next, failed) = (self.cursor.func.dfg.make_block(), self.failed);
        self.cursor.func.layout.insert_block(next, failed);
        let (then, otherwise) = if truth {
            (next, failed)
        } else {
            (failed, next)
        };
        self.cursor.ins().brif(condition, then, &[], otherwise, &[]);
        self.cursor.goto_bottom(next);
        self.block = next;
    }

    fn compare(&mut self, cc: IntCC, a: Value, b: Value) {
        let holds = self.cursor.ins().icmp(cc, a, b);
        self.require(holds, true);
    }

    fn inequality(&mut self, expr: &LinearExpr, sign: Sign) {
        let sides = Sides::of(expr).expect("a precheck holds only comparisons whose sides fit");
        let cc = if sides.is_strict {
            IntCC::SignedLessThan
        } else {
            IntCC::SignedLessThanOrEqual
        };
        let (low, high) = (self.sum(&sides.low), self.sum(&sides.high));
        let cc = if sign == Sign::Signed {
            cc
        } else {
            cc.unsigned()
        };
        self.compare(cc, low, high);
    }

    fn constant(&mut self, number: i128) -> Value {
        self.cursor.ins().iconst(I64, number as i64)
    }

    fn sum(&mut self, expr: &LinearExpr) -> Value {
        let mut addends = Vec::new();
        for (term, coefficient) in expr.parts() {
            let value = self.term(term);
            addends.push(if coefficient == 1 {
                value
            } else if coefficient > 0 && coefficient.count_ones() == 1 {
                let amount = self.constant(coefficient.trailing_zeros().into());
                self.cursor.ins().ishl(value, amount)
            } else {
                let coefficient = self.constant(coefficient);
                self.cursor.ins().imul(value, coefficient)
            });
        }
        if expr.constant != 0 {
            addends.push(self.constant(expr.constant));
        }
        let total = addends
            .into_iter()
            .reduce(|sum, addend| self.cursor.ins().iadd(sum, addend));
        total.unwrap_or_else(|| self.constant(0))
    }

    /// The term in 64 bits. It recurses as deep as terms nest.
    fn term(&mut self, term: Term) -> Value {
        if let Some(&value) = self.terms.get(&term) {
            return value;
        }
        // The projection gives no term that has no source. If it did, the precheck would prove nothing.
        let value = self.compute(term).unwrap_or_else(|| self.constant(0));
        self.terms.insert(term, value);
        value
    }

    fn compute(&mut self, term: Term) -> Option<Value> {
        let (terms, essa) = (self.analysis.terms(), self.analysis.ssa());
        let (value, sign) = match terms[term].kind {
            TermKind::Value(vn, sign) => (self.vn(vn)?, sign),
            TermKind::Length(place, _) => {
                let ty = essa.loads.places[place].range.width().ty();
                (
                    self.existing(self.plan.sources.of_place(place)?, ty)?,
                    Sign::Unsigned,
                )
            }
            TermKind::Quotient(id) => {
                let division = terms.division(id);
                let dividend = self.sum(&division.dividend);
                let amount = self.constant(division.divisor.trailing_zeros().into());
                return Some(self.cursor.ins().sshr(dividend, amount));
            }
            TermKind::Product(a, b) => {
                let (a, b) = (self.term(a), self.term(b));
                return Some(self.cursor.ins().imul(a, b));
            }
            TermKind::Counter(_) => return None,
        };
        Some(match sign {
            _ if self.cursor.func.dfg.value_type(value) == I64 => value,
            Sign::Signed => self.cursor.ins().sextend(I64, value),
            Sign::Unsigned => self.cursor.ins().uextend(I64, value),
        })
    }

    /// It recurses no deeper than the search for the value number's source did.
    fn vn(&mut self, vn: ValueNumber) -> Option<Value> {
        let essa = self.analysis.ssa();
        let (def, ty) = (essa.numbering[vn].def, essa.numbering[vn].width.ty());
        let opcode = match self.plan.sources.of_vn(essa, vn)? {
            ValueSource::Constant(pattern) => {
                return Some(self.cursor.ins().iconst(ty, pattern as i64));
            }
            ValueSource::Computed(opcode) => opcode,
            source => return self.existing(source, ty),
        };
        let operands: Option<Vec<_>> = def.operands().map(|operand| self.vn(operand)).collect();
        let (inst, dfg) = match *operands? {
            [a] => self.cursor.ins().Unary(opcode, ty, a),
            [a, b] => self.cursor.ins().Binary(opcode, ty, a, b),
            _ => return None,
        };
        Some(dfg.first_result(inst))
    }

    fn existing(&mut self, source: ValueSource, ty: Type) -> Option<Value> {
        let value = match source {
            ValueSource::Above(value) => value,
            ValueSource::Opening(step, value) => {
                self.rehearse_through(step);
                self.on_first_trip(value)
            }
            ValueSource::Constant(_) | ValueSource::Computed(_) => return None,
        };
        Some(reduce(&mut self.cursor, value, ty))
    }

    fn on_first_trip(&self, value: Value) -> Value {
        self.rehearsed.get(&value).copied().unwrap_or(value)
    }

    fn rehearse_through(&mut self, last: usize) {
        while self.steps_done <= last {
            match self.plan.opening[self.steps_done] {
                OpeningStep::Compute(inst) => {
                    let copy = copy_inst(self.cursor.func, inst, &mut self.rehearsed);
                    self.cursor.func.layout.append_inst(copy, self.block);
                    self.hints.copy(inst, copy);
                }
                OpeningStep::Require(value, truth) => {
                    self.require(self.on_first_trip(value), truth)
                }
                OpeningStep::Follow(edge) => {
                    let func = &*self.cursor.func;
                    let args = edge.args(func).filter_map(|arg| arg.as_value());
                    for (&param, arg) in func.dfg.block_params(edge.target(func)).iter().zip(args) {
                        self.rehearsed.insert(param, self.on_first_trip(arg));
                    }
                }
            }
            self.steps_done += 1;
        }
    }
}
