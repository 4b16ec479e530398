//! How time and memory grow when a function is ten times as large, on a small stack.
//!
//! `cargo bench --bench limits [-- WORD]` measures the shapes whose names have the word. Time is the
//! thread's processor time, the least of several runs. Cranelift's profiler hook marks the end of its
//! mid-end; what follows is ours. Our memory is the peak above what was allocated at that mark.

#[path = "common/meter.rs"]
mod meter;
mod shapes;

use clif_prove::Optimizer;
use cranelift_codegen::isa::{self, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::timing::{self, Pass, Profiler};
use cranelift_codegen::{Context, ir::Function};
use meter::thread_time;
use std::any::Any;
use std::cell::Cell;
use std::time::Duration;

const RUNS: usize = 5;
/// No further run is started after so long.
const PATIENCE: Duration = Duration::from_secs(3);

thread_local! {
    /// The time and the live bytes at the end of the mid-end.
    static MARK: Cell<(Duration, isize)> = Cell::default();
}

struct Marker;

impl Profiler for Marker {
    fn start_pass(&self, pass: Pass) -> Box<dyn Any> {
        match pass {
            Pass::remove_constant_phis | Pass::egraph => Box::new(EndOfPass),
            _ => Box::new(()),
        }
    }
}

struct EndOfPass;

impl Drop for EndOfPass {
    fn drop(&mut self) {
        MARK.set((thread_time(), meter::restart_peak()));
    }
}

struct Cost {
    mid_end: Duration,
    ours: Duration,
    bytes: isize,
}

fn measure(func: &Function, isa: &dyn TargetIsa) -> Cost {
    let began = thread_time();
    let (mut mid_end, mut ours, mut bytes) = (Duration::MAX, Duration::MAX, 0);
    for _ in (0..RUNS).take_while(|&run| run == 0 || thread_time() - began < PATIENCE) {
        let (mut ctx, mut optimizer) = (Context::for_function(func.clone()), Optimizer::default());
        let start = thread_time();
        let report = optimizer.optimize(&mut ctx, isa, &shapes::hints());
        let (end, (mark, live)) = (thread_time(), MARK.get());
        assert!(report.expect("a shape is valid").checks().removed > 0);
        (mid_end, ours) = (mid_end.min(mark - start), ours.min(end - mark));
        bytes = meter::peak() - live;
    }
    Cost {
        mid_end,
        ours,
        bytes,
    }
}

fn table(opt_level: &str, word: &str) {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level).unwrap();
    flags.set("enable_verifier", "false").unwrap();
    let builder = isa::lookup_by_name("x86_64").unwrap();
    let isa = builder.finish(settings::Flags::new(flags)).unwrap();
    println!("\nopt_level={opt_level}\n");
    println!("| Shape | Size | Our ms | Ratio | Our MB | Ratio | Cranelift's ms | Ratio |");
    println!("|---|---|---|---|---|---|---|---|");
    for shape in shapes::SHAPES.iter().filter(|it| it.name.contains(word)) {
        let sizes = [shape.size, 10 * shape.size];
        let costs = sizes.map(|size| measure(&shape.function(size), &*isa));
        let columns = |figure: fn(&Cost) -> f64| {
            let [small, large] = costs.each_ref().map(figure);
            format!("{small:.1}, {large:.1} | {:.1}", large / small)
        };
        println!(
            "| {} | {}, {} | {} | {} | {} |",
            shape.name,
            sizes[0],
            sizes[1],
            columns(|cost| cost.ours.as_secs_f64() * 1e3),
            columns(|cost| cost.bytes as f64 / 1e6),
            columns(|cost| cost.mid_end.as_secs_f64() * 1e3),
        );
    }
}

fn main() {
    let word = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let tables = move || {
        timing::set_thread_profiler(Box::new(Marker));
        for opt_level in ["speed", "none"] {
            table(opt_level, word.as_deref().unwrap_or_default());
        }
    };
    let thread = std::thread::Builder::new().stack_size(shapes::STACK_BYTES);
    thread.spawn(tables).unwrap().join().unwrap();
}
