//! Robust statistics of sorted lanes. What survives clipping or trimming is a range of ranks.
//!
//! Each is written for `W` lanes side by side, so that its loops become vector instructions. A long
//! lane is the case of one.

use std::array::from_fn;
use std::hint::select_unpredictable as select;

use fearless_simd::prelude::*;

use crate::vector::V;
use crate::{Codec, Encoding, Word};

/// Sorted lanes. Rank `r` of lane `l` is the key `keys[r * stride + l]`.
#[derive(Clone, Copy)]
pub struct SortedLanes<'a, K> {
    /// One lane with a stride of 1, or a tile from [`Key::sort_tile`](crate::Key::sort_tile).
    pub keys: &'a [K],
    /// The distance between two ranks.
    pub stride: usize,
    /// How the elements are read.
    pub encoding: Encoding,
    /// For each lane, how many of its first ranks count.
    pub counts: &'a [usize],
}

/// A statistic that outliers hardly change.
#[derive(Clone, Copy, Debug)]
pub enum Estimator {
    /// The mean, the median and the standard deviation of what is left by sigma clipping.
    Clipped(Clipping),
    /// The median distance from the median, which is first rounded to float32 if `is_single`.
    #[allow(missing_docs)]
    MedianDeviation { is_single: bool },
    /// The mean without this proportion of the elements at each end.
    TrimmedMean(f64),
}

/// Rounds that each drop the elements which lie too many standard deviations from the median.
#[derive(Clone, Copy, Debug)]
pub struct Clipping {
    /// How many are allowed below the median.
    pub lower: f64,
    /// How many are allowed above it.
    pub upper: f64,
    /// The most rounds.
    pub rounds: usize,
    /// Whether the limits of the last round apply to all elements, so that a dropped one may return.
    pub readmits: bool,
}

/// For each lane, the ranks from `start` to just before `end`.
#[derive(Clone, Copy, PartialEq)]
struct Ranges<const W: usize> {
    start: [i64; W],
    end: [i64; W],
}

impl<const W: usize> Ranges<W> {
    #[inline(always)]
    fn lens(&self) -> [f64; W] {
        from_fn(|lane| (self.end[lane] - self.start[lane]).max(0) as f64)
    }

    #[inline(always)]
    fn within(self, outer: Self) -> Self {
        let start = from_fn(|lane| self.start[lane].max(outer.start[lane]));
        Self { start, end: from_fn(|lane| self.end[lane].min(outer.end[lane])) }
    }
}

/// For each lane, the number of `rows` for which `holds` is true. Once it is false it must stay so.
#[inline(always)]
fn count_while<'a, const W: usize>(
    rows: impl Iterator<Item = &'a [f64; W]>,
    holds: impl Fn(usize, f64) -> bool,
) -> [i64; W] {
    let mut counts = [0; W];
    for row in rows {
        let mut any = 0;
        for lane in 0..W {
            let one = i64::from(holds(lane, row[lane]));
            counts[lane] += one;
            any |= one;
        }
        if any == 0 {
            break;
        }
    }
    counts
}

/// The values of sorted lanes, one row for each rank. Missing values are NaN.
struct Values<'a, const W: usize>(&'a [[f64; W]]);

