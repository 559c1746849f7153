//! Copying, joining and selecting.

use std::borrow::Cow;
use std::cmp::Reverse;

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{MoveOp, Output, Results};
use nthdim_core::{Layout, Result, Shape};

use crate::launch::{Launch, kernel, type_name, word};
use crate::lookup::{Lookup, nonzero};
use crate::program::Program;
use crate::walk::Walk;
use crate::{Gpu, Operand, Tensor, no_kernel};

/// The side of the squares that `kernels/transpose.cu` transposes in shared memory.
const TILE: usize = 32;

pub(crate) fn run(
    gpu: &'static Gpu,
    op: &MoveOp,
    inputs: &[Operand<'_>],
    output: &Output,
) -> Result<Results<Tensor>> {
    Ok(Results::from_buf([match *op {
        MoveOp::Copy => inputs[0].on(gpu)?.copy()?,
        MoveOp::Concat { axis } => concat(gpu, inputs, axis, output)?,
        MoveOp::Roll { ref shifts } => roll(&*inputs[0].on(gpu)?, shifts)?,
        MoveOp::Nonzero => return nonzero(gpu, inputs[0]),
        MoveOp::Gather { .. } | MoveOp::GatherAlong { .. } | MoveOp::Compress { .. } => {
            Lookup::new(&*inputs[0].on(gpu)?, op, &inputs[1..])?.gather()?
        }
        _ => return Err(no_kernel("for it")),
    }]))
}

/// The axes from the longest stride to the shortest. Repeated ones come first.
pub(crate) fn slowest_first(layout: &Layout) -> Shape {
    let mut axes: Shape = (0..layout.rank()).collect();
    axes.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs().wrapping_sub(1)));
    axes
}

/// The contiguous axis of each of two layouts of one shape, if those axes differ and are
/// long enough to fill most of a tile.
pub(crate) fn transposition(to: &Layout, from: &Layout) -> Option<[usize; 2]> {
    let grain = |layout: &Layout| {
        let is_long = |axis: usize| layout.shape()[axis] >= TILE / 4;
        (0..layout.rank()).find(|&axis| layout.strides()[axis].abs() == 1 && is_long(axis))
    };
    let (written, read) = (grain(to)?, grain(from)?);
    (from.strides()[written].unsigned_abs() > 1).then_some([written, read])
}

/// Copies `source`, converted and broadcast, to `target`, which it does not overlap.
pub(crate) fn copy_into(target: &Tensor, source: Operand<'_>) -> Result<()> {
    let (gpu, dtype, shape) = (target.gpu(), target.dtype(), target.shape());
    let mut program = Program::new(gpu);
    if source.dtype() != dtype {
        let value = program.input(source)?;
        let value = program.cast(value, dtype)?;
        return program.store(value, target);
    }
    let from = source.layout().broadcast_to(shape)?;
    let Some([written, read]) = transposition(target.layout(), &from) else {
        let value = program.input_as(source, word(dtype))?;
        return program.store(value, target);
    };
    let (source, strides) = (source.on(gpu)?, [from.strides(), target.layout().strides()]);
    let others = (0..shape.len()).filter(|axis| ![written, read].contains(axis));
    let planes = Walk::new(shape, others, &strides).padded(2);
    let sides = [read, written].map(|axis| Walk::new(shape, [axis], &strides));
    let tiles: usize = sides.iter().map(|side| side.size().div_ceil(TILE)).product();
    (Launch::new(kernel!("transpose")).alias("Word", type_name(word(dtype))).constant("TILE", TILE))
        .array("const Word* x", &*source)
        .array("Word* out", target)
        .walk("planes", &planes)
        .walk("read", &sides[0])
        .walk("written", &sides[1])
        .run(gpu, planes.size() * tiles)
}

/// The part of `x` with `len` positions along `axis`, from `start` on.
pub(crate) fn slab(x: &Tensor, axis: usize, start: usize, len: usize) -> Result<Tensor> {
    let picks = Picks::along(axis, Pick::Range { start, len, step: 1 }, x.shape());
    x.with_layout(picks.apply(x.layout())?)
}

fn concat(
    gpu: &'static Gpu,
    inputs: &[Operand<'_>],
    axis: usize,
    output: &Output,
) -> Result<Tensor> {
    let (result, mut start) = (Tensor::empty(gpu, output.dtype, &output.shape)?, 0);
    for &input in inputs.iter().filter(|input| input.layout().size() > 0) {
        let len = input.layout().shape()[axis];
        copy_into(&slab(&result, axis, start, len)?, input)?;
        start += len;
    }
    Ok(result)
}

/// Rolls one axis at a time, by copying its two parts in the opposite order.
fn roll(x: &Tensor, shifts: &[usize]) -> Result<Tensor> {
    let Some(axis) = shifts.iter().rposition(|&shift| shift > 0) else { return x.copy() };
    let (tail, head) = (shifts[axis], x.shape()[axis] - shifts[axis]);
    let parts = [slab(x, axis, head, tail)?, slab(x, axis, 0, head)?];
    let output = Output::new(x.dtype(), x.shape().into());
    let rolled = concat(x.gpu(), &parts.each_ref().map(Operand::from), axis, &output)?;
    if shifts[..axis].iter().any(|&shift| shift > 0) {
        roll(&rolled, &shifts[..axis])
    } else {
        Ok(rolled)
    }
}

/// Writes `values`, converted and broadcast, to all of `target`. They may overlap it, or be in the host's memory.
pub fn assign(target: &Tensor, values: Operand<'_>) -> Result<()> {
    if values.number().is_some() {
        return copy_into(target, values);
    }
    let mut values = values.moved_to(target.gpu())?;
    if values.may_overlap(target) {
        values = Cow::Owned(values.copy()?);
    }
    copy_into(target, (&*values).into())
}
