//! Adds up elements, or their weights, by bin.

use std::ops::AddAssign;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nthdim_core::{DType, Dense, Result, parallel};
use smallvec::SmallVec;

use super::reader::readers;
use super::{BLOCK, Interpreter, Program};

/// The most parts that are tallied apart. Their number depends on the sizes alone, and so do the sums.
const PARTS: usize = 32;
/// A table of this many bins is larger than the cache of a core.
const MANY_BINS: usize = 1 << 18;

/// The count, or with `weights` their sum, for each of `len` bins.
///
/// `find` gives the bins of a block of `x` as `dtype`. Elements whose bin is `len` or more are dropped.
pub(crate) fn tally(
    (x, dtype): (&Dense, DType),
    weights: Option<&Dense>,
    len: usize,
    find: &(dyn Fn(&[u8], &mut [u64]) + Sync),
) -> Result<Dense> {
    let convert = |x: &Dense, dtype| {
        let mut program = Program::default();
        let input = program.input(x.dtype());
        let result = program.cast(input, dtype)?;
        program.finish(result);
        Ok::<_, nthdim_core::Error>(program)
    };
    let total_dtype = if weights.is_some() { DType::F64 } else { DType::I64 };
    let size = x.size();
    if size == 0 || len == 0 {
        return Dense::zeros(total_dtype, &[len]);
    }
    let values = convert(x, dtype)?;
    let weighing = convert(weights.unwrap_or(x), DType::F64)?;
    let inputs = readers(&[x, weights.unwrap_or(x)], &[], x.shape(), None)?;
    let parts = (size / len.saturating_mul(8).max(32 * BLOCK)).clamp(1, PARTS);
    let part_len = size.div_ceil(parts).next_multiple_of(BLOCK);
    // With too many bins for a table on each thread, all read every element and keep their own bins.
    let bands =
        if parts == 1 && size.min(len) >= MANY_BINS { parallel::threads().min(4) } else { 1 };
    let tables = (0..size).step_by(part_len).map(|_| Dense::empty(total_dtype, &[len]));
    let mut totals = tables.collect::<Result<Vec<_>>>()?;
    let band = len.div_ceil(bands);
    let mut tasks = SmallVec::<[_; 1]>::new();
    for (totals, first) in totals.iter_mut().zip((0..size).step_by(part_len)) {
        let bands = totals.cells_mut::<u64>()?.chunks_mut(band).zip((0..len as u64).step_by(band));
        tasks.extend(bands.map(|(totals, lowest)| (first, totals, lowest)));
    }
    parallel::for_each(tasks, |(first, totals, lowest)| {
        totals.fill(0);
        let mut values = Interpreter::new(&values, &inputs[..1]);
        let mut weights = weights.map(|_| Interpreter::new(&weighing, &inputs[1..]));
        let mut bins = vec![0; BLOCK.min(size)];
        let mut own_places = vec![0; if bands > 1 { BLOCK } else { 0 }];
        for start in (first..size.min(first + part_len)).step_by(BLOCK) {
            if start % (1024 * BLOCK) == 1023 * BLOCK {
                parallel::check_interrupt()?;
            }
            let bins = &mut bins[..BLOCK.min(size - start)];
            find(values.block(start, bins.len())?, bins);
            let weights =
                weights.as_mut().map(|weights| weights.block(start, bins.len())).transpose()?;
            let mut kept = bins.len();
            let mut places = None;
            if bands > 1 {
                kept = keep_own(bins, lowest, totals.len(), &mut own_places);
                places = Some(&own_places[..]);
            }
            if let Some(weights) = weights.map(cast_slice::<_, f64>) {
                let weight = |i: usize| weights[places.map_or(i, |places| places[i].into())];
                add(cast_slice_mut(totals), &bins[..kept], weight);
            } else {
                add(totals, &bins[..kept], |_| 1);
            }
        }
        Ok(())
    })?;
    let mut sum = totals.remove(0);
    for part in &totals {
        super::update(nthdim_core::op::Func::Add, &mut sum, part)?;
    }
    Ok(sum)
}

/// Moves those of the `len` bins from `lowest` to the front, counted from there, and notes their `places`.
fn keep_own(bins: &mut [u64], lowest: u64, len: usize, places: &mut [u16]) -> usize {
    let mut kept = 0;
    for place in 0..bins.len() {
        let bin = bins[place].wrapping_sub(lowest);
        bins[kept] = bin;
        places[kept] = place as u16;
        kept += usize::from(bin < len as u64);
    }
    kept
}

#[inline]
fn add<T: Pod + AddAssign>(totals: &mut [T], bins: &[u64], amount: impl Fn(usize) -> T) {
    let mut dropped = T::zeroed();
    let is_uncached = totals.len() >= MANY_BINS / 4;
    for (index, &bin) in bins.iter().enumerate() {
        if is_uncached && let Some(&later) = bins.get(index + 48) {
            nthdim_order::prefetch(totals.as_ptr().wrapping_add(later as usize));
        }
        *totals.get_mut(bin as usize).unwrap_or(&mut dropped) += amount(index);
    }
}
