//! Short cuts for small contiguous arrays, on which setting up a loop would be most of the work.
//!
//! They call the very kernels that the general route would, and give `None` for all that is not
//! plain, errors included.

use std::sync::OnceLock;

use nthdim_core::op::{Func, Reduction};
use nthdim_core::{ByteOrder, DType, Dense};
use nthdim_kernels::fold::{Folder, MAX_PLANES};
use nthdim_kernels::map::{Kernel, Level, Rows, cast_step, gather};

use super::program::{Instruction, Origin};
use super::{BLOCK, Program, interpreter};

/// The bytes of an array that is small, contiguous and in native byte order.
#[inline(always)]
fn plain(x: &Dense) -> Option<&[u8]> {
    let layout = x.layout();
    let mut len = 1;
    for (&axis, &stride) in layout.shape().iter().zip(layout.strides()).rev() {
        if stride != len as isize && axis != 1 {
            return None;
        }
        len *= axis;
    }
    let size = x.dtype().size();
    ((1..=BLOCK).contains(&len) && x.byte_order() == ByteOrder::NATIVE)
        .then(|| &x.cells()[layout.offset() * size..][..len * size])
}

/// The only step of `func` on operands of `dtype` (after a bool, for `where`), and its result's dtype.
#[inline(always)]
fn only_step(func: Func, dtype: DType) -> Option<&'static (Instruction, DType)> {
    type Entry = OnceLock<Option<(Instruction, DType)>>;
    static STEPS: [[Entry; DType::NUMERIC.len()]; Func::ALL.len()] =
        [const { [const { OnceLock::new() }; _] }; _];
    let find = || {
        let mut program = Program::default();
        let dtypes = [if func == Func::Where { DType::Bool } else { dtype }, dtype, dtype];
        let operands: Vec<_> = dtypes[..func.arity()].iter().map(|&x| program.input(x)).collect();
        let result = program.apply(func, &operands).ok()?;
        let copy = Instruction {
            kernel: Kernel::COPY,
            args: [Some(result.place), None, None],
            size: 0,
            register: 0,
        };
        (program.steps.len() <= 1)
            .then(|| (program.steps.first().copied().unwrap_or(copy), result.dtype))
    };
    STEPS[func as usize][dtype.numeric_index()?].get_or_init(find).as_ref()
}

/// `func` of operands that have one dtype and one shape, except that one of them may be 0-d.
#[inline(always)]
pub fn map<const N: usize>(func: Func, operands: [&Dense; N]) -> Option<Dense> {
    let dtype = operands[N - 1].dtype();
    let (step, output) = only_step(func, dtype).filter(|_| N == func.arity())?;
    let full = if operands[0].shape().is_empty() { operands[N - 1] } else { operands[0] };
    let mut bytes = [&[][..]; N];
    let mut repeated = None;
    for (position, x) in operands.into_iter().enumerate() {
        let is_condition = func == Func::Where && position == 0;
        if x.dtype() != if is_condition { DType::Bool } else { dtype } {
            return None;
        } else if !x.shape().iter().eq(full.shape()) {
            (x.shape().is_empty() && repeated.replace(position).is_none()).then_some(())?;
        }
        bytes[position] = plain(x)?;
    }
    let run = |bytes: [&[u8]; N], out: &mut [u8]| {
        let arg =
            |arg| if let Some(Origin::Input(i)) = arg { bytes[usize::from(i)] } else { &[][..] };
        step.kernel.run(
            Level::new(),
            out,
            &[arg(step.args[0]), arg(step.args[1]), arg(step.args[2])],
        )
    };
    full.like(*output, |out| match repeated {
        None => run(bytes, out),
        Some(position) => interpreter::with_block(|register| {
            let dtype = operands[position].dtype();
            let len = full.size();
            let mut bytes = bytes;
            let register = &mut register[..len * dtype.size()];
            let rows = Rows { start: 0, len, step: 0, stride: 0 };
            gather(Level::new(), dtype, register, bytes[position], &rows);
            bytes[position] = register;
            run(bytes, out)
        }),
    })
    .ok()
}

/// The kernel that converts between two dtypes, if one is enough.
#[inline(always)]
fn one_step_cast(from: DType, to: DType) -> Option<Kernel> {
    if from == to {
        return Some(Kernel::COPY);
    }
    let (kernel, reached) = cast_step(from, to).ok()??;
    (reached == to).then_some(kernel)
}

/// The values of `x` in another dtype.
#[inline]
pub fn cast(x: &Dense, dtype: DType) -> Option<Dense> {
    let bytes = plain(x)?;
    let kernel = one_step_cast(x.dtype(), dtype)?;
    x.like(dtype, |out| kernel.run(Level::new(), out, &[bytes, &[], &[]])).ok()
}

/// A reduction of all of `x`.
#[inline]
pub fn reduce(x: &Dense, reduction: Reduction, skip_nan: bool) -> Option<Dense> {
    let bytes = plain(x)?;
    let dtype = reduction.dtype(x.dtype(), None).ok()?;
    let folder = Folder::new(reduction, skip_nan, x.dtype(), x.size(), 1);
    let cast = one_step_cast(folder.output, dtype).filter(|_| folder.input == x.dtype())?;
    let mut states = [0; MAX_PLANES];
    let mut result = [0u64; 2];
    let states = &mut states[..folder.planes()];
    let result = &mut bytemuck::bytes_of_mut(&mut result)[..folder.output.size()];
    folder.reset(states);
    folder.push_rows(Level::new(), states, bytes, 0);
    folder.finish(states, result).ok()?;
    Dense::scalar(dtype, |out| cast.run(Level::new(), out, &[result, &[], &[]])).ok()
}
