//! The pass in Lehit's JIT. `check` links this file into Lehit, and `hook.patch` calls it.

use clif_prove::{CheckKind, Config, Hints, Optimizer};
use cranelift::codegen::{Context, isa::TargetIsa};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{env, fs, path::Path};

/// Optimizes one function, and leaves its input and its counts in the folder `LEHIT_FUNCTIONS`.
///
/// Files are named by their contents, so a function that many tests compile counts once.
pub fn optimize(context: &mut Context, isa: &dyn TargetIsa) {
    let before = format!(
        "set opt_level={}\n\n{}",
        isa.flags().opt_level(),
        context.func
    );
    let config = Config::default().audit(env::var_os("LEHIT_AUDIT").is_some());
    let report = Optimizer::new(config).optimize(context, isa, &Hints::new());
    let report = report.unwrap_or_else(|error| panic!("{error:?}\n{before}"));

    let Some(folder) = env::var_os("LEHIT_FUNCTIONS") else {
        return;
    };
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(&before);
    let counts = CheckKind::ALL.iter().map(|&kind| {
        let tally = report.tally(kind);
        format!("{kind} {} {}\n", tally.found, tally.removed)
    });
    for (extension, text) in [("clif", before), ("counts", counts.collect())] {
        let path = Path::new(&folder).join(format!("{name:016x}.{extension}"));
        fs::write(path, text).expect("the folder of functions can be written");
    }
}
