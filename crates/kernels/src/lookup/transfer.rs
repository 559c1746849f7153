//! The loops of a lookup, which move elements to or from the offsets that the indices give.

use std::ops::Range;

use nthdim_core::{DType, Layout, Result, Run, Runs, parallel, with_word};
use smallvec::{SmallVec, smallvec};

use super::indices::IndexArray;
use super::{BLOCK, blocks};
use crate::map::prefetch_line;

/// How many moves ahead a scattered read or write is prefetched, to cover the latency of memory.
const PREFETCH_DISTANCE: usize = 64;
/// An indexed array smaller than this stays in the second-level cache, so prefetching it is a waste.
const CACHED_BYTES: usize = 1 << 20;

/// Moves elements between the *indexed* array and the *plain* one, which has the result's shape: the
/// target of a gather, or the values of a scatter. Both layouts have been checked to fit.
pub struct Transfer<'a> {
    pub arrays: &'a [IndexArray<'a>],
    /// The three groups of axes in the indexed array.
    pub outer: Layout,
    pub middle: Layout,
    pub inner: Run,
    /// The same in the plain array.
    pub plain_outer: Layout,
    pub plain_middle_step: isize,
    pub plain_inner_step: isize,
    pub indexed: *mut u8,
    pub plain: *mut u8,
    pub dtype: DType,
    /// How many different offsets there can be.
    pub reach: usize,
}

// SAFETY: the tasks that share it write different elements.
unsafe impl Sync for Transfer<'_> {}

