//! Splitting elements into planes of bytes and back, which makes numbers compress well.

use fearless_simd::{Level, dispatch, prelude::*, u8x16};
use nthdim_core::shape::Tuple;
use nthdim_core::{Layout, Result, Shape, bail};

/// Copies byte `j` of each element of `source` to plane `j` of `target`, which is as long.
///
/// Bytes that do not make up a whole element of `size` bytes stay at the end.
pub fn split(size: usize, source: &[u8], target: &mut [u8]) {
    let count = source.len() / size;
    let (planes, rest) = target.split_at_mut(count * size);
    rest.copy_from_slice(&source[count * size..]);
    dispatch!(Level::new(), _simd => match size {
        2 => split_words::<2>(source, planes),
        4 => split_words::<4>(source, planes),
        8 => split_words::<8>(source, planes),
        _ => {
            for (byte, plane) in planes.chunks_exact_mut(count.max(1)).enumerate() {
                plane.iter_mut().zip(source.chunks_exact(size)).for_each(|(to, e)| *to = e[byte]);
            }
        }
    })
}

#[inline(always)]
fn split_words<const N: usize>(source: &[u8], planes: &mut [u8]) {
    let elements = source.as_chunks::<N>().0;
    for (byte, plane) in planes.chunks_exact_mut(elements.len().max(1)).enumerate() {
        for (to, element) in plane.iter_mut().zip(elements) {
            let mut word = [0; 8];
            word[..N].copy_from_slice(element);
            // Shifting in the narrowest type that fits lets the compiler fill its vectors.
            *to = match N {
                2 => (u64::from_le_bytes(word) as u16 >> (8 * byte)) as u8,
                4 => (u64::from_le_bytes(word) as u32 >> (8 * byte)) as u8,
                _ => (u64::from_le_bytes(word) >> (8 * byte)) as u8,
            };
        }
    }
}

/// Fills `target` with elements whose byte `j` comes from `planes[j]`, starting at element `first`.
pub fn join(planes: &[&[u8]], first: usize, target: &mut [u8]) {
    let len = target.len() / planes.len();
    assert!(planes.iter().all(|plane| first + len <= plane.len()));
    let rows =
        Rows { from: first, to: target.as_mut_ptr(), len, count: 1, from_stride: 0, to_stride: 0 };
    // SAFETY: the one row lies within the planes and the target.
    unsafe { join_rows(planes, rows) }
}

/// Joins the elements that `from` places in `planes` at the places that `to` gives them in `target`.
///
/// # Safety
/// `target` is valid for writes, and nothing else accesses the elements that `to` places in it.
pub unsafe fn join_strided(
    (target, to): (*mut [u8], &Layout),
    (planes, from): (&[&[u8]], &Layout),
) -> Result<()> {
    let size = planes.len();
    if to.shape() != from.shape() || size == 0 {
        bail!(
            Value,
            "cannot join {size} planes of {} to {}",
            Tuple(from.shape()),
            Tuple(to.shape())
        );
    }
    to.check_fits(target.len() / size)?;
    planes.iter().try_for_each(|plane| from.check_fits(plane.len()))?;
    if to.size() == 0 {
        return Ok(());
    }
    let mut axes: Shape = (0..to.rank()).filter(|&axis| to.shape()[axis] != 1).collect();
    let strides = |axis: usize| (from.strides()[axis], to.strides()[axis]);
    let len =
        axes.last().is_some_and(|&axis| strides(axis) == (1, 1)).then(|| axes.pop()).flatten();
    let len = len.map_or(1, |axis| to.shape()[axis]);
    let (count, (from_stride, to_stride)) =
        axes.pop().map_or((1, (0, 0)), |axis| (to.shape()[axis], strides(axis)));
    let (outer_from, outer_to) = (from.select_axes(axes.clone())?, to.select_axes(axes)?);
    for (from, to) in outer_from.offsets().zip(outer_to.offsets()) {
        let to = target.cast::<u8>().wrapping_add(to * size);
        // SAFETY: these rows are elements of the layouts, which fit.
        unsafe { join_rows(planes, Rows { from, to, len, count, from_stride, to_stride }) };
    }
    Ok(())
}

/// `count` rows of `len` elements, from position `from` in the planes to address `to`.
#[derive(Clone, Copy)]
struct Rows {
    from: usize,
    to: *mut u8,
    len: usize,
    count: usize,
    /// The distances between rows, in elements.
    from_stride: isize,
    to_stride: isize,
}

