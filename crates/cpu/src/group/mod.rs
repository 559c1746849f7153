//! A statistic of each group, by the kernels that serve whole lanes.
//!
//! Groups of one size are gathered side by side into a block that fits the cache, where each is an
//! ordinary lane. So a thousand small groups cost one call of a kernel, and not a thousand.

mod labels;
mod membership;
mod rows;
mod totals;

use std::sync::{Mutex, PoisonError};

use nthdim_core::op::{GroupOp, GroupStatistic, MoveOp, Output};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Grid, Kind, Rearrange, Region, Result, Shape, Span, parallel};

pub(crate) use self::labels::Labels;
pub use self::membership::Membership;
use crate::Demand;
use crate::compose::{apply_one, assign, part, rearrange, reshape, take};
use crate::order::{BLOCK_ELEMENTS, Ranking, block_cuts, by_rows};

/// A result counts as this many elements of a block, so that tiny groups make no large block of results.
const RESULT_ELEMENTS: usize = 4;

/// Groups that have one size, and the pieces that the remaining axes are cut into for them.
struct Batch<'a> {
    groups: &'a [usize],
    size: usize,
    pieces: Grid,
}

pub(crate) fn run(op: &GroupOp, inputs: &[&Dense], output: &Output) -> Result<Dense> {
    let (labels, inputs) = inputs.split_last().expect("the labels are an input");
    if let Some(result) = rows::run(op, inputs, labels, output)? {
        return Ok(result);
    }
    let membership = Membership::new(labels, op.groups)?;
    if output.size() == 0 {
        return Dense::empty(output.dtype, &output.shape);
    }
    let size = |group| membership.windows(group, op.reach).map(|window| window.len()).sum();
    let sizes: Vec<usize> = (0..op.groups).map(size).collect();
    let x = inputs[0];
    if let GroupStatistic::Select(select) = op.statistic
        && select.axes == AxisSet::single(op.axis)
        && !matches!(x.dtype().kind(), Kind::Bool | Kind::Complex)
    {
        let ranking = Ranking::new(select.statistic, inputs.get(1).copied(), x.shape()[op.axis])?;
        if let Some(results) =
            by_rows(op, x, &membership, &sizes, &ranking.statistic(), output.dtype)?
        {
            return reshape(&results, &output.shape);
        }
    }
    let mut by_size: Vec<usize> = (0..op.groups).collect();
    by_size.sort_by_key(|&group| sizes[group]);

    let results: usize = inputs[op.statistic.arrays()..].iter().map(|q| q.size()).product();
    let mut batches = Vec::new();
    for alike in by_size.chunk_by(|&a, &b| sizes[a] == sizes[b]) {
        let size = sizes[alike[0]];
        let room = size.max(RESULT_ELEMENTS * results);
        let pieces = pieces(op, inputs[0], room);
        let each =
            pieces.cuts.iter().map(|cut| cut.side).product::<usize>() / pieces.cuts[op.axis].side;
        let abreast = (BLOCK_ELEMENTS / each.saturating_mul(room).max(1)).max(1);
        batches.extend(alike.chunks(abreast).map(|groups| Batch {
            groups,
            size,
            pieces: pieces.clone(),
        }));
    }
    let tasks = batches
        .iter()
        .flat_map(|batch| (0..batch.pieces.count().max(1)).map(move |piece| (batch, piece)));
    let result = Mutex::new(Dense::empty(output.dtype, &output.shape)?);
    parallel::for_each(Vec::from_iter(tasks), |(batch, piece)| {
        let region =
            if x.size() == 0 { Region::whole(x.shape()) } else { batch.pieces.tile(piece) };
        let values = summarise(op, inputs, &membership, batch, &region)?;
        let mut result = result.lock().unwrap_or_else(PoisonError::into_inner);
        write(op, &mut result, batch.groups, &region, &values)
    })?;
    Ok(result.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// Cuts the remaining axes of `x` so that a group of `size` makes about one block in each piece.
fn pieces(op: &GroupOp, x: &Dense, size: usize) -> Grid {
    let reduced = op.statistic.axes();
    let lane = (reduced.count(x.shape()) / x.shape()[op.axis].max(1)).saturating_mul(size);
    let cuts = block_cuts(x, reduced, lane);
    // An array with no elements is one piece.
    let shape = if x.size() == 0 { Shape::new() } else { x.shape().into() };
    Grid { shape, cuts }
}

/// The statistic of each group of `batch` within `region`, with its axes as in the result.
fn summarise(
    op: &GroupOp,
    inputs: &[&Dense],
    membership: &Membership,
    batch: &Batch<'_>,
    region: &Region,
) -> Result<Dense> {
    let windows = batch.groups.iter().flat_map(|&group| membership.windows(group, op.reach));
    let mut positions = Dense::empty(DType::I64, &[batch.groups.len(), batch.size])?;
    for (cell, position) in positions.cells_mut::<i64>()?.iter_mut().zip(windows.flatten()) {
        *cell = position as i64;
    }
    let (arrays, ranks) = inputs.split_at(op.statistic.arrays());
    let gather = |x: &&Dense| take(&part(x, region)?, &positions, op.axis);
    let blocks = arrays.iter().map(gather).collect::<Result<Vec<_>>>()?;

    // In a block the groups take the place of the labelled axis, and their members follow.
    let reduced = op.statistic.axes();
    let moved = |axis: usize| axis + usize::from(axis >= op.axis);
    let axes: AxisSet =
        (0..region.len()).filter(|&axis| reduced.contains(axis)).map(moved).collect();
    let inputs: Vec<&Dense> = blocks.iter().chain(ranks.iter().copied()).collect();
    let values = apply_one(&op.statistic.over(axes).op(), &inputs)?;

    let first = op.group_axis(region.len(), values.shape().len());
    let before = (0..op.axis).filter(|&axis| !reduced.contains(axis)).count();
    let mut order: Shape = (0..values.shape().len()).collect();
    order[first..=first + before].rotate_right(1);
    rearrange(&values, &Rearrange::Permute(order))
}

/// Writes the `values` of these groups, which were found in `region` of the input.
fn write(
    op: &GroupOp,
    result: &mut Dense,
    groups: &[usize],
    region: &Region,
    values: &Dense,
) -> Result<()> {
    let axis = op.group_axis(region.len(), result.shape().len());
    let leading = result.shape()[..=axis].iter().map(|&len| Span::between(0, len));
    let remaining = (0..region.len()).filter(|&axis| !op.statistic.axes().contains(axis));
    let place: Region = leading.chain(remaining.map(|axis| region[axis])).collect();
    let layout = place.picks().apply(result.layout())?;
    let groups: Vec<i64> = groups.iter().map(|&group| group as i64).collect();
    let groups = Dense::from_slice(&groups, &[groups.len()])?;
    assign(result, &layout, Some(&MoveOp::Gather { axis }), &[&groups], values)
}

pub(crate) fn demand(op: &GroupOp, dtypes: &[DType]) -> Demand {
    /// A position is held as a label, as a member, and as an index of the block that it is gathered to.
    const POSITION_BYTES: usize = 32;
    /// A group has a start, a size, and a place in the order of sizes, whose sort needs as much again. The
    /// tables for its variance take the most.
    const GROUP_BYTES: usize = 64;
    let window = op.reach.saturating_mul(2).saturating_add(1);
    let single = Demand::of(&op.statistic.op(), dtypes);
    let gathered: usize = dtypes.iter().take(op.statistic.arrays()).map(|dtype| dtype.size()).sum();
    Demand {
        lane_scratch: (single.element_scratch() + gathered).saturating_mul(window),
        label_scratch: POSITION_BYTES.saturating_mul(window),
        fixed_scratch: op.groups * GROUP_BYTES,
        input_time: (single.input_time + 1.0) * window as f64,
        is_costly: true,
        ..Demand::default()
    }
}
