//! Prefetching, and writes that go past the cache.
//!
//! An ordinary write first reads the line that it replaces. For a result too large to stay in cache
//! that is a wasted third of the traffic.

/// Asks for `bytes` to be brought into the cache, without waiting for them.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    for lines in bytes.as_chunks::<256>().0 {
        lines.chunks(64).for_each(|line| prefetch_line(line.as_ptr()));
    }
}

#[inline(always)]
pub(crate) fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address changes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
    let _ = address;
}

/// Writes past the cache, where the processor can. Other threads see the writes once it is dropped.
pub struct Stream<'a>(pub &'a mut [u8]);

impl Stream<'_> {
    /// Copies `bytes` to the front of what is left.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        let out;
        (out, self.0) = std::mem::take(&mut self.0).split_at_mut(bytes.len());
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            let lines = (bytemuck::try_cast_slice_mut(out), bytemuck::try_cast_slice(bytes));
            if let (Ok::<&mut [[__m128i; 4]], _>(out), Ok::<&[[__m128i; 4]], _>(lines)) = lines {
                for (out, line) in out.iter_mut().zip(lines) {
                    for (out, part) in out.iter_mut().zip(line) {
                        // SAFETY: the target is aligned, and stays borrowed until the fence in `drop`.
                        unsafe { _mm_stream_si128(out, *part) };
                    }
                }
                return;
            }
        }
        out.copy_from_slice(bytes);
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE.
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}
