//! The walk that reads a function: a var for each integer value, and conditions for edges and traps.

use super::copies::Showing;
use super::loads::{Access, Epoch, Repeats};
use super::{Atom, Def, Essa, Literal, LoadOptions, Point, Purpose, Scope, Source, Var};
use crate::AuditFailure;
use crate::edges::{Edge, destinations, ends_in_trap, outgoing};
use crate::facts::domain::Sign::Unsigned;
use crate::facts::domain::{BinaryOp, Sign, UnaryOp, Width};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};
use smallvec::SmallVec;

pub(super) fn read(essa: &mut Essa, func: &Function, options: LoadOptions<'_>) {
    let Some(entry) = func.layout.entry_block() else {
        return;
    };
    let everywhere = Scope {
        start: Point::default(),
        ..essa.flow.scope(entry)
    };
    let mut reader = Reader {
        essa,
        func,
        options,
        everywhere,
        scope: everywhere,
        block_start: everywhere.start,
        epoch: Epoch::default(),
        last_epochs: SecondaryMap::new(),
    };
    for bits in [8, 16, 32, 64] {
        reader.constant(Width::new(bits), 0);
    }
    for index in 0..reader.essa.flow.order().len() {
        reader.block(reader.essa.flow.order()[index]);
    }
    for index in 0..reader.essa.flow.order().len() {
        reader.arguments(reader.essa.flow.order()[index]);
    }
}

struct Reader<'a> {
    essa: &'a mut Essa,
    func: &'a Function,
    options: LoadOptions<'a>,
    everywhere: Scope,
    /// What the instruction or the parameters being read dominate.
    scope: Scope,
    block_start: Point,
    epoch: Epoch,
    last_epochs: SecondaryMap<Block, Epoch>,
}

