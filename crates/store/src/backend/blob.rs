//! Bytes that lie in memory or in a part of a file.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nthdim_core::{Result, bail};

use super::disk::file_version;
use crate::array::stamp::digest;
use crate::scratch::Scratch;

/// The bytes under one key.
#[derive(Clone)]
pub enum Blob {
    /// The bytes, and a number that no others have.
    Memory(Arc<Vec<u8>>, u64),
    File {
        file: Arc<File>,
        start: u64,
        len: usize,
        crc32: Option<u32>,
    },
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::shared(bytes.into())
    }
}

impl Blob {
    pub fn shared(bytes: Arc<Vec<u8>>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Memory(bytes, NEXT.fetch_add(1, Ordering::Relaxed))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Memory(bytes, _) => bytes.len(),
            Self::File { len, .. } => *len,
        }
    }

    /// A number that changes when the bytes under its key do.
    pub fn version(&self) -> Result<u64> {
        match self {
            Self::Memory(_, number) => Ok(*number),
            Self::File { len, crc32: Some(crc32), .. } => Ok(digest((crc32, len))),
            Self::File { file, start: 0, .. } => file_version(file),
            Self::File { start, len, .. } => Ok(digest((start, len))),
        }
    }

    /// Whether reading all of it verifies a checksum.
    pub fn is_checked(&self) -> bool {
        matches!(self, Self::File { crc32: Some(_), .. })
    }

    /// Fills `target` with the bytes from `offset` on, which the caller knows to exist.
    pub fn read_into(&self, offset: usize, target: &mut [u8]) -> Result<()> {
        match self {
            Self::Memory(bytes, _) => target.copy_from_slice(&bytes[offset..][..target.len()]),
            Self::File { file, start, len, crc32 } => {
                file.read_exact_at(target, start + offset as u64)?;
                if target.len() == *len
                    && crc32.is_some_and(|crc| crc != crc_fast::crc32_iso_hdlc(target))
                {
                    bail!(Io, "it is damaged: its checksum in the zip file does not match");
                }
            }
        }
        Ok(())
    }

    /// Lends the bytes in `range` to `consume`.
    pub fn with<R>(
        &self,
        range: Range<usize>,
        consume: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        if let Self::Memory(bytes, _) = self {
            return consume(&bytes[range]);
        }
        let mut bytes = Scratch::new(range.len())?;
        self.read_into(range.start, &mut bytes)?;
        consume(&bytes)
    }

    /// Lends all the bytes to `consume`.
    pub fn with_all<R>(&self, consume: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
        self.with(0..self.len(), consume)
    }
}
