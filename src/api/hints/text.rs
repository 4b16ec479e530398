//! The text form of hints: one `; hint:` comment each. docs/embedding.md has the grammar.

use super::validate::refuse;
use super::{Bound, Callee, Change, HintError, Hints, Place, Root, ValueHint};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{FuncRef, Function, Type, UserExternalName, Value, types};
use std::{cell::OnceCell, fmt, iter::Peekable, ops::RangeInclusive, str::SplitWhitespace};

impl Hints {
    /// Adds the hint in `comment`, a comment of `func` with or without its `;`, and tells
    /// whether there was one. Comments that do not start with `hint:` or `hints:`, in any letter
    /// case, are passed over.
    ///
    /// # Errors
    ///
    /// If the hint is malformed or does not fit `func`. Nothing is added then.
    pub fn add_comment(&mut self, comment: &str, func: &Function) -> Result<bool, HintError> {
        let count = self
            .add_comments([comment], func)
            .map_err(|(_, error)| error)?;
        Ok(count > 0)
    }

    /// Does what [`Hints::add_comment`] does for each comment, in linear time, and gives the number
    /// of hints.
    ///
    /// # Errors
    ///
    /// With the index of the first comment that has a bad hint. Nothing is added then.
    pub fn add_comments<'a>(
        &mut self,
        comments: impl IntoIterator<Item = &'a str>,
        func: &Function,
    ) -> Result<usize, (usize, HintError)> {
        let (mut added, mut count, named) = (Self::new(), 0, OnceCell::new());
        for (index, comment) in comments.into_iter().enumerate() {
            let at = |error| (index, error);
            if let Some(text) = after_keyword(comment).map_err(at)? {
                let text = text.split_once(';').map_or(text, |(hint, _remark)| hint);
                let parsed = Words(text.split_whitespace().peekable())
                    .hint()
                    .map_err(at)?;
                parsed.validate_with(func, &named).map_err(at)?;
                added.append(parsed);
                count += 1;
            }
        }
        self.append(added);
        Ok(count)
    }
}

/// What follows `hint:`, if `comment` starts so. A character that is not ASCII is passed over on
/// either side of the keyword, since it may be invisible.
fn after_keyword(comment: &str) -> Result<Option<&str>, HintError> {
    let is_padding = |c: char| !c.is_ascii_graphic() && !c.is_alphanumeric();
    let comment = comment.trim_start_matches(|c| c == ';' || is_padding(c));
    let rest = comment.trim_start_matches(char::is_alphanumeric);
    let keyword = &comment[..comment.len() - rest.len()];
    if !keyword.eq_ignore_ascii_case("hint") && !keyword.eq_ignore_ascii_case("hints") {
        return Ok(None);
    }
    if let Some(text) = rest.trim_start_matches(is_padding).strip_prefix(':') {
        return Ok(Some(text));
    }
    // `hint value v0 nonzero` is a slip, but `Hints on loads` is prose.
    let mut words = rest.split(|c: char| !c.is_alphanumeric());
    let next = words.find(|word| !word.is_empty()).unwrap_or_default();
    if matches!(
        &*next.to_lowercase(),
        "value" | "loads" | "fields" | "callee" | "stack_maps"
    ) {
        return refuse(format!("expected `:` after `{keyword}`"));
    }
    Ok(None)
}

struct Words<'a>(Peekable<SplitWhitespace<'a>>);

