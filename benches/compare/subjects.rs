//! What is measured: the kernels, the array language's programs, the Wasm programs in each mode, and
//! the corpora that lie beside the repository. Each subject is some files of CLIF.

use crate::calls::{Argument, Call};
use crate::{build_folder, root, wasm};
use anyhow::{Context, Result};
use clif_prove::{Config, Hints};
use clif_prove_jit::{Buffer, host_isa};
use clif_prove_support::checks::{enters_cold_code, insts, is_check};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_reader::{ParseOptions, parse_test};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

/// The front end `throw`, less its hints.
const UNHINTED: &str = "throw without hints";
/// The same, less its alias regions too.
const BARE: &str = "throw without regions";

#[derive(Clone, Copy)]
pub enum Origin {
    Kernels(&'static str),
    Arrays,
    Wasm(wasm::Program),
    /// Rust crates, translated to CLIF.
    Rust {
        checking: &'static str,
        flavour: &'static str,
    },
    /// Programs as this front end of a JIT emits them.
    Jit(&'static str),
}

/// Which functions of a subject are measured.
#[derive(Clone, Copy, clap::Args)]
pub struct Sample {
    /// Measure only every Nth function of each subject
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "write")]
    every: NonZeroUsize,
    /// Measure at most N functions of each subject, evenly spaced
    #[arg(long, value_name = "N", conflicts_with = "write")]
    at_most: Option<NonZeroUsize>,
}

pub struct Subject {
    origin: Origin,
    /// The host's, at `speed` and with the verifier off.
    pub isa: OwnedTargetIsa,
    pub units: Vec<Unit>,
    /// The settings of our side.
    pub config: Config,
}

pub struct Unit {
    pub func: Function,
    pub hints: Hints,
    pub call: Option<Call>,
    /// The name of its file, and its line there.
    pub place: String,
}

/// The text of one function, and the `set` and `target` lines of its file.
struct Piece<'a> {
    header: &'a str,
    text: &'a str,
    path: &'a Path,
    line: usize,
}

/// The subjects whose files are there, or can be built.
pub fn all() -> Vec<Origin> {
    let mut all = Vec::from(["bounds", "versioning", "width"].map(Origin::Kernels));
    all.push(Origin::Arrays);
    all.extend(wasm::Program::all().map(Origin::Wasm));
    for checking in ["bounds", "overflow"] {
        all.extend(["mir", "early"].map(|flavour| Origin::Rust { checking, flavour }));
    }
    all.extend(["throw", UNHINTED, BARE, "checked", "deopt", "gc", "dynamic"].map(Origin::Jit));
    all.retain(|origin| origin.corpus().is_none_or(|folder| folder.is_dir()));
    all
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernels(name) => write!(f, "{name} kernels"),
            Self::Arrays => write!(f, "array programs"),
            Self::Wasm(program) => write!(f, "{} {}", program.name, program.mode),
            Self::Rust { checking, flavour } => write!(f, "rust {checking} {flavour}"),
            Self::Jit(front_end) => write!(f, "jit {front_end}"),
        }
    }
}

impl Origin {
    /// Its row in the summaries.
    pub fn group(self) -> String {
        match self {
            Self::Wasm(program) => format!("wasm {}", program.mode),
            Self::Rust { checking, .. } => format!("rust {checking}"),
            _ => self.to_string(),
        }
    }

    /// The folder of a subject that is no part of a clone.
    fn corpus(self) -> Option<PathBuf> {
        match self {
            Self::Rust { checking, flavour } => {
                Some(build_folder().join(format!("rust-corpus/{checking}/{flavour}")))
            }
            Self::Jit(UNHINTED | BARE) => Self::Jit("throw").corpus(),
            Self::Jit(front_end) => Some(root().join("../shared/corpus/jit").join(front_end)),
            _ => None,
        }
    }

    fn files(self, runner: &wasm::Runner) -> Result<Vec<PathBuf>> {
        let file = match self {
            Self::Kernels(name) => root().join(format!("tests/filetests/kernels/{name}.clif")),
            Self::Arrays => root().join("benches/compare/arrays.clif"),
            Self::Wasm(program) => runner.dump(program)?,
            Self::Rust { .. } | Self::Jit(_) => {
                return clif_in(&self.corpus().context("no folder")?);
            }
        };
        Ok(vec![file])
    }

    pub fn load(self, runner: &wasm::Runner, sample: Sample, config: Config) -> Result<Subject> {
        let paths = self.files(runner)?;
        let read = |path: &PathBuf| fs::read_to_string(path).context(path.display().to_string());
        let texts = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
        let pieces = paths.iter().zip(&texts);
        let pieces = Vec::from_iter(pieces.flat_map(|(path, text)| Piece::split(path, text)));
        let isa = isa(pieces.first().context("no functions")?.header)?;
        // Only these are parsed, which is slow under Callgrind.
        let chosen = pieces.iter().step_by(sample.step(pieces.len()));
        let units = chosen.map(|piece| {
            let blame = || format!("the function at {}:{}", piece.path.display(), piece.line);
            self.unit(piece).with_context(blame)
        });
        let mut units = units.collect::<Result<Vec<_>>>()?;
        if matches!(self, Self::Jit(_)) && units.len() == pieces.len() {
            add_runs(&mut units, &pieces);
        }
        Ok(Subject {
            origin: self,
            isa,
            units,
            config,
        })
    }

