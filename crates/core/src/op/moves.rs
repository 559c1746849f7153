//! Operations that move elements without looking at their values.

use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::access::{self, Accesses, AxisAccess, InputAccess};
use super::{Input, Output, Results};
use crate::shape::{self, Tuple};
use crate::{DType, Result, Shape, bail};

/// What fills the cells that padding adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PadMode {
    /// The nearest element: `1 1 | 1 2 3 | 3 3`.
    Edge,
    /// A mirror image about the last element: `3 2 | 1 2 3 | 2 1`.
    Reflect,
    /// A mirror image about the edge: `2 1 | 1 2 3 | 3 2`.
    Symmetric,
    /// The other end: `2 3 | 1 2 3 | 1 2`.
    Wrap,
}

/// An operation that copies elements of its first input. Its axes are within that input's rank.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum MoveOp {
    /// The same elements.
    Copy,
    /// All the inputs one after another, in their common dtype.
    Concat { axis: usize },
    /// The other inputs are integers that broadcast together, and index the axes from `axis` on.
    Gather { axis: usize },
    /// The second input has the rank of the first, and gives positions along `axis`.
    GatherAlong { axis: usize },
    /// The second input is a mask over the axes from `axis` on.
    Compress { axis: usize },
    /// The coordinates of the true elements of a mask, one result for each axis.
    Nonzero,
    /// The second input is int64, and says how often to repeat each position along `axis`.
    Repeat { axis: usize },
    /// The elements moved on along each axis by less than its length, wrapping round.
    Roll { shifts: Shape },
    /// Zeros off one triangle of the last two axes, which ends at diagonal `k`.
    Triangle { upper: bool, k: isize },
    /// Cells added before and after each axis. Without a mode, the second input holds their values,
    /// in shape (rank, 2).
    Pad { widths: Vec<[usize; 2]>, mode: Option<PadMode> },
    /// Row-major indices into `shape` from int64 coordinates of one shape, an input for each axis.
    Ravel { shape: Shape },
    /// The coordinates in `shape` of int64 row-major indices, one result for each axis.
    Unravel { shape: Shape },
}

impl MoveOp {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Concat { .. } => "concat",
            Self::Gather { .. } => "take",
            Self::GatherAlong { .. } => "take_along_axis",
            Self::Compress { .. } => "mask",
            Self::Nonzero => "nonzero",
            Self::Repeat { .. } => "repeat",
            Self::Roll { .. } => "roll",
            Self::Triangle { upper: true, .. } => "triu",
            Self::Triangle { upper: false, .. } => "tril",
            Self::Pad { .. } => "pad",
            Self::Ravel { .. } => "ravel_multi_index",
            Self::Unravel { .. } => "unravel_index",
        }
    }

    pub(super) fn access(&self, inputs: &[Input<'_>], result: &[usize]) -> Accesses {
        let rank = inputs[0].shape.len();
        // The other inputs are small tables, which are needed whole.
        let with_tables = |first: InputAccess| {
            let mut accesses = access::all_whole(inputs);
            accesses[0] = first;
            accesses
        };
        // The `count` axes from `axis` on give way to others in the result.
        let replacing = |axis: usize, count: usize| -> InputAccess {
            let after = |own: usize| (own >= axis + count).then(|| own + result.len() - rank);
            (0..rank).map(|own| if own < axis { Some(own) } else { after(own) }).collect()
        };
        match *self {
            Self::Copy | Self::Ravel { .. } | Self::Unravel { .. } => {
                access::elementwise(inputs, result)
            }
            Self::Concat { axis } => smallvec![replacing(axis, 1); inputs.len()],
            Self::Gather { axis } => {
                let count = inputs.len() - 1;
                let through_indices = &result[..result.len() - (rank - axis - count)];
                let indices = access::elementwise(&inputs[1..], through_indices);
                [replacing(axis, count)].into_iter().chain(indices).collect()
            }
            Self::GatherAlong { axis } => {
                let mut both = access::elementwise(inputs, result);
                both[0][axis] = AxisAccess::Whole;
                both
            }
            Self::Compress { axis } => with_tables(replacing(axis, inputs[1].shape.len())),
            Self::Nonzero => access::all_whole(inputs),
            Self::Repeat { axis } => with_tables(replacing(axis, 1)),
            Self::Roll { ref shifts } => {
                smallvec![InputAccess::except(rank, |axis| shifts[axis] != 0)]
            }
            Self::Triangle { .. } => smallvec![InputAccess::except(rank, |axis| axis + 2 >= rank)],
            Self::Pad { ref widths, .. } => {
                with_tables(InputAccess::except(rank, |axis| widths[axis] != [0, 0]))
            }
        }
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        let Some((&x, others)) = inputs.split_first() else {
            bail!(Value, "at least one array is needed");
        };
        let mut shape = Shape::from_slice(x.shape);
        match *self {
            Self::Copy | Self::Roll { .. } | Self::Ravel { .. } => {}
            Self::Unravel { shape: ref whole } => {
                let output = Output::new(DType::I64, shape);
                return Ok(whole.iter().map(|_| output.clone()).collect());
            }
            Self::Concat { axis } => return concatenated(x, others, axis),
            Self::Gather { axis } => shape = gathered(x.shape, axis, others)?,
            Self::GatherAlong { axis } => shape = gathered_along(x.shape, axis, others[0])?,
            Self::Compress { axis } => {
                check_mask(x.shape, axis, others[0].shape)?;
                let shape = replaced(x.shape, axis, others[0].shape.len(), &[0]);
                return Ok(smallvec![Output::new(x.dtype, shape).with_unknown(axis)]);
            }
            Self::Nonzero => {
                if shape.is_empty() {
                    bail!(Value, "an array of rank 0 has no coordinates");
                }
                return Ok(shape.iter().map(|_| Output::list(DType::I64)).collect());
            }
            Self::Repeat { axis } => {
                if others[0].shape != [shape[axis]] {
                    let (counts, len) = (Tuple(others[0].shape), shape[axis]);
                    bail!(Value, "counts of shape {counts} do not match an axis of length {len}");
                }
                return Ok(smallvec![Output::new(x.dtype, shape).with_unknown(axis)]);
            }
            Self::Triangle { .. } if shape.len() < 2 => {
                bail!(Value, "shape {} has fewer than two axes", Tuple(x.shape));
            }
            Self::Triangle { .. } => {}
            Self::Pad { ref widths, mode } => {
                if widths.len() != shape.len() {
                    bail!(Value, "{} widths do not match shape {}", widths.len(), Tuple(x.shape));
                }
                for (axis, (len, &[before, after])) in shape.iter_mut().zip(widths).enumerate() {
                    if *len == 0 && mode.is_some() && (before, after) != (0, 0) {
                        bail!(Value, "axis {axis} is empty, so only a constant can pad it");
                    }
                    *len = len.saturating_add(before).saturating_add(after);
                }
                shape::checked_size(&shape)?;
            }
        }
        Ok(Output::one(x.dtype, shape))
    }
}

