//! Sorting networks over vectors held in registers.
//!
//! `R` vectors are the rows of a matrix. Comparing two rows costs a minimum and a maximum and no
//! shuffle, so the columns are sorted first. To sort all the keys, bitonic merges then join groups
//! of 2, 4, 8, ... columns, and a transposition brings the result into memory order.

use fearless_simd::prelude::*;

use crate::Word;
use crate::vector::{Mask, V, exchange, load_first, store_first, unroll};

/// How many rows fit in registers with room to work: AVX-512 has 32 registers, the others 16.
#[inline(always)]
pub const fn register_rows<S: Simd>() -> usize {
    if <S::u8s as SimdBase<S>>::LEN == 64 { 16 } else { 8 }
}

/// Batcher's odd-even merge sort of `rows` inputs (a power of two, at most 16), then `(0, 0)`s.
const fn comparators(rows: usize) -> [(usize, usize); 64] {
    let mut pairs = [(0, 0); 64];
    let mut count = 0;
    let mut run = 1;
    while run < rows {
        let mut distance = run;
        while distance > 0 {
            let mut low = 0;
            while low + distance < rows {
                let in_turn = (low & distance == 0) == (distance == run);
                if in_turn && low / (2 * run) == (low + distance) / (2 * run) {
                    pairs[count] = (low, low + distance);
                    count += 1;
                }
                low += 1;
            }
            distance /= 2;
        }
        run *= 2;
    }
    pairs
}

const fn in_lower_half(row: usize, block: usize) -> bool {
    block > 0 && row % block < block / 2
}

#[inline(always)]
fn order_rows<S: Simd, K: Word>(rows: &mut [V<S, K>], low: usize, high: usize) {
    (rows[low], rows[high]) = (rows[low].min(rows[high]), rows[low].max(rows[high]));
}

/// Sorts each column.
#[inline(always)]
pub fn sort_columns<S: Simd, K: Word, const R: usize>(rows: &mut [V<S, K>; R]) {
    unroll!(BLOCK < 4 => unroll!(I < 16 => if const { comparators(R)[BLOCK % 4 * 16 + I].1 > 0 } {
        let (low, high) = const { comparators(R)[BLOCK % 4 * 16 + I] };
        order_rows::<S, K>(rows, low, high);
    }));
}

/// Sorts each column, given that it is bitonic or, if `MIRROR`, made of two ascending halves.
#[inline(always)]
pub fn merge_columns<S: Simd, K: Word, const R: usize, const MIRROR: bool>(
    rows: &mut [V<S, K>; R],
) {
    unroll!(STAGE < R.ilog2() as usize => unroll!(I < R => if const { in_lower_half(I, R >> STAGE) } {
        let partner = if MIRROR && STAGE == 0 { R - 1 - I } else { I + (R >> (STAGE + 1)) };
        order_rows::<S, K>(rows, I, partner);
    }));
}

/// The lanes whose index has the bit `distance`.
#[inline(always)]
fn upper_lanes<S: Simd, K: Word>(simd: S, distance: usize) -> Mask<S, K> {
    Mask::<S, K>::from_bitmask(simd, !(u64::MAX / ((1 << distance) + 1)))
}

/// Orders lane `i` against lane `i ^ distance`; `upper` are the lanes that take the maximum.
#[inline(always)]
fn order_lanes<S: Simd, K: Word>(row: V<S, K>, distance: usize, upper: Mask<S, K>) -> V<S, K> {
    let other = exchange::<S, K>(row, distance);
    upper.select(row.max(other), row.min(other))
}

