//! Finding the places of many values in a sorted table.
//!
//! A search narrows in three steps: down a static tree of every `gap`-th key, whose nodes are one
//! cache line; by bisection of the table to one cache line; and by counting within that line. The
//! more values there are, the smaller the gap that pays: with few there is no tree, and with very
//! many the tree holds every key. Values go through each step in lockstep, so their misses overlap.

use fearless_simd::prelude::*;

use crate::vector::{CACHE_LINE, V, count, load, prefetch, splat};
use crate::{Codec, Word};

const LOCKSTEP: usize = 64;
/// A tree of every key is a copy of the table, so it is only built for tables up to this size.
const FULL_TREE_BYTES: usize = 16 << 20;
/// Enough for 2^63 keys in nodes of 8.
const MAX_DEPTH: usize = 20;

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

/// How a number of values will be looked up in a table.
#[derive(Clone, Debug)]
pub struct SearchPlan<'a, K> {
    table: &'a [K],
    codec: Codec<K>,
    /// Positions count from this far before the table, so that their groups are cache lines.
    phase: usize,
    gap: usize,
    depth: usize,
    /// The first node of each level of the tree, the root first, and then the number of nodes.
    levels: [usize; MAX_DEPTH + 1],
}

impl<'a, K: Word> SearchPlan<'a, K> {
    const NODE: usize = CACHE_LINE / size_of::<K>();
    const FANOUT: usize = Self::NODE + 1;

    /// The plan for `values` lookups in `table`.
    #[inline]
    pub fn new(table: &'a [K], codec: Codec<K>, values: usize) -> Self {
        let len = table.len();
        let gap =
            if values >= LOCKSTEP && values >= 2 * len && size_of_val(table) <= FULL_TREE_BYTES {
                1
            } else if values >= LOCKSTEP {
                (len / values).next_power_of_two().max(Self::NODE)
            } else {
                (len + Self::NODE).next_power_of_two()
            };
        let phase = if gap == 1 { 0 } else { table.as_ptr().addr() % CACHE_LINE / size_of::<K>() };
        let mut plan = Self { table, codec, phase, gap, depth: 0, levels: [0; MAX_DEPTH + 1] };
        let groups = ((len + phase) >> gap.ilog2()) + 1;
        let mut covered = 1;
        while covered < groups {
            (plan.depth, covered) = (plan.depth + 1, covered * Self::FANOUT);
        }
        for level in 0..plan.depth {
            plan.levels[level + 1] = plan.levels[level] + groups.div_ceil(covered);
            covered /= Self::FANOUT;
        }
        plan
    }

    /// The number of keys in the tree, a whole number of cache lines.
    #[inline]
    pub fn tree_len(&self) -> usize {
        self.levels[self.depth] * Self::NODE
    }
}

