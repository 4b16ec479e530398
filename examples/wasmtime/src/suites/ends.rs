//! Runs of accesses on two indices near the end of a memory, with growth, calls, branches and loops.
//!
//! These are what shared guards could get wrong. A seed fixes the module and its calls. A fault that
//! Wasmtime does not expect aborts the process, and so fails the test too.

use super::{Variant, in_each_mode, test_engine};
use crate::engine::Checks;
use clif_prove::GuardCounts;
use fastrand::Rng;
use std::fmt::Write;
use std::ops::Range;
use wasmtime::{Extern, Instance, Module, Result, Store, Trap, Val, WasmBacktrace, ensure};

const PAGE: u64 = 1 << 16;
const CALLS: usize = 16;
/// How many bytes before and after each edge of the memory are filled, and then compared.
const WINDOW: u64 = 256;

#[derive(Default)]
struct Counts {
    calls: usize,
    traps: usize,
    guards: GuardCounts,
}

/// The declaration of a memory.
#[derive(Clone, Copy)]
struct Memory {
    index_type: &'static str,
    page_size: u64,
    /// Its first length, and how far it may grow, in bytes.
    min: u64,
    max: Option<u64>,
    is_shared: bool,
    is_imported: bool,
}

/// The trap, and the offset in the module of each frame.
type Trapped = (Option<Trap>, Vec<Option<usize>>);

/// All that a call shows.
#[derive(Debug, PartialEq)]
struct Observed {
    result: Result<Option<i64>, Trapped>,
    /// The length of the memory and the bytes round its edges, as the module's `state` sums them up.
    state: i64,
}

pub fn check(seeds: Range<u64>) -> Result<()> {
    let modes = in_each_mode(|checks| compare_all(checks, seeds.clone()))?;
    println!("no difference for seeds {seeds:?}:");
    println!("checks     calls  that trap  poisoned   leaders  followers");
    for (checks, counts) in modes {
        let (Counts { calls, traps, .. }, guards) = (&counts, counts.guards);
        println!(
            "{checks:<8}{calls:>8}{traps:>11}{:>10}{:>10}{:>11}",
            guards.poisoned, guards.leaders, guards.followers
        );
        let has_guards = !matches!(checks, Checks::Trap | Checks::Branch);
        ensure!(
            guards.followers > 0 || !has_guards || seeds.clone().count() < 100,
            "--checks {checks}: no guard was shared"
        );
    }
    Ok(())
}

fn compare_all(checks: Checks, seeds: Range<u64>) -> Result<Counts> {
    let mut config = checks.config();
    // With no room to grow in, a memory without a reservation moves whenever it grows.
    config.memory_reservation_for_growth(0);
    let stock = test_engine(config.clone(), None)?;
    let passes = Variant::ALL.map(Variant::pass);
    let engines = passes
        .iter()
        .map(|it| test_engine(config.clone(), Some(it)));
    let engines = engines.collect::<Result<Vec<_>>>()?;

    let mut counts = Counts::default();
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let memory = Memory::random(&mut rng, checks);
        let text = module(&mut rng, memory);
        let calls = Vec::from_iter((0..CALLS).map(|_| arguments(&mut rng, memory)));
        let run = |engine| -> Result<Vec<Observed>> {
            let module = Module::new(engine, &text)?;
            calls.iter().map(|args| observe(&module, args)).collect()
        };
        let expected = run(&stock)?;
        for (variant, engine) in Variant::ALL.iter().zip(&engines) {
            for ((args, observed), expected) in calls.iter().zip(run(engine)?).zip(&expected) {
                ensure!(
                    observed == *expected,
                    "seed {seed}, --checks {checks}, {variant}, {args:?}:\n{observed:?}\nstock: {expected:?}\n{text}"
                );
            }
        }
        counts.calls += expected.len();
        counts.traps += expected.iter().filter(|it| it.result.is_err()).count();
    }
    counts.guards = passes[Variant::Plain as usize].report().guards();
    Ok(counts)
}

