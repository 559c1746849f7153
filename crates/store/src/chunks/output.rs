//! The result of a read, which the threads that decode its blocks fill in side by side.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use nthdim_core::{DType, Layout, Result};
use nthdim_kernels::copy::strided_shared;
use nthdim_kernels::shuffle::join_strided;

use crate::meta::Cell;
use crate::selection::Part;

/// Rows of this many elements fill vectors, and a part this much smaller than its block is cheap
/// to gather without them.
const JOINED_ROW: usize = 48;
const SPARSE: usize = 32;

pub struct Output<'a> {
    bytes: *mut [u8],
    dtype: DType,
    /// The most bytes that the blocks that it is taken from may take up in the cache.
    pub cache: usize,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: threads write only through parts of one selection over a contiguous layout. Those have no
// element in common, and `read` hands each to a single task.
unsafe impl Sync for Output<'_> {}

impl<'a> Output<'a> {
    pub fn new(bytes: &'a mut [u8], dtype: DType, cache: usize) -> Self {
        Self { bytes, dtype, cache, borrowed: PhantomData }
    }

    /// Copies a part of a decoded block, which is laid out as `layout`, to its place.
    pub fn copy(&self, part: &Part<'_>, block: &[u8], layout: &Layout) -> Result<()> {
        if part.is_pointwise() {
            let (size, (inner, outer)) = (self.dtype.size(), part.offsets(layout));
            for point in part.points {
                let element = &block[(inner + point.inner) * size..][..size];
                let start = outer.wrapping_add_signed(point.outer) * size;
                assert!(start + size <= self.bytes.len());
                // SAFETY: in bounds, as just checked, and no other thread writes this element.
                unsafe { self.bytes.cast::<u8>().add(start).copy_from(element.as_ptr(), size) };
            }
            return Ok(());
        }
        part.points.iter().try_for_each(|point| {
            let (from, to) = part.layouts(layout, point)?;
            // SAFETY: the bytes are borrowed for `'a`, and no other thread writes these elements.
            unsafe { strided_shared(self.dtype, (self.bytes, &to), (block, &from), false) }
        })
    }

    /// Has `decode` write a block to its place, if the part is all of it and lies there as it does in
    /// the block. Says whether that was done.
    pub fn decode_in_place(
        &self,
        part: &Part<'_>,
        layout: &Layout,
        decode: impl FnOnce(&mut [u8]) -> Result<bool>,
    ) -> Result<bool> {
        let ([point], true) = (part.points, part.size() == layout.size()) else { return Ok(false) };
        let ((from, to), size) = (part.layouts(layout, point)?, self.dtype.size());
        if !from.is_contiguous() || !to.is_contiguous() {
            return Ok(false);
        }
        let (start, len) = (to.offset() * size, to.size() * size);
        assert!(start + len <= self.bytes.len());
        // SAFETY: in bounds, as just checked, and these are exactly the elements of this part.
        decode(unsafe { std::slice::from_raw_parts_mut(self.bytes.cast::<u8>().add(start), len) })
    }

    /// Whether [`Output::join`] is quicker for this part than unshuffling the block and copying.
    pub fn can_join(&self, part: &Part<'_>, layout: &Layout) -> bool {
        let row = part.contiguous_row(layout);
        self.dtype.size() > 1 && (row >= JOINED_ROW || part.size() * SPARSE <= layout.size())
    }

    /// As [`Output::copy`], from a block that has a plane for each byte of its elements.
    pub fn join(&self, part: &Part<'_>, planes: &[&[u8]], layout: &Layout) -> Result<()> {
        part.points.iter().try_for_each(|point| {
            let (from, to) = part.layouts(layout, point)?;
            // SAFETY: as in `copy`.
            unsafe { join_strided((self.bytes, &to), (planes, &from)) }
        })
    }

    /// Gives every element of a part the same value.
    pub fn fill(&self, part: &Part<'_>, cell: Cell) -> Result<()> {
        part.points.iter().try_for_each(|point| {
            let to = part.in_memory(point)?;
            let from = Layout::contiguous(&[])?.broadcast_to(to.shape())?;
            // SAFETY: as in `copy`.
            unsafe { strided_shared(self.dtype, (self.bytes, &to), (cell.bytes(), &from), false) }
        })
    }
}
