//! Reads an instruction as operations of the domain.

use super::Reader;
use crate::essa::{Def, Purpose, Var, with_flag};
use crate::facts::domain::Sign::Unsigned;
use crate::facts::domain::{BinaryOp, UnaryOp, Width};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Inst, InstructionData, Opcode};

impl Reader<'_> {
    /// The vars of the first result, which has this width, and of the second.
    pub(super) fn define(&mut self, inst: Inst, width: Width) -> Option<(Var, Option<Var>)> {
        let var = match self.func.dfg.insts[inst] {
            InstructionData::UnaryImm { imm, .. } => self.constant(width, imm.bits() as u64),
            InstructionData::Unary { opcode, arg } => {
                return self.one_operand(opcode, self.var(arg)?, width);
            }
            InstructionData::Binary {
                opcode,
                args: [a, b],
            } => {
                return self.two_operands(opcode, self.var(a)?, self.var(b)?, width);
            }
            InstructionData::Ternary {
                opcode,
                args: [a, b, c],
            } => {
                return self.three_operands(
                    opcode,
                    [self.var(a)?, self.var(b)?, self.var(c)?],
                    width,
                );
            }
            InstructionData::IntAddTrap { args: [a, b], .. } => {
                self.binary(BinaryOp::ADD, self.var(a)?, self.var(b)?)
            }
            InstructionData::IntCompare {
                cond, args: [a, b], ..
            } => self.compare(cond, self.var(a)?, self.var(b)?),
            InstructionData::LoadNoOffset {
                opcode: Opcode::Bitcast,
                arg,
                ..
            } => self.var(arg)?,
            InstructionData::Load { .. } => self.load(inst, width)?,
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => self.numbered(Def::StackAddress(stack_slot, offset.into()), width),
            _ => return None,
        };
        Some((var, None))
    }

    fn one_operand(&mut self, opcode: Opcode, a: Var, width: Width) -> Option<(Var, Option<Var>)> {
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
        a: Var,
        b: Var,
        width: Width,
    ) -> Option<(Var, Option<Var>)> {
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
        [a, b, c]: [Var; 3],
        width: Width,
    ) -> Option<(Var, Option<Var>)> {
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

    pub(super) fn unary(&mut self, op: UnaryOp, a: Var, width: Width) -> Var {
        self.numbered(Def::Unary(op, a), width)
    }

    fn binary(&mut self, op: BinaryOp, mut a: Var, mut b: Var) -> Var {
        if op.commutes() && self.rank(a) > self.rank(b) {
            (a, b) = (b, a);
        }
        let (mut def, width) = (Def::Binary(op, a, b), self.essa.vars[a].width);
        if let Some((op, dividend, divisor)) = self.essa.vars.hidden_division(def, width) {
            def = Def::Binary(op, dividend, self.constant(width, divisor));
        }
        // The mid-end repeats these in each block that uses them. Sums need no lifting, as the
        // relations see through them.
        let is_mask = matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
            && self.essa.vars.constant(b).is_some();
        if is_mask
            && self.options.purpose == Purpose::Analysis
            && self.essa.vars[a].scope.start < self.block_start
        {
            return self.essa.vars.lifted(def, width, a, self.scope.start);
        }
        self.numbered(def, width)
    }

    fn compare(&mut self, cc: IntCC, a: Var, b: Var) -> Var {
        let is_backwards = self.essa.vars.constant(a).is_some();
        let def = if is_backwards {
            Def::Compare(cc.swap_args(), b, a)
        } else {
            Def::Compare(cc, a, b)
        };
        self.numbered(def, Width::I8)
    }

    /// The order of the operands of a commutative operation.
    fn rank(&self, var: Var) -> (bool, Var) {
        (self.essa.vars.constant(var).is_some(), var)
    }
}
