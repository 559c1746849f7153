//! Reading an array's lanes in batches, and writing a lane of results for each.

use std::ops::Range;

use nthdim_core::shape::AxisSet;
use nthdim_core::{Cut, Cuts, Dense, Layout, Result, Shape, Strides, error, parallel, with_word};
use nthdim_order::{Key, OutputLanes, RowPrefetcher, Steps, StridedLanes, StridedLanesMut};

use super::LONG_LANE;
use super::scratch::Scratch;

const CACHE_LINE: usize = 64;
/// A batch of rows goes through several passes, which should all find it in the first cache.
const ROW_BATCH_BYTES: usize = 16 << 10;
/// Columns come in wider batches, so that memory is read in long enough pieces.
const COLUMN_BATCH_BYTES: usize = 256 << 10;
/// A block of lanes is meant to have this many elements, which fit a core's own cache.
pub const BLOCK_ELEMENTS: usize = 128 << 10;
/// Less work than this is not worth waking a thread for.
pub const TASK_ELEMENTS: usize = 1 << 16;

/// The lanes of a non-empty array, numbered in the row-major order of its other axes.
pub struct Lanes<'a, K> {
    cells: &'a [K],
    pub count: usize,
    pub len: usize,
    /// `None` if the lanes are the consecutive rows of `cells`.
    strided: Option<Box<Strided>>,
}

/// Lanes come in groups at a constant distance, and each is made of runs with a constant step.
struct Strided {
    groups: Layout,
    group: Steps,
    runs: Layout,
    run: Steps,
}

/// A layout as its last axis, and the places where that starts.
fn split_last(layout: &Layout) -> Result<(Layout, Steps)> {
    let layout = layout.coalesced();
    let Some(last) = layout.rank().checked_sub(1) else { return Ok((layout, Steps::new(1, 1))) };
    Ok((layout.select_axes(0..last)?, Steps::new(layout.shape()[last], layout.strides()[last])))
}

/// The start, the offset within `range` and the length of each piece that `range` covers.
fn pieces(
    starts: &Layout,
    steps: Steps,
    range: Range<usize>,
) -> impl Iterator<Item = (usize, usize, usize)> {
    let covered = range.start / steps.len..range.end.div_ceil(steps.len);
    starts.offsets_in(covered.clone()).zip(covered).map(move |(start, piece)| {
        let from = range.start.max(piece * steps.len);
        let skipped = (from - piece * steps.len) as isize * steps.stride;
        let len = range.end.min((piece + 1) * steps.len) - from;
        (start.wrapping_add_signed(skipped), from - range.start, len)
    })
}

impl<'a, K: Key> Lanes<'a, K> {
    /// The rows of `len` elements in `cells`.
    #[inline]
    pub fn rows(cells: &'a [K], len: usize) -> Self {
        Self { cells, count: cells.len() / len, len, strided: None }
    }

    /// The lanes along one axis.
    #[inline]
    pub fn along(x: &'a Dense, axis: usize) -> Result<Self> {
        Self::new(x, AxisSet::single(axis), x.layout())
    }

    /// The lanes over several axes, each in row-major order.
    #[inline]
    pub fn ordered(x: &'a Dense, axes: AxisSet) -> Result<Self> {
        Self::new(x, axes, x.layout())
    }

    /// The lanes over several axes, each in whichever order reads best.
    #[inline]
    pub fn unordered(x: &'a Dense, axes: AxisSet) -> Result<Self> {
        let layout = x.layout();
        if layout.is_contiguous() {
            return Self::new(x, axes, layout);
        }
        let mut shape = Shape::from_slice(x.shape());
        let mut strides = Strides::from_slice(layout.strides());
        let places: Shape = (0..shape.len()).filter(|&axis| axes.contains(axis)).collect();
        let mut sorted = places.clone();
        // Very short runs cost more than they save, so those axes go outside.
        sorted.sort_by_key(|&axis| {
            (shape[axis] >= 8, std::cmp::Reverse(strides[axis].unsigned_abs()))
        });
        let mut offset = layout.offset();
        for (&place, &axis) in places.iter().zip(&sorted) {
            let len = x.shape()[axis];
            let stride = layout.strides()[axis];
            shape[place] = len;
            strides[place] = stride.abs();
            offset = offset.wrapping_add_signed((len as isize - 1) * stride.min(0));
        }
        Self::new(x, axes, &Layout::new(&shape, &strides, offset)?)
    }

