//! Copying between any two layouts.
//!
//! The axes are sorted by their stride in the target, and merged where both sides allow. The block
//! is then cut into tiles that fit in cache, by halving the axis that is spread widest on both
//! sides: rows for a plain copy, squares for a transposition. A tile is one task, and is moved as
//! planes of two axes. Only the size of an element matters here, never its dtype.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u16x16};
use nthdim_core::shape::Tuple;
use nthdim_core::{DType, Kind, Layout, Result, bail, parallel};
use smallvec::SmallVec;

use crate::map::prefetch_line;

/// The source and the target of a tile together fit in the second-level cache.
const TILE_BYTES: usize = 256 << 10;
/// Tiles are cut at multiples of this many elements, which is the side of the widest vector square.
const TILE_GRAIN: usize = 16;
/// Rows shorter than this many elements are moved column by column, in runs of `COLUMN_RUN`.
const SHORT_ROW: usize = 8;
const COLUMN_RUN: usize = 256;

/// Copies the elements that `from` places in `source` to where `to` places them in `target`.
///
/// The layouts have one shape, and count elements of `dtype`. The slices need no alignment. With
/// `swap`, the bytes of each number are reversed on the way.
pub fn strided(
    dtype: DType,
    (target, to): (&mut [u8], &Layout),
    (source, from): (&[u8], &Layout),
    swap: bool,
) -> Result<()> {
    // SAFETY: the target is borrowed exclusively.
    unsafe { strided_shared(dtype, (target, to), (source, from), swap) }
}

/// As [`strided`], to a target whose other elements other threads may be writing.
///
/// # Safety
/// `target` is valid for writes, and nothing else accesses the elements that `to` places in it.
pub unsafe fn strided_shared(
    dtype: DType,
    (target, to): (*mut [u8], &Layout),
    (source, from): (&[u8], &Layout),
    swap: bool,
) -> Result<()> {
    let size = dtype.size();
    if to.shape() != from.shape() {
        bail!(Value, "cannot copy shape {} to {}", Tuple(from.shape()), Tuple(to.shape()));
    }
    to.check_fits(target.len() / size)?;
    from.check_fits(source.len() / size)?;
    let bytes = to.size().saturating_mul(size);
    if bytes == 0 {
        return Ok(());
    }
    let start = Addresses {
        to: target.cast::<u8>().wrapping_add(to.offset() * size),
        from: source.as_ptr().wrapping_add(from.offset() * size),
    };
    let block = Block::new(dtype, start, to, from, swap && size > 1);
    if bytes <= TILE_BYTES {
        // SAFETY: both layouts fit their slices, and the block has the same elements as they do.
        unsafe { block.copy() };
        return Ok(());
    }
    if to.may_overlap_itself() {
        bail!(Value, "cannot copy to memory that repeats its elements");
    }
    let tile = block.tile_shape();
    let count = block.axes.iter().zip(&tile).map(|(axis, &len)| axis.len.div_ceil(len)).product();
    parallel::for_each(0..count, |index| {
        // SAFETY: as above, and no two tiles have a target element in common.
        unsafe { block.tile(&tile, index).copy() };
        Ok(())
    })
}

/// A length, with its strides in bytes.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    to: isize,
    from: isize,
}

impl Axis {
    const UNIT: Self = Self { len: 1, to: 0, from: 0 };

    /// The shorter of the two strides, or the target's if the source is broadcast along this axis.
    fn tightest(&self) -> usize {
        let (to, from) = (self.to.unsigned_abs(), self.from.unsigned_abs());
        if from == 0 { to } else { to.min(from) }
    }
}

/// The addresses of one element in the target and the source.
#[derive(Clone, Copy)]
struct Addresses {
    to: *mut u8,
    from: *const u8,
}

// SAFETY: these are only numbers; whoever dereferences them answers for the access.
unsafe impl Sync for Addresses {}

impl Addresses {
    #[inline(always)]
    fn along(self, axis: Axis, steps: usize) -> Self {
        Self {
            to: self.to.wrapping_offset(axis.to * steps as isize),
            from: self.from.wrapping_offset(axis.from * steps as isize),
        }
    }
}

type PlaneFn = unsafe fn(Addresses, Axis, Axis);

/// A copy to be made, of words of `word` bytes. It has at least two axes, and `plane` moves the last
/// two at once.
#[derive(Clone)]
struct Block {
    start: Addresses,
    axes: SmallVec<[Axis; 6]>,
    word: usize,
    plane: PlaneFn,
}

