//! Floats as text, with the fewest digits that identify them in their own dtype.

use nthdim_core::DType;
use nthdim_cpu::{nearest_bf16, nearest_f16};

/// The most digits after the point in an array.
const PRECISION: usize = 8;

/// How the floats of one dtype are written.
pub(super) struct Floats {
    dtype: DType,
    /// Whether positive numbers have a sign too.
    signed: bool,
}

/// A number in three parts: up to the point, after it, and the power of ten.
struct Digits {
    whole: String,
    fraction: String,
    exponent: i32,
}

impl Floats {
    pub fn new(dtype: DType, signed: bool) -> Self {
        Self { dtype, signed }
    }

    /// The nearest number that the dtype holds.
    fn held(&self, value: f64) -> f64 {
        match self.dtype {
            DType::F16 => nearest_f16(value).into(),
            DType::BF16 => nearest_bf16(value).into(),
            DType::F32 => (value as f32).into(),
            _ => value,
        }
    }

    /// The fewest digits, in scientific notation, that read back as `value` in this dtype.
    fn shortest(&self, value: f64) -> Digits {
        // Rust knows their number for its own floats, but breaks a tie in the last one upwards.
        let fewest = match self.dtype {
            DType::F64 => self.split(&format!("{value:e}")).fraction.len(),
            DType::F32 => self.split(&format!("{:e}", value as f32)).fraction.len(),
            _ => 0,
        };
        let mut texts = (fewest..17).map(|digits| format!("{value:.digits$e}"));
        let text = texts.find(|text| text.parse().is_ok_and(|read| self.held(read) == value));
        self.split(&text.unwrap_or_default())
    }

    fn split(&self, text: &str) -> Digits {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let sign = if self.signed && !whole.starts_with('-') { "+" } else { "" };
        let exponent = exponent.parse().unwrap_or(0);
        Digits { whole: format!("{sign}{whole}"), fraction: fraction.into(), exponent }
    }

    /// The shortest digits, rounded to `most` after the point if there are more.
    fn digits(&self, value: f64, scientific: bool, most: usize) -> Digits {
        let Digits { fraction, exponent, .. } = self.shortest(value);
        let shift = if scientific { 0 } else { -exponent as isize };
        let most = most.min(fraction.len().saturating_add_signed(shift));
        let text = if scientific { format!("{value:.most$e}") } else { format!("{value:.most$}") };
        let mut digits = self.split(&text);
        digits.fraction.truncate(digits.fraction.trim_end_matches('0').len());
        digits
    }

    fn special(&self, value: f64) -> String {
        let sign = if value < 0.0 {
            "-"
        } else if self.signed {
            "+"
        } else {
            ""
        };
        format!("{sign}{}", if value.is_nan() { "nan" } else { "inf" })
    }

    /// From here on the dtype holds too few digits to write a number out.
    fn large(&self, in_f64: f64) -> f64 {
        match self.dtype {
            DType::F16 | DType::BF16 => 1e3,
            DType::F32 => 1e6,
            _ => in_f64,
        }
    }

    /// As Python writes a float.
    pub fn lone(&self, value: f64) -> String {
        if !value.is_finite() {
            return self.special(value);
        }
        let scientific = value != 0.0 && !(1e-4..self.large(1e16)).contains(&value.abs());
        let Digits { whole, fraction, exponent } = self.digits(value, scientific, usize::MAX);
        match (scientific, fraction.is_empty()) {
            (true, true) => format!("{whole}e{exponent:+03}"),
            (true, false) => format!("{whole}.{fraction}e{exponent:+03}"),
            (false, _) => format!("{whole}.{fraction:0<1}"),
        }
    }

    /// All the values in one notation, with their points aligned.
    pub fn column(&self, values: &[f64]) -> Vec<String> {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let sizes = || finite().map(f64::abs).filter(|&size| size > 0.0);
        let least = sizes().fold(f64::INFINITY, f64::min);
        let most = sizes().fold(0.0, f64::max);
        let scientific =
            most >= self.large(1e8) || least < self.held(1e-4) || self.held(most / least) > 1e3;
        let all: Vec<_> = finite().map(|value| self.digits(value, scientific, PRECISION)).collect();
        let widest = |len: fn(&Digits) -> usize| all.iter().map(len).max().unwrap_or(0);
        let left = widest(|d| d.whole.len());
        let right = widest(|d| d.fraction.len());
        let exponent_width = widest(|d| d.exponent.unsigned_abs().to_string().len()).max(2) + 1;
        let word = |&value: &f64| {
            if !value.is_finite() {
                return self.special(value);
            }
            let Digits { mut whole, mut fraction, mut exponent } =
                self.digits(value, scientific, PRECISION);
            if !scientific {
                return format!("{whole:>left$}.{fraction:<right$}");
            }
            if fraction.len() < right {
                Digits { whole, fraction, exponent } = self.split(&format!("{value:.right$e}"));
            }
            format!("{whole:>left$}.{fraction}e{exponent:+0exponent_width$}")
        };
        let words: Vec<_> = values.iter().map(word).collect();
        let width = words.iter().map(String::len).max().unwrap_or(0);
        words.iter().map(|word| format!("{word:>width$}")).collect()
    }
}
