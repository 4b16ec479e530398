//! From a program to CLIF: its types, variables and control flow.

use crate::Result;
use crate::emit::{Emitter, signature};
use crate::layout::{Field, WORD};
use crate::syntax::{Block, Condition, Expr, Program, Statement, Type};
use clif_prove::Hints;
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, SourceLoc, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{FuncId, Module};
use std::collections::HashMap;

/// Declares a function of the runtime and of a pointer to the arguments, and gives its body and its hints.
/// The source location of an instruction is its line.
pub fn translate(
    program: &Program<'_>,
    module: &mut impl Module,
) -> Result<(FuncId, Context, Hints)> {
    let (mut ctx, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    ctx.func.signature = signature(module, 2, 1);
    let id = module.declare_anonymous_function(&ctx.func.signature)?;
    let mut code = FunctionBuilder::new(&mut ctx.func, &mut scratch);
    let entry = code.create_block();
    code.append_block_params_for_function_params(entry);
    code.switch_to_block(entry);
    code.set_srcloc(SourceLoc::new(1));
    let [runtime, arguments] = [0, 1].map(|index| code.block_params(entry)[index]);

    let mut translator = Translator {
        out: Emitter::new(code, runtime, module)?,
        variables: HashMap::new(),
    };
    for (&(name, ty), index) in program.params.iter().zip(0..) {
        let flags = MemFlagsData::trusted();
        let object = translator
            .out
            .code
            .ins()
            .load(I64, flags, arguments, index * WORD);
        translator.assign(name, (object, ty))?;
    }
    translator.block(&program.body)?;
    let zero = translator.out.constant(0);
    let Emitter {
        mut code, hints, ..
    } = translator.out;
    code.ins().return_(&[zero]);
    code.seal_all_blocks();
    code.finalize(module.target_config());
    Ok((id, ctx, hints))
}

struct Translator<'a> {
    out: Emitter<'a>,
    /// One that has not been assigned on the path taken is 0, or null.
    variables: HashMap<&'a str, (Variable, Type)>,
}