impl<const W: usize> Values<'_, W> {
    /// The ranks of the values from `low` to `high`. Few lie outside, so they are counted from both ends.
    #[inline(always)]
    fn between(&self, low: [f64; W], high: [f64; W]) -> Ranges<W> {
        let start = count_while(self.0.iter(), |lane, value| value < low[lane]);
        let above =
            count_while(self.0.iter().rev(), |lane, value| (value > high[lane]) | value.is_nan());
        Ranges { start, end: above.map(|above| self.0.len() as i64 - above) }
    }

    #[inline(always)]
    fn medians(&self, ranges: &Ranges<W>) -> [f64; W] {
        from_fn(|lane| match (ranges.start[lane] as usize, ranges.end[lane] as usize) {
            (start, end) if start >= end => f64::NAN,
            (start, end) => {
                self.0[(start + end - 1) / 2][lane].midpoint(self.0[(start + end) / 2][lane])
            }
        })
    }

    /// The means of the distances from `centres`, and of their squares.
    #[inline(always)]
    fn moments(&self, ranges: &Ranges<W>, centres: [f64; W]) -> [[f64; W]; 2] {
        let mut sums = [0.0; W];
        let mut squares = [0.0; W];
        for (rank, row) in (0..).zip(self.0) {
            for lane in 0..W {
                let is_inside = (ranges.start[lane] <= rank) & (rank < ranges.end[lane]);
                let distance = select(is_inside, row[lane] - centres[lane], 0.0);
                sums[lane] += distance;
                squares[lane] += distance * distance;
            }
        }
        let lens = ranges.lens();
        [from_fn(|lane| sums[lane] / lens[lane]), from_fn(|lane| squares[lane] / lens[lane])]
    }

    /// The means, the medians and the standard deviations.
    #[inline(always)]
    fn statistics(&self, ranges: &Ranges<W>) -> [[f64; W]; 3] {
        let medians = self.medians(ranges);
        // The mean lies within a standard deviation of the median, so little cancels here.
        let [shifts, squares] = self.moments(ranges, medians);
        let deviations = from_fn(|lane| (squares[lane] - shifts[lane] * shifts[lane]).sqrt());
        [from_fn(|lane| medians[lane] + shifts[lane]), medians, deviations]
    }

    #[inline(always)]
    fn clipped(&self, clipping: Clipping) -> [[f64; W]; 3] {
        let finite = self.between([f64::MIN; W], [f64::MAX; W]);
        let mut kept = finite;
        let mut allowed = finite;
        let mut statistics = self.statistics(&kept);
        for _ in 0..clipping.rounds {
            let [_, medians, deviations] = statistics;
            // Small counts can lie exactly on a limit, and no rounding may put them outside.
            let deviations = deviations.map(|deviation| deviation * (1.0 + 8.0 * f64::EPSILON));
            let low = from_fn(|lane| medians[lane] - clipping.lower * deviations[lane]);
            let high = from_fn(|lane| medians[lane] + clipping.upper * deviations[lane]);
            allowed = self.between(low, high).within(finite);
            if allowed.within(kept) == kept {
                break;
            }
            kept = allowed.within(kept);
            statistics = self.statistics(&kept);
        }
        if clipping.readmits && allowed != kept { self.statistics(&allowed) } else { statistics }
    }

    /// The distance from `centres` that has this rank. The elements up to that distance are neighbours in
    /// the order, so it is the least reach of any run of one more element than the rank.
    #[inline(always)]
    fn distances(&self, centres: [f64; W], rank: usize) -> [f64; W] {
        let mut least = [f64::INFINITY; W];
        for (first, last) in self.0.iter().zip(&self.0[rank..]) {
            for lane in 0..W {
                let below = centres[lane] - first[lane];
                let above = last[lane] - centres[lane];
                // A run that ends in a NaN has a reach of NaN, which is never the least.
                let reach = select(below > above, below, above);
                least[lane] = select(reach < least[lane], reach, least[lane]);
            }
        }
        least
    }

    #[inline(always)]
    fn median_deviations(&self, counts: [i64; W], is_single: bool) -> [f64; W] {
        let medians = self.medians(&Ranges { start: [0; W], end: counts });
        let medians =
            if is_single { medians.map(|median| (median as f32).into()) } else { medians };
        let mut deviations = [f64::NAN; W];
        let mut pending: [i64; W] =
            from_fn(|lane| if medians[lane].is_finite() { counts[lane] } else { 0 });
        while let Some(count @ 1..) = pending.into_iter().max() {
            let lower = self.distances(medians, (count as usize - 1) / 2);
            let upper =
                if count % 2 == 1 { lower } else { self.distances(medians, count as usize / 2) };
            for lane in 0..W {
                let is_done = pending[lane] == count;
                deviations[lane] =
                    select(is_done, lower[lane] / 2.0 + upper[lane] / 2.0, deviations[lane]);
                pending[lane] = select(is_done, 0, pending[lane]);
            }
        }
        deviations
    }

    #[inline(always)]
    fn trimmed_means(&self, counts: [i64; W], proportion: f64) -> [f64; W] {
        let start: [i64; W] = from_fn(|lane| (proportion * counts[lane] as f64) as i64);
        self.moments(&Ranges { start, end: from_fn(|lane| counts[lane] - start[lane]) }, [0.0; W])
            [0]
    }
}

