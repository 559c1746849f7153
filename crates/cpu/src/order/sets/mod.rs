//! The distinct elements of an array, and membership of a set.

mod labels;

use std::ops::Range;
use std::sync::atomic::Ordering;

use nthdim_core::op::{Distinct, Results, Side};
use nthdim_core::{Complex64, DType, Dense, Kind, Result, parallel};
use nthdim_order::{Codec, Key, KeyRange, SearchPlan, Sides, Wanted, shared};

use super::lanes::{TASK_ELEMENTS, take};
use super::scratch::Scratch;
use super::search::mixed;
use super::sort::buckets::split_off;
use super::{arrange, codec, complex, elements, reshaped, search, with_key};

pub fn unique(x: &Dense, extras: Distinct) -> Result<Results<Dense>> {
    let flat = reshaped(x, &[x.size()])?;
    if x.dtype().kind() == Kind::Complex {
        let stand_ins = reshaped(&complex::stand_ins(&flat)?, x.shape())?;
        let mut results = unique(&stand_ins, Distinct { positions: true, ..extras })?;
        let mut values = Dense::empty(x.dtype(), results[1].shape())?;
        take(&flat, &results[1], 0, &mut values)?;
        results[0] = values;
        if !extras.positions {
            results.drain(1..3);
        }
        return Ok(results);
    }
    let by_table = with_key!(x.dtype(), K => labels::unique(&codec::<K>(x.dtype(), false), elements(&flat), x, extras)?);
    if let Some(results) = by_table {
        return Ok(results);
    }
    let mut sorted = Dense::empty(x.dtype(), flat.shape())?;
    let mut order = Dense::empty(DType::I64, &[if extras.positions { x.size() } else { 0 }])?;
    if extras.positions {
        arrange(&flat, 0, false, Wanted::All, true, &mut order)?;
        take(&flat, &order, 0, &mut sorted)?;
    } else {
        arrange(&flat, 0, false, Wanted::All, false, &mut sorted)?;
    }
    with_key!(x.dtype(), K => {
        let runs = Runs::new(elements::<K>(&sorted), codec(x.dtype(), false), extras.equal_nan)?;
        let mut results = Results::from_buf([runs.at_starts(x.dtype(), |place| runs.sorted[place])?]);
        if extras.positions {
            let order = elements::<i64>(&order);
            results.extend([runs.at_starts(DType::I64, |place| order[place])?, runs.inverse(order, x.shape())?]);
        }
        if extras.counts {
            results.push(runs.lengths()?);
        }
        Ok(results)
    })
}

/// The runs of equal elements in a sorted lane.
struct Runs<'a, K> {
    sorted: &'a [K],
    codec: Codec<K>,
    /// Each key above this starts a run of its own.
    last_shared: K,
    /// Stretches of the lane, with the number of runs that start in each.
    chunks: Vec<(Range<usize>, usize)>,
}

impl<'a, K: Key> Runs<'a, K> {
    fn new(sorted: &'a [K], codec: Codec<K>, equal_nan: bool) -> Result<Self> {
        let last_shared = if equal_nan { K::MAX } else { codec.last_present() };
        let mut runs = Self { sorted, codec, last_shared, chunks: Vec::new() };
        runs.chunks = parallel::map((0..sorted.len()).step_by(TASK_ELEMENTS), |first| {
            let (chunk, mut count) = (first..sorted.len().min(first + TASK_ELEMENTS), 0);
            runs.visit(chunk.clone(), |_, starts| {
                count += starts.iter().map(|&start| u32::from(start)).sum::<u32>()
            });
            Ok((chunk, count as usize))
        })?;
        Ok(runs)
    }

    /// Visits blocks of a chunk: their first place, and whether a run starts at each of their places.
    #[inline]
    fn visit(&self, chunk: Range<usize>, mut visit: impl FnMut(usize, &[bool])) {
        const BLOCK: usize = 512;
        let mut starts = [true; BLOCK];
        for first in chunk.clone().step_by(BLOCK) {
            let (end, from) = (chunk.end.min(first + BLOCK), first.max(1));
            K::mark_runs(
                &self.codec,
                &self.sorted[from - 1..end],
                self.last_shared,
                &mut starts[from - first..],
            );
            visit(first, &starts[..end - first]);
        }
    }

