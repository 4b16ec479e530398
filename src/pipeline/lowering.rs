//! An ISA with which a module lowers a function, and does not run Cranelift's mid-end a second time.

use crate::Error;
use cranelift_codegen::CodegenError;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, OptLevel};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::{Arc, PoisonError, RwLock, Weak};

type Originals = FxHashMap<usize, (Weak<dyn TargetIsa>, OwnedTargetIsa)>;

/// What [`lowering_isa`] has made, by address, each with its original. Its flags cannot tell it from an ISA
/// whose user wants no mid-end. The `Weak` keeps the address from being used again.
static ORIGINALS: RwLock<Originals> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));

/// An ISA like `isa` that only lowers, for a `JITModule` or an `ObjectModule`.
///
/// A module runs Cranelift's mid-end in `define_function`, and [`optimize`](crate::optimize) has
/// run it already. So build the module with this ISA. `optimize` takes it for the original, and so may be
/// given `module.isa()`.
///
/// # Errors
///
/// If Cranelift refuses the settings.
pub fn lowering_isa(isa: &dyn TargetIsa) -> Result<OwnedTargetIsa, Error> {
    let original = match original(isa) {
        Some(original) => original,
        None => isa::Builder::from_target_isa(isa).finish(isa.flags().clone())?,
    };
    let mut flags = settings::builder();
    for flag in isa.flags().iter() {
        let value = match flag.name {
            "opt_level" => "none".to_owned(),
            // It is part of the mid-end at every level, and would be applied twice.
            "enable_nan_canonicalization" => "false".to_owned(),
            _ => flag.value_string(),
        };
        flags
            .set(flag.name, &value)
            .map_err(|error| CodegenError::Unsupported(error.to_string()))?;
    }
    let lowering = isa::Builder::from_target_isa(isa).finish(settings::Flags::new(flags))?;
    let mut originals = ORIGINALS.write().unwrap_or_else(PoisonError::into_inner);
    if originals.len() == originals.capacity() {
        originals.retain(|_, (lowering, _)| lowering.strong_count() > 0);
        let live = originals.len();
        originals.reserve(live);
    }
    originals.insert(address(&*lowering), (Arc::downgrade(&lowering), original));
    Ok(lowering)
}

/// The ISA from which [`lowering_isa`] has made this one, if it has.
pub(super) fn original(isa: &dyn TargetIsa) -> Option<OwnedTargetIsa> {
    if isa.flags().opt_level() != OptLevel::None {
        return None;
    }
    let originals = ORIGINALS.read().unwrap_or_else(PoisonError::into_inner);
    let (_, original) = originals.get(&address(isa))?;
    Some(original.clone())
}

fn address(isa: &dyn TargetIsa) -> usize {
    std::ptr::from_ref(isa).addr()
}