impl Reader<'_> {
    fn block(&mut self, block: Block) {
        let func = self.func;
        self.scope = self.essa.flow.scope(block);
        self.block_start = self.scope.start;
        if let Some(gate) = self.essa.flow.gate(block) {
            self.edge(
                gate.edge,
                Scope {
                    start: gate.point,
                    ..self.scope
                },
            );
        }
        self.params(block);
        if self.options.repeats == Repeats::All {
            self.enter_epoch(block);
        }
        for inst in func.layout.block_insts(block) {
            self.scope.start = self.essa.flow.before(inst);
            if self.options.repeats == Repeats::All {
                self.note_write(inst);
            }
            self.inst(inst);
        }
        if self.options.repeats == Repeats::All {
            self.last_epochs[block] = self.epoch;
        }
        for (edge, target) in outgoing(func, block) {
            if !self.essa.flow.is_gate(edge, target) {
                let start = self.essa.flow.edge_point(edge, target);
                self.edge(
                    edge,
                    Scope {
                        start,
                        end: start.next(),
                    },
                );
            }
        }
    }

    fn params(&mut self, block: Block) {
        let mut only_args = match self.essa.flow.entries(block) {
            [only] => Some(only.edge.args(self.func)),
            _ => None,
        };
        for &value in self.func.dfg.block_params(block) {
            let arg = only_args.as_mut().and_then(|args| args.next()?.as_value());
            let Some(width) = self.width(value) else {
                continue;
            };
            // It becomes a `Param` once its arguments have vars.
            let var = arg
                .and_then(|arg| self.var(arg))
                .unwrap_or_else(|| self.fresh(Def::Opaque, width));
            self.bind(value, var);
        }
    }

    fn arguments(&mut self, block: Block) {
        let (vars, entries) = (&mut self.essa.vars, self.essa.flow.entries(block));
        let params = self.func.dfg.block_params(block);
        if entries.len() < 2 || params.is_empty() {
            return;
        }
        let mut lists: SmallVec<[_; 4]> = entries
            .iter()
            .map(|entry| entry.edge.args(self.func))
            .collect();
        for &value in params {
            let start = vars.args.len();
            for list in &mut lists {
                let arg = list.next().and_then(|arg| vars.of(arg.as_value()?));
                vars.args.extend(arg);
            }
            // What a `try_call` passes may be anything.
            if let Some(param) = vars
                .of(value)
                .filter(|_| vars.args.len() == start + entries.len())
            {
                vars.redefine(param, Def::Param(block, start as u32));
            }
        }
    }

    /// Records what taking the edge shows.
    fn edge(&mut self, edge: Edge, scope: Scope) -> Option<()> {
        let mut showing = Showing {
            scope,
            inst: edge.branch,
            source: Source::Logic,
        };
        match self.func.dfg.insts[edge.branch] {
            InstructionData::Brif { arg, blocks, .. } => {
                let other = blocks[1 - edge.index as usize].block(&self.func.dfg.value_lists);
                if ends_in_trap(self.func, other) {
                    showing.source = Source::Check;
                }
                let literal = Literal::new(self.var(arg)?, edge.index == 0);
                self.essa.assume(literal, showing);
            }
            InstructionData::BranchTable { arg, .. } => {
                let index = self.var(arg)?;
                let (cc, bound) = match edge.index.checked_sub(1) {
                    Some(entry) => (IntCC::Equal, entry.into()),
                    None => (
                        IntCC::UnsignedGreaterThanOrEqual,
                        destinations(self.func, edge.branch).len() as u64 - 1,
                    ),
                };
                let bound = self.constant(self.essa.vars[index].width, bound);
                self.essa
                    .assume_atom(Atom::Compare(cc, index, bound), showing);
            }
            _ => {}
        }
        Some(())
    }

    fn inst(&mut self, inst: Inst) {
        let results = self.func.dfg.inst_results(inst);
        let width = results.first().and_then(|&first| self.width(first));
        let defined = width.and_then(|width| self.define(inst, width));
        let (first, second) = defined.map_or((None, None), |(first, second)| (Some(first), second));
        for (&value, var) in results
            .iter()
            .zip([first, second].into_iter().chain(std::iter::repeat(None)))
        {
            if let Some(width) = self.width(value) {
                let var = var.unwrap_or_else(|| self.unknown(inst, width));
                self.bind(value, var);
            }
        }
        self.passed(inst, first);
    }

    /// The var of a result that is not followed.
    fn unknown(&mut self, inst: Inst, width: Width) -> Var {
        let opcode = self.func.dfg.insts[inst].opcode();
        let is_flag = matches!(
            opcode,
            Opcode::Icmp | Opcode::Fcmp | Opcode::VanyTrue | Opcode::VallTrue
        );
        self.fresh(if is_flag { Def::Flag } else { Def::Opaque }, width)
    }

    /// Records what getting past an instruction that can trap shows.
    fn passed(&mut self, inst: Inst, result: Option<Var>) -> Option<()> {
        let scope = Scope {
            start: self.scope.start.next(),
            ..self.scope
        };
        let after = Showing {
            scope,
            inst,
            source: Source::Check,
        };
        match self.func.dfg.insts[inst] {
            // What an audit has tested must not change what a later round proves.
            InstructionData::CondTrap { code, .. } if AuditFailure::is_of_fact(code) => {}
            InstructionData::CondTrap { opcode, arg, .. } => {
                self.essa
                    .assume(Literal::new(self.var(arg)?, opcode == Opcode::Trapz), after);
            }
            InstructionData::IntAddTrap { .. } => {
                self.essa.assume_atom(Atom::Fits(Unsigned, result?), after)
            }
            InstructionData::Binary {
                opcode: Opcode::Udiv | Opcode::Sdiv | Opcode::Urem | Opcode::Srem,
                args: [_, divisor],
            } => {
                let divisor = self
                    .var(divisor)
                    .filter(|&var| self.essa.vars.constant(var).is_none())?;
                let nonzero = self.essa.vars.against_zero(Literal::new(divisor, true));
                self.essa.assume_atom(nonzero, after);
            }
            _ => {}
        }
        Some(())
    }

    /// The vars of the first result, which has this width, and of the second.
    fn define(&mut self, inst: Inst, width: Width) -> Option<(Var, Option<Var>)> {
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
        if let Some((sign, op)) = super::opcodes::with_flag(opcode) {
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

    fn load(&mut self, inst: Inst, width: Width) -> Option<Var> {
        let result = self.func.dfg.first_result(inst);
        if let Some(access) = self.access(inst, width) {
            if let Some(earlier) = self.essa.loads.earlier(access, self.scope) {
                self.essa.loads.repeated.push((inst, earlier));
                return self.var(earlier);
            }
            self.essa.loads.remember(access, result, self.scope);
        }
        let narrow: Option<(Sign, Width)> =
            super::opcodes::narrow_load(self.func.dfg.insts[inst].opcode());
        let in_memory = narrow.map_or(width, |(_, width)| width);
        let essa = &mut *self.essa;
        let loaded = essa.loads.var(
            &mut essa.vars,
            self.func,
            inst,
            in_memory,
            self.scope,
            self.options,
        );
        essa.vars.name(loaded, result, self.scope.start);
        Some(narrow.map_or(loaded, |(sign, _)| {
            self.unary(UnaryOp::Extend(sign), loaded, width)
        }))
    }

    /// The key of a load or of a whole store, if a load may repeat it.
    fn access(&self, inst: Inst, width: Width) -> Option<Access> {
        let (opcode, address, offset, flags) = match self.func.dfg.insts[inst] {
            InstructionData::Load {
                opcode,
                arg,
                offset,
                flags,
            } => (opcode, arg, offset, flags),
            InstructionData::Store {
                opcode: Opcode::Store,
                args: [_, address],
                offset,
                flags,
            } => (Opcode::Load, address, offset, flags),
            _ => return None,
        };
        let flags = self.func.dfg.mem_flags[flags];
        let epoch = match self.options.repeats {
            Repeats::OfReadonly | Repeats::All if flags.readonly() => None,
            Repeats::All => Some(self.epoch),
            _ => return None,
        };
        Some(Access {
            address: self.var(address)?,
            offset: offset.into(),
            shape: (opcode, width),
            endianness: flags.endianness(self.options.endianness),
            epoch,
        })
    }

    /// A block stays in the epoch in which all its predecessors end. A loop starts a new one on
    /// each trip, so that one that waits for another thread still sees it.
    fn enter_epoch(&mut self, block: Block) {
        let flow = &self.essa.flow;
        let mut epochs = flow
            .entries(block)
            .iter()
            .map(|entry| self.last_epochs[entry.edge.from]);
        let shared = epochs
            .next()
            .filter(|&first| !flow.is_header(block) && epochs.all(|each| each == first));
        self.epoch = shared.unwrap_or(Epoch(self.scope.start));
    }

    fn note_write(&mut self, inst: Inst) -> Option<()> {
        if !self.essa.loads.may_write(self.func, inst) {
            return None;
        }
        self.epoch = Epoch(self.scope.start);
        let &stored = self.func.dfg.inst_args(inst).first()?;
        let access = self
            .access(inst, self.width(stored)?)
            .filter(|access| access.epoch.is_some())?;
        self.essa.loads.remember(access, stored, self.scope);
        Some(())
    }

    fn unary(&mut self, op: UnaryOp, a: Var, width: Width) -> Var {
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

    fn constant(&mut self, width: Width, pattern: u64) -> Var {
        self.essa
            .vars
            .numbered(Def::Const(pattern & width.mask()), width, self.everywhere)
    }

    fn numbered(&mut self, def: Def, width: Width) -> Var {
        self.essa.vars.numbered(def, width, self.scope)
    }

    fn fresh(&mut self, def: Def, width: Width) -> Var {
        self.essa.vars.fresh(def, width, self.scope)
    }

    fn bind(&mut self, value: Value, var: Var) {
        self.essa.vars.bind(value, var);
        self.essa.vars.name(var, value, self.scope.start);
    }

    fn var(&self, value: Value) -> Option<Var> {
        self.essa.vars.of(value)
    }

    fn width(&self, value: Value) -> Option<Width> {
        Width::of(self.func.dfg.value_type(value))
    }
}
