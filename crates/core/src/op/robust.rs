//! Statistics that outliers hardly change.

use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::access::{Accesses, InputAccess};
use super::order::{able_to_miss, named_choices};
use super::{Input, Output, Results};
use crate::shape::{AxisSet, Tuple};
use crate::{DType, Kind, Result, bail};

named_choices! {
    /// What a NaN in a lane does, as in `scipy.stats`.
    NanPolicy as "nan_policy" {
        /// It makes the result NaN. For a mode, it counts as a value.
        #[default]
        Propagate = "propagate",
        /// It is left out.
        Omit = "omit",
        /// It is an error.
        Raise = "raise",
    }
}

/// Rounds that each drop the elements which lie too many standard deviations from the median.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SigmaClip {
    /// How many are allowed below the median.
    pub lower: f64,
    /// How many are allowed above it.
    pub upper: f64,
    /// The most rounds. They end earlier if one drops nothing.
    pub rounds: usize,
}

impl From<f64> for SigmaClip {
    /// At most five rounds, with this limit on both sides.
    fn from(sigma: f64) -> Self {
        Self { lower: sigma, upper: sigma, rounds: 5 }
    }
}

/// What a [`RobustOp`] gives for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RobustStatistic {
    /// The mean, the median and the standard deviation of the finite elements that clipping leaves.
    Clipped {
        /// The rounds of clipping.
        clip: SigmaClip,
        /// Whether the limits of the last round apply to all elements, so that a dropped one may return.
        readmits: bool,
    },
    /// The median distance from the median.
    MedianDeviation,
    /// The mean without this proportion of the elements at each end.
    TrimmedMean(f64),
    /// The least of the commonest values, and its count.
    Mode,
    /// The median slope between any two elements. A second input of the same shape has their abscissas.
    TheilSen,
}

impl RobustStatistic {
    /// The name that users call it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clipped { .. } => "sigma_clipped_stats",
            Self::MedianDeviation => "median_abs_deviation",
            Self::TrimmedMean(_) => "trim_mean",
            Self::Mode => "mode",
            Self::TheilSen => "theil_sen",
        }
    }
}

/// A reduction of some axes to a robust statistic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RobustOp {
    pub statistic: RobustStatistic,
    pub axes: AxisSet,
    pub keepdims: bool,
    pub nan_policy: NanPolicy,
}

impl RobustOp {
    pub(super) fn access(&self, inputs: &[Input<'_>]) -> Accesses {
        let lanes = InputAccess::reduced(inputs[0].shape.len(), self.axes, self.keepdims, 0);
        smallvec![lanes; inputs.len()]
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        let x = inputs[0];
        let takes_times = self.statistic == RobustStatistic::Mode;
        for &Input { dtype, shape } in inputs {
            if dtype.kind() == Kind::Complex || (dtype.time_unit().is_some() && !takes_times) {
                bail!(Type, "{dtype} is not supported");
            } else if shape != x.shape {
                bail!(Value, "shapes {} and {} differ", Tuple(x.shape), Tuple(shape));
            }
        }
        let shape = self.axes.reduce(x.shape, self.keepdims);
        let number = Output::new(able_to_miss(x.dtype), shape.clone());
        Ok(match self.statistic {
            RobustStatistic::Clipped { clip, .. } if !(clip.lower >= 0.0 && clip.upper >= 0.0) => {
                bail!(Value, "sigma must not be negative or NaN")
            }
            RobustStatistic::Clipped { .. } => smallvec![number; 3],
            RobustStatistic::TrimmedMean(proportion) if !(0.0..=0.5).contains(&proportion) => {
                bail!(Value, "the proportion to cut must be from 0 to 0.5, not {proportion}")
            }
            RobustStatistic::MedianDeviation
            | RobustStatistic::TrimmedMean(_)
            | RobustStatistic::TheilSen => {
                smallvec![number]
            }
            RobustStatistic::Mode if self.axes.count(x.shape) == 0 && number.dtype != x.dtype => {
                bail!(Value, "there is nothing to choose from in shape {}", Tuple(x.shape))
            }
            RobustStatistic::Mode => {
                smallvec![Output::new(x.dtype, shape.clone()), Output::new(DType::I64, shape)]
            }
        })
    }
}
