//! From the bytes of a block in a store to its elements, and back.
//!
//! [`parse`] turns the list of codecs in an array's metadata into a [`Chain`] of [`step`]s. The other
//! modules each hold one family of codecs.

mod blosc;
mod cache;
mod cast_value;
mod chain;
mod checksum;
mod compress;
mod filter;
mod lzma;
mod packbits;
mod parse;
mod pcodec;
mod scale_offset;
mod shard;
mod step;

use nthdim_core::{Error, Result, error};
use serde_json::Value;

pub use self::blosc::{Blosc, compress_frame, decode_into as decompress_frame};
pub use self::chain::{Chain, OTHER_CODEC_COST};
pub use self::checksum::Checksum;
pub use self::compress::{Compressor, drain};
pub use self::shard::{Index, Sharding};
pub use self::step::{Decoder, Step};
use crate::json::{self, Object};

/// The most bytes in a block, which is what Blosc can hold.
pub const MAX_BLOCK: usize = i32::MAX as usize - 16;
/// The most bytes that a block or a chunk may take up at any stage of its decoding.
pub const MAX_ENCODED: usize = 2 * MAX_BLOCK + (1 << 20);

pub fn damaged(what: impl std::fmt::Display) -> Error {
    error!(Io, "it is damaged: {what}")
}

/// More bytes than any compressor makes of `len` bytes.
pub fn compressed_bound(len: usize) -> usize {
    (len + len / 8 + 4096).min(MAX_ENCODED)
}

/// A whole number, which may be in quotes: older releases of netCDF-C write every setting as text.
pub fn lenient_integer(value: &Value) -> Option<i128> {
    json::integer(value).or_else(|| value.as_str()?.parse().ok())
}

/// The setting `name` of a codec, if it is given.
fn integer_setting<T: TryFrom<i128>>(settings: &Object, name: &str) -> Result<Option<T>> {
    json::optional(settings, name, |value| lenient_integer(value)?.try_into().ok())
}
