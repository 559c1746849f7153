//! The distinct elements of a long array that has few, found by hashing instead of sorting.
//!
//! A table gives up as soon as it is crowded, which on varied data is within the first few percent.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nthdim_core::op::{Distinct, Results};
use nthdim_core::{DType, Dense, Result, parallel};
use nthdim_order::{Codec, Key};

use crate::order::LONG_LANE;
use crate::order::lanes::TASK_ELEMENTS;

/// Shorter arrays are sorted as quickly.
const SHORTEST: usize = 1 << 13;
/// This many slots take 256 kB, which stays in the second-level cache.
const MOST_SLOTS: usize = 1 << 17;
/// The slots for each value, so many that nearly every search ends at its first.
const SLOTS_PER_KEY: usize = 8;
/// A table in which a key needs more probes than this counts as crowded.
const MOST_PROBES: usize = 16;
/// Ctrl-C is noticed between tasks, so none may be longer than this.
const MOST_PER_TASK: usize = 1 << 24;
/// The keys that are encoded at a time, on the stack.
const BLOCK: usize = 512;

#[derive(Clone, Copy)]
struct DistinctKey {
    key: i64,
    count: usize,
    /// Where it first occurs.
    first: usize,
}

struct HashTable {
    /// Indices into `labels`, or `u16::MAX`.
    slots: Vec<u16>,
    labels: Vec<DistinctKey>,
}

impl HashTable {
    fn new(slots: usize) -> Self {
        Self { slots: vec![u16::MAX; slots], labels: Vec::new() }
    }

    /// The slot where the search for `key` starts.
    #[inline(always)]
    fn home(&self, key: i64) -> usize {
        let hash = key.cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    /// The index of the label with `key`; or else a free slot for it, if one is near.
    #[inline(always)]
    fn find(&self, key: i64) -> Result<usize, Option<usize>> {
        let home = self.home(key);
        for slot in (home..home + MOST_PROBES).map(|slot| slot & (self.slots.len() - 1)) {
            let index = usize::from(self.slots[slot]);
            if self.labels.get(index).ok_or(Some(slot))?.key == key {
                return Ok(index);
            }
        }
        Err(None)
    }

    /// Counts `label` in, unless the table is crowded.
    #[inline(always)]
    fn add(&mut self, label: DistinctKey) -> Option<()> {
        match self.find(label.key) {
            Ok(index) => self.labels[index].count += label.count,
            Err(_) if self.labels.len() * SLOTS_PER_KEY >= self.slots.len() => return None,
            Err(slot) => {
                self.slots[slot?] = self.labels.len() as u16;
                self.labels.push(label);
            }
        }
        Some(())
    }
}

/// Visits blocks of keys that are equal for elements that tie, each with its first position.
#[inline(always)]
fn each_block<K: Key>(
    codec: &Codec<K>,
    bits: &[K],
    mut visit: impl FnMut(usize, &[K]) -> Option<()>,
) -> Option<()> {
    let mut keys = [K::default(); BLOCK];
    bits.chunks(BLOCK).enumerate().try_for_each(|(block, bits)| {
        let keys = &mut keys[..bits.len()];
        K::encode(codec, bits, keys);
        if codec.has_missing() {
            keys.iter_mut().for_each(|key| *key = codec.lowest_tie(*key));
        }
        visit(block * BLOCK, keys)
    })
}

/// The table of all of `bits`, unless they are too varied.
fn tabulate<K: Key>(codec: &Codec<K>, bits: &[K]) -> Result<Option<HashTable>> {
    let slots = (bits.len() / 4).next_power_of_two().min(MOST_SLOTS);
    let threads = if bits.len() < LONG_LANE { 1 } else { parallel::threads() };
    let part = bits.len().div_ceil(threads).min(MOST_PER_TASK);
    let is_crowded = AtomicBool::new(false);
    let tables = parallel::map(bits.chunks(part).enumerate(), |(task, bits)| {
        let mut table = HashTable::new(slots);
        let counted = each_block(codec, bits, |start, keys| {
            (!is_crowded.load(Relaxed)).then_some(())?;
            for (first, &key) in (task * part + start..).zip(keys) {
                table.add(DistinctKey { key: key.into(), count: 1, first })?;
            }
            Some(())
        });
        is_crowded.fetch_or(counted.is_none(), Relaxed);
        Ok(counted.map(|()| table))
    })?;
    let merge = |whole: Option<HashTable>, later: Option<HashTable>| {
        let mut whole = whole?;
        later?.labels.into_iter().try_for_each(|label| whole.add(label)).map(|()| whole)
    };
    Ok(tables.into_iter().reduce(merge).flatten())
}

/// The results of `unique` for `x`, whose elements are `bits`, if it has few values.
pub fn unique<K: Key>(
    codec: &Codec<K>,
    bits: &[K],
    x: &Dense,
    extras: Distinct,
) -> Result<Option<Results<Dense>>> {
    let sorts_quickly = bits.len() < SHORTEST || (size_of::<K>() == 1 && !extras.positions);
    let table = if sorts_quickly { None } else { tabulate(codec, bits)? };
    let Some(table) = table else { return Ok(None) };
    let mut order: Vec<usize> = (0..table.labels.len()).collect();
    order.sort_unstable_by_key(|&index| table.labels[index].key);
    let sorted = || order.iter().map(|&index| table.labels[index]);
    if !extras.equal_nan && sorted().any(|label| label.key > codec.last_present().into()) {
        return Ok(None);
    }
    let column = |field: fn(DistinctKey) -> usize| {
        let cells: Vec<_> = sorted().map(|label| field(label) as i64).collect();
        Dense::from_slice(&cells, &[cells.len()])
    };
    let mut values = Dense::empty(x.dtype(), &[order.len()])?;
    values.cells_mut()?.iter_mut().zip(sorted()).for_each(|(to, label)| *to = bits[label.first]);
    let mut results = Results::from_buf([values]);
    if extras.positions {
        let mut ranks = vec![0; order.len()];
        let mut inverse = Dense::empty(DType::I64, x.shape())?;
        (0i64..).zip(&order).for_each(|(rank, &index)| ranks[index] = rank);
        let tasks = bits.chunks(TASK_ELEMENTS).zip(inverse.cells_mut()?.chunks_mut(TASK_ELEMENTS));
        parallel::for_each_in_runs(
            tasks,
            || Ok(()),
            |(), (bits, inverse): (_, &mut [i64])| {
                each_block(codec, bits, |start, keys| {
                    for (to, &key) in inverse[start..].iter_mut().zip(keys) {
                        // A key is absent only if another thread has written to the array since.
                        *to = table.find(key.into()).map_or(0, |index| ranks[index]);
                    }
                    Some(())
                });
                Ok(())
            },
        )?;
        results.extend([column(|label| label.first)?, inverse]);
    }
    if extras.counts {
        results.push(column(|label| label.count)?);
    }
    Ok(Some(results))
}
