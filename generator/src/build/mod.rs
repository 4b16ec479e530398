//! Builds a function that tempts the optimizer.
//!
//! Random checks are almost never nearly provable. So the builder keeps [claims](claims::Claim):
//! what the guards, loops, hints and operations so far seem to say. It derives each check from
//! them by steps that are valid, valid unless something wraps, or off by one. It never knows
//! whether a check can fail; the run decides that.
//!
//! Three things hold by construction: every call ends, every access is masked or truly
//! checked, and every hint is true.

mod aliasing;
mod calls;
mod checks;
mod claims;
mod collector;
mod control;
mod everyday;
mod joins;
mod loops;
mod memory;
mod movable;
mod objects;
mod operations;
mod relations;
mod stores;
mod terms;
mod unions;

pub use memory::VOLATILE_TRACE;

use crate::case::{Case, Interval, Param};
use crate::tape::Tape;
use crate::volatile;
use claims::Claim;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, Signature, Type};
use cranelift_codegen::ir::{Opcode, UserFuncName, Value};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use terms::Term;

const TYPES: [Type; 4] = [I8, I16, I32, I64];
const MAX_DEPTH: usize = 4;

struct Builder<'a, 'b> {
    tape: &'a mut Tape<'b>,
    code: FunctionBuilder<'a>,
    /// Most arithmetic has this type, and most comparisons this signedness.
    ty: Type,
    signed: bool,
    /// What may be read here, oldest first.
    terms: Vec<Term>,
    claims: Vec<Claim>,
    /// A hash of the path taken and the values seen, which the function returns.
    trace: Variable,
    fuel: Variable,
    /// Where `continue` and `break` go in each enclosing loop.
    loops: Vec<[Block; 2]>,
    depth: usize,
    statements_left: usize,
    traps: u8,
    memory: memory::Memory,
    callees: Vec<Function>,
    hints: Vec<String>,
    constants: Vec<i128>,
}

/// A piece of code that the builder can emit.
type Emit<'a, 'b, T = ()> = fn(&mut Builder<'a, 'b>) -> T;

pub fn case(tape: &mut Tape<'_>) -> Case {
    let ty = tape.weighted(&[(4, I8), (1, I16), (2, I32), (3, I64)]);
    let count = match ty {
        I8 | I16 => tape.pick(&[1, 2, 2, 2, 3]),
        _ => tape.pick(&[2, 3, 4]),
    };
    let other_type = |tape: &mut Tape<'_>| tape.one_in(8).then(|| tape.pick(&TYPES));
    let types = Vec::from_iter((0..count).map(|_| other_type(tape).unwrap_or(ty)));

    let mut func = function(0, &types, I64);
    let mut context = FunctionBuilderContext::new();
    let mut code = FunctionBuilder::new(&mut func, &mut context);
    let values = enter(&mut code);
    let mut builder = Builder {
        ty,
        signed: tape.one_in(3),
        terms: Vec::new(),
        claims: Vec::new(),
        trace: code.declare_var(I64),
        fuel: code.declare_var(I32),
        loops: Vec::new(),
        depth: 0,
        statements_left: tape.pick(&[2, 3, 3, 4, 4, 4, 5, 5, 6, 8, 10, 20]),
        traps: 0,
        memory: memory::Memory::new(values[0], tape),
        callees: Vec::new(),
        hints: Vec::new(),
        constants: Vec::new(),
        tape,
        code,
    };
    let mut params = vec![Param::Buffer];
    params.extend(values[1..].iter().map(|&value| builder.param(value)));
    builder.body();
    let Builder {
        code,
        memory,
        callees,
        hints,
        constants,
        ..
    } = builder;
    finish(code);
    func.dfg.resolve_all_aliases();
    volatile::mark_some(&mut func, tape);

    let mut functions = vec![func];
    functions.extend(callees);
    let caller = memory.caller(functions.len(), &types);
    let entry = caller.as_ref().map_or(0, |_| functions.len());
    functions.extend(caller);
    Case {
        functions,
        entry,
        hints,
        params,
        constants,
        window: memory::WINDOW,
    }
}

/// Every function takes an address first. The `tail` convention allows `try_call` on every host.
fn signature(params: &[Type], result: Type) -> Signature {
    let mut signature = Signature::new(CallConv::Tail);
    let params = [I64].iter().chain(params);
    signature.params.extend(params.map(|&ty| AbiParam::new(ty)));
    signature.returns.push(AbiParam::new(result));
    signature
}

fn function(index: usize, params: &[Type], result: Type) -> Function {
    let name = UserFuncName::user(0, index as u32);
    Function::with_name_signature(name, signature(params, result))
}

/// Starts the entry block, and gives the parameters.
fn enter(code: &mut FunctionBuilder<'_>) -> Vec<Value> {
    let entry = code.create_block();
    code.append_block_params_for_function_params(entry);
    code.switch_to_block(entry);
    code.seal_block(entry);
    code.block_params(entry).to_vec()
}

fn finish(code: FunctionBuilder<'_>) {
    code.finalize(TargetFrontendConfig {
        default_call_conv: CallConv::Tail,
        pointer_width: target_lexicon::PointerWidth::U64,
        page_size_align_log2: 12,
    });
}

