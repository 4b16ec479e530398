//! The CLIF for objects and arithmetic. Every reference, index and operation is checked, with no thought
//! given to whether it must be: that is left to clif-prove.
//!
//! A check is a branch to a *deopt exit*: a cold block that saves the variables, calls the runtime and returns.
//!
//! ```text
//!               brif (i <u length), block5, block6
//! block6 cold:  store i, ss0;  v9 = call deoptimize(runtime, BOUNDS, line, ss0, 1);  return v9
//! ```

use crate::layout::{self, Field, MAX_LENGTH, WORD};
use crate::runtime::Reason;
use crate::syntax::Operator;
use clif_prove::Hints;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{AbiParam, FuncRef, InstBuilder, MemFlagsData, Signature, Value};
use cranelift_codegen::ir::{StackSlot, StackSlotData, StackSlotKind};
use cranelift_frontend::{FunctionBuilder, Variable};
use cranelift_module::{Linkage, Module};

pub struct Emitter<'a> {
    pub code: FunctionBuilder<'a>,
    pub hints: Hints,
    /// The variables that a deopt exit saves.
    pub saved: Vec<Variable>,
    save_area: StackSlot,
    runtime: Value,
    new_array: FuncRef,
    push: FuncRef,
    deoptimize: FuncRef,
}

/// A signature with so many words.
pub fn signature(module: &impl Module, params: usize, results: usize) -> Signature {
    let mut signature = module.make_signature();
    signature.params = vec![AbiParam::new(I64); params];
    signature.returns = vec![AbiParam::new(I64); results];
    signature
}

impl<'a> Emitter<'a> {
    pub fn new(
        mut code: FunctionBuilder<'a>,
        runtime: Value,
        module: &mut impl Module,
    ) -> crate::Result<Self> {
        let mut import = |name, params, results| -> crate::Result<_> {
            let id = module.declare_function(
                name,
                Linkage::Import,
                &signature(module, params, results),
            )?;
            Ok((id, module.declare_func_in_func(id, code.func)))
        };
        let (allocator, new_array) = import("new_array", 2, 1)?;
        let (_, push) = import("push", 3, 0)?;
        let (_, deoptimize) = import("deoptimize", 5, 1)?;
        let save_area = code.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            WORD as u32,
            3,
        ));
        Ok(Self {
            code,
            hints: layout::hints(allocator),
            saved: Vec::new(),
            save_area,
            runtime,
            new_array,
            push,
            deoptimize,
        })
    }

    pub fn constant(&mut self, number: i64) -> Value {
        self.code.ins().iconst(I64, number)
    }

    /// Goes on where `passes` is not zero.
    fn check(&mut self, passes: Value, reason: Reason) {
        let [passed, failed] = [(); 2].map(|()| self.code.create_block());
        self.code.ins().brif(passes, passed, &[], failed, &[]);
        // The cold mark is what makes this branch a check to clif-prove, and not the program's own logic.
        self.code.set_cold_block(failed);
        self.code.switch_to_block(failed);

        let area = self.code.ins().stack_addr(I64, self.save_area, 0);
        for (&variable, index) in self.saved.iter().zip(0..) {
            let value = self.code.use_var(variable);
            self.code
                .ins()
                .store(MemFlagsData::trusted(), value, area, index * WORD);
            self.code.func.sized_stack_slots[self.save_area].size = ((index + 1) * WORD) as u32;
        }
        let numbers = [
            reason as i64,
            self.code.srcloc().bits().into(),
            self.saved.len() as i64,
        ];
        let [reason, line, count] = numbers.map(|number| self.constant(number));
        let call = self
            .code
            .ins()
            .call(self.deoptimize, &[self.runtime, reason, line, area, count]);
        let result = self.code.inst_results(call)[0];
        self.code.ins().return_(&[result]);
        self.code.switch_to_block(passed);
    }

    /// Read as unsigned, a negative `index` is too large.
    fn check_below(&mut self, index: Value, limit: Value, reason: Reason) {
        let fits = self.code.ins().icmp(IntCC::UnsignedLessThan, index, limit);
        self.check(fits, reason);
    }

    pub fn arithmetic(&mut self, operator: Operator, a: Value, b: Value) -> Value {
        let (result, overflows) = match operator {
            Operator::Add => self.code.ins().sadd_overflow(a, b),
            Operator::Subtract => self.code.ins().ssub_overflow(a, b),
            Operator::Multiply => self.code.ins().smul_overflow(a, b),
            Operator::Divide => return self.divide(a, b),
        };
        let zero = self.code.ins().iconst(I8, 0);
        let fits = self.code.ins().icmp(IntCC::Equal, overflows, zero);
        self.check(fits, Reason::Overflow);
        result
    }

    fn divide(&mut self, a: Value, b: Value) -> Value {
        self.check(b, Reason::DivisionByZero);
        let differs = [(a, i64::MIN), (b, -1)].map(|(value, number)| {
            let number = self.constant(number);
            self.code.ins().icmp(IntCC::NotEqual, value, number)
        });
        let fits = self.code.ins().bor(differs[0], differs[1]);
        self.check(fits, Reason::Overflow);
        self.code.ins().sdiv(a, b)
    }

    /// A field of an object, which may be null.
    pub fn field(&mut self, object: Value, field: Field) -> Value {
        self.check(object, Reason::Null);
        self.load(object, field)
    }

    /// A hint on a region names the offset that is written in the load, so that of the field goes there.
    pub fn load(&mut self, address: Value, field: Field) -> Value {
        let flags = field.flags(self.code.func);
        self.code.ins().load(I64, flags, address, field.offset())
    }

    pub fn store(&mut self, address: Value, field: Field, value: Value) {
        let flags = field.flags(self.code.func);
        self.code.ins().store(flags, value, address, field.offset());
    }

    /// The address at which [`Emitter::load`] finds `array[index]`.
    pub fn element(&mut self, array: Value, index: Value) -> Value {
        let length = self.field(array, Field::ArrayLength);
        self.check_below(index, length, Reason::Bounds);
        let size = self.constant(WORD.into());
        let offset = self.code.ins().imul(index, size);
        self.code.ins().iadd(array, offset)
    }

    /// The same for a list. As if its `get` had been inlined, the index is checked twice.
    pub fn list_element(&mut self, list: Value, index: Value) -> Value {
        let size = self.field(list, Field::ListSize);
        self.check_below(index, size, Reason::Bounds);
        let data = self.field(list, Field::ListData);
        self.element(data, index)
    }

    pub fn new_array(&mut self, length: Value) -> Value {
        let limit = self.constant(MAX_LENGTH + 1);
        self.check_below(length, limit, Reason::BadLength);
        let call = self
            .code
            .ins()
            .call(self.new_array, &[self.runtime, length]);
        let array = self.code.inst_results(call)[0];
        // This load is there only for the hint to name, and costs nothing.
        let loaded = self.load(array, Field::ArrayLength);
        self.hints.relate_values(loaded, IntCC::Equal, length);
        array
    }

    pub fn push(&mut self, list: Value, value: Value) {
        self.check(list, Reason::Null);
        self.code
            .ins()
            .call(self.push, &[self.runtime, list, value]);
    }
}
