//! Memory for the code under test.

use crate::Error;
use region::{Allocation, Protection};
use std::slice;

/// The inaccessible space on each side: more than a 32-bit index of 8-byte elements can cross.
const GUARD: usize = 1 << if usize::BITS == 64 { 35 } else { 20 };

/// [`Buffer::LEN`] bytes between two wide guards, so that a stray access faults.
pub struct Buffer(Allocation);

impl Buffer {
    /// The size in bytes.
    pub const LEN: usize = 16 << 10;

    /// A buffer of zeros.
    ///
    /// # Errors
    ///
    /// If the system refuses the address space.
    pub fn new() -> Result<Self, Error> {
        let space = region::alloc(GUARD + Self::LEN + GUARD, Protection::NONE);
        let buffer = Self(space.map_err(Error::host)?);
        // SAFETY: the range lies in the new mapping, to which nothing else refers.
        unsafe { region::protect(buffer.start(), Self::LEN, Protection::READ_WRITE) }
            .map_err(Error::host)?;
        Ok(buffer)
    }

    fn start(&self) -> *mut u8 {
        self.0.as_ptr::<u8>().cast_mut().wrapping_add(GUARD)
    }

    /// The address of the first byte, to pass to a function.
    pub fn address(&self) -> usize {
        self.start().expose_provenance()
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `new` made these bytes accessible, and they live as long as `self`.
        unsafe { slice::from_raw_parts(self.start(), Self::LEN) }
    }

    /// The contents, to change.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start(), Self::LEN) }
    }

    /// Contents for a buffer that depend only on `seed` and its `place` among the buffers of a call.
    /// Successive seeds give noise, and small numbers in 8-, 32- and 64-bit elements, so that
    /// loaded indices are often in bounds.
    pub fn pattern(seed: usize, place: usize) -> Vec<u8> {
        const MASKS: [u64; 4] = [!0, 0x0303_0303_0303_0303, 0x3ff_0000_03ff, 0x3ff];
        let mask = MASKS[seed % MASKS.len()];
        let mut rng = fastrand::Rng::with_seed((place as u64) << 32 | seed as u64);
        let mut bytes = vec![0; Self::LEN];
        for word in bytes.as_chunks_mut().0 {
            *word = (rng.u64(..) & mask).to_ne_bytes();
        }
        bytes
    }
}
