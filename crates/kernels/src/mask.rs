//! Selecting by a boolean mask.
//!
//! The mask is first packed into bits and counted. That gives the length of the result and the place
//! of each task's share in it, and later passes skip or copy 64 elements at a time where they can.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::{Level, dispatch, prelude::*, u8x64};
use nthdim_core::{DType, Dense, Result, Run, parallel, with_word};
use smallvec::{SmallVec, smallvec};

const TASK_WORDS: usize = 2048;
const TASK_BITS: usize = TASK_WORDS * 64;

/// A boolean array as bits.
pub struct Mask {
    words: Dense,
    len: usize,
    /// The number of true elements in each task.
    counts: SmallVec<[usize; 2]>,
}

impl Mask {
    /// Any byte but zero is true.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let mut words = Dense::empty(DType::U64, &[bytes.len().div_ceil(64)])?;
        let mut counts: SmallVec<[usize; 2]> = smallvec![0; bytes.len().div_ceil(TASK_BITS)];
        let tasks = words.cells_mut::<u64>()?.chunks_mut(TASK_WORDS).zip(bytes.chunks(TASK_BITS));
        parallel::for_each(tasks.zip(&mut counts), |((words, bytes), count)| {
            *count = dispatch!(Level::new(), simd => pack(simd, bytes, words));
            Ok(())
        })?;
        Ok(Self { words, len: bytes.len(), counts })
    }

    /// The number of true elements.
    pub fn count(&self) -> usize {
        self.counts.iter().sum()
    }

    /// Each task's first element, its words, and the numbers of its true elements among all.
    fn tasks(&self) -> impl Iterator<Item = (usize, &[u64], Range<usize>)> + Send {
        let shares = self.counts.iter().scan(0, |before, count| {
            *before += count;
            Some(*before - count..*before)
        });
        let words = self.words.cells::<u64>().chunks(TASK_WORDS);
        words.zip(shares).enumerate().map(|(task, (words, share))| (task * TASK_BITS, words, share))
    }

    /// Runs `fill` on each task with its share of `target`, which has one cell for each true element.
    fn fill<T: Send>(
        &self,
        mut target: &mut [T],
        fill: impl Fn(usize, &[u64], &mut [T]) + Sync,
    ) -> Result<()> {
        let tasks = self.tasks().map(|(first, words, share)| {
            (first, words, target.split_off_mut(..share.len()).unwrap_or_default())
        });
        parallel::for_each(tasks, |(first, words, target)| {
            fill(first, words, target);
            Ok(())
        })
    }

    /// The elements of `run` in `source` where the mask is true.
    pub fn compress(&self, source: &Dense, run: Run) -> Result<Dense> {
        let mut target = Dense::empty(source.dtype(), &[self.count()])?;
        with_word!(source.dtype(), Word => self.compress_words::<Word>(source.cells(), run, target.cells_mut()?))?;
        Ok(target)
    }

    fn compress_words<T: Pod + Send + Sync>(
        &self,
        source: &[T],
        run: Run,
        target: &mut [T],
    ) -> Result<()> {
        self.fill(target, |first, words, mut target| {
            dispatch!(Level::new(), _ => for (first, &word) in (first..).step_by(64).zip(words) {
                let target = target.split_off_mut(..word.count_ones() as usize).unwrap_or_default();
                let whole = source.get(run.position(first)..).and_then(<[T]>::first_chunk::<64>);
                match whole.filter(|_| run.stride == 1) {
                    Some(source) if word == u64::MAX => target.copy_from_slice(source),
                    Some(source) => each_bit(word, target, |cell, bit| *cell = source[bit]),
                    None => each_bit(word, target, |cell, bit| *cell = source[run.position(first + bit)]),
                }
            });
        })
    }

    /// Writes the elements of `from` in `values`, in turn, where the mask is true over `target`.
    ///
    /// `target` starts with one element for each of the mask's.
    pub fn expand(&self, dtype: DType, target: &mut [u8], values: &[u8], from: Run) -> Result<()> {
        with_word!(dtype, Word => {
            let target = &mut bytemuck::cast_slice_mut::<u8, Word>(target)[..self.len];
            self.expand_words(target, bytemuck::cast_slice(values), from)
        })
    }

    fn expand_words<T: Pod + Send + Sync>(
        &self,
        target: &mut [T],
        values: &[T],
        from: Run,
    ) -> Result<()> {
        parallel::for_each(
            self.tasks().zip(target.chunks_mut(TASK_BITS)),
            |((_, words, share), target)| {
                let mut next = from.position(share.start);
                dispatch!(Level::new(), _ => for (&word, target) in words.iter().zip(target.chunks_mut(64)) {
                    match (word, from.stride) {
                        (u64::MAX, 0) => target.fill(values[next]),
                        (u64::MAX, 1) => {
                            target.copy_from_slice(&values[next..][..64]);
                            next += 64;
                        }
                        _ => each_bit(word, 0..word.count_ones(), |_, bit| {
                            target[bit] = values[next];
                            next = next.wrapping_add_signed(from.stride);
                        }),
                    }
                });
                Ok(())
            },
        )
    }

    /// The coordinates on `axis` of the true elements, when the mask has `shape`.
    pub fn coordinates(&self, shape: &[usize], axis: usize) -> Result<Dense> {
        let mut target = Dense::empty(DType::I64, &[self.count()])?;
        let (len, stride) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
        // The coordinate is constant over a run of `stride` elements, or counts up over one of `len`.
        let (period, slope) = if stride == 1 { (len, 1) } else { (stride, 0) };
        self.fill(target.cells_mut::<u64>()?, |first, words, mut target| {
            let (mut start, mut end, mut base) = (0, 0, 0);
            dispatch!(Level::new(), _ => for (first, &word) in (first..).step_by(64).zip(words) {
                let target = target.split_off_mut(..word.count_ones() as usize).unwrap_or_default();
                if first + 64 <= end {
                    each_bit(word, target, |cell, bit| *cell = (base + (first + bit - start) * slope) as u64);
                    continue;
                }
                each_bit(word, target, |cell, bit| {
                    let index = first + bit;
                    if index >= end {
                        let run = index / period;
                        (start, end) = (run * period, (run + 1) * period);
                        base = if slope == 1 { 0 } else if axis == 0 { run } else { run % len };
                    }
                    *cell = (base + (index - start) * slope) as u64;
                });
            });
        })?;
        Ok(target)
    }
}

/// Pairs each item with the number of the next set bit of `word`.
#[inline(always)]
fn each_bit<I: IntoIterator>(mut word: u64, items: I, mut visit: impl FnMut(I::Item, usize)) {
    for item in items {
        visit(item, word.trailing_zeros() as usize % 64);
        word &= word.wrapping_sub(1);
    }
}

#[inline(always)]
fn pack<S: Simd>(simd: S, bytes: &[u8], words: &mut [u64]) -> usize {
    let (whole, rest) = bytes.as_chunks::<64>();
    for (word, bytes) in words.iter_mut().zip(whole) {
        *word = !u8x64::from_slice(simd, bytes).simd_eq(0).to_bitmask();
    }
    if !rest.is_empty() {
        words[whole.len()] =
            rest.iter().rev().fold(0, |word, &byte| word << 1 | u64::from(byte != 0));
    }
    words.iter().map(|word| word.count_ones() as usize).sum()
}
