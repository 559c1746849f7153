//! Products and decompositions of stacks of matrices.

use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::access::{Accesses, AxisAccess, InputAccess};
use super::{Input, Output, Results};
use crate::shape::{self, Tuple};
use crate::{DType, Kind, Result, Shape, bail};

/// How many columns the unitary factors of a decomposition have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Factors {
    /// As many as the shorter side of the matrix.
    Thin,
    /// As many as make them square.
    Full,
}

/// An operation on the matrices in the last two axes of its inputs. Their other axes broadcast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum LinalgOp {
    /// The product of two inputs. An input of rank 1 is a vector.
    Matmul,
    /// The lower factor, from the lower triangle.
    Cholesky,
    /// The matrices that the first input takes to the second.
    Solve,
    Inverse,
    Determinant,
    /// The determinant's sign, and the logarithm of its size.
    LogDeterminant,
    /// Q and R.
    Qr(Factors),
    /// U, the singular values and the adjoint of V; or the values alone.
    Svd(Option<Factors>),
    /// The eigenvalues of a Hermitian matrix, from its lower triangle, then perhaps the vectors.
    Eigh {
        vectors: bool,
    },
    /// The complex eigenvalues of any matrix, then perhaps the vectors.
    Eig {
        vectors: bool,
    },
}

impl LinalgOp {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Matmul => "matmul",
            Self::Cholesky => "cholesky",
            Self::Solve => "solve",
            Self::Inverse => "inv",
            Self::Determinant => "det",
            Self::LogDeterminant => "slogdet",
            Self::Qr(_) => "qr",
            Self::Svd(Some(_)) => "svd",
            Self::Svd(None) => "svdvals",
            Self::Eigh { vectors: true } => "eigh",
            Self::Eigh { vectors: false } => "eigvalsh",
            Self::Eig { vectors: true } => "eig",
            Self::Eig { vectors: false } => "eigvals",
        }
    }

    pub(super) fn access(&self, inputs: &[Input<'_>], result: &[usize]) -> Accesses {
        if *self == Self::Matmul {
            return product_access(inputs[0].shape, inputs[1].shape, result);
        }
        let stack = inputs.iter().map(|x| x.shape.len() - 2).max().unwrap_or(0);
        inputs.iter().map(|x| InputAccess::stacked(x.shape, 2, &result[..stack])).collect()
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        let (a, b) = (inputs[0], inputs[inputs.len() - 1]);
        if let Some(time) = inputs.iter().find(|x| x.dtype.time_unit().is_some()) {
            bail!(Type, "{} is not a number", time.dtype);
        }
        let dtype = a.dtype.promote(b.dtype)?;
        if *self == Self::Matmul {
            return Ok(Output::one(dtype, product(a.shape, b.shape)?));
        }
        let dtype =
            if matches!(dtype.kind(), Kind::Float | Kind::Complex) { dtype } else { DType::F64 };
        let (&[ref stack @ .., m, n], &[ref other_stack @ .., rows, columns]) = (a.shape, b.shape)
        else {
            bail!(
                LinAlg,
                "shape {} has fewer than two axes",
                Tuple(if a.shape.len() < 2 { a.shape } else { b.shape })
            );
        };
        if m != n && !matches!(self, Self::Qr(_) | Self::Svd(_)) {
            bail!(LinAlg, "the matrices of shape {} are not square", Tuple(a.shape));
        }
        let (Ok(stack), true) = (shape::broadcast(stack, other_stack), rows == m) else {
            bail!(Value, "shapes {} and {} do not match", Tuple(a.shape), Tuple(b.shape));
        };
        let each =
            |dtype, item: &[usize]| Output::new(dtype, stack.iter().chain(item).copied().collect());
        let (real, complex, short) = (dtype.to_real(), dtype.to_complex(), m.min(n));
        let side = |factors, full| if factors == Factors::Full { full } else { short };
        Ok(match *self {
            Self::Matmul | Self::Cholesky | Self::Inverse | Self::Solve => {
                smallvec![each(dtype, &[n, columns])]
            }
            Self::Determinant => smallvec![each(dtype, &[])],
            Self::LogDeterminant => smallvec![each(dtype, &[]), each(real, &[])],
            Self::Qr(factors) => {
                smallvec![each(dtype, &[m, side(factors, m)]), each(dtype, &[side(factors, m), n])]
            }
            Self::Svd(Some(factors)) => {
                smallvec![
                    each(dtype, &[m, side(factors, m)]),
                    each(real, &[short]),
                    each(dtype, &[side(factors, n), n])
                ]
            }
            Self::Svd(None) | Self::Eigh { vectors: false } => smallvec![each(real, &[short])],
            Self::Eigh { vectors: true } => smallvec![each(real, &[n]), each(dtype, &[n, n])],
            Self::Eig { vectors: false } => smallvec![each(complex, &[n])],
            Self::Eig { vectors: true } => smallvec![each(complex, &[n]), each(complex, &[n, n])],
        })
    }
}

fn product(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (a_stack, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_stack, b_matrix) = b.split_at(b.len().saturating_sub(2));
    match (shape::broadcast(a_stack, b_stack), a_matrix.split_last(), b_matrix.split_first()) {
        (Ok(mut shape), Some((width, rows)), Some((height, columns))) if width == height => {
            shape.extend_from_slice(rows);
            shape.extend_from_slice(columns);
            Ok(shape)
        }
        _ => bail!(Value, "shapes {} and {} cannot be multiplied", Tuple(a), Tuple(b)),
    }
}

/// The rows of a product follow those of `a`, and its columns those of `b`.
fn product_access(a: &[usize], b: &[usize], result: &[usize]) -> Accesses {
    let has_rows = a.len() > 1;
    let has_columns = b.len() > 1;
    let stack = &result[..result.len() - usize::from(has_rows) - usize::from(has_columns)];
    let mut both = [a, b].map(|x| InputAccess::stacked(x, x.len().min(2), stack));
    if has_rows {
        both[0][a.len() - 2] = AxisAccess::Follows(stack.len());
    }
    if has_columns {
        both[1][b.len() - 1] = AxisAccess::Follows(result.len() - 1);
    }
    both.into()
}
