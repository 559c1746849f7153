//! Sums, counts, moments and extremes of the groups of long lanes, in passes that add each element to a table.

use std::ops::Add;

use bytemuck::{Pod, cast_slice};
use nthdim_core::op::{ReduceOp, Reduction};
use nthdim_core::{DType, Dense, Kind, Result, parallel};

use nthdim_order::{Codec, Key, prefetch};

use super::Labels;
use crate::order::codec;
use crate::order::wide::{WideLanes, WideScratch};

/// The values and the labels of a block stay in the first cache.
const BLOCK: usize = 512;
/// The most parts of a lane that have a table each. Their number depends on the sizes alone, and so do
/// the sums.
const MOST_PARTS: usize = 16;
/// A part has at least this many elements, and this many for each group.
const LEAST_PART: usize = 1 << 17;
const LEAST_PER_GROUP: usize = 12;

/// How many labels ahead the next ones are fetched.
const AHEAD: usize = 256;

/// One lane and its labels.
struct Lane<'a> {
    values: &'a WideLanes<'a>,
    lane: usize,
    labels: &'a Labels<'a>,
    /// Whether the values are read as float64, and not as int64. Booleans are, since that makes them 0 or 1.
    as_floats: bool,
}

/// Whether this file has a kernel for `op` on elements of `dtype`.
pub fn supports(op: ReduceOp, dtype: DType) -> bool {
    use Reduction::*;
    let is_real = matches!(dtype.kind(), Kind::Float | Kind::Signed | Kind::Bool)
        || (dtype.is_integer() && dtype != DType::U64);
    let is_total = matches!(op.reduction, Sum | Mean | Var(_) | Std(_) | Min | Max | CountNonzero);
    is_real
        && is_total
        && op.dtype.is_none_or(|asked| asked == DType::F64 && dtype.kind() == Kind::Float)
}

/// The int64 or float64 results of each group of one lane. `None` if the extreme of a group may be that
/// of no elements.
pub fn totals(
    op: ReduceOp,
    dtype: DType,
    values: &WideLanes<'_>,
    lane: usize,
    labels: &Labels<'_>,
) -> Result<Option<Dense>> {
    let is_moment = matches!(op.reduction, Reduction::Mean | Reduction::Var(_) | Reduction::Std(_));
    let as_floats = !dtype.is_integer() || is_moment;
    let lane = Lane { values, lane, labels, as_floats };
    let shape = [labels.groups];
    let float = |bits: i64| f64::from_bits(bits as u64);
    // A mask of all bits or none, which needs no branch.
    let unless_nan = move |bits: i64, kept: f64| {
        float(kept.to_bits() as i64 & -i64::from(!float(bits).is_nan()))
    };
    // Most blocks have no NaN, and a quick scan spares them the test of each element.
    let codec = codec::<i64>(DType::F64, false);
    let skips = |bits: &[i64]| {
        op.skip_nan && i64::count_below(&codec, bits, codec.last_present() + 1) < bits.len()
    };
    Ok(Some(match op.reduction {
        Reduction::Min | Reduction::Max => return lane.extremes(op),
        Reduction::CountNonzero => {
            // Only a float has a zero with its sign set.
            let magnitude = if as_floats { i64::MAX } else { -1 };
            let add = |block: Block<'_, i64>, bits: &[i64]| {
                block.add(bits, move |count, bits| count + i64::from(bits & magnitude != 0))
            };
            Dense::from_slice(&lane.fold(&vec![0; labels.groups], i64::add, add)?, &shape)?
        }
        _ if is_moment => {
            let add =
                |[sum, count]: [f64; 2], [more, counted]: [f64; 2]| [sum + more, count + counted];
            let totals =
                lane.fold(&vec![[0.0; 2]; labels.groups], add, |block, bits| match skips(bits) {
                    true => block.add(bits, |totals, bits| {
                        add(totals, [unless_nan(bits, float(bits)), unless_nan(bits, 1.0)])
                    }),
                    false => block.add(bits, |totals, bits| add(totals, [float(bits), 1.0])),
                })?;
            let mut moments: Vec<f64> = totals.iter().map(|[sum, count]| sum / count).collect();
            if let Reduction::Var(correction) | Reduction::Std(correction) = op.reduction {
                // A second pass adds up the squared distances from each mean, which stays beside its sum.
                let means: Vec<[f64; 2]> = moments.iter().map(|&mean| [mean, 0.0]).collect();
                let join = |[mean, squares]: [f64; 2], [_, more]: [f64; 2]| [mean, squares + more];
                let squares = lane.fold(&means, join, |block, bits| {
                    block.add(bits, |[mean, squares], bits| {
                        [mean, squares + unless_nan(bits, (float(bits) - mean).powi(2))]
                    })
                })?;
                for (moment, ([mean, squares], [_, count])) in
                    moments.iter_mut().zip(squares.iter().zip(&totals))
                {
                    let variance = if mean.is_nan() {
                        f64::NAN
                    } else {
                        squares / (count - correction).max(0.0)
                    };
                    *moment = if op.reduction == Reduction::Std(correction) {
                        variance.sqrt()
                    } else {
                        variance
                    };
                }
            }
            Dense::from_slice(&moments, &shape)?
        }
        _ if as_floats => {
            let sums =
                lane.fold(&vec![0.0; labels.groups], f64::add, |block, bits| match skips(bits) {
                    true => block.add(bits, |sum, bits| sum + unless_nan(bits, float(bits))),
                    false => block.add(bits, |sum, bits| sum + float(bits)),
                })?;
            Dense::from_slice(&sums, &shape)?
        }
        _ => Dense::from_slice(
            &lane.fold(&vec![0; labels.groups], i64::wrapping_add, |block, bits| {
                block.add(bits, i64::wrapping_add)
            })?,
            &shape,
        )?,
    }))
}

