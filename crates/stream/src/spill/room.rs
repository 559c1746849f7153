//! Whether the spill files of a computation fit on their disk, and whether they are compressed.

use std::path::PathBuf;
use std::sync::Mutex;

use nthdim_core::{Result, bail};
use nthdim_graph::Bytes;

use crate::hold;

/// Few real data compress by more than this factor, so a spill that would have to is not begun.
const BEST_RATIO: usize = 16;
/// How well a spill compresses is judged once this many bytes of it, and this share, have been written.
const JUDGED_BYTES: usize = 64 << 20;
const JUDGED_SHARE: usize = 100;

/// The room in a folder for the spill files of one computation.
pub struct DiskRoom {
    pub folder: PathBuf,
    /// The most bytes that are spilled at a time, before any compression, if that is known.
    needed: Option<usize>,
    free: usize,
    pub is_compressed: bool,
    written: Mutex<Written>,
}

#[derive(Default)]
struct Written {
    plain: usize,
    stored: usize,
}

impl DiskRoom {
    /// For spills that take `most` bytes at a time, or perhaps fewer unless that `is_certain`.
    ///
    /// They are compressed if they would not fit otherwise. So they are if they are larger than the
    /// machine's `memory`, since they then go at the speed of the disk and not of the page cache.
    pub fn new(folder: PathBuf, most: usize, is_certain: bool, memory: usize) -> Result<Self> {
        let system =
            rustix::fs::statvfs(&folder).map_err(|cause| super::blame(&folder)(cause.into()))?;
        // Some network and FUSE file systems state no size at all.
        let free = if system.f_blocks == 0 {
            u64::MAX
        } else {
            system.f_bavail.saturating_mul(system.f_frsize)
        };
        let free = usize::try_from(free).unwrap_or(usize::MAX);
        let room = Self::with_free(folder, most, is_certain, memory, free);
        room.check(1.0 / BEST_RATIO as f64, "before compression").map(|()| room)
    }

    fn with_free(
        folder: PathBuf,
        most: usize,
        is_certain: bool,
        memory: usize,
        free: usize,
    ) -> Self {
        let is_compressed = most > free.min(memory);
        Self {
            folder,
            needed: is_certain.then_some(most),
            free,
            is_compressed,
            written: Mutex::default(),
        }
    }

    /// Fails unless the spills fit once they have shrunk to this share.
    fn check(&self, share: f64, state: &str) -> Result<()> {
        let Some(needed) = self.needed.filter(|&needed| needed as f64 * share > self.free as f64)
        else {
            return Ok(());
        };
        let [needed, free] = [needed, self.free].map(Bytes::from);
        let folder = self.folder.display();
        bail!(
            Io,
            "spilling to {folder}: the work spills {needed} {state}, but only {free} are free; set the option `spill_dir` to a larger disk, or raise the option `memory`"
        )
    }

    /// Notes that `plain` bytes took `stored` ones. Fails if at that rate the disk would fill up.
    pub fn note(&self, plain: usize, stored: usize) -> Result<()> {
        let mut written = hold(&self.written);
        written.plain += plain;
        written.stored += stored;
        if written.plain < JUDGED_BYTES.max(self.needed.unwrap_or(0) / JUDGED_SHARE) {
            return Ok(());
        }
        let share = written.stored as f64 / written.plain as f64;
        self.check(share, &format!("that compress to {:.0}%", 100.0 * share))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: usize = 1_000_000_000;

    #[test]
    fn a_spill_is_compressed_if_it_exceeds_the_disk_or_the_memory() {
        let is_compressed = |memory, free| {
            DiskRoom::with_free("/".into(), 10 * GB, true, memory, free).is_compressed
        };
        assert!(!is_compressed(16 * GB, 20 * GB));
        assert!(is_compressed(8 * GB, 20 * GB));
        assert!(is_compressed(16 * GB, 6 * GB));
    }

    #[test]
    fn a_spill_that_compresses_too_little_stops_early() {
        let room = |is_certain| DiskRoom::with_free("/".into(), 10 * GB, is_certain, GB, 6 * GB);
        room(true).note(GB / 5, GB / 10).unwrap();
        room(true).note(1000, 1000).unwrap();
        room(false).note(GB / 5, GB / 5).unwrap();
        let error = room(true).note(GB / 5, GB / 7).unwrap_err().to_string();
        assert!(error.contains("10.0 GB that compress to 71%, but only 6.0 GB"), "{error}");
    }
}
