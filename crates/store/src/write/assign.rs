//! Writing values to the chunks of an array.

use std::sync::Mutex;

use nthdim_core::shape::Tuple;
use nthdim_core::{Dense, Result, Shape, bail};

use crate::backend::hold;
use crate::backend::place::{Kind, Place};
use crate::cf::Encoding;
use crate::write::feed::{Feed, Funnel};
use crate::zarr::chunks::Chunks;
use crate::zarr::meta::Meta;

use crate::{Delegation, Points, Reader, Times, Transaction, View};

/// An array that is being written.
pub struct Target<'a> {
    pub place: &'a Place,
    pub meta: &'a Meta,
    pub encoding: &'a Encoding,
}

impl Target<'_> {
    pub fn chunks<'a>(&'a self, transaction: &'a Transaction) -> Result<Chunks<'a>> {
        if let Some(codec) = &self.meta.chain.read_only {
            bail!(Value, "the codec {codec:?} is only read; save or convert the array to edit it");
        }
        Ok(Chunks {
            snapshot: transaction.state(),
            prefix: &self.place.prefix,
            meta: self.meta,
            cache: 0,
        })
    }

    /// `feed` must have been opened before `transaction` began. A wrapped source opens what it
    /// reads only when it is asked, and that may be this very array.
    pub fn write(&self, transaction: &Transaction, view: &View, feed: Feed) -> Result<()> {
        let (chunks, meta, encoding) = (self.chunks(transaction)?, self.meta, self.encoding);
        let source = feed.reader().and_then(Reader::state);
        let foreign_units = source.and_then(|source| encoding.foreign_units(&source.encoding));
        let mut feed = feed.broadcast(view.shape())?;
        if view.shape().contains(&0) {
            return Ok(());
        }
        chunks.check_budget(view)?;
        let is_encoded = foreign_units.is_none() && feed.undecode_for(encoding);
        let is_plain = match &feed {
            Feed::Memory(dense) => encoding.is_identity() && dense.dtype() == encoding.dtype,
            _ => is_encoded || encoding.is_identity(),
        };
        let chunk_bytes =
            meta.chunk.iter().fold(meta.dtype.size(), |bytes, side| bytes.saturating_mul(*side));
        // Object storage takes each chunk once.
        let is_remote = self.place.kind == Kind::Remote;
        let is_shared = self.place.kind == Kind::Folder && *view == View::whole(&meta.shape);
        let funnel = Funnel {
            delegation: (is_shared && foreign_units.is_none())
                .then(|| Delegation::new(self, transaction, is_encoded)),
            chunk: view.spans(&meta.chunk),
            block: view.spans(if is_remote { &meta.chunk } else { meta.block() }),
            lead: view.leads(&meta.chunk),
            scratch: chunk_bytes.saturating_add(2 * meta.chain.len),
            element_scratch: if is_plain {
                0
            } else {
                3 * encoding.dtype.size().max(meta.dtype.size())
            },
        };
        // Steps over several elements do not keep to the edges of chunks.
        let steps: Shape = view.axes.iter().flatten().map(|walk| walk.1.unsigned_abs()).collect();
        let in_turn = steps.iter().any(|&step| step > 1).then(Mutex::<()>::default);
        let write = |start: &[usize], values: &Dense| {
            let numbers = match &foreign_units {
                Some(units) => {
                    encoding.encode(&encoding.values_of(&Times::from_values(values, units)?)?)?
                }
                None if is_encoded => values.clone(),
                None => encoding.encode(values)?,
            };
            let _alone = in_turn.as_ref().map(hold);
            chunks.write(transaction, &view.window(start, values.shape())?, None, &numbers)
        };
        transaction.unseen(|| feed.pour(view, &funnel, &write))
    }

    pub fn write_points(
        &self,
        transaction: &Transaction,
        view: &View,
        points: &Points,
        values: &Dense,
    ) -> Result<()> {
        points.check(view)?;
        let shape = view.selected_shape(Some(points));
        if values.shape() != &shape[..] {
            bail!(
                Value,
                "shape {} is not the {} of the points",
                Tuple(values.shape()),
                Tuple(&shape)
            );
        }
        self.chunks(transaction)?.write(
            transaction,
            view,
            Some(points),
            &self.encoding.encode(values)?,
        )
    }
}
