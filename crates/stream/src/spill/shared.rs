//! Folders for spill files that several processes use.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const PREFIX: &str = "nthdim-spill-";
const LOCK: &str = "lock";

/// A folder that only its owner can enter, and that is removed when this is dropped. Should the process
/// die first, the next one that makes such a folder beside it finds its lock free, and removes it.
pub struct SharedFolder {
    pub path: PathBuf,
    process: u32,
    _lock: File,
}

fn lock(folder: &Path) -> io::Result<File> {
    let file = File::options().write(true).open(folder.join(LOCK))?;
    file.try_lock()?;
    Ok(file)
}

impl SharedFolder {
    pub fn new(parent: &Path) -> io::Result<Self> {
        let siblings = fs::read_dir(parent)?.flatten();
        for folder in
            siblings.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
        {
            if let Ok(_held) = lock(&folder.path()) {
                let _ = fs::remove_dir_all(folder.path());
            }
        }
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        // The lock gets its name only once it is held, or another process might take it.
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.as_file().try_lock()?;
        let _lock = draft.persist(folder.path().join(LOCK))?;
        Ok(Self { path: folder.keep(), process: std::process::id(), _lock })
    }
}

impl Drop for SharedFolder {
    fn drop(&mut self) {
        // A task that was called off may still add a file, but not once the folder has another name.
        let aside = self.path.with_extension("old");
        if self.process == std::process::id() && fs::rename(&self.path, &aside).is_ok() {
            // One that was being added just then makes the first try fail.
            let _ = fs::remove_dir_all(&aside).or_else(|_| fs::remove_dir_all(&aside));
        }
    }
}
