//! `stack_maps keep_objects`, with a collector that finds its roots by Cranelift's stack maps, moves every
//! object and poisons the old copy.

use crate::support::{Case, LEVELS, find_all, host};
use clif_prove::{Config, Effort, Hints, Place};
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, Function, InstBuilder, MemFlagsData, Opcode, Signature, TrapCode,
    UserFuncName, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use std::cell::RefCell;
use std::collections::HashMap;

const CAPACITY: usize = 8;
const OBJECTS: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy)]
struct Object {
    length: u32,
    /// Another object, or null.
    other: *mut Object,
    elements: [u64; CAPACITY],
}

const POISON: Object = Object {
    length: 1,
    other: std::ptr::null_mut(),
    elements: [1 << 40; CAPACITY],
};

#[derive(Default)]
struct Heap {
    /// For each return address, the offsets of the roots from the stack pointer.
    stack_maps: HashMap<usize, Vec<usize>>,
    /// Every object there has been. None is freed, so that an old address finds poison.
    objects: Vec<*mut Object>,
}

thread_local! {
    static HEAP: RefCell<Heap> = RefCell::default();
}

impl Heap {
    fn allocate(&mut self, object: Object) -> *mut Object {
        *self.objects.push_mut(Box::into_raw(Box::new(object)))
    }

    fn evacuate(
        &mut self,
        old: *mut Object,
        moved: &mut HashMap<*mut Object, *mut Object>,
    ) -> *mut Object {
        if let Some(&new) = moved.get(&old) {
            return new;
        }
        // SAFETY: it is not null, so `allocate` has made it.
        let mut object = unsafe { old.replace(POISON) };
        object.other = self.evacuate(object.other, moved);
        *moved.entry(old).or_insert(self.allocate(object))
    }
}

/// Gets the frame pointer and the return address of the function that the mutator has called.
extern "C" fn collect(frame: *mut u8, return_address: usize) {
    HEAP.with_borrow_mut(|heap| {
        let mut moved = HashMap::from([(std::ptr::null_mut(), std::ptr::null_mut())]);
        for offset in heap.stack_maps[&return_address].clone() {
            // SAFETY: the mutator's stack pointer is two words above that frame pointer.
            unsafe {
                let root = frame.add(16 + offset).cast::<*mut Object>();
                *root = heap.evacuate(*root, &mut moved);
            }
        }
    });
}

fn build(
    isa: &dyn TargetIsa,
    params: usize,
    results: usize,
    body: impl FnOnce(&mut FunctionBuilder<'_>, &[Value]),
) -> Function {
    let mut func =
        Function::with_name_signature(UserFuncName::default(), signature(isa, params, results));
    let mut context = FunctionBuilderContext::new();
    let mut code = FunctionBuilder::new(&mut func, &mut context);
    let entry = code.create_block();
    code.append_block_params_for_function_params(entry);
    code.switch_to_block(entry);
    let params = code.block_params(entry).to_vec();
    body(&mut code, &params);
    code.seal_all_blocks();
    code.finalize(isa.frontend_config());
    func
}

fn signature(isa: &dyn TargetIsa, params: usize, results: usize) -> Signature {
    let mut signature = Signature::new(isa.default_call_conv());
    signature.params = vec![AbiParam::new(I64); params];
    signature.returns = vec![AbiParam::new(I64); results];
    signature
}

fn safepoint(isa: &dyn TargetIsa) -> Function {
    build(isa, 0, 0, |code, _| {
        let args = [
            code.ins().get_frame_pointer(I64),
            code.ins().get_return_address(I64),
        ];
        let (signature, callee) = (
            code.import_signature(signature(isa, 2, 0)),
            code.ins().iconst(I64, collect as *const () as i64),
        );
        code.ins().call_indirect(signature, callee, &args);
        code.ins().return_(&[]);
    })
}

/// `n = a.other.length; for i in 0..n { poll(); sum += a.other[i] }`, with every access checked.
fn mutator(isa: &dyn TargetIsa) -> Case {
    let func = build(isa, 2, 1, |code, params| {
        let region = AliasRegionData {
            user_id: OBJECTS,
            description: "header".into(),
        };
        let header = MemFlagsData::trusted()
            .with_alias_region(Some(code.func.dfg.alias_regions.insert(region)));
        let [array, index, sum] = [I64, I32, I64].map(|ty| code.declare_var(ty));
        code.declare_var_needs_stack_map(array);
        code.def_var(array, params[0]);
        let other_and_length = |code: &mut FunctionBuilder<'_>| {
            let array = code.use_var(array);
            code.ins().trapz(array, TrapCode::unwrap_user(1));
            let other = code.ins().load(I64, header, array, 8);
            code.ins().trapz(other, TrapCode::unwrap_user(1));
            (other, code.ins().load(I32, header, other, 0))
        };
        let (_, count) = other_and_length(code);
        for (variable, ty) in [(index, I32), (sum, I64)] {
            let zero = code.ins().iconst(ty, 0);
            code.def_var(variable, zero);
        }
        let [head, body, exit] = [(); 3].map(|()| code.create_block());
        code.ins().jump(head, &[]);

        code.switch_to_block(head);
        let i = code.use_var(index);
        let goes_on = code.ins().icmp(IntCC::UnsignedLessThan, i, count);
        code.ins().brif(goes_on, body, &[], exit, &[]);

        code.switch_to_block(body);
        let poll = code.import_signature(signature(isa, 0, 0));
        code.ins().call_indirect(poll, params[1], &[]);
        let (other, length) = other_and_length(code);
        let fits = code.ins().icmp(IntCC::UnsignedLessThan, i, length);
        code.ins().trapz(fits, TrapCode::HEAP_OUT_OF_BOUNDS);
        let (wide, eight) = (code.ins().uextend(I64, i), code.ins().iconst(I64, 8));
        let offset = code.ins().imul(wide, eight);
        let address = code.ins().iadd(other, offset);
        let element = code.ins().load(I64, MemFlagsData::trusted(), address, 16);
        let (total, one) = (code.use_var(sum), code.ins().iconst(I32, 1));
        let (total, next) = (code.ins().iadd(total, element), code.ins().iadd(i, one));
        code.def_var(sum, total);
        code.def_var(index, next);
        code.ins().jump(head, &[]);

        code.switch_to_block(exit);
        let total = code.use_var(sum);
        code.ins().return_(&[total]);
    });
    let mut hints = Hints::new();
    hints.loads(I32, Place::region(OBJECTS)).stable();
    hints.loads(I64, Place::region(OBJECTS).offset(8)).stable();
    Case {
        func,
        hints,
        comments: Vec::new(),
    }
}

