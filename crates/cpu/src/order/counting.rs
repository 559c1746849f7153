//! Sort and argsort by counting, for keys with few possible values.

use nthdim_core::{Result, parallel};
use nthdim_order::{Codec, Isa, Key, Packing};

use super::LONG_LANE;
use super::buckets::{carve, split_off};

/// The most elements in one task, which keeps it short and its counts within 32 bits.
const MOST_PER_TASK: usize = 1 << 24;

/// The length of chunk that gives each thread the same number of tasks, as few as possible.
fn chunk_len(len: usize) -> usize {
    let threads = if len < LONG_LANE { 1 } else { parallel::threads() };
    len.div_ceil(threads * len.div_ceil(threads * MOST_PER_TASK))
}

/// Whether a long lane of `len` keys is best sorted by counting.
pub fn sorts<K: Key>(len: usize) -> bool {
    match size_of::<K>() {
        1 => Isa::current() != Isa::Avx512,
        2 => len >= if Isa::current() == Isa::Avx512 { 1 << 21 } else { LONG_LANE },
        _ => false,
    }
}

/// How many values an 8 or 16-bit key has.
const fn values<K>() -> usize {
    if size_of::<K>() == 1 { 1 << 8 } else { 1 << 16 }
}

pub fn sort<K: Key>(codec: &Codec<K>, bits: &[K], mut output: &mut [K]) -> Result<()> {
    let slot = |bits: K| bits.into() as u16 as usize & (values::<K>() - 1);
    let counts = parallel::map(bits.chunks(chunk_len(bits.len())), |bits| {
        // Two tables, so that a run of one value does not wait for its own last count.
        let mut counts = vec![[0u32; 2]; values::<K>()];
        let (pairs, rest) = bits.as_chunks::<2>();
        for &[first, second] in pairs {
            counts[slot(first)][0] += 1;
            counts[slot(second)][1] += 1;
        }
        rest.iter().for_each(|&last| counts[slot(last)][0] += 1);
        Ok(counts)
    })?;
    let mut ends = Vec::with_capacity(values::<K>());
    for key in K::MIN.into()..=K::MAX.into() {
        let bits = codec.decode(K::truncate(key));
        let count = counts.iter().flat_map(|counts| counts[slot(bits)]).map(|count| count as usize);
        ends.push((ends.last().map_or(0, |&(end, _)| end) + count.sum::<usize>(), bits));
    }
    let tasks = (0..output.len()).step_by(LONG_LANE);
    let tasks = tasks.map(|start| (start, split_off(&mut output, |rest| rest.min(LONG_LANE))));
    parallel::for_each(tasks, |(mut start, mut place)| {
        for &(end, bits) in &ends[ends.partition_point(|&(end, _)| end <= start)..] {
            split_off(&mut place, |rest| rest.min(end - start)).fill(bits);
            start = end;
            if place.is_empty() {
                break;
            }
        }
        Ok(())
    })
}

/// Whether a lane of `len` keys is best argsorted by counting: few enough streams for the cache.
pub fn argsorts<K: Key>(packing: &Packing<K>, len: usize) -> bool {
    let prefixes = packing.missing_prefix() as usize;
    packing.is_exact() && prefixes <= 1024 && len >= 256.max(4 * prefixes)
}

pub fn argsort<K: Key>(packing: &Packing<K>, bits: &[K], order: &mut [i64]) -> Result<()> {
    const BLOCK: usize = 256;
    let (values, chunk) = (packing.missing_prefix() as usize + 1, chunk_len(bits.len()));
    let unplaced = packing.without_positions();
    let for_each_offset = |bits: &[K], visit: &mut dyn FnMut(&[i64])| {
        let mut offsets = [0; BLOCK];
        for bits in bits.chunks(BLOCK) {
            K::pack(&unplaced, bits, 0, BLOCK, &mut offsets);
            visit(&offsets[..bits.len()]);
        }
    };
    let counts = parallel::map(bits.chunks(chunk), |bits| {
        let mut counts = vec![0; values];
        for_each_offset(bits, &mut |offsets| {
            offsets.iter().for_each(|&offset| counts[offset as usize] += 1)
        });
        Ok(counts)
    })?;
    parallel::for_each(
        carve(order, &counts).into_iter().zip(bits.chunks(chunk)).enumerate(),
        |(index, (places, bits))| {
            let mut places: Vec<_> = places.into_iter().map(<[i64]>::iter_mut).collect();
            let mut next = (index * chunk) as i64;
            for_each_offset(bits, &mut |offsets| {
                for (&offset, position) in offsets.iter().zip(next..) {
                    // A bucket is only full if another thread is writing to the input.
                    if let Some(place) = places[offset as usize].next() {
                        *place = position;
                    }
                }
                next += offsets.len() as i64;
            });
            places.into_iter().flatten().for_each(|unfilled| *unfilled = 0);
            Ok(())
        },
    )
}