/// Calls `$function` for as many lanes at a time as a vector has float64s, or else for a single lane.
macro_rules! side_by_side {
    ($lanes:ident, $function:ident($($argument:expr),*)) => {
        match V::<S, i64>::LEN {
            _ if $lanes.stride == 1 => $function::<K, 1>($($argument),*),
            2 => $function::<K, 2>($($argument),*),
            4 => $function::<K, 4>($($argument),*),
            _ => $function::<K, 8>($($argument),*),
        }
    };
}

impl<K: Word> SortedLanes<'_, K> {
    /// The rows of keys of the `W` lanes from `first` on, and their counts. Lanes past the last are empty.
    #[inline(always)]
    fn part<const W: usize>(&self, first: usize) -> (impl Iterator<Item = [K; W]>, [i64; W]) {
        let rows = self.keys.chunks_exact(self.stride);
        let rows =
            rows.map(move |row| *row[first..].first_chunk().expect("a tile is whole vectors"));
        (rows, from_fn(|lane| self.counts.get(first + lane).map_or(0, |&count| count as i64)))
    }
}

#[inline(always)]
pub fn estimate<S: Simd, K: Word>(
    _: S,
    lanes: SortedLanes<'_, K>,
    estimator: Estimator,
    room: &mut [f64],
    results: &mut [f64],
) {
    side_by_side!(lanes, estimate_each(lanes, estimator, room, results));
}

#[inline(always)]
fn estimate_each<K: Word, const W: usize>(
    lanes: SortedLanes<'_, K>,
    estimator: Estimator,
    room: &mut [f64],
    results: &mut [f64],
) {
    let codec = Codec::<K>::new(lanes.encoding, false);
    let values = &mut room.as_chunks_mut::<W>().0[..lanes.keys.len() / lanes.stride];
    let each = if matches!(estimator, Estimator::Clipped(_)) { 3 } else { 1 };
    for (first, results) in (0..).step_by(W).zip(results.chunks_mut(W * each)) {
        let (rows, counts) = lanes.part::<W>(first);
        crate::widen::with_conversion!(K, lanes.encoding, to_float => {
            for (values, keys) in values.iter_mut().zip(rows) {
                *values = from_fn(|lane| to_float(codec.decode(keys[lane])));
            }
        });
        let values = Values(values);
        let single = match estimator {
            Estimator::MedianDeviation { is_single } => values.median_deviations(counts, is_single),
            Estimator::TrimmedMean(proportion) => values.trimmed_means(counts, proportion),
            Estimator::Clipped(clipping) => {
                let statistics = values.clipped(clipping);
                for (lane, results) in results.chunks_exact_mut(each).enumerate() {
                    results.copy_from_slice(&statistics.map(|statistic| statistic[lane]));
                }
                continue;
            }
        };
        results.copy_from_slice(&single[..results.len()]);
    }
}

#[inline(always)]
pub fn find_modes<S: Simd, K: Word>(_: S, lanes: SortedLanes<'_, K>, modes: &mut [[i64; 2]]) {
    side_by_side!(lanes, find_each_mode(lanes, modes));
}

#[inline(always)]
fn find_each_mode<K: Word, const W: usize>(lanes: SortedLanes<'_, K>, modes: &mut [[i64; 2]]) {
    let codec = Codec::<K>::new(lanes.encoding, false);
    for (first, modes) in (0..).step_by(W).zip(modes.chunks_mut(W)) {
        let (rows, counts) = lanes.part::<W>(first);
        let mut previous = [0i64; W];
        let mut run = [0i64; W];
        let mut longest = [0i64; W];
        let mut commonest = [0i64; W];
        for (rank, keys) in (0..).zip(rows) {
            for lane in 0..W {
                let tie: i64 = codec.lowest_tie(keys[lane]).into();
                run[lane] =
                    select(tie == previous[lane], run[lane], 0) + i64::from(rank < counts[lane]);
                previous[lane] = tie;
                // A lane in which nothing counts gives its first element, which is missing.
                let wins = (run[lane] > longest[lane]) | (rank == 0);
                commonest[lane] = select(wins, keys[lane].into(), commonest[lane]);
                longest[lane] = longest[lane].max(run[lane]);
            }
        }
        for (lane, mode) in modes.iter_mut().enumerate() {
            *mode = [codec.decode(K::truncate(commonest[lane])).into(), longest[lane]];
        }
    }
}
