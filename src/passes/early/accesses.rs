//! Loads, stores and the other instructions with effects.

use super::Walk;
use super::numbering::Key;
use super::values::{Affine, Taint, ValueInfo};
use crate::analysis::certificate::EarlyStep;
use crate::api::hints::Change;
use crate::clif::flags::pin;
use crate::clif::opcodes::narrow_load;
use crate::clif::values::{base_and_offset, definition, floats};
use crate::domain::{Sign, Width};
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value, types};

/// Larger offsets take an instruction of their own on some targets, for each access.
const MAX_FOLDED_OFFSET: i64 = 1 << 30;

impl Walk<'_> {
    pub(super) fn load(&mut self, inst: Inst) {
        let InstructionData::Load {
            opcode,
            arg,
            flags,
            offset,
        } = self.func.dfg.insts[inst]
        else {
            return self.effect(inst);
        };
        let (result, memory) = (
            self.func.dfg.first_result(inst),
            self.func.dfg.mem_flags[flags],
        );
        let ty = self.func.dfg.value_type(result);
        let (written, mut taint) = self.operand(arg);
        let (address, total) = self.folded(written, offset.into());
        // A constant that is computed may be what holds the load in place.
        if memory.can_move()
            && address != written
            && base_and_offset(self.func, written, 0).0 != address
        {
            taint = taint | Taint::REPLACED;
        }
        // A hint on a region names the offset as it is written.
        let is_named = self.options.hints.is_bound(inst);
        let (arg, offset) = if is_named {
            (written, offset)
        } else {
            (address, total.into())
        };
        self.func.dfg.insts[inst] = InstructionData::Load {
            opcode,
            arg,
            flags,
            offset,
        };
        if let Some((earlier, merging)) = self.earlier_access(inst, (opcode, memory), result)
            && self.editor.may_rewrite()
        {
            self.record(EarlyStep::Merged {
                load: inst,
                earlier,
            });
            let taint = taint | merging | self.state.values[earlier].taint;
            return self.replace(inst, result, earlier, taint);
        }

        self.state.values[arg].uses += 1;
        let mut info = ValueInfo::of(result, Affine::opaque(result), taint);
        let narrow = narrow_load(opcode);
        if let Some(width) = Width::of(ty).filter(|_| !matches!(narrow, Some((Sign::Signed, _)))) {
            let width = narrow.map_or(width, |(_, width)| width);
            info.affine.max = width.mask();
            self.add_hints(inst, &mut info, width, (address, total));
        }
        if !floats(self.func, inst) {
            info.taint = info.taint | Taint::HELD;
        } else if taint.has(Taint::REPLACED | Taint::MERGED) {
            pin(self.func, inst);
        } else if taint.has(Taint::HELD) {
            self.done.held_loads.push(inst);
        }
        self.state.values[result] = info;
        if memory.notrap() {
            self.state.removable.push((inst, result));
        }
    }

    fn add_hints(
        &mut self,
        load: Inst,
        info: &mut ValueInfo,
        width: Width,
        (address, offset): (Value, i32),
    ) {
        let (hints, result) = (self.options.hints, info.number);
        let Some(facts) = hints.of_load(self.func, load, width, self.options.endianness) else {
            return;
        };
        let Some(range) = facts.bounds.range(width) else {
            return;
        };
        let bounds = range.interval(Sign::Unsigned);
        info.affine = Affine::within(result, bounds.low as u64, bounds.high as u64);
        if !facts.is_fixed {
            info.taint = info.taint | Taint::CONDITIONAL;
        }
        if facts.change != Change::Any {
            // Loads that different hints name are different places, even at one address.
            let parts = [
                self.number(address),
                offset.cast_unsigned(),
                facts.id.as_u32(),
            ];
            let key = Key(Opcode::Nop, width.ty(), parts);
            let first = self.state.table.earlier(key, result, self.block, |_| true);
            info.place = first.unwrap_or(result).into();
            self.state.hinted_loads += 1;
            info.loaded = self.state.hinted_loads;
        }
    }

    pub(super) fn store(&mut self, inst: Inst) {
        let InstructionData::Store {
            opcode,
            args: [value, address],
            flags,
            offset,
        } = self.func.dfg.insts[inst]
        else {
            return self.effect(inst);
        };
        let ((value, _), (address, _)) = (self.operand(value), self.operand(address));
        let (address, offset) = self.folded(address, offset.into());
        let args = [value, address];
        self.func.dfg.insts[inst] = InstructionData::Store {
            opcode,
            args,
            flags,
            offset: offset.into(),
        };
        self.state.values[value].uses += 1;
        self.state.values[address].uses += 1;
        self.write(inst);
    }

    /// Any other instruction with an effect.
    pub(super) fn effect(&mut self, inst: Inst) {
        if self.func.dfg.insts[inst].opcode() == Opcode::UaddOverflowTrap {
            return self.overflow_trap(inst);
        }
        self.keep(inst);
        self.write(inst);
    }

    /// Moves a constant from a 64-bit address into the offset. A 32-bit sum wraps, but an access may not.
    #[inline(always)]
    fn folded(&self, address: Value, offset: i32) -> (Value, i32) {
        if let Some((
            _,
            InstructionData::Binary {
                opcode: Opcode::Iadd,
                args: [base, added],
            },
        )) = definition(self.func, address)
            && let added = &self.state.values[added]
            && let Some(number) = added.affine.constant()
            && !added.taint.has(Taint::CONDITIONAL)
            && let Some(total) = number.cast_signed().checked_add(offset.into())
            && (0..MAX_FOLDED_OFFSET).contains(&total)
            && self.func.dfg.value_type(address) == types::I64
        {
            return (base, total as i32);
        }
        (address, offset)
    }
}
