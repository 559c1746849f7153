//! From the bytes of a block in a store to its elements, and back.

mod blosc;
mod cache;
mod checksum;
mod compress;
mod filter;
mod shard;

use std::ops::{Deref, Range};

use nthdim_core::{ByteOrder, DType, Error, Kind, Layout, Result, Shape, bail, error, shape};
use nthdim_kernels::shuffle;
use serde_json::Value;
use twox_hash::XxHash3_128;

use self::blosc::Blosc;
use self::cache::Entry;
use self::checksum::Checksum;
use self::compress::Compressor;
pub use self::compress::drain;
use self::filter::Filter;
pub use self::shard::{Index, Sharding};
use crate::json::{self, Object};
use crate::meta::Cell;
use crate::scratch::Scratch;

/// The most bytes in a block, which is what Blosc can hold.
pub const MAX_BLOCK: usize = i32::MAX as usize - 16;
/// The most bytes that a block or a chunk may take up at any stage of its decoding.
pub const MAX_ENCODED: usize = 2 * MAX_BLOCK + (1 << 20);
const MAX_CODECS: usize = 16;
/// Smaller blocks of LZ4 decode about as fast as they come out of a cache.
const CACHED_FROM: usize = 256 << 10;
/// How many times as long as a copy other codecs than LZ4 take.
const SLOW: f64 = 6.0;

fn damaged(what: impl std::fmt::Display) -> Error {
    error!(Io, "it is damaged: {what}")
}

/// Bytes that a step passed on or made.
enum Bytes<'a> {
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

enum Step {
    /// Reverses each run of this many bytes.
    Swap(usize),
    Shuffle(usize),
    Filter(Filter),
    /// Shards that are wrapped in other codecs, and so are decoded whole.
    Shards(Box<(Sharding, Chain)>),
    Blosc(Blosc),
    Compress(Compressor),
    Check(Checksum),
}

/// The codecs of a block.
pub struct Chain {
    /// In the order of encoding, each with the most bytes that it takes in.
    steps: Vec<(Step, usize)>,
    /// Where the elements lie in a decoded block.
    pub layout: Layout,
    /// The length of a decoded block.
    pub len: usize,
    /// The first codec that we cannot encode with.
    pub read_only: Option<String>,
    /// Equal for chains that decode alike.
    identity: u128,
}

impl Chain {
    /// The chain for blocks of `shape` whose elements are like `fill`.
    pub fn parse(codecs: &[Value], shape: &[usize], fill: Cell) -> Result<Self> {
        let len = shape.iter().try_fold(fill.dtype.size(), |len, &side| len.checked_mul(side));
        let Some(len) = len.filter(|&len| len <= MAX_BLOCK) else {
            let shape = shape::Tuple(shape);
            bail!(
                Value,
                "a chunk of shape {shape} is past the limit of 2 GiB for one that is decoded whole"
            );
        };
        if codecs.len() > MAX_CODECS {
            bail!(Value, "{} codecs are more than the limit of {MAX_CODECS}", codecs.len());
        }
        let description = format!("{codecs:?} {shape:?} {fill:?}");
        let identity = XxHash3_128::oneshot(description.as_bytes());
        let layout = Layout::contiguous(shape)?;
        let chain = Self { steps: Vec::new(), layout, len, read_only: None, identity };
        let order = (0..shape.len()).collect();
        let mut parser = Parser { chain, order, fill, dtype: fill.dtype, len, is_bytes: false };
        for codec in codecs {
            let Some((name, settings)) = json::named(codec) else {
                bail!(Value, "a codec has no name: {:.100}", json::text(codec));
            };
            let name = name.strip_prefix("numcodecs.").unwrap_or(name);
            parser.add(name, &settings).map_err(|error| error.within(format!("codec {name:?}")))?;
        }
        if !parser.is_bytes {
            bail!(Value, "the codecs never turn elements into bytes");
        }
        Ok(parser.chain)
    }

