//! Selecting a few ranks of long lanes in one pass that only reads them.
//!
//! A sample gives a narrow band of keys around each rank. The pass counts the keys below the band and
//! collects those inside, and the rank is then found among those few. Keys equal to an edge of the
//! band are counted, not collected, so ties need no memory. If a band misses, a new sample and wider
//! bands are tried, and in the end a sort.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use nthdim_core::{Result, error, parallel};
use nthdim_order::{Codec, Key, Wanted};

use super::lanes::Lanes;
use super::scratch::Scratch;
use super::{LONG_LANE, sample, sort};

/// From this length on, sifting beats partitioning a copy.
pub const SIFTED_LANE: usize = 48 << 10;
const ATTEMPTS: u64 = 3;
pub const BLOCK_BYTES: usize = 16 << 10;
/// What a thread sifts before it hands in what it has found.
const STRETCH_BYTES: usize = 512 << 10;
const MOST_TASKS: usize = 1 << 12;

/// The ascending, distinct ranks that are wanted from a lane with this many elements not missing.
pub type Ranks<'a> = &'a (dyn Fn(usize) -> Vec<usize> + Sync);

/// The keys at the wanted ranks of a lane.
pub struct Selected<K> {
    pub present: usize,
    ranks: Vec<usize>,
    keys: Vec<K>,
}

impl<K: Key> Selected<K> {
    pub fn key(&self, rank: usize) -> K {
        self.keys[self.ranks.partition_point(|&wanted| wanted < rank)]
    }
}

/// What a pass learns about the keys from `low` to `high`.
#[derive(Clone, Default)]
pub struct Band<K> {
    pub low: K,
    pub high: K,
    pub below: usize,
    pub at_low: usize,
    pub between: Vec<K>,
    pub inside: usize,
}

/// What a pass learns about a lane.
#[derive(Clone)]
pub struct Tally<K> {
    pub bands: Vec<Band<K>>,
    pub missing: usize,
}

impl<K: Key> Band<K> {
    /// Takes in `bits`, and counts the missing ones. `scratch` is twice as long.
    pub fn sift(&mut self, codec: &Codec<K>, bits: &[K], scratch: &mut [K]) -> usize {
        let (inside, between) = scratch.split_at_mut(bits.len());
        let found = K::sift(codec, bits, self.low, self.high, inside);
        (self.below, self.inside) = (self.below + found.below, self.inside + found.kept);
        if self.low == self.high {
            self.at_low += found.kept;
        } else if self.low.next() == self.high {
            self.at_low += K::count_below(&Codec::identity(), &inside[..found.kept], self.high);
        } else {
            let (low, high) = (self.low.next(), self.high.previous());
            let found = K::sift(&Codec::identity(), &inside[..found.kept], low, high, between);
            self.at_low += found.below;
            self.between.extend_from_slice(&between[..found.kept]);
        }
        found.missing
    }
}

impl<K: Key> Tally<K> {
    pub fn sift(&mut self, codec: &Codec<K>, bits: &[K], scratch: &mut [K]) {
        self.missing += self.bands.iter_mut().fold(0, |_, band| band.sift(codec, bits, scratch));
    }

    /// Moves what `part` has found here.
    fn absorb(&mut self, part: &mut Self) -> Result<()> {
        use std::mem::take;
        self.missing += take(&mut part.missing);
        for (band, part) in self.bands.iter_mut().zip(&mut part.bands) {
            band.below += take(&mut part.below);
            band.at_low += take(&mut part.at_low);
            band.inside += take(&mut part.inside);
            band.between
                .try_reserve(part.between.len())
                .map_err(|cause| error!(Memory, "{cause}"))?;
            band.between.append(&mut part.between);
        }
        Ok(())
    }

    /// The keys at `ranks`, unless one of them is in no band.
    pub fn keys(self, mut ranks: &[usize]) -> Result<Option<Vec<K>>> {
        let mut keys = Vec::with_capacity(ranks.len());
        for mut band in self.bands {
            let (first, len) = (band.below + band.at_low, band.between.len());
            let mut take_below = |end: usize| {
                let taken;
                (taken, ranks) = ranks.split_at(ranks.partition_point(|&rank| rank < end));
                taken
            };
            if !take_below(band.below).is_empty() {
                return Ok(None);
            }
            keys.extend(take_below(first).iter().map(|_| band.low));
            let between: Vec<_> = take_below(first + len).iter().map(|rank| rank - first).collect();
            if len > 2 * LONG_LANE && !between.is_empty() {
                let lanes = Lanes::rows(&band.between, len);
                keys.append(
                    &mut select(&lanes, 0..1, &Codec::identity(), &|_| between.clone())?[0].keys,
                );
            } else if !between.is_empty() {
                K::arrange(
                    &mut band.between,
                    Scratch::default().get(len)?,
                    Wanted::Ranks(&between),
                );
                keys.extend(between.iter().map(|&rank| band.between[rank]));
            }
            keys.extend(take_below(band.below + band.inside).iter().map(|_| band.high));
        }
        Ok(ranks.is_empty().then_some(keys))
    }
}

/// Selects from each of a group of lanes, which are read together.
pub fn select<K: Key>(
    lanes: &Lanes<'_, K>,
    group: Range<usize>,
    codec: &Codec<K>,
    wanted: Ranks<'_>,
) -> Result<Vec<Selected<K>>> {
    attempt(lanes, group, codec, wanted, 0)
}