impl Transfer<'_> {
    /// Gathers these positions, or scatters those of them whose offsets are in `written`.
    ///
    /// # Safety
    /// Both arrays are valid, the one that is written also for writes, and no other call writes the
    /// same elements meanwhile.
    pub unsafe fn run(
        &self,
        outer: Range<usize>,
        middle: Range<usize>,
        written: Option<Range<isize>>,
    ) -> Result<()> {
        let mut offsets: SmallVec<[isize; 16]> = smallvec![0; BLOCK.min(middle.len())];
        for (count, block) in blocks(middle).enumerate() {
            if count % 64 == 63 {
                parallel::check_interrupt()?;
            }
            let offsets = &mut offsets[..block.len()];
            self.start_offsets(offsets, block.clone());
            self.arrays.iter().try_for_each(|array| array.add_to(offsets, block.clone()))?;
            // Where the next block of indices starts, if they are contiguous. It is only prefetched.
            let next = self.arrays.first().map_or(std::ptr::null(), |array| {
                array.indices.as_ptr().wrapping_add(block.end * array.indices.dtype().size()).cast()
            });
            let skipped = block.start as isize * self.plain_middle_step;
            let plain_starts = self.plain_outer.offsets_in(outer.clone());
            for (indexed, plain) in self.outer.offsets_in(outer.clone()).zip(plain_starts) {
                // SAFETY: each offset is that of indices within their axes, from an outer position,
                // so its run is in the indexed layout. The plain side follows its own layout.
                with_word!(self.dtype, Word => unsafe {
                    let indexed = self.indexed.cast::<Word>().add(indexed);
                    let plain = self.plain.cast::<Word>().add(plain).offset(skipped);
                    match &written {
                        None => self.gather(indexed, offsets, plain, next),
                        Some(written) => self.scatter(indexed, offsets, plain, next, written),
                    }
                });
            }
        }
        Ok(())
    }

    /// The offsets of these middle positions with every index at 0.
    fn start_offsets(&self, mut offsets: &mut [isize], block: Range<usize>) {
        if self.middle.strides().iter().all(|&stride| stride == 0) {
            return offsets.fill(0);
        }
        for run in Runs::new(&self.middle, block) {
            let first = run.start as isize - self.middle.offset() as isize;
            for (i, offset) in (0..).zip(offsets.split_off_mut(..run.len).unwrap_or_default()) {
                *offset = first + i * run.stride;
            }
        }
    }

    unsafe fn gather<T: Copy>(
        &self,
        indexed: *const T,
        offsets: &[isize],
        plain: *mut T,
        next: *const i64,
    ) {
        let Run { len, stride, .. } = self.inner;
        let place = move |offset| indexed.wrapping_offset(offset);
        // SAFETY: the caller's promise, and the target is contiguous.
        unsafe {
            if len == 1 {
                self.each(offsets, place, (plain, next), move |i, from| {
                    plain.add(i).write_unaligned(from.read_unaligned())
                });
            } else {
                self.each(offsets, place, (plain, next), move |i, from| {
                    move_run((plain.add(i * len), 1), (from, stride), len)
                });
            }
        }
    }

    unsafe fn scatter<T: Copy>(
        &self,
        indexed: *mut T,
        offsets: &[isize],
        plain: *const T,
        next: *const i64,
        written: &Range<isize>,
    ) {
        let Run { len, stride, .. } = self.inner;
        let step = self.plain_middle_step;
        let inner_step = self.plain_inner_step;
        let (low, width) = (written.start, written.len());
        let place = move |offset| indexed.wrapping_offset(offset).cast_const();
        // SAFETY: the caller's promise.
        let write = move |i: usize, to: *const T| unsafe {
            let from = plain.offset(i as isize * step);
            match len {
                1 => to.cast_mut().write_unaligned(from.read_unaligned()),
                _ => move_run((to.cast_mut(), stride), (from, inner_step), len),
            }
        };
        if width >= self.reach {
            return self.each(offsets, place, (plain, next), write);
        }
        // Another task's offsets are dropped without a branch, which would be mispredicted.
        let (mut kept, mut numbers, mut count) = ([0; BLOCK], [0u16; BLOCK], 0);
        for (i, &offset) in (0..).zip(offsets) {
            (kept[count % BLOCK], numbers[count % BLOCK]) = (offset, i);
            count += usize::from((offset.wrapping_sub(low) as usize) < width);
        }
        self.each(&kept[..count], place, (plain, next), |i, to| {
            write(numbers[i % BLOCK].into(), to)
        });
    }

    /// Visits the place of each offset, and meanwhile has the cache fetch the places, plain elements
    /// and indices to come.
    #[inline(always)]
    fn each<T>(
        &self,
        offsets: &[isize],
        place: impl Fn(isize) -> *const T,
        (plain, next): (*const T, *const i64),
        mut visit: impl FnMut(usize, *const T),
    ) {
        const GROUP: usize = 8;
        let (groups, rest) = offsets.as_chunks::<GROUP>();
        let scattered = self.reach * size_of::<T>() > CACHED_BYTES;
        if scattered {
            offsets.iter().take(PREFETCH_DISTANCE).for_each(|&offset| prefetch_line(place(offset)));
        }
        for (index, group) in groups.iter().enumerate() {
            prefetch_line(plain.wrapping_add(index * GROUP + BLOCK / 2));
            prefetch_line(next.wrapping_add(index * GROUP));
            if let Some(ahead) = groups.get(index + PREFETCH_DISTANCE / GROUP).filter(|_| scattered)
            {
                ahead.iter().for_each(|&offset| prefetch_line(place(offset)));
            }
            (0..GROUP).for_each(|i| visit(index * GROUP + i, place(group[i])));
        }
        (groups.len() * GROUP..).zip(rest).for_each(|(i, &offset)| visit(i, place(offset)));
    }
}

/// # Safety
/// Both runs, each an address and a stride, have `len` elements that can be accessed.
#[inline(always)]
unsafe fn move_run<T: Copy>(to: (*mut T, isize), from: (*const T, isize), len: usize) {
    let bytes = len * size_of::<T>();
    let (target, source) = (to.0.cast::<u8>(), from.0.cast::<u8>());
    /// Two moves of `N` bytes, which may overlap, cover any length from `N` to twice that.
    unsafe fn both_ends<const N: usize>(target: *mut u8, source: *const u8, bytes: usize) {
        for at in [0, bytes - N] {
            // SAFETY: within the caller's runs.
            unsafe {
                target.add(at).cast::<[u8; N]>().write(source.add(at).cast::<[u8; N]>().read())
            };
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            _ if (to.1, from.1) != (1, 1) => (0..len as isize).for_each(|i| {
                to.0.offset(i * to.1).write_unaligned(from.0.offset(i * from.1).read_unaligned());
            }),
            2..4 => both_ends::<2>(target, source, bytes),
            4..8 => both_ends::<4>(target, source, bytes),
            8..16 => both_ends::<8>(target, source, bytes),
            16..=32 => both_ends::<16>(target, source, bytes),
            _ => std::ptr::copy(source, target, bytes),
        }
    }
}
