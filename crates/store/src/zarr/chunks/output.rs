//! The result of a read, which the threads that decode its blocks fill in side by side.
//!
//! The elements that come from one block are strided among those of other blocks, so the result cannot
//! be split into slices. A [`OutputPart`] takes the place of `&mut [u8]`: it is the only handle to its
//! elements, it cannot be cloned, and dividing it consumes it. Only this module makes one, which is
//! what keeps its safe methods from racing.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use nthdim_core::{DType, Dense, Layout, Result};
use nthdim_kernels::copy::strided_shared;
use nthdim_kernels::shuffle::join_strided;

use crate::zarr::meta::{Cell, Meta};
use crate::zarr::selection::{Level, Part, Selection};
use crate::{Points, Subset};

/// Unshuffling straight into the result is quick for rows of this many elements, which fill vectors.
const VECTOR_ROW: usize = 48;
/// It also pays, even without vectors, for a part that is this many times smaller than its block.
const SPARSE_RATIO: usize = 32;

/// A contiguous array, and which stored element goes to each place in it.
pub struct Output {
    result: Dense,
    selection: Selection,
}

impl Output {
    /// Room for what `view` and `points` select, which is not empty.
    pub fn new(meta: &Meta, view: &Subset, points: Option<&Points>) -> Result<Self> {
        let result = Dense::empty(meta.dtype, &view.selected_shape(points))?;
        let selection = Selection::new(meta, view, points, result.layout())?;
        Ok(Self { result, selection })
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// The row-major index of each chunk that is touched, and the region that it fills.
    pub fn chunks<'a>(
        &'a mut self,
        meta: &Meta,
    ) -> Result<impl ExactSizeIterator<Item = (usize, OutputPart<'a>)> + Send + use<'a>> {
        let dtype = self.result.dtype();
        let target = OutputBytes { bytes: self.result.cells_mut()?, dtype, borrowed: PhantomData };
        Ok(parts(target, &self.selection, meta))
    }

    pub fn finish(self) -> Dense {
        self.result
    }
}

/// As [`Output`], for a result that views of several arrays fill one after another along an axis.
pub struct JoinedOutput<'m> {
    result: Dense,
    selections: Vec<(&'m Meta, Selection)>,
}

impl<'m> JoinedOutput<'m> {
    /// Room for what `view` and `points` select of one array, which is not empty.
    pub fn single(meta: &'m Meta, view: &Subset, points: Option<&Points>) -> Result<Self> {
        let Output { result, selection } = Output::new(meta, view, points)?;
        Ok(Self { result, selections: vec![(meta, selection)] })
    }

    /// Room for `views` of one dtype, none of them empty, joined along `axis` to make `shape`.
    pub fn new(views: &[(&'m Meta, &Subset)], axis: usize, shape: &[usize]) -> Result<Self> {
        let result = Dense::empty(views[0].0.dtype, shape)?;
        let mut corner = vec![0; shape.len()];
        let mut selections = Vec::new();
        for &(meta, view) in views {
            assert_eq!(meta.dtype, result.dtype());
            // Each window begins where the last one ended, so no two have an element in common.
            let window = result.layout().window(&corner, view.shape())?;
            corner[axis] += view.shape()[axis];
            selections.push((meta, Selection::new(meta, view, None, &window)?));
        }
        Ok(Self { result, selections })
    }

    /// The bytes that the touched chunks decode to.
    pub fn work(&self) -> usize {
        let of = |(meta, selection): &(&Meta, Selection)| {
            selection.blocks(meta.block()).saturating_mul(meta.chain.len)
        };
        self.selections.iter().map(of).fold(0, usize::saturating_add)
    }

    /// For each view, what [`Output::chunks`] gives.
    pub fn chunks(
        &mut self,
    ) -> Result<impl Iterator<Item = impl Iterator<Item = (usize, OutputPart<'_>)> + Send> + Send>
    {
        let dtype = self.result.dtype();
        let target = OutputBytes { bytes: self.result.cells_mut()?, dtype, borrowed: PhantomData };
        Ok(self.selections.iter().map(move |(meta, selection)| parts(target, selection, meta)))
    }

    pub fn finish(self) -> Dense {
        self.result
    }
}

fn parts<'a>(
    target: OutputBytes<'a>,
    selection: &'a Selection,
    meta: &Meta,
) -> impl ExactSizeIterator<Item = (usize, OutputPart<'a>)> + Send + use<'a> {
    let chunks = selection.whole().split(meta, Level::Chunks);
    (0..chunks.len()).map(move |nth| {
        let (chunk, part) = chunks.get(nth);
        (chunk, OutputPart { target, part })
    })
}

/// All the bytes of the result.
#[derive(Clone, Copy)]
struct OutputBytes<'a> {
    bytes: *mut [u8],
    dtype: DType,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: the bytes are borrowed exclusively, and are written only through regions, of which no two
// have an element in common.
unsafe impl Send for OutputBytes<'_> {}

/// The sole right to write the elements of the result that come from one chunk or block.
pub struct OutputPart<'a> {
    target: OutputBytes<'a>,
    part: Part<'a>,
}

/// Some of the blocks of a chunk's region: the `index`th of `count` equal runs of them.
pub struct Share<'a> {
    chunk: OutputPart<'a>,
    index: usize,
    count: usize,
}

impl<'a> Share<'a> {
    /// The row-major index of each of its blocks in the chunk, and the region that it fills.
    pub fn blocks(self, meta: &Meta) -> impl Iterator<Item = (usize, OutputPart<'a>)> + use<'a> {
        let Self { chunk: OutputPart { target, part }, index, count } = self;
        let blocks = part.split(meta, Level::Blocks);
        (index * blocks.len() / count..(index + 1) * blocks.len() / count).map(move |nth| {
            let (block, part) = blocks.get(nth);
            (block, OutputPart { target, part })
        })
    }

    /// Gives all its elements the fill value.
    pub fn fill(self, meta: &Meta) -> Result<()> {
        if self.count == 1 {
            return self.chunk.fill(meta.fill);
        }
        self.blocks(meta).try_for_each(|(_, region)| region.fill(meta.fill))
    }
}

impl<'a> OutputPart<'a> {
    pub fn part(&self) -> &Part<'a> {
        &self.part
    }

