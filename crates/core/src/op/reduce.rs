//! Reductions, and their running forms.

use serde::{Deserialize, Serialize};

use super::{Input, Output, Results};
use crate::shape::{AxisSet, Tuple};
use crate::{DType, Kind, Result, Shape, bail};

/// A way to fold many elements into one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Prod,
    Mean,
    /// The squared deviations from the mean, divided by their count less this correction.
    Var(f64),
    /// The square root of that.
    Std(f64),
    Min,
    Max,
    /// The first place of the least value, counted in row-major order over the reduced axes.
    ArgMin,
    ArgMax,
    Any,
    All,
    CountNonzero,
}

impl Reduction {
    /// The name that users call it by.
    pub fn name(self, skip_nan: bool) -> &'static str {
        let name = match self {
            Self::Sum => "nansum",
            Self::Prod => "nanprod",
            Self::Mean => "nanmean",
            Self::Var(_) => "nanvar",
            Self::Std(_) => "nanstd",
            Self::Min => "nanmin",
            Self::Max => "nanmax",
            Self::ArgMin => "nanargmin",
            Self::ArgMax => "nanargmax",
            Self::Any => return "any",
            Self::All => return "all",
            Self::CountNonzero => return "count_nonzero",
        };
        if skip_nan { name } else { &name["nan".len()..] }
    }

    /// The dtype of the result for elements of `input`, unless `asked` overrides it.
    #[inline]
    pub fn dtype(self, input: DType, asked: Option<DType>) -> Result<DType> {
        use Kind::*;
        let dtype = asked.unwrap_or(input);
        Ok(match (self, dtype.kind()) {
            (Self::ArgMin | Self::ArgMax | Self::CountNonzero, _) => DType::I64,
            (Self::Any | Self::All, _) => DType::Bool,
            (Self::Sum, Datetime)
            | (Self::Prod | Self::Var(_) | Self::Std(_), Datetime | Timedelta) => {
                bail!(Type, "not defined for {dtype}")
            }
            (Self::Var(_) | Self::Std(_), Complex) => dtype.to_real(),
            _ if asked.is_some() => dtype,
            (Self::Sum | Self::Prod, Bool | Signed) => DType::I64,
            (Self::Sum | Self::Prod, Unsigned) => DType::U64,
            (Self::Mean | Self::Var(_) | Self::Std(_), Bool | Signed | Unsigned) => DType::F64,
            _ => dtype,
        })
    }
}

/// A reduction over some axes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ReduceOp {
    pub reduction: Reduction,
    /// Whether NaN and NaT are left out instead of propagated.
    pub skip_nan: bool,
    pub axes: AxisSet,
    pub keepdims: bool,
    /// The dtype that the elements are converted to first, and that of the result.
    pub dtype: Option<DType>,
}

impl ReduceOp {
    #[inline]
    pub(super) fn infer(&self, x: Input<'_>) -> Result<Results<Output>> {
        use Reduction::*;
        if matches!(self.reduction, Min | Max | ArgMin | ArgMax) && self.axes.count(x.shape) == 0 {
            bail!(Value, "shape {} has no elements along the reduced axes", Tuple(x.shape));
        }
        let dtype = self.reduction.dtype(x.dtype, self.dtype)?;
        Ok(Output::one(dtype, self.axes.reduce(x.shape, self.keepdims)))
    }
}

/// A running sum or product along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ScanOp {
    pub product: bool,
    /// Whether NaN and NaT are left out instead of propagated.
    pub skip_nan: bool,
    pub axis: usize,
    /// The dtype that the elements are converted to first, and that of the result.
    pub dtype: Option<DType>,
}

impl ScanOp {
    /// The name that users call it by.
    pub fn name(&self) -> &'static str {
        match (self.product, self.skip_nan) {
            (false, false) => "cumulative_sum",
            (false, true) => "nancumsum",
            (true, false) => "cumulative_prod",
            (true, true) => "nancumprod",
        }
    }

    pub(super) fn infer(&self, x: Input<'_>) -> Result<Results<Output>> {
        let reduction = if self.product { Reduction::Prod } else { Reduction::Sum };
        Ok(Output::one(reduction.dtype(x.dtype, self.dtype)?, Shape::from_slice(x.shape)))
    }
}
