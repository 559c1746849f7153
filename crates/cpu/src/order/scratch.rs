//! Working memory that grows on demand.

use bytemuck::Pod;
use nthdim_core::{DType, Dense, Result};

/// Two cache lines, which hold the keys of a call on a few elements.
const INLINE_WORDS: usize = 16;

/// A buffer of unspecified values. Tiny ones need no allocation; larger ones are cache-line aligned.
#[derive(Default)]
pub struct Scratch {
    inline: [u64; INLINE_WORDS],
    large: Option<Dense>,
}

impl Scratch {
    #[inline]
    pub fn get<T: Pod>(&mut self, len: usize) -> Result<&mut [T]> {
        let words = len.saturating_mul(size_of::<T>()).div_ceil(8);
        if words <= INLINE_WORDS {
            return Ok(&mut bytemuck::cast_slice_mut(&mut self.inline)[..len]);
        }
        self.large.take_if(|large| large.size() < words);
        let large = match &mut self.large {
            Some(large) => large,
            // Some slack, as the next request is often a little larger.
            none => none.insert(Dense::empty(DType::U64, &[words + (words / 8).min(1 << 14)])?),
        };
        Ok(&mut large.cells_mut()?[..len])
    }
}
