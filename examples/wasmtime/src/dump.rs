//! Every Wasm function of one module as text, before and after, in the module's order.

use clif_prove::Hints;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Flags};
use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};
use std::{fs, path::Path};
use wasmtime::{Module, Result};

/// Keyed by the index among the functions that the module defines.
type Functions = Mutex<BTreeMap<u32, String>>;

#[derive(Default)]
pub struct Dump {
    header: OnceLock<String>,
    before: Functions,
    after: Functions,
}

/// The contents of `before.clif` and `after.clif`.
pub struct Files {
    pub before: String,
    pub after: String,
}

impl Dump {
    pub fn before(&self, func: &Function, isa: &dyn TargetIsa, hints: &Hints) {
        self.header.get_or_init(|| header(isa));
        let text = format!("{func}{hints}");
        self.before.lock().unwrap().insert(index(func), text);
    }

    pub fn after(&self, func: &Function) {
        let text = func.to_string();
        self.after.lock().unwrap().insert(index(func), text);
    }

    pub fn files(&self, module: &Module) -> Files {
        let file = |functions: &Functions| {
            let mut file = self.header.get().cloned().unwrap_or_default();
            for (text, function) in functions.lock().unwrap().values().zip(module.functions()) {
                file.push('\n');
                if let Some(name) = function.name {
                    file += &format!("; {name:?}\n");
                }
                file += text;
            }
            file
        };
        Files {
            before: file(&self.before),
            after: file(&self.after),
        }
    }
}

impl Files {
    /// Replaces neither file until both are written.
    pub fn write(&self, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        let staging = tempfile::tempdir_in(dir)?;
        let files = [("before.clif", &self.before), ("after.clif", &self.after)];
        for (name, text) in files {
            fs::write(staging.path().join(name), text)?;
        }
        for (name, _) in files {
            fs::rename(staging.path().join(name), dir.join(name))?;
        }
        Ok(())
    }
}

fn index(func: &Function) -> u32 {
    let name = func.name.get_user();
    name.expect("Wasmtime numbers its functions").index
}

/// The `set` and `target` lines that give this ISA again.
fn header(isa: &dyn TargetIsa) -> String {
    let mut header = String::new();
    let defaults = Flags::new(settings::builder());
    for (flag, default) in isa.flags().iter().zip(defaults.iter()) {
        if flag.value_string() != default.value_string() {
            header += &format!("set {flag}\n");
        }
    }
    header += &format!("target {}", isa.triple());
    for flag in isa.isa_flags() {
        if flag.as_bool() == Some(true) {
            header += &format!(" {}", flag.name);
        }
    }
    header + "\n"
}
