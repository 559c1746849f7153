//! Reductions of a program's results.
//!
//! The loop is arranged as a sequence of tables, each reduced down its columns. With one column a
//! table is a contiguous lane. Long tables are cut into segments whose states are merged in order.
//! The cuts depend on the shape alone, so the thread count cannot change a result.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim_core::op::{Output, ReduceOp, Reduction};
use nthdim_core::{DType, Dense, Result, Shape, parallel};
use nthdim_kernels::fold::{Folder, MAX_PLANES, ROWS_AT_ONCE};
use nthdim_kernels::map::{Level, cast_step};

use super::order::packed;
use super::reader::{InputReader, readers};
use super::{BLOCK, Interpreter, Loop, Program, ValueId, task_len};

/// The most lanes that are reduced side by side. One word of state for each fills 32 kB, a first-level cache.
const STRIP: usize = 4 * BLOCK;
/// The fewest elements in a segment: enough that merging its state with the next is a small part of the work.
const SEGMENT: usize = 64 * BLOCK;
/// Tables are cut until there are about this many pieces of work, which is several for each core.
const PIECES: usize = 256;

/// `count` tables of `rows` by `columns` elements.
#[derive(Clone, Copy, Debug)]
struct Tables {
    count: usize,
    rows: usize,
    columns: usize,
}

pub(super) fn reduce(
    program: &mut Program,
    mut value: ValueId,
    inputs: &[&Dense],
    walk: &Loop<'_>,
    op: &ReduceOp,
    output: &Output,
) -> Result<Dense> {
    let shape = walk.shape;
    let is_reduced = |axis: &usize| op.axes.contains(*axis);
    let row_major = Loop::row_major(shape);
    let counts_places = matches!(op.reduction, Reduction::ArgMin | Reduction::ArgMax);
    let walk = if counts_places && !walk.axes().filter(is_reduced).is_sorted() {
        &row_major
    } else {
        walk
    };
    let (tables, order) = arrange(walk, op);

    if let Some(dtype) = op.dtype {
        value = program.cast(value, dtype)?;
    }
    let folder = Folder::new(op.reduction, op.skip_nan, value.dtype, tables.rows, tables.columns);
    let result = program.cast(value, folder.input)?;
    program.finish(result);

    let mut out = Dense::empty(output.dtype, &output.shape)?;
    if out.size() == 0 {
        return Ok(out);
    }
    let aligned = walk.align(inputs, false)?;
    let inputs = if tables.rows == 0 { &[] } else { inputs };
    let readers = readers(inputs, &aligned, shape, (!order.is_sorted()).then_some(&order))?;
    TableReduction { program, readers: &readers, folder, tables, dtype: output.dtype }
        .run(out.cells_mut()?)?;

    let kept = order.iter().copied().filter(|axis| !is_reduced(axis));
    if kept.clone().is_sorted() {
        return Ok(out);
    }
    let transposed = out.with_layout(packed(&op.axes.reduce(shape, true), kept)?)?;
    crate::copy(&transposed)?.with_layout(out.layout().clone())
}

/// The tables that suit a reduction, and the order of axes that gives them.
#[inline]
fn arrange(walk: &Loop<'_>, op: &ReduceOp) -> (Tables, Shape) {
    let mut order: Shape = walk.axes().filter(|&axis| walk.shape[axis] != 1).collect();
    let is_reduced = |axis: &usize| op.axes.contains(*axis);
    let inner = order.iter().rposition(is_reduced).map_or(0, |last| last + 1);
    let size = |axes: &[usize]| axes.iter().map(|&axis| walk.shape[axis]).product::<usize>();
    let rows = op.axes.count(walk.shape);
    let columns = size(&order[inner..]);
    let count =
        order[..inner].iter().filter(|axis| !is_reduced(axis)).map(|&axis| walk.shape[axis]);
    let count: usize = count.product();
    if count == 1 {
        return (Tables { count, rows, columns }, order);
    }
    // Many tiny tables go side by side as one, so that vectors can run across them.
    if rows * columns < 8 || (2..32).contains(&columns) && rows * columns <= BLOCK / 2 {
        order.sort_by_key(|axis| !is_reduced(axis));
        return (Tables { count: 1, rows, columns: count * columns }, order);
    }
    order[..inner].sort_by_key(is_reduced);
    (Tables { count, rows, columns }, order)
}

struct TableReduction<'a> {
    program: &'a Program,
    readers: &'a [InputReader<'a>],
    folder: Folder,
    tables: Tables,
    dtype: DType,
}