    #[inline]
    fn new(x: &'a Dense, axes: AxisSet, layout: &Layout) -> Result<Self> {
        let rank = layout.rank();
        let len = axes.count(layout.shape());
        let mut inner = (0..rank).skip_while(|&axis| !axes.contains(axis));
        if layout.is_contiguous()
            && inner.all(|axis| axes.contains(axis) || layout.shape()[axis] == 1)
        {
            return Ok(Self::rows(&x.cells()[layout.offset()..][..layout.size()], len));
        }
        let part = |within: bool| {
            split_last(
                &layout.select_axes((0..rank).filter(|&axis| axes.contains(axis) == within))?,
            )
        };
        let (groups, group) = part(false)?;
        let (runs, run) = part(true)?;
        let strided = Some(Box::new(Strided { groups, group, runs, run }));
        Ok(Self { cells: x.cells(), count: layout.size() / len, len, strided })
    }

    /// Whether neighbouring lanes lie closer together than the elements of one.
    #[inline]
    pub fn are_columns(&self) -> bool {
        self.strided.as_ref().is_some_and(|strided| {
            strided.group.len > 1
                && strided.group.stride.unsigned_abs() < strided.run.stride.unsigned_abs()
        })
    }

    /// How many lanes to work on at a time.
    #[inline]
    pub fn batch(&self) -> usize {
        let line = CACHE_LINE / size_of::<K>();
        let bytes = self.len * size_of::<K>();
        if self.count == 1 {
            1
        } else if self.are_columns() {
            let best = (COLUMN_BATCH_BYTES / bytes).clamp(line, 64 * line) / line * line;
            // Long lanes are costly enough to be shared out even if that splits cache lines.
            if self.len < 4096 {
                best
            } else {
                best.min(self.count.div_ceil(2 * parallel::threads()))
            }
        } else if self.len <= super::sort::SHORT_LANE {
            (ROW_BATCH_BYTES / bytes).max(1).next_multiple_of(line)
        } else {
            (ROW_BATCH_BYTES / bytes).max(1)
        }
    }

