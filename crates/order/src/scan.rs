//! Single passes that only read their input.

use fearless_simd::prelude::*;

use crate::vector::{
    V, compress, count, first_lanes, load_rest, read_ahead, splat, store, store_first,
};
use crate::{Codec, KeyRange, Word};

/// What [`Key::sift`](crate::Key::sift) found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sifted {
    /// Keys below the range.
    pub below: usize,
    /// Keys in the range.
    pub kept: usize,
    /// NaNs or NaTs.
    pub missing: usize,
}

/// Runs `$body` on the `$keys` of each vector of `$bits`, with the mask of the lanes that exist.
macro_rules! for_each_vector {
    ($simd:ident, $codec:ident, $bits:expr, |$keys:ident, $exist:ident, $whole:ident| $body:block) => {
        let codec = *$codec;
        let mut vectors = $bits.chunks_exact(V::<S, K>::LEN);
        for bits in &mut vectors {
            read_ahead(bits);
            let $keys = codec.encode_vector::<S>(V::<S, K>::from_slice($simd, bits));
            let $exist = first_lanes::<S, K>($simd, V::<S, K>::LEN);
            let $whole = true;
            $body
        }
        if let rest @ [_, ..] = vectors.remainder() {
            let $keys = codec.encode_vector::<S>(load_rest($simd, rest));
            let $exist = first_lanes::<S, K>($simd, rest.len());
            let $whole = false;
            $body
        }
    };
}

#[inline(always)]
pub fn sift<S: Simd, K: Word>(
    simd: S,
    codec: &Codec<K>,
    bits: &[K],
    low: K,
    high: K,
    kept: &mut [K],
) -> Sifted {
    assert!(kept.len() >= bits.len() && bits.len() <= i16::MAX as usize);
    // Moving the range to the bottom of the keys lets one comparison test both of its ends.
    let shift = K::MIN.plus((!low).next());
    let top = high.plus(shift);
    let kept = kept.as_mut_ptr();
    let mut found = Sifted::default();
    // Moving masks out of the vector unit is what limits this loop, so the counts stay inside.
    let mut below = splat(simd, K::default());
    let mut highest = splat(simd, K::MIN);
    for_each_vector!(simd, codec, bits, |keys, exist, whole| {
        let inside = (keys + shift).simd_le(top) & exist;
        let packed = compress::<S, K>(keys, inside);
        let end = kept.wrapping_add(found.kept);
        // SAFETY: no more has been kept than was read before this vector, so what it holds fits.
        unsafe {
            if whole {
                store::<S, K>(packed, end)
            } else {
                store_first::<S, K>(packed, end, count(inside))
            }
        }
        found.kept += count(inside);
        if size_of::<K>() == 1 {
            found.below += count(keys.simd_lt(low) & exist);
        } else {
            below = (keys.simd_lt(low) & exist).select(below + K::truncate(1), below);
            highest = exist.select(highest.max(keys), highest);
        }
    });
    found.below += below.reduce_sum().into() as usize;
    if highest.reduce_max() > codec.last_present() {
        found.missing = bits.len() - count_below(simd, codec, bits, codec.last_present().next());
    }
    found
}

#[inline(always)]
pub fn count_below<S: Simd, K: Word>(simd: S, codec: &Codec<K>, bits: &[K], bound: K) -> usize {
    let mut below = 0;
    for_each_vector!(simd, codec, bits, |keys, exist, _whole| {
        below += count(keys.simd_lt(bound) & exist);
    });
    below
}

#[inline(always)]
pub fn block_minima<S: Simd, K: Word>(
    simd: S,
    codec: &Codec<K>,
    bits: &[K],
    block: usize,
    minima: &mut [K],
) {
    for (bits, minimum) in bits.chunks(block).zip(minima) {
        let mut lowest = splat(simd, K::MAX);
        for_each_vector!(simd, codec, bits, |keys, exist, _whole| {
            lowest = exist.select(lowest.min(keys), lowest);
        });
        *minimum = codec.decode(lowest.reduce_min());
    }
}