impl TableReduction<'_> {
    #[inline]
    fn run(&self, out: &mut [u8]) -> Result<()> {
        let Tables { count, rows, columns } = self.tables;
        let task = task_len(self.program, count * rows.max(1) * columns);
        if task.is_none() && rows * columns < 2 * SEGMENT {
            return LaneReducer::new(self).reduce_lanes(0, out);
        }
        if (count, columns) == (1, 1) {
            // The first block often settles `any` and `all`, and then no thread need wake.
            let mut worker = LaneReducer::new(self);
            let mut state = [0; MAX_PLANES];
            let state = &mut state[..self.folder.planes()];
            if self.fold(
                &mut worker.interpreter,
                0..1,
                0..BLOCK.min(rows),
                state,
                &mut worker.scratch,
            )? {
                return self.finish(state, out, &mut worker.scratch);
            }
        }
        let threads = if task.is_some() { parallel::threads() } else { 1 };
        parallel::with_threads(threads, || self.run_in_tasks(task.unwrap_or(SEGMENT), out))
    }

    fn run_in_tasks(&self, task: usize, out: &mut [u8]) -> Result<()> {
        let Tables { count, rows, columns } = self.tables;
        let size = self.dtype.size();
        let strips = count * columns.div_ceil(BLOCK);
        let segments = (rows * columns.min(BLOCK) / SEGMENT).min(rows / 256).min(PIECES / strips);
        if segments > 1 && !self.folder.keeps_order {
            return self
                .run_in_segments(rows.div_ceil(segments).next_multiple_of(self.group()), out);
        }
        let shared_out = (count * columns / (2 * parallel::threads())).clamp(BLOCK / 4, STRIP);
        let lanes = (task / rows.max(1)).max(columns.min(shared_out));
        let lanes = lanes.next_multiple_of(if columns <= BLOCK / 2 { columns } else { 16 });
        parallel::for_each_in_runs(
            out.chunks_mut(lanes * size).enumerate(),
            || Ok(LaneReducer::new(self)),
            |worker, (index, out)| worker.reduce_lanes(index * lanes, out),
        )
    }

    fn run_in_segments(&self, segment: usize, out: &mut [u8]) -> Result<()> {
        let Tables { count, rows, columns } = self.tables;
        let planes = self.folder.planes();
        let strips: Vec<_> =
            self.strips(0..count * columns, LaneReducer::new(self).widest()).collect();
        let segments = rows.div_ceil(segment);
        let mut states: Vec<_> = (0..strips.len() * segments)
            .map(|i| vec![0; strips[i / segments].len() * planes])
            .collect();
        let settled = AtomicUsize::new(usize::MAX);
        parallel::for_each_in_runs(
            states.iter_mut().enumerate(),
            || Ok(LaneReducer::new(self)),
            |worker, (index, states)| {
                let lanes = strips[index / segments].clone();
                let start = index % segments * segment;
                let needless = strips.len() == 1 && settled.load(Ordering::Relaxed) < index;
                let rows = start..if needless { start } else { rows.min(start + segment) };
                if self.fold(&mut worker.interpreter, lanes, rows, states, &mut worker.scratch)? {
                    settled.fetch_min(index, Ordering::Relaxed);
                }
                Ok(())
            },
        )?;
        let mut worker = LaneReducer::new(self);
        let size = self.dtype.size();
        for (lanes, states) in strips.into_iter().zip(states.chunks_mut(segments)) {
            let (first, later) = states.split_at_mut(1);
            later.iter_mut().for_each(|later| self.folder.merge(&mut first[0], later));
            let out = &mut out[lanes.start * size..lanes.end * size];
            self.finish(&mut first[0], out, &mut worker.scratch)?;
        }
        Ok(())
    }

    /// Cuts a range of lanes into runs of at most `widest` that each lie in one table.
    #[inline]
    fn strips(&self, mut lanes: Range<usize>, widest: usize) -> impl Iterator<Item = Range<usize>> {
        let columns = self.tables.columns;
        std::iter::from_fn(move || {
            let start = lanes.start;
            lanes.start += lanes.len().min(widest).min(columns - start % columns);
            (start < lanes.start).then_some(start..lanes.start)
        })
    }

    /// How many rows of a narrow table make one block.
    #[inline]
    fn group(&self) -> usize {
        match self.tables {
            Tables { columns: 1, .. } => BLOCK,
            _ if self.folder.keeps_order => 1,
            Tables { columns: 256.., .. } => 1,
            Tables { rows, columns, .. } => (BLOCK / columns).min(rows / 8).max(1),
        }
    }

    /// Sets `states` to those of some rows of one table's lanes. Says whether later rows cannot change
    /// them, as when `any` has met a true element.
    fn fold(
        &self,
        interpreter: &mut Interpreter<'_>,
        lanes: Range<usize>,
        mut rows: Range<usize>,
        states: &mut [u64],
        spare: &mut [u64],
    ) -> Result<bool> {
        let folder = &self.folder;
        let level = interpreter.level;
        let columns = self.tables.columns;
        let column = lanes.start % columns;
        let group = self.group();
        let table = (lanes.start - column) * self.tables.rows;
        let grouped = columns > 1 && group > 1;
        let wide = &mut spare[..if grouped { group * states.len() } else { 0 }];
        folder.reset(states);
        if grouped {
            folder.reset(wide);
        }
        if let Some(all) = interpreter.borrow_all().filter(|_| columns > 1 && !grouped) {
            // With several rows at once, the states are loaded less often and more reads are in flight.
            while rows.len() >= ROWS_AT_ONCE {
                if rows.start % 1024 >= 1024 - ROWS_AT_ONCE {
                    parallel::check_interrupt()?;
                }
                let first = rows.start * columns + column;
                folder.push_table(
                    level,
                    states,
                    &all[(table + first) * folder.input.size()..],
                    first,
                );
                rows.start += ROWS_AT_ONCE;
            }
        }
        for (step, row) in rows.clone().step_by(group).enumerate() {
            if step % 4096 == 4095 {
                parallel::check_interrupt()?;
            }
            let first = row * columns + column;
            let xs = interpreter.block(table + first, lanes.len() * group.min(rows.end - row))?;
            if columns > 1 {
                folder.push_columns(level, if grouped { wide } else { states }, xs, first);
            } else if folder.push_rows(level, states, xs, first) {
                return Ok(true);
            }
        }
        if grouped {
            folder.merge(states, wide);
        }
        Ok(false)
    }

    /// Writes the results of `states` in the dtype that was asked for.
    fn finish(&self, states: &mut [u64], out: &mut [u8], spare: &mut [u64]) -> Result<()> {
        let lanes = out.len() >> self.dtype.size().trailing_zeros();
        let mut dtype = self.folder.output;
        let Some(mut step) = cast_step(dtype, self.dtype)? else {
            return self.folder.finish(states, out);
        };
        let (mut from, mut to) = bytemuck::cast_slice_mut(spare).split_at_mut(16 * lanes);
        self.folder.finish(states, &mut from[..lanes * dtype.size()])?;
        loop {
            let (kernel, reached) = step;
            let args = [&from[..lanes * dtype.size()], &[], &[]];
            let Some(next) = cast_step(reached, self.dtype)? else {
                return kernel.run(Level::new(), out, &args);
            };
            kernel.run(Level::new(), &mut to[..lanes * reached.size()], &args)?;
            (from, to, dtype, step) = (to, from, reached, next);
        }
    }
}

