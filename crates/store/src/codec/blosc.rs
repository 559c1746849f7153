//! Blosc 1 frames.
//!
//! A frame is a header, the offsets of its pieces, and the pieces. A piece is shuffled into a plane
//! for each byte of an element, and each plane is a stream of its own: compressed, or verbatim if
//! that gains nothing. Reading frames here, not in the C library, lets us use wide vectors, take
//! verbatim planes where they lie, and skip the pieces and elements that are not wanted. The
//! library decodes the rarer kinds (BloscLZ, zlib, bit shuffle).

use std::ops::Range;

use nthdim_core::Result;
use nthdim_kernels::shuffle;
use smallvec::SmallVec;

use super::compress::{Compressor, zstd_decode};
use super::damaged;
use crate::ffi;
use crate::json::{self, Object};
use crate::scratch::Scratch;

const HEADER: usize = 16;
const VERSION: u8 = 2;
const SHUFFLED: u8 = 1;
const VERBATIM: u8 = 1 << 1;
const BIT_SHUFFLED: u8 = 1 << 2;
const UNSPLIT: u8 = 1 << 4;
const LZ4: u8 = 1;
const ZLIB: u8 = 3;
const ZSTD: u8 = 4;
const PIECE: usize = 256 << 10;

/// The rule by which every reader decides whether a whole piece has a stream for each plane.
fn splits(size: usize, piece: usize) -> bool {
    size <= 16 && piece / size >= 128
}

/// How to write frames. They describe themselves, so any settings can read any frame.
pub struct Blosc {
    compressor: Compressor,
    /// The size of an element if it is to be shuffled, and otherwise 1.
    size: usize,
}

impl Blosc {
    pub fn parse(settings: &Object, element: usize) -> Result<Self> {
        let level =
            json::optional(settings, "clevel", json::integer)?.unwrap_or(5).clamp(1, 9) as i32;
        let compressor = match json::optional(settings, "cname", |name| name.as_str())? {
            Some("zstd") => Compressor::Zstd(2 * level - 1, false),
            Some("zlib") => Compressor::Zlib(level as u32),
            _ => Compressor::Lz4(10 - level),
        };
        let is_plain = settings.get("shuffle").is_some_and(|kind| kind == "noshuffle" || kind == 0);
        Ok(Self { compressor, size: if is_plain { 1 } else { element } })
    }

    pub fn is_lz4(&self) -> bool {
        matches!(self.compressor, Compressor::Lz4(_))
    }

    pub fn encode(&self, bytes: &[u8], target: &mut Scratch) -> Result<()> {
        let (start, size, piece) = (target.len(), self.size, bytes.len().clamp(1, PIECE));
        let is_split = splits(size, piece) && piece.is_multiple_of(size);
        let format = match self.compressor {
            Compressor::Zstd(..) => ZSTD,
            Compressor::Zlib(_) => ZLIB,
            _ => LZ4,
        };
        let mut flags = format << 5 | if size > 1 { SHUFFLED } else { 0 };
        flags |= if is_split { 0 } else { UNSPLIT };
        target.grow(HEADER + 4 * bytes.len().div_ceil(piece))?;
        let mut planes = Scratch::new(piece)?;
        for (index, plain) in bytes.chunks(piece).enumerate() {
            let offset = (target.len() - start) as u32;
            target[start + HEADER + 4 * index..][..4].copy_from_slice(&offset.to_le_bytes());
            let planes = &mut planes[..plain.len()];
            shuffle::split(size, plain, planes);
            let streams = if is_split && plain.len() == piece { size } else { 1 };
            for stream in planes.chunks(plain.len() / streams) {
                self.push_stream(stream, target)?;
            }
        }
        if target.len() - start >= HEADER + bytes.len() {
            flags |= VERBATIM;
            target.truncate(start + HEADER);
            target.push(bytes)?;
        }
        let lengths = [bytes.len(), piece, target.len() - start].map(|n| (n as u32).to_le_bytes());
        target[start..][..4].copy_from_slice(&[VERSION, 1, flags, size as u8]);
        target[start + 4..][..HEADER - 4].copy_from_slice(lengths.as_flattened());
        Ok(())
    }

