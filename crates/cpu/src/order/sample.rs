//! Guessing where ranks lie from a sample.

use nthdim_core::{Result, parallel};
use nthdim_order::{Key, Wanted};

use super::scratch::Scratch;

/// How many standard deviations a band reaches each way. About one in 400 misses, and is redone.
const REACH: f64 = 3.0;

/// One key from a random place in each of `count` equal stretches of `len`, in their order.
///
/// Neighbouring cells of real data are alike, and regular steps fall in with its periods.
pub fn draw<K: Key>(
    len: usize,
    count: usize,
    seed: u64,
    key_at: impl Fn(usize) -> K + Sync,
) -> Result<Vec<K>> {
    const BATCH: usize = 256;
    let (mut sample, stretch) = (vec![K::default(); count], len as f64 / count as f64);
    let task = if count < 8192 { count.max(1) } else { 8 * BATCH };
    parallel::for_each(
        (0..).step_by(task).zip(sample.chunks_mut(task)),
        |(first, keys): (u64, _)| {
            let mut random = fastrand::Rng::with_seed(seed << 32 | first);
            for (first, keys) in (first as i64..).step_by(BATCH).zip(keys.chunks_mut(BATCH)) {
                // The places first, so that the reads, which miss the cache, overlap.
                let places: [_; BATCH] = std::array::from_fn(|index| {
                    ((((first + index as i64) as f64 + random.f64()) * stretch) as i64 as usize)
                        .min(len - 1)
                });
                keys.iter_mut().zip(places).for_each(|(key, place)| *key = key_at(place));
            }
            Ok(())
        },
    )?;
    Ok(sample)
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
