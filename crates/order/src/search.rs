//! Finding the places of many values in a sorted table.
//!
//! A search narrows in steps: past a root of a few keys, which are compared with a vector of values at
//! a time; down a static tree of every `gap`-th key, whose nodes are one cache line; by bisection of
//! the table to one cache line; and by counting within that line. The more values there are, the
//! smaller the gap that pays: with few there is no tree, and with very many it holds every key. Values
//! go through each step in lockstep, so their cache misses overlap.
//!
//! Values that come in order need no tree: each batch searches only the stretch between its extremes.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::scan::{count_below, key_range};
use crate::vector::{CACHE_LINE, V, load, prefetch, read_ahead, splat};
use crate::{Codec, KeyRange, Word};

/// This many values go through each step of a search together, so that their cache misses overlap.
const LOCKSTEP: usize = 128;
/// Fewer values than this are each bisected alone.
const FEW_VALUES: usize = 16;
/// A tree of every key is a copy of the table, so it is only built for tables up to this size.
const FULL_TREE_BYTES: usize = 16 << 20;
/// What is larger than this is worth prefetching from.
const CACHED_BYTES: usize = 256 << 10;
/// Places in a tree are counted in 32 bits.
const MOST_GROUPS: usize = 1 << 24;
/// With nine or more children a node, this many levels cover [`MOST_GROUPS`].
const MAX_DEPTH: usize = 8;

/// On which side of the elements that it ties with each value goes.
#[derive(Clone, Copy, Debug)]
pub enum Sides<'a> {
    /// All before them, or, if true, all after.
    Same(bool),
    /// One such flag for each value.
    Each(&'a [bool]),
}

impl Sides<'_> {
    /// The sides of the values from `first` on.
    #[inline]
    #[must_use]
    pub fn skip(self, first: usize) -> Self {
        if let Self::Each(after) = self { Self::Each(&after[first..]) } else { self }
    }
}

/// How some values will be looked up in a table.
#[derive(Clone, Debug)]
pub struct SearchPlan<'a, K> {
    table: &'a [K],
    codec: Codec<K>,
    /// Whether each batch of values gets a plan of its own.
    by_stretches: bool,
    /// Positions count from this far before the table, so that their groups are cache lines.
    phase: usize,
    gap: usize,
    /// The positions under each child of the root.
    root_span: usize,
    depth: usize,
    /// The first node of each level of the tree, from the top, and then the number of nodes.
    levels: [u32; MAX_DEPTH + 1],
}

impl<'a, K: Word> SearchPlan<'a, K> {
    const NODE: usize = CACHE_LINE / size_of::<K>();
    const FANOUT: usize = Self::NODE + 1;
    /// Comparing with this many keys of the root costs about as much as one level of the tree.
    const ROOT: usize = Self::NODE + 8;

    /// The plan for looking up `values` in `table`.
    #[inline]
    pub fn new(table: &'a [K], codec: Codec<K>, values: &[K]) -> Self {
        let len = table.len();
        let count = values.len();
        let probes = || values.iter().step_by(count / 32).map(|&value| codec.tie_key(value));
        if count < LOCKSTEP || probes().is_sorted() || probes().rev().is_sorted() {
            return Self { by_stretches: count >= LOCKSTEP, ..Self::without_tree(table, codec) };
        }
        if count >= 2 * len && size_of_val(table) <= FULL_TREE_BYTES {
            return Self::with_gap(table, codec, 1);
        }
        Self::with_gap(
            table,
            codec,
            (len / count.min(MOST_GROUPS)).next_power_of_two().max(Self::NODE),
        )
    }

    #[inline(always)]
    fn without_tree(table: &'a [K], codec: Codec<K>) -> Self {
        let gap = ((table.len() + Self::NODE) / Self::ROOT + 1).next_power_of_two();
        Self::with_gap(table, codec, gap.max(Self::NODE))
    }

    #[inline(always)]
    fn with_gap(table: &'a [K], codec: Codec<K>, gap: usize) -> Self {
        let all_in_root = table.len() <= Self::ROOT;
        let gap = if all_in_root { 1 } else { gap };
        let phase = if gap == 1 { 0 } else { table.as_ptr().addr() % CACHE_LINE / size_of::<K>() };
        let groups = ((table.len() + phase) >> gap.ilog2()) + 1;
        let mut depth = 0;
        let mut covered = 1;
        let mut levels = [0; MAX_DEPTH + 1];
        while groups > covered * (Self::ROOT + 1) {
            depth += 1;
            covered *= Self::FANOUT;
        }
        let root_span = covered * gap;
        for level in 0..depth {
            levels[level + 1] = levels[level] + groups.div_ceil(covered) as u32;
            covered /= Self::FANOUT;
        }
        Self { table, codec, by_stretches: false, phase, gap, root_span, depth, levels }
    }

