//! Stable argsort of keys with up to 2^16 values, a byte at a time.
//!
//! Counting them in one step would write to more places at once than the caches hold. So each chunk is
//! first sorted by the high byte. The elements of one high byte are then sorted by the low byte, straight
//! into their part of the result.

use nthdim_core::{Result, parallel};
use nthdim_order::{Key, Packing};

use super::buckets::{new_scratch, split_off};
use crate::order::scratch::Scratch;

/// A position within a chunk takes 16 bits.
const CHUNK: usize = 1 << 16;
/// The prefixes of a block take 8 kB, and so stay in the first-level cache.
const BLOCK: usize = 1024;
/// A bucket for each high byte, and one for the missing elements that may follow the last prefix.
const BUCKETS: usize = 257;

/// Turns the counts of bins into the places where they start.
pub fn counts_to_starts(counts: &mut [u32]) {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
}

/// `packing` is exact, and has at most 2^16 prefixes beside the missing one.
pub fn argsort<K: Key>(packing: &Packing<K>, bits: &[K], mut order: &mut [i64]) -> Result<()> {
    let unplaced = packing.without_positions();
    let mut entries = Scratch::default();
    // Each has the low byte of a prefix above the position in its chunk.
    let entries = entries.get::<u32>(bits.len())?;
    let mut starts = vec![[0u32; BUCKETS + 1]; bits.len().div_ceil(CHUNK)];
    let chunks = bits.chunks(CHUNK).zip(entries.chunks_mut(CHUNK)).zip(&mut starts);
    parallel::for_each_with(chunks, new_scratch, |scratch, ((bits, entries), starts)| {
        let prefixes = scratch.get::<u32>(bits.len())?;
        let mut block = [0; BLOCK];
        for (bits, prefixes) in bits.chunks(BLOCK).zip(prefixes.chunks_mut(BLOCK)) {
            K::pack(&unplaced, bits, 0, BLOCK, &mut block);
            for (prefix, &wide) in prefixes.iter_mut().zip(&block) {
                *prefix = wide as u32;
                starts[wide as usize >> 8] += 1;
            }
        }
        counts_to_starts(starts);
        let mut next = *starts;
        for (position, &prefix) in (0..).zip(&*prefixes) {
            let next = &mut next[prefix as usize >> 8];
            entries[*next as usize] = (prefix & 0xFF) << 16 | position;
            *next += 1;
        }
        Ok(())
    })?;

    let pieces = |bucket: usize| {
        let chunks = entries.chunks(CHUNK).zip(&starts);
        chunks.map(move |(entries, starts)| {
            &entries[starts[bucket] as usize..starts[bucket + 1] as usize]
        })
    };
    let places = (0..BUCKETS)
        .map(|bucket| (bucket, split_off(&mut order, |_| pieces(bucket).map(<[_]>::len).sum())));
    parallel::for_each(places, |(bucket, place)| {
        let low_byte = |entry: u32| usize::from((entry >> 16) as u8);
        let mut next = [0u32; 256];
        pieces(bucket).flatten().for_each(|&entry| next[low_byte(entry)] += 1);
        counts_to_starts(&mut next);
        // Writing it in order first brings it into the cache, faster than the scattered writes would.
        place.fill(0);
        for (first, piece) in (0..).step_by(CHUNK).zip(pieces(bucket)) {
            for &entry in piece {
                let next = &mut next[low_byte(entry)];
                place[*next as usize] = first + i64::from(entry as u16);
                *next += 1;
            }
        }
        Ok(())
    })
}
