//! Makes a symmetric float64 matrix tridiagonal, on one thread.
//!
//! Each Householder step is one pass over the lower triangle, which applies the last reflection and
//! multiplies by the next. Four columns go together and share their loads. The squares on the
//! diagonal are kept whole and the vectors are zero where the work is done, so no loop has a ragged end.

use std::array::from_fn;

use faer::ColMut;
use faer::linalg::householder::make_householder_in_place;
use fearless_simd::{Level, dispatch, f64x8, prelude::*};

/// The side of a square on the diagonal.
pub const LANES: usize = 8;
const COLUMNS: usize = 4;

/// Reduces the matrix in `cells`, and leaves it and `taus` as faer's own reduction would.
///
/// `cells` has `side` columns of `side` elements, a multiple of [`LANES`]: the matrix, whole in the
/// squares on its diagonal, then zeros. `work` has four such columns of zeros.
pub fn reduce(cells: &mut [f64], taus: &mut [f64], work: &mut [f64]) {
    dispatch!(Level::new(), simd => reduce_with(simd, cells, taus, work));
}

#[inline(always)]
fn reduce_with<S: Simd>(simd: S, cells: &mut [f64], taus: &mut [f64], work: &mut [f64]) {
    let (side, n) = (work.len() / 4, taus.len() + 1);
    let mut vectors = work.chunks_mut(side);
    // The matrix still lacks `-(u wᵀ + w uᵀ)`. `x` is the next reflection, and `y` its product.
    let [mut u, mut w, mut x, mut y] = from_fn(|_| vectors.next().unwrap_or_default());
    for k in 0..n {
        let (column, u_k, w_k) = (&mut cells[k * side..][..n], u[k], w[k]);
        for ((cell, u), w) in column.iter_mut().zip(&*u).zip(&*w).skip(k) {
            *cell -= u * w_k + w * u_k;
        }
        let Some((head, tail)) = column[k + 1..].split_first_mut() else { break };
        taus[k] = make_householder_in_place(head, ColMut::from_slice_mut(tail)).tau;
        x[..=k].fill(0.0);
        x[k + 2..n].copy_from_slice(tail);
        (u[k], w[k], x[k + 1]) = (0.0, 0.0, 1.0);
        y.fill(0.0);
        let groups = (k + 1) / COLUMNS..n.div_ceil(COLUMNS);
        for turn in 0..groups.len() {
            // Going back and forth, each pass starts with what the last one left in the cache.
            let first =
                COLUMNS * if k % 2 == 0 { groups.start + turn } else { groups.end - 1 - turn };
            update_and_multiply(simd, &mut cells[first * side..], first, [u, w, x], y);
        }
        y[..=k].fill(0.0);
        let (inverse, mut dot) = (taus[k].recip(), f64x8::splat(simd, 0.0));
        let live = (k + 1) / LANES..side / LANES;
        let (xs, ys) = (&x.as_chunks().0[live.clone()], &mut y.as_chunks_mut().0[live]);
        for (x, y) in xs.iter().zip(&*ys) {
            dot = f64x8::load_array_ref(simd, x).mul_add(f64x8::load_array_ref(simd, y), dot);
        }
        let along = -0.5 * dot.reduce_sum() * inverse;
        for (x, y) in xs.iter().zip(ys) {
            let sum = f64x8::load_array_ref(simd, x).mul_add(along, f64x8::load_array_ref(simd, y));
            (sum * inverse).store_array(y);
        }
        (u, w, x, y) = (x, y, u, w);
    }
}

/// Updates the columns at the start of `cells`, from number `first`, and adds their part to `y`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "plain loops are unrolled at any optimisation level")]
fn update_and_multiply<S: Simd>(
    simd: S,
    cells: &mut [f64],
    first: usize,
    [u, w, x]: [&[f64]; 3],
    y: &mut [f64],
) {
    let (side, top) = (y.len(), first / LANES * LANES);
    let count = (side - top) / LANES;
    let mut columns = cells.chunks_mut(side);
    let columns: [&mut [[f64; LANES]]; COLUMNS] =
        from_fn(|_| &mut columns.next().unwrap_or_default()[top..].as_chunks_mut().0[..count]);
    let factors: [_; COLUMNS] = from_fn(|j| [-w[first + j], -u[first + j], x[first + j]]);
    let [u, w, x] = [u, w, x].map(|vector| &vector[top..].as_chunks().0[..count]);
    let (ys, zero) = (&mut y[top..].as_chunks_mut().0[..count], f64x8::splat(simd, 0.0));
    let mut dots = [zero; COLUMNS];
    for i in 0..count {
        let (u, w) = (f64x8::load_array_ref(simd, &u[i]), f64x8::load_array_ref(simd, &w[i]));
        // The square on the diagonal stands for itself alone, the rest for its mirror image too.
        let x = if i == 0 { zero } else { f64x8::load_array_ref(simd, &x[i]) };
        let mut sum = f64x8::load_array_ref(simd, &ys[i]);
        for j in 0..COLUMNS {
            let cell = f64x8::load_array_ref(simd, &columns[j][i]);
            let cell = w.mul_add(factors[j][1], u.mul_add(factors[j][0], cell));
            cell.store_array(&mut columns[j][i]);
            (sum, dots[j]) = (cell.mul_add(factors[j][2], sum), cell.mul_add(x, dots[j]));
        }
        sum.store_array(&mut ys[i]);
    }
    for j in 0..COLUMNS {
        y[first + j] += dots[j].reduce_sum();
    }
}
