//! Guessing where ranks lie from a sample.

use nthdim_core::Result;
use nthdim_order::{Key, Wanted};

use super::scratch::Scratch;

/// How many standard deviations a band reaches each way. About one in 400 misses, and is redone.
const REACH: f64 = 3.0;

/// One key from a random place in each of `count` equal stretches of `len`, in their order.
///
/// Neighbouring cells of real data are alike, and regular steps fall in with its periods.
pub fn draw<K>(len: usize, count: usize, seed: u64, key_at: impl Fn(usize) -> K) -> Vec<K> {
    let (mut random, stretch) = (fastrand::Rng::with_seed(seed), len as f64 / count as f64);
    let place = |index: usize| (((index as f64 + random.f64()) * stretch) as usize).min(len - 1);
    // All the places first, so that the reads, which miss the cache, overlap.
    (0..count).map(place).collect::<Vec<_>>().into_iter().map(key_at).collect()
}

pub fn sort<K: Key>(sample: &mut [K]) -> Result<()> {
    K::arrange(sample, Scratch::default().get(sample.len())?, Wanted::All);
    Ok(())
}

/// The size of sample that balances reading it against sifting the bands that it gives.
pub fn size_for_bands(len: usize) -> usize {
    (((len as f64).powf(2.0 / 3.0) / 3.0) as usize).clamp(1 << 10, 1 << 20)
}

/// Ascending, disjoint ranges of keys that probably hold the ascending `ranks` of `len` keys, or
/// `None` if those are so many that the ranges would hold much of everything.
pub fn bands<K: Key>(
    sorted: &[K],
    len: usize,
    ranks: &[usize],
    attempt: u64,
) -> Option<Vec<(K, K)>> {
    const MOST_BANDS: usize = 12;
    let (size, reach) = (sorted.len() as f64, REACH * (attempt + 1) as f64);
    let (mut bands, mut covered) = (Vec::<(K, K)>::new(), 0..0);
    let mut total = 0;
    for &rank in ranks {
        let share = (rank as f64 + 0.5) / len as f64;
        let margin = reach * ((size * share * (1.0 - share)).sqrt() + 1.0);
        let (from, to) = (size * share - margin, (size * share + margin) as usize);
        let low = if from < 0.0 { K::MIN } else { sorted[from as usize] };
        let high = sorted.get(to).copied().unwrap_or(K::MAX);
        covered = covered.end.max(from as usize)..covered.end.max(to);
        total += covered.len();
        match bands.last_mut() {
            Some(last) if low <= last.1 => last.1 = high.max(last.1),
            _ => bands.push((low, high)),
        }
    }
    (bands.len() <= MOST_BANDS && total <= sorted.len() / 2).then_some(bands)
}
