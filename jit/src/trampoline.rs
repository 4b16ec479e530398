//! Calls a function of any signature through one C signature.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{AbiParam, Endianness, Function, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::TargetIsa;

/// Room for any one value.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub(crate) struct Slot(pub [u8; 16]);

impl From<&DataValue> for Slot {
    fn from(value: &DataValue) -> Self {
        let mut slot = Self::default();
        value.write_to_slice_ne(&mut slot.0);
        slot
    }
}

/// Builds `extern "C" fn(*mut Slot)`. It calls the address in the first slot with the arguments
/// in the following ones, and writes the results over those.
pub(crate) fn build(signature: &Signature, isa: &dyn TargetIsa) -> Function {
    let pointer = isa.pointer_type();
    let flags = MemFlagsData::trusted().with_endianness(Endianness::Little);
    let offsets = || (1..).map(|index| index * size_of::<Slot>() as i32);

    let mut func = Function::new();
    func.signature = Signature::new(isa.default_call_conv());
    func.signature.params.push(AbiParam::new(pointer));
    let callee_signature = func.import_signature(signature.clone());
    let block = func.dfg.make_block();
    let slots = func.dfg.append_block_param(block, pointer);

    let mut pos = FuncCursor::new(&mut func);
    pos.insert_block(block);
    let callee = pos.ins().load(pointer, flags, slots, 0);
    let params = signature.params.iter().zip(offsets());
    let args: Vec<_> = params
        .map(|(param, offset)| pos.ins().load(param.value_type, flags, slots, offset))
        .collect();
    let call = pos.ins().call_indirect(callee_signature, callee, &args);
    let results = pos.func.dfg.inst_results(call).to_vec();
    for (result, offset) in results.into_iter().zip(offsets()) {
        pos.ins().store(flags, result, slots, offset);
    }
    pos.ins().return_(&[]);
    func
}
