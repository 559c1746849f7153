//! The homes of arrays: maps from keys to bytes that change all at once or not at all.

pub mod fault;
pub mod folder;
mod journal;
pub mod lock;
pub mod memory;
pub mod npy;
#[cfg(feature = "object-store")]
pub mod object;
pub mod zip;
mod zip_format;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nthdim_core::{Result, bail};
use tempfile::NamedTempFile;

use crate::scratch::Scratch;
use crate::stamp::digest;

/// A place that holds keys.
pub trait Home: Send + Sync {
    /// The last commit. Later ones do not show in it.
    fn read(&self) -> Result<Box<dyn Snapshot>>;

    /// As [`Home::read`] without ever waiting, so that two keys may be of different commits.
    fn glance(&self) -> Result<Box<dyn Snapshot>> {
        self.read()
    }

    /// Waits to become the only writer. Readers carry on meanwhile.
    fn write(&self) -> Result<Box<dyn Writer>>;

    /// Whether a writer died and left work, which the next call of [`Home::write`] clears up.
    fn is_abandoned(&self) -> bool {
        false
    }

    /// What reaches it, if it is at a URL.
    fn storage_options(&self) -> Option<&crate::StorageOptions> {
        None
    }
}

/// One state of a home. A `prefix` is empty or ends in a slash.
pub trait Snapshot: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Blob>>;

    /// Every key that starts with `prefix`.
    fn keys(&self, prefix: &str) -> Result<Vec<String>>;

    /// A number that changes when the bytes under `key` do.
    fn version(&self, key: &str) -> Result<Option<u64>> {
        self.get(key)?.map(|blob| blob.version()).transpose()
    }

    /// A number that changes with every commit of ours to the array at `prefix`.
    fn generation(&self, prefix: &str) -> Result<u64> {
        self.keys(prefix)?.iter().try_fold(0, |sum, key| Ok(digest((sum, key, self.version(key)?))))
    }

    /// The names that follow `prefix` and may have keys below them.
    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        Ok(first_folders(prefix, self.keys(prefix)?.iter()))
    }

    /// Itself, if it is so far away that keys should be fetched many at once.
    #[cfg(feature = "object-store")]
    fn remote(&self) -> Option<&object::Remote> {
        None
    }
}

/// The only writer of a home. As a snapshot it shows the last commit.
pub trait Writer: Snapshot {
    /// Puts the concatenated `parts` aside, most likely to be committed under `key`.
    fn stage(&self, key: &str, parts: &[&[u8]]) -> Result<Value>;

    /// Takes over a file that another process has staged under this name.
    fn adopt(&self, _name: String) -> Result<Value> {
        bail!(Value, "only a folder can be written by other processes")
    }

    /// Applies the changes, all or none, durably.
    fn commit(&self, changes: Changes) -> Result<()>;

    /// Whether other programs could see a commit half done, and need [`Changes::guards`].
    fn commits_in_steps(&self) -> bool {
        false
    }
}

/// The new value of each key that changes, or `None` to delete it.
pub type Edits = BTreeMap<String, Option<Value>>;

/// A commit with edits on top of it, the latest last.
pub struct Edited<'a> {
    pub committed: &'a dyn Snapshot,
    pub layers: &'a [Edits],
}

impl Edited<'_> {
    /// The latest edit of `key`.
    pub fn edit(&self, key: &str) -> Option<&Option<Value>> {
        self.layers.iter().rev().find_map(|layer| layer.get(key))
    }

    fn edited_keys<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a String> {
        self.layers.iter().flat_map(move |layer| under(layer, prefix)).map(|(key, _)| key)
    }
}

