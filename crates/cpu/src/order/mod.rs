//! Sorting, selection and search along any axis.
//!
//! A *lane* is the run of elements that one result depends on. Short lanes are sorted side by side,
//! one in each column of a vector; middling ones are worked on one at a time in the cache; a long one
//! is shared between the threads.

mod argsort;
mod blend;
mod buckets;
mod complex;
mod counting;
mod labels;
mod lanes;
mod mixed;
mod rank;
mod ranking;
mod rolling;
mod sample;
mod scratch;
mod search;
mod select;
mod sets;
mod sieve;
mod sort;
mod statistic;
mod top_k;

use std::borrow::Cow;

use nthdim_core::op::{OrderOp, Output, Results, partition_ranks};
use nthdim_core::shape::{self, AxisSet};
use nthdim_core::{DType, Dense, Kind, Layout, Result, f16};
use nthdim_order::{Codec, Encoding, Wanted, Word};

pub use self::ranking::Ranking;
pub use self::sieve::{Catch, Mesh, Sieve};
use self::statistic::Statistic;
use crate::{cast, contiguous};

/// Lanes from this length on are shared between threads, and no longer fit a core's own cache.
const LONG_LANE: usize = 1 << 16;

/// Evaluates `$body` with `$key` naming the integer type that the real `$dtype` is ordered as.
macro_rules! with_key {
    ($dtype:expr, $key:ident => $body:expr) => {
        nthdim_core::with_word!(@sizes $dtype, $key, $body, 1 i8, 2 i16, 4 i32, _ i64)
    };
}
use with_key;

#[inline]
fn codec<K: Word>(dtype: DType, descending: bool) -> Codec<K> {
    let encoding = match dtype {
        DType::F16 => Encoding::Float(f16::MANTISSA_DIGITS - 1),
        DType::BF16 => Encoding::Float(nthdim_core::bf16::MANTISSA_DIGITS - 1),
        DType::F32 => Encoding::Float(f32::MANTISSA_DIGITS - 1),
        DType::F64 => Encoding::Float(f64::MANTISSA_DIGITS - 1),
        DType::Datetime(_) | DType::Timedelta(_) => Encoding::Time,
        _ if dtype.kind() == Kind::Signed => Encoding::Signed,
        _ => Encoding::Unsigned,
    };
    Codec::new(encoding, descending)
}

