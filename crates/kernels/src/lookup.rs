//! Reading and writing at positions that integer arrays give.
//!
//! The axes of the result fall into three groups. The indices vary only over the middle ones, so a
//! block of offsets is worked out once, checked, and then used at each position of the outer axes.
//! Each offset moves one run along the inner axis. The offsets are a private copy, so a thread that
//! writes to the indices meanwhile cannot lead a move out of bounds.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use nthdim_core::index::out_of_bounds;
use nthdim_core::{DType, Dense, Layout, Result, Run, Runs, Strides, bail};
use nthdim_core::{parallel, with_word};
use smallvec::{SmallVec, smallvec};

use crate::map::prefetch_line;

/// The offsets that are worked out at a time.
const BLOCK: usize = 1024;
const TASK_ELEMENTS: usize = 32 << 10;
/// How many moves ahead a scattered read or write is announced to the cache.
const AHEAD: usize = 64;
/// Below this many bytes the indexed array stays in cache, and announcing is a waste.
const CACHED_BYTES: usize = 1 << 20;

/// From this many bytes on, scattered writes are slow enough to be worth sharing among threads.
const SHARED_BYTES: usize = 16 << 20;

/// An integer array, with the axis that it indexes.
struct Term<'a> {
    indices: &'a Dense,
    /// Over the middle axes.
    layout: Layout,
    axis: usize,
    len: usize,
    stride: isize,
}

/// The elements that integer arrays select from a layout.
pub struct Lookup<'a> {
    indexed: &'a Layout,
    shape: &'a [usize],
    terms: SmallVec<[Term<'a>; 2]>,
    middle_axes: Range<usize>,
    /// The strides of the result's axes in `indexed`, with every index at 0.
    strides: Strides,
}

