//! Stacks of tiny real matrices, where a library's set-up would cost more than the arithmetic.

use std::ops::{Add, Mul};

use fearless_simd::{Level, dispatch};

/// Sets row-major products from as many row-major pairs of matrices, with `rows` rows on the left.
pub(crate) type Products<T> = fn(products: &mut [T], a: &[T], b: &[T], rows: usize);

/// The kernel for matrices of `k` by `n` on the right.
pub(crate) fn products<T: Copy + Add<Output = T> + Mul<Output = T>>(
    k: usize,
    n: usize,
) -> Option<Products<T>> {
    Some(match (k, n) {
        (2, 1) => multiply::<T, 2, 1>,
        (2, 2) => multiply::<T, 2, 2>,
        (3, 1) => multiply::<T, 3, 1>,
        (3, 3) => multiply::<T, 3, 3>,
        (4, 1) => multiply::<T, 4, 1>,
        (4, 4) => multiply::<T, 4, 4>,
        _ => return None,
    })
}

fn multiply<T: Copy + Add<Output = T> + Mul<Output = T>, const K: usize, const N: usize>(
    products: &mut [T],
    a: &[T],
    b: &[T],
    rows: usize,
) {
    let (products, a) = (products.as_chunks_mut::<N>().0, a.as_chunks::<K>().0);
    let b = b.as_chunks::<N>().0.as_chunks::<K>().0;
    if N == 4 && rows == K {
        let pairs = a.as_chunks::<K>().0.iter().zip(b);
        return dispatch!(Level::new(), _ => {
            for (product, (a, b)) in products.as_chunks_mut::<K>().0.iter_mut().zip(pairs) {
                for row in 0..K {
                    product[row] = row_product(&a[row], b);
                }
                // This barrier stops the compiler from vectorising across matrices, with slow gathers.
                std::hint::black_box(());
            }
        });
    }
    let (mut products, mut a) = (products.iter_mut(), a.iter());
    for &b in b {
        for (product, a) in products.by_ref().zip(a.by_ref()).take(rows) {
            *product = row_product(a, &b);
        }
    }
}

#[inline(always)]
fn row_product<T: Copy + Add<Output = T> + Mul<Output = T>, const K: usize, const N: usize>(
    a: &[T; K],
    b: &[[T; N]; K],
) -> [T; N] {
    std::array::from_fn(|j| (1..K).fold(a[0] * b[0][j], |sum, i| sum + a[i] * b[i][j]))
}

/// Replaces the `count` right-hand sides of each matrix in `a` by its solutions, and says whether no
/// matrix was singular. Both go by columns.
pub(crate) type Solves = fn(a: &[f64], b: &mut [f64], count: usize) -> bool;

/// The kernel for matrices of `n` by `n`.
pub(crate) fn solves(n: usize) -> Option<Solves> {
    [solve::<2>, solve::<3>, solve::<4>].get(n.wrapping_sub(2)).copied()
}

/// Gaussian elimination with partial pivoting.
#[allow(clippy::needless_range_loop)]
fn solve<const N: usize>(a: &[f64], b: &mut [f64], count: usize) -> bool {
    let mut sides = b.as_chunks_mut::<N>().0.iter_mut();
    a.as_chunks::<N>().0.as_chunks::<N>().0.iter().all(|columns| {
        let mut rows: [[f64; N]; N] = std::array::from_fn(|i| columns.map(|column| column[i]));
        let mut order: [usize; N] = std::array::from_fn(|i| i);
        for k in 0..N {
            let pivot = (k + 1..N)
                .fold(k, |best, i| if rows[i][k].abs() > rows[best][k].abs() { i } else { best });
            rows.swap(k, pivot);
            order.swap(k, pivot);
            for i in k + 1..N {
                rows[i][k] /= rows[k][k];
                (k + 1..N).for_each(|j| rows[i][j] -= rows[i][k] * rows[k][j]);
            }
        }
        for side in sides.by_ref().take(count) {
            let mut x = order.map(|i| side[i]);
            for i in 0..N {
                (0..i).for_each(|j| x[i] -= rows[i][j] * x[j]);
            }
            for i in (0..N).rev() {
                x[i] = (i + 1..N).fold(x[i], |rest, j| rest - rows[i][j] * x[j]) / rows[i][i];
            }
            *side = x;
        }
        (0..N).all(|k| rows[k][k] != 0.0)
    })
}
