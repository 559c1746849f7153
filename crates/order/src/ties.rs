//! Making a sort of keys stable.
//!
//! Equal keys are equal bits, so their order cannot be seen. Only the two zeros of a float, and its
//! NaNs, tie while their keys differ; those two runs are rewritten in the order of the input.

use fearless_simd::prelude::*;

use crate::scan::sift;
use crate::{Codec, Word};

#[inline(always)]
pub fn has_unlike_ties<S: Simd, K: Word>(_: S, codec: &Codec<K>, bits: &[K]) -> bool {
    let codec = *codec;
    if codec.zeros().is_none() {
        return false;
    }
    // A negative zero has the bits of the lowest integer.
    let mut lowest_bits = K::MAX;
    let mut lowest_nan = K::MAX;
    let mut highest = K::MIN;
    for &bits in bits {
        let key = codec.encode(bits);
        lowest_bits = lowest_bits.min(bits);
        lowest_nan = lowest_nan.min(if key > codec.last_present() { key } else { K::MAX });
        highest = highest.max(key);
    }
    lowest_bits == K::MIN || lowest_nan < highest
}

#[inline(always)]
pub fn restore_ties<S: Simd, K: Word>(simd: S, codec: &Codec<K>, bits: &[K], sorted: &mut [K]) {
    const BLOCK: usize = 512;
    let Some(zeros) = codec.zeros() else { return };
    for (low, high) in [zeros, (codec.last_present().next(), K::MAX)] {
        let start = sorted.partition_point(|&tied| codec.encode(tied) < low);
        let end = sorted.partition_point(|&tied| codec.encode(tied) <= high);
        let mut run = &mut sorted[start..end];
        if run.first() == run.last() {
            continue;
        }
        let mut kept = [K::default(); BLOCK];
        for block in bits.chunks(BLOCK) {
            let found = sift(simd, codec, block, low, high, &mut kept).kept.min(run.len());
            let filled;
            (filled, run) = run.split_at_mut(found);
            for (tied, &key) in filled.iter_mut().zip(&kept) {
                *tied = codec.decode(key);
            }
        }
    }
}