    /// Visits `part` of these lanes as grids, with the lane and the index where each starts in them.
    fn for_each_grid(
        &self,
        strided: &Strided,
        lanes: Range<usize>,
        part: Range<usize>,
        mut visit: impl FnMut(StridedLanes<'a, K>, usize, usize),
    ) {
        for (group, lane, count) in pieces(&strided.groups, strided.group, lanes) {
            for (run, index, len) in pieces(&strided.runs, strided.run, part.clone()) {
                let first = (group + run).wrapping_sub(strided.runs.offset());
                let lanes = Steps { len: count, ..strided.group };
                let along = Steps { len, ..strided.run };
                visit(StridedLanes::new(self.cells, first, lanes, along), lane, index);
            }
        }
    }

    /// `part` of each of these lanes as consecutive rows, gathered into `buffer` if need be.
    #[inline]
    pub fn read<'b>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        buffer: &'b mut Scratch,
    ) -> Result<&'b [K]> {
        match &self.strided {
            None => {
                assert!(lanes.len() == 1 || part.len() == self.len);
                Ok(&self.cells[lanes.start * self.len + part.start..][..lanes.len() * part.len()])
            }
            Some(strided) => self.gather(strided, lanes, part, buffer),
        }
    }

    fn gather<'b>(
        &'b self,
        strided: &Strided,
        lanes: Range<usize>,
        part: Range<usize>,
        buffer: &'b mut Scratch,
    ) -> Result<&'b [K]> {
        let Steps { len: run, stride } = strided.run;
        if lanes.len() == 1 && stride == 1 && part.start / run == (part.end - 1) / run {
            return Ok(&self.cells[self.positions(lanes.start)(part.start)..][..part.len()]);
        }
        let rows = buffer.get(lanes.len() * part.len())?;
        let copy = |part: Range<usize>, rows: &mut [K]| {
            let len = part.len();
            self.for_each_grid(strided, lanes.clone(), part, |grid, lane, index| {
                let lanes = Steps::new(grid.lanes().len, len as isize);
                let along = Steps::new(grid.along().len, 1);
                K::copy_grid(grid, StridedLanesMut::new(rows, lane * len + index, lanes, along));
            });
        };
        if lanes.len() > 1 {
            copy(part, rows);
        } else {
            parallel::for_each(
                part.step_by(LONG_LANE).zip(rows.chunks_mut(LONG_LANE)),
                |(start, row)| {
                    copy(start..start + row.len(), row);
                    Ok(())
                },
            )?;
        }
        Ok(rows)
    }

    /// These lanes as one grid. Columns stay side by side, which spares two transpositions.
    pub fn read_grid<'b>(
        &'b self,
        lanes: Range<usize>,
        buffer: &'b mut Scratch,
    ) -> Result<StridedLanes<'b, K>> {
        let count = lanes.len();
        let len = self.len;
        let Some(strided) = self.strided.as_deref().filter(|_| self.are_columns()) else {
            return Ok(StridedLanes::rows(self.read(lanes, 0..len, buffer)?, len));
        };
        // An odd number of cache lines in a row spreads a column over the cache's sets.
        let line = CACHE_LINE / size_of::<K>();
        let stride = (count.div_ceil(line) | 1) * line;
        let cells = buffer.get(stride * len)?;
        self.for_each_grid(strided, lanes, 0..len, |grid, lane, index| {
            let lanes = Steps::new(grid.lanes().len, 1);
            let along = Steps::new(grid.along().len, stride as isize);
            K::copy_grid(grid, StridedLanesMut::new(cells, index * stride + lane, lanes, along));
        });
        Ok(StridedLanes::new(cells, 0, Steps::new(count, 1), Steps::new(len, stride as isize)))
    }

    /// The memory of these lanes, as far as they exist and are columns, to fetch during other work.
    pub fn upcoming(&self, lanes: Range<usize>) -> RowPrefetcher {
        let mut upcoming = None;
        if let Some(strided) = self.strided.as_deref().filter(|_| lanes.start < self.count) {
            self.for_each_grid(
                strided,
                lanes.start..lanes.end.min(self.count),
                0..self.len,
                |grid, _, _| {
                    upcoming.get_or_insert_with(|| grid.upcoming());
                },
            );
        }
        upcoming.unwrap_or_default()
    }

    /// The position in the cells of each element of a lane.
    fn positions(&self, lane: usize) -> impl Fn(usize) -> usize {
        let start = |starts, steps, index| {
            pieces(starts, steps, index..index + 1).next().map_or(0, |piece| piece.0)
        };
        let strided = self.strided.as_deref();
        let first =
            strided.map_or(lane * self.len, |strided| start(&strided.groups, strided.group, lane));
        move |index| match strided {
            None => first + index,
            Some(Strided { runs, run, .. }) if runs.rank() == 0 => {
                first.wrapping_add_signed(index as isize * run.stride)
            }
            Some(Strided { runs, run, .. }) => {
                (first + start(runs, *run, index)).wrapping_sub(runs.offset())
            }
        }
    }

    /// The elements of a lane, one at a time.
    pub fn elements(&self, lane: usize) -> impl Fn(usize) -> K {
        let position = self.positions(lane);
        move |index| self.cells[position(index)]
    }
}

/// Cuts the axes of `x` that are not `reduced` into blocks that fit a core's cache, if a lane takes
/// `lane_len` elements there.
pub fn block_cuts(x: &Dense, reduced: AxisSet, lane_len: usize) -> Cuts {
    /// A block of columns has this many if the array does, so that its rows fill a few cache lines.
    const LEAST_COLUMNS: usize = 64;
    let stride = |axis: usize| x.layout().strides()[axis].unsigned_abs();
    let mut axes: Shape = (0..x.shape().len()).filter(|&axis| x.shape()[axis] > 1).collect();
    axes.sort_by_key(|&axis| stride(axis));
    let mut lanes = (BLOCK_ELEMENTS / lane_len.max(1)).max(1);
    if axes.first().is_some_and(|&innermost| !reduced.contains(innermost)) {
        lanes = lanes.next_multiple_of(LEAST_COLUMNS);
    }
    let mut cuts: Cuts = x.shape().iter().map(|&len| Cut::every(len)).collect();
    for axis in axes.into_iter().filter(|&axis| !reduced.contains(axis)) {
        cuts[axis].side = cuts[axis].side.min(lanes);
        lanes /= cuts[axis].side;
    }
    cuts
}

/// Fills each batch of the output's lanes, as consecutive rows of `len`, from lanes of `lanes.len`.
///
/// Threads take different batches, unless there are so few long lanes that they had better share each.
#[inline]
pub fn for_each_batch<K: Key, O: Key, S: Default>(
    lanes: &Lanes<'_, K>,
    batch: usize,
    output: (&mut [O], usize, usize),
    fill: impl Fn(&mut S, Range<usize>, &mut [O]) -> Result<()> + Sync,
) -> Result<()> {
    for_each_batch_of(lanes.count, lanes.len, batch, output, fill)
}

