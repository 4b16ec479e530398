//! Modules from wasm-smith. A seed fixes the module, its arguments, and whether it is inlined.

use super::{Variant, catch_panic, in_each_mode, test_engine};
use crate::{engine::Checks, pass::Pass};
use arbitrary::Unstructured;
use fastrand::Rng;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{ops::Range, sync::Arc};
use wasm_smith::{InstructionKind, InstructionKinds, MemoryOffsetChoices};
use wasmtime::error::Context;
use wasmtime::{
    Engine, Extern, Inlining, Instance, Module, Result, Store, StoreLimits, StoreLimitsBuilder,
    Trap, Val, ValType, bail, ensure,
};

const PAGE: u64 = 1 << 16;
const MAX_PAGES: u64 = 4;
/// The calls and loop iterations that an instance may make; few enough to fit the stack.
const FUEL: u32 = 200;
/// Each has a new instance, with new fuel.
const ROUNDS: u32 = 4;

#[derive(Default)]
struct Counts {
    /// Modules in which the pass rewrote something.
    changed: u64,
    returns: usize,
    traps: usize,
    checks: clif_prove::Tally,
}

/// One thing that a run showed.
#[derive(Debug, PartialEq)]
enum Event {
    Returned(String, Vec<String>),
    /// A trap, an exception, or a limit of the store.
    Stopped(String, String),
    State(String, String),
}

pub fn check(seeds: Range<u64>) -> Result<()> {
    let modes = in_each_mode(|checks| compare_all(checks, seeds.clone()))?;
    println!("no difference for seeds {seeds:?}:");
    println!("checks   modules changed  checks removed   of  calls that return  that trap");
    for (checks, counts) in modes {
        let (removed, found) = (counts.checks.removed, counts.checks.found);
        println!(
            "{checks:<8}{:>16}{removed:>11}{found:>10}{:>19}{:>11}",
            counts.changed, counts.returns, counts.traps
        );
    }
    Ok(())
}

fn compare_all(checks: Checks, seeds: Range<u64>) -> Result<Counts> {
    let passes = Variant::ALL.map(Variant::pass);
    let plain = &passes[Variant::Plain as usize];
    let engines = |pass: Option<&Arc<Pass>>| -> Result<[Engine; 2]> {
        let engine = |inlining| {
            let mut config = checks.config();
            config.compiler_inlining(inlining);
            test_engine(config, pass)
        };
        Ok([engine(Inlining::No)?, engine(Inlining::Yes)?])
    };
    let stock = engines(None)?;
    let with_pass = passes.iter().map(|pass| engines(Some(pass)));
    let with_pass = with_pass.collect::<Result<Vec<_>>>()?;

    let mut counts = Counts::default();
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let inlined = usize::from(rng.bool());
        let wasm = generate(&mut rng).with_context(|| format!("seed {seed}"))?;
        let rewrites = plain.report().rewrites();
        let expected = observe(&stock[inlined], &wasm, rng.clone())
            .with_context(|| format!("seed {seed}, --checks {checks}, stock"))?;
        for (variant, engines) in Variant::ALL.iter().zip(&with_pass) {
            let events = catch_panic(|| observe(&engines[inlined], &wasm, rng.clone()));
            if let Err(error) = events.and_then(|events| same(&events, &expected)) {
                let (_, path) = tempfile::NamedTempFile::with_suffix(".wasm")?.keep()?;
                std::fs::write(&path, &wasm)?;
                let path = path.display();
                bail!("seed {seed} (kept as {path}), --checks {checks}, {variant}: {error:#}");
            }
        }
        counts.changed += u64::from(plain.report().rewrites() > rewrites);
        for event in expected {
            counts.returns += usize::from(matches!(event, Event::Returned(..)));
            counts.traps += usize::from(matches!(event, Event::Stopped(..)));
        }
    }
    counts.checks = plain.report().checks();
    Ok(counts)
}

fn same(events: &[Event], expected: &[Event]) -> Result<()> {
    for (event, expected) in events.iter().zip(expected) {
        // Frames differ in size, so nothing after this can be compared.
        let overflow = Trap::StackOverflow.to_string();
        let overflowed =
            |event: &Event| matches!(event, Event::Stopped(_, why) if *why == overflow);
        if overflowed(event) || overflowed(expected) {
            return Ok(());
        }
        ensure!(event == expected, "{event:?}; stock: {expected:?}");
    }
    ensure!(events.len() == expected.len(), "the runs differ in length");
    Ok(())
}

