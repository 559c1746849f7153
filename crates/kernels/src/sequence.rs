//! Evenly spaced values.

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use nthdim_core::{DType, Dense, Result, parallel};

const TASK_ELEMENTS: usize = 64 << 10;

/// `start + i * step` for each `i` below `len`, wrapping, in int64 or any narrower integer dtype.
pub fn integers(dtype: DType, len: usize, start: i64, step: i64) -> Result<Dense> {
    let value = move |i: usize| start.wrapping_add(step.wrapping_mul(i as i64));
    match dtype.size() {
        1 => generate(dtype, len, |i| value(i) as i8),
        2 => generate(dtype, len, |i| value(i) as i16),
        4 => generate(dtype, len, |i| value(i) as i32),
        _ => generate(dtype, len, value),
    }
}

/// `start + i * step` for each `i` below `len`, as float32 if `dtype` is that and else as float64.
pub fn floats(dtype: DType, len: usize, start: f64, step: f64) -> Result<Dense> {
    let value = move |i: usize| i as i64 as f64 * step + start;
    match dtype {
        DType::F32 => generate(dtype, len, |i| value(i) as f32),
        _ => generate(DType::F64, len, value),
    }
}

fn generate<T: Pod + Send>(
    dtype: DType,
    len: usize,
    value: impl Fn(usize) -> T + Sync + Copy,
) -> Result<Dense> {
    let mut dense = Dense::empty(dtype, &[len])?;
    parallel::for_each(
        dense.cells_mut::<T>()?.chunks_mut(TASK_ELEMENTS).enumerate(),
        |(task, cells)| {
            let (first, value) = (task * TASK_ELEMENTS, value);
            dispatch!(Level::new(), _ => for (i, cell) in cells.iter_mut().enumerate() {
                *cell = value(first + i);
            });
            Ok(())
        },
    )?;
    Ok(dense)
}

/// Each position below `counts.len()`, as often as its count says. They are not negative, and add
/// up to `total`.
pub fn repeated_positions(counts: &[i64], total: usize) -> Result<Dense> {
    let mut dense = Dense::empty(DType::I64, &[total])?;
    let (cells, mut next) = (dense.cells_mut::<i64>()?, 0);
    for (position, &count) in (0..).zip(counts) {
        // Writing eight cells avoids a mispredicted loop. The next position overwrites the extra ones.
        match cells[next..].first_chunk_mut::<8>() {
            Some(cells) if count <= 8 => *cells = [position; 8],
            _ => cells[next..][..count as usize].fill(position),
        }
        next += count as usize;
    }
    Ok(dense)
}
