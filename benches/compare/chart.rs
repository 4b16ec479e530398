//! The chart: for each kind of program, a bar from stock's 1.0 to our compile time, and one to our speed.

use crate::manual::Group;
use crate::{Contender, Figures, geomean, share};

const ROW: f64 = 20.0;
const TOP: f64 = 48.0;
const LABELS: f64 = 180.0;
const PANEL: f64 = 330.0;
/// Room in a panel for the numbers.
const MARGIN: f64 = 70.0;
const GAIN: &str = "#2166ac";
const LOSS: &str = "#d6604d";

/// Our ratio, and the limit's.
type Bar = (f64, Option<f64>);

/// The groups whose compile time and run time were both measured, if there are any.
pub fn draw(all: &[Figures]) -> Option<String> {
    let (mut costs, mut speeds, mut body) = (Vec::new(), Vec::new(), String::new());
    let all = Vec::from_iter(Group::all(all).filter_map(|group| Some((group.run_times()?, group))));
    if all.is_empty() {
        return None;
    }
    for (row, (works, group)) in all.iter().enumerate() {
        let speed = |contender| 1.0 / share(works, contender);
        costs.push((geomean(group.compile_times()?.into_iter()), None));
        speeds.push((speed(Contender::Ours), Some(speed(Contender::Limit))));
        let y = top(row) + 11.0;
        body += &format!("<text x='10' y='{y}'>{}</text>\n", group.title());
    }
    body += &panel(
        LABELS,
        "Compile time",
        "times stock's; less is better",
        &costs,
        [GAIN, LOSS],
    );
    body += &panel(
        LABELS + PANEL,
        "Speed of the code",
        "times stock's; the tick is with every check deleted",
        &speeds,
        [LOSS, GAIN],
    );
    let (width, height) = (LABELS + 2.0 * PANEL, top(all.len()) + 8.0);
    Some(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12' fill='#1f2328'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    ))
}

fn top(row: usize) -> f64 {
    TOP + ROW * row as f64
}

fn panel(left: f64, title: &str, note: &str, bars: &[Bar], [below, above]: [&str; 2]) -> String {
    let ends = || {
        bars.iter()
            .flat_map(|&(ours, limit)| [ours, limit.unwrap_or(ours)])
    };
    let (least, most) = (ends().fold(1.0, f64::min), ends().fold(1.01, f64::max));
    let x =
        |ratio: f64| (left + 36.0 + (ratio - least) / (most - least) * (PANEL - MARGIN)).round();
    let mut svg = format!(
        "<text x='{left}' y='20' font-weight='bold'>{title}</text>\n<text x='{left}' y='36' fill='#59636e'>{note}</text>\n"
    );
    for (row, &(ours, limit)) in bars.iter().enumerate() {
        let (y, start, end) = (top(row), x(ours.min(1.0)), x(ours.max(1.0)));
        let (width, fill) = (end - start, if ours < 1.0 { below } else { above });
        svg += &format!("<text x='{left}' y='{}'>{ours:.2}</text>", y + 11.0);
        svg += &format!("<rect x='{start}' y='{y}' width='{width}' height='14' fill='{fill}'/>");
        svg.extend(limit.map(|limit| {
            format!(
                "<rect x='{}' y='{y}' width='2' height='14'/>",
                x(limit) - 1.0
            )
        }));
        svg.push('\n');
    }
    svg + &format!(
        "<path d='M{} {}V{}' stroke='#59636e'/>\n",
        x(1.0),
        TOP - 4.0,
        top(bars.len())
    )
}
