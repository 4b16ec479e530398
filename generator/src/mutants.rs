//! The bounds kernels, each with one comparison, constant or operation changed.
//!
//! A mutant stays within its buffers. Either a check was changed, and the indices are still those
//! of the kernel, which are in bounds; or something else was, and the checks still stand.

use crate::case::{Case, Interval, Param};
use crate::tape::Tape;
use clif_prove_jit::Buffer;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode};
use cranelift_codegen::ir::{StackSlotData, StackSlotKind, TrapCode, Value, ValueDef};
use cranelift_reader::parse_test;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const FUEL: i64 = 2000;
/// So many 8-byte elements fit in a buffer, with room to spare.
const MAX_LENGTH: i128 = 1099;

static KERNELS: LazyLock<Vec<Case>> = LazyLock::new(|| {
    // A link, so that a package has the file too.
    let text = include_str!("bounds.clif");
    let file = parse_test(text, Default::default()).expect("the kernels parse");
    let kernels = file.functions.into_iter().map(|(func, details)| {
        let mut comments = details.comments.iter();
        let roles = comments.find_map(|comment| comment.text.strip_prefix("; args:"));
        let roles = roles.expect("a kernel has roles").split_whitespace();
        let params = roles
            .zip(&func.signature.params)
            .map(|(role, param)| match role {
                "ptr" => Param::Buffer,
                "len" => {
                    Param::Integer(Interval::between(param.value_type, false, [0, MAX_LENGTH]))
                }
                _ => Param::Integer(Interval::full(param.value_type, false)),
            });
        Case {
            params: params.collect(),
            functions: vec![func],
            entry: 0,
            hints: Vec::new(),
            constants: Vec::new(),
            window: Buffer::LEN,
        }
    });
    kernels.collect()
});

pub fn case(tape: &mut Tape<'_>) -> Case {
    let mut case = KERNELS[tape.below(KERNELS.len())].clone();
    let func = &mut case.functions[0];
    let site = tape.pick(&sites(func));
    let ty = func.dfg.ctrl_typevar(site);
    match &mut func.dfg.insts[site] {
        InstructionData::IntCompare { cond, .. } => {
            let others = IntCC::all().iter().copied().filter(|other| other != cond);
            *cond = tape.pick(&Vec::from_iter(others));
        }
        InstructionData::UnaryImm { imm, .. } => {
            let changed = i128::from(imm.bits()) + tape.pick(&[1, -1, 2, -2]);
            case.constants.push(changed);
            *imm = (Interval::full(ty, false).wrap(changed) as i64).into();
        }
        InstructionData::Unary { opcode, .. } | InstructionData::Binary { opcode, .. } => {
            *opcode = twin(*opcode).expect("it is a site");
        }
        _ => unreachable!("it is not a site"),
    }
    add_fuel(func);
    case
}

fn twin(opcode: Opcode) -> Option<Opcode> {
    use Opcode::*;
    let twins = [
        (Iadd, Isub),
        (Uextend, Sextend),
        (Ushr, Sshr),
        (Udiv, Sdiv),
        (Urem, Srem),
        (Umin, Smin),
    ];
    let mut both_ways = twins.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    both_ways.find_map(|(from, to)| (from == opcode).then_some(to))
}

/// The instructions that may be changed: those that a condition depends on, other than by a load.
fn sites(func: &Function) -> Vec<Inst> {
    let dfg = &func.dfg;
    let insts = || (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block));
    let is_test = |&inst: &Inst| {
        matches!(
            dfg.insts[inst].opcode(),
            Opcode::Brif | Opcode::Trapz | Opcode::Trapnz
        )
    };
    let mut work = Vec::from_iter(insts().filter(is_test).map(|inst| dfg.inst_args(inst)[0]));
    let mut slice = BTreeSet::<Value>::new();
    while let Some(value) = work.pop() {
        match dfg.value_def(value) {
            _ if !slice.insert(value) => {}
            ValueDef::Result(inst, _) if !dfg.insts[inst].opcode().can_load() => {
                work.extend(dfg.inst_args(inst))
            }
            ValueDef::Param(block, index) => {
                let edges = insts().flat_map(|inst| {
                    dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
                });
                let edges = edges.filter(|edge| edge.block(&dfg.value_lists) == block);
                work.extend(
                    edges.filter_map(|edge| edge.args(&dfg.value_lists).nth(index)?.as_value()),
                );
            }
            _ => {}
        }
    }
    let definitions = slice
        .into_iter()
        .filter_map(|value| dfg.value_def(value).inst());
    let can_change = |&inst: &Inst| match dfg.insts[inst].opcode() {
        Opcode::Icmp | Opcode::Iconst => true,
        opcode => twin(opcode).is_some(),
    };
    definitions.filter(can_change).collect()
}

/// Makes every cycle count down in a stack slot, since a mutant may not end.
fn add_fuel(func: &mut Function) {
    let slot = func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 4, 2));
    let (blocks, flags) = (
        Vec::from_iter(func.layout.blocks()),
        MemFlagsData::trusted(),
    );
    let mut pos = FuncCursor::new(func).at_first_inst(blocks[0]);
    let (address, fuel) = (
        pos.ins().stack_addr(I64, slot, 0),
        pos.ins().iconst(I32, FUEL),
    );
    pos.ins().store(flags, fuel, address, 0);
    for (index, &block) in blocks.iter().enumerate() {
        if pos
            .func
            .block_successors(block)
            .any(|next| blocks[..=index].contains(&next))
        {
            pos.goto_last_inst(block);
            let (fuel, one) = (
                pos.ins().load(I32, flags, address, 0),
                pos.ins().iconst(I32, 1),
            );
            let left = pos.ins().isub(fuel, one);
            pos.ins().store(flags, left, address, 0);
            pos.ins().trapz(left, TrapCode::unwrap_user(200));
        }
    }
}
