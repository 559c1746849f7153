//! Pairing elements of a stored array with elements in memory, chunk by chunk and block by block.
//!
//! A selection is a run of evenly spaced positions on each axis, repeated at each of a list of
//! points. A basic slice has one point, at the origin; on an axis that points index, the run is the
//! single position 0. So both kinds of indexing take the same path.

use std::ops::Range;

use nthdim_core::{Layout, Result, Shape, Strides};
use smallvec::SmallVec;

use crate::zarr::meta::Meta;
use crate::{Points, Subset};

/// The coordinates of the cell with this row-major index.
pub fn unravel(mut index: usize, grid: &[usize]) -> Shape {
    let mut place = Shape::from_slice(grid);
    for coordinate in place.iter_mut().rev() {
        (*coordinate, index) = (index % *coordinate, index / *coordinate);
    }
    place
}

pub fn ravel(place: &[usize], grid: &[usize]) -> usize {
    place.iter().zip(grid).fold(0, |index, (coordinate, count)| index * count + coordinate)
}

/// Ascending positions on one axis, and the distance between their partners in memory.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    step: usize,
    len: usize,
    stride: isize,
}

impl Run {
    /// How many cells of this side it touches.
    fn cells(&self, side: usize) -> usize {
        let last = self.start + (self.len - 1) * self.step;
        if self.step >= side { self.len } else { last / side - self.start / side + 1 }
    }

    /// The `nth` cell that it touches, how many positions come before that, and its part there.
    fn in_cell(&self, side: usize, nth: usize) -> (usize, usize, Self) {
        let skipped = match self.step >= side {
            true => nth,
            false => {
                ((self.start / side + nth) * side).saturating_sub(self.start).div_ceil(self.step)
            }
        };
        let first = self.start + skipped * self.step;
        let len = (self.len - skipped).min((side - first % side).div_ceil(self.step));
        (first / side, skipped, Self { start: first % side, len, ..*self })
    }
}

/// The two grids that cut an array.
#[derive(Clone, Copy)]
pub enum Level {
    Chunks,
    Blocks,
}

#[derive(Clone, Copy, Default)]
pub struct Point {
    /// The row-major index of its chunk, and of its block in that.
    cells: [usize; 2],
    /// Its position in the decoded block, and in memory.
    pub inner: usize,
    pub outer: isize,
}

pub struct Selection {
    runs: SmallVec<[Run; 4]>,
    offset: usize,
    /// In the order of their blocks, and within a block as they were given.
    points: Vec<Point>,
}

impl Selection {
    /// Pairs what `view` and `points` select, which is not empty, with the elements of `memory`.
    pub fn new(
        meta: &Meta,
        view: &Subset,
        points: Option<&Points>,
        memory: &Layout,
    ) -> Result<Self> {
        let at = |&start: &usize| Run { start, step: 1, len: 1, stride: 0 };
        let mut runs: SmallVec<[Run; 4]> = view.origin.iter().map(at).collect();
        let (mut strides, mut offset) = (memory.strides().iter().copied(), memory.offset());
        let mut list = Vec::new();
        let (count, apart) = points.map_or((1, 0), |p| (p.len, strides.next().unwrap_or(0)));
        list.try_reserve_exact(count).map_err(|_| {
            nthdim_core::error!(Memory, "cannot allocate an index of {count} points")
        })?;
        list.extend((0..count).map(|n| Point { outer: n as isize * apart, ..Point::default() }));

        for (index, (&walk, &len)) in view.axes.iter().zip(view.shape()).enumerate() {
            let coordinates = points.and_then(|points| points.along(index));
            let stride = if coordinates.is_none() { strides.next().unwrap_or(0) } else { 0 };
            let Some((axis, step)) = walk else { continue };
            let run = &mut runs[axis];
            if let Some(coordinates) = coordinates {
                let positions = coordinates.iter().map(|&c| c as isize * step + run.start as isize);
                place(meta, axis, &mut list, positions);
                run.start = 0;
            } else if step < 0 {
                let (start, step) = (run.start, step.unsigned_abs());
                *run = Run { start: start - (len - 1) * step, step, len, stride: -stride };
                offset = offset.wrapping_add_signed((len - 1) as isize * stride);
            } else {
                *run = Run { start: run.start, step: step as usize, len, stride };
            }
        }
        list.sort_by_key(|point| point.cells);
        Ok(Self { runs, offset, points: list })
    }

    pub fn whole(&self) -> Part<'_> {
        Part { runs: self.runs.clone(), offset: self.offset, points: &self.points }
    }

    /// How many blocks of this shape it touches.
    pub fn blocks(&self, block: &[usize]) -> usize {
        let runs = self.runs.iter().zip(block).map(|(run, &side)| run.cells(side));
        runs.product::<usize>() * self.points.chunk_by(|a, b| a.cells == b.cells).count()
    }
}

/// Moves each point along `axis`.
fn place(meta: &Meta, axis: usize, points: &mut [Point], positions: impl Iterator<Item = isize>) {
    let (chunk, block) = (meta.chunk[axis], meta.block()[axis]);
    let later = |grid: Shape| grid[axis + 1..].iter().product::<usize>();
    let (chunks, blocks) = (later(meta.grid()), later(meta.block_grid()));
    let stride = meta.chain.layout.strides()[axis] as usize;
    for (point, position) in points.iter_mut().zip(positions) {
        let position = position as usize;
        point.cells[0] += position / chunk * chunks;
        point.cells[1] += position % chunk / block * blocks;
        point.inner += position % block * stride;
    }
}