    /// Divides the region of a chunk among `count` tasks.
    pub fn shares(self, count: usize) -> impl Iterator<Item = Share<'a>> {
        let Self { target, part } = self;
        (0..count).map(move |index| Share {
            chunk: Self { target, part: part.clone() },
            index,
            count,
        })
    }

    /// Copies its elements from a decoded block, which is laid out as `layout`.
    pub fn copy(&mut self, block: &[u8], layout: &Layout) -> Result<()> {
        let Self { target: OutputBytes { bytes, dtype, .. }, ref part } = *self;
        if part.is_pointwise() {
            let size = dtype.size();
            let (inner, outer) = part.offsets(layout);
            for point in part.points {
                let element = &block[(inner + point.inner) * size..][..size];
                let start = outer.wrapping_add_signed(point.outer) * size;
                assert!(start + size <= bytes.len());
                // SAFETY: in bounds, as just checked, and the element belongs to this region.
                unsafe { bytes.cast::<u8>().add(start).copy_from(element.as_ptr(), size) };
            }
            return Ok(());
        }
        part.points.iter().try_for_each(|point| {
            let (from, to) = part.layouts(layout, point)?;
            // SAFETY: the bytes are borrowed for `'a`, and these elements belong to this region.
            unsafe { strided_shared(dtype, (bytes, &to), (block, &from), false) }
        })
    }

    /// Its bytes, if they are a whole block and lie in the result as they do in that block.
    pub fn as_whole_block(&mut self, layout: &Layout) -> Result<Option<&mut [u8]>> {
        let Self { target: OutputBytes { bytes, dtype, .. }, ref part } = *self;
        let ([point], true) = (part.points, part.size() == layout.size()) else { return Ok(None) };
        let (from, to) = part.layouts(layout, point)?;
        if !from.is_contiguous() || !to.is_contiguous() {
            return Ok(None);
        }
        let (start, len) = (to.offset() * dtype.size(), to.size() * dtype.size());
        assert!(start + len <= bytes.len());
        // SAFETY: in bounds, as just checked, and these are exactly the elements of this region,
        // which stays borrowed for as long as they are.
        Ok(Some(unsafe { std::slice::from_raw_parts_mut(bytes.cast::<u8>().add(start), len) }))
    }

    /// Whether [`OutputPart::unshuffle`] is quicker than unshuffling the whole block and then copying.
    pub fn prefers_planes(&self, layout: &Layout) -> bool {
        let has_long_rows = self.part.contiguous_row(layout) >= VECTOR_ROW;
        let is_sparse = self.part.size() * SPARSE_RATIO <= layout.size();
        self.target.dtype.size() > 1 && (has_long_rows || is_sparse)
    }

    /// As [`OutputPart::copy`], from a block that has a plane for each byte of its elements.
    pub fn unshuffle(&mut self, planes: &[&[u8]], layout: &Layout) -> Result<()> {
        assert_eq!(planes.len(), self.target.dtype.size());
        self.part.points.iter().try_for_each(|point| {
            let (from, to) = self.part.layouts(layout, point)?;
            // SAFETY: as in `copy`, since the planes make elements of the right size.
            unsafe { join_strided((self.target.bytes, &to), (planes, &from)) }
        })
    }

    /// Gives all its elements the same value.
    pub fn fill(self, cell: Cell) -> Result<()> {
        let Self { target: OutputBytes { bytes, dtype, .. }, part } = self;
        part.points.iter().try_for_each(|point| {
            let to = part.in_memory(point)?;
            let from = Layout::contiguous(&[])?.broadcast_to(to.shape())?;
            // SAFETY: as in `copy`.
            unsafe { strided_shared(dtype, (bytes, &to), (cell.bytes(), &from), false) }
        })
    }
}
