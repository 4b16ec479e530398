//! The text of a rule file, and places in it.

use crate::Diagnostic;
use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

/// The largest file that is read.
pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;

/// A range of bytes in a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span {
            start: self.start,
            end: last.end,
        }
    }
}

/// A named text in the rule language.
#[derive(Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Source {
    /// A text that messages call `name`.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).to_owned();
        Self {
            name: name.into(),
            text,
        }
    }

    /// Reads a file, each `*.rules` of a folder in order of name, or standard input for `-`.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, is too large or is not UTF-8, or a folder has no rule file.
    pub fn read(path: &Path) -> Result<Vec<Self>, Diagnostic> {
        if path == Path::new("-") {
            return Ok(vec![Self::from_reader("<stdin>", io::stdin())?]);
        }
        let files = if path.is_dir() {
            rule_files(path).map_err(|error| unreadable(path.display(), error))?
        } else {
            vec![path.to_owned()]
        };
        let read = |path: &PathBuf| {
            let file = File::open(path).map_err(|error| unreadable(path.display(), error))?;
            Self::from_reader(&path.display().to_string(), file)
        };
        files.iter().map(read).collect()
    }

    fn from_reader(name: &str, reader: impl Read) -> Result<Self, Diagnostic> {
        let mut bytes = Vec::new();
        let read = reader
            .take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut bytes);
        read.map_err(|error| unreadable(name, error))?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(too_large(name));
        }
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            Diagnostic::error(format!(
                "{name}:{line}: the text is not UTF-8; save it as UTF-8"
            ))
        })?;
        Ok(Self::new(name, text))
    }

    pub(crate) fn slice(&self, span: Span) -> &str {
        &self.text[span.start..span.end]
    }

    /// `file:line:column`.
    pub(crate) fn place(&self, span: Span) -> String {
        let lines = self.text[..span.start].split('\n');
        let column = lines
            .clone()
            .next_back()
            .map_or(0, |line| line.chars().count());
        format!("{}:{}:{}", self.name, lines.count(), column + 1)
    }
}

fn rule_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "rules")
    });
    files.sort();
    if files.is_empty() {
        return Err(io::Error::other("the folder has no `.rules` file"));
    }
    Ok(files)
}

fn unreadable(name: impl std::fmt::Display, error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read {name}: {error}"))
}

pub(crate) fn too_large(name: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{name} is larger than the limit of {MAX_FILE_BYTES} bytes; split it"
    ))
}
