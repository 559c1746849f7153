//! The median of the slopes between all pairs of points, without holding the pairs of a long series.
//!
//! Put the points in order of `y - t * x`. Two points change places just when `t` passes the slope
//! between them, so the slopes between two values of `t` are the inversions between two such orders. A
//! merge sort counts those, and can list an even sample of them. Each sample narrows the interval, until
//! its slopes are few enough to hold (Matoušek, 1991; Dillencourt, Mount and Netanyahu, 1992).

use bytemuck::{cast_slice, cast_slice_mut};
use nthdim_core::{DType, Result, parallel};
use nthdim_kernels::bins::slopes_from;
use nthdim_order::{Key, Wanted};

use crate::order::codec;
use crate::order::scratch::Scratch;

/// The scratch for each point of a long series: its coordinates as read and as kept, its key, its place
/// in five orders, and four slopes with their keys.
pub const POINT_BYTES: usize = 192;
/// This many slopes are held at once, or four for each point. It covers the days of a year.
const MOST_HELD: usize = 67_000;
/// A computed slope is within this share of the true one.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// The points of a series, in order of `x`, and then of `y`.
#[derive(Default)]
pub struct Points {
    x: Vec<f64>,
    y: Vec<f64>,
    slopes: Vec<f64>,
    keys: Scratch,
}

/// The order of the points at some `t`, and how many slopes are below that.
struct Bound {
    order: Vec<usize>,
    below: u64,
}

impl Points {
    /// Takes the points that have no NaN.
    pub fn set(&mut self, x: &[f64], y: &[f64]) {
        self.x.clear();
        self.y.clear();
        let present = x
            .iter()
            .zip(y)
            .filter(|(x, y)| !x.is_nan() && !y.is_nan())
            .map(|(&x, &y)| (x + 0.0, y + 0.0));
        if x.is_sorted_by(|a, b| a < b) {
            present.for_each(|point| self.push(point));
        } else {
            let mut points: Vec<(f64, f64)> = present.collect();
            points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
            points.into_iter().for_each(|point| self.push(point));
        }
    }

    fn push(&mut self, (x, y): (f64, f64)) {
        self.x.push(x);
        self.y.push(y);
    }

    pub fn len(&self) -> usize {
        self.x.len()
    }

    /// NaN if no two points differ in `x`, or if a slope is NaN.
    pub fn median_slope(&mut self) -> Result<f64> {
        let pairs = |len: usize| len as u64 * (len as u64).saturating_sub(1) / 2;
        let count = pairs(self.len())
            - self.x.chunk_by(|a, b| a == b).map(|alike| pairs(alike.len())).sum::<u64>();
        if count == 0 {
            return Ok(f64::NAN);
        }
        let ranks = [(count - 1) / 2, count / 2];
        let [lower, upper] = if count <= self.most_held() {
            self.slopes.resize(count as usize, 0.0);
            slopes_from(&self.x, &self.y, &mut self.slopes);
            self.select(ranks)?
        } else if self.x.iter().chain(&self.y).all(|number| number.is_finite()) {
            self.narrow(ranks, count)?
        } else {
            [f64::NAN; 2]
        };
        Ok(lower.midpoint(upper))
    }

    fn most_held(&self) -> u64 {
        MOST_HELD.max(4 * self.len()) as u64
    }

    /// The held slopes with these ascending ranks, or NaN if any is NaN.
    fn select(&mut self, ranks: [u64; 2]) -> Result<[f64; 2]> {
        let codec = codec::<i64>(DType::F64, false);
        let ranks = ranks.map(|rank| rank as usize);
        let keys = self.keys.get(self.slopes.len())?;
        if i64::encode(&codec, cast_slice(&self.slopes), keys) > 0 {
            return Ok([f64::NAN; 2]);
        }
        i64::arrange(keys, cast_slice_mut(&mut self.slopes), Wanted::Ranks(&ranks));
        Ok(ranks.map(|rank| f64::from_bits(codec.decode(keys[rank]) as u64)))
    }

