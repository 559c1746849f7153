//! Taking elements by their positions or by a mask.

use std::borrow::Cow;

use nthdim_core::op::{self, Input, Results};
use nthdim_core::{DType, Dense, Layout, Result, Run, error};
use nthdim_kernels::lookup::Lookup;
use nthdim_kernels::mask::Mask;
use nthdim_kernels::sequence;
use smallvec::SmallVec;

use crate::{cast, contiguous, copy};

pub(super) fn gather(x: &Dense, lookup: &Lookup<'_>, shape: &[usize]) -> Result<Dense> {
    let mut target = Dense::empty(x.dtype(), shape)?;
    lookup.gather(x.dtype(), x.cells(), target.cells_mut()?)?;
    Ok(target)
}

pub(super) fn gathered(
    layout: &Layout,
    axis: usize,
    indices: &[&Dense],
) -> Result<nthdim_core::Shape> {
    let inputs: SmallVec<[Input<'_>; 3]> = indices.iter().map(|&index| index.into()).collect();
    op::gathered(layout.shape(), axis, &inputs)
}

pub(super) fn take(x: &Dense, axis: usize, indices: &[&Dense]) -> Result<Dense> {
    let shape = gathered(x.layout(), axis, indices)?;
    gather(x, &Lookup::new(x.layout(), axis, indices, &shape)?, &shape)
}

pub(super) fn packed(mask: &Dense) -> Result<Mask> {
    let mask = match mask.dtype() {
        DType::Bool | DType::I8 | DType::U8 => contiguous(mask)?,
        _ => Cow::Owned(cast(mask, DType::Bool)?),
    };
    Mask::new(mask.contiguous_cells().unwrap_or_default())
}

/// The number of elements of `x` that are not zero.
pub fn count_true(x: &Dense) -> Result<usize> {
    Ok(packed(x)?.count())
}

pub(super) fn nonzero(x: &Dense) -> Result<Results<Dense>> {
    let mask = packed(x)?;
    (0..x.shape().len()).map(|axis| mask.coordinates(x.shape(), axis)).collect()
}

fn as_run(layout: &Layout) -> Option<Run> {
    layout.step().map(|stride| Run { start: layout.offset(), len: layout.size(), stride })
}

pub(super) fn compress(x: &Dense, axis: usize, mask: &Dense) -> Result<Dense> {
    if mask.shape() != x.shape() {
        return take(x, axis, &nonzero(mask)?.iter().collect::<SmallVec<[_; 3]>>());
    }
    let x = if x.layout().step().is_some() { Cow::Borrowed(x) } else { contiguous(x)? };
    packed(mask)?.compress(&x, as_run(x.layout()).unwrap_or_default())
}

pub(super) fn repeat(x: &Dense, axis: usize, counts: &Dense) -> Result<Dense> {
    // A copy, which no other thread can change between the sum and the use.
    let counts = copy(counts)?;
    let mut total = 0usize;
    for &count in counts.cells::<i64>() {
        let count =
            usize::try_from(count).map_err(|_| error!(Value, "count {count} is negative"))?;
        total = total.saturating_add(count);
    }
    take(x, axis, &[&sequence::repeated_positions(counts.cells(), total)?])
}
