//! Order statistics of a sliding window.
//!
//! A stretch of a few windows is sorted once. The window is then a set of ranks, one bit each, and a
//! step sets one bit and clears another. A cursor stays on the word that holds the wanted member, and
//! rarely has to move, so a step costs the same for every size of window.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::{Codec, Word};

/// Where a quantile lies among sorted values: `weight` of the way from one rank to the same or the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Position {
    pub lower: usize,
    pub upper: usize,
    pub weight: f64,
}

/// The elements at a [`Position`]. A weight of NaN means that the result is missing.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Neighbours<K> {
    pub lower: K,
    pub upper: K,
    pub weight: f64,
}

impl<K: Default> Neighbours<K> {
    /// The pick that gives NaN or NaT.
    #[inline(always)]
    pub fn missing() -> Self {
        Self { weight: f64::NAN, ..Self::default() }
    }
}

/// A window's length, what to pick from it, and room to work in.
pub struct Window<'a> {
    /// The number of elements in a whole window.
    pub len: usize,
    /// What to pick among this many elements that are not missing, if anything.
    pub position: &'a dyn Fn(usize) -> Option<Position>,
    /// [`Window::room_len`] words.
    pub room: &'a mut [u64],
}

/// The words of bits that one count covers, so that the cursor can skip long gaps.
const GROUP: usize = 64;

impl Window<'_> {
    /// The room needed for a stretch of `len` elements.
    pub fn room_len(len: usize) -> usize {
        len + Members::room_len(len)
    }
}

/// A set of ranks.
pub(crate) struct Members<'a> {
    words: &'a mut [u64],
    group_counts: &'a mut [u64],
    cursor: usize,
    /// The members in the words before the cursor.
    before: usize,
}

impl<'a> Members<'a> {
    /// The words that a set of ranks below `len` takes.
    pub fn room_len(len: usize) -> usize {
        len / 64 + len / (64 * GROUP) + 2
    }

    /// The set with none of the ranks below `len`, in exactly [`Members::room_len`] words.
    #[inline(always)]
    pub fn empty(room: &'a mut [u64], len: usize) -> Self {
        room.fill(0);
        let (words, group_counts) = room.split_at_mut(len / 64 + 1);
        Self { words, group_counts, cursor: 0, before: 0 }
    }

    /// The member with `index` members before it.
    #[inline(always)]
    pub fn nth(&mut self, index: usize) -> usize {
        let word = self.seek(index);
        self.lowest_in(word)
    }

    /// Adds the rank if `change` is 1, and removes it if -1.
    #[inline(always)]
    pub fn toggle(&mut self, rank: usize, change: isize) {
        self.words[rank / 64] ^= 1 << (rank % 64);
        if self.group_counts.len() > 1 {
            let count = &mut self.group_counts[rank / (64 * GROUP)];
            *count = count.wrapping_add_signed(change as i64);
        }
        self.before =
            self.before.wrapping_add_signed(change * isize::from(rank / 64 < self.cursor));
    }

    /// The word that holds the member with `index` members before it, cleared below that member.
    #[inline(always)]
    fn seek(&mut self, index: usize) -> u64 {
        while index < self.before {
            let group = self.cursor / GROUP;
            if self.cursor.is_multiple_of(GROUP) && self.group_counts[group - 1] == 0 {
                self.cursor -= GROUP;
            } else {
                self.cursor -= 1;
                self.before -= self.words[self.cursor].count_ones() as usize;
            }
        }
        loop {
            let word = self.words[self.cursor];
            if index < self.before + word.count_ones() as usize {
                return word & u64::MAX << nth_set_bit(word, index - self.before);
            }
            self.before += word.count_ones() as usize;
            let skip = self.group_counts.len() > 1 && self.group_counts[self.cursor / GROUP] == 0;
            self.cursor = if skip { self.cursor | (GROUP - 1) } else { self.cursor } + 1;
        }
    }

    #[inline(always)]
    fn lowest_in(&self, word: u64) -> usize {
        self.cursor * 64 + word.trailing_zeros() as usize
    }
}

/// The place of the set bit that has `index` set bits below it.
#[inline(always)]
pub(crate) fn nth_set_bit(word: u64, index: usize) -> u32 {
    const ONES: u64 = u64::MAX / 255;
    static IN_BYTE: [[u8; 8]; 256] = {
        let mut places = [[0; 8]; 256];
        let mut byte = 0usize;
        while byte < 256 {
            let mut rest = byte;
            let mut index = 0;
            while rest != 0 {
                places[byte][index] = rest.trailing_zeros() as u8;
                rest &= rest - 1;
                index += 1;
            }
            byte += 1;
        }
        places
    };
    let pairs = word - (word >> 1 & (0x55 * ONES));
    let nibbles = (pairs & (0x33 * ONES)) + (pairs >> 2 & (0x33 * ONES));
    let running = ((nibbles + (nibbles >> 4)) & (0x0F * ONES)).wrapping_mul(ONES);
    let passed = (((index as u64 * ONES) | (0x80 * ONES)) - running) & (0x80 * ONES);
    let shift = (!passed & (0x80 * ONES)).trailing_zeros() & 56;
    let index = index - ((running << 8) >> shift & 0xFF) as usize;
    shift + u32::from(IN_BYTE[(word >> shift & 0xFF) as usize][index % 8])
}

#[inline(always)]
pub fn slide<S: Simd, K: Word>(
    _: S,
    window: &mut Window<'_>,
    codec: &Codec<K>,
    bits: &[K],
    order: &[i64],
    ends: Range<usize>,
    picks: &mut [Neighbours<K>],
) {
    let len = bits.len();
    let (ranks, sets) = window.room[..Window::room_len(len)].split_at_mut(len);
    for (rank, &position) in order.iter().enumerate() {
        ranks[position as usize] = rank as u64;
    }
    // Missing elements join the set too, above all the others, where no position reaches.
    let first_missing =
        order.partition_point(|&position| !codec.is_missing(bits[position as usize]));
    let mut members = Members::empty(sets, len);
    let mut present = 0;
    let mut change = |members: &mut Members<'_>, element: usize, change: isize| {
        // A centred window runs past the end.
        let Some(rank) = ranks.get(element).map(|&rank| rank as usize) else { return present };
        members.toggle(rank, change);
        present = usize::wrapping_add_signed(present, change * isize::from(rank < first_missing));
        present
    };
    for element in ends.start.saturating_sub(window.len)..ends.start {
        change(&mut members, element, 1);
    }
    let mut known = (0, None);
    for (end, pick) in ends.zip(picks) {
        if end >= window.len {
            change(&mut members, end - window.len, -1);
        }
        let present = change(&mut members, end, 1);
        if present != known.0 {
            known = (present, (window.position)(present));
        }
        let Some(position) = known.1 else {
            *pick = Neighbours::missing();
            continue;
        };
        let mut word = members.seek(position.lower);
        let lower = bits[order[members.lowest_in(word)] as usize];
        word &= word - (position.upper - position.lower) as u64;
        if word == 0 {
            word = members.seek(position.upper);
        }
        let upper = bits[order[members.lowest_in(word)] as usize];
        *pick = Neighbours { lower, upper, weight: position.weight };
    }
}
