//! Reductions of the elements that a mask picks, or that start from a given value.

use nthdim_core::op::Reduction;
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Kind, Result, bail};

use super::select;
use crate::arrange::named;
use crate::{Array, Axes};

/// NumPy's `where=` and `initial=`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Masked<'a> {
    /// Only the elements where this is true count. It broadcasts to the array's shape.
    pub mask: Option<&'a Array>,
    /// A value that counts as one more element of each lane.
    pub initial: Option<&'a Array>,
}

type Reduce<'a> = dyn Fn(&Array, Reduction, bool, Option<DType>) -> Result<Array> + 'a;

impl Array {
    /// As [`Array::reduce`], of some of the elements. `min` and `max` need an initial value for a
    /// mask, and only they, `sum` and `prod` take one.
    pub fn reduce_masked(
        &self,
        reduction: Reduction,
        skip_nan: bool,
        axes: &Axes,
        dtype: Option<DType>,
        masked: Masked<'_>,
    ) -> Result<Self> {
        named(reduction.name(skip_nan), || {
            let to_bools = |mask: &Self| {
                let mask = mask.to_dtype(DType::Bool)?;
                // Broadcasting it first would make a deferred result keep a copy of the full size.
                mask.broadcast_to(self.known_shape()?).map(|_| mask)
            };
            let mask = masked.mask.map(to_bools).transpose()?;
            let reduce_with = |neutral: &Self| match &mask {
                Some(mask) => select(mask, self, neutral.to_dtype(self.dtype()))?
                    .reduce(reduction, skip_nan, axes, dtype),
                None => self.reduce(reduction, skip_nan, axes, dtype),
            };
            match (reduction, masked.initial, &mask) {
                (_, None, None) => self.reduce(reduction, skip_nan, axes, dtype),
                (Reduction::Sum, Some(initial), _) => {
                    let sum = reduce_with(&0i64.into())?;
                    sum.add(initial.to_dtype(sum.dtype()))
                }
                (Reduction::Prod, Some(initial), _) => {
                    let product = reduce_with(&1i64.into())?;
                    product.multiply(initial.to_dtype(product.dtype()))
                }
                (Reduction::Min | Reduction::Max, Some(initial), _) => {
                    let initial = initial.to_dtype(self.dtype())?;
                    let folded = AxisSet::new(axes.listed.as_deref(), self.ndim())?;
                    let with_initial = |extreme: Self| match (reduction == Reduction::Min, skip_nan)
                    {
                        (true, false) => extreme.minimum(&initial),
                        (true, true) => extreme.fmin(&initial),
                        (false, false) => extreme.maximum(&initial),
                        (false, true) => extreme.fmax(&initial),
                    };
                    if self.lengths().contains(&Some(0)) {
                        return Self::full(
                            &initial,
                            &folded.reduce(self.known_shape()?, axes.keepdims),
                        );
                    } else if !self.has_known_shape() {
                        return self
                            .with_one_more(&initial, folded)?
                            .reduce(reduction, skip_nan, axes, dtype)
                            .and_then(with_initial);
                    }
                    with_initial(reduce_with(&initial)?)
                }
                (Reduction::Min | Reduction::Max, None, _) => {
                    bail!(
                        Value,
                        "a mask needs an initial value, for the lanes that it leaves empty"
                    )
                }
                (_, None, Some(mask)) => {
                    let reduce = |x: &Self, reduction, skip_nan, dtype| {
                        x.reduce(reduction, skip_nan, axes, dtype)
                    };
                    self.reduce_where(mask, reduction, skip_nan, dtype, &reduce)
                }
                _ => bail!(Type, "it takes no such mask or initial value"),
            }
        })
    }

    /// The array with `value` after the end of each unknown axis among `axes`, which may be empty.
    fn with_one_more(&self, value: &Self, axes: AxisSet) -> Result<Self> {
        let width = |(axis, len): (usize, &Option<usize>)| {
            [0, usize::from(len.is_none() && axes.contains(axis))]
        };
        self.pad_constant(&Vec::from_iter(self.lengths().iter().enumerate().map(width)), value)
    }

    /// A reduction of the elements that `mask` picks. `reduce` computes one of all the elements, given
    /// whether to skip NaN and any dtype. An extreme needs a dtype that has NaN or NaT.
    pub(crate) fn reduce_where(
        &self,
        mask: &Self,
        reduction: Reduction,
        skip_nan: bool,
        dtype: Option<DType>,
        reduce: &Reduce<'_>,
    ) -> Result<Self> {
        use Reduction::*;
        let reduce_with = |neutral: i64| {
            reduce(
                &select(mask, self, Self::from(neutral).to_dtype(self.dtype()))?,
                reduction,
                skip_nan,
                dtype,
            )
        };
        match reduction {
            Sum | Any | CountNonzero => return reduce_with(0),
            Prod | All => return reduce_with(1),
            ArgMin | ArgMax => bail!(Type, "it takes no mask"),
            Mean | Var(_) | Std(_) | Min | Max => {}
        }
        // The other elements are left out as NaN is.
        let is_whole = self.dtype().is_integer() || self.dtype().kind() == Kind::Bool;
        let x = if is_whole { self.astype(DType::F64)? } else { self.clone() };
        let nan = |dtype| Self::from(f64::NAN).astype(dtype);
        let inexact = dtype.filter(|dtype| !dtype.is_integer());
        let mut result = reduce(&select(mask, &x, nan(x.dtype()))?, reduction, true, inexact)?;
        if !skip_nan && !is_whole {
            let has_nan = reduce(&(x.not_equal(&x)? & mask)?, Any, false, None)?;
            result = select(has_nan, nan(result.dtype()), &result)?;
        }
        result.to_dtype(dtype.filter(|dtype| dtype.is_integer()).unwrap_or(result.dtype()))
    }
}
