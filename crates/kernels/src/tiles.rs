//! Lets threads fill the tiles of one array, though those interleave in memory.

use std::marker::PhantomData;

use nthdim_core::{Cuts, DType, Dense, Grid, Layout, Region, Result};

use crate::copy::strided_shared;

/// The sole right to write one tile of an array.
pub struct TileMut<'a> {
    bytes: *mut [u8],
    dtype: DType,
    whole: Layout,
    region: Region,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: the bytes are borrowed exclusively, and no two tiles have an element in common.
unsafe impl Send for TileMut<'_> {}

/// The tiles that `cuts` make of `target`, in row-major order.
///
/// # Panics
/// If `target` is not contiguous.
pub fn tiles(
    target: &mut Dense,
    cuts: Cuts,
) -> Result<impl ExactSizeIterator<Item = TileMut<'_>> + Send> {
    assert!(target.layout().is_contiguous() && cuts.len() == target.shape().len());
    let grid = Grid { shape: target.shape().into(), cuts };
    let all = TileMut {
        dtype: target.dtype(),
        whole: target.layout().clone(),
        region: Region::whole(target.shape()),
        bytes: target.cells_mut()?,
        borrowed: PhantomData,
    };
    Ok((0..grid.count()).map(move |index| all.narrowed(grid.tile(index))))
}

impl TileMut<'_> {
    fn narrowed(&self, region: Region) -> Self {
        Self { region, whole: self.whole.clone(), ..*self }
    }

    /// Where it lies in the array.
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// Fills it with the elements that `from` places in `source`.
    pub fn write(&mut self, source: &[u8], from: &Layout) -> Result<()> {
        let to = self.whole.window(&self.region.start(), &self.region.shape())?;
        // SAFETY: the bytes are still borrowed, and these elements belong to this tile alone.
        unsafe { strided_shared(self.dtype, (self.bytes, &to), (source, from), false) }
    }
}
