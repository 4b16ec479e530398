//! The `test`, `set` and `target` lines of a file, with the command line's settings merged in.
//!
//! cranelift-reader checks these lines, but cannot start from `opt_level=speed` or take overrides.

use crate::options::TargetOptions;
use anyhow::{Context, Result, anyhow};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_reader::{Location, ParseError, parse_options};
use target_lexicon::Triple;

/// A `test` line.
pub struct Test {
    pub line: usize,
    pub name: String,
    pub options: Vec<String>,
}

/// A `set` or `target` line, without that word.
enum Setting {
    Set(String),
    Target(String),
}

pub struct Header {
    pub tests: Vec<Test>,
    settings: Vec<Setting>,
    /// One for each `target` line, or the host if there is none.
    pub targets: Vec<OwnedTargetIsa>,
}

impl Header {
    /// Reads `lines`, the ones before the first function, which the reader has accepted.
    pub fn new<'a>(lines: impl Iterator<Item = &'a str>, options: &TargetOptions) -> Result<Self> {
        let overrides = || options.set.iter().cloned().map(Setting::Set);
        let mut tests = Vec::new();
        let mut settings = Vec::new();
        for (text, line) in lines.zip(1..) {
            let words: Vec<_> = code_of(text).split_whitespace().collect();
            match words[..] {
                ["test", name, ref options @ ..] => tests.push(Test {
                    line,
                    name: name.to_owned(),
                    options: options.iter().map(|&word| word.to_owned()).collect(),
                }),
                ["set", ref rest @ ..] => settings.push(Setting::Set(rest.join(" "))),
                ["target", ref rest @ ..] if options.target.is_none() => {
                    settings.extend(overrides());
                    settings.push(Setting::Target(rest.join(" ")));
                }
                _ => {}
            }
        }
        if !matches!(settings.last(), Some(Setting::Target(_))) {
            settings.extend(overrides());
            settings.extend(options.target.clone().map(Setting::Target));
        }
        Ok(Self {
            targets: targets(&settings)?,
            tests,
            settings,
        })
    }

    /// The target of `opt` and `explain`: the first for the host's architecture, or else the first.
    pub fn main_target(&self) -> &OwnedTargetIsa {
        let host = Triple::host().architecture;
        let mut targets = self.targets.iter();
        let found = targets.find(|isa| isa.triple().architecture == host);
        found.unwrap_or(&self.targets[0])
    }

    /// The `set` and `target` lines that give [`Header::targets`].
    pub fn setting_lines(&self) -> impl Iterator<Item = String> {
        self.settings.iter().map(|setting| match setting {
            Setting::Set(words) => format!("set {words}"),
            Setting::Target(words) => format!("target {words}"),
        })
    }
}

/// A line without its comment.
pub fn code_of(line: &str) -> &str {
    line.split_once(';').map_or(line, |(code, _)| code).trim()
}

fn targets(settings: &[Setting]) -> Result<Vec<OwnedTargetIsa>> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set("unwind_info", "false")?;
    let mut targets = Vec::new();
    for setting in settings {
        match setting {
            Setting::Set(words) => apply(words.split_whitespace(), &mut flags)
                .with_context(|| format!("--set {words}"))?,
            Setting::Target(words) => {
                targets.push(target(words, &flags).with_context(|| format!("--target {words}"))?);
            }
        }
    }
    if targets.is_empty() {
        targets.push(target(&Triple::host().to_string(), &flags)?);
    }
    Ok(targets)
}

fn target(words: &str, flags: &settings::Builder) -> Result<OwnedTargetIsa> {
    let mut words = words.split_whitespace();
    let triple = words.next().unwrap_or_default().parse::<Triple>();
    let mut builder = isa::lookup(triple.map_err(|error| anyhow!("{error}"))?)?;
    apply(words, &mut builder)?;
    Ok(builder.finish(Flags::new(flags.clone()))?)
}

fn apply<'a>(words: impl Iterator<Item = &'a str>, to: &mut dyn Configurable) -> Result<()> {
    parse_options(words, to, Location::default())
        .map_err(|error| anyhow!(ParseError::from(error).message))
}
