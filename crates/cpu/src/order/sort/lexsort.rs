//! Stable argsort by several keys.
//!
//! The keys of an element, each cut to the bits that its range needs, make one long number. As many of
//! its leading bits as fit are packed with the position, and sorted as a plain integer. Only the runs
//! that then tie go on to the next bits.

use std::borrow::Cow;

use nthdim_core::{Dense, Kind, Result, parallel};
use nthdim_order::{Codec, Key};

use super::argsort::{key_range, sort_in_place};
use super::buckets::{new_scratch, split_off};
use crate::compose::rearrange;
use crate::order::lanes::TASK_ELEMENTS;
use crate::order::scratch::Scratch;
use crate::order::{codec, complex, elements, with_key, with_true_as_one};
use crate::{contiguous, copy};

/// One key of all the elements, as numbers from 0 up.
trait Column: Sync {
    /// The bits in the greatest number.
    fn bits(&self) -> u32;

    /// Moves `field` of each number into the packed integer that has its position, counted from `first`.
    fn pack(&self, field: Field, first: usize, position_mask: i64, packed: &mut [i64]);
}

/// `len` bits of a number, from the bit `from` up, which go to the bit `to`.
#[derive(Clone, Copy)]
struct Field {
    from: u32,
    len: u32,
    to: u32,
}

struct Keys<'a, K> {
    bits: &'a [K],
    codec: Codec<K>,
    lowest: K,
    /// No key is above this, which missing elements share.
    highest: K,
}

impl<'a, K: Key> Keys<'a, K> {
    fn new(x: &'a Dense) -> Result<Self> {
        let codec = codec::<K>(x.dtype(), false);
        let bits = elements(x);
        let range = key_range(&codec, bits)?;
        let highest = if codec.has_missing() { range.highest.next() } else { range.highest };
        Ok(Self { bits, codec, lowest: codec.lowest_tie(range.lowest).min(highest), highest })
    }
}

impl<K: Key> Column for Keys<'_, K> {
    fn bits(&self) -> u32 {
        u64::BITS - self.highest.into().abs_diff(self.lowest.into()).leading_zeros()
    }

    fn pack(&self, field: Field, first: usize, position_mask: i64, packed: &mut [i64]) {
        let bits = &self.bits[first..];
        for packed in packed {
            let key =
                self.codec.tie_key(bits[(*packed & position_mask) as usize]).min(self.highest);
            let number = key.into().wrapping_sub(self.lowest.into()) as u64;
            *packed |= ((number >> field.from & ((1 << field.len) - 1)) << field.to) as i64;
        }
    }
}

struct Sorter<'a> {
    /// For each round, the fields that it sorts by.
    rounds: Vec<Vec<(&'a dyn Column, Field)>>,
    position_mask: i64,
}

impl<'a> Sorter<'a> {
    /// `columns` go from the most significant to the least.
    fn new(columns: impl Iterator<Item = &'a dyn Column>, len: usize) -> Self {
        let position_bits = len.next_power_of_two().ilog2();
        let mut rounds = Vec::<Vec<_>>::new();
        let mut top = position_bits;
        for column in columns {
            let mut left = column.bits();
            while left > 0 {
                if top == position_bits {
                    rounds.push(Vec::new());
                    top = i64::BITS - 1;
                }
                let len = left.min(top - position_bits);
                left -= len;
                top -= len;
                rounds
                    .last_mut()
                    .expect("one was pushed")
                    .push((column, Field { from: left, len, to: top }));
            }
        }
        Self { rounds, position_mask: (1 << position_bits) - 1 }
    }

    /// Sorts ascending `positions` of the lane that starts at `first`, which tie in all earlier rounds.
    fn sort(
        &self,
        round: usize,
        first: usize,
        mut positions: &mut [i64],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Some(fields) = self.rounds.get(round) else { return Ok(()) };
        parallel::for_each(positions.chunks_mut(TASK_ELEMENTS / 4), |packed| {
            fields
                .iter()
                .for_each(|(column, field)| column.pack(*field, first, self.position_mask, packed));
            Ok(())
        })?;
        sort_in_place(positions, scratch)?;
        if positions.len() <= TASK_ELEMENTS {
            return self.break_ties(round, first, positions, scratch);
        }
        let mut tasks = Vec::new();
        while !positions.is_empty() {
            let last = positions[TASK_ELEMENTS.min(positions.len() - 1)] | self.position_mask;
            let end = positions.partition_point(|&packed| packed <= last);
            tasks.push(split_off(&mut positions, |_| end));
        }
        parallel::for_each_with(tasks, new_scratch, |scratch, sorted| {
            self.break_ties(round, first, sorted, scratch)
        })
    }

    /// Turns the sorted integers of a round into positions, and sorts each run that ties.
    fn break_ties(
        &self,
        round: usize,
        first: usize,
        sorted: &mut [i64],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let is_last = round + 1 == self.rounds.len();
        for run in sorted.chunk_by_mut(|a, b| is_last || a ^ b <= self.position_mask) {
            run.iter_mut().for_each(|packed| *packed &= self.position_mask);
            if run.len() > 1 {
                self.sort(round + 1, first, run, scratch)?;
            }
        }
        Ok(())
    }
}

/// Fills `result` with the positions along `axis` that sort by the last of `keys`, then by the one before.
pub fn lexsort(keys: &[&Dense], axis: usize, result: &mut Dense) -> Result<()> {
    let len = result.shape()[axis];
    let mut order: nthdim_core::Shape = (0..result.shape().len()).collect();
    order.swap(axis, result.shape().len() - 1);
    let swap = nthdim_core::Rearrange::Permute(order);
    let as_rows = |&x: &&Dense| {
        let real = if x.dtype().kind() == Kind::Complex {
            Cow::Owned(complex::stand_ins(x)?)
        } else {
            with_true_as_one(x)?
        };
        Ok(contiguous(&rearrange(&real, &swap)?)?.into_owned())
    };
    let rows = keys.iter().rev().map(as_rows).collect::<Result<Vec<Dense>>>()?;
    let columns = rows
        .iter()
        .map(|x| with_key!(x.dtype(), K => Ok(Box::new(Keys::<K>::new(x)?) as Box<dyn Column>)));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let sorter = Sorter::new(columns.iter().map(|column| &**column), len);

    let mut positions = Dense::empty(result.dtype(), rows[0].shape())?;
    let task = TASK_ELEMENTS.next_multiple_of(len);
    let tasks =
        (0..positions.size()).step_by(task).zip(positions.cells_mut::<i64>()?.chunks_mut(task));
    parallel::for_each_with(tasks, new_scratch, |scratch, (first, lanes)| {
        (first..).step_by(len).zip(lanes.chunks_mut(len)).try_for_each(|(first, lane)| {
            lane.iter_mut().zip(0..).for_each(|(cell, position)| *cell = position);
            sorter.sort(0, first, lane, scratch)
        })
    })?;
    *result = if axis + 1 == positions.shape().len() {
        positions
    } else {
        copy(&rearrange(&positions, &swap)?)?
    };
    Ok(())
}
