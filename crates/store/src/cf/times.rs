//! Dates on any calendar, and durations, held exactly.

use nthdim_core::{ByteOrder, Civil, DType, Dense, Kind, NAT, Result, Shape, TimeBase, TimeUnit};
use nthdim_core::{bail, error};
use nthdim_cpu::{cast, to_byte_order};

use super::attributes::words;
use super::calendar::{ATTOSECONDS_PER_NANOSECOND, Calendar, SECOND};
use super::exact::{exactly, show};
use super::packing::Packing;
use super::time::{STEPS, Units};
use super::{Conversion, FLOAT_TOLERANCE};
use crate::json::Object;

/// An array of dates on one calendar of the CF conventions, or of durations.
#[derive(Clone, Debug)]
pub struct Times {
    shape: Shape,
    /// `None` for durations.
    calendar: Option<Calendar>,
    /// In row-major order; for dates, since the calendar's start of 1970. `None` is missing.
    nanoseconds: Vec<Option<i128>>,
    /// How far each may be from the time that was meant.
    tolerance: u64,
}

/// A row-major copy in native byte order.
fn copied(values: &Dense) -> Result<Dense> {
    cast(&*to_byte_order(values, ByteOrder::NATIVE)?, values.dtype())
}

fn kind_of(calendar: Option<Calendar>) -> String {
    calendar.map_or("durations".into(), |calendar| format!("dates on the {calendar} calendar"))
}

impl Times {
    /// Dates on the calendar of this name, such as `noleap`, in row-major order.
    pub fn from_dates(calendar: &str, shape: &[usize], dates: &[Civil]) -> Result<Self> {
        if shape.iter().product::<usize>() != dates.len() {
            bail!(Value, "{} dates do not fill their shape", dates.len());
        }
        let calendar: Calendar = calendar.parse()?;
        let instants = dates.iter().map(|date| instant(calendar, date).map(Some));
        let nanoseconds = instants.collect::<Result<_>>()?;
        Ok(Self { shape: shape.into(), calendar: Some(calendar), nanoseconds, tolerance: 0 })
    }

    /// Each date with its day of the year, which counts from 1, unless these are durations. A missing one
    /// is `None`.
    pub fn dates(&self) -> Option<Vec<Option<(Civil, u16)>>> {
        let calendar = self.calendar?;
        // A float may fall just short of the midnight that it stands for.
        let to_second =
            |instant: i128| (instant + i128::from(self.tolerance)).div_euclid(SECOND) * SECOND;
        Some(
            self.nanoseconds
                .iter()
                .map(|instant| instant.map(|instant| calendar.date(to_second(instant))))
                .collect(),
        )
    }

    /// Whether `attributes` make dates or durations of values of `dtype`, or they are such already.
    pub fn are_meant(dtype: DType, attributes: &Object) -> bool {
        let is_duration = |dtype: &str| dtype.starts_with("timedelta64");
        let is_marked = attributes.get("dtype").and_then(|d| d.as_str()).is_some_and(is_duration);
        let are_counts = match Units::of(attributes) {
            Some(Ok(units)) => units.calendar.is_some() || is_marked,
            _ => false,
        };
        dtype.time_unit().is_some() || are_counts
    }

    /// From datetime64 or timedelta64, or else from numbers that `attributes` describe.
    pub fn from_values(values: &Dense, attributes: &Object) -> Result<Self> {
        match values.dtype().kind() {
            Kind::Datetime => Self::from_ticks(values, Some(Calendar::ProlepticGregorian)),
            Kind::Timedelta => Self::from_ticks(values, None),
            _ => Self::from_numbers(values, attributes),
        }
    }

