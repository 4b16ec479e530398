//! Fuses the three tests that an object's end fits in 32 bits into one test of a 64-bit sum.
//!
//! ```text
//! bytes = zext(length) * 4
//! trapnz (bytes >> 32), user2
//! size = uadd_overflow_trap (length * 4), header, user2      =>
//! end = uadd_overflow_trap object, size, user2                     trapnz (bytes + header + object) >> 32, user2
//! ```
//!
//! The parts are not negative and their sum does not wrap, so it reaches 2^32 exactly if one of the three tests
//! fails. They have one code and one location, with no effect and no load between them, so no run can tell
//! which has fired. Nothing is assumed, and every value stays what it was, in speculation too.
//! Cost: at most `MAX_DISTANCE` steps for each.

use crate::clif::effects::has_effect;
use crate::clif::values::{definition, iconst, unextended};
use crate::rewrite::before;
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, Opcode, TrapCode, Value, types,
};

/// How many instructions may lie between two of the tests.
const MAX_DISTANCE: usize = 16;

/// The three tests.
pub(crate) struct SizeTests {
    pub of_bytes: Inst,
    pub of_size: Inst,
    pub of_end: Inst,
    code: TrapCode,
    bytes: Value,
    header: Value,
    object: Value,
}

impl SizeTests {
    /// `of_end` may be any instruction, also one that has been removed.
    pub fn decode(func: &Function, of_end: Inst) -> Option<Self> {
        let InstructionData::IntAddTrap {
            opcode: Opcode::UaddOverflowTrap,
            args,
            code,
        } = func.dfg.insts[of_end]
        else {
            return None;
        };
        func.layout.inst_block(of_end)?;
        let of_size = previous_trap(func, of_end)?;
        let of_bytes = previous_trap(func, of_size)?;
        let (
            InstructionData::IntAddTrap {
                opcode: Opcode::UaddOverflowTrap,
                args: parts,
                ..
            },
            InstructionData::CondTrap {
                opcode: Opcode::Trapnz,
                arg: high,
                ..
            },
        ) = (func.dfg.insts[of_size], func.dfg.insts[of_bytes])
        else {
            return None;
        };
        let bytes = match definition(func, high)?.1 {
            InstructionData::Binary {
                opcode: Opcode::Ushr,
                args: [bytes, amount],
            } if iconst(func, amount) == Some(32) => bytes,
            _ => return None,
        };
        let (wide, factor) = product(func, bytes);
        let length = unextended(func, wide)?;
        let is_low_half = |value| match definition(func, value) {
            Some((
                _,
                InstructionData::Unary {
                    opcode: Opcode::Ireduce,
                    arg,
                },
            )) => arg == bytes && func.dfg.value_type(value) == types::I32,
            _ => product(func, value) == (length, factor),
        };
        let size = func.dfg.first_result(of_size);
        Some(Self {
            of_bytes,
            of_size,
            of_end,
            code,
            bytes,
            header: other(parts, is_low_half)?,
            object: other(args, |value| value == size)?,
        })
    }

    /// Inserts, before the last test, a value that is not zero exactly if one of the three fails.
    fn fused_condition(&self, func: &mut Function) -> Value {
        let mut cursor = before(func, self.of_end);
        let mut sum = self.bytes;
        for part in [self.object, self.header] {
            let wide = match iconst(cursor.func, part) {
                Some(number) => cursor.ins().iconst(types::I64, i64::from(number as u32)),
                None => cursor.ins().uextend(types::I64, part),
            };
            sum = cursor.ins().iadd(sum, wide);
        }
        let amount = cursor.ins().iconst(types::I64, 32);
        cursor.ins().ushr(sum, amount)
    }

    /// Gives the fused condition, which [`SizeTests::of_bytes`] then tests.
    pub fn fuse(&self, func: &mut Function) -> Value {
        let fails = self.fused_condition(func);
        func.layout.remove_inst(self.of_bytes);
        func.layout.insert_inst(self.of_bytes, self.of_end);
        func.replace(self.of_bytes).trapnz(fails, self.code);
        for inst in [self.of_size, self.of_end] {
            let [a, b] = [0, 1].map(|index| func.dfg.inst_args(inst)[index]);
            func.replace(inst).iadd(a, b);
        }
        fails
    }
}

/// The last instruction before `inst` that loads or has an effect, if it traps with the same code and location.
fn previous_trap(func: &Function, inst: Inst) -> Option<Inst> {
    let earlier =
        std::iter::successors(func.layout.prev_inst(inst), |&it| func.layout.prev_inst(it));
    let found = earlier.take(MAX_DISTANCE).find(|&it| {
        let data = &func.dfg.insts[it];
        has_effect(func, data) || data.opcode().can_load()
    });
    let identity = |it: Inst| (func.dfg.insts[it].trap_code(), func.srcloc(it));
    found.filter(|&it| identity(it) == identity(inst))
}

/// The value as another times a factor below 2^31, which may be 1.
fn product(func: &Function, value: Value) -> (Value, u64) {
    let scaled = match definition(func, value) {
        Some((
            _,
            InstructionData::Binary {
                opcode,
                args: [a, b],
            },
        )) => match (opcode, iconst(func, a), iconst(func, b)) {
            (Opcode::Ishl, _, Some(amount @ ..31)) => Some((a, 1 << amount)),
            (Opcode::Imul, _, Some(factor)) => Some((a, factor)),
            (Opcode::Imul, Some(factor), _) => Some((b, factor)),
            _ => None,
        },
        _ => None,
    };
    scaled
        .filter(|&(_, factor)| factor < 1 << 31)
        .unwrap_or((value, 1))
}

/// The operand beside the one that `is_known` picks.
fn other([a, b]: [Value; 2], is_known: impl Fn(Value) -> bool) -> Option<Value> {
    if is_known(a) {
        Some(b)
    } else {
        Some(a).filter(|_| is_known(b))
    }
}
