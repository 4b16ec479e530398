//! Value numbering: an operation with no effect that repeats a dominating one gets that one's result.

use super::Walk;
use super::values::{Affine, Taint, ValueInfo};
use crate::domain::Width;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, StackSlot, Type, Value, types};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// An operation, the type of its result, and the numbers of its operands or its immediates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(pub Opcode, pub Type, pub [u32; 3]);

/// The newest value of each key, and its block. An older one is in a block that the walk has left.
#[derive(Default)]
pub(super) struct Table(FxHashMap<Key, (Value, Block)>);

impl Table {
    pub fn reset(&mut self, insts: usize) {
        crate::reset_map(&mut self.0);
        self.0.reserve(insts / 2);
    }

    /// The value of `key`, if its block passes the test. Otherwise `value` becomes that.
    #[inline(always)]
    pub fn earlier(
        &mut self,
        key: Key,
        value: Value,
        block: Block,
        holds: impl Fn(Block) -> bool,
    ) -> Option<Value> {
        match self.0.entry(key) {
            Entry::Occupied(known) if holds(known.get().1) => Some(known.get().0),
            entry => {
                entry.insert_entry((value, block));
                None
            }
        }
    }
}

impl Walk<'_> {
    /// The dominating value with this key. If there is none, `result` becomes it.
    #[inline(always)]
    pub(super) fn earlier(&mut self, key: Key, result: Value) -> Option<Value> {
        let is_open = &self.state.facts.is_open;
        (self.state.table).earlier(key, result, self.block, |block| is_open[block])
    }

    #[inline(always)]
    pub(super) fn number(&self, value: Value) -> u32 {
        self.state.values[value].number.as_u32()
    }

    #[inline(always)]
    fn result(&self, inst: Inst) -> Option<(Value, Type)> {
        match *self.func.dfg.inst_results(inst) {
            [result] => Some((result, self.func.dfg.value_type(result))),
            _ => None,
        }
    }

    /// Keeps an instruction that has no effect, as `data`, for as long as its result is used.
    #[inline(always)]
    pub(super) fn define(
        &mut self,
        inst: Inst,
        data: InstructionData,
        operands: &[Value],
        info: ValueInfo,
    ) {
        self.func.dfg.insts[inst] = data;
        for &operand in operands {
            self.state.values[operand].uses += 1;
        }
        self.state.values[info.number] = info;
        self.state.removable.push((inst, info.number));
    }

    pub(super) fn constant(&mut self, inst: Inst, bits: u64) {
        let Some((result, ty)) = self.result(inst) else {
            return self.keep(inst);
        };
        let key = Key(Opcode::Iconst, ty, [bits as u32, (bits >> 32) as u32, 0]);
        let earlier = self.earlier(key, result);
        if let Some(earlier) = earlier.filter(|_| self.options.has_egraph) {
            return self.replace(inst, result, earlier, Taint::default());
        }
        // Without the e-graph a shared constant would hold a register, so each stays and only its number is shared.
        let pattern = bits & Width::of(ty).map_or(u64::MAX, Width::mask);
        self.state.values[result] = ValueInfo {
            number: earlier.unwrap_or(result),
            ..ValueInfo::of(
                result,
                Affine::within(result, pattern, pattern),
                Taint::default(),
            )
        };
        self.state.removable.push((inst, result));
    }

    pub(super) fn stack_address(&mut self, inst: Inst, slot: StackSlot, offset: i32) {
        let Some((result, ty)) = self.result(inst) else {
            return self.keep(inst);
        };
        // Like a constant, it is cheaper to make again than to keep.
        let key = Key(
            Opcode::StackAddr,
            ty,
            [slot.as_u32(), offset.cast_unsigned(), 0],
        );
        self.state.values[result] = ValueInfo {
            number: self.earlier(key, result).unwrap_or(result),
            ..ValueInfo::of(result, Affine::opaque(result), Taint::default())
        };
        self.state.removable.push((inst, result));
    }

    pub(super) fn unary(&mut self, inst: Inst, opcode: Opcode, arg: Value) {
        let Some((result, ty)) = self.result(inst) else {
            return self.keep(inst);
        };
        let (arg, taint) = self.operand(arg);
        if let Some(earlier) = self.earlier(Key(opcode, ty, [self.number(arg), 0, 0]), result) {
            return self.replace_repeat(inst, result, earlier, taint);
        }
        let mut affine = Affine::opaque(result);
        if opcode == Opcode::Uextend
            && let Some(narrow) = Width::of(self.func.dfg.value_type(arg))
        {
            affine = self.state.values[arg].affine.at_width(narrow);
        }
        let data = InstructionData::Unary { opcode, arg };
        self.define(inst, data, &[arg], ValueInfo::of(result, affine, taint));
    }

    pub(super) fn binary(&mut self, inst: Inst, opcode: Opcode, [a, b]: [Value; 2]) {
        let Some((result, ty)) = self.result(inst) else {
            return self.keep(inst);
        };
        let ((a, left), (b, right)) = (self.operand(a), self.operand(b));
        let key = Key(opcode, ty, [self.number(a), self.number(b), 0]);
        if let Some(earlier) = self.earlier(key, result) {
            return self.replace_repeat(inst, result, earlier, left | right);
        }
        let [x, y] = [a, b].map(|operand| self.state.values[operand].affine);
        let affine = Width::of(ty).and_then(|width| Affine::binary(opcode, result, x, y, width));
        let info = ValueInfo::of(
            result,
            affine.unwrap_or(Affine::opaque(result)),
            left | right,
        );
        self.define(
            inst,
            InstructionData::Binary {
                opcode,
                args: [a, b],
            },
            &[a, b],
            info,
        );
    }

    pub(super) fn compare(&mut self, inst: Inst, cond: IntCC, [a, b]: [Value; 2]) {
        let Some((result, ty @ types::I8)) = self.result(inst) else {
            return self.keep(inst);
        };
        let (opcode, (a, left), (b, right)) = (Opcode::Icmp, self.operand(a), self.operand(b));
        let key = Key(opcode, ty, [self.number(a), self.number(b), cond as u32]);
        if let Some(earlier) = self.earlier(key, result) {
            return self.replace_repeat(inst, result, earlier, left | right);
        }
        let info = ValueInfo::of(result, Affine::opaque(result), left | right);
        self.define(
            inst,
            InstructionData::IntCompare {
                opcode,
                cond,
                args: [a, b],
            },
            &[a, b],
            info,
        );
    }

    pub(super) fn ternary(&mut self, inst: Inst, opcode: Opcode, args: [Value; 3]) {
        let Some((result, ty)) = self.result(inst) else {
            return self.keep(inst);
        };
        let operands = args.map(|arg| self.operand(arg));
        let args = operands.map(|(real, _)| real);
        let taint = operands[0].1 | operands[1].1 | operands[2].1;
        let is_guard = opcode == Opcode::SelectSpectreGuard;
        if is_guard && let Some(chosen) = self.decide_guard(inst, args) {
            let taint = taint | self.state.values[chosen].taint | Taint::REPLACED;
            return self.replace(inst, result, chosen, taint);
        }
        if let Some(earlier) =
            self.earlier(Key(opcode, ty, args.map(|arg| self.number(arg))), result)
            && (!is_guard || self.may_share_guard(inst, earlier, taint))
        {
            return self.replace_repeat(inst, result, earlier, taint);
        }
        let info = ValueInfo::of(result, Affine::opaque(result), taint);
        self.define(inst, InstructionData::Ternary { opcode, args }, &args, info);
    }

    /// The earlier value may rest on a replacement of its own, which the result then does too.
    #[inline(always)]
    fn replace_repeat(&mut self, inst: Inst, result: Value, earlier: Value, taint: Taint) {
        self.replace(
            inst,
            result,
            earlier,
            taint | self.state.values[earlier].taint,
        );
    }
}
