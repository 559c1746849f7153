//! Python's objects as the values that are written to a store.

use std::borrow::Cow;

use nthdim::store::Times;
use nthdim::{Array, DType, TimeBase};
use nthdim_core::Civil;
use pyo3::prelude::*;

use super::wait;
use crate::{ArrayLike, Result};

/// The values for an edit of `target`. Times keep their own unit and calendar, so that the store can
/// tell whether they fit its own.
pub(crate) fn values_for<'a>(
    target: &Array,
    values: Borrowed<'a, '_, PyAny>,
) -> Result<ArrayLike<'a>> {
    let Some(stored) = target.as_stored() else {
        return ArrayLike::read_as(values, target.dtype());
    };
    let Some(dates) = dates(&values)? else { return values_as(target.dtype(), values) };
    let converted = wait(values.py(), || stored.values_of(&dates))?;
    Ok(ArrayLike { array: Cow::Owned(converted.into()), weak: None })
}

/// The dates in `values`, if they are cftime's.
fn dates(values: &Bound<'_, PyAny>) -> Result<Option<Times>> {
    let found = values.py().import("nthdim._dates")?.call_method1("cftime_dates", (values,))?;
    let Some((calendar, shape, dates)) =
        found.extract::<Option<(String, Vec<usize>, Vec<Bound<'_, PyAny>>)>>()?
    else {
        return Ok(None);
    };
    let dates = dates.iter().map(civil).collect::<PyResult<Vec<_>>>()?;
    Ok(Some(Times::from_dates(&calendar, &shape, &dates)?))
}

fn civil(date: &Bound<'_, PyAny>) -> PyResult<Civil> {
    const ATTOSECONDS_PER_MICROSECOND: u64 = 1_000_000_000_000;
    let microsecond: u32 = date.getattr("microsecond")?.extract()?;
    Ok(Civil {
        year: date.getattr("year")?.extract::<i64>()?.into(),
        month: date.getattr("month")?.extract()?,
        day: date.getattr("day")?.extract()?,
        hour: date.getattr("hour")?.extract()?,
        minute: date.getattr("minute")?.extract()?,
        second: date.getattr("second")?.extract()?,
        attosecond: u64::from(microsecond).saturating_mul(ATTOSECONDS_PER_MICROSECOND),
    })
}

pub(super) fn values_as<'a>(
    dtype: DType,
    values: Borrowed<'a, '_, PyAny>,
) -> Result<ArrayLike<'a>> {
    let any_unit = match dtype {
        _ if values.extract::<&str>().is_ok_and(|text| text.eq_ignore_ascii_case("nat")) => dtype,
        DType::Datetime(_) => DType::Datetime(TimeBase::Generic.into()),
        DType::Timedelta(_) => DType::Timedelta(TimeBase::Generic.into()),
        _ => return ArrayLike::read_as(values, dtype),
    };
    values.extract().or_else(|_| ArrayLike::read_as(values, any_unit))
}