/// What a selection takes of the array, a chunk or a block. Runs count from the corner of that.
#[derive(Clone)]
pub struct Part<'a> {
    runs: SmallVec<[Run; 4]>,
    offset: usize,
    pub points: &'a [Point],
}

impl<'a> Part<'a> {
    /// Its parts in each cell of the next grid.
    pub fn split(&self, meta: &Meta, level: Level) -> Split<'a> {
        let (sides, grid) = match level {
            Level::Chunks => (meta.chunk.clone(), meta.grid()),
            Level::Blocks => (meta.block().into(), meta.block_grid()),
        };
        let same_cell = |a: &Point, b: &Point| a.cells[level as usize] == b.cells[level as usize];
        Split {
            counts: self.runs.iter().zip(&sides).map(|(run, &side)| run.cells(side)).collect(),
            groups: self.points.chunk_by(same_cell).collect(),
            part: self.clone(),
            level,
            sides,
            grid,
        }
    }

    /// Whether it takes all of a cell that has this shape within the array.
    pub fn covers(&self, shape: &[usize]) -> bool {
        self.runs.iter().zip(shape).all(|(run, &len)| run.len == len)
    }

    /// Whether it takes only some of `inside`, along an axis on which `cell` has room for more.
    pub fn adds_to(&self, inside: &[usize], cell: &[usize]) -> bool {
        self.runs
            .iter()
            .zip(inside)
            .zip(cell)
            .any(|((run, &len), &side)| run.len < len && len < side)
    }

    /// Whether it takes more than half of a cell of this shape.
    pub fn covers_most(&self, shape: &[usize]) -> bool {
        2 * self.size() > shape.iter().product()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.runs.iter().map(|run| run.len).product::<usize>() * self.points.len()
    }

    /// The length of its last run if that has no gaps, in a block that is laid out so or in memory.
    pub fn contiguous_row(&self, block: &Layout) -> usize {
        let last = self.runs.last().zip(block.strides().last());
        last.filter(|(run, stride)| (run.step, run.stride, **stride) == (1, 1, 1))
            .map_or(1, |(run, _)| run.len)
    }

    /// Whether each point stands for one element.
    pub fn is_pointwise(&self) -> bool {
        self.runs.iter().all(|run| run.len == 1)
    }

    /// Where the runs start in a block that is laid out so, and in memory.
    pub fn offsets(&self, block: &Layout) -> (usize, usize) {
        let starts = self.runs.iter().zip(block.strides());
        (starts.map(|(run, &stride)| run.start * stride as usize).sum(), self.offset)
    }

    fn shape(&self) -> Shape {
        self.runs.iter().map(|run| run.len).collect()
    }

    /// Where the runs at `point` lie in memory.
    pub fn in_memory(&self, point: &Point) -> Result<Layout> {
        let strides: Strides = self.runs.iter().map(|run| run.stride).collect();
        Layout::new(&self.shape(), &strides, self.offset.wrapping_add_signed(point.outer))
    }

    /// Where the runs at `point` lie in a block that is laid out so, and in memory.
    pub fn layouts(&self, block: &Layout, point: &Point) -> Result<(Layout, Layout)> {
        let apart = |(run, stride): (&Run, &isize)| match run.len {
            1 => 0,
            _ => run.step as isize * stride,
        };
        let strides: Strides = self.runs.iter().zip(block.strides()).map(apart).collect();
        let inner = Layout::new(&self.shape(), &strides, self.offsets(block).0 + point.inner)?;
        Ok((inner, self.in_memory(point)?))
    }

    /// The positions from its first element to its last in a block that is laid out so.
    pub fn span(&self, block: &Layout) -> Range<usize> {
        let runs = self.runs.iter().zip(block.strides());
        let reach: usize =
            runs.map(|(run, &stride)| (run.len - 1) * run.step * stride as usize).sum();
        let (start, inner) =
            (self.offsets(block).0, || self.points.iter().map(|point| point.inner));
        start + inner().min().unwrap_or(0)..start + inner().max().unwrap_or(0) + reach + 1
    }
}

/// The parts of a [`Part`] in the cells of a grid.
pub struct Split<'a> {
    part: Part<'a>,
    level: Level,
    sides: Shape,
    grid: Shape,
    counts: Shape,
    groups: SmallVec<[&'a [Point]; 1]>,
}

impl<'a> Split<'a> {
    pub fn len(&self) -> usize {
        self.counts.iter().product::<usize>() * self.groups.len()
    }

    /// The row-major index of the `nth` cell that is touched, and the part in it.
    pub fn get(&self, nth: usize) -> (usize, Part<'a>) {
        let each = self.len() / self.groups.len();
        let mut part = Part { points: self.groups[nth / each], ..self.part.clone() };
        let mut place = unravel(nth % each, &self.counts);
        for ((run, cell), &side) in part.runs.iter_mut().zip(&mut place).zip(&self.sides) {
            let skipped;
            (*cell, skipped, *run) = run.in_cell(side, *cell);
            part.offset = part.offset.wrapping_add_signed(skipped as isize * run.stride);
        }
        (ravel(&place, &self.grid) + part.points[0].cells[self.level as usize], part)
    }
}
