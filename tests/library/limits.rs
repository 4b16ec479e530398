//! The shapes of the benchmark, on its small stack.

#[path = "../../benches/shapes/mod.rs"]
mod shapes;

use crate::support::{LEVELS, insts};
use clif_prove::{Config, Optimizer};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, isa};

const FUEL_PER_INST: u32 = 4;
/// Enough to overflow the stack with a frame of 128 bytes for each.
const MAX_SIZE: u32 = 2048;

/// Cranelift's verifier is slow on some of the shapes, so it is off.
fn optimize_all(opt_level: &str) {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level).unwrap();
    flags.set("enable_verifier", "false").unwrap();
    let builder = isa::lookup_by_name("x86_64").unwrap();
    let isa = builder.finish(settings::Flags::new(flags)).unwrap();
    let mut optimizer = Optimizer::new(Config::default().fuel_per_inst(FUEL_PER_INST));
    for shape in shapes::SHAPES {
        let mut ctx = Context::for_function(shape.function(MAX_SIZE.min(10 * shape.size)));
        let fuel = insts(&ctx.func).count() as u64 * u64::from(FUEL_PER_INST);
        let report = optimizer
            .optimize(&mut ctx, &*isa, &shapes::hints())
            .unwrap();
        let checks = report.checks();
        assert!(
            checks.removed > 0 && checks.kept() > 0,
            "{}: {report}",
            shape.name
        );
        assert!(report.steps() <= fuel, "{}: {report}", shape.name);
    }
}

#[test]
fn large_functions_need_little_stack_and_keep_to_their_fuel() {
    let thread = std::thread::Builder::new().stack_size(shapes::STACK_BYTES);
    let thread = thread.spawn(|| LEVELS.map(optimize_all));
    thread.unwrap().join().unwrap();
}
