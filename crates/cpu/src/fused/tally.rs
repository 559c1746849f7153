//! Adds up elements, or their weights, by bin.

use std::ops::AddAssign;

use bytemuck::{Pod, cast_slice};
use nthdim_core::{DType, Dense, Result, parallel};

use super::source::sources;
use super::{BLOCK, Machine, Program};

/// The most parts that are tallied apart. Their number depends on the sizes alone, and so do the sums.
const PARTS: usize = 32;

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
    let (total_dtype, size) = (if weights.is_some() { DType::F64 } else { DType::I64 }, x.size());
    if size == 0 || len == 0 {
        return Dense::zeros(total_dtype, &[len]);
    }
    let (values, weighing) = (convert(x, dtype)?, convert(weights.unwrap_or(x), DType::F64)?);
    let inputs = sources(&[x, weights.unwrap_or(x)], &[], x.shape(), None)?;
    let parts = (size / len.saturating_mul(8).max(32 * BLOCK)).clamp(1, PARTS);
    let part_len = size.div_ceil(parts).next_multiple_of(BLOCK);
    let mut totals = parallel::map((0..size).step_by(part_len), |first| {
        let mut totals = Dense::empty(total_dtype, &[len])?;
        totals.cells_mut::<u64>()?.fill(0);
        let mut values = Machine::new(&values, &inputs[..1]);
        let mut weights = weights.map(|_| Machine::new(&weighing, &inputs[1..]));
        let mut bins = vec![0; BLOCK.min(size)];
        for start in (first..size.min(first + part_len)).step_by(BLOCK) {
            if start % (1024 * BLOCK) == 1023 * BLOCK {
                parallel::check_interrupt()?;
            }
            let bins = &mut bins[..BLOCK.min(size - start)];
            find(values.block(start, bins.len())?, bins);
            if let Some(weights) = &mut weights {
                let weights = cast_slice::<_, f64>(weights.block(start, bins.len())?);
                add(totals.cells_mut()?, bins.iter().copied().zip(weights.iter().copied()));
            } else {
                add(totals.cells_mut()?, bins.iter().map(|&bin| (bin, 1i64)));
            }
        }
        Ok(totals)
    })?;
    let mut sum = totals.remove(0);
    for part in &totals {
        super::update(nthdim_core::op::Func::Add, &mut sum, part)?;
    }
    Ok(sum)
}

#[inline]
fn add<T: Pod + AddAssign>(totals: &mut [T], amounts: impl Iterator<Item = (u64, T)>) {
    let mut dropped = T::zeroed();
    for (bin, amount) in amounts {
        *totals.get_mut(bin as usize).unwrap_or(&mut dropped) += amount;
    }
}
