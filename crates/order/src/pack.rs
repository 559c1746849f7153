//! Stable argsort as a plain sort: each key is packed with its position into one integer.

use fearless_simd::prelude::*;

use crate::vector::V;
use crate::{Codec, Word};

/// What a pass over some elements finds out about those that are not missing.
#[derive(Clone, Copy, Debug)]
pub struct KeyRange<K> {
    /// The lowest key; the highest possible if there is none.
    pub lowest: K,
    /// The highest key; the lowest possible if there is none.
    pub highest: K,
    /// Every bit that is set in any of the elements.
    pub bits: K,
}

impl<K: Word> KeyRange<K> {
    /// The range of the elements of both.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        let lowest = self.lowest.min(other.lowest);
        let highest = self.highest.max(other.highest);
        Self { lowest, highest, bits: self.bits | other.bits }
    }
}

/// How keys and positions share 63 bits. Keys that need more lose their low bits, and the rest is
/// their *prefix*. Missing elements have the prefix after all others.
#[derive(Clone, Copy, Debug)]
pub struct Packing<K> {
    codec: Codec<K>,
    lowest: K,
    highest: K,
    dropped_bits: u32,
    position_bits: u32,
    is_exact: bool,
}

impl<K: Word> Packing<K> {
    /// For `len` elements in this range.
    #[inline]
    pub fn new(codec: Codec<K>, range: KeyRange<K>, len: usize) -> Self {
        let lowest = codec.lowest_tie(range.lowest).min(range.highest);
        let position_bits = usize::BITS - len.saturating_sub(1).leading_zeros();
        let packing = Self::fitting(codec, lowest, range.highest, position_bits);
        // Floats that hold whole numbers, or came from a narrower type, have no low bits to lose.
        let unused_bits = range.bits.into().trailing_zeros();
        Self { is_exact: packing.is_exact || unused_bits > packing.dropped_bits, ..packing }
    }

    #[inline]
    fn fitting(codec: Codec<K>, lowest: K, highest: K, position_bits: u32) -> Self {
        // One bit is kept for the prefix of missing elements.
        let key_bits = 1 + u64::BITS - highest.into().abs_diff(lowest.into()).leading_zeros();
        let dropped_bits = (key_bits + position_bits).saturating_sub(63);
        Self { codec, lowest, highest, dropped_bits, position_bits, is_exact: dropped_bits == 0 }
    }

    /// Whether sorting the packed integers settles the whole order.
    #[inline]
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// The prefix of missing elements, and so the number of other prefixes.
    #[inline(always)]
    pub fn missing_prefix(&self) -> i64 {
        (self.highest.into().abs_diff(self.lowest.into()) >> self.dropped_bits) as i64 + 1
    }

    /// A key that is equal for elements that tie.
    #[inline(always)]
    pub fn tie_key(&self, bits: K) -> K {
        self.codec.tie_key(bits)
    }

    /// The position in a packed integer.
    #[inline(always)]
    pub fn position(&self, packed: i64) -> i64 {
        packed & ((1 << self.position_bits) - 1)
    }

    /// The part of the key in a packed integer.
    #[inline(always)]
    pub fn prefix(&self, packed: i64) -> i64 {
        packed >> self.position_bits
    }

    /// The lowest and the highest integer with the same prefix.
    #[inline]
    pub fn sharing_prefix(&self, packed: i64) -> (i64, i64) {
        (packed - self.position(packed), packed | self.position(-1))
    }

    /// The packing that gives bare prefixes.
    #[inline]
    #[must_use]
    pub fn without_positions(&self) -> Self {
        Self { position_bits: 0, ..*self }
    }

    /// The packing that tells apart the elements that have this prefix, which is not the missing one.
    #[inline]
    #[must_use]
    pub fn within(&self, prefix: i64) -> Self {
        let lowest = self.lowest.plus(K::truncate(prefix << self.dropped_bits));
        let rest = self.highest.into().abs_diff(lowest.into()).min((1 << self.dropped_bits) - 1);
        Self::fitting(self.codec, lowest, lowest.plus(K::truncate(rest as i64)), self.position_bits)
    }

    /// One element with its position.
    #[inline(always)]
    pub fn pack(&self, bits: K, position: usize) -> i64 {
        // A key is only outside the range if another thread has changed the element since.
        let key = self.codec.tie_key(bits).min(self.highest).max(self.lowest);
        let prefix =
            (key.into().wrapping_sub(self.lowest.into()) as u64 >> self.dropped_bits) as i64;
        let prefix = if self.codec.is_missing(bits) { self.missing_prefix() } else { prefix };
        prefix << self.position_bits | self.position(position as i64)
    }
}

#[inline(always)]
pub fn pack<S: Simd, K: Word>(
    _: S,
    packing: &Packing<K>,
    bits: &[K],
    first: usize,
    len: usize,
    packed: &mut [i64],
) {
    let packing = *packing;
    for (bits, packed) in bits.chunks(len).zip(packed.chunks_mut(len)) {
        for (index, (&bits, packed)) in bits.iter().zip(packed).enumerate() {
            *packed = packing.pack(bits, first + index);
        }
    }
}

#[inline(always)]
pub fn unpack<S: Simd, K: Word>(_: S, packing: &Packing<K>, packed: &mut [i64]) {
    let packing = *packing;
    packed.iter_mut().for_each(|packed| *packed = packing.position(*packed));
}

#[inline(always)]
pub fn unpack_distinct<S: Simd, K: Word>(
    simd: S,
    packing: &Packing<K>,
    sorted: &mut [i64],
) -> usize {
    let packing = *packing;
    let width = V::<S, i64>::LEN;
    let mut done = 0;
    let positions = packing.position(-1);
    while let Some(ahead) = sorted.get_mut(done..done + width + 1) {
        let packed = V::<S, i64>::from_slice(simd, &ahead[..width]);
        if (packed ^ V::<S, i64>::from_slice(simd, &ahead[1..])).simd_le(positions).any_true() {
            break;
        }
        (packed & positions).store_slice(&mut ahead[..width]);
        done += width;
    }
    while let Some(&packed) = sorted.get(done)
        && sorted.get(done + 1).is_none_or(|next| packed ^ next > positions)
    {
        sorted[done] = packed & positions;
        done += 1;
    }
    done
}
