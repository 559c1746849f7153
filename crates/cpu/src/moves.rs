//! Concatenation, padding, and selection by index or mask.

use std::borrow::Cow;

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{self, Input, MoveOp, Output, PadMode, Results};
use nthdim_core::shape::Tuple;
use nthdim_core::{DType, Dense, Layout, Result, Run, Runs, bail, error, parallel};
use nthdim_kernels::copy::strided;
use nthdim_kernels::lookup::Lookup;
use nthdim_kernels::mask::Mask;
use nthdim_kernels::{coordinates, sequence};
use smallvec::{SmallVec, smallvec};

use crate::copy::buffers_overlap;
use crate::{cast, contiguous, copy, copy_into_part, to_byte_order};

const TASK_BYTES: usize = 256 << 10;

pub(crate) fn run(op: &MoveOp, inputs: &[&Dense], outputs: &[Output]) -> Result<Results<Dense>> {
    let (x, others, shape) = (inputs[0], &inputs[1..], &outputs[0].shape);
    Ok(smallvec![match *op {
        MoveOp::Copy => copy(x)?,
        MoveOp::Concat { axis } => concat(inputs, axis, &outputs[0])?,
        MoveOp::Gather { axis } =>
            gather(x, &Lookup::new(x.layout(), axis, others, shape)?, shape)?,
        MoveOp::GatherAlong { axis } => {
            gather(x, &Lookup::along(x.layout(), axis, others[0], shape)?, shape)?
        }
        MoveOp::Compress { axis } => compress(x, axis, others[0])?,
        MoveOp::Nonzero => return nonzero(x),
        MoveOp::Repeat { axis } => repeat(x, axis, others[0])?,
        MoveOp::Roll { ref shifts } => roll(x, shifts)?,
        MoveOp::Triangle { upper, k } => triangle(x, upper, k)?,
        MoveOp::Pad { ref widths, mode } => pad(x, widths, mode, others.first().copied(), shape)?,
        MoveOp::Ravel { shape: ref whole } => ravel(inputs, whole, shape)?,
        MoveOp::Unravel { ref shape } => return unravel(x, shape),
    }])
}

fn range(start: usize, len: usize, step: isize) -> Pick {
    Pick::Range { start, len, step }
}

fn along(layout: &Layout, axis: usize, pick: Pick) -> Result<Layout> {
    Picks::along(axis, pick, layout.shape()).apply(layout)
}

