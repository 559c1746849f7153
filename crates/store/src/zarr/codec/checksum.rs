//! The codecs that add a checksum.

use nthdim_core::{Result, bail};

use super::damaged;
use crate::json::Object;

pub const LEN: usize = 4;

#[derive(Clone, Copy)]
pub struct Checksum {
    sum: fn(&[u8]) -> u32,
    /// Whether it goes before the bytes that it checks, as some of numcodecs do.
    pub is_at_start: bool,
}

impl Checksum {
    pub const FLETCHER32: Self = Self { sum: fletcher32, is_at_start: false };

    pub fn parse(name: &str, settings: &Object) -> Result<Option<Self>> {
        let (sum, is_at_start): (fn(&[u8]) -> u32, _) = match name {
            "crc32c" => (crc_fast::crc32_iscsi, false),
            "crc32" => (crc_fast::crc32_iso_hdlc, true),
            "adler32" => (|bytes| simd_adler32::adler32(&bytes), true),
            "fletcher32" => (fletcher32, false),
            _ => return Ok(None),
        };
        let is_at_start = match settings.get("location").and_then(|location| location.as_str()) {
            None => is_at_start,
            Some("start") => true,
            Some("end") => false,
            Some(location) => bail!(Value, "location cannot be {location:?}"),
        };
        Ok(Some(Self { sum, is_at_start }))
    }

    pub fn of(&self, bytes: &[u8]) -> [u8; LEN] {
        (self.sum)(bytes).to_le_bytes()
    }

    /// The bytes without their checksum, if that is right.
    pub fn verify<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let parts = match self.is_at_start {
            true => bytes.split_first_chunk().map(|(sum, data)| (data, sum)),
            false => bytes.split_last_chunk(),
        };
        let verified = parts.filter(|(data, sum)| self.of(data) == **sum);
        verified.map(|(data, _)| data).ok_or_else(|| damaged("its checksum does not match"))
    }
}

/// HDF5's form: big-endian words, and sums in ones' complement.
fn fletcher32(bytes: &[u8]) -> u32 {
    let fold = |sum: u32| (sum & 0xffff) + (sum >> 16);
    let (low, high) = bytes.chunks(2).fold((0, 0), |(low, high), word| {
        let low = fold(low + u32::from(u16::from_be_bytes([word[0], *word.get(1).unwrap_or(&0)])));
        (low, fold(high + low))
    });
    high << 16 | low
}
