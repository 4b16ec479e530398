//! Operands, constants and variables.

use super::claims::{Claim, Relation};
use super::{Builder, TYPES};
use crate::case::Interval;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Type, Value};
use cranelift_codegen::ir::{StackSlot, StackSlotData, StackSlotKind};
use cranelift_frontend::{FunctionBuilder, Variable};

/// Something to read. A variable or a cell may have changed since a claim was made of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Constant(Type, i128),
    Value(Type, Value),
    Variable(Type, Variable),
    /// A variable that is kept on the stack.
    Slot(Type, StackSlot),
    /// An index into the cells of the memory.
    Cell(Type, usize),
}

impl Term {
    pub fn ty(self) -> Type {
        let (Self::Constant(ty, _)
        | Self::Value(ty, _)
        | Self::Variable(ty, _)
        | Self::Slot(ty, _)
        | Self::Cell(ty, _)) = self;
        ty
    }

    pub fn is_variable(self) -> bool {
        matches!(self, Self::Variable(..) | Self::Slot(..))
    }
}

pub fn constant(code: &mut FunctionBuilder<'_>, ty: Type, number: i128) -> Value {
    code.ins()
        .iconst(ty, Interval::full(ty, false).wrap(number) as i64)
}

pub fn convert(code: &mut FunctionBuilder<'_>, value: Value, to: Type, signed: bool) -> Value {
    match code.func.dfg.value_type(value) {
        from if from == to => value,
        from if from.bits() > to.bits() => code.ins().ireduce(to, value),
        _ if signed => code.ins().sextend(to, value),
        _ => code.ins().uextend(to, value),
    }
}

/// The member of `interval` that is nearest to `value`.
pub fn clamp(code: &mut FunctionBuilder<'_>, value: Value, interval: Interval) -> Value {
    if interval.is_full() {
        return value;
    }
    let [min, max] = [interval.min, interval.max].map(|end| constant(code, interval.ty, end));
    if interval.signed {
        let raised = code.ins().smax(value, min);
        code.ins().smin(raised, max)
    } else {
        let raised = code.ins().umax(value, min);
        code.ins().umin(raised, max)
    }
}

impl Builder<'_, '_> {
    pub fn constant(&mut self, ty: Type, number: i128) -> Value {
        constant(&mut self.code, ty, number)
    }

    pub fn convert(&mut self, value: Value, to: Type, signed: bool) -> Value {
        convert(&mut self.code, value, to, signed)
    }

    pub fn read(&mut self, term: Term) -> Value {
        match term {
            Term::Constant(ty, number) => {
                self.constants.push(number);
                self.constant(ty, number)
            }
            Term::Value(_, value) => value,
            Term::Variable(_, variable) => self.code.use_var(variable),
            Term::Slot(ty, slot) => {
                let address = self.code.ins().stack_addr(I64, slot, 0);
                self.code
                    .ins()
                    .load(ty, MemFlagsData::trusted(), address, 0)
            }
            Term::Cell(_, index) => self.load_cell(index),
        }
    }

    /// Offers `value` to the code that it dominates.
    pub fn keep(&mut self, value: Value) -> Term {
        let term = Term::Value(self.code.func.dfg.value_type(value), value);
        self.terms.push(term);
        term
    }

    pub fn variable(&mut self, start: Term) -> Term {
        let ty = start.ty();
        let variable = match self.tape.one_in(8) {
            true => self.slot(ty),
            false => Term::Variable(ty, self.code.declare_var(ty)),
        };
        self.set(variable, start);
        self.terms.push(variable);
        variable
    }

    /// A new slot, which holds anything until it is set.
    pub fn slot(&mut self, ty: Type) -> Term {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        Term::Slot(ty, self.code.create_sized_stack_slot(slot))
    }

    pub fn set(&mut self, target: Term, to: Term) {
        let value = self.read(to);
        match target {
            Term::Variable(_, variable) => self.code.def_var(variable, value),
            Term::Slot(_, slot) => {
                let mut address = self.code.ins().stack_addr(I64, slot, 0);
                // The same address, by a way that does not name the slot.
                if self.tape.one_in(16) {
                    address = self
                        .code
                        .ins()
                        .select_spectre_guard(value, address, address);
                }
                self.code
                    .ins()
                    .store(MemFlagsData::trusted(), value, address, 0);
            }
            _ => unreachable!("only a variable is assigned to"),
        }
    }

    /// Mostly `usual`.
    pub fn signedness(&mut self, usual: bool) -> bool {
        usual != self.tape.one_in(10)
    }

