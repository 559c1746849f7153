//! Quantiles of each group of one long lane.
//!
//! Each chunk of the lane is first sorted into buckets of neighbouring labels, which are few enough for
//! their write positions to stay in the cache. A bucket is then put together from the chunks, sorted by
//! label in the cache, and each of its groups is selected from in place.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use nthdim_core::{DType, Dense, Result, parallel};
use nthdim_order::{Codec, Key, Neighbours, Wanted};

use super::blend::Blend;
use super::{LaneStatistic, Positions, ranks};
use crate::group::Labels;
use crate::order::lanes::Lanes;
use crate::order::scratch::Scratch;
use crate::order::wide::WideScratch;
use crate::order::{codec, with_key};

/// A chunk and its sorted copy fit a second-level cache.
const CHUNK: usize = 1 << 16;
/// A cache line of keys and one of labels for each bucket fit a first-level cache.
const MOST_BUCKETS: usize = 512;

/// The results for each group of the vector `x`, in shape (groups, results). `None` if a group is empty
/// and `dtype` has no NaN.
pub(crate) fn by_label(
    x: &Dense,
    labels: &Labels<'_>,
    statistic: &LaneStatistic<'_>,
    dtype: DType,
) -> Result<Option<Dense>> {
    let mut results = Dense::empty(dtype, &[labels.groups, statistic.count()])?;
    let has_empty_group = with_key!(x.dtype(), K => {
        let buckets = Buckets::<K>::fill(x, labels)?;
        let blend = Blend { from: x.dtype(), to: dtype, is_median: statistic.is_median() };
        if dtype.size() == size_of::<K>() {
            buckets.select::<K>(statistic, blend, results.cells_mut()?)
        } else {
            buckets.select::<i64>(statistic, blend, results.cells_mut()?)
        }
    })?;
    Ok((!has_empty_group || !dtype.is_integer()).then_some(results))
}

struct Buckets<K> {
    codec: Codec<K>,
    /// A bucket has the groups whose labels agree above this many bits.
    shift: u32,
    /// The elements, sorted by bucket within each chunk.
    bits: Dense,
    /// Their labels, unless each bucket is one group.
    labels: Dense,
    /// For each chunk, where each bucket starts in it. The elements of no group make a last bucket.
    starts: Vec<Vec<u32>>,
}

/// Turns the counts of bins into the places where they start.
fn counts_to_starts(counts: &mut [u32]) {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
}

impl<K: Key> Buckets<K> {
    fn fill(x: &Dense, labels: &Labels<'_>) -> Result<Self> {
        let lanes = Lanes::<K>::along(x, 0)?;
        let shift = labels.groups.div_ceil(MOST_BUCKETS).next_power_of_two().ilog2();
        let buckets = labels.groups.div_ceil(1 << shift);
        let mut sorted = Dense::empty(x.dtype(), &[lanes.len])?;
        let mut sorted_labels = Dense::empty(DType::U32, &[if shift > 0 { lanes.len } else { 0 }])?;
        let mut starts = vec![vec![0u32; buckets + 2]; lanes.len.div_ceil(CHUNK)];
        let label_chunks = sorted_labels.cells_mut::<u32>()?.chunks_mut(CHUNK).map(Some);
        let chunks = sorted
            .cells_mut::<K>()?
            .chunks_mut(CHUNK)
            .zip(label_chunks.chain(std::iter::repeat_with(|| None)));
        let start = || Ok(<([Scratch; 2], WideScratch)>::default());
        parallel::for_each_with(
            starts.iter_mut().zip(chunks).enumerate(),
            start,
            |room, (chunk, task)| {
                let ([bits_room, own], label_room) = room;
                let (starts, (sorted, sorted_labels)) = task;
                let part = chunk * CHUNK..chunk * CHUNK + sorted.len();
                let bits = lanes.read(0..1, part.clone(), bits_room)?;
                // This is a copy, so no other thread can change a label between the two passes.
                let own = own.get::<u32>(bits.len())?;
                for (own, &label) in own.iter_mut().zip(labels.read(part, label_room)?) {
                    *own = match (label as usize) < labels.groups {
                        true => label as u32,
                        false => labels.check_stray(label).map(|()| (buckets << shift) as u32)?,
                    };
                    starts[(*own >> shift) as usize] += 1;
                }
                counts_to_starts(starts);
                let mut next = starts.clone();
                let mut take_place = |label: u32| {
                    let next = &mut next[(label >> shift) as usize];
                    *next += 1;
                    *next as usize - 1
                };
                let elements = own.iter().zip(bits);
                match sorted_labels {
                    None => elements.for_each(|(&label, &bits)| sorted[take_place(label)] = bits),
                    Some(sorted_labels) => elements.for_each(|(&label, &bits)| {
                        let place = take_place(label);
                        sorted[place] = bits;
                        sorted_labels[place] = label;
                    }),
                }
                Ok(())
            },
        )?;
        Ok(Self {
            codec: codec(x.dtype(), false),
            shift,
            bits: sorted,
            labels: sorted_labels,
            starts,
        })
    }

