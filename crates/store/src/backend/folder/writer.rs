//! The writer of a folder, which turns the edits of a transaction into a journal.

use std::collections::BTreeSet;
use std::sync::Arc;

use cap_std::fs::{Dir, MetadataExt};
use nthdim_core::{Result, bail};

use super::files::{folders, get, keys};
use super::gate;
use super::staging::{STAGING, Staged, Staging, fresh_name};
use crate::backend::disk::{found, sync_all};
use crate::backend::fault::step;
use crate::backend::journal::{JOURNAL, Journal};
use crate::backend::lock::Lock;
use crate::backend::{Blob, Changes, EntryValue, Snapshot, Writer, unfinished};

pub struct FolderWriter {
    root: Arc<Dir>,
    staging: Staging,
}

impl FolderWriter {
    /// Waits for its turn, and then finishes or discards what a dead writer left.
    pub fn new(root: Dir) -> Result<Self> {
        let root = Arc::new(root);
        let staging = Staging::acquire(&root)?;
        if let Some(journal) = Journal::read(&root)? {
            let _alone = gate::exclude_readers(&root)?;
            journal.apply(&root)?;
        }
        staging.clear()?;
        Ok(Self { root, staging })
    }

    /// A staged file with this value that nothing else refers to, and whether it needs a sync.
    fn own(&self, value: EntryValue) -> Result<(String, bool)> {
        let value = match value {
            EntryValue::Staged(staged) => match Arc::try_unwrap(staged) {
                Ok(staged) => return Ok((staged.into_name(), true)),
                Err(shared) => EntryValue::Staged(shared),
            },
            value => value,
        };
        // Renaming would lose the source, and then the journal could not be replayed.
        if let EntryValue::Committed(key) = &value
            && !self.root.symlink_metadata(key)?.is_symlink()
        {
            let name = fresh_name();
            step()?;
            if self.root.hard_link(key, &self.root, &name).is_ok() {
                return Ok((name, false));
            }
        }
        Ok((
            value.open(self)?.with_all(|bytes| Staged::create(&self.root, &[bytes]))?.into_name(),
            true,
        ))
    }

    /// Gives a staged file the permissions of the one that it will replace, so that none are widened.
    fn inherit_permissions(&self, key: &str, staged: &str) -> Result<()> {
        if let Ok(old) = self.root.metadata(key)
            && old.is_file()
            && found(self.root.metadata(staged))?.is_some_and(|new| new.mode() != old.mode())
        {
            self.root.set_permissions(staged, old.permissions())?;
        }
        Ok(())
    }

    /// Waits until nobody reads, and checks that nothing which `journal` needs was lost meanwhile.
    fn begin_to_publish(&self, journal: &Journal) -> Result<Lock> {
        let alone = gate::exclude_readers(&self.root)?;
        self.staging.check_held()?;
        for (key, staged) in journal.guards.iter().chain(&journal.puts) {
            if found(self.root.symlink_metadata(staged))?.is_none() {
                bail!(Io, "the new {key} vanished from {STAGING} before the commit");
            }
        }
        Ok(alone)
    }

    fn publish(&self, journal: &Journal, mut unsynced: Vec<String>) -> Result<()> {
        unsynced.extend(journal.make_room(&self.root)?.into_iter().map(String::from));
        journal.check_names(&self.root)?;
        if journal.is_one_step() {
            sync_all(&self.root, &unsynced)?;
            let _alone = self.begin_to_publish(journal)?;
            return journal.take_one_step(&self.root);
        }
        let draft = Staged::create(&self.root, &[&journal.to_bytes()])?;
        unsynced.extend([draft.name().into(), STAGING.into(), ".".into()]);
        sync_all(&self.root, &unsynced)?;
        let _alone = self.begin_to_publish(journal)?;
        step()?;
        self.root.rename(draft.name(), &self.root, JOURNAL)?;
        draft.into_name();
        journal.apply(&self.root).map_err(unfinished)
    }
}

impl Snapshot for FolderWriter {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        get(&self.root, key)
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        keys(&self.root, prefix)
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        folders(&self.root, prefix)
    }
}

impl Writer for FolderWriter {
    fn stage(&self, _: &str, parts: &[&[u8]]) -> Result<EntryValue> {
        Ok(EntryValue::Staged(Arc::new(Staged::create(&self.root, parts)?)))
    }

    fn adopt(&self, name: String) -> Result<EntryValue> {
        Ok(EntryValue::Staged(Arc::new(Staged::adopt(&self.root, name))))
    }

    fn commit(&self, changes: Changes) -> Result<()> {
        let (mut journal, mut unsynced) = (Journal::default(), Vec::new());
        for (key, bytes) in changes.guards {
            let name = Staged::create(&self.root, &[&bytes])?.into_name();
            self.inherit_permissions(&key, &name)?;
            journal.guards.insert(key, name);
        }
        for (key, value) in changes.edits {
            let Some(value) = value else {
                journal.deletes.insert(key);
                continue;
            };
            let (name, is_new) = self.own(value)?;
            if is_new {
                self.inherit_permissions(&key, &name)?;
                unsynced.push(name.clone());
            }
            journal.puts.insert(key, name);
        }
        self.publish(&journal, unsynced).inspect_err(|_| {
            if !self.root.exists(JOURNAL) {
                journal.give_back_room(&self.root);
            }
        })
    }

    fn commits_in_steps(&self) -> bool {
        true
    }
}
