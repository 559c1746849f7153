//! Reading and writing at positions that integer arrays give.
//!
//! The axes of the result fall into three groups. The indices vary only over the middle ones, so a
//! block of offsets is worked out once, checked, and then used at each position of the outer axes.
//! Each offset moves one run along the inner axis. The offsets are a private copy, so a thread that
//! writes to the indices meanwhile cannot lead a move out of bounds.

mod indices;
mod transfer;

use std::ops::Range;

use nthdim_core::{DType, Dense, Layout, Result, Run, Strides, bail, parallel};
use smallvec::{SmallVec, smallvec};

use self::indices::IndexArray;
use self::transfer::Transfer;

/// The offsets that are worked out at a time. Their 8 KiB stay in the first-level cache.
const BLOCK: usize = 1024;
/// The elements that one task moves: enough to outweigh handing the task to a thread.
const TASK_ELEMENTS: usize = 32 << 10;
/// Scattered writes over more bytes than this miss the last-level cache of a typical processor, and
/// are slow enough to be worth sharing among threads.
const PARALLEL_SCATTER_BYTES: usize = 16 << 20;
/// Every thread that shares a scatter reads all the indices, so more than a few gain nothing.
const MOST_SCATTER_THREADS: usize = 8;

/// The elements that integer arrays select from a layout.
pub struct Lookup<'a> {
    indexed: &'a Layout,
    shape: &'a [usize],
    arrays: SmallVec<[IndexArray<'a>; 2]>,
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
            Self { indexed, shape, arrays: smallvec![], middle_axes: axis..end, strides };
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
        let mut lookup = Self { indexed, shape, arrays: smallvec![], middle_axes, strides };
        lookup.add(indices, axis)?;
        Ok(lookup)
    }

    fn add(&mut self, indices: &'a Dense, axis: usize) -> Result<()> {
        let layout = indices.layout().broadcast_to(&self.shape[self.middle_axes.clone()])?;
        let (len, stride) = (self.indexed.shape()[axis], self.indexed.strides()[axis]);
        if layout.size() == 0 && indices.shape().is_empty() {
            // As in NumPy, a lone integer must be in bounds even if nothing is selected.
            let layout = indices.layout().clone();
            IndexArray { indices, layout, axis, len, stride }.add_to(&mut [0], 0..1)?;
        }
        self.arrays.push(IndexArray { indices, layout, axis, len, stride });
        Ok(())
    }

    /// Moves inner axes to the middle group until those that remain can be walked with one stride.
    fn keep_one_inner_axis(&mut self) -> Result<()> {
        while self.count(self.inner_axes()) > 0 && self.part(self.inner_axes())?.step().is_none() {
            self.middle_axes.end += 1;
            for array in &mut self.arrays {
                let strides: Strides = array.layout.strides().iter().copied().chain([0]).collect();
                let shape = &self.shape[self.middle_axes.clone()];
                array.layout = Layout::new(shape, &strides, array.layout.offset())?;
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
                self.arrays.iter().try_for_each(|array| array.add_to(offsets, block.clone()))
            })
        })
    }

    /// Copies the selected elements of `source` to `target`, in row-major order.
    pub fn gather(&self, dtype: DType, source: &[u8], target: &mut [u8]) -> Result<()> {
        let plain = Layout::contiguous(self.shape)?;
        let Some(transfer) = self.transfer(dtype, (source, &plain, target))? else { return Ok(()) };
        let transfer = Transfer { plain: target.as_mut_ptr(), ..transfer };
        let (outer, middle) = (transfer.outer.size(), transfer.middle.size());
        let length = (TASK_ELEMENTS / transfer.inner.len).clamp(1, middle);
        let height = (TASK_ELEMENTS / (transfer.inner.len * length)).max(1);
        let across = middle.div_ceil(length);
        parallel::for_each(0..outer.div_ceil(height) * across, |task| {
            let (top, left) = (task / across * height, task % across * length);
            // SAFETY: `target` is borrowed for writing, and each task has its own part of it.
            unsafe {
                transfer.run(top..outer.min(top + height), left..middle.min(left + length), None)
            }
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
        let Some(transfer) = self.transfer(dtype, (target, layout, values))? else { return Ok(()) };
        if self.indexed.may_overlap_itself() {
            bail!(Value, "the array repeats its elements, so it is read-only");
        }
        self.check()?;
        let transfer = Transfer { indexed: target.as_mut_ptr(), ..transfer };
        let (outer, middle) = (transfer.outer.size(), transfer.middle.size());
        let height = (TASK_ELEMENTS / (middle * transfer.inner.len)).max(1);
        // With few outer positions, each thread reads all the indices and writes its own range of
        // offsets. That keeps the order of repeated writes, and pays once the writes miss the cache.
        let reach = self.reach();
        let worth_sharing = reach.len() * dtype.size() > PARALLEL_SCATTER_BYTES
            && middle * transfer.inner.len > TASK_ELEMENTS;
        let shares = if worth_sharing {
            parallel::threads().div_ceil(outer).min(MOST_SCATTER_THREADS)
        } else {
            1
        };
        let share = reach.len().div_ceil(shares) as isize;
        parallel::for_each(0..outer.div_ceil(height) * shares, |task| {
            let (top, low) =
                (task / shares * height, reach.start + (task % shares) as isize * share);
            // SAFETY: `target` is borrowed for writing and repeats no element, and each task has its
            // own outer positions or its own range of offsets.
            unsafe { transfer.run(top..outer.min(top + height), 0..middle, Some(low..low + share)) }
        })
    }

    /// The range of the offsets that the middle axes and the indices together can give.
    fn reach(&self) -> Range<isize> {
        let own = self.middle_axes.clone().map(|axis| (self.shape[axis], self.strides[axis]));
        let axes = own.chain(self.arrays.iter().map(|array| (array.len, array.stride)));
        axes.map(|(len, stride)| (len as isize - 1) * stride)
            .fold(0..1, |reach, far| reach.start + far.min(0)..reach.end + far.max(0))
    }

    /// The stride of `layout` over the middle axes and over the inner axes, if each group has just one.
    fn steps(&self, layout: &Layout) -> Option<[isize; 2]> {
        let step = |axes: Range<usize>| layout.select_axes(axes).ok()?.step();
        Some([step(self.middle_axes.clone())?, step(self.inner_axes())?])
    }

    /// What a gather and a scatter both need, or `None` if the result is empty.
    fn transfer(
        &self,
        dtype: DType,
        (indexed, layout, plain): (&[u8], &Layout, &[u8]),
    ) -> Result<Option<Transfer<'_>>> {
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
        Ok(Some(Transfer {
            arrays: &self.arrays,
            outer: self.indexed.select_axes(outer_axes.clone())?,
            middle: self.part(self.middle_axes.clone())?,
            inner: Run { start: 0, len: inner.size(), stride: inner.step().unwrap_or(0) },
            plain_outer: layout.select_axes(outer_axes)?,
            plain_middle_step: middle_step,
            plain_inner_step: inner_step,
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