/// Merges sorted runs, which go down the columns, in pairs, into runs of `2 << LEVEL` columns.
#[inline(always)]
fn merge_lanes<S: Simd, K: Word, const R: usize, const LEVEL: usize>(
    simd: S,
    rows: &mut [V<S, K>; R],
) {
    let mirror = (2 << LEVEL) - 1;
    let upper = upper_lanes::<S, K>(simd, 1 << LEVEL);
    if const { R == 1 } {
        rows[0] = order_lanes::<S, K>(rows[0], mirror, upper);
    }
    unroll!(I < R / 2 => {
    let row = rows[I];
    let other = exchange::<S, K>(rows[R - 1 - I], mirror);
    let low = row.min(other);
    let high = row.max(other);
            rows[I] = upper.select(high, low);
            rows[R - 1 - I] = exchange::<S, K>(upper.select(low, high), mirror);
        });
    unroll!(STAGE < LEVEL => {
        let distance = 1 << LEVEL >> (STAGE + 1);
        let upper = upper_lanes::<S, K>(simd, distance);
        unroll!(I < R => rows[I] = order_lanes::<S, K>(rows[I], distance, upper));
    });
    merge_columns::<S, K, R, false>(rows);
}

/// Rearranges the matrix so that reading along the rows gives what went down the columns.
/// A square matrix is transposed.
#[inline(always)]
pub fn transpose<S: Simd, K: Word, const R: usize>(rows: &mut [V<S, K>; R]) {
    unroll!(_ROUND < R.ilog2() as usize => {
        let old = *rows;
        unroll!(I < R / 2 => (rows[2 * I], rows[2 * I + 1]) = old[I].interleave(old[I + R / 2]));
    });
}

/// Sorts all the keys of the matrix along its rows.
#[inline(always)]
pub fn sort_matrix<S: Simd, K: Word, const R: usize>(simd: S, rows: &mut [V<S, K>; R]) {
    sort_columns::<S, K, R>(rows);
    unroll!(LEVEL < V::<S, K>::LEN.ilog2() as usize => merge_lanes::<S, K, R, LEVEL>(simd, rows));
    transpose::<S, K, R>(rows);
}

/// The most keys that [`sort_leaf`] takes.
#[inline(always)]
pub const fn leaf_len<S: Simd, K: Word>() -> usize {
    let len = register_rows::<S>() * V::<S, K>::LEN;
    if len > 256 { 256 } else { len }
}

/// Sorts at most [`leaf_len`] keys from `source` into `target`, which may be the same place.
///
/// # Safety
/// `len` keys are readable at `source` and writable at `target`.
#[inline(always)]
pub unsafe fn sort_leaf<S: Simd, K: Word>(simd: S, source: *const K, target: *mut K, len: usize) {
    macro_rules! smallest_that_fits {
        ($($rows:literal)+) => {$(
            if const { $rows * V::<S, K>::LEN <= leaf_len::<S, K>() } && len <= $rows * V::<S, K>::LEN {
                // SAFETY: the caller's promise; fewer rows did not fit, so half of these are full.
                return unsafe { sort_rows::<S, K, $rows>(simd, source, target, len) };
            }
        )+};
    }
    smallest_that_fits!(1 2 4 8 16);
}

/// # Safety
/// As [`sort_leaf`], and `len` fills at least `R / 2` vectors and at most `R`.
#[inline(never)]
unsafe fn sort_rows<S: Simd, K: Word, const R: usize>(
    simd: S,
    source: *const K,
    target: *mut K,
    len: usize,
) {
    crate::isa::vectorized!(simd, {
        let width = V::<S, K>::LEN;
        let filled = |row: usize| {
            if row < R / 2 { width } else { len.saturating_sub(row * width).min(width) }
        };
        let mut rows = [crate::vector::splat(simd, K::MAX); R];
        // SAFETY: each row touches only its part of the `len` keys.
        unroll!(I < R => rows[I] = unsafe {
            load_first(simd, source.wrapping_add(I * width), filled(I))
        });
        sort_matrix::<S, K, R>(simd, &mut rows);
        // SAFETY: as above.
        unroll!(I < R => unsafe {
            store_first::<S, K>(rows[I], target.wrapping_add(I * width), filled(I));
        });
    });
}