    /// One item for each run, made from the place where it starts.
    fn at_starts<T: Key>(&self, dtype: DType, item: impl Fn(usize) -> T + Sync) -> Result<Dense> {
        let mut result = Dense::empty(dtype, &[self.chunks.iter().map(|chunk| chunk.1).sum()])?;
        let mut rest = result.cells_mut::<T>()?;
        let tasks =
            self.chunks.iter().map(|(chunk, count)| (chunk, split_off(&mut rest, |_| *count)));
        parallel::for_each(tasks, |(chunk, items)| {
            let mut done = 0;
            if items.is_empty() {
                return Ok(());
            }
            self.visit(chunk.clone(), |first, starts| {
                // Writing at every place and advancing only at a start spares a branch.
                for (place, &starts) in (first..).zip(starts) {
                    if let Some(slot) = items.get_mut(done) {
                        *slot = item(place);
                    }
                    done += usize::from(starts);
                }
            });
            Ok(())
        })?;
        Ok(result)
    }

    fn lengths(&self) -> Result<Dense> {
        let mut result = self.at_starts(DType::I64, |place| place as i64)?;
        let cells = result.cells_mut::<i64>()?;
        let ends: Vec<_> = cells
            .iter()
            .step_by(TASK_ELEMENTS)
            .skip(1)
            .copied()
            .chain([self.sorted.len() as i64])
            .collect();
        parallel::for_each(cells.chunks_mut(TASK_ELEMENTS).zip(ends), |(cells, mut end)| {
            cells.iter_mut().rev().for_each(|start| (*start, end) = (end - *start, *start));
            Ok(())
        })?;
        Ok(result)
    }

    /// The number of each element's run, given the positions that the elements came from.
    fn inverse(&self, order: &[i64], shape: &[usize]) -> Result<Dense> {
        let mut result = Dense::empty(DType::I64, shape)?;
        let cells = shared(result.cells_mut()?);
        let tasks = self.chunks.iter().scan(-1, |run, (chunk, count)| {
            Some((chunk, std::mem::replace(run, *run + *count as i64)))
        });
        parallel::for_each(tasks, |(chunk, mut run)| {
            self.visit(chunk.clone(), |first, starts| {
                for (&position, &starts) in order[first..].iter().zip(starts) {
                    run += i64::from(starts);
                    cells[position as usize].store(run, Ordering::Relaxed);
                }
            });
            Ok(())
        })?;
        Ok(result)
    }
}

/// Fills `result` with whether each element of `x` equals one of `members` or, if `invert`, none.
pub fn isin(x: &Dense, members: &Dense, invert: bool, result: &mut Dense) -> Result<()> {
    let (x, result) = (reshaped(x, &[x.size()])?, result.cells_mut::<u8>()?);
    if x.dtype().kind() == Kind::Complex {
        return complex_isin(&x, members, invert, result);
    }
    with_key!(x.dtype(), K => real_isin::<K>(&x, members, invert, result))
}

fn real_isin<K: Key>(x: &Dense, members: &Dense, invert: bool, result: &mut [u8]) -> Result<()> {
    let (codec, bits) = (codec::<K>(x.dtype(), false), elements::<K>(x));
    let mut members = mixed::exactly::<K>(members, x.dtype())?;
    members.retain(|&member| !codec.is_missing(member));
    let KeyRange { lowest, highest, .. } = K::key_range(&codec, &members);
    // Ties of the zeros reach one key further each way.
    let (lowest, highest): (i64, i64) =
        (codec.lowest_tie(lowest).into(), codec.highest_tie(highest).into());
    if members.len() * size_of::<K>() <= 48 {
        if bits.len() <= 4 * TASK_ELEMENTS {
            K::match_few(&codec, &members, bits, invert, result);
            return Ok(());
        }
        let tasks = bits.chunks(4 * TASK_ELEMENTS).zip(result.chunks_mut(4 * TASK_ELEMENTS));
        parallel::for_each_in_runs(
            tasks,
            || Ok(()),
            |(), (bits, result)| {
                K::match_few(&codec, &members, bits, invert, result);
                Ok(())
            },
        )
    } else if highest.abs_diff(lowest) < (bits.len() as u64).clamp(1 << 8, 1 << 23) {
        by_table(&codec, bits, &members, lowest..=highest, invert, result)
    } else {
        by_search(&codec, bits, &members, invert, result)
    }
}

