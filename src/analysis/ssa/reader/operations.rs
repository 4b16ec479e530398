//! Reads an instruction as operations of the domain. One instruction may become several.
//!
//! ```text
//! v2, v3 = uadd_overflow v0, v1       ; v2 = Add(v0, v1);  v3 = Overflows(Unsigned, v2)
//! v4 = bitselect v0, v1, v2           ; (v0 & v1) | (!v0 & v2)
//! ```
//!
//! The domain's tests hold each opcode to Cranelift's interpreter. An instruction makes a bounded number of
//! value numbers.

use super::Reader;
use crate::analysis::ssa::{Def, ValueNumber};
use crate::clif::opcodes::with_flag;
use crate::domain::Sign::Unsigned;
use crate::domain::{BinaryOp, UnaryOp, Width};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Inst, InstructionData, Opcode};

impl Reader<'_> {
    /// The value numbers of the first result, which has this width, and of the second.
    pub(super) fn define(
        &mut self,
        inst: Inst,
        width: Width,
    ) -> Option<(ValueNumber, Option<ValueNumber>)> {
        let vn = match self.func.dfg.insts[inst] {
            InstructionData::UnaryImm { imm, .. } => self.constant(width, imm.bits() as u64),
            InstructionData::Unary { opcode, arg } => {
                return self.one_operand(opcode, self.vn(arg)?, width);
            }
            InstructionData::Binary {
                opcode,
                args: [a, b],
            } => {
                return self.two_operands(opcode, self.vn(a)?, self.vn(b)?, width);
            }
            InstructionData::Ternary {
                opcode,
                args: [a, b, c],
            } => {
                return self.three_operands(opcode, [self.vn(a)?, self.vn(b)?, self.vn(c)?], width);
            }
            InstructionData::IntAddTrap {
                opcode: Opcode::UaddOverflowTrap,
                args: [a, b],
                ..
            } => self.binary(BinaryOp::ADD, self.vn(a)?, self.vn(b)?),
            InstructionData::IntCompare {
                cond, args: [a, b], ..
            } => self.compare(cond, self.vn(a)?, self.vn(b)?),
            InstructionData::LoadNoOffset {
                opcode: Opcode::Bitcast,
                arg,
                ..
            } => self.vn(arg)?,
            InstructionData::Load { .. } => self.load(inst, width)?,
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => self.numbered(Def::StackAddress(stack_slot, offset.into()), width),
            _ => return None,
        };
        Some((vn, None))
    }

    fn one_operand(
        &mut self,
        opcode: Opcode,
        a: ValueNumber,
        width: Width,
    ) -> Option<(ValueNumber, Option<ValueNumber>)> {
        if opcode == Opcode::Isplit {
            let amount = self.constant(width, width.bits().into());
            let high = self.binary(BinaryOp::Shr(Unsigned), a, amount);
            return Some((
                self.unary(UnaryOp::Reduce, a, width),
                Some(self.unary(UnaryOp::Reduce, high, width)),
            ));
        }
        Some((self.unary(UnaryOp::of(opcode)?, a, width), None))
    }

    fn two_operands(
        &mut self,
        opcode: Opcode,
        a: ValueNumber,
        b: ValueNumber,
        width: Width,
    ) -> Option<(ValueNumber, Option<ValueNumber>)> {
        if let Some((sign, op)) = with_flag(opcode) {
            let result = self.binary(BinaryOp::Wrapping(op), a, b);
            return Some((
                result,
                Some(self.numbered(Def::Overflows(sign, result), Width::I8)),
            ));
        }
        if opcode == Opcode::Iconcat {
            let [low, high] = [a, b].map(|half| self.unary(UnaryOp::Extend(Unsigned), half, width));
            let amount = self.constant(width, (width.bits() / 2).into());
            let high = self.binary(BinaryOp::Shl, high, amount);
            return Some((self.binary(BinaryOp::Or, low, high), None));
        }
        Some((self.binary(BinaryOp::of(opcode)?, a, b), None))
    }

    fn three_operands(
        &mut self,
        opcode: Opcode,
        [a, b, c]: [ValueNumber; 3],
        width: Width,
    ) -> Option<(ValueNumber, Option<ValueNumber>)> {
        let op = match opcode {
            Opcode::Select => return Some((self.numbered(Def::Select(a, b, c), width), None)),
            // Never the same as a plain `select`, or an unguarded load could stand in for a guarded one.
            Opcode::SelectSpectreGuard => {
                return Some((self.fresh(Def::Select(a, b, c), width), None));
            }
            Opcode::Bitselect => {
                let inverse = self.unary(UnaryOp::Not, a, width);
                let (set, clear) = (
                    self.binary(BinaryOp::And, a, b),
                    self.binary(BinaryOp::And, inverse, c),
                );
                return Some((self.binary(BinaryOp::Or, set, clear), None));
            }
            Opcode::UaddOverflowCin | Opcode::SaddOverflowCin => BinaryOp::ADD,
            Opcode::UsubOverflowBin | Opcode::SsubOverflowBin => BinaryOp::SUB,
            _ => return None,
        };
        let [one, zero] = [1, 0].map(|pattern| self.constant(width, pattern));
        let carry = self.numbered(Def::Select(c, one, zero), width);
        let partial = self.binary(op, a, b);
        Some((
            self.binary(op, partial, carry),
            Some(self.fresh(Def::Flag, Width::I8)),
        ))
    }

    pub(super) fn unary(&mut self, op: UnaryOp, a: ValueNumber, width: Width) -> ValueNumber {
        self.numbered(Def::Unary(op, a), width)
    }

    fn binary(&mut self, op: BinaryOp, mut a: ValueNumber, mut b: ValueNumber) -> ValueNumber {
        if op.commutes() && self.rank(a) > self.rank(b) {
            std::mem::swap(&mut a, &mut b);
        }
        let (mut def, width) = (Def::Binary(op, a, b), self.essa.numbering[a].width);
        if let Some((op, dividend, divisor)) = self.essa.numbering.hidden_division(def, width) {
            def = Def::Binary(op, dividend, self.constant(width, divisor));
        }
        // The mid-end repeats a mask in each block that uses it. Sums need no lifting, as the
        // relations see through them.
        let is_mask = matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
            && self.essa.numbering.constant(b).is_some();
        if self.essa.numbering.is_clamp(def)
            && let Some(mask) = self.essa.numbering.constant(b)
        {
            let clamp = self.essa.numbering.lifted(def, width, a, self.scope.start);
            self.essa.clamps.entry(a).or_insert((clamp, mask));
            return clamp;
        }
        if is_mask && self.essa.numbering[a].scope.start < self.block_start {
            return self.essa.numbering.lifted(def, width, a, self.scope.start);
        }
        self.numbered(def, width)
    }

    fn compare(&mut self, cc: IntCC, a: ValueNumber, b: ValueNumber) -> ValueNumber {
        let is_backwards = self.essa.numbering.constant(a).is_some();
        let def = if is_backwards {
            Def::Compare(cc.swap_args(), b, a)
        } else {
            Def::Compare(cc, a, b)
        };
        self.numbered(def, Width::I8)
    }

    /// The order of the operands of a commutative operation.
    fn rank(&self, vn: ValueNumber) -> (bool, ValueNumber) {
        (self.essa.numbering.constant(vn).is_some(), vn)
    }
}
