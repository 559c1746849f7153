//! Linear algebra on the matrices in the last two axes of an array. Other axes broadcast.
//!
//! Decompositions are returned in the precision of their input. They are computed in double precision,
//! except for [`cholesky`], [`solve`], [`eigh`] and [`eigvalsh`] of float32 from 128 rows on.
//!
//! ```
//! use nthdim::{array, linalg};
//!
//! let (a, b) = (array![[2.0, 0.0], [1.0, 4.0]], array![2.0, 9.0]);
//! let x = linalg::solve(&a, &b)?;
//! assert_eq!(a.matmul(&x)?, b);
//! # Ok::<(), nthdim::Error>(())
//! ```

mod einsum;
mod norms;
mod products;

pub use nthdim_core::op::Factors;
use nthdim_core::op::{LinalgOp, Op};

use nthdim_core::{DType, Kind, Result, bail};

pub use self::einsum::einsum;
pub use self::norms::{MatrixNorm, matrix_norm, vector_norm};
pub use self::products::{cross, dot, matrix_power, outer, tensordot, trace, vecdot};
use crate::arrange::named;
use crate::math::select;
use crate::{Array, exec};

fn one(op: LinalgOp, x: &Array) -> Result<Array> {
    exec::apply(&Op::Linalg(op), &[x])
}

fn several<const N: usize>(op: LinalgOp, x: &Array) -> Result<[Array; N]> {
    let mut results = exec::apply_many(&Op::Linalg(op), &[x])?.into_iter();
    Ok(std::array::from_fn(|_| results.next().expect("the operation has this many results")))
}

fn conjugate(x: &Array) -> Result<Array> {
    if x.dtype().kind() == Kind::Complex { x.conj() } else { Ok(x.clone()) }
}

/// The lower triangular `L` with `x = L Lᴴ`, from the lower triangle of `x`; with `upper`, the
/// upper triangular `U` with `x = Uᴴ U`, from the upper one.
pub fn cholesky(x: &Array, upper: bool) -> Result<Array> {
    if upper && x.ndim() >= 2 {
        return one(LinalgOp::Cholesky, &x.matrix_transpose()?)?.matrix_transpose();
    }
    one(LinalgOp::Cholesky, x)
}

/// The `x` with `a x = b`. A `b` of rank 1 is one vector.
pub fn solve(a: &Array, b: &Array) -> Result<Array> {
    if b.ndim() == 1 {
        return solve(a, &b.expand_dims(&[-1])?)?.squeeze(Some(&[-1]));
    }
    exec::apply(&Op::Linalg(LinalgOp::Solve), &[a, b])
}

/// The inverse.
pub fn inv(x: &Array) -> Result<Array> {
    one(LinalgOp::Inverse, x)
}

/// The determinant.
pub fn det(x: &Array) -> Result<Array> {
    one(LinalgOp::Determinant, x)
}

/// The sign of the determinant, and the natural logarithm of its absolute value.
pub fn slogdet(x: &Array) -> Result<[Array; 2]> {
    several(LinalgOp::LogDeterminant, x)
}

/// `Q`, with orthonormal columns, and the upper triangular `R`, with `x = Q R`.
pub fn qr(x: &Array, factors: Factors) -> Result<[Array; 2]> {
    several(LinalgOp::Qr(factors), x)
}

/// `U`, the singular values `S` from the largest down, and `Vᴴ`, with `x = U diag(S) Vᴴ`.
pub fn svd(x: &Array, factors: Factors) -> Result<[Array; 3]> {
    several(LinalgOp::Svd(Some(factors)), x)
}

/// The singular values, from the largest down.
pub fn svdvals(x: &Array) -> Result<Array> {
    one(LinalgOp::Svd(None), x)
}

/// The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns. Only the lower
/// triangle is read.
pub fn eigh(x: &Array) -> Result<[Array; 2]> {
    several(LinalgOp::Eigh { vectors: true }, x)
}

/// The eigenvalues of [`eigh`] alone.
pub fn eigvalsh(x: &Array) -> Result<Array> {
    one(LinalgOp::Eigh { vectors: false }, x)
}

/// The eigenvalues, and the eigenvectors as columns of length 1. Both are always complex.
pub fn eig(x: &Array) -> Result<[Array; 2]> {
    several(LinalgOp::Eig { vectors: true }, x)
}

/// The eigenvalues of [`eig`] alone.
pub fn eigvals(x: &Array) -> Result<Array> {
    one(LinalgOp::Eig { vectors: false }, x)
}

/// Which of the singular `values` of `x` exceed `rtol` times the largest.
fn significant(x: &Array, values: &Array, rtol: Option<&Array>) -> Result<Array> {
    let largest = values.slice(crate::s![crate::Index::Ellipsis, ..1])?;
    let epsilon = values.dtype().float_limits().map_or(0.0, |limits| limits.eps);

    values.greater(match rtol {
        Some(rtol) => largest * rtol.expand_dims(&[-1])?,
        None => {
            let longer = x.known_len(x.ndim() - 2)?.max(x.known_len(x.ndim() - 1)?);
            largest * (longer as f64 * epsilon)
        }
    })
}

/// The number of singular values above `rtol` times the largest.
///
/// By default `rtol` is the longer side of the matrix times the epsilon of its dtype.
pub fn matrix_rank(x: &Array, rtol: Option<&Array>) -> Result<Array> {
    named("matrix_rank", || significant(x, &svdvals(x)?, rtol)?.count_nonzero(-1))
}

/// The pseudo-inverse, from the singular values that [`matrix_rank`] counts.
pub fn pinv(x: &Array, rtol: Option<&Array>) -> Result<Array> {
    named("pinv", || {
        let [u, values, vh] = svd(x, Factors::Thin)?;
        let divisors = select(significant(x, &values, rtol)?, &values, f64::INFINITY)?;
        conjugate(&(u / divisors.expand_dims(&[-2])?)?.matmul(&vh)?)?.matrix_transpose()
    })
}

/// `x` in a floating dtype: its own, or float64.
fn inexact(x: &Array) -> Result<Array> {
    match x.dtype().kind() {
        Kind::Float | Kind::Complex => Ok(x.clone()),
        Kind::Datetime | Kind::Timedelta => bail!(Type, "{} is not a number", x.dtype()),
        _ => x.astype(DType::F64),
    }
}

fn check_matrices(x: &Array) -> Result<()> {
    if x.ndim() < 2 {
        bail!(LinAlg, "shape {} has fewer than two axes", x.lengths());
    }
    Ok(())
}
