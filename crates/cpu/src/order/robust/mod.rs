//! Robust statistics. Each lane is sorted once, side by side with its neighbours if it is short.

mod slopes;
mod theil_sen;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use nthdim_core::op::{NanPolicy, Output, Results, RobustOp, RobustStatistic};
use nthdim_core::{DType, Dense, Error, Layout, NAT, Result, error};
use nthdim_order::{
    Clipping, Codec, Estimator, Key, MAX_TILE_WIDTH, SortedLanes, Wanted, tile_len,
};

use super::lanes::{Lanes, for_each_batch};
use super::scratch::Scratch;
use super::sort::{self, side_by_side};
use super::{codec, encoding, with_key, with_true_as_one};
use crate::compose::{reshape, to_dtype};
use crate::{Demand, cast, copy};

pub fn run(op: &RobustOp, inputs: &[&Dense], outputs: &[Output]) -> Result<Results<Dense>> {
    if inputs[0].size() == 0 {
        return outputs.iter().map(of_nothing).collect();
    }
    let x = &*with_true_as_one(inputs[0])?;
    let estimator = match op.statistic {
        RobustStatistic::Clipped { clip, readmits } => Estimator::Clipped(Clipping {
            lower: clip.lower,
            upper: clip.upper,
            rounds: clip.rounds,
            readmits,
        }),
        RobustStatistic::MedianDeviation => {
            Estimator::MedianDeviation { is_single: x.dtype() == DType::F32 }
        }
        RobustStatistic::TrimmedMean(proportion) => Estimator::TrimmedMean(proportion),
        RobustStatistic::Mode => return with_key!(x.dtype(), K => modes::<K>(op, x, outputs)),
        RobustStatistic::TheilSen => return split(&theil_sen::slopes(op, x, inputs[1])?, outputs),
    };
    split(&with_key!(x.dtype(), K => estimates::<K>(op, x, estimator, outputs.len()))?, outputs)
}

/// The results of empty lanes: NaN or NaT, or a count of zero.
fn of_nothing(output: &Output) -> Result<Dense> {
    let one = match output.dtype {
        DType::I64 => Dense::zeros(DType::I64, &[])?,
        dtype if dtype.time_unit().is_some() => Dense::from_slice(&[NAT], &[])?,
        _ => Dense::from_slice(&[f64::NAN], &[])?,
    };
    cast(&one.with_layout(one.layout().broadcast_to(&output.shape)?)?, output.dtype)
}

/// Each row of `stacked` as one of the results.
fn split(stacked: &Dense, outputs: &[Output]) -> Result<Results<Dense>> {
    if let [only] = outputs {
        return Ok(Results::from_buf([reshape(
            &to_dtype(stacked.clone(), only.dtype)?,
            &only.shape,
        )?]));
    }
    (0..)
        .zip(outputs)
        .map(|(index, output)| cast(&row(stacked, index, output)?, output.dtype))
        .collect()
}

fn row(stacked: &Dense, index: usize, output: &Output) -> Result<Dense> {
    let strides = Layout::contiguous(&output.shape)?;
    stacked.with_layout(Layout::new(&output.shape, strides.strides(), index * output.size())?)
}

fn nan_refusal() -> Error {
    error!(Value, "the input contains NaN, and nan_policy is \"raise\"")
}

/// So many float64 results for each lane, in shape (results, lanes).
fn estimates<K: Key>(op: &RobustOp, x: &Dense, estimator: Estimator, each: usize) -> Result<Dense> {
    from_sorted::<K>(op, x, DType::F64, each, &|lanes, room, results| {
        let side_by_side = if lanes.stride == 1 { 1 } else { 8 };
        let room = room.get(lanes.keys.len() / lanes.stride * side_by_side)?;
        K::estimate(lanes, estimator, room, cast_slice_mut(results));
        Ok(())
    })
}

fn modes<K: Key>(op: &RobustOp, x: &Dense, outputs: &[Output]) -> Result<Results<Dense>> {
    let stacked = from_sorted::<K>(op, x, DType::I64, 2, &|lanes, _, results| {
        K::find_modes(lanes, results.as_chunks_mut().0);
        Ok(())
    })?;
    let mut values = Dense::empty(outputs[0].dtype, &outputs[0].shape)?;
    let bits = cast_slice::<_, i64>(stacked.cells::<u64>());
    values
        .cells_mut::<K>()?
        .iter_mut()
        .zip(bits)
        .for_each(|(value, &bits)| *value = K::truncate(bits));
    Ok([values, copy(&row(&stacked, 1, &outputs[1])?)?].into_iter().collect())
}

/// Writes the bits of the results of some sorted lanes, one lane after another.
type Summarise<'a, K> =
    &'a (dyn Fn(SortedLanes<'_, K>, &mut Scratch, &mut [i64]) -> Result<()> + Sync);

