//! A selection from many lanes, which reads its input slab by slab as often as it needs to.

use nthdim_core::op::Output;
use nthdim_core::shape::AxisSet;
use nthdim_core::{Dense, Grid, Region, Result};
use nthdim_cpu::{Ranking, Slabs};
use nthdim_graph::Slot;

use super::evaluate::Evaluator;
use crate::plan::Needs;
use crate::tile_op::LaneSieve;

/// The input of a sieve, in the cells of a grid that cuts only the `axes` that are selected along.
struct InputSlabs<'a> {
    evaluator: &'a Evaluator<'a>,
    input: Slot,
    region: &'a Region,
    axes: AxisSet,
    grid: Grid,
}

impl Slabs for InputSlabs<'_> {
    fn count(&self) -> usize {
        self.grid.count()
    }

    fn read(&self, index: usize) -> Result<Dense> {
        let cell = self.grid.tile(index);
        let span =
            |axis: usize| if self.axes.contains(axis) { cell[axis] } else { self.region[axis] };
        let slab = self.evaluator.read_apart(self.input, &(0..cell.len()).map(span).collect())?;
        let mut order: Vec<usize> = (0..cell.len()).collect();
        order.sort_by_key(|&axis| !self.axes.contains(axis));
        slab.with_layout(slab.layout().select_axes(order)?)
    }

    fn is_parallel(&self) -> bool {
        !self.evaluator.tiles.is_confined()
    }

    fn advance(&self, share: f64) {
        (self.evaluator.advance)(share);
    }
}

impl Evaluator<'_> {
    pub(super) fn sieve_lanes(
        &mut self,
        sieve: &LaneSieve,
        slot: Slot,
        needs: &Needs,
    ) -> Result<Dense> {
        let LaneSieve { op, design, .. } = sieve;
        let plan = self.tiles.plan;
        let inputs = &self.tiles.pass(slot.step).inputs;
        let argument =
            inputs.get(1).map(|&input| self.read(input, &needs.inputs[1])).transpose()?;
        let region = &needs.inputs[0];
        let ranking =
            Ranking::new(op.statistic, argument.as_ref(), op.axes.count(&region.shape()))?;
        let grid = sieve.slabs(region);
        let slabs = InputSlabs { evaluator: self, input: inputs[0], region, axes: op.axes, grid };
        let output = Output::new(plan.output(slot).dtype, needs.hull.shape());
        nthdim_cpu::sieve_lanes(design, &ranking, plan.output(inputs[0]).dtype, &slabs, &output)
    }
}
