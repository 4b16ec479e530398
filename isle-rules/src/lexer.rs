//! Splits text into tokens. Line ends and indentation mean nothing, except to end a comment.

use crate::{
    diagnostic::{Fault, MAX_ERRORS},
    source::Span,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Name,
    Number(u64),
    Symbol,
    /// Text that is no token. It has been reported.
    Bad,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

/// A symbol stands before every symbol that it begins with.
const SYMBOLS: &[&str] = &[
    ">>u", "<=u", ">=u", "<<", ">>", "<=", ">=", "<u", ">u", "==", "!=", "=>", "//", "<", ">", "=",
    "+", "-", "*", "%", "&", "|", "^", "~", "(", ")", ",", ":", ".",
];

/// What users of other languages type, and what to write here.
const FOREIGN: &[(&str, &str)] = &[
    ("&&", "write `and`"),
    ("||", "write `or`"),
    ("->", "write `=>`"),
    (">>>", "write `>>u`"),
    ("**", "for a power of two, write `1 << n`"),
];

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The tokens of `text`. The last is of kind [`Kind::End`]. Adds a fault for each that is [`Kind::Bad`].
pub(crate) fn tokens<'a>(text: &'a str, faults: &mut Vec<Fault>) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        if first == '#' {
            rest = rest
                .trim_start_matches(|c| c != '\n' && c != '\r')
                .trim_start();
            continue;
        }
        let start = text.len() - rest.len();
        let span = |length| Span {
            start,
            end: start + length,
        };
        let (kind, length) = if is_word(first) {
            let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            if first.is_ascii_digit() {
                (
                    number(&rest[..length], span(length)).map(Kind::Number),
                    length,
                )
            } else {
                (Ok(Kind::Name), length)
            }
        } else if let Some((symbol, advice)) = FOREIGN.iter().find(|(s, _)| rest.starts_with(s)) {
            let fault = Fault::new(span(symbol.len()), format!("unexpected `{symbol}`"));
            (Err(fault.note(*advice)), symbol.len())
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| begins_with(rest, symbol)) {
            (Ok(Kind::Symbol), symbol.len())
        } else {
            (Err(stray(first, span(first.len_utf8()))), first.len_utf8())
        };
        let kind = kind.unwrap_or_else(|fault| {
            faults.extend((faults.len() <= MAX_ERRORS).then_some(fault));
            Kind::Bad
        });
        tokens.push(Token {
            kind,
            text: &rest[..length],
            span: span(length),
        });
        rest = rest[length..].trim_start();
    }
    let end = tokens.last().map_or(0, |last| last.span.end);
    tokens.push(Token {
        kind: Kind::End,
        text: "",
        span: Span { start: end, end },
    });
    tokens
}

fn stray(character: char, span: Span) -> Fault {
    let fault = Fault::new(span, format!("unexpected character {character:?}"));
    match character {
        '!' => fault.note("write `not`, or `~` for the bits"),
        '/' => fault.note("write `//`, or `udiv(a, b)`"),
        ';' => fault.note("a comment starts with `#`, and a statement needs no ending"),
        _ => fault,
    }
}

/// In `a <upper` the `u` belongs to the name.
fn begins_with(text: &str, symbol: &str) -> bool {
    text.strip_prefix(symbol)
        .is_some_and(|after| !(symbol.ends_with('u') && after.starts_with(is_word)))
}

fn number(text: &str, span: Span) -> Result<u64, Fault> {
    let plain = text.replace('_', "").to_ascii_lowercase();
    let (digits, radix) = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((plain.strip_prefix(prefix)?, radix)))
        .unwrap_or((&plain, 10));
    u64::from_str_radix(digits, radix).map_err(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => {
            Fault::new(span, "this number does not fit in 64 bits")
        }
        _ => Fault::new(span, "this is neither a number nor a name"),
    })
}