impl Block {
    fn new(dtype: DType, mut start: Addresses, to: &Layout, from: &Layout, swap: bool) -> Self {
        let mut word = dtype.size();
        let mut axes = SmallVec::<[Axis; 6]>::new();
        for ((&len, &to), &from) in to.shape().iter().zip(to.strides()).zip(from.strides()) {
            if len > 1 {
                let axis = Axis { len, to: to * word as isize, from: from * word as isize };
                if to < 0 {
                    start = start.along(axis, len - 1);
                }
                axes.push(if to < 0 { Axis { len, to: -axis.to, from: -axis.from } } else { axis });
            }
        }
        if swap && dtype.kind() == Kind::Complex {
            word /= 2;
            axes.push(Axis { len: 2, to: word as isize, from: word as isize });
        }
        axes.sort_unstable_by_key(|axis| std::cmp::Reverse(axis.to));
        axes.dedup_by(|inner, outer| {
            let len = inner.len as isize;
            let merges = outer.to == inner.to * len && outer.from == inner.from * len;
            if merges {
                *outer = Axis { len: outer.len * inner.len, ..*inner };
            }
            merges
        });
        if let Some(&Axis { len, to, from }) = axes.last()
            && !swap
            && (to, from) == (word as isize, word as isize)
            && matches!(len * word, 2 | 4 | 8 | 16)
        {
            word *= len;
            axes.pop();
        }
        while axes.len() < 2 {
            axes.insert(0, Axis::UNIT);
        }
        let last = axes.len() - 1;
        let reads_closer = |&i: &usize| (1..axes[last].from.abs()).contains(&axes[i].from.abs());
        if let Some(rows) = (0..last).filter(reads_closer).min_by_key(|&i| axes[i].from.abs()) {
            axes[rows..last].rotate_left(1);
        }
        let plane: PlaneFn = match (word, swap) {
            (1, _) => plane::<u8, false>,
            (2, false) => plane::<u16, false>,
            (2, true) => plane::<u16, true>,
            (4, false) => plane::<u32, false>,
            (4, true) => plane::<u32, true>,
            (8, false) => plane::<u64, false>,
            (8, true) => plane::<u64, true>,
            _ => plane::<u128, false>,
        };
        Self { start, axes, word, plane }
    }

    fn tile_shape(&self) -> SmallVec<[usize; 6]> {
        let mut tile: SmallVec<[usize; 6]> = self.axes.iter().map(|axis| axis.len).collect();
        while tile.iter().product::<usize>() * self.word > TILE_BYTES {
            let spread = |&i: &usize| (tile[i] - 1) * self.axes[i].tightest();
            let widest = (0..tile.len()).max_by_key(spread).unwrap_or(0);
            let half = tile[widest].div_ceil(2);
            tile[widest] = if half > TILE_GRAIN { half.next_multiple_of(TILE_GRAIN) } else { half };
        }
        tile
    }

    fn tile(&self, shape: &[usize], mut index: usize) -> Self {
        let mut tile = self.clone();
        for (axis, &len) in tile.axes.iter_mut().zip(shape).rev() {
            let count = axis.len.div_ceil(len);
            let first = index % count * len;
            index /= count;
            tile.start = tile.start.along(*axis, first);
            axis.len = len.min(axis.len - first);
        }
        tile
    }

    /// # Safety
    /// Every word of the block can be read in the source and written in the target. The functions
    /// below ask the same of the words that they are given.
    unsafe fn copy(&self) {
        unsafe fn walk(start: Addresses, axes: &[Axis], plane: PlaneFn) {
            match *axes {
                // SAFETY: the caller's promise.
                [rows, columns] => unsafe { plane(start, rows, columns) },
                _ => (0..axes[0].len).for_each(|index| {
                    // SAFETY: a part of the caller's block.
                    unsafe { walk(start.along(axes[0], index), &axes[1..], plane) }
                }),
            }
        }
        // SAFETY: the caller's promise.
        unsafe { walk(self.start, &self.axes, self.plane) }
    }
}

trait Word: Copy + Default + PartialEq {
    fn swapped(self) -> Self;

    /// Transposes the whole vector squares of a plane, and returns their side.
    unsafe fn squares<S: Simd>(simd: S, start: Addresses, rows: Axis, columns: Axis) -> usize;
}

macro_rules! words {
    ($($word:ty => $vector:ty),+) => {$(
        impl Word for $word {
            #[inline(always)]
            fn swapped(self) -> Self {
                self.swap_bytes()
            }

            #[inline(always)]
            unsafe fn squares<S: Simd>(simd: S, start: Addresses, rows: Axis, columns: Axis) -> usize {
                // SAFETY: the caller's promise.
                unsafe { squares::<S, $vector>(simd, start, rows, columns) }
            }
        }
    )+};
}

words!(u8 => u8x16<S>, u16 => u16x16<S>, u32 => S::u32s, u64 => S::u64s);

impl Word for u128 {
    fn swapped(self) -> Self {
        self.swap_bytes()
    }

    unsafe fn squares<S: Simd>(_: S, _: Addresses, _: Axis, _: Axis) -> usize {
        usize::MAX
    }
}

