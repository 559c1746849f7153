//! A home in a folder, with a file for each key.
//!
//! Two locks order its users. A writer holds the staging folder for its whole transaction, which
//! keeps out other writers only. Readers share the root folder, and the writer takes that just to
//! publish. Every path is resolved beneath the root, so no name or link leads out of it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, MetadataExt as _, OpenOptions, OpenOptionsExt};
use nthdim_core::{Error, Result, bail};

use super::fault::step;
use super::journal::{JOURNAL, Journal, sync_all};
use super::lock::{Lock, try_exclusive, wait};
use super::{
    Blob, Changes, Home, Snapshot, Value, Writer, first_folders, set_time, under, unfinished,
};
use crate::ffi;
use crate::meta::V3;

/// Exists only while a writer works, or after one died.
pub const STAGING: &str = ".nthdim";
/// Held by a writer that waits for readers, so that new ones queue behind it.
const GATE: &str = ".nthdim/gate";
/// A reader queues no longer than this: it may be the very one that the writer waits for.
const LONGEST_COURTESY: Duration = Duration::from_secs(2);
/// Deeper than the chunk keys of any array in any sensible hierarchy.
const MAX_DEPTH: usize = 128;

pub struct Folder(pub PathBuf);

impl Folder {
    /// The root, to resolve names in and to lock.
    fn open(&self) -> Result<(Dir, Arc<File>)> {
        let root = File::open(&self.0)?;
        Ok((Dir::from_std_file(root.try_clone()?), Arc::new(root)))
    }
}

impl Home for Folder {
    fn read(&self) -> Result<Box<dyn Snapshot>> {
        let (root, file) = self.open()?;
        if let Ok(Some(Blob::File { file: gate, .. })) = get(&root, GATE) {
            let since = Instant::now();
            wait(|| Ok(gate.try_lock_shared().is_ok() || since.elapsed() > LONGEST_COURTESY))?;
        }
        let _lock = Some(Lock::shared(file)?);
        Ok(Box::new(FolderReader { pending: Journal::read(&root)?, root, _lock }))
    }

    fn glance(&self) -> Result<Box<dyn Snapshot>> {
        let root = Dir::from_std_file(File::open(&self.0)?);
        Ok(Box::new(FolderReader { pending: Journal::read(&root)?, root, _lock: None }))
    }

    fn write(&self) -> Result<Box<dyn Writer>> {
        let (root, file) = self.open()?;
        let staging = lock_staging(&root)?;
        let writer = FolderWriter { root: Arc::new(root), file, staging };
        if let Some(journal) = Journal::read(&writer.root)? {
            let _alone = writer.exclude_readers()?;
            journal.apply(&writer.root)?;
        }
        writer.clear_staging()?;
        Ok(Box::new(writer))
    }

    fn is_abandoned(&self) -> bool {
        File::open(self.0.join(STAGING)).is_ok_and(|staging| staging.try_lock().is_ok())
    }
}

fn lock_staging(root: &Dir) -> Result<Lock> {
    loop {
        step()?;
        tolerate(root.create_dir(STAGING), &[ErrorKind::AlreadyExists])?;
        let Some(staging) = found(root.open(STAGING))? else { continue };
        let lock = Lock::exclusive(staging.into_std().into())?;
        // Its last holder removes it, and another writer may have made a new one since.
        match found(root.symlink_metadata(STAGING))? {
            Some(named) if !named.is_dir() => bail!(Io, "{STAGING} is not a folder"),
            Some(named) if named.ino() == lock.file.metadata()?.ino() => return Ok(lock),
            _ => {}
        }
    }
}

pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn tolerate(result: io::Result<()>, kinds: &[ErrorKind]) -> io::Result<()> {
    result.or_else(|error| if kinds.contains(&error.kind()) { Ok(()) } else { Err(error) })
}

