//! Products of integer matrices, which faer lacks. They wrap on overflow.

use fearless_simd::{Level, dispatch};
use nthdim_core::{Result, parallel};
use nthdim_numerics::{MatRef, Par};

use super::Number;

/// The rows of the product that share each load from `b`.
const BAND: usize = 16;
/// The columns that are done at a time, so that a band of them (32 KiB of int64) stays in cache.
const WIDTH: usize = 256;
/// Rows shorter than this do not fill a vector, so each element is computed as a dot product.
const SHORTEST_ROW: usize = 8;
/// The terms of each sum that are added between two looks for Ctrl-C: 2^24 steps for a full tile.
const DEPTH: usize = 4096;
/// A task of a thin product takes several bands, up to this many steps, to outweigh handing it out.
const TASK_STEPS: usize = 1 << 16;

/// Sets the row-major `product` of `a` and `b`, on all the threads that the caller may use.
pub fn multiply<T: Number>(
    product: &mut [T],
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    _: Par,
) -> Result<()> {
    let (k, n) = b.shape();
    if a.nrows() <= BAND && n <= WIDTH && k <= DEPTH {
        // A stack of tiny matrices would spend much of its time on cutting them into tiles.
        product.fill(T::zeroed());
        dispatch!(Level::new(), _ => add_product(product, n, a, b));
        return Ok(());
    }
    let height = BAND * (TASK_STEPS / BAND / k.saturating_mul(n)).max(1);
    parallel::for_each(product.chunks_mut(height * n).enumerate(), |(task, rows)| {
        rows.fill(T::zeroed());
        for (top, band) in (task * height..).step_by(BAND).zip(rows.chunks_mut(BAND * n)) {
            for left in (0..n).step_by(WIDTH) {
                for first in (0..k).step_by(DEPTH) {
                    if left + first > 0 {
                        parallel::check_interrupt()?;
                    }
                    let depth = DEPTH.min(k - first);
                    let a = a.submatrix(top, first, band.len() / n, depth);
                    let b = b.submatrix(first, left, depth, WIDTH.min(n - left));
                    dispatch!(Level::new(), _ => add_product(&mut band[left..], n, a, b));
                }
            }
        }
        Ok(())
    })
}

/// Adds the product of `a` and `b` to `tile`, whose rows start `stride` elements apart.
#[inline(always)]
fn add_product<T: Number>(tile: &mut [T], stride: usize, a: MatRef<'_, T>, b: MatRef<'_, T>) {
    let (depth, width) = b.shape();
    if let Some(b) = b.try_as_row_major().filter(|_| width >= SHORTEST_ROW) {
        for inner in 0..depth {
            let values = b.row(inner).as_slice();
            for (row, sums) in tile.chunks_mut(stride).enumerate() {
                let factor = a[(row, inner)];
                sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += factor * value);
            }
        }
        return;
    }
    for (row, sums) in tile.chunks_mut(stride).enumerate() {
        for (column, cell) in sums[..width].iter_mut().enumerate() {
            let (left, right) = (a.row(row), b.col(column));
            let mut sum = *cell;
            match (left.try_as_row_major(), right.try_as_col_major()) {
                (Some(x), Some(y)) => {
                    x.as_slice().iter().zip(y.as_slice()).for_each(|(&x, &y)| sum += x * y)
                }
                _ => (0..depth).for_each(|inner| sum += left[inner] * right[inner]),
            }
            *cell = sum;
        }
    }
}
