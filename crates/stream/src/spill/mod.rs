//! Arrays on disk between sweeps.
//!
//! Each tile is written as it is, in one piece, so that any run of its elements can be read back alone.
//! The files have no name, so the system reclaims them however the process ends, unless they have to
//! be shared with the workers of a cluster.

mod read;
mod shared;
mod write;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nthdim_core::{Error, Result, Shape, error};
use serde::{Deserialize, Serialize};

pub use self::read::Spill;
pub use self::write::Writer;

/// Reading this many bytes takes hardly longer than reading one.
pub const LEAST_READ: usize = 8 << 10;
/// The most bytes in one system call, so that Ctrl-C is noticed soon.
const LONGEST_CALL: usize = 16 << 20;

/// The first of the usual folders that is on a disk. Files in tmpfs would take up memory.
pub fn default_folder() -> Result<PathBuf> {
    const TMPFS: u64 = 0x0102_1994;
    let is_usable = |folder: &PathBuf| {
        rustix::fs::statfs(folder).is_ok_and(|system| u64::try_from(system.f_type) != Ok(TMPFS))
            && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
    };
    let folders = [Some(std::env::temp_dir()), Some("/var/tmp".into()), std::env::home_dir()];
    let missing =
        || error!(Io, "there is no folder on a disk to spill to; set the option `spill_dir`");
    folders.into_iter().flatten().find(is_usable).ok_or_else(missing)
}

/// A file that has only a name, or no name.
#[derive(Clone, Serialize, Deserialize)]
enum SpillFile {
    Named(Arc<Path>),
    #[serde(skip)]
    Unnamed(Arc<File>),
}

/// Where a tile is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    file: SpillFile,
    offset: u64,
    shape: Shape,
}

fn blame(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::from(cause).within(format_args!("spilling to {}", path.display()))
}