    /// The slopes with two equal or neighbouring ranks, among all `count`.
    fn narrow(&mut self, ranks: [u64; 2], count: u64) -> Result<[f64; 2]> {
        let mut low = Bound { order: (0..self.len()).collect(), below: 0 };
        let mut high = Bound { order: low.order.clone(), below: count };
        high.order.sort_by(|&a, &b| self.x[b].total_cmp(&self.x[a]));
        loop {
            let inside = high.below - low.below;
            let step = inside.div_ceil(self.most_held());
            self.hold_slopes_between(&low, &high, step)?;
            if step == 1 {
                return self.select(ranks.map(|rank| rank - low.below));
            }
            // The sample suggests a slope on either side of the wanted ones.
            let held = self.slopes.len() as u64;
            let middle = (ranks[0] - low.below) / step;
            let margin = 2 * held.isqrt();
            let pivots =
                self.select([middle.saturating_sub(margin), (middle + margin).min(held - 1)])?;
            for pivot in pivots {
                let gap = (pivot.abs() * ROUNDING).max(f64::MIN_POSITIVE.sqrt());
                let [before, after] = [self.bound(pivot - gap)?, self.bound(pivot + gap)?];
                let is_at_pivot = ranks.map(|rank| (before.below..after.below).contains(&rank));
                match is_at_pivot {
                    [true, true] => return Ok([pivot; 2]),
                    [true, false] => return Ok([pivot, self.narrow([ranks[1]; 2], count)?[0]]),
                    [false, true] => return Ok([self.narrow([ranks[0]; 2], count)?[0], pivot]),
                    [false, false] if ranks[0] < before.below && before.below < high.below => {
                        high = before
                    }
                    [false, false] if ranks[0] >= after.below && after.below > low.below => {
                        low = after
                    }
                    [false, false] => {}
                }
            }
            // Only slopes that overflow can fail to narrow the interval.
            if high.below - low.below == inside {
                return Ok([f64::NAN; 2]);
            }
        }
    }

    fn bound(&self, t: f64) -> Result<Bound> {
        // `y - t * x` as the sum of two floats, since one would round away the order of near ties.
        let key = |(point, (&x, &y)): (usize, (&f64, &f64))| {
            let product = -t * x;
            let (sum, error) = two_sum(y, product);
            let (high, low) = two_sum(sum, error + (-t).mul_add(x, -product));
            (high + 0.0, low + 0.0, point)
        };
        let mut keys: Vec<_> = self.x.iter().zip(&self.y).enumerate().map(key).collect();
        keys.sort_unstable_by(|a, b| {
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(&b.2))
        });
        let order: Vec<usize> = keys.into_iter().map(|key| key.2).collect();
        let mut below = 0;
        for_each_inversion(order.clone(), |earlier, _| below += earlier.len() as u64)?;
        Ok(Bound { order, below })
    }

    /// Holds one of every `step` slopes between the two bounds.
    fn hold_slopes_between(&mut self, low: &Bound, high: &Bound, step: u64) -> Result<()> {
        let mut places = vec![0; self.len()];
        low.order.iter().enumerate().for_each(|(place, &point)| places[point] = place);
        self.slopes.clear();
        let mut skipped = step as usize / 2;
        for_each_inversion(
            high.order.iter().map(|&point| places[point]).collect(),
            |earlier, later| {
                while skipped < earlier.len() {
                    let [a, b] = [earlier[skipped], later].map(|place| low.order[place]);
                    self.slopes.push((self.y[a] - self.y[b]) / (self.x[a] - self.x[b]));
                    skipped += step as usize;
                }
                skipped -= earlier.len();
            },
        )?;
        // Rounding may swap a few pairs more than were counted, but no rank may be lacking.
        let last = self.slopes.last().copied().unwrap_or(f64::NAN);
        self.slopes.resize(self.slopes.len().max(((high.below - low.below) / step) as usize), last);
        Ok(())
    }
}

/// A rounded sum, and what the rounding lost (Knuth).
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// Merge sorts `numbers`, and hands `visit` each one with the greater ones that it overtakes in a merge.
fn for_each_inversion(
    mut numbers: Vec<usize>,
    mut visit: impl FnMut(&[usize], usize),
) -> Result<()> {
    let mut merged = numbers.clone();
    let mut run = 1;
    while run < numbers.len() {
        parallel::check_interrupt()?;
        for (both, merged) in numbers.chunks(2 * run).zip(merged.chunks_mut(2 * run)) {
            let (mut earlier, mut later) = both.split_at(run.min(both.len()));
            for place in merged {
                let takes_later = later
                    .first()
                    .is_some_and(|next| earlier.first().is_none_or(|first| next < first));
                let from = if takes_later { &mut later } else { &mut earlier };
                *place = *from.split_off_first().expect("both runs fill the merged one");
                if takes_later {
                    visit(earlier, *place);
                }
            }
        }
        std::mem::swap(&mut numbers, &mut merged);
        run *= 2;
    }
    Ok(())
}
