//! The date after "since" in units of time, in the spellings that xarray and cftime read.

use nthdim_core::Civil;

use super::calendar::{Calendar, SECOND};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Nanoseconds since 1970 of lower-case text such as `1900-1-1`, `19700101t0600z`, `01-jan-1900`
/// or `1970-01-01 0:0 -6:00`. `None` if it is no date, or could be either of two.
pub fn parse(text: &str, calendar: Calendar) -> Option<i128> {
    let mut rest = Cursor(text.trim());
    let mut date = rest.date()?;
    rest.skip(&[' ', 't', '_', ',']);
    rest.time_of_day(&mut date)?;
    let east = rest.zone_minutes()?;
    Some(calendar.instant(&date)? - east * 60 * SECOND).filter(|_| rest.0.is_empty())
}

/// The text that has yet to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn take(&mut self, most: usize, wanted: fn(&u8) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.bytes().take(most).take_while(wanted).count());
        taken
    }

    fn digits(&mut self, most: usize) -> &'a str {
        self.take(most, u8::is_ascii_digit)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn skip(&mut self, separators: &[char]) {
        self.0 = self.0.trim_start_matches(separators);
    }

    /// A number or the name of a month, or else nothing.
    fn field(&mut self) -> &'a str {
        let mut ahead = Cursor(self.0);
        ahead.skip(&['-', '/', '.', ',', ' ']);
        let field = match ahead.digits(usize::MAX) {
            "" => Some(ahead.take(usize::MAX, u8::is_ascii_alphabetic))
                .filter(|word| month_named(word).is_some()),
            digits => Some(digits),
        };
        field.inspect(|_| self.0 = ahead.0).unwrap_or_default()
    }

    fn date(&mut self) -> Option<Civil> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let is_compact = self.0.bytes().take_while(u8::is_ascii_digit).count() >= 8;
        let fields = match is_compact {
            true => [self.digits(4), self.digits(2), self.digits(2)],
            false => [self.field(), self.field(), self.field()],
        };
        let is_name = |field| month_named(field).is_some();
        let is_past_december = |field: &str| field.parse::<u8>().is_ok_and(|number| number > 12);
        let [year, month, day] = match fields {
            [month, day, year] if is_name(month) && year.len() == 4 => [year, month, day],
            [day, month, year] if year.len() == 4 && day.len() <= 2 => {
                if is_name(month) || is_past_december(day) || day.parse::<u8>() == month.parse() {
                    [year, month, day]
                } else if is_past_december(month) {
                    [year, day, month]
                } else {
                    return None;
                }
            }
            // 01-jan-02 could start with the day or with the year.
            [year, month, _] if is_name(month) && year.len() < 4 => return None,
            year_first => year_first,
        };
        let or_first = |field: &str| if field.is_empty() { Some(1) } else { field.parse().ok() };
        let month = month_named(month).or_else(|| or_first(month))?;
        Some(Civil::date(sign * i128::from(year.parse::<i32>().ok()?), month, or_first(day)?))
    }

    fn time_of_day(&mut self, date: &mut Civil) -> Option<()> {
        for field in [&mut date.hour, &mut date.minute, &mut date.second] {
            let Ok(number) = self.digits(2).parse() else { break };
            *field = number;
            self.eat(":");
        }
        if self.eat(".") {
            date.attosecond = format!("{:0<18.18}", self.digits(usize::MAX)).parse().ok()?;
        }
        self.skip(&[' ']);
        if self.eat("am") {
            date.hour %= 12;
        } else if self.eat("pm") {
            date.hour = date.hour % 12 + 12;
        }
        Some(())
    }

    /// How far the zone is ahead of UTC.
    fn zone_minutes(&mut self) -> Option<i128> {
        self.skip(&[' ']);
        if ["utc", "(utc)", "gmt", "z"].iter().any(|name| self.eat(name)) {
            self.skip(&[' ']);
            // Programs disagree on the sign of "UTC+1", so only an offset of zero may follow.
            self.skip(&['+', '0', ':']);
            return Some(0);
        }
        let is_west = self.eat("-");
        if !is_west && !self.eat("+") {
            // Both libraries ignore a number without a sign, and disagree on any minutes after it.
            if self.digits(2).bytes().all(|digit| digit == b'0') {
                self.skip(&['0', ':']);
            }
            return Some(0);
        }
        let digits = self.digits(4);
        let (hours, minutes) = match digits.len() {
            len @ 3.. => digits.split_at(len - 2),
            _ if self.eat(":") => (digits, self.digits(2)),
            _ => (digits, "0"),
        };
        let minutes = hours.parse::<i128>().ok()? * 60 + minutes.parse::<i128>().ok()?;
        Some(if is_west { -minutes } else { minutes })
    }
}

fn month_named(word: &str) -> Option<u8> {
    (1..).zip(MONTHS).find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|m| m.0)
}
