//! Obligations that say: however branches are predicted, no access leaves its memory.
//!
//! An access is *of a memory* if it can trap, and its address is computed from a load of the base that a
//! `memory` hint names. It must lie in the first page, or within the memory and its guard region:
//!
//! ```text
//! address - base + size <= length + guard_region
//! ```
//!
//! No branch and no trap gives a fact here, and a block's parameter may be anything, unless every
//! edge passes it a length. So a proof can rest
//! only on data dependence, and on the hinted bounds of the length. `base` must be a load that nothing may
//! have written since. `length` is such a load too, or any earlier one if it only grows, or its least value.

use crate::conditions::{ClaimData, Conditions, Kind, Obligation};
use crate::flow::Flow;
use crate::hints::{Change, MemoryHint};
use crate::input::Unit;
use crate::meaning;
use crate::memory::Memory;
use crate::path::{Fact, Path};
use crate::term::{Op, Origin, Sign, Term};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value};
use std::collections::HashSet;

const NULL_PAGE: u128 = 4096;
/// An atomic or a widening access, whose size is not read, is taken to be as large as a vector.
const MAX_SIZE: u32 = 16;

struct Reader<'a> {
    unit: &'a Unit,
    memory: Memory<'a>,
    values: SecondaryMap<Value, Option<Term>>,
    out: Conditions,
}

pub fn conditions(unit: &Unit) -> Conditions {
    let (func, flow) = (&unit.func, Flow::new(&unit.func));
    let mut reader = Reader {
        unit,
        memory: Memory::new(&flow, &unit.hints, unit.endianness),
        values: SecondaryMap::new(),
        out: Conditions::default(),
    };
    let insts = Vec::from_iter(
        flow.order
            .iter()
            .flat_map(|&it| func.layout.block_insts(it)),
    );
    for &block in &flow.order {
        for &param in func.dfg.block_params(block) {
            reader.values[param] = reader.unknown(param, Origin::Parameter);
        }
    }
    for &inst in &insts {
        reader.read(inst);
    }
    for hint in &unit.hints.memories {
        let pointers = reader.pointers_into(hint, &insts);
        let lengths = reader.passed_lengths(hint, &flow);
        for &inst in &insts {
            let data = &func.dfg.insts[inst];
            let position = usize::from(matches!(
                data,
                InstructionData::Store { .. } | InstructionData::StoreNoOffset { .. }
            ));
            if data.memflags_trap_code(&func.dfg).is_some()
                && let Some(&pointer) = func.dfg.inst_args(inst).get(position)
                && pointers.contains(pointer)
                && (data.opcode().can_load() || data.opcode().can_store())
            {
                reader.claim(inst, pointer, hint, &lengths);
            }
        }
    }
    reader.out
}