pub(super) fn get(root: &Dir, key: &str) -> Result<Option<Blob>> {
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

/// The names under `prefix`, and whether each is a folder.
fn entries(root: &Dir, prefix: &str) -> Result<Vec<(String, bool)>> {
    let mut names = Vec::new();
    for entry in found(root.read_dir(format!("./{prefix}")))?.into_iter().flatten() {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let kind = entry.file_type()?;
        if name != STAGING {
            let linked = kind.is_symlink() && root.is_dir(format!("{prefix}{name}"));
            names.push((name, kind.is_dir() || linked));
        }
    }
    Ok(names)
}

pub(super) fn keys(root: &Dir, prefix: &str) -> Result<Vec<String>> {
    let (mut keys, mut folders, mut seen) = (Vec::new(), vec![prefix.to_owned()], BTreeSet::new());
    while let Some(folder) = folders.pop() {
        let Some(metadata) = found(root.metadata(format!("./{folder}")))? else { continue };
        if !seen.insert((metadata.dev(), metadata.ino())) {
            bail!(Io, "{folder} is linked to another folder of the store");
        }
        if folder.matches('/').count() > MAX_DEPTH {
            bail!(Value, "folders are nested more than {MAX_DEPTH} deep");
        }
        for (name, is_folder) in entries(root, &folder)? {
            if is_folder {
                folders.push(format!("{folder}{name}/"));
            } else {
                keys.push(format!("{folder}{name}"));
            }
        }
    }
    Ok(keys)
}

fn folders(root: &Dir, prefix: &str) -> Result<BTreeSet<String>> {
    Ok(entries(root, prefix)?.into_iter().filter(|entry| entry.1).map(|entry| entry.0).collect())
}

/// Every commit to an array sets the time of its document.
fn generation(folder: &dyn Snapshot, prefix: &str) -> Result<u64> {
    Ok(folder.version(&format!("{prefix}{V3}"))?.unwrap_or(0))
}

/// Shows a commit that a dead writer left unfinished as if it were finished.
struct FolderReader {
    root: Dir,
    pending: Option<Journal>,
    _lock: Option<Lock>,
}

impl Snapshot for FolderReader {
    fn generation(&self, prefix: &str) -> Result<u64> {
        generation(self, prefix)
    }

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

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        let mut names = folders(&self.root, prefix)?;
        if let Some(journal) = &self.pending {
            names.extend(first_folders(prefix, under(&journal.puts, prefix).map(|put| put.0)));
        }
        Ok(names)
    }
}

/// A file in the staging folder, deleted as soon as no edit needs it.
pub struct Staged {
    root: Arc<Dir>,
    name: String,
    process: u32,
}

impl Staged {
    pub fn open(&self) -> Result<Blob> {
        match get(&self.root, &self.name)? {
            Some(blob) => Ok(blob),
            None => bail!(Io, "{} vanished during the transaction", self.name),
        }
    }

    /// Hands the file over to a commit.
    fn into_name(mut self) -> String {
        std::mem::take(&mut self.name)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.name.is_empty() && self.process == std::process::id() {
            let _ = step().and_then(|()| self.root.remove_file(&self.name));
        }
    }
}

struct FolderWriter {
    root: Arc<Dir>,
    file: Arc<File>,
    staging: Lock,
}

pub fn fresh_name() -> String {
    format!("{STAGING}/{:016x}", crate::random())
}

impl FolderWriter {
    fn create(&self, parts: &[&[u8]]) -> Result<Staged> {
        let (root, name) = (self.root.clone(), fresh_name());
        step()?;
        let mut file = root.open_with(&name, OpenOptions::new().write(true).create_new(true))?;
        let staged = Staged { root, name, process: std::process::id() };
        step()?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        let file = file.into_std();
        set_time(&file);
        ffi::start_writeback(&file, 0, 0);
        Ok(staged)
    }

