//! Quantiles of lanes whose elements have weights.
//!
//! A lane is argsorted, and its weights are added up in that order. A long lane is sifted first, so that
//! only the elements near the wanted quantiles are sorted. No order of sums depends on the threads.

mod cumulated;
mod sift;

use bytemuck::cast_slice_mut;
use nthdim_core::op::{OrderStatistic, QuantileMethod, SelectOp};
use nthdim_core::{DType, Dense, Result, bail};
use nthdim_order::{Codec, Wanted, WeightTotals};

use self::cumulated::Cumulated;
use super::sift::SIFTED_LANE;
use crate::cast;
use crate::compose::to_dtype;
use crate::order::codec;
use crate::order::lanes::for_each_batch_of;
use crate::order::scratch::Scratch;
use crate::order::sort::argsort;
use crate::order::wide::{WideLanes, WideScratch};

/// What is asked of each lane.
struct Quantiles<'a> {
    q: Vec<f64>,
    interpolates: bool,
    skip_missing: bool,
    values: WideLanes<'a>,
    weights: WideLanes<'a>,
    /// The order of the values. They are float64, unless they are integers that it would round.
    codec: Codec<i64>,
}

/// Fills `result` with the weighted quantiles at the fractions `q`. `weights` have the shape of `x`.
pub fn quantiles(
    op: SelectOp,
    x: &Dense,
    weights: &Dense,
    q: Option<&Dense>,
    result: &mut Dense,
) -> Result<()> {
    let OrderStatistic::Quantile { fractions, method, skip_missing } = op.statistic else {
        unreachable!("only quantiles are weighted")
    };
    let q = match q {
        Some(q) => {
            cast(q, DType::F64)?.cells().iter().map(|&q| fractions.of(q)).collect::<Result<_>>()?
        }
        None => vec![0.5],
    };
    let interpolates = method == QuantileMethod::Linear;
    let is_exact = !interpolates && x.dtype().is_integer() && x.dtype().size() == 8;
    let wide = if is_exact { x.dtype() } else { DType::F64 };
    let mut results = Dense::empty(wide, result.shape())?;
    if x.size() == 0 || results.size() == 0 {
        results.cells_mut()?.fill(f64::NAN);
    } else {
        let bits =
            if is_exact { x.reinterpret(DType::F64, x.layout().clone())? } else { x.clone() };
        let values = WideLanes::new(&bits, op.axes)?;
        let weights = WideLanes::new(weights, op.axes)?;
        Quantiles { q, interpolates, skip_missing, values, weights, codec: codec(wide, false) }
            .fill(&mut results)?;
    }
    *result = to_dtype(results, result.dtype())?;
    Ok(())
}

fn check_weights(totals: WeightTotals) -> Result<()> {
    if totals.has_invalid {
        bail!(Value, "weights must be finite and not negative");
    } else if totals.total == f64::INFINITY {
        bail!(Value, "the sum of the weights must be finite");
    }
    Ok(())
}

/// A factor that brings weights with this sum to where their squares neither vanish nor overflow.
fn scale_for(total: f64) -> f64 {
    (1.0 / total).min(f64::MAX)
}

type Room = ([WideScratch; 2], [Scratch; 2]);

impl Quantiles<'_> {
    fn fill(&self, results: &mut Dense) -> Result<()> {
        let WideLanes { count, len, batch, .. } = self.values;
        let may_sift = len >= SIFTED_LANE && self.codec.has_missing();
        let output = (results.cells_mut::<i64>()?, self.q.len(), count);
        for_each_batch_of(
            count,
            len,
            if may_sift { 1 } else { batch },
            output,
            |room: &mut Room, batch, rows| {
                let rows = cast_slice_mut(rows);
                if may_sift && self.by_sifting(batch.start, rows)? {
                    return Ok(());
                }
                let ([value_room, weight_room], [order, scratch]) = room;
                let values = self.values.floats(batch.clone(), 0..len, value_room)?;
                let weights = self.weights.floats(batch, 0..len, weight_room)?;
                let order = order.get(values.len())?;
                argsort::arrange(
                    &self.codec,
                    bytemuck::cast_slice(values),
                    len,
                    Wanted::All,
                    order,
                    scratch,
                )?;
                let through = scratch.get(len)?;
                let lanes = values.chunks(len).zip(weights.chunks(len)).zip(order.chunks(len));
                lanes.zip(rows.chunks_mut(self.q.len())).try_for_each(
                    |(((values, weights), order), results)| {
                        self.of_sorted(values, weights, order, through, results)
                    },
                )
            },
        )
    }

    /// Writes the results of one lane whose elements are in this `order`. `through` is room for its sums.
    fn of_sorted(
        &self,
        values: &[f64],
        weights: &[f64],
        order: &[i64],
        through: &mut [f64],
        results: &mut [f64],
    ) -> Result<()> {
        let is_present =
            |&position: &i64| !self.codec.is_missing(values[position as usize].to_bits() as i64);
        let present = if order.last().is_none_or(is_present) {
            order.len()
        } else {
            order.partition_point(is_present)
        };
        let through = &mut through[..present];
        let mut total = 0.0;
        for (through, &position) in through.iter_mut().zip(order) {
            total += weights[position as usize];
            *through = total;
        }
        // The bits of integers may look like NaN, but only interpolation needs the sums that this leaves.
        let totals = WeightTotals::of(values, weights, scale_for(total));
        check_weights(WeightTotals { total, ..totals })?;
        if present == 0 || (present < order.len() && !self.skip_missing) {
            results.fill(f64::NAN);
            return Ok(());
        } else if total == 0.0 {
            return self.of_weightless(results);
        }
        let effective_size = (total * scale_for(total)).powi(2) / totals.squares;
        let lane = Cumulated {
            before: 0.0,
            through,
            total,
            effective_size,
            value: |rank: usize| values[order[rank] as usize],
        };
        for (result, &q) in results.iter_mut().zip(&self.q) {
            *result = if self.interpolates { lane.interpolated(q) } else { lane.reaching(q) };
        }
        Ok(())
    }

    /// As in xarray, an interpolated result is NaN. As in NumPy, the other method refuses.
    fn of_weightless(&self, results: &mut [f64]) -> Result<()> {
        if !self.interpolates {
            bail!(Value, "the weights of a lane are all zero");
        }
        results.fill(f64::NAN);
        Ok(())
    }
}
