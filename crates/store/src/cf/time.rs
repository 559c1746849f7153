//! Times that are stored as numbers, by the CF conventions.

use nthdim_core::{DType, NAT, Result, TimeBase, error};

use super::attributes::words;
use super::calendar::{ATTOSECONDS_PER_NANOSECOND, Calendar, DAY, SECOND};
use super::origin;
use crate::json::Object;
use crate::zarr::meta::dtype::from_numpy;

/// The names of each step, without the plural's "s", and its nanoseconds. The longest is first.
pub const STEPS: [(&[&str], i128); 7] = [
    (&["day", "d"], DAY),
    (&["hour", "hr", "h"], 3600 * SECOND),
    (&["minute", "min"], 60 * SECOND),
    (&["second", "sec", "s"], SECOND),
    (&["millisecond", "millisec", "msec", "ms"], 1_000_000),
    (&["microsecond", "microsec"], 1000),
    (&["nanosecond"], 1),
];

/// What the attributes `units` and `calendar` say: `n` stands for `origin + n * step` nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Units {
    /// `None` for durations, whose origin is zero.
    pub calendar: Option<Calendar>,
    pub origin: i128,
    pub step: i128,
}

impl Units {
    /// `None` for units that are not of time, and an error for those that cannot be understood.
    pub fn of(attributes: &Object) -> Option<Result<Self>> {
        let text = |name| Some(Vec::from_iter(words(attributes.get(name)?.as_str()?)).join(" "));
        let given = text("units")?;
        let units = given.to_lowercase();
        let Some((step, origin)) = units.split_once(" since ") else {
            return Some(Ok(Self { calendar: None, origin: 0, step: nanoseconds_in(&units)? }));
        };
        let calendar = text("calendar").unwrap_or_else(|| "standard".into());
        Some(calendar.parse().and_then(|calendar| {
            let unknown = || error!(Value, "the units {given:?} are not understood");
            let step = match (calendar, step.trim().trim_end_matches('s')) {
                (Calendar::Days360, "month") => 30 * DAY,
                (Calendar::NoLeap, "common_year") => 365 * DAY,
                _ => nanoseconds_in(step).ok_or_else(unknown)?,
            };
            let origin = origin::parse(origin, calendar).ok_or_else(unknown)?;
            Ok(Self { calendar: Some(calendar), origin, step })
        }))
    }
}

/// A number `n` stands for `origin + n * step` nanoseconds, seen as ticks of `dtype`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    pub dtype: DType,
    origin: i128,
    step: i128,
    tick: i128,
}

impl Clock {
    /// `None` for units that are no time, and for calendars that datetime64 cannot express.
    pub fn from_attributes(attributes: &Object) -> Option<Self> {
        let Units { calendar, origin, step } = Units::of(attributes)?.ok()?;
        let dtype = match calendar {
            Some(calendar) if !calendar.is_gregorian() => return None,
            Some(_) => DType::Datetime(TimeBase::Nanosecond.into()),
            None => {
                let dtype = from_numpy(attributes.get("dtype")?.as_str()?)?.0;
                let DType::Timedelta(tick) = dtype else { return None };
                DType::Timedelta(tick.base.clamp(TimeBase::Second, TimeBase::Nanosecond).into())
            }
        };
        let tick = dtype.time_unit()?.attoseconds() / ATTOSECONDS_PER_NANOSECOND;
        Some(Self { dtype, origin, step, tick })
    }

    fn ticks(&self, nanoseconds: i128) -> Option<i64> {
        let ticks = self.origin.checked_add(nanoseconds)?.div_euclid(self.tick);
        i64::try_from(ticks).ok().filter(|&ticks| ticks != NAT)
    }

    pub fn read_integer(&self, number: i64) -> Option<i64> {
        if number == NAT { Some(NAT) } else { self.ticks(self.step.checked_mul(number.into())?) }
    }

    pub fn read_float(&self, number: f64) -> Option<i64> {
        let product = number * self.step as f64;
        if number.is_nan() {
            Some(NAT)
        } else if i64::try_from(self.origin).is_ok() && product.abs() < i64::MAX as f64 {
            self.ticks(product as i128)
        } else {
            // So far from the origin the product has lost whole microseconds.
            let microseconds = (number.fract() * self.step as f64 / 1e3).round() as i128;
            self.ticks((number as i128).checked_mul(self.step)?.checked_add(microseconds * 1000)?)
        }
    }

    /// The number for this instant, if there is a whole one.
    pub fn write_integer(&self, ticks: i64) -> Option<i64> {
        let elapsed = i128::from(ticks) * self.tick - self.origin;
        (elapsed % self.step == 0).then(|| (elapsed / self.step).try_into().ok())?
    }

    pub fn write_float(&self, ticks: i64) -> f64 {
        let elapsed = i128::from(ticks) * self.tick - self.origin;
        (elapsed / self.step) as f64 + (elapsed % self.step) as f64 / self.step as f64
    }
}

fn nanoseconds_in(step: &str) -> Option<i128> {
    let step = step.trim();
    let singular = step.strip_suffix('s').unwrap_or(step);
    let is_named = |names: &[&str]| names.contains(&singular) || names.contains(&step);
    STEPS.iter().find(|(names, _)| is_named(names)).map(|&(_, nanoseconds)| nanoseconds)
}