/// As [`for_each_batch`], for `count` lanes of `lane_len`.
#[inline]
pub fn for_each_batch_of<O: Key, S: Default>(
    count: usize,
    lane_len: usize,
    batch: usize,
    (output, len, inner): (&mut [O], usize, usize),
    fill: impl Fn(&mut S, Range<usize>, &mut [O]) -> Result<()> + Sync,
) -> Result<()> {
    if count == 1 {
        return fill(&mut S::default(), 0..1, output);
    }
    let output = OutputLanes::new(output, len, inner);
    let work = |(state, buffer): &mut (S, Scratch), task: OutputLanes<'_, O>| {
        task.chunks(batch).try_for_each(|mut output| {
            let lanes = output.lanes();
            if let Some(rows) = output.as_rows() {
                return fill(state, lanes, rows);
            }
            let rows = buffer.get(lanes.len() * len)?;
            fill(state, lanes, rows)?;
            output.write(rows);
            Ok(())
        })
    };
    if lane_len >= LONG_LANE && count.div_ceil(batch) < 2 * parallel::threads() {
        return work(&mut Default::default(), output);
    }
    // A thread fetches its next batch while it works, so where there are many it takes several.
    let several =
        (count / batch / (16 * parallel::threads())).min(16 * TASK_ELEMENTS / (batch * lane_len));
    let task = batch * TASK_ELEMENTS.div_ceil(batch * lane_len).max(several);
    parallel::for_each_with(output.chunks(task), || Ok(Default::default()), work)
}

/// Fills the lanes of `result` along `axis` from those of `x`, a batch of consecutive rows at a time.
#[inline]
pub fn map_rows<K: Key, O: Key, S: Default>(
    x: &Dense,
    axis: usize,
    result: &mut Dense,
    fill: impl Fn(&mut S, &[K], &mut [O]) -> Result<()> + Sync,
) -> Result<()> {
    if result.size() == 0 {
        return Ok(());
    }
    let lanes = Lanes::<K>::along(x, axis)?;
    let len = result.shape()[axis];
    let inner = result.shape()[axis + 1..].iter().product();
    let run = |output: &mut [O], inner: usize| {
        for_each_batch(
            &lanes,
            lanes.batch(),
            (output, len, inner),
            |(state, buffer): &mut (S, Scratch), batch, rows| {
                fill(state, lanes.read(batch, 0..lanes.len, buffer)?, rows)
            },
        )
    };
    if inner == 1 || len < 4096 || lanes.batch() * size_of::<O>() >= CACHE_LINE {
        return run(result.cells_mut()?, inner);
    }
    // Threads would fight over the cache lines that their long lanes share, so write rows first.
    let outer = lanes.count / inner;
    let mut rows = Dense::empty(result.dtype(), &[outer, inner, len])?;
    run(rows.cells_mut()?, 1)?;
    let columns = rows.with_layout(rows.layout().select_axes([0, 2, 1])?)?;
    crate::copy_into_part(result, &Layout::contiguous(columns.shape())?, &columns)
}

/// Fills `result` with the elements of `x` at the contiguous int64 `positions` along `axis`.
pub fn take(x: &Dense, positions: &Dense, axis: usize, result: &mut Dense) -> Result<()> {
    let len = x.shape()[axis];
    let stride = x.layout().strides()[axis];
    let mut strides = Strides::from_slice(x.layout().strides());
    strides[axis] = 0;
    let starts = Layout::new(positions.shape(), &strides, x.layout().offset())?;
    let positions = super::elements::<i64>(positions).chunks(TASK_ELEMENTS);
    with_word!(x.dtype(), W => {
    let cells = x.cells::<W>();
    let tasks = result.cells_mut::<W>()?.chunks_mut(TASK_ELEMENTS);
            parallel::for_each(tasks.zip(positions).enumerate(), |(task, (taken, positions))| {
                let starts = starts.offsets_in(task * TASK_ELEMENTS..usize::MAX);
                for ((taken, &position), start) in taken.iter_mut().zip(positions).zip(starts) {
                    *taken = cells[start.wrapping_add_signed(checked_position(position, len)? as isize * stride)];
                }
                Ok(())
            })
        })
}

#[inline]
pub fn checked_position(position: i64, len: usize) -> Result<usize> {
    let inside = usize::try_from(position).ok().filter(|&position| position < len);
    inside.ok_or_else(|| error!(Value, "position {position} is outside an axis of length {len}"))
}
