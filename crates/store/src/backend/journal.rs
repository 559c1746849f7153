//! The list of renames and deletions that make up a commit to a folder.
//!
//! A commit has happened once its journal has its name. Applying a journal again, from any point,
//! gives the same result: each rename consumes a staged file of its own, and no key is both put and
//! deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind::{AlreadyExists, IsADirectory, NotADirectory, NotFound};

use cap_std::fs::{Dir, MetadataExt};
use nthdim_core::{Error, Result, bail, error};
use rustix::fs::{Access, AtFlags};

use super::disk::{found, sync_all, tolerate};
use super::fault::step;
use super::folder::STAGING;
use super::folder::files::{folders, get, keys};
use super::{is_plain, unfinished};
use crate::zarr::meta::is_document;

pub const JOURNAL: &str = ".nthdim/journal";

/// `guards` and `puts` map keys to staged files.
#[derive(Default)]
pub struct Journal {
    pub guards: BTreeMap<String, String>,
    pub puts: BTreeMap<String, String>,
    pub deletes: BTreeSet<String>,
}

impl Journal {
    pub fn read(root: &Dir) -> Result<Option<Self>> {
        let Some(blob) = get(root, JOURNAL)? else { return Ok(None) };
        let damaged = || error!(Io, "{JOURNAL} is damaged");
        let (guards, puts, deletes) =
            blob.with_all(|bytes| serde_json::from_slice(bytes).map_err(|_| damaged()))?;
        let journal = Self { guards, puts, deletes };
        let renames = || journal.guards.iter().chain(&journal.puts);
        let is_sound = renames().map(|put| put.0).chain(&journal.deletes).all(|key| is_plain(key))
            && renames().all(|(_, name)| is_plain(name) && parent(name) == STAGING);
        if is_sound { Ok(Some(journal)) } else { Err(damaged()) }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::json!([self.guards, self.puts, self.deletes]).to_string().into_bytes()
    }

    /// Makes the folders that the commit needs, and refuses one that could not be finished.
    ///
    /// Returns the folders that this changed.
    pub fn make_room(&self, root: &Dir) -> Result<BTreeSet<&str>> {
        let mut new = Vec::new();
        for key in self.puts.keys() {
            match root.symlink_metadata(key).map(|metadata| metadata.is_dir()) {
                Ok(true)
                    if !keys(root, &format!("{key}/"))?
                        .iter()
                        .all(|key| self.deletes.contains(key)) =>
                {
                    bail!(Exists, "the folder {key} is in the way");
                }
                Ok(_) => {}
                Err(_) => new.push(key),
            }
        }
        let mut grown = BTreeSet::new();
        for folder in folders_of(new.into_iter()).into_iter().filter(|&f| !self.deletes.contains(f))
        {
            step()?;
            match root.create_dir(folder) {
                Ok(()) => drop(grown.insert(parent(folder))),
                Err(e) if e.kind() == AlreadyExists && !root.is_dir(folder) => {
                    bail!(Exists, "the file {folder} is in the way");
                }
                // A file above it is about to be deleted.
                made => tolerate(made, &[AlreadyExists, NotADirectory])?,
            }
        }
        let changed: BTreeSet<_> =
            self.puts.keys().chain(&self.deletes).map(|k| parent(k)).collect();
        for folder in changed.into_iter().filter(|folder| root.is_dir(folder)) {
            rustix::fs::accessat(root, folder, Access::WRITE_OK, AtFlags::empty())
                .map_err(|cause| Error::from(std::io::Error::from(cause)).within(folder))?;
        }
        Ok(grown)
    }

    /// Refuses an array or a group whose folder also goes by another name, as `t` does by `T` on a
    /// file system that ignores case. The folders must have been made.
    pub fn check_names(&self, root: &Dir) -> Result<()> {
        let members = folders_of(self.puts.keys().filter(|key| is_document(key)));
        let groups: BTreeSet<_> = members.iter().map(|member| parent(member)).collect();
        let mut listed = BTreeSet::new();
        for group in groups {
            let prefix = if group == "." { String::new() } else { format!("{group}/") };
            listed.extend(folders(root, &prefix)?.into_iter().map(|name| prefix.clone() + &name));
        }
        // A folder that is not listed under the name that it was made with may have been there.
        let mut names: BTreeSet<_> = members.into_iter().map(String::from).collect();
        if !names.is_subset(&listed) {
            let unlisted: BTreeSet<_> =
                names.difference(&listed).map(|n| n.to_lowercase()).collect();
            names.extend(listed.into_iter().filter(|name| unlisted.contains(&name.to_lowercase())));
        }
        let mut seen = BTreeMap::new();
        for name in &names {
            let Some(folder) = found(root.metadata(name))? else { continue };
            if let Some(other) = seen.insert((folder.dev(), folder.ino()), name) {
                bail!(Exists, "this file system does not tell the names {other} and {name} apart");
            }
        }
        Ok(())
    }

    /// Undoes [`Journal::make_room`].
    pub fn give_back_room(&self, root: &Dir) {
        prune(root, folders_of(self.puts.keys()).into_iter());
    }

