//! Reads `; hint:` comments, by the grammar in docs/embedding.md.

use crate::term::Sign;
use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{ExternalName, FuncRef, Function, Value};
use std::{iter::Peekable, str::SplitWhitespace};

/// The least and the greatest number that a value may be, in one reading.
#[derive(Clone, Copy)]
pub struct Bound {
    pub sign: Sign,
    pub min: i128,
    /// `None` for the greatest of the type.
    pub max: Option<i128>,
}

/// How two loads through one pointer compare. Later is stronger.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Any,
    OnlyGrows,
    Stable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Param(usize),
    Region(u32),
}

#[derive(PartialEq, Eq)]
pub struct Place {
    pub root: Root,
    /// The offset of each pointer on the way, and then that of the load itself.
    pub offsets: Vec<i64>,
}

/// A comparison of two fields of one object.
pub struct Fields {
    pub bits: u32,
    pub places: [Place; 2],
    pub cc: IntCC,
}

/// A comparison of a result with an argument, each by its index.
#[derive(Clone, Copy)]
pub struct ResultRelation {
    pub result: usize,
    pub cc: IntCC,
    pub argument: usize,
}

pub struct LoadHint {
    pub bits: u32,
    pub place: Place,
    pub bounds: Vec<Bound>,
    pub change: Change,
}

pub struct MemoryHint {
    pub base: Place,
    pub length: Place,
    pub guard_region: u64,
}

#[derive(Default)]
pub struct Hints {
    pub memories: Vec<MemoryHint>,
    pub values: Vec<(Value, Bound)>,
    pub loads: Vec<LoadHint>,
    pub results: Vec<(FuncRef, usize, Bound)>,
    pub write_nothing: Vec<FuncRef>,
    pub related_values: Vec<(IntCC, [Value; 2])>,
    pub related_results: Vec<(FuncRef, ResultRelation)>,
    pub related_fields: Vec<Fields>,
}

impl Hints {
    /// An audit tests each bound and relation where it holds. Elsewhere it may be false: the mid-end can lift a load
    /// above the branch under which its hint is true.
    pub fn forget_bounds(&mut self) {
        self.values.clear();
        self.results.clear();
        self.loads.iter_mut().for_each(|hint| hint.bounds.clear());
        self.related_values.clear();
        self.related_results.clear();
        self.related_fields.clear();
    }

    /// Adds the hint in a comment of `func`, if there is one.
    pub fn add_comment(&mut self, comment: &str, func: &Function) -> Result<()> {
        let comment = comment.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        let comment = comment.to_ascii_lowercase();
        let Some(("hint" | "hints", text)) =
            comment.split_once(':').map(|(a, b)| (a.trim_end(), b))
        else {
            return Ok(());
        };
        let text = text.split_once(';').map_or(text, |(hint, _remark)| hint);
        let mut words = Words(text.split_whitespace().peekable());
        match words.next()? {
            "value" => {
                let value = words.value(func)?;
                if let Some(cc) = words.comparison() {
                    self.related_values.push((cc, [value, words.value(func)?]));
                } else {
                    let bounds = words.bounds()?.into_iter();
                    self.values.extend(bounds.map(|bound| (value, bound)));
                }
            }
            "loads" => self.loads.push(words.loads()?),
            "fields" => {
                let (bits, first) = (words.numbered("i")?, words.place()?);
                let cc = words.comparison().context("expected a comparison")?;
                let places = [first, words.place()?];
                self.related_fields.push(Fields { bits, places, cc });
            }
            "memory" => self.memories.push(words.memory()?),
            "callee" => {
                let callees = words.callees(func)?;
                if words.accept("writes_nothing") {
                    self.write_nothing.extend(callees);
                } else {
                    ensure!(
                        words.accept("result"),
                        "expected `writes_nothing` or `result`"
                    );
                    self.add_result(&mut words, &callees)?;
                }
            }
            // To assume less than a hint says is sound.
            "stack_maps" | "null_faults" => return Ok(()),
            other => bail!(
                "expected `value`, `loads`, `fields`, `callee` or `stack_maps`, found `{other}`"
            ),
        }
        match words.0.next() {
            Some(word) => bail!("expected the end of the hint, found `{word}`"),
            None => Ok(()),
        }
    }

    fn add_result(&mut self, words: &mut Words<'_>, callees: &[FuncRef]) -> Result<()> {
        let result = number(words.next()?)?;
        if let Some(cc) = words.comparison() {
            ensure!(words.accept("argument"), "expected `argument`");
            let argument = number(words.next()?)?;
            let relation = ResultRelation {
                result,
                cc,
                argument,
            };
            (self.related_results).extend(callees.iter().map(|&callee| (callee, relation)));
            return Ok(());
        }
        for bound in words.bounds()? {
            (self.results).extend(callees.iter().map(|&callee| (callee, result, bound)));
        }
        Ok(())
    }
}

struct Words<'a>(Peekable<SplitWhitespace<'a>>);

