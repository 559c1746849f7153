//! The buffer that a block of a filter's input is copied to, with its halo.

use nthdim_core::op::{FilterOp, Footprint, Outside};
use nthdim_core::{Cut, Cuts, Dense, Layout, Region, Result, Shape, Strides, unravel};
use nthdim_kernels::copy::strided;
use nthdim_order::MAX_TILE_WIDTH;

use crate::moves::mirrored;

/// The geometry that all blocks of one call share. A block at the end of an axis fills only a part of it.
pub(super) struct Blocks {
    /// The axes of the array, from the outermost of the buffer to the innermost.
    pub order: Shape,
    /// The most results along each axis of the array.
    pub sides: Shape,
    /// The stride in the buffer of each axis of the array.
    pub strides: Shape,
    /// The cells in the buffer.
    pub cells: usize,
}

/// Neighbouring positions of a block along one axis.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    len: usize,
    /// The position in the array of the first, unless they hold the constant.
    source: Option<usize>,
    step: isize,
}

impl Blocks {
    /// A buffer with these `lens` along the axes of the array, which lie in this `order`.
    pub fn new(order: Shape, sides: Shape, lens: &[usize]) -> Self {
        let mut strides = sides.clone();
        let mut cells = 1;
        for &axis in order.iter().rev() {
            strides[axis] = cells;
            cells *= lens[axis];
        }
        Self { order, sides, strides, cells }
    }

    /// The length of a buffer, with room for a last vector that is not full.
    pub fn len(&self) -> usize {
        self.cells + MAX_TILE_WIDTH
    }

    pub fn cuts(&self) -> Cuts {
        self.sides.iter().map(|&side| Cut::every(side)).collect()
    }

    pub fn in_own_order(&self, by_axis: &[usize]) -> Shape {
        self.order.iter().map(|&axis| by_axis[axis]).collect()
    }

    /// A part of the buffer that starts at `offset`.
    pub fn layout(&self, shape: &[usize], offset: usize) -> Result<Layout> {
        Layout::new(
            shape,
            &self.strides.iter().map(|&stride| stride as isize).collect::<Strides>(),
            offset,
        )
    }

    /// The offsets of the cells of the window at the start of the buffer, ascending.
    pub fn window(&self, footprint: &Footprint) -> Result<Vec<usize>> {
        let counts =
            |&(cell, _): &(usize, usize)| footprint.cells.as_ref().is_none_or(|cells| cells[cell]);
        let whole = self.layout(&footprint.shape, 0)?;
        let mut offsets: Vec<usize> =
            whole.offsets().enumerate().filter(counts).map(|(_, offset)| offset).collect();
        offsets.sort_unstable();
        Ok(offsets)
    }

    /// Copies what the windows of `region` cover to the start of `buffer`.
    pub fn gather(
        &self,
        x: &Dense,
        op: &FilterOp,
        region: &Region,
        buffer: &mut [u8],
    ) -> Result<()> {
        let rank = region.len();
        let along = |axis: usize| {
            let window = op.footprint.shape[axis];
            let first = region[axis].start as i64 - (window / 2) as i64;
            runs(first, region[axis].len + window - 1, x.shape()[axis], op.outside)
        };
        let runs: Vec<Vec<Run>> = (0..rank).map(along).collect();
        let counts: Shape = runs.iter().map(Vec::len).collect();
        for piece in 0..counts.iter().product() {
            let choice = unravel(piece, &counts);
            let piece = || choice.iter().zip(&runs).map(|(&index, runs)| runs[index]);
            let shape: Shape = piece().map(|run| run.len).collect();
            let start = piece().zip(&self.strides).map(|(run, stride)| run.start * stride).sum();
            let to = self.layout(&shape, start)?;
            let source: Option<Shape> = piece().map(|run| run.source).collect();
            if let Some(source) = source {
                let steps: Strides = piece()
                    .zip(x.layout().strides())
                    .map(|(run, stride)| run.step * stride)
                    .collect();
                let from = Layout::new(&shape, &steps, x.layout().position(&source)?)?;
                strided(x.dtype(), (buffer, &to), (x.cells(), &from), false)?;
            } else if let Outside::Constant(bytes) = op.outside {
                let from = Layout::contiguous(&[])?.broadcast_to(&shape)?;
                strided(x.dtype(), (buffer, &to), (&bytes, &from), false)?;
            }
        }
        Ok(())
    }
}

/// The `count` positions from `first` on, along an axis of `len` that they may overhang.
fn runs(first: i64, count: usize, len: usize, outside: Outside) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut start = 0;
    while start < count {
        let position = first + start as i64;
        if let Some(inside) = usize::try_from(position).ok().filter(|&inside| inside < len) {
            let len = (len - inside).min(count - start);
            runs.push(Run { start, len, source: Some(inside), step: 1 });
            start += len;
            continue;
        }
        let source = match outside {
            Outside::Padding(mode) => Some(mirrored(mode, position, len as i64) as usize),
            Outside::Constant(_) => None,
        };
        if !runs.last_mut().is_some_and(|last| last.extend(source)) {
            runs.push(Run { start, len: 1, source, step: 0 });
        }
        start += 1;
    }
    runs
}

impl Run {
    /// Takes in the next position if its `source` continues the run, and says whether it does.
    fn extend(&mut self, source: Option<usize>) -> bool {
        match (self.source, source) {
            (None, None) => {}
            (Some(first), Some(next)) if self.len == 1 => {
                self.step = next as isize - first as isize
            }
            (Some(first), Some(next))
                if next as isize == first as isize + self.step * self.len as isize => {}
            _ => return false,
        }
        self.len += 1;
        true
    }
}
