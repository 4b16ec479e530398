//! What CLIF's operations compute, and when they trap.

use crate::{
    formula::{Formula, Node, NodeId, Primitive::*},
    op::{Comparison, Op},
};

/// How an evaluation ends. A formula holds it as an 8-bit number.
#[derive(Clone, Copy)]
pub(crate) enum Trap {
    None,
    DivisionByZero,
    Overflow,
}

impl Trap {
    pub fn node(self, f: &mut Formula) -> NodeId {
        f.literal(self as u64, 8)
    }
}

/// The result of `op`, which is `bits` wide, where it does not trap.
pub(crate) fn result(f: &mut Formula, op: Op, bits: u32, operands: &[NodeId]) -> NodeId {
    let x = operands[0];
    let y = operands.get(1).copied().unwrap_or(x);
    match op {
        Op::Iadd => f.apply(Add, x, y),
        Op::Isub => f.apply(Sub, x, y),
        Op::Imul => f.apply(Mul, x, y),
        Op::Umulhi => f.apply(UMulHigh, x, y),
        Op::Smulhi => f.apply(SMulHigh, x, y),
        Op::Udiv => f.apply(UDiv, x, y),
        Op::Sdiv => f.apply(SDiv, x, y),
        Op::Urem => f.apply(URem, x, y),
        Op::Srem => f.apply(SRem, x, y),
        Op::Band => f.apply(And, x, y),
        Op::Bor => f.apply(Or, x, y),
        Op::Bxor => f.apply(Xor, x, y),
        Op::Umin => first_if(f, Comparison::UnsignedLessThan, x, y),
        Op::Umax => first_if(f, Comparison::UnsignedGreaterThan, x, y),
        Op::Smin => first_if(f, Comparison::SignedLessThan, x, y),
        Op::Smax => first_if(f, Comparison::SignedGreaterThan, x, y),
        Op::Ineg => f.negate(x),
        Op::Bnot => f.not(x),
        Op::Iabs => {
            let (is_negative, negated) = (f.apply_literal(SLt, x, 0), f.negate(x));
            f.choose(is_negative, negated, x)
        }
        Op::Clz => zeros_before_first_one(f, x, (0..bits).rev()),
        Op::Ctz => zeros_before_first_one(f, x, 0..bits),
        Op::Cls => {
            let signs = f.apply_literal(AShr, x, u64::from(bits - 1));
            let differing = f.apply(Xor, x, signs);
            zeros_before_first_one(f, differing, (0..bits - 1).rev())
        }
        Op::Popcnt => sum_of_fields(f, x, 1, |_| 0),
        Op::Bitrev => sum_of_fields(f, x, 1, |from| bits - 1 - from),
        Op::Bswap => sum_of_fields(f, x, 8, |from| bits - 8 - from),
        Op::Bitselect => {
            let others = f.not(x);
            let (ones, zeros) = (f.apply(And, x, y), f.apply(And, others, operands[2]));
            f.apply(Or, ones, zeros)
        }
        Op::Ishl | Op::Ushr | Op::Sshr | Op::Rotl | Op::Rotr => shift(f, op, x, y),
        Op::Select => {
            let is_zero = f.apply_literal(Eq, x, 0);
            f.choose(is_zero, operands[2], y)
        }
        Op::Uextend | Op::Ireduce => f.add(Node::ZeroExtend(x), bits),
        Op::Sextend => f.add(Node::SignExtend(x), bits),
        Op::Bmask => {
            let (is_zero, none, all) = (
                f.apply_literal(Eq, x, 0),
                f.literal(0, bits),
                f.literal(u64::MAX, bits),
            );
            f.choose(is_zero, none, all)
        }
        Op::Icmp(comparison) => {
            let (holds, one, zero) = (
                f.compare(comparison, x, y),
                f.literal(1, bits),
                f.literal(0, bits),
            );
            f.choose(holds, one, zero)
        }
    }
}

/// The [`Trap`] of a division. `srem` of the least number by -1 gives 0 and does not trap.
pub(crate) fn trap(f: &mut Formula, op: Op, x: NodeId, y: NodeId) -> NodeId {
    let mut otherwise = Trap::None.node(f);
    if op == Op::Sdiv {
        let least = 1 << (f.bits(x) - 1);
        let both = [
            f.apply_literal(Eq, x, least),
            f.apply_literal(Eq, y, u64::MAX),
        ];
        let (overflows, overflow) = (f.all(&both), Trap::Overflow.node(f));
        otherwise = f.choose(overflows, overflow, otherwise);
    }
    let (is_zero, by_zero) = (f.apply_literal(Eq, y, 0), Trap::DivisionByZero.node(f));
    f.choose(is_zero, by_zero, otherwise)
}

fn first_if(f: &mut Formula, comparison: Comparison, x: NodeId, y: NodeId) -> NodeId {
    let holds = f.compare(comparison, x, y);
    f.choose(holds, x, y)
}

/// The amount counts modulo the width.
fn shift(f: &mut Formula, op: Op, x: NodeId, amount: NodeId) -> NodeId {
    let bits = f.bits(x);
    let amount = f.add(Node::ZeroExtend(amount), bits);
    let amount = f.apply_literal(And, amount, u64::from(bits - 1));
    let (forward, back) = match op {
        Op::Ishl => return f.apply(Shl, x, amount),
        Op::Ushr => return f.apply(LShr, x, amount),
        Op::Sshr => return f.apply(AShr, x, amount),
        Op::Rotl => (Shl, LShr),
        _ => (LShr, Shl),
    };
    let width = f.like(x, bits.into());
    let rest = f.apply(Sub, width, amount);
    let (moved, wrapped) = (f.apply(forward, x, amount), f.apply(back, x, rest));
    f.apply(Or, moved, wrapped)
}

fn zeros_before_first_one(
    f: &mut Formula,
    x: NodeId,
    positions: impl Iterator<Item = u32>,
) -> NodeId {
    let positions: Vec<_> = positions.collect();
    let none = f.like(x, positions.len() as u64);
    positions
        .iter()
        .enumerate()
        .rev()
        .fold(none, |later, (count, position)| {
            let bit = f.apply_literal(And, x, 1 << position);
            let (is_clear, count) = (f.apply_literal(Eq, bit, 0), f.like(x, count as u64));
            f.choose(is_clear, later, count)
        })
}

/// Cuts `x` into fields of `size` bits, moves each to `place(its position)`, and adds them up.
fn sum_of_fields(f: &mut Formula, x: NodeId, size: u32, place: impl Fn(u32) -> u32) -> NodeId {
    let zero = f.like(x, 0);
    (0..f.bits(x))
        .step_by(size as usize)
        .fold(zero, |sum, from| {
            let field = f.apply_literal(LShr, x, from.into());
            let field = f.apply_literal(And, field, (1 << size) - 1);
            let field = f.apply_literal(Shl, field, place(from).into());
            f.apply(Add, sum, field)
        })
}
