//! Calls, and the small functions that they call.

use super::terms::clamp;
use super::{Builder, enter, finish, function, signature};
use crate::case::Interval;
use crate::volatile::poll_opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, BlockArg, ExceptionTableData, ExceptionTableItem, ExtFuncData};
use cranelift_codegen::ir::{ExternalName, FuncRef, InstBuilder, MemFlagsData, Type};
use cranelift_codegen::ir::{InstBuilderBase, InstructionData, TrapCode, UserExternalName, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

pub fn import(
    code: &mut FunctionBuilder<'_>,
    index: usize,
    params: &[Type],
    result: Type,
) -> FuncRef {
    let name = (code.func).declare_imported_user_function(UserExternalName::new(0, index as u32));
    let signature = code.import_signature(signature(params, result));
    code.import_function(ExtFuncData {
        name: ExternalName::User(name),
        signature,
        colocated: false,
        patchable: false,
    })
}

impl Builder<'_, '_> {
    /// Makes a function of an address and a `ty`, which gives a `ty`.
    pub fn callee(
        &mut self,
        ty: Type,
        body: impl FnOnce(&mut FunctionBuilder<'_>, Value, Value) -> Value,
    ) -> FuncRef {
        let index = 1 + self.callees.len();
        let (mut func, mut context) = (function(index, &[ty], ty), FunctionBuilderContext::new());
        let mut code = FunctionBuilder::new(&mut func, &mut context);
        let params = enter(&mut code);
        let result = body(&mut code, params[0], params[1]);
        code.ins().return_(&[result]);
        finish(code);
        self.callees.push(func);
        import(&mut self.code, index, &[ty], ty)
    }

    pub fn store_by_call(&mut self, address: Value, value: Value) {
        let ty = self.code.func.dfg.value_type(value);
        let callee = self.callee(ty, |code, address, value| {
            code.ins().store(MemFlagsData::trusted(), value, address, 0);
            value
        });
        if self.tape.one_in(3) {
            let [next] = self.blocks();
            self.end_with_try_call(callee, [address, value], (next, &[]), next);
            self.resume(next);
        } else {
            self.code.ins().call(callee, &[address, value]);
        }
    }

    /// A callee that clamps its argument, with hints that say so, and arguments for it.
    fn clamping_call(&mut self) -> (FuncRef, [Value; 2], Interval) {
        let term = self.any_term();
        let interval = self.interval(term.ty());
        let callee = self.callee(term.ty(), |code, _, value| clamp(code, value, interval));
        let name = match self.tape.one_in(2) {
            true => format!("u0:{}", self.callees.len()),
            false => callee.to_string(),
        };
        self.hints
            .push(format!("hint: callee {name} result 0 {interval}"));
        if self.tape.one_in(2) {
            self.hints
                .push(format!("hint: callee {name} writes_nothing"));
        }
        (callee, [self.base(), self.read(term)], interval)
    }

    pub fn call(&mut self) {
        let (callee, args, interval) = self.clamping_call();
        let call = self.code.ins().call(callee, &args);
        let result = self.keep(self.code.inst_results(call)[0]);
        self.claim_within(result, interval);
    }

    /// A poll has the format of `uadd_overflow_trap`, but gives its first operand. Nothing interrupts it.
    pub fn poll(&mut self) {
        let (base, context) = (self.base(), self.constant(I64, 8));
        let poll = InstructionData::IntAddTrap {
            opcode: poll_opcode().expect("it is chosen only where Cranelift has it"),
            args: [base, context],
            code: TrapCode::STACK_OVERFLOW,
        };
        let (poll, dfg) = self.code.ins().build(poll, I64);
        let next = dfg.first_result(poll);
        let is_above = self.code.ins().icmp(IntCC::UnsignedGreaterThan, next, base);
        self.observe(is_above);
    }

    /// Nothing throws, so a handler is optimized but never run. The result may meet another
    /// value in one parameter, of which the callee's hint says nothing.
    pub fn try_call(&mut self) {
        let (callee, args, interval) = self.clamping_call();
        let [handler, caught, direct, join] = self.blocks();
        let result = self.code.append_block_param(join, interval.ty);
        if self.tape.one_in(2) {
            let claim = self.premise();
            let holds = self.condition(claim);
            self.code
                .ins()
                .brif(holds, direct, &[], join, &[args[1].into()]);
            self.resume(direct);
        }
        self.end_with_try_call(callee, args, (join, &[BlockArg::TryCallRet(0)]), handler);
        self.arm(handler, None, caught);
        self.resume(caught);
        self.code.ins().jump(join, &[args[1].into()]);
        self.resume(join);
        let result = self.keep(result);
        self.claim_within(result, interval);
    }

    fn end_with_try_call(
        &mut self,
        callee: FuncRef,
        args: [Value; 2],
        normal: (Block, &[BlockArg]),
        handler: Block,
    ) {
        let mut payload = None;
        if handler != normal.0 {
            self.code.append_block_param(handler, I64);
            payload = Some(BlockArg::TryCallExn(0));
        }
        let dfg = &mut self.code.func.dfg;
        let normal = dfg.block_call(normal.0, normal.1);
        let handler = ExceptionTableItem::Default(dfg.block_call(handler, &payload));
        let table = ExceptionTableData::new(dfg.ext_funcs[callee].signature, normal, [handler]);
        let table = dfg.exception_tables.push(table);
        self.code.ins().try_call(callee, &args, table);
    }
}
