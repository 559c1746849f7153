//! Sorting many short lanes at once.
//!
//! A tile holds one lane in each column of a stack of vectors, so a sorting network on its rows sorts
//! them all with no shuffle and no branch on the data. Blocks of rows are sorted in registers and
//! joined by bitonic merges, each pass over the tile doing as many stages as registers allow.

use fearless_simd::prelude::*;

use crate::grid::copy_grid;
use crate::isa::vectorized;
use crate::network::{merge_columns, register_rows, sort_columns};
use crate::vector::{CACHE_LINE, V, load, load_rest, splat, store, unroll};
use crate::{Codec, RowPrefetcher, Steps, StridedLanes, StridedLanesMut, Word};

/// The most lanes that a tile has on any instruction set.
pub const MAX_TILE_WIDTH: usize = CACHE_LINE;

/// The keys that a tile for lanes of `len` needs on any instruction set.
#[inline]
pub fn tile_len<K>(len: usize) -> usize {
    len.max(16).next_power_of_two() * (CACHE_LINE / size_of::<K>())
}

/// Loads `R` rows, applies `network` and stores them.
///
/// # Safety
/// Each `row(i)` is the address of a row.
#[inline(always)]
unsafe fn apply<S: Simd, K: Word, const R: usize>(
    simd: S,
    row: impl Fn(usize) -> *mut K,
    network: impl FnOnce(&mut [V<S, K>; R]),
) {
    let mut rows = [splat(simd, K::MAX); R];
    // SAFETY: the caller's promise.
    unroll!(I < R => rows[I] = unsafe { load(simd, row(I)) });
    network(&mut rows);
    // SAFETY: as above.
    unroll!(I < R => unsafe { store::<S, K>(rows[I], row(I)) });
}

/// The first `log2(R)` stages of a bitonic merge of all the rows, of which `used` are not padding.
#[inline(always)]
fn merge_pass<S: Simd, K: Word, const R: usize, const MIRROR: bool>(
    simd: S,
    rows: &mut [K],
    used: usize,
) {
    let width = V::<S, K>::LEN;
    let stride = rows.len() / R;
    let first = rows.as_mut_ptr();
    let phases = stride / width;
    // Two rows, one of them padding, are in order already.
    let needed = if R == 2 { used.saturating_sub(phases).min(phases) } else { phases };
    for phase in 0..needed {
        let upper = phase;
        let lower = if MIRROR { phases - 1 - phase } else { phase };
        let row = |i: usize| {
            first.wrapping_add(i * stride + width * if i < R / 2 { lower } else { upper })
        };
        // SAFETY: each phase is a row of one of the `R` strides.
        unsafe {
            apply::<S, K, R>(
                simd,
                row,
                #[inline(always)]
                |rows| merge_columns::<S, K, R, MIRROR>(rows),
            );
        }
    }
}

/// Sorts a power of two of rows that are bitonic or, if `MIRROR`, two ascending halves. Those after
/// the first `used` are padding, of the highest key.
#[inline(never)]
fn merge<S: Simd, K: Word, const MIRROR: bool, const BLOCK: usize>(
    simd: S,
    rows: &mut [K],
    used: usize,
) {
    vectorized!(simd, {
        let width = V::<S, K>::LEN;
        // The odd stages go first, so that all later passes are full ones.
        let stages = ((rows.len() / width).ilog2() - 1) % BLOCK.ilog2() + 1;
        match stages {
            1 => merge_pass::<S, K, 2, MIRROR>(simd, rows, used),
            2 => merge_pass::<S, K, 4, MIRROR>(simd, rows, used),
            3 if const { BLOCK > 8 } => merge_pass::<S, K, 8, MIRROR>(simd, rows, used),
            _ => merge_pass::<S, K, BLOCK, MIRROR>(simd, rows, used),
        }
        let part = (rows.len() / width) >> stages;
        if part == BLOCK {
            for block in rows.chunks_exact_mut(BLOCK * width).take(used / BLOCK) {
                merge_pass::<S, K, BLOCK, false>(simd, block, BLOCK);
            }
        } else if part > BLOCK {
            for (start, rows) in (0..used).step_by(part).zip(rows.chunks_exact_mut(part * width)) {
                let used = part.min(used - start);
                merge::<S, K, false, BLOCK>(
                    simd,
                    &mut rows[..used.next_power_of_two() * width],
                    used,
                );
            }
        }
    });
}

/// Sorts the columns of the first `len` rows of `tile`, at least as far as the first `needed` ranks.
#[inline(always)]
fn sort_rows<S: Simd, K: Word>(
    simd: S,
    tile: &mut [K],
    len: usize,
    needed: usize,
    upcoming: &mut RowPrefetcher,
) {
    if const { register_rows::<S>() == 16 } {
        sort_in_blocks::<S, K, 16>(simd, tile, len, needed, upcoming);
    } else {
        sort_in_blocks::<S, K, 8>(simd, tile, len, needed, upcoming);
    }
}

