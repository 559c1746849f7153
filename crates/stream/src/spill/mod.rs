//! Arrays on disk between sweeps.
//!
//! Each tile is written in one piece, so that any run of its elements can be read back alone.
//! The files have no name, so the system reclaims them however the process ends, unless they have to
//! be shared with the workers of a cluster.

mod frames;
mod read;
mod room;
mod shared;
mod write;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nthdim_core::{Error, Result, Shape, error};
use serde::{Deserialize, Serialize};

pub use self::read::Spill;
pub use self::room::DiskRoom;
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
    /// Where its bytes begin, or the index of their frames if they are compressed.
    offset: u64,
    is_compressed: bool,
    shape: Shape,
}

fn blame(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::from(cause).within(format_args!("spilling to {}", path.display()))
}

#[cfg(test)]
mod tests {
    use nthdim_core::{Dense, Region, Span};
    use nthdim_cpu::compose::part;

    use super::*;

    #[test]
    fn any_region_of_a_compressed_spill_reads_back() {
        let values: Vec<i32> = (0..6 * 70 * 500).map(|index| index / 3).collect();
        let whole = Dense::from_slice(&values, &[6, 70, 500]).unwrap();
        let all = Region::whole(whole.shape());
        let elements =
            |x: &Dense| nthdim_cpu::copy(x).unwrap().contiguous_cells::<i32>().unwrap().to_vec();
        for order in [[0, 1, 2], [1, 0, 2]] {
            let writer = Writer::unnamed(std::env::temp_dir()).compressing(true);
            let write = |start| {
                writer
                    .write(
                        &part(&whole, &all.with(0, Span::between(start, start + 3))).unwrap(),
                        &order,
                    )
                    .unwrap()
            };
            let pieces = vec![write(0), write(3)];
            assert!(pieces[1].offset < size_of_val(&values[..]) as u64 / 2);
            let spill = Spill::new(whole.dtype(), order[..].into(), &[2, 1, 1], pieces);
            let regions = [
                all.clone(),
                all.with(1, Span::between(13, 61)),
                all.with(2, Span { start: 7, len: 40, step: 9 }),
                all.with(0, Span::between(5, 6)).with(1, Span::between(69, 70)),
            ];
            for region in regions {
                assert_eq!(
                    elements(&spill.read(&region).unwrap()),
                    elements(&part(&whole, &region).unwrap())
                );
            }
        }
    }
}
