//! Selection from lanes that are too long for memory: by a sieve if few ranks are wanted, and
//! otherwise from the sorted lanes.

use nthdim_core::op::{Op, OrderOp, OrderStatistic, Reduction, SelectOp};
use nthdim_core::shape::AxisSet;
use nthdim_core::{Kind, Result};

use super::build;
use crate::plan::Planner;
use crate::plan::cost::bytes;
use crate::tile_op::Barrier;
use crate::{TileOp, Value};

/// Each result of a lane costs a sieve one scan, and a sort costs about as much as this many.
const MOST_SIEVED_EACH: usize = 12;
/// Each result needs room of its own, so sieves give no more than this many in all.
const MOST_SIEVED: usize = 256;
/// The least room for each result, which is enough for its histograms.
const LEAST_ROOM: usize = 32 << 10;
/// A lane of more bytes than this is sieved even if it fits, since loading it takes longer.
const LOADED_LANE: usize = 64 << 20;
/// A sieve's room is no more than this share of the input, since collecting more would be slower than
/// another pass.
const CANDIDATE_SHARE: usize = 6;

/// The plain result of `op` on `x`. `ranks` is its second input, if it has one.
fn plain_selection(op: SelectOp, x: &Value, ranks: &[Value]) -> Result<Value> {
    Value::apply_one(&Op::Order(OrderOp::Select(op)), &Vec::from_iter([x].into_iter().chain(ranks)))
}

impl Planner<'_> {
    pub(super) fn select(
        &self,
        op: SelectOp,
        inputs: &[Value],
        plain: &Value,
    ) -> Result<Option<Value>> {
        let (x, ranks) = inputs.split_first().expect("a selection has an input");
        let len = op.axes.count(x.shape());
        let lanes = x.size() / len;
        let fits = self.fits(&Op::Order(OrderOp::Select(op)), len, x.dtype());
        let can_sieve = x.dtype().kind() != Kind::Complex
            && plain.size() / lanes <= MOST_SIEVED_EACH
            && plain.size() <= MOST_SIEVED;
        let selected = if can_sieve && (!fits || bytes(len, x.dtype()) > LOADED_LANE) {
            self.sieve(op, x, ranks, plain.size())?
        } else if let Some(sieved) = self.sieve_lanes(op, inputs, plain)? {
            sieved
        } else if fits {
            return Ok(None);
        } else {
            self.select_from_sorted(op, x, ranks)?
        };
        selected.reshaped(plain.shape()).map(Some)
    }

    fn sieve(&self, mut op: SelectOp, x: &Value, ranks: &[Value], results: usize) -> Result<Value> {
        let room =
            (self.room() / 2).min(x.output().bytes() / CANDIDATE_SHARE).max(results * LEAST_ROOM);
        let mut x = x.clone();
        if op.axes.count(x.shape()) == x.size() {
            // A single lane can be read in the order that it is stored in.
            x = x.in_any_order();
            op = SelectOp { axes: AxisSet::all(x.shape().len()), keepdims: false, ..op };
        }
        let plain = plain_selection(op, &x, ranks)?;
        Ok(plain.computed_by(TileOp::Barrier(Barrier::Sieve { op, room }), &[&[x], ranks].concat()))
    }

    fn select_from_sorted(&self, op: SelectOp, x: &Value, ranks: &[Value]) -> Result<Value> {
        let rows = x.as_rows(op.axes)?;
        let last = rows.shape().len() - 1;
        let descending = op.statistic == OrderStatistic::Nth { reverse: true };
        let sorted = self.sort_by(&rows, None, last, descending)?.swap_remove(0);
        let present =
            self.apply(build::reduce(Reduction::CountNonzero, op.axes), &[&x.is_present()?])?;
        let of_rows = SelectOp { axes: AxisSet::single(last), keepdims: false, ..op };
        let inputs = [&[sorted, present], ranks].concat();
        Ok(plain_selection(of_rows, &rows, ranks)?
            .computed_by(TileOp::Ranks(op.statistic), &inputs))
    }
}