impl Words<'_> {
    fn hint(mut self) -> Result<Hints, HintError> {
        let mut hints = Hints::new();
        if self.accept("value") {
            let value = self.value()?;
            match self.comparison() {
                Some(cc) => hints.relate_values(value, cc, self.value()?),
                None => self.bounds(hints.value(value))?,
            }
        } else if self.accept("null_faults") {
            hints.null_faults(self.read("an address", number)?);
        } else if self.accept("memory") {
            self.memory(&mut hints)?;
        } else if self.accept("loads") {
            self.loads(&mut hints)?;
        } else if self.accept("fields") {
            let (ty, first) = (self.ty()?, self.place()?);
            let Some(cc) = self.comparison() else {
                return self.expected("a comparison such as `ule`");
            };
            hints.relate_fields(ty, first, cc, self.place()?);
        } else if self.accept("callee") {
            let callee = self.read("a callee such as `fn0` or `u0:1`", callee)?;
            if self.accept("writes_nothing") {
                hints.writes_nothing(callee);
            } else if self.accept("result") {
                let index = self.read("the index of a result", number)?;
                match self.comparison() {
                    Some(cc) => hints.relate_result(callee, index, cc, self.argument()?),
                    None => self.bounds(hints.result(callee, index))?,
                }
            } else {
                return self.expected("`writes_nothing` or `result`");
            }
        } else if self.accept("stack_maps") {
            if !self.accept("keep_objects") {
                return self.expected("`keep_objects`");
            }
            hints.stack_maps_keep_objects();
        } else {
            return self.expected(
                "`value`, `loads`, `fields`, `callee`, `memory`, `null_faults` or `stack_maps`",
            );
        }
        match self.0.peek() {
            Some(_) => self.expected("the end of the hint"),
            None => Ok(hints),
        }
    }

    fn value(&mut self) -> Result<Value, HintError> {
        self.read("a value such as `v3`", |word| {
            Value::with_number(word.strip_prefix('v')?.parse().ok()?)
        })
    }

    fn argument(&mut self) -> Result<usize, HintError> {
        if !self.accept("argument") {
            return self.expected("`argument`");
        }
        self.read("the index of an argument", number)
    }

    fn comparison(&mut self) -> Option<IntCC> {
        let cc = self.0.peek()?.parse().ok()?;
        self.0.next();
        Some(cc)
    }

    fn ty(&mut self) -> Result<Type, HintError> {
        self.read("`i8`, `i16`, `i32` or `i64`", |word| {
            let types = [types::I8, types::I16, types::I32, types::I64];
            types.into_iter().find(|ty| ty.to_string() == word)
        })
    }

    fn loads(&mut self, hints: &mut Hints) -> Result<(), HintError> {
        let hint = hints.loads(self.ty()?, self.place()?);
        loop {
            if self.accept("stable") {
                hint.stable();
            } else if self.accept("only_grows") {
                hint.only_grows();
            } else if self.accept("no_underflow") {
                hint.no_underflow();
            } else {
                let choices =
                    "`unsigned`, `signed`, `nonzero`, `no_underflow`, `stable` or `only_grows`";
                self.bound(&mut hint.value, choices)?;
            }
            if self.0.peek().is_none() {
                return Ok(());
            }
        }
    }

    fn memory(&mut self, hints: &mut Hints) -> Result<(), HintError> {
        let mut place = |keyword| {
            if !self.accept(keyword) {
                return self.expected(&format!("`{keyword}`"));
            }
            self.place()
        };
        let hint = hints.memory(place("base")?, place("length")?);
        if self.accept("guard_region") {
            hint.guard_region(self.read("a number of bytes", number)?);
        }
        Ok(())
    }

    fn place(&mut self) -> Result<Place, HintError> {
        let mut place = if self.accept("param") {
            Place::param(self.read("the index of a parameter", number)?)
        } else if self.accept("region") {
            Place::region(self.read("the user id of an alias region", number)?)
        } else {
            return self.expected("`param` or `region`");
        };
        while self.accept("deref") {
            place = place.deref(self.read("an offset", number)?);
        }
        if self.accept("offset") {
            place = place.offset(self.read("an offset", number)?);
        }
        Ok(place)
    }

    fn bounds(&mut self, hint: &mut ValueHint) -> Result<(), HintError> {
        self.bound(
            hint,
            "`unsigned`, `signed`, `nonzero` or a comparison such as `ule`",
        )?;
        while self.0.peek().is_some() {
            self.bound(hint, "`unsigned`, `signed` or `nonzero`")?;
        }
        Ok(())
    }

    fn bound(&mut self, hint: &mut ValueHint, choices: &str) -> Result<(), HintError> {
        if self.accept("unsigned") {
            hint.unsigned(self.read("an unsigned range such as `0..=255`", range)?);
        } else if self.accept("signed") {
            hint.signed(self.read("a signed range such as `-1..=1`", range)?);
        } else if self.accept("nonzero") {
            hint.nonzero();
        } else {
            return self.expected(choices);
        }
        Ok(())
    }

    fn accept(&mut self, keyword: &str) -> bool {
        self.0.next_if_eq(&keyword).is_some()
    }

    fn read<T>(&mut self, what: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, HintError> {
        let Some(parsed) = self.0.peek().and_then(|word| parse(word)) else {
            return self.expected(what);
        };
        self.0.next();
        Ok(parsed)
    }

    fn expected<T>(&mut self, what: &str) -> Result<T, HintError> {
        refuse(match self.0.peek() {
            Some(word) => format!("expected {what}, found `{word}`"),
            None => format!("expected {what}, found the end of the hint"),
        })
    }
}

