//! The backends of arrays: maps from keys to bytes that change all at once or not at all.

mod blob;
pub mod disk;
pub mod draft;
mod edits;
pub mod fault;
pub mod folder;
mod journal;
pub mod lock;
pub mod memory;
pub mod npy;
#[cfg(feature = "object-store")]
pub mod object;
pub mod place;
pub mod transaction;
pub mod url;
pub mod watch;
pub mod zip;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nthdim_core::{Result, bail};

pub use self::blob::Blob;
pub use self::disk::sync_parent;
pub use self::edits::{Changes, Edited, Edits, EntryValue};
use crate::array::stamp::{Pinned, digest};

/// A place that holds keys.
pub trait Backend: Send + Sync {
    /// The last commit. Later ones do not show in it.
    fn read(&self) -> Result<Box<dyn Snapshot>>;

    /// As [`Backend::read`] without ever waiting, so that two keys may be of different commits.
    fn glance(&self) -> Result<Box<dyn Snapshot>> {
        self.read()
    }

    /// Waits to become the only writer. Readers carry on meanwhile.
    fn write(&self) -> Result<Box<dyn Writer>>;

    /// Whether a writer died and left work, which the next call of [`Backend::write`] clears up.
    fn is_abandoned(&self) -> bool {
        false
    }

    /// What reaches it, if it is at a URL.
    fn storage_options(&self) -> Option<&crate::StorageOptions> {
        None
    }
}

/// One state of a backend. A `prefix` is empty or ends in a slash.
pub trait Snapshot: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Blob>>;

    /// Every key that starts with `prefix`.
    fn keys(&self, prefix: &str) -> Result<Vec<String>>;

    /// Shows `visit` the same keys, without holding them all if the backend allows.
    fn for_each_key(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        self.keys(prefix)?.iter().try_for_each(|key| visit(key))
    }

    /// A number that changes when the bytes under `key` do.
    fn version(&self, key: &str) -> Result<Option<u64>> {
        self.get(key)?.map(|blob| blob.version()).transpose()
    }

    /// A number that changes with any change to the array at `prefix`.
    fn generation(&self, prefix: &str) -> Result<u64> {
        self.keys(prefix)?.iter().try_fold(0, |sum, key| Ok(digest((sum, key, self.version(key)?))))
    }

    /// The names that follow `prefix` and may have keys below them.
    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        Ok(first_folders(prefix, self.keys(prefix)?.iter()))
    }

    /// What reads the array at `prefix`, if its chunks lie in files of another format.
    fn elements(&self, _prefix: &str) -> Result<Option<crate::formats::Elements>> {
        Ok(None)
    }

    /// Itself, if it refuses chunks that have changed since it first looked.
    fn pinned(&self) -> Option<&Pinned> {
        None
    }

    /// Itself, if it is so far away that keys should be fetched many at once.
    #[cfg(feature = "object-store")]
    fn remote(&self) -> Option<&object::Remote> {
        None
    }
}

/// The only writer of a backend. As a snapshot it shows the last commit.
pub trait Writer: Snapshot {
    /// Puts the concatenated `parts` aside, most likely to be committed under `key`.
    fn stage(&self, key: &str, parts: &[&[u8]]) -> Result<EntryValue>;

    /// Takes over a file that another process has staged under this name.
    fn adopt(&self, _name: String) -> Result<EntryValue> {
        bail!(Value, "only a folder can be written by other processes")
    }

    /// Applies the changes, all or none, durably.
    fn commit(&self, changes: Changes) -> Result<()>;

    /// Whether other programs could see a commit half done, and need [`Changes::guards`].
    fn commits_in_steps(&self) -> bool {
        false
    }
}

/// The entries of `map` whose keys start with `prefix`.
pub fn under<'a, V>(
    map: &'a BTreeMap<String, V>,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a String, &'a V)> {
    map.range(prefix.to_owned()..).take_while(move |(key, _)| key.starts_with(prefix))
}

pub fn first_folders<'a>(prefix: &str, keys: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    keys.filter_map(|key| Some(key[prefix.len()..].split_once('/')?.0.to_owned())).collect()
}

/// Whether `path` is made of ordinary names, so that it stays where it is joined.
pub fn is_plain(path: &str) -> bool {
    path.split('/').all(|name| !matches!(name, "" | "." | "..") && !name.contains(['\0', '\\']))
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Explains a failure that came too late to undo a commit.
pub fn unfinished(error: nthdim_core::Error) -> nthdim_core::Error {
    error.within("the change was made, but finishing it failed")
}