    /// Whether one rename or deletion is all there is to do, so that no journal is needed.
    pub fn is_one_step(&self) -> bool {
        self.guards.is_empty() && self.puts.len() + self.deletes.len() == 1
    }

    pub fn take_one_step(&self, root: &Dir) -> Result<()> {
        self.change_data(root)?;
        self.change_documents(root)?;
        self.sync_folders(root).map_err(unfinished)
    }

    /// Carries out a published journal, and removes it.
    pub fn apply(&self, root: &Dir) -> Result<()> {
        let sync_documents = || {
            let documents = self.puts.keys().chain(&self.deletes).filter(|key| is_document(key));
            let folders: BTreeSet<_> = documents.map(|key| parent(key)).collect();
            sync_all(root, &Vec::from_iter(folders))
        };
        sync_all(root, &[STAGING])?;
        from_the_top(&self.guards).try_for_each(|(key, staged)| put(root, key, staged))?;
        sync_documents()?;
        self.change_data(root)?;
        self.sync_folders(root)?;
        self.change_documents(root)?;
        sync_documents()?;
        step()?;
        root.remove_file(JOURNAL)?;
        sync_all(root, &[STAGING])
    }

    fn change_data(&self, root: &Dir) -> Result<()> {
        // An array that is being removed stops being one before it loses a chunk.
        let (documents, chunks): (Vec<_>, Vec<_>) =
            self.deletes.iter().partition(|k| is_document(k));
        for key in documents.into_iter().chain(chunks) {
            step()?;
            if !root.symlink_metadata(key).is_ok_and(|metadata| metadata.is_dir()) {
                tolerate(root.remove_file(key), &[NotFound, NotADirectory])?;
            }
        }
        let needed = folders_of(self.puts.keys());
        prune(root, folders_of(self.deletes.iter()).difference(&needed).copied());
        let mut chunks = self.puts.iter().filter(|(key, _)| !is_document(key));
        chunks.try_for_each(|(key, staged)| put(root, key, staged))
    }

    /// An array comes before its group, whose copy of its metadata is then already true.
    fn change_documents(&self, root: &Dir) -> Result<()> {
        from_the_top(&self.puts).rev().try_for_each(|(key, staged)| put(root, key, staged))
    }

    fn sync_folders(&self, root: &Dir) -> Result<()> {
        // Deleting may have removed folders too.
        let mut folders = folders_of(self.deletes.iter());
        folders.extend(
            self.puts.keys().map(|key| parent(key)).chain(self.deletes.first().map(|_| ".")),
        );
        sync_all(root, &Vec::from_iter(folders))
    }
}

/// The documents among `puts`, each group before its members.
fn from_the_top(
    puts: &BTreeMap<String, String>,
) -> impl DoubleEndedIterator<Item = (&String, &String)> {
    let mut documents: Vec<_> = puts.iter().filter(|(key, _)| is_document(key)).collect();
    documents.sort_by_key(|(key, _)| key.len());
    documents.into_iter()
}

fn parent(key: &str) -> &str {
    key.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

/// Every folder on the way to one of the keys, each after its parent.
fn folders_of<'a>(keys: impl Iterator<Item = &'a String>) -> BTreeSet<&'a str> {
    keys.flat_map(|key| key.match_indices('/').map(|(end, _)| &key[..end])).collect()
}

/// Removes those of the folders that are empty.
fn prune<'a>(root: &Dir, folders: impl Iterator<Item = &'a str>) {
    for folder in folders.collect::<Vec<_>>().into_iter().rev() {
        let _ = step().and_then(|()| root.remove_dir(folder));
    }
}

fn put(root: &Dir, key: &str, staged: &str) -> Result<()> {
    step()?;
    match root.rename(staged, root, key) {
        Ok(()) => return Ok(()),
        // An earlier attempt has renamed it: it was there when the journal was published.
        Err(_) if found(root.symlink_metadata(staged))?.is_none() => return Ok(()),
        Err(e) if e.kind() == NotFound => {
            root.create_dir_all(parent(key))?;
            sync_all(
                root,
                &Vec::from_iter(key.match_indices('/').map(|(end, _)| parent(&key[..end]))),
            )?;
        }
        Err(e) if e.kind() == IsADirectory && keys(root, &format!("{key}/"))?.is_empty() => {
            root.remove_dir_all(key)?;
        }
        Err(e) => return Err(Error::from(e).within(key)),
    }
    step()?;
    Ok(root.rename(staged, root, key)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A link from `t` to `T` stands in for a file system that ignores case.
    #[test]
    fn names_that_lead_to_one_folder_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let root = Dir::from_std_file(std::fs::File::open(folder.path()).unwrap());
        let check = |names: [&str; 2]| {
            let put = |name| (format!("{name}/zarr.json"), format!("{STAGING}/{name}"));
            Journal { puts: names.map(put).into(), ..Journal::default() }.check_names(&root)
        };
        root.create_dir("T").unwrap();
        root.create_dir("u").unwrap();
        if !root.exists("t") {
            root.symlink("T", "t").unwrap();
        }
        check(["T", "u"]).unwrap();
        let error = check(["T", "t"]).unwrap_err();
        assert!(error.to_string().contains("does not tell the names T and t apart"), "{error}");
    }
}