#[inline(always)]
pub fn build_tree<S: Simd, K: Word>(_: S, plan: &SearchPlan<'_, K>, first: usize, part: &mut [K]) {
    let (node_len, fanout, codec) = (SearchPlan::<K>::NODE, SearchPlan::<K>::FANOUT, plan.codec);
    let (mut level, mut span) = (0, plan.gap * fanout.pow(plan.depth.saturating_sub(1) as u32));
    for (node, keys) in (first / node_len..).zip(part.chunks_exact_mut(node_len)) {
        while node >= plan.levels[level + 1] {
            (level, span) = (level + 1, span / fanout);
        }
        // Each key is the last one under the child before it.
        let start = ((node - plan.levels[level]) * fanout + 1) * span - 1 - plan.phase;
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

/// Counts the keys below `bound` in the cache line at `line`, after `encode`.
///
/// # Safety
/// A cache line's length is readable at `line`.
#[inline(always)]
unsafe fn count_in_line<S: Simd, K: Word>(
    simd: S,
    line: *const K,
    codec: Option<&Codec<K>>,
    bound: K,
) -> usize {
    let (bound, mut below) = (splat(simd, bound), 0);
    for vector in 0..SearchPlan::<K>::NODE / V::<S, K>::LEN {
        // SAFETY: the caller's promise.
        let mut keys = unsafe { load(simd, line.add(vector * V::<S, K>::LEN)) };
        if let Some(codec) = codec {
            keys = codec.encode_vector::<S>(keys);
        }
        below += count(keys.simd_lt(bound));
    }
    below
}

/// Sets each place to the number of whole gaps that are below its bound.
#[inline(always)]
fn descend<S: Simd, K: Word>(
    simd: S,
    plan: &SearchPlan<'_, K>,
    tree: &[K],
    bounds: &[K],
    places: &mut [usize],
) {
    let (node_len, fanout) = (SearchPlan::<K>::NODE, SearchPlan::<K>::FANOUT);
    places.fill(0);
    for level in 0..plan.depth {
        let nodes = &tree[plan.levels[level] * node_len..plan.levels[level + 1] * node_len];
        let (last, children) = (nodes.len() / node_len - 1, nodes.as_ptr_range().end);
        let far = level + 1 < plan.depth && nodes.len() * fanout * size_of::<K>() > 32 << 10;
        for (place, &bound) in places.iter_mut().zip(bounds) {
            let node = (*place).min(last);
            // SAFETY: the node is one of this level's.
            let below =
                unsafe { count_in_line(simd, nodes.as_ptr().add(node * node_len), None, bound) };
            *place = node * fanout + below;
            if far {
                prefetch(children.wrapping_add(*place * node_len));
            }
        }
    }
}

/// Turns the number of gaps below each bound into the number of elements below it.
#[inline(always)]
fn finish_in_table<S: Simd, K: Word>(
    simd: S,
    plan: &SearchPlan<'_, K>,
    bounds: &[K],
    places: &mut [usize],
) {
    let (table, codec, phase, line) = (plan.table, plan.codec, plan.phase, SearchPlan::<K>::NODE);
    if table.len() < line {
        for (place, &bound) in places.iter_mut().zip(bounds) {
            *place = crate::scan::count_below(simd, &codec, table, bound);
        }
        return;
    }
    let ahead = |place: usize, span: usize| {
        prefetch(table.as_ptr().wrapping_add(place + (span / 2).max(line) - 1).wrapping_sub(phase));
    };
    let mut span = plan.gap;
    for place in places.iter_mut() {
        *place *= span;
        ahead(*place, span);
    }
    while span > line {
        span /= 2;
        for (place, &bound) in places.iter_mut().zip(bounds) {
            let probe = table[(*place + span - 1 - phase).min(table.len() - 1)];
            *place += std::hint::select_unpredictable(codec.encode(probe) < bound, span, 0);
            ahead(*place, span);
        }
    }
    for (place, &bound) in places.iter_mut().zip(bounds) {
        let start = place.saturating_sub(phase).min(table.len() - line);
        // SAFETY: a line's length from `start` is within the table.
        *place =
            start + unsafe { count_in_line(simd, table.as_ptr().add(start), Some(&codec), bound) };
    }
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
    let (codec, len) = (plan.codec, plan.table.len());
    let (mut bounds, mut places) = ([K::default(); LOCKSTEP], [0; LOCKSTEP]);
    let same = [matches!(sides, Sides::Same(true)); LOCKSTEP];
    for (batch, (values, found)) in
        values.chunks(LOCKSTEP).zip(found.chunks_mut(LOCKSTEP)).enumerate()
    {
        let after = if let Sides::Each(after) = sides { &after[batch * LOCKSTEP..] } else { &same };
        let (bounds, places) = (&mut bounds[..values.len()], &mut places[..values.len()]);
        // A value's place is the number of keys below its bound. No bound is above the highest key.
        let mut last = [false; LOCKSTEP];
        for (((bound, last), &value), &after) in
            bounds.iter_mut().zip(&mut last).zip(values).zip(after)
        {
            let key = codec.encode(value);
            *last = after & (codec.highest_tie(key) == K::MAX);
            *bound = if after { codec.highest_tie(key).next() } else { codec.lowest_tie(key) };
        }
        descend(simd, plan, tree, bounds, places);
        if plan.gap > 1 {
            finish_in_table(simd, plan, bounds, places);
        }
        for ((found, &place), &last) in found.iter_mut().zip(&*places).zip(&last) {
            *found = if last { len } else { place } as i64;
        }
    }
}
