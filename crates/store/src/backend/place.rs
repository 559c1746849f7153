//! From a path to the store that holds it.

use std::fs::{DirEntry, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use nthdim_core::{Result, bail, error};

use crate::backend::folder::{Folder, STAGING};
use crate::backend::memory::Memory;
use crate::backend::npy::{self, Npy};
use crate::backend::transaction::Store;
use crate::backend::url::Url;
use crate::backend::zip::Zip;
use crate::backend::{Backend, is_plain};
use crate::formats;
use crate::zarr::meta::{Documents, V2_ARRAY, V2_GROUP, V3};

pub const MAX_NESTING: usize = 32;

/// The kinds of store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    Memory,
    Folder,
    Zip,
    Npy,
    /// At a URL.
    #[cfg_attr(not(feature = "object-store"), allow(dead_code))]
    Remote,
    /// NetCDF, HDF5, TIFF or FITS, here or at a URL.
    File,
    /// Many such files as one.
    Joined,
    /// Zarr that is to be rewritten as a file of this format.
    Staging(formats::FileFormat),
}

/// Where an array or a group is, or is to be.
#[derive(Clone)]
pub struct Place {
    pub store: Arc<Store>,
    pub kind: BackendKind,
    /// Empty at the root of the store, and otherwise ending in a slash.
    pub prefix: String,
    /// The path as the user gave it, for messages.
    pub label: String,
}

/// A path, split where it stops existing.
pub struct Located {
    /// Absolute, and without links.
    pub existing: PathBuf,
    pub rest: PathBuf,
}

impl Located {
    pub fn new(path: &Path) -> Result<Self> {
        let path = std::path::absolute(crate::backend::url::local(path));
        let path = path.map_err(|cause| error!(Value, "{cause}"))?;
        for ancestor in path.ancestors() {
            if let Some(existing) = crate::backend::folder::found(ancestor.canonicalize())? {
                let rest = path.strip_prefix(ancestor).unwrap_or(&path).to_owned();
                if rest.components().any(|name| name == Component::ParentDir) {
                    break;
                }
                return Ok(Self { existing, rest });
            }
        }
        bail!(NotFound, "no such file or folder")
    }

    pub fn exists(&self) -> bool {
        self.rest.as_os_str().is_empty()
    }

    pub fn path(&self) -> PathBuf {
        if self.exists() { self.existing.clone() } else { self.existing.join(&self.rest) }
    }

    /// The array or group that the existing part is. Folders without files count for nothing: a
    /// commit makes them ahead of time, and may have died since.
    fn node(&self) -> Option<&Path> {
        let first = self.existing.ancestors().find(|folder| is_node(folder) || has_files(folder));
        first.filter(|folder| is_node(folder))
    }

    /// The kind of store that the existing part is, or is in.
    pub fn kind(&self) -> Result<Option<BackendKind>> {
        let metadata = self.existing.metadata()?;
        if metadata.is_dir() {
            let is_store = self.exists() || self.node().is_some();
            return Ok(is_store.then_some(BackendKind::Folder));
        }
        let mut magic = Vec::new();
        if metadata.is_file() {
            File::open(&self.existing)?.take(npy::MAGIC.len() as u64).read_to_end(&mut magic)?;
        }
        Ok(match magic.starts_with(b"PK") {
            true => Some(BackendKind::Zip),
            false => (magic == npy::MAGIC).then_some(BackendKind::Npy),
        })
    }
}

/// Whether there is anything but folders at or below `path`.
pub fn has_files(path: &Path) -> bool {
    let Ok(entries) = std::fs::read_dir(path) else { return true };
    let is_folder = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    entries.flatten().any(|entry| !is_folder(&entry) || has_files(&entry.path()))
}

/// Whether a folder is an array or a group, or is about to be one.
pub fn is_node(folder: &Path) -> bool {
    [V3, V2_GROUP, V2_ARRAY, &format!("{STAGING}/journal")]
        .iter()
        .any(|name| folder.join(name).exists())
}

impl Place {
    pub fn in_memory() -> Self {
        let identity = format!("{:x}", crate::random()).into();
        Self::at_root(BackendKind::Memory, identity, "<memory>".into())
    }

    pub fn at_root(kind: BackendKind, root: PathBuf, label: String) -> Self {
        let backend: Box<dyn Backend> = match kind {
            BackendKind::Memory => Box::new(Memory::default()),
            BackendKind::Folder => Box::new(Folder(root.clone())),
            BackendKind::Zip => Box::new(Zip::new(root.clone())),
            BackendKind::Npy => Box::new(Npy::new(root.clone())),
            BackendKind::Remote
            | BackendKind::File
            | BackendKind::Joined
            | BackendKind::Staging(_) => unreachable!("it takes more than a path to open"),
        };
        Self::in_backend(backend, kind, root, label)
    }

    pub fn in_backend(
        backend: Box<dyn Backend>,
        kind: BackendKind,
        root: PathBuf,
        label: String,
    ) -> Self {
        Self {
            store: Arc::new(Store { backend, identity: root }),
            kind,
            prefix: String::new(),
            label,
        }
    }

