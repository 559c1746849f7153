//! Complex numbers, which order by their real part and then by their imaginary part.
//!
//! Everything is derived from an argsort made of two real ones. As in NumPy, numbers with a NaN come
//! last: first those with a NaN imaginary part, then those with a NaN real part, then those with both.

use nthdim_core::shape::AxisSet;
use nthdim_core::{Complex64, DType, Dense, NAT, Result, Shape, TimeBase, parallel};
use nthdim_order::{Codec, Wanted};

use super::blend::Blend;
use super::lanes::{TASK_ELEMENTS, take};
use super::statistic::Statistic;
use super::{argsort, codec, dense_as, elements, reshaped};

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

pub fn argsort(x: &Dense, axis: usize, descending: bool) -> Result<Dense> {
    let (numbers, codec) = (dense_as(x, DType::C128)?, codec(DType::F64, descending));
    let integers = || Dense::empty(DType::I64, x.shape());
    let (mut major, mut minor) = (integers()?, integers()?);
    let keys = major
        .cells_mut()?
        .chunks_mut(TASK_ELEMENTS)
        .zip(minor.cells_mut()?.chunks_mut(TASK_ELEMENTS));
    parallel::for_each(
        keys.zip(elements(&numbers).chunks(TASK_ELEMENTS)),
        |((major, minor), numbers)| {
            for ((major, minor), &number) in major.iter_mut().zip(minor).zip(numbers) {
                (*major, *minor) = key(&codec, number);
            }
            Ok(())
        },
    )?;
    let mut by_minor = integers()?;
    argsort::along::<i64>(&minor, axis, false, Wanted::All, &mut by_minor)?;
    let mut reordered = minor;
    take(&major, &by_minor, axis, &mut reordered)?;
    let mut by_major = major;
    argsort::along::<i64>(&reordered, axis, false, Wanted::All, &mut by_major)?;
    take(&by_minor, &by_major, axis, &mut reordered)?;
    Ok(reordered)
}

/// Times that order and tie as the numbers do, with NaT for any that has a NaN.
pub fn stand_ins(x: &Dense) -> Result<Dense> {
    let flat = reshaped(&*dense_as(x, DType::C128)?, &[x.size()])?;
    let (order, numbers) = (argsort(&flat, 0, false)?, elements::<Complex64>(&flat));
    let mut result = Dense::empty(DType::Timedelta(TimeBase::Generic.into()), x.shape())?;
    let (stand_ins, mut previous, mut distinct) = (result.cells_mut::<i64>()?, None, 0);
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
    statistic: &Statistic<'_>,
    result: &mut Dense,
) -> Result<()> {
    let (len, lanes) = (axes.count(x.shape()), result.size() / statistic.count());
    let mut lanes_last: Shape = (0..x.shape().len()).collect();
    lanes_last.sort_by_key(|&axis| axes.contains(axis));
    let rows = x.with_layout(x.layout().select_axes(lanes_last)?)?;
    let rows = reshaped(&*dense_as(&rows, DType::C128)?, &[lanes, len])?;
    let order = argsort(&rows, 1, statistic.is_descending())?;
    let blend = Blend { from: DType::F64, to: DType::F64, is_median: statistic.is_median() };
    let mut wide = Dense::empty(DType::C128, result.shape())?;
    let results = wide.cells_mut::<Complex64>()?;
    for lane in 0..lanes {
        let (numbers, order) = (
            &elements::<Complex64>(&rows)[lane * len..],
            &elements::<i64>(&order)[lane * len..][..len],
        );
        let at = |rank: usize| numbers[order[rank] as usize];
        // Numbers with a NaN have an order among themselves, so any rank has an element.
        let present = match statistic {
            Statistic::Nth { .. } => len,
            Statistic::Quantiles { .. } => {
                order.partition_point(|&position| !numbers[position as usize].is_nan())
            }
        };
        for index in 0..statistic.count() {
            results[index * lanes + lane] = match statistic.position(index, present, len) {
                Some(position) => {
                    let (lower, upper, weight) =
                        (at(position.lower), at(position.upper), position.weight);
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