thread_local! {
    static CACHED_SCRATCH: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// One thread's part of a [`TableReduction`].
struct LaneReducer<'a> {
    job: &'a TableReduction<'a>,
    interpreter: Interpreter<'a>,
    /// Room for the states of a strip, twice.
    scratch: Vec<u64>,
}

impl<'a> LaneReducer<'a> {
    #[inline]
    fn new(job: &'a TableReduction<'a>) -> Self {
        let mut scratch = CACHED_SCRATCH.take();
        scratch.resize(2 * STRIP * MAX_PLANES, 0);
        Self { job, interpreter: Interpreter::new(job.program, job.readers), scratch }
    }

    #[inline]
    fn widest(&self) -> usize {
        let columns = self.job.tables.columns;
        let most = if self.interpreter.borrow_all().is_some() { STRIP } else { BLOCK };
        columns.div_ceil(columns.div_ceil(most)).next_multiple_of(16)
    }

    /// Fills `out` with the results of the lanes from `first` on.
    fn reduce_lanes(&mut self, first: usize, out: &mut [u8]) -> Result<()> {
        let job = self.job;
        let widest = self.widest();
        let size = self.job.dtype.size();
        let Tables { rows, columns, .. } = job.tables;
        let folder = &job.folder;
        let (states, spare) = self.scratch.split_at_mut(STRIP * MAX_PLANES);
        let end = first + (out.len() >> size.trailing_zeros());
        let mut start = first;
        while start < end {
            let short_rows = columns == 1 && (1..=BLOCK).contains(&rows);
            let lanes = match short_rows {
                true if end - start == 1 => start..end,
                true => start..end.min(start + BLOCK / rows),
                false => job.strips(start..end, widest).next().unwrap_or(start..end),
            };
            let states = &mut states[..lanes.len() * folder.planes()];
            if short_rows {
                folder.reset(states);
                let level = self.interpreter.level;
                folder.push_rows(
                    level,
                    states,
                    self.interpreter.block(start * rows, lanes.len() * rows)?,
                    0,
                );
            } else {
                job.fold(&mut self.interpreter, lanes.clone(), 0..rows, states, spare)?;
            }
            job.finish(
                states,
                &mut out[(start - first) * size..(lanes.end - first) * size],
                spare,
            )?;
            start = lanes.end;
        }
        Ok(())
    }
}

impl Drop for LaneReducer<'_> {
    #[inline]
    fn drop(&mut self) {
        CACHED_SCRATCH.set(std::mem::take(&mut self.scratch));
    }
}