    /// The place of `located` in a store of this kind that exists.
    pub fn within(kind: BackendKind, located: &Located, label: String) -> Result<Self> {
        let mut root = located.node().unwrap_or(&located.existing);
        while let Some(parent) =
            root.parent().filter(|parent| kind == BackendKind::Folder && is_node(parent))
        {
            root = parent;
        }
        let mut place = Self::at_root(kind, root.into(), label);
        if kind == BackendKind::Zip {
            place.prefix = place.wrapping_folder()?;
        }
        for name in located.path().strip_prefix(root).unwrap_or(&located.rest) {
            let name = name.to_str().ok_or_else(|| error!(Value, "{name:?} is not valid UTF-8"))?;
            // A user may spell out the folder that a zip wraps its contents in.
            if place.prefix.strip_suffix('/') != Some(name)
                || kind != BackendKind::Zip
                || !place.has_wrapping_folder()?
            {
                place.prefix = place.member(name)?.prefix;
            }
        }
        Ok(place)
    }

    /// The place that `path` names, which should hold an array or a group.
    pub fn find(path: &Path, writable: bool) -> Result<Self> {
        if let Some(url) = Url::parse(path) {
            return match formats::place_by_extension(url, writable)? {
                Some(place) => Ok(place),
                None => Self::at_url(url, writable),
            };
        }
        let located = Located::new(path)?;
        match located.kind()? {
            Some(kind) => Self::within(kind, &located, path.display().to_string()),
            None if located.existing.is_file() => {
                let Some(file) = formats::place_of_file(&located.existing, writable)? else {
                    bail!(Value, "{}", formats::UNKNOWN);
                };
                let mut names = located.rest.iter().map(|name| name.to_string_lossy());
                let place = names.try_fold(file, |place, name| place.member(&name))?;
                Ok(Self { label: path.display().to_string(), ..place })
            }
            None if located.exists() => bail!(Value, "{}", formats::UNKNOWN),
            None => bail!(NotFound, "no such file or folder"),
        }
    }

    #[cfg(feature = "object-store")]
    pub fn at_url(url: Url<'_>, writable: bool) -> Result<Self> {
        let (objects, names) = crate::backend::object::Objects::around(url, writable)?;
        let identity = objects.url().into();
        let root =
            Self::in_backend(Box::new(objects), BackendKind::Remote, identity, String::new());
        let place = names.iter().try_fold(root, |place, name| place.member(name))?;
        Ok(Self { label: url.to_string(), ..place })
    }

    #[cfg(not(feature = "object-store"))]
    pub fn at_url(_: Url<'_>, _: bool) -> Result<Self> {
        bail!(Value, "URLs need nthdim to be built with the feature \"object-store\"")
    }

    /// Whether the root of a zip holds only a folder, and is no array or group itself.
    fn has_wrapping_folder(&self) -> Result<bool> {
        Ok(Documents::read(&*self.store.snapshot(true)?, "")?.is_none())
    }

    /// The prefix of the one array or group in a zip that was made from outside its folder.
    fn wrapping_folder(&self) -> Result<String> {
        let mut nodes = Vec::new();
        if self.has_wrapping_folder()? {
            let snapshot = self.store.snapshot(true)?;
            for prefix in snapshot.folders("")?.into_iter().map(|name| name + "/") {
                nodes.extend(Documents::read(&*snapshot, &prefix)?.map(|_| prefix));
            }
        }
        Ok(nodes.pop().filter(|_| nodes.is_empty()).unwrap_or_default())
    }

    /// The place of a member, whose name may lead through groups.
    pub fn member(&self, name: &str) -> Result<Self> {
        if !is_plain(name) || name.split('/').any(|part| [STAGING, V3].contains(&part)) {
            bail!(Value, "{name:?} cannot name a member of a group");
        }
        if self.prefix.matches('/').count() + name.matches('/').count() >= MAX_NESTING {
            bail!(Value, "groups are nested deeper than the limit of {MAX_NESTING}");
        }
        let label = format!("{}/{name}", self.label.trim_end_matches('/'));
        Ok(Self { prefix: format!("{}{name}/", self.prefix), label, ..self.clone() })
    }

    /// Fails if what is made here could never be filled in afterwards.
    pub fn check_editable(&self) -> Result<()> {
        if matches!(self.kind, BackendKind::Staging(_)) {
            bail!(
                Value,
                "a NetCDF, TIFF or FITS file cannot be edited, so it is made only by saving"
            );
        }
        Ok(())
    }

    /// The place of what it is a member of, unless it is the root of its store.
    pub fn parent(&self) -> Option<Self> {
        let prefix = crate::zarr::consolidate::ancestors(&self.prefix).last()?.to_owned();
        let label =
            self.label.trim_end_matches('/').rsplit_once('/').map_or(".", |(above, _)| above);
        Some(Self { prefix, label: label.into(), ..self.clone() })
    }

    /// A path that opens it from any working directory.
    pub fn path(&self) -> Option<PathBuf> {
        if matches!(self.kind, BackendKind::Joined | BackendKind::Staging(_)) {
            return None;
        }
        if self.store.backend.storage_options().is_some() {
            return Some(self.label.clone().into());
        }
        let path = self.store.identity.join(&self.prefix).components().collect();
        (self.kind != BackendKind::Memory).then_some(path)
    }

    /// Puts the path in front of an error from `work`.
    pub fn with_label<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        work().map_err(|error| error.within(&self.label))
    }
}
