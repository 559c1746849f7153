//! Masks, repeats and padding, in terms of steps that work tile by tile.

use nthdim_core::index::Pick;
use nthdim_core::op::{
    self, Func, MoveOp, Op, OrderOp, PadMode, Reduction, Results, ScanOp, Side, UNKNOWN_LEN,
};
use nthdim_core::{DType, Result, bail};
use smallvec::smallvec;

use super::build::{self, concat, integer, map, positions};
use crate::Value;
use crate::stream::{Planner, Tiled};

impl Planner<'_> {
    pub(super) fn moved(
        &self,
        op: &MoveOp,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Results<Value>>> {
        let (x, shape) = (&inputs[0], inputs[0].shape());
        let one = match *op {
            MoveOp::Gather { axis } => self.gather(axis, inputs, plain)?,
            MoveOp::GatherAlong { axis } => self.gather_along(axis, inputs, plain)?,
            MoveOp::Nonzero => {
                let masked = (Value::iota(x.size()), x.cast(DType::Bool)?.flat()?);
                let unravel = Op::Move(MoveOp::Unravel { shape: shape.into() });
                return Value::apply(&unravel, self.compress(&[masked], 0, UNKNOWN_LEN)?.into())
                    .map(Some);
            }
            MoveOp::Repeat { axis } => Some(self.repeat(x, &inputs[1], axis)?),
            MoveOp::Roll { ref shifts } => {
                let roll = |x: Value, (axis, &shift): (usize, &usize)| {
                    let (len, turn) = (shape[axis], shape[axis] - shift);
                    concat(&[x.between(axis, turn, len)?, x.between(axis, 0, turn)?], axis)
                };
                Some(shifts.iter().enumerate().filter(|x| *x.1 > 0).try_fold(x.clone(), roll)?)
            }
            MoveOp::Triangle { upper, k } => {
                let [rows, columns] = [2, 1].map(|back| positions(shape, shape.len() - back));
                let diagonal = map(Func::Subtract, &[&columns?, &rows?])?;
                let is_kept = map(
                    if upper { Func::GreaterEqual } else { Func::LessEqual },
                    &[&diagonal, &integer(k as i64)?],
                )?;
                Some(map(Func::Where, &[&is_kept, x, &build::zeros(x.dtype(), &[])?])?)
            }
            MoveOp::Pad { ref widths, mode } => pad(inputs, widths, mode)?,
            _ => None,
        };
        Ok(one.map(|value| smallvec![value]))
    }

    /// What a mask over the axes from `axis` on selects, of which there are `count` unless that is unknown.
    pub(super) fn masked(&self, axis: usize, inputs: &[Value], count: usize) -> Result<Value> {
        let (x, mask) = (&inputs[0], &inputs[1]);
        op::check_mask(x.shape(), axis, mask.shape())?;
        let len = x.shape()[axis..axis + mask.shape().len()].iter().product();
        let x = x.reshaped(&op::replaced(x.shape(), axis, mask.shape().len(), &[len]))?;
        Ok(self.compress(&[(x, mask.flat()?)], axis, count)?.swap_remove(0))
    }

    /// The `count` positions along `axis` of each array where its 1-D mask is true.
    pub(super) fn compress(
        &self,
        masked: &[(Value, Value)],
        axis: usize,
        count: usize,
    ) -> Result<Vec<Value>> {
        let op = Op::Move(MoveOp::Compress { axis });
        let append = |(x, mask): &(Value, Value)| match (mask.size(), x.size()) {
            (0, _) => x.between(axis, 0, 0),
            (_, 0) if count != UNKNOWN_LEN => x.between(axis, 0, count),
            (_, 0) => {
                let count = self.number(&self.total(Reduction::CountNonzero, mask)?)?;
                x.between(axis, 0, count.map_or(mask.size(), |count| count as usize))
            }
            _ => {
                let tiled = Tiled::Append { op: op.clone(), axis };
                Ok(build::plain(op.clone(), &[x, mask])?
                    .recast(tiled, &[x.clone(), mask.clone()])
                    .with_length(axis, count))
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
        let ends = self.apply(
            Op::Scan(ScanOp { product: false, skip_nan: false, axis: 0, dtype: None }),
            &[counts],
        )?;
        let search = Op::Order(OrderOp::Search { side: Side::Right });
        let sources = self.probe(search, &ends, &Value::iota(total), 0, true)?;
        self.probe(Op::Move(MoveOp::Gather { axis }), x, &sources, axis, true)
    }
}

/// `None` if the padding is longer than what it is taken from.
fn pad(inputs: &[Value], widths: &[[usize; 2]], mode: Option<PadMode>) -> Result<Option<Value>> {
    let mut x = inputs[0].clone();
    for (axis, &[before, after]) in widths.iter().enumerate().filter(|x| *x.1 != [0, 0]) {
        let len = x.shape()[axis];
        if mode.is_some_and(|mode| mode != PadMode::Edge) && before.max(after) >= len {
            return Ok(None);
        }
        let side = |is_after: bool| {
            let width = if is_after { after } else { before };
            let (shape, end) = (op::replaced(x.shape(), axis, 1, &[width]), usize::from(is_after));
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
        x = concat(&[side(false)?, x.clone(), side(true)?], axis)?;
    }
    Ok(Some(x))
}
