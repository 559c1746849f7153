//! Reductions, matrix products and histograms, as folds of their tiles.

use nthdim_core::op::{BinOp, Op, Output, ReduceOp, Reduction};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Result};
use nthdim_cpu::Fold;
use smallvec::smallvec;

use super::scan::is_inexact;
use crate::plan::Planner;
use crate::tile_op::Barrier;
use crate::{NodeKind, TileOp, Value};

/// Lanes that fit in memory are folded from these lengths on, since tiles can then follow the blocks of
/// a store. Rows have to be longer than columns, because each pays for a state of its own.
const FOLDED_ROW: usize = 256;
const FOLDED_COLUMN: usize = 8;
/// A product is folded from this length of its inner axis on.
const FOLDED_PRODUCT: usize = 1024;
/// The partial results of a fold may take this share of the room.
const FOLD_SHARE: usize = 3;

pub(super) fn fold(fold: Fold) -> TileOp {
    TileOp::Barrier(Barrier::Fold(fold))
}

impl Planner<'_> {
    /// Whether there is room for so many results of `fold`, and their partial results.
    pub(super) fn can_fold(&self, fold: Fold, input: DType, results: usize) -> bool {
        results.saturating_mul(fold.state_bytes(input) + size_of::<f64>())
            <= self.room() / FOLD_SHARE
    }

    pub(super) fn reduce(&self, op: ReduceOp, x: &Value, plain: &Value) -> Result<Option<Value>> {
        if op.reduction == Reduction::Prod && is_inexact(plain.dtype()) {
            return self.product(op, x, plain);
        }
        let len = op.axes.count(x.shape());
        let innermost = x.shape().iter().rposition(|&len| len > 1);
        let are_rows = innermost.is_some_and(|axis| op.axes.contains(axis));
        let is_long = len >= if are_rows { FOLDED_ROW } else { FOLDED_COLUMN };
        let is_worth_it = is_long && self.can_fold(Fold::Reduce(op), x.dtype(), plain.size());
        if !is_worth_it && self.fits(&Op::Reduce(op), len, x.dtype()) {
            return Ok(None);
        } else if len < x.size() || matches!(op.reduction, Reduction::ArgMin | Reduction::ArgMax) {
            return Ok(Some(plain.computed_by(fold(Fold::Reduce(op)), std::slice::from_ref(x))));
        }
        // A total does not depend on how its elements are arranged.
        let x = x.in_any_order();
        let op = ReduceOp { axes: AxisSet::all(x.shape().len()), keepdims: false, ..op };
        let total =
            Value::apply_one(&Op::Reduce(op), &[&x])?.computed_by(fold(Fold::Reduce(op)), &[x]);
        total.reshaped(plain.shape()).map(Some)
    }

    pub(super) fn matmul(&self, inputs: &[Value], plain: &Value) -> Option<Value> {
        /// A tile's product is widened and then added, beside the sum so far and the result.
        const COPIES: usize = 4;
        let inner = inputs[0].shape()[inputs[0].shape().len() - 1];
        let is_worth_it = inner >= FOLDED_PRODUCT
            && self.can_fold(Fold::Matmul, plain.dtype(), COPIES * plain.size());
        let fits = self.fits(&Fold::Matmul.op(), 2 * inner, plain.dtype());
        (is_worth_it || !fits).then(|| plain.computed_by(fold(Fold::Matmul), inputs))
    }

    pub(super) fn bins(&self, op: BinOp, inputs: &[Value], plain: &Value) -> Result<Option<Value>> {
        let x = &inputs[0];
        Ok(match op {
            BinOp::Histogram { equal } => {
                let mut inputs = inputs.to_vec();
                if let [unweighted, _] = &mut inputs[..] {
                    *unweighted = x.in_any_order();
                }
                Some(plain.computed_by(fold(Fold::Histogram { equal }), &inputs))
            }
            BinOp::Edges { .. } if x.size() <= 2 => None,
            // The edges depend on the least and the greatest element at most.
            BinOp::Edges { range: None, .. } => {
                let end = |reduction| self.total(reduction, x)?.reshaped(&[1]);
                let ends = Value::concat(&[end(Reduction::Min)?, end(Reduction::Max)?], 0)?;
                Some(self.apply(Op::Bin(op), &[&ends])?)
            }
            BinOp::Edges { range: Some(_), .. } => {
                Some(self.apply(Op::Bin(op), &[&Value::zeros(x.dtype(), &[2])?])?)
            }
            BinOp::Count { min_len } if x.size() == 0 => {
                Some(Value::zeros(plain.dtype(), &[min_len])?)
            }
            BinOp::Count { min_len } => {
                let greatest = self.number(&self.total(Reduction::Max, x)?)?.unwrap_or(0);
                let len = min_len.max(greatest.saturating_add(1).max(0) as usize);
                let output = Output::new(plain.dtype(), smallvec![len]);
                Some(Value::new(
                    NodeKind::Extension(fold(Fold::Count { len })),
                    inputs.iter().cloned(),
                    output,
                ))
            }
            BinOp::Digitize { .. } | BinOp::Interp { .. } | BinOp::InterpLanes { .. } => None,
        })
    }
}
