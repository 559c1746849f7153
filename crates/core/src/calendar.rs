//! The proleptic Gregorian calendar, and exact conversion between units of time.
//!
//! A value that does not fit its unit is an error, never a wrapped number. Conversion to a coarser
//! unit rounds down, as NumPy's does.

use std::fmt::Write;

use crate::{DType, Error, NAT, Result, TimeBase, TimeUnit, bail, error};

const SECOND: i128 = 1_000_000_000_000_000_000;
const DAY_SECONDS: i128 = 86_400;
/// The calendar repeats every 400 years.
const ERA_DAYS: i128 = 146_097;
/// Days from 0000-03-01 to 1970-01-01. Years that start in March end with their leap day.
const EPOCH_DAYS: i128 = 719_468;

impl TimeUnit {
    /// Whether it counts months or years, whose length varies.
    pub fn is_calendar(self) -> bool {
        matches!(self.base, TimeBase::Year | TimeBase::Month)
    }

    /// The length of a tick; for months and years, the average one.
    pub fn attoseconds(self) -> i128 {
        let base = match self.base {
            TimeBase::Generic => 1,
            TimeBase::Year => ERA_DAYS * DAY_SECONDS / 400 * SECOND,
            TimeBase::Month => ERA_DAYS * DAY_SECONDS / 4800 * SECOND,
            TimeBase::Week => 7 * DAY_SECONDS * SECOND,
            TimeBase::Day => DAY_SECONDS * SECOND,
            TimeBase::Hour => 3600 * SECOND,
            TimeBase::Minute => 60 * SECOND,
            fine => SECOND / 1000_i128.pow(fine as u32 - TimeBase::Second as u32),
        };
        base * i128::from(self.multiple)
    }
}

pub(crate) fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn as_ticks(count: i128) -> Option<i64> {
    i64::try_from(count).ok().filter(|&ticks| ticks != NAT)
}

/// A date and a time of day, without a time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Civil {
    pub year: i128,
    /// From 1 to 12.
    pub month: u8,
    /// From 1 to 31.
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub attosecond: u64,
}

impl Civil {
    /// The start of this day.
    pub fn date(year: i128, month: u8, day: u8) -> Self {
        Self { year, month, day, hour: 0, minute: 0, second: 0, attosecond: 0 }
    }

    fn from_days(days: i128) -> Self {
        let shifted = days + EPOCH_DAYS;
        let day_of_era = shifted.rem_euclid(ERA_DAYS) as u32;
        let leap_days = day_of_era / 1460 - day_of_era / 36_524 + day_of_era / 146_096;
        let year_of_era = (day_of_era - leap_days) / 365;
        let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
        let from_march = (5 * day_of_year + 2) / 153;
        let year = shifted.div_euclid(ERA_DAYS) * 400 + i128::from(year_of_era + from_march / 10);
        let day = day_of_year - (153 * from_march + 2) / 5 + 1;
        Self::date(year, ((from_march + 2) % 12 + 1) as u8, day as u8)
    }

    /// Days since 1970-01-01.
    fn days(&self) -> i128 {
        let year = self.year - i128::from(self.month <= 2);
        let year_of_era = year.rem_euclid(400) as u32;
        let day_of_year = (153 * ((u32::from(self.month) + 9) % 12) + 2) / 5 + u32::from(self.day);
        let day_of_era = 365 * year_of_era + year_of_era / 4 - year_of_era / 100 + day_of_year;
        year.div_euclid(400) * ERA_DAYS + i128::from(day_of_era) - 1 - EPOCH_DAYS
    }

