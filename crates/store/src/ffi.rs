//! The calls into C that have no safe wrapper.

#![allow(unsafe_code)]

use std::fs::File;

/// Decodes a whole Blosc frame into `target`, and says whether it filled that exactly.
pub fn blosc_decompress(frame: &[u8], target: &mut [u8]) -> bool {
    let (source, mut len) = (frame.as_ptr().cast(), 0);
    // SAFETY: validation shows that the frame is as long as its header says, after which Blosc
    // reads only within it, and writes no more than the length that it is given.
    unsafe {
        blosc_src::blosc_cbuffer_validate(source, frame.len(), &raw mut len) == 0
            && len == target.len()
            && blosc_src::blosc_decompress_ctx(source, target.as_mut_ptr().cast(), len, 1) as usize
                == len
    }
}

/// Asks the disk to start on these bytes (to the end, if `len` is 0), so that a later sync is short.
#[cfg(target_os = "linux")]
pub fn start_writeback(file: &File, offset: u64, len: u64) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer. It is only a hint, so its result does not matter.
    unsafe {
        libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE)
    };
}

#[cfg(not(target_os = "linux"))]
pub fn start_writeback(_: &File, _: u64, _: u64) {}
