//! Writing tiles to spill files.

use std::fs::{File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nthdim_core::{Dense, Result, bail, parallel};

use super::shared::SharedFolder;
use super::{DiskRoom, LONGEST_CALL, Piece, SpillFile, blame, frames};
use crate::hold;

/// A file that is being appended to.
struct OpenFile {
    handle: Arc<File>,
    file: SpillFile,
    len: u64,
}

/// Appends tiles to files in a folder. Threads that write at once each get a file of their own, since
/// file systems let one write to a file at a time.
pub struct Writer {
    pub folder: PathBuf,
    is_named: bool,
    pub is_compressed: bool,
    /// What is told of each piece, unless another process keeps track of the disk.
    room: Option<Arc<DiskRoom>>,
    /// What removes the folder in the end, unless another process does.
    pub owner: Option<Arc<SharedFolder>>,
    idle: Mutex<Vec<OpenFile>>,
}

impl Writer {
    pub fn unnamed(folder: PathBuf) -> Self {
        Self {
            folder,
            is_named: false,
            is_compressed: false,
            room: None,
            owner: None,
            idle: Mutex::default(),
        }
    }

    /// For a folder of its own in `parent`, which other processes can write to as well.
    pub fn shared(parent: &Path) -> Result<Self> {
        let owner = Arc::new(SharedFolder::new(parent).map_err(blame(parent))?);
        let plain = Self::unnamed(owner.path.clone());
        Ok(Self { is_named: true, owner: Some(owner), ..plain })
    }

    /// For the folder of another process's [`Writer::shared`].
    pub fn joining(folder: &Path) -> Result<Self> {
        if !folder.is_dir() {
            let folder = folder.display();
            bail!(
                NotFound,
                "a worker cannot see {folder}; set `spill_dir` to a folder that they all share"
            );
        }
        Ok(Self { is_named: true, ..Self::unnamed(folder.into()) })
    }

    pub fn compressing(self, is_compressed: bool) -> Self {
        Self { is_compressed, ..self }
    }

    /// The same, writing as `room` says and failing once that proves too small.
    pub fn within(self, room: Arc<DiskRoom>) -> Self {
        Self { is_compressed: room.is_compressed, room: Some(room), ..self }
    }

    fn create(&self) -> std::io::Result<OpenFile> {
        if self.is_named {
            let (handle, path) = tempfile::NamedTempFile::new_in(&self.folder)?.keep()?;
            return Ok(OpenFile {
                handle: handle.into(),
                file: SpillFile::Named(path.into()),
                len: 0,
            });
        }
        let handle = Arc::new(tempfile::tempfile_in(&self.folder)?);
        handle.set_permissions(Permissions::from_mode(0o600))?;
        Ok(OpenFile { file: SpillFile::Unnamed(handle.clone()), handle, len: 0 })
    }

    /// Writes `tile` with its axes in this order.
    pub fn write(&self, tile: &Dense, order: &[usize]) -> Result<Piece> {
        let ordered = tile.with_layout(tile.layout().select_axes(order.iter().copied())?)?;
        let ordered = nthdim_cpu::contiguous(&ordered)?;
        let size = tile.dtype().size();
        let bytes =
            &ordered.cells::<u8>()[ordered.layout().offset() * size..][..tile.size() * size];
        let idle = hold(&self.idle).pop();
        let mut open = idle.map_or_else(|| self.create(), Ok).map_err(blame(&self.folder))?;
        let start = open.len;
        let offset = if self.is_compressed {
            let index = frames::write(&open.handle, &mut open.len, bytes, size);
            index.map_err(|error| {
                error.within(format_args!("spilling to {}", self.folder.display()))
            })?
        } else {
            for bytes in bytes.chunks(LONGEST_CALL) {
                parallel::check_interrupt()?;
                open.handle.write_all_at(bytes, open.len).map_err(blame(&self.folder))?;
                open.len += bytes.len() as u64;
            }
            start
        };
        self.room
            .iter()
            .try_for_each(|room| room.note(bytes.len(), (open.len - start) as usize))?;
        let file = open.file.clone();
        hold(&self.idle).push(open);
        Ok(Piece { file, offset, is_compressed: self.is_compressed, shape: tile.shape().into() })
    }
}