/// `shape` with `count` of its axes, from `axis` on, replaced by others.
pub fn replaced(shape: &[usize], axis: usize, count: usize, others: &[usize]) -> Shape {
    let mut result = Shape::from_slice(&shape[..axis]);
    result.extend_from_slice(others);
    result.extend_from_slice(&shape[axis + count..]);
    result
}

fn concatenated(first: Input<'_>, others: &[Input<'_>], axis: usize) -> Result<Results<Output>> {
    let (mut dtype, mut shape) = (first.dtype, Shape::from_slice(first.shape));
    for other in others {
        let agrees = |i: usize| i == axis || other.shape[i] == first.shape[i];
        if other.shape.len() != shape.len() || !(0..shape.len()).all(agrees) {
            let (first, other) = (Tuple(first.shape), Tuple(other.shape));
            bail!(Value, "shapes {first} and {other} differ outside axis {axis}");
        }
        dtype = if other.dtype == dtype { dtype } else { dtype.promote(other.dtype)? };
        shape[axis] = shape[axis].saturating_add(other.shape[axis]);
    }
    shape::checked_size(&shape)?;
    Ok(Output::one(dtype, shape))
}

fn check_integers(indices: Input<'_>) -> Result<()> {
    if !indices.dtype.is_integer() {
        bail!(Index, "indices must be integers, not {}", indices.dtype);
    }
    Ok(())
}

/// Fails unless a mask of shape `mask` covers the axes of `shape` from `axis` on.
pub fn check_mask(shape: &[usize], axis: usize, mask: &[usize]) -> Result<()> {
    let covered = shape.get(axis..axis + mask.len());
    // NumPy lets an empty mask stand for any length.
    if !covered.is_some_and(|axes| axes.iter().zip(mask).all(|(a, b)| a == b || *b == 0)) {
        let (mask, shape) = (Tuple(mask), Tuple(shape));
        bail!(Index, "a mask of shape {mask} does not match shape {shape} at axis {axis}");
    }
    Ok(())
}

/// The shape that [`MoveOp::Gather`] gives.
pub fn gathered(shape: &[usize], axis: usize, indices: &[Input<'_>]) -> Result<Shape> {
    let mut common = Shape::new();
    for index in indices {
        check_integers(*index)?;
        let Ok(both) = shape::broadcast(&common, index.shape) else {
            let (a, b) = (Tuple(&common), Tuple(index.shape));
            bail!(Index, "indices of shapes {a} and {b} do not broadcast");
        };
        common = both;
    }
    let shape = replaced(shape, axis, indices.len(), &common);
    shape::checked_size(&shape)?;
    Ok(shape)
}

/// The shape that [`MoveOp::GatherAlong`] gives.
pub fn gathered_along(shape: &[usize], axis: usize, indices: Input<'_>) -> Result<Shape> {
    check_integers(indices)?;
    let (whole, given) = (Tuple(shape), Tuple(indices.shape));
    if indices.shape.len() != shape.len() {
        bail!(Value, "indices of shape {given} do not have the rank of shape {whole}");
    }
    match shape::broadcast(&replaced(shape, axis, 1, &[1]), indices.shape) {
        Ok(shape) => Ok(shape),
        Err(_) => bail!(Index, "indices of shape {given} do not broadcast with shape {whole}"),
    }
}
