//! Elementwise work, as programs that run block by block.
//!
//! A [`Program`] is a list of kernels over blocks small enough to stay in the first cache. The
//! elements of the broadcast shape are numbered in one flat order, and each input is a `Source`
//! that lends or gathers any range of them. An eager operation is a program of one step and its
//! casts, so fusing steps cannot change a bit of the result.

mod machine;
mod program;
mod source;

use nthdim_core::{DType, Dense, Result, parallel};

use self::machine::Machine;
pub use self::program::{Program, Value};
use self::source::sources;

/// The most elements that a kernel sees at once when its result stays in cache.
const BLOCK: usize = 1024;
/// The elements in one task. A smaller array is not worth waking a thread for.
const TASK: usize = 64 * BLOCK;

/// A contiguous copy of `x` with its values converted to `dtype`. `x` is in native byte order.
pub fn cast(x: &Dense, dtype: DType) -> Result<Dense> {
    let mut program = Program::default();
    let input = program.input(x.dtype());
    let result = program.cast(input, dtype)?;
    program.finish(result);
    let mut out = Dense::empty(dtype, x.shape())?;
    fill(&program, &[x], x.shape(), out.cells_mut()?)?;
    Ok(out)
}

/// Writes the program's result at each element of `shape`, in row-major order.
fn fill(program: &Program, inputs: &[&Dense], shape: &[usize], out: &mut [u8]) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let sources = sources(inputs, shape, None)?;
    let size = program.dtype().size();
    if out.len() <= 2 * TASK * size {
        return Machine::new(program, &sources).write(0, out);
    }
    parallel::for_each_with(
        out.chunks_mut(TASK * size).enumerate(),
        || Ok(Machine::new(program, &sources)),
        |machine, (task, out)| machine.write(task * TASK, out),
    )
}
