//! Between coordinates and row-major indices.

use fearless_simd::{Level, dispatch};
use nthdim_core::shape::Tuple;
use nthdim_core::{Result, bail, parallel};

const TASK_ELEMENTS: usize = 16 << 10;

/// Sets `flat` from one slice of coordinates for each axis of `shape`.
pub fn ravel(coordinates: &[&[i64]], shape: &[usize], flat: &mut [i64]) -> Result<()> {
    parallel::for_each(flat.chunks_mut(TASK_ELEMENTS).enumerate(), |(task, flat)| {
        flat.fill(0);
        for (axis, (coordinates, &len)) in coordinates.iter().zip(shape).enumerate() {
            let pairs = flat.iter_mut().zip(&coordinates[task * TASK_ELEMENTS..]);
            let outside = dispatch!(Level::new(), _ => pairs.fold(false, |any, (flat, &index)| {
                *flat = flat.wrapping_mul(len as i64).wrapping_add(index);
                any | (index as usize >= len)
            }));
            if outside {
                bail!(Value, "a coordinate on axis {axis} is outside shape {}", Tuple(shape));
            }
        }
        Ok(())
    })
}

/// Sets `coordinates` to those on `axis` of the row-major indices `flat` into `shape`.
pub fn unravel(flat: &[i64], shape: &[usize], axis: usize, coordinates: &mut [i64]) -> Result<()> {
    let (size, stride) = (shape.iter().product(), shape[axis + 1..].iter().product::<usize>());
    let tasks = coordinates.chunks_mut(TASK_ELEMENTS).zip(flat.chunks(TASK_ELEMENTS));
    parallel::for_each(tasks, |(coordinates, flat)| {
        if let Some(index) = flat.iter().find(|&&index| index as usize >= size) {
            bail!(Value, "index {index} is outside shape {}", Tuple(shape));
        }
        let (pairs, len) = (coordinates.iter_mut().zip(flat), shape[axis]);
        if size >= 1 << 52 {
            pairs.for_each(|(cell, &index)| *cell = (index as usize / stride % len) as i64);
            return Ok(());
        }
        // Below 2^52 the floor of a rounded quotient is the exact one, and floats divide in vectors.
        let (stride, len) = (stride as f64, len as f64);
        dispatch!(Level::new(), _ => for (cell, &index) in pairs {
            let steps = (index as f64 / stride).floor();
            let coordinate = steps - (steps / len).floor() * len;
            *cell = ((coordinate + TWO_TO_52).to_bits() ^ TWO_TO_52.to_bits()) as i64;
        });
        Ok(())
    })
}

/// Added to a smaller whole number, it leaves that number in the low bits.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
