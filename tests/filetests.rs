//! Runs `clif-prove test` on each file under tests/filetests, as a test of its own.

use libtest_mimic::{Arguments, Failed, Trial};
use std::path::Path;
use std::process::{Command, ExitCode};
use walkdir::WalkDir;

fn main() -> ExitCode {
    let root = Path::new("tests/filetests");
    let mut trials = Vec::new();
    for entry in WalkDir::new(root).sort_by_file_name() {
        let path = entry.expect("the folder can be read").into_path();
        if path.extension().is_some_and(|ext| ext == "clif") {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            trials.push(Trial::test(name, move || test(&path)));
        }
    }
    assert!(!trials.is_empty(), "no filetests were found");
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn test(path: &Path) -> Result<(), Failed> {
    let mut tool = Command::new(env!("CARGO_BIN_EXE_clif-prove"));
    let output = tool.arg("test").arg(path).output()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    // The tool passes over tests that only `clif-util` knows. Here that means a misspelt name.
    match output.status.success() && !text.contains("unknown test") {
        true => Ok(()),
        false => Err(text.into()),
    }
}
