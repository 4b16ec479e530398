//! Finds the components of the graph without recursion, and iterates each to a fixed point.
//!
//! A *sweep* evaluates each node of a component of which an input has changed. Ranges start empty, and grow
//! from sweep to sweep. So that this ends soon, a loop's parameter is *widened*: a bound that keeps moving
//! jumps to a *threshold*, which is the bound of one of the loop's own tests. Then *narrowing* sweeps take
//! back what they can.
//!
//! ```text
//! block1(i):  brif (i < 100), block1(i + 1), exit     ; i: 0, then 0..=1, 0..=99, 0..=100
//! ```
//!
//! Until a sweep changes nothing the ranges may be too small, so a component that does not settle is made
//! unknown. Narrowing is sound at any stage, since it meets true ranges with true ranges. A component takes
//! at most [`MAX_SWEEPS`] and [`NARROWING_SWEEPS`] sweeps.

use super::build::Builder;
use super::graph::{Graph, Op, RangeNode, State};
use crate::domain::{Range, Threshold};
use smallvec::SmallVec;

/// A loop's parameter grows once as it likes, so that a flag or a running maximum stays exact.
/// Then it widens to thresholds, and after this many growths it is unknown.
const MAX_GROWTHS: u8 = 6;
/// From this sweep on, a parameter that still grows is unknown.
const PATIENT_SWEEPS: u32 = 12;
/// After this many, the whole component is unknown.
const MAX_SWEEPS: u32 = 24;
const NARROWING_SWEEPS: u32 = 2;
/// How many nodes before a retreating edge are searched for the loop's tests.
const THRESHOLD_REACH: usize = 12;

#[derive(Default)]
pub(super) struct RangeSolver {
    /// The path of the depth-first walk: each node, and how many of its inputs are done.
    path: Vec<(RangeNode, usize)>,
    /// The nodes whose component is not yet known, and where each possible component starts.
    open: Vec<RangeNode>,
    starts: Vec<u32>,
    /// Counts evaluations.
    clock: u32,
    pub gave_up: bool,
}

impl RangeSolver {
    /// A clock that ran on from function to function would wrap, and a sweep would then miss changes.
    pub fn reset(&mut self) {
        self.clock = 0;
        self.gave_up = false;
    }

    /// Solves `root` and all that it depends on. The path-based depth-first walk completes each component
    /// after those of its inputs.
    pub fn solve(&mut self, builder: &mut Builder<'_>, root: RangeNode) {
        debug_assert!(self.path.is_empty() && self.open.is_empty() && self.starts.is_empty());
        self.enter(builder, root);
        while let Some((node, done)) = self.path.last_mut() {
            let node = *node;
            if let Some(&input) = builder.graph.inputs(node).get(*done) {
                *done += 1;
                match builder.graph[input].state {
                    State::Unseen => self.enter(builder, input),
                    State::Open(place) => {
                        while self.starts.pop_if(|start| *start > place).is_some() {}
                    }
                    State::Solved => {}
                }
                continue;
            }
            self.path.pop();
            if let Some(start) = self
                .starts
                .pop_if(|start| builder.graph[node].state == State::Open(*start))
            {
                self.finish(builder.graph, start as usize);
            }
        }
    }

    fn enter(&mut self, builder: &mut Builder<'_>, node: RangeNode) {
        builder.build(node);
        let place = self.open.len() as u32;
        builder.graph[node].state = State::Open(place);
        self.open.push(node);
        self.starts.push(place);
        self.path.push((node, 0));
    }

    fn finish(&mut self, graph: &mut Graph, start: usize) {
        match &mut self.open[start..] {
            // Only a join can be its own input, which adds nothing to it.
            &mut [node] => graph[node].range = graph.evaluate(node),
            nodes => {
                nodes.sort_unstable_by_key(|&node| (graph[node].turn, node));
                let mut component = Component {
                    graph,
                    nodes,
                    clock: &mut self.clock,
                };
                self.gave_up |= !component.rise();
                component.narrow();
            }
        }
        for node in self.open.drain(start..) {
            graph[node].state = State::Solved;
        }
    }
}

struct Component<'a> {
    graph: &'a mut Graph,
    nodes: &'a [RangeNode],
    clock: &'a mut u32,
}

