//! The codecs of a block, applied in order.

use std::ops::Range;

use nthdim_core::{Layout, Result};
use twox_hash::XxHash3_128;

use super::cache::{self, Entry};
use super::step::{Bytes, Step};
use super::{blosc, checksum, compressed_bound, damaged};
use crate::scratch::Scratch;

/// Smaller blocks of LZ4 decode about as fast as they can be hashed and found in the cache.
const LZ4_CACHED_FROM: usize = 256 << 10;
/// Estimates of how many times as long as a copy a step takes to decode. Only their order of
/// magnitude matters, to the planner and the cache.
const LZ4_COST: f64 = 1.0;
pub const OTHER_CODEC_COST: f64 = 6.0;

/// A step, at its place in a chain.
pub struct Stage {
    pub step: Step,
    /// The most bytes that decoding it may give.
    pub limit: usize,
}

/// The codecs of a block.
pub struct Chain {
    /// In the order of encoding.
    pub(super) stages: Vec<Stage>,
    /// Where the elements lie in a decoded block.
    pub layout: Layout,
    /// The length of a decoded block.
    pub len: usize,
    /// The first codec that we cannot encode with.
    pub read_only: Option<String>,
    /// A hash that is equal for chains that decode alike.
    pub(super) identity: u128,
}

impl Chain {
    /// The chain of another format, for the blocks of `plain`, which has no steps. `description` is
    /// equal only for steps that decode alike.
    pub fn with_steps(plain: &Self, steps: Vec<Step>, description: &str) -> Self {
        let mut len = plain.len;
        let stage = |step| {
            let encoded = match step {
                Step::Swap(_) | Step::Shuffle(_) => len,
                Step::Check(_) => len + checksum::LEN,
                Step::Blosc(_) | Step::Compress(_) | Step::ReadOnly(_) => compressed_bound(len),
            };
            Stage { step, limit: std::mem::replace(&mut len, encoded) }
        };
        Self {
            stages: steps.into_iter().map(stage).collect(),
            layout: plain.layout.clone(),
            len: plain.len,
            read_only: None,
            identity: plain.identity ^ XxHash3_128::oneshot(description.as_bytes()),
        }
    }

    /// Whether blocks are stored as they are, so that any part of one can be read alone.
    pub fn is_plain(&self) -> bool {
        self.stages.is_empty()
    }

