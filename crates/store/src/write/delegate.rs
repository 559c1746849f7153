//! Chunks that other processes encode, and put among the staged files of a transaction on a folder.
//!
//! They become part of the array only when the process that holds the transaction adopts them and
//! commits. Each attempt writes files of its own, so one that is repeated or abandoned does no harm.

use std::path::PathBuf;

use nthdim_core::{ByteOrder, Dense, Result, error};
use serde::{Deserialize, Serialize};

use crate::backend::folder::stage_durably;
use crate::backend::place::Place;
use crate::cf::Encoding;
use crate::json::Object;
use crate::write::assign::Target;
use crate::write::feed::Feed;
use crate::zarr::meta::Meta;
use crate::{Transaction, View};

/// All that another process needs to write whole chunks of an array.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delegate {
    root: PathBuf,
    /// As JSON, the array's document, and the encoding of its values unless they are encoded already.
    description: String,
}

/// A chunk's name within its array, and the staged file that holds it.
pub type StagedChunk = (String, String);

/// Has other processes write all of an array.
pub struct Delegation<'a> {
    /// What they are sent.
    pub delegate: Delegate,
    target: &'a Target<'a>,
    transaction: &'a Transaction,
}

impl<'a> Delegation<'a> {
    /// With `is_raw`, what is written are the stored numbers.
    pub(crate) fn new(target: &'a Target<'a>, transaction: &'a Transaction, is_raw: bool) -> Self {
        let encoding = (!is_raw).then(|| target.encoding.to_json());
        let description = serde_json::json!([target.meta.document, encoding]).to_string();
        let delegate = Delegate { root: target.place.store.identity.clone(), description };
        Self { delegate, target, transaction }
    }

    /// Makes these the only chunks of the array. Any other holds nothing but the fill value.
    pub fn adopt(&self, chunks: Vec<StagedChunk>) -> Result<()> {
        let (Target { place, meta, .. }, transaction) = (self.target, self.transaction);
        let is_chunk = |key: &String| meta.keys.place(&key[place.prefix.len()..]).is_some();
        let old = transaction.state().keys(&place.prefix)?.into_iter().filter(is_chunk);
        transaction.apply(&place.prefix, old.map(|key| (key, None)));
        for (name, file) in chunks {
            let value = transaction.adopt(file)?;
            transaction.apply(&place.prefix, [(format!("{}{name}", place.prefix), Some(value))]);
        }
        Ok(())
    }
}

impl Delegate {
    /// Encodes, stages and syncs a block of whole chunks, which begins at `start`.
    pub fn write(&self, start: &[usize], values: &Dense) -> Result<Vec<StagedChunk>> {
        let (document, encoding): (Object, Option<serde_json::Value>) =
            serde_json::from_str(&self.description).map_err(|cause| error!(Value, "{cause}"))?;
        let (meta, place) = (Meta::from_v3(document)?, Place::in_memory());
        let encoding = match encoding {
            Some(encoding) => Encoding::from_json(meta.dtype, &encoding)?,
            None => Encoding::raw(meta.dtype, ByteOrder::NATIVE),
        };
        let (draft, view) =
            (place.store.begin()?, View::whole(&meta.shape).window(start, values.shape())?);
        Target { place: &place, meta: &meta, encoding: &encoding }.write(
            &draft,
            &view,
            Feed::Memory(values.clone()),
        )?;
        let staged = stage_durably(&self.root, draft.state());
        staged.map_err(|error| error.within("staging a chunk on a worker"))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::backend::fault::SYNCED;
    use crate::backend::folder::STAGING;
    use crate::{Funnel, Pending, Settings, Stream, Values, Write};

    /// Plays a worker on this thread, and checks its files before the client has seen them.
    #[derive(Clone)]
    struct Worker(Dense);

    impl Pending for Worker {
        fn dtype(&self) -> nthdim_core::DType {
            self.0.dtype()
        }

        fn open(&self) -> Result<Box<dyn Stream>> {
            Ok(Box::new(self.clone()))
        }
    }

    impl Stream for Worker {
        fn shape(&self) -> &[usize] {
            self.0.shape()
        }

        fn rearrange(&mut self, _: nthdim_core::Rearrange) -> Result<()> {
            unreachable!("it is saved as it is")
        }

        fn chunks(&self, _: &[usize]) -> Result<Option<nthdim_core::Shape>> {
            Ok(None)
        }

        fn pour(&self, funnel: &Funnel, _: Write<'_>) -> Result<()> {
            let delegation = funnel.delegation.as_ref().unwrap();
            let staged = delegation.delegate.write(&[0], &self.0)?;
            assert_eq!(staged.len(), 3);
            for (_, file) in &staged {
                let inode = delegation.delegate.root.join(file).metadata()?.ino();
                assert!(SYNCED.with_borrow(|synced| synced.contains(&inode)));
            }
            delegation.adopt(staged)
        }
    }

    #[test]
    fn a_worker_syncs_its_chunks_before_it_reports_them() {
        let folder = tempfile::tempdir().unwrap();
        let worker = Worker(Dense::from_slice(&[1, 2, 3, 4, 5, 6], &[6]).unwrap());
        let settings = Settings { chunks: Some(vec![2]), ..Settings::default() };
        let saved = crate::save(Some(folder.path()), Values::Pending(&worker), &settings).unwrap();
        assert_eq!(saved.load().unwrap().cells::<i32>(), [1, 2, 3, 4, 5, 6]);
        assert!(!folder.path().join(STAGING).exists());
    }
}
