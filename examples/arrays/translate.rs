//! From a program to CLIF. Every index and every operation is checked, with no thought given to
//! whether it must be: that is left to clif-prove.

use crate::syntax::{Block, Condition, Expr, Operator, Program, Statement};
use clif_prove::Hints;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self, AbiParam, Function, InstBuilder, MemFlagsData};
use cranelift_codegen::ir::{SourceLoc, TrapCode, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use std::collections::HashMap;

const WORD: i32 = 8;

type Result<T> = std::result::Result<T, String>;

/// Gives an `extern "C" fn(*mut i64)`. Its argument points to a word for the result, followed by
/// the address and the length of each array. The source location of an instruction is its line.
pub fn translate(program: &Program<'_>, isa: &dyn TargetIsa) -> Result<(Function, Hints)> {
    let mut func = Function::new();
    func.signature.call_conv = isa.default_call_conv();
    func.signature.params.push(AbiParam::new(I64));
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.set_srcloc(SourceLoc::new(1));
    let frame = builder.block_params(entry)[0];

    let mut hints = Hints::new();
    let mut arrays = HashMap::new();
    for (&name, index) in program.arrays.iter().zip(0..) {
        let [address, length] = [1, 2].map(|word| {
            let offset = (2 * index + word) * WORD;
            (builder.ins()).load(I64, MemFlagsData::trusted(), frame, offset)
        });
        // What we know and CLIF cannot say: no array is larger than half of the address space.
        (hints.value(length)).signed(0..=i64::MAX / i64::from(WORD));
        arrays.insert(name, Array { address, length });
    }

    let mut translator = Translator {
        builder,
        frame,
        arrays,
        variables: HashMap::new(),
    };
    translator.block(&program.body)?;
    translator.builder.ins().return_(&[]);
    translator.builder.seal_all_blocks();
    translator.builder.finalize(isa.frontend_config());
    Ok((func, hints))
}

#[derive(Clone, Copy)]
struct Array {
    address: Value,
    length: Value,
}

struct Translator<'a> {
    builder: FunctionBuilder<'a>,
    frame: Value,
    arrays: HashMap<&'a str, Array>,
    variables: HashMap<&'a str, Variable>,
}

impl<'a> Translator<'a> {
    fn block(&mut self, block: &Block<'a>) -> Result<()> {
        for (line, statement) in block {
            self.builder.set_srcloc(SourceLoc::new(*line));
            self.statement(statement)?;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Result<()> {
        let flags = MemFlagsData::trusted();
        match statement {
            Statement::Assign(name, value) => {
                let value = self.expr(value)?;
                self.assign(name, value);
            }
            Statement::Store(array, index, value) => {
                let (value, address) = (self.expr(value)?, self.element(array, index)?);
                self.builder.ins().store(flags, value, address, 0);
            }
            Statement::Return(value) => {
                let value = self.expr(value)?;
                self.builder.ins().store(flags, value, self.frame, 0);
                self.builder.ins().return_(&[]);
                let unreachable = self.builder.create_block();
                self.builder.switch_to_block(unreachable);
            }
            Statement::If(condition, then, otherwise) => {
                let [if_false, join] = [(); 2].map(|()| self.builder.create_block());
                self.require(condition, if_false)?;
                self.block(then)?;
                self.jump_and_switch(join, if_false);
                self.block(otherwise)?;
                self.jump_and_switch(join, join);
            }
            Statement::While(condition, body) => {
                let [head, exit] = [(); 2].map(|()| self.builder.create_block());
                self.jump_and_switch(head, head);
                self.require(condition, exit)?;
                self.block(body)?;
                self.jump_and_switch(head, exit);
            }
            Statement::For(name, start, end, body) => {
                let [head, exit] = [(); 2].map(|()| self.builder.create_block());
                let (start, end) = (self.expr(start)?, self.expr(end)?);
                let counter = self.assign(name, start);
                self.jump_and_switch(head, head);
                let now = self.builder.use_var(counter);
                self.compare(IntCC::SignedLessThan, now, end, exit);
                self.block(body)?;
                // It is below `end`, so even a simple front end knows that this cannot overflow.
                let one = self.builder.ins().iconst(I64, 1);
                let next = self.builder.ins().iadd(now, one);
                self.assign(name, next);
                self.jump_and_switch(head, exit);
            }
        }
        Ok(())
    }

    fn expr(&mut self, expr: &Expr<'a>) -> Result<Value> {
        Ok(match expr {
            Expr::Number(number) => self.builder.ins().iconst(I64, *number),
            Expr::Variable(name) => {
                let variable = self.look_up(&self.variables, "variable", name)?;
                self.builder.use_var(variable)
            }
            Expr::Length(name) => self.look_up(&self.arrays, "array", name)?.length,
            Expr::Element(array, index) => {
                let address = self.element(array, index)?;
                (self.builder.ins()).load(I64, MemFlagsData::trusted(), address, 0)
            }
            Expr::Binary(operator, left, right) => {
                let (left, right) = (self.expr(left)?, self.expr(right)?);
                let ins = self.builder.ins();
                let (result, overflows) = match operator {
                    Operator::Add => ins.sadd_overflow(left, right),
                    Operator::Subtract => ins.ssub_overflow(left, right),
                    Operator::Multiply => ins.smul_overflow(left, right),
                    Operator::Divide => return Ok(ins.sdiv(left, right)),
                };
                (self.builder.ins()).trapnz(overflows, TrapCode::INTEGER_OVERFLOW);
                result
            }
        })
    }

    /// The address of `array[index]`. Read as unsigned, a negative index is too large.
    fn element(&mut self, array: &str, index: &Expr<'a>) -> Result<Value> {
        let Array { address, length } = self.look_up(&self.arrays, "array", array)?;
        let index = self.expr(index)?;
        let fits = (self.builder.ins()).icmp(IntCC::UnsignedLessThan, index, length);
        (self.builder.ins()).trapz(fits, TrapCode::HEAP_OUT_OF_BOUNDS);
        let size = self.builder.ins().iconst(I64, i64::from(WORD));
        let offset = self.builder.ins().imul(index, size);
        Ok(self.builder.ins().iadd(address, offset))
    }

    /// Goes on where `condition` holds.
    fn require(&mut self, condition: &Condition<'a>, if_false: ir::Block) -> Result<()> {
        for (left, comparison, right) in condition {
            let (left, right) = (self.expr(left)?, self.expr(right)?);
            self.compare(*comparison, left, right, if_false);
        }
        Ok(())
    }

    fn compare(&mut self, comparison: IntCC, left: Value, right: Value, if_false: ir::Block) {
        let holds = self.builder.ins().icmp(comparison, left, right);
        let if_true = self.builder.create_block();
        self.builder.ins().brif(holds, if_true, &[], if_false, &[]);
        self.builder.switch_to_block(if_true);
    }

    fn jump_and_switch(&mut self, target: ir::Block, next: ir::Block) {
        self.builder.ins().jump(target, &[]);
        self.builder.switch_to_block(next);
    }

    fn assign(&mut self, name: &'a str, value: Value) -> Variable {
        let entry = self.variables.entry(name);
        let variable = *entry.or_insert_with(|| self.builder.declare_var(I64));
        self.builder.def_var(variable, value);
        variable
    }

    fn look_up<T: Copy>(&self, names: &HashMap<&str, T>, what: &str, name: &str) -> Result<T> {
        let line = self.builder.srcloc().bits();
        let found = names.get(name).copied();
        found.ok_or_else(|| format!("line {line}: there is no {what} `{name}`"))
    }
}