    /// The highest node of a level. Keeping to it keeps reads in bounds whatever the tree holds.
    #[inline(always)]
    fn last_node(&self, level: usize) -> u32 {
        if level < self.depth { self.levels[level + 1] - self.levels[level] - 1 } else { u32::MAX }
    }

    /// The number of keys in the tree, a whole number of cache lines.
    #[inline]
    pub fn tree_len(&self) -> usize {
        self.levels[self.depth] as usize * Self::NODE
    }
}

#[inline(always)]
pub fn build_tree<S: Simd, K: Word>(_: S, plan: &SearchPlan<'_, K>, first: usize, part: &mut [K]) {
    let node_len = SearchPlan::<K>::NODE;
    let fanout = SearchPlan::<K>::FANOUT;
    let codec = plan.codec;
    let mut level = 0;
    let mut span = plan.root_span / fanout;
    for (node, keys) in (first / node_len..).zip(part.chunks_exact_mut(node_len)) {
        while node >= plan.levels[level + 1] as usize {
            level += 1;
            span /= fanout;
        }
        // Each key is the last one under the child before it.
        let start = ((node - plan.levels[level] as usize) * fanout + 1) * span - 1 - plan.phase;
        match plan.table.get(start..start + node_len) {
            Some(run) if span == 1 => {
                keys.iter_mut().zip(run).for_each(|(key, &bits)| *key = codec.encode(bits));
            }
            _ => {
                for (child, key) in keys.iter_mut().enumerate() {
                    let bits = plan.table.get(start + child * span);
                    *key = bits.map_or(K::MAX, |&bits| codec.encode(bits));
                }
            }
        }
    }
}

/// Values on their way through a search. A value's place is the number of keys below its bound.
#[repr(align(64))]
struct Batch<K> {
    bounds: [K; LOCKSTEP],
    /// The node that each has reached, and in the end the group of `gap` positions.
    nodes: [u32; LOCKSTEP],
    /// For each value, a bit for each key of a cache line that is below its bound. Storing these and
    /// counting them a vector at a time is quicker than counting each.
    below: [u8; LOCKSTEP * 8],
}

impl<K: Word> Batch<K> {
    const MASK_BYTES: usize = SearchPlan::<K>::NODE / 8;

    /// Compares the bound of value `index` with a cache line of keys, or of elements given a codec.
    ///
    /// # Safety
    /// A cache line's length is readable at `line`.
    #[inline(always)]
    unsafe fn compare<S: Simd>(
        &mut self,
        simd: S,
        index: usize,
        line: *const K,
        codec: Option<&Codec<K>>,
    ) {
        let bound = splat(simd, self.bounds[index]);
        let mut below = 0;
        for first in (0..SearchPlan::<K>::NODE).step_by(V::<S, K>::LEN) {
            // SAFETY: the caller's promise.
            let mut keys = unsafe { load(simd, line.add(first)) };
            if let Some(codec) = codec {
                keys = codec.encode_vector::<S>(keys);
            }
            below |= keys.simd_lt(bound).to_bitmask() << first;
        }
        self.below[index * Self::MASK_BYTES..][..Self::MASK_BYTES]
            .copy_from_slice(&below.to_le_bytes()[..Self::MASK_BYTES]);
    }

    /// Takes the next values, and says whether any goes after every key.
    #[inline(always)]
    fn set_bounds(
        &mut self,
        codec: &Codec<K>,
        values: &[K],
        after: impl Iterator<Item = bool>,
    ) -> bool {
        let mut any_last = false;
        for ((slot, &value), after) in self.bounds.iter_mut().zip(values).zip(after) {
            let (bound, is_last) = bound(codec, value, after);
            *slot = bound;
            any_last |= is_last;
        }
        any_last
    }

    #[inline(always)]
    fn count_below(&self, index: usize) -> u32 {
        let mut bytes = [0; 8];
        bytes[..Self::MASK_BYTES]
            .copy_from_slice(&self.below[index * Self::MASK_BYTES..][..Self::MASK_BYTES]);
        u64::from_le_bytes(bytes).count_ones()
    }