    /// Where a bucket lies in each chunk.
    fn pieces(&self, bucket: usize) -> impl Iterator<Item = Range<usize>> {
        let piece = move |(chunk, starts): (usize, &Vec<u32>)| {
            chunk * CHUNK + starts[bucket] as usize..chunk * CHUNK + starts[bucket + 1] as usize
        };
        self.starts.iter().enumerate().map(piece)
    }

    /// Copies the elements of a bucket to `grouped`, group by group, and gives where each group ends.
    fn gather(
        &self,
        bucket: usize,
        groups: usize,
        grouped: &mut [K],
        room: &mut [Scratch; 2],
    ) -> Result<Vec<u32>> {
        let pieces: Vec<&[K]> =
            self.pieces(bucket).map(|piece| &self.bits.cells()[piece]).collect();
        if self.shift == 0 {
            K::concatenate(&pieces, grouped);
            return Ok(vec![grouped.len() as u32]);
        }
        let [bits, labels] = room;
        let bits = bits.get(grouped.len())?;
        K::concatenate(&pieces, bits);
        let labels = labels.get(grouped.len())?;
        i32::concatenate(
            &Vec::from_iter(self.pieces(bucket).map(|piece| &self.labels.cells()[piece])),
            labels,
        );
        let group = |label: i32| label as usize & ((1 << self.shift) - 1);
        let mut next = vec![0; groups];
        labels.iter().for_each(|&label| next[group(label)] += 1);
        counts_to_starts(&mut next);
        for (&label, &bits) in labels.iter().zip(&*bits) {
            let next = &mut next[group(label)];
            grouped[*next as usize] = bits;
            *next += 1;
        }
        Ok(next)
    }

    /// Writes the results of each group, and says whether one is empty.
    fn select<O: Key>(
        &self,
        statistic: &LaneStatistic<'_>,
        blend: Blend,
        results: &mut [O],
    ) -> Result<bool> {
        let has_empty_group = AtomicBool::new(false);
        let tasks = results.chunks_mut(statistic.count() << self.shift).enumerate();
        let start = || Ok(<(Scratch, [Scratch; 2], Vec<Neighbours<K>>)>::default());
        parallel::for_each_with(tasks, start, |(grouped, room, picks), (bucket, results)| {
            let grouped = grouped.get(self.pieces(bucket).map(|piece| piece.len()).sum())?;
            let ends = self.gather(bucket, results.len() / statistic.count(), grouped, room)?;
            let keys = room[0].get(grouped.len())?;
            picks.clear();
            let mut start = 0;
            for end in ends.into_iter().map(|end| end as usize) {
                // The elements are not needed once they have keys, so their place is the scratch.
                let bits = &mut grouped[start..end];
                let keys = &mut keys[..bits.len()];
                let present = bits.len() - K::encode(&self.codec, bits, keys);
                let positions: Positions = statistic.positions(present, bits.len()).collect();
                match bits.len() {
                    0 => has_empty_group.store(true, Ordering::Relaxed),
                    _ => K::arrange(keys, bits, Wanted::Ranks(&ranks(positions.iter().copied()))),
                }
                picks.extend(
                    positions
                        .iter()
                        .map(|&position| super::pick(&self.codec, position, |rank| keys[rank])),
                );
                start = end;
            }
            blend.write(picks, results);
            Ok(())
        })?;
        Ok(has_empty_group.into_inner())
    }
}
