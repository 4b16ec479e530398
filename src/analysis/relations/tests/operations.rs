//! The expressions and constraints of each `i8` operation, for all operands.

use super::super::constraints::{ConstraintId, Constraints};
use super::super::linearizer::{Linearizer, LinearizerCache};
use super::{evaluate, text};
use crate::analysis::memory::HintTable;
use crate::analysis::ranges::Ranges;
use crate::analysis::ssa::{Atom, Def, Essa, ReadOptions};
use crate::clif::snapshot::Snapshot;
use crate::domain::{BinaryOp, Range, Sign, Width};
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Endianness, Value};

const BINARY: &str = "iadd isub imul umulhi smulhi udiv sdiv urem srem umin smin umax smax band bor bxor ishl ushr sshr";

/// Reads `v2 = operation`, where `v0` is a parameter and `v1` is one too, or the constant.
fn read(operation: &str, constant: Option<u64>) -> Essa {
    let head = match constant {
        Some(constant) => format!("(i8) {{\nblock0(v0: i8):\nv1 = iconst.i8 {constant}"),
        None => "(i8, i8) {\nblock0(v0: i8, v1: i8):".to_owned(),
    };
    let source = format!("function %f{head}\nv2 = {operation}\nreturn\n}}");
    let mut ctx = Context::for_function(
        cranelift_reader::parse_functions(&source)
            .unwrap()
            .remove(0),
    );
    ctx.flowgraph();
    let (mut essa, mut snapshot) = (Essa::default(), Snapshot::default());
    snapshot.compute(&ctx.func);
    let options = ReadOptions {
        hints: &HintTable::default(),
        endianness: Endianness::Little,
    };
    essa.compute(&ctx.func, &ctx.domtree, &snapshot, options);
    essa
}

/// The result, by the domain, whose own tests hold it to the interpreter. A division that traps has none.
fn run(def: Def, [a, b]: [u64; 2]) -> Option<u64> {
    let constant = |pattern| Range::constant(Width::I8, pattern);
    let result = match def {
        Def::Unary(op, _) => op.apply(constant(a), Width::I8)?,
        Def::Binary(op, ..) => op.apply(constant(a), constant(b))?,
        _ => unreachable!("the operation is known"),
    };
    Some(result.as_constant().expect("constants give a constant"))
}

/// Tests all that the prover would believe of the operation. Gives the number of constraints.
fn test_operation(operation: &str, constant: Option<u64>) -> usize {
    let essa = read(operation, constant);
    let [a, b, result] = [0, 1, 2].map(|index| essa.numbering.of(Value::from_u32(index)).unwrap());
    let point = essa.numbering.available(result);
    // With a constant, the operation may be read as another one: `umulhi` as a division.
    let plain = read(operation, None);
    let def = plain.numbering[plain.numbering.of(Value::from_u32(2)).unwrap()].def;
    let (mut ranges, mut cache) = (Ranges::default(), LinearizerCache::default());
    cache.reset(&essa);
    let mut linearizer = Linearizer::new(&essa, &mut ranges, &mut cache, 0);
    let mut constraints = Constraints::default();

    let exprs = Sign::BOTH.map(|sign| (sign, linearizer.expr(result, sign)));
    let expansion = linearizer.expansion(result);
    let mut atoms = Vec::new();
    if constant.is_none()
        && let Def::Binary(BinaryOp::Wrapping(_), ..) = def
    {
        let fits = Sign::BOTH.map(|sign| Atom::Fits(sign, result));
        atoms.extend(fits.into_iter().flat_map(|atom| [atom, !atom]));
        atoms.extend(IntCC::all().iter().map(|&cc| Atom::Compare(cc, result, a)));
    }
    let atoms = Vec::from_iter(atoms.into_iter().map(|atom| {
        let batch = constraints.of_atom(&mut linearizer, atom, point);
        (atom, batch, linearizer.goals(atom, point).unwrap())
    }));
    // A definition may make new terms, which have definitions too.
    let mut definitions = Vec::<ConstraintId>::new();
    let mut next = 0;
    while let Some(term) = { linearizer.terms().iter().nth(next).map(|(term, _)| term) } {
        definitions.extend(constraints.of_definition(&mut linearizer, term).iter());
        next += 1;
    }

    let seconds = constant.map_or(0..=255, |constant| constant..=constant);
    for operands in seconds.flat_map(|second| (0..=255).map(move |first| [first, second])) {
        let Some(pattern) = run(def, operands) else {
            continue;
        };
        let patterns = [(result, pattern), (a, operands[0]), (b, operands[1])];
        let pattern_of = |vn| patterns.iter().find(|each| each.0 == vn).unwrap().1;
        let read = |vn, sign| Width::I8.read(pattern_of(vn), sign);
        let value = |expr: &_| evaluate(linearizer.terms(), expr, &read);
        let assert_holds = |id: ConstraintId| {
            let applies = constraints
                .side_conditions(id)
                .iter()
                .all(|each| value(each) >= 0);
            let fact = &constraints[id].fact;
            assert!(
                !applies || value(fact) >= 0,
                "{} for {operation} of {operands:?}",
                text(fact)
            );
        };

        for (sign, expr) in &exprs {
            assert_eq!(
                value(expr),
                read(result, *sign),
                "{operation} of {operands:?}, {sign:?}"
            );
        }
        assert_eq!(
            Width::I8.truncate(value(&expansion)),
            pattern,
            "{operation} of {operands:?}"
        );
        definitions.iter().copied().for_each(assert_holds);
        for (atom, batch, goals) in &atoms {
            let range = |vn| Range::constant(Width::I8, pattern_of(vn));
            let is_true = match *atom {
                Atom::Compare(cc, a, b) => range(a).compare(cc, range(b)).unwrap(),
                Atom::Fits(sign, _) | Atom::Overflows(sign, _) => {
                    let (op, a, b) = essa.arithmetic(*atom).unwrap();
                    op.overflows(sign, range(a), range(b)).unwrap()
                        == matches!(atom, Atom::Overflows(..))
                }
            };
            let met = goals.exprs.iter().filter(|goal| value(goal) >= 0).count();
            let needed = if goals.needs_all {
                goals.exprs.len()
            } else {
                1
            };
            assert_eq!(
                met >= needed,
                is_true,
                "{atom:?} for {operation} of {operands:?}"
            );
            if is_true {
                batch.iter().for_each(assert_holds);
            }
        }
    }
    definitions.len()
}

#[test]
fn all_that_is_said_of_two_unknown_operands_is_true() {
    for opcode in BINARY.split(' ') {
        assert!(
            test_operation(&format!("{opcode} v0, v1"), None) > 0,
            "{opcode}"
        );
    }
}

#[test]
fn all_that_is_said_of_a_constant_operand_is_true() {
    for opcode in BINARY.split(' ') {
        let operation = format!("{opcode} v0, v1");
        let counts = (0..=255).map(|constant| test_operation(&operation, Some(constant)));
        assert!(counts.sum::<usize>() > 0, "{opcode}");
    }
}

#[test]
fn all_that_is_said_of_a_negation_is_true() {
    for opcode in ["ineg", "bnot"] {
        assert!(
            test_operation(&format!("{opcode} v0"), Some(0)) > 0,
            "{opcode}"
        );
    }
}
