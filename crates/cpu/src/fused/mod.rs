//! Elementwise work, as programs that run block by block.
//!
//! A [`Program`] is a list of kernels over blocks small enough to stay in the first cache. The
//! elements of the broadcast shape are numbered in one flat order, and each input has an `InputReader`
//! that borrows or gathers any range of them. The blocks go to an array, a reduction or a scan. An
//! eager operation is a program of one step and its casts, so fusing cannot change a bit of a result.

mod interpreter;
mod order;
mod partial;
mod program;
mod reader;
mod reduce;
mod scan;
pub mod small;
mod tally;
#[cfg(test)]
mod tests;

use nthdim_core::op::{Func, Op, Output};
use nthdim_core::{DType, Dense, Result, bail, parallel};
use smallvec::SmallVec;

use self::interpreter::Interpreter;
pub use self::order::Loop;
pub use self::partial::Folding;
pub use self::program::{Program, ValueId};
use self::reader::readers;
pub(crate) use self::tally::tally;

/// The most elements that a kernel sees at once. A block of the widest dtype takes 16 kB, half of a
/// first-level cache.
const BLOCK: usize = 1024;
/// Work, in the units of a program's cost, that takes about as long as waking a thread.
const THREAD_WAKE_COST: usize = 1 << 20;

/// A result this large fills most of a last-level cache, so the next operation would not find it there.
pub(crate) const UNCACHED_BYTES: usize = 16 << 20;

/// A way for an interpreter to fill part of an array, from a flat index on.
type FillPart = fn(&mut Interpreter<'_>, usize, &mut [u8]) -> Result<()>;

/// Computes one cast, elementwise function, reduction or scan.
#[inline]
pub(crate) fn run(op: &Op, inputs: &[&Dense], output: &Output) -> Result<Dense> {
    let mut program = Program::default();
    let values: SmallVec<[ValueId; 3]> = inputs.iter().map(|x| program.input(x.dtype())).collect();
    let (value, shape) = match op {
        Op::Map(func) => (program.apply(*func, &values)?, &output.shape[..]),
        _ => (values[0], inputs[0].shape()),
    };
    let walk = Loop::new(shape, inputs.iter().map(|x| x.layout()));
    conclude(&mut program, value, inputs, &walk, op, output)
}

/// Runs `program` over `walk` and hands `value` to `op`, if that is a reduction or a scan.
/// Otherwise the result is `value` in the dtype of `output`.
#[inline]
pub fn conclude(
    program: &mut Program,
    value: ValueId,
    inputs: &[&Dense],
    walk: &Loop<'_>,
    op: &Op,
    output: &Output,
) -> Result<Dense> {
    match op {
        Op::Reduce(op) => reduce::reduce(program, value, inputs, walk, op, output),
        Op::Scan(op) => scan::scan(program, value, inputs, walk.shape, op, output.dtype),
        _ => store(program, value, inputs, walk, output.dtype),
    }
}

/// A contiguous copy of `x` with its values converted to `dtype`. `x` is in native byte order.
pub fn cast(x: &Dense, dtype: DType) -> Result<Dense> {
    let mut program = Program::default();
    let value = program.input(x.dtype());
    store(&mut program, value, &[x], &Loop::row_major(x.shape()), dtype)
}

/// A copy that keeps the order and the repetitions of an array, so that work on it rounds as on the original.
pub fn snapshot(x: &Dense) -> Result<Dense> {
    let copy = Loop::new(x.shape(), [x.layout()].into_iter()).copy(x)?;
    if copy.shape() == x.shape() {
        Ok(copy)
    } else {
        copy.with_layout(copy.layout().broadcast_to(x.shape())?)
    }
}

#[inline]
fn store(
    program: &mut Program,
    value: ValueId,
    inputs: &[&Dense],
    walk: &Loop<'_>,
    dtype: DType,
) -> Result<Dense> {
    let result = program.cast(value, dtype)?;
    program.finish(result);
    if let ([], [x], None) = (&program.steps[..], inputs, walk.order())
        && (x.dtype(), x.shape()) == (dtype, walk.shape)
    {
        return crate::copy(x);
    }
    let mut out = Dense::empty(dtype, walk.shape)?;
    let cells = out.cells_mut()?;
    let write: FillPart = if cells.len() < UNCACHED_BYTES {
        |interpreter, start, out| interpreter.write(start, out)
    } else {
        |interpreter, start, out| interpreter.stream(start, out)
    };
    fill(program, inputs, walk, cells, write)?;
    if walk.order().is_some() { out.with_layout(walk.layout()?) } else { Ok(out) }
}

/// Replaces `target` with `func(target, other)`, converted to its dtype, without a temporary array.
///
/// `target` is contiguous and does not overlap `other`, which broadcasts to it. Both are in native byte order.
pub fn update(func: Func, target: &mut Dense, other: &Dense) -> Result<()> {
    let mut program = Program::default();
    let dtype = target.dtype();
    let layout = target.layout().clone();
    if !layout.is_contiguous() {
        bail!(Value, "the target is not contiguous");
    }
    let operands = [program.input(dtype), program.input(other.dtype())];
    let value = program.apply(func, &operands)?;
    let result = program.cast(value, dtype)?;
    program.finish(result);
    crate::copy::with_separate_buffers(target, &layout, other, |target, layout, other| {
        let out = &mut target.cells_mut::<u8>()?[layout.offset() * dtype.size()..];
        let out = &mut out[..layout.size() * dtype.size()];
        let inputs = [&Dense::empty(dtype, &[])?, other];
        let walk = Loop::row_major(layout.shape());
        fill(&program, &inputs, &walk, out, |interpreter, start, out| {
            interpreter.overwrite(start, out)
        })
    })
}

/// Has `write` put the program's results into `out`, part by part.
#[inline]
fn fill(
    program: &Program,
    inputs: &[&Dense],
    walk: &Loop<'_>,
    out: &mut [u8],
    write: FillPart,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let aligned = walk.align(inputs, true)?;
    let readers = readers(inputs, &aligned, walk.shape, walk.order())?;
    let size = program.dtype().size();
    let Some(task) = task_len(program, walk.shape.iter().product()) else {
        return write(&mut Interpreter::new(program, &readers), 0, out);
    };
    parallel::for_each_in_runs(
        out.chunks_mut(task * size).enumerate(),
        || Ok(Interpreter::new(program, &readers)),
        |interpreter, (index, out)| write(interpreter, index * task, out),
    )
}

/// How many of `len` elements make a task; `None` if they are not worth a second thread.
#[inline]
fn task_len(program: &Program, len: usize) -> Option<usize> {
    (len.saturating_mul(program.cost) >= 2 * THREAD_WAKE_COST).then(|| {
        // Long tasks keep two threads from faulting in the same huge page.
        let least = THREAD_WAKE_COST / 4 / program.cost;
        (len / (8 * parallel::threads())).clamp(least, 32 * least).max(1).next_multiple_of(BLOCK)
    })
}
