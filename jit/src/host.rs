//! The machine that runs the code.

use crate::{Error, signals};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};

/// The host's ISA, with all of its processor's features, and `flags` as far as a JIT allows them.
///
/// # Errors
///
/// If Cranelift or this crate does not support the host.
pub fn host_isa(flags: &Flags) -> Result<OwnedTargetIsa, Error> {
    if !signals::SUPPORTED {
        return Err(Error::host("traps cannot be caught here"));
    }
    let mut builder = settings::builder();
    for flag in flags.iter() {
        let value = match flag.name {
            // The code is linked at absolute addresses, which may lie far from the C library.
            "is_pic" | "use_colocated_libcalls" => "false".to_owned(),
            // The other strategy calls a function that only the embedder has.
            "probestack_strategy" => "inline".to_owned(),
            _ => flag.value_string(),
        };
        builder.set(flag.name, &value).map_err(Error::host)?;
    }
    let native = cranelift_native::builder().map_err(Error::host)?;
    native.finish(Flags::new(builder)).map_err(Error::host)
}

/// Whether `isa` is for the host's architecture, and traps can be caught there.
pub fn is_host(isa: &dyn TargetIsa) -> bool {
    signals::SUPPORTED
        && cranelift_native::builder_with_options(false)
            .is_ok_and(|host| host.triple().architecture == isa.triple().architecture)
}
