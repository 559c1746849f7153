//! Times that are stored as numbers, by the CF conventions.

use nthdim_core::{Civil, DType, NAT, TimeBase, TimeUnit};
use serde_json::Value;

use crate::json::Object;
use crate::meta::dtype::from_numpy;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
const UNITS: [(&[&str], i128); 7] = [
    (&["day", "d"], DAY),
    (&["hour", "hr", "h"], 3600 * SECOND),
    (&["minute", "min"], 60 * SECOND),
    (&["second", "sec", "s"], SECOND),
    (&["millisecond", "millisec", "msec", "ms"], 1_000_000),
    (&["microsecond", "microsec"], 1000),
    (&["nanosecond"], 1),
];
/// The standard calendar is the Julian one before this day.
const FIRST_GREGORIAN_DAY: (i128, u8, u8) = (1582, 10, 15);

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
        let text = |name| attributes.get(name).and_then(Value::as_str);
        let Some((unit, origin)) = text("units")?.split_once(" since ") else {
            let dtype = from_numpy(text("dtype")?)?.0;
            let DType::Timedelta(tick) = dtype else { return None };
            let tick = tick.base.clamp(TimeBase::Second, TimeBase::Nanosecond).into();
            let (dtype, step) = (DType::Timedelta(tick), nanoseconds_in(text("units")?)?);
            return Some(Self { dtype, origin: 0, step, tick: tick.attoseconds() / SECOND });
        };
        let is_mixed = match text("calendar").unwrap_or("standard").to_lowercase().as_str() {
            "standard" | "gregorian" => true,
            "proleptic_gregorian" => false,
            _ => return None,
        };
        let dtype = DType::Datetime(TimeBase::Nanosecond.into());
        Some(Self {
            dtype,
            origin: instant(origin, is_mixed)?,
            step: nanoseconds_in(unit)?,
            tick: 1,
        })
    }

    fn ticks(&self, nanoseconds: i128) -> Option<i64> {
        let ticks = self.origin.checked_add(nanoseconds)?.div_euclid(self.tick);
        i64::try_from(ticks).ok().filter(|&ticks| ticks != NAT)
    }

    pub fn read_integer(&self, number: i64) -> Option<i64> {
        if number == NAT { Some(NAT) } else { self.ticks(i128::from(number) * self.step) }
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

fn nanoseconds_in(unit: &str) -> Option<i128> {
    let unit = unit.trim().to_lowercase();
    let singular = unit.strip_suffix('s').unwrap_or(&unit);
    let is_named = |names: &[&str]| names.contains(&singular) || names.contains(&unit.as_str());
    UNITS.iter().find(|(names, _)| is_named(names)).map(|unit| unit.1)
}

/// Nanoseconds since 1970 of text such as `1900-1-1`, `2000-01-01T06:00Z` or `1970-01-01 0:0 -6:00`.
fn instant(text: &str, is_mixed: bool) -> Option<i128> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = ["UTC", "GMT", "Z"].iter().fold(&*text, |text, zone| text.trim_end_matches(zone));
    let time_at = text.find(['T', ' ']).unwrap_or(text.len());
    let zone_at = text[time_at..].find(['+', '-']).map_or(text.len(), |at| time_at + at);
    let (civil, _) = Civil::parse(&text[..zone_at]).ok()?;
    let seconds = civil.to_ticks(TimeUnit::from(TimeBase::Second)).ok()?;
    let mut instant = i128::from(seconds) * SECOND + i128::from(civil.attosecond) / SECOND;
    if is_mixed && (civil.year, civil.month, civil.day) < FIRST_GREGORIAN_DAY {
        let year = civil.year - i128::from(civil.month <= 2);
        instant += (year.div_euclid(100) - year.div_euclid(400) - 2) * DAY;
    }
    Some(instant - zone_minutes(text[zone_at..].trim())? * 60 * SECOND)
}

fn zone_minutes(zone: &str) -> Option<i128> {
    let Some(digits) = zone.get(1..) else { return Some(0) };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "0"),
    };
    let minutes =
        i128::from(hours.parse::<u8>().ok()?) * 60 + i128::from(minutes.parse::<u8>().ok()?);
    Some(if zone.starts_with('-') { -minutes } else { minutes })
}