#[inline(never)]
fn sort_in_blocks<S: Simd, K: Word, const BLOCK: usize>(
    simd: S,
    tile: &mut [K],
    len: usize,
    needed: usize,
    upcoming: &mut RowPrefetcher,
) {
    vectorized!(simd, {
        let width = V::<S, K>::LEN;
        let used = len.next_multiple_of(BLOCK);
        // Runs are merged until they are this long.
        let kept = needed.clamp(BLOCK, used).next_power_of_two();
        let tile = &mut tile[..used.next_multiple_of(kept) * width];
        for row in tile[len * width..].chunks_exact_mut(width) {
            splat(simd, K::MAX).store_slice(row);
        }
        // Each round of the sort fetches an equal share, so that memory is busy throughout.
        let share = size_of::<V<S, K>>().div_ceil((kept / BLOCK).ilog2() as usize + 1);
        for block in tile[..used * width].chunks_exact_mut(BLOCK * width) {
            upcoming.fetch(BLOCK * share);
            let first = block.as_mut_ptr();
            // SAFETY: the rows of the block.
            unsafe {
                apply::<S, K, BLOCK>(
                    simd,
                    |row| first.wrapping_add(row * width),
                    #[inline(always)]
                    |rows| sort_columns::<S, K, BLOCK>(rows),
                );
            }
        }
        let mut sorted = BLOCK;
        while sorted < kept {
            for start in (0..used - sorted).step_by(2 * sorted) {
                let rows = &mut tile[start * width..][..2 * sorted * width];
                let used = (used - start).min(2 * sorted);
                upcoming.fetch(used * share);
                merge::<S, K, true, BLOCK>(simd, rows, used);
            }
            sorted *= 2;
        }
        // The lesser of each rank of one run and the mirrored rank of another are their lowest, and bitonic.
        let (lowest, later) = tile.split_at_mut(kept * width);
        for run in later.chunks_exact(kept * width) {
            for (row, other) in lowest.chunks_exact_mut(width).zip(run.chunks_exact(width).rev()) {
                V::<S, K>::from_slice(simd, row)
                    .min(V::<S, K>::from_slice(simd, other))
                    .store_slice(row);
            }
            merge::<S, K, false, BLOCK>(simd, lowest, kept);
        }
    });
}

#[inline(always)]
fn load_tile<S: Simd, K: Word>(simd: S, lanes: StridedLanes<'_, K>, tile: &mut [K]) {
    let count = lanes.lanes().len;
    let len = lanes.along().len;
    let width = V::<S, K>::LEN;
    assert!(count <= width);
    let columns =
        StridedLanesMut::new(tile, 0, Steps::new(count, 1), Steps::new(len, width as isize));
    copy_grid(simd, lanes, columns);
}

/// Fills `rows` with the keys of the vectors that `bits` gives for the number and the old contents of each,
/// and counts the missing ones of each lane.
#[inline(always)]
fn encode_rows<S: Simd, K: Word>(
    simd: S,
    codec: Codec<K>,
    rows: &mut [K],
    missing_counts: &mut [K],
    bits: impl Fn(usize, &[K]) -> V<S, K>,
) {
    let width = V::<S, K>::LEN;
    let mut missing = splat(simd, K::default());
    for (index, row) in rows.chunks_exact_mut(width).enumerate() {
        let keys = codec.encode_vector::<S>(bits(index, row));
        missing = keys.simd_gt(codec.last_present()).select(missing + K::truncate(1), missing);
        keys.store_slice(row);
    }
    missing.store_slice(&mut missing_counts[..width]);
}

#[inline(always)]
pub fn sort_tile<S: Simd, K: Word>(
    simd: S,
    codec: &Codec<K>,
    lanes: StridedLanes<'_, K>,
    needed: usize,
    tile: &mut [K],
    missing_counts: &mut [K],
    upcoming: &mut RowPrefetcher,
) {
    let len = lanes.along().len;
    load_tile(simd, lanes, tile);
    let rows = &mut tile[..len * V::<S, K>::LEN];
    encode_rows(
        simd,
        *codec,
        rows,
        missing_counts,
        #[inline(always)]
        |_, row| V::<S, K>::from_slice(simd, row),
    );
    sort_rows(simd, tile, len, needed, upcoming);
}

#[inline(always)]
#[allow(clippy::too_many_arguments)]
pub fn sort_gathered_tile<S: Simd, K: Word>(
    simd: S,
    codec: &Codec<K>,
    cells: &[K],
    starts: &[usize],
    lanes: usize,
    needed: usize,
    tile: &mut [K],
    missing_counts: &mut [K],
) {
    let width = V::<S, K>::LEN;
    let rows = &mut tile[..starts.len() * width];
    encode_rows(
        simd,
        *codec,
        rows,
        missing_counts,
        #[inline(always)]
        |index, _| match lanes == width {
            true => V::<S, K>::from_slice(simd, &cells[starts[index]..][..width]),
            false => load_rest(simd, &cells[starts[index]..][..lanes]),
        },
    );
    sort_rows(simd, tile, starts.len(), needed, &mut RowPrefetcher::default());
}

#[inline(always)]
pub fn sort_short_rows<S: Simd, K: Word>(simd: S, keys: &mut [K], len: usize, tile: &mut [K]) {
    let width = V::<S, K>::LEN;
    for rows in keys.chunks_mut(width * len) {
        let count = rows.len() / len;
        load_tile(simd, StridedLanes::rows(rows, len), tile);
        sort_rows(simd, tile, len, len, &mut RowPrefetcher::default());
        let columns =
            StridedLanes::new(tile, 0, Steps::new(count, 1), Steps::new(len, width as isize));
        let rows =
            StridedLanesMut::new(rows, 0, Steps::new(count, len as isize), Steps::new(len, 1));
        copy_grid(simd, columns, rows);
    }
}
