//! The domain against Cranelift's interpreter.
//!
//! Each law is tested on sets whose members are listed. At 4 bits these are all intervals and all
//! patterns of known bits, with every member; at the real widths they are seeded, near the edges.

mod opcodes;
mod samples;
mod truth;

use super::{BinaryOp, Range, Sign, Threshold, UnaryOp, Width};
use crate::clif::opcodes::with_flag;
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use samples::{Pairs, Sample, nibble, real_widths};
use truth::Truth;

/// Asserts that a derived range holds a true result, and is well formed.
macro_rules! assert_holds {
    ($range:expr, $member:expr, $($context:tt)*) => {{
        let (range, member): (Option<Range>, u64) = ($range, $member);
        assert!(
            range.is_some_and(|range| range.contains(member) && is_well_formed(range)),
            "{member:#x} escapes {range:x?}: {}",
            format_args!($($context)*)
        );
    }};
}

fn is_well_formed(range: Range) -> bool {
    let (width, limits) = (range.width, range.width.limits(Sign::Signed));
    let signed_ends = [range.smin, range.smax].map(|end| width.truncate(end.into()));
    range.interval(Sign::Signed).is_within(limits)
        && (range.umax | range.bits.known()) <= width.mask()
        && [[range.umin, range.umax], signed_ends]
            .as_flattened()
            .iter()
            .all(|&end| range.contains(end))
}

fn opcodes<T>(mapping: fn(Opcode) -> Option<T>) -> impl Iterator<Item = (Opcode, T)> {
    let all = Opcode::all().iter();
    all.filter_map(move |&opcode| Some((opcode, mapping(opcode)?)))
}

/// Each pair of members, with what the instruction gives if it does not trap.
fn outcomes<'a>(
    truth: &'a Truth,
    a: &'a Sample,
    b: &'a Sample,
) -> impl Iterator<Item = (u64, u64, [u64; 2])> {
    let pairs = (a.members.iter()).flat_map(|&x| b.members.iter().map(move |&y| (x, y)));
    pairs.filter_map(|(x, y)| Some((x, y, truth.of(x, y)?)))
}

fn are_constants(a: &Sample, b: &Sample) -> bool {
    a.range.as_constant().and(b.range.as_constant()).is_some()
}

fn binary_law(pairs: &Pairs) {
    for (opcode, op) in opcodes(BinaryOp::of) {
        let Some(truth) = Truth::binary(opcode, pairs.widths) else {
            continue;
        };
        pairs.for_each(|a, b| {
            let result = op.apply(a.range, b.range);
            for (x, y, [z, _]) in outcomes(&truth, a, b) {
                assert_holds!(result, z, "{opcode} {x:#x}, {y:#x} of {a} and {b}");
                assert!(!op.commutes() || truth.of(y, x) == truth.of(x, y));
                if are_constants(a, b) {
                    let exact = result.and_then(Range::as_constant);
                    assert_eq!(exact, Some(z), "{opcode} {x:#x}, {y:#x}");
                }
            }
        });
    }
}

fn backward_law(pairs: &Pairs) {
    for (opcode, op) in opcodes(BinaryOp::of).filter(|(_, op)| op.is_reversible()) {
        let Some(truth) = Truth::binary(opcode, pairs.widths) else {
            continue;
        };
        pairs.for_each(|a, b| {
            let all = Vec::from_iter(outcomes(&truth, a, b));
            let result = |index: usize| Range::constant(a.range.width, all[index].2[0]);
            let (first, middle, last) = (result(0), result(all.len() / 2), result(all.len() - 1));
            for known in [first, last, middle.join(last)] {
                let left = op.left_operand(a.range, b.range, known);
                for &(x, y, _) in all.iter().filter(|(.., [z, _])| known.contains(*z)) {
                    assert_holds!(left, x, "{opcode} of {a} and {y:#x} in {b} {known}");
                }
            }
        });
    }
}

fn order_law(pairs: &Pairs) {
    let mut codes = IntCC::all().iter().cycle();
    for (opcode, op) in
        opcodes(BinaryOp::of).filter(|(_, op)| [BinaryOp::SUB, BinaryOp::Xor].contains(op))
    {
        let truth = Truth::binary(opcode, pairs.widths).unwrap();
        pairs.for_each(|a, b| {
            let (cc, width) = (*codes.next().unwrap(), a.range.width);
            let result = op.given_order(cc, a.range, b.range, Range::full(width));
            for (x, y, [z, _]) in outcomes(&truth, a, b) {
                if Range::constant(width, x).compare(cc, Range::constant(width, y)) == Some(true) {
                    assert_holds!(result, z, "{opcode} of {x:#x} in {a} {cc} {y:#x} in {b}");
                }
            }
        });
    }
}

fn overflow_law(pairs: &Pairs) {
    for (opcode, (sign, op)) in opcodes(with_flag) {
        let truth = Truth::binary(opcode, pairs.widths).unwrap();
        let plain = Truth::binary(op.opcode(), pairs.widths).unwrap();
        pairs.for_each(|a, b| {
            let verdict = op.overflows(sign, a.range, b.range);
            let wrapped = BinaryOp::Wrapping(op).apply(a.range, b.range);
            let result = op.fitting_result(sign, wrapped.unwrap(), a.range, b.range);
            let left = op.fitting_left(sign, a.range, b.range);
            assert!(verdict.is_some() || !are_constants(a, b));
            for (x, y, [z, flag]) in outcomes(&truth, a, b) {
                assert_eq!(plain.of(x, y).unwrap()[0], z, "{opcode} {x:#x}, {y:#x}");
                assert_ne!(
                    verdict,
                    Some(flag == 0),
                    "{opcode} {x:#x} of {a}, {y:#x} of {b}"
                );
                if flag == 0 {
                    assert_holds!(result, z, "{opcode} of {a} and {b} fits");
                    assert_holds!(left, x, "{opcode} of {a} and {y:#x} in {b} fits");
                }
            }
        });
    }
}

