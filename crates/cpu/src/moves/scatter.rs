//! Assigning to elements by their positions or by a mask.

use nthdim_core::op;
use nthdim_core::shape::Tuple;
use nthdim_core::{Dense, Layout, Result, Runs, bail, error};
use nthdim_kernels::lookup::Lookup;
use smallvec::SmallVec;

use super::take::{gathered, nonzero, packed};
use crate::copy::buffers_overlap;
use crate::{copy, to_byte_order};

/// Which elements of a layout an assignment goes to.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Places<'a> {
    /// As [`op::MoveOp::Gather`] reads them.
    Indices { axis: usize, indices: &'a [&'a Dense] },
    /// As [`op::MoveOp::GatherAlong`] reads them.
    Along { axis: usize, indices: &'a Dense },
    /// As [`op::MoveOp::Compress`] reads them.
    Mask { axis: usize, mask: &'a Dense },
}

/// Assigns `values`, which have the same dtype and broadcast, to `places` in `part` of `target`.
///
/// `part` is a layout in the buffer of `target`. Indices are in native byte order. Inputs that
/// overlap the target act as if copied first, and nothing is written if an index is out of bounds.
pub fn scatter(
    target: &mut Dense,
    part: &Layout,
    places: Places<'_>,
    values: &Dense,
) -> Result<()> {
    if target.dtype() != values.dtype() {
        bail!(Type, "cannot copy {} to {}", values.dtype(), target.dtype());
    }
    let unaliased = |x: &Dense| if buffers_overlap(x, target) { copy(x) } else { Ok(x.clone()) };
    let values = unaliased(&*to_byte_order(values, target.byte_order())?)?;
    match places {
        Places::Indices { axis, indices } => {
            let indices =
                indices.iter().map(|x| unaliased(x)).collect::<Result<SmallVec<[_; 2]>>>()?;
            let indices: SmallVec<[&Dense; 2]> = indices.iter().collect();
            let shape = gathered(part, axis, &indices)?;
            write(target, &Lookup::new(part, axis, &indices, &shape)?, &values, &shape)
        }
        Places::Along { axis, indices } => {
            let shape = op::gathered_along(part.shape(), axis, indices.into())?;
            let indices = unaliased(indices)?;
            write(target, &Lookup::along(part, axis, &indices, &shape)?, &values, &shape)
        }
        Places::Mask { mask, .. } if mask.shape() == part.shape() && part.is_contiguous() => {
            let mask = packed(mask)?;
            let dtype = target.dtype();
            let from = fitted(values.layout(), &[mask.count()])?;
            let from = Runs::new(&from, 0..from.size()).next().unwrap_or_default();
            let cells = &mut target.cells_mut::<u8>()?[part.offset() * dtype.size()..];
            mask.expand(dtype, cells, values.cells(), from)
        }
        Places::Mask { axis, mask } => {
            op::check_mask(part.shape(), axis, mask.shape())?;
            let indices = nonzero(mask)?;
            let indices: SmallVec<[&Dense; 3]> = indices.iter().collect();
            scatter(target, part, Places::Indices { axis, indices: &indices }, &values)
        }
    }
}

fn write(target: &mut Dense, lookup: &Lookup<'_>, values: &Dense, shape: &[usize]) -> Result<()> {
    let mut values = values.with_layout(fitted(values.layout(), shape)?)?;
    if !lookup.can_scatter(values.layout()) {
        values = copy(&values)?;
    }
    lookup.scatter(values.dtype(), target.cells_mut()?, (values.cells(), values.layout()))
}

/// The layout of assigned values over `shape`: they broadcast, and may have extra leading axes of 1.
pub fn fitted(values: &Layout, shape: &[usize]) -> Result<Layout> {
    let extra = values.rank().saturating_sub(shape.len());
    let fitted = match extra {
        0 => values.broadcast_to(shape).ok(),
        _ if values.shape()[..extra].iter().any(|&len| len != 1) => None,
        _ => values.select_axes(extra..values.rank())?.broadcast_to(shape).ok(),
    };
    fitted.ok_or_else(|| {
        error!(Value, "cannot assign shape {} to shape {}", Tuple(values.shape()), Tuple(shape))
    })
}
