//! The decompositions of Hermitian matrices, of which only the lower triangle is read.

use bytemuck::cast_slice_mut;
use faer::diag::{DiagMut, DiagRef};
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams, tridiag};

use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::linalg::{householder, temp_mat_zeroed};
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut, default};
use faer::reborrow::IntoConst;
use faer::traits::math_utils::{abs, from_f64, real};
use faer::{Auto, Conj, Par, Spec};

use crate::decompose::{Result, Scalar, diverged, matrix, normalise};
use crate::symmetric::{self, LANES};
use crate::tridiagonal;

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

/// Whether [`symmetric::reduce`] on one thread is quicker than faer's reduction on all of `par`.
fn reduces_alone<T: Scalar>(n: usize, par: Par) -> bool {
    let is_double = T::IS_REAL && size_of::<T>() == size_of::<f64>();
    is_double && n >= 2 * LANES && (par.degree() == 1 || n <= (3200 / par.degree()).max(512))
}

pub fn eigh_needs<T: Scalar>(n: usize, vectors: bool, par: Par) -> StackReq {
    let wanted = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let side = if reduces_alone::<T>(n, par) { n.next_multiple_of(LANES) } else { n };
    // With room for a few more vectors, faer's needs cover those of our own reduction too.
    let work = evd::self_adjoint_evd_scratch(side, wanted, par, parameters::<T>());
    StackReq::new::<T>(16 * side).and(StackReq::new::<f64>(2 * n)).and(work)
}

/// Sets the eigenvalues, and the eigenvectors unless there is no room for them.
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

    let (mut bands, stack) = stack.make_with(2 * n, |_| 0.0);
    let (diagonal, below) = bands.split_at_mut(n);
    if reduces_alone::<T>(n, par) {
        real_eigh(cast_slice_mut(a), [diagonal, below], cast_slice_mut(vectors), par, stack)?;
    } else if vectors.is_empty() {
        // With one row for the reflections, faer does not gather them into blocks.
        let (mut reflections, stack) = temp_mat_zeroed::<T, _, _>(1, n - 1, stack);
        tridiag::tridiag_in_place(matrix(a, n), reflections.as_mat_mut(), par, stack, default());
        for (j, column) in a.chunks(n).enumerate() {
            diagonal[j] = real(&column[j]).into();
            below[j] = column.get(j + 1).map_or(0.0, |cell| abs(cell).into());
        }
        tridiagonal::eigenvalues(diagonal, below).ok_or(()).map_err(diverged)?;
    } else {
        let (mut found, stack) = stack.make_with(n, |_| T::zeroed());
        let (values, vectors) = (DiagMut::from_slice_mut(&mut found), matrix(vectors, n));
        evd::self_adjoint_evd(matrix(a, n).rb(), values, Some(vectors), par, stack, parameters())
            .map_err(diverged)?;
        diagonal.iter_mut().zip(&*found).for_each(|(to, value)| *to = real(value).into());
    }
    values.iter_mut().zip(diagonal).for_each(|(to, value)| *to = from_f64(*value * factor));
    Ok(())
}

/// As [`eigh`] by our own reduction. The eigenvalues end in `diagonal`, and `below` is zeros to work in.
fn real_eigh(
    a: &mut [f64],
    [diagonal, below]: [&mut [f64]; 2],
    vectors: &mut [f64],
    par: Par,
    stack: &mut MemStack,
) -> Result<()> {
    let (n, side) = (diagonal.len(), diagonal.len().next_multiple_of(LANES));
    let (mut cells, stack) = stack.make_aligned_with(side * (side + 4), 64, |_| 0.0);
    let (cells, work) = cells.split_at_mut(side * side);
    for (j, (to, from)) in cells.chunks_mut(side).zip(a.chunks(n)).enumerate() {
        to[j..n].copy_from_slice(&from[j..]);
        (j / LANES * LANES..j).for_each(|i| to[i] = a[i * n + j]);
    }
    // The matrix has been copied, so its memory is free.
    let (taus, found) = a[..2 * n - 1].split_at_mut(n - 1);
    symmetric::reduce(cells, taus, work);
    (0..n).for_each(|j| diagonal[j] = cells[j * side + j]);
    (0..n - 1).for_each(|j| below[j] = cells[j * side + j + 1]);
    if vectors.is_empty() {
        return tridiagonal::eigenvalues(diagonal, below).ok_or(()).map_err(diverged);
    }
    let mut vectors = matrix(vectors, n);
    let ([main, sub], values) =
        ([&*diagonal, &*below].map(DiagRef::from_slice), DiagMut::from_slice_mut(found));
    evd::tridiagonal_self_adjoint_evd(
        main,
        sub,
        values,
        Some(vectors.rb_mut()),
        par,
        stack,
        parameters(),
    )
    .map_err(diverged)?;
    diagonal.copy_from_slice(found);

    let block = recommended_block_size::<f64>(n, n);
    let (mut factors, stack) = temp_mat_zeroed::<f64, _, _>(block, n - 1, stack);
    let (mut factors, basis) =
        (factors.as_mat_mut(), matrix(cells, side).into_const().get(1..n, ..n - 1));
    for (first, taus) in (0..).step_by(block).zip(taus.chunks(block)) {
        let len = taus.len();
        let mut factor = factors.rb_mut().get_mut(..len, first..first + len);
        taus.iter().enumerate().for_each(|(k, &tau)| factor[(k, k)] = tau);
        householder::upgrade_householder_factor(
            factor,
            basis.get(first.., first..first + len),
            len,
            1,
            par,
        );
    }
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        basis,
        factors.rb(),
        Conj::No,
        vectors.get_mut(1.., ..),
        par,
        stack,
    );
    Ok(())
}
