//! Weighted quantiles of a long lane, in one pass that only reads it.
//!
//! A sample gives a band of values around each quantile. The pass adds up the weight below each band and
//! collects the elements inside, and only those are sorted. If that does not settle a result, because a
//! band missed or a rounding could tip the choice of an element, the caller sorts the whole lane.

use bytemuck::cast_slice;
use nthdim_core::{Result, parallel};
use nthdim_order::{Wanted, WeightTotals, WeightedBand};

use super::cumulated::{Cumulated, window};
use super::{Quantiles, check_weights, scale_for};
use crate::order::sample;
use crate::order::scratch::Scratch;
use crate::order::sort::argsort;
use crate::order::wide::WideScratch;

/// A block of values and one of weights stay in the first cache while each band scans them.
const BLOCK: usize = 512;
/// The elements that are summed by one task. It is fixed, and so are the sums.
const TASK: usize = 1 << 17;
/// How many standard deviations a band reaches each way. A miss costs a sort, so it has to be rare.
const REACH: f64 = 4.0;
/// Each band costs a scan, and a sort costs about as much as this many.
const MOST_BANDS: usize = 40;

/// Weighted values in ascending order, with the running sum of their weights.
struct Run {
    values: Vec<f64>,
    through: Vec<f64>,
}

impl Run {
    /// Appends these elements in order. `before` is the weight of all that precedes them.
    fn extend(
        &mut self,
        asked: &Quantiles<'_>,
        values: &[f64],
        weights: &[f64],
        mut before: f64,
    ) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let mut order = vec![0; values.len()];
        argsort::arrange(
            &asked.codec,
            cast_slice(values),
            values.len(),
            Wanted::All,
            &mut order,
            &mut Scratch::default(),
        )?;
        self.values.extend(order.iter().map(|&position| values[position as usize]));
        self.through.extend(order.iter().map(|&position| {
            before += weights[position as usize];
            before
        }));
        Ok(())
    }

    fn end(&self) -> f64 {
        self.through.last().copied().unwrap_or(0.0)
    }
}

/// A range of values, and the results that are expected within it.
#[derive(Clone)]
struct Band {
    low: f64,
    high: f64,
    results: Vec<usize>,
}

