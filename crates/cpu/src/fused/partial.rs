//! A reduction of an array that comes in tiles, in any order.

use nthdim_core::op::{ReduceOp, Reduction};
use nthdim_core::{DType, Dense, Layout, Result, Shape, parallel};
use nthdim_kernels::fold::{Folder, ROWS_AT_ONCE};
use nthdim_kernels::map::Level;

use super::{BLOCK, cast};

/// With fewer lanes than this side by side, vectors would run mostly empty.
const FEWEST_COLUMNS: usize = 32;
/// The elements that are worth a task.
const TASK: usize = 1 << 18;

/// The reduction of the lanes that one tile has a part of.
///
/// Each tile gives the states of its lanes, as a vector of words. Those of tiles that have parts of
/// the same lanes are merged, and then finished.
pub struct Folding<'a> {
    op: &'a ReduceOp,
    whole: &'a [usize],
    lanes: usize,
    /// Whether the lanes advance side by side, a strip at a time. If not, each strip is one lane.
    by_columns: bool,
    folder: Folder,
}

impl<'a> Folding<'a> {
    /// For this many of the lanes of an array of `dtype` and of shape `whole`.
    pub fn new(op: &'a ReduceOp, dtype: DType, whole: &'a [usize], lanes: usize) -> Self {
        let last = whole.iter().rposition(|&len| len > 1);
        let by_columns =
            lanes >= FEWEST_COLUMNS && last.is_some_and(|last| !op.axes.contains(last));
        let dtype = op.dtype.unwrap_or(dtype);
        let spacing = if by_columns { lanes } else { 1 };
        let folder = Folder::new(op.reduction, op.skip_nan, dtype, op.axes.count(whole), spacing);
        Self { op, whole, lanes, by_columns, folder }
    }

    /// The lanes in a strip.
    fn width(&self) -> usize {
        if self.by_columns { BLOCK } else { 1 }
    }

    /// The states after the tile `x`, whose first element is at `start` in the whole.
    pub fn states(&self, x: &Dense, start: &[usize]) -> Result<Dense> {
        let is_reduced = |axis: &usize| self.op.axes.contains(*axis);
        let mut order: Shape = (0..start.len()).collect();
        order.sort_by_key(|axis| is_reduced(axis) != self.by_columns);
        let mut table = x.with_layout(x.layout().select_axes(order)?)?;
        for dtype in self.op.dtype.into_iter().chain([self.folder.input]) {
            table = if table.dtype() == dtype { table } else { cast(&table, dtype)? };
        }
        let table = crate::contiguous(&table)?;
        let size = self.folder.input.size();
        let bytes = &table.cells::<u8>()[table.layout().offset() * size..];
        let rows = x.size() / self.lanes;

        // The places in a whole lane where the tile's runs begin, if places matter.
        let reduced = |lens: &[usize]| {
            (0..lens.len()).filter(is_reduced).map(|axis| lens[axis]).collect::<Shape>()
        };
        let places = Layout::contiguous(&reduced(self.whole))?
            .window(&reduced(start), &reduced(x.shape()))?
            .coalesced();
        let (starts, run) = match places.strides().last() {
            _ if !matches!(self.op.reduction, Reduction::ArgMin | Reduction::ArgMax) => {
                (Layout::contiguous(&[])?, rows)
            }
            Some(1) => {
                (places.select_axes(0..places.rank() - 1)?, places.shape()[places.rank() - 1])
            }
            _ => (places, 1),
        };

        let folder = &self.folder;
        let level = Level::new();
        let words = self.width() * self.folder.planes();
        let fold = |strip: usize, states: &mut [u64]| {
            let lanes = states.len() / folder.planes();
            let column = strip * self.width();
            folder.reset(states);
            for (place, first) in starts.offsets().zip((0..rows).step_by(run)) {
                if !self.by_columns {
                    let blocks =
                        bytes[(strip * rows + first) * size..][..run * size].chunks(BLOCK * size);
                    for (xs, index) in blocks.zip((place..).step_by(BLOCK)) {
                        folder.push_rows(level, states, xs, index);
                    }
                    continue;
                }
                let row = |row: usize| {
                    (
                        &bytes[((first + row) * self.lanes + column) * size..],
                        (place + row) * self.lanes + column,
                    )
                };
                let grouped = run / ROWS_AT_ONCE * ROWS_AT_ONCE;
                for (xs, index) in (0..grouped).step_by(ROWS_AT_ONCE).map(row) {
                    folder.push_table(level, states, xs, index);
                }
                for (xs, index) in (grouped..run).map(row) {
                    folder.push_columns(level, states, &xs[..lanes * size], index);
                }
            }
        };
        let mut states = Dense::empty(DType::U64, &[self.lanes * folder.planes()])?;
        let strips = TASK.div_ceil(rows * self.width());
        parallel::for_each(
            states.cells_mut()?.chunks_mut(strips * words).enumerate(),
            |(task, states)| {
                (task * strips..)
                    .zip(states.chunks_mut(words))
                    .for_each(|(strip, states)| fold(strip, states));
                Ok(())
            },
        )?;
        Ok(states)
    }

    /// Merges `later` into `states`.
    pub fn merge(&self, states: &mut Dense, later: &mut Dense) -> Result<()> {
        let words = self.width() * self.folder.planes();
        for (states, later) in
            states.cells_mut()?.chunks_mut(words).zip(later.cells_mut()?.chunks_mut(words))
        {
            self.folder.merge(states, later);
        }
        Ok(())
    }

    /// The results of the lanes, as an array of this dtype and shape.
    pub fn finish(&self, states: &mut Dense, dtype: DType, shape: &[usize]) -> Result<Dense> {
        let mut results = Dense::empty(self.folder.output, shape)?;
        let folder = &self.folder;
        let strips = states.cells_mut()?.chunks_mut(self.width() * folder.planes());
        for (states, out) in
            strips.zip(results.cells_mut()?.chunks_mut(self.width() * folder.output.size()))
        {
            folder.finish(states, out)?;
        }
        if folder.output == dtype { Ok(results) } else { cast(&results, dtype) }
    }
}
