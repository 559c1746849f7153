//! The calendars of the CF conventions.

use std::fmt;
use std::str::FromStr;

use nthdim_core::{Civil, Error, Result, bail};

/// Lengths of time are counted in nanoseconds.
pub const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;
pub const ATTOSECONDS_PER_NANOSECOND: i128 = 1_000_000_000;

/// On the standard calendar these two days follow each other.
const LAST_JULIAN_DAY: (i128, u8, u8) = (1582, 10, 4);
const FIRST_GREGORIAN_DAY: (i128, u8, u8) = (1582, 10, 15);
/// Days to 1970-01-01 from 1 March of the year 0, as each calendar places that day.
const GREGORIAN_EPOCH: i128 = 719_468;
const JULIAN_EPOCH: i128 = 719_470;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calendar {
    /// Julian until October 1582, and Gregorian since.
    Standard,
    ProlepticGregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
}

/// The first name of each calendar is the one that messages use.
const NAMES: [(&str, Calendar); 9] = [
    ("standard", Calendar::Standard),
    ("gregorian", Calendar::Standard),
    ("proleptic_gregorian", Calendar::ProlepticGregorian),
    ("julian", Calendar::Julian),
    ("noleap", Calendar::NoLeap),
    ("365_day", Calendar::NoLeap),
    ("all_leap", Calendar::AllLeap),
    ("366_day", Calendar::AllLeap),
    ("360_day", Calendar::Days360),
];

impl FromStr for Calendar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())) {
            Some(&(_, calendar)) => Ok(calendar),
            None => bail!(Value, "the calendar {text:?} is not known"),
        }
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|(_, each)| each == self).map_or("", |(name, _)| name))
    }
}

impl Calendar {
    /// Whether its instants are those of datetime64.
    pub fn is_gregorian(self) -> bool {
        matches!(self, Self::Standard | Self::ProlepticGregorian)
    }

    /// Nanoseconds since the start of 1970, if the calendar has this date.
    pub fn instant(self, date: &Civil) -> Option<i128> {
        let is_time_of_day = date.hour < 24 && date.minute < 60 && date.second < 60;
        let minutes = i128::from(date.hour) * 60 + i128::from(date.minute);
        let seconds = minutes * 60 + i128::from(date.second);
        let fraction = i128::from(date.attosecond) / ATTOSECONDS_PER_NANOSECOND;
        let days = self.days(date.year, date.month, date.day).filter(|_| is_time_of_day)?;
        Some(days * DAY + seconds * SECOND + fraction)
    }

    /// The date of an instant, and its day of the year, which counts from 1.
    pub fn date(self, instant: i128) -> (Civil, u16) {
        let days = instant.div_euclid(DAY);
        let calendar = match self {
            Self::Standard
                if Some(days)
                    < self.days(
                        FIRST_GREGORIAN_DAY.0,
                        FIRST_GREGORIAN_DAY.1,
                        FIRST_GREGORIAN_DAY.2,
                    ) =>
            {
                Self::Julian
            }
            _ => self,
        };
        // A guess from the mean length of a month over 400 years is at most one month too early or late.
        let start = calendar.first_day(0);
        let guess = ((days - start) * 4800).div_euclid(calendar.first_day(4800) - start);
        let months = (guess - 1..=guess + 1)
            .rfind(|&months| calendar.first_day(months) <= days)
            .unwrap_or(guess);
        let year = months.div_euclid(12);
        let lacks_year_zero = matches!(self, Self::Standard | Self::Julian) && year <= 0;
        let day = (days - calendar.first_day(months) + 1) as u8;
        let mut date =
            Civil::date(year - i128::from(lacks_year_zero), (months.rem_euclid(12) + 1) as u8, day);
        let seconds = instant.rem_euclid(DAY) / SECOND;
        date.hour = (seconds / 3600) as u8;
        date.minute = (seconds / 60 % 60) as u8;
        date.second = (seconds % 60) as u8;
        date.attosecond = (instant.rem_euclid(SECOND) * ATTOSECONDS_PER_NANOSECOND) as u64;
        let new_year = self.days(date.year, 1, 1).unwrap_or(days);
        (date, (days - new_year + 1) as u16)
    }

    /// Days since 1970-01-01.
    fn days(self, year: i128, month: u8, day: u8) -> Option<i128> {
        i32::try_from(year).ok().filter(|_| (1..=12).contains(&month))?;
        let (calendar, year) = match self {
            Self::Standard if (year, month, day) >= FIRST_GREGORIAN_DAY => {
                (Self::ProlepticGregorian, year)
            }
            Self::Standard if (year, month, day) > LAST_JULIAN_DAY => return None,
            // These two have no year 0: the year before 1 is -1.
            Self::Standard | Self::Julian if year == 0 => return None,
            Self::Standard | Self::Julian => (Self::Julian, year + i128::from(year < 0)),
            _ => (self, year),
        };
        let months = year * 12 + i128::from(month) - 1;
        let days = calendar.first_day(months) + i128::from(day) - 1;
        (day > 0 && days < calendar.first_day(months + 1)).then_some(days)
    }

    /// Days from 1970-01-01 to the start of the month that is so many after January of the year 0.
    fn first_day(self, months: i128) -> i128 {
        // Years that start in March end with their leap day.
        let year = (months - 2).div_euclid(12);
        let day_of_year = (153 * (months - 2).rem_euclid(12) + 2) / 5;
        let of_equal_years = |length: i128| (year - 1970) * length + day_of_year + length - 306;
        let julian = year * 365 + year.div_euclid(4) + day_of_year;
        match self {
            Self::Standard | Self::ProlepticGregorian => {
                julian - year.div_euclid(100) + year.div_euclid(400) - GREGORIAN_EPOCH
            }
            Self::Julian => julian - JULIAN_EPOCH,
            Self::NoLeap => of_equal_years(365),
            Self::AllLeap => of_equal_years(366),
            Self::Days360 => (months - 1970 * 12) * 30,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instant_has_the_date_that_gives_it_back() {
        for (_, calendar) in NAMES {
            let around_the_reform = -141_500..-141_400;
            for day in (-800_000..400_000).step_by(97).chain(around_the_reform) {
                let instant = day * DAY + 45_296 * SECOND + 7;
                assert_eq!(
                    calendar.instant(&calendar.date(instant).0),
                    Some(instant),
                    "{calendar}"
                );
            }
        }
    }
}
