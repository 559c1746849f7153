//! Blosc 1 frames.
//!
//! A frame is a header, the offsets of its pieces (Blosc's "blocks"), and the pieces.
//! A piece is shuffled into a plane
//! for each byte of an element, and each plane is a stream of its own: compressed, or verbatim if
//! that gains nothing. Reading frames here, not in the C library, lets us use wide vectors, take
//! verbatim planes where they lie, and skip the pieces and elements that are not wanted. The
//! library decodes the rarer kinds (BloscLZ, zlib, bit shuffle).

use std::ops::Range;

use nthdim_core::Result;
use nthdim_kernels::lz4::compress_repetitive;
use nthdim_kernels::shuffle;
use smallvec::SmallVec;

use super::compress::{Compressor, zstd_decode};
use super::{damaged, integer_setting, lenient_integer};
use crate::ffi;
use crate::json::{self, Object};
use crate::scratch::Scratch;

const HEADER: usize = 16;
const VERSION: u8 = 2;
// The flags in the third byte of the header.
const SHUFFLED: u8 = 1;
const VERBATIM: u8 = 1 << 1;
const BIT_SHUFFLED: u8 = 1 << 2;
const UNSPLIT: u8 = 1 << 4;
// The compressors, whose number is in the top three bits of the flags.
const LZ4: u8 = 1;
const ZLIB: u8 = 3;
const ZSTD: u8 = 4;
/// The decoded size of the pieces that we write. A plane of float32 is then 64 KiB, the reach of LZ4.
const PIECE: usize = 256 << 10;
/// Spare bytes after a stream, because decoders take a slow path near the end of their buffer.
const SLACK: usize = 128;
/// The longest input that LZ4 accepts.
const LZ4_LONGEST: usize = 0x7e00_0000;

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
        let level = integer_setting::<i32>(settings, "clevel")?.unwrap_or(5).clamp(1, 9);
        let compressor = match json::optional(settings, "cname", |name| name.as_str())? {
            Some("zstd") => Compressor::Zstd { level: 2 * level - 1, has_checksum: false },
            Some("zlib") => Compressor::Zlib(level as u32),
            _ => Compressor::Lz4(10 - level),
        };
        let is_plain = settings
            .get("shuffle")
            .is_some_and(|kind| kind == "noshuffle" || lenient_integer(kind) == Some(0));
        Ok(Self { compressor, size: if is_plain { 1 } else { element } })
    }

    pub fn is_lz4(&self) -> bool {
        matches!(self.compressor, Compressor::Lz4(_))
    }

    pub fn encode(&self, bytes: &[u8], target: &mut Scratch) -> Result<()> {
        let (start, size, piece) = (target.len(), self.size, bytes.len().clamp(1, PIECE));
        let is_split = splits(size, piece) && piece.is_multiple_of(size);
        let format = match self.compressor {
            Compressor::Zstd { .. } => ZSTD,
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
        let len =
            (self.is_lz4().then(|| compress_repetitive(stream, &mut room[..stream.len() / 4 * 3])))
                .flatten()
                .or_else(|| self.compressor.encode_within(stream, &mut room[..worthwhile], false));
        if len.is_none() {
            room.copy_from_slice(stream);
        }
        let len = len.unwrap_or(stream.len());
        prefix.copy_from_slice(&(len as u32).to_le_bytes());
        target.truncate(start + 4 + len);
        Ok(())
    }
}

/// Appends a frame of `bytes`, whose elements have this size, for a file that is soon read back.
pub fn compress_frame(bytes: &[u8], size: usize, target: &mut Vec<u8>) -> Result<()> {
    let mut frame = Scratch::with_capacity(bytes.len() + SLACK)?;
    Blosc::parse(&Object::new(), size)?.encode(bytes, &mut frame)?;
    target.extend_from_slice(&frame);
    Ok(())
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

type Streams<'a> = SmallVec<[&'a [u8]; 16]>;

/// A frame whose header has been checked.
struct Frame<'a> {
    bytes: &'a [u8],
    flags: u8,
    /// The bytes in an element.
    size: usize,
    /// The decoded bytes in every piece but the last.
    piece: usize,
    /// The decoded bytes in all the pieces.
    len: usize,
}

impl<'a> Frame<'a> {
    fn new(bytes: &'a [u8], limit: usize) -> Result<Self> {
        let frame = || {
            let (len, piece, stored) = (word(bytes, 4)?, word(bytes, 8)?, word(bytes, 12)?);
            let (flags, size) = (bytes[2], bytes[3].into());
            let is_sound = len <= limit && piece > 0 && size > 0 && stored == bytes.len();
            is_sound.then_some(Self { bytes, flags, size, piece, len })
        };
        frame().ok_or_else(|| damaged("its Blosc header does not fit its length"))
    }

    /// Whether [`Frame::streams`] can decode it.
    fn is_common(&self) -> bool {
        self.bytes[0] == VERSION
            && self.flags & (VERBATIM | BIT_SHUFFLED) == 0
            && matches!(self.flags >> 5, LZ4 | ZSTD)
    }

    fn is_shuffled(&self) -> bool {
        self.flags & SHUFFLED != 0 && self.size > 1
    }