fn concat(inputs: &[&Dense], axis: usize, output: &Output) -> Result<Dense> {
    let (dtype, shape) = (output.dtype, &output.shape);
    let mut target = Dense::empty(dtype, shape)?;
    let (whole, mut cells) = (target.layout().clone(), target.cells_mut::<u8>()?);
    let mut converted: SmallVec<[Cow<'_, Dense>; 3]> = SmallVec::new();
    for &x in inputs.iter().filter(|x| x.size() > 0) {
        converted.push(if x.dtype() == dtype {
            Cow::Borrowed(x)
        } else {
            Cow::Owned(cast(x, dtype)?)
        });
    }
    let rows: usize = shape[..axis].iter().product();
    if rows == 1 {
        // Each input has its own stretch of the result. Threads share the inputs if those are short.
        let short = converted.iter().all(|x| x.size() * dtype.size() <= 4 * TASK_BYTES);
        let shared = short && cells.len() > TASK_BYTES;
        let mut tasks = converted
            .iter()
            .map(|x| (x, cells.split_off_mut(..x.size() * dtype.size()).unwrap_or_default()));
        let write = |(x, cells): (&Cow<'_, Dense>, &mut [u8])| {
            if x.layout().is_contiguous() {
                return crate::copy_bytes(
                    cells,
                    &x.cells()[x.layout().offset() * dtype.size()..][..cells.len()],
                );
            }
            strided(dtype, (cells, &Layout::contiguous(x.shape())?), (x.cells(), x.layout()), false)
        };
        if shared { parallel::for_each(tasks, write) } else { tasks.try_for_each(write) }?;
        return Ok(target);
    }
    // A band of the first axis gets all its inputs while it is in cache.
    let row_bytes = (cells.len() / shape[0].max(1)).max(1);
    let band = (TASK_BYTES.max(converted.len() << 12) / row_bytes).max(1);
    let band = if shape[0] < 4 * parallel::threads() { shape[0].max(1) } else { band };
    parallel::for_each(cells.chunks_mut(band * row_bytes).enumerate(), |(task, cells)| {
        let height = cells.len() / row_bytes;
        let (to, mut start) = (along(&whole, 0, range(0, height, 1))?, 0);
        converted.iter().try_for_each(|x| {
            let to = along(&to, axis, range(start, x.shape()[axis], 1))?;
            start += x.shape()[axis];
            let from = along(x.layout(), 0, range(task * band, height, 1))?;
            strided(dtype, (cells, &to), (x.cells(), &from), false)
        })
    })?;
    Ok(target)
}

fn gather(x: &Dense, lookup: &Lookup<'_>, shape: &[usize]) -> Result<Dense> {
    let mut target = Dense::empty(x.dtype(), shape)?;
    lookup.gather(x.dtype(), x.cells(), target.cells_mut()?)?;
    Ok(target)
}

fn gathered(layout: &Layout, axis: usize, indices: &[&Dense]) -> Result<nthdim_core::Shape> {
    let inputs: SmallVec<[Input<'_>; 3]> = indices.iter().map(|&index| index.into()).collect();
    op::gathered(layout.shape(), axis, &inputs)
}

fn take(x: &Dense, axis: usize, indices: &[&Dense]) -> Result<Dense> {
    let shape = gathered(x.layout(), axis, indices)?;
    gather(x, &Lookup::new(x.layout(), axis, indices, &shape)?, &shape)
}

fn packed(mask: &Dense) -> Result<Mask> {
    let mask = match mask.dtype() {
        DType::Bool | DType::I8 | DType::U8 => contiguous(mask)?,
        _ => Cow::Owned(cast(mask, DType::Bool)?),
    };
    Mask::new(mask.contiguous_cells().unwrap_or_default())
}

/// The number of elements of `x` that are not zero.
pub fn count_true(x: &Dense) -> Result<usize> {
    Ok(packed(x)?.count())
}

fn nonzero(x: &Dense) -> Result<Results<Dense>> {
    let mask = packed(x)?;
    (0..x.shape().len()).map(|axis| mask.coordinates(x.shape(), axis)).collect()
}

fn as_run(layout: &Layout) -> Option<Run> {
    layout.step().map(|stride| Run { start: layout.offset(), len: layout.size(), stride })
}

fn compress(x: &Dense, axis: usize, mask: &Dense) -> Result<Dense> {
    if mask.shape() != x.shape() {
        return take(x, axis, &nonzero(mask)?.iter().collect::<SmallVec<[_; 3]>>());
    }
    let x = if x.layout().step().is_some() { Cow::Borrowed(x) } else { contiguous(x)? };
    packed(mask)?.compress(&x, as_run(x.layout()).unwrap_or_default())
}

fn repeat(x: &Dense, axis: usize, counts: &Dense) -> Result<Dense> {
    // A copy, which no other thread can change between the sum and the use.
    let counts = copy(counts)?;
    let mut total = 0usize;
    for &count in counts.cells::<i64>() {
        let count =
            usize::try_from(count).map_err(|_| error!(Value, "count {count} is negative"))?;
        total = total.saturating_add(count);
    }
    take(x, axis, &[&sequence::repeated_positions(counts.cells(), total)?])
}

/// Each shifted axis has two parts that trade places, so the result is copied as blocks.
fn roll(x: &Dense, shifts: &[usize]) -> Result<Dense> {
    fn blocks(
        target: &mut Dense,
        to: &Layout,
        x: &Dense,
        from: &Layout,
        shifts: &[usize],
    ) -> Result<()> {
        let Some(axis) = shifts.iter().rposition(|&shift| shift > 0) else {
            parallel::check_interrupt()?;
            return strided(x.dtype(), (target.cells_mut()?, to), (x.cells(), from), false);
        };
        let (tail, head) = (shifts[axis], x.shape()[axis] - shifts[axis]);
        [(0, head, tail), (tail, 0, head)].into_iter().try_for_each(|(at, start, len)| {
            let (to, from) =
                (along(to, axis, range(at, len, 1))?, along(from, axis, range(start, len, 1))?);
            blocks(target, &to, x, &from, &shifts[..axis])
        })
    }
    let mut target = Dense::empty(x.dtype(), x.shape())?;
    if x.size() > 0 {
        blocks(&mut target, &Layout::contiguous(x.shape())?, x, x.layout(), shifts)?;
    }
    Ok(target)
}

fn triangle(x: &Dense, upper: bool, k: isize) -> Result<Dense> {
    let (size, &[.., height, width]) = (x.dtype().size(), x.shape()) else { return copy(x) };
    let (x, mut target) = (contiguous(x)?, Dense::empty(x.dtype(), x.shape())?);
    let (row_bytes, source) =
        ((width * size).max(1), &x.cells::<u8>()[x.layout().offset() * size..]);
    let band = TASK_BYTES.div_ceil(row_bytes);
    let tasks = target.cells_mut::<u8>()?.chunks_mut(band * row_bytes).enumerate();
    parallel::for_each(tasks, |(task, cells)| {
        for (row, cells) in (task * band..).zip(cells.chunks_mut(row_bytes)) {
            let edge =
                ((row % height) as isize).saturating_add(k).saturating_add(isize::from(!upper));
            let edge = edge.clamp(0, width as isize) as usize * size;
            let (kept, zeroed) =
                if upper { (edge..row_bytes, 0..edge) } else { (0..edge, edge..row_bytes) };
            cells[kept.clone()].copy_from_slice(&source[row * row_bytes..][kept]);
            cells[zeroed].fill(0);
        }
        Ok(())
    })?;
    Ok(target)
}

/// Pads one axis after another, so that the corners come from the padding of the earlier ones.
fn pad(
    x: &Dense,
    widths: &[[usize; 2]],
    mode: Option<PadMode>,
    constants: Option<&Dense>,
    shape: &[usize],
) -> Result<Dense> {
    let mut target = Dense::empty(x.dtype(), shape)?;
    let whole = target.layout().clone();
    let mut start: nthdim_core::Shape = widths.iter().map(|width| width[0]).collect();
    let mut filled = nthdim_core::Shape::from_slice(x.shape());
    copy_into_part(&mut target, &whole.window(&start, &filled)?, x)?;
    for (axis, &[before, after]) in widths.iter().enumerate() {
        let len = x.shape()[axis];
        let inside = whole.window(&start, &filled)?;
        (start[axis], filled[axis]) = (0, shape[axis]);
        let slab = whole.window(&start, &filled)?;
        for (side, first, width) in [(0, 0, before), (1, before + len, after)] {
            if width == 0 || slab.size() == 0 {
                continue;
            }
            let values = match (mode, constants) {
                (Some(mode), _) => {
                    let from = (first..first + width)
                        .map(|i| mirrored(mode, i as i64 - before as i64, len as i64));
                    let mut positions = Dense::empty(DType::I64, &[width])?;
                    positions
                        .cells_mut()?
                        .iter_mut()
                        .zip(from)
                        .for_each(|(cell, from)| *cell = from);
                    take(&target.with_layout(inside.clone())?, axis, &[&positions])?
                }
                (None, Some(constants)) => {
                    let pick = Picks(smallvec![Pick::At(axis), Pick::At(side)]);
                    constants.with_layout(pick.apply(constants.layout())?)?
                }
                (None, None) => bail!(Value, "there is nothing to pad with"),
            };
            copy_into_part(&mut target, &along(&slab, axis, range(first, width, 1))?, &values)?;
        }
    }
    Ok(target)
}

/// The position within `0..len` whose value goes to `position` outside it.
fn mirrored(mode: PadMode, position: i64, len: i64) -> i64 {
    let folded = |period: i64, turn: i64| {
        let position = position.rem_euclid(period.max(1));
        if position < len { position } else { turn - position }
    };
    match mode {
        PadMode::Edge => position.clamp(0, len - 1),
        PadMode::Wrap => position.rem_euclid(len),
        PadMode::Reflect => folded(2 * len - 2, 2 * len - 2),
        PadMode::Symmetric => folded(2 * len, 2 * len - 1),
    }
}

fn ravel(inputs: &[&Dense], whole: &[usize], shape: &[usize]) -> Result<Dense> {
    let inputs = inputs.iter().map(|x| contiguous(x)).collect::<Result<SmallVec<[_; 3]>>>()?;
    let cells: SmallVec<[_; 3]> = inputs.iter().filter_map(|x| x.contiguous_cells()).collect();
    let mut flat = Dense::empty(DType::I64, shape)?;
    coordinates::ravel(&cells, whole, flat.cells_mut()?)?;
    Ok(flat)
}

fn unravel(flat: &Dense, shape: &[usize]) -> Result<Results<Dense>> {
    let flat = contiguous(flat)?;
    let along = |axis| {
        let mut target = Dense::empty(DType::I64, flat.shape())?;
        let flat = flat.contiguous_cells().unwrap_or_default();
        coordinates::unravel(flat, shape, axis, target.cells_mut()?).map(|()| target)
    };
    (0..shape.len()).map(along).collect()
}

/// Which elements of a layout an assignment goes to.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Places<'a> {
    /// As [`MoveOp::Gather`] reads them.
    Indices { axis: usize, indices: &'a [&'a Dense] },
    /// As [`MoveOp::GatherAlong`] reads them.
    Along { axis: usize, indices: &'a Dense },
    /// As [`MoveOp::Compress`] reads them.
    Mask { axis: usize, mask: &'a Dense },
}

/// Assigns `values`, which have the same dtype and broadcast, to `places` in `part` of `target`.
///
/// `part` is a layout in the buffer of `target`. Indices are in native byte order. Inputs that
/// overlap the target act as if copied first, and nothing is written if an index is out of bounds.
pub fn scatter(
    target: &mut Dense,
    part: &Layout,
    places: Places<'_>,
    values: &Dense,
) -> Result<()> {
    if target.dtype() != values.dtype() {
        bail!(Type, "cannot copy {} to {}", values.dtype(), target.dtype());
    }
    let apart = |x: &Dense| if buffers_overlap(x, target) { copy(x) } else { Ok(x.clone()) };
    let values = apart(&*to_byte_order(values, target.byte_order())?)?;
    match places {
        Places::Indices { axis, indices } => {
            let indices = indices.iter().map(|x| apart(x)).collect::<Result<SmallVec<[_; 2]>>>()?;
            let indices: SmallVec<[&Dense; 2]> = indices.iter().collect();
            let shape = gathered(part, axis, &indices)?;
            write(target, &Lookup::new(part, axis, &indices, &shape)?, &values, &shape)
        }
        Places::Along { axis, indices } => {
            let (shape, indices) =
                (op::gathered_along(part.shape(), axis, indices.into())?, apart(indices)?);
            write(target, &Lookup::along(part, axis, &indices, &shape)?, &values, &shape)
        }
        Places::Mask { mask, .. } if mask.shape() == part.shape() && part.is_contiguous() => {
            let (mask, dtype) = (packed(mask)?, target.dtype());
            let from = fitted(values.layout(), &[mask.count()])?;
            let from = Runs::new(&from, 0..from.size()).next().unwrap_or_default();
            let cells = &mut target.cells_mut::<u8>()?[part.offset() * dtype.size()..];
            mask.expand(dtype, cells, values.cells(), from)
        }
        Places::Mask { axis, mask } => {
            op::check_mask(part.shape(), axis, mask.shape())?;
            let indices = nonzero(mask)?;
            let indices: SmallVec<[&Dense; 3]> = indices.iter().collect();
            scatter(target, part, Places::Indices { axis, indices: &indices }, &values)
        }
    }
}

fn write(target: &mut Dense, lookup: &Lookup<'_>, values: &Dense, shape: &[usize]) -> Result<()> {
    let mut values = values.with_layout(fitted(values.layout(), shape)?)?;
    if !lookup.can_scatter(values.layout()) {
        values = copy(&values)?;
    }
    lookup.scatter(values.dtype(), target.cells_mut()?, (values.cells(), values.layout()))
}

/// The layout of assigned values over `shape`: they broadcast, and may have extra leading axes of 1.
pub fn fitted(values: &Layout, shape: &[usize]) -> Result<Layout> {
    let extra = values.rank().saturating_sub(shape.len());
    let fitted = match extra {
        0 => values.broadcast_to(shape).ok(),
        _ if values.shape()[..extra].iter().any(|&len| len != 1) => None,
        _ => values.select_axes(extra..values.rank())?.broadcast_to(shape).ok(),
    };
    fitted.ok_or_else(|| {
        error!(Value, "cannot assign shape {} to shape {}", Tuple(values.shape()), Tuple(shape))
    })
}