impl Memory {
    fn random(rng: &mut Rng, checks: Checks) -> Self {
        let mut memory = Self {
            index_type: ["i32", "i64"][rng.usize(..2)],
            page_size: PAGE,
            min: PAGE,
            max: None,
            is_shared: false,
            is_imported: rng.u8(..4) == 0,
        };
        match rng.u8(..12) {
            0 => memory.page_size = 1,
            1 => memory.max = Some(PAGE),
            2 => memory.max = Some(2 * PAGE),
            // Wasmtime has no shared memory without signals.
            3 if checks != Checks::Branch => {
                (memory.max, memory.is_shared) = (Some(3 * PAGE), true)
            }
            // An index that wraps is in bounds here. The memory is never touched but at its edges.
            4 if checks != Checks::Branch => (memory.min, memory.index_type) = (1 << 32, "i32"),
            _ => {}
        }
        memory
    }

    fn declaration(self) -> String {
        let import = if self.is_imported {
            r#"(import "" "")"#
        } else {
            ""
        };
        // A full memory is declared as one of a page, so that its accesses are checked, and is grown.
        let mut text = format!(
            "(memory {import} {} {}",
            self.index_type,
            PAGE / self.page_size
        );
        if let Some(max) = self.max {
            text += &format!(" {}", max / self.page_size);
        }
        if self.is_shared {
            text += " shared";
        }
        text + &format!(" (pagesize {}))", self.page_size)
    }
}

/// `fill` prepares the memory, `run` makes the accesses, and `state` sums up what it has become.
fn module(rng: &mut Rng, memory: Memory) -> String {
    let (ty, declaration) = (memory.index_type, memory.declaration());
    let mut body = String::new();
    statements(rng, ty, 2, &mut body);
    let widen = if ty == "i32" { "i64.extend_i32_u" } else { "" };
    let narrow = if ty == "i32" { "i32.wrap_i64" } else { "" };
    let (page_size, growth) = (memory.page_size, (memory.min - PAGE) / memory.page_size);
    let (before_end, after_end) = (memory.min - WINDOW, memory.min + WINDOW);
    format!(
        r#"(module {declaration}
  (func $length (result i64) memory.size {widen} i64.const {page_size} i64.mul)
  (func $fill (param $at i64) (param $end i64)
    (loop
      local.get $at {narrow} (i64.mul (local.get $at) (i64.const 77)) i64.store8
      (br_if 0 (i64.lt_u (local.tee $at (i64.add (local.get $at) (i64.const 1))) (local.get $end)))))
  (func (export "fill")
    (drop (memory.grow ({ty}.const {growth})))
    (call $fill (i64.const 0) (i64.const {WINDOW}))
    (call $fill (i64.const {before_end}) (call $length)))
  (func $sum (param $sum i64) (param $at i64) (param $end i64) (result i64)
    (loop
      local.get $at {narrow} i64.load8_u (i64.mul (local.get $sum) (i64.const 31)) i64.add local.set $sum
      (local.set $at (i64.add (local.get $at) (i64.const 1)))
      (br_if 0 (i32.and (i64.lt_u (local.get $at) (local.get $end)) (i64.lt_u (local.get $at) (call $length)))))
    (local.get $sum))
  (func (export "state") (result i64)
    (call $sum (call $length) (i64.const 0) (i64.const {WINDOW}))
    (call $sum (i64.const {before_end}) (i64.const {after_end})))
  (func $grow (param i32) (if (local.get 0) (then (drop (memory.grow ({ty}.const 1))))))
  (func $accesses (param $x {ty}) (param $y {ty}) (param $flags i32) (result i64)
    (local $sum i64) (local $loaded i64) (local $trips1 i32) (local $trips2 i32)
{body}    (local.get $sum))
  (func (export "run") (param {ty} {ty} i32) (result i64)
    (call $accesses (local.get 0) (local.get 1) (local.get 2))))"#
    )
}

