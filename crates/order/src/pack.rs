//! Stable argsort as a plain sort: each key is packed with its position into one integer.

use fearless_simd::prelude::*;

use crate::vector::V;
use crate::{Codec, Word};

/// How keys and positions share 63 bits. Keys that need more lose their low bits.
#[derive(Clone, Copy, Debug)]
pub struct Packing<K> {
    codec: Codec<K>,
    lowest: K,
    /// Missing values are drawn in to this key, so that they do not widen the range.
    highest: K,
    dropped_bits: u32,
    position_bits: u32,
}

impl<K: Word> Packing<K> {
    /// For `len` elements whose keys, apart from the missing ones, are in `lowest..=highest`.
    #[inline]
    pub fn new(codec: Codec<K>, (lowest, highest): (K, K), len: usize) -> Self {
        let highest = highest.max(lowest).min(codec.last_present());
        let lowest = codec.lowest_tie(lowest).min(highest);
        let highest = if codec.has_missing() { highest.next() } else { highest };
        let position_bits = usize::BITS - len.saturating_sub(1).leading_zeros();
        let key_bits = u64::BITS - highest.into().abs_diff(lowest.into()).leading_zeros();
        let dropped_bits = (key_bits + position_bits).saturating_sub(63);
        Self { codec, lowest, highest, dropped_bits, position_bits }
    }

    /// Whether sorting the packed integers settles the whole order.
    #[inline]
    pub fn is_exact(&self) -> bool {
        self.dropped_bits == 0
    }

    /// How many different values [`Packing::offset`] can give, less one.
    #[inline]
    pub fn spread(&self) -> u64 {
        self.highest.into().abs_diff(self.lowest.into())
    }

    /// How far the element's key is above the lowest. Elements that tie have the same offset.
    #[inline(always)]
    pub fn offset(&self, bits: K) -> u64 {
        let key = self.codec.tie_key(bits).min(self.highest).max(self.lowest);
        key.into().wrapping_sub(self.lowest.into()) as u64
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

    /// The packing that gives bare offsets.
    #[inline]
    #[must_use]
    pub fn without_positions(&self) -> Self {
        Self { position_bits: 0, ..*self }
    }

    /// The packing that tells apart the elements that have this prefix.
    #[inline]
    #[must_use]
    pub fn within(&self, prefix: i64) -> Self {
        let lowest = self.lowest.plus(K::truncate(prefix << self.dropped_bits));
        let rest = self.highest.into().abs_diff(lowest.into()).min((1 << self.dropped_bits) - 1);
        let dropped_bits = (self.dropped_bits + self.position_bits).saturating_sub(63);
        Self { lowest, highest: lowest.plus(K::truncate(rest as i64)), dropped_bits, ..*self }
    }

    /// One element with its position.
    #[inline(always)]
    pub fn pack(&self, bits: K, position: usize) -> i64 {
        ((self.offset(bits) >> self.dropped_bits) << self.position_bits) as i64
            | self.position(position as i64)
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
    let (packing, width, mut done) = (*packing, V::<S, i64>::LEN, 0);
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