    /// Whether blocks are stored as they are, so that any part of one can be read alone.
    pub fn is_plain(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn has_checksum(&self) -> bool {
        self.steps.iter().any(|(step, _)| matches!(step, Step::Check(_)))
    }

    /// Fails unless a block could be `len` bytes long in the store.
    pub fn check_encoded_len(&self, len: usize) -> Result<()> {
        let most = self.steps.last().map_or(self.len, |(_, len)| roomy(*len).max(8 * len));
        if len > most || (self.is_plain() && len != self.len) {
            return Err(damaged(format_args!("{len} bytes cannot decode to {}", self.len)));
        }
        Ok(())
    }

    /// Decodes a block, and lends `consume` all of its bytes, of which the `wanted` ones are right.
    pub fn decode<R>(
        &self,
        encoded: &[u8],
        wanted: Range<usize>,
        consume: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        consume(&self.decoded(encoded, &wanted)?)
    }

    /// Lends `consume` a block as a plane for each byte of its elements, if it is stored that way, and
    /// says whether it is.
    pub fn decode_planes(
        &self,
        encoded: &[u8],
        consume: impl FnOnce(&[&[u8]]) -> Result<()>,
    ) -> Result<bool> {
        let Some(frame) = self.blosc_frame(encoded)? else { return Ok(false) };
        blosc::planes(frame, (self.len / self.layout.size(), self.len), consume)
    }

    /// Decodes a whole block straight into `target` if it is a Blosc frame, and says whether it is.
    pub fn decode_into(&self, encoded: &[u8], target: &mut [u8]) -> Result<bool> {
        self.blosc_frame(encoded)?
            .map_or(Ok(false), |frame| blosc::decode_into(frame, target).map(|()| true))
    }

    /// The frame, if Blosc is all that there is to undo.
    fn blosc_frame<'a>(&self, encoded: &'a [u8]) -> Result<Option<&'a [u8]>> {
        match &self.steps[..] {
            [(Step::Blosc(_), _)] => Ok(Some(encoded)),
            [(Step::Blosc(_), _), (Step::Check(checksum), _)] => checksum.verify(encoded).map(Some),
            _ => Ok(None),
        }
    }

    /// About how many times as long as copying a block it takes to decode one.
    pub fn slowness(&self) -> f64 {
        let of = |(step, _): &(Step, usize)| match step {
            Step::Blosc(blosc) if blosc.is_lz4() => 1.0,
            Step::Blosc(_) | Step::Compress(_) | Step::Filter(_) | Step::Shards(_) => SLOW,
            _ => 0.0,
        };
        1.0 + self.steps.iter().map(of).sum::<f64>()
    }

    /// The bytes that decoding a block takes: those that are read, and what each step makes of them.
    pub fn scratch(&self) -> usize {
        let made = self.steps.iter().filter(|(step, _)| !matches!(step, Step::Check(_)));
        self.len + made.map(|step| step.1).sum::<usize>()
    }

    /// Whether a block fits in a cache of this size, and takes longer to decode than to find there.
    pub fn is_worth_caching(&self, room: usize) -> bool {
        let slowness = self.slowness();
        cache::can_hold(self.len, room)
            && (slowness > SLOW || (slowness > 1.0 && self.len >= CACHED_FROM))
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
        Scratch::copy_of(&self.undo_steps(encoded, &(0..self.len))?)
    }

    fn undo_steps<'a>(&self, encoded: &'a [u8], wanted: &Range<usize>) -> Result<Bytes<'a>> {
        let mut bytes = Bytes::Lent(encoded);
        for (index, (step, limit)) in self.steps.iter().enumerate().rev() {
            let part = if index == 0 { wanted.clone() } else { 0..*limit };
            bytes = step.decode(bytes, *limit, part)?;
        }
        Ok(bytes)
    }

    fn decoded<'a>(&self, encoded: &'a [u8], wanted: &Range<usize>) -> Result<Bytes<'a>> {
        let bytes = self.undo_steps(encoded, wanted)?;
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
        let (steps, checksum) = match self.steps.split_last() {
            Some(((Step::Check(checksum), _), steps)) if !checksum.leads => (steps, Some(checksum)),
            _ => (&self.steps[..], None),
        };
        let start = target.len();
        match steps.split_last() {
            None => target.push(block)?,
            Some(((last, _), earlier)) => {
                let mut bytes = Bytes::Lent(block);
                for (step, _) in earlier {
                    let mut next = Scratch::with_capacity(bytes.len())?;
                    step.encode(&bytes, &mut next)?;
                    bytes = Bytes::Made(next);
                }
                last.encode(&bytes, target)?;
            }
        }
        checksum.map_or(Ok(()), |checksum| target.push(&checksum.of(&target[start..])))
    }
}

/// More than any compressor makes of `len` bytes.
fn roomy(len: usize) -> usize {
    (len + len / 8 + 4096).min(MAX_ENCODED)
}