/// A module that ends, and that has one right behaviour.
fn generate(rng: &mut Rng) -> Result<Vec<u8>> {
    use InstructionKind::{Control, MemoryInt, NumericInt, Parametric, Table, Variable};
    // Most modules keep to what the pass reasons about.
    let integers_only = rng.u8(..4) > 0;
    let config = wasm_smith::Config {
        allowed_instructions: if integers_only {
            InstructionKinds::new(&[Control, MemoryInt, NumericInt, Parametric, Table, Variable])
        } else {
            InstructionKinds::all()
        },
        allow_floats: !integers_only,
        simd_enabled: !integers_only,
        gc_enabled: !integers_only,
        exceptions_enabled: !integers_only,
        // These two have more than one right behaviour, or wait for ever.
        relaxed_simd_enabled: false,
        threads_enabled: false,
        canonicalize_nans: true,
        custom_page_sizes_enabled: true,
        wide_arithmetic_enabled: true,
        // Puts a test of its own before each access: food for the pass, and longer runs.
        disallow_traps: integers_only && rng.bool(),
        limit_arrays_in_const_exprs: true,
        export_everything: true,
        allow_start_export: false,
        min_types: 2,
        max_types: 8,
        min_funcs: 4,
        max_funcs: 10,
        max_instructions: 400,
        max_imports: 3,
        max_globals: 8,
        max_tags: 3,
        max_data_segments: 1,
        max_element_segments: 2,
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: MAX_PAGES * PAGE,
        max_memory64_bytes: (MAX_PAGES * PAGE).into(),
        memory_offset_choices: MemoryOffsetChoices(95, 4, 1),
        max_tables: 2,
        max_table_elements: 100,
        ..Default::default()
    };
    // Small bytes make small constants, and so accesses that are within bounds.
    let attempt = |_| {
        let zeros = rng.u8(..160);
        let byte = |_| if rng.u8(..) < zeros { 0 } else { rng.u8(..) };
        let bytes: Vec<_> = (0..20_000).map(byte).collect();
        wasm_smith::Module::new(config.clone(), &mut Unstructured::new(&bytes)).ok()
    };
    // Some bytes lead to no module that meets the minimums.
    let module = (0..100).find_map(attempt);
    let mut module = module.context("wasm-smith cannot meet its settings")?;
    module
        .ensure_termination(FUEL)
        .map_err(wasmtime::Error::from_anyhow)?;
    Ok(module.to_bytes())
}

/// Calls every function, and looks at every memory, table and global after each round.
fn observe(engine: &Engine, wasm: &[u8], mut rng: Rng) -> Result<Vec<Event>> {
    let module = Module::from_binary(engine, wasm)?;
    let stopped = |name: &str, error: wasmtime::Error| {
        Event::Stopped(name.to_owned(), error.root_cause().to_string())
    };
    let mut events = Vec::new();
    for _ in 0..ROUNDS {
        let (mut store, instance) = match instantiate(&module) {
            Ok(made) => made,
            Err(error) => return Ok(vec![stopped("instantiation", error)]),
        };
        let exports = instance.exports(&mut store);
        let exports = exports.map(|export| (export.name().to_owned(), export.into_extern()));
        let mut exports: Vec<_> = exports.collect();
        rng.shuffle(&mut exports);

        for (name, export) in &exports {
            let Extern::Func(func) = export else { continue };
            let ty = func.ty(&store);
            let args: Option<Vec<_>> = ty.params().map(|ty| argument(&ty, &mut rng)).collect();
            let Some(args) = args else { continue };
            let mut results = vec![Val::I32(0); ty.results().len()];
            events.push(match func.call(&mut store, &args, &mut results) {
                Ok(()) => Event::Returned(name.clone(), results.iter().map(describe).collect()),
                Err(error) => stopped(name, error),
            });
            store.take_pending_exception();
        }
        for (name, export) in exports {
            events.extend(state(&mut store, &export).map(|state| Event::State(name, state)));
        }
    }
    Ok(events)
}

fn instantiate(module: &Module) -> Result<(Store<StoreLimits>, Instance)> {
    let limits = StoreLimitsBuilder::new()
        .memory_size((4 * MAX_PAGES * PAGE) as usize)
        .table_elements(1000);
    let mut store = Store::new(module.engine(), limits.build());
    store.limiter(|limits| limits);
    let imports = module.imports();
    let imports = imports.map(|import| import.ty().default_value(&mut store));
    let imports = imports.collect::<Result<Vec<_>>>()?;
    let instance = Instance::new(&mut store, module, &imports)?;
    Ok((store, instance))
}

/// Integers lie near the edges of memories and of their types. Some references have no default.
fn argument(ty: &ValType, rng: &mut Rng) -> Option<Val> {
    let edge = match rng.u8(..8) {
        0..3 => 16,
        3..6 => rng.u64(..=MAX_PAGES) * PAGE,
        6 => 1 << [31, 32, 63][rng.usize(..3)],
        _ => rng.u64(..),
    };
    let number = edge.wrapping_add_signed(rng.i64(-16..=8));
    match ty {
        ValType::I32 => Some(Val::I32(number as i32)),
        ValType::I64 => Some(Val::I64(number as i64)),
        _ => ty.default_value(),
    }
}

fn state(store: &mut Store<StoreLimits>, export: &Extern) -> Option<String> {
    Some(match export {
        Extern::Global(global) => describe(&global.get(store)),
        Extern::Memory(memory) => {
            let (data, mut hasher) = (memory.data(store), DefaultHasher::new());
            data.hash(&mut hasher);
            format!("{} bytes, hash {:x}", data.len(), hasher.finish())
        }
        Extern::Table(table) => (0..table.size(&*store))
            .filter_map(|index| table.get(&mut *store, index))
            .map(|element| if element.is_null() { '.' } else { '#' })
            .collect(),
        _ => return None,
    })
}

/// Numbers by their bits; references, which differ from store to store, only as null or not.
fn describe(value: &Val) -> String {
    match value.ref_() {
        Some(reference) if reference.is_null() => "null".to_owned(),
        Some(_) => "a reference".to_owned(),
        None => format!("{value:?}"),
    }
}