    /// The moment `ticks` after the start of 1970; `None` for NaT and for the generic unit.
    pub fn from_ticks(ticks: i64, unit: TimeUnit) -> Option<Self> {
        if ticks == NAT || unit.base == TimeBase::Generic {
            return None;
        }
        let count = i128::from(ticks) * i128::from(unit.multiple);
        let base = TimeUnit::from(unit.base).attoseconds();
        let (seconds, attosecond) = match unit.base {
            TimeBase::Year => return Some(Self::date(1970 + count, 1, 1)),
            TimeBase::Month => {
                let month = count.rem_euclid(12) as u8 + 1;
                return Some(Self::date(1970 + count.div_euclid(12), month, 1));
            }
            _ if base >= SECOND => (count * (base / SECOND), 0),
            _ => (count.div_euclid(SECOND / base), count.rem_euclid(SECOND / base) * base),
        };
        let of_day = seconds.rem_euclid(DAY_SECONDS) as u32;
        Some(Self {
            hour: (of_day / 3600) as u8,
            minute: (of_day / 60 % 60) as u8,
            second: (of_day % 60) as u8,
            attosecond: attosecond as u64,
            ..Self::from_days(seconds.div_euclid(DAY_SECONDS))
        })
    }

    /// Whether the calendar has this day, and the day this time.
    pub fn is_valid(&self) -> bool {
        self.year.unsigned_abs() < 1 << 96
            && Self::from_days(self.days()) == Self::date(self.year, self.month, self.day)
            && self.hour < 24
            && self.minute < 60
            && self.second < 60
            && i128::from(self.attosecond) < SECOND
    }

    /// Whole ticks since the start of 1970, rounded down.
    pub fn to_ticks(&self, unit: TimeUnit) -> Result<i64> {
        if !self.is_valid() {
            bail!(Value, "{} is not a date", self.format(TimeBase::Second));
        }
        let of_day = (i128::from(self.hour) * 60 + i128::from(self.minute)) * 60;
        let seconds = self.days() * DAY_SECONDS + of_day + i128::from(self.second);
        let base = TimeUnit::from(unit.base).attoseconds();
        let count = match unit.base {
            TimeBase::Generic => bail!(Value, "a date needs a unit of time"),
            TimeBase::Year => Some(self.year - 1970),
            TimeBase::Month => Some((self.year - 1970) * 12 + i128::from(self.month) - 1),
            _ if base >= SECOND => Some(seconds.div_euclid(base / SECOND)),
            _ => (seconds.checked_mul(SECOND / base))
                .and_then(|whole| whole.checked_add(i128::from(self.attosecond) / base)),
        };
        count.and_then(|count| as_ticks(count.div_euclid(unit.multiple.into()))).ok_or_else(|| {
            let (moment, dtype) = (self.format(TimeBase::Second), DType::Datetime(unit));
            error!(Overflow, "{moment} is outside the range of {dtype}")
        })
    }

    /// ISO 8601 text down to `precision`, as NumPy prints it.
    pub fn format(&self, precision: TimeBase) -> String {
        let mut text = format!("{:04}", self.year);
        let fields = [
            (TimeBase::Month, '-', self.month),
            (TimeBase::Week, '-', self.day),
            (TimeBase::Hour, 'T', self.hour),
            (TimeBase::Minute, ':', self.minute),
            (TimeBase::Second, ':', self.second),
        ];
        for (_, separator, value) in fields.into_iter().filter(|field| field.0 <= precision) {
            let _ = write!(text, "{separator}{value:02}");
        }
        if precision > TimeBase::Second {
            let digits = 3 * (precision as usize - TimeBase::Second as usize);
            text += &format!(".{:018}", self.attosecond)[..=digits];
        }
        text
    }

    /// Reads ISO 8601 text such as `2024-02`, `2024-02-29T12:30` or `1800-1-1 0:0:0.5Z`, and says
    /// how precise it was.
    pub fn parse(text: &str) -> Result<(Self, TimeBase)> {
        Self::parse_fields(text.trim())
            .filter(|(civil, _)| civil.is_valid())
            .ok_or_else(|| error!(Value, "{text:?} is not an ISO 8601 date"))
    }

