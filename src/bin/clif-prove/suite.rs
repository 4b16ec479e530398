//! What `run` and `test` share: finding files, a line on each, a summary and the exit code.

use crate::options::{Options, PassOptions};
use crate::source::Source;
use crate::{Status, complain, print};
use anyhow::{Result, ensure};
use clif_prove::Report;
use std::fmt::{Display, Write};
use std::path::PathBuf;
use walkdir::WalkDir;

/// What happened in one file.
#[derive(Default)]
pub struct Log {
    /// The assertions that were tested, whether they held or not.
    pub checked: usize,
    /// Whether something was not tested because it is for another machine.
    pub for_other_host: bool,
    pub report: Report,
    failed: usize,
    text: String,
}

impl Log {
    pub fn note(&mut self, source: &Source, line: usize, message: impl Display) {
        let message = format!("{message:#}").trim_end().replace('\n', "\n    ");
        let _ = writeln!(self.text, "{}:{line}: {message}", source.name);
    }

    pub fn fail(&mut self, source: &Source, line: usize, message: impl Display) {
        self.failed += 1;
        self.note(source, line, message);
    }
}

/// Tests one file. An error is bad input; a failure goes in the log.
type Tester = fn(&Source, &PassOptions, &mut Log) -> Result<()>;

pub fn run(
    paths: &[PathBuf],
    options: &Options,
    tester: Tester,
    total: &mut Report,
) -> Result<Status> {
    let (mut passed, mut failed, mut skipped, mut refused, mut checked) = (0, 0, 0, 0, 0);
    let files = find_files(paths)?;
    for path in &files {
        let mut log = Log::default();
        let tested = Source::read(path, &options.target)
            .and_then(|source| tester(&source, &options.pass, &mut log).map(|()| source.name));
        let name = match tested {
            Ok(name) => name,
            Err(error) => {
                complain(&error);
                refused += 1;
                continue;
            }
        };
        let (count, verdict) = match (log.failed, log.checked) {
            (0, 0) if log.for_other_host => {
                (&mut skipped, format!("skip {name}: not for this host"))
            }
            (0, 0) => (&mut failed, format!("FAIL {name}: nothing was checked")),
            (0, n) => (&mut passed, format!("ok   {name}: {n} checked")),
            (n, _) => (&mut failed, format!("FAIL {name}: {n} failed")),
        };
        *count += 1;
        checked += log.checked;
        print(&format!("{}{verdict}\n", log.text))?;
        *total += log.report;
    }
    if files.len() > 1 {
        print(&format!(
            "{passed} files passed, {failed} failed, {skipped} skipped, {refused} refused; \
             {checked} checked\n"
        ))?;
    }
    Ok(match (refused, failed) {
        (0, 0) => Status::Success,
        (0, _) => Status::Failed,
        _ => Status::BadInput,
    })
}

fn find_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let file = entry?.into_path();
            if file.is_file() && file.extension().is_some_and(|ext| ext == "clif") {
                files.push(file);
            }
        }
        ensure!(files.len() > before, "{}: no .clif files", path.display());
    }
    Ok(files)
}