impl Reader<'_> {
    fn unknown(&mut self, value: Value, origin: fn(Value) -> Origin) -> Option<Term> {
        let ty = self.unit.func.dfg.value_type(value);
        ty.is_int()
            .then(|| self.out.terms.unknown(origin(value), ty.bits()))
    }

    fn read(&mut self, inst: Inst) {
        let dfg = &self.unit.func.dfg;
        let (data, results) = (dfg.insts[inst], dfg.inst_results(inst));
        if let Opcode::Uload8 | Opcode::Uload16 | Opcode::Uload32 = data.opcode()
            && let Some(access) = self.memory.access(inst)
        {
            let (terms, bits) = (&mut self.out.terms, dfg.value_type(access.value).bits());
            let loaded = terms.unknown(Origin::Unmodelled(access.value), access.location.bits);
            self.values[access.value] = Some(terms.resize(Sign::Unsigned, loaded, bits));
            return;
        }
        let args: Option<Vec<_>> = dfg
            .inst_args(inst)
            .iter()
            .map(|&it| self.values[it])
            .collect();
        let ty = results.first().map(|&first| dfg.value_type(first));
        // Past its trap, a division may give anything.
        let is_known =
            !data.opcode().can_trap() || matches!(data, InstructionData::IntAddTrap { .. });
        let known = args.zip(ty.filter(|ty| ty.is_int() && is_known));
        let known = known
            .and_then(|(args, ty)| meaning::results(&mut self.out.terms, data, &args, ty.bits()));
        for (index, &result) in results.iter().enumerate() {
            self.values[result] = match &known {
                Some(known) => Some(known[index]),
                None => self.unknown(result, Origin::Unmodelled),
            };
        }
    }

    /// The loads of the base, and all that is computed from them other than by a load or a call.
    fn pointers_into(&self, hint: &MemoryHint, insts: &[Inst]) -> EntitySet<Value> {
        let (dfg, mut pointers) = (&self.unit.func.dfg, EntitySet::new());
        loop {
            let mut has_grown = false;
            for &inst in insts {
                let data = &dfg.insts[inst];
                let is_pointer = if data.opcode().can_load() || data.opcode().is_call() {
                    self.memory.reads(inst, &hint.base)
                } else {
                    dfg.inst_args(inst)
                        .iter()
                        .any(|&arg| pointers.contains(arg))
                };
                for &result in dfg.inst_results(inst).iter().filter(|_| is_pointer) {
                    has_grown |= pointers.insert(result);
                }
                for edge in data.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                    let params = dfg.block_params(edge.block(&dfg.value_lists));
                    for (arg, &param) in edge.args(&dfg.value_lists).zip(params) {
                        if arg.as_value().is_some_and(|arg| pointers.contains(arg)) {
                            has_grown |= pointers.insert(param);
                        }
                    }
                }
            }
            if !has_grown {
                return pointers;
            }
        }
    }

    /// The parameters that get a load of the length, or another such parameter, on every edge.
    fn passed_lengths(&self, hint: &MemoryHint, flow: &Flow<'_>) -> HashSet<Value> {
        let dfg = &self.unit.func.dfg;
        let params = flow.order[1..].iter().flat_map(|&it| dfg.block_params(it));
        let mut lengths = HashSet::from_iter(params.copied());
        loop {
            let before = lengths.len();
            for &block in &flow.order {
                for edge in &flow.edges_into[block] {
                    for (arg, param) in edge.args.iter().zip(dfg.block_params(block)) {
                        let is_length = arg.as_value().is_some_and(|arg| {
                            let load = dfg.value_def(arg).inst();
                            lengths.contains(&arg)
                                || load.is_some_and(|load| self.memory.reads(load, &hint.length))
                        });
                        if !is_length {
                            lengths.remove(param);
                        }
                    }
                }
            }
            if lengths.len() == before {
                return lengths;
            }
        }
    }

    fn claim(&mut self, inst: Inst, pointer: Value, hint: &MemoryHint, passed: &HashSet<Value>) {
        let (dfg, terms) = (&self.unit.func.dfg, &mut self.out.terms);
        let pointer = self.values[pointer].expect("an address is an integer");
        let offset = dfg.insts[inst].load_store_offset().unwrap_or(0);
        let address = terms.binary_with(Op::Add, pointer, offset as u128);
        let size = self
            .memory
            .access(inst)
            .map_or(MAX_SIZE, |it| it.location.bits / 8);

        let on_length = self
            .unit
            .hints
            .loads
            .iter()
            .filter(|it| it.bits == 64 && it.place == hint.length);
        let grows = on_length.clone().any(|it| it.change != Change::Any);
        let bounds = on_length
            .flat_map(|it| &it.bounds)
            .filter(|it| it.sign == Sign::Unsigned);
        let min = bounds.clone().map(|it| it.min as u128).max().unwrap_or(0);
        let max = bounds
            .filter_map(|it| it.max)
            .min()
            .map_or(u64::MAX.into(), |it| it as u128);

        let (mut bases, mut lengths, mut path) =
            (Vec::new(), vec![terms.constant(min, 64)], Path::START);
        for term in terms.cone([address]) {
            let (mut is_length, mut is_current) = (false, false);
            match terms.origin(term) {
                Some(Origin::Parameter(value)) => is_length = passed.contains(&value),
                Some(Origin::Unmodelled(value)) => {
                    let load = dfg.value_def(value).unwrap_inst();
                    let is_base = self.memory.reads(load, &hint.base);
                    is_length = self.memory.reads(load, &hint.length);
                    is_current = (is_base || is_length) && self.memory.is_current(load, inst);
                    bases.extend((is_base && is_current).then_some(term));
                }
                _ => {}
            }
            if is_length {
                lengths.extend((grows || is_current).then_some(term));
                for (cc, end) in [
                    (IntCC::UnsignedGreaterThanOrEqual, min),
                    (IntCC::UnsignedLessThanOrEqual, max),
                ] {
                    let holds = terms.compare_with(cc, term, end);
                    path = self.out.paths.then(path, Fact { holds, claim: None });
                }
            }
        }
        let mut goal = terms.compare_with(
            IntCC::UnsignedLessThanOrEqual,
            address,
            NULL_PAGE - u128::from(size),
        );
        for &base in &bases {
            let start = terms.binary(Op::Sub, address, base);
            for &length in &lengths {
                let [start, length] =
                    [start, length].map(|it| terms.resize(Sign::Unsigned, it, 128));
                let end = terms.binary_with(Op::Add, start, size.into());
                let room = terms.binary_with(Op::Add, length, hint.guard_region.into());
                let (fits, yes) = (
                    terms.compare(IntCC::UnsignedLessThanOrEqual, end, room),
                    terms.truth(true),
                );
                goal = terms.choose(fits, yes, goal);
            }
        }
        self.out.claims.push(ClaimData {
            inst,
            kind: Kind::Access,
            obligations: vec![Obligation { path, goal }],
        });
    }
}
