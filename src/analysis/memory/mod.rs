//! The one model of memory: what a load reads, what may change it, and what the hints say of it.
//!
//! | File | Job |
//! |---|---|
//! | `location` | the bytes of an access, and whether two may overlap |
//! | `frame` | which stack slots are still private |
//! | `writes` | what an instruction or a loop may write |
//! | `versions` | whether anything has changed some bytes since a dominating access |
//! | `objects` | which references are to one object, which a collector may have moved |
//! | `places` | finds the *places*, such as `param 0 offset 8`, that name a load |
//! | `underflow` | finds the least value that the hint `no_underflow` gives a place |
//! | `linear` | finds the loads of the base and the length of a hinted memory |
//! | `hints` | binds each hint to the instructions of the input |
//! | `loads` | gives loads their value numbers |
//!
//! Another thread could make two loads differ that the model takes to agree. So passes replace the later
//! by the earlier, and the analysis of values takes any two loads to be two values, unless hints say more.

mod frame;
mod hints;
mod linear;
mod loads;
mod location;
mod objects;
mod places;
mod underflow;
mod versions;
mod writes;

pub(crate) use frame::Frame;
pub(crate) use hints::{HintTable, Motion};
pub(crate) use linear::{LinearMemories, LoadPath};
pub(crate) use loads::{Loads, PlaceId};
pub(crate) use location::{Base, Location};
pub(crate) use objects::Objects;
pub(crate) use places::{FactsId, PlaceFacts};
pub(crate) use versions::{MemoryState, Version, Versions};
pub(crate) use writes::{Contents, LoopWrites, Write, is_whole_and_aligned};