    #[inline(always)]
    fn pass_root<S: Simd>(&mut self, simd: S, plan: &SearchPlan<'_, K>, len: usize) {
        let width = V::<S, K>::LEN;
        let mut counts = [K::default(); LOCKSTEP];
        let mut keys = [K::default(); CACHE_LINE + 8];
        let mut root_len = 0;
        while let Some(&bits) = plan.table.get((root_len + 1) * plan.root_span - 1 - plan.phase) {
            keys[root_len] = plan.codec.encode(bits);
            root_len += 1;
        }
        // Two vectors at a time, so that neither waits for its own last count.
        let pairs = self.bounds.chunks_exact(2 * width).zip(counts.chunks_exact_mut(2 * width));
        for (bounds, counts) in pairs.take(len.div_ceil(2 * width)) {
            let bounds = [&bounds[..width], &bounds[width..]].map(
                #[inline(always)]
                |half| V::<S, K>::from_slice(simd, half),
            );
            let mut passed = [splat(simd, K::default()); 2];
            for &key in &keys[..root_len] {
                for half in 0..2 {
                    passed[half] = bounds[half]
                        .simd_gt(key)
                        .select(passed[half] + K::truncate(1), passed[half]);
                }
            }
            passed[0].store_slice(&mut counts[..width]);
            passed[1].store_slice(&mut counts[width..]);
        }
        let last = plan.last_node(0);
        for (node, count) in self.nodes.iter_mut().zip(counts) {
            *node = u32::from(count.into() as u8).min(last);
        }
    }

    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, plan: &SearchPlan<'_, K>, tree: &[K], len: usize) {
        let node_len = SearchPlan::<K>::NODE;
        let fanout = SearchPlan::<K>::FANOUT as u32;
        for level in 0..plan.depth {
            let first = plan.levels[level];
            let end = plan.levels[level + 1];
            let keys = &tree[first as usize * node_len..end as usize * node_len];

            let line = |node: u32| keys.as_ptr().wrapping_add(node as usize * node_len);
            if size_of_val(keys) > CACHED_BYTES {
                self.nodes[..len].iter().for_each(|&node| prefetch(line(node)));
            }
            for eight in (0..LOCKSTEP / 8).take(len.div_ceil(8)) {
                for index in eight * 8..eight * 8 + 8 {
                    // SAFETY: the node is one of this level's.
                    unsafe { self.compare(simd, index, line(self.nodes[index]), None) };
                }
            }
            let last = plan.last_node(level + 1);
            for index in 0..LOCKSTEP {
                self.nodes[index] =
                    (self.nodes[index] * fanout + self.count_below(index)).min(last);
            }
        }
    }

    /// Turns the group that each value has reached into its place in the table.
    #[inline(always)]
    fn finish<S: Simd>(
        &mut self,
        simd: S,
        plan: &SearchPlan<'_, K>,
        is_far: bool,
        places: &mut [i64],
    ) {
        let table = plan.table;
        let codec = plan.codec;
        let phase = plan.phase;
        let line = SearchPlan::<K>::NODE;
        let mut span = plan.gap;
        let len = places.len().min(LOCKSTEP);
        let places = &mut places[..len];
        places
            .iter_mut()
            .zip(&self.nodes)
            .for_each(|(place, &node)| *place = i64::from(node) << span.ilog2());
        if span == 1 {
            return;
        }
        loop {
            if is_far && table.len() > 32 * line {
                let next =
                    table.as_ptr().wrapping_add((span / 2).max(line) - 1).wrapping_sub(phase);
                places.iter().for_each(|&place| prefetch(next.wrapping_add(place as usize)));
            }
            if span == line {
                break;
            }
            span /= 2;
            for (place, &bound) in places.iter_mut().zip(&self.bounds) {
                let probe = table[(*place as usize + span - 1 - phase).min(table.len() - 1)];
                *place +=
                    std::hint::select_unpredictable(codec.encode(probe) < bound, span as i64, 0);
            }
        }
        let last =
            table.len().checked_sub(line).expect("a shorter table is all in the root") as i64;
        places.iter_mut().for_each(|place| *place = (*place - phase as i64).max(0).min(last));
        for (index, &start) in places.iter().enumerate() {
            // SAFETY: a line's length from `start` is within the table.
            unsafe { self.compare(simd, index, table.as_ptr().add(start as usize), Some(&codec)) };
        }
        for (index, place) in places.iter_mut().enumerate() {
            *place += i64::from(self.count_below(index));
        }
    }
}

#[inline(always)]
fn bisect<K: Word>(codec: &Codec<K>, table: &[K], bound: K) -> usize {
    table.partition_point(|&bits| codec.encode(bits) < bound)
}

