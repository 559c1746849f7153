//! Masks, repeats and padding, in terms of steps that work tile by tile.

use nthdim_core::index::Pick;
use nthdim_core::op::{self, Func, MoveOp, Op, PadMode, Reduction, Side};
use nthdim_core::{DType, Result, bail};

use super::build::{positions, running_sum};
use super::{Rewritten, one};
use crate::plan::Planner;
use crate::tile_op::{Append, Barrier, Lookup};
use crate::{TileOp, Value};

/// An array, and a vector that says which of its positions along some axis are wanted.
pub(super) struct Masked {
    pub values: Value,
    pub mask: Value,
}

impl Planner<'_> {
    pub(super) fn moved(&self, op: &MoveOp, inputs: &[Value], plain: &Value) -> Result<Rewritten> {
        let x = &inputs[0];
        Ok(one(match *op {
            MoveOp::Copy => Some(x.clone()),
            MoveOp::Gather { axis } => self.gather(axis, inputs, plain)?,
            MoveOp::GatherAlong { axis } => self.gather_along(axis, inputs, plain)?,
            MoveOp::Compress { axis } => Some(self.masked(axis, inputs, None)?),
            MoveOp::Nonzero => {
                let masked =
                    Masked { values: TileOp::iota(x.size()), mask: x.cast(DType::Bool)?.flat()? };
                let flat = self.compress(&[masked], 0, None)?;
                let unravel = Op::Move(MoveOp::Unravel { shape: x.shape().into() });
                return Value::apply(&unravel, flat.into()).map(Some);
            }
            MoveOp::Repeat { axis } => Some(self.repeat(x, &inputs[1], axis)?),
            MoveOp::Roll { ref shifts } => Some(roll(x, shifts)?),
            MoveOp::Triangle { upper, k } => Some(triangle(x, upper, k)?),
            MoveOp::Pad { ref widths, mode } => pad(inputs, widths, mode)?,
            MoveOp::Concat { .. } | MoveOp::Ravel { .. } | MoveOp::Unravel { .. } => None,
        }))
    }

    /// What a mask over the axes from `axis` on selects, of which there are `count` unless that is unknown.
    pub(super) fn masked(
        &self,
        axis: usize,
        inputs: &[Value],
        count: Option<usize>,
    ) -> Result<Value> {
        let x = &inputs[0];
        let mask = &inputs[1];
        op::check_mask(x.shape(), axis, mask.shape())?;
        let len = x.shape()[axis..axis + mask.shape().len()].iter().product();
        let x = x.reshaped(&op::replaced(x.shape(), axis, mask.shape().len(), &[len]))?;
        Ok(self.compress(&[Masked { values: x, mask: mask.flat()? }], axis, count)?.swap_remove(0))
    }

    /// The `count` positions along `axis` of each array where its 1-D mask is true.
    pub(super) fn compress(
        &self,
        masked: &[Masked],
        axis: usize,
        count: Option<usize>,
    ) -> Result<Vec<Value>> {
        let append = |Masked { values: x, mask }: &Masked| match (mask.size(), x.size(), count) {
            (0, _, _) => x.between(axis, 0, 0),
            (_, 0, Some(count)) => x.between(axis, 0, count),
            (_, 0, None) => {
                let count = self.number(&self.total(Reduction::CountNonzero, mask)?)?;
                x.between(axis, 0, count.map_or(mask.size(), |count| count as usize))
            }
            _ => {
                let append = Append::Compress { axis };
                let selected = Value::apply_one(&append.op(), &[x, mask])?.computed_by(
                    TileOp::Barrier(Barrier::Append(append)),
                    &[x.clone(), mask.clone()],
                );
                Ok(count
                    .map_or_else(|| selected.clone(), |count| selected.with_length(axis, count)))
            }
        };
        self.keep(&masked.iter().map(append).collect::<Result<Vec<_>>>()?)
    }

    fn repeat(&self, x: &Value, counts: &Value, axis: usize) -> Result<Value> {
        if counts.size() == 0 {
            return Ok(x.clone());
        } else if self.number(&self.total(Reduction::Min, counts)?)?.is_some_and(|least| least < 0)
        {
            bail!(Value, "repeat: a count is negative");
        }
        let total = self
            .number(&self.total(Reduction::Sum, counts)?)?
            .map_or(counts.size(), |n| n as usize);
        let ends = self.apply(running_sum(0), &[counts])?;
        let sources =
            self.probe(Lookup::Search(Side::Right), &ends, &TileOp::iota(total), 0, true)?;
        self.probe(Lookup::Gather, x, &sources, axis, true)
    }
}

fn roll(x: &Value, shifts: &[usize]) -> Result<Value> {
    let mut x = x.clone();
    for (axis, &shift) in shifts.iter().enumerate().filter(|&(_, &shift)| shift > 0) {
        let len = x.shape()[axis];
        x = Value::concat(
            &[x.between(axis, len - shift, len)?, x.between(axis, 0, len - shift)?],
            axis,
        )?;
    }
    Ok(x)
}

fn triangle(x: &Value, upper: bool, k: isize) -> Result<Value> {
    let last = x.shape().len() - 1;
    let rows = positions(x.shape(), last - 1)?;
    let diagonal = Value::map(Func::Subtract, &[&positions(x.shape(), last)?, &rows])?;
    let compare = if upper { Func::GreaterEqual } else { Func::LessEqual };
    let is_kept = Value::map(compare, &[&diagonal, &Value::scalar(k as i64)?])?;
    Value::map(Func::Where, &[&is_kept, x, &Value::zeros(x.dtype(), &[])?])
}

/// `None` if the padding is longer than what it is taken from.
fn pad(inputs: &[Value], widths: &[[usize; 2]], mode: Option<PadMode>) -> Result<Option<Value>> {
    let mut x = inputs[0].clone();
    for (axis, &[before, after]) in widths.iter().enumerate().filter(|&(_, width)| *width != [0, 0])
    {
        let len = x.shape()[axis];
        if mode.is_some_and(|mode| mode != PadMode::Edge) && before.max(after) >= len {
            return Ok(None);
        }
        let side = |is_after: bool| {
            let width = if is_after { after } else { before };
            let shape = op::replaced(x.shape(), axis, 1, &[width]);
            let end = usize::from(is_after);
            let mirrored = |skipped: usize| {
                let start = if is_after { len - 1 - skipped } else { width + skipped - 1 };
                x.picked(
                    axis,
                    Pick::Range { start, len: width, step: if width > 1 { -1 } else { 1 } },
                )
            };
            match mode {
                _ if width == 0 => x.between(axis, 0, 0),
                None => {
                    inputs[1].picked(0, Pick::At(axis))?.picked(0, Pick::At(end))?.broadcast(&shape)
                }
                Some(PadMode::Edge) => {
                    x.between(axis, end * (len - 1), end * (len - 1) + 1)?.broadcast(&shape)
                }
                Some(PadMode::Reflect) => mirrored(1),
                Some(PadMode::Symmetric) => mirrored(0),
                Some(PadMode::Wrap) if is_after => x.between(axis, 0, width),
                Some(PadMode::Wrap) => x.between(axis, len - width, len),
            }
        };
        x = Value::concat(&[side(false)?, x.clone(), side(true)?], axis)?;
    }
    Ok(Some(x))
}
