//! Quicksort, and with it selection, partition and distribution into buckets.
//!
//! One step, [`split`], serves them all. It sends the keys below a pivot to the front of their final
//! range and the others to the front of a scratch buffer. Both streams only grow, so the loop has no
//! branch that depends on the data, and either one may overwrite the keys that were just read.
//!
//! Each range knows bounds on its keys. When they meet the range is constant, which makes heavy ties
//! fast. When pivots have been poor for too long the bounds are bisected instead, so no input takes
//! more than one further pass for each bit of the key.

use std::ptr;

use fearless_simd::prelude::*;

use crate::Word;
use crate::isa::vectorized;
use crate::network::{leaf_len, sort_leaf, sort_matrix};
use crate::vector::{V, compress, count, first_lanes, load, load_first, splat, store, store_first};

/// The ranks that must end up in their sorted places.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// All of them: a sort.
    All,
    /// These, in ascending order.
    Ranks(&'a [usize]),
}

impl Wanted<'_> {
    /// The wanted ranks below `rank`, and the others.
    #[inline(always)]
    fn split_at(self, rank: usize) -> (Self, Self) {
        let Self::Ranks(ranks) = self else { return (self, self) };
        let (below, rest) = ranks.split_at(ranks.partition_point(|&wanted| wanted < rank));
        (Self::Ranks(below), Self::Ranks(rest))
    }
}

/// Keys that belong at `home..home + len`, and are there or at the start of the scratch buffer.
///
/// Both places are valid for `len` keys, and do not overlap.
#[derive(Clone, Copy)]
struct Part<K> {
    keys: *mut K,
    home: *mut K,
    scratch: *mut K,
    len: usize,
}

impl<K: Word> Part<K> {
    #[inline(always)]
    fn new(keys: &mut [K], scratch: &mut [K]) -> Self {
        assert!(scratch.len() >= keys.len());
        let home = keys.as_mut_ptr();
        Self { keys: home, home, scratch: scratch.as_mut_ptr(), len: keys.len() }
    }

    #[inline(always)]
    fn go_home(self) {
        if self.keys != self.home {
            // SAFETY: the invariant of `Part`.
            unsafe { ptr::copy_nonoverlapping(self.keys, self.home, self.len) };
        }
    }
}

/// The keys below `pivot`, at home, and the others, in scratch: finish with those first.
#[inline(always)]
fn split<S: Simd, K: Word>(simd: S, part: Part<K>, pivot: K) -> (Part<K>, Part<K>) {
    let width = V::<S, K>::LEN;
    let pivot = splat(simd, pivot);
    let mut read = 0;
    let mut below = 0;
    // SAFETY: neither stream gets ahead of `read`, so a whole vector stored at its end covers only
    // places that have been read, within `len`. The last, partial vector is stored exactly.
    unsafe {
        while read + width <= part.len {
            let keys = load(simd, part.keys.add(read));
            let is_below = keys.simd_lt(pivot);
            store::<S, K>(compress::<S, K>(keys, is_below), part.home.add(below));
            store::<S, K>(compress::<S, K>(keys, !is_below), part.scratch.add(read - below));
            below += count(is_below);
            read += width;
        }
        let rest = part.len - read;
        let keys = load_first(simd, part.keys.add(read), rest);
        let is_below = keys.simd_lt(pivot);
        let above = !is_below & first_lanes::<S, K>(simd, rest);
        let last_below = count(is_below);
        store_first::<S, K>(compress::<S, K>(keys, is_below), part.home.add(below), last_below);
        store_first::<S, K>(
            compress::<S, K>(keys, above),
            part.scratch.add(read - below),
            rest - last_below,
        );
        below += last_below;
        let upper =
            Part { keys: part.scratch, home: part.home.add(below), len: part.len - below, ..part };
        (Part { keys: part.home, len: below, ..part }, upper)
    }
}