unsafe fn plane<T: Word, const SWAP: bool>(start: Addresses, rows: Axis, columns: Axis) {
    // SAFETY: the caller's promise.
    dispatch!(Level::new(), simd => unsafe { plane_with::<_, T, SWAP>(simd, start, rows, columns) })
}

#[inline(always)]
unsafe fn plane_with<S: Simd, T: Word, const SWAP: bool>(
    simd: S,
    start: Addresses,
    rows: Axis,
    columns: Axis,
) {
    let size = size_of::<T>() as isize;
    // SAFETY: the squares and the two strips that they leave are all within the caller's plane.
    unsafe {
        if SWAP || rows.from != size || columns.to != size {
            return lines::<T, SWAP>(start, rows, columns);
        }
        let side = T::squares(simd, start, rows, columns);
        let (top, left) = (rows.len / side * side, columns.len / side * side);
        let strips = [
            (start.along(columns, left), top, columns.len - left),
            (start.along(rows, top), rows.len - top, columns.len),
        ];
        for (start, height, width) in strips {
            lines::<T, SWAP>(start, Axis { len: height, ..rows }, Axis { len: width, ..columns });
        }
    }
}

/// Interleaving vector `i` with vector `i + side / 2`, log2(side) times over, transposes a square.
// With iterators the loops are not always unrolled, and the square then leaves the registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn squares<S: Simd, V: SimdBase<S>>(
    simd: S,
    start: Addresses,
    rows: Axis,
    columns: Axis,
) -> usize {
    let side = V::LEN;
    for column in 0..columns.len / side {
        for row in 0..rows.len / side {
            let corner = start.along(rows, row * side).along(columns, column * side);
            // The processor's own prefetcher cannot follow so many short runs.
            let ahead = corner.along(columns, 2 * side);
            for i in 0..side {
                prefetch_line(ahead.along(columns, i).from);
                prefetch_line(ahead.along(rows, i).to);
            }
            // SAFETY: each column of the square is contiguous in the source.
            let load =
                |i| unsafe { corner.along(columns, i).from.cast::<V::Array>().read_unaligned() };
            let mut square = [V::load_array(simd, load(0)); TILE_GRAIN];
            for i in 1..side {
                square[i] = V::load_array(simd, load(i));
            }
            for _ in 0..side.ilog2() {
                let before = square;
                for i in 0..side / 2 {
                    (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + side / 2]);
                }
            }
            for i in 0..side {
                let row = corner.along(rows, i).to.cast::<V::Array>();
                // SAFETY: each row of the square is contiguous in the target.
                unsafe { row.write_unaligned(square[i].to_array()) };
            }
        }
    }
    side
}

#[inline(always)]
unsafe fn lines<T: Word, const SWAP: bool>(start: Addresses, rows: Axis, columns: Axis) {
    let by_column = columns.len < SHORT_ROW && rows.len > columns.len;
    let run = if by_column { COLUMN_RUN } else { rows.len.max(1) };
    for first in (0..rows.len).step_by(run) {
        let (start, rows) =
            (start.along(rows, first), Axis { len: run.min(rows.len - first), ..rows });
        let (outer, inner) = if by_column { (columns, rows) } else { (rows, columns) };
        for index in 0..outer.len {
            // SAFETY: a line of the caller's plane.
            unsafe { line::<T, SWAP>(start.along(outer, index), inner) };
        }
    }
}

#[inline(always)]
unsafe fn line<T: Word, const SWAP: bool>(start: Addresses, axis: Axis) {
    let (size, len) = (size_of::<T>() as isize, axis.len);
    // SAFETY: every arm moves the caller's line. Constant strides let the compiler vectorise it.
    unsafe {
        match (axis.to == size, axis.from) {
            (true, from) if from == size && !SWAP => {
                std::ptr::copy(start.from, start.to, len * size_of::<T>());
            }
            (true, from) if from == size => {
                words::<T, SWAP>(start, Axis { len, to: size, from: size })
            }
            (true, from) if from == -size => {
                words::<T, SWAP>(start, Axis { len, to: size, from: -size });
            }
            (true, 0) if len > 0 && !SWAP => {
                let word = start.from.cast::<T>().read_unaligned();
                if len >= 256 && word == T::default() {
                    // The C library clears whole lines without first reading them.
                    return start.to.write_bytes(0, len * size_of::<T>());
                }
                (0..len).for_each(|index| start.to.cast::<T>().add(index).write_unaligned(word));
            }
            _ => words::<T, SWAP>(start, axis),
        }
    }
}

#[inline(always)]
unsafe fn words<T: Word, const SWAP: bool>(start: Addresses, axis: Axis) {
    for index in 0..axis.len {
        let place = start.along(axis, index);
        // SAFETY: a word of the caller's line.
        unsafe {
            let word = place.from.cast::<T>().read_unaligned();
            place.to.cast::<T>().write_unaligned(if SWAP { word.swapped() } else { word });
        }
    }
}
