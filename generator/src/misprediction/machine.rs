//! An interpreter in which no conditional trap fires, no access faults, and a [`Driver`] steers.
//!
//! Arithmetic is done by Cranelift's interpreter. Every address can be read: a byte that nothing has
//! written is a buffer's pattern, or a hash of its address.

use crate::case::{Case, Param};
use crate::inputs::Input;
use clif_prove_jit::Buffer;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    AtomicRmwOp, BlockArg, ExternalName, FuncRef, Function, Inst, InstructionData, Opcode,
    SourceLoc, TrapCode, Type,
};
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::InterpreterState;
use cranelift_interpreter::state::State;
use cranelift_interpreter::step::{ControlFlow, step};
use std::collections::{HashMap, HashSet};

/// The buffers and the stack lie too far apart for one to be reached from another by chance.
pub const BUFFER_STRIDE: u64 = 0x0123_0000_0000_0000;
const STACK: u64 = 0x7654_0000_0000_0000;
const FRAME_STRIDE: u64 = 1 << 40;
const SLOT_STRIDE: u64 = 1 << 20;

/// What a function shows of its values, apart from the addresses of its loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Store { address: u64, bytes: Vec<u8> },
    Call(Vec<u128>),
    Pin(u128),
    Return(Vec<u128>),
    Trap,
}

/// Ends the run.
pub struct Stop;

/// A `brif` or a `br_table` of the subject.
pub struct Branch {
    pub location: SourceLoc,
    pub edges: usize,
    /// The edge that its operand selects. A table has its default first.
    pub selected: usize,
    pub is_table: bool,
}

/// An access that can trap.
pub struct Touch {
    pub address: u64,
    pub size: u32,
    pub code: TrapCode,
    pub location: SourceLoc,
}

/// Steers a run, and watches it.
pub trait Driver {
    /// The most blocks that the run may enter.
    const MAX_BLOCKS: usize;

    /// The edge to take.
    fn branch(&mut self, branch: Branch) -> Result<usize, Stop>;
    fn effect(&mut self, effect: Effect) -> Result<(), Stop>;
    fn load(&mut self, address: u64);
    /// A trap would have fired.
    fn pass_trap(&mut self);
    /// What follows is not defined by CLIF, or may make a hint false.
    fn leave_the_model(&mut self) -> Result<(), Stop>;

    /// The access is about to be made.
    fn touch(&mut self, _touch: Touch) -> Result<(), Stop> {
        Ok(())
    }

    /// A `trapz` or `trapnz` is about to be passed, although it would fire.
    fn trap(&mut self, _code: TrapCode, _location: SourceLoc) -> Result<(), Stop> {
        Ok(())
    }
}

struct Machine<'a, D> {
    case: &'a Case,
    subject: &'a Function,
    driver: &'a mut D,
    state: InterpreterState<'a>,
    buffers: Vec<Vec<u8>>,
    written: HashMap<u64, u8>,
    /// The bytes that a `notrap` access has touched. Hints and memory flags speak only of those.
    trusted: HashSet<u64>,
    blocks: usize,
    depth: u64,
}

/// Calls the case, with `subject` in the place of its first function, until it ends or is stopped.
pub fn run(case: &Case, subject: &Function, input: &Input, driver: &mut impl Driver) {
    let (mut args, mut buffers) = (Vec::new(), Vec::new());
    for (index, param) in case.params.iter().enumerate() {
        args.push(match *param {
            Param::Buffer => {
                buffers.push(Buffer::pattern(input.pattern, buffers.len()));
                DataValue::I64((buffers.len() as u64 * BUFFER_STRIDE) as i64)
            }
            Param::Integer(interval) => integer(input.argument(index, interval), interval.ty),
        });
    }
    let mut machine = Machine {
        case,
        subject,
        driver,
        state: InterpreterState::default(),
        buffers,
        written: HashMap::new(),
        trusted: HashSet::new(),
        blocks: 0,
        depth: 0,
    };
    let _ended_or_stopped = machine.call(case.entry, args);
}

fn integer(number: i128, ty: Type) -> DataValue {
    DataValue::read_from_slice_le(&number.to_le_bytes(), ty)
}

fn bits(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}