impl Quantiles<'_> {
    /// Writes the results of `lane`, and says whether it could.
    pub(super) fn by_sifting(&self, lane: usize, results: &mut [f64]) -> Result<bool> {
        let Some((bands, scale)) = self.plan(lane)? else { return Ok(false) };
        let (totals, found) = self.sift(lane, &bands, scale)?;
        check_weights(totals)?;
        if totals.has_missing && !self.skip_missing {
            results.fill(f64::NAN);
            return Ok(true);
        }
        let effective_size = (totals.total * scale).powi(2) / totals.squares;
        if !effective_size.is_normal() {
            return Ok(false);
        }
        let settled = parallel::map(bands.iter().zip(found), |(band, found)| {
            self.settle(band, &found, totals, effective_size)
        })?;
        for (band, values) in bands.iter().zip(settled) {
            let Some(values) = values else { return Ok(false) };
            band.results.iter().zip(values).for_each(|(&index, value)| results[index] = value);
        }
        Ok(true)
    }

    /// Ascending, disjoint bands and a scale for the weights, unless a sort is quicker.
    fn plan(&self, lane: usize) -> Result<Option<(Vec<Band>, f64)>> {
        let len = self.values.len;
        let places = sample::draw(len, sample::size_for_bands(len) * 2, 0, |place| place as i64)?;
        let mut values = self.values.floats_at(lane, &places);
        let mut weights = self.weights.floats_at(lane, &places);
        for (value, weight) in
            values.iter_mut().zip(&mut weights).filter(|(value, _)| value.is_nan())
        {
            (*value, *weight) = (f64::INFINITY, 0.0);
        }
        let mut sample = Run { values: Vec::new(), through: Vec::new() };
        sample.extend(self, &values, &weights, 0.0)?;
        let scale = scale_for(sample.end());
        let totals = WeightTotals::of(&values, &weights, scale);
        if totals.has_invalid || !sample.end().is_normal() {
            return Ok(None);
        }
        let size = 1.0 / totals.squares;
        let rank_of =
            |share: f64| sample.through.partition_point(|&through| through * scale < share);
        let mut by_q: Vec<usize> = (0..self.q.len()).collect();
        by_q.sort_by(|&a, &b| self.q[a].total_cmp(&self.q[b]));
        let mut bands = Vec::<Band>::new();
        for index in by_q {
            let q = self.q[index];
            let margin = REACH * ((size * q * (1.0 - q)).sqrt() + 1.0) / size;
            let low = if q <= margin {
                f64::NEG_INFINITY
            } else {
                sample.values[rank_of(q - margin).min(values.len() - 1)]
            };
            let high = sample.values.get(rank_of(q + margin)).copied().unwrap_or(f64::INFINITY);
            match bands
                .last_mut()
                .filter(|last| low < last.high || (low, high) == (last.low, last.high))
            {
                Some(last) => {
                    last.low = last.low.min(low);
                    last.high = last.high.max(high);
                    last.results.push(index);
                }
                None => bands.push(Band { low, high, results: vec![index] }),
            }
        }
        let inside = |band: &Band| {
            let end = sample.values.partition_point(|&value| value < band.high);
            end.saturating_sub(sample.values.partition_point(|&value| value <= band.low))
        };
        let is_quicker = bands.len() <= MOST_BANDS
            && bands.iter().map(inside).sum::<usize>() <= values.len() / 2;
        Ok(is_quicker.then_some((bands, scale)))
    }

    /// The totals of the lane, and for each band what each task found.
    fn sift(
        &self,
        lane: usize,
        bands: &[Band],
        scale: f64,
    ) -> Result<(WeightTotals, Vec<Vec<WeightedBand>>)> {
        let len = self.values.len;
        let parts = parallel::map((0..len).step_by(TASK), |first| {
            let [mut value_room, mut weight_room] = <[WideScratch; 2]>::default();
            let mut totals = WeightTotals::default();
            let mut found = vec![WeightedBand::default(); bands.len()];
            for first in (first..len.min(first + TASK)).step_by(BLOCK) {
                let part = first..len.min(first + BLOCK);
                let values = self.values.floats(lane..lane + 1, part.clone(), &mut value_room)?;
                let weights = self.weights.floats(lane..lane + 1, part, &mut weight_room)?;
                totals.add(WeightTotals::of(values, weights, scale));
                found
                    .iter_mut()
                    .zip(bands)
                    .for_each(|(found, band)| found.sift(band.low, band.high, values, weights));
            }
            Ok((totals, found))
        })?;
        let mut totals = WeightTotals::default();
        let mut found = vec![Vec::new(); bands.len()];
        for (part, of_bands) in parts {
            totals.add(part);
            found.iter_mut().zip(of_bands).for_each(|(found, part)| found.push(part));
        }
        Ok((totals, found))
    }

    /// A part of `band` that holds the running weights from `first` to `last` with some room to spare, and
    /// what is in that. A histogram of the weights finds it, which leaves little to sort.
    fn narrowed(
        &self,
        band: &Band,
        parts: &[WeightedBand],
        [first, last]: [f64; 2],
    ) -> (Band, WeightedBand) {
        const BINS: usize = 1024;
        let sum = |field: fn(&WeightedBand) -> f64| parts.iter().map(field).sum::<f64>();
        let [below, at_low, at_high] =
            [sum(|part| part.below), sum(|part| part.at_low), sum(|part| part.at_high)];
        let step = (band.high - band.low) / BINS as f64;
        let mut narrow = band.clone();
        if step.is_normal() {
            let mut bins = [0.0; BINS];
            let scale = 1.0 / step;
            for (value, weight) in
                parts.iter().flat_map(|part| part.values.iter().zip(&part.weights))
            {
                bins[(((value - band.low) * scale) as usize).min(BINS - 1)] += weight;
            }
            bins.iter_mut().fold(below + at_low, |before, bin| {
                *bin += before;
                *bin
            });
            let edge = |bin: usize| band.low + bin as f64 * step;
            narrow.low = edge(bins.partition_point(|&through| through < first).saturating_sub(2));
            let end = bins.partition_point(|&through| through <= last) + 3;
            narrow.high = if end < BINS { edge(end).max(narrow.low) } else { band.high };
        }
        let mut found = WeightedBand { below, ..WeightedBand::default() };
        let ends = [band.low, band.high];
        found.sift(narrow.low, narrow.high, &ends, &[at_low, at_high]);
        parts
            .iter()
            .for_each(|part| found.sift(narrow.low, narrow.high, &part.values, &part.weights));
        (narrow, found)
    }

    /// The results that belong to `band`, if what was found in it settles them.
    fn settle(
        &self,
        band: &Band,
        parts: &[WeightedBand],
        totals: WeightTotals,
        effective_size: f64,
    ) -> Result<Option<Vec<f64>>> {
        let windows = band.results.iter().map(|&index| window(self.q[index], effective_size));
        let shares =
            windows.reduce(|[first, _], [_, last]| [first, last]).expect("a band has a result");
        let (band, found) = self.narrowed(band, parts, shares.map(|share| share * totals.total));
        let mut run = Run { values: vec![band.low], through: vec![found.below + found.at_low] };
        run.extend(self, &found.values, &found.weights, run.end())?;
        run.extend(self, &[band.high], &[found.at_high], run.end())?;
        let total = totals.total;
        let lane = Cumulated {
            before: found.below,
            through: &run.through,
            total,
            effective_size,
            value: |rank: usize| run.values[rank],
        };
        // Sums in another order may differ by this share, unless they are exact.
        let is_exact = !totals.has_fraction && total < (1u64 << f64::MANTISSA_DIGITS) as f64;
        let doubt =
            if is_exact { 0.0 } else { 4.0 * (self.values.len as f64).sqrt() * f64::EPSILON };
        let covers = |[low, high]: [f64; 2]| {
            let starts_before = found.below == 0.0 || found.below / total < low - doubt;
            starts_before
                && (band.high == f64::INFINITY || run.end() / total >= high + doubt)
                && run.end() > found.below
        };
        let settled = |&index: &usize| match self.q[index] {
            q if self.interpolates => {
                covers(window(q, effective_size)).then(|| lane.interpolated(q))
            }
            q if q == 1.0 => {
                (band.high == f64::INFINITY && covers([q, q])).then(|| lane.reaching(f64::INFINITY))
            }
            q => covers([q, q])
                .then(|| lane.reaching(q - doubt))
                .filter(|&value| q == 0.0 || value == lane.reaching(q + doubt)),
        };
        Ok(band.results.iter().map(settled).collect())
    }
}