impl<'a> Lookup<'a> {
    /// `indices` index the axes of `indexed` from `axis` on, and the result has `shape`.
    pub fn new(
        indexed: &'a Layout,
        axis: usize,
        indices: &[&'a Dense],
        shape: &'a [usize],
    ) -> Result<Self> {
        let after = axis + indices.len();
        let end = shape.len() - (indexed.rank() - after);
        if shape[..axis] != indexed.shape()[..axis] || shape[end..] != indexed.shape()[after..] {
            bail!(Value, "the result has the wrong shape");
        }
        let mut strides: Strides = smallvec![0; shape.len()];
        strides[..axis].copy_from_slice(&indexed.strides()[..axis]);
        strides[end..].copy_from_slice(&indexed.strides()[after..]);
        let mut lookup =
            Self { indexed, shape, terms: smallvec![], middle_axes: axis..end, strides };
        for (axis, indices) in (axis..).zip(indices) {
            lookup.add(indices, axis)?;
        }
        lookup.keep_one_inner_axis()?;
        Ok(lookup)
    }

    /// `indices` broadcast with the other axes of `indexed` to `shape`, and index `axis`.
    pub fn along(
        indexed: &'a Layout,
        axis: usize,
        indices: &'a Dense,
        shape: &'a [usize],
    ) -> Result<Self> {
        let mut strides = Strides::from_slice(indexed.strides());
        for (other, &len) in indexed.shape().iter().enumerate() {
            match len {
                _ if other == axis || len == 1 => strides[other] = 0,
                _ if len == shape[other] => {}
                _ => bail!(Value, "the result has the wrong shape"),
            }
        }
        let middle_axes = 0..indexed.rank();
        let mut lookup = Self { indexed, shape, terms: smallvec![], middle_axes, strides };
        lookup.add(indices, axis)?;
        Ok(lookup)
    }

    fn add(&mut self, indices: &'a Dense, axis: usize) -> Result<()> {
        let layout = indices.layout().broadcast_to(&self.shape[self.middle_axes.clone()])?;
        let (len, stride) = (self.indexed.shape()[axis], self.indexed.strides()[axis]);
        if layout.size() == 0 && indices.shape().is_empty() {
            // As in NumPy, a lone integer must be in bounds even if nothing is selected.
            let layout = indices.layout().clone();
            Term { indices, layout, axis, len, stride }.add_to(&mut [0], 0..1)?;
        }
        self.terms.push(Term { indices, layout, axis, len, stride });
        Ok(())
    }

    /// Gives the middle group those trailing axes that are not part of one run with the last.
    fn keep_one_inner_axis(&mut self) -> Result<()> {
        while self.count(self.inner_axes()) > 0 && self.part(self.inner_axes())?.step().is_none() {
            self.middle_axes.end += 1;
            for term in &mut self.terms {
                let strides: Strides = term.layout.strides().iter().copied().chain([0]).collect();
                let shape = &self.shape[self.middle_axes.clone()];
                term.layout = Layout::new(shape, &strides, term.layout.offset())?;
            }
        }
        Ok(())
    }

    fn inner_axes(&self) -> Range<usize> {
        self.middle_axes.end..self.shape.len()
    }

    fn count(&self, axes: Range<usize>) -> usize {
        self.shape[axes].iter().product()
    }

    /// These axes of the result on their own, with their lowest element at position 0.
    fn part(&self, axes: Range<usize>) -> Result<Layout> {
        Layout::spanning(&self.shape[axes.clone()], &self.strides[axes])
    }

    /// Fails if any index is out of bounds.
    pub fn check(&self) -> Result<()> {
        let count = self.count(self.middle_axes.clone());
        parallel::for_each((0..count).step_by(TASK_ELEMENTS), |first| {
            let mut offsets: SmallVec<[isize; 16]> = smallvec![0; BLOCK.min(count)];
            blocks(first..count.min(first + TASK_ELEMENTS)).try_for_each(|block| {
                let offsets = &mut offsets[..block.len()];
                self.terms.iter().try_for_each(|term| term.add_to(offsets, block.clone()))
            })
        })
    }

    /// Copies the selected elements of `source` to `target`, in row-major order.
    pub fn gather(&self, dtype: DType, source: &[u8], target: &mut [u8]) -> Result<()> {
        let plain = Layout::contiguous(self.shape)?;
        let Some(moves) = self.moves(dtype, (source, &plain, target))? else { return Ok(()) };
        let moves = Moves { plain: target.as_mut_ptr(), ..moves };
        let (outer, middle) = (moves.outer.size(), moves.middle.size());
        let length = (TASK_ELEMENTS / moves.inner.len).clamp(1, middle);
        let height = (TASK_ELEMENTS / (moves.inner.len * length)).max(1);
        let across = middle.div_ceil(length);
        parallel::for_each(0..outer.div_ceil(height) * across, |task| {
            let (top, left) = (task / across * height, task % across * length);
            moves.run(top..outer.min(top + height), left..middle.min(left + length), None)
        })
    }

    /// Whether [`Lookup::scatter`] takes values with this layout, as it takes any contiguous one.
    pub fn can_scatter(&self, values: &Layout) -> bool {
        self.steps(values).is_some()
    }

    /// Writes `values`, laid out over the result's shape, to the selected elements of `target`.
    ///
    /// Nothing is written if an index is out of bounds. Of repeated indices the last one counts.
    pub fn scatter(
        &self,
        dtype: DType,
        target: &mut [u8],
        (values, layout): (&[u8], &Layout),
    ) -> Result<()> {
        let Some(moves) = self.moves(dtype, (target, layout, values))? else { return Ok(()) };
        if self.indexed.may_overlap_itself() {
            bail!(Value, "the array repeats its elements, so it is read-only");
        }
        self.check()?;
        let moves = Moves { indexed: target.as_mut_ptr(), ..moves };
        let (outer, middle) = (moves.outer.size(), moves.middle.size());
        let height = (TASK_ELEMENTS / (middle * moves.inner.len)).max(1);
        // With few outer positions, each thread reads all the indices and writes its own range of
        // offsets. That keeps the order of repeated writes, and pays once the writes miss the cache.
        let reach = self.reach();
        let worth_sharing =
            reach.len() * dtype.size() > SHARED_BYTES && middle * moves.inner.len > TASK_ELEMENTS;
        let shares = if worth_sharing { parallel::threads().div_ceil(outer).min(8) } else { 1 };
        let share = reach.len().div_ceil(shares) as isize;
        parallel::for_each(0..outer.div_ceil(height) * shares, |task| {
            let (top, low) =
                (task / shares * height, reach.start + (task % shares) as isize * share);
            moves.run(top..outer.min(top + height), 0..middle, Some(low..low + share))
        })
    }

    /// The offsets that the middle axes can have.
    fn reach(&self) -> Range<isize> {
        let own = self.middle_axes.clone().map(|axis| (self.shape[axis], self.strides[axis]));
        let axes = own.chain(self.terms.iter().map(|term| (term.len, term.stride)));
        axes.map(|(len, stride)| (len as isize - 1) * stride)
            .fold(0..1, |reach, far| reach.start + far.min(0)..reach.end + far.max(0))
    }

    /// The one step of `layout` over the middle axes, and the one over the inner axes.
    fn steps(&self, layout: &Layout) -> Option<[isize; 2]> {
        let step = |axes: Range<usize>| layout.select_axes(axes).ok()?.step();
        Some([step(self.middle_axes.clone())?, step(self.inner_axes())?])
    }

    /// The plan for both directions, or `None` if the result is empty.
    fn moves(
        &self,
        dtype: DType,
        (indexed, layout, plain): (&[u8], &Layout, &[u8]),
    ) -> Result<Option<Moves<'_>>> {
        if self.shape.contains(&0) || self.indexed.size() == 0 {
            return self.check().map(|()| None);
        }
        self.indexed.check_fits(indexed.len() / dtype.size())?;
        layout.check_fits(plain.len() / dtype.size())?;
        let (Some([middle_step, inner_step]), true) =
            (self.steps(layout), layout.shape() == self.shape)
        else {
            bail!(Value, "the values have the wrong layout");
        };
        let outer_axes = 0..self.middle_axes.start;
        let inner = self.part(self.inner_axes())?;
        Ok(Some(Moves {
            terms: &self.terms,
            outer: self.indexed.select_axes(outer_axes.clone())?,
            middle: self.part(self.middle_axes.clone())?,
            inner: Run { start: 0, len: inner.size(), stride: inner.step().unwrap_or(0) },
            plain_outer: layout.select_axes(outer_axes)?,
            plain_steps: [middle_step, inner_step],
            indexed: indexed.as_ptr().cast_mut(),
            plain: plain.as_ptr().cast_mut(),
            dtype,
            reach: self.reach().len(),
        }))
    }
}