    /// From datetime64, as the same dates on `calendar`, or from timedelta64.
    pub(super) fn from_ticks(values: &Dense, calendar: Option<Calendar>) -> Result<Self> {
        let values = copied(values)?;
        let unit = match (values.dtype(), calendar) {
            (DType::Datetime(unit), Some(_)) => unit,
            (DType::Timedelta(unit), None) if !unit.is_calendar() => unit,
            (dtype, _) => bail!(Type, "it holds {}, and these are {dtype}", kind_of(calendar)),
        };
        // datetime64 is proleptic, so the standard calendar must not read it as Julian.
        let calendar =
            calendar.map(|c| if c.is_gregorian() { Calendar::ProlepticGregorian } else { c });
        let read = |(index, &ticks): (usize, &i64)| {
            if ticks == NAT {
                return Ok(None);
            }
            match (length(ticks, unit), calendar.zip(Civil::from_ticks(ticks, unit))) {
                (Some(_), Some((calendar, date))) => instant(calendar, &date).map(Some),
                (Some(nanoseconds), None) => Ok(Some(nanoseconds)),
                (None, _) => bail!(Value, "its units cannot express {}", show(&values, index)?),
            }
        };
        let nanoseconds = values.cells().iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(Self { shape: values.shape().into(), calendar, nanoseconds, tolerance: 0 })
    }

    /// From the stored numbers of an array with these attributes.
    pub(crate) fn from_numbers(numbers: &Dense, attributes: &Object) -> Result<Self> {
        let (units, packing) = understood(numbers.dtype(), attributes)?;
        let numbers = copied(numbers)?;
        let shape = numbers.shape().into();
        let read = |whole: i128, fraction: f64| {
            let part = (fraction * units.step as f64).round() as i128;
            let elapsed = whole.checked_mul(units.step).filter(|all| all.unsigned_abs() < 1 << 100);
            let elapsed = elapsed.ok_or_else(|| error!(Overflow, "{whole} is no count of time"))?;
            Ok(units.origin + elapsed + part)
        };
        let nanoseconds: Result<_> = if packing.counts_exactly() {
            let counts = packing.read_counts(&numbers)?;
            let time = |&count: &i64| (count != NAT).then(|| read(count.into(), 0.0)).transpose();
            counts.cells().iter().map(time).collect()
        } else {
            let counts = cast(&packing.decode(numbers)?, DType::F64)?;
            let time = |&x: &f64| (!x.is_nan()).then(|| read(x as i128, x.fract())).transpose();
            counts.cells().iter().map(time).collect()
        };
        let tolerance = if packing.counts_exactly() { 0 } else { FLOAT_TOLERANCE };
        Ok(Self { shape, calendar: units.calendar, nanoseconds: nanoseconds?, tolerance })
    }

    /// The numbers of `stored` for these times in an array with these attributes.
    pub(crate) fn to_numbers(&self, stored: DType, attributes: &Object) -> Result<Dense> {
        let (units, packing) = understood(stored, attributes)?;
        self.check_calendar(units.calendar)?;
        // xarray takes the least int64 for NaT, but cftime has no such date.
        let lacks_nat = units.calendar.is_some_and(|calendar| !calendar.is_gregorian());
        if lacks_nat && packing.missing().is_none() && self.nanoseconds.contains(&None) {
            bail!(Value, "it has no _FillValue to mark a time as missing");
        }
        let count = |time: i128| {
            let elapsed = time - units.origin;
            (elapsed / units.step) as f64 + (elapsed % units.step) as f64 / units.step as f64
        };
        let numbers = if packing.counts_exactly() {
            let nearest =
                |time: i128| (time - units.origin + units.step / 2).div_euclid(units.step);
            let whole = |time| i64::try_from(nearest(time)).unwrap_or(i64::MAX);
            packing.write_counts(self.map(DType::I64, |time| time.map_or(NAT, whole))?)?
        } else {
            let counts = self.map(DType::F64, |time| time.map_or(f64::NAN, count))?;
            packing.encode(&counts, Conversion::Cast)?
        };
        let kept = Self::from_numbers(&numbers, attributes)?;
        if let Some(index) = (0..self.nanoseconds.len()).find(|&i| !self.matches(i, &kept, i)) {
            let count = self.nanoseconds[index].map_or(f64::NAN, count);
            let units = attributes["units"].as_str().unwrap_or_default();
            bail!(Value, "its units cannot express the time {count} {units} in {stored}");
        }
        Ok(numbers)
    }

