//! Norms of vectors and matrices.

use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Kind, Result, bail};

use super::{check_matrices, inexact, svdvals};
use crate::Array;
use crate::Axes;
use crate::arrange::named;
use crate::math::{Masked, Reduction};

/// Which norm of a matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatrixNorm {
    /// The root of the sum of all squares.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The largest column sum (1), singular value (2) or row sum (infinity); if negative, the least.
    Order(f64),
}

/// The `order`-norm of the elements over `axes`, or over all for `None`.
///
/// Order 0 counts the elements that are not zero, and the infinities give the largest and least size.
pub fn vector_norm(x: &Array, axes: Option<&[isize]>, keepdims: bool, order: f64) -> Result<Array> {
    named("vector_norm", || {
        let x = inexact(x)?;
        let over = Axes::from(axes).keepdims(keepdims);
        let dtype = x.dtype().to_real();
        // The squares of half floats overflow at once.
        let x = if dtype.size() == 2 { x.astype(DType::F32)? } else { x };
        let norm = match order {
            0.0 => x.count_nonzero(over),
            1.0 => x.abs()?.sum(over),
            2.0 if x.dtype().kind() == Kind::Complex => {
                (x.real()?.square()? + x.imag()?.square())?.sum(over)?.sqrt()
            }
            2.0 if axes.is_none() && !keepdims && x.dtype() == DType::F64 => {
                x.ravel().and_then(|x| x.matmul(&x))?.sqrt()
            }
            2.0 => x.square()?.sum(over)?.sqrt(),
            f64::INFINITY if !x.has_known_shape() => {
                let masked = Masked { mask: None, initial: Some(&0i64.into()) };
                x.abs()?.reduce_masked(Reduction::Max, false, &over, None, masked)
            }
            f64::INFINITY if x.size() == 0 => {
                Array::zeros(dtype, &AxisSet::new(axes, x.ndim())?.reduce(x.shape(), keepdims))
            }
            f64::INFINITY => x.abs()?.max(over),
            f64::NEG_INFINITY => x.abs()?.min(over),
            _ => x.abs()?.pow(order)?.sum(over)?.pow(order.recip()),
        };
        norm?.to_dtype(dtype)
    })
}

/// The norm of each matrix.
pub fn matrix_norm(x: &Array, keepdims: bool, norm: MatrixNorm) -> Result<Array> {
    named("matrix_norm", || {
        check_matrices(x)?;
        let along = |x: &Array, axis, order| vector_norm(x, Some(&[axis]), false, order);
        let norms = match norm {
            MatrixNorm::Frobenius => vector_norm(x, Some(&[-2, -1]), false, 2.0),
            MatrixNorm::Nuclear => svdvals(x)?.sum(-1),
            MatrixNorm::Order(order) => {
                let sizes = match order.abs() {
                    1.0 => along(x, -2, 1.0),
                    2.0 => svdvals(x),
                    f64::INFINITY => along(x, -1, 1.0),
                    _ => bail!(Value, "matrices have no norm of order {order}"),
                };
                along(&sizes?, -1, f64::INFINITY.copysign(order))
            }
        }?;
        if keepdims { norms.expand_dims(&[-2, -1]) } else { Ok(norms) }
    })
}
