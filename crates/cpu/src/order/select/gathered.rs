//! Quantiles of small groups of rows, such as the days of each month in a stack of maps.
//!
//! The rows of a group are loaded straight into a tile, a vector of neighbouring columns from each. A task
//! takes a narrow strip of columns through many groups, so rows that their windows share stay in the cache.

use nthdim_core::op::GroupOp;
use nthdim_core::{Cut, DType, Dense, Layout, Result, parallel};
use nthdim_kernels::tiles::tiles;
use nthdim_order::{Key, MAX_TILE_WIDTH, Neighbours, prefetch, tile_len};

use super::LaneStatistic;
use super::blend::Blend;
use super::tiled::{KnownRows, TileOrder};
use crate::Membership;
use crate::order::scratch::Scratch;
use crate::order::sort::SHORT_LANE;
use crate::order::with_key;

const CACHE_LINE: usize = 64;
/// The width of a strip. Memory is read at a good speed in pieces of this size.
const STRIP_BYTES: usize = 8 * CACHE_LINE;
/// A task has about this many rows, counted once for each group that takes them.
const TASK_ROWS: usize = 8192;

/// The results of `op` in shape (results, groups, other axes, last axis), where `sizes` has the rows of
/// each group. `None` unless the groups are small and not empty, and the columns of `x` lie side by side.
pub(crate) fn by_rows(
    op: &GroupOp,
    x: &Dense,
    membership: &Membership,
    sizes: &[usize],
    statistic: &LaneStatistic<'_>,
    dtype: DType,
) -> Result<Option<Dense>> {
    let columns =
        x.layout().select_axes((0..x.shape().len()).filter(|&axis| axis != op.axis))?.coalesced();
    let is_wide = columns.strides().last() == Some(&1)
        && columns.shape().last().is_some_and(|&len| len * x.dtype().size() >= CACHE_LINE);
    if !is_wide || !sizes.iter().all(|size| (1..=SHORT_LANE).contains(size)) {
        return Ok(None);
    }
    let last = columns.rank() - 1;
    let outer = columns.select_axes(0..last)?;
    let mut results =
        Dense::empty(dtype, &[statistic.count(), op.groups, outer.size(), columns.shape()[last]])?;
    let rows = Rows {
        op,
        x,
        membership,
        outer,
        longest: sizes.iter().copied().max().unwrap_or(1),
        statistic,
    };
    with_key!(x.dtype(), K => match dtype.size() == size_of::<K>() {
        true => rows.fill::<K, K>(&mut results),
        false => rows.fill::<K, i64>(&mut results),
    })?;
    Ok(Some(results))
}

struct Rows<'a> {
    op: &'a GroupOp,
    x: &'a Dense,
    membership: &'a Membership,
    /// Where each run of columns starts in the first row.
    outer: Layout,
    /// The rows of the largest group.
    longest: usize,
    statistic: &'a LaneStatistic<'a>,
}

impl Rows<'_> {
    fn fill<K: Key, O: Key>(&self, results: &mut Dense) -> Result<()> {
        let Self { op, x, statistic, longest, .. } = *self;
        let blend =
            Blend { from: x.dtype(), to: results.dtype(), is_median: statistic.is_median() };
        let order = TileOrder::<K>::nearest_end(x.dtype(), statistic, longest);
        let each = statistic.count();
        let cells = x.cells::<K>();
        let stride = x.layout().strides()[op.axis];
        let sides = [
            each,
            TASK_ROWS / longest.max(8 * each).min(TASK_ROWS),
            1,
            STRIP_BYTES / size_of::<K>(),
        ];
        let start = || Ok(<([Scratch; 2], KnownRows, Vec<Neighbours<K>>)>::default());
        let tasks = tiles(results, sides.map(Cut::every).into_iter().collect())?;
        parallel::for_each_in_runs(tasks, start, |([tile, values], known, picks), mut task| {
            let &[_, groups, outer, strip] = &task.region()[..] else {
                unreachable!("there are four axes")
            };
            let first =
                self.outer.offsets_in(outer.start..outer.end()).sum::<usize>() + strip.start;
            let starts_of = |group: usize| {
                let rows = self.membership.windows(group, op.reach).flatten();
                Vec::from_iter(rows.map(|row| first.wrapping_add_signed(row as isize * stride)))
            };
            let tile = tile.get(tile_len::<K>(longest))?;
            let values = values.get::<O>(groups.len * strip.len * each)?;
            let mut missing = [K::default(); MAX_TILE_WIDTH];
            let mut upcoming = starts_of(groups.start);
            picks.resize(strip.len * each, Neighbours::missing());
            for (group, values) in (groups.start..).zip(values.chunks_mut(picks.len())) {
                let next = if group + 1 < groups.end() { starts_of(group + 1) } else { Vec::new() };
                let starts = std::mem::replace(&mut upcoming, next);
                // The rest of a window was read for earlier groups, if those were its neighbours.
                let unread = upcoming.iter().rev().step_by(2 * op.reach.min(longest) + 1);
                for (column, picks) in
                    (0..).step_by(K::width()).zip(picks.chunks_mut(K::width() * each))
                {
                    unread.clone().for_each(|&start| {
                        prefetch(cells.as_ptr().wrapping_add(start + column + K::width() - 1))
                    });
                    K::sort_gathered_tile(
                        &order.codec,
                        &cells[column..],
                        &starts,
                        picks.len() / each,
                        order.needed,
                        tile,
                        &mut missing,
                    );
                    let counted = |lane: usize| {
                        statistic
                            .counted(starts.len() - missing[lane].into() as usize, starts.len())
                    };
                    known.pick(statistic, &order, tile, counted, picks);
                }
                blend.write(picks, values);
            }
            let strides = [1, (strip.len * each) as isize, 0, each as isize];
            task.write(
                bytemuck::cast_slice(values),
                &Layout::new(&task.region().shape(), &strides, 0)?,
            )
        })
    }
}