    pub fn number(&mut self, ty: Type) -> i128 {
        let nudge = self.tape.pick(&[0, 0, -1, -1, 1, -2, 2, -4]);
        match self.tape.below(12) {
            0..4 => self.tape.below(17) as i128,
            4 => self.tape.byte().into(),
            5 => nudge,
            6 | 7 => (1 << self.tape.below(ty.bits() as usize)) + nudge,
            8 => (1 << (ty.bits() - 1)) + nudge,
            9 => (1 << (self.tape.pick(&TYPES).bits() - self.tape.pick(&[0, 1]))) + nudge,
            _ => self.tape.recent(&self.constants).unwrap_or(0) + nudge,
        }
    }

    pub fn small(&mut self) -> i128 {
        self.tape.pick(&[1, 1, 1, 1, 2, 2, 3, 4, 4, 7, 8, 16])
    }

    pub fn interval(&mut self, ty: Type) -> Interval {
        let signed = self.signedness(self.signed);
        let top = Interval::full(ty, signed).max;
        let ends = match self.tape.below(5) {
            0 => [0, top >> self.tape.pick(&[1, 2, 4])],
            1 => [1, top],
            2 => [self.small(), top >> self.tape.below(3)],
            _ => [self.number(ty), self.number(ty)],
        };
        Interval::between(ty, signed, ends)
    }

    /// A term that is not a constant, mostly of the function's own type.
    pub fn any_term(&mut self) -> Term {
        match self.tape.one_in(4) {
            true => self.tape.recent(&self.terms).expect("there are parameters"),
            false => self.term(self.ty),
        }
    }

    /// A term that is not a constant.
    pub fn term(&mut self, ty: Type) -> Term {
        let fitting = Vec::from_iter(self.terms.iter().copied().filter(|term| term.ty() == ty));
        if !fitting.is_empty() && !self.tape.one_in(12) {
            return match self.tape.one_in(2) {
                true => self.tape.pick(&fitting),
                false => self.tape.recent(&fitting).expect("there is one"),
            };
        }
        let other = self.tape.recent(&self.terms).expect("there are parameters");
        let signed = self.signedness(self.signed);
        self.cast(other, ty, signed)
    }

    pub fn operand(&mut self, ty: Type) -> Term {
        match self.tape.one_in(3) {
            true => Term::Constant(ty, self.number(ty)),
            false => self.term(ty),
        }
    }

    /// An operand other than `term`, since Cranelift decides a comparison of a value with itself.
    pub fn partner(&mut self, term: Term) -> Term {
        let mut tries = (0..2).map(|_| self.operand(term.ty()));
        let found = tries.find(|&other| other != term);
        found.unwrap_or_else(|| Term::Constant(term.ty(), self.number(term.ty())))
    }

    pub fn cast(&mut self, term: Term, to: Type, signed: bool) -> Term {
        match term {
            _ if term.ty() == to => term,
            Term::Constant(ty, n) => Term::Constant(to, Interval::full(ty, signed).wrap(n)),
            _ => {
                let value = self.read(term);
                let value = self.convert(value, to, signed);
                self.keep(value)
            }
        }
    }

    pub fn binary(&mut self, opcode: Opcode, left: Term, right: Term) -> Term {
        let (a, b) = (self.read(left), self.read(right));
        let (inst, dfg) = self.code.ins().Binary(opcode, left.ty(), a, b);
        let result = dfg.first_result(inst);
        self.keep(result)
    }

    pub fn with_constant(&mut self, opcode: Opcode, left: Term, right: i128) -> Term {
        self.binary(opcode, left, Term::Constant(left.ty(), right))
    }

    pub fn plus(&mut self, term: Term, offset: i128) -> Term {
        match term {
            _ if offset == 0 => term,
            Term::Constant(ty, number) => Term::Constant(ty, number + offset),
            _ if offset < 0 && self.tape.one_in(2) => {
                self.with_constant(Opcode::Isub, term, -offset)
            }
            _ => self.with_constant(Opcode::Iadd, term, offset),
        }
    }

    /// Makes a variable, or changes one under the claims that were made of it.
    pub fn assign(&mut self) {
        let variables = self.terms.iter().filter(|term| term.is_variable());
        let found = self.tape.recent(&Vec::from_iter(variables.copied()));
        let Some(variable) = found.filter(|_| !self.tape.one_in(4)) else {
            let start = self.operand(self.ty);
            let variable = self.variable(start);
            return (self.claims).push(Claim::new(start, Relation::AtMost, variable, self.signed));
        };
        let value = match self.tape.below(3) {
            0 => self.operand(variable.ty()),
            _ => {
                let step = self.small() * self.tape.pick(&[1, 1, -1]);
                self.plus(variable, step)
            }
        };
        self.set(variable, value);
    }
}
