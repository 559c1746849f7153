//! Locks that the system releases when their holder dies.

use std::fs::{File, TryLockError};
use std::io::ErrorKind::StaleNetworkFileHandle;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nthdim_core::{Result, parallel};

use super::disk::found;

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(4);

/// Polls until `acquired`, because a blocking call would not notice Ctrl-C.
pub fn wait(mut acquired: impl FnMut() -> Result<bool>) -> Result<()> {
    let mut pause = FIRST_PAUSE;
    while !acquired()? {
        parallel::check_interrupt()?;
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    Ok(())
}

/// A lock on an open file or folder.
pub struct Lock {
    pub file: Arc<File>,
    process: u32,
}

impl Lock {
    fn on(file: Arc<File>) -> Self {
        Self { file, process: std::process::id() }
    }

    pub fn shared(file: Arc<File>) -> Result<Self> {
        wait(|| Ok(try_shared(&file)))?;
        Ok(Self::on(file))
    }

    /// `None` if somebody else holds it alone.
    pub fn try_shared(file: &Arc<File>) -> Option<Self> {
        try_shared(file).then(|| Self::on(file.clone()))
    }

    pub fn exclusive(file: Arc<File>) -> Result<Self> {
        wait(|| try_exclusive(&file))?;
        Ok(Self::on(file))
    }

    /// `None` if somebody else holds a lock on it.
    pub fn try_exclusive(file: &Arc<File>) -> Result<Option<Self>> {
        Ok(try_exclusive(file)?.then(|| Self::on(file.clone())))
    }

    /// Locks the file at `path`, if any is there once its last holder has replaced or removed it.
    pub fn current(path: &Path) -> Result<Option<Self>> {
        while let Some(file) = found(File::options().read(true).write(true).open(path))? {
            let lock = Self::exclusive(file.into())?;
            if lock.is_at(path)? {
                return Ok(Some(lock));
            }
        }
        Ok(None)
    }

    /// Whether `path` still names the locked file.
    pub fn is_at(&self, path: &Path) -> Result<bool> {
        let Some(named) = found(path.metadata())? else { return Ok(false) };
        Ok(self.inode() == Some(named.ino()))
    }

    /// `None` if NFS no longer knows the file, because another machine has removed it.
    pub fn inode(&self) -> Option<u64> {
        self.file.metadata().ok().map(|metadata| metadata.ino())
    }

    /// False in a forked child, which must neither release its parent's lock nor tidy up for it.
    pub fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }
}

/// Where the file system has no locks, nobody can hold one alone either.
fn try_shared(file: &File) -> bool {
    !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn try_exclusive(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        // Another machine has removed it. Callers find that out by its name, and open it again.
        Err(TryLockError::Error(cause)) if cause.kind() == StaleNetworkFileHandle => Ok(true),
        Err(TryLockError::Error(cause)) => Err(nthdim_core::Error::from(cause).within("locking")),
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do: a child forked meanwhile keeps the file open.
        if self.is_ours() {
            let _ = self.file.unlock();
        }
    }
}
