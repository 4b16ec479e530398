//! An explanation as one page with no script and no outside part: the checks of each function, those
//! in loops first, and then its code before and after, with ranges beside values.
//!
//! Whatever comes from the input goes through `text`.

use super::entry::Entry;
use super::{Check, Explained, Explanation, Extension, Site};
use crate::options::PassOptions;
use crate::source::Source;
use crate::{panics, pipeline};
use anyhow::Result;
use clif_prove::{Hints, Optimizer, Query, Runs, Tally};
use clif_prove_jit::number_instructions;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::write::write_block_header;
use html_escape::encode_text as text;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

/// What is known of a line of the input.
#[derive(Default)]
struct Line {
    /// Whether every check on it is removed, if it has any.
    is_removed: Option<bool>,
    ranges: String,
}

type Lines = BTreeMap<usize, Line>;

impl Explanation<'_> {
    pub fn to_html(&self, source: &Source, options: &PassOptions) -> Result<String> {
        let mut total = Tally::default();
        self.functions
            .iter()
            .for_each(|function| total += function.tally);
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>{file}</title>\n<style>\n{style}</style>\n<h1>{file}</h1>\n\
             <p>clif-prove removed {removed} of the {found} checks that Cranelift keeps. Beside a value \
             is its range where it is defined; a later test may narrow it.</p>\n",
            file = text(self.file),
            style = include_str!("page.css"),
            removed = total.removed,
            found = total.found,
        );
        for function in &self.functions {
            let written = function.write_html(&mut page, source, options);
            written.map_err(|error| source.error(function.unit.line, error))?;
        }
        Ok(page + "</html>\n")
    }
}

impl Explained<'_> {
    fn write_html(&self, page: &mut String, source: &Source, options: &PassOptions) -> Result<()> {
        let isa = &**source.header.main_target();
        let lines = self.lines(isa)?;
        let (name, summary) = (self.unit.func.name.to_string(), self.summary());
        writeln!(page, "<h2>{} <small>{summary}</small></h2>", text(&name))?;

        let checks = self.checks.iter().map(Check::entry);
        let extensions = self.extensions.iter().map(Extension::entry);
        for mut entries in [Vec::from_iter(checks), Vec::from_iter(extensions)] {
            entries.sort_by_key(|entry| (Reverse(entry.site.loop_depth), entry.is_removed));
            for entry in &entries {
                entry.write_html(page, entry.site.loop_depth)?;
            }
        }
        for each in self.loops.iter().filter(|each| each.is_of_interest()) {
            writeln!(page, "<pre>{}</pre>", text(&each.to_string()))?;
        }

        writeln!(
            page,
            "<div class=\"sides\"><div><h3>Before</h3><div class=\"listing\">"
        )?;
        let last = lines.keys().last().map_or(self.unit.line, |&last| last);
        for number in self.unit.line..=last {
            let line = lines.get(&number);
            writeln!(
                page,
                "<div id=\"L{number}\"{}><i>{number}</i><span><code>{}</code>{}</span></div>",
                class(line.and_then(|line| line.is_removed)),
                text(&shortened(source.line(number))),
                line.map_or("", |line| &line.ranges),
            )?;
        }
        writeln!(
            page,
            "</div></div><div><h3>After</h3><div class=\"listing\">"
        )?;
        self.write_after(page, &lines, options, isa)?;
        Ok(writeln!(page, "</div></div></div>")?)
    }

    fn lines(&self, isa: &dyn TargetIsa) -> Result<Lines> {
        let (unit, func) = (self.unit, &self.unit.func);
        let mut ranges = Ranges::new(func, &unit.hints, isa)?;

        let mut lines = Lines::new();
        for block in &func.layout {
            let ranges_here =
                ranges.of(func.dfg.block_params(block), func.layout.first_inst(block));
            lines.entry(unit.line_of(block)).or_default().ranges += &ranges_here;
            for inst in func.layout.block_insts(block) {
                let line = lines.entry(unit.line_of(inst)).or_default();
                line.ranges += &ranges.of_results(inst);
            }
        }
        for check in &self.checks {
            if let Some(number) = check.site.line {
                let line = lines.entry(number).or_default();
                *line.is_removed.get_or_insert(true) &= check.verdict.is_removed();
            }
        }
        Ok(lines)
    }

    /// Each instruction has a link to the line from which it comes.
    fn write_after(
        &self,
        page: &mut String,
        lines: &Lines,
        options: &PassOptions,
        isa: &dyn TargetIsa,
    ) -> Result<()> {
        let (unit, mut optimizer) = (self.unit, Optimizer::new(options.config()));
        let numbered = number_instructions(&unit.func);
        let (func, _) = pipeline::optimize(&mut optimizer, &numbered, &unit.hints, isa)?;
        let hints = optimizer.lasting_hints(&func, isa, &unit.hints);
        let mut ranges = Ranges::new(&func, &hints, isa)?;

        for block in &func.layout {
            let mut header = String::new();
            write_block_header(&mut header, &func, block, 4)?;
            let ranges_here =
                ranges.of(func.dfg.block_params(block), func.layout.first_inst(block));
            let header = text(header.trim());
            writeln!(
                page,
                "<div><i></i><span><code>{header}</code>{ranges_here}</span></div>"
            )?;
            for inst in func.layout.block_insts(block) {
                let number = unit
                    .numbered(func.srcloc(inst))
                    .map(|origin| unit.line_of(origin));
                let is_removed = number.and_then(|number| lines.get(&number)?.is_removed);
                writeln!(
                    page,
                    "<div{}>{}<span><code>    {}</code>{}</span></div>",
                    class(is_removed.filter(|is_removed| !is_removed)),
                    number.map_or("<i></i>".to_owned(), |number| link(number, "")),
                    text(&func.dfg.display_inst(inst).to_string()),
                    ranges.of_results(inst),
                )?;
            }
        }
        Ok(())
    }
}

