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

/// The offsets that are worked out at a time.
const BLOCK: usize = 1024;
const TASK_ELEMENTS: usize = 32 << 10;
/// How many moves ahead a scattered read or write is announced to the cache.
const AHEAD: usize = 48;
/// Below this many bytes the indexed array stays in cache, and announcing is a waste.
const CACHED_BYTES: usize = 1 << 20;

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
            reach.len() * dtype.size() > CACHED_BYTES && middle * moves.inner.len > TASK_ELEMENTS;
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
            scattered: self.reach().len() * dtype.size() > CACHED_BYTES,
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
        let position = |index: T| {
            let index = index.try_into().unwrap_or(isize::MAX);
            if index < 0 { index + len } else { index }
        };
        let add = |offset: &mut isize, index: T| {
            let position = position(index);
            *offset = offset.wrapping_add(position.wrapping_mul(stride));
            position as usize >= len as usize
        };
        for run in Runs::new(&self.layout, block) {
            let offsets = offsets.split_off_mut(..run.len).unwrap_or_default().iter_mut();
            let outside = match run.stride {
                1 => {
                    let pairs = offsets.zip(&cells[run.start..][..run.len]);
                    dispatch!(Level::new(), _ => pairs.fold(false, |any, (offset, &index)| any | add(offset, index)))
                }
                _ => (offsets.enumerate())
                    .fold(false, |any, (i, offset)| any | add(offset, cells[run.position(i)])),
            };
            if outside {
                let mut indices = (0..run.len).map(|i| cells[run.position(i)]);
                let culprit = indices.find(|&index| !(0..len).contains(&position(index)));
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
    scattered: bool,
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
            let skipped = block.start as isize * self.plain_steps[0];
            let plain_starts = self.plain_outer.offsets_in(outer.clone());
            for (indexed, plain) in self.outer.offsets_in(outer.clone()).zip(plain_starts) {
                // SAFETY: each offset is that of indices within their axes, from an outer position,
                // so its run is in the indexed layout. The plain side follows its own layout.
                with_word!(self.dtype, Word => unsafe {
                    let indexed = self.indexed.cast::<Word>().add(indexed);
                    let plain = self.plain.cast::<Word>().add(plain).offset(skipped);
                    match &written {
                        None => self.gather(indexed, offsets, plain),
                        Some(written) => self.scatter(indexed, offsets, plain, written),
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

    unsafe fn gather<T: Copy>(&self, indexed: *const T, offsets: &[isize], plain: *mut T) {
        let Run { len, stride, .. } = self.inner;
        // SAFETY: the caller's promise, and the target is contiguous.
        unsafe {
            if len == 1 {
                self.each(indexed, offsets, |i, offset| {
                    plain.add(i).write_unaligned(indexed.offset(offset).read_unaligned());
                });
            } else {
                self.each(indexed, offsets, |i, offset| {
                    move_run((plain.add(i * len), 1), (indexed.offset(offset), stride), len);
                });
            }
        }
    }

    unsafe fn scatter<T: Copy>(
        &self,
        indexed: *mut T,
        offsets: &[isize],
        plain: *const T,
        written: &Range<isize>,
    ) {
        let (Run { len, stride, .. }, [step, inner_step]) = (self.inner, self.plain_steps);
        let (low, width) = (written.start, written.len());
        let ours = |offset: isize| (offset.wrapping_sub(low) as usize) < width;
        let mut elsewhere = std::mem::MaybeUninit::<T>::uninit();
        let elsewhere = elsewhere.as_mut_ptr();
        // SAFETY: the caller's promise. Another task's offsets are left alone.
        unsafe {
            if len > 1 {
                for (i, &offset) in (0..).zip(offsets).filter(|(_, offset)| ours(**offset)) {
                    let from = (plain.offset(i * step), inner_step);
                    move_run((indexed.offset(offset), stride), from, len);
                }
                return;
            }
            let place = |offset| {
                std::hint::select_unpredictable(ours(offset), indexed.offset(offset), elsewhere)
            };
            for (i, &offset) in offsets.iter().enumerate() {
                if let Some(&ahead) = offsets.get(i + AHEAD).filter(|_| self.scattered) {
                    prefetch(place(ahead));
                }
                place(offset).write_unaligned(plain.offset(i as isize * step).read_unaligned());
            }
        }
    }

    #[inline(always)]
    fn each<T>(&self, indexed: *const T, offsets: &[isize], mut visit: impl FnMut(usize, isize)) {
        let announced = if self.scattered { offsets.len().saturating_sub(AHEAD) } else { 0 };
        for i in 0..announced {
            prefetch(indexed.wrapping_offset(offsets[i + AHEAD]));
            visit(i, offsets[i]);
        }
        (announced..offsets.len()).for_each(|i| visit(i, offsets[i]));
    }
}

#[inline(always)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = address;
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