impl Step {
    fn decode<'a>(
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
            Self::Filter(filter) => filter.decode(&bytes)?,
            Self::Shards(shards) => shards.0.decode_whole(&shards.1, &bytes)?,
            Self::Blosc(_) => blosc::decode(&bytes, limit, wanted)?,
            Self::Compress(compressor) => compressor.decode(&bytes, limit, wanted.end)?,
        }))
    }

    fn encode(&self, bytes: &[u8], target: &mut Scratch) -> Result<()> {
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
                let parts = if checksum.leads { [&sum, bytes] } else { [bytes, &sum] };
                parts.into_iter().try_for_each(|part| target.push(part))
            }
            Self::Filter(_) | Self::Shards(_) => bail!(Value, "this codec is only read"),
        }
    }
}

/// A chain so far, and what comes out of it.
struct Parser {
    chain: Chain,
    /// The axes, from the slowest to the fastest.
    order: Shape,
    fill: Cell,
    dtype: DType,
    len: usize,
    is_bytes: bool,
}

impl Parser {
    fn push(&mut self, step: Step, len: usize) {
        self.chain.steps.push((step, std::mem::replace(&mut self.len, len)));
    }

    fn stored_shape(&self) -> Shape {
        self.order.iter().map(|&axis| self.chain.layout.shape()[axis]).collect()
    }

    fn transpose(&mut self, settings: &Object) -> Result<()> {
        let rank = self.order.len();
        let order = json::field(settings, "order", |order| {
            let order = match order.as_str() {
                Some("C") => (0..rank).collect(),
                Some("F") => (0..rank).rev().collect(),
                _ => json::sizes(order)?,
            };
            (order.len() == rank && (0..rank).all(|axis| order.contains(&axis))).then_some(order)
        })?;
        self.order = order.iter().map(|&axis| self.order[axis]).collect();
        let place_of = |axis| self.order.iter().position(|&stored| stored == axis);
        let stored = Layout::contiguous(&self.stored_shape())?;
        self.chain.layout = stored.select_axes((0..rank).filter_map(place_of))?;
        Ok(())
    }

    fn add(&mut self, name: &str, settings: &Object) -> Result<()> {
        let is_first = self.chain.steps.is_empty() && !self.is_bytes;
        let mut is_read_only = true;
        match name {
            "transpose" if is_first => return self.transpose(settings),
            "bytes" | "endian" if !self.is_bytes => {
                let order =
                    json::optional(settings, "endian", |endian| match endian.as_str()? {
                        "little" => Some(ByteOrder::Little),
                        "big" => Some(ByteOrder::Big),
                        _ => None,
                    })?;
                let word =
                    self.dtype.size() / if self.dtype.kind() == Kind::Complex { 2 } else { 1 };
                if word > 1 && order.unwrap_or(ByteOrder::Little) != ByteOrder::NATIVE {
                    self.push(Step::Swap(word), self.len);
                }
                (self.is_bytes, is_read_only) = (true, false);
            }
            "sharding_indexed" if is_first => {
                let shards = Sharding::parse(settings, &self.stored_shape(), self.fill)?;
                let len = roomy(self.len + shards.0.count * 64);
                self.push(Step::Shards(Box::new(shards)), len);
                self.is_bytes = true;
            }
            "transpose" | "bytes" | "endian" | "sharding_indexed" => {
                bail!(Value, "it is not supported at this place among the codecs");
            }
            // It only clears bits, so there is nothing to undo.
            "bitround" => {}
            "delta" | "fixedscaleoffset" | "quantize" | "astype" => {
                let filter = Filter::parse(name, settings, self.dtype)?;
                let len = filter.encoded_len(self.len)?;
                self.dtype = filter.encoded_dtype();
                self.push(Step::Filter(filter), len);
            }
            _ => return self.add_byte_codec(name, settings),
        }
        if is_read_only {
            self.chain.read_only.get_or_insert_with(|| name.into());
        }
        Ok(())
    }

    fn add_byte_codec(&mut self, name: &str, settings: &Object) -> Result<()> {
        let (step, len) = if name == "blosc" {
            (Step::Blosc(Blosc::parse(settings, self.dtype.size())?), roomy(self.len))
        } else if name == "shuffle" {
            let size = |size: &Value| json::integer(size).filter(|size| (0..256).contains(size));
            let size = json::optional(settings, "elementsize", size)?.unwrap_or(4);
            (Step::Shuffle(size.max(1) as usize), self.len)
        } else if let Some(compressor) = Compressor::parse(name, settings)? {
            (Step::Compress(compressor), roomy(self.len))
        } else if let Some(checksum) = Checksum::parse(name, settings)? {
            (Step::Check(checksum), self.len + checksum::LEN)
        } else {
            bail!(Value, "it is not supported");
        };
        if !self.is_bytes {
            bail!(Value, "it needs the codec \"bytes\" before it");
        }
        self.push(step, len);
        Ok(())
    }
}
