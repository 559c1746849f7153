//! Files that are written under a hidden name and then take their own, and what a kill leaves of them.
//!
//! The name of a draft follows from that of its target, so the next writer finds it without listing
//! the folder. Its writer holds a lock on it, so one that can be locked has been abandoned.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nthdim_core::{Result, bail};

use super::disk::{rename_to_new, set_time, sync_parent, try_exchange};
use super::fault::{self, step};
use super::folder::STAGING;
use super::lock::Lock;
use super::unfinished;

/// Writers of one target at the same time number their drafts. So many are always looked for, since
/// a lower number may have become free again.
const NUMBERS_SEARCHED: usize = 4;

/// A file that will take the place of another. Dropping it removes it.
pub struct Draft {
    target: PathBuf,
    path: PathBuf,
    lock: Lock,
}

fn name(target: &Path, number: usize) -> PathBuf {
    let target_name = target.file_name().map_or(&[][..], OsStr::as_bytes);
    let hash = twox_hash::XxHash3_128::oneshot(target_name) as u64;
    target.with_file_name(format!("{STAGING}-{hash:016x}-{number}"))
}

/// Removes what killed writers of `target` left beside it. What cannot be removed does no harm.
pub fn clear_abandoned(target: &Path) {
    for number in 0.. {
        let path = name(target, number);
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        match File::options().write(true).custom_flags(flags).open(&path) {
            Ok(file) => {
                if let Ok(Some(lock)) = Lock::try_exclusive(&file.into()) {
                    drop(Draft { target: target.into(), path, lock });
                }
            }
            Err(_) if number + 1 < NUMBERS_SEARCHED => {}
            Err(_) => break,
        }
    }
}

impl Draft {
    /// An empty draft, with the permissions of the file at `target` if there is one.
    pub fn new(target: &Path) -> Result<Self> {
        let mut number = 0;
        let draft = loop {
            let path = name(target, number);
            number += 1;
            step()?;
            let file = match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                created => created?,
            };
            // Until it is locked, another writer may take it for abandoned and remove it.
            if let Some(lock) = Lock::try_shared(&file.into())
                && lock.is_at(&path)?
            {
                break Self { target: target.into(), path, lock };
            }
        };
        if let Some(old) = target.metadata().ok().filter(|old| old.is_file()) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(draft)
    }

    /// Its hidden name, for a library that opens files itself.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn as_file(&self) -> &File {
        &self.lock.file
    }

    /// Durably gives it the name of its target, which must be free unless `replace`.
    pub fn publish(self, replace: bool) -> Result<()> {
        set_time(self.as_file());
        fault::sync(self.as_file())?;
        step()?;
        if !self.lock.is_at(&self.path)? {
            bail!(Io, "the new file vanished before the commit");
        }
        match replace {
            true => fs::rename(&self.path, &self.target)?,
            false => rename_to_new(&self.path, &self.target)?,
        }
        sync_parent(&self.target).map_err(unfinished)
    }

    /// A hidden place for a whole store, file or folder, that is removed along with the draft.
    pub fn store_path(&self) -> PathBuf {
        self.path.with_added_extension("store")
    }

    /// Where the target waits while a file system that cannot swap names replaces it.
    fn old_path(&self) -> PathBuf {
        self.path.with_added_extension("old")
    }

    /// Durably replaces the target by what is at [`Draft::store_path`], and says where the old
    /// target is now, unless it is gone.
    pub fn publish_store(&self) -> Result<Option<PathBuf>> {
        let (new, target) = (self.store_path(), &self.target);
        step()?;
        let old = if new.is_file() && target.is_file() {
            fs::rename(&new, target)?;
            None
        } else if try_exchange(&new, target)? {
            Some(new)
        } else {
            fs::rename(target, self.old_path())?;
            fs::rename(&new, target)?;
            Some(self.old_path())
        };
        sync_parent(target).map_err(unfinished)?;
        Ok(old)
    }

    fn remove(&self) -> Result<()> {
        if !self.lock.is_ours() || !self.lock.is_at(&self.path)? {
            return Ok(());
        }
        let (store, old) = (self.store_path(), self.old_path());
        step()?;
        if old.exists() && !self.target.exists() {
            fs::rename(&old, &self.target)?;
        }
        clear_abandoned(&store);
        remove_any(&store)?;
        remove_any(&old)?;
        Ok(fs::remove_file(&self.path)?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

fn remove_any(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
