//! One state of a file, here or at a URL.
//!
//! No file stays open between reads, so any number of them can be in use. Each read instead makes sure
//! that the file is still the one whose metadata was parsed.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use hdf5_reader::storage::DynStorage;
use hdf5_reader::{BlockCacheStorage, RangeRequestStorage, StorageBuffer};
use nthdim_core::{Error, Result, bail, error};

use crate::StorageOptions;
use crate::backend::disk::{file_version, found, version_of};
use crate::backend::hold;
#[cfg(feature = "object-store")]
use crate::backend::object::RemoteFile;
use crate::backend::url::{self, Url};
use crate::zarr::codec::damaged;

/// Metadata is read in pages of these lengths, which take about as long as the least read does.
const LOCAL_PAGE: usize = 8 << 10;
const REMOTE_PAGE: usize = 256 << 10;
const KEPT_PAGES: usize = 32;

pub struct Input {
    /// An absolute path or a URL that opens it.
    pub path: PathBuf,
    pub len: u64,
    pub version: u64,
    /// The local file, while any thread has it open.
    open: Mutex<Weak<File>>,
    #[cfg(feature = "object-store")]
    pub remote: Option<RemoteFile>,
    /// All the bytes, if they are in memory.
    bytes: Option<Vec<u8>>,
}

pub fn changed() -> Error {
    error!(Io, "it has changed since it was opened; open it again")
}

/// Fails if the file at `path` is local and no longer at `version`. Each read checks a remote one.
pub fn check_version(path: &Path, version: u64) -> Result<()> {
    if Url::parse(path).is_none() && version_of(&path.metadata()?) != version {
        return Err(changed());
    }
    Ok(())
}

impl Input {
    /// The file at `path` as it is now, if there is one.
    pub fn open(path: &Path) -> Result<Option<Arc<Self>>> {
        if let Some(url) = Url::parse(path) {
            return Self::at_url(path, url);
        }
        let path = std::path::absolute(url::local(path))?;
        let Some(metadata) = found(path.metadata())? else { return Ok(None) };
        if !metadata.is_file() {
            bail!(Value, "it is not a NetCDF, HDF5, TIFF or FITS file");
        }
        Ok(Some(Arc::new(Self::new(path, metadata.len(), version_of(&metadata)))))
    }

    fn new(path: PathBuf, len: u64, version: u64) -> Self {
        Self {
            path,
            len,
            version,
            open: Mutex::default(),
            #[cfg(feature = "object-store")]
            remote: None,
            bytes: None,
        }
    }

    #[cfg(feature = "object-store")]
    fn at_url(path: &Path, url: Url<'_>) -> Result<Option<Arc<Self>>> {
        Ok(RemoteFile::open(url)?.map(|(file, bytes)| {
            let bare = Self::new(path.into(), file.len, file.version);
            Arc::new(Self { remote: Some(file), bytes, ..bare })
        }))
    }

    #[cfg(not(feature = "object-store"))]
    fn at_url(_: &Path, _: Url<'_>) -> Result<Option<Arc<Self>>> {
        bail!(Value, "URLs need nthdim to be built with the feature \"object-store\"")
    }

    /// A stand-in for the file that holds only `bytes`, which its parser has taken out of it.
    pub fn excerpt(&self, bytes: Vec<u8>) -> Arc<Self> {
        let bare = Self::new(self.path.clone(), bytes.len() as u64, self.version);
        Arc::new(Self { bytes: Some(bytes), ..bare })
    }

    /// What reaches it, if it is at a URL.
    pub fn options(&self) -> Option<&StorageOptions> {
        #[cfg(feature = "object-store")]
        return self.remote.as_ref().map(RemoteFile::options);
        #[cfg(not(feature = "object-store"))]
        None
    }

    /// Whether each read waits for a network.
    pub fn is_remote(&self) -> bool {
        self.options().is_some() && self.bytes.is_none()
    }

    /// Keeps a local file open while the result lives, for many reads.
    pub fn hold(&self) -> Result<Option<Arc<File>>> {
        if self.options().is_some() || self.bytes.is_some() {
            return Ok(None);
        }
        let mut open = hold(&self.open);
        let file = open.upgrade().map_or_else(|| File::open(&self.path).map(Arc::new), Ok)?;
        *open = Arc::downgrade(&file);
        Ok(Some(file))
    }

    /// The range of `len` bytes from `start`. Fails unless the file has them.
    pub fn range(&self, start: u64, len: u64) -> Result<Range<u64>> {
        match start.checked_add(len) {
            Some(end) if end <= self.len => Ok(start..end),
            _ => {
                let (has, needs) = (self.len, start.saturating_add(len));
                bail!(Io, "it is truncated or damaged: it has {has} bytes, and needs {needs}")
            }
        }
    }

    /// Fills `target` with the bytes from `start` on.
    pub fn read_into(&self, start: u64, target: &mut [u8]) -> Result<()> {
        let range = self.range(start, target.len() as u64)?;
        if let Some(bytes) = &self.bytes {
            target.copy_from_slice(&bytes[range.start as usize..range.end as usize]);
            return Ok(());
        }
        if let Some(file) = self.hold()? {
            let read = file.read_exact_at(target, start);
            // Looking afterwards also notices a change during the read.
            return if file_version(&file)? == self.version { Ok(read?) } else { Err(changed()) };
        }
        #[cfg(feature = "object-store")]
        if let Some(remote) = self.remote.as_ref().filter(|_| !range.is_empty()) {
            let target = Mutex::new(target);
            remote.fetch(&[range], &|_, bytes| {
                hold(&target).copy_from_slice(bytes.ok_or_else(changed)?);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The bytes from `base` on, for the many small reads of a parser.
    pub fn pages(self: &Arc<Self>, base: u64) -> Pages {
        let input = self.clone();
        let read = move |start: u64, len: usize| {
            let mut bytes = vec![0; len];
            input.read_into(base + start, &mut bytes).map_err(io::Error::other)?;
            Ok(bytes)
        };
        let uncached = Arc::new(RangeRequestStorage::new(self.len.saturating_sub(base), read));
        let page = if self.is_remote() { REMOTE_PAGE } else { LOCAL_PAGE };
        let storage = Arc::new(BlockCacheStorage::new(uncached, page, KEPT_PAGES));
        Pages { storage, input: self.clone(), base }
    }
}

/// A file whose last few pages are kept.
#[derive(Clone)]
pub struct Pages {
    pub storage: DynStorage,
    input: Arc<Input>,
    base: u64,
}

impl Pages {
    pub fn len(&self) -> u64 {
        self.storage.len()
    }

    pub fn read(&self, start: u64, len: usize) -> Result<StorageBuffer> {
        self.input.range(self.base.saturating_add(start), len as u64)?;
        self.storage.read_range(start, len).map_err(|error| match error {
            hdf5_reader::error::Error::Io(cause) => unwrapped(cause),
            error => damaged(error),
        })
    }
}

/// Our own error, if `cause` has carried one through a library.
pub fn unwrapped(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(Error::from)
}
