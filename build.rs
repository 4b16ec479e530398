//! Compiles rules/*.rules to ISLE, and that to Rust. It refuses a rule that has no proof on
//! record, and so needs no prover itself.

use clif_prove_rules::{Diagnostic, RuleSet, Source};
use cranelift_isle::{codegen::CodegenOptions, compile};
use std::{env, error::Error, fs, path::Path, path::PathBuf, process::ExitCode};

const RULES: &str = "rules";
const RECORD: &str = "rules/proofs.txt";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed={RULES}");
    match generate() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}\n\nTo prove the rules and record that, run:");
            eprintln!("    isle-rules/run prove --record {RECORD} {RULES}");
            ExitCode::FAILURE
        }
    }
}

fn generate() -> Result<(), Box<dyn Error>> {
    let rules = RuleSet::new(Source::read(Path::new(RULES))?).map_err(lines)?;
    let record = fs::read_to_string(RECORD).map_err(|error| format!("{RECORD}: {error}"))?;
    let errors = [rules.termination_errors(), rules.unrecorded(&record)].concat();
    if !errors.is_empty() {
        return Err(lines(errors).into());
    }
    for line in lines(rules.skipped_proofs()).lines() {
        println!("cargo::warning={line}");
    }

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    let isle = out.join("rules.isle");
    fs::write(&isle, rules.to_isle())?;
    let options = CodegenOptions {
        exclude_global_allow_pragmas: true,
        ..Default::default()
    };
    let matcher = compile::from_files([isle], &options).map_err(|errors| format!("{errors:?}"))?;
    fs::write(out.join("isle.rs"), matcher)?;
    fs::write(out.join("checks.rs"), rules.to_rust())?;
    Ok(())
}

fn lines(diagnostics: Vec<Diagnostic>) -> String {
    let texts: Vec<_> = diagnostics.iter().map(Diagnostic::to_string).collect();
    texts.join("\n")
}
