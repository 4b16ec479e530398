//! Reads CLIF: a file as it stands, or what `clif-prove opt` makes of it.

use crate::hints::Hints;
use anyhow::{Context, Result, anyhow, bail, ensure};
use cranelift_codegen::ir::{Endianness, Function};
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::verify_function;
use cranelift_reader::{IsaSpec, ParseOptions, SourceMap, parse_test};
use std::path::{Path, PathBuf};
use std::process::Command;
use target_lexicon::Triple;
use walkdir::WalkDir;

/// A function to check.
pub struct Unit {
    /// It is verified, and has no aliases.
    pub func: Function,
    pub hints: Hints,
    pub endianness: Endianness,
    /// Whether it is the tool's output, so that its lines are not those of the file.
    pub is_audited: bool,
    /// Where the function starts in the user's file.
    pub line: usize,
    pub map: SourceMap,
    /// How many facts the audit says that it left without a test.
    pub unaudited_facts: usize,
}

/// The file, or the `.clif` files in the folder.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        files.push(entry?.into_path());
    }
    files.retain(|file| file.extension().is_some_and(|each| each == "clif"));
    ensure!(
        !files.is_empty(),
        "{}: the folder has no .clif file",
        path.display()
    );
    Ok(files)
}

pub fn as_it_stands(file: &Path) -> Result<Vec<Unit>> {
    let name = file.display().to_string();
    let text = std::fs::read_to_string(file).with_context(|| name.clone())?;
    parse(&name, text.trim_start_matches('\u{feff}'), false)
}

pub fn optimized(file: &Path, tool: &Path, flags: &[String], audits: bool) -> Result<Vec<Unit>> {
    let mut command = Command::new(tool);
    command
        .arg("opt")
        .args(audits.then_some("--audit"))
        .args(flags)
        .arg("--")
        .arg(file);
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", tool.display()))?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        match message.trim().strip_prefix("error: ") {
            Some(cause) => bail!("{cause}"),
            None => bail!(
                "{}: `opt` ended with {}\n{message}",
                file.display(),
                output.status
            ),
        }
    }
    let name = format!("the output of `opt` for {}", file.display());
    let mut units = parse(&name, &String::from_utf8(output.stdout)?, true)?;
    // The tool keeps the functions in their order.
    let input = std::fs::read_to_string(file).with_context(|| file.display().to_string())?;
    let lines = input.trim_start_matches('\u{feff}').lines().zip(1..);
    let starts = lines.filter(|(text, _)| text.split_whitespace().next() == Some("function"));
    for (unit, (_, line)) in units.iter_mut().zip(starts) {
        unit.line = line;
        if audits {
            unit.hints.forget_bounds();
        }
    }
    Ok(units)
}

fn parse(name: &str, text: &str, is_audited: bool) -> Result<Vec<Unit>> {
    // The reader would take the rest of the file for part of a comment, and find no claim.
    if let Some(index) = text.lines().position(|line| line.trim_end().contains('\r')) {
        bail!(
            "{name}:{}: a line ends in a lone CR; save the file with LF or CRLF",
            index + 1
        );
    }
    let file = std::panic::catch_unwind(|| parse_test(text, ParseOptions::default()))
        .map_err(|_| anyhow!("{name}: cranelift-reader panicked"))?
        .map_err(|error| {
            anyhow!(
                "{name}:{}: {}",
                error.location.line_number.max(1),
                error.message
            )
        })?;
    let endianness = endianness(&file.isa_spec);
    let mut units = Vec::new();
    for (mut func, details) in file.functions {
        let first_line = details.location.line_number;
        if let Err(errors) = verify_function(&func, &Flags::new(settings::builder())) {
            let location = details.map.location(errors.0[0].location);
            let line = location.map_or(first_line, |location| location.line_number);
            bail!("{name}:{line}: {}", errors.0[0].message);
        }
        ensure!(
            func.layout.entry_block().is_some(),
            "{name}:{first_line}: the function has no blocks"
        );
        let mut hints = Hints::default();
        for comment in &details.comments {
            hints.add_comment(comment.text, &func).with_context(|| {
                // The reader gives no line for a comment, but it is a slice of `text`.
                let offset = comment.text.as_ptr().addr() - text.as_ptr().addr();
                format!(
                    "{name}:{}: bad hint",
                    text[..offset].matches('\n').count() + 1
                )
            })?;
        }
        let unaudited_facts = details.comments.iter().find_map(|comment| {
            let count = comment
                .text
                .strip_prefix("; facts that the audit does not test: ")?;
            count.trim().parse().ok()
        });
        func.dfg.resolve_all_aliases();
        units.push(Unit {
            func,
            hints,
            endianness,
            is_audited,
            line: first_line,
            map: details.map,
            unaudited_facts: unaudited_facts.unwrap_or(0),
        });
    }
    Ok(units)
}

/// That of the target which `opt` takes: the first for the host's architecture, or else the first.
fn endianness(targets: &IsaSpec) -> Endianness {
    match targets {
        IsaSpec::Some(targets) => {
            let host = Triple::host().architecture;
            let for_host = targets.iter().find(|isa| isa.triple().architecture == host);
            for_host.unwrap_or(&targets[0]).endianness()
        }
        IsaSpec::None(_) if cfg!(target_endian = "big") => Endianness::Big,
        IsaSpec::None(_) => Endianness::Little,
    }
}