fn blocks(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(BLOCK).map(move |first| first..range.end.min(first + BLOCK))
}

impl Term<'_> {
    /// Adds the offsets of its indices at these middle positions.
    fn add_to(&self, offsets: &mut [isize], block: Range<usize>) -> Result<()> {
        match self.indices.dtype() {
            DType::I8 => self.add_typed::<i8>(offsets, block),
            DType::I16 => self.add_typed::<i16>(offsets, block),
            DType::I32 => self.add_typed::<i32>(offsets, block),
            DType::I64 => self.add_typed::<i64>(offsets, block),
            DType::U8 => self.add_typed::<u8>(offsets, block),
            DType::U16 => self.add_typed::<u16>(offsets, block),
            DType::U32 => self.add_typed::<u32>(offsets, block),
            DType::U64 => self.add_typed::<u64>(offsets, block),
            dtype => bail!(Index, "indices must be integers, not {dtype}"),
        }
    }

    fn add_typed<T>(&self, mut offsets: &mut [isize], block: Range<usize>) -> Result<()>
    where
        T: Pod + TryInto<isize> + std::fmt::Display,
    {
        let (cells, len, stride) = (self.indices.cells::<T>(), self.len as isize, self.stride);
        for run in Runs::new(&self.layout, block) {
            let offsets = offsets.split_off_mut(..run.len).unwrap_or_default();
            let outside = match run.stride {
                1 => {
                    dispatch!(Level::new(), _ => add_each(offsets, cells[run.start..].iter().copied(), len, stride))
                }
                _ => add_each(offsets, (0..run.len).map(|i| cells[run.position(i)]), len, stride),
            };
            if outside {
                let mut indices = (0..run.len).map(|i| cells[run.position(i)]);
                let culprit = indices.find(|&index| position(index, len) >= self.len);
                return Err(out_of_bounds(
                    culprit.unwrap_or(cells[run.start]),
                    self.axis,
                    self.len,
                ));
            }
        }
        Ok(())
    }
}

