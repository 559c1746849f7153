//! Solutions, inverses and determinants, from the LU factors with partial pivoting.

use bytemuck::cast_slice_mut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::lu::partial_pivoting as lu;
use faer::perm::PermRef;
use faer::prelude::{Reborrow, ReborrowMut, default};
use faer::traits::math_utils::{abs, from_f64, mul_real};
use faer::{MatRef, Par};

use super::Result;
use super::matrix::{Double, Scalar, matrix};

const SINGULAR: &str = "a matrix is singular";

struct Factors<'a, T> {
    /// L below the diagonal, and U on and above it.
    lu: MatRef<'a, T>,
    row_order: PermRef<'a, usize>,
    /// The sign of the permutation of the rows: 1 or -1.
    parity: f64,
    is_singular: bool,
}

/// Factors `a` in place, and lends the factors to `consume`.
fn with_factors<T: Scalar, R>(
    a: &mut [T],
    n: usize,
    par: Par,
    stack: &mut MemStack,
    consume: impl FnOnce(Factors<'_, T>, &mut MemStack) -> R,
) -> R {
    let mut a = matrix(a, n);
    let (mut orders, stack) = stack.make_with(2 * n, |_| 0usize);
    let (forward, backward) = orders.split_at_mut(n);
    let (info, row_order) =
        lu::factor::lu_in_place(a.rb_mut(), forward, backward, par, stack, default());
    let is_singular = (0..n).any(|i| a[(i, i)] == T::zeroed());
    let parity = if info.transposition_count % 2 == 0 { 1.0 } else { -1.0 };
    consume(Factors { lu: a.rb(), row_order, parity, is_singular }, stack)
}

pub fn solve_needs<T: Scalar>(n: usize, columns: usize, par: Par) -> StackReq {
    let factoring = lu::factor::lu_in_place_scratch::<usize, T>(n, n, par, default());
    let solving = lu::solve::solve_in_place_scratch::<usize, T>(n, columns, par);
    StackReq::new::<usize>(2 * n).and(factoring.or(solving))
}

/// Replaces the right-hand sides in `b` by the solutions.
pub fn solve<T: Scalar>(
    a: &mut [T],
    n: usize,
    b: &mut [T],
    par: Par,
    stack: &mut MemStack,
) -> Result<()> {
    with_factors(a, n, par, stack, |Factors { lu, row_order, is_singular, .. }, stack| {
        if is_singular {
            return Err(SINGULAR);
        }
        lu::solve::solve_in_place(lu, lu, row_order, matrix(b, n), par, stack);
        Ok(())
    })
}

pub fn inverse_needs<T: Double>(n: usize, par: Par) -> StackReq {
    solve_needs::<T>(n, 0, par).and(lu::inverse::inverse_scratch::<usize, T>(n, par))
}

pub fn inverse<T: Double>(
    a: &mut [T],
    n: usize,
    inverse: &mut [T],
    par: Par,
    stack: &mut MemStack,
) -> Result<()> {
    with_factors(a, n, par, stack, |Factors { lu, row_order, is_singular, .. }, stack| {
        if is_singular {
            return Err(SINGULAR);
        }
        lu::inverse::inverse(matrix(inverse, n), lu, lu, row_order, par, stack);
        Ok(())
    })
}

/// Sets `result` to the determinant if `logarithm` is empty. Otherwise it sets `result` to the sign
/// of the determinant, and `logarithm` to the logarithm of its magnitude.
pub fn determinant<T: Double>(
    a: &mut [T],
    n: usize,
    result: &mut T,
    logarithm: &mut [f64],
    par: Par,
    stack: &mut MemStack,
) {
    if n == 0 {
        *result = from_f64(1.0);
        return logarithm.fill(0.0);
    }
    with_factors(a, n, par, stack, |factors, _| multiply_pivots(factors, result, logarithm));
}

fn multiply_pivots<T: Double>(factors: Factors<'_, T>, result: &mut T, logarithm: &mut [f64]) {
    let Factors { lu, parity, is_singular, .. } = factors;
    if is_singular {
        *result = from_f64(0.0);
        return logarithm.fill(f64::NEG_INFINITY);
    }
    let pivots = || (0..lu.nrows()).map(|i| lu[(i, i)]);
    // The plain product is exact for small integers, but may overflow or vanish on its way.
    *result = from_f64(parity);
    let stays_normal = |pivot| {
        *result *= pivot;
        abs(result).is_normal()
    };
    if logarithm.is_empty() && pivots().all(stays_normal) {
        return;
    }
    let log = pivots().map(|pivot| abs(&pivot).ln()).sum::<f64>();
    let mut sign = from_f64::<T>(parity);
    for mut pivot in pivots() {
        let size = abs(&pivot);
        cast_slice_mut::<T, f64>(std::slice::from_mut(&mut pivot))
            .iter_mut()
            .for_each(|part| *part /= size);
        sign *= pivot;
    }
    *result = if logarithm.is_empty() { mul_real(&sign, &log.exp()) } else { sign };
    logarithm.fill(log);
}
