//! Loads and stores: lengths that are kept in memory, and a Wasm-like heap.

use super::checks::Passes;
use super::claims::{Claim, Relation};
use super::terms::{Term, clamp, constant, convert};
use super::{Builder, calls, enter, finish, function};
use crate::case::Interval;
use crate::tape::Tape;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{AliasRegionData, AtomicRmwOp, Function, InstBuilder, MemFlagsData};
use cranelift_codegen::ir::{Opcode, TrapCode, Type, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

// The layout of the buffer.
/// The address of one of the `RECORDS`.
const POINTER: i32 = 0;
pub const LOG: i32 = 8;
/// Two fields that a hint relates.
pub const PAIR: [i32; 2] = [16, 24];
/// Two records with the same cells.
const RECORDS: [i32; 2] = [32, 64];
const MAX_CELLS: usize = 4;
/// Three words that only the shapes of live stores use.
pub const SCRATCH: i32 = 104;
/// Bytes that are never written.
pub const TABLE: i32 = 128;
pub const TABLE_MAX_INDEX: i128 = 63;
const HEAP: i32 = 256;
const HEAP_MAX_LENGTH: i128 = 240;
/// Two stretches of 32 bytes, for accesses that may overlap.
pub const OBJECTS: [i32; 2] = [512, 544];
/// The 72 bytes of a moving collector's heap.
pub const SPACES: i32 = 576;
/// A hash of the volatile accesses so far.
pub const VOLATILE_TRACE: i32 = 648;
pub const WINDOW: usize = 656;

/// Sets flags by name, since their setters differ between the releases of Cranelift.
pub fn flagged(mut flags: MemFlagsData, names: &str) -> MemFlagsData {
    for name in names.split(' ') {
        assert_eq!(flags.set_by_name(name), Ok(true), "{name}");
    }
    flags
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Any,
    OnlyGrows,
    Stable,
}

/// An integer in each record. Every store keeps to `interval` and `change`.
#[derive(Clone, Copy)]
struct Cell {
    interval: Interval,
    change: Change,
    offset: i32,
    /// Whether it is reached through `POINTER`, or else in the first record.
    is_indirect: bool,
    flags: MemFlagsData,
}

pub struct Memory {
    base: Value,
    /// Whether `POINTER` may change, and with it the value of even a stable cell.
    pointer_moves: bool,
    pub objects_have_regions: bool,
    cells: Vec<Cell>,
    heap_length: Option<(Term, Interval)>,
}

impl Memory {
    pub fn new(base: Value, tape: &mut Tape<'_>) -> Self {
        Self {
            base,
            pointer_moves: tape.one_in(3),
            objects_have_regions: tape.one_in(2),
            cells: Vec::new(),
            heap_length: None,
        }
    }

    /// A function that makes the hints on the cells true and calls the subject, if it has cells.
    pub fn caller(&self, index: usize, params: &[Type]) -> Option<Function> {
        if self.cells.is_empty() {
            return None;
        }
        let (mut func, mut context) = (function(index, params, I64), FunctionBuilderContext::new());
        let mut code = FunctionBuilder::new(&mut func, &mut context);
        let (args, flags) = (enter(&mut code), MemFlagsData::trusted());
        let mut sources = args[1..].iter().rev().cycle();
        for cell in &self.cells {
            for record in &RECORDS[..1 + usize::from(cell.is_indirect && self.pointer_moves)] {
                let (ty, offset) = (cell.interval.ty, record + cell.offset);
                let source = convert(&mut code, *sources.next()?, ty, cell.interval.signed);
                let noise = code.ins().load(I8, flags, args[0], offset);
                let noise = convert(&mut code, noise, ty, false);
                let value = code.ins().bxor(source, noise);
                let value = clamp(&mut code, value, cell.interval);
                code.ins().store(flags, value, args[0], offset);
            }
        }
        let first = constant(&mut code, I64, RECORDS[0].into());
        let first = code.ins().iadd(args[0], first);
        code.ins().store(flags, first, args[0], POINTER);
        let subject = calls::import(&mut code, 0, params, I64);
        let call = code.ins().call(subject, &args);
        let result = code.inst_results(call)[0];
        code.ins().return_(&[result]);
        finish(code);
        Some(func)
    }
}

impl Builder<'_, '_> {
    pub fn base(&self) -> Value {
        self.memory.base
    }

    /// Stores the trace, so that memory shows how far the call came before a trap.
    pub fn log(&mut self) {
        let trace = self.code.use_var(self.trace);
        self.code
            .ins()
            .store(MemFlagsData::trusted(), trace, self.memory.base, LOG);
    }

    pub fn cell(&mut self) -> Term {
        // One place is kept for the length of the heap.
        let count = self.memory.cells.len();
        if count + 1 >= MAX_CELLS || count > 0 && !self.tape.one_in(4) {
            let index = self.tape.below(count);
            return Term::Cell(self.memory.cells[index].interval.ty, index);
        }
        let interval = match self.tape.one_in(2) {
            true => self.interval(self.ty),
            false => Interval::full(self.ty, false),
        };
        self.new_cell(interval)
    }

    fn new_cell(&mut self, interval: Interval) -> Term {
        let (index, ty) = (self.memory.cells.len(), interval.ty);
        let change = match self
            .tape
            .pick(&[Change::Any, Change::OnlyGrows, Change::Stable])
        {
            Change::OnlyGrows if interval.signed => Change::Stable,
            change => change,
        };
        let mut cell = Cell {
            interval,
            change,
            offset: 8 * index as i32,
            is_indirect: self.tape.one_in(2),
            flags: MemFlagsData::trusted(),
        };
        let place = if self.tape.one_in(3) {
            let user_id = 10 + index as u32;
            let description = "cell".into();
            let region = (self.code.func.dfg.alias_regions).insert(AliasRegionData {
                user_id,
                description,
            });
            cell.flags.set_alias_region(Some(region));
            format!("region {user_id}")
        } else if cell.is_indirect {
            format!("param 0 deref {POINTER} offset {}", cell.offset)
        } else {
            format!("param 0 offset {}", RECORDS[0] + cell.offset)
        };
        let term = Term::Cell(ty, index);
        if !interval.is_full() {
            self.hints
                .push(format!("hint: loads {ty} {place} {interval}"));
            self.claim_within(term, interval);
        }
        match change {
            Change::Any => {}
            Change::OnlyGrows => self
                .hints
                .push(format!("hint: loads {ty} {place} only_grows")),
            Change::Stable => self.hints.push(format!("hint: loads {ty} {place} stable")),
        }
        self.memory.cells.push(cell);
        term
    }

    fn address(&mut self, cell: Cell) -> (Value, i32) {
        if !cell.is_indirect {
            return (self.memory.base, RECORDS[0] + cell.offset);
        }
        let flags = match self.memory.pointer_moves || self.tape.one_in(2) {
            true => MemFlagsData::trusted(),
            false => flagged(MemFlagsData::trusted(), "readonly can_move"),
        };
        (
            self.code.ins().load(I64, flags, self.memory.base, POINTER),
            cell.offset,
        )
    }

    /// The pointer, the offset and the place by which `POINTER` leads to `offset` in the buffer, if it is constant.
    pub fn behind_pointer(&mut self, offset: i32) -> Option<(Value, i32, String)> {
        if self.memory.pointer_moves || self.memory.cells.is_empty() {
            return None;
        }
        let flags = flagged(MemFlagsData::trusted(), "readonly can_move");
        let pointer = self.code.ins().load(I64, flags, self.memory.base, POINTER);
        let offset = offset - RECORDS[0];
        Some((
            pointer,
            offset,
            format!("param 0 deref {POINTER} offset {offset}"),
        ))
    }

    pub fn load_cell(&mut self, index: usize) -> Value {
        let cell = self.memory.cells[index];
        let (address, offset) = self.address(cell);
        self.code
            .ins()
            .load(cell.interval.ty, cell.flags, address, offset)
    }

    /// The bytes of a cell, read in another way. What is known of the cell does not hold of them.
    pub fn misread_cell(&mut self) {
        let term @ Term::Cell(ty, index) = self.cell() else {
            unreachable!("it is a cell")
        };
        let cell = self.memory.cells[index];
        let (value, (address, offset)) = (self.read(term), self.address(cell));
        let other = match self.tape.below(4) {
            0 if ty != I8 => self.code.ins().uload8(ty, cell.flags, address, offset),
            1 if ty != I8 => self.code.ins().sload8(ty, cell.flags, address, offset),
            2 if ty.bits() > 16 => self.code.ins().uload16(ty, cell.flags, address, offset),
            _ => self
                .code
                .ins()
                .load(ty, MemFlagsData::trusted(), address, offset + TABLE),
        };
        let (value, other) = (self.keep(value), self.keep(other));
        self.claims
            .push(Claim::new(value, Relation::Equal, other, false));
        self.claim_within(other, cell.interval);
        self.check();
    }

    /// A test against a cell, perhaps a write, and a check against the cell as it is then.
    pub fn guard_on_cell(&mut self) {
        let cell = self.cell();
        let claim = Claim::new(
            self.term(cell.ty()),
            Relation::Below,
            cell,
            self.signedness(false),
        );
        let claim = if self.tape.one_in(3) {
            claim.negated()
        } else {
            claim
        };
        match self.tape.one_in(3) {
            true => self.require_in_each_arm(claim),
            false => self.require(claim),
        }
        if !self.tape.one_in(3) {
            self.disturb(cell);
        }
        match self.tape.one_in(2) {
            true => self.check(),
            false => self.check_that(claim),
        }
    }

    pub fn write(&mut self) {
        if self.memory.cells.is_empty() || self.tape.one_in(6) {
            return self.log();
        }
        let index = self.tape.below(self.memory.cells.len());
        self.disturb(Term::Cell(self.memory.cells[index].interval.ty, index));
    }

    /// Changes what `term` reads, if it is a cell and its hints allow that.
    pub fn disturb(&mut self, term: Term) {
        let Term::Cell(_, index) = term else {
            return;
        };
        let cell = self.memory.cells[index];
        if self.memory.pointer_moves && cell.is_indirect && self.tape.one_in(2) {
            let record = self.tape.pick(&[RECORDS[1], RECORDS[1], RECORDS[0]]);
            let record = self.offset_address(self.memory.base, record);
            self.code
                .ins()
                .store(MemFlagsData::trusted(), record, self.memory.base, POINTER);
        } else if cell.change == Change::Stable {
            self.log();
        } else {
            self.write_cell(cell);
        }
    }

    fn write_cell(&mut self, cell: Cell) {
        let (ty, flags) = (cell.interval.ty, cell.flags);
        // The other way to the first record is an alias that no address shows.
        let is_indirect = cell.is_indirect && !self.tape.one_in(3);
        let (address, offset) = self.address(Cell {
            is_indirect,
            ..cell
        });
        let term = match self.tape.one_in(2) {
            false => self.operand(ty),
            true => {
                let old = self.code.ins().load(ty, flags, address, offset);
                let (old, step) = (self.keep(old), self.small());
                let sign = if cell.change == Change::OnlyGrows {
                    1
                } else {
                    -1
                };
                self.plus(old, sign * step)
            }
        };
        let value = self.read(term);
        let mut value = clamp(&mut self.code, value, cell.interval);
        if cell.change == Change::OnlyGrows {
            let old = self.code.ins().load(ty, flags, address, offset);
            value = self.code.ins().umax(old, value);
        }
        match self.tape.below(8) {
            0..4 => drop(self.code.ins().store(flags, value, address, offset)),
            4 if cell.interval.is_full() && cell.change == Change::Any => {
                let (byte, last) = (self.convert(value, I8, false), ty.bytes() as i32 - 1);
                self.code
                    .ins()
                    .store(flags, byte, address, offset + self.tape.pick(&[0, last]));
            }
            5 => {
                let address = self.offset_address(address, offset);
                self.code
                    .ins()
                    .atomic_rmw(ty, flags, AtomicRmwOp::Xchg, address, value);
            }
            _ => {
                let address = self.offset_address(address, offset);
                self.store_by_call(address, value);
            }
        }
    }

    fn offset_address(&mut self, address: Value, offset: i32) -> Value {
        let offset = self.constant(I64, offset.into());
        self.code.ins().iadd(address, offset)
    }

    /// Accesses at one index and several offsets, each with a check as Wasmtime writes it.
    pub fn heap_accesses(&mut self) {
        let (length, limits) = self.memory.heap_length.unwrap_or_else(|| {
            let ends = [
                self.tape.pick(&[0, 8, 16, 32, 64]),
                self.tape.pick(&[HEAP_MAX_LENGTH, 100]),
            ];
            let limits = Interval::between(I64, false, ends);
            (self.new_cell(limits), limits)
        });
        self.memory.heap_length = Some((length, limits));
        let mut index = self.claimed_term();
        if self.tape.one_in(3) {
            let mask = self.tape.pick(&[7, 15, 31, 63]);
            index = self.with_constant(Opcode::Band, index, mask);
        }
        let (index, is_guarded) = (self.cast(index, I32, false), self.tape.one_in(3));
        for _ in 0..self.tape.pick(&[1, 2, 2, 3]) {
            let shift = self.tape.pick(&[0, 0, 0, 0, 0, 1, 4, -1]);
            let shifted = self.plus(index, shift);
            let wide = self.cast(shifted, I64, false);
            self.heap_access(wide, length, limits.min, is_guarded);
            if self.tape.one_in(4) {
                self.write();
            }
        }
    }

    fn heap_access(&mut self, index: Term, length: Term, min_length: i128, is_guarded: bool) {
        let (ty, offset) = (
            self.tape.pick(&[I8, I32, I64]),
            self.tape.pick(&[0, 0, 1, 4, 8, 12]),
        );
        let end = i128::from(offset) + i128::from(ty.bytes());
        let fits = if end == 1 {
            Claim::new(index, Relation::Below, length, false)
        } else if end <= min_length {
            Claim::new(
                index,
                Relation::AtMost,
                self.with_constant(Opcode::Isub, length, end),
                false,
            )
        } else {
            let (index, end, code) = (self.read(index), self.constant(I64, end), self.trap_code());
            let end = self.code.ins().uadd_overflow_trap(index, end, code);
            Claim::new(self.keep(end), Relation::AtMost, length, false)
        };
        let (is_outside, index) = (self.boolean(fits.negated()), self.read(index));
        let heap = self.offset_address(self.memory.base, HEAP);
        let mut address = self.code.ins().iadd(heap, index);
        if is_guarded {
            let null = self.constant(I64, 0);
            address = self
                .code
                .ins()
                .select_spectre_guard(is_outside, null, address);
        }
        if !is_guarded || self.tape.one_in(4) {
            self.stop_unless(Passes::IfZero(is_outside));
        }
        self.claims.push(fits);

        let flags = MemFlagsData::new().with_trap_code(Some(TrapCode::HEAP_OUT_OF_BOUNDS));
        if self.tape.one_in(3) {
            let term = self.operand(ty);
            let value = self.read(term);
            self.code.ins().store(flags, value, address, offset);
        } else {
            let value = self.code.ins().load(ty, flags, address, offset);
            self.keep(value);
            self.observe(value);
        }
    }
}