/// Gives the mutator's result, and how many objects there have been.
fn run(mutator: Function) -> (u64, usize) {
    let isa = host("none");
    let mut module = JITModule::new(JITBuilder::with_isa(isa.clone(), default_libcall_names()));
    let [(safepoint, _), (mutator, compiled)] = [safepoint(&*isa), mutator].map(|func| {
        let id = module.declare_anonymous_function(&func.signature).unwrap();
        let mut ctx = Context::for_function(func);
        module.define_function(id, &mut ctx).unwrap();
        (id, ctx)
    });
    module.finalize_definitions().unwrap();
    let [safepoint, mutator] = [safepoint, mutator].map(|id| module.get_finalized_function(id));

    let mut heap = Heap::default();
    for (offset, _, map) in compiled.compiled_code().unwrap().buffer.user_stack_maps() {
        let roots = map.entries().map(|(_, offset)| offset as usize);
        heap.stack_maps
            .insert(mutator as usize + *offset as usize, roots.collect());
    }
    let other = heap.allocate(Object {
        length: 5,
        elements: [1, 2, 3, 4, 5, 6, 7, 8],
        ..POISON
    });
    let array = heap.allocate(Object { other, ..POISON });
    HEAP.set(heap);
    // SAFETY: that is its signature.
    let mutator: extern "C" fn(*mut Object, *const u8) -> u64 =
        unsafe { std::mem::transmute(mutator) };
    (mutator(array, safepoint), HEAP.take().objects.len())
}

#[test]
fn checks_go_and_no_old_address_is_used() {
    for (level, effort) in LEVELS
        .into_iter()
        .flat_map(|level| [(level, Effort::Default), (level, Effort::Thorough)])
    {
        let (isa, config) = (host(level), Config::default().effort(effort));
        let mut case = mutator(&*isa);
        let traps = |func: &Function| {
            find_all(func, Opcode::Trapz).len() + find_all(func, Opcode::Trapnz).len()
        };
        assert!(
            traps(&case.optimize(config.clone(), &*isa).0) >= 5,
            "nothing may go without the hint"
        );

        case.hints.stack_maps_keep_objects();
        let (func, _) = case.optimize(config.clone(), &*isa);
        assert_eq!(
            traps(&func),
            2,
            "only those before the loop may stay in {func}"
        );
        // Each of the five trips moves both objects.
        assert_eq!(run(func), (15, 12));
        assert_eq!(run(case.optimize(config.audit(true), &*isa).0), (15, 12));
    }
}
