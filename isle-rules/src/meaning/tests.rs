//! Compares the prover's meaning of CLIF with Cranelift's own interpreter.

use super::clif::{self, Trap};
use crate::{
    formula::{Formula, Input, Node, NodeId, mask, signed},
    op::{Op, Signature, Width},
};
use cranelift_codegen::{data_value::DataValue, ir};
use cranelift_interpreter::{
    environment::FunctionStore,
    interpreter::{Interpreter, InterpreterState},
    step::{ControlFlow, CraneliftTrap},
};

/// The types of the operands and of the result, if the operation has such a pair of types.
fn types(op: Op, main: Width, other: Width) -> Option<(Vec<Width>, Width)> {
    match op.signature() {
        Signature::Uniform(_) if op == Op::Bswap && main == Width::I8 => None,
        Signature::Uniform(count) => (main == other).then(|| (vec![main; count], main)),
        Signature::Compare => (main == other).then(|| (vec![main; 2], Width::I8)),
        Signature::Shift => Some((vec![main, other], main)),
        Signature::Select => Some((vec![other, main, main], main)),
        Signature::Widen => (other < main).then(|| (vec![other], main)),
        Signature::Narrow => (other > main).then(|| (vec![other], main)),
        Signature::Convert => Some((vec![other], main)),
    }
}

fn function(op: Op, operands: &[Width], result: Width) -> ir::Function {
    let list = |each: fn(usize, Width) -> String| {
        let items = operands
            .iter()
            .enumerate()
            .map(|(index, &ty)| each(index, ty));
        items.collect::<Vec<_>>().join(", ")
    };
    let name = match op {
        Op::Icmp(_) => format!("icmp {op}"),
        _ => format!("{op}.{result}"),
    };
    let text = format!(
        "function %f({}) -> {result} {{\nblock0({}):\nv9 = {name} {}\nreturn v9\n}}",
        list(|_, ty| ty.to_string()),
        list(|index, ty| format!("v{index}: {ty}")),
        list(|index, _| format!("v{index}")),
    );
    cranelift_reader::parse_functions(&text).unwrap().remove(0)
}

fn interpret(func: &ir::Function, inputs: &[u64]) -> Result<u64, u64> {
    let arguments = func
        .signature
        .params
        .iter()
        .zip(inputs)
        .map(|(param, &input)| {
            let ty = param.value_type;
            DataValue::from_integer(signed(input, ty.bits()).into(), ty).unwrap()
        });
    let state = InterpreterState::default().with_function_store(FunctionStore::from(func));
    match Interpreter::new(state)
        .call_by_name("%f", &arguments.collect::<Vec<_>>())
        .unwrap()
    {
        ControlFlow::Return(results) => {
            let mut bytes = [0; 8];
            results[0].write_to_slice_le(&mut bytes);
            Ok(u64::from_le_bytes(bytes))
        }
        ControlFlow::Trap(CraneliftTrap::User(ir::TrapCode::INTEGER_DIVISION_BY_ZERO)) => {
            Err(Trap::DivisionByZero as u64)
        }
        ControlFlow::Trap(CraneliftTrap::User(ir::TrapCode::INTEGER_OVERFLOW)) => {
            Err(Trap::Overflow as u64)
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_operation_means_what_the_interpreter_does() {
    let mut random = fastrand::Rng::with_seed(0);
    let pairs = Width::ALL
        .map(|main| Width::ALL.map(|other| (main, other)))
        .concat();
    for op in Op::all() {
        for (operands, result) in pairs
            .iter()
            .filter_map(|&(main, other)| types(op, main, other))
        {
            let func = function(op, &operands, result);
            let f = &mut Formula::default();
            // The inputs are the first nodes.
            let input = |(index, width): (usize, &Width)| {
                f.add(Node::Input(Input::Variable(index)), width.bits())
            };
            let nodes: Vec<_> = operands.iter().enumerate().map(input).collect();
            let value = clif::result(f, op, result.bits(), &nodes);
            let trap = if op.can_trap() {
                clif::trap(f, op, nodes[0], nodes[1])
            } else {
                Trap::None.node(f)
            };
            let all: Vec<_> = (0..f.nodes.len()).map(NodeId).collect();
            let mut values = vec![0; all.len()];
            for _ in 0..1000 {
                for (input, width) in values.iter_mut().zip(&operands) {
                    let ones = mask(width.bits());
                    let (any, small) = (random.u64(..) >> random.u32(..64), random.u64(..130));
                    *input = ones
                        & random
                            .choice([0, 1, ones, ones / 2, ones / 2 + 1, any, !any, small])
                            .unwrap();
                }
                f.evaluate(&all, &mut values);
                let ours = if values[trap.0] == Trap::None as u64 {
                    Ok(values[value.0])
                } else {
                    Err(values[trap.0])
                };
                let inputs = &values[..operands.len()];
                let theirs = match interpret(&func, inputs) {
                    // The interpreter alone traps here. Compiled code gives 0, as WebAssembly needs.
                    Err(trap) if op == Op::Srem && trap == Trap::Overflow as u64 => Ok(0),
                    other => other,
                };
                assert_eq!(ours, theirs, "{op} of {inputs:?} at {operands:?}");
            }
        }
    }
}