    fn push_stream(&self, stream: &[u8], target: &mut Scratch) -> Result<()> {
        let start = target.len();
        let (prefix, room) = target.grow(4 + stream.len())?.split_at_mut(4);
        // A stream that barely shrinks is quicker to read as it is.
        let worthwhile = stream.len() - stream.len().div_ceil(32);
        let len = self.compressor.encode_within(stream, &mut room[..worthwhile], false);
        if len.is_none() {
            room.copy_from_slice(stream);
        }
        let len = len.unwrap_or(stream.len());
        prefix.copy_from_slice(&(len as u32).to_le_bytes());
        target.truncate(start + 4 + len);
        Ok(())
    }
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// Decodes a frame of at most `limit` bytes, of which only the `wanted` ones must be right.
pub fn decode(frame: &[u8], limit: usize, wanted: Range<usize>) -> Result<Scratch> {
    let header = || Some((word(frame, 4)?, word(frame, 8)?, word(frame, 12)?));
    let is_sound = |&(len, piece, stored): &_| len <= limit && piece > 0 && stored == frame.len();
    let Some((len, piece, _)) = header().filter(is_sound).filter(|_| frame[3] > 0) else {
        return Err(damaged("its Blosc header does not fit its length"));
    };
    let (flags, wanted) = (frame[2], wanted.start.min(len)..wanted.end.min(len));
    let mut target = Scratch::new(len)?;
    let is_decoded = if flags & VERBATIM != 0 {
        let bytes = Some(&frame[HEADER..]).filter(|bytes| bytes.len() == len);
        bytes.map(|bytes| target[wanted.clone()].copy_from_slice(&bytes[wanted])).is_some()
    } else if frame[0] == VERSION && flags & BIT_SHUFFLED == 0 && matches!(flags >> 5, LZ4 | ZSTD) {
        let mut planes = Scratch::new(piece.min(len))?;
        (wanted.start / piece..wanted.end.div_ceil(piece)).all(|index| {
            let (start, end) = (index * piece, len.min((index + 1) * piece));
            let wanted = wanted.start.saturating_sub(start)..wanted.end.min(end) - start;
            let (target, planes) = (&mut target[start..end], &mut planes[..end - start]);
            decode_piece(frame, index, end - start == piece, wanted, planes, target).is_some()
        })
    } else {
        ffi::blosc_decompress(frame, &mut target)
    };
    if is_decoded { Ok(target) } else { Err(damaged("its Blosc frame does not decompress")) }
}

fn decode_piece(
    frame: &[u8],
    index: usize,
    is_whole: bool,
    wanted: Range<usize>,
    room: &mut [u8],
    target: &mut [u8],
) -> Option<()> {
    let (flags, size, len) = (frame[2], usize::from(frame[3]), target.len());
    let count = if flags & UNSPLIT == 0 && is_whole && splits(size, len) { size } else { 1 };
    let is_shuffled = flags & SHUFFLED != 0 && size > 1;
    let mut rest = frame.get(word(frame, HEADER + 4 * index)?..).filter(|_| len % count == 0)?;
    let mut streams = SmallVec::<[&[u8]; 16]>::new();
    let (room, joined) = if is_shuffled { (room, Some(target)) } else { (target, None) };
    for room in room.chunks_mut(len / count) {
        let stored_len = word(rest.split_off(..4)?, 0)?;
        let stored = rest.split_off(..stored_len)?;
        if stored.len() == room.len() && is_shuffled {
            streams.push(stored);
            continue;
        }
        let decoded = if stored.len() == room.len() {
            room.copy_from_slice(stored);
            room.len()
        } else if flags >> 5 == LZ4 {
            lz4::block::decompress_to_buffer(stored, Some(room.len() as i32), room).ok()?
        } else {
            zstd_decode(stored, room)?
        };
        streams.push(Some(&*room).filter(|room| room.len() == decoded)?);
    }
    if let Some(target) = joined {
        match streams[..] {
            [stream] => unshuffle(size, stream, wanted, target),
            _ => join(&streams, wanted, target),
        }
    }
    Some(())
}

/// Undoes [`shuffle::split`] for the `wanted` bytes of `target`.
pub fn unshuffle(size: usize, shuffled: &[u8], wanted: Range<usize>, target: &mut [u8]) {
    let whole = shuffled.len() / size * size;
    target[whole..].copy_from_slice(&shuffled[whole..]);
    if whole > 0 {
        let planes: SmallVec<[_; 16]> = shuffled[..whole].chunks(whole / size).collect();
        join(&planes, wanted.start.min(whole)..wanted.end.min(whole), target);
    }
}

fn join(planes: &[&[u8]], wanted: Range<usize>, target: &mut [u8]) {
    let (size, first) = (planes.len(), wanted.start / planes.len());
    shuffle::join(planes, first, &mut target[first * size..wanted.end.next_multiple_of(size)]);
}
