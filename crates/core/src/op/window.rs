//! Operations whose result at each position depends on a window of neighbouring elements.
//!
//! They are streamed by their halos alone, so the planner knows none of them by name.

use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::access::{Accesses, AxisAccess, InputAccess};
use super::order::able_to_miss;
use super::{FilterOp, Fractions, Input, Output, QuantileMethod, Results};
use crate::{Kind, Result, bail};

/// An operation on moving windows. Its result has the shape of its one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WindowOp {
    /// A quantile of the window at each element, along one axis.
    Rolling(RollingOp),
    /// The element of some rank in the window around each element.
    Filter(FilterOp),
}

/// A quantile of each window along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollingOp {
    /// The axis that the window moves along.
    pub axis: usize,
    /// The number of elements in a window.
    pub window: usize,
    /// How many of those come after the position of its result.
    pub after: usize,
    /// How many of them must be present for a result.
    pub min_count: usize,
    /// The quantile, or `None` for the median.
    pub q: Option<f64>,
    /// The definition of the quantile.
    pub method: QuantileMethod,
}

impl WindowOp {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Rolling(RollingOp { q: None, .. }) => "rolling_median",
            Self::Rolling(RollingOp { q: Some(_), .. }) => "rolling_quantile",
            Self::Filter(op) => op.rank.name(),
        }
    }

    pub(super) fn infer(&self, x: Input<'_>) -> Result<Results<Output>> {
        let dtype = match self {
            Self::Rolling(op) => op.check(x).map(|()| able_to_miss(x.dtype))?,
            Self::Filter(op) => op.check(x).map(|()| x.dtype)?,
        };
        Ok(Output::one(dtype, x.shape.into()))
    }

    pub(super) fn access(&self, x: Input<'_>) -> Accesses {
        let mut access = InputAccess::identity(x.shape.len());
        match self {
            &Self::Rolling(RollingOp { axis, window, after, .. }) => {
                access[axis] = AxisAccess::Halo { axis, before: window - 1 - after, after };
            }
            Self::Filter(op) => access = op.access(),
        }
        smallvec![access]
    }
}

impl RollingOp {
    fn check(&self, x: Input<'_>) -> Result<()> {
        let Self { axis, window, min_count, q, .. } = *self;
        let len = x.shape[axis];
        if x.dtype.kind() == Kind::Complex {
            bail!(Type, "{} is not supported", x.dtype);
        } else if !(1..=len).contains(&window) {
            bail!(Value, "window must be from 1 to the axis's length {len}, not {window}");
        } else if !(1..=window).contains(&min_count) {
            bail!(Value, "min_count must be from 1 to the window {window}, not {min_count}");
        }
        q.map_or(Ok(()), |q| Fractions::Quantile.of(q).map(drop))
    }
}