/// So many 64-bit results for each lane, in shape (results, lanes).
fn from_sorted<K: Key>(
    op: &RobustOp,
    x: &Dense,
    dtype: DType,
    each: usize,
    summarise: Summarise<'_, K>,
) -> Result<Dense> {
    let lanes = Lanes::<K>::unordered(x, op.axes)?;
    let sorter = Sorter {
        op,
        lanes: &lanes,
        dtype: x.dtype(),
        codec: codec(x.dtype(), false),
        each,
        summarise,
    };
    let mut stacked = Dense::empty(dtype, &[each, lanes.count])?;
    let output = (stacked.cells_mut::<i64>()?, each, lanes.count);
    for_each_batch(&lanes, lanes.batch(), output, |room, batch, results| {
        if side_by_side::<K>(batch.len(), lanes.len, false) {
            sorter.by_tiles(batch, room, results)
        } else {
            sorter.one_by_one(batch, room, results)
        }
    })?;
    Ok(stacked)
}

struct Sorter<'a, K> {
    op: &'a RobustOp,
    lanes: &'a Lanes<'a, K>,
    dtype: DType,
    codec: Codec<K>,
    each: usize,
    summarise: Summarise<'a, K>,
}

impl<K: Key> Sorter<'_, K> {
    /// How many elements count in a lane with so many missing ones. A result from none is NaN.
    fn count(&self, missing: usize) -> Result<usize> {
        match self.op.nan_policy {
            _ if missing == 0 => Ok(self.lanes.len),
            NanPolicy::Omit => Ok(self.lanes.len - missing),
            NanPolicy::Propagate if self.op.statistic == RobustStatistic::Mode => {
                Ok(self.lanes.len)
            }
            NanPolicy::Propagate => Ok(0),
            NanPolicy::Raise => Err(nan_refusal()),
        }
    }

    fn by_tiles(
        &self,
        batch: Range<usize>,
        [buffer, keys, room]: &mut [Scratch; 3],
        results: &mut [i64],
    ) -> Result<()> {
        let width = K::width();
        let mut upcoming = self.lanes.upcoming(batch.end..batch.end + batch.len());
        let grid = self.lanes.read_grid(batch, buffer)?;
        let tile = keys.get(tile_len::<K>(self.lanes.len))?;
        let mut missing = [K::default(); MAX_TILE_WIDTH];
        let mut counts = [0; MAX_TILE_WIDTH];
        for (first, results) in (0..).step_by(width).zip(results.chunks_mut(width * self.each)) {
            let counts = &mut counts[..results.len() / self.each];
            K::sort_tile(
                &self.codec,
                grid.select(first..first + counts.len()),
                self.lanes.len,
                tile,
                &mut missing,
                &mut upcoming,
            );
            for (count, &missing) in counts.iter_mut().zip(&missing) {
                *count = self.count(missing.into() as usize)?;
            }
            let keys = &tile[..self.lanes.len * width];
            (self.summarise)(
                SortedLanes { keys, stride: width, encoding: encoding(self.dtype), counts },
                room,
                results,
            )?;
        }
        Ok(())
    }

    fn one_by_one(
        &self,
        batch: Range<usize>,
        [buffer, sorted, room]: &mut [Scratch; 3],
        results: &mut [i64],
    ) -> Result<()> {
        let len = self.lanes.len;
        let (sorted, keys) = sorted.get(2 * len)?.split_at_mut(len);
        for (bits, results) in
            self.lanes.read(batch, 0..len, buffer)?.chunks(len).zip(results.chunks_mut(self.each))
        {
            sort::arrange(&self.codec, bits, len, Wanted::All, sorted, room)?;
            let counts = &[self.count(K::encode(&self.codec, sorted, keys))?];
            (self.summarise)(
                SortedLanes { keys, stride: 1, encoding: encoding(self.dtype), counts },
                room,
                results,
            )?;
        }
        Ok(())
    }
}

pub fn demand(op: &RobustOp, dtype: DType) -> Demand {
    let sorting = Demand {
        // Booleans are copied.
        first_scratch: usize::from(dtype == DType::Bool),
        result_scratch: 24,
        input_time: 6.0,
        is_costly: true,
        ..Demand::default()
    };
    match op.statistic {
        RobustStatistic::TheilSen => {
            Demand { lane_scratch: slopes::POINT_BYTES, input_time: 400.0, ..sorting }
        }
        // A lane is held as it is read, sorted, as keys, as float64, and in the scratch of the sort.
        RobustStatistic::Clipped { .. }
        | RobustStatistic::MedianDeviation
        | RobustStatistic::TrimmedMean(_)
        | RobustStatistic::Mode => Demand { lane_scratch: 4 * dtype.size() + 8, ..sorting },
    }
}