/// The median of the lane-wise medians of three vectors, one from each third of a long part.
#[inline(always)]
fn choose_pivot<S: Simd, K: Word>(simd: S, part: Part<K>) -> K {
    let width = V::<S, K>::LEN;
    let third = part.len / 3;
    debug_assert!(third >= width);
    // Offsets that vary with the length keep periodic data from always showing the same phase.
    let noise = (part.len as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let offset =
        |i: usize| i * third + (third - width) * ((noise >> (40 + 8 * i)) as usize % 256) / 256;
    // SAFETY: a part that is longer than a leaf has a whole vector in each third.
    let (a, b, c) = unsafe {
        let keys = part.keys;
        (
            load(simd, keys.add(offset(0))),
            load(simd, keys.add(offset(1))),
            load(simd, keys.add(offset(2))),
        )
    };
    let mut medians = [a.min(b).max(a.max(b).min(c))];
    sort_matrix::<S, K, 1>(simd, &mut medians);
    medians[0][width / 2]
}

/// What is known about a part while it is being arranged.
#[derive(Clone, Copy)]
struct PartBounds<'a, K> {
    first_rank: usize,
    wanted: Wanted<'a>,
    low: K,
    high: K,
    /// How many more pivots may be sampled before the bounds are bisected.
    patience: u32,
}

#[inline(never)]
fn arrange_part<S: Simd, K: Word>(simd: S, mut part: Part<K>, mut known: PartBounds<'_, K>) {
    vectorized!(
        simd,
        loop {
            if known.low == known.high || matches!(known.wanted, Wanted::Ranks([])) {
                return part.go_home();
            }
            // Selection keeps one side of a split, so splitting pays down to a smaller size.
            let few = matches!(known.wanted, Wanted::Ranks(ranks) if ranks.len() <= 2);
            if part.len <= if few { 4 * V::<S, K>::LEN } else { leaf_len::<S, K>() } {
                // SAFETY: the invariant of `Part`.
                return unsafe { sort_leaf(simd, part.keys, part.home, part.len) };
            }
            let pivot = if known.patience > 0 {
                known.patience -= 1;
                choose_pivot(simd, part).max(known.low.next())
            } else {
                K::truncate(known.low.into().midpoint(known.high.into())).max(known.low.next())
            };
            let (lower, upper) = split(simd, part, pivot);
            let first_rank = known.first_rank + lower.len;
            let (below, wanted) = known.wanted.split_at(first_rank);
            let above = PartBounds { first_rank, wanted, low: pivot, ..known };
            if lower.len == 0 || matches!(below, Wanted::Ranks([])) {
                part = upper;
                known = above;
            } else {
                arrange_part(simd, upper, above);
                part = lower;
                known = PartBounds { wanted: below, high: pivot.previous(), ..known };
            }
        }
    );
}

#[inline(always)]
pub fn scratch_len<S: Simd, K: Word>(_: S, len: usize) -> usize {
    if len <= 4 * V::<S, K>::LEN { 0 } else { len }
}

#[inline(always)]
pub fn arrange<S: Simd, K: Word>(simd: S, keys: &mut [K], scratch: &mut [K], wanted: Wanted<'_>) {
    let len = keys.len();
    if scratch_len::<S, K>(simd, len) == 0 {
        let keys = keys.as_mut_ptr();
        // SAFETY: the slice holds `len` keys.
        return unsafe { sort_leaf(simd, keys, keys, len) };
    }
    let patience = 2 * len.ilog2();
    let known = PartBounds { first_rank: 0, wanted, low: K::MIN, high: K::MAX, patience };
    arrange_part(simd, Part::new(keys, scratch), known);
}

#[inline(never)]
fn distribute_part<S: Simd, K: Word>(
    simd: S,
    mut part: Part<K>,
    mut splitters: &[K],
    lens: &mut [u32],
) {
    vectorized!(simd, {
        while !splitters.is_empty() && part.len > 0 {
            let middle = splitters.len() / 2;
            let (lower, upper) = split(simd, part, splitters[middle]);
            distribute_part(simd, upper, &splitters[middle + 1..], &mut lens[middle + 1..]);
            part = lower;
            splitters = &splitters[..middle];
        }
        lens[0] = part.len as u32;
        part.go_home();
    });
}

#[inline(always)]
pub fn distribute<S: Simd, K: Word>(
    simd: S,
    keys: &mut [K],
    scratch: &mut [K],
    splitters: &[K],
    lens: &mut [u32],
) {
    assert!(lens.len() == splitters.len() + 1 && u32::try_from(keys.len()).is_ok());
    lens.fill(0);
    distribute_part(simd, Part::new(keys, scratch), splitters, lens);
}
