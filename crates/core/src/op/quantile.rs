//! Where a quantile lies among sorted values.

use super::order::named_choices;

named_choices! {
    /// NumPy's thirteen definitions of a quantile. The first nine are those of Hyndman and Fan (1996).
    #[allow(missing_docs)]
    QuantileMethod as "method" {
        InvertedCdf = "inverted_cdf",
        AveragedInvertedCdf = "averaged_inverted_cdf",
        ClosestObservation = "closest_observation",
        InterpolatedInvertedCdf = "interpolated_inverted_cdf",
        Hazen = "hazen",
        Weibull = "weibull",
        #[default]
        Linear = "linear",
        MedianUnbiased = "median_unbiased",
        NormalUnbiased = "normal_unbiased",
        Lower = "lower",
        Higher = "higher",
        Midpoint = "midpoint",
        Nearest = "nearest",
    }
}

impl QuantileMethod {
    /// Whether its results can lie between two values.
    pub fn interpolates(self) -> bool {
        use QuantileMethod::*;
        !matches!(self, InvertedCdf | ClosestObservation | Lower | Higher | Nearest)
    }

    /// The rank of quantile `q` among `count` values, at least one; a fraction lies between two ranks.
    #[inline]
    pub fn rank(self, q: f64, count: usize) -> f64 {
        let n = count as f64;
        let (scaled, linear) = (n * q, (n - 1.0) * q);
        let plotted = |alpha: f64, beta: f64| scaled + (alpha + q * (1.0 - alpha - beta)) - 1.0;
        let rank = match self {
            Self::Linear => linear,
            Self::InvertedCdf => scaled.ceil() - 1.0,
            Self::AveragedInvertedCdf => (scaled.ceil() + scaled.floor() - 1.0) / 2.0,
            Self::ClosestObservation => scaled.round_ties_even() - 1.0,
            Self::InterpolatedInvertedCdf => plotted(0.0, 1.0),
            Self::Hazen => plotted(0.5, 0.5),
            Self::Weibull => plotted(0.0, 0.0),
            Self::MedianUnbiased => plotted(1.0 / 3.0, 1.0 / 3.0),
            Self::NormalUnbiased => plotted(3.0 / 8.0, 3.0 / 8.0),
            Self::Lower => linear.floor(),
            Self::Higher => linear.ceil(),
            Self::Midpoint => (linear.floor() + linear.ceil()) / 2.0,
            Self::Nearest => linear.round_ties_even(),
        };
        rank.min(n - 1.0).max(0.0)
    }
}