    /// The streams of a piece of `len` bytes. Those that have to be decompressed go into `room`.
    fn streams(&self, index: usize, len: usize, mut room: &'a mut [u8]) -> Option<Streams<'a>> {
        let is_split = self.flags & UNSPLIT == 0 && len == self.piece && splits(self.size, len);
        let count =
            Some(if is_split { self.size } else { 1 }).filter(|&n| len.is_multiple_of(n))?;
        let (mut rest, len) =
            (self.bytes.get(word(self.bytes, HEADER + 4 * index)?..)?, len / count);
        let stream = |_| {
            let stored_len = word(rest.split_off(..4)?, 0)?;
            let stored = rest.split_off(..stored_len)?;
            let most = (len + SLACK).min(LZ4_LONGEST) as i32;
            let decoded = match self.flags >> 5 {
                _ if stored.len() == len => return Some(stored),
                LZ4 => lz4::block::decompress_to_buffer(stored, Some(most), room).ok()?,
                _ => zstd_decode(stored, room)?,
            };
            room.split_off_mut(..len).filter(|_| decoded == len).map(|stream| &*stream)
        };
        (0..count).map(stream).collect()
    }
}

fn undecodable() -> nthdim_core::Error {
    damaged("its Blosc frame does not decompress")
}

/// Lends `consume` the planes of a frame, if it is one shuffled piece of `len` bytes in elements of
/// `size`, and says whether it is.
pub fn planes(
    frame: &[u8],
    size: usize,
    len: usize,
    consume: impl FnOnce(&[&[u8]]) -> Result<()>,
) -> Result<bool> {
    let frame = Frame::new(frame, len)?;
    let is_one_piece = [frame.size, frame.len] == [size, len] && frame.piece >= len;
    if !is_one_piece || !frame.is_common() || !frame.is_shuffled() {
        return Ok(false);
    }
    let mut room = Scratch::new(len + SLACK)?;
    let streams = frame.streams(0, len, &mut room).ok_or_else(undecodable)?;
    let planes: Streams<'_> = streams.iter().flat_map(|stream| stream.chunks(len / size)).collect();
    consume(&planes).map(|()| true)
}

/// Decodes a frame of at most `limit` bytes, and may leave those outside `wanted` undecoded.
pub fn decode(bytes: &[u8], limit: usize, wanted: Range<usize>) -> Result<Scratch> {
    let frame = Frame::new(bytes, limit)?;
    let mut target = Scratch::new(frame.len)?;
    fill(&frame, wanted, &mut target).map(|()| target)
}

/// Decodes all of a frame that should be as long as `target`.
pub fn decode_into(bytes: &[u8], target: &mut [u8]) -> Result<()> {
    match Frame::new(bytes, target.len())? {
        frame if frame.len == target.len() => fill(&frame, 0..frame.len, target),
        frame => {
            Err(damaged(format_args!("it decodes to {} bytes, not {}", frame.len, target.len())))
        }
    }
}

fn fill(frame: &Frame<'_>, wanted: Range<usize>, target: &mut [u8]) -> Result<()> {
    let Frame { bytes, size, piece, len, .. } = *frame;
    let wanted = wanted.start.min(len)..wanted.end.min(len);
    if frame.flags & VERBATIM != 0 && bytes.len() == HEADER + len {
        target[wanted.clone()].copy_from_slice(&bytes[HEADER..][wanted]);
        return Ok(());
    }
    if !frame.is_common() {
        return ffi::blosc_decompress(bytes, target).then_some(()).ok_or_else(undecodable);
    }
    let mut room = Scratch::new(piece.min(len) + SLACK)?;
    for index in wanted.start / piece..wanted.end.div_ceil(piece) {
        let (start, end) = (index * piece, len.min((index + 1) * piece));
        let wanted = wanted.start.saturating_sub(start)..wanted.end.min(end) - start;
        let streams = frame.streams(index, end - start, &mut room).ok_or_else(undecodable)?;
        let target = &mut target[start..end];
        match streams[..] {
            [stream] if frame.is_shuffled() => unshuffle(size, stream, wanted, target),
            _ if frame.is_shuffled() => join(&streams, wanted, target),
            _ => (target.chunks_mut(streams[0].len()).zip(streams))
                .for_each(|(to, from)| to.copy_from_slice(from)),
        }
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs of a few values with stretches of noise, which is what takes each path of the encoder.
    fn bytes(rng: &mut fastrand::Rng, len: usize) -> Vec<u8> {
        let (values, longest) = (rng.u8(1..6), 1 << rng.usize(..11));
        let mut bytes = Vec::new();
        while bytes.len() < len {
            let noise = if rng.u8(..100) == 0 { rng.usize(..600) } else { 0 };
            bytes.extend((0..noise).map(|_| rng.u8(..)));
            bytes.extend(std::iter::repeat_n(rng.u8(..values), rng.usize(1..=longest)));
        }
        bytes.truncate(len);
        bytes
    }

    #[test]
    fn the_c_library_reads_our_frames_and_we_read_any_part_of_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let size = 1 << rng.usize(..5);
            let count = if round < 10 { [1 << 16, 70_001][round % 2] } else { rng.usize(1..3000) };
            let plain = bytes(&mut rng, count * size);
            let compressor = [
                Compressor::Lz4(5),
                Compressor::Lz4(5),
                Compressor::Zstd { level: 1, has_checksum: false },
            ][round % 3];
            let mut frame = Scratch::new(0).unwrap();
            Blosc { compressor, size }.encode(&plain, &mut frame).unwrap();

            let mut theirs = vec![0; plain.len()];
            assert!(ffi::blosc_decompress(&frame, &mut theirs) && theirs == plain, "round {round}");
            let start = rng.usize(..plain.len());
            let part = start..rng.usize(start..=plain.len());
            assert!(
                decode(&frame, plain.len(), part.clone()).unwrap()[part.clone()] == plain[part]
            );

            // Without a checksum damage may go unnoticed, but it must never panic.
            for _ in 0..8 {
                let at = rng.usize(..frame.len().min(40));
                frame[at] = rng.u8(..);
                let _ = decode(&frame, plain.len(), 0..plain.len());
            }
        }
    }
}
