//! Passes over values that have weights. Their sums are the same on every instruction set.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::isa::dispatch;
use crate::vector::read_ahead;

/// What is known of some weights. Only those of values that are not NaN are added up.
#[derive(Clone, Copy, Debug, Default)]
pub struct WeightTotals {
    /// Their sum.
    pub total: f64,
    /// The sum of their squares, after each was multiplied by a scale.
    pub squares: f64,
    /// Whether a value is NaN.
    pub has_missing: bool,
    /// Whether a weight is negative or not finite.
    pub has_invalid: bool,
    /// Whether a weight is not a whole number, so that sums may be rounded.
    pub has_fraction: bool,
}

/// The weights in and below a range of values.
#[derive(Clone, Debug, Default)]
pub struct WeightedBand {
    /// The sum for the values below the range.
    pub below: f64,
    /// The sum for those at its lower end.
    pub at_low: f64,
    /// The sum for those at its upper end.
    pub at_high: f64,
    /// The values strictly between the ends.
    pub values: Vec<f64>,
    /// Their weights.
    pub weights: Vec<f64>,
}

/// Runs `visit` on each vector of values and weights. The last is filled up with weightless zeros.
#[inline(always)]
fn for_each_vector<S: Simd>(
    simd: S,
    values: &[f64],
    weights: &[f64],
    mut visit: impl FnMut(f64x8<S>, f64x8<S>),
) {
    let (values, last_values) = values.as_chunks::<8>();
    let (weights, last_weights) = weights.as_chunks::<8>();
    for (values, weights) in values.iter().zip(weights) {
        // Each pass over a block fetches the next, so that memory is busy while the bands are scanned.
        read_ahead(values);
        read_ahead(weights);
        visit(f64x8::from_slice(simd, values), f64x8::from_slice(simd, weights));
    }
    if !last_values.is_empty() {
        let filled =
            |last: &[f64]| f64x8::from_fn(simd, |lane| last.get(lane).copied().unwrap_or(0.0));
        visit(filled(last_values), filled(last_weights));
    }
}

#[inline(always)]
fn sum<S: Simd>(vector: f64x8<S>) -> f64 {
    vector.as_slice().iter().sum()
}

impl WeightTotals {
    /// Those of `weights`, which belong to `values`.
    pub fn of(values: &[f64], weights: &[f64], scale: f64) -> Self {
        dispatch!(simd => {
            let zero = f64x8::splat(simd, 0.0);
            let [mut total, mut squares] = [zero; 2];
            let [mut all_present, mut all_valid, mut all_whole] = [zero.simd_eq(zero); 3];
            for_each_vector(simd, values, weights, #[inline(always)] |values, weights| {
                let is_present = values.simd_eq(values);
                all_present &= is_present;
                all_valid &= weights.simd_ge(0.0) & weights.simd_le(f64::MAX);
                all_whole &= weights.floor().simd_eq(weights);
                let counted = is_present.select(weights, zero);
                total += counted;
                squares += (counted * scale) * (counted * scale);
            });
            Self {
                total: sum(total),
                squares: sum(squares),
                has_missing: !all_present.all_true(),
                has_invalid: !all_valid.all_true(),
                has_fraction: !all_whole.all_true(),
            }
        })
    }

    /// Takes in the totals of further weights.
    pub fn add(&mut self, later: Self) {
        self.total += later.total;
        self.squares += later.squares;
        self.has_missing |= later.has_missing;
        self.has_invalid |= later.has_invalid;
        self.has_fraction |= later.has_fraction;
    }
}

impl WeightedBand {
    /// Takes in more values, for the range from `low` to `high`. If those are equal, `at_high` stays 0.
    pub fn sift(&mut self, low: f64, high: f64, values: &[f64], weights: &[f64]) {
        let distinct_high = if low == high { f64::NAN } else { high };
        for (values, weights) in values.chunks(64 * 8).zip(weights.chunks(64 * 8)) {
            // A bit for each value that lies inside, so that the loop over vectors has no branch.
            let mut is_inside = [0u8; 64];
            dispatch!(simd => {
                let zero = f64x8::splat(simd, 0.0);
                let [mut below, mut at_low, mut at_high] = [zero; 3];
                let mut vector = 0;
                for_each_vector(simd, values, weights, #[inline(always)] |values, weights| {
                    below += values.simd_lt(low).select(weights, zero);
                    at_low += values.simd_eq(low).select(weights, zero);
                    at_high += values.simd_eq(distinct_high).select(weights, zero);
                    let inside = values.simd_gt(low) & values.simd_lt(high) & weights.simd_gt(0.0);
                    is_inside[vector % 64] = inside.to_bitmask() as u8;
                    vector += 1;
                });
                self.below += sum(below);
                self.at_low += sum(at_low);
                self.at_high += sum(at_high);
            });
            for (first, &bytes) in (0..).step_by(64).zip(is_inside.as_chunks().0) {
                let mut bits = u64::from_le_bytes(bytes);
                while bits != 0 {
                    let place = first + bits.trailing_zeros() as usize;
                    self.values.push(values[place]);
                    self.weights.push(weights[place]);
                    bits &= bits - 1;
                }
            }
        }
    }
}
