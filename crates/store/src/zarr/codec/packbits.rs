//! The two codecs that are called `packbits`.

use nthdim_core::{DType, Kind, Result, bail};

use super::step::Decoder;
use super::{damaged, integer_setting};
use crate::json::{self, Object};
use crate::scratch::Scratch;
use crate::zarr::meta::Cell;

/// That of numcodecs: a byte with the number of unused bits at the end, and then eight booleans to a
/// byte, the first in the highest bit.
pub struct PackedBools;

impl Decoder for PackedBools {
    fn decode(&self, bytes: &[u8], limit: usize) -> Result<Scratch> {
        let split = || {
            let (&unused, packed) = bytes.split_first().filter(|(unused, _)| **unused < 8)?;
            let len = (8 * packed.len()).checked_sub(unused.into())?;
            (len <= limit).then_some((packed, len))
        };
        let (packed, len) = split().ok_or_else(|| damaged("it has the wrong number of bits"))?;
        let mut bools = Scratch::new(8 * packed.len())?;
        for (bools, byte) in bools.as_chunks_mut::<8>().0.iter_mut().zip(packed) {
            *bools = std::array::from_fn(|index| byte >> (7 - index) & 1);
        }
        bools.truncate(len);
        Ok(bools)
    }
}

/// That of Zarr v3: the same range of bits from each number, end to end, the lowest bit first.
pub struct PackedBits {
    /// The dtype of the numbers, of which a complex element has two.
    dtype: DType,
    count: usize,
    first_bit: u32,
    width: u32,
    padding: Padding,
}

/// Where a byte gives the number of unused bits. The shape of the block tells that too.
#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Nowhere,
    First,
    Last,
}

impl PackedBits {
    /// The codec for blocks of `len` bytes of `dtype`.
    pub fn parse(settings: &Object, dtype: DType, len: usize) -> Result<Self> {
        let dtype = if dtype.kind() == Kind::Complex { dtype.to_real() } else { dtype };
        let bits = if dtype == DType::Bool { 1 } else { 8 * dtype.size() as u32 };
        let first_bit = integer_setting(settings, "first_bit")?.unwrap_or(0);
        let last_bit = integer_setting(settings, "last_bit")?.unwrap_or(bits - 1);
        if first_bit > last_bit || last_bit >= bits {
            bail!(Value, "{dtype} has no bits from {first_bit} to {last_bit}");
        }
        let padding =
            json::optional(settings, "padding_encoding", |name| match name.as_str()? {
                "none" => Some(Padding::Nowhere),
                "first_byte" => Some(Padding::First),
                "last_byte" => Some(Padding::Last),
                _ => None,
            })?;
        Ok(Self {
            dtype,
            count: len / dtype.size(),
            first_bit,
            width: last_bit - first_bit + 1,
            padding: padding.unwrap_or(Padding::Nowhere),
        })
    }

    pub fn encoded_len(&self) -> usize {
        (self.count * self.width as usize).div_ceil(8)
            + usize::from(self.padding != Padding::Nowhere)
    }
}

impl Decoder for PackedBits {
    fn decode(&self, bytes: &[u8], _: usize) -> Result<Scratch> {
        if bytes.len() != self.encoded_len() {
            return Err(damaged("it has the wrong number of bits"));
        }
        let Self { dtype, count, first_bit, width, padding } = *self;
        let mut packed = bytes.iter().skip(usize::from(padding == Padding::First));
        let mut numbers = Scratch::new(count * dtype.size())?;
        // The bits that have been read and not yet used.
        let mut pending = 0u128;
        let mut pending_width = 0;
        for number in numbers.chunks_exact_mut(dtype.size()) {
            while pending_width < width {
                pending |= u128::from(*packed.next().unwrap_or(&0)) << pending_width;
                pending_width += 8;
            }
            let at_top = (pending as u64) << (64 - width);
            let extended = match dtype.kind() {
                Kind::Signed => (at_top as i64 >> (64 - width)) as u64,
                _ => at_top >> (64 - width),
            };
            number.copy_from_slice(Cell::from_bits(dtype, extended << first_bit).bytes());
            pending >>= width;
            pending_width -= width;
        }
        Ok(numbers)
    }
}
