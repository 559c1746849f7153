//! Operations whose results on tiles combine into the whole result.

use nthdim_core::op::{Func, Op, OrderOp, Output, Results};
use nthdim_core::{DType, Dense, Kind, Layout, Result, shape};
use nthdim_cpu::fused::{self, Folding};
use nthdim_plan::Region;
use smallvec::smallvec;

use super::evaluate::{apply, dense, reshaped};
use crate::Array;

/// What is known of one cell of the results from the tiles so far.
pub type State = Results<Dense>;

/// A fold of an input of some dtype and shape.
pub struct Fold<'a> {
    pub op: &'a Op,
    pub input: &'a Output,
    pub outputs: &'a [Output],
}

impl Fold<'_> {
    fn folding(&self, cell: &Region) -> Option<Folding<'_>> {
        let Op::Reduce(op) = self.op else { return None };
        Some(Folding::new(op, self.input.dtype, &self.input.shape, cell.size()))
    }

    /// The state of `cell` after one tile, which is `region` of the first input.
    pub fn start(&self, inputs: &[Dense], region: &Region, cell: &Region) -> Result<State> {
        if let Some(folding) = self.folding(cell) {
            return Ok(smallvec![folding.states(&inputs[0], &region.start())?]);
        } else if let Op::Order(OrderOp::TopK { axis, .. }) = *self.op {
            let (values, mut positions) = self.first_k(&inputs[0].clone().into())?;
            let placed =
                Layout::contiguous(&self.input.shape)?.window(&region.start(), &region.shape())?;
            let along = axis.map(|axis| shape::axis(axis, region.len())).transpose()?;
            for position in positions.as_slice_mut::<i64>()? {
                let at = *position as usize;
                let flat = || placed.offsets_in(at..at + 1).sum();
                *position = along.map_or_else(flat, |axis| region[axis].start + at) as i64;
            }
            return Ok(smallvec![dense(&values)?, dense(&positions)?]);
        }
        // Sums of half floats would round, and perhaps overflow, tile by tile.
        let dtype = self.outputs[0].dtype;
        let is_half = dtype.kind() == Kind::Float && dtype.size() == 2;
        let widened = |x: &Dense| if is_half { fused::cast(x, DType::F32) } else { Ok(x.clone()) };
        let sum = apply(self.op, &inputs.iter().map(widened).collect::<Result<Vec<_>>>()?)?
            .swap_remove(0);
        let wide = if matches!(dtype.kind(), Kind::Float | Kind::Complex) {
            dtype.promote(DType::F64)?
        } else {
            dtype
        };
        Ok(smallvec![fused::cast(&sum, wide)?])
    }

    fn first_k(&self, x: &Array) -> Result<(Array, Array)> {
        let Op::Order(OrderOp::TopK { axis, k, largest }) = *self.op else {
            unreachable!("it is a top k")
        };
        let len = axis
            .map_or(Ok(x.size()), |axis| shape::axis(axis, x.ndim()).map(|axis| x.shape()[axis]))?;
        if largest { x.top_k(k.min(len), axis) } else { x.bottom_k(k.min(len), axis) }
    }

    /// Merges `later` into `state`.
    pub fn merge(&self, cell: &Region, state: &mut State, mut later: State) -> Result<()> {
        if let Some(folding) = self.folding(cell) {
            return folding.merge(&mut state[0], &mut later[0]);
        }
        let Op::Order(OrderOp::TopK { axis, .. }) = *self.op else {
            let join = if later[0].dtype() == DType::Bool { Func::LogicalOr } else { Func::Add };
            return fused::update(join, &mut state[0], &later[0]);
        };
        let axis = axis.unwrap_or(0);
        let both = |index: usize| {
            Array::concat(&[&state[index].clone().into(), &later[index].clone().into()], axis)
        };
        // Of equal values the first wins, and tiles come in any order.
        let (values, positions) = (both(0)?, both(1)?);
        let order = positions.argsort(axis)?;
        let (values, winners) = self.first_k(&values.take_along_axis(&order, axis)?)?;
        let positions = positions.take_along_axis(&order.take_along_axis(&winners, axis)?, axis)?;
        *state = smallvec![dense(&values)?, dense(&positions)?];
        Ok(())
    }

    /// The results in `cell`.
    pub fn finish(&self, cell: &Region, mut state: State) -> Result<Results<Dense>> {
        if let Some(folding) = self.folding(cell) {
            return Ok(smallvec![folding.finish(
                &mut state[0],
                self.outputs[0].dtype,
                &cell.shape()
            )?]);
        }
        let result = |(x, output): (Dense, &Output)| {
            reshaped(dense(&Array::from(x).to_dtype(output.dtype)?)?, &cell.shape())
        };
        state.into_iter().zip(self.outputs).map(result).collect()
    }
}