impl Component<'_> {
    /// Grows the ranges from nothing until none changes. Until then they are too small, so if that
    /// takes too long, all are made unknown.
    fn rise(&mut self) -> bool {
        for sweep in 0..MAX_SWEEPS {
            if !self.sweep(|graph, node| grow(graph, node, sweep < PATIENT_SWEEPS)) {
                return true;
            }
        }
        for &node in self.nodes {
            let data = &mut self.graph[node];
            data.range = Some(Range::full(data.width));
            data.evaluated = 0;
        }
        false
    }

    /// Takes back what widening gave away. Every step keeps the ranges true.
    fn narrow(&mut self) {
        for &node in self.nodes {
            if self.graph[node].growths > 1 {
                self.graph[node].evaluated = 0;
            }
        }
        for _ in 0..NARROWING_SWEEPS {
            if !self.sweep(|graph, node| graph[node].range?.meet(graph.evaluate(node)?)) {
                return;
            }
        }
    }

    /// Updates each node of which an input has changed, and says whether any did.
    fn sweep(&mut self, mut update: impl FnMut(&mut Graph, RangeNode) -> Option<Range>) -> bool {
        let mut any_changed = false;
        for &node in self.nodes {
            let (last, graph) = (self.graph[node].evaluated, &mut *self.graph);
            if last != 0
                && graph
                    .inputs(node)
                    .iter()
                    .all(|&input| graph[input].changed <= last)
            {
                continue;
            }
            let range = update(graph, node);
            debug_assert!(range.is_none_or(|range| range.width() == graph[node].width));
            *self.clock += 1;
            let data = &mut graph[node];
            data.evaluated = *self.clock;
            if data.range != range {
                data.range = range;
                data.changed = *self.clock;
                any_changed = true;
            }
        }
        any_changed
    }
}

/// The node's next range. Only growth by a retreating edge is widened: what an outer loop brings is widened
/// at that loop's header.
fn grow(graph: &mut Graph, node: RangeNode, is_patient: bool) -> Option<Range> {
    let (forward, retreating) = match graph[node].op {
        Op::Join(count) if (count as usize) < graph.inputs(node).len() => {
            graph.inputs(node).split_at(count as usize)
        }
        _ => return graph.evaluate(node),
    };
    let join = |a: Option<Range>, b: Option<Range>| a.into_iter().chain(b).reduce(Range::join);
    let before = join(graph[node].range, graph.join(forward));
    let grown = join(before, graph.join(retreating))?;
    let Some(before) = before.filter(|&before| before != grown && graph[node].range.is_some())
    else {
        return Some(grown);
    };
    let range = match graph[node].growths {
        _ if !is_patient => Range::full(grown.width()),
        0 => grown,
        1..MAX_GROWTHS => before.widen(grown, &thresholds(graph, node, retreating)),
        _ => Range::full(grown.width()),
    };
    graph[node].growths += 1;
    Some(range)
}

/// The comparisons that the values on the retreating edges have passed.
fn thresholds(
    graph: &Graph,
    header: RangeNode,
    retreating: &[RangeNode],
) -> SmallVec<[Threshold; 4]> {
    let mut found = SmallVec::new();
    let mut queue: SmallVec<[RangeNode; 16]> =
        retreating.iter().copied().take(THRESHOLD_REACH).collect();
    for index in 0..THRESHOLD_REACH {
        let Some(&node) = queue.get(index) else { break };
        let mut inputs = graph.inputs(node);
        if let Op::Refine(cc) = graph[node].op {
            let other = graph[inputs[1]]
                .range
                .filter(|other| other.width() == graph[header].width);
            found.extend(other.map(|other| Threshold { cc, other }));
        }
        if let Op::Refine(_) | Op::Gate = graph[node].op {
            inputs = &inputs[..1];
        }
        for &input in inputs.iter().take(THRESHOLD_REACH) {
            if input != header && !graph[input].is_solved() && !queue.contains(&input) {
                queue.push(input);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::{Ranges, Trust};

    #[test]
    fn the_clock_starts_again_for_each_function() {
        let mut ranges = Ranges::default();
        ranges.solver.clock = u32::MAX;
        ranges.reset(Trust::Executed, Default::default(), false);
        assert_eq!(ranges.solver.clock, 0);
    }
}