/// The position of an index that may count from the end. It is `len` or more if there is none.
#[inline(always)]
fn position(index: impl TryInto<isize>, len: isize) -> usize {
    let index = index.try_into().unwrap_or(isize::MAX);
    (index + (index >> (isize::BITS - 1) & len)) as usize
}

/// Adds the offset of each index, and says whether any was out of bounds.
#[inline(always)]
fn add_each(
    offsets: &mut [isize],
    indices: impl Iterator<Item: TryInto<isize>>,
    len: isize,
    stride: isize,
) -> bool {
    let mut highest = 0;
    for (offset, index) in offsets.iter_mut().zip(indices) {
        let position = position(index, len);
        *offset = offset.wrapping_add((position as isize).wrapping_mul(stride));
        highest = highest.max(position);
    }
    highest >= len as usize
}

/// Moves between an indexed array and a plain one, whose layouts have been checked to fit.
struct Moves<'a> {
    terms: &'a [Term<'a>],
    outer: Layout,
    middle: Layout,
    inner: Run,
    plain_outer: Layout,
    plain_steps: [isize; 2],
    indexed: *mut u8,
    plain: *mut u8,
    dtype: DType,
    /// How many offsets there can be.
    reach: usize,
}

// SAFETY: the tasks that share it write different elements.
unsafe impl Sync for Moves<'_> {}

