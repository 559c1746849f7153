//! Joining arrays along an axis.

use std::borrow::Cow;

use nthdim_core::op::Output;
use nthdim_core::{Dense, Layout, Result, parallel};
use nthdim_kernels::copy::strided;
use smallvec::SmallVec;

use super::{TASK_BYTES, along, range};
use crate::cast;

/// A band is tall enough to give each input about a page, which repays the setting up of its copy.
const BYTES_PER_INPUT: usize = 4096;

pub(super) fn concat(inputs: &[&Dense], axis: usize, output: &Output) -> Result<Dense> {
    let dtype = output.dtype;
    let shape = &output.shape;
    let mut target = Dense::empty(dtype, shape)?;
    let mut converted: SmallVec<[Cow<'_, Dense>; 3]> = SmallVec::new();
    for &x in inputs.iter().filter(|x| x.size() > 0) {
        converted.push(if x.dtype() == dtype {
            Cow::Borrowed(x)
        } else {
            Cow::Owned(cast(x, dtype)?)
        });
    }
    if shape[..axis].iter().product::<usize>() == 1 {
        end_to_end(&converted, &mut target)?;
    } else {
        in_bands(&converted, axis, &mut target)?;
    }
    Ok(target)
}

/// Gives each input its own stretch of `target`. Threads share the inputs out if those are short.
fn end_to_end(inputs: &[Cow<'_, Dense>], target: &mut Dense) -> Result<()> {
    let dtype = target.dtype();
    let mut cells = target.cells_mut::<u8>()?;
    let short = inputs.iter().all(|x| x.size() * dtype.size() <= 4 * TASK_BYTES);
    let shared = short && cells.len() > TASK_BYTES;
    let mut tasks = inputs
        .iter()
        .map(|x| (x, cells.split_off_mut(..x.size() * dtype.size()).unwrap_or_default()));
    let write = |(x, cells): (&Cow<'_, Dense>, &mut [u8])| {
        if x.layout().is_contiguous() {
            return crate::copy_bytes(
                cells,
                &x.cells()[x.layout().offset() * dtype.size()..][..cells.len()],
            );
        }
        strided(dtype, (cells, &Layout::contiguous(x.shape())?), (x.cells(), x.layout()), false)
    };
    if shared { parallel::for_each(tasks, write) } else { tasks.try_for_each(write) }
}

/// Fills `target` in bands of its first axis, so that a band gets all its inputs while it is in cache.
fn in_bands(inputs: &[Cow<'_, Dense>], axis: usize, target: &mut Dense) -> Result<()> {
    let dtype = target.dtype();
    let whole = target.layout().clone();
    let shape = whole.shape();
    let cells = target.cells_mut::<u8>()?;
    let row_bytes = (cells.len() / shape[0].max(1)).max(1);
    let band = (TASK_BYTES.max(inputs.len() * BYTES_PER_INPUT) / row_bytes).max(1);
    let band = if shape[0] < 4 * parallel::threads() { shape[0].max(1) } else { band };
    parallel::for_each(cells.chunks_mut(band * row_bytes).enumerate(), |(task, cells)| {
        let height = cells.len() / row_bytes;
        let to = along(&whole, 0, range(0, height, 1))?;
        let mut start = 0;
        inputs.iter().try_for_each(|x| {
            let to = along(&to, axis, range(start, x.shape()[axis], 1))?;
            start += x.shape()[axis];
            let from = along(x.layout(), 0, range(task * band, height, 1))?;
            strided(dtype, (cells, &to), (x.cells(), &from), false)
        })
    })
}