fn attempt<K: Key>(
    lanes: &Lanes<'_, K>,
    group: Range<usize>,
    codec: &Codec<K>,
    wanted: Ranks<'_>,
    attempts: u64,
) -> Result<Vec<Selected<K>>> {
    let planned = group.clone().map(|lane| plan(lanes, lane, codec, wanted, attempts));
    let Some(tallies) =
        planned.collect::<Result<Option<Vec<_>>>>()?.filter(|_| attempts < ATTEMPTS)
    else {
        return group.map(|lane| by_sorting(lanes, lane, codec, wanted)).collect();
    };
    let tallies = sift(lanes, group.clone(), codec, tallies)?;
    parallel::map(group.zip(tallies), |(lane, tally)| {
        let present = lanes.len - tally.missing;
        let ranks = wanted(present);
        match tally.keys(&ranks)? {
            Some(keys) => Ok(Selected { present, ranks, keys }),
            None => {
                let again =
                    attempt(lanes, lane..lane + 1, codec, &|_| ranks.clone(), attempts + 1)?;
                Ok(Selected {
                    present,
                    ..again.into_iter().next().expect("one result for each lane")
                })
            }
        }
    })
}

/// An empty tally with bands around the ranks that a sample suggests, unless they are too many.
fn plan<K: Key>(
    lanes: &Lanes<'_, K>,
    lane: usize,
    codec: &Codec<K>,
    wanted: Ranks<'_>,
    attempts: u64,
) -> Result<Option<Tally<K>>> {
    let (len, element) = (lanes.len, lanes.elements(lane));
    let mut sorted = sample::draw(len, sample::size_for_bands(len), attempts, element)?;
    sorted.iter_mut().for_each(|bits| *bits = codec.encode(*bits));
    sample::sort(&mut sorted)?;
    let present = sorted.partition_point(|&key| key <= codec.last_present());
    let present = (len as u128 * present as u128 / sorted.len() as u128) as usize;
    // With nothing present in the sample, what is present is little enough to collect it all.
    let ranks = if present == 0 { vec![0] } else { wanted(present) };
    let Some(mut edges) = sample::bands(&sorted, len, &ranks, attempts) else { return Ok(None) };
    if edges.is_empty() {
        // The pass still has to count what is missing.
        edges.push((K::MIN, K::MIN));
    }
    let band = |(low, high): (K, K)| {
        let high = high.min(codec.last_present());
        Band { low: low.min(high), high, ..Band::default() }
    };
    Ok(Some(Tally { bands: edges.into_iter().map(band).collect(), missing: 0 }))
}

fn sift<K: Key>(
    lanes: &Lanes<'_, K>,
    group: Range<usize>,
    codec: &Codec<K>,
    empty: Vec<Tally<K>>,
) -> Result<Vec<Tally<K>>> {
    let block = (BLOCK_BYTES / size_of::<K>() / group.len().min(4)) / 64 * 64;
    let stretch = (STRETCH_BYTES / size_of::<K>() / group.len()).next_multiple_of(block);
    // A few stretches are done before another thread has woken.
    let task = stretch
        * if lanes.len <= 3 * stretch { 3 } else { lanes.len.div_ceil(stretch * MOST_TASKS) };
    let whole = Mutex::new(empty.clone());
    let start = || Ok((empty.clone(), Scratch::default(), Scratch::default()));
    let work = |(parts, buffer, scratch): &mut (Vec<Tally<K>>, Scratch, Scratch), first: usize| {
        let scratch = scratch.get(2 * block)?;
        for first in (first..lanes.len.min(first + task)).step_by(stretch) {
            parallel::check_interrupt()?;
            for first in (first..lanes.len.min(first + stretch)).step_by(block) {
                let part = first..lanes.len.min(first + block);
                let rows = lanes.read(group.clone(), part.clone(), buffer)?.chunks(part.len());
                parts
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(tally, bits)| tally.sift(codec, bits, scratch));
            }
            let mut whole = whole.lock().unwrap_or_else(PoisonError::into_inner);
            whole.iter_mut().zip(&mut *parts).try_for_each(|(whole, part)| whole.absorb(part))?;
        }
        Ok(())
    };
    parallel::for_each_in_runs((0..lanes.len).step_by(task), start, work)?;
    Ok(whole.into_inner().unwrap_or_else(PoisonError::into_inner))
}

fn by_sorting<K: Key>(
    lanes: &Lanes<'_, K>,
    lane: usize,
    codec: &Codec<K>,
    wanted: Ranks<'_>,
) -> Result<Selected<K>> {
    let [mut buffer, mut sorted, mut scratch] = Default::default();
    let (bits, sorted) = (
        lanes.read(lane..lane + 1, 0..lanes.len, &mut buffer)?,
        Scratch::get(&mut sorted, lanes.len)?,
    );
    sort::arrange(codec, bits, lanes.len, Wanted::All, sorted, &mut scratch)?;
    let present = sorted.partition_point(|&bits| !codec.is_missing(bits));
    let ranks = wanted(present);
    Ok(Selected {
        present,
        keys: ranks.iter().map(|&rank| codec.encode(sorted[rank])).collect(),
        ranks,
    })
}
