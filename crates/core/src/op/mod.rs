//! The table of operations.
//!
//! An operation is plain data, whose axes have been checked against its inputs. The file of its family
//! states two rules for it. [`Op::infer`] checks the inputs and gives the dtype and shape of the
//! results, and [`Op::access`] says which part of the inputs a part of the result depends on. Every way
//! of running it, at once or later, whole or in tiles, starts from those rules.

pub mod access;
mod bins;
mod filter;
mod fourier;
mod func;
mod group;
mod linalg;
mod moves;
mod order;
mod quantile;
mod random;
mod reduce;
mod robust;
mod user;
mod window;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use self::access::{Accesses, InputAccess};
pub use self::bins::BinOp;
pub use self::filter::*;
pub use self::fourier::*;
pub use self::func::{Func, Signature};
pub use self::group::*;
pub use self::linalg::*;
pub use self::moves::*;
pub use self::order::*;
pub use self::quantile::*;
pub use self::random::*;
pub use self::reduce::{ReduceOp, Reduction, ScanOp};
pub use self::robust::*;
pub use self::user::*;
pub use self::window::*;
use crate::shape::{AxisSet, Lengths};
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
pub struct Output {
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each axis, with 0 for the unknown ones.
    pub shape: Shape,
    /// The axes whose length depends on the data, as that of `x[mask]` does.
    pub unknown: AxisSet,
}

impl<'a> From<&'a Output> for Input<'a> {
    #[inline]
    fn from(output: &'a Output) -> Self {
        Self { dtype: output.dtype, shape: &output.shape }
    }
}

impl Input<'_> {
    /// The number of elements, or `usize::MAX` if there are more.
    pub fn size(&self) -> usize {
        self.shape.iter().fold(1, |size, &len| size.saturating_mul(len))
    }

    /// The number of bytes, or `usize::MAX` if there are more.
    pub fn bytes(&self) -> usize {
        self.size().saturating_mul(self.dtype.size())
    }
}

impl Output {
    /// A result whose lengths are all known.
    #[inline]
    pub fn new(dtype: DType, shape: Shape) -> Self {
        Self { dtype, shape, unknown: AxisSet::EMPTY }
    }

    /// The results of an operation that has just this one.
    #[inline]
    pub fn one(dtype: DType, shape: Shape) -> Results<Self> {
        SmallVec::from_buf([Self::new(dtype, shape)])
    }

    /// A result with these lengths, of which `None` depends on the data.
    pub fn with_lengths(dtype: DType, lengths: &[Option<usize>]) -> Self {
        let shape = lengths.iter().map(|len| len.unwrap_or(0)).collect();
        let unknown = (0..lengths.len()).filter(|&axis| lengths[axis].is_none()).collect();
        Self { dtype, shape, unknown }
    }

    /// A vector whose length depends on the data.
    pub fn list(dtype: DType) -> Self {
        Self::with_lengths(dtype, &[None])
    }

    /// The same, except that the length of `axis` depends on the data.
    #[must_use]
    pub fn with_unknown(self, axis: usize) -> Self {
        let mut lengths = self.lengths();
        lengths[axis] = None;
        Self::with_lengths(self.dtype, &lengths)
    }

    /// Whether none of its lengths depends on the data.
    #[inline]
    pub fn is_known(&self) -> bool {
        self.unknown == AxisSet::EMPTY
    }

    /// The length of each axis, or `None` where it depends on the data.
    pub fn lengths(&self) -> Lengths {
        let len = |(axis, &len)| (!self.unknown.contains(axis)).then_some(len);
        self.shape.iter().enumerate().map(len).collect()
    }

    /// The number of elements, or `usize::MAX` if there are more or the data decide.
    pub fn size(&self) -> usize {
        if self.is_known() { Input::from(self).size() } else { usize::MAX }
    }

    /// The number of bytes, or `usize::MAX` if there are more or the data decide.
    pub fn bytes(&self) -> usize {
        self.size().saturating_mul(self.dtype.size())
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
    /// A statistic of moving windows.
    Window(WindowOp),
    /// A statistic of each group.
    Group(GroupOp),
    /// A user's own function.
    User(Arc<UserOp>),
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
            Self::Window(op) => op.name(),
            Self::Group(op) => op.statistic.op().name(),
            Self::User(op) => op.blockwise.name(),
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
            Self::Window(op) => op.infer(inputs[0]),
            Self::Group(op) => op.infer(inputs),
            Self::User(op) => op.infer(inputs),
        }
    }

    /// How each input is read, given the shape that [`Op::infer`] gave for the first result.
    ///
    /// Any other results have the axes that the inputs follow in the same places.
    pub fn access(&self, inputs: &[Input<'_>], result: &[usize]) -> Accesses {
        let rank = || inputs[0].shape.len();
        let along = |axis: usize| smallvec![InputAccess::except(rank(), |other| other == axis)];
        let accesses = match self {
            Self::Cast(_) | Self::Map(_) => access::elementwise(inputs, result),
            Self::Linalg(op) => op.access(inputs, result),
            Self::Fourier(op) => along(op.axis),
            // Each value depends on its place in the whole draw.
            Self::Random(_) => access::all_whole(inputs),
            Self::Move(op) => op.access(inputs, result),
            Self::Reduce(op) => smallvec![InputAccess::reduced(rank(), op.axes, op.keepdims, 0)],
            Self::Scan(op) => along(op.axis),
            Self::Bin(op) => op.access(inputs, result),
            Self::Order(op) => op.access(inputs, result),
            Self::Window(op) => op.access(inputs[0]),
            Self::Group(op) => op.access(inputs, result),
            Self::User(op) => op.blockwise.access(inputs, result),
        };
        assert_eq!(
            accesses.len(),
            inputs.len(),
            "{} must say how it reads each input",
            self.name()
        );
        accesses
    }
}
