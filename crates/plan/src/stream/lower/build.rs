//! Short ways to write graphs.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{self, Func, MoveOp, Op, Output, RandomOp, ReduceOp, Reduction};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Rearrange, Result, Shape};
use smallvec::smallvec;

use crate::stream::Tiled;
use crate::{Kind, Value};

fn constant(dense: Dense) -> Value {
    let output = Output { dtype: dense.dtype(), shape: dense.shape().into() };
    Value::new(Kind::Constant(dense), [], output)
}

pub fn integer(value: i64) -> Result<Value> {
    Dense::from_slice(&[value], &[]).map(constant)
}

pub fn float(value: f64) -> Result<Value> {
    Dense::from_slice(&[value], &[]).map(constant)
}

pub fn truth() -> Result<Value> {
    Dense::from_slice(&[true], &[]).map(constant)
}

pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Value> {
    constant(Dense::zeros(dtype, &[])?).broadcast(shape)
}

/// The position of each element of an array of this shape along `axis`.
pub fn positions(shape: &[usize], axis: usize) -> Result<Value> {
    Value::iota(shape[axis]).along(axis, shape)
}

/// `op`, as it is.
pub fn plain(op: Op, inputs: &[&Value]) -> Result<Value> {
    Ok(Value::apply(&op, inputs.iter().copied().cloned().collect())?.swap_remove(0))
}

pub fn map(func: Func, inputs: &[&Value]) -> Result<Value> {
    plain(Op::Map(func), inputs)
}

pub fn reduce(reduction: Reduction, axes: AxisSet) -> Op {
    Op::Reduce(ReduceOp { reduction, skip_nan: false, axes, keepdims: false, dtype: None })
}

pub fn concat(parts: &[Value], axis: usize) -> Result<Value> {
    plain(Op::Move(MoveOp::Concat { axis }), &Vec::from_iter(parts))
}

pub fn segmented(op: Op, axis: usize, len: usize, inputs: &[&Value]) -> Result<Value> {
    let owned: Vec<Value> = inputs.iter().copied().cloned().collect();
    Ok(plain(op.clone(), inputs)?.recast(Tiled::Segmented { op, axis, len }, &owned))
}

/// A draw whose values can be made in any order.
pub fn draw(op: &RandomOp, parameters: &[Value], whole: &Value) -> Result<Value> {
    if op.distribution == op::Distribution::Permutation {
        return Ok(whole.clone());
    }
    let flat = |x: &Value| {
        if x.size() == 1 { x.reshaped(&[]) } else { x.broadcast(whole.shape())?.flat() }
    };
    let parameters = parameters.iter().map(flat).collect::<Result<Vec<_>>>()?;
    whole.flat()?.recast(Tiled::Draw(op.clone()), &parameters).reshaped(whole.shape())
}

impl Value {
    /// The int64 numbers below `len`.
    pub fn iota(len: usize) -> Self {
        Self::new(Kind::Tiled(Tiled::Iota), [], Output { dtype: DType::I64, shape: smallvec![len] })
    }

    /// Another arrangement of it. Its lengths are known.
    pub fn view(&self, change: Rearrange) -> Result<Self> {
        let output = Output { dtype: self.dtype(), shape: change.shape(self.shape())? };
        Ok(Self::new(Kind::View(change), [self.clone()], output))
    }

    /// The first result of a step that gives what this one's does, in another way.
    pub(super) fn recast(&self, tiled: Tiled, inputs: &[Self]) -> Self {
        self.recast_all(tiled, inputs).swap_remove(0)
    }

    pub(super) fn recast_all(&self, tiled: Tiled, inputs: &[Self]) -> op::Results<Self> {
        Self::many(Kind::Tiled(tiled), inputs.into(), self.node.outputs.clone())
    }

    pub(super) fn cast(&self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype { Ok(self.clone()) } else { plain(Op::Cast(dtype), &[self]) }
    }

    pub(super) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        match self.node.kind {
            _ if self.shape() == shape => Ok(self.clone()),
            Kind::View(Rearrange::Reshape(_)) => self.node.inputs[0].reshaped(shape),
            _ => self.view(Rearrange::Reshape(shape.into())),
        }
    }

    pub(super) fn flat(&self) -> Result<Self> {
        self.reshaped(&[self.size()])
    }

    pub(super) fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            Ok(self.clone())
        } else {
            self.view(Rearrange::Broadcast(shape.into()))
        }
    }

    /// This vector along `axis` of an array of `shape`, repeated along the others.
    pub(super) fn along(&self, axis: usize, shape: &[usize]) -> Result<Self> {
        let mut line = Shape::from_elem(1, shape.len());
        line[axis] = self.size();
        self.reshaped(&line)?.broadcast(shape)
    }

    pub(super) fn picked(&self, axis: usize, pick: Pick) -> Result<Self> {
        self.view(Rearrange::Pick(Picks::along(axis, pick, self.shape())))
    }

    /// The positions from `start` to just before `end` along `axis`.
    pub(super) fn between(&self, axis: usize, start: usize, end: usize) -> Result<Self> {
        self.picked(
            axis,
            Pick::Range { start: if start < end { start } else { 0 }, len: end - start, step: 1 },
        )
    }

    /// Each position along `axis`, `times` over.
    pub(super) fn repeated(&self, axis: usize, times: usize) -> Result<Self> {
        let (shape, len) = (self.shape(), self.shape()[axis]);
        let spread = self.reshaped(&op::replaced(shape, axis, 1, &[len, 1]))?;
        let spread = spread.broadcast(&op::replaced(shape, axis, 1, &[len, times]))?;
        spread.reshaped(&op::replaced(shape, axis, 1, &[len * times]))
    }

    /// The same with these axes last, and the permutation that undoes that.
    pub(super) fn with_last(&self, axes: AxisSet) -> Result<(Self, Rearrange)> {
        let mut order: Shape = (0..self.shape().len()).collect();
        order.sort_by_key(|&axis| axes.contains(axis));
        let back =
            (0..order.len()).filter_map(|axis| order.iter().position(|&moved| moved == axis));
        let back = Rearrange::Permute(back.collect());
        Ok((
            if order.is_sorted() { self.clone() } else { self.view(Rearrange::Permute(order))? },
            back,
        ))
    }

    pub(super) fn fences(&self, axis: usize, stride: usize) -> Self {
        let shape = op::replaced(self.shape(), axis, 1, &[self.shape()[axis] / stride]);
        let output = Output { dtype: self.dtype(), shape };
        Self::new(Kind::Tiled(Tiled::Fences { axis, stride }), [self.clone()], output)
    }

    /// The same elements, before any reshaping or transposing.
    pub(super) fn in_any_order(&self) -> Self {
        let mut value = self;
        while let Kind::View(Rearrange::Reshape(_) | Rearrange::Permute(_)) = value.node.kind {
            value = &value.node.inputs[0];
        }
        value.clone()
    }

    /// Whether each element is neither NaN nor NaT.
    pub(super) fn is_present(&self) -> Result<Self> {
        map(Func::Equal, &[self, self])
    }
}
