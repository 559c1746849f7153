//! Operations that move elements without looking at their values.

mod concat;
mod pad;
mod scatter;
mod take;

pub(crate) use self::pad::mirrored;
use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::{MoveOp, Output, Results};
use nthdim_core::{DType, Dense, Layout, Result, parallel};
use nthdim_kernels::coordinates;
use nthdim_kernels::copy::strided;
use nthdim_kernels::lookup::Lookup;
use smallvec::{SmallVec, smallvec};

use self::concat::concat;
use self::pad::pad;
pub use self::scatter::{Places, fitted, scatter};
pub use self::take::count_true;
use self::take::{compress, gather, nonzero, repeat};
use crate::{contiguous, copy};

/// The bytes that one task copies. They fit a second-level cache, and take longer than waking a thread.
const TASK_BYTES: usize = 256 << 10;

pub(crate) fn run(op: &MoveOp, inputs: &[&Dense], outputs: &[Output]) -> Result<Results<Dense>> {
    let x = inputs[0];
    let others = &inputs[1..];
    let shape = &outputs[0].shape;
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
        let tail = shifts[axis];
        let head = x.shape()[axis] - shifts[axis];
        [(0, head, tail), (tail, 0, head)].into_iter().try_for_each(|(at, start, len)| {
            let to = along(to, axis, range(at, len, 1))?;
            let from = along(from, axis, range(start, len, 1))?;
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
    let row_bytes = (width * size).max(1);
    let source = &x.cells::<u8>()[x.layout().offset() * size..];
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
