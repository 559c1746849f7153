//! A backend in a folder, with a file for each key.
//!
//! A writer holds the [`staging`] folder for its whole transaction, which keeps out other writers
//! only. It keeps readers out, by the [`gate`], just while it publishes. Every path is resolved
//! beneath the root, so no name or link leads out of it.

pub(super) mod files;
mod gate;
mod staging;
mod writer;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use cap_std::fs::Dir;
use nthdim_core::Result;

use self::files::{folders, for_each_key, get, keys};
use self::gate::Admission;
pub use self::staging::{STAGING, Staged, stage_durably};
use self::writer::FolderWriter;
pub use super::disk::found;
use super::journal::Journal;
use super::{Backend, Blob, Snapshot, Writer, first_folders, under};

pub struct Folder(pub PathBuf);

impl Folder {
    fn open(&self) -> Result<Dir> {
        Ok(Dir::from_std_file(File::open(&self.0)?))
    }
}

impl Backend for Folder {
    fn read(&self) -> Result<Box<dyn Snapshot>> {
        let root = self.open()?;
        let _admission = Some(gate::admit_reader(&root)?);
        Ok(Box::new(FolderReader { pending: Journal::read(&root)?, root, _admission }))
    }

    fn glance(&self) -> Result<Box<dyn Snapshot>> {
        let root = self.open()?;
        Ok(Box::new(FolderReader { pending: Journal::read(&root)?, root, _admission: None }))
    }

    fn write(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(FolderWriter::new(self.open()?)?))
    }

    fn is_abandoned(&self) -> bool {
        staging::is_abandoned(&self.0)
    }
}

/// Shows a commit that a dead writer left unfinished as if it were finished.
struct FolderReader {
    root: Dir,
    pending: Option<Journal>,
    _admission: Option<Admission>,
}

impl Snapshot for FolderReader {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        if let Some(journal) = &self.pending {
            if journal.deletes.contains(key) {
                return Ok(None);
            }
            if let Some(staged) = journal.puts.get(key)
                && let Some(blob) = get(&self.root, staged)?
            {
                return Ok(Some(blob));
            }
        }
        get(&self.root, key)
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let mut keys = keys(&self.root, prefix)?;
        if let Some(Journal { puts, deletes, .. }) = &self.pending {
            keys.retain(|key| !deletes.contains(key) && !puts.contains_key(key));
            keys.extend(under(puts, prefix).map(|(key, _)| key.clone()));
        }
        Ok(keys)
    }

    fn for_each_key(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        match self.pending {
            Some(_) => self.keys(prefix)?.iter().try_for_each(|key| visit(key)),
            None => for_each_key(&self.root, prefix, visit),
        }
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        let mut names = folders(&self.root, prefix)?;
        if let Some(journal) = &self.pending {
            names.extend(first_folders(prefix, under(&journal.puts, prefix).map(|put| put.0)));
        }
        Ok(names)
    }
}