impl<'a> Translator<'a> {
    fn block(&mut self, block: &Block<'a>) -> Result<()> {
        for (line, statement) in block {
            self.out.code.set_srcloc(SourceLoc::new(*line));
            self.statement(statement)?;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Result<()> {
        match statement {
            Statement::Assign(name, value) => {
                let value = self.expr(value)?;
                self.assign(name, value)?;
            }
            Statement::Store(object, index, value) => {
                let (value, found) = self.expr(value)?;
                let (address, field, ty) = self.element(object, index)?;
                self.expect(ty, found)?;
                self.out.store(address, field, value);
            }
            Statement::Push(list, value) => {
                let (list, value) = (self.typed(list, Type::List)?, self.typed(value, Type::Int)?);
                self.out.push(list, value);
            }
            Statement::Return(value) => {
                let value = self.typed(value, Type::Int)?;
                self.out.code.ins().return_(&[value]);
                let unreachable = self.out.code.create_block();
                self.out.code.switch_to_block(unreachable);
            }
            Statement::If(condition, then, otherwise) => {
                let [if_false, join] = [(); 2].map(|()| self.out.code.create_block());
                self.require(condition, if_false)?;
                self.block(then)?;
                self.jump_and_switch(join, if_false);
                self.block(otherwise)?;
                self.jump_and_switch(join, join);
            }
            Statement::While(condition, body) => {
                let [head, exit] = [(); 2].map(|()| self.out.code.create_block());
                self.jump_and_switch(head, head);
                self.require(condition, exit)?;
                self.block(body)?;
                self.jump_and_switch(head, exit);
            }
            Statement::For(name, start, end, body) => {
                let [head, exit] = [(); 2].map(|()| self.out.code.create_block());
                let (start, end) = (self.typed(start, Type::Int)?, self.typed(end, Type::Int)?);
                let counter = self.assign(name, (start, Type::Int))?;
                self.jump_and_switch(head, head);
                let now = self.out.code.use_var(counter);
                self.compare(IntCC::SignedLessThan, now, end, exit);
                self.block(body)?;
                // It is below `end`, so even a simple front end knows that this cannot overflow.
                let one = self.out.constant(1);
                let next = self.out.code.ins().iadd(now, one);
                self.out.code.def_var(counter, next);
                self.jump_and_switch(head, exit);
            }
        }
        Ok(())
    }

    fn expr(&mut self, expr: &Expr<'a>) -> Result<(Value, Type)> {
        Ok(match expr {
            Expr::Number(number) => (self.out.constant(*number), Type::Int),
            Expr::Variable(name) => {
                let Some(&(variable, ty)) = self.variables.get(name) else {
                    return self.refuse(format!("there is no variable `{name}`"));
                };
                (self.out.code.use_var(variable), ty)
            }
            Expr::Length(object) => {
                let (object, field) = match self.expr(object)? {
                    (array, Type::Array | Type::Rows) => (array, Field::ArrayLength),
                    (list, Type::List) => (list, Field::ListSize),
                    (_, Type::Int) => return self.refuse("an integer has no length"),
                };
                (self.out.field(object, field), Type::Int)
            }
            Expr::New(length) => {
                let length = self.typed(length, Type::Int)?;
                (self.out.new_array(length), Type::Array)
            }
            Expr::Element(object, index) => {
                let (address, field, ty) = self.element(object, index)?;
                (self.out.load(address, field), ty)
            }
            Expr::Binary(operator, left, right) => {
                let (left, right) = (self.typed(left, Type::Int)?, self.typed(right, Type::Int)?);
                (self.out.arithmetic(*operator, left, right), Type::Int)
            }
        })
    }

    /// The address, the field and the type of `object[index]`.
    fn element(&mut self, object: &Expr<'a>, index: &Expr<'a>) -> Result<(Value, Field, Type)> {
        let ((object, ty), index) = (self.expr(object)?, self.typed(index, Type::Int)?);
        Ok(match ty {
            Type::Array => (
                self.out.element(object, index),
                Field::IntElement,
                Type::Int,
            ),
            Type::Rows => (
                self.out.element(object, index),
                Field::RowElement,
                Type::Array,
            ),
            Type::List => (
                self.out.list_element(object, index),
                Field::IntElement,
                Type::Int,
            ),
            Type::Int => return self.refuse("an integer has no elements"),
        })
    }

    /// Goes on where `condition` holds.
    fn require(&mut self, condition: &Condition<'a>, if_false: ir::Block) -> Result<()> {
        for (left, comparison, right) in condition {
            let (left, right) = (self.typed(left, Type::Int)?, self.typed(right, Type::Int)?);
            self.compare(*comparison, left, right, if_false);
        }
        Ok(())
    }

    fn compare(&mut self, comparison: IntCC, left: Value, right: Value, if_false: ir::Block) {
        let code = &mut self.out.code;
        let (holds, if_true) = (
            code.ins().icmp(comparison, left, right),
            code.create_block(),
        );
        code.ins().brif(holds, if_true, &[], if_false, &[]);
        code.switch_to_block(if_true);
    }

    fn jump_and_switch(&mut self, target: ir::Block, next: ir::Block) {
        self.out.code.ins().jump(target, &[]);
        self.out.code.switch_to_block(next);
    }

    /// The first assignment gives a variable its type.
    fn assign(&mut self, name: &'a str, (value, found): (Value, Type)) -> Result<Variable> {
        let (variable, ty) = *self.variables.entry(name).or_insert_with(|| {
            let variable = self.out.code.declare_var(I64);
            self.out
                .saved
                .extend((found == Type::Int).then_some(variable));
            (variable, found)
        });
        self.expect(ty, found)?;
        self.out.code.def_var(variable, value);
        Ok(variable)
    }

    fn typed(&mut self, expr: &Expr<'a>, ty: Type) -> Result<Value> {
        let (value, found) = self.expr(expr)?;
        self.expect(ty, found).map(|()| value)
    }

    /// The alias regions are true only because no object is ever used as another type.
    fn expect(&self, ty: Type, found: Type) -> Result<()> {
        if found != ty {
            return self.refuse(format!("expected {ty}, found {found}"));
        }
        Ok(())
    }

    fn refuse<T>(&self, cause: impl std::fmt::Display) -> Result<T> {
        Err(format!("line {}: {cause}", self.out.code.srcloc().bits()).into())
    }
}
