//! Complex numbers, which order by their real part and then by their imaginary part.
//!
//! Lanes are arranged by their real parts with the kernels for real numbers, and only the numbers that
//! tie there are then compared whole. As in NumPy, numbers with a NaN come last: first those with a NaN
//! imaginary part, then those with a NaN real part, then those with both.

use nthdim_core::shape::AxisSet;
use nthdim_core::{Complex64, DType, Dense, NAT, Result, Shape, TimeBase, parallel};
use nthdim_order::{Codec, Key, Wanted};

use super::lanes::TASK_ELEMENTS;
use super::scratch::Scratch;
use super::select::LaneStatistic;
use super::select::blend::Blend;
use super::sort::argsort;
use super::{codec, dense_as, elements, reshaped};

/// A pair that orders as the number does, given the codec of float64.
#[inline]
pub fn key(codec: &Codec<i64>, number: Complex64) -> (i64, i64) {
    let part = |value: f64| codec.tie_key(value.to_bits() as i64);
    match (number.re.is_nan(), number.im.is_nan()) {
        (false, false) => (part(number.re), part(number.im)),
        (false, true) => (i64::MAX - 2, part(number.re)),
        (true, false) => (i64::MAX - 1, part(number.im)),
        (true, true) => (i64::MAX, 0),
    }
}

/// Whether `number` comes before `value` or, if `or_equal`, ties with it.
#[inline(always)]
pub fn precedes(codec: &Codec<i64>, number: Complex64, value: Complex64, or_equal: bool) -> bool {
    if number.is_nan() | value.is_nan() {
        return key(codec, number) < key(codec, value)
            || (or_equal && key(codec, number) == key(codec, value));
    }
    (number.re < value.re)
        | (number.re == value.re) & ((number.im < value.im) | or_equal & (number.im == value.im))
}

/// The lanes over `axes` as consecutive rows of complex128.
fn as_rows(x: &Dense, axes: AxisSet) -> Result<Dense> {
    let mut lanes_last: Shape = (0..x.shape().len()).collect();
    lanes_last.sort_by_key(|&axis| axes.contains(axis));
    Ok(dense_as(&x.with_layout(x.layout().select_axes(lanes_last)?)?, DType::C128)?.into_owned())
}

/// The positions along `axis` with the wanted ranks in place, and the first `sorted` of them in order.
pub fn arrange(
    x: &Dense,
    axis: usize,
    descending: bool,
    wanted: Wanted<'_>,
    sorted: usize,
) -> Result<Dense> {
    let rows = as_rows(x, AxisSet::single(axis))?;
    let last = x.shape().len() - 1;
    let order = arrange_rows(&rows, x.shape()[axis], descending, wanted, sorted)?;
    if axis == last {
        return Ok(order);
    }
    let back = (0..axis).chain([last]).chain(axis..last);
    crate::copy(&order.with_layout(order.layout().select_axes(back)?)?)
}

fn arrange_rows(
    rows: &Dense,
    len: usize,
    descending: bool,
    wanted: Wanted<'_>,
    sorted: usize,
) -> Result<Dense> {
    let mut result = Dense::empty(DType::I64, rows.shape())?;
    let codec = codec(DType::F64, descending);
    // Checking the ranks of a short lane costs more than sorting it.
    let wanted = if len < 128 { Wanted::All } else { wanted };
    let batch = (TASK_ELEMENTS / 16).next_multiple_of(len.max(1));
    let tasks =
        elements::<Complex64>(rows).chunks(batch).zip(result.cells_mut::<i64>()?.chunks_mut(batch));
    parallel::for_each_with(
        tasks,
        || Ok(<[Scratch; 2]>::default()),
        |[majors, scratch], (numbers, order)| {
            let majors = majors.get(numbers.len())?;
            parallel::for_each(
                majors.chunks_mut(TASK_ELEMENTS).zip(numbers.chunks(TASK_ELEMENTS)),
                |(majors, numbers)| {
                    majors
                        .iter_mut()
                        .zip(numbers)
                        .for_each(|(major, &number)| *major = key(&codec, number).0);
                    Ok(())
                },
            )?;
            argsort::arrange(&Codec::identity(), majors, len, wanted, order, scratch)?;
            for ((numbers, majors), order) in
                numbers.chunks(len).zip(majors.chunks(len)).zip(order.chunks_mut(len))
            {
                let whole = |&position: &i64| (key(&codec, numbers[position as usize]), position);
                if let Wanted::Ranks(ranks) = wanted {
                    let is_alone = |&rank: &usize| {
                        let major = majors[order[rank] as usize];
                        let below = |bound| i64::count_below(&Codec::identity(), majors, bound);
                        major < i64::MAX && below(major + 1) - below(major) == 1
                    };
                    if ranks.len() <= 8 && ranks.iter().all(is_alone) {
                        order[..sorted].sort_unstable_by_key(whole);
                        continue;
                    }
                    argsort::arrange(&Codec::identity(), majors, len, Wanted::All, order, scratch)?;
                }
                for tied in order
                    .chunk_by_mut(|&a, &b| majors[a as usize] == majors[b as usize])
                    .filter(|tied| tied.len() > 1)
                {
                    sort_tied(tied, |position| whole(&position).0.1, scratch)?;
                }
            }
            Ok(())
        },
    )?;
    Ok(result)
}

