//! The Wasm programs, through the runner of examples/wasmtime.
//!
//! A program is compiled to a file first, so that a run is little else than the program.
//! Its CLIF is dumped once and kept in the build folder, so measuring compilation needs no Wasmtime.

use crate::{CONTENDERS, Contender, Work, build_folder, root};
use anyhow::{Result, ensure};
use clif_prove_support::callgrind::{self, output, under_valgrind};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{cell::OnceCell, fs, process::Command};
use tempfile::TempDir;

const NO_HINTS: &str = " without hints";
/// A 64-bit memory, under Wasmtime's default settings.
const MEMORY64: &str = "memory64";

/// The files of examples/wasmtime on which a dump depends. The library is not among them.
const DUMP_SOURCES: [&str; 5] = [
    "Cargo.toml",
    "hook.patch",
    "src/dump.rs",
    "src/engine.rs",
    "src/hints.rs",
];

#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub mode: &'static str,
}

impl Program {
    pub fn all() -> impl Iterator<Item = Self> {
        let modes = [
            "trap",
            "trap without hints",
            "branch",
            "spectre",
            "spectre without hints",
            "region",
            MEMORY64,
            "guard",
        ];
        let names = ["lz4", "zlib", "bzip2", "sqlite", "logs"];
        modes.into_iter().flat_map(move |mode| {
            let count = if mode == MEMORY64 { 3 } else { names.len() };
            names
                .into_iter()
                .take(count)
                .map(move |name| Self { name, mode })
        })
    }

    pub fn has_hints(self) -> bool {
        !self.mode.ends_with(NO_HINTS)
    }

    /// The runner's `--checks`.
    fn checks(self) -> &'static str {
        match self.mode {
            MEMORY64 => "guard",
            mode => mode.trim_end_matches(NO_HINTS),
        }
    }

    /// Its name for `examples/wasmtime/programs/build`.
    fn target(self) -> String {
        let suffix = if self.mode == MEMORY64 { "-64" } else { "" };
        format!("{}{suffix}", self.name)
    }

    fn module(self) -> Result<String> {
        let mut build = Command::new(root().join("examples/wasmtime/programs/build"));
        Ok(output(build.arg(self.target()))?.trim_end().to_owned())
    }
}

pub struct Runner {
    /// Built when it is first needed.
    binary: OnceCell<PathBuf>,
    scratch: TempDir,
    effort: clif_prove::Effort,
    version_loops: bool,
}

impl Runner {
    pub fn new(
        prebuilt: Option<PathBuf>,
        effort: clif_prove::Effort,
        version_loops: bool,
    ) -> Result<Self> {
        Ok(Self {
            binary: prebuilt.map(OnceCell::from).unwrap_or_default(),
            scratch: tempfile::tempdir()?,
            effort,
            version_loops,
        })
    }

    fn binary(&self) -> Result<&Path> {
        if self.binary.get().is_none() {
            let mut cargo = Command::new(root().join("examples/wasmtime/cargo"));
            let status = cargo.args(["build", "--release"]).status()?;
            ensure!(status.success(), "cannot build Wasmtime");
        }
        let built = || build_folder().join("wasmtime/release/clif-prove-wasmtime");
        Ok(self.binary.get_or_init(built))
    }

    fn command(&self, program: Program) -> Result<Command> {
        let mut command = Command::new(self.binary()?);
        command.args(["run", "--checks", program.checks()]);
        Ok(command)
    }

    /// The file that holds the pass's input, with its hints.
    pub fn dump(&self, program: Program) -> Result<PathBuf> {
        let folder = build_folder().join("wasmtime/clif");
        let file = folder.join(format!("{}-{}.clif", program.target(), program.checks()));
        let (module, stamp_file) = (program.module()?, file.with_extension("stamp"));
        let mut hasher = DefaultHasher::new();
        fs::read(&module)?.hash(&mut hasher);
        for source in DUMP_SOURCES {
            fs::read(root().join("examples/wasmtime").join(source))?.hash(&mut hasher);
        }
        let stamp = format!("{:x}\n", hasher.finish());
        if file.exists() && fs::read_to_string(&stamp_file).is_ok_and(|old| old == stamp) {
            return Ok(file);
        }

        fs::create_dir_all(&folder)?;
        let staging = tempfile::tempdir_in(folder)?;
        let mut command = self.command(program)?;
        command.args(["--stock", "--dump-clif"]).arg(staging.path());
        output(command.arg(module))?;
        fs::rename(staging.path().join("before.clif"), &file)?;
        fs::write(stamp_file, stamp)?;
        Ok(file)
    }

    /// The command that compiles the program, and the one that then runs one round of it.
    fn commands(&self, program: Program, contender: Contender) -> Result<(Command, Command)> {
        let file: &Path = &self
            .scratch
            .path()
            .join(format!("{}.cwasm", contender as u8));
        let (mut compile, mut run) = (self.command(program)?, self.command(program)?);
        compile.args((!program.has_hints()).then_some("--no-hints"));
        compile.args(match contender {
            Contender::Stock => Some("--stock"),
            Contender::Ours => self.version_loops.then_some("--version-loops"),
            Contender::Limit => Some("--delete-checks"),
        });
        if matches!(contender, Contender::Ours) {
            compile.arg(format!("--effort={}", self.effort));
        }
        compile.arg("--precompile").arg(file).arg(program.module()?);
        run.arg("--precompiled").arg(file).arg("1");
        Ok((compile, run))
    }

    /// The least processor time of a run.
    pub fn time(&self, program: Program, rounds: u32) -> Result<Work> {
        let mut runs = Vec::new();
        for contender in CONTENDERS {
            let (mut compile, run) = self.commands(program, contender)?;
            output(&mut compile)?;
            runs.push(run);
        }
        let (mut amounts, mut printed) = ([f64::MAX; 3], Vec::new());
        for _ in 0..rounds {
            for (run, best) in runs.iter_mut().zip(&mut amounts) {
                let start = children_seconds();
                printed.push(output(run)?);
                *best = (children_seconds() - start).min(*best);
            }
        }
        work(program, amounts, &printed)
    }

    pub fn count(&self, program: Program) -> Result<Work> {
        let (mut amounts, mut printed) = ([0.0; 3], Vec::new());
        for contender in CONTENDERS {
            let (compile, run) = self.commands(program, contender)?;
            // Valgrind's processor lacks some features, and the code must do without them too.
            output(&mut under_valgrind(&["--tool=none"], &compile))?;
            let (text, counts) = callgrind::count(&run)?;
            amounts[contender as usize] = counts.iter().sum();
            printed.push(text);
        }
        work(program, amounts, &printed)
    }
}

fn work(program: Program, amounts: [f64; 3], printed: &[String]) -> Result<Work> {
    ensure!(
        printed.iter().all(|text| *text == printed[0]),
        "the contenders disagree"
    );
    let name = program.name.to_owned();
    Ok(Work { name, amounts })
}

/// The processor time of all child processes that have ended.
fn children_seconds() -> f64 {
    // SAFETY: all zeros are a valid `rusage`, which may then be written.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}