pub(crate) fn run(op: &OrderOp, inputs: &[&Dense], outputs: &[Output]) -> Result<Results<Dense>> {
    let x = inputs[0];
    // Bytes that are all true must tie. A table is searched as it is, so that one value costs little.
    let normal;
    let x = if x.dtype() == DType::Bool && !matches!(op, OrderOp::Search { .. }) {
        normal = cast(x, DType::U8)?;
        &normal
    } else {
        x
    };
    if let OrderOp::Unique(distinct) = *op {
        let mut results = sets::unique(x, distinct)?;
        results[0] = results[0].reinterpret(outputs[0].dtype, results[0].layout().clone())?;
        return Ok(results);
    }
    let mut results = Results::new();
    for output in outputs {
        results.push(Dense::empty(output.dtype, &output.shape)?);
    }
    let (result, is_complex) = (&mut results[0], x.dtype().kind() == Kind::Complex);
    match *op {
        OrderOp::Nth { .. } | OrderOp::Quantile { .. } => {
            let axes = match op {
                OrderOp::Nth { axis, .. } => axis.as_ref().map(std::slice::from_ref),
                OrderOp::Quantile { axes, .. } => axes.as_deref(),
                _ => None,
            };
            let axes = AxisSet::new(axes, x.shape().len())?;
            let ranking = Ranking::new(op, inputs.get(1).copied(), axes.count(x.shape()))?;
            statistic::reduce(x, axes, &ranking.statistic(), result)?;
        }
        _ if result.size() == 0 => {}
        OrderOp::Sort { axis, descending, indices } => {
            let (x, axis) = along(x, axis)?;
            arrange(&x, axis, descending, Wanted::All, indices, result)?;
        }
        OrderOp::Partition { axis, ref kth, indices } => {
            let (x, axis) = along(x, axis)?;
            let ranks = partition_ranks(kth, x.shape()[axis])?;
            arrange(&x, axis, false, Wanted::Ranks(&ranks), indices, result)?;
        }
        OrderOp::TopK { axis, k, largest } => {
            let (x, axis) = along(x, axis)?;
            if is_complex {
                let order = complex::arrange(&x, axis, largest, Wanted::Ranks(&[k - 1]), k)?;
                let first = order.layout().window(&vec![0; x.shape().len()], result.shape())?;
                results[1] = crate::copy(&order.with_layout(first)?)?;
            } else {
                with_key!(x.dtype(), K => top_k::positions::<K>(&x, axis, largest, &mut results[1]))?;
            }
            let (values, positions) = results.split_at_mut(1);
            lanes::take(&x, &positions[0], axis, &mut values[0])?;
        }
        OrderOp::Rank { axis, method } => {
            let (x, axis) = along(x, axis)?;
            let x = if is_complex { Cow::Owned(complex::stand_ins(&x)?) } else { x };
            with_key!(x.dtype(), K => rank::rank::<K>(&x, axis, method, result))?;
        }
        OrderOp::Rolling { axis, window, min_count, q, method } => {
            let axis = shape::axis(axis, x.shape().len())?;
            let (is_median, q) = (q.is_none(), &[q.unwrap_or(0.5)]);
            let statistic = Statistic::Quantiles { q, method, skip_missing: true, is_median };
            rolling::rolling(x, axis, window, min_count, &statistic, result)?;
        }
        OrderOp::Unique(_) => unreachable!("its results are allocated once their length is known"),
        OrderOp::IsIn { invert } => sets::isin(x, inputs[1], invert, result)?,
        OrderOp::Search { side } => {
            search::search(x, inputs[1], inputs.get(2).copied(), side, result)?
        }
    }
    Ok(results)
}

/// Sort, partition, and their forms that give `indices`.
fn arrange(
    x: &Dense,
    axis: usize,
    descending: bool,
    wanted: Wanted<'_>,
    indices: bool,
    result: &mut Dense,
) -> Result<()> {
    match (x.dtype().kind() == Kind::Complex, indices) {
        (true, true) => {
            complex::arrange(x, axis, descending, wanted, 0).map(|order| *result = order)
        }
        (true, false) => {
            lanes::take(x, &complex::arrange(x, axis, descending, wanted, 0)?, axis, result)
        }
        (false, true) => {
            with_key!(x.dtype(), K => argsort::along::<K>(x, axis, descending, wanted, result))
        }
        (false, false) => {
            with_key!(x.dtype(), K => sort::along::<K>(x, axis, descending, wanted, result))
        }
    }
}

/// The array, flattened if there is no axis, and the axis that its lanes run along.
#[inline]
fn along(x: &Dense, axis: Option<isize>) -> Result<(Cow<'_, Dense>, usize)> {
    match axis {
        Some(axis) => Ok((Cow::Borrowed(x), shape::axis(axis, x.shape().len())?)),
        None => Ok((Cow::Owned(reshaped(x, &[x.size()])?), 0)),
    }
}

/// The elements in row-major order, in another shape of the same size.
fn reshaped(x: &Dense, shape: &[usize]) -> Result<Dense> {
    let x = contiguous(x)?;
    x.with_layout(Layout::new(shape, Layout::contiguous(shape)?.strides(), x.layout().offset())?)
}

/// The array as `dtype`, contiguous.
#[inline]
fn dense_as(x: &Dense, dtype: DType) -> Result<Cow<'_, Dense>> {
    if x.dtype() == dtype { contiguous(x) } else { cast(x, dtype).map(Cow::Owned) }
}

/// The elements of a contiguous array.
#[inline]
fn elements<T: bytemuck::Pod>(x: &Dense) -> &[T] {
    &x.cells()[x.layout().offset()..][..x.size()]
}