/// Sorts ascending positions by a key, stably.
fn sort_tied(positions: &mut [i64], key: impl Fn(i64) -> i64, scratch: &mut Scratch) -> Result<()> {
    if positions.len() < 32 {
        positions.sort_by_key(|&position| key(position));
        return Ok(());
    }
    let mut room = Scratch::default();
    let (keys, order) = room.get(2 * positions.len())?.split_at_mut(positions.len());
    keys.iter_mut().zip(&*positions).for_each(|(slot, &position)| *slot = key(position));
    argsort::arrange(&Codec::identity(), keys, keys.len(), Wanted::All, order, scratch)?;
    order.iter_mut().for_each(|index| *index = positions[*index as usize]);
    positions.copy_from_slice(order);
    Ok(())
}

/// Times that order and tie as the numbers do, with NaT for any that has a NaN.
pub fn stand_ins(x: &Dense) -> Result<Dense> {
    let flat = reshaped(&*dense_as(x, DType::C128)?, &[x.size()])?;
    let order = arrange(&flat, 0, false, Wanted::All, 0)?;
    let numbers = elements::<Complex64>(&flat);
    let mut result = Dense::empty(DType::Timedelta(TimeBase::Generic.into()), x.shape())?;
    let stand_ins = result.cells_mut::<i64>()?;
    let mut previous = None;
    let mut distinct = 0;
    for &position in elements::<i64>(&order) {
        let number = numbers[position as usize];
        distinct += i64::from(previous.replace(number) != Some(number));
        stand_ins[position as usize] = if number.is_nan() { NAT } else { distinct };
    }
    Ok(result)
}

pub fn reduce(
    x: &Dense,
    axes: AxisSet,
    statistic: &LaneStatistic<'_>,
    result: &mut Dense,
) -> Result<()> {
    let len = axes.count(x.shape());
    let lanes = result.size() / statistic.count();
    let rows = as_rows(x, axes)?;
    let ranks = statistic.ranks(len, len);
    // Where NaNs are skipped, each lane may want other ranks.
    let has_nan =
        elements::<Complex64>(&rows).iter().fold(false, |any, number| any | number.is_nan());
    let wanted = if has_nan { Wanted::All } else { Wanted::Ranks(&ranks) };
    let order = arrange_rows(&rows, len, statistic.is_descending(), wanted, 0)?;
    let blend = Blend { from: DType::F64, to: DType::F64, is_median: statistic.is_median() };
    let mut wide = Dense::empty(DType::C128, result.shape())?;
    let results = wide.cells_mut::<Complex64>()?;
    for lane in 0..lanes {
        let numbers = &elements::<Complex64>(&rows)[lane * len..];
        let order = &elements::<i64>(&order)[lane * len..][..len];
        let at = |rank: usize| numbers[order[rank] as usize];
        // Numbers with a NaN have an order among themselves, so any rank has an element.
        let present = match statistic {
            LaneStatistic::Nth { .. } => len,
            LaneStatistic::Quantiles { .. } => {
                order.partition_point(|&position| !numbers[position as usize].is_nan())
            }
        };
        for index in 0..statistic.count() {
            results[index * lanes + lane] = match statistic.position(index, present, len) {
                Some(position) => {
                    let lower = at(position.lower);
                    let upper = at(position.upper);
                    let weight = position.weight;
                    Complex64::new(
                        blend.between(lower.re, upper.re, weight),
                        blend.between(lower.im, upper.im, weight),
                    )
                }
                None => Complex64::new(f64::NAN, f64::NAN),
            };
        }
    }
    *result = dense_as(&wide, result.dtype())?.into_owned();
    Ok(())
}
