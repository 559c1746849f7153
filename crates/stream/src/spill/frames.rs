//! Compressed pieces, any run of which can be read back alone.
//!
//! A piece is cut into frames of equal length, which are compressed one by one. An index follows them
//! in the file, with the offset at which each begins and at which the last one ends. So a spill of any
//! size takes no more memory than one that is not compressed.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nthdim_core::{Result, parallel};
use nthdim_store::{compress_frame, decompress_frame};

/// The bytes of a piece in one frame. A shorter one would compress less well.
pub const FRAME: usize = 32 << 10;
/// The frames of this many bytes are written together.
const WRITTEN_AT_ONCE: usize = 512 << 10;
const OFFSET: usize = size_of::<u64>();

/// Writes the frames of `bytes`, whose elements have this size, from `end` on, and moves that past
/// them and their index. Returns where the index is.
pub fn write(file: &File, end: &mut u64, bytes: &[u8], size: usize) -> Result<u64> {
    let mut index = end.to_le_bytes().to_vec();
    let mut frames = Vec::new();
    for run in bytes.chunks(WRITTEN_AT_ONCE) {
        parallel::check_interrupt()?;
        for frame in run.chunks(FRAME) {
            compress_frame(frame, size, &mut frames)?;
            index.extend((*end + frames.len() as u64).to_le_bytes());
        }
        file.write_all_at(&frames, *end)?;
        *end += frames.drain(..).len() as u64;
    }
    file.write_all_at(&index, *end)?;
    Ok(std::mem::replace(end, *end + index.len() as u64))
}

/// Fills `target` with the bytes from `start` on of a piece of `len`, whose index is at `index`.
pub fn read(
    file: &File,
    index: u64,
    len: usize,
    start: usize,
    mut target: &mut [u8],
) -> Result<()> {
    let end = start + target.len();
    let first = start / FRAME;
    let mut offsets = vec![[0; OFFSET]; end.div_ceil(FRAME) + 1 - first];
    file.read_exact_at(offsets.as_flattened_mut(), index + (first * OFFSET) as u64)?;
    let mut stored = Vec::new();
    let mut decoded = Vec::new();
    for (number, ends) in (first..).zip(offsets.windows(2)) {
        let [from, to] = [ends[0], ends[1]].map(u64::from_le_bytes);
        stored.resize((to - from) as usize, 0);
        file.read_exact_at(&mut stored, from)?;
        let frame = number * FRAME..len.min((number + 1) * FRAME);
        let wanted = start.max(frame.start)..end.min(frame.end);
        let part = target.split_off_mut(..wanted.len()).expect("the frames cover the target once");
        if wanted == frame {
            decompress_frame(&stored, part)?;
        } else {
            decoded.resize(frame.len(), 0);
            decompress_frame(&stored, &mut decoded)?;
            part.copy_from_slice(&decoded[wanted.start - frame.start..][..wanted.len()]);
        }
    }
    Ok(())
}
