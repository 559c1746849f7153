//! Turns an array of indices into offsets, and checks their bounds.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use nthdim_core::index::out_of_bounds;
use nthdim_core::{DType, Dense, Layout, Result, Runs, bail};

/// An integer array, with the axis that it indexes.
pub struct IndexArray<'a> {
    pub indices: &'a Dense,
    /// The indices, broadcast over the middle axes.
    pub layout: Layout,
    pub axis: usize,
    /// The length of that axis.
    pub len: usize,
    /// The stride of that axis.
    pub stride: isize,
}

impl IndexArray<'_> {
    /// Adds the offsets of its indices at these middle positions.
    pub fn add_to(&self, offsets: &mut [isize], block: Range<usize>) -> Result<()> {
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
