//! Chunks that other processes encode, and put among the staged files of a transaction on a folder.
//!
//! They become part of the array only when the process that holds the transaction adopts them and
//! commits. Each attempt writes files of its own, so one that is repeated or abandoned does no harm.

use std::path::PathBuf;

use nthdim_core::{ByteOrder, Dense, Result, error};
use serde::{Deserialize, Serialize};

use super::target::Target;
use crate::backend::folder::stage_durably;
use crate::backend::place::Place;
use crate::cf::Encoding;
use crate::json::Object;
use crate::zarr::meta::Meta;
use crate::{ArrayWriter, Subset};

/// All that another process needs to write whole chunks of an array.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChunkStager {
    root: PathBuf,
    /// As JSON, the array's document, and the encoding of its values unless they are encoded already.
    description: String,
}

/// A chunk that waits to be adopted.
#[derive(Serialize, Deserialize)]
pub struct StagedChunk {
    /// Its name within its array.
    name: String,
    /// The staged file that holds it.
    file: String,
}

impl ChunkStager {
    /// Without an `encoding`, what is written are the stored numbers.
    pub(super) fn new(target: Target<'_>, encoding: Option<&Encoding>) -> Self {
        let description =
            serde_json::json!([target.meta.document, encoding.map(Encoding::to_json)]);
        Self { root: target.place.store.identity.clone(), description: description.to_string() }
    }

    /// Encodes, stages and syncs a block of whole chunks, which begins at `start`.
    pub fn write(&self, start: &[usize], values: &Dense) -> Result<Vec<StagedChunk>> {
        let (document, encoding): (Object, Option<serde_json::Value>) =
            serde_json::from_str(&self.description).map_err(|cause| error!(Value, "{cause}"))?;
        let meta = &Meta::from_v3(document)?;
        let encoding = &match encoding {
            Some(encoding) => Encoding::from_json(meta.dtype, &encoding)?,
            None => Encoding::raw(meta.dtype, ByteOrder::NATIVE),
        };
        // The chunks are built in a store in memory, which is never committed.
        let place = &Place::in_memory();
        let transaction = &place.store.begin()?;
        let block = Subset::whole(&meta.shape).window(start, values.shape())?;
        ArrayWriter::zarr(Target { transaction, place, meta, encoding }, block)?
            .write_all(values)?;
        let staged = stage_durably(&self.root, transaction.state())
            .map_err(|error| error.within("staging a chunk on a worker"))?;
        Ok(staged.into_iter().map(|(name, file)| StagedChunk { name, file }).collect())
    }
}

/// Makes these the only chunks of the array. Any other holds nothing but the fill value.
pub(super) fn adopt(target: Target<'_>, chunks: Vec<StagedChunk>) -> Result<()> {
    let Target { transaction, place, meta, .. } = target;
    let is_chunk = |key: &String| meta.keys.place(&key[place.prefix.len()..]).is_some();
    let old = transaction.state().keys(&place.prefix)?.into_iter().filter(is_chunk);
    transaction.apply(&place.prefix, old.map(|key| (key, None)));
    for StagedChunk { name, file } in chunks {
        let value = transaction.adopt(file)?;
        transaction.apply(&place.prefix, [(format!("{}{name}", place.prefix), Some(value))]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::backend::fault::SYNCED;
    use crate::backend::folder::STAGING;
    use crate::{Destination, Incoming, NewArray, Settings};

    #[test]
    fn a_worker_syncs_its_chunks_before_it_reports_them() {
        let folder = tempfile::tempdir().unwrap();
        let values = Dense::from_slice(&[1, 2, 3, 4, 5, 6], &[6]).unwrap();
        let settings = Settings { chunks: Some(vec![2]), ..Settings::default() };
        let new = NewArray::begin(Destination::Path(folder.path()), &settings).unwrap();
        let array = new.define(Incoming::from(&values), None).unwrap();
        let writer = array.writer().unwrap();

        let stager = writer.stager().unwrap();
        let staged = stager.write(&[0], &values).unwrap();
        assert_eq!(staged.len(), 3);
        for chunk in &staged {
            let inode = stager.root.join(&chunk.file).metadata().unwrap().ino();
            assert!(SYNCED.with_borrow(|synced| synced.contains(&inode)));
        }

        writer.adopt(staged).unwrap();
        drop(writer);
        assert_eq!(array.commit().unwrap().load().unwrap().cells::<i32>(), [1, 2, 3, 4, 5, 6]);
        assert!(!folder.path().join(STAGING).exists());
    }
}
