//! Looking up values of one dtype in a table of another, exactly, without converting the table.
//!
//! Each value is replaced by a neighbour that the table's dtype can hold. If the neighbour is smaller,
//! the value belongs after every element equal to it, and if larger, before.

use std::borrow::Cow;
use std::cmp::Ordering;

use bytemuck::Pod;
use nthdim_core::{
    Casting, Complex64, DType, Dense, Kind, NAT, Result, TimeCast, bf16, f16, parallel,
};
use nthdim_order::Key;

use crate::order::lanes::TASK_ELEMENTS;
use crate::order::{dense_as, elements};

/// Contiguous values in a table's dtype, and whether each goes after its equals if that varies.
pub type Converted<'a> = (Cow<'a, Dense>, Option<Vec<bool>>);

/// The bits of a neighbour, and how it compares with the value.
type Neighbour = (i64, Ordering);

#[inline]
pub fn convert<K: Key>(values: &Dense, table: DType, after: bool) -> Result<Converted<'_>> {
    let dtype = values.dtype();
    let widens_exactly = || {
        let rounds = dtype.is_integer() && dtype.size() == 8 && table.kind() == Kind::Float;
        dtype.time_unit().is_none() && !rounds && dtype.can_cast(table, Casting::Safe)
    };
    if table != DType::Bool && (dtype == table || widens_exactly()) {
        return Ok((dense_as(values, table)?, None));
    }
    let target = Target::new(table);
    match dtype.kind() {
        Kind::Datetime | Kind::Timedelta if table.time_unit().is_some() => {
            let there = TimeCast::new(dtype, table)?;
            let back = TimeCast::new(table, dtype)?;
            each::<K, i64>(values, dtype, table, after, |ticks| match there.apply(ticks) {
                Ok(floor) if back.apply(floor).is_ok_and(|back| back == ticks) => {
                    (floor, Ordering::Equal)
                }
                Ok(floor) => (floor, Ordering::Less),
                Err(_) if ticks > 0 => (i64::MAX, Ordering::Less),
                Err(_) => (NAT + 1, Ordering::Greater),
            })
        }
        Kind::Datetime | Kind::Timedelta => each::<K, i64>(values, dtype, table, after, |ticks| {
            if ticks == NAT {
                target.of_float(f64::NAN)
            } else {
                target.of_integer(ticks.into(), ticks as f64)
            }
        }),
        Kind::Float => {
            each::<K, f64>(values, DType::F64, table, after, |value| target.of_float(value))
        }
        Kind::Complex => each::<K, Complex64>(values, DType::C128, table, after, |value| {
            // A real NaN is a complex number with a NaN real part and no imaginary part.
            let (real, imaginary) = match (value.re.is_nan(), value.im.is_nan()) {
                (false, true) => (f64::NAN, -1.0),
                _ => (value.re, value.im),
            };
            let (bits, ordering) = target.of_float(real);
            (bits, ordering.then(0.0.partial_cmp(&imaginary).unwrap_or(Ordering::Less)))
        }),
        Kind::Unsigned => each::<K, u64>(values, DType::U64, table, after, |value| {
            target.of_integer(value.into(), value as f64)
        }),
        Kind::Signed | Kind::Bool => each::<K, i64>(values, DType::I64, table, after, |value| {
            target.of_integer(value.into(), value as f64)
        }),
    }
}

fn each<'a, K: Key, T: Pod + Sync>(
    values: &Dense,
    wide: DType,
    table: DType,
    after: bool,
    neighbour: impl Fn(T) -> Neighbour + Sync,
) -> Result<Converted<'a>> {
    let (values, mut converted) = (dense_as(values, wide)?, Dense::empty(table, values.shape())?);
    let mut sides = vec![false; values.size()];
    let outputs =
        converted.cells_mut::<K>()?.chunks_mut(TASK_ELEMENTS).zip(sides.chunks_mut(TASK_ELEMENTS));
    parallel::for_each(
        outputs.zip(elements::<T>(&values).chunks(TASK_ELEMENTS)),
        |((converted, sides), values)| {
            for ((converted, side), &value) in converted.iter_mut().zip(sides).zip(values) {
                let (bits, ordering) = neighbour(value);
                *side = ordering.is_lt() | (ordering.is_eq() & after);
                // Every byte above zero is true, so the end of the true ones is after the highest byte.
                *converted = K::truncate(if table == DType::Bool && *side { -bits } else { bits });
            }
            Ok(())
        },
    )?;
    Ok((Cow::Owned(converted), Some(sides)))
}

/// What a table's dtype can hold.
#[derive(Clone, Copy)]
enum Target {
    Integers { low: i128, high: i128 },
    Floats(DType),
}

impl Target {
    fn new(dtype: DType) -> Self {
        let half: i128 = 1 << (8 * dtype.size() - 1);
        match dtype.kind() {
            Kind::Float | Kind::Complex => Self::Floats(dtype),
            Kind::Bool => Self::Integers { low: 0, high: 1 },
            Kind::Unsigned => Self::Integers { low: 0, high: 2 * half - 1 },
            Kind::Signed => Self::Integers { low: -half, high: half - 1 },
            Kind::Datetime | Kind::Timedelta => Self::Integers { low: 1 - half, high: half - 1 },
        }
    }

    #[inline(always)]
    fn of_integer(self, value: i128, rounded: f64) -> Neighbour {
        match self {
            Self::Integers { low, high } => {
                let nearest = value.max(low).min(high);
                (nearest as i64, nearest.cmp(&value))
            }
            Self::Floats(_) => match self.of_float(rounded) {
                (bits, Ordering::Equal) if value.unsigned_abs() >> 53 > 0 => {
                    (bits, (rounded as i128).cmp(&value))
                }
                neighbour => neighbour,
            },
        }
    }

    #[inline(always)]
    fn of_float(self, value: f64) -> Neighbour {
        let compare = |rounded: f64| i8::from(rounded > value).cmp(&i8::from(rounded < value));
        match self {
            Self::Integers { high, .. } if value.is_nan() => (high as i64, Ordering::Less),
            Self::Integers { .. } => {
                // Beyond 2^53 every float is whole.
                let small = value.abs() < 1e18;
                let whole = if small { i128::from(value as i64) } else { value as i128 };
                let (bits, ordering) = self.of_integer(whole, value);
                (
                    bits,
                    ordering.then(if small {
                        compare(value as i64 as f64)
                    } else {
                        Ordering::Equal
                    }),
                )
            }
            Self::Floats(DType::F16) => {
                (f16::from_f64(value).to_bits().into(), compare(f16::from_f64(value).to_f64()))
            }
            Self::Floats(DType::BF16) => {
                (bf16::from_f64(value).to_bits().into(), compare(bf16::from_f64(value).to_f64()))
            }
            Self::Floats(DType::F32) => {
                ((value as f32).to_bits().into(), compare((value as f32).into()))
            }
            Self::Floats(_) => (value.to_bits() as i64, Ordering::Equal),
        }
    }
}
