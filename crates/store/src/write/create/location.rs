//! Where on disk something new goes.

use std::fs;
use std::path::{Path, PathBuf};

use nthdim_core::{Error, ErrorKind, Result, bail};

use super::Mode;
use super::remove::{array_at, parts, remove_place};
use crate::backend::draft::{self, Draft};
use crate::backend::fault::step;
use crate::backend::folder::STAGING;
use crate::backend::place::{BackendKind, Located, Place, has_files, is_node};
use crate::backend::sync_parent;
use crate::formats::{Export, FileFormat};

/// A place that is ready to be written. Dropping it removes the folders made for it, if empty.
pub struct Location {
    pub place: Place,
    /// Whether the store is one that was there before.
    pub existed: bool,
    /// From the top down.
    made: Vec<PathBuf>,
    /// A store of another kind, or an empty file, whose name the new one is to take.
    replaces: Option<Replaced>,
    /// The file that is made of the store, if that only stages it.
    pub export: Option<Export>,
}

struct Replaced {
    path: PathBuf,
    /// `None` for an empty file.
    kind: Option<BackendKind>,
    /// Holds the new store until it is complete.
    draft: Draft,
}

/// Runs `make`, which makes something at `path`, and puts the path in front of its errors.
pub fn retrying<R>(path: &Path, mode: Mode, make: impl Fn() -> Result<R>) -> Result<R> {
    // Of two that create the same file at once, the loser finds it there when it tries again.
    let lost = |error: &Error| error.kind() == ErrorKind::Exists && mode != Mode::New;
    let made = make().or_else(|error| if lost(&error) { make() } else { Err(error) });
    made.map_err(|error| error.within(crate::label(path)))
}

/// The backend that the name or the caller asks for, if either does.
fn requested(path: &Path, single_file: Option<bool>) -> Option<BackendKind> {
    let extension = path.extension().and_then(|e| e.to_str()).map(str::to_ascii_lowercase);
    match (extension.as_deref(), single_file) {
        (Some("npy"), _) => Some(BackendKind::Npy),
        (Some("zip"), _) | (_, Some(true)) => Some(BackendKind::Zip),
        (_, Some(false)) => Some(BackendKind::Folder),
        (_, None) => None,
    }
}

/// Files that others would expect under a name, by its extension.
const OTHER_FORMATS: [(&str, &[&str]); 6] = [
    ("NetCDF-3", &["nc3", "cdf"]),
    ("HDF4 or HDF-EOS", &["hdf", "he5"]),
    ("GRIB", &["grib", "grb", "grib2", "grb2"]),
    ("an image", &["png", "jpg", "jpeg", "nii"]),
    ("a table", &["csv", "tsv", "parquet"]),
    ("another kind of archive", &["npz", "mat", "gz", "tar", "fz"]),
];

/// Refuses to make a Zarr store under a name that promises another format.
fn check_format(path: &Path) -> Result<()> {
    let extension = path.extension().and_then(|e| e.to_str()).unwrap_or_default().to_lowercase();
    match OTHER_FORMATS.iter().find(|(_, extensions)| extensions.contains(&&*extension)) {
        Some((format, _)) => bail!(
            Value,
            "a name that ends in .{extension} stands for {format}, which is not written; \
             end it in .zarr, .zip, .npy, .nc, .tif or .fits"
        ),
        None => Ok(()),
    }
}

impl Location {
    pub fn prepare(path: &Path, mode: Mode, single_file: Option<bool>) -> Result<Self> {
        if let Some(url) = crate::backend::url::Url::parse(path) {
            if single_file == Some(true) {
                bail!(Value, "a single file must be local; a URL names a Zarr folder");
            }
            if FileFormat::of(Path::new(url.path)).is_some() {
                bail!(
                    Value,
                    "a NetCDF, TIFF or FITS file is written only locally; a URL names a Zarr folder"
                );
            }
            check_format(Path::new(url.path))?;
            let place = Place::at_url(url, true)?;
            return Ok(Self {
                place,
                existed: true,
                made: Vec::new(),
                replaces: None,
                export: None,
            });
        }
        draft::clear_abandoned(&Located::new(path)?.path());
        let (located, label) = (Located::new(path)?, path.display().to_string());
        check_spelling(path, &located)?;
        let (found, wanted) = (located.kind()?, requested(path, single_file));
        // A folder of that name stays a store, and so do the members of one.
        if found != Some(BackendKind::Folder)
            && (found.is_none() || located.exists())
            && let Some((export, inner)) = Export::find(&located, mode)?
        {
            return Self::exporting(export, &inner, &located.existing, label);
        }
        if found.is_none() {
            check_format(path)?;
            located.rest.ancestors().try_for_each(check_format)?;
        }
        let is_folder = located.existing.is_dir();
        let fresh = |kind, root: PathBuf| Self {
            place: Place::at_root(kind, root, label.clone()),
            existed: false,
            made: Vec::new(),
            replaces: None,
            export: None,
        };
        let beside = |kind, old| {
            let draft = Draft::new(&located.existing)?;
            let mut location = fresh(kind, draft.store_path());
            location.replaces = Some(Replaced { path: located.existing.clone(), kind: old, draft });
            location.make_folders(&located.existing.with_file_name(""))
        };
        let is_own_file = wanted.is_some_and(|kind| kind != BackendKind::Folder);
        let is_zip = |name: &&Path| requested(name, None) == Some(BackendKind::Zip);
        let new_zip = located.rest.ancestors().skip(1).filter(is_zip).last().filter(|_| is_folder);
        if let Some((zip, inner)) =
            new_zip.and_then(|zip| Some((zip, located.rest.strip_prefix(zip).ok()?)))
        {
            let mut location = fresh(BackendKind::Zip, located.existing.join(zip));
            location.place = Place { label, ..location.place.member(&inner.to_string_lossy())? };
            return location.make_folders(&located.existing);
        }
        match found {
            _ if is_folder && !located.exists() && (found.is_none() || is_own_file) => {
                fresh(wanted.unwrap_or(BackendKind::Folder), located.path())
                    .make_folders(&located.existing)
            }
            None if mode == Mode::Replace
                && located.exists()
                && is_empty_file(&located.existing) =>
            {
                beside(wanted.unwrap_or(BackendKind::Zip), None)
            }
            None => bail!(Exists, "a file that is not an array is in the way"),
            Some(kind) => {
                let place = Place::within(kind, &located, label.clone())?;
                if kind == BackendKind::Folder && place.prefix.is_empty() {
                    check_folder(&located.existing)?;
                }
                match wanted.filter(|&wanted| wanted != kind && located.exists()) {
                    Some(wanted) if mode == Mode::Replace => {
                        check_replaceable(&place)?;
                        beside(wanted, Some(kind))
                    }
                    Some(_) if mode == Mode::New => bail!(Exists, "it exists already"),
                    _ => Ok(Self {
                        place,
                        existed: true,
                        made: Vec::new(),
                        replaces: None,
                        export: None,
                    }),
                }
            }
        }
    }

