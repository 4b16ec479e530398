//! The figures of each subject as Markdown tables, which are as readable on a terminal.

use crate::compile::{self, Code, Cost, Memory, Worst};
use crate::{Contender, Figures, Part, Work, share};

pub type Row = Vec<String>;

pub fn of(part: Part, all: &[Figures]) -> String {
    let (heads, row): (String, fn(&Figures) -> Option<Row>) = match part {
        Part::Code => (
            "Checks|Left|Removed|Paid extensions|Left|Code, KB|Size|Size at the limit".into(),
            |figures| figures.code.as_ref().map(code),
        ),
        Part::Compile => (cost_heads("Stock, ms|Compile time"), |figures| {
            Some(cost(figures.compile_seconds.as_ref()?, 1e-3))
        }),
        Part::CompileCount => (cost_heads("Stock, millions|Instructions"), |figures| {
            Some(cost(figures.compile_instructions.as_ref()?, 1e6))
        }),
        Part::Memory => (
            "Stock, MB|Peak memory|Mid-end's allocations|Added".into(),
            |figures| figures.memory.as_ref().map(memory),
        ),
        Part::Phases => (
            format!(
                "reading|{}|all",
                Vec::from_iter(compile::passes().iter().map(|pass| pass.to_string())).join("|")
            ),
            |figures| figures.phases.as_deref().map(phases),
        ),
        Part::Run => ("Speed|At the limit|Slowest".into(), |figures| {
            speed(&figures.seconds)
        }),
        Part::Count => (
            "Instructions|At the limit|More than stock".into(),
            |figures| instructions(&figures.instructions),
        ),
    };
    let heads = [""].into_iter().chain(heads.split('|')).map(str::to_owned);
    let rows = all
        .iter()
        .filter_map(|figures| Some([vec![figures.name.clone()], row(figures)?].concat()));
    markdown(&Vec::from_iter([heads.collect()].into_iter().chain(rows)))
}

fn ratio(ours: f64, stock: f64) -> String {
    format!("{:.3}", ours / stock)
}

fn code(
    Code {
        report,
        checks,
        bytes,
    }: &Code,
) -> Row {
    let ([found, left, _], extensions) = (checks, report.paid_extensions());
    let [stock, ours, limit] = bytes.map(|bytes| bytes as f64);
    vec![
        found.to_string(),
        left.to_string(),
        format!("{:.0}%", 100.0 * (1.0 - *left as f64 / *found as f64)),
        extensions.before.to_string(),
        extensions.after.to_string(),
        format!("{:.1}", stock / 1e3),
        ratio(ours, stock),
        ratio(limit, stock),
    ]
}

fn cost_heads(totals: &str) -> String {
    let large = compile::LARGE;
    format!("Functions|Checks|Removed|{totals}|Worst|At|Over {large}|At")
}

fn cost(cost: &Cost, unit: f64) -> Row {
    let ([stock, ours], [found, left]) = (cost.total, cost.checks);
    let mut row = vec![
        cost.functions.to_string(),
        found.to_string(),
        (found as isize - left as isize).to_string(),
        format!("{:.1}", stock / unit),
        ratio(ours, stock),
    ];
    for worst in [&cost.worst, &cost.worst_large] {
        let cells = |Worst { ratio, place }: &Worst| [format!("{ratio:.2}"), place.clone()];
        row.extend(worst.as_ref().map(cells).unwrap_or_default());
    }
    row
}

fn memory(memory: &Memory) -> Row {
    let [stock_bytes, our_bytes] = memory.peak_bytes.map(|bytes| bytes as f64);
    let [stock, ours] = memory.allocations;
    vec![
        format!("{:.2}", stock_bytes / 1e6),
        ratio(our_bytes, stock_bytes),
        format!("{stock:.0}"),
        format!("{:.0}", ours - stock),
    ]
}

fn phases(shares: &[f64]) -> Row {
    let shares = shares.iter().copied().chain([shares.iter().sum()]);
    shares
        .map(|share| format!("{:.1}%", 100.0 * share))
        .collect()
}

pub fn own_share(work: &Work) -> f64 {
    share(std::slice::from_ref(work), Contender::Ours)
}

fn speed(works: &[Work]) -> Option<Row> {
    let slowest = works
        .iter()
        .max_by(|a, b| own_share(a).total_cmp(&own_share(b)))?;
    let slowest =
        (works.len() > 1).then(|| format!("`{}` {:.2}", slowest.name, 1.0 / own_share(slowest)));
    let speed = |contender| format!("{:.2}", 1.0 / share(works, contender));
    Some(vec![
        speed(Contender::Ours),
        speed(Contender::Limit),
        slowest.unwrap_or_default(),
    ])
}

fn instructions(works: &[Work]) -> Option<Row> {
    // What rounds to 1.000 is the harness's own noise.
    let losses = works.iter().filter(|work| own_share(work) >= 1.0005);
    let losses = losses.map(|work| format!("`{}` {:.3}", work.name, own_share(work)));
    let count = |contender| format!("{:.3}", share(works, contender));
    (!works.is_empty()).then(|| {
        vec![
            count(Contender::Ours),
            count(Contender::Limit),
            Vec::from_iter(losses).join(", "),
        ]
    })
}

/// The first row is the head. All columns but the first are aligned to the right.
pub fn markdown(rows: &[Row]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).fold(3, usize::max);
    let line = |row: &Row| {
        let cells = row.iter().enumerate().map(|(column, cell)| match column {
            0 => format!("{cell:<0$}", width(column)),
            _ => format!("{cell:>0$}", width(column)),
        });
        format!("| {} |\n", Vec::from_iter(cells).join(" | "))
    };
    let rule = (0..rows[0].len())
        .map(|column| "-".repeat(width(column) - 1) + if column == 0 { "-" } else { ":" });
    line(&rows[0]) + &line(&rule.collect()) + &String::from_iter(rows[1..].iter().map(line))
}
