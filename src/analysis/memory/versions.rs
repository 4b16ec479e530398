//! Versions of memory, for a walk that takes each block after all whose forward edges lead to it.
//!
//! A *version* is made by a write, by a join of two ways that bring different ones, or by a loop's header,
//! and refers to those before it. Each alias region has a line of its own through them.
//!
//! ```text
//! v1 = load.i64 region0 v0+8      ; known at time 1
//! store region1 v2, v3            ; version 2, which is not on the line of region0
//! store region0 v2, v0+16         ; version 3, which is on it, but lies apart
//! v4 = load.i64 region0 v0+8      ; so v4 is v1
//! ```
//!
//! To tell whether what a dominating access saw still holds, go back through the versions that are newer
//! than that access. Every block on a path between the two is dominated by the earlier one, and so was
//! walked after it; or the path takes a back edge, and the header's version stands for the whole loop.
//!
//! Cost: constant time for each write and edge, and at most `MAX_VISITED` versions for each question.

use super::Location;
use super::writes::{Contents, Write};
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{AliasRegion, Block};

/// Regions that are stored to share so many lines. Sharing only makes a question longer.
const LINES: usize = 4;
/// More writes than this between two accesses nearly always include a call.
const MAX_VISITED: usize = 48;

/// Later versions have higher numbers, so one also serves as a time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(u32);
entity_impl!(Version, "version");

/// The newest versions at one point.
#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryState {
    any: Version,
    /// Of those that are on every line.
    common: Version,
    lines: [Version; LINES],
}

/// The versions that may bear on a load.
#[derive(Clone, Copy)]
enum Line {
    /// It has no region.
    Any,
    /// Nothing has been stored to its region yet.
    Common,
    Of(u8),
}

impl MemoryState {
    #[inline]
    fn on(&self, line: Line) -> Version {
        match line {
            Line::Any => self.any,
            Line::Common => self.common,
            Line::Of(line) => self.lines[usize::from(line)],
        }
    }
}

#[derive(Clone, Copy)]
enum Cause {
    Write(Write),
    /// The other way into a join.
    Join(MemoryState),
    /// The trips of the loop that this block heads.
    Loop(Block),
}

struct VersionData {
    cause: Cause,
    before: MemoryState,
    /// The last question that has come by.
    visitor: u32,
}

#[derive(Default)]
pub(crate) struct Versions {
    all: PrimaryMap<Version, VersionData>,
    lines: SecondaryMap<AliasRegion, Option<u8>>,
    stored_regions: usize,
    questions: u32,
    pending: Vec<Version>,
}

impl Versions {
    /// Gives the state on entry to the function.
    pub fn reset(&mut self) -> MemoryState {
        self.all.clear();
        self.lines.clear();
        self.stored_regions = 0;
        self.questions = 0;
        let mut state = MemoryState::default();
        self.write(&mut state, Write::All);
        state
    }

    /// The newest version.
    pub fn now(&self) -> Version {
        Version(self.all.len() as u32 - 1)
    }

    fn push(&mut self, cause: Cause, before: MemoryState) -> Version {
        self.all.push(VersionData {
            cause,
            before,
            visitor: 0,
        })
    }

    fn push_common(&mut self, state: &mut MemoryState, cause: Cause) {
        let version = self.push(cause, *state);
        *state = MemoryState {
            any: version,
            common: version,
            lines: [version; LINES],
        };
    }

    #[inline]
    pub fn write(&mut self, state: &mut MemoryState, write: Write) {
        let cause = Cause::Write(write);
        if let Write::Store(store) = write
            && let Some(region) = store.location.region.expand()
        {
            let line = *self.lines[region].get_or_insert_with(|| {
                self.stored_regions += 1;
                (self.stored_regions % LINES) as u8
            });
            state.any = self.push(cause, *state);
            state.lines[usize::from(line)] = state.any;
        } else {
            self.push_common(state, cause);
        }
    }

    /// Adds an edge that brings `other` to a join.
    pub fn join(&mut self, state: &mut MemoryState, other: &MemoryState) {
        if state.common != other.common {
            self.push_common(state, Cause::Join(*other));
        } else if state.any != other.any {
            state.any = self.push(Cause::Join(*other), *state);
            for (own, other) in state.lines.iter_mut().zip(other.lines) {
                if *own != other {
                    *own = state.any;
                }
            }
        }
    }

    /// Adds the back edges to `header`, which dominates the start of each.
    pub fn enter_loop(&mut self, state: &mut MemoryState, header: Block) {
        self.push_common(state, Cause::Loop(header));
    }

    /// The newest version on the line of a load from `location`.
    #[inline]
    pub fn seen_by(&self, state: &MemoryState, location: Location) -> Version {
        state.on(self.line(location))
    }

    #[inline]
    fn line(&self, location: Location) -> Line {
        match location.region.expand().map(|region| self.lines[region]) {
            None => Line::Any,
            Some(None) => Line::Common,
            Some(Some(line)) => Line::Of(line),
        }
    }

    /// Whether the `known` bytes are as a dominating access left them at the time `since`.
    pub fn is_unchanged(
        &mut self,
        state: &MemoryState,
        (known, since): (Contents, Version),
        mut loop_may_change: impl FnMut(Block) -> bool,
    ) -> bool {
        let line = self.line(known.location);
        self.questions += 1;
        self.pending.clear();
        self.pending.push(state.on(line));
        let mut visited = 0;
        while let Some(version) = self.pending.pop() {
            let data = &mut self.all[version];
            if version <= since || data.visitor == self.questions {
                continue;
            }
            data.visitor = self.questions;
            visited += 1;
            self.pending.push(data.before.on(line));
            let may_change = match &data.cause {
                Cause::Write(write) => write.may_change(known),
                Cause::Loop(header) => loop_may_change(*header),
                Cause::Join(other) => {
                    self.pending.push(other.on(line));
                    false
                }
            };
            if may_change || visited > MAX_VISITED {
                return false;
            }
        }
        true
    }
}