    /// The member `inner` of the store that stages `export`, whose path exists as far as `existing`.
    fn exporting(export: Export, inner: &Path, existing: &Path, label: String) -> Result<Self> {
        // A zip stands in for the staging store, which needs the folders that are made for it.
        let place = Place::at_root(BackendKind::Zip, export.target().into(), label.clone());
        let mut location =
            Self { place, existed: false, made: Vec::new(), replaces: None, export: None };
        if existing.is_dir() {
            location = location.make_folders(existing)?;
        }
        let root = export.staging(label.clone())?;
        let place =
            inner.iter().try_fold(root, |place, name| place.member(&name.to_string_lossy()))?;
        location.place = Place { label, ..place };
        location.export = Some(export);
        Ok(location)
    }

    /// Makes the folders from `existing` down to the store.
    fn make_folders(mut self, existing: &Path) -> Result<Self> {
        let root = self.place.store.identity.clone();
        let folders = root.ancestors().skip(usize::from(self.place.kind != BackendKind::Folder));
        let folders: Vec<_> = folders.take_while(|folder| *folder != existing).collect();
        for folder in folders.into_iter().rev() {
            step()?;
            match fs::create_dir(folder) {
                Ok(()) => self.made.push(folder.into()),
                Err(_) if folder.is_dir() => {}
                Err(cause) => return Err(cause.into()),
            }
            sync_parent(folder)?;
        }
        Ok(self)
    }

    /// Gives the store its name, and returns its place if that has changed.
    pub fn finish(mut self) -> Result<Option<Place>> {
        let exported = self.export.take().map(|export| export.finish(&self.place)).transpose()?;
        self.made.clear();
        let Some(Replaced { path, kind, draft }) = self.replaces.take() else {
            return Ok(exported);
        };
        let label = self.place.label.clone();
        // Removing it as a store waits for those who still read it.
        if let Some((old, kind)) = draft.publish_store()?.zip(kind) {
            remove_place(&Place::at_root(kind, old, label.clone()))?;
        }
        Ok(Some(Place::at_root(self.place.kind, path, label)))
    }
}

impl Drop for Location {
    fn drop(&mut self) {
        for folder in self.made.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Refuses `t` where it leads to `T`, as it does on a file system that ignores case.
fn check_spelling(path: &Path, located: &Located) -> Result<()> {
    if let Some((given, found)) = path.file_name().zip(located.existing.file_name())
        && located.exists()
        && given != found
        && given.to_string_lossy().to_lowercase() == found.to_string_lossy().to_lowercase()
    {
        let (given, found) = (given.display(), found.display());
        bail!(Exists, "this file system does not tell the names {found} and {given} apart");
    }
    Ok(())
}

fn is_empty_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
}

/// Refuses a folder that is in use for something else, without walking or touching it.
fn check_folder(folder: &Path) -> Result<()> {
    // In this order, since another process may be creating an array here.
    if has_files(folder) && !folder.join(STAGING).exists() && !is_node(folder) {
        bail!(Exists, "it holds files that are not an array or a group");
    }
    Ok(())
}

/// A store can give way to one of another kind only if it is one array and nothing else.
fn check_replaceable(place: &Place) -> Result<()> {
    if place.store.in_transaction() {
        bail!(Value, "it cannot change its kind of store inside its own transaction");
    }
    let snapshot = place.store.snapshot(false)?;
    let array =
        array_at(&*snapshot, place).map_err(|cause| nthdim_core::error!(Exists, "{cause}"))?;
    if !place.prefix.is_empty() || parts(&*snapshot, "", &array)?.1 {
        bail!(
            Exists,
            "it shares its store with other files, so it cannot change its kind of store"
        );
    }
    Ok(())
}