impl<'a> Words<'a> {
    fn next(&mut self) -> Result<&'a str> {
        self.0.next().context("the hint ends too soon")
    }

    fn accept(&mut self, keyword: &str) -> bool {
        self.0.next_if_eq(&keyword).is_some()
    }

    /// The number in a word such as `v3`.
    fn numbered(&mut self, prefix: &str) -> Result<u32> {
        let word = self.next()?;
        let number = word.strip_prefix(prefix).and_then(|rest| rest.parse().ok());
        number.with_context(|| format!("expected `{prefix}` and a number, found `{word}`"))
    }

    fn value(&mut self, func: &Function) -> Result<Value> {
        let value = Value::with_number(self.numbered("v")?);
        let value = value.filter(|&value| func.dfg.value_is_valid(value));
        value.context("the function has no such value")
    }

    fn comparison(&mut self) -> Option<IntCC> {
        let cc = self.0.peek()?.parse().ok()?;
        self.0.next();
        Some(cc)
    }

    fn memory(&mut self) -> Result<MemoryHint> {
        ensure!(self.accept("base"), "expected `base`");
        let base = self.place()?;
        ensure!(self.accept("length"), "expected `length`");
        let length = self.place()?;
        let has_region = self.accept("guard_region");
        Ok(MemoryHint {
            base,
            length,
            guard_region: if has_region { number(self.next()?)? } else { 0 },
        })
    }

    fn place(&mut self) -> Result<Place> {
        let root = match self.next()? {
            "param" => Root::Param(number(self.next()?)?),
            "region" => Root::Region(number(self.next()?)?),
            other => bail!("expected `param` or `region`, found `{other}`"),
        };
        let mut offsets = Vec::new();
        while self.accept("deref") {
            offsets.push(number(self.next()?)?);
        }
        let has_offset = self.accept("offset");
        offsets.push(if has_offset { number(self.next()?)? } else { 0 });
        Ok(Place { root, offsets })
    }

    fn loads(&mut self) -> Result<LoadHint> {
        let (bits, place) = (self.numbered("i")?, self.place()?);
        let (mut bounds, mut change) = (Vec::new(), Change::Any);
        while self.0.peek().is_some() {
            if self.accept("stable") {
                change = Change::Stable;
            } else if self.accept("only_grows") {
                change = change.max(Change::OnlyGrows);
            } else if !self.accept("no_underflow") {
                // That one is passed over, since the tool turns it into a bound.
                bounds.push(self.bound()?);
            }
        }
        Ok(LoadHint {
            bits,
            place,
            bounds,
            change,
        })
    }

    /// Each declaration of the callee that is named as `fn0` or as `u0:1`.
    fn callees(&mut self, func: &Function) -> Result<Vec<FuncRef>> {
        if self.0.peek().is_some_and(|word| word.starts_with("fn")) {
            return Ok(Vec::from_iter(FuncRef::with_number(self.numbered("fn")?)));
        }
        let name = self.next()?;
        let parts = name.strip_prefix('u').and_then(|rest| rest.split_once(':'));
        let (namespace, index) = parts.with_context(|| format!("`{name}` is not a callee"))?;
        let wanted: (u32, u32) = (number(namespace)?, number(index)?);
        let is_named = |&callee: &FuncRef| match func.dfg.ext_funcs[callee].name {
            ExternalName::User(name) => {
                let name = &func.params.user_named_funcs()[name];
                (name.namespace, name.index) == wanted
            }
            _ => false,
        };
        Ok(func.dfg.ext_funcs.keys().filter(is_named).collect())
    }

    fn bounds(&mut self) -> Result<Vec<Bound>> {
        let mut bounds = vec![self.bound()?];
        while self.0.peek().is_some() {
            bounds.push(self.bound()?);
        }
        Ok(bounds)
    }

    fn bound(&mut self) -> Result<Bound> {
        let sign = match self.next()? {
            "unsigned" => Sign::Unsigned,
            "signed" => Sign::Signed,
            "nonzero" => {
                let (sign, min, max) = (Sign::Unsigned, 1, None);
                return Ok(Bound { sign, min, max });
            }
            other => bail!("expected `unsigned`, `signed` or `nonzero`, found `{other}`"),
        };
        let range = self.next()?;
        let ends = range.split_once("..=");
        let (min, max) = ends.with_context(|| format!("`{range}` is not a range"))?;
        let (min, max) = (number(min)?, number(max)?);
        // Whatever follows a false assumption is proved.
        ensure!(min <= max, "the range `{range}` is empty");
        let max = Some(max);
        Ok(Bound { sign, min, max })
    }
}

fn number<T: TryFrom<i128>>(word: &str) -> Result<T> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
    let (radix, digits) = digits
        .strip_prefix("0x")
        .map_or((10, digits), |hex| (16, hex));
    let size = u64::from_str_radix(&digits.replace('_', ""), radix).ok();
    let number = size.and_then(|size| T::try_from(sign * i128::from(size)).ok());
    number.with_context(|| format!("`{word}` is not a number that fits here"))
}
