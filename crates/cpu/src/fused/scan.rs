//! Running sums and products of a program's results.

use nthdim_core::op::ScanOp;
use nthdim_core::{DType, Dense, Result, parallel};
use nthdim_kernels::fold::{Carry, Scanner};
use smallvec::{SmallVec, smallvec};

use super::reader::readers;
use super::{BLOCK, Interpreter, Loop, Program, ValueId, cast, task_len};

/// Runs of the output that one carry goes through, each with its flat index, and their lanes.
type Task<'a> = (SmallVec<[(usize, &'a mut [u8]); 1]>, usize);

pub(super) fn scan(
    program: &mut Program,
    value: ValueId,
    inputs: &[&Dense],
    shape: &[usize],
    op: &ScanOp,
    dtype: DType,
) -> Result<Dense> {
    let scanner = Scanner::new(op.product, op.skip_nan, dtype);
    let value = program.cast(value, dtype)?;
    let result = program.cast(value, scanner.dtype)?;
    program.finish(result);
    let mut out = Dense::empty(scanner.dtype, shape)?;
    let len = out.size();
    let size = scanner.dtype.size();
    if len > 0 {
        let rows = shape[op.axis];
        let columns = shape[op.axis + 1..].iter().product();
        let aligned = Loop::row_major(shape).align(inputs, false)?;
        let readers = readers(inputs, &aligned, shape, None)?;
        let run = |interpreter: &mut Interpreter<'_>, (runs, lanes): Task<'_>| {
            let mut totals: SmallVec<[u64; 32]> = smallvec![0; 2 * lanes];
            let mut carry = Carry::new(&mut totals, rows);
            let level = interpreter.level;
            let blocks = runs.into_iter().flat_map(|(start, run)| {
                run.chunks_mut(BLOCK * size).zip((start..).step_by(BLOCK))
            });
            for (step, (out, start)) in blocks.enumerate() {
                if step % 4096 == 4095 {
                    parallel::check_interrupt()?;
                }
                let xs = interpreter.block(start, out.len() / size)?;
                scanner.run(level, &mut carry, out, xs)?;
            }
            Ok(())
        };
        let interpreter = || Ok(Interpreter::new(program, &readers));
        let cells = out.cells_mut()?;
        match task_len(program, 2 * len) {
            None => run(&mut interpreter()?, (smallvec![(0, cells)], columns))?,
            Some(task) => parallel::for_each_in_runs(
                tasks(cells, size, rows, columns, task),
                interpreter,
                run,
            )?,
        }
    }
    if scanner.dtype == dtype { Ok(out) } else { cast(&out, dtype) }
}

/// Whole tables where those are small or narrow, and otherwise strips of their columns.
fn tasks(out: &mut [u8], size: usize, rows: usize, columns: usize, task: usize) -> Vec<Task<'_>> {
    let table = rows * columns;
    if table <= task || columns < BLOCK / 2 {
        let len = task.next_multiple_of(table);
        let parts = out.chunks_mut(len * size).enumerate();
        return parts.map(|(index, out)| (smallvec![(index * len, out)], columns)).collect();
    }
    let width = columns.div_ceil(columns.div_ceil(4 * BLOCK).max(2));
    let strips = columns.div_ceil(width);
    let mut tasks: Vec<Task<'_>> = Vec::new();
    for (row, out) in out.chunks_mut(columns * size).enumerate() {
        for (strip, out) in out.chunks_mut(width * size).enumerate() {
            if row % rows == 0 {
                tasks.push((SmallVec::with_capacity(rows), out.len() / size));
            }
            tasks[row / rows * strips + strip].0.push((row * columns + strip * width, out));
        }
    }
    tasks
}
