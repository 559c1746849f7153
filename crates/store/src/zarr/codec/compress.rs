//! The general-purpose compressors.

use std::cell::RefCell;
use std::io::Read;

use flate2::bufread::{GzEncoder, MultiGzDecoder, ZlibDecoder, ZlibEncoder};
use lz4::block::CompressionMode;
use nthdim_core::{Result, error, parallel};
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, InBuffer, OutBuffer, ResetDirective};

use super::{MAX_ENCODED, compressed_bound, damaged, integer_setting};
use crate::json::Object;
use crate::scratch::Scratch;

/// The widest window that zstd decodes piece by piece.
const ZSTD_WINDOW: usize = 1 << 27;
const ZSTD_HAS_CHECKSUM: u8 = 1 << 2;
/// libdeflate is the quicker, but cannot be interrupted, so it gets only blocks up to this length.
const INFLATED_AT_ONCE: usize = 64 << 20;

thread_local! {
    static INFLATER: RefCell<libdeflater::Decompressor> = RefCell::default();
    static ZSTD_DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static ZSTD_ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

/// A compressor and its level.
#[derive(Clone, Copy, PartialEq)]
pub enum Compressor {
    Zstd {
        level: i32,
        has_checksum: bool,
    },
    /// The decoded length in four bytes, and then an LZ4 block.
    Lz4(i32),
    Gzip(u32),
    Zlib(u32),
    Bzip2(u32),
}

impl Compressor {
    pub fn parse(name: &str, settings: &Object) -> Result<Option<Self>> {
        let number =
            |name| integer_setting::<i32>(settings, name).map(|number| number.unwrap_or(1));
        let has_checksum = settings.get("checksum").is_some_and(|checksum| checksum == true);
        Ok(Some(match name {
            "zstd" => Self::Zstd { level: number("level")?, has_checksum },
            "lz4" => Self::Lz4(number("acceleration")?),
            "gzip" => Self::Gzip(number("level")?.clamp(0, 9) as u32),
            "zlib" => Self::Zlib(number("level")?.clamp(0, 9) as u32),
            "bz2" => Self::Bzip2(number("level")?.clamp(1, 9) as u32),
            _ => return Ok(None),
        }))
    }

    /// Decodes at most `limit` bytes, and may leave those after the first `needed` undecoded.
    pub fn decode(self, bytes: &[u8], limit: usize, needed: usize) -> Result<Scratch> {
        let mut target;
        let len = match self {
            Self::Gzip(_) => return drain(MultiGzDecoder::new(bytes), limit),
            Self::Zlib(_) if limit > INFLATED_AT_ONCE => {
                return drain(ZlibDecoder::new(bytes), limit);
            }
            Self::Zlib(_) => {
                target = Scratch::new(limit)?;
                INFLATER
                    .with_borrow_mut(|inflater| inflater.zlib_decompress(bytes, &mut target).ok())
            }
            Self::Bzip2(_) => return drain(bzip2::bufread::MultiBzDecoder::new(bytes), limit),
            Self::Lz4(_) => {
                target = Scratch::new(limit)?;
                lz4::block::decompress_to_buffer(bytes, None, &mut target).ok()
            }
            Self::Zstd { .. } => {
                target = Scratch::new(limit)?;
                if needed < limit - limit / 8 && can_stop_early(bytes, limit) {
                    zstd_decode_start(bytes, &mut target[..needed]).map(|()| limit)
                } else {
                    zstd_decode(bytes, &mut target)
                }
            }
        };
        target.truncate(len.ok_or_else(|| damaged("it does not decompress"))?);
        Ok(target)
    }

    pub fn encode(self, bytes: &[u8], target: &mut Scratch) -> Result<()> {
        let mut append = |encoder: &mut dyn Read| target.push(&drain(encoder, MAX_ENCODED)?);
        match self {
            Self::Gzip(level) => {
                append(&mut GzEncoder::new(bytes, flate2::Compression::new(level)))
            }
            Self::Zlib(level) => {
                append(&mut ZlibEncoder::new(bytes, flate2::Compression::new(level)))
            }
            Self::Bzip2(level) => {
                append(&mut bzip2::bufread::BzEncoder::new(bytes, bzip2::Compression::new(level)))
            }
            Self::Zstd { .. } | Self::Lz4(_) => {
                let start = target.len();
                let room = target.grow(compressed_bound(bytes.len()))?;
                let len = self.encode_within(bytes, room, true);
                target.truncate(start + len.ok_or_else(|| error!(Io, "compression failed"))?);
                Ok(())
            }
        }
    }

    /// Compresses into `target` if that is long enough, and returns the length. LZ4 leaves out its
    /// four bytes of length unless `framed`.
    pub fn encode_within(self, bytes: &[u8], target: &mut [u8], framed: bool) -> Option<usize> {
        match self {
            Self::Lz4(acceleration) => {
                let mode = Some(CompressionMode::FAST(acceleration));
                lz4::block::compress_to_buffer(bytes, mode, framed, target).ok()
            }
            Self::Zstd { level, has_checksum } => ZSTD_ENCODER.with_borrow_mut(|encoder| {
                encoder.reset(ResetDirective::SessionOnly).ok()?;
                encoder.set_parameter(CParameter::CompressionLevel(level)).ok()?;
                encoder.set_parameter(CParameter::ChecksumFlag(has_checksum)).ok()?;
                encoder.compress2(target, bytes).ok()
            }),
            _ => {
                let mut encoded = Scratch::with_capacity(target.len()).ok()?;
                self.encode(bytes, &mut encoded).ok()?;
                target.get_mut(..encoded.len())?.copy_from_slice(&encoded);
                Some(encoded.len())
            }
        }
    }
}

pub fn zstd_decode(bytes: &[u8], target: &mut [u8]) -> Option<usize> {
    ZSTD_DECODER.with_borrow_mut(|decoder| decoder.decompress(target, bytes).ok())
}

/// Whether `bytes` are one complete frame of `len` bytes, with no checksum that stopping would skip.
fn can_stop_early(bytes: &[u8], len: usize) -> bool {
    len <= ZSTD_WINDOW
        && zstd_safe::find_frame_compressed_size(bytes) == Ok(bytes.len())
        && zstd_safe::get_frame_content_size(bytes).is_ok_and(|size| size == Some(len as u64))
        && bytes[4] & ZSTD_HAS_CHECKSUM == 0
}

fn zstd_decode_start(bytes: &[u8], target: &mut [u8]) -> Option<()> {
    ZSTD_DECODER.with_borrow_mut(|decoder| {
        decoder.reset(ResetDirective::SessionOnly).ok()?;
        let (len, mut output) = (target.len(), OutBuffer::around(target));
        decoder.decompress_stream(&mut output, &mut InBuffer::around(bytes)).ok()?;
        (output.pos() == len).then_some(())
    })
}

/// All that `reader` gives, which must be at most `limit` bytes. Memory grows as they come.
pub fn drain(mut reader: impl Read, limit: usize) -> Result<Scratch> {
    const PIECE: usize = 4 << 20;
    let mut bytes = Scratch::with_capacity(PIECE.min(limit + 1))?;
    loop {
        parallel::check_interrupt()?;
        let len = bytes.len();
        let room = (bytes.capacity() - len).clamp(1, PIECE).min(limit + 1 - len);
        let count = reader.read(bytes.grow(room)?).map_err(damaged)?;
        bytes.truncate(len + count);
        if count == 0 {
            return Ok(bytes);
        }
        if bytes.len() > limit {
            return Err(damaged(format_args!("it decodes to more than {limit} bytes")));
        }
    }
}
