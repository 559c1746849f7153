//! Changes that are not committed yet, and the state that they lead to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nthdim_core::{Result, bail};

use super::{Blob, Snapshot, first_folders, folder, under};
use crate::array::stamp::digest;

/// The new value of each key that changes, or `None` to delete it.
pub type Edits = BTreeMap<String, Option<EntryValue>>;

/// A commit with edits on top of it, the latest last.
pub struct Edited<'a> {
    pub committed: &'a dyn Snapshot,
    pub layers: &'a [Edits],
}

impl Edited<'_> {
    /// The latest edit of `key`.
    pub fn edit(&self, key: &str) -> Option<&Option<EntryValue>> {
        self.layers.iter().rev().find_map(|layer| layer.get(key))
    }

    fn edited_keys<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a String> {
        self.layers.iter().flat_map(move |layer| under(layer, prefix)).map(|(key, _)| key)
    }
}

impl Snapshot for Edited<'_> {
    fn version(&self, key: &str) -> Result<Option<u64>> {
        match self.edit(key) {
            Some(Some(EntryValue::Committed(key))) => self.committed.version(key),
            Some(_) => self.get(key)?.map(|blob| blob.version()).transpose(),
            None => self.committed.version(key),
        }
    }

    fn generation(&self, prefix: &str) -> Result<u64> {
        let edited = |sum: u64, key: &String| Ok(digest((sum, key, self.version(key)?)));
        self.edited_keys(prefix).try_fold(self.committed.generation(prefix)?, edited)
    }

    fn get(&self, key: &str) -> Result<Option<Blob>> {
        match self.edit(key) {
            Some(value) => value.as_ref().map(|value| value.open(self.committed)).transpose(),
            None => self.committed.get(key),
        }
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let mut keys = BTreeSet::from_iter(self.committed.keys(prefix)?);
        keys.extend(self.edited_keys(prefix).cloned());
        Ok(keys.into_iter().filter(|key| self.edit(key).is_none_or(Option::is_some)).collect())
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        Ok(&self.committed.folders(prefix)? | &first_folders(prefix, self.edited_keys(prefix)))
    }
}

/// The contents of a commit.
pub struct Changes {
    pub edits: Edits,
    /// What some metadata keys hold while the others change, so that other programs keep out.
    pub guards: BTreeMap<String, Vec<u8>>,
}

/// Bytes that a writer can commit.
#[derive(Clone)]
pub enum EntryValue {
    /// What this key holds in the last commit.
    Committed(String),
    /// Bytes that were staged for this key.
    Held(String, Blob),
    /// A file in a folder's staging area.
    Staged(Arc<folder::Staged>),
}

impl EntryValue {
    pub fn in_memory(bytes: Vec<u8>) -> Self {
        Self::Held(String::new(), Blob::from(bytes))
    }

    pub fn open(&self, committed: &dyn Snapshot) -> Result<Blob> {
        match self {
            Self::Committed(key) => match committed.get(key)? {
                Some(blob) => Ok(blob),
                None => bail!(Io, "{key} vanished during the transaction"),
            },
            Self::Held(_, blob) => Ok(blob.clone()),
            Self::Staged(staged) => staged.open(),
        }
    }
}
