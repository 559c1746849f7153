//! Short ways to write graphs. Every length in them is known.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{self, Func, MoveOp, Op, Output, Results};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Element, Rearrange, Result, Shape};

use crate::{Extension, NodeKind, Value, lengths};

impl<X: Extension> Value<X> {
    /// The value of these elements, which never change.
    pub fn constant(dense: Dense) -> Self {
        let output = Output::new(dense.dtype(), dense.shape().into());
        Self::new(NodeKind::Constant(dense), [], output)
    }

    /// One number.
    pub fn scalar(number: impl Element) -> Result<Self> {
        Dense::from_slice(&[number], &[]).map(Self::constant)
    }

    /// Zeros that take up no memory.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::constant(Dense::zeros(dtype, &[])?).broadcast(shape)
    }

    /// The first result of `op`.
    pub fn apply_one(op: &Op, inputs: &[&Self]) -> Result<Self> {
        Ok(Self::apply(op, inputs.iter().copied().cloned().collect())?.swap_remove(0))
    }

    /// An elementwise function.
    pub fn map(func: Func, inputs: &[&Self]) -> Result<Self> {
        Self::apply_one(&Op::Map(func), inputs)
    }

    /// `parts` one after another along `axis`.
    pub fn concat(parts: &[Self], axis: usize) -> Result<Self> {
        Self::apply_one(&Op::Move(MoveOp::Concat { axis }), &Vec::from_iter(parts))
    }

    /// The results of a step that gives what this one's node does, in another way.
    pub fn all_computed_by(&self, step: X, inputs: &[Self]) -> Results<Self> {
        Self::many(NodeKind::Extension(step), inputs.into(), self.node.outputs.clone())
    }

    /// The first result of [`Value::all_computed_by`].
    #[must_use]
    pub fn computed_by(&self, step: X, inputs: &[Self]) -> Self {
        self.all_computed_by(step, inputs).swap_remove(0)
    }

    /// Another arrangement of it.
    pub fn view(&self, change: Rearrange) -> Result<Self> {
        let output = lengths::rearranged(self.output(), &change)?;
        Ok(Self::new(NodeKind::View(change), [self.clone()], output))
    }

    /// Its elements as `dtype`.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype {
            Ok(self.clone())
        } else {
            Self::apply_one(&Op::Cast(dtype), &[self])
        }
    }

    /// Its elements in row-major order, under another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            Ok(self.clone())
        } else if let NodeKind::View(Rearrange::Reshape(_)) = self.node.kind {
            self.node.inputs[0].reshaped(shape)
        } else {
            self.view(Rearrange::Reshape(shape.into()))
        }
    }

    /// Its elements as a vector.
    pub fn flat(&self) -> Result<Self> {
        self.reshaped(&[self.size()])
    }

    /// Its elements repeated to fill `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            Ok(self.clone())
        } else {
            self.view(Rearrange::Broadcast(shape.into()))
        }
    }

    /// This vector along `axis` of an array of `shape`, repeated along the others.
    pub fn along(&self, axis: usize, shape: &[usize]) -> Result<Self> {
        let mut line = Shape::from_elem(1, shape.len());
        line[axis] = self.size();
        self.reshaped(&line)?.broadcast(shape)
    }

    /// What `pick` takes along `axis`.
    pub fn picked(&self, axis: usize, pick: Pick) -> Result<Self> {
        self.view(Rearrange::Pick(Picks::along(axis, pick, self.shape())))
    }

    /// The positions from `start` to just before `end` along `axis`.
    pub fn between(&self, axis: usize, start: usize, end: usize) -> Result<Self> {
        let len = end - start;
        self.picked(axis, Pick::Range { start: if len > 0 { start } else { 0 }, len, step: 1 })
    }

    /// Each position along `axis`, `times` over.
    pub fn repeated(&self, axis: usize, times: usize) -> Result<Self> {
        let len = self.shape()[axis];
        let with = |lens: &[usize]| op::replaced(self.shape(), axis, 1, lens);
        self.reshaped(&with(&[len, 1]))?
            .broadcast(&with(&[len, times]))?
            .reshaped(&with(&[len * times]))
    }

    /// The same with these axes last, and the permutation that undoes that.
    pub fn with_last(&self, axes: AxisSet) -> Result<(Self, Rearrange)> {
        let mut order: Shape = (0..self.shape().len()).collect();
        order.sort_by_key(|&axis| axes.contains(axis));
        let back =
            (0..order.len()).filter_map(|axis| order.iter().position(|&moved| moved == axis));
        let back = Rearrange::Permute(back.collect());
        let moved =
            if order.is_sorted() { self.clone() } else { self.view(Rearrange::Permute(order))? };
        Ok((moved, back))
    }

    /// Its lanes over `axes`, each as one row along a last axis.
    pub fn as_rows(&self, axes: AxisSet) -> Result<Self> {
        let mut shape = axes.reduce(self.shape(), false);
        shape.push(axes.count(self.shape()));
        self.with_last(axes)?.0.reshaped(&shape)
    }

    /// The same elements, before any reshaping or transposing.
    #[must_use]
    pub fn in_any_order(&self) -> Self {
        let mut value = self;
        while let NodeKind::View(Rearrange::Reshape(_) | Rearrange::Permute(_)) = value.node.kind {
            value = &value.node.inputs[0];
        }
        value.clone()
    }

    /// Whether each element is neither NaN nor NaT.
    pub fn is_present(&self) -> Result<Self> {
        Self::map(Func::Equal, &[self, self])
    }
}
