//! Compiles rules/*.rules, and any rules of the embedder's, to ISLE and that to Rust. It refuses a rule that
//! has no proof on record, and so needs no prover itself. It also hashes the library's sources, for
//! `Config::fingerprint`, and tells src/clif/version.rs which Cranelift this package is for.

use clif_prove_rules::{Diagnostic, RuleSet, Source};
use cranelift_isle::{codegen::CodegenOptions, compile};
use siphasher::sip128::{Hasher128, SipHasher24};
use std::{env, error::Error, fs, hash::Hasher, io, path::Path, path::PathBuf, process::ExitCode};

const OLDEST_CRANELIFT: u32 = 135;
const TOOL: &str = "src/bin";
const RULES: &str = "rules";
const RECORD: &str = "proofs.txt";
/// Names one more folder like `RULES`.
const OWN_RULES: &str = "CLIF_PROVE_RULES";

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), Box<dyn Error>> {
    let release: u32 = env!("CARGO_PKG_VERSION_MINOR").parse()?;
    println!("cargo::rustc-check-cfg=cfg(since_cranelift, values(any()))");
    for each in OLDEST_CRANELIFT..=release {
        println!("cargo::rustc-cfg=since_cranelift=\"0.{each}\"");
    }

    let mut hasher = SipHasher24::new();
    hash_sources("src", &mut hasher).map_err(|error| format!("cannot read src: {error}"))?;
    let hash = hasher.finish128().as_u128();
    println!("cargo::rustc-env=CLIF_PROVE_SOURCES={hash:032x}");
    generate()
}

/// Hashes the name and the lines of each Rust file of the library under `folder`. The order of a
/// folder's entries, its path and the ends of lines differ between machines, and are left out.
fn hash_sources(folder: &str, hasher: &mut SipHasher24) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    for name in names {
        let path = format!("{folder}/{}", name.display());
        if Path::new(&path).is_dir() && path != TOOL {
            hash_sources(&path, hasher)?;
        } else if path.ends_with(".rs") && !name.as_encoded_bytes().starts_with(b".") {
            // A new file is noticed too, by the `mod` line that names it.
            println!("cargo::rerun-if-changed={path}");
            hasher.write(format!("\0{path}\0").as_bytes());
            for line in fs::read_to_string(&path)?.lines() {
                hasher.write(line.as_bytes());
                hasher.write(b"\n");
            }
        }
    }
    Ok(())
}

fn folders() -> Result<Vec<PathBuf>, String> {
    println!("cargo::rerun-if-env-changed={OWN_RULES}");
    let own = env::var_os(OWN_RULES).filter(|folder| !folder.is_empty());
    let own = own.map(PathBuf::from);
    // This script runs in clif-prove's own folder, and cannot know the embedder's.
    if let Some(folder) = own.as_ref().filter(|folder| folder.is_relative()) {
        return Err(format!(
            "{OWN_RULES} must be an absolute path. In .cargo/config.toml, write:\n    [env]\n    \
             {OWN_RULES} = {{ value = {folder:?}, relative = true }}"
        ));
    }
    Ok([RULES.into()].into_iter().chain(own).collect())
}

/// The rules of all folders, if each rule has a proof in one of their records.
fn proved_rules(folders: &[PathBuf]) -> Result<RuleSet, Box<dyn Error>> {
    let (mut sources, mut records) = (Vec::new(), String::new());
    let last = folders.last().ok_or("there is no folder of rules")?;
    let advice = format!(
        "To prove the rules and record that, run in a checkout of clif-prove:\n    \
         isle-rules/run prove --record {} {}",
        last.join(RECORD).display(),
        Vec::from_iter(folders.iter().map(|folder| folder.display().to_string())).join(" "),
    );
    for folder in folders {
        println!("cargo::rerun-if-changed={}", folder.display());
        sources.extend(Source::read(folder)?);
        let path = folder.join(RECORD);
        let record = fs::read_to_string(&path);
        records += &record.map_err(|error| format!("{}: {error}\n\n{advice}", path.display()))?;
        records += "\n";
    }
    let rules = RuleSet::new(sources).map_err(lines)?;
    let errors = [rules.termination_errors(), rules.unrecorded(&records)].concat();
    if !errors.is_empty() {
        return Err(format!("{}\n\n{advice}", lines(errors)).into());
    }
    Ok(rules)
}

fn generate() -> Result<(), Box<dyn Error>> {
    let rules = proved_rules(&folders()?)?;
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
    fs::write(out.join("table.rs"), rules.to_table())?;
    fs::write(out.join("facts.rs"), RuleSet::facts_in_rust())?;
    fs::write(out.join("checks.rs"), rules.to_rust())?;
    Ok(())
}

fn lines(diagnostics: Vec<Diagnostic>) -> String {
    let texts: Vec<_> = diagnostics.iter().map(Diagnostic::to_string).collect();
    texts.join("\n")
}