impl<'a, 'b> Builder<'a, 'b> {
    fn param(&mut self, value: Value) -> Param {
        let term = self.keep(value);
        let mut interval = Interval::full(term.ty(), false);
        match self.tape.below(6) {
            0..4 => {}
            4 => {
                interval = self.interval(term.ty());
                self.hints.push(format!("hint: value {value} {interval}"));
                self.claim_within(term, interval);
            }
            // A length, with room above it for a sum that does not wrap.
            _ => {
                let limit = interval.max >> self.tape.pick(&[1, 2, 3]);
                let length = self.binary(Opcode::Band, term, Term::Constant(term.ty(), limit));
                self.terms.retain(|&each| each != term);
                self.claim_within(length, Interval::between(term.ty(), false, [0, limit]));
            }
        }
        Param::Integer(interval)
    }

    fn body(&mut self) {
        // Enough for an `i8` counter to go all the way round, twice.
        let fuel = if self.ty == I8 { 600 } else { 150 };
        for (variable, ty, start) in [(self.trace, I64, 0), (self.fuel, I32, fuel)] {
            let start = self.constant(ty, start);
            self.code.def_var(variable, start);
        }
        self.statements(64);
        self.leave();
    }

    /// Emits statements, and after each stops with a chance of one in `length`.
    fn statements(&mut self, length: usize) {
        let mut stop = length.max(16);
        while self.statements_left > 0 {
            let start = self.tape.position();
            if self.tape.below(stop) == 0 {
                break;
            }
            stop = length;
            self.statements_left -= 1;
            self.statement();
            self.tape.spans.push(start..self.tape.position());
        }
    }

    fn statement(&mut self) {
        let nests = usize::from(self.depth < MAX_DEPTH && self.statements_left > 0);
        let in_loop = usize::from(!self.loops.is_empty());
        // A check is of use only where there is something to derive it from.
        let informed = 1 + 3 * usize::from(!self.claims.is_empty());
        let emit = self.tape.weighted::<Emit<'a, 'b>>(&[
            (8 * informed, Self::check),
            (10, Self::compute),
            (4, Self::guard),
            (6, Self::checked_arithmetic),
            (1, Self::checked_division),
            (4, Self::assign),
            (2, Self::choose),
            (4, Self::heap_accesses),
            (3, Self::movable_load),
            (1, Self::tagged_union),
            (4, Self::guard_on_cell),
            (1, Self::misread_cell),
            (3, Self::write),
            (2, Self::live_store),
            (2, Self::call),
            (3, Self::overlapping_accesses),
            (1, Self::moving_objects),
            (3, Self::hinted_relation),
            (6, Self::everyday),
            (2, Self::slow_path),
            (1, Self::this_or_that),
            (4 * nests, Self::option),
            (3 * in_loop, Self::leave_iteration),
            (9 * nests, Self::conditional),
            (12 * nests, Self::counted_loop),
            (3 * nests, Self::loop_over_array),
            (2 * nests, Self::guard_in_each_arm),
            (3 * nests, Self::switch),
            (nests, Self::maze),
            (nests, Self::try_call),
            (
                3 * usize::from(volatile::poll_opcode().is_some()),
                Self::poll,
            ),
        ]);
        emit(self);
    }

    /// Emits code that does not dominate what follows. Now and then its claims outlive it, so that
    /// a later check follows from a fact on the wrong side of a join.
    fn scope(&mut self, emit: impl FnOnce(&mut Self)) {
        let (terms, claims) = (self.terms.len(), self.claims.len());
        self.depth += 1;
        emit(self);
        self.depth -= 1;
        let gone = self.terms.split_off(terms);
        let inner = self.claims.split_off(claims);
        if self.tape.one_in(4) {
            // A variable that was not assigned reads as zero, but a slot holds anything.
            let is_gone =
                |term| matches!(term, Term::Value(..) | Term::Slot(..)) && gone.contains(&term);
            let readable = |claim: &Claim| !is_gone(claim.left) && !is_gone(claim.right);
            self.claims.extend(inner.into_iter().filter(readable));
        }
    }

    /// Makes the result of the function depend on `value`.
    fn observe(&mut self, value: Value) {
        let value = self.convert(value, I64, false);
        let (trace, factor) = (self.code.use_var(self.trace), self.constant(I64, 31));
        let trace = self.code.ins().imul(trace, factor);
        let trace = self.code.ins().iadd(trace, value);
        self.code.def_var(self.trace, trace);
    }

    /// Makes the result of the function depend on having come this way.
    fn mark(&mut self) {
        let block = self.code.current_block().expect("there is a block");
        let number = self.constant(I64, block.as_u32().into());
        self.observe(number);
    }

    fn leave(&mut self) {
        let trace = self.code.use_var(self.trace);
        self.code.ins().return_(&[trace]);
    }

    fn blocks<const N: usize>(&mut self) -> [Block; N] {
        [(); N].map(|()| self.code.create_block())
    }

    /// Goes on in `block`, all of whose predecessors have been emitted.
    fn resume(&mut self, block: Block) {
        self.code.switch_to_block(block);
        self.code.seal_block(block);
    }
}