impl Entry<'_> {
    /// What can be helped is unfolded.
    fn write_html(&self, page: &mut String, loop_depth: usize) -> Result<()> {
        let open = if self.remedy.is_some() || !self.causes.is_empty() {
            " open"
        } else {
            ""
        };
        let nesting = match loop_depth {
            0 => String::new(),
            1 => ", in a loop".to_owned(),
            _ => format!(", in {loop_depth} loops"),
        };
        writeln!(
            page,
            "<details{}{open}><summary><code>{}</code> <b>{}</b> <span class=\"place\">{}{nesting}</span></summary><ul>",
            class(Some(self.is_removed)),
            text(&self.site.to_string()),
            text(&self.heading.to_string()),
            place(self.site),
        )?;
        if !self.label.is_empty() {
            writeln!(page, "<li><code>{}</code>", text(self.label.trim()))?;
        }
        for (note, origin) in self.notes() {
            let origin = origin.map(place).unwrap_or_default();
            writeln!(
                page,
                "<li><code>{}</code> <span class=\"place\">{origin}</span>",
                text(&note)
            )?;
        }
        if let Some(remedy) = self.remedy {
            write!(
                page,
                "<li class=\"remedy\">goes if <code>{}</code>",
                text(&remedy.condition)
            )?;
            if let Some(hint) = &remedy.hint {
                write!(page, ", as with <code>{}</code>", text(hint))?;
            }
        }
        Ok(writeln!(page, "</ul></details>")?)
    }
}

struct Ranges<'a> {
    func: &'a Function,
    query: Query,
}

impl<'a> Ranges<'a> {
    fn new(func: &'a Function, hints: &Hints, isa: &dyn TargetIsa) -> Result<Self> {
        let query = panics::catch("the analysis", || Query::new(func, isa, hints))??;
        Ok(Self { func, query })
    }

    /// Those of constants and comparisons go without saying.
    fn of_results(&mut self, inst: Inst) -> String {
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        match dfg.insts[inst].opcode() {
            Opcode::Iconst | Opcode::Icmp | Opcode::Fcmp => String::new(),
            _ => self.of(dfg.inst_results(inst), layout.next_inst(inst)),
        }
    }

    fn of(&mut self, values: &[Value], before: Option<Inst>) -> String {
        let known = values.iter().filter_map(|&value| {
            let range = self.query.range(value, before?, Runs::Executed)?;
            (!range.is_full()).then(|| format!("<em>{value} {range}</em>"))
        });
        known.collect()
    }
}

fn class(is_removed: Option<bool>) -> &'static str {
    match is_removed {
        Some(true) => " class=\"removed\"",
        Some(false) => " class=\"kept\"",
        None => "",
    }
}

fn place(site: &Site) -> String {
    let made = || "made by Cranelift's mid-end".to_owned();
    site.line.map_or_else(made, |line| link(line, "line "))
}

fn link(line: usize, word: &str) -> String {
    format!("<a href=\"#L{line}\">{word}{line}</a>")
}

/// A line without the space that aligns its columns, which would leave no room for ranges.
fn shortened(line: &str) -> String {
    let indent = if line.starts_with([' ', '\t', '@']) {
        "    "
    } else {
        ""
    };
    indent.to_owned() + &Vec::from_iter(line.split_whitespace()).join(" ")
}
