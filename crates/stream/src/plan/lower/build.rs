//! Short ways to write the steps that lowering makes.

use nthdim_core::Result;
use nthdim_core::op::{self, Distribution, Op, Output, RandomOp, ReduceOp, Reduction, ScanOp};
use nthdim_core::shape::AxisSet;

use crate::tile_op::{Barrier, Segmented};
use crate::{NodeKind, TileOp, Value};

/// The position of each element of an array of this shape along `axis`.
pub fn positions(shape: &[usize], axis: usize) -> Result<Value> {
    TileOp::iota(shape[axis]).along(axis, shape)
}

pub fn reduce(reduction: Reduction, axes: AxisSet) -> Op {
    Op::Reduce(ReduceOp { reduction, skip_nan: false, axes, keepdims: false, dtype: None })
}

pub fn running_sum(axis: usize) -> Op {
    Op::Scan(ScanOp { product: false, skip_nan: false, axis, dtype: None })
}

/// `op` on each stretch of `len` positions along `axis`.
pub fn segmented(op: Op, axis: usize, len: usize, inputs: &[&Value]) -> Result<Value> {
    let owned: Vec<Value> = inputs.iter().copied().cloned().collect();
    let plain = Value::apply_one(&op, inputs)?;
    Ok(plain.computed_by(TileOp::Segmented(Segmented { op, axis, len }), &owned))
}

/// The last element of each whole stretch of `stride` positions along `axis`.
pub fn fences(x: &Value, axis: usize, stride: usize) -> Value {
    let shape = op::replaced(x.shape(), axis, 1, &[x.shape()[axis] / stride]);
    let kind = NodeKind::Extension(TileOp::Barrier(Barrier::Fences { axis, stride }));
    Value::new(kind, [x.clone()], Output::new(x.dtype(), shape))
}

/// A draw whose values can be made in any order. Those of a permutation cannot.
pub fn draw(op: &RandomOp, parameters: &[Value], plain: &Value) -> Result<Option<Value>> {
    if op.distribution == Distribution::Permutation {
        return Ok(None);
    }
    let flat = |x: &Value| {
        if x.size() == 1 { x.reshaped(&[]) } else { x.broadcast(plain.shape())?.flat() }
    };
    let parameters = parameters.iter().map(flat).collect::<Result<Vec<_>>>()?;
    plain
        .flat()?
        .computed_by(TileOp::Draw(op.clone()), &parameters)
        .reshaped(plain.shape())
        .map(Some)
}