impl Moves<'_> {
    /// Gathers these positions, or scatters those of them whose offsets are in `written`.
    fn run(
        &self,
        outer: Range<usize>,
        middle: Range<usize>,
        written: Option<Range<isize>>,
    ) -> Result<()> {
        let mut offsets: SmallVec<[isize; 16]> = smallvec![0; BLOCK.min(middle.len())];
        for (count, block) in blocks(middle).enumerate() {
            if count % 64 == 63 {
                parallel::check_interrupt()?;
            }
            let offsets = &mut offsets[..block.len()];
            self.start_offsets(offsets, block.clone());
            self.terms.iter().try_for_each(|term| term.add_to(offsets, block.clone()))?;
            // A guess that is right for contiguous indices, and harmless otherwise.
            let next = self.terms.first().map_or(std::ptr::null(), |term| {
                term.indices.as_ptr().wrapping_add(block.end * term.indices.dtype().size()).cast()
            });
            let skipped = block.start as isize * self.plain_steps[0];
            let plain_starts = self.plain_outer.offsets_in(outer.clone());
            for (indexed, plain) in self.outer.offsets_in(outer.clone()).zip(plain_starts) {
                // SAFETY: each offset is that of indices within their axes, from an outer position,
                // so its run is in the indexed layout. The plain side follows its own layout.
                with_word!(self.dtype, Word => unsafe {
                    let indexed = self.indexed.cast::<Word>().add(indexed);
                    let plain = self.plain.cast::<Word>().add(plain).offset(skipped);
                    match &written {
                        None => self.gather(indexed, offsets, plain, next),
                        Some(written) => self.scatter(indexed, offsets, plain, next, written),
                    }
                });
            }
        }
        Ok(())
    }

    /// The offsets of these middle positions with every index at 0.
    fn start_offsets(&self, mut offsets: &mut [isize], block: Range<usize>) {
        if self.middle.strides().iter().all(|&stride| stride == 0) {
            return offsets.fill(0);
        }
        for run in Runs::new(&self.middle, block) {
            let first = run.start as isize - self.middle.offset() as isize;
            for (i, offset) in (0..).zip(offsets.split_off_mut(..run.len).unwrap_or_default()) {
                *offset = first + i * run.stride;
            }
        }
    }

    unsafe fn gather<T: Copy>(
        &self,
        indexed: *const T,
        offsets: &[isize],
        plain: *mut T,
        next: *const i64,
    ) {
        let Run { len, stride, .. } = self.inner;
        let place = move |offset| indexed.wrapping_offset(offset);
        // SAFETY: the caller's promise, and the target is contiguous.
        unsafe {
            if len == 1 {
                self.each(offsets, place, (plain, next), move |i, from| {
                    plain.add(i).write_unaligned(from.read_unaligned())
                });
            } else {
                self.each(offsets, place, (plain, next), move |i, from| {
                    move_run((plain.add(i * len), 1), (from, stride), len)
                });
            }
        }
    }

    unsafe fn scatter<T: Copy>(
        &self,
        indexed: *mut T,
        offsets: &[isize],
        plain: *const T,
        next: *const i64,
        written: &Range<isize>,
    ) {
        let (Run { len, stride, .. }, [step, inner_step]) = (self.inner, self.plain_steps);
        let (low, width) = (written.start, written.len());
        let place = move |offset| indexed.wrapping_offset(offset).cast_const();
        // SAFETY: the caller's promise.
        let write = move |i: usize, to: *const T| unsafe {
            let from = plain.offset(i as isize * step);
            match len {
                1 => to.cast_mut().write_unaligned(from.read_unaligned()),
                _ => move_run((to.cast_mut(), stride), (from, inner_step), len),
            }
        };
        if width >= self.reach {
            return self.each(offsets, place, (plain, next), write);
        }
        // Another task's offsets are dropped without a branch, which would be mispredicted.
        let (mut kept, mut numbers, mut count) = ([0; BLOCK], [0u16; BLOCK], 0);
        for (i, &offset) in (0..).zip(offsets) {
            (kept[count % BLOCK], numbers[count % BLOCK]) = (offset, i);
            count += usize::from((offset.wrapping_sub(low) as usize) < width);
        }
        self.each(&kept[..count], place, (plain, next), |i, to| {
            write(numbers[i % BLOCK].into(), to)
        });
    }

    /// Visits the place of each offset, and meanwhile has the cache fetch the places, plain elements
    /// and indices to come.
    #[inline(always)]
    fn each<T>(
        &self,
        offsets: &[isize],
        place: impl Fn(isize) -> *const T,
        (plain, next): (*const T, *const i64),
        mut visit: impl FnMut(usize, *const T),
    ) {
        const GROUP: usize = 8;
        let (groups, rest) = offsets.as_chunks::<GROUP>();
        let scattered = self.reach * size_of::<T>() > CACHED_BYTES;
        if scattered {
            offsets.iter().take(AHEAD).for_each(|&offset| prefetch_line(place(offset)));
        }
        for (index, group) in groups.iter().enumerate() {
            prefetch_line(plain.wrapping_add(index * GROUP + BLOCK / 2));
            prefetch_line(next.wrapping_add(index * GROUP));
            if let Some(ahead) = groups.get(index + AHEAD / GROUP).filter(|_| scattered) {
                ahead.iter().for_each(|&offset| prefetch_line(place(offset)));
            }
            (0..GROUP).for_each(|i| visit(index * GROUP + i, place(group[i])));
        }
        (groups.len() * GROUP..).zip(rest).for_each(|(i, &offset)| visit(i, place(offset)));
    }
}

/// # Safety
/// Both runs, each an address and a stride, have `len` elements that can be accessed.
#[inline(always)]
unsafe fn move_run<T: Copy>(to: (*mut T, isize), from: (*const T, isize), len: usize) {
    let bytes = len * size_of::<T>();
    let (target, source) = (to.0.cast::<u8>(), from.0.cast::<u8>());
    /// Two moves of `N` bytes, which may overlap, cover any length from `N` to twice that.
    unsafe fn both_ends<const N: usize>(target: *mut u8, source: *const u8, bytes: usize) {
        for at in [0, bytes - N] {
            // SAFETY: within the caller's runs.
            unsafe {
                target.add(at).cast::<[u8; N]>().write(source.add(at).cast::<[u8; N]>().read())
            };
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            _ if (to.1, from.1) != (1, 1) => (0..len as isize).for_each(|i| {
                to.0.offset(i * to.1).write_unaligned(from.0.offset(i * from.1).read_unaligned());
            }),
            2..4 => both_ends::<2>(target, source, bytes),
            4..8 => both_ends::<4>(target, source, bytes),
            8..16 => both_ends::<8>(target, source, bytes),
            16..=32 => both_ends::<16>(target, source, bytes),
            _ => std::ptr::copy(source, target, bytes),
        }
    }
}