fn comparison_law(pairs: &Pairs) {
    for &cc in IntCC::all() {
        let truth = Truth::comparison(cc, pairs.widths[0]);
        pairs.for_each(|a, b| {
            let verdict = a.range.compare(cc, b.range);
            let refined = a.range.refine(cc, b.range);
            for (x, y, [holds, _]) in outcomes(&truth, a, b) {
                assert_ne!(
                    verdict,
                    Some(holds == 0),
                    "{x:#x} of {a} {cc} {y:#x} of {b}"
                );
                if holds == 1 {
                    assert_holds!(refined, x, "{a} {cc} {y:#x} of {b}");
                } else if are_constants(a, b) {
                    assert_eq!((verdict, refined), (Some(false), None), "{a} {cc} {b}");
                }
            }
        });
    }
}

fn lattice_law(pairs: &Pairs) {
    let mut codes = IntCC::all().iter().cycle();
    let mut other = Range::full(pairs.widths[0]);
    pairs.for_each(|a, b| {
        let (joined, met) = (a.range.join(b.range), a.range.meet(b.range));
        let cc = *codes.next().unwrap();
        let thresholds = [other, b.range].map(|other| Threshold { cc, other });
        let widened = [0, 1, 2].map(|count| a.range.widen(joined, &thresholds[..count]));
        for &x in a.members.iter().chain(&b.members) {
            assert_holds!(Some(joined), x, "the join of {a} and {b}");
            for wide in widened {
                assert_holds!(Some(wide), x, "{a} widened by {b}, with {cc} {other}");
            }
            let is_in_both = a.range.contains(x) && b.range.contains(x);
            assert_eq!(
                met.is_some_and(|met| met.contains(x)),
                is_in_both,
                "{x:#x}, {a}, {b}"
            );
            if is_in_both {
                assert_holds!(met, x, "the meet of {a} and {b}");
            }
            for sign in Sign::BOTH.into_iter().filter(|_| is_in_both) {
                let within = a.range.within(sign, b.range.interval(sign));
                assert_holds!(within, x, "{a} within {b}");
            }
        }
        for &x in &a.members {
            assert_ne!(a.range.truth(), Some(x == 0), "{x:#x} of {a}");
            assert!(!a.range.is_nonnegative() || x < a.range.width.sign_bit());
        }
        other = a.range;
    });
}

fn unary_law(samples: &[Sample], from: Width, to: Width) -> usize {
    let mut tested = 0;
    for (opcode, op) in opcodes(UnaryOp::of) {
        let Some(truth) = Truth::unary(opcode, from, to) else {
            continue;
        };
        tested += 1;
        for a in samples {
            let result = op.apply(a.range, to);
            let first = Range::constant(to, truth.of(a.members[0], 0).unwrap()[0]);
            for &x in &a.members {
                let [z, _] = truth.of(x, 0).unwrap();
                assert_holds!(result, z, "{opcode} {x:#x} of {a} to {to:?}");
                let exact = Range::constant(to, z);
                for known in [exact, exact.join(first)] {
                    assert_holds!(op.operand(a.range, known), x, "{opcode} of {a} {known}");
                }
                if a.range.as_constant().is_some() {
                    assert_eq!(result, Some(exact), "{opcode} {x:#x}");
                }
            }
        }
    }
    tested
}

fn at_every_width(law: fn(&Pairs)) {
    law(&Pairs::all(samples::plain_nibbles()));
    real_widths().for_each(|width| law(&Pairs::seeded([width, width])));
}

#[test]
fn a_binary_operation_holds_every_result() {
    at_every_width(binary_law);
}

#[test]
fn a_shift_amount_may_have_another_width() {
    for width in real_widths() {
        for other in real_widths().filter(|&other| other != width) {
            binary_law(&Pairs::seeded([width, other]));
            backward_law(&Pairs::seeded([width, other]));
        }
    }
}

#[test]
fn a_backward_step_keeps_every_operand() {
    at_every_width(backward_law);
}

#[test]
fn an_order_of_the_operands_loses_no_difference() {
    at_every_width(order_law);
}

#[test]
fn overflow_tests_agree_with_the_flags() {
    at_every_width(overflow_law);
}

#[test]
fn comparisons_and_refinements_agree_with_icmp() {
    at_every_width(comparison_law);
}

#[test]
fn join_meet_and_widening_lose_no_member() {
    at_every_width(lattice_law);
}

#[test]
fn a_unary_operation_holds_every_result() {
    assert!(unary_law(&samples::all_nibbles(), nibble(), nibble()) > 0);
    for from in real_widths() {
        let samples = samples::seeded(from, 0);
        real_widths().for_each(|to| assert!(unary_law(&samples, from, to) > 0));
    }
}

#[test]
#[ignore = "takes minutes"]
fn every_law_holds_on_every_pair_of_ranges_at_4_bits() {
    let pairs = Pairs::all(samples::all_nibbles());
    for law in [
        binary_law,
        backward_law,
        overflow_law,
        comparison_law,
        lattice_law,
    ] {
        law(&pairs);
    }
}