/// The places of two bounds, which are likely to be just past the `recent` ones.
#[inline(always)]
fn stretch_between<S: Simd, K: Word>(
    simd: S,
    codec: &Codec<K>,
    table: &[K],
    (low, high): (K, K),
    recent: Range<usize>,
) -> Range<usize> {
    let guess = recent.end
        ..table.len().min(recent.end + 2 * recent.len().min(LOCKSTEP * SearchPlan::<K>::NODE) + 16);
    let is_below =
        |place: usize, bound: K| table.get(place).is_some_and(|&bits| codec.encode(bits) < bound);
    if (guess.start == 0 || is_below(guess.start - 1, low)) && !is_below(guess.end, high) {
        return guess.start..guess.start + count_below(simd, codec, &table[guess], high);
    }
    let start = bisect(codec, table, low);
    start..bisect(codec, table, high).max(start)
}

/// The bound of a value, and whether it goes after every key, which no bound can say.
#[inline(always)]
fn bound<K: Word>(codec: &Codec<K>, value: K, after: bool) -> (K, bool) {
    let key = codec.encode(value);
    let highest = codec.highest_tie(codec.encode(value));
    (if after { highest.next() } else { codec.lowest_tie(key) }, after & (highest == K::MAX))
}

#[inline(always)]
pub fn search<S: Simd, K: Word>(
    simd: S,
    plan: &SearchPlan<'_, K>,
    tree: &[K],
    values: &[K],
    sides: Sides<'_>,
    found: &mut [i64],
) {
    let codec = plan.codec;
    let table = plan.table;
    let mut recent = 0..0;
    if values.len() < FEW_VALUES {
        for (index, (&value, found)) in values.iter().zip(found).enumerate() {
            let after = matches!(sides.skip(index), Sides::Same(true) | Sides::Each([true, ..]));
            let (bound, is_last) = bound(&codec, value, after);
            *found = if is_last { table.len() } else { bisect(&codec, table, bound) } as i64;
        }
        return;
    }
    let mut batch =
        Batch { bounds: [K::default(); LOCKSTEP], nodes: [0; LOCKSTEP], below: [0; LOCKSTEP * 8] };
    let same = [matches!(sides, Sides::Same(true)); LOCKSTEP];
    for (index, (values, found)) in
        values.chunks(LOCKSTEP).zip(found.chunks_mut(LOCKSTEP)).enumerate()
    {
        values.chunks(SearchPlan::<K>::NODE).for_each(read_ahead);
        found.chunks(CACHE_LINE / 8).for_each(read_ahead);
        let after = if let Sides::Each(after) = sides { &after[index * LOCKSTEP..] } else { &same };
        let any_last = match sides {
            Sides::Same(false) => batch.set_bounds(&codec, values, std::iter::repeat(false)),
            _ => batch.set_bounds(&codec, values, after.iter().copied()),
        };
        let mut plan = plan;
        let mut stretch = None;
        let mut start = 0;
        if plan.by_stretches {
            let bounds = &batch.bounds[..values.len()];
            let KeyRange { lowest, highest, .. } = key_range(simd, &Codec::identity(), bounds);
            recent = stretch_between(simd, &codec, table, (lowest, highest), recent);
            start = recent.start;
            plan = stretch.insert(SearchPlan::without_tree(&table[recent.clone()], codec));
        }
        batch.pass_root(simd, plan, values.len());
        batch.descend(simd, plan, tree, values.len());
        batch.finish(simd, plan, size_of_val(table) > CACHED_BYTES, found);
        if start > 0 {
            found.iter_mut().for_each(|found| *found += start as i64);
        }
        if any_last {
            for ((found, &value), &after) in found.iter_mut().zip(values).zip(after) {
                *found = if bound(&codec, value, after).1 { table.len() as i64 } else { *found };
            }
        }
    }
}

#[inline(always)]
pub fn match_places<S: Simd, K: Word>(
    _: S,
    codec: &Codec<K>,
    table: &[K],
    values: &[K],
    places: &[i64],
    invert: bool,
    matches: &mut [u8],
) {
    let codec = *codec;
    let last = table.len() - 1;
    let mut found = [K::default(); LOCKSTEP];
    let batches = values.chunks(LOCKSTEP).zip(places.chunks(LOCKSTEP));
    for ((values, places), matches) in batches.zip(matches.chunks_mut(LOCKSTEP)) {
        found
            .iter_mut()
            .zip(places)
            .for_each(|(found, &place)| *found = table[last.min(place as usize)]);
        for ((matches, &found), &value) in matches.iter_mut().zip(&found).zip(values) {
            *matches = u8::from((codec.tie_key(found) == codec.tie_key(value)) != invert);
        }
    }
}
