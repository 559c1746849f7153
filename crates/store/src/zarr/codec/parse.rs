//! Builds a [`Chain`] from a list of codecs in the notation of Zarr v3.
//!
//! Such a list has three parts: codecs from elements to other elements, one that turns elements into
//! bytes, and codecs from bytes to bytes. Zarr v2 has no such order, so its filters, which all come
//! after `bytes` once it is translated, are accepted there too.

use nthdim_core::{ByteOrder, DType, Kind, Layout, Result, Shape, bail, shape};
use serde_json::Value;
use twox_hash::XxHash3_128;

use super::blosc::Blosc;
use super::cast_value::CastValue;
use super::chain::{Chain, Stage};
use super::checksum::{self, Checksum};
use super::compress::Compressor;
use super::filter::Filter;
use super::lzma::Lzma;
use super::packbits::{PackedBits, PackedBools};
use super::pcodec::Pcodec;
use super::scale_offset::ScaleOffset;
use super::shard::WholeShards;
use super::step::{Decoder, Step};
use super::{MAX_BLOCK, MAX_ENCODED, compressed_bound, integer_setting};
use crate::json::{self, Object};
use crate::zarr::meta::Cell;

const MAX_CODECS: usize = 16;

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
        let chain = Self { stages: Vec::new(), layout, len, read_only: None, identity };
        let order = (0..shape.len()).collect();
        let mut parser = Parser {
            chain,
            order,
            fill,
            dtype: fill.dtype,
            len,
            is_bytes: false,
            keeps_positions: true,
        };
        for codec in codecs {
            let Some((name, settings)) = json::named(codec) else {
                bail!(Value, "a codec has no name: {:.100}", json::text(codec));
            };
            parser.add(name, &settings).map_err(|error| error.within(format!("codec {name:?}")))?;
        }
        if !parser.is_bytes {
            bail!(Value, "the codecs never turn elements into bytes");
        }
        Ok(parser.chain)
    }
}

/// A chain so far, and what comes out of it.
struct Parser {
    chain: Chain,
    /// The axes, from the slowest to the fastest.
    order: Shape,
    fill: Cell,
    dtype: DType,
    /// The most bytes.
    len: usize,
    is_bytes: bool,
    /// Whether each element still depends only on the element at its position, so that a
    /// transposition here has the same effect as one at the start.
    keeps_positions: bool,
}

impl Parser {
    fn add(&mut self, name: &str, settings: &Object) -> Result<()> {
        let is_numcodecs = name.starts_with("numcodecs.");
        let name = name.strip_prefix("numcodecs.").unwrap_or(name);
        let stages = self.chain.stages.len();
        match name {
            "transpose" if self.keeps_positions => self.transpose(settings)?,
            "scale_offset" if !self.is_bytes => {
                self.push_decoder(ScaleOffset::parse(settings, self.dtype)?, self.len);
            }
            "cast_value" if !self.is_bytes => {
                let cast = CastValue::parse(settings, self.dtype)?;
                let (from, to) = (self.dtype, cast.encoded_dtype());
                self.push_conversion(cast, from, to)?;
            }
            // It only clears bits, so there is nothing to undo.
            "bitround" => {}
            "delta" | "fixedscaleoffset" | "quantize" | "astype" => {
                let filter = Filter::parse(name, settings, self.dtype)?;
                let (from, to) = (filter.decoded_dtype(), filter.encoded_dtype());
                self.push_conversion(filter, from, to)?;
                self.keeps_positions &= name != "delta";
            }
            // Zarr v3 and numcodecs each have a codec of this name, with different orders of bits.
            "packbits" if is_numcodecs || self.is_bytes => {
                self.push_decoder(PackedBools, 1 + self.len.div_ceil(8));
                self.dtype = DType::U8;
                self.keeps_positions = false;
            }
            "packbits" => {
                let bits = PackedBits::parse(settings, self.dtype, self.len)?;
                let len = bits.encoded_len();
                self.push_decoder(bits, len);
                self.is_bytes = true;
            }
            "pcodec" => {
                self.push_decoder(Pcodec, 2 * compressed_bound(self.len));
                self.is_bytes = true;
            }
            "bytes" | "endian" if !self.is_bytes => self.bytes(settings)?,
            "sharding_indexed" if stages == 0 && !self.is_bytes => {
                let shards = WholeShards::parse(settings, &self.stored_shape(), self.fill)?;
                let len = shards.encoded_bound();
                self.push_decoder(shards, len);
                self.is_bytes = true;
            }
            "transpose" | "scale_offset" | "cast_value" | "bytes" | "endian"
            | "sharding_indexed" => {
                bail!(Value, "it is not supported at this place among the codecs");
            }
            _ => self.add_byte_codec(name, settings)?,
        }
        self.keeps_positions &= !self.is_bytes;
        let mut added = self.chain.stages[stages..].iter();
        if name == "bitround" || added.any(|stage| matches!(stage.step, Step::ReadOnly(_))) {
            self.chain.read_only.get_or_insert_with(|| name.into());
        }
        Ok(())
    }

    fn add_byte_codec(&mut self, name: &str, settings: &Object) -> Result<()> {
        let compressed = compressed_bound(self.len);
        if name == "blosc" {
            self.push(Step::Blosc(Blosc::parse(settings, self.dtype.size())?), compressed);
        } else if name == "lzma" {
            self.push_decoder(Lzma::parse(settings)?, compressed);
        } else if name == "shuffle" {
            let size = integer_setting::<u8>(settings, "elementsize")?.unwrap_or(4);
            self.push(Step::Shuffle(size.max(1).into()), self.len);
        } else if let Some(compressor) = Compressor::parse(name, settings)? {
            self.push(Step::Compress(compressor), compressed);
        } else if let Some(checksum) = Checksum::parse(name, settings)? {
            self.push(Step::Check(checksum), self.len + checksum::LEN);
        } else {
            bail!(Value, "it is not supported");
        }
        if !self.is_bytes {
            bail!(Value, "it needs the codec \"bytes\" before it");
        }
        Ok(())
    }

    /// Adds a step whose encoding takes at most `len` bytes.
    fn push(&mut self, step: Step, len: usize) {
        let limit = std::mem::replace(&mut self.len, len);
        self.chain.stages.push(Stage { step, limit });
    }

    fn push_decoder(&mut self, decoder: impl Decoder + 'static, len: usize) {
        self.push(Step::ReadOnly(Box::new(decoder)), len.min(MAX_ENCODED));
    }

    /// Adds a step that encodes each element of dtype `from` as one of dtype `to`.
    fn push_conversion(
        &mut self,
        decoder: impl Decoder + 'static,
        from: DType,
        to: DType,
    ) -> Result<()> {
        let len = self.len / from.size() * to.size();
        if len > MAX_ENCODED {
            bail!(Value, "it makes a chunk larger than the limit of 4 GiB");
        }
        self.push_decoder(decoder, len);
        self.dtype = to;
        Ok(())
    }

    fn bytes(&mut self, settings: &Object) -> Result<()> {
        let order = json::optional(settings, "endian", |endian| match endian.as_str()? {
            "little" => Some(ByteOrder::Little),
            "big" => Some(ByteOrder::Big),
            _ => None,
        })?;
        let word = self.dtype.size() / if self.dtype.kind() == Kind::Complex { 2 } else { 1 };
        if word > 1 && order.unwrap_or(ByteOrder::Little) != ByteOrder::NATIVE {
            self.push(Step::Swap(word), self.len);
        }
        self.is_bytes = true;
        Ok(())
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
}
