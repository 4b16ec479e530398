//! Records a mispredicted path of the output, and looks for the same path in the input.
//!
//! A branch that the output still has is known by its source location, and the input takes the recorded
//! edge. A branch that the pass removed always goes one way, but which is not recorded. Nor is the edge
//! that stands in for a table's default. Each such unknown is a [`Guess`], and all combinations are tried.
//! If a loop has been peeled, a branch may have gone from one copy and stayed in the other. It is then a guess,
//! each time that the input meets it, whether the output did. Nor are stores compared then, since the e-graph drops
//! other needless ones from a copy.

use super::machine::{self, Branch, Driver, Effect, Stop};
use crate::case::Case;
use crate::inputs::Input;
use cranelift_codegen::ir::{Function, Opcode, SourceLoc};
use fastrand::Rng;
use std::collections::{HashMap, HashSet};

/// A processor runs only so far ahead, and a mispredicted loop may never end.
const MAX_STEPS: usize = 80;
/// The most combinations of guesses that are tried for one path.
const MAX_TRIES: usize = 500;
/// A wrong guess may keep the input in a loop for good.
const MAX_MEETINGS: usize = 1000;

#[derive(Debug, PartialEq, Eq)]
enum Step {
    Branch(SourceLoc, usize),
    Effect(Effect),
}

/// What one run of the output did.
#[derive(Default)]
pub struct Path {
    /// Each with the addresses that were loaded since the one before.
    steps: Vec<(Step, Vec<u64>)>,
    /// Whether it passed a trap or took a wrong edge.
    pub is_mispredicted: bool,
}

impl Path {
    pub fn of(
        case: &Case,
        output: &Function,
        is_peeled: bool,
        input: &Input,
        rng: &mut Rng,
    ) -> Self {
        let mut recorder = Recorder {
            path: Self::default(),
            loads: Vec::new(),
            is_peeled,
            wrong_one_in: [2, 4, 16, u32::MAX][rng.usize(..4)],
            rng,
        };
        machine::run(case, output, input, &mut recorder);
        recorder.path
    }
}

struct Recorder<'a> {
    path: Path,
    loads: Vec<u64>,
    is_peeled: bool,
    wrong_one_in: u32,
    rng: &'a mut Rng,
}

impl Recorder<'_> {
    fn record(&mut self, step: Step) -> Result<(), Stop> {
        (self.path.steps).push((step, std::mem::take(&mut self.loads)));
        if self.path.steps.len() == MAX_STEPS {
            return Err(Stop);
        }
        Ok(())
    }
}

impl Driver for Recorder<'_> {
    const MAX_BLOCKS: usize = 500;

    fn branch(&mut self, branch: Branch) -> Result<usize, Stop> {
        let mut edge = branch.selected;
        if self.rng.u32(..self.wrong_one_in) == 0 {
            edge = self.rng.usize(..branch.edges);
        }
        self.path.is_mispredicted |= edge != branch.selected;
        self.record(Step::Branch(branch.location, edge))?;
        Ok(edge)
    }

    fn effect(&mut self, effect: Effect) -> Result<(), Stop> {
        if self.is_peeled && matches!(effect, Effect::Store { .. }) {
            return Ok(());
        }
        self.record(Step::Effect(effect))
    }

    fn load(&mut self, address: u64) {
        self.loads.push(address);
    }

    fn pass_trap(&mut self) {
        self.path.is_mispredicted = true;
    }

    fn leave_the_model(&mut self) -> Result<(), Stop> {
        Err(Stop)
    }
}

/// The edge that the input takes at a branch for which the path gives none.
struct Guess {
    location: SourceLoc,
    edges: usize,
    edge: usize,
    /// How many edges have been tried, this one included.
    tried: usize,
}

pub enum Verdict {
    Same,
    Undecided,
    /// With what differs where the input came furthest.
    Differs(String),
}

pub struct Search<'a> {
    case: &'a Case,
    input: &'a Function,
    /// The branches of the output.
    kept: HashSet<SourceLoc>,
    is_peeled: bool,
    /// The guesses that were right on earlier paths. They are tried first.
    learnt: HashMap<SourceLoc, usize>,
}

impl<'a> Search<'a> {
    pub fn new(case: &'a Case, input: &'a Function, output: &Function, is_peeled: bool) -> Self {
        let lasts = (output.layout.blocks()).filter_map(|block| output.layout.last_inst(block));
        let branches = lasts.filter(|&inst| {
            matches!(
                output.dfg.insts[inst].opcode(),
                Opcode::Brif | Opcode::BrTable
            )
        });
        Self {
            case,
            input,
            kept: branches.map(|inst| output.srcloc(inst)).collect(),
            is_peeled,
            learnt: HashMap::new(),
        }
    }

