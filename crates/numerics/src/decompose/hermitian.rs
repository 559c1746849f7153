//! The decompositions of Hermitian matrices, of which only the lower triangle is read.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::prelude::{Reborrow, default};
use faer::traits::math_utils::{from_f64, real};
use faer::{Auto, Par, Spec};

use super::matrix::{Scalar, matrix, normalise};
use super::{Result, diverged};

pub fn cholesky_needs<T: Scalar>(n: usize, par: Par) -> StackReq {
    llt::cholesky_in_place_scratch::<T>(n, par, default())
}

pub fn cholesky<T: Scalar>(
    a: &mut [T],
    n: usize,
    factor: &mut [T],
    par: Par,
    stack: &mut MemStack,
) -> Result<()> {
    if llt::cholesky_in_place(matrix(a, n), default(), par, stack, default()).is_err() {
        return Err("a matrix is not positive definite");
    }
    for (j, (to, from)) in factor.chunks_mut(n).zip(a.chunks(n)).enumerate() {
        to[..j].fill(T::zeroed());
        to[j..].copy_from_slice(&from[j..]);
    }
    Ok(())
}

fn parameters<T: Scalar>() -> Spec<SelfAdjointEvdParams, T> {
    SelfAdjointEvdParams { recursion_threshold: 64, ..Auto::<T>::auto() }.into()
}

pub fn eigh_needs<T: Scalar>(n: usize, vectors: bool, par: Par) -> StackReq {
    let wanted = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    StackReq::new::<T>(n).and(evd::self_adjoint_evd_scratch(n, wanted, par, parameters::<T>()))
}

/// Sets the eigenvalues, and the eigenvectors unless `vectors` is empty.
pub fn eigh<T: Scalar>(
    a: &mut [T],
    values: &mut [T::Real],
    vectors: &mut [T],
    par: Par,
    stack: &mut MemStack,
) -> Result<()> {
    let n = values.len();
    for (j, column) in a.chunks_mut(n).enumerate() {
        column[..j].fill(T::zeroed());
        column[j] = from_f64(real(&column[j]).into());
    }
    let factor = normalise(a)?;

    let (mut found, stack) = stack.make_with(n, |_| T::zeroed());
    let diagonal = DiagMut::from_slice_mut(&mut found);
    let vectors = (!vectors.is_empty()).then(|| matrix(vectors, n));
    evd::self_adjoint_evd(matrix(a, n).rb(), diagonal, vectors, par, stack, parameters())
        .map_err(diverged)?;
    for (value, found) in values.iter_mut().zip(&*found) {
        *value = from_f64(real(found).into() * factor);
    }
    Ok(())
}