    fn unit(self, piece: &Piece<'_>) -> Result<Unit> {
        // The target gives a function its calling convention, if it names none.
        let text = [piece.header, piece.text].concat();
        let file = parse_test(&text, ParseOptions::default())?;
        let (mut func, details) = file.functions.into_iter().next().context("no function")?;
        let (mut hints, mut call) = (Hints::new(), None);
        for comment in &details.comments {
            hints.add_comment(comment.text, &func)?;
            if let Some(words) = comment.text.strip_prefix("; bench:") {
                call = Some(kernel_call(&func.name.to_string(), words)?);
            }
        }
        match self {
            Self::Arrays => call = Some(array_call(&func.name.to_string())?),
            Self::Wasm(program) if !program.has_hints() => hints = Hints::new(),
            Self::Jit(UNHINTED) => hints = Hints::new(),
            Self::Jit(BARE) => {
                hints = Hints::new();
                remove_regions(&mut func);
            }
            Self::Jit("gc") => drop(hints.add_comment("; hint: stack_maps keep_objects", &func)?),
            _ => {}
        }
        let name = piece.path.file_name().unwrap_or_default().display();
        Ok(Unit {
            func,
            hints,
            call,
            place: format!("{name}:{}", piece.line),
        })
    }
}

impl Sample {
    fn step(self, functions: usize) -> usize {
        let spacing = self
            .at_most
            .map_or(1, |most| functions.div_ceil(most.get()));
        self.every.get().max(spacing)
    }
}

impl Subject {
    /// How many checks `func` has. A JIT's failed check need not trap: it may leave by a cold block.
    pub fn checks(&self, func: &Function) -> usize {
        let is_jit = matches!(self.origin, Origin::Jit(_));
        let counts = |&inst: &_| is_check(func, inst) || (is_jit && enters_cold_code(func, inst));
        insts(func).filter(counts).count()
    }
}

impl<'a> Piece<'a> {
    fn split(path: &'a Path, file: &'a str) -> Vec<Self> {
        let mut starts = Vec::new();
        let mut offset = 0;
        for (text, line) in file.split_inclusive('\n').zip(1..) {
            if text.starts_with("function ") {
                starts.push((offset, line));
            }
            offset += text.len();
        }
        let ends = starts
            .iter()
            .skip(1)
            .map(|&(start, _)| start)
            .chain([offset]);
        let pieces = starts.iter().zip(ends).map(|(&(start, line), end)| Self {
            header: &file[..starts[0].0],
            text: &file[start..end],
            path,
            line,
        });
        pieces.collect()
    }
}

/// Each `NAME.clif`. The Rust corpus keeps variants and outputs beside those, as `NAME.WORD.clif`.
fn clif_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension() == Some("clif".as_ref()) && path.file_prefix() == path.file_stem() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn remove_regions(func: &mut Function) {
    for inst in Vec::from_iter(insts(func)) {
        let dfg = &mut func.stencil.dfg;
        if let Some(flags) = dfg.insts[inst].memflags_mut() {
            *flags =
                (dfg.mem_flags).insert_unchecked(dfg.mem_flags[*flags].with_alias_region(None));
        }
    }
}

fn isa(header: &str) -> Result<OwnedTargetIsa> {
    let file = parse_test(header, ParseOptions::default())?;
    let mut flags = settings::builder();
    for flag in file
        .isa_spec
        .unique_isa()
        .context("no target")?
        .flags()
        .iter()
    {
        flags.set(flag.name, &flag.value_string())?;
    }
    flags.set("opt_level", "speed")?;
    flags.set("enable_verifier", "false")?;
    Ok(host_isa(&Flags::new(flags))?)
}

fn kernel_call(name: &str, words: &str) -> Result<Call> {
    let arguments = words.split_whitespace().enumerate().map(|(place, word)| {
        let noise = Buffer::pattern(0, place);
        let noise = noise.as_chunks().0.iter().copied().map(i64::from_ne_bytes);
        Ok(match word {
            "ptr" => Argument::Buffer(noise.collect()),
            _ => Argument::Number(word.parse()?),
        })
    });
    Ok(Call {
        arguments: arguments.collect::<Result<_>>()?,
        repeats: 50,
        callees: 0,
        name: name.to_owned(),
    })
}

fn array_call(name: &str) -> Result<Call> {
    let scattered = |length| Vec::from_iter((0..length).map(|i: i64| i * i * 31 % 1009));
    let arrays = match name {
        "%sort" => vec![scattered(1000)],
        "%sieve" => vec![vec![0; 50_000]],
        "%product" => vec![scattered(10_000); 3],
        "%search" => vec![(0..1000).collect(), scattered(10_000)],
        _ => anyhow::bail!("{name} has no arguments to be called with"),
    };
    Ok(Call {
        arguments: vec![Argument::Frame(arrays)],
        repeats: 1,
        callees: 0,
        name: name.to_owned(),
    })
}

/// Each file of the JIT's is a program, whose last function is `%run`.
fn add_runs(units: &mut [Unit], pieces: &[Piece<'_>]) {
    let mut end = 0;
    for file in pieces.chunk_by(|a, b| a.path == b.path) {
        end += file.len();
        units[end - 1].call = Some(Call {
            arguments: vec![Argument::Number(10)],
            repeats: 1,
            callees: file.len() - 1,
            name: file[0]
                .path
                .file_stem()
                .unwrap_or_default()
                .display()
                .to_string(),
        });
    }
}