/// The labels of a block, and the table that its elements go to.
struct Block<'a, T> {
    table: &'a mut [T],
    labels: &'a [i64],
    all: &'a Labels<'a>,
}

impl<T: Pod> Block<'_, T> {
    /// It is a function of its own, so that the table's place and length stay in registers.
    #[inline(never)]
    fn add(self, bits: &[i64], add: impl Fn(T, i64) -> T) -> Result<()> {
        let Self { table, labels, all } = self;
        let mut add_each = |labels: &[i64], bits: &[i64]| {
            for (&label, &bits) in labels.iter().zip(bits) {
                match table.get_mut(label as usize) {
                    Some(entry) => *entry = add(*entry, bits),
                    None => all.check_stray(label)?,
                }
            }
            Ok(())
        };
        let (lines, last_labels) = labels.as_chunks::<8>();
        let (bits, last_bits) = bits.as_chunks::<8>();
        for (labels, bits) in lines.iter().zip(bits) {
            prefetch(labels.as_ptr().wrapping_add(AHEAD));
            add_each(labels, bits)?;
        }
        add_each(last_labels, last_bits)
    }
}

impl Lane<'_> {
    /// A state for each group. `add` takes in the bits of a block, and `join` the states of a later part.
    fn fold<T: Pod + Send + Sync>(
        &self,
        empty: &[T],
        join: impl Fn(T, T) -> T,
        add: impl Fn(Block<'_, T>, &[i64]) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let len = self.values.len;
        let groups = self.labels.groups;
        let parts =
            (len / LEAST_PART.max(groups.saturating_mul(LEAST_PER_GROUP))).clamp(1, MOST_PARTS);
        // A power of two shares out evenly.
        let part = len.div_ceil(1 << parts.ilog2()).next_multiple_of(BLOCK);
        let tables = parallel::map((0..len).step_by(part), |first| {
            let mut table = empty.to_vec();
            let [mut value_room, mut label_room] = <[WideScratch; 2]>::default();
            for first in (first..len.min(first + part)).step_by(BLOCK) {
                if first % (1024 * BLOCK) == 0 {
                    parallel::check_interrupt()?;
                }
                let block = first..len.min(first + BLOCK);
                let labels = self.labels.read(block.clone(), &mut label_room)?;
                let lanes = self.lane..self.lane + 1;
                let bits = match self.as_floats {
                    true => cast_slice(self.values.floats(lanes, block, &mut value_room)?),
                    false => self.values.integers(lanes, block, &mut value_room)?,
                };
                add(Block { table: &mut table, labels, all: self.labels }, bits)?;
            }
            Ok(table)
        })?;
        let joined = |mut table: Vec<T>, later: Vec<T>| {
            table.iter_mut().zip(later).for_each(|(entry, later)| *entry = join(*entry, later));
            table
        };
        Ok(tables.into_iter().reduce(joined).expect("the lane is not empty"))
    }

    /// Both extremes are found as the greatest key, in one order or the other.
    fn extremes(&self, op: ReduceOp) -> Result<Option<Dense>> {
        let dtype = if self.as_floats { DType::F64 } else { DType::I64 };
        let codec: Codec<i64> = codec(dtype, op.reduction == Reduction::Min);
        // The keys of NaN are the highest. This carries them round to the lowest, where they never win.
        let shift = if op.skip_nan { i64::MAX - codec.last_present() } else { 0 };
        let mut keys =
            self.fold(&vec![i64::MIN; self.labels.groups], i64::max, |block, bits| {
                let keys = &mut [0; BLOCK][..bits.len()];
                i64::encode(&codec, bits, keys);
                block.add(keys, move |greatest, key| greatest.max(key.wrapping_add(shift)))
            })?;
        if keys.contains(&i64::MIN) {
            return Ok(None);
        }
        keys.iter_mut().for_each(|key| *key = codec.decode(key.wrapping_sub(shift)));
        let bits = Dense::from_slice(&keys, &[keys.len()])?;
        bits.reinterpret(dtype, bits.layout().clone()).map(Some)
    }
}
