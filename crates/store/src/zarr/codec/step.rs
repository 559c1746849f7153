//! One codec of a chain.

use std::ops::{Deref, Range};

use nthdim_core::{DType, Layout, Result, bail};
use nthdim_kernels::shuffle;

use super::blosc::{self, Blosc};
use super::checksum::Checksum;
use super::compress::Compressor;
use crate::scratch::Scratch;

/// The output of a step: a part of its input, or a new buffer.
pub enum Bytes<'a> {
    Lent(&'a [u8]),
    Made(Scratch),
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Lent(bytes) => bytes,
            Self::Made(bytes) => bytes,
        }
    }
}

/// A codec that is read but not written.
pub trait Decoder: Send + Sync {
    /// Decodes `bytes`. More than `limit` bytes would mean that they are damaged.
    fn decode(&self, bytes: &[u8], limit: usize) -> Result<Scratch>;
}

pub enum Step {
    /// Reverses the bytes of each word of this size.
    Swap(usize),
    /// Gathers the first bytes of the elements of this size, then the second bytes, and so on.
    Shuffle(usize),
    Blosc(Blosc),
    Compress(Compressor),
    Check(Checksum),
    ReadOnly(Box<dyn Decoder>),
}

impl Step {
    /// Decodes at most `limit` bytes. Those outside `wanted` may be left undecoded.
    pub fn decode<'a>(
        &self,
        bytes: Bytes<'a>,
        limit: usize,
        wanted: Range<usize>,
    ) -> Result<Bytes<'a>> {
        Ok(Bytes::Made(match self {
            Self::Check(checksum) => match bytes {
                Bytes::Lent(bytes) => return checksum.verify(bytes).map(Bytes::Lent),
                Bytes::Made(bytes) => Scratch::copy_of(checksum.verify(&bytes)?)?,
            },
            Self::Swap(_) => {
                let mut swapped = Scratch::with_capacity(bytes.len())?;
                self.encode(&bytes, &mut swapped)?;
                swapped
            }
            Self::Shuffle(size) => {
                let mut joined = Scratch::new(bytes.len())?;
                blosc::unshuffle(*size, &bytes, 0..bytes.len(), &mut joined);
                joined
            }
            Self::ReadOnly(decoder) => decoder.decode(&bytes, limit)?,
            Self::Blosc(_) => blosc::decode(&bytes, limit, wanted)?,
            Self::Compress(compressor) => compressor.decode(&bytes, limit, wanted.end)?,
        }))
    }

    /// Appends the encoding of `bytes` to `target`.
    pub fn encode(&self, bytes: &[u8], target: &mut Scratch) -> Result<()> {
        match self {
            Self::Swap(size) => {
                let word = [DType::U16, DType::U32, DType::U64][size.ilog2() as usize - 1];
                let layout = Layout::contiguous(&[bytes.len() / size])?;
                let target = target.grow(bytes.len())?;
                nthdim_kernels::copy::strided(word, (target, &layout), (bytes, &layout), true)
            }
            Self::Shuffle(size) => {
                target.grow(bytes.len()).map(|to| shuffle::split(*size, bytes, to))
            }
            Self::Blosc(blosc) => blosc.encode(bytes, target),
            Self::Compress(compressor) => compressor.encode(bytes, target),
            Self::Check(checksum) => {
                let sum = checksum.of(bytes);
                let parts = if checksum.is_at_start { [&sum, bytes] } else { [bytes, &sum] };
                parts.into_iter().try_for_each(|part| target.push(part))
            }
            Self::ReadOnly(_) => bail!(Value, "this codec is only read"),
        }
    }
}
