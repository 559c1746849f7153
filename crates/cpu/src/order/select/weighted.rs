//! Quantiles of lanes whose elements have weights.
//!
//! Each lane is argsorted, and its weights are added up in that order. The order of the sums is fixed,
//! so no rounding depends on the threads.

use nthdim_core::op::{Fractions, OrderStatistic, QuantileMethod, SelectOp};
use nthdim_core::{DType, Dense, Layout, Rearrange, Region, Result, Shape, bail, parallel};

use crate::compose::{argsort, part, rearrange, reshape, take_along, to_dtype};
use crate::order::lanes::TASK_ELEMENTS;
use crate::order::{dense_as, elements};
use crate::{cast, contiguous};

/// What is asked of each lane.
struct Quantiles {
    q: Vec<f64>,
    interpolates: bool,
    skip_missing: bool,
}

/// The elements of one lane that count, in ascending order.
#[derive(Default)]
struct Sorted {
    /// The position of each in the lane.
    positions: Vec<usize>,
    /// The share of the whole weight that each has, together with those before it.
    shares: Vec<f64>,
    /// Kish's effective sample size: the number of equal weights that would give as precise a mean.
    effective_size: f64,
}

impl Sorted {
    /// Takes in the lane whose elements are in this `order`. It is left empty if its results are missing.
    fn fill(
        &mut self,
        order: &[i64],
        values: &[f64],
        weights: &[f64],
        skip_missing: bool,
    ) -> Result<()> {
        self.positions.clear();
        self.shares.clear();
        let mut largest = 0.0f64;
        for &weight in weights {
            if !(0.0..f64::INFINITY).contains(&weight) {
                bail!(Value, "weights must be finite and not negative, but one is {weight}");
            }
            largest = largest.max(weight);
        }
        let present = order.partition_point(|&position| !values[position as usize].is_nan());
        if present < order.len() && !skip_missing {
            return Ok(());
        }
        let mut total = 0.0;
        let mut squares = 0.0;
        for position in order[..present].iter().map(|&position| position as usize) {
            let weight = weights[position];
            if weight > 0.0 {
                total += weight;
                // Scaled, so that very small or large weights can be squared.
                squares += (weight / largest).powi(2);
                self.positions.push(position);
                self.shares.push(total);
            }
        }
        self.shares.iter_mut().for_each(|share| *share /= total);
        self.effective_size = (total / largest).powi(2) / squares;
        Ok(())
    }

    /// The position of the first element that reaches the share `q`, as NumPy's `inverted_cdf` has it.
    fn reaching(&self, q: f64) -> Option<usize> {
        let rank = self.shares.partition_point(|&share| share < q);
        self.positions.get(rank).or(self.positions.last()).copied()
    }

    /// The mean of the elements within a window of the shares, which is as wide as one effective element
    /// (Akinshin, 2023). With equal weights it is the linear quantile.
    fn interpolated(&self, q: f64, values: &[f64]) -> f64 {
        let size = self.effective_size;
        let low = (size - 1.0).max(0.0) * q / size;
        let high = low + 1.0 / size;
        let first = self
            .shares
            .partition_point(|&share| share <= low)
            .min(self.shares.len().saturating_sub(1));
        let Some(&position) = self.positions.get(first) else { return f64::NAN };
        // Adding differences keeps a run of equal values exact.
        let mut mean = values[position];
        for rank in (first + 1..self.shares.len()).take_while(|&rank| self.shares[rank - 1] < high)
        {
            let [before, value] = [rank - 1, rank].map(|rank| values[self.positions[rank]]);
            let beyond = (high - self.shares[rank - 1]) * size;
            if value != before && beyond > size * f64::EPSILON {
                mean =
                    if mean.is_finite() { mean + (value - before) * beyond } else { mean + value };
            }
        }
        mean
    }
}

impl Quantiles {
    /// The results for each of the rows of `x`, in shape (rows, quantiles).
    fn of_rows(&self, x: &Dense, weights: &Dense, dtype: DType) -> Result<Dense> {
        let &[rows, len] = x.shape() else { unreachable!("the lanes are rows") };
        let order = argsort(x, 1, false)?;
        let values = dense_as(x, DType::F64)?;
        let weights = dense_as(weights, DType::F64)?;
        let mut means = Vec::new();
        let mut positions = Vec::new();
        let mut sorted = Sorted::default();
        for row in (0..rows).map(|row| row * len..(row + 1) * len) {
            let order = &elements::<i64>(&order)[row.clone()];
            let values = &elements::<f64>(&values)[row.clone()];
            sorted.fill(order, values, &elements(&weights)[row], self.skip_missing)?;
            for &q in &self.q {
                if self.interpolates {
                    means.push(sorted.interpolated(q, values));
                    continue;
                }
                // The last element is missing if any is.
                let missing =
                    order.last().map(|&last| last as usize).filter(|&last| values[last].is_nan());
                let is_weightless = sorted.positions.is_empty() && missing.is_none();
                match sorted.reaching(q).or(missing) {
                    Some(position) if !is_weightless => positions.push(position as i64),
                    _ => bail!(Value, "the weights of a lane are all zero"),
                }
            }
        }
        let shape = [rows, self.q.len()];
        match self.interpolates {
            true => to_dtype(Dense::from_slice(&means, &shape)?, dtype),
            false => take_along(x, &Dense::from_slice(&positions, &shape)?, 1),
        }
    }
}

/// Fills `result` with the weighted quantiles. `inputs` are the values, their weights, and any fractions.
pub fn quantiles(op: SelectOp, inputs: &[&Dense], result: &mut Dense) -> Result<()> {
    let OrderStatistic::Quantile { fractions, method, skip_missing } = op.statistic else {
        unreachable!("only quantiles are weighted")
    };
    let q = match inputs.get(2) {
        Some(q) => {
            cast(q, DType::F64)?.cells().iter().map(|&q| fractions.of(q)).collect::<Result<_>>()?
        }
        None => vec![Fractions::Quantile.of(0.5)?],
    };
    if result.size() == 0 {
        return Ok(());
    }
    let asked = Quantiles { q, interpolates: method == QuantileMethod::Linear, skip_missing };
    let mut order: Shape = (0..inputs[0].shape().len()).collect();
    order.sort_by_key(|&axis| op.axes.contains(axis));
    let [x, weights] =
        [0, 1].map(|input| rearrange(inputs[input], &Rearrange::Permute(order.clone())));
    let [x, weights] = [x?, weights?];

    let len = op.axes.count(inputs[0].shape());
    let kept = op.axes.reduce(inputs[0].shape(), false);
    let dtype = result.dtype();
    let grid = nthdim_core::Grid::of_rows(&kept, TASK_ELEMENTS / len.max(1));
    let summarise = |task: usize| {
        let tile = grid.tile(task);
        let lanes: Region =
            tile.iter().chain(&Region::whole(x.shape())[kept.len()..]).copied().collect();
        let rows =
            |array: &Dense| reshape(&*contiguous(&part(array, &lanes)?)?, &[tile.size(), len]);
        asked.of_rows(&rows(&x)?, &rows(&weights)?, dtype)
    };
    // The results of each task are a run of the lanes.
    let count: usize = kept.iter().product();
    let mut first = 0;
    for values in parallel::map(0..grid.count(), summarise)? {
        let place = Layout::new(values.shape(), &[1, count as isize], first)?;
        crate::copy_into_part(result, &place, &values)?;
        first += values.shape()[0];
    }
    Ok(())
}
