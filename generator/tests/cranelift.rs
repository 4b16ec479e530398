//! What the library takes for granted about Cranelift's IR. A newer Cranelift that differs fails here.
//!
//! These tests are in this package because it builds with every release.

use cranelift_codegen::ir::{MachMemFlags, MemFlagsData, Opcode};
use std::collections::{BTreeMap, BTreeSet};

/// Each instruction format, and its opcodes. A `match` on `InstructionData` that ignores the opcode
/// would take a new one for one of these: check each such match before you add it here.
const FORMATS: &str = "
    AtomicCas: atomic_cas
    AtomicRmw: atomic_rmw
    Binary: swizzle x86_pshufb smin umin smax umax avg_round uadd_sat sadd_sat usub_sat ssub_sat
        iadd isub imul umulhi smulhi sqmul_round_sat x86_pmulhrsw udiv sdiv urem srem
        uadd_overflow sadd_overflow usub_overflow ssub_overflow umul_overflow smul_overflow band
        bor bxor rotl rotr ishl ushr sshr fadd fsub fmul fdiv fcopysign fmin fmax snarrow
        unarrow uunarrow iadd_pairwise x86_pmaddubsw iconcat
    BinaryImm8: extractlane extract_vector
    BranchTable: br_table
    Brif: brif
    Call: call return_call
    CallIndirect: call_indirect return_call_indirect
    CondTrap: trapz trapnz
    DynamicStackAddr: dynamic_stack_addr
    ExceptionHandlerAddress: get_exception_handler_address
    FloatCompare: fcmp
    FuncAddr: func_addr
    IntAddTrap: uadd_overflow_trap interrupt_poll
    IntCompare: icmp
    Jump: jump
    Load: load uload8 sload8 uload16 sload16 uload32 sload32 uload8x8 sload8x8 uload16x4
        sload16x4 uload32x2 sload32x2
    LoadNoOffset: bitcast atomic_load
    MultiAry: return
    NullAry: debugtrap get_pinned_reg get_frame_pointer get_stack_pointer get_return_address nop
        fence sequence_point
    Shuffle: shuffle
    StackAddr: stack_addr
    Store: store istore8 istore16 istore32
    StoreNoOffset: atomic_store
    Ternary: stack_switch select select_spectre_guard bitselect blendv sadd_overflow_cin
        uadd_overflow_cin ssub_overflow_bin usub_overflow_bin fma
    TernaryImm8: insertlane
    Trap: trap
    TryCall: try_call
    TryCallIndirect: try_call_indirect
    Unary: splat set_pinned_reg vany_true vall_true vhigh_bits ineg iabs bnot bitrev clz cls ctz
        bswap popcnt sqrt fneg fabs ceil floor trunc nearest scalar_to_vector bmask ireduce
        swiden_low swiden_high uwiden_low uwiden_high uextend sextend fpromote fdemote fvdemote
        fvpromote_low fcvt_to_uint fcvt_to_sint fcvt_to_uint_sat fcvt_to_sint_sat x86_cvtt2dq
        fcvt_from_uint fcvt_from_sint isplit
    UnaryConst: f128const vconst
    UnaryGlobalValue: symbol_value tls_value
    UnaryIeee16: f16const
    UnaryIeee32: f32const
    UnaryIeee64: f64const
    UnaryImm: iconst
";

fn is_yet_to_come(name: &str) -> bool {
    cranelift_codegen::VERSION < "0.138" && ["interrupt_poll", "volatile"].contains(&name)
}

#[test]
fn each_format_has_just_the_known_opcodes() {
    let mut pinned = BTreeMap::new();
    let mut format = "";
    for word in FORMATS.split_whitespace() {
        match word.strip_suffix(':') {
            Some(name) => format = name,
            None => drop(pinned.insert(word.to_owned(), format.to_owned())),
        }
    }
    for opcode in Opcode::all() {
        let format = format!("{:?}", opcode.format());
        assert_eq!(pinned.remove(&opcode.to_string()), Some(format), "{opcode}");
    }
    pinned.retain(|opcode, _| !is_yet_to_come(opcode));
    assert!(pinned.is_empty(), "Cranelift no longer has {pinned:?}");
}

/// A new flag may make two loads differ that the library takes for equal, or forbid it to drop one.
#[test]
fn memory_flags_have_just_the_known_names() {
    // Cranelift has no list of its flags, so each bit is set in turn. More bits fail to compile.
    let with_bit = |bit: u32| {
        // SAFETY: the type is one `u16`, and its methods only test bits of that.
        unsafe { std::mem::transmute::<u16, MachMemFlags>(1 << bit) }
    };
    let mut names = BTreeSet::new();
    for flags in (0..u16::BITS).map(with_bit) {
        let text = MemFlagsData::from(flags).with_notrap().to_string();
        names.extend(text.split_whitespace().map(str::to_owned));
    }
    let known = "aligned big can_move little notrap readonly volatile".split(' ');
    let known = Vec::from_iter(known.filter(|name| !is_yet_to_come(name)));
    assert_eq!(Vec::from_iter(names), known);
    // Beside those bits there is only the alias region.
    let debug = format!("{:?}", MemFlagsData::new());
    let fields = debug.split_whitespace().filter(|word| word.ends_with(':'));
    assert_eq!(Vec::from_iter(fields), ["flags:", "bits:", "region:"]);
}
