//! The table of operations.
//!
//! An operation is plain data with one rule that checks its inputs and gives the dtype and shape of
//! its results. Every way of running it, at once or later, starts from that rule.

mod bins;
mod fourier;
mod func;
mod linalg;
mod moves;
mod order;
mod quantile;
mod random;
mod reduce;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::bins::BinOp;
pub use self::fourier::*;
pub use self::func::{Func, Signature};
pub use self::linalg::*;
pub use self::moves::*;
pub use self::order::*;
pub use self::quantile::*;
pub use self::random::*;
pub use self::reduce::{ReduceOp, Reduction, ScanOp};
use crate::{DType, Dense, Result, Shape};

/// The dtype and shape of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Input<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
}

impl<'a> From<&'a Dense> for Input<'a> {
    #[inline]
    fn from(dense: &'a Dense) -> Self {
        Self { dtype: dense.dtype(), shape: dense.shape() }
    }
}

/// The dtype and shape of a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Output {
    pub dtype: DType,
    pub shape: Shape,
}

impl Output {
    /// The results of an operation that has just this one.
    #[inline]
    pub fn one(dtype: DType, shape: Shape) -> Results<Self> {
        SmallVec::from_buf([Self { dtype, shape }])
    }
}

/// One item for each result of an operation. Most have a single result.
pub type Results<T> = SmallVec<[T; 1]>;

/// Anything that computes new arrays from arrays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// Conversion to a dtype.
    Cast(DType),
    /// A matrix product or decomposition.
    Linalg(LinalgOp),
    /// A Fourier transform.
    Fourier(FourierOp),
    /// A draw of random numbers.
    Random(RandomOp),
    /// Copying, joining and selecting.
    Move(MoveOp),
    /// An elementwise function.
    Map(Func),
    /// A reduction.
    Reduce(ReduceOp),
    /// A running sum or product.
    Scan(ScanOp),
    /// Histograms and interpolation.
    Bin(BinOp),
    /// Sorting, selection and search.
    Order(OrderOp),
}

impl Op {
    /// The name that users call it by, which errors start with.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cast(_) => "astype",
            Self::Linalg(op) => op.name(),
            Self::Fourier(op) => op.name(),
            Self::Random(op) => op.name(),
            Self::Move(op) => op.name(),
            Self::Map(func) => func.name(),
            Self::Reduce(op) => op.reduction.name(op.skip_nan),
            Self::Scan(op) => op.name(),
            Self::Bin(op) => op.name(),
            Self::Order(op) => op.name(),
        }
    }

    /// Checks the inputs and describes the results.
    #[inline]
    pub fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        match self {
            Self::Cast(dtype) => Ok(Output::one(*dtype, Shape::from_slice(inputs[0].shape))),
            Self::Linalg(op) => op.infer(inputs),
            Self::Fourier(op) => op.infer(inputs),
            Self::Random(op) => op.infer(inputs),
            Self::Move(op) => op.infer(inputs),
            Self::Map(func) => func.infer(inputs),
            Self::Reduce(op) => op.infer(inputs[0]),
            Self::Scan(op) => op.infer(inputs[0]),
            Self::Bin(op) => op.infer(inputs),
            Self::Order(op) => op.infer(inputs),
        }
    }
}
