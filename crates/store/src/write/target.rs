//! A Zarr array that is being changed.

use nthdim_core::shape::Tuple;
use nthdim_core::{Dense, Result, bail};

use crate::backend::place::Place;
use crate::cf::Encoding;
use crate::zarr::chunks::Chunks;
use crate::zarr::meta::Meta;
use crate::{Points, Subset, Transaction};

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub transaction: &'a Transaction,
    pub place: &'a Place,
    pub meta: &'a Meta,
    /// How the values that are written become numbers.
    pub encoding: &'a Encoding,
}

impl<'a> Target<'a> {
    pub fn chunks(self) -> Result<Chunks<'a>> {
        let Self { transaction, place, meta, .. } = self;
        if let Some(codec) = &meta.chain.read_only {
            bail!(Value, "the codec {codec:?} is only read; save or convert the array to edit it");
        }
        Ok(Chunks { snapshot: transaction.state(), prefix: &place.prefix, meta, cache: 0 })
    }

    pub fn write_points(self, view: &Subset, points: &Points, values: &Dense) -> Result<()> {
        points.check(view)?;
        let shape = view.selected_shape(Some(points));
        if values.shape() != &shape[..] {
            let given = Tuple(values.shape());
            bail!(Value, "shape {given} is not the {} of the points", Tuple(&shape));
        }
        self.chunks()?.write(self.transaction, view, Some(points), &self.encoding.encode(values)?)
    }
}