    /// Whether the input, on some path, does all that the output did on this one.
    pub fn compare(&mut self, call: &Input, path: &Path) -> Verdict {
        let (mut guesses, mut furthest) = (Vec::new(), (0, String::new()));
        for _ in 0..MAX_TRIES {
            let mut replay = Replay {
                search: self,
                path,
                guesses: &mut guesses,
                done: 0,
                meetings: 0,
                loads: HashSet::new(),
                complaint: "the input does not get as far".to_owned(),
            };
            machine::run(self.case, self.input, call, &mut replay);
            if replay.done == path.steps.len() {
                let right = guesses.iter().map(|guess| (guess.location, guess.edge));
                self.learnt.extend(right);
                return Verdict::Same;
            }
            furthest = furthest.max((replay.done, replay.complaint));

            while guesses.pop_if(|guess| guess.tried == guess.edges).is_some() {}
            let Some(guess) = guesses.last_mut() else {
                let (done, complaint) = furthest;
                let before = Vec::from_iter(path.steps[..done].iter().map(|(step, _)| step));
                return Verdict::Differs(format!("after {before:x?}, {complaint}"));
            };
            guess.edge = (guess.edge + 1) % guess.edges;
            guess.tried += 1;
        }
        Verdict::Undecided
    }
}

struct Replay<'a> {
    search: &'a Search<'a>,
    path: &'a Path,
    guesses: &'a mut Vec<Guess>,
    /// How many steps of the path have been matched.
    done: usize,
    /// How many guesses have been used, if each holds for only one meeting with its branch.
    meetings: usize,
    /// The pass may drop a load, so the input may have more than the output.
    loads: HashSet<u64>,
    complaint: String,
}

impl Replay<'_> {
    fn expect(&mut self, step: &Step) -> Result<(), Stop> {
        let (recorded, loads) = self.path.steps.get(self.done).ok_or(Stop)?;
        if let Some(address) = loads.iter().find(|&each| !self.loads.contains(each)) {
            self.complaint = format!("only the output loads from {address:#x}");
            return Err(Stop);
        }
        if step != recorded {
            self.complaint = format!("the output has {recorded:x?} and the input {step:x?}");
            return Err(Stop);
        }
        self.done += 1;
        Ok(())
    }

    fn guess(&mut self, branch: &Branch, likely: usize) -> usize {
        let Branch {
            location, edges, ..
        } = *branch;
        if let Some(guess) = self.guesses.iter().find(|each| each.location == location) {
            return guess.edge;
        }
        let edge = *self.search.learnt.get(&location).unwrap_or(&likely);
        self.guesses.push(Guess {
            location,
            edges,
            edge,
            tried: 1,
        });
        edge
    }

    /// The edge that the input takes this once, or none if it takes the recorded one.
    fn guess_once(&mut self, branch: &Branch, is_recorded: bool) -> Option<usize> {
        if self.guesses.get(self.meetings).is_none() {
            // A branch that has gone from the loop goes the same way on each trip.
            let mut earlier = self
                .guesses
                .iter()
                .rev()
                .filter(|each| each.location == branch.location);
            let likely = earlier
                .find(|each| each.edge < branch.edges)
                .map_or(branch.selected, |each| each.edge);
            self.guesses.push(Guess {
                location: branch.location,
                edges: branch.edges + usize::from(is_recorded),
                edge: if is_recorded { branch.edges } else { likely },
                tried: 1,
            });
        }
        self.meetings += 1;
        Some(self.guesses[self.meetings - 1].edge).filter(|&edge| edge < branch.edges)
    }
}

impl Driver for Replay<'_> {
    /// Tidying merges blocks, so the input enters more of them.
    const MAX_BLOCKS: usize = 20 * Recorder::MAX_BLOCKS;

    fn branch(&mut self, branch: Branch) -> Result<usize, Stop> {
        let (recorded, _) = self.path.steps.get(self.done).ok_or(Stop)?;
        if self.search.is_peeled {
            if self.meetings >= MAX_MEETINGS {
                return Err(Stop);
            }
            let is_recorded =
                matches!(*recorded, Step::Branch(location, _) if location == branch.location);
            if let Some(edge) = self.guess_once(&branch, is_recorded) {
                return Ok(edge);
            }
        } else if !self.search.kept.contains(&branch.location) {
            return Ok(self.guess(&branch, branch.selected));
        }
        let edge = match *recorded {
            Step::Branch(_, edge) => edge,
            Step::Effect(_) => branch.selected,
        };
        self.expect(&Step::Branch(branch.location, edge))?;
        if branch.is_table && edge == 0 {
            let first = Branch {
                selected: 0,
                ..branch
            };
            if self.search.is_peeled {
                return Ok(self.guess_once(&first, false).unwrap_or(0));
            }
            return Ok(self.guess(&branch, 0));
        }
        Ok(edge)
    }

    fn effect(&mut self, effect: Effect) -> Result<(), Stop> {
        if self.search.is_peeled && matches!(effect, Effect::Store { .. }) {
            return Ok(());
        }
        self.expect(&Step::Effect(effect))
    }

    fn load(&mut self, address: u64) {
        self.loads.insert(address);
    }

    fn pass_trap(&mut self) {}

    /// The output went on from here, so it must not have depended on what the input now computes.
    fn leave_the_model(&mut self) -> Result<(), Stop> {
        Ok(())
    }
}
