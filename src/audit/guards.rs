//! Tests the new addresses of guarded accesses. Each access stays at its old one.
//!
//! ```text
//! trapz (bad ? new lies where it faults : new == old), user244
//! uload8 new                      ; with the access's own trap code
//! trapnz bad, user240             ; the hints said that it would fault
//! ```

use crate::AuditFailure;
use crate::passes::guards::{Failure, NewAddress, SizeTests};
use crate::rewrite::{before, test_equal};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, InstBuilder, Value, types};

pub(crate) fn test_addresses(func: &mut Function, claims: &[NewAddress]) {
    for claim in claims {
        let data = func.dfg.insts[claim.access];
        let (Some(flags), Some(written), Some(&pointer)) = (
            data.memflags().map(|flags| func.dfg.mem_flags[flags]),
            data.load_store_offset(),
            func.dfg.inst_args(claim.access).last(),
        ) else {
            unreachable!("a guarded access is a load or a store")
        };
        let cursor = &mut before(func, claim.access);
        let old = plus(cursor, pointer, written as u64);
        let new = plus(cursor, claim.address, claim.offset);
        let mut touches_region = None;
        let (probed, faults) = match claim.failure {
            Failure::Impossible => {
                test_equal(cursor, old, new, AuditFailure::Rewrite);
                continue;
            }
            Failure::AsBefore => (old, cursor.ins().iconst(types::I8, 1)),
            Failure::NearNull(last) => (new, is_at_most(cursor, new, last)),
            Failure::InRegion {
                base,
                length,
                size,
                region,
            } => {
                let start = cursor.ins().isub(new, base);
                let past_end = cursor.ins().isub(start, length);
                let last = plus(cursor, start, size - 1);
                let cc = IntCC::UnsignedGreaterThanOrEqual;
                touches_region = Some(cursor.ins().icmp(cc, last, length));
                (
                    plus(cursor, new, size - 1),
                    is_at_most(cursor, past_end, region - size),
                )
            }
        };
        let is_same = cursor.ins().icmp(IntCC::Equal, old, new);
        let (condition, fails_if) = claim.test;
        let holds = if fails_if {
            cursor.ins().select(condition, faults, is_same)
        } else {
            cursor.ins().select(condition, is_same, faults)
        };
        cursor.ins().trapz(holds, AuditFailure::Rewrite.trap_code());
        cursor.ins().uload8(types::I32, flags, probed, 0);
        if fails_if {
            cursor
                .ins()
                .trapnz(condition, AuditFailure::Hint.trap_code());
        } else {
            cursor
                .ins()
                .trapz(condition, AuditFailure::Hint.trap_code());
        }
        if let Some(touches) = touches_region {
            cursor.ins().trapnz(touches, AuditFailure::Hint.trap_code());
        }
    }
}

/// Fuses the tests, and tests that the fused one fails exactly if one of the three would have.
pub(crate) fn fuse_and_test(func: &mut Function, tests: &SizeTests) {
    let high = func.dfg.inst_args(tests.of_bytes)[0];
    let fused = tests.fuse(func);
    let cursor = &mut before(func, tests.of_bytes);
    let [mut any, fused] = [high, fused].map(|value| {
        let zero = cursor.ins().iconst(types::I64, 0);
        cursor.ins().icmp(IntCC::NotEqual, value, zero)
    });
    for sum in [tests.of_size, tests.of_end] {
        let [a, b] = [0, 1].map(|index| cursor.func.dfg.inst_args(sum)[index]);
        let (_, carry) = cursor.ins().uadd_overflow(a, b);
        any = cursor.ins().bor(any, carry);
    }
    test_equal(cursor, any, fused, AuditFailure::Rewrite);
}

fn plus(cursor: &mut FuncCursor<'_>, address: Value, offset: u64) -> Value {
    let offset = cursor.ins().iconst(types::I64, offset.cast_signed());
    cursor.ins().iadd(address, offset)
}

fn is_at_most(cursor: &mut FuncCursor<'_>, value: Value, most: u64) -> Value {
    let most = cursor.ins().iconst(types::I64, most.cast_signed());
    cursor
        .ins()
        .icmp(IntCC::UnsignedLessThanOrEqual, value, most)
}
