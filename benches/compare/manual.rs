//! The tables of docs/performance.md: one for each question, with a row for each kind of program.

use crate::tables::{Row, markdown, own_share};
use crate::{Contender, Figures, Part, Work, geomean, root, share};
use anyhow::{Context, Result};
use std::{fs, path::Path};

/// Subjects of one kind, such as the Wasm programs in one mode.
pub struct Group<'a>(&'a [Figures]);

struct Table {
    name: &'static str,
    needs: &'static [Part],
    heads: &'static str,
    row: fn(&Group<'_>) -> Option<Row>,
}

const TABLES: [Table; 3] = [
    Table {
        name: "work",
        needs: &[Part::Code, Part::Count],
        heads: "Checks removed|Code size|Executed instructions|Worst program|With no checks",
        row: work,
    },
    Table {
        name: "speed",
        needs: &[Part::Run],
        heads: "Speed|Worst program|With no checks",
        row: speed,
    },
    Table {
        name: "cost",
        needs: &[Part::Compile, Part::Memory],
        heads: "Compile time|Worst subject|Worst function|Peak memory, at most",
        row: cost,
    },
];

impl<'a> Group<'a> {
    pub fn all(figures: &'a [Figures]) -> impl Iterator<Item = Self> {
        figures.chunk_by(|a, b| a.group == b.group).map(Self)
    }

    pub fn title(&self) -> &'a str {
        &self.0[0].group
    }

    /// None unless every subject has the figure.
    fn each<T>(&self, figure: impl Fn(&Figures) -> Option<T>) -> Option<Vec<T>> {
        self.0.iter().map(figure).collect()
    }

    fn works(&self, of: fn(&Figures) -> &[Work]) -> Option<Vec<Work>> {
        let works = Vec::from_iter(self.0.iter().flat_map(of).cloned());
        (!works.is_empty()).then_some(works)
    }

    pub fn run_times(&self) -> Option<Vec<Work>> {
        self.works(|figures| &figures.seconds)
    }

    /// Of each subject, as a multiple of stock's.
    pub fn compile_times(&self) -> Option<Vec<f64>> {
        self.each(|figures| {
            let [stock, ours] = figures.compile_seconds.as_ref()?.total;
            Some(ours / stock)
        })
    }
}

fn most(numbers: impl IntoIterator<Item = f64>) -> f64 {
    numbers.into_iter().fold(0.0, f64::max)
}

fn cells(numbers: impl IntoIterator<Item = f64>) -> Row {
    Row::from_iter(numbers.into_iter().map(|number| format!("{number:.2}")))
}

fn work(group: &Group<'_>) -> Option<Row> {
    let code = group.each(|figures| figures.code.as_ref().map(|code| (code.checks, code.bytes)))?;
    let [stock, ours] = [0, 1].map(|side| code.iter().map(|each| each.0[side] as f64).sum::<f64>());
    let size = geomean(
        code.iter()
            .map(|(_, bytes)| bytes[1] as f64 / bytes[0] as f64),
    );
    let mut row = vec![format!("{:.0}%", 100.0 * (1.0 - ours / stock))];
    row.extend(cells([size]));
    row.extend(match group.works(|figures| &figures.instructions) {
        Some(works) => cells([
            share(&works, Contender::Ours),
            most(works.iter().map(own_share)),
            share(&works, Contender::Limit),
        ]),
        None => vec![String::new(); 3],
    });
    Some(row)
}

fn speed(group: &Group<'_>) -> Option<Row> {
    let works = group.run_times()?;
    let shares = [
        share(&works, Contender::Ours),
        most(works.iter().map(own_share)),
        share(&works, Contender::Limit),
    ];
    Some(cells(shares.map(f64::recip)))
}

fn cost(group: &Group<'_>) -> Option<Row> {
    let times = group.compile_times()?;
    let worst = group.each(|each| Some(each.compile_seconds.as_ref()?.worst.as_ref()?.ratio))?;
    let memory = group.each(|each| {
        let [stock, ours] = each.memory.as_ref()?.peak_bytes;
        Some(ours as f64 / stock as f64)
    })?;
    let mean = geomean(times.iter().copied());
    Some(cells([mean, most(times), most(worst), most(memory)]))
}

/// Each table that these parts are enough for, with its name.
pub fn tables(parts: &[Part], all: &[Figures]) -> Vec<(&'static str, String)> {
    let is_measured = |table: &&Table| table.needs.iter().all(|part| parts.contains(part));
    let text = |table: &Table| {
        let heads = [""].into_iter().chain(table.heads.split('|'));
        let rows = Group::all(all).filter_map(|group| {
            Some([vec![group.title().to_owned()], (table.row)(&group)?].concat())
        });
        markdown(&Vec::from_iter(
            [heads.map(str::to_owned).collect()].into_iter().chain(rows),
        ))
    };
    Vec::from_iter(
        TABLES
            .iter()
            .filter(is_measured)
            .map(|table| (table.name, text(table))),
    )
}

/// Puts each table between the two comments with its name.
pub fn write(tables: &[(&str, String)], chart: Option<String>) -> Result<()> {
    let path = root().join("docs/performance.md");
    let mut page = fs::read_to_string(&path)?;
    for (name, table) in tables {
        let [open, close] = [format!("<!-- {name} -->\n"), format!("<!-- /{name} -->")];
        let span = page.find(&open).zip(page.find(&close));
        let (start, end) =
            span.with_context(|| format!("{} has no place for `{name}`", path.display()))?;
        page.replace_range(start + open.len()..end, &format!("\n{table}\n"));
    }
    replace(&path, &page)?;
    chart.map_or(Ok(()), |chart| replace(&path.with_extension("svg"), &chart))
}

/// Writes the file whole or not at all.
fn replace(path: &Path, text: &str) -> Result<()> {
    let staged = path.with_extension("new");
    fs::write(&staged, text)?;
    Ok(fs::rename(staged, path)?)
}
