//! Locks that the system releases when their holder dies.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nthdim_core::{Result, parallel};

use super::folder::found;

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
    /// Where the file system has no locks there are no writers either, so readers need none.
    pub fn shared(file: Arc<File>) -> Result<Self> {
        wait(|| Ok(!matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))))?;
        Ok(Self { file, process: std::process::id() })
    }

    pub fn exclusive(file: Arc<File>) -> Result<Self> {
        wait(|| try_exclusive(&file))?;
        Ok(Self { file, process: std::process::id() })
    }

    /// Locks the file at `path`, if any is there once its last holder has replaced or removed it.
    pub fn current(path: &Path) -> Result<Option<Self>> {
        while let Some(file) = found(File::options().read(true).write(true).open(path))? {
            let lock = Self::exclusive(file.into())?;
            let inode = lock.file.metadata()?.ino();
            if found(path.metadata())?.is_some_and(|named| named.ino() == inode) {
                return Ok(Some(lock));
            }
        }
        Ok(None)
    }

    /// False in a forked child, which must neither release its parent's lock nor tidy up for it.
    pub fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }
}

pub fn try_exclusive(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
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
