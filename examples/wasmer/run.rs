//! `run MODULE [ARGUMENT]` compiles a program of `examples/wasmtime/programs`, and prints the size
//! of its code on stderr. Given an argument, it also runs it, with just enough of WASI.

use anyhow::{Context, Result};
use std::io::{Write, stdout};
use std::{env, fs, process};
use wasmer::{Function, FunctionEnv, FunctionEnvMut, Instance, Memory, MemoryView, Module, Store};

struct Host {
    memory: Option<Memory>,
    /// With its final NUL.
    argument: Vec<u8>,
}

type Caller<'a> = FunctionEnvMut<'a, Host>;

const SUCCESS: u32 = 0;
const NOT_SUPPORTED: u32 = 58;

fn main() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let path = arguments.next().context("usage: run MODULE [ARGUMENT]")?;
    let mut store = Store::default();
    let module = Module::new(&store, fs::read(&path).context(path)?)?;
    let functions = module
        .sys_artifact()
        .and_then(|artifact| artifact.finished_function_extents())
        .context("the module has no native code")?;
    let size: usize = functions.iter().map(|(_, extent)| extent.length).sum();
    eprintln!("code {size}");

    let Some(argument) = arguments.next() else {
        return Ok(());
    };
    let host = Host {
        memory: None,
        argument: format!("{argument}\0").into_bytes(),
    };
    let host = FunctionEnv::new(&mut store, host);
    let imports = wasmer::imports! { "wasi_snapshot_preview1" => {
        "args_sizes_get" => Function::new_typed_with_env(&mut store, &host, args_sizes_get),
        "args_get" => Function::new_typed_with_env(&mut store, &host, args_get),
        "fd_write" => Function::new_typed_with_env(&mut store, &host, fd_write),
        "fd_close" => Function::new_typed(&mut store, |_: u32| NOT_SUPPORTED),
        "fd_fdstat_get" => Function::new_typed(&mut store, |_: u32, _: u32| NOT_SUPPORTED),
        "fd_seek" => Function::new_typed(&mut store, |_: u32, _: u64, _: u32, _: u32| NOT_SUPPORTED),
        "proc_exit" => Function::new_typed(&mut store, proc_exit),
    }};
    let instance = Instance::new(&mut store, &module, &imports)?;
    host.as_mut(&mut store).memory = Some(instance.exports.get_memory("memory")?.clone());
    let start = instance.exports.get_function("_start")?;
    start.call(&mut store, &[])?;
    Ok(())
}

fn view<'a>(caller: &'a Caller) -> MemoryView<'a> {
    caller.data().memory.as_ref().unwrap().view(caller)
}

fn read(caller: &Caller, address: u32) -> u32 {
    let mut bytes = [0; 4];
    view(caller).read(address.into(), &mut bytes).unwrap();
    u32::from_le_bytes(bytes)
}

fn write(caller: &Caller, address: u32, value: u32) {
    let bytes = value.to_le_bytes();
    view(caller).write(address.into(), &bytes).unwrap();
}

fn args_sizes_get(caller: Caller, count: u32, size: u32) -> u32 {
    write(&caller, count, 2);
    write(&caller, size, caller.data().argument.len() as u32);
    SUCCESS
}

/// No program reads its name, so the one string serves as that too.
fn args_get(caller: Caller, pointers: u32, text: u32) -> u32 {
    let argument = &caller.data().argument;
    view(&caller).write(text.into(), argument).unwrap();
    write(&caller, pointers, text);
    write(&caller, pointers + 4, text);
    SUCCESS
}

fn fd_write(caller: Caller, _file: u32, vectors: u32, count: u32, written: u32) -> u32 {
    let mut total = 0;
    for vector in (0..count).map(|index| vectors + 8 * index) {
        let (start, length) = (read(&caller, vector), read(&caller, vector + 4));
        let mut bytes = vec![0; length as usize];
        view(&caller).read(start.into(), &mut bytes).unwrap();
        stdout().write_all(&bytes).unwrap();
        total += length;
    }
    write(&caller, written, total);
    SUCCESS
}

fn proc_exit(status: i32) {
    process::exit(status)
}
