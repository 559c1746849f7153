//! Sorting many short lanes at once.
//!
//! A tile holds one lane in each column of a stack of vectors, so a sorting network on its rows sorts
//! them all with no shuffle and no branch on the data. Blocks of rows are sorted in registers and
//! joined by bitonic merges, each pass over the tile doing as many stages as registers allow.

use fearless_simd::prelude::*;

use crate::grid::copy_grid;
use crate::isa::vectorized;
use crate::network::{merge_columns, register_rows, sort_columns};
use crate::vector::{CACHE_LINE, V, load, splat, store, unroll};
use crate::{Codec, Grid, GridMut, Steps, Word};

/// The most lanes that a tile has on any instruction set.
pub const MAX_TILE_WIDTH: usize = CACHE_LINE;

/// The keys that a tile for lanes of `len` needs on any instruction set.
#[inline]
pub fn tile_len<K>(len: usize) -> usize {
    (len.next_multiple_of(16) + 1) * (CACHE_LINE / size_of::<K>())
}

/// `len` rows and one more of the highest key, which stands for every row past the end.
#[derive(Clone, Copy)]
struct Rows<K> {
    first: *mut K,
    len: usize,
}

impl<K: Word> Rows<K> {
    #[inline(always)]
    fn at<S: Simd>(self, row: usize) -> *mut K {
        self.first.wrapping_add(row.min(self.len) * V::<S, K>::LEN)
    }

    /// Loads the `R` rows that `row` numbers, applies `network` and stores them.
    #[inline(always)]
    fn apply<S: Simd, const R: usize>(
        self,
        simd: S,
        row: impl Fn(usize) -> usize,
        network: impl FnOnce(&mut [V<S, K>; R]),
    ) {
        let mut rows = [splat(simd, K::MAX); R];
        // SAFETY: `at` stays within the rows.
        unroll!(I < R => rows[I] = unsafe { load(simd, self.at::<S>(row(I))) });
        network(&mut rows);
        // SAFETY: as above.
        unroll!(I < R => unsafe { store::<S, K>(rows[I], self.at::<S>(row(I))) });
    }

    /// The rows from `row` on.
    #[inline(always)]
    fn skip<S: Simd>(self, row: usize) -> Self {
        Self { first: self.at::<S>(row), len: self.len.saturating_sub(row) }
    }
}

/// The first `log2(R)` stages of a bitonic merge of `size` rows.
#[inline(always)]
fn merge_pass<S: Simd, K: Word, const R: usize, const MIRROR: bool>(
    simd: S,
    rows: Rows<K>,
    size: usize,
) -> usize {
    let stride = size / R;
    for phase in 0..stride {
        let row =
            |i: usize| i * stride + if MIRROR && i >= R / 2 { stride - 1 - phase } else { phase };
        rows.apply::<S, R>(
            simd,
            row,
            #[inline(always)]
            |rows| merge_columns::<S, K, R, MIRROR>(rows),
        );
    }
    stride
}

/// Sorts `size` rows, a power of two, that are bitonic or, if `MIRROR`, two ascending halves.
#[inline(never)]
fn merge<S: Simd, K: Word, const MIRROR: bool>(simd: S, rows: Rows<K>, size: usize) {
    vectorized!(simd, {
        let block = register_rows::<S>();
        // The odd stages go first, so that all later passes are full ones.
        let stride = match (size.ilog2() - 1) % block.ilog2() {
            0 => merge_pass::<S, K, 2, MIRROR>(simd, rows, size),
            1 => merge_pass::<S, K, 4, MIRROR>(simd, rows, size),
            3 if const { register_rows::<S>() == 16 } => {
                merge_pass::<S, K, 16, MIRROR>(simd, rows, size)
            }
            _ => merge_pass::<S, K, 8, MIRROR>(simd, rows, size),
        };
        for start in (0..size.min(rows.len)).step_by(stride) {
            let rest = rows.skip::<S>(start);
            if stride > block {
                merge::<S, K, false>(simd, rest, stride.min(rest.len.next_power_of_two()));
            } else if stride < block {
                break;
            } else if const { register_rows::<S>() == 16 } {
                merge_pass::<S, K, 16, false>(simd, Rows { len: 16, ..rest }, 16);
            } else {
                merge_pass::<S, K, 8, false>(simd, Rows { len: 8, ..rest }, 8);
            }
        }
    });
}

/// Sorts the columns of the first `len` rows of `tile`.
#[inline(never)]
fn sort_rows<S: Simd, K: Word>(simd: S, tile: &mut [K], len: usize) {
    #[inline(always)]
    fn sort_block<S: Simd, K: Word, const R: usize>(simd: S, rows: Rows<K>) {
        Rows { len: R, ..rows }.apply::<S, R>(
            simd,
            |row| row,
            #[inline(always)]
            |rows| sort_columns::<S, K, R>(rows),
        );
    }
    vectorized!(simd, {
        let (width, block) = (V::<S, K>::LEN, register_rows::<S>());
        let padded = len.next_multiple_of(block);
        tile[len * width..(padded + 1) * width].fill(K::MAX);
        let rows = Rows { first: tile.as_mut_ptr(), len: padded };
        for start in (0..padded).step_by(block) {
            if const { register_rows::<S>() == 16 } {
                sort_block::<S, K, 16>(simd, rows.skip::<S>(start));
            } else {
                sort_block::<S, K, 8>(simd, rows.skip::<S>(start));
            }
        }
        let mut sorted = block;
        while sorted < padded {
            for start in (0..padded - sorted).step_by(2 * sorted) {
                merge::<S, K, true>(simd, rows.skip::<S>(start), 2 * sorted);
            }
            sorted *= 2;
        }
    });
}

#[inline(always)]
fn load_tile<S: Simd, K: Word>(simd: S, lanes: Grid<'_, K>, tile: &mut [K]) {
    let (count, len, width) = (lanes.lanes().len, lanes.along().len, V::<S, K>::LEN);
    assert!(count <= width);
    let columns = GridMut::new(tile, 0, Steps::new(count, 1), Steps::new(len, width as isize));
    copy_grid(simd, lanes, columns);
}

#[inline(always)]
pub fn sort_tile<S: Simd, K: Word>(
    simd: S,
    codec: &Codec<K>,
    lanes: Grid<'_, K>,
    tile: &mut [K],
    missing_counts: &mut [K],
) {
    let (codec, len, width) = (*codec, lanes.along().len, V::<S, K>::LEN);
    load_tile(simd, lanes, tile);
    let mut missing = splat(simd, K::default());
    for row in tile[..len * width].chunks_exact_mut(width) {
        let keys = codec.encode_vector::<S>(V::<S, K>::from_slice(simd, row));
        missing = keys.simd_gt(codec.last_present()).select(missing + K::truncate(1), missing);
        keys.store_slice(row);
    }
    missing.store_slice(&mut missing_counts[..width]);
    sort_rows(simd, tile, len);
}

#[inline(always)]
pub fn sort_short_rows<S: Simd, K: Word>(simd: S, keys: &mut [K], len: usize, tile: &mut [K]) {
    let width = V::<S, K>::LEN;
    for rows in keys.chunks_mut(width * len) {
        let count = rows.len() / len;
        load_tile(simd, Grid::rows(rows, len), tile);
        sort_rows(simd, tile, len);
        let columns = Grid::new(tile, 0, Steps::new(count, 1), Steps::new(len, width as isize));
        let rows = GridMut::new(rows, 0, Steps::new(count, len as isize), Steps::new(len, 1));
        copy_grid(simd, columns, rows);
    }
}
