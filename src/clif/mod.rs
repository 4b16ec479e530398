//! Cranelift's IR as the layers above read it. All that depends on Cranelift's version is in [`version`].

pub(crate) mod edges;
pub(crate) mod effects;
pub(crate) mod flags;
pub(crate) mod opcodes;
pub(crate) mod points;
pub(crate) mod snapshot;
pub(crate) mod values;
pub(crate) mod version;
