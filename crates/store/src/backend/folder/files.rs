//! Opening and listing the files of a folder by their keys.

use std::collections::BTreeSet;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use nthdim_core::{Error, Result, bail};

use super::STAGING;
use crate::backend::Blob;
use crate::backend::disk::found;

/// Deeper than the chunk keys of any array in any sensible hierarchy.
const MAX_DEPTH: usize = 128;

pub fn get(root: &Dir, key: &str) -> Result<Option<Blob>> {
    // Opening a named pipe would otherwise wait for ever.
    let opened = root.open_with(key, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK));
    let Some(file) = found(opened).map_err(|cause| Error::from(cause).within(key))? else {
        return Ok(None);
    };
    let file = file.into_std();
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Ok(None);
    }
    if !metadata.is_file() {
        bail!(Io, "{key} is not a regular file");
    }
    Ok(Some(Blob::File { file: file.into(), start: 0, len: metadata.len() as usize, crc32: None }))
}

/// Shows `visit` each name under `prefix`, and whether it is a folder.
fn for_each_entry(
    root: &Dir,
    prefix: &str,
    mut visit: impl FnMut(String, bool) -> Result<()>,
) -> Result<()> {
    for entry in found(root.read_dir(format!("./{prefix}")))?.into_iter().flatten() {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let kind = entry.file_type()?;
        if name != STAGING {
            let linked = kind.is_symlink() && root.is_dir(format!("{prefix}{name}"));
            visit(name, kind.is_dir() || linked)?;
        }
    }
    Ok(())
}

pub fn for_each_key(
    root: &Dir,
    prefix: &str,
    visit: &mut dyn FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut folders = vec![prefix.to_owned()];
    let mut seen = BTreeSet::new();
    while let Some(folder) = folders.pop() {
        let Some(metadata) = found(root.metadata(format!("./{folder}")))? else { continue };
        if !seen.insert((metadata.dev(), metadata.ino())) {
            bail!(Io, "{folder} is linked to another folder of the store");
        }
        if folder.matches('/').count() > MAX_DEPTH {
            bail!(Value, "folders are nested more than {MAX_DEPTH} deep");
        }
        for_each_entry(root, &folder, |name, is_folder| {
            if !is_folder {
                return visit(&format!("{folder}{name}"));
            }
            folders.push(format!("{folder}{name}/"));
            Ok(())
        })?;
    }
    Ok(())
}

pub fn keys(root: &Dir, prefix: &str) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for_each_key(root, prefix, &mut |key| {
        keys.push(key.to_owned());
        Ok(())
    })?;
    Ok(keys)
}

pub fn folders(root: &Dir, prefix: &str) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for_each_entry(root, prefix, |name, is_folder| {
        names.extend(is_folder.then_some(name));
        Ok(())
    })?;
    Ok(names)
}
