//! Assignments to deferred arrays and views of their results, as slices, joins and choices.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{Func, MoveOp, Op, OrderOp};
use nthdim_core::{Layout, Rearrange, Region, Result, Shape, Span, unravel};

use crate::plan::Planner;
use crate::{TileOp, Value};

/// A layout within a contiguous array, as a region whose axes are then permuted and flipped.
struct Slice<'a> {
    layout: &'a Layout,
    region: Region,
    /// The axes of the layout, in the order that they have in the region.
    order: Shape,
}

impl<'a> Slice<'a> {
    /// `None` if no slicing gives these elements of an array of this shape.
    fn new(layout: &'a Layout, shape: &[usize]) -> Option<Self> {
        let mut order: Shape = (0..layout.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(layout.strides()[axis].unsigned_abs()));
        let (lens, strides): (Shape, Vec<_>) =
            order.iter().map(|&axis| (layout.shape()[axis], layout.strides()[axis].abs())).unzip();
        let ascending =
            Layout::new(&lens, &strides, layout.span().start).ok().filter(|x| x.size() > 0)?;
        if ascending.size() == shape.iter().product::<usize>() && ascending.is_contiguous() {
            return Some(Self { layout, region: Region::whole(shape), order });
        }
        let whole = Layout::contiguous(shape).ok()?;
        let start = unravel(ascending.offset(), shape);
        let mut region: Region = start.iter().map(|&at| Span::between(at, at + 1)).collect();
        let mut axes = 0..shape.len();
        for (len, stride) in lens.into_iter().zip(strides).filter(|&(len, _)| len > 1) {
            let span = |axis: usize| {
                let unit = whole.strides()[axis];
                let span = Span { start: start[axis], len, step: (stride / unit) as usize };
                (stride % unit == 0 && span.step > 0 && span.end() <= shape[axis])
                    .then_some((axis, span))
            };
            let (axis, span) = axes.find_map(span)?;
            region[axis] = span;
        }
        Some(Self { layout, region, order })
    }

    fn flipped(&self, x: &Value) -> Result<Value> {
        let pick = |(&len, &stride): (&usize, &isize)| match stride < 0 && len > 1 {
            true => Pick::Range { start: len - 1, len, step: -1 },
            false => Pick::all(len),
        };
        x.view(Rearrange::Pick(Picks(
            x.shape().iter().zip(self.layout.strides()).map(pick).collect(),
        )))
    }

    /// The elements of `whole` that the layout places.
    fn read(&self, whole: &Value) -> Result<Value> {
        let lens: Shape = self.order.iter().map(|&axis| self.layout.shape()[axis]).collect();
        let back =
            (0..lens.len()).filter_map(|axis| self.order.iter().position(|&moved| moved == axis));
        let ordered = whole.view(Rearrange::Pick(self.region.picks()))?.reshaped(&lens)?;
        self.flipped(&ordered.view(Rearrange::Permute(back.collect()))?)
    }

    /// `whole`, with `values` in those places. The block grows to the whole, one axis at a time.
    fn write(&self, whole: &Value, values: &Value) -> Result<Value> {
        let values = self
            .flipped(&values.broadcast(self.layout.shape())?)?
            .view(Rearrange::Permute(self.order.clone()))?;
        let mut grown = values.reshaped(&self.region.shape())?;
        let mut region = self.region.clone();
        for (axis, &len) in whole.shape().iter().enumerate().rev() {
            let span = std::mem::replace(&mut region[axis], Span::between(0, len));
            let slab = whole.view(Rearrange::Pick(region.picks()))?;
            if span.step > 1 {
                let old = slab.between(axis, span.start, span.end())?;
                let skipped = Value::map(
                    Func::Remainder,
                    &[&TileOp::iota(old.shape()[axis]), &Value::scalar(span.step as i64)?],
                )?;
                let is_written = Value::map(Func::Equal, &[&skipped, &Value::scalar(0i64)?])?
                    .along(axis, old.shape())?;
                grown = Value::map(
                    Func::Where,
                    &[
                        &is_written,
                        &grown.repeated(axis, span.step)?.between(axis, 0, old.shape()[axis])?,
                        &old,
                    ],
                )?;
            }
            if grown.shape()[axis] < len {
                grown = Value::concat(
                    &[
                        slab.between(axis, 0, span.start)?,
                        grown,
                        slab.between(axis, span.end(), len)?,
                    ],
                    axis,
                )?;
            }
        }
        Ok(grown)
    }
}

/// The elements that `layout` places in a contiguous copy of `whole`, if slicing gives them.
pub fn part(whole: &Value, layout: &Layout) -> Result<Option<Value>> {
    match layout.size() {
        0 => Value::zeros(whole.dtype(), layout.shape()).map(Some),
        _ => Slice::new(layout, whole.shape()).map(|slice| slice.read(whole)).transpose(),
    }
}

impl Planner<'_> {
    /// The result of writing to a slice, or of writing one value through a mask or a list of positions.
    pub(super) fn assign(
        &self,
        part: &Layout,
        lookup: Option<&MoveOp>,
        inputs: &[Value],
    ) -> Result<Option<Value>> {
        let old = &inputs[0];
        let new = inputs[1].cast(old.dtype())?;
        if part.size() == 0 || inputs[2..].iter().any(|x| x.size() == 0) {
            return Ok(Some(old.clone()));
        }
        let Some(slice) = Slice::new(part, old.shape()) else { return Ok(None) };
        let (axis, mask) = match lookup {
            None => {
                let new =
                    new.reshaped(&new.shape()[new.shape().len().saturating_sub(part.rank())..])?;
                return slice.write(old, &new).map(Some);
            }
            Some(&MoveOp::Compress { axis }) if new.size() == 1 => (axis, inputs[2].clone()),
            Some(&MoveOp::Gather { axis }) if new.size() == 1 && inputs.len() == 3 => {
                let len = part.shape()[axis];
                let written = self.checked_positions(&inputs[2], len)?;
                (
                    axis,
                    self.apply(
                        Op::Order(OrderOp::IsIn { invert: false }),
                        &[&TileOp::iota(len), &written],
                    )?,
                )
            }
            // Any other assignment is done in memory.
            Some(_) => return Ok(None),
        };
        let mut shape = Shape::from_slice(mask.shape());
        shape.resize(part.rank() - axis, 1);
        let chosen = Value::map(
            Func::Where,
            &[&mask.reshaped(&shape)?, &new.reshaped(&[])?, &slice.read(old)?],
        )?;
        slice.write(old, &chosen).map(Some)
    }
}