impl<'a, D: Driver> Machine<'a, D> {
    fn call(&mut self, index: usize, mut args: Vec<DataValue>) -> Result<Vec<DataValue>, Stop> {
        let func = if index == 0 {
            self.subject
        } else {
            &self.case.functions[index]
        };
        self.state.push_frame(func);
        self.depth += 1;
        let mut block = func.layout.entry_block().expect("it has a body");
        loop {
            self.blocks += 1;
            if self.blocks > D::MAX_BLOCKS {
                return Err(Stop);
            }
            let params = func.dfg.block_params(block);
            self.state.current_frame_mut().set_all(params, args);
            let last = func.layout.last_inst(block).expect("it has a terminator");
            for inst in func.layout.block_insts(block).filter(|&inst| inst != last) {
                let results = self.execute(func, inst)?;
                let frame = self.state.current_frame_mut();
                frame.set_all(func.dfg.inst_results(inst), results);
            }

            let operands = self.operands(func, last);
            let data = &func.dfg.insts[last];
            let edges = data.branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables);
            let mut returned = Vec::new();
            let edge = match *data {
                InstructionData::Jump { .. } => edges[0],
                InstructionData::Brif { .. } | InstructionData::BranchTable { .. } => {
                    let branch = branch(func, last, bits(&operands[0]), edges.len());
                    if index == 0 {
                        edges[self.driver.branch(branch)?]
                    } else {
                        edges[branch.selected]
                    }
                }
                InstructionData::TryCall {
                    func_ref,
                    exception,
                    ..
                } => {
                    returned = self.call_by_name(func, func_ref, operands)?;
                    *func.dfg.exception_tables[exception].normal_return()
                }
                InstructionData::Trap { .. } => {
                    self.driver.effect(Effect::Trap)?;
                    return Err(Stop);
                }
                _ => {
                    assert_eq!(data.opcode(), Opcode::Return, "it is not simulated");
                    let values = operands.iter().map(bits).collect();
                    self.driver.effect(Effect::Return(values))?;
                    self.state.pop_frame();
                    self.depth -= 1;
                    return Ok(operands);
                }
            };
            let value = |arg| match arg {
                BlockArg::Value(value) => self.state.current_frame().get(value).clone(),
                BlockArg::TryCallRet(index) => returned[index as usize].clone(),
                BlockArg::TryCallExn(_) => unreachable!("nothing throws"),
            };
            args = edge.args(&func.dfg.value_lists).map(value).collect();
            block = edge.block(&func.dfg.value_lists);
        }
    }

    fn call_by_name(
        &mut self,
        caller: &Function,
        callee: FuncRef,
        args: Vec<DataValue>,
    ) -> Result<Vec<DataValue>, Stop> {
        let ExternalName::User(name) = caller.dfg.ext_funcs[callee].name else {
            unreachable!("a case calls its functions by number")
        };
        self.driver
            .effect(Effect::Call(args.iter().map(bits).collect()))?;
        self.call(caller.params.user_named_funcs()[name].index as usize, args)
    }

    fn operands(&self, func: &Function, inst: Inst) -> Vec<DataValue> {
        self.state.current_frame().get_all(func.dfg.inst_args(inst))
    }

    /// The results of an instruction that is not a terminator.
    fn execute(&mut self, func: &'a Function, inst: Inst) -> Result<Vec<DataValue>, Stop> {
        let (data, operands) = (func.dfg.insts[inst], self.operands(func, inst));
        let (opcode, ty) = (data.opcode(), func.dfg.ctrl_typevar(inst));
        match data {
            InstructionData::Call { func_ref, .. } => self.call_by_name(func, func_ref, operands),
            InstructionData::StackAddr {
                stack_slot, offset, ..
            } => {
                let slot = STACK
                    + self.depth * FRAME_STRIDE
                    + u64::from(stack_slot.as_u32()) * SLOT_STRIDE;
                let address = slot.wrapping_add_signed(offset.into());
                Ok(vec![DataValue::I64(address as i64)])
            }
            InstructionData::IntAddTrap { .. } => {
                let sum = bits(&operands[0]) + bits(&operands[1]);
                if sum >> ty.bits() != 0 {
                    self.driver.pass_trap();
                }
                Ok(vec![integer(sum as i128, ty)])
            }
            _ if opcode == Opcode::SetPinnedReg => {
                self.driver.effect(Effect::Pin(bits(&operands[0])))?;
                Ok(Vec::new())
            }
            _ if matches!(opcode, Opcode::Fence | Opcode::SequencePoint) => Ok(Vec::new()),
            _ if opcode.can_load() || opcode.can_store() => self.access(func, inst, &operands),
            _ => match step(&mut self.state, DfgInstructionContext::new(inst, &func.dfg)) {
                Ok(ControlFlow::Assign(results)) => Ok(results.into_vec()),
                Ok(ControlFlow::Continue) => Ok(Vec::new()),
                Ok(ControlFlow::Trap(_)) if !func.dfg.has_results(inst) => {
                    if let Some(code) = data.trap_code() {
                        self.driver.trap(code, func.srcloc(inst))?;
                    }
                    self.driver.pass_trap();
                    Ok(Vec::new())
                }
                // A division that goes on past its trap may give anything.
                Ok(ControlFlow::Trap(_)) => {
                    self.driver.leave_the_model()?;
                    Ok(vec![integer(-1, ty)])
                }
                other => panic!("{}: {other:?}", func.dfg.display_inst(inst)),
            },
        }
    }

    fn access(
        &mut self,
        func: &Function,
        inst: Inst,
        operands: &[DataValue],
    ) -> Result<Vec<DataValue>, Stop> {
        use Opcode::*;
        let (data, ty) = (func.dfg.insts[inst], func.dfg.ctrl_typevar(inst));
        let opcode = data.opcode();
        let (base, stored) = match data {
            InstructionData::Store { .. } | InstructionData::StoreNoOffset { .. } => {
                (&operands[1], Some(&operands[0]))
            }
            InstructionData::AtomicRmw {
                op: AtomicRmwOp::Xchg,
                ..
            } => (&operands[0], Some(&operands[1])),
            InstructionData::Load { .. } | InstructionData::LoadNoOffset { .. } => {
                (&operands[0], None)
            }
            _ => panic!("{} is not simulated", func.dfg.display_inst(inst)),
        };
        let size = match opcode {
            Uload8 | Sload8 | Istore8 => 1,
            Uload16 | Sload16 | Istore16 => 2,
            Uload32 | Sload32 | Istore32 => 4,
            _ => ty.bytes(),
        };
        let offset = data.load_store_offset().unwrap_or(0);
        let address = (bits(base) as u64).wrapping_add_signed(offset.into());
        let places = (0..size).map(|byte| address.wrapping_add(byte.into()));
        let flags = func.dfg.mem_flags[data.memflags().expect("an access has flags")];
        match flags.trap_code() {
            None => self.trusted.extend(places.clone()),
            Some(code) => self.driver.touch(Touch {
                address,
                size,
                code,
                location: func.srcloc(inst),
            })?,
        }

        let mut results = Vec::new();
        if let Some(&result) = func.dfg.inst_results(inst).first() {
            self.driver.load(address);
            let bytes = places.clone().rev().map(|place| self.byte(place));
            let mut number = bytes.fold(0, |high, byte| high << 8 | i128::from(byte));
            if matches!(opcode, Sload8 | Sload16 | Sload32) {
                number = number << (128 - 8 * size) >> (128 - 8 * size);
            }
            results.push(integer(number, func.dfg.value_type(result)));
        }
        if let Some(stored) = stored {
            let bytes = bits(stored).to_le_bytes()[..size as usize].to_vec();
            self.written.extend(places.clone().zip(bytes.clone()));
            self.driver.effect(Effect::Store { address, bytes })?;
            if !flags.notrap() && places.clone().any(|place| self.trusted.contains(&place)) {
                self.driver.leave_the_model()?;
            }
        }
        Ok(results)
    }

    fn byte(&self, address: u64) -> u8 {
        let buffer = (address / BUFFER_STRIDE).checked_sub(1);
        let buffer = buffer.and_then(|index| self.buffers.get(index as usize));
        let first = buffer.and_then(|bytes| bytes.get((address % BUFFER_STRIDE) as usize));
        let known = self.written.get(&address).or(first);
        known.map_or_else(|| fastrand::Rng::with_seed(address).u8(..), |&byte| byte)
    }
}

fn branch(func: &Function, inst: Inst, operand: u128, edges: usize) -> Branch {
    let is_table = func.dfg.insts[inst].opcode() == Opcode::BrTable;
    let selected = if !is_table {
        usize::from(operand == 0)
    } else if operand + 1 < edges as u128 {
        operand as usize + 1
    } else {
        0
    };
    Branch {
        location: func.srcloc(inst),
        edges,
        selected,
        is_table,
    }
}
