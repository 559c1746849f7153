//! Windows of any shape and size, as sets of the ranks that their elements have in the block.

use fearless_simd::prelude::*;

use super::Stencil;
use crate::Word;
use crate::window::Members;

/// A block whose elements have been put in order.
pub struct Ranked<'a, K> {
    /// The rank of the element at each place.
    pub ranks: &'a [u32],
    /// The element that has each rank.
    pub sorted: &'a [K],
    /// The elements from this rank on are missing, and do not count.
    pub present: usize,
    /// The rank that is wanted from a window in which this many elements count, if they have it.
    pub wanted: &'a dyn Fn(usize) -> Option<usize>,
}

/// Remembers the last answer of [`Ranked::wanted`], since the count of a window seldom changes.
pub(super) struct WantedRank<'a> {
    wanted: &'a dyn Fn(usize) -> Option<usize>,
    count: usize,
    rank: Option<usize>,
}

impl<'a> WantedRank<'a> {
    pub fn new(wanted: &'a dyn Fn(usize) -> Option<usize>) -> Self {
        Self { wanted, count: 0, rank: None }
    }

    #[inline(always)]
    pub fn among(&mut self, count: usize) -> Option<usize> {
        if count != self.count {
            self.count = count;
            self.rank = (self.wanted)(count);
        }
        self.rank
    }
}

#[inline(always)]
pub fn slide_stencil<S: Simd, K: Word>(
    _: S,
    stencil: &Stencil,
    sides: &[usize],
    block: &Ranked<'_, K>,
    results: &mut [K],
) {
    let &Ranked { ranks, sorted, present, wanted } = block;
    let mut room = vec![0; Members::room_len(ranks.len())];
    let mut members = Members::empty(&mut room, ranks.len());
    let mut wanted = WantedRank::new(wanted);
    let mut count = 0;
    for step in stencil.walk(sides) {
        for rank in step.leaving.places().map(|place| ranks[place] as usize) {
            members.toggle(rank, -1);
            count -= usize::from(rank < present);
        }
        for rank in step.entering.places().map(|place| ranks[place] as usize) {
            members.toggle(rank, 1);
            count += usize::from(rank < present);
        }
        // A window that lacks the wanted rank has a missing element, so the last of all is one.
        let rank = match wanted.among(count) {
            Some(index) => members.nth(index),
            None => sorted.len() - 1,
        };
        results[step.corner] = sorted[rank];
    }
}
