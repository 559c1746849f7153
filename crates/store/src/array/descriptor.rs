//! A reader as plain data, for another process to open.
//!
//! Every task on a cluster opens the array again. A look at all its chunks each time would take
//! chunks x tasks, so a task only makes sure that it has found the same array. The client then checks
//! all the chunks once, after the last task.

use std::path::PathBuf;

use nthdim_core::{Region, Result, Span, bail, error};
use serde::{Deserialize, Serialize};

use super::stamp::digest;
use super::zarr_source::ZarrSource;
use crate::backend::place::BackendKind;
use crate::formats::JoinedDescriptor;
use crate::zarr::meta::{V2_ARRAY, V3};
use crate::{Access, Member, Reader, StorageOptions, Stored, Subset};

/// What opens the same elements in another process. It may hold credentials.
#[derive(Serialize, Deserialize)]
pub struct ReaderDescriptor {
    path: PathBuf,
    options: StorageOptions,
    /// The files, if it is joined from many. `path` then only names it in messages.
    joined: Option<JoinedDescriptor>,
    /// Whether the array was opened decoded.
    is_decoded: bool,
    /// Whether the reader gives values, and not the numbers that they are stored as.
    gives_values: bool,
    view: Subset,
    fingerprint: u64,
    stamp: Option<u64>,
}

/// A number that tells the array from any other, and takes the same time for any number of chunks: a
/// digest of the versions of its metadata and of the first chunk of `view`.
fn fingerprint(zarr: &ZarrSource, view: &Subset) -> Result<u64> {
    let place = &zarr.handle.place;
    let first: Region = view.origin.iter().map(|&start| Span { start, len: 1, step: 1 }).collect();
    let document = if zarr.state.meta.version == 3 { V3 } else { V2_ARRAY };
    let metadata = match place.kind {
        // Any stamp of these covers the whole array.
        BackendKind::Npy | BackendKind::Remote | BackendKind::File | BackendKind::Joined => None,
        BackendKind::Folder | BackendKind::Zip | BackendKind::Memory | BackendKind::Staging(_) => {
            zarr.snapshot.version(&format!("{}{document}", place.prefix))?
        }
    };
    Ok(digest((zarr.stamp(&first)?, metadata, &zarr.state.meta.shape)))
}

impl Reader {
    /// `None` if only this process can read it: it is wrapped, in memory, or not yet committed.
    pub fn descriptor(&self) -> Result<Option<ReaderDescriptor>> {
        let Some(zarr) = self.zarr() else { return Ok(None) };
        let place = &zarr.handle.place;
        let joined = self.elements().and_then(|it| it.descriptor(&zarr.state.meta));
        let label = || joined.is_some().then(|| place.label.clone().into());
        let Some(path) = place.path().or_else(label) else { return Ok(None) };
        let descriptor = ReaderDescriptor {
            path,
            joined,
            options: place.store.backend.storage_options().cloned().unwrap_or_default(),
            is_decoded: zarr.handle.access().decode,
            gives_values: zarr.decodes,
            view: self.view().clone(),
            fingerprint: fingerprint(zarr, self.view())?,
            stamp: self.stamp()?,
        };
        let is_committed = !place.store.in_transaction() || descriptor.check_unchanged().is_ok();
        Ok(is_committed.then_some(descriptor))
    }
}

impl ReaderDescriptor {
    /// The reader, if the same array is there. Its chunks may have changed.
    pub fn open(&self) -> Result<Reader> {
        let access = Access { writable: false, decode: self.is_decoded };
        let open = || match &self.joined {
            Some(joined) => joined.open(&self.path, access),
            None => crate::open(&self.path, access),
        };
        if let Member::Array(stored) = self.options.scope(open)?
            && let Some(zarr) = stored.reader()?.zarr()
            && zarr.state.meta.shape.len() == self.view.origin.len()
            && fingerprint(zarr, &self.view)? == self.fingerprint
        {
            let zarr = ZarrSource { decodes: self.gives_values, ..zarr.clone() };
            return Ok(Reader::of_zarr(zarr, self.view.clone()));
        }
        let label = crate::label(&self.path);
        bail!(Value, "{label}: a worker finds another array there than the client did")
    }

    /// Fails if any chunk has changed since it was described.
    pub fn check_unchanged(&self) -> Result<()> {
        if self.open()?.stamp()? != self.stamp {
            let label = crate::label(&self.path);
            bail!(Value, "{label} has changed during the computation: another program wrote to it");
        }
        Ok(())
    }
}

impl Stored {
    /// Bytes that [`Stored::from_joined_bytes`] opens again, if it is joined from many files and so has
    /// no path. They may hold credentials.
    pub fn to_joined_bytes(&self) -> Result<Option<Vec<u8>>> {
        if self.handle().is_none_or(|handle| handle.place.kind != BackendKind::Joined) {
            return Ok(None);
        }
        let bytes =
            |descriptor| postcard::to_stdvec(&descriptor).map_err(|cause| error!(Value, "{cause}"));
        self.reader()?.descriptor()?.map(bytes).transpose()
    }

    /// Undoes [`Stored::to_joined_bytes`].
    pub fn from_joined_bytes(bytes: &[u8]) -> Result<Self> {
        let descriptor: ReaderDescriptor =
            postcard::from_bytes(bytes).map_err(|cause| error!(Value, "{cause}"))?;
        let reader = descriptor.open()?;
        Ok(reader.live(reader.view().clone()))
    }
}

#[cfg(test)]
mod tests {
    use nthdim_core::Dense;

    use crate::{Destination, Settings};

    #[test]
    fn a_task_looks_at_one_chunk_and_the_client_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let values = Dense::from_slice(&[1, 2, 3, 4], &[4]).unwrap();
        let settings = Settings { chunks: Some(vec![1]), ..Settings::default() };
        let stored = Destination::Path(folder.path()).save(&values, &settings).unwrap();
        let descriptor = stored.reader().unwrap().descriptor().unwrap().unwrap();
        descriptor.check_unchanged().unwrap();

        std::fs::remove_file(folder.path().join("c/3")).unwrap();
        assert!(descriptor.open().is_ok());
        assert!(descriptor.check_unchanged().is_err());

        std::fs::remove_file(folder.path().join("c/0")).unwrap();
        assert!(descriptor.open().is_err());
    }
}
