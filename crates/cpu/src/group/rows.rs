//! Groups of long lanes that lie along memory. Gathering each group would jump all over such a lane, so
//! it is read from front to back, and each element is sent to its group.

use nthdim_core::op::{GroupOp, GroupStatistic, Output};
use nthdim_core::shape::AxisSet;
use nthdim_core::{Dense, Kind, Layout, Rearrange, Result, Shape, parallel};

use super::{Labels, totals};
use crate::compose::{concat, rearrange, reshape};
use crate::order::wide::WideLanes;
use crate::order::{Ranking, by_label};

/// Lanes shorter than this stay in the cache, where gathering from them is quick.
const LONG_ROW: usize = 1 << 13;
/// From this many lanes on, finding the members of each group once is quicker for a selection.
const MANY_LANES: usize = 16;

/// The results of `op`, unless it has no kernel of this kind or the lanes do not suit one.
pub fn run(
    op: &GroupOp,
    inputs: &[&Dense],
    labels: &Dense,
    output: &Output,
) -> Result<Option<Dense>> {
    let x = inputs[0];
    let along = AxisSet::single(op.axis);
    let len = x.shape()[op.axis];
    let stride = |axis: usize| x.layout().strides()[axis].unsigned_abs();
    let is_innermost =
        (0..x.shape().len()).all(|axis| x.shape()[axis] == 1 || stride(axis) >= stride(op.axis));
    let is_whole_lane = op.statistic.axes().count(x.shape()) == len;
    if op.reach > 0
        || !is_whole_lane
        || !is_innermost
        || !(LONG_ROW..u32::MAX as usize).contains(&len)
        || output.size() == 0
    {
        return Ok(None);
    }
    let lanes = x.size() / len;
    // The results are held in 64 bits and turned, which must take little memory beside the lanes.
    if lanes > 1 && output.size() > x.size() / 16 {
        return Ok(None);
    }
    let labels = Labels::new(labels, op.groups)?;
    let is_ordered = !matches!(x.dtype().kind(), Kind::Bool | Kind::Complex);
    let of_lanes: Option<Vec<Dense>> = match op.statistic {
        GroupStatistic::Reduce(op) if totals::supports(op, x.dtype()) => {
            let values = WideLanes::new(x, along)?;
            let of_lane = |lane| totals::totals(op, x.dtype(), &values, lane, &labels);
            parallel::map(0..lanes, of_lane)?.into_iter().collect()
        }
        GroupStatistic::Select(select) if is_ordered && lanes < MANY_LANES => {
            let ranking = Ranking::new(select.statistic, inputs.get(1).copied(), len)?;
            let starts =
                x.layout().select_axes((0..x.shape().len()).filter(|&axis| axis != op.axis))?;
            let of_lane = |start| {
                let lane =
                    x.with_layout(Layout::new(&[len], &[x.layout().strides()[op.axis]], start)?)?;
                by_label(&lane, &labels, &ranking.statistic(), output.dtype)
            };
            starts.offsets().map(of_lane).collect::<Result<_>>()?
        }
        GroupStatistic::Reduce(_)
        | GroupStatistic::Select(_)
        | GroupStatistic::Weighted(_)
        | GroupStatistic::Masked(_) => None,
    };
    let Some(of_lanes) = of_lanes else { return Ok(None) };
    // Each lane gave its groups, and for each group its quantiles. The result has those the other way round.
    let each = output.size() / lanes / op.groups;
    let stacked = reshape(&concat(&Vec::from_iter(&of_lanes), 0)?, &[lanes, op.groups, each])?;
    let turned = rearrange(&stacked, &Rearrange::Permute(Shape::from_slice(&[2, 1, 0])))?;
    reshape(&crate::cast(&turned, output.dtype)?, &output.shape).map(Some)
}
