//! One commit of a Zarr array, as a [`Source`].

use std::sync::Arc;

use nthdim_core::{ByteOrder, DType, Dense, Region, Result};

use super::handle::{ArrayState, Handle};
use super::source::LEAST_READ;
use crate::backend::Snapshot;
use crate::formats::Elements;
use crate::json::Object;
use crate::zarr::chunking::slab;
use crate::zarr::chunks::Chunks;
use crate::{Points, ReadCost, Source, Subset};

#[derive(Clone)]
pub struct ZarrSource {
    pub handle: Arc<Handle>,
    pub snapshot: Arc<dyn Snapshot>,
    pub state: Arc<ArrayState>,
    /// Whether it gives values, and not the numbers that they are stored as.
    pub decodes: bool,
    /// The most bytes that decoded blocks may take up in the cache.
    pub cache: usize,
    /// What reads the numbers, if they lie in files of another format.
    pub elements: Option<Elements>,
}

impl ZarrSource {
    /// The array as it is now.
    pub fn open(handle: &Arc<Handle>) -> Result<Self> {
        handle.place.with_label(|| {
            let snapshot: Arc<dyn Snapshot> = handle.snapshot()?.into();
            let state = handle.state(&*snapshot)?;
            let elements = snapshot.elements(&handle.place.prefix)?;
            Ok(Self {
                handle: handle.clone(),
                snapshot,
                state,
                decodes: true,
                cache: usize::MAX,
                elements,
            })
        })
    }

    pub fn chunks(&self) -> Chunks<'_> {
        let prefix = &self.handle.place.prefix;
        Chunks { snapshot: &*self.snapshot, prefix, meta: &self.state.meta, cache: self.cache }
    }
}

impl Source for ZarrSource {
    fn shape(&self) -> &[usize] {
        &self.state.meta.shape
    }

    fn dtype(&self) -> DType {
        if self.decodes { self.state.encoding.dtype } else { self.state.meta.dtype }
    }

    fn read(&self, region: &Region) -> Result<Dense> {
        self.read_subset(&Subset::whole(self.shape()).pick(&region.picks())?, None)
    }

    fn byte_order(&self) -> ByteOrder {
        if self.decodes { self.state.encoding.byte_order } else { ByteOrder::NATIVE }
    }

    fn label(&self) -> &str {
        &self.handle.place.label
    }

    fn dims(&self) -> Vec<Option<String>> {
        self.state.meta.dims.to_vec()
    }

    fn attrs(&self) -> Object {
        self.state.attributes().1
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn block_shape(&self) -> Option<Vec<usize>> {
        let meta = &self.state.meta;
        let is_plain = match &self.elements {
            Some(elements) => elements.is_plain(),
            None => meta.chain.is_plain() && meta.chain.layout.is_contiguous(),
        };
        if !is_plain {
            return Some(meta.block().to_vec());
        }
        // Any part of an uncompressed block can be read alone.
        let run = slab(meta.block(), LEAST_READ / self.dtype().size());
        Some(run.iter().zip(meta.block()).map(|(run, block)| *run.min(block)).collect())
    }

    fn version(&self, region: &Region) -> Result<Option<u64>> {
        self.stamp(region).map(Some)
    }

    fn read_cost(&self) -> ReadCost {
        let ArrayState { meta, encoding, .. } = &*self.state;
        let is_converted =
            self.decodes && (!encoding.is_identity() || encoding.byte_order != ByteOrder::NATIVE);
        let is_remote = self.handle.place.store.backend.storage_options().is_some();
        let numbers = match &self.elements {
            Some(elements) => elements.read_cost(),
            None => ReadCost {
                element_bytes: meta.dtype.size(),
                decode_time: meta.chain.decode_time(),
                scratch: meta.chain.scratch(),
                copies: 1,
                is_remote,
            },
        };
        let copies = numbers.copies.max(if is_converted { 3 } else { 1 });
        ReadCost { copies: copies + usize::from(numbers.is_remote), ..numbers }
    }

    fn read_subset(&self, subset: &Subset, points: Option<&Points>) -> Result<Dense> {
        self.handle.place.with_label(|| {
            let numbers = match &self.elements {
                Some(elements) => elements.read(subset, points, self.cache)?,
                None => self.chunks().read(subset, points)?,
            };
            if self.decodes { self.state.encoding.decode(numbers) } else { Ok(numbers) }
        })
    }
}
