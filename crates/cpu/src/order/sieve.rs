//! Selecting a few ranks of a lane that is too long for memory, and comes in parts.
//!
//! As in [`select`](super::select), a pass counts the keys below some bands and collects those inside.
//! The first pass has no sample to go by. It starts with one band over everything, and whenever memory
//! is full narrows that around where the ranks lie among the keys so far (Munro and Paterson, 1980).
//! If the parts come well mixed, the ranks end up inside. That pass also draws a sample of the whole
//! lane, which gives narrow bands for a second. Should even those hold too much, they keep a sample of
//! it, which gives narrower ones.

use std::collections::BTreeMap;

use nthdim_core::{DType, Dense, Result, parallel};
use nthdim_order::{Codec, Key};
use serde::{Deserialize, Serialize};

use super::select::{BLOCK_BYTES, Band, Tally};
use super::{Ranking, codec, dense_as, elements, sample, with_key};

/// How many standard deviations a band reaches each way. Fewer than one in a million miss.
const REACH: f64 = 5.0;
/// The size of the sample of a band that its new edges are taken from.
const EDGE_SAMPLE: usize = 4096;

/// What to keep of a part of a lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mesh {
    is_descending: bool,
    /// The lowest and the highest key of each band.
    bands: Vec<(i64, i64)>,
    /// The share of the keys inside the bands to keep, and the share of all keys to sample.
    kept: f64,
    sampled: f64,
    pass: u64,
}

/// What a [`Mesh`] has kept.
#[derive(Debug, Serialize, Deserialize)]
pub struct Catch {
    len: usize,
    missing: usize,
    sample: Dense,
    /// Each band's edges; its keys below, at the low edge, between the edges and inside in all; and
    /// those between that are kept.
    bands: Vec<((i64, i64), [usize; 4], Dense)>,
}

fn vector<K: Key>(keys: &[K]) -> Result<Dense> {
    let mut dense = Dense::empty(
        [DType::I8, DType::I16, DType::I32, DType::I64][size_of::<K>().ilog2() as usize],
        &[keys.len()],
    )?;
    dense.cells_mut()?.copy_from_slice(keys);
    Ok(dense)
}

fn empty_tally<K: Key>(bands: impl IntoIterator<Item = (K, K)>) -> Tally<K> {
    let band = |(low, high)| Band { low, high, ..Band::default() };
    Tally { bands: bands.into_iter().map(band).collect(), missing: 0 }
}

impl<K: Key> Band<K> {
    /// Adds the keys of a band around it that are below that, or at its edges. `between` others are not.
    fn add_edges(&mut self, wider: &Self, between: usize) {
        let at_low = if self.low == wider.low { wider.at_low } else { 0 };
        let at_high =
            if self.high == wider.high { wider.inside - wider.at_low - between } else { 0 };
        self.below += wider.below + wider.at_low - at_low;
        self.at_low += at_low + if self.low == wider.high { at_high } else { 0 };
        self.inside += at_low + at_high;
    }

    fn add_keys(&mut self, keys: &[K], scratch: &mut Vec<K>) {
        scratch.resize(scratch.len().max(2 * keys.len()), K::default());
        self.sift(&Codec::identity(), keys, scratch);
    }
}

impl Mesh {
    /// Sifts a part of a lane. `seed` tells it from the other parts.
    pub fn sift(&self, part: &Dense, seed: u64) -> Result<Catch> {
        // Bytes that are all true must tie.
        let normal = if part.dtype() == DType::Bool { DType::U8 } else { part.dtype() };
        let part = dense_as(part, normal)?;
        with_key!(normal, K => self.sift_keys(&codec::<K>(normal, self.is_descending), elements(&part), seed))
    }

    fn sift_keys<K: Key>(&self, codec: &Codec<K>, bits: &[K], seed: u64) -> Result<Catch> {
        let mut random = fastrand::Rng::with_seed(self.pass << 48 ^ seed);
        let count = (bits.len() as f64 * self.sampled + random.f64()) as usize;
        let sample = sample::draw(bits.len(), count.min(bits.len()), seed, |index| {
            codec.encode(bits[index])
        })?;
        let mut tally = empty_tally(
            self.bands.iter().map(|&(low, high)| (K::truncate(low), K::truncate(high))),
        );
        parallel::check_interrupt()?;
        let block = BLOCK_BYTES / size_of::<K>();
        let mut scratch = vec![K::default(); 2 * block.min(bits.len())];
        bits.chunks(block).for_each(|bits| tally.sift(codec, bits, &mut scratch));
        let caught = |mut band: Band<K>| {
            let counts = [band.below, band.at_low, band.between.len(), band.inside];
            if self.kept < 1.0 {
                band.between.retain(|_| random.f64() < self.kept);
            }
            Ok(((band.low.into(), band.high.into()), counts, vector(&band.between)?))
        };
        let bands = tally.bands.into_iter().map(caught).collect::<Result<_>>()?;
        Ok(Catch { len: bits.len(), missing: tally.missing, sample: vector(&sample)?, bands })
    }
}