    fn parse_fields(text: &str) -> Option<(Self, TimeBase)> {
        use TimeBase::*;
        fn leading_digits(text: &str) -> (&str, &str) {
            text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
        }
        let text = text.strip_suffix('Z').unwrap_or(text);
        let mut rest = leading_digits(text.strip_prefix(['-', '+']).unwrap_or(text)).1;
        let mut civil = Self::date(text[..text.len() - rest.len()].parse().ok()?, 1, 1);
        let mut precision = Year;
        let fields = [
            (Month, "-", &mut civil.month),
            (Day, "-", &mut civil.day),
            (Hour, "T ", &mut civil.hour),
            (Minute, ":", &mut civil.minute),
            (Second, ":", &mut civil.second),
        ];
        for (base, separators, field) in fields {
            if rest.is_empty() {
                break;
            }
            let digits;
            (digits, rest) = leading_digits(rest.strip_prefix(|c| separators.contains(c))?);
            (*field, precision) = (digits.parse().ok()?, base);
        }
        if !rest.is_empty() {
            let (digits, "") = leading_digits(rest.strip_prefix('.')?) else { return None };
            let finer = [Millisecond, Microsecond, Nanosecond, Picosecond, Femtosecond, Attosecond];
            precision = *finer.get(digits.len().checked_sub(1)? / 3)?;
            civil.attosecond = format!("{digits:0<18}").parse().ok()?;
        }
        Some((civil, precision))
    }
}

/// A conversion of datetimes or timedeltas from one unit to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeCast {
    from: DType,
    to: DType,
    /// New ticks for each old one, as a fraction; `None` where the calendar decides.
    ratio: Option<(i128, i128)>,
}

impl TimeCast {
    /// The conversion between two dtypes of time.
    pub fn new(from: DType, to: DType) -> Result<Self> {
        let (Some(old), Some(new)) = (from.time_unit(), to.time_unit()) else {
            bail!(Type, "{from} and {to} are not both times");
        };
        let dates = matches!((from, to), (DType::Datetime(_), DType::Datetime(_)));
        let ratio = match (old.base, new.base) {
            (TimeBase::Generic, _) | (_, TimeBase::Generic) => Some((1, 1)),
            _ if dates && old.is_calendar() != new.is_calendar() => None,
            _ => {
                let common = gcd(old.attoseconds(), new.attoseconds());
                Some((old.attoseconds() / common, new.attoseconds() / common))
            }
        };
        Ok(Self { from, to, ratio })
    }

    /// Whether the ticks stay as they are.
    pub fn is_identity(&self) -> bool {
        self.ratio == Some((1, 1))
    }

    /// The same time in the new unit, rounded down. NaT stays NaT.
    #[inline]
    pub fn apply(&self, ticks: i64) -> Result<i64> {
        const WORD: i128 = i64::MAX as i128;
        match self.ratio {
            _ if ticks == NAT => Some(NAT),
            Some((up @ ..=WORD, 1)) => ticks.checked_mul(up as i64).filter(|&ticks| ticks != NAT),
            Some((1, down @ ..=WORD)) => Some(ticks.div_euclid(down as i64)),
            Some((up, down)) => {
                up.checked_mul(ticks.into()).and_then(|fine| as_ticks(fine.div_euclid(down)))
            }
            None => self.through_calendar(ticks),
        }
        .ok_or_else(|| self.overflow(ticks))
    }

    fn through_calendar(&self, ticks: i64) -> Option<i64> {
        Civil::from_ticks(ticks, self.from.time_unit()?)?.to_ticks(self.to.time_unit()?).ok()
    }

    #[cold]
    fn overflow(&self, ticks: i64) -> Error {
        let value = match self.from {
            DType::Datetime(unit) => format_datetime(ticks, unit),
            _ => format!("{ticks} as {}", self.from),
        };
        error!(Overflow, "{value} is outside the range of {}", self.to)
    }
}

/// A datetime as NumPy prints it: ISO 8601 down to its unit, or `NaT`.
pub fn format_datetime(ticks: i64, unit: TimeUnit) -> String {
    Civil::from_ticks(ticks, unit).map_or_else(|| "NaT".into(), |civil| civil.format(unit.base))
}