    /// The same times as datetime64 or timedelta64.
    pub(super) fn to_ticks(&self, dtype: DType) -> Result<Dense> {
        let are_dates = dtype.kind() == Kind::Datetime;
        self.check_calendar(are_dates.then_some(Calendar::ProlepticGregorian))?;
        // Nanoseconds reach only 292 years, so the coarsest unit that is exact comes first.
        for base in [TimeBase::Second, TimeBase::Microsecond, TimeBase::Nanosecond] {
            let tick = TimeUnit::from(base).attoseconds() / ATTOSECONDS_PER_NANOSECOND;
            let fits = |time: &i128| time % tick == 0 && i64::try_from(time / tick).is_ok();
            if self.nanoseconds.iter().flatten().all(fits) {
                let exact = if are_dates { DType::Datetime } else { DType::Timedelta }(base.into());
                let ticks =
                    self.map(exact, |time| time.map_or(NAT, |time| (time / tick) as i64))?;
                return exactly(&ticks, dtype);
            }
        }
        bail!(Overflow, "a time is outside the range of {dtype}")
    }

    fn map<T: bytemuck::Pod>(&self, dtype: DType, f: impl Fn(Option<i128>) -> T) -> Result<Dense> {
        let mut result = Dense::empty(dtype, &self.shape)?;
        for (cell, &time) in result.cells_mut()?.iter_mut().zip(&self.nanoseconds) {
            *cell = f(time);
        }
        Ok(result)
    }

    fn check_calendar(&self, held: Option<Calendar>) -> Result<()> {
        let is_gregorian =
            |calendar: Option<Calendar>| calendar.is_some_and(Calendar::is_gregorian);
        if self.calendar != held && !(is_gregorian(self.calendar) && is_gregorian(held)) {
            bail!(Value, "it holds {}, and these are {}", kind_of(held), kind_of(self.calendar));
        }
        Ok(())
    }

    /// Fails unless they can be compared with, and stored among, the times `held`.
    pub fn check_alike(&self, held: &Self) -> Result<()> {
        self.check_calendar(held.calendar)
    }

    /// Whether the time at the row-major `index` is that of `other` at `other_index`.
    pub fn matches(&self, index: usize, other: &Self, other_index: usize) -> bool {
        match (self.nanoseconds[index], other.nanoseconds[other_index]) {
            (Some(a), Some(b)) => a.abs_diff(b) <= self.tolerance.max(other.tolerance).into(),
            (a, b) => a == b,
        }
    }

    /// Each in nanoseconds from a fixed origin, in row-major order. `None` is missing.
    pub(crate) fn instants(&self) -> &[Option<i128>] {
        &self.nanoseconds
    }

    /// Changes `attributes` to count from the same origin, in the longest step that
    /// expresses all these times.
    pub(crate) fn refine(attributes: &mut Object, all: &[&Self]) -> Result<()> {
        let (units, _) = understood(DType::I64, attributes)?;
        let is_whole = |times: &Self, step: i128| {
            let remainders = times.nanoseconds.iter().flatten();
            let mut remainders = remainders.map(|time| (time - units.origin).rem_euclid(step));
            remainders.all(|rest| rest.min(step - rest) <= times.tolerance.into())
        };
        let fits = |step| step <= units.step && all.iter().all(|times| is_whole(times, step));
        let name = STEPS.iter().find(|(_, step)| fits(*step)).map_or("", |(names, _)| names[0]);
        let plural = format!("{name}s");
        let since = words(attributes["units"].as_str().unwrap_or_default()).skip(1);
        attributes["units"] = Vec::from_iter([&*plural].into_iter().chain(since)).join(" ").into();
        Ok(())
    }
}

fn understood(stored: DType, attributes: &Object) -> Result<(Units, Packing)> {
    let is_real = stored.is_integer() || stored.kind() == Kind::Float;
    let units = Units::of(attributes).filter(|_| is_real);
    let units = units.ok_or_else(|| error!(Type, "it holds {stored} without units of time"))??;
    Ok((units, Packing::new(stored, attributes)?.without_clock()))
}

fn instant(calendar: Calendar, date: &Civil) -> Result<i128> {
    let missing = || error!(Value, "the {calendar} calendar has no {}", date.format(TimeBase::Day));
    calendar.instant(date).ok_or_else(missing)
}

/// So many ticks in nanoseconds, if that is a whole number.
fn length(ticks: i64, unit: TimeUnit) -> Option<i128> {
    let attoseconds = unit.attoseconds().checked_mul(ticks.into())?;
    (attoseconds % ATTOSECONDS_PER_NANOSECOND == 0)
        .then_some(attoseconds / ATTOSECONDS_PER_NANOSECOND)
}