/// What is known of one lane.
pub trait Sieve: Send {
    /// What to keep of the next part.
    fn mesh(&self) -> Mesh;

    /// Takes in what any mesh of this pass has kept of a part.
    fn absorb(&mut self, catch: Catch) -> Result<()>;

    /// Ends a pass over all the parts. Gives the results, or `None` if it takes another.
    fn conclude(&mut self, dtype: DType) -> Result<Option<Dense>>;
}

impl dyn Sieve {
    /// A sieve for a lane of `dtype`, which keeps at most `room` bytes. Unless it is `hopeful`, the
    /// first pass only samples.
    pub fn new<'a>(
        ranking: &'a Ranking<'a>,
        dtype: DType,
        room: usize,
        hopeful: bool,
    ) -> Box<dyn Sieve + 'a> {
        with_key!(dtype, K => Box::new(Lane::<K>::new(ranking, dtype, room, hopeful)))
    }
}

struct Lane<'a, K> {
    ranking: &'a Ranking<'a>,
    dtype: DType,
    codec: Codec<K>,
    /// The most keys that the bands may hold.
    most: usize,
    mesh: Mesh,
    tally: Tally<K>,
    /// For each band, how many keys lie between its edges, kept or not.
    between: Vec<usize>,
    seen: usize,
    sample: Vec<K>,
    found: BTreeMap<usize, K>,
    scratch: Vec<K>,
}

/// Keys from `low` to `high`, of which there are `count`, above `below` others.
#[derive(Clone, Copy)]
struct Interval<K> {
    low: K,
    high: K,
    below: usize,
    count: usize,
}

impl<'a, K: Key> Lane<'a, K> {
    fn new(ranking: &'a Ranking<'a>, dtype: DType, room: usize, hopeful: bool) -> Self {
        let (statistic, len) = (ranking.statistic(), ranking.len as f64);
        let (codec, most) =
            (codec::<K>(dtype, statistic.is_descending()), room / size_of::<K>() / 2);
        // A sample of this size gives bands that are half full.
        let enough = (2.0 * REACH * statistic.count() as f64 * len / most as f64).powi(2);
        let sampled = enough.max(len.powf(2.0 / 3.0) / 4.0).min(most as f64 / 2.0) / len;
        let mesh = Mesh {
            is_descending: statistic.is_descending(),
            bands: Vec::new(),
            kept: 1.0,
            sampled,
            pass: 0,
        };
        let (tally, between, sample, found) =
            (empty_tally([]), Vec::new(), Vec::new(), BTreeMap::new());
        let mut lane = Self {
            ranking,
            dtype,
            codec,
            most,
            mesh,
            tally,
            between,
            seen: 0,
            sample,
            found,
            scratch: Vec::new(),
        };
        lane.start(vec![(K::MIN, if hopeful { codec.last_present() } else { K::MIN })]);
        lane
    }

    /// Forgets all keys, and goes on with these bands.
    fn start(&mut self, bands: Vec<(K, K)>) {
        self.mesh.bands = bands.iter().map(|&(low, high)| (low.into(), high.into())).collect();
        self.between = vec![0; bands.len()];
        self.tally = Tally { missing: self.tally.missing, ..empty_tally(bands) };
    }

    fn kept(&self) -> usize {
        self.tally.bands.iter().map(|band| band.between.len()).sum()
    }

    /// Adds what is known of a band, with nothing left out, to those of ours that lie within it.
    fn pour(&mut self, wider: &Band<K>, between: &[K]) {
        let inner = self.tally.bands.iter_mut().zip(&mut self.between);
        for (band, count) in
            inner.filter(|(band, _)| wider.low <= band.low && band.high <= wider.high)
        {
            band.add_edges(wider, between.len());
            if (band.low, band.high) == (wider.low, wider.high) {
                band.inside += between.len();
                band.between.extend_from_slice(between);
            } else {
                between
                    .chunks(BLOCK_BYTES / size_of::<K>())
                    .for_each(|keys| band.add_keys(keys, &mut self.scratch));
            }
            *count = band.between.len();
        }
    }

