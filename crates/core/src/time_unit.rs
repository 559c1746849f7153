//! The units of datetime64 and timedelta64.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, error};

/// A unit of time without its multiple, from the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum TimeBase {
    /// No unit yet: it takes that of whatever it meets.
    Generic,
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
    Picosecond,
    Femtosecond,
    Attosecond,
}

const SYMBOLS: [(TimeBase, &str); 14] = [
    (TimeBase::Generic, "generic"),
    (TimeBase::Year, "Y"),
    (TimeBase::Month, "M"),
    (TimeBase::Week, "W"),
    (TimeBase::Day, "D"),
    (TimeBase::Hour, "h"),
    (TimeBase::Minute, "m"),
    (TimeBase::Second, "s"),
    (TimeBase::Millisecond, "ms"),
    (TimeBase::Microsecond, "us"),
    (TimeBase::Nanosecond, "ns"),
    (TimeBase::Picosecond, "ps"),
    (TimeBase::Femtosecond, "fs"),
    (TimeBase::Attosecond, "as"),
];

impl TimeBase {
    /// NumPy's symbol, such as `"ms"`.
    pub fn symbol(self) -> &'static str {
        SYMBOLS[self as usize].1
    }
}

/// The length of one tick, such as 15 minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TimeUnit {
    /// The unit that is multiplied.
    pub base: TimeBase,
    /// How many of `base` make a tick; at least 1.
    pub multiple: u32,
}

impl From<TimeBase> for TimeUnit {
    fn from(base: TimeBase) -> Self {
        Self { base, multiple: 1 }
    }
}

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.multiple != 1 {
            write!(f, "{}", self.multiple)?;
        }
        f.write_str(self.base.symbol())
    }
}

impl FromStr for TimeUnit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let symbol = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let multiple = match &text[..text.len() - symbol.len()] {
            "" => Some(1),
            digits => digits.parse().ok().filter(|&multiple| multiple > 0),
        };
        match (SYMBOLS.iter().find(|entry| entry.1 == symbol), multiple) {
            (Some(&(base, _)), Some(multiple)) => Ok(Self { base, multiple }),
            _ => Err(error!(Type, "{text:?} is not a unit of time")),
        }
    }
}
