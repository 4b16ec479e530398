//! Reads a guarded access: its test, index, limit, base and offset.
//!
//! Cranelift's mid-end regroups sums, so the address and the index are compared as lists of terms.

use crate::clif::opcodes::bytes_accessed;
use crate::clif::values::{definition, iconst, unextended};
use crate::clif::version::is_volatile;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    Block, Function, Inst, InstructionData, Opcode, TrapCode, Value, types,
};
use smallvec::{SmallVec, smallvec};

/// A sum is taken apart at no more additions than this.
const MAX_ADDITIONS: usize = 12;
/// Two offsets below this add up to one that an access can hold.
pub(super) const MAX_OFFSET: u64 = 1 << 30;

/// The condition of a guard.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub condition: Value,
    /// The truth of `condition` for which the guard gives null.
    pub fails_if: bool,
}

/// The greatest index that passes a test.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Constant(u64),
    /// `length - margin`, if that does not wrap.
    Length {
        length: Value,
        margin: u64,
    },
}

/// `load guard(test, 0, base + index + added) + written`, or such a store.
#[derive(Clone)]
pub(super) struct Access {
    pub inst: Inst,
    pub block: Block,
    pub code: TrapCode,
    pub size: u64,
    pub guard: Inst,
    pub test: Test,
    pub index: Value,
    /// What the index is compared with. It is one more than the limit if an equal index fails.
    pub bound: Value,
    pub fails_at_bound: bool,
    pub limit: Limit,
    pub base: Value,
    pub added: u64,
    pub written: u64,
    /// The index is `root + shift`, wrapping at the root's width.
    pub root: Root,
    pub shift: u64,
}

/// What indices that differ by a constant have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Root {
    terms: SmallVec<[Value; 4]>,
    /// Whether the sum is cut to 32 bits.
    pub is_narrow: bool,
}

impl Access {
    /// `inst` is a load or a store whose address is the result of a guard.
    pub fn decode(func: &Function, block: Block, inst: Inst) -> Option<Self> {
        let data = func.dfg.insts[inst];
        let flags = func.dfg.mem_flags[data.memflags()?];
        // An audit would read a volatile address once more.
        let code = flags
            .trap_code()
            .filter(|_| !flags.can_move() && !is_volatile(func, &data))?;
        let (guard, _) = definition(func, *func.dfg.inst_args(inst).last()?)?;
        let &[condition, then, otherwise] = func.dfg.inst_args(guard) else {
            return None;
        };
        let fails_if = iconst(func, then) == Some(0);
        let (null, address) = if fails_if {
            (then, otherwise)
        } else {
            (otherwise, then)
        };
        if iconst(func, null) != Some(0) || func.dfg.value_type(address) != types::I64 {
            return None;
        }
        let test = Test {
            condition,
            fails_if,
        };
        let (index, bound, fails_at_bound) = comparison(func, test)?;
        let sum = Sum::of(func, index);
        let (base, added) = Sum::of(func, address).less(&sum)?;
        let written = u64::try_from(data.load_store_offset()?).ok()?;
        let size = bytes_accessed(data.opcode(), func.dfg.ctrl_typevar(inst)).into();
        if size == 0 || sum.terms.is_empty() || added.checked_add(written)? >= MAX_OFFSET {
            return None;
        }
        let (root, shift) = sum.into_root(func);
        Some(Self {
            inst,
            block,
            code,
            size,
            guard,
            test,
            index,
            bound,
            fails_at_bound,
            limit: limit(func, bound, fails_at_bound)?,
            base,
            added,
            written,
            root,
            shift,
        })
    }

    /// From `base + index` to the first byte.
    pub fn offset(&self) -> u64 {
        self.added + self.written
    }

    /// From `base + index` to just past the last byte.
    pub fn end(&self) -> u64 {
        self.offset() + self.size
    }
}

/// The index, what it must not exceed, and whether it must not equal that either.
fn comparison(func: &Function, test: Test) -> Option<(Value, Value, bool)> {
    let InstructionData::IntCompare {
        cond, args: [a, b], ..
    } = definition(func, test.condition)?.1
    else {
        return None;
    };
    if func.dfg.value_type(a) != types::I64 {
        return None;
    }
    let fails = if test.fails_if {
        cond
    } else {
        cond.complement()
    };
    match fails {
        IntCC::UnsignedGreaterThan => Some((a, b, false)),
        IntCC::UnsignedGreaterThanOrEqual => Some((a, b, true)),
        IntCC::UnsignedLessThan => Some((b, a, false)),
        IntCC::UnsignedLessThanOrEqual => Some((b, a, true)),
        _ => None,
    }
}

fn limit(func: &Function, bound: Value, fails_at_bound: bool) -> Option<Limit> {
    let (sum, less) = (Sum::of(func, bound), u64::from(fails_at_bound));
    match sum.terms[..] {
        [] => sum.constant.checked_sub(less).map(Limit::Constant),
        [length] => Some(Limit::Length {
            length,
            margin: sum.constant.wrapping_neg().checked_add(less)?,
        }),
        _ => None,
    }
}

/// A value as the wrapping sum of some terms, in order, and a constant.
struct Sum {
    terms: SmallVec<[Value; 4]>,
    constant: u64,
}

impl Sum {
    fn of(func: &Function, value: Value) -> Self {
        let (mut terms, mut constant) = (SmallVec::<[Value; 4]>::new(), 0u64);
        let (mut pending, mut additions): (SmallVec<[Value; 8]>, _) = (smallvec![value], 0);
        while let Some(value) = pending.pop() {
            match definition(func, value).map(|(_, data)| data) {
                Some(InstructionData::UnaryImm { imm, .. }) => {
                    constant = constant.wrapping_add_signed(imm.bits());
                }
                Some(InstructionData::Binary {
                    opcode: Opcode::Iadd,
                    args,
                }) if additions < MAX_ADDITIONS => {
                    additions += 1;
                    pending.extend(args);
                }
                Some(InstructionData::Binary {
                    opcode: Opcode::Isub,
                    args: [a, b],
                }) if additions < MAX_ADDITIONS
                    && let Some(taken) = iconst(func, b) =>
                {
                    additions += 1;
                    constant = constant.wrapping_sub(taken);
                    pending.push(a);
                }
                _ => terms.push(value),
            }
        }
        terms.sort_unstable();
        Self { terms, constant }
    }

    /// The one term and the constant by which `self` exceeds `part`.
    fn less(mut self, part: &Self) -> Option<(Value, u64)> {
        for term in &part.terms {
            self.terms.remove(self.terms.binary_search(term).ok()?);
        }
        match self.terms[..] {
            [term] => Some((term, self.constant.wrapping_sub(part.constant))),
            _ => None,
        }
    }

    fn into_root(self, func: &Function) -> (Root, u64) {
        let narrow = match self.terms[..] {
            [term] if self.constant == 0 => low_half(func, term),
            _ => None,
        };
        let Self { terms, constant } = narrow.map_or(self, |value| Self::of(func, value));
        let is_narrow = narrow.is_some();
        (Root { terms, is_narrow }, constant)
    }
}

/// The value whose low 32 bits `value` is.
fn low_half(func: &Function, value: Value) -> Option<Value> {
    match definition(func, value)?.1 {
        InstructionData::Binary {
            opcode: Opcode::Band,
            args: [arg, mask],
        } if iconst(func, mask) == Some(u32::MAX.into()) => Some(arg),
        _ => unextended(func, value),
    }
}