    /// Halves what the bands hold, around where the ranks lie among the keys so far.
    fn narrow(&mut self) -> Result<()> {
        let (statistic, present) = (self.ranking.statistic(), self.seen - self.tally.missing);
        let scale = self.ranking.len as f64 / self.seen as f64;
        let expected = if self.tally.missing == 0 {
            self.ranking.len
        } else {
            (present as f64 * scale) as usize
        };
        let ranks = statistic.ranks(expected.min(self.ranking.len), self.ranking.len);
        let reach = self.most / 4 / statistic.count();
        let mut bands = Vec::<(K, K)>::new();
        for band in self.tally.bands.iter().filter(|band| band.inside > 0) {
            let (first, len) = (band.below + band.at_low, band.between.len());
            let mut sorted = sample::draw(len, EDGE_SAMPLE.min(len), self.seen as u64, |index| {
                band.between[index]
            })?;
            sample::sort(&mut sorted)?;
            let key = |rank: usize| match rank.checked_sub(first) {
                None => band.low,
                Some(within) if within >= len => band.high,
                Some(within) => sorted[within * sorted.len() / len],
            };
            for rank in ranks.iter().map(|&rank| (rank as f64 / scale) as usize) {
                if rank + reach >= band.below && rank < band.below + band.inside + reach {
                    // An edge beyond all the keys so far stays, for later keys that lie further out.
                    let low = if rank <= band.below + reach { band.low } else { key(rank - reach) };
                    join(&mut bands, (low, key(rank + reach)));
                }
            }
        }
        let wider = std::mem::take(&mut self.tally.bands);
        self.start(bands);
        for mut old in wider {
            let (low, high) = (old.low, old.high);
            let is_inside = |band: &Band<K>| low <= band.low && band.high <= high;
            let (mut keys, first) =
                (std::mem::take(&mut old.between), self.tally.bands.iter().position(is_inside));
            let Some(first) = first else { continue };
            // The first of the new bands takes over the memory, whose pages are dear to come by.
            let mut heir = self.tally.bands.remove(first);
            self.between.remove(first);
            self.pour(&old, &keys);
            heir.add_edges(&old, keys.len());
            let (block, mut kept) = (BLOCK_BYTES / size_of::<K>(), 0);
            for start in (0..keys.len()).step_by(block) {
                heir.add_keys(&keys[start..keys.len().min(start + block)], &mut self.scratch);
                keys[kept..][..heir.between.len()].copy_from_slice(&heir.between);
                kept += heir.between.drain(..).len();
            }
            keys.truncate(kept);
            if self.tally.bands.iter().any(is_inside) {
                keys.shrink_to_fit();
            }
            self.between.insert(first, kept);
            self.tally.bands.insert(first, Band { between: keys, ..heir });
        }
        if self.tally.bands.is_empty() || self.kept() > self.most {
            // One band remains, since the pass has to count what is missing. It says nothing else.
            (self.tally.bands, self.between, self.mesh.bands) =
                (Vec::new(), Vec::new(), vec![(K::MIN.into(), K::MIN.into())]);
        }
        Ok(())
    }

    /// Notes the keys of those `ranks` that the pass has found. For each other one, gives a band that
    /// should hold it, with the share of the lane's keys that lie up to each of its edges.
    fn resolve(&mut self, mut ranks: &[usize], present: usize) -> Result<Vec<Interval<K>>> {
        let (mut next, mut gap) = (Vec::new(), (K::MIN, 0));
        let mut take_below = |end: usize| {
            ranks.split_off(..ranks.partition_point(|&rank| rank < end)).unwrap_or_default()
        };
        let sample = std::mem::take(&mut self.sample);
        let mut aim = |ranks: &[usize], interval: Interval<K>, sorted: &[K]| {
            let sorted = &sorted[sorted.partition_point(|&key| key < interval.low)
                ..sorted.partition_point(|&key| key <= interval.high)];
            next.extend(ranks.iter().map(|&rank| interval.around(rank, sorted)));
        };
        for (mut band, count) in
            std::mem::take(&mut self.tally.bands).into_iter().zip(std::mem::take(&mut self.between))
        {
            let before = Interval {
                low: gap.0,
                high: band.low.previous(),
                below: gap.1,
                count: band.below - gap.1,
            };
            if let missed @ [_, ..] = take_below(band.below) {
                aim(missed, before, &sample);
            }
            let first = band.below + band.at_low;
            self.found.extend(take_below(first).iter().map(|&rank| (rank, band.low)));
            let inner = take_below(first + count);
            self.found
                .extend(take_below(band.below + band.inside).iter().map(|&rank| (rank, band.high)));
            gap = (band.high.next(), band.below + band.inside);
            if inner.is_empty() {
                continue;
            } else if band.between.len() == count {
                let keys = Tally { bands: vec![band], missing: 0 }
                    .keys(inner)?
                    .expect("the band holds these ranks");
                self.found.extend(inner.iter().copied().zip(keys));
            } else {
                sample::sort(&mut band.between)?;
                aim(
                    inner,
                    Interval {
                        low: band.low.next(),
                        high: band.high.previous(),
                        below: first,
                        count,
                    },
                    &band.between,
                );
            }
        }
        if let missed @ [_, ..] = take_below(present) {
            aim(
                missed,
                Interval {
                    low: gap.0,
                    high: self.codec.last_present(),
                    below: gap.1,
                    count: present - gap.1,
                },
                &sample,
            );
        }
        self.sample = sample;
        Ok(next)
    }
}