/// Looks each key up in a table of every key in a short range.
fn by_table<K: Key>(
    codec: &Codec<K>,
    bits: &[K],
    members: &[K],
    keys: std::ops::RangeInclusive<i64>,
    invert: bool,
    result: &mut [u8],
) -> Result<()> {
    let (codec, lowest, outside) = (*codec, *keys.start(), keys.end().abs_diff(*keys.start()) + 1);
    let slot = move |key: K| (key.into().wrapping_sub(lowest) as u64).min(outside) as usize;
    let mut table = vec![u8::from(invert); outside as usize + 1];
    for key in members.iter().map(|&member| codec.encode(member)) {
        table[slot(codec.lowest_tie(key))..=slot(codec.highest_tie(key))].fill(u8::from(!invert));
    }
    parallel::for_each(
        bits.chunks(TASK_ELEMENTS).zip(result.chunks_mut(TASK_ELEMENTS)),
        |(bits, result)| {
            let mut keys = [K::default(); 256];
            for (bits, result) in bits.chunks(keys.len()).zip(result.chunks_mut(keys.len())) {
                K::encode(&codec, bits, &mut keys[..bits.len()]);
                result.iter_mut().zip(&keys).for_each(|(found, &key)| *found = table[slot(key)]);
            }
            Ok(())
        },
    )
}

fn by_search<K: Key>(
    codec: &Codec<K>,
    bits: &[K],
    members: &[K],
    invert: bool,
    result: &mut [u8],
) -> Result<()> {
    const BLOCK: usize = 2048;
    let (mut table, mut scratch) = (members.to_vec(), Scratch::default());
    super::sort::arrange(codec, members, members.len(), Wanted::All, &mut table, &mut scratch)?;
    table.dedup();
    let plan = SearchPlan::new(&table, *codec, bits);
    let tree = search::grow_tree(&plan, &mut scratch)?;
    parallel::for_each(
        bits.chunks(TASK_ELEMENTS).zip(result.chunks_mut(TASK_ELEMENTS)),
        |(bits, result)| {
            let (codec, mut places) = (*codec, vec![0; bits.len().min(BLOCK)]);
            for (bits, result) in bits.chunks(BLOCK).zip(result.chunks_mut(BLOCK)) {
                K::search(&plan, tree, bits, Sides::Same(false), &mut places[..bits.len()]);
                K::match_places(&codec, &table, bits, &places, invert, result);
            }
            Ok(())
        },
    )
}

/// A number is a member if its places on the two sides of its equals differ.
fn complex_isin(x: &Dense, members: &Dense, invert: bool, result: &mut [u8]) -> Result<()> {
    let table = unique(members, Distinct::default())?.swap_remove(0);
    if table.size() <= 16 {
        let (numbers, table) =
            (super::dense_as(x, DType::C128)?, super::dense_as(&table, DType::C128)?);
        let table = elements::<Complex64>(&table);
        for (found, number) in result.iter_mut().zip(elements::<Complex64>(&numbers)) {
            let equals = |member: &Complex64| (member.re == number.re) & (member.im == number.im);
            *found =
                u8::from(table.iter().fold(false, |any, member| any | equals(member)) != invert);
        }
        return Ok(());
    }
    let places = |side| {
        let mut places = Dense::empty(DType::I64, x.shape())?;
        search::search(&table, x, None, side, &mut places).map(|()| places)
    };
    let (left, right, numbers) =
        (places(Side::Left)?, places(Side::Right)?, super::dense_as(x, DType::C128)?);
    let places = elements::<i64>(&left).iter().zip(elements::<i64>(&right));
    for ((found, (left, right)), number) in
        result.iter_mut().zip(places).zip(elements::<Complex64>(&numbers))
    {
        *found = u8::from((left < right && !number.is_nan()) != invert);
    }
    Ok(())
}
