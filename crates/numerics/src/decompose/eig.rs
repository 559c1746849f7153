//! Eigenvalues and eigenvectors of general square matrices. Both are always complex.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::temp_mat_scratch;
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut, default};
use faer::{ColMut, MatMut, Par, c64};

use super::matrix::{Double, matrix, normalise};
use super::{Result, diverged};

pub fn needs<T: Eig>(n: usize, vectors: bool, par: Par) -> StackReq {
    let right = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let work = evd::evd_scratch::<T>(n, ComputeEigenvectors::No, right, par, default());
    temp_mat_scratch::<T>(n, n + 2).and(work)
}

/// Sets the eigenvalues, and the eigenvectors of length 1 unless `vectors` is empty.
pub fn eig<T: Eig>(
    a: &mut [T],
    values: &mut [c64],
    vectors: &mut [c64],
    par: Par,
    stack: &mut MemStack,
) -> Result<()> {
    let n = values.len();
    let factor = normalise(a)?;
    T::eigen(matrix(a, n), values, vectors, par, stack)?;
    values.iter_mut().for_each(|value| *value *= factor);
    for vector in vectors.chunks_mut(n) {
        let norm = ColMut::from_slice_mut(vector).norm_l2();
        vector.iter_mut().for_each(|cell| *cell /= norm);
    }
    Ok(())
}

/// faer has one routine for real matrices and another for complex ones.
pub trait Eig: Double {
    /// Sets the eigenvalues, and the eigenvectors unless `vectors` is empty.
    fn eigen(
        a: MatMut<'_, Self>,
        values: &mut [c64],
        vectors: &mut [c64],
        par: Par,
        stack: &mut MemStack,
    ) -> Result<()>;
}

impl Eig for c64 {
    fn eigen(
        a: MatMut<'_, Self>,
        values: &mut [c64],
        vectors: &mut [c64],
        par: Par,
        stack: &mut MemStack,
    ) -> Result<()> {
        let vectors = (!vectors.is_empty()).then(|| matrix(vectors, a.nrows()));
        evd::evd_cplx(a.rb(), DiagMut::from_slice_mut(values), None, vectors, par, stack, default())
            .map_err(diverged)
    }
}

impl Eig for f64 {
    fn eigen(
        a: MatMut<'_, Self>,
        values: &mut [c64],
        vectors: &mut [c64],
        par: Par,
        stack: &mut MemStack,
    ) -> Result<()> {
        let n = a.nrows();
        let (mut parts, stack) = faer::linalg::temp_mat_zeroed::<f64, _, _>(n, n + 2, stack);
        let (parts, mut packed) = parts.as_mat_mut().split_at_col_mut(2);
        let (mut re, mut im) = parts.two_cols_mut(0, 1);
        let wanted = (!vectors.is_empty()).then(|| packed.rb_mut());
        evd::evd_real(
            a.rb(),
            re.rb_mut().as_diagonal_mut(),
            im.rb_mut().as_diagonal_mut(),
            None,
            wanted,
            par,
            stack,
            default(),
        )
        .map_err(diverged)?;
        // A conjugate pair shares two columns: the real part of the first vector, and its imaginary part.
        let mut is_second_of_pair = false;
        for (j, value) in values.iter_mut().enumerate() {
            *value = c64::new(re[j], im[j]);
            for (i, cell) in vectors.iter_mut().skip(j * n).take(n).enumerate() {
                *cell = match (is_second_of_pair, im[j] == 0.0) {
                    (true, _) => c64::new(packed[(i, j - 1)], -packed[(i, j)]),
                    (false, true) => packed[(i, j)].into(),
                    (false, false) => c64::new(packed[(i, j)], packed[(i, j + 1)]),
                };
            }
            is_second_of_pair = !is_second_of_pair && im[j] != 0.0;
        }
        Ok(())
    }
}
