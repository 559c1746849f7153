//! What the backends on disk share: syncs, renames, and the versions of files.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use cap_std::fs::Dir;
use nthdim_core::{Result, parallel};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::fault;
use crate::array::stamp::digest;

/// The most threads that sync files at once. They only wait for the disk, which merges the syncs that
/// arrive together.
const SYNC_THREADS: usize = 16;
const SYNCS_PER_THREAD: usize = 4;

/// `None` if there is no such file.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(e) if matches!(e.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

pub fn tolerate(result: io::Result<()>, kinds: &[ErrorKind]) -> io::Result<()> {
    result.or_else(|error| if kinds.contains(&error.kind()) { Ok(()) } else { Err(error) })
}

pub fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}

/// A number that changes when the file is written or another takes its place.
pub fn file_version(file: &File) -> Result<u64> {
    Ok(version_of(&file.metadata()?))
}

/// As [`file_version`].
pub fn version_of(metadata: &fs::Metadata) -> u64 {
    digest((metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}

/// Sets the time of a new file to the nanosecond. The system's own clock for files ticks so slowly
/// that two commits could leave a key with the same inode and time, and so the same version.
pub fn set_time(file: &File) {
    // A file system that refuses this keeps its own time, which is the best that it offers.
    let _ = file.set_modified(std::time::SystemTime::now());
}

/// Whether a call failed because the file system or the kernel does not offer it.
fn is_unsupported(error: &io::Error) -> bool {
    let codes = [libc::EINVAL, libc::ENOSYS, libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOTTY];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Makes a file or a folder as durable as its file system can.
///
/// On macOS the first call is `F_FULLFSYNC`, which SMB lacks. Some file systems cannot sync a
/// folder at all; those that are shared over a network change names on the server at once.
#[cfg_attr(test, expect(dead_code, reason = "tests only take note of syncs"))]
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_data() {
        Err(error) if is_unsupported(&error) => {}
        synced => return synced,
    }
    match rustix::fs::fsync(file).map_err(io::Error::from) {
        Err(error) if is_unsupported(&error) && file.metadata()?.is_dir() => Ok(()),
        synced => synced,
    }
}

/// Makes the name of `path` durable.
pub fn sync_parent(path: &Path) -> Result<()> {
    Ok(fault::sync(&File::open(parent_of(path))?)?)
}

/// Makes those of these files and folders that exist durable.
pub fn sync_all(root: &Dir, names: &[impl AsRef<str> + Sync]) -> Result<()> {
    let sync = |names: &[_]| {
        names.iter().map(AsRef::<str>::as_ref).try_for_each(|name| {
            found(root.open(name))?.map_or(Ok(()), |file| fault::sync(&file.into_std()))
        })
    };
    let share = names.len().div_ceil(SYNC_THREADS).max(SYNCS_PER_THREAD);
    if names.len() <= share || parallel::threads() == 1 {
        return Ok(sync(names)?);
    }
    Ok(thread::scope(|scope| {
        let spawn = |names| thread::Builder::new().spawn_scoped(scope, move || sync(names));
        let threads = names.chunks(share).map(spawn).collect::<Result<Vec<_>, _>>()?;
        let mut results = threads.into_iter().map(|thread| thread.join());
        results.try_for_each(|result| result.unwrap_or_else(|p| std::panic::resume_unwind(p)))
    })?)
}

/// Renames with `flags`, or does nothing and returns false where the file system lacks them.
fn try_rename(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<bool> {
    match renameat_with(CWD, from, CWD, to, flags).map_err(io::Error::from) {
        Err(error) if is_unsupported(&error) => Ok(false),
        renamed => renamed.map(|()| true),
    }
}

/// Swaps two names in one step, and says whether the file system can. NFS cannot.
pub fn try_exchange(a: &Path, b: &Path) -> io::Result<bool> {
    try_rename(a, b, RenameFlags::EXCHANGE)
}

/// Renames a file, unless `to` exists.
pub fn rename_to_new(from: &Path, to: &Path) -> io::Result<()> {
    if try_rename(from, to, RenameFlags::NOREPLACE)? {
        return Ok(());
    }
    // NFS has links instead. SMB may have neither, and then only looking first is left.
    match fs::hard_link(from, to) {
        Ok(()) => fs::remove_file(from),
        Err(_) if to.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
        Err(_) => fs::rename(from, to),
    }
}
