//! Looking up a tile of keys in an array of which only the parts that they lead to are read.

use std::ops::Range;

use nthdim_core::op::{self, MoveOp, Op, OrderOp, Side};
use nthdim_core::{DType, Dense, Result};
use nthdim_plan::stream::Needs;
use nthdim_plan::{Cut, Region, Slot, Span};

use super::evaluate::{Evaluator, dense, place, reshaped};
use crate::Array;
use crate::store::index::positions;

/// Reading this many elements takes hardly longer than reading one.
const LEAST_READ: usize = 4096;

/// The array that is looked in, along one axis.
struct Table<'a> {
    evaluator: &'a Evaluator<'a>,
    slot: Slot,
    region: &'a Region,
    axis: usize,
    grain: Cut,
    /// The most positions to read at once.
    most: usize,
}

impl Table<'_> {
    fn read(&self, range: &Range<usize>) -> Result<Dense> {
        nthdim_core::parallel::check_interrupt()?;
        self.evaluator.read_apart(
            self.slot,
            &self.region.with(self.axis, Span::between(range.start, range.end)),
        )
    }

    /// Where to halve `range`, unless it is short and `keys` are enough to read it all for.
    fn middle(&self, range: &Range<usize>, keys: usize) -> Option<usize> {
        let across = self.region.size() / self.region[self.axis].len;
        let gap = self.grain.side.max(LEAST_READ / across);
        let (half, Cut { side, lead }) = (range.start + range.len() / 2, self.grain);
        let edge = ((half + lead + side / 2) / side * side).saturating_sub(lead);
        let middle = if range.start < edge && edge < range.end { edge } else { half };
        (range.len() > self.most.min(keys.saturating_mul(gap))).then_some(middle)
    }

    /// Writes what the ascending `positions`, of which `done` came before, take to `found`.
    fn gather(&self, positions: &[usize], done: usize, found: &mut Dense) -> Result<()> {
        let range = positions[0]..positions[positions.len() - 1] + 1;
        if let Some(middle) = self.middle(&range, positions.len()) {
            let (lower, upper) = positions.split_at(positions.partition_point(|&at| at < middle));
            self.gather(lower, done, found)?;
            return self.gather(upper, done + lower.len(), found);
        }
        let within: Array = positions.iter().map(|at| (at - range.start) as i64).collect();
        let taken = Array::from(self.read(&range)?).take(&within, self.axis as isize)?;
        let region = Region::whole(found.shape())
            .with(self.axis, Span::between(done, done + positions.len()));
        place(found, &region, &dense(&taken)?)
    }

    /// Writes the places of the sorted `keys`, which all lie in `range` or at its end.
    fn search(
        &self,
        range: Range<usize>,
        keys: &Array,
        side: Side,
        found: &mut [i64],
    ) -> Result<()> {
        let lane =
            |range: Range<usize>| reshaped(self.read(&range)?, &[range.len()]).map(Array::from);
        if found.is_empty() {
            return Ok(());
        }
        let Some(middle) = self.middle(&range, found.len()) else {
            let places = lane(range.clone())?.searchsorted(keys, side)?;
            found
                .iter_mut()
                .zip(places.as_slice::<i64>()?)
                .for_each(|(found, place)| *found = range.start as i64 + place);
            return Ok(());
        };
        let opposite = if side == Side::Left { Side::Right } else { Side::Left };
        let lower =
            keys.searchsorted(&lane(middle..middle + 1)?, opposite)?.item::<i64>()? as usize;
        let (before, after) = found.split_at_mut(lower);
        self.search(range.start..middle, &keys.window(&[0], &[lower])?, side, before)?;
        self.search(middle..range.end, &keys.window(&[lower], &[after.len()])?, side, after)
    }
}

impl Evaluator<'_> {
    /// Unless `op` takes whole slabs, the region of the table is one lane.
    pub(super) fn probe(
        &mut self,
        op: &Op,
        inputs: &[Slot],
        needs: &Needs,
        axis: usize,
        span: usize,
    ) -> Result<Dense> {
        let (keys, region) =
            (Array::from(self.read(inputs[1], &needs.inputs[1])?).ravel()?, &needs.inputs[0]);
        let (grain, most) = self.tiles.probed(inputs[0], region, axis, span);
        let (len, count) = (region[axis].len, keys.size());

        let table = Table { evaluator: self, slot: inputs[0], region, axis, grain, most };
        let (found, order, along) = match *op {
            Op::Order(OrderOp::Search { side }) => {
                let (order, mut found) = (keys.argsort(0)?, Dense::empty(DType::I64, &[count])?);
                table.search(0..len, &keys.take(&order, 0)?, side, found.cells_mut()?)?;
                (found, order, 0)
            }
            Op::Move(MoveOp::Gather { .. } | MoveOp::GatherAlong { .. }) => {
                let keys: Array =
                    positions(&keys, axis, len)?.into_iter().map(|at| at as u64).collect();
                let (order, dtype) = (keys.argsort(0)?, self.tiles.plan.output(inputs[0]).dtype);
                let mut found =
                    Dense::empty(dtype, &op::replaced(&region.shape(), axis, 1, &[count]))?;
                table.gather(
                    bytemuck::cast_slice(keys.take(&order, 0)?.as_slice::<u64>()?),
                    0,
                    &mut found,
                )?;
                (found, order, axis)
            }
            _ => unreachable!("nothing else is probed"),
        };
        let mut back = Dense::empty(DType::I64, &[count])?;
        let places = back.cells_mut::<i64>()?;
        (0..)
            .zip(order.as_slice::<i64>()?)
            .for_each(|(place, &position)| places[position as usize] = place);
        reshaped(
            dense(&Array::from(found).take(&back.into(), along as isize)?)?,
            &needs.hull.shape(),
        )
    }
}
