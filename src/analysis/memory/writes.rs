//! What an instruction, a set of instructions or a loop may write.
//!
//! ```text
//! block1:  v3 = load region0 v0+8        ; the loop cannot change this
//!          store region1 v2, v5
//!          store region0 v2, v0+16
//!          brif v4, block1, block2
//! ```
//!
//! A summary keeps its first few stores, and of the rest only the regions and slots. So each instruction
//! and each question takes constant time.

use super::location::{Location, Reach};
use super::{Frame, HintTable};
use crate::clif::effects::MemoryEffect;
use crate::clif::version::is_volatile;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::{Function, Inst, InstructionData, MemFlagsData, Opcode, Value};
use cranelift_codegen::loop_analysis::{Loop, LoopAnalysis};

/// Few loops store to more fields of one object.
const MAX_EXACT_STORES: usize = 12;

/// The bytes of a load or a store, and what they hold just after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Contents {
    pub location: Location,
    /// The value, if the access is [whole and aligned](is_whole_and_aligned).
    pub aligned_value: Option<Value>,
}

impl Contents {
    pub fn renamed(self, name: impl Fn(Value) -> Value) -> Self {
        Self {
            location: self.location.renamed(&name),
            aligned_value: self.aligned_value.map(name),
        }
    }

    /// Whether this store may make the `known` bytes differ. Two aligned accesses of one size share all
    /// their bytes or none, so a store of the same value changes nothing.
    #[inline]
    pub fn may_change(self, known: Self) -> bool {
        self.location.may_overlap(known.location)
            && (self.aligned_value.is_none() || self.aligned_value != known.aligned_value)
    }
}

/// Whether the access moves a whole value, in the target's byte order, at a multiple of its size.
#[inline]
pub(crate) fn is_whole_and_aligned(opcode: Opcode, flags: MemFlagsData) -> bool {
    matches!(opcode, Opcode::Load | Opcode::Store)
        && flags.aligned()
        && flags.explicit_endianness().is_none()
}

/// What one instruction may write.
#[derive(Clone, Copy)]
pub(crate) enum Write {
    Store(Contents),
    /// All but the private slots: after an atomic operation, the writes of other threads may show.
    Shared,
    /// Private slots too: during a call, a collector or a debugger may write to the frame.
    All,
}

impl Write {
    #[inline]
    pub fn of(func: &Function, frame: &Frame, hints: &HintTable, inst: Inst) -> Option<Self> {
        let data = &func.dfg.insts[inst];
        if let InstructionData::Store {
            opcode,
            args,
            flags,
            ..
        } = *data
            && !is_volatile(func, data)
        {
            let is_aligned = is_whole_and_aligned(opcode, func.dfg.mem_flags[flags]);
            return Some(Self::Store(Contents {
                location: Location::of(func, frame, inst)?,
                aligned_value: is_aligned.then_some(args[0]),
            }));
        }
        match MemoryEffect::of(func, data) {
            MemoryEffect::None | MemoryEffect::Reads => None,
            MemoryEffect::Synchronizes => Some(Self::Shared),
            _ if hints.is_quiet_call(func, inst) => None,
            _ => Some(Self::All),
        }
    }

    #[inline]
    pub fn may_change(self, known: Contents) -> bool {
        match self {
            Self::Store(store) => store.may_change(known),
            Self::Shared => !known.location.is_private(),
            Self::All => true,
        }
    }
}

/// What some instructions may write.
#[derive(Clone, Default)]
pub(crate) struct Writes {
    stores: Vec<Contents>,
    /// The regions of shared memory that others write. Regions share the bits of the word.
    regions: u64,
    /// The slots that others write, in the same way.
    slots: u64,
}

impl Writes {
    pub fn add(&mut self, write: Write) {
        match write {
            Write::All => (self.regions, self.slots) = (u64::MAX, u64::MAX),
            Write::Shared => self.regions = u64::MAX,
            Write::Store(store) if self.stores.contains(&store) => {}
            Write::Store(store) if self.stores.len() < MAX_EXACT_STORES => self.stores.push(store),
            Write::Store(store) => {
                self.regions |= regions_of(store.location);
                self.slots |= slots_of(store.location);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.regions |= other.regions;
        self.slots |= other.slots;
        (other.stores.iter()).for_each(|&store| self.add(Write::Store(store)));
    }

    /// Whether one of the stores that it keeps starts at `location`.
    pub fn has_store_to(&self, location: Location, name: impl Fn(Value) -> Value) -> bool {
        let mut starts = self
            .stores
            .iter()
            .map(|store| store.location.renamed(&name));
        starts.any(|start| (start.base, start.offset) == (location.base, location.offset))
    }

    fn is_everything(&self) -> bool {
        self.regions & self.slots == u64::MAX
    }

    /// Whether any of them may change the `known` bytes, whose address none of them may define anew.
    /// `name` gives each value that is known to equal another that one's name.
    pub fn may_change(&self, known: Contents, name: impl Fn(Value) -> Value) -> bool {
        self.regions & regions_of(known.location) != 0
            || self.slots & slots_of(known.location) != 0
            || (self.stores.iter()).any(|store| store.renamed(&name).may_change(known))
    }
}

fn bit(entity: impl EntityRef) -> u64 {
    1 << (entity.index() % u64::BITS as usize)
}

fn regions_of(location: Location) -> u64 {
    if location.is_private() {
        return 0;
    }
    location.region.expand().map_or(u64::MAX, bit)
}

fn slots_of(location: Location) -> u64 {
    match location.reach {
        Reach::Anywhere => u64::MAX,
        reach => reach.slot().map_or(0, bit),
    }
}

/// What each loop may write, its inner loops included.
#[derive(Default)]
pub(crate) struct LoopWrites(SecondaryMap<Loop, Writes>);

impl LoopWrites {
    /// `frame` and `loops` must be of the function as it is.
    pub fn compute(
        &mut self,
        func: &Function,
        frame: &Frame,
        loops: &LoopAnalysis,
        hints: &HintTable,
    ) {
        self.0.clear();
        for block in func.layout.blocks() {
            let Some(id) = loops.innermost_loop(block) else {
                continue;
            };
            let writes = &mut self.0[id];
            if !writes.is_everything() {
                (func.layout.block_insts(block))
                    .filter_map(|inst| Write::of(func, frame, hints, inst))
                    .for_each(|write| writes.add(write));
            }
        }
        // Loops are numbered in reverse postorder, so an inner one comes after its parent.
        for id in loops.loops().rev() {
            if let Some(parent) = loops.loop_parent(id) {
                let inner = std::mem::take(&mut self.0[id]);
                self.0[parent].merge(&inner);
                self.0[id] = inner;
            }
        }
    }

    pub fn of(&self, id: Loop) -> &Writes {
        &self.0[id]
    }
}
