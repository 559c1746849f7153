//! The order in which a loop visits its axes.

use std::cmp::Reverse;

use nthdim_core::{Dense, Layout, Result, Shape, Strides};
use smallvec::smallvec;

use super::reader::InputReader;

/// An input this small stays in cache however it is read.
const CACHED_BYTES: usize = 32 << 10;

/// A shape, and the order of its axes from the outermost to the innermost.
#[derive(Clone, Debug)]
pub struct Loop<'a> {
    pub(super) shape: &'a [usize],
    /// `None` for row-major order.
    order: Option<Shape>,
}

impl<'a> Loop<'a> {
    /// The loop whose last axis varies fastest.
    #[inline]
    pub fn row_major(shape: &'a [usize]) -> Self {
        Self { shape, order: None }
    }

    /// The loop that suits operands with these layouts: row-major, unless all that fill `shape` are
    /// transposed. Then it follows the first of those through memory.
    #[inline]
    pub fn new<'b>(shape: &'a [usize], operands: impl Iterator<Item = &'b Layout>) -> Self {
        let mut order = None;
        for layout in operands.take_while(|_| shape.len() > 1) {
            let steps = || axes(layout).map(|axis| layout.strides()[axis].unsigned_abs());
            if layout.shape() != shape || steps().any(|step| step == 0) {
                continue;
            } else if steps().is_sorted_by_key(Reverse) {
                return Self::row_major(shape);
            }
            order.get_or_insert_with(|| {
                let mut order: Shape = (0..shape.len()).collect();
                order.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs()));
                order
            });
        }
        Self { shape, order }
    }

    #[inline]
    pub(super) fn order(&self) -> Option<&[usize]> {
        self.order.as_deref()
    }

    /// Each axis, from the outermost to the innermost.
    #[inline]
    pub(super) fn axes(&self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..self.shape.len()).map(|i| self.order().map_or(i, |order| order[i]))
    }

    /// The layout without gaps that this loop visits from front to back.
    pub fn layout(&self) -> Result<Layout> {
        packed(self.shape, self.axes())
    }

    /// Copies of the inputs that lie across the loop, by their position among `inputs`.
    ///
    /// Gathering would use one element of each cache line, where a blocked transposition uses all.
    /// A loop that goes `in_order` leaves to its readers the inputs that they can transpose in slabs.
    #[inline]
    pub(super) fn align(&self, inputs: &[&Dense], in_order: bool) -> Result<Vec<(usize, Dense)>> {
        let mut copies = Vec::new();
        for (position, x) in inputs.iter().enumerate() {
            if x.shape().len() > 1
                && x.size() * x.dtype().size() > CACHED_BYTES
                && self.crosses(x)
                && !(in_order && InputReader::new(x, self.shape, self.order())?.slab_rows() > 0)
            {
                copies.push((position, self.copy(x)?));
            }
        }
        Ok(copies)
    }

    /// The axes of `x`, which broadcasts to the loop, in the loop's order.
    fn axes_of(&self, x: &Dense) -> impl DoubleEndedIterator<Item = usize> + Clone {
        let added = self.shape.len() - x.shape().len();
        self.axes().filter_map(move |axis| axis.checked_sub(added))
    }

    fn crosses(&self, x: &Dense) -> bool {
        let steps = self
            .axes_of(x)
            .filter(|&axis| x.shape()[axis] > 1)
            .map(|axis| x.layout().strides()[axis].unsigned_abs());
        let mut steps = steps.filter(|&step| step > 0);
        steps.next_back().is_some_and(|innermost| steps.any(|step| step < innermost))
    }

    /// A copy of `x` that the loop reads from front to back. Axes that repeat shrink to length 1.
    pub(super) fn copy(&self, x: &Dense) -> Result<Dense> {
        let own_axes = self.axes_of(x);
        let step = |axis: usize| x.layout().strides()[axis].unsigned_abs();
        let distinct: Shape = (0..x.shape().len())
            .map(|axis| if step(axis) > 0 { x.shape()[axis] } else { x.shape()[axis].min(1) })
            .collect();
        let x =
            x.with_layout(Layout::new(&distinct, x.layout().strides(), x.layout().offset())?)?;
        let copy = crate::copy(&x.with_layout(x.layout().select_axes(own_axes.clone())?)?)?;
        copy.with_layout(packed(&distinct, own_axes)?)
    }
}

/// The axes that have more than one element.
#[inline]
fn axes(layout: &Layout) -> impl Iterator<Item = usize> {
    (0..layout.rank()).filter(|&axis| layout.shape()[axis] > 1)
}

/// The layout without gaps in which these axes, the only ones longer than 1, go from outer to inner.
pub(super) fn packed(
    shape: &[usize],
    axes: impl DoubleEndedIterator<Item = usize>,
) -> Result<Layout> {
    let (mut strides, mut stride): (Strides, _) = (smallvec![1; shape.len()], 1);
    for axis in axes.rev() {
        strides[axis] = stride;
        stride *= shape[axis].max(1) as isize;
    }
    Layout::new(shape, &strides, 0)
}