    /// A staged file with this value that nothing else refers to, and whether it needs a sync.
    fn own(&self, value: Value) -> Result<(String, bool)> {
        let value = match value {
            Value::Staged(staged) => match Arc::try_unwrap(staged) {
                Ok(staged) => return Ok((staged.into_name(), true)),
                Err(shared) => Value::Staged(shared),
            },
            value => value,
        };
        // Renaming would lose the source, and then the journal could not be replayed.
        if let Value::Committed(key) = &value
            && !self.root.symlink_metadata(key)?.is_symlink()
        {
            let name = fresh_name();
            step()?;
            if self.root.hard_link(key, &self.root, &name).is_ok() {
                return Ok((name, false));
            }
        }
        Ok((value.open(self)?.with_all(|bytes| self.create(&[bytes]))?.into_name(), true))
    }

    /// Gives a staged file the permissions of the one that it will replace, so that none are widened.
    fn inherit_permissions(&self, key: &str, staged: &str) -> Result<()> {
        if let Ok(old) = self.root.metadata(key)
            && old.is_file()
            && old.mode() != self.root.metadata(staged)?.mode()
        {
            self.root.set_permissions(staged, old.permissions())?;
        }
        Ok(())
    }

    fn exclude_readers(&self) -> Result<Lock> {
        let mut _gate = None;
        if !try_exclusive(&self.file)? {
            _gate = Some(Lock::exclusive(self.root.create(GATE)?.into_std().into())?);
        }
        Lock::exclusive(self.file.clone())
    }

    fn clear_staging(&self) -> Result<()> {
        for entry in self.root.read_dir(STAGING)? {
            step()?;
            entry?.remove_file()?;
        }
        Ok(())
    }

    /// Keeps readers out, and advances the generation of the arrays at these prefixes.
    fn begin_to_publish(&self, prefixes: &BTreeSet<String>) -> Result<Lock> {
        let alone = self.exclude_readers()?;
        for prefix in prefixes {
            if let Some(Blob::File { file, .. }) = get(&self.root, &format!("{prefix}{V3}"))? {
                set_time(&file);
            }
        }
        Ok(alone)
    }

    fn publish(
        &self,
        journal: &Journal,
        mut unsynced: Vec<String>,
        prefixes: &BTreeSet<String>,
    ) -> Result<()> {
        unsynced.extend(journal.make_room(&self.root)?.into_iter().map(String::from));
        if journal.is_one_step() {
            sync_all(&self.root, &unsynced)?;
            let _alone = self.begin_to_publish(prefixes)?;
            return journal.take_one_step(&self.root);
        }
        let draft = self.create(&[&journal.to_bytes()])?;
        unsynced.extend([draft.name.clone(), STAGING.into(), ".".into()]);
        sync_all(&self.root, &unsynced)?;
        let _alone = self.begin_to_publish(prefixes)?;
        step()?;
        self.root.rename(&draft.name, &self.root, JOURNAL)?;
        draft.into_name();
        journal.apply(&self.root).map_err(unfinished)
    }
}

impl Snapshot for FolderWriter {
    fn generation(&self, prefix: &str) -> Result<u64> {
        generation(self, prefix)
    }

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
    fn stage(&self, _: &str, parts: &[&[u8]]) -> Result<Value> {
        Ok(Value::Staged(Arc::new(self.create(parts)?)))
    }

    fn adopt(&self, name: String) -> Result<Value> {
        Ok(Value::Staged(Arc::new(Staged {
            root: self.root.clone(),
            name,
            process: std::process::id(),
        })))
    }

    fn commit(&self, changes: Changes) -> Result<()> {
        let (mut journal, mut unsynced) = (Journal::default(), Vec::new());
        for (key, bytes) in changes.guards {
            let name = self.create(&[&bytes])?.into_name();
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
        self.publish(&journal, unsynced, &changes.prefixes).inspect_err(|_| {
            if !self.root.exists(JOURNAL) {
                journal.give_back_room(&self.root);
            }
        })
    }

    fn commits_in_steps(&self) -> bool {
        true
    }
}

impl Drop for FolderWriter {
    fn drop(&mut self) {
        // Whatever is left here, the next writer finishes or clears.
        if self.staging.is_ours() && !self.root.exists(JOURNAL) && self.clear_staging().is_ok() {
            let _ = step().and_then(|()| self.root.remove_dir(STAGING));
        }
    }
}
