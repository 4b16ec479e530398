//! What Cranelift 0.137 has renamed in compiled code.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::SourceLoc;

#[cfg(not(since_cranelift = "0.137"))]
pub use cranelift_codegen::FinalizedRelocTarget as RelocTarget;
#[cfg(since_cranelift = "0.137")]
pub use cranelift_codegen::RelocTarget;

pub fn alignment(code: &CompiledCode) -> u64 {
    #[cfg(not(since_cranelift = "0.137"))]
    return code.buffer.alignment.into();
    #[cfg(since_cranelift = "0.137")]
    return code.buffer.min_alignment.into();
}

/// The source location of the machine code at `offset`, if it has one.
pub fn srcloc(code: &CompiledCode, offset: u32) -> Option<SourceLoc> {
    let spans = code.buffer.get_srclocs_sorted();
    let span = spans.get(spans.partition_point(|span| span.end <= offset));
    let span = span.filter(|span| span.start <= offset)?;
    #[cfg(not(since_cranelift = "0.137"))]
    return Some(span.loc);
    #[cfg(since_cranelift = "0.137")]
    return Some(span.loc.as_abs());
}
