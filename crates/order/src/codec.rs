//! The one order of elements, as a map from their bits to integer keys.
//!
//! The map is one-to-one, so a sort of keys gives back the very bits it was given. A float's
//! magnitude is inverted when it is negative, which leaves NaNs at both ends; a wrapping addition
//! then carries the low ones round to the top. NaT is carried round in the same way. Descending
//! order inverts the bits before that step, so missing values come last in both directions.

use fearless_simd::prelude::*;

use crate::Word;
use crate::vector::{V, count, first_lanes, load_rest, read_ahead, store_first};

/// How the bits of an element are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Two's complement.
    Signed,
    /// Plain binary.
    Unsigned,
    /// IEEE 754 with this many stored bits of mantissa.
    Float(u32),
    /// Signed, except that the lowest value is missing.
    Time,
}

/// Maps the bits of elements to keys that sort in the wanted order, and back.
#[derive(Clone, Copy, Debug)]
pub struct Codec<K> {
    /// The bits to invert in an element whose sign is set.
    negative: K,
    sign_bit: u32,
    invert: K,
    rotate: K,
    last_present: K,
    /// The keys of the two zeros of a float, which tie. Otherwise one key twice.
    zeros: (K, K),
}

impl<K: Word> Codec<K> {
    /// The codec of this encoding and direction.
    #[inline]
    pub fn new(encoding: Encoding, descending: bool) -> Self {
        let (min, max): (i64, i64) = (K::MIN.into(), K::MAX.into());
        let (negative, invert, rotate, missing) = match encoding {
            Encoding::Signed => (0, 0, 0, 0),
            Encoding::Unsigned => (0, min, 0, 0),
            Encoding::Float(mantissa) => (max, 0, 1 - (1 << mantissa), (2 << mantissa) - 2),
            Encoding::Time => (0, 0, -i64::from(!descending), 1),
        };
        Self {
            negative: K::truncate(negative),
            sign_bit: K::BITS as u32 - 1,
            invert: K::truncate(if descending { !invert } else { invert }),
            rotate: K::truncate(rotate),
            last_present: K::truncate(max - missing),
            zeros: (K::truncate(rotate - i64::from(negative != 0)), K::truncate(rotate)),
        }
    }

    /// The codec for what are keys already.
    #[inline]
    pub fn identity() -> Self {
        Self::new(Encoding::Signed, false)
    }

    /// The key of an element.
    #[inline(always)]
    pub fn encode(&self, bits: K) -> K {
        (bits ^ (bits >> (K::BITS - 1) & self.negative) ^ self.invert).plus(self.rotate)
    }

    #[inline(always)]
    pub(crate) fn encode_vector<S: Simd>(&self, bits: V<S, K>) -> V<S, K> {
        // Given a constant shift, the compiler makes this a masked operation, which is slower.
        let shift = if size_of::<V<S, K>>() == 64 { self.sign_bit } else { K::BITS as u32 - 1 };
        (bits ^ (bits >> shift & self.negative) ^ self.invert) + self.rotate
    }

    /// The element that has this key.
    #[inline(always)]
    pub fn decode(&self, key: K) -> K {
        let folded = key.plus((!self.rotate).next()) ^ self.invert;
        folded ^ (folded >> (K::BITS - 1) & self.negative)
    }

    #[inline(always)]
    pub(crate) fn decode_vector<S: Simd>(&self, keys: V<S, K>) -> V<S, K> {
        let folded = (keys - self.rotate) ^ self.invert;
        folded ^ (folded >> self.sign_bit & self.negative)
    }

    /// The highest key that is not NaN or NaT.
    #[inline(always)]
    pub fn last_present(&self) -> K {
        self.last_present
    }

    /// Whether elements can be NaN or NaT.
    #[inline(always)]
    pub fn has_missing(&self) -> bool {
        self.last_present != K::MAX
    }

    /// Whether the element is NaN or NaT.
    #[inline(always)]
    pub fn is_missing(&self, bits: K) -> bool {
        self.encode(bits) > self.last_present
    }

    /// The lowest key that ties with `key`.
    #[inline(always)]
    pub fn lowest_tie(&self, key: K) -> K {
        let key = if key == self.zeros.1 { self.zeros.0 } else { key };
        if key > self.last_present { self.last_present.next() } else { key }
    }

    /// The highest key that ties with `key`.
    #[inline(always)]
    pub fn highest_tie(&self, key: K) -> K {
        let key = if key == self.zeros.0 { self.zeros.1 } else { key };
        if key > self.last_present { K::MAX } else { key }
    }

    /// A key that is equal for elements that tie.
    #[inline(always)]
    pub fn tie_key(&self, bits: K) -> K {
        self.lowest_tie(self.encode(bits))
    }

    /// The keys of a float's two zeros.
    #[inline(always)]
    pub(crate) fn zeros(&self) -> Option<(K, K)> {
        (self.zeros.0 != self.zeros.1).then_some(self.zeros)
    }
}

#[inline(always)]
pub fn encode<S: Simd, K: Word>(simd: S, codec: &Codec<K>, bits: &[K], keys: &mut [K]) -> usize {
    assert_eq!(bits.len(), keys.len());
    let codec = *codec;
    let width = V::<S, K>::LEN;
    let mut bits = bits.chunks_exact(width);
    let mut keys = keys.chunks_exact_mut(width);
    let mut missing = 0;
    for (bits, keys) in (&mut bits).zip(&mut keys) {
        read_ahead(bits);
        let encoded = codec.encode_vector::<S>(V::<S, K>::from_slice(simd, bits));
        missing += count(encoded.simd_gt(codec.last_present));
        encoded.store_slice(keys);
    }
    let keys = keys.into_remainder();
    let encoded = codec.encode_vector::<S>(load_rest(simd, bits.remainder()));
    // SAFETY: the remainder is shorter than a vector.
    unsafe { store_first::<S, K>(encoded, keys.as_mut_ptr(), keys.len()) };
    missing + count(encoded.simd_gt(codec.last_present) & first_lanes::<S, K>(simd, keys.len()))
}

#[inline(always)]
pub fn decode<S: Simd, K: Word>(_: S, codec: &Codec<K>, keys: &mut [K]) {
    let codec = *codec;
    for key in keys {
        *key = codec.decode(*key);
    }
}