impl Snapshot for Edited<'_> {
    fn version(&self, key: &str) -> Result<Option<u64>> {
        match self.edit(key) {
            Some(Some(Value::Committed(key))) => self.committed.version(key),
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
    /// What some of the edited keys hold while the others change.
    pub guards: BTreeMap<String, Vec<u8>>,
    /// Those of the arrays and groups that may have been edited.
    pub prefixes: BTreeSet<String>,
}

/// Bytes that a writer can commit.
#[derive(Clone)]
pub enum Value {
    /// What this key holds in the last commit.
    Committed(String),
    /// Bytes that were staged for this key.
    Held(String, Blob),
    /// A file in a folder's staging area.
    Staged(Arc<folder::Staged>),
}

impl Value {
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

/// The bytes under one key.
#[derive(Clone)]
pub enum Blob {
    /// The bytes, and a number that no others have.
    Memory(Arc<Vec<u8>>, u64),
    File {
        file: Arc<File>,
        start: u64,
        len: usize,
        crc32: Option<u32>,
    },
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::shared(bytes.into())
    }
}

impl Blob {
    pub fn shared(bytes: Arc<Vec<u8>>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Memory(bytes, NEXT.fetch_add(1, Ordering::Relaxed))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Memory(bytes, _) => bytes.len(),
            Self::File { len, .. } => *len,
        }
    }

    fn version(&self) -> Result<u64> {
        match self {
            Self::Memory(_, number) => Ok(*number),
            Self::File { len, crc32: Some(crc32), .. } => Ok(digest((crc32, len))),
            Self::File { file, start: 0, .. } => file_version(file),
            Self::File { start, len, .. } => Ok(digest((start, len))),
        }
    }

    /// Whether reading all of it verifies a checksum.
    pub fn is_checked(&self) -> bool {
        matches!(self, Self::File { crc32: Some(_), .. })
    }

    /// Fills `target` with the bytes from `offset` on, which the caller knows to exist.
    pub fn read_into(&self, offset: usize, target: &mut [u8]) -> Result<()> {
        match self {
            Self::Memory(bytes, _) => target.copy_from_slice(&bytes[offset..][..target.len()]),
            Self::File { file, start, len, crc32 } => {
                file.read_exact_at(target, start + offset as u64)?;
                if target.len() == *len
                    && crc32.is_some_and(|crc| crc != crc_fast::crc32_iso_hdlc(target))
                {
                    bail!(Io, "it is damaged: its checksum in the zip file does not match");
                }
            }
        }
        Ok(())
    }

    /// Lends the bytes in `range` to `consume`.
    pub fn with<R>(
        &self,
        range: Range<usize>,
        consume: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        if let Self::Memory(bytes, _) = self {
            return consume(&bytes[range]);
        }
        let mut bytes = Scratch::new(range.len())?;
        self.read_into(range.start, &mut bytes)?;
        consume(&bytes)
    }

    /// Lends all the bytes to `consume`.
    pub fn with_all<R>(&self, consume: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
        self.with(0..self.len(), consume)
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

fn file_version(file: &File) -> Result<u64> {
    let metadata = file.metadata()?;
    Ok(digest((metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())))
}

/// Sets the time of a file to the nanosecond. The system's own clock for files ticks so slowly that two
/// commits could leave a key with the same inode and time. That is all that others' files can be given.
pub fn set_time(file: &File) {
    use rustix::fs::{Timespec, Timestamps, UTIME_NOW, futimens};
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    if file.set_modified(std::time::SystemTime::now()).is_err() {
        let _ = futimens(file, &Timestamps { last_access: now, last_modification: now });
    }
}

fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}

/// Makes the name of `path` durable.
pub fn sync_parent(path: &Path) -> Result<()> {
    Ok(fault::sync(&File::open(parent_of(path))?)?)
}

/// A file that will take the place of `path`, with the permissions of the one that is there.
fn successor(path: &Path) -> Result<NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    fault::step()?;
    let file = tempfile::Builder::new()
        .prefix(".nthdim-")
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(parent_of(path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(file)
}

/// Durably gives `file` the name `path`, which must be free unless `replace`.
fn publish(file: NamedTempFile, path: &Path, replace: bool) -> Result<()> {
    fault::step()?;
    set_time(file.as_file());
    file.as_file().sync_all()?;
    fault::step()?;
    let published = if replace { file.persist(path) } else { file.persist_noclobber(path) };
    published.map_err(|failure| failure.error)?;
    sync_parent(path).map_err(unfinished)
}

/// Explains a failure that came too late to undo a commit.
pub fn unfinished(error: nthdim_core::Error) -> nthdim_core::Error {
    error.within("the change was made, but finishing it failed")
}
