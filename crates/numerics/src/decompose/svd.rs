//! The singular value decomposition.

use faer::Par;
use faer::diag::DiagMut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::prelude::{Reborrow, default};
use faer::traits::math_utils::{conj, real};

use super::matrix::{Double, matrix, normalise, set_identity};
use super::{Result, diverged};

pub fn needs<T: Double>(m: usize, n: usize, vectors: bool, full: bool, par: Par) -> StackReq {
    let vectors = match (vectors, full) {
        (false, _) => ComputeSvdVectors::No,
        (true, false) => ComputeSvdVectors::Thin,
        (true, true) => ComputeSvdVectors::Full,
    };
    StackReq::new::<T>(m.min(n)).and(svd::svd_scratch::<T>(m, n, vectors, vectors, par, default()))
}

/// Sets the singular values, and the `factors` if there are any: U, and the conjugate of V.
pub fn svd<T: Double>(
    a: &mut [T],
    [m, n]: [usize; 2],
    values: &mut [f64],
    factors: Option<[&mut [T]; 2]>,
    par: Par,
    stack: &mut MemStack,
) -> Result<()> {
    let has_factors = factors.is_some();
    let [u, v] = factors.unwrap_or_default();
    if a.is_empty() {
        set_identity(matrix(u, m));
        set_identity(matrix(v, n));
        return Ok(());
    }
    // faer leaves some of the zeros of a full factor unwritten.
    u.fill(T::zeroed());
    v.fill(T::zeroed());
    let factor = normalise(a)?;
    let (mut found, stack) = stack.make_with(m.min(n), |_| T::zeroed());
    let diagonal = DiagMut::from_slice_mut(&mut found);
    let left = has_factors.then(|| matrix(u, m));
    let right = has_factors.then(|| matrix(&mut *v, n));
    svd::svd(matrix(a, m).rb(), diagonal, left, right, par, stack, default()).map_err(diverged)?;
    values.iter_mut().zip(&*found).for_each(|(value, found)| *value = real(found) * factor);
    if !T::IS_REAL {
        v.iter_mut().for_each(|cell| *cell = conj(cell));
    }
    Ok(())
}
