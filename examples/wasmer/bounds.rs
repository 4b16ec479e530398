//! Wasmer's own tests seldom reach the end of a memory or a table. These do, in each way that the
//! hints and the alias region speak of. `check` runs them on stock Wasmer too.

use wasmer::{Function, FunctionEnv, FunctionEnvMut, Instance, Memory, MemoryType, Module, Store};
use wasmer::{Table, TableType, Type, Value, imports};
use wasmer_types::TrapCode::{self, HeapAccessOutOfBounds, TableAccessOutOfBounds};

const PAGE: u32 = 0x1_0000;

const MEMORIES: [&str; 3] = [
    "(memory 1 4)",
    r#"(import "host" "memory" (memory 1 4))"#,
    "(memory 1 4 shared)",
];
const IMPORTED: &str = MEMORIES[1];

const TABLES: [&str; 2] = [
    "(table 4 8 funcref)",
    r#"(import "host" "table" (table 4 8 funcref))"#,
];

/// Calls a function of `$x` in a new instance, in which `owner` declares a memory or a table.
fn run(owner: &str, body: &str, x: u32) -> Result<u32, TrapCode> {
    let mut store = Store::default();
    let text = format!(
        r#"(module
            (import "host" "grow" (func $grow))
            (import "host" "reset" (func $reset))
            {owner}
            (func (export "f") (param $x i32) (result i32) (local $i i32) {body}))"#
    );
    let module = Module::new(&store, text).unwrap();
    let memory = Memory::new(&mut store, MemoryType::new(1, Some(4), false)).unwrap();
    let table_type = TableType::new(Type::FuncRef, 4, Some(8));
    let table = Table::new(&mut store, table_type, Value::FuncRef(None)).unwrap();
    let host = FunctionEnv::new(&mut store, memory.clone());
    let grow = |mut caller: FunctionEnvMut<Memory>| {
        caller.data().clone().grow(&mut caller, 1).unwrap();
    };
    let reset = |mut caller: FunctionEnvMut<Memory>| {
        caller.data().clone().reset(&mut caller).unwrap();
    };
    let imports = imports! { "host" => {
        "grow" => Function::new_typed_with_env(&mut store, &host, grow),
        "reset" => Function::new_typed_with_env(&mut store, &host, reset),
        "memory" => memory,
        "table" => table,
    }};
    let instance = Instance::new(&mut store, &module, &imports).unwrap();
    let function = instance.exports.get_typed_function::<u32, u32>(&store, "f");
    let result = function.unwrap().call(&mut store, x);
    result.map_err(|error| error.to_trap().expect("only traps are raised"))
}

/// The function gives `result` up to `last`, and traps above it.
fn ends_at(last: u32, result: u32, owner: &str, body: &str) {
    let trap = if TABLES.contains(&owner) {
        TableAccessOutOfBounds
    } else {
        HeapAccessOutOfBounds
    };
    assert_eq!(run(owner, body, last), Ok(result), "{owner}");
    for x in [last + 1, last + 3 * PAGE, u32::MAX - 3, u32::MAX] {
        assert_eq!(run(owner, body, x), Err(trap), "{owner} at {x}");
    }
}

#[test]
fn a_near_field_follows_a_far_one() {
    let body = "(i32.store offset=8 (local.get $x) (i32.const 7))
        (i32.store (local.get $x) (i32.const 1))
        (i32.add (i32.load (local.get $x)) (i32.load offset=8 (local.get $x)))";
    for memory in MEMORIES {
        ends_at(PAGE - 12, 8, memory, body);
    }
}

#[test]
fn a_far_field_follows_a_near_one() {
    let body = "(i32.store (local.get $x) (i32.const 1))
        (i32.load offset=1 (local.get $x))";
    for memory in MEMORIES {
        ends_at(PAGE - 5, 0, memory, body);
    }
}

#[test]
fn a_constant_address_lies_in_the_first_page_or_not() {
    for memory in MEMORIES {
        let load = |address: u32| run(memory, &format!("(i32.load (i32.const {address}))"), 0);
        assert_eq!(load(PAGE - 4), Ok(0));
        assert_eq!(load(PAGE - 3), Err(HeapAccessOutOfBounds));
        assert_eq!(load(3 * PAGE), Err(HeapAccessOutOfBounds));
    }
}

#[test]
fn a_loop_of_stores_runs_off_the_end() {
    let body = "(loop
            (i32.store8 (local.get $i) (i32.const 9))
            (br_if 0 (i32.le_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $x))))
        (i32.load8_u (local.get $x))";
    for memory in MEMORIES {
        ends_at(PAGE - 1, 9, memory, body);
    }
}

#[test]
fn a_memory_grows_and_moves_in_a_loop() {
    let own = MEMORIES.map(|memory| (memory, "(drop (memory.grow (i32.const 1)))"));
    for (memory, grow) in own.into_iter().chain([(IMPORTED, "(call $grow)")]) {
        let body = format!(
            "(loop
                (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
                {grow}
                (br_if 0 (i32.lt_u (i32.load (i32.const 0)) (i32.const 2))))
            (i32.add (i32.load (i32.const 0)) (i32.load (local.get $x)))"
        );
        ends_at(3 * PAGE - 4, 2, memory, &body);
    }
}

#[test]
fn a_table_has_its_minimum_and_no_more() {
    let null = |index: &str| format!("(call_indirect (result i32) {index})");
    for table in TABLES {
        let call = |index: u32| run(table, &null(&format!("(i32.const {index})")), 0);
        assert_eq!(call(3), Err(TrapCode::IndirectCallToNull));
        assert_eq!(call(4), Err(TableAccessOutOfBounds));
    }
}

#[test]
fn a_table_grows_between_two_calls() {
    // The body ends early, to define function 3 after it.
    let body = "(table.set (i32.const 3) (ref.func 3))
        (drop (call_indirect (result i32) (i32.const 3)))
        (drop (table.grow (ref.func 3) (i32.const 2)))
        (call_indirect (result i32) (local.get $x)))
        (func (export \"five\") (result i32) (i32.const 5)";
    for table in TABLES {
        ends_at(5, 5, table, body);
    }
}

#[test]
fn cached_code_is_keyed_by_the_pass() {
    let is_stock = std::env::var("WASMER_PROVE").is_ok_and(|mode| mode == "off");
    let id = Store::default().engine().deterministic_id();
    assert_eq!(id.contains("-prove"), !is_stock, "{id}");
}

/// This breaks the promise of `never-reset`, so `check` uses it to see the audit fail.
#[test]
fn a_reset_empties_the_memory() {
    let body = "(i32.store (local.get $x) (i32.const 1))
        (call $reset)
        (i32.load (local.get $x))";
    assert_eq!(run(IMPORTED, body, 8), Err(HeapAccessOutOfBounds));
}
