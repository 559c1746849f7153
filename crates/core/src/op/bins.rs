//! Operations that place values among the edges of bins.

use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::access::{self, Accesses, AxisAccess, InputAccess};
use super::{Input, Output, Results};
use crate::shape::{self, Tuple};
use crate::{DType, Kind, Result, Shape, bail, error};

/// Counting into bins, and interpolation between their edges.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum BinOp {
    /// How often each whole number occurs, or the sum of its weights in a second input.
    Count { min_len: usize },
    /// The edges of equal bins over `range`, or else from the least element to the greatest.
    Edges { bins: usize, range: Option<[f64; 2]> },
    /// How many elements fall between the edges in the second input, or the sum of their weights in a
    /// third. With `equal`, those edges come from [`BinOp::Edges`].
    Histogram { equal: bool },
    /// The bin of each element among the rising or falling edges in the second input.
    Digitize { right: bool },
    /// The broken line through the points whose coordinates are the second and third inputs.
    Interp { left: Option<f64>, right: Option<f64> },
    /// The same for each lane along `axis`, with points of its own. The other axes broadcast.
    InterpLanes { axis: usize, left: Option<f64>, right: Option<f64> },
}

impl BinOp {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Count { .. } => "bincount",
            Self::Edges { .. } | Self::Histogram { .. } => "histogram",
            Self::Digitize { .. } => "digitize",
            Self::Interp { .. } | Self::InterpLanes { .. } => "interp",
        }
    }

    pub(super) fn access(&self, inputs: &[Input<'_>], result: &[usize]) -> Accesses {
        let mut accesses = access::all_whole(inputs);
        match self {
            Self::Count { .. } | Self::Edges { .. } | Self::Histogram { .. } => {}
            Self::Digitize { .. } | Self::Interp { .. } => {
                accesses[0] = InputAccess::identity(inputs[0].shape.len());
            }
            &Self::InterpLanes { axis, .. } => {
                accesses = access::elementwise(inputs, result);
                accesses[1..].iter_mut().for_each(|points| points[axis] = AxisAccess::Whole);
            }
        }
        accesses
    }

    pub(super) fn infer(&self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        let x = inputs[0];
        let takes_times = matches!(self, Self::Digitize { .. } | Self::Histogram { equal: false });
        let is_unfit = |input: &&Input<'_>| {
            input.dtype.kind() == Kind::Complex
                || (!takes_times && input.dtype.time_unit().is_some())
        };
        if let Some(input) = inputs.iter().find(is_unfit) {
            bail!(Type, "not defined for {}", input.dtype);
        }
        let len = |what: &str, input: Input<'_>, least: usize| match *input.shape {
            [len] if len >= least => Ok(len),
            [len] => bail!(Value, "{what} has {len} elements, fewer than {least}"),
            _ => bail!(Value, "{what} must have one axis, not shape {}", Tuple(input.shape)),
        };
        let tally_dtype = |weights: Option<&Input<'_>>| match weights {
            Some(weights) if weights.shape != x.shape => {
                bail!(
                    Value,
                    "weights of shape {} do not match shape {}",
                    Tuple(weights.shape),
                    Tuple(x.shape)
                )
            }
            Some(_) => Ok(DType::F64),
            None => Ok(DType::I64),
        };
        let (dtype, shape) = match *self {
            Self::Count { .. } if len("x", x, 0)? > 0 && x.dtype.kind() == Kind::Float => {
                bail!(Type, "not defined for {}", x.dtype)
            }
            Self::Count { .. } => return Ok(smallvec![Output::list(tally_dtype(inputs.get(1))?)]),
            Self::Edges { bins: 0, .. } => bail!(Value, "there must be at least one bin"),
            Self::Edges { bins, .. } => {
                let is_narrow = x.dtype.kind() == Kind::Float && x.dtype != DType::F64;
                (
                    if is_narrow { DType::F32 } else { DType::F64 },
                    Shape::from_slice(&[bins.saturating_add(1)]),
                )
            }
            Self::Histogram { .. } => {
                let bins = len("bins", inputs[1], 2)? - 1;
                (tally_dtype(inputs.get(2))?, smallvec![bins])
            }
            Self::Digitize { .. } => {
                len("bins", inputs[1], 0).map(|_| (DType::I64, x.shape.into()))?
            }
            Self::Interp { .. } => {
                let (points, values) = (len("xp", inputs[1], 1)?, len("fp", inputs[2], 1)?);
                if points != values {
                    bail!(Value, "xp has {points} elements, but fp has {values}");
                }
                (DType::F64, x.shape.into())
            }
            Self::InterpLanes { axis, .. } => (DType::F64, interpolated_shape(inputs, axis)?),
        };
        Ok(Output::one(dtype, shape))
    }
}

/// The inputs have one rank.
fn interpolated_shape(inputs: &[Input<'_>], axis: usize) -> Result<Shape> {
    let [x, xp, fp] = [0, 1, 2].map(|input| inputs[input].shape);
    if xp[axis] != fp[axis] || xp[axis] == 0 {
        bail!(Value, "xp has {} points along the axis, and fp has {}", xp[axis], fp[axis]);
    }
    let others = |shape: &[usize]| super::replaced(shape, axis, 1, &[1]);
    let shape =
        shape::broadcast(x, &others(xp)).and_then(|shape| shape::broadcast(&shape, &others(fp)));
    let [x, xp, fp] = [x, xp, fp].map(Tuple);
    shape.map_err(|_| error!(Value, "the other axes of shapes {x}, {xp} and {fp} do not broadcast"))
}
