//! Changes of shape that move no element.

use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::index::Picks;
use crate::shape::{self, Tuple};
use crate::{Layout, Result, Shape, Strides, bail};

/// Another arrangement of an array's elements. Its arguments have been checked against the shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rearrange {
    /// Basic indexing.
    Pick(Picks),
    /// All the axes, in a new order.
    Permute(Shape),
    /// The same elements, in row-major order, under another shape.
    Reshape(Shape),
    /// The elements repeated to fill a shape.
    Broadcast(Shape),
    /// The main diagonal of the last two axes, in their place.
    Diagonal,
    /// Every run of `len` neighbours along `axis`, on a new last axis.
    #[allow(missing_docs)]
    Windows { axis: usize, len: usize },
}

impl Rearrange {
    /// A permutation from axes that may count from the end.
    #[inline]
    pub fn permute(axes: &[isize], rank: usize) -> Result<Self> {
        if axes.len() != rank {
            bail!(Value, "axes {} do not match an array of rank {rank}", Tuple(axes));
        }
        shape::AxisSet::new(Some(axes), rank)?;
        Ok(Self::Permute(axes.iter().filter_map(|&axis| shape::position(axis, rank)).collect()))
    }

    /// A change from shape `from` to shape `to`, in which one length may be -1 for "the rest".
    #[inline]
    pub fn reshape(from: &[usize], to: &[isize]) -> Result<Self> {
        let mut shape: Shape = to.iter().map(|len| len.unsigned_abs()).collect();
        let (size, given) = (from.iter().product::<usize>(), shape::checked_size(&shape));
        let mut open = (0..to.len()).filter(|&axis| to[axis] < 0);
        match (open.next(), open.next(), given) {
            (None, _, Ok(given)) if given == size => {}
            (Some(axis), None, Ok(given @ 1..)) if to[axis] == -1 && size % given == 0 => {
                shape[axis] = size / given;
            }
            _ => bail!(Value, "cannot reshape {} to {}", Tuple(from), Tuple(to)),
        }
        Ok(Self::Reshape(shape))
    }

    /// The shape that it gives to an array of shape `from`.
    pub fn shape(&self, from: &[usize]) -> Result<Shape> {
        match self.apply(&Layout::contiguous(from)?)? {
            Some(layout) => Ok(Shape::from_slice(layout.shape())),
            None => bail!(Value, "{self:?} does not suit shape {}", Tuple(from)),
        }
    }

    /// The new layout, or `None` for a reshape that these strides cannot express.
    #[inline]
    pub fn apply(&self, layout: &Layout) -> Result<Option<Layout>> {
        let parts = || (Shape::from_slice(layout.shape()), Strides::from_slice(layout.strides()));
        match self {
            Self::Pick(picks) => picks.apply(layout),
            Self::Permute(axes) => layout.select_axes(axes.iter().copied()),
            Self::Reshape(shape) => return reshaped(layout, shape),
            Self::Broadcast(shape) => layout.broadcast_to(shape),
            Self::Diagonal => {
                let ((mut shape, mut strides), last) = (parts(), layout.rank() - 1);
                shape[last - 1] = shape[last - 1].min(shape[last]);
                strides[last - 1] = strides[last - 1].wrapping_add(strides[last]);
                Layout::new(&shape[..last], &strides[..last], layout.offset())
            }
            &Self::Windows { axis, len } => {
                let (mut shape, mut strides) = parts();
                shape[axis] = shape[axis] + 1 - len;
                shape.push(len);
                strides.push(strides[axis]);
                Layout::new(&shape, &strides, layout.offset())
            }
        }
        .map(Some)
    }
}

/// Works when the new axes only subdivide the runs that one stride walks.
fn reshaped(layout: &Layout, shape: &[usize]) -> Result<Option<Layout>> {
    if layout.size() == 0 {
        return Layout::contiguous(shape).map(Some);
    }
    let merged = layout.coalesced();
    let mut runs = merged.shape().iter().copied().zip(merged.strides().iter().copied()).rev();
    let mut strides: Strides = smallvec![0; shape.len()];
    let (mut left, mut stride) = runs.next().unwrap_or((1, 1));
    for (axis, &len) in shape.iter().enumerate().rev() {
        if left == 1 && len != 1 {
            (left, stride) = runs.next().unwrap_or((1, 1));
        }
        if !left.is_multiple_of(len) {
            return Ok(None);
        }
        strides[axis] = stride;
        (left, stride) = (left / len, stride.wrapping_mul(len as isize));
    }
    Layout::new(shape, &strides, layout.offset()).map(Some)
}