fn statements(rng: &mut Rng, ty: &str, depth: u32, text: &mut String) {
    for _ in 0..rng.usize(2..9) {
        let local = if rng.u8(..4) == 0 { "$y" } else { "$x" };
        let added = if rng.u8(..3) == 0 {
            rng.i32(-12..24)
        } else {
            0
        };
        let index = format!("({ty}.add (local.get {local}) ({ty}.const {added}))");
        let offset = [0, 0, 0, 1, 4, 8, 12, 16, 24, 31, 32, 33, 40, 60][rng.usize(..14)];
        let flag = format!(
            "(i32.and (local.get $flags) (i32.const {}))",
            1 << rng.u8(..8)
        );
        let line = match rng.u8(..15) {
            // The value is used twice, so that no load is folded into a user and takes its location.
            0..6 => {
                let load = ["load", "load8_u", "load16_s", "load32_u"][rng.usize(..4)];
                format!(
                    "(local.set $loaded (i64.{load} offset={offset} {index}))
    (local.set $sum (i64.add (i64.rotl (local.get $sum) (local.get $loaded)) (local.get $loaded)))"
                )
            }
            6..10 => {
                let store = ["store", "store8", "store16", "store32"][rng.usize(..4)];
                let value = format!("(i64.add (local.get $sum) (i64.const {}))", rng.u32(1..));
                format!("(i64.{store} offset={offset} {index} {value})")
            }
            10 => format!("(call $grow {flag})"),
            11 => "(if (i32.eqz (i32.and (local.get $flags) (i32.const 7))) (then unreachable))"
                .to_owned(),
            12 if depth > 0 => {
                let mut inner = String::new();
                statements(rng, ty, depth - 1, &mut inner);
                format!("(if {flag} (then\n{inner}    ))")
            }
            13 | 14 if depth > 0 => {
                let mut inner = String::new();
                statements(rng, ty, depth - 1, &mut inner);
                format!(
                    "(local.set $trips{depth} (i32.const 3))
    (loop\n{inner}    (local.set $y ({ty}.add (local.get $y) ({ty}.const 4)))
    (br_if 0 (local.tee $trips{depth} (i32.sub (local.get $trips{depth}) (i32.const 1)))))"
                )
            }
            _ => continue,
        };
        writeln!(text, "    {line}").expect("a string has room");
    }
}

fn arguments(rng: &mut Rng, memory: Memory) -> [Val; 3] {
    let mut index = || {
        let number = match rng.u8(..12) {
            0 => rng.i64(-30..30),
            1 => rng.i64(..),
            2 | 3 => 100,
            _ => memory.min as i64 - rng.i64(-8..130),
        };
        if memory.index_type == "i32" {
            Val::I32(number as i32)
        } else {
            Val::I64(number)
        }
    };
    [index(), index(), Val::I32(rng.i32(0..256))]
}

/// Makes one call in a new instance.
fn observe(module: &Module, args: &[Val]) -> Result<Observed> {
    let mut store = Store::new(module.engine(), ());
    let imports = module.imports().map(|it| it.ty().default_value(&mut store));
    let imports = imports.collect::<Result<Vec<Extern>>>()?;
    let instance = Instance::new(&mut store, module, &imports)?;
    let fill = instance.get_typed_func::<(), ()>(&mut store, "fill")?;
    fill.call(&mut store, ())?;

    let mut results = [Val::I64(0)];
    let run = instance
        .get_func(&mut store, "run")
        .expect("it is exported");
    let result = match run.call(&mut store, args, &mut results) {
        Ok(()) => Ok(results[0].i64()),
        Err(error) => {
            let frames = error.downcast_ref().map_or(&[][..], WasmBacktrace::frames);
            let offsets = frames.iter().map(|frame| frame.module_offset());
            Err((error.downcast_ref().copied(), offsets.collect()))
        }
    };
    let state = instance.get_typed_func::<(), i64>(&mut store, "state")?;
    let state = state.call(&mut store, ())?;
    Ok(Observed { result, state })
}