#[inline(always)]
pub fn positions_up_to<S: Simd, K: Word>(
    simd: S,
    codec: &Codec<K>,
    bits: &[K],
    bound: K,
    ties: &mut usize,
    mut first: usize,
    found: &mut Vec<i64>,
) {
    let low = codec.lowest_tie(bound);
    let high = codec.highest_tie(bound);
    for_each_vector!(simd, codec, bits, |keys, exist, _whole| {
        let before = (keys.simd_lt(low) & exist).to_bitmask();
        let mut lanes = if *ties > 0 { (keys.simd_le(high) & exist).to_bitmask() } else { before };
        while lanes != 0 {
            let lane = lanes.trailing_zeros();
            lanes &= lanes - 1;
            if before >> lane & 1 == 0 {
                let Some(fewer) = ties.checked_sub(1) else { continue };
                *ties = fewer;
            }
            found.push((first + lane as usize) as i64);
        }
        first += V::<S, K>::LEN;
    });
    let _ = first;
}

#[inline(always)]
pub fn key_range<S: Simd, K: Word>(simd: S, codec: &Codec<K>, bits: &[K]) -> KeyRange<K> {
    let mut lowest = splat(simd, K::MAX);
    let mut highest = splat(simd, K::MIN);
    let last_present = codec.last_present();
    for_each_vector!(simd, codec, bits, |keys, exist, _whole| {
        let present = keys.simd_le(last_present) & exist;
        lowest = present.select(lowest.min(keys), lowest);
        highest = present.select(highest.max(keys), highest);
    });
    // Only the widest keys ever lose bits to their positions.
    let bits = if size_of::<K>() < 8 {
        K::MAX
    } else {
        bits.iter().fold(K::default(), |any, &bits| any | bits)
    };
    KeyRange { lowest: lowest.reduce_min(), highest: highest.reduce_max(), bits }
}

#[inline(always)]
pub fn is_in_order<S: Simd, K: Word>(_: S, codec: &Codec<K>, bits: &[K], reversed: bool) -> bool {
    let codec = *codec;
    let pairs = bits.iter().zip(bits.iter().skip(1));
    pairs.fold(true, |ordered, (&a, &b)| {
        ordered & ((codec.tie_key(a) > codec.tie_key(b)) == reversed)
    })
}

#[inline(always)]
pub fn match_few<S: Simd, K: Word>(
    _: S,
    codec: &Codec<K>,
    members: &[K],
    bits: &[K],
    invert: bool,
    matches: &mut [u8],
) {
    /// A block stays in the first-level cache while each group of members is compared with it.
    const BLOCK: usize = 2048;
    // The members of one pass. Only the zeros tie with other bits, which take the last place.
    const GROUP: usize = 6;

    let twin = |member: K| {
        let key = codec.encode(member);
        let low = codec.lowest_tie(key);
        let high = codec.highest_tie(key);
        (low != high).then(|| codec.decode(if key == low { high } else { low }))
    };
    for (bits, matches) in bits.chunks(BLOCK).zip(matches.chunks_mut(BLOCK)) {
        matches.fill(invert.into());
        for group in members.chunks(GROUP) {
            let zero = group.iter().find_map(|&member| twin(member)).unwrap_or(group[0]);
            let mut patterns = [zero; GROUP + 1];
            patterns[..group.len()].copy_from_slice(group);
            match group {
                &[member] => mark_equal([member, zero], bits, !invert, matches),
                _ => mark_equal(patterns, bits, !invert, matches),
            }
        }
    }
}

/// Writes `mark` where an element has the bits of one of `patterns`.
#[inline(always)]
fn mark_equal<K: Word, const N: usize>(patterns: [K; N], bits: &[K], mark: bool, marks: &mut [u8]) {
    for (cell, &bits) in marks.iter_mut().zip(bits) {
        let is_equal = patterns.iter().fold(false, |any, &pattern| any | (bits == pattern));
        *cell = std::hint::select_unpredictable(is_equal, mark.into(), *cell);
    }
}

#[inline(always)]
pub fn is_ascending<S: Simd, K: Word>(_: S, keys: &[K]) -> bool {
    keys.iter().zip(keys.iter().skip(1)).fold(true, |ascending, (a, b)| ascending & (a <= b))
}

#[inline(always)]
pub fn mark_runs<S: Simd, K: Word>(
    _: S,
    codec: &Codec<K>,
    sorted: &[K],
    last_shared: K,
    starts: &mut [bool],
) {
    let codec = *codec;
    for ((&before, &bits), starts) in sorted.iter().zip(&sorted[1..]).zip(starts) {
        *starts =
            (codec.tie_key(before) != codec.tie_key(bits)) | (codec.encode(bits) > last_shared);
    }
}