    pub fn has_checksum(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage.step, Step::Check(_)))
    }

    /// Fails unless a block could be `len` bytes long in the store.
    pub fn check_encoded_len(&self, len: usize) -> Result<()> {
        let bound = |last: &Stage| compressed_bound(last.limit).max(8 * last.limit);
        let most = self.stages.last().map_or(self.len, bound);
        if len > most || (self.is_plain() && len != self.len) {
            return Err(damaged(format_args!("{len} bytes cannot decode to {}", self.len)));
        }
        Ok(())
    }

    /// Decodes a block and lends it to `consume`. Bytes outside `wanted` may be left undecoded.
    pub fn decode<R>(
        &self,
        encoded: &[u8],
        wanted: Range<usize>,
        consume: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        consume(&self.decoded(encoded, &wanted)?)
    }

    /// Lends `consume` a block that is still shuffled: plane `j` holds byte `j` of every element.
    /// Returns false, and does nothing, if the block is not stored that way.
    pub fn decode_planes(
        &self,
        encoded: &[u8],
        consume: impl FnOnce(&[&[u8]]) -> Result<()>,
    ) -> Result<bool> {
        let size = self.len / self.layout.size();
        if matches!(self.stages.first(), Some(Stage { step: Step::Shuffle(of), .. }) if *of == size)
        {
            let shuffled = self.whole(self.undo_steps(encoded, 1, &(0..self.len))?)?;
            return consume(&Vec::from_iter(shuffled.chunks(self.layout.size()))).map(|()| true);
        }
        let Some(frame) = self.blosc_frame(encoded)? else { return Ok(false) };
        blosc::planes(frame, size, self.len, consume)
    }

    /// Decodes a whole block straight into `target` if it is a Blosc frame, and says whether it is.
    pub fn decode_into(&self, encoded: &[u8], target: &mut [u8]) -> Result<bool> {
        self.blosc_frame(encoded)?
            .map_or(Ok(false), |frame| blosc::decode_into(frame, target).map(|()| true))
    }

    /// The Blosc frame in `encoded`, if the chain has no other step but a final checksum.
    fn blosc_frame<'a>(&self, encoded: &'a [u8]) -> Result<Option<&'a [u8]>> {
        match &self.stages[..] {
            [Stage { step: Step::Blosc(_), .. }] => Ok(Some(encoded)),
            [Stage { step: Step::Blosc(_), .. }, Stage { step: Step::Check(checksum), .. }] => {
                checksum.verify(encoded).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// About how many times as long as copying a block it takes to decode one.
    pub fn decode_time(&self) -> f64 {
        let of = |stage: &Stage| match &stage.step {
            Step::Blosc(blosc) if blosc.is_lz4() => LZ4_COST,
            Step::Blosc(_) | Step::Compress(_) | Step::ReadOnly(_) => OTHER_CODEC_COST,
            Step::Swap(_) | Step::Shuffle(_) | Step::Check(_) => 0.0,
        };
        1.0 + self.stages.iter().map(of).sum::<f64>()
    }

    /// The bytes that decoding a block takes: those that are read, and what each step makes of them.
    pub fn scratch(&self) -> usize {
        let made = self.stages.iter().filter(|stage| !matches!(stage.step, Step::Check(_)));
        self.len + made.map(|stage| stage.limit).sum::<usize>()
    }

    /// Whether a block fits in a cache of this size, and takes longer to decode than to find there.
    pub fn is_worth_caching(&self, room: usize) -> bool {
        let decode_time = self.decode_time();
        cache::can_hold(self.len, room)
            && (decode_time > OTHER_CODEC_COST
                || (decode_time > 1.0 && self.len >= LZ4_CACHED_FROM))
    }

    /// As [`Chain::decode`], for a block whose other parts are likely to be read soon.
    pub fn decode_cached<R>(
        &self,
        encoded: &[u8],
        wanted: Range<usize>,
        room: usize,
        consume: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        let key = (self.identity, XxHash3_128::oneshot(encoded));
        match cache::get(key) {
            Some(Entry::Decoded(block)) => consume(&block),
            Some(Entry::Seen) => {
                let bytes = self.decoded(encoded, &(0..self.len))?;
                let result = consume(&bytes);
                if let Bytes::Made(block) = bytes {
                    cache::put(key, Entry::Decoded(block.into()), room);
                }
                result
            }
            None => {
                cache::put(key, Entry::Seen, room);
                self.decode(encoded, wanted, consume)
            }
        }
    }

    /// Decodes bytes whose length is not known beforehand.
    pub fn decode_up_to_len(&self, encoded: &[u8]) -> Result<Scratch> {
        Scratch::copy_of(&self.undo_steps(encoded, 0, &(0..self.len))?)
    }

    /// Undoes all but the first `kept` steps.
    fn undo_steps<'a>(
        &self,
        encoded: &'a [u8],
        kept: usize,
        wanted: &Range<usize>,
    ) -> Result<Bytes<'a>> {
        let mut bytes = Bytes::Lent(encoded);
        for (index, Stage { step, limit }) in self.stages.iter().enumerate().skip(kept).rev() {
            let part = if index == 0 { wanted.clone() } else { 0..*limit };
            bytes = step.decode(bytes, *limit, part)?;
        }
        Ok(bytes)
    }

    fn decoded<'a>(&self, encoded: &'a [u8], wanted: &Range<usize>) -> Result<Bytes<'a>> {
        self.whole(self.undo_steps(encoded, 0, wanted)?)
    }

    /// Fails unless `bytes` are as long as a block.
    fn whole<'a>(&self, bytes: Bytes<'a>) -> Result<Bytes<'a>> {
        if bytes.len() != self.len {
            return Err(damaged(format_args!(
                "it decodes to {} bytes, not {}",
                bytes.len(),
                self.len
            )));
        }
        Ok(bytes)
    }

    /// Appends the encoding of a decoded `block` to `target`.
    pub fn encode(&self, block: &[u8], target: &mut Scratch) -> Result<()> {
        // A final checksum is appended in place, which saves a copy of every block.
        let (steps, checksum) = match self.stages.split_last() {
            Some((Stage { step: Step::Check(checksum), .. }, steps)) if !checksum.is_at_start => {
                (steps, Some(checksum))
            }
            _ => (&self.stages[..], None),
        };
        let start = target.len();
        match steps.split_last() {
            None => target.push(block)?,
            Some((last, earlier)) => {
                let mut bytes = Bytes::Lent(block);
                for Stage { step, .. } in earlier {
                    let mut next = Scratch::with_capacity(bytes.len())?;
                    step.encode(&bytes, &mut next)?;
                    bytes = Bytes::Made(next);
                }
                last.step.encode(&bytes, target)?;
            }
        }
        checksum.map_or(Ok(()), |checksum| target.push(&checksum.of(&target[start..])))
    }
}