/// A decimal or `0x` number, which may have a `-` and, as in CLIF, underscores.
fn number<T: TryFrom<i128>>(word: &str) -> Option<T> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
    let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |d| (16, d));
    let size = u64::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    T::try_from(sign * i128::from(size)).ok()
}

fn range<T: TryFrom<i128>>(word: &str) -> Option<RangeInclusive<T>> {
    let (min, max) = word.split_once("..=")?;
    Some(number(min)?..=number(max)?)
}

fn callee(word: &str) -> Option<Callee> {
    if let Some(index) = word.strip_prefix("fn") {
        return FuncRef::with_number(index.parse().ok()?).map(Callee::from);
    }
    let (namespace, index) = word.strip_prefix('u')?.split_once(':')?;
    Some(UserExternalName::new(namespace.parse().ok()?, index.parse().ok()?).into())
}

/// The comments that [`Hints::add_comment`] reads, one a line. They belong after their function.
impl fmt::Display for Hints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.space.fmt(f)?;
        // A hint that was started and says nothing has no text form.
        let mut line = |subject: fmt::Arguments<'_>, hint: &ValueHint, last: &str| {
            if hint.bounds.is_empty() && last.is_empty() {
                return Ok(());
            }
            write!(f, "; hint: {subject}")?;
            hint.bounds.iter().try_for_each(|b| write!(f, " {b}"))?;
            writeln!(f, "{last}")
        };
        for (value, hint) in &self.values {
            line(format_args!("value {value}"), hint, "")?;
        }
        for load in &self.loads {
            let change = match load.change {
                Change::Any => "",
                Change::OnlyGrows => " only_grows",
                Change::Stable => " stable",
            };
            let subject = format_args!("loads {} {}", load.ty, load.place);
            let underflow = if load.no_underflow {
                " no_underflow"
            } else {
                ""
            };
            line(subject, &load.value, &format!("{underflow}{change}"))?;
        }
        for (callee, index, hint) in &self.results {
            line(format_args!("callee {callee} result {index}"), hint, "")?;
        }
        for callee in &self.write_nothing {
            let subject = format_args!("callee {callee}");
            line(subject, &ValueHint::default(), " writes_nothing")?;
        }
        for relation in &self.relations {
            writeln!(f, "; hint: {relation}")?;
        }
        if self.keep_objects {
            writeln!(f, "; hint: stack_maps keep_objects")?;
        }
        Ok(())
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(range) => write!(f, "unsigned {}..={}", range.start(), range.end()),
            Self::Signed(range) => write!(f, "signed {}..={}", range.start(), range.end()),
            Self::Nonzero => write!(f, "nonzero"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.root {
            Root::Param(index) => write!(f, "param {index}")?,
            Root::Region(user_id) => write!(f, "region {user_id}")?,
        }
        self.derefs
            .iter()
            .try_for_each(|d| write!(f, " deref {d}"))?;
        write!(f, " offset {}", self.offset)
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declared(func_ref) => func_ref.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}