impl<K: Key> Interval<K> {
    /// The part that should hold `rank`, going by a sorted sample. It counts only the keys between its edges.
    fn around(self, rank: usize, sorted: &[K]) -> Self {
        let (size, share) = (sorted.len() as f64, (rank - self.below) as f64 / self.count as f64);
        let margin = REACH * ((size * share * (1.0 - share)).sqrt() + 1.0);
        let (from, to) = (size * share - margin, size * share + margin);
        let low = if from < 0.0 { self.low } else { sorted[from as usize] };
        let high = sorted.get(to as usize).copied().unwrap_or(self.high);
        let keys = |sampled: usize| (sampled as f64 / (size + 1.0) * self.count as f64) as usize;
        let (first, end) =
            (sorted.partition_point(|&key| key <= low), sorted.partition_point(|&key| key < high));
        Self {
            low,
            high,
            below: self.below + keys(first),
            count: keys((end + 1).saturating_sub(first)),
        }
    }
}

/// Adds a band that starts no lower than the last one, which it may overlap.
fn join<K: Key>(bands: &mut Vec<(K, K)>, (low, high): (K, K)) {
    match bands.last_mut() {
        Some(last) if low <= last.1 => *last = (low.min(last.0), high.max(last.1)),
        _ => bands.push((low, high)),
    }
}

impl<K: Key> Sieve for Lane<'_, K> {
    fn mesh(&self) -> Mesh {
        self.mesh.clone()
    }

    fn absorb(&mut self, catch: Catch) -> Result<()> {
        (self.seen, self.tally.missing) =
            (self.seen + catch.len, self.tally.missing + catch.missing);
        self.sample.extend_from_slice(elements(&catch.sample));
        for (index, ((low, high), counts, kept)) in catch.bands.into_iter().enumerate() {
            if self.mesh.pass == 0 {
                let ([below, at_low, _, inside], [low, high]) =
                    (counts, [low, high].map(K::truncate));
                self.pour(
                    &Band { low, high, below, at_low, inside, between: Vec::new() },
                    elements(&kept),
                );
                continue;
            }
            let (room, band) =
                ((2 * self.most).saturating_sub(self.kept()), &mut self.tally.bands[index]);
            band.between.extend_from_slice(&elements(&kept)[..kept.size().min(room)]);
            (band.below, band.at_low, band.inside) =
                (band.below + counts[0], band.at_low + counts[1], band.inside + counts[3]);
            self.between[index] += counts[2];
        }
        if self.mesh.pass == 0 && self.kept() > self.most && self.seen < self.ranking.len {
            self.narrow()
        } else {
            Ok(())
        }
    }

    fn conclude(&mut self, dtype: DType) -> Result<Option<Dense>> {
        let (len, statistic) = (self.ranking.len, self.ranking.statistic());
        let present = len - std::mem::take(&mut self.tally.missing);
        let mut ranks = statistic.ranks(present, len);
        ranks.retain(|rank| !self.found.contains_key(rank));
        sample::sort(&mut self.sample)?;
        let mut next = self.resolve(&ranks, present)?;
        next.sort_by_key(|interval| interval.low);
        let (mut bands, mut covered, mut expected) = (Vec::new(), 0, 0);
        for Interval { low, high, below, count } in next.iter().copied() {
            join(&mut bands, (low, high));
            expected += (below + count).saturating_sub(covered.max(below));
            covered = covered.max(below + count);
        }
        (self.mesh.pass, self.mesh.sampled, self.seen) = (self.mesh.pass + 1, 0.0, 0);
        self.mesh.kept = (self.most as f64 / expected as f64).min(1.0);
        self.start(if bands.is_empty() { vec![(K::MIN, K::MIN)] } else { bands });
        let mut element = |rank: usize| {
            let bits =
                vector(&[self.codec.decode(self.found.get(&rank).copied().unwrap_or(K::MAX))])?;
            bits.reinterpret(self.dtype, bits.layout().clone())
        };
        next.is_empty().then(|| self.ranking.results((present, dtype), &mut element)).transpose()
    }
}
