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
use super::source::{Source, sources};
use super::{BLOCK, Loop, Machine, Program, Value, task_len};

/// The most lanes that advance together.
const STRIP: usize = 4 * BLOCK;
/// The fewest elements in a segment.
const SEGMENT: usize = 64 * BLOCK;
/// Tables are cut until there are about this many pieces of work.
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
    mut value: Value,
    inputs: &[&Dense],
    walk: &Loop<'_>,
    op: &ReduceOp,
    output: &Output,
) -> Result<Dense> {
    let (shape, is_reduced) = (walk.shape, |axis: &usize| op.axes.contains(*axis));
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
    let sources = sources(inputs, &aligned, shape, (!order.is_sorted()).then_some(&order))?;
    Job { program, sources: &sources, folder, tables, dtype: output.dtype }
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
    let (rows, columns) = (op.axes.count(walk.shape), size(&order[inner..]));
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

struct Job<'a> {
    program: &'a Program,
    sources: &'a [Source<'a>],
    folder: Folder,
    tables: Tables,
    dtype: DType,
}

impl Job<'_> {
    #[inline]
    fn run(&self, out: &mut [u8]) -> Result<()> {
        let Tables { count, rows, columns } = self.tables;
        let task = task_len(self.program, count * rows.max(1) * columns);
        if task.is_none() && rows * columns < 2 * SEGMENT {
            return Worker::new(self).reduce_lanes(0, out);
        }
        if (count, columns) == (1, 1) {
            // The first block often settles `any` and `all`, and then no thread need wake.
            let (mut worker, mut state) = (Worker::new(self), [0; MAX_PLANES]);
            let state = &mut state[..self.folder.planes()];
            if self.fold(
                &mut worker.machine,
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
        let (Tables { count, rows, columns }, size) = (self.tables, self.dtype.size());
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
            || Ok(Worker::new(self)),
            |worker, (index, out)| worker.reduce_lanes(index * lanes, out),
        )
    }

    fn run_in_segments(&self, segment: usize, out: &mut [u8]) -> Result<()> {
        let (Tables { count, rows, columns }, planes) = (self.tables, self.folder.planes());
        let strips: Vec<_> = self.strips(0..count * columns, Worker::new(self).widest()).collect();
        let segments = rows.div_ceil(segment);
        let mut states: Vec<_> = (0..strips.len() * segments)
            .map(|i| vec![0; strips[i / segments].len() * planes])
            .collect();
        let settled = AtomicUsize::new(usize::MAX);
        parallel::for_each_in_runs(
            states.iter_mut().enumerate(),
            || Ok(Worker::new(self)),
            |worker, (index, states)| {
                let (lanes, start) = (strips[index / segments].clone(), index % segments * segment);
                let needless = strips.len() == 1 && settled.load(Ordering::Relaxed) < index;
                let rows = start..if needless { start } else { rows.min(start + segment) };
                if self.fold(&mut worker.machine, lanes, rows, states, &mut worker.scratch)? {
                    settled.fetch_min(index, Ordering::Relaxed);
                }
                Ok(())
            },
        )?;
        let (mut worker, size) = (Worker::new(self), self.dtype.size());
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

    /// Sets `states` to those of some rows of one table's lanes. Says whether they are settled.
    fn fold(
        &self,
        machine: &mut Machine<'_>,
        lanes: Range<usize>,
        mut rows: Range<usize>,
        states: &mut [u64],
        spare: &mut [u64],
    ) -> Result<bool> {
        let (folder, level, columns) = (&self.folder, machine.level, self.tables.columns);
        let (column, group) = (lanes.start % columns, self.group());
        let table = (lanes.start - column) * self.tables.rows;
        let grouped = columns > 1 && group > 1;
        let wide = &mut spare[..if grouped { group * states.len() } else { 0 }];
        folder.reset(states);
        if grouped {
            folder.reset(wide);
        }
        if let Some(all) = machine.lend_all().filter(|_| columns > 1 && !grouped) {
            // Several rows at once save trips to the states, and keep more of the memory busy.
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
            let xs = machine.block(table + first, lanes.len() * group.min(rows.end - row))?;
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
        let (lanes, mut dtype) =
            (out.len() >> self.dtype.size().trailing_zeros(), self.folder.output);
        let Some(mut step) = cast_step(dtype, self.dtype)? else {
            return self.folder.finish(states, out);
        };
        let (mut from, mut to) = bytemuck::cast_slice_mut(spare).split_at_mut(16 * lanes);
        self.folder.finish(states, &mut from[..lanes * dtype.size()])?;
        loop {
            let ((kernel, reached), args) = (step, [&from[..lanes * dtype.size()], &[], &[]]);
            let Some(next) = cast_step(reached, self.dtype)? else {
                return kernel.run(Level::new(), out, &args);
            };
            kernel.run(Level::new(), &mut to[..lanes * reached.size()], &args)?;
            (from, to, dtype, step) = (to, from, reached, next);
        }
    }
}

thread_local! {
    static SPARE: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// One thread's part of a [`Job`].
struct Worker<'a> {
    job: &'a Job<'a>,
    machine: Machine<'a>,
    /// Room for the states of a strip, twice.
    scratch: Vec<u64>,
}

impl<'a> Worker<'a> {
    #[inline]
    fn new(job: &'a Job<'a>) -> Self {
        let mut scratch = SPARE.take();
        scratch.resize(2 * STRIP * MAX_PLANES, 0);
        Self { job, machine: Machine::new(job.program, job.sources), scratch }
    }

    #[inline]
    fn widest(&self) -> usize {
        let (columns, most) = (
            self.job.tables.columns,
            if self.machine.lend_all().is_some() { STRIP } else { BLOCK },
        );
        columns.div_ceil(columns.div_ceil(most)).next_multiple_of(16)
    }

    /// Fills `out` with the results of the lanes from `first` on.
    fn reduce_lanes(&mut self, first: usize, out: &mut [u8]) -> Result<()> {
        let (job, widest, size) = (self.job, self.widest(), self.job.dtype.size());
        let (Tables { rows, columns, .. }, folder) = (job.tables, &job.folder);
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
                let level = self.machine.level;
                folder.push_rows(
                    level,
                    states,
                    self.machine.block(start * rows, lanes.len() * rows)?,
                    0,
                );
            } else {
                job.fold(&mut self.machine, lanes.clone(), 0..rows, states, spare)?;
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

impl Drop for Worker<'_> {
    #[inline]
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.scratch));
    }
}
