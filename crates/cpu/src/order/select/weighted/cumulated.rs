//! The two definitions of a weighted quantile.

/// The shares of the whole weight that an interpolated quantile is the mean over. The window is as wide
/// as one effective element (Akinshin, 2023), which for equal weights gives the linear quantile.
pub fn window(q: f64, effective_size: f64) -> [f64; 2] {
    let low = (effective_size - 1.0).max(0.0) * q / effective_size;
    [low, low + 1.0 / effective_size]
}

/// Neighbouring elements of a sorted lane, with the running sum of their weights.
pub struct Cumulated<'a, F> {
    /// The weight of the elements before them.
    pub before: f64,
    /// For each, its weight together with that of all before it.
    pub through: &'a [f64],
    /// The weight of the whole lane.
    pub total: f64,
    /// Kish's effective sample size: the number of equal weights that would give as precise a mean.
    pub effective_size: f64,
    /// The value of each.
    pub value: F,
}

impl<F: Fn(usize) -> f64> Cumulated<'_, F> {
    /// The first of them with any weight whose share is not `is_short`, or else the last with any weight.
    pub fn first(&self, is_short: impl Fn(f64) -> bool) -> usize {
        let last = self.through[self.through.len() - 1];
        let is_passed = |&through: &f64| {
            through < last && (through == self.before || is_short(through / self.total))
        };
        self.through.partition_point(is_passed)
    }

    /// The first element that reaches the share `q`, as NumPy's `inverted_cdf` has it.
    pub fn reaching(&self, q: f64) -> f64 {
        (self.value)(self.first(|share| share < q))
    }

    /// The mean of the elements within the [`window`] of `q`.
    pub fn interpolated(&self, q: f64) -> f64 {
        let size = self.effective_size;
        let [low, high] = window(q, size);
        let first = self.first(|share| share <= low);
        let mut previous = (self.value)(first);
        // Adding differences keeps a run of equal values exact.
        let mut mean = previous;
        for (rank, pair) in (first + 1..).zip(self.through[first..].windows(2)) {
            let beyond = (high - pair[0] / self.total) * size;
            if beyond <= size * f64::EPSILON {
                break;
            }
            let value = (self.value)(rank);
            if pair[1] > pair[0] && value != previous {
                mean = if mean.is_finite() {
                    mean + (value - previous) * beyond
                } else {
                    mean + value
                };
                previous = value;
            }
        }
        mean
    }
}