/// # Safety
/// The rows can be read in every plane, and written in the target. The functions below ask the same.
unsafe fn join_rows(planes: &[&[u8]], rows: Rows) {
    // SAFETY: the caller's promise.
    dispatch!(Level::new(), simd => unsafe {
        match planes.len() {
            _ if rows.len < 16 => join_bytes(planes, rows),
            2 => join_vectors::<_, 2>(simd, planes, rows),
            4 => join_vectors::<_, 4>(simd, planes, rows),
            8 => join_vectors::<_, 8>(simd, planes, rows),
            16 => join_vectors::<_, 16>(simd, planes, rows),
            _ => join_bytes(planes, rows),
        }
    })
}

impl Rows {
    #[inline(always)]
    fn start(&self, row: usize, size: usize) -> (usize, *mut u8) {
        let from = self.from.wrapping_add_signed(row as isize * self.from_stride);
        (from, self.to.wrapping_offset(row as isize * self.to_stride * size as isize))
    }
}

#[inline(always)]
unsafe fn join_bytes(planes: &[&[u8]], rows: Rows) {
    for row in 0..rows.count {
        let (from, to) = rows.start(row, planes.len());
        for (byte, plane) in planes.iter().enumerate() {
            for (index, &value) in plane[from..from + rows.len].iter().enumerate() {
                // SAFETY: a byte of this row.
                unsafe { to.add(index * planes.len() + byte).write(value) };
            }
        }
    }
}

#[inline(always)]
unsafe fn join_vectors<S: Simd, const N: usize>(simd: S, planes: &[&[u8]], rows: Rows) {
    // SAFETY: the caller's promise, and a row is no shorter than the vector.
    unsafe {
        if rows.len >= <S::u8s as SimdBase<S>>::LEN {
            join_with::<S, S::u8s, N>(simd, planes, rows);
        } else {
            join_with::<S, u8x16<S>, N>(simd, planes, rows);
        }
    }
}

/// Interleaving vector `i` with vector `i + N / 2`, log2(N) times over, turns planes into elements.
#[inline(always)]
unsafe fn join_with<S: Simd, V: SimdBase<S, Element = u8>, const N: usize>(
    simd: S,
    planes: &[&[u8]],
    rows: Rows,
) {
    let mut starts = [std::ptr::null::<u8>(); N];
    for byte in 0..N {
        starts[byte] = planes[byte].as_ptr();
    }
    for row in 0..rows.count {
        let (from, to) = rows.start(row, N);
        for step in 0..rows.len.div_ceil(V::LEN) {
            // The last vector overlaps the one before it.
            let first = (step * V::LEN).min(rows.len - V::LEN);
            let mut vectors = [V::splat(simd, 0); N];
            for byte in 0..N {
                // SAFETY: these elements are in the row.
                let bytes =
                    unsafe { starts[byte].add(from + first).cast::<V::Array>().read_unaligned() };
                vectors[byte] = V::load_array(simd, bytes);
            }
            for _ in 0..N.ilog2() {
                let before = vectors;
                for i in 0..N / 2 {
                    (vectors[2 * i], vectors[2 * i + 1]) = before[i].interleave(before[i + N / 2]);
                }
            }
            for (index, vector) in vectors.iter().enumerate() {
                let place = to.wrapping_add(first * N + index * V::LEN);
                if rows.count > 1 {
                    prefetch(place.wrapping_add(rows.len * N));
                }
                // SAFETY: as above.
                unsafe { place.cast::<V::Array>().write_unaligned(vector.to_array()) };
            }
        }
    }
}

/// Prefetches the part of the target that the next block of the chunk will write. Its rows are too
/// many and too short for the processor's own prefetcher to follow.
#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_hold_one_byte_of_each_element() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in [1, 2, 3, 4, 8, 16] {
            for len in [0, 1, 17, 150, 1000, 4099] {
                let source: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
                let (count, mut shuffled) = (len / size, vec![0; len]);
                split(size, &source, &mut shuffled);
                assert!(
                    (0..count * size).all(|i| shuffled[i % size * count + i / size] == source[i])
                );
                assert_eq!(shuffled[count * size..], source[count * size..]);

                let planes: Vec<_> = (0..size).map(|j| &shuffled[j * count..][..count]).collect();
                let first = count / 3;
                let mut joined = vec![0; (count - first) * size];
                join(&planes, first, &mut joined);
                assert_eq!(joined, source[first * size..count * size]);
            }
        }
    }
}
