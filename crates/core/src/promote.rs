//! Which dtype mixed operands meet in. These are NumPy 2's rules, which extend the standard's.

use std::str::FromStr;

use crate::{DType, Error, Kind, Result, TimeBase, TimeUnit, bail, error};

/// How much a conversion may change values, as NumPy's `casting=` says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Casting {
    /// No conversion at all.
    No,
    /// Only to a dtype that the source promotes to.
    Safe,
    /// Also to a narrower dtype of the same kind.
    SameKind,
    /// Anything.
    Unsafe,
}

impl FromStr for Casting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "no" | "equiv" => Self::No,
            "safe" => Self::Safe,
            "same_kind" => Self::SameKind,
            "unsafe" => Self::Unsafe,
            _ => bail!(Value, "casting is no, equiv, safe, same_kind or unsafe, not {text:?}"),
        })
    }
}

impl DType {
    /// The smallest dtype that holds the values of both.
    #[inline]
    pub fn promote(self, other: Self) -> Result<Self> {
        if self == other {
            return Ok(self);
        }
        self.promote_distinct(other)
            .ok_or_else(|| error!(Type, "{self} and {other} have no common dtype"))
    }

    fn promote_distinct(self, other: Self) -> Option<Self> {
        use Kind::*;
        let order = |dtype: Self| (dtype.kind_rank(), dtype.size());
        let (low, high) = if order(self) <= order(other) { (self, other) } else { (other, self) };
        Some(match (low.kind(), high.kind()) {
            (Datetime, Datetime) => {
                Self::Datetime(low.time_unit()?.common_for_dates(high.time_unit()?))
            }
            (Timedelta, Timedelta) => Self::Timedelta(low.time_unit()?.common(high.time_unit()?)?),
            (Bool | Signed | Unsigned, Timedelta) => high,
            (_, Datetime | Timedelta) => return None,
            (Bool, _) | (Signed, Signed) | (Unsigned, Unsigned) => high,
            (Unsigned, Signed) => match low {
                _ if low.size() < high.size() => high,
                Self::U8 => Self::I16,
                Self::U16 => Self::I32,
                Self::U32 => Self::I64,
                _ => Self::F64,
            },
            // float16 and bfloat16 each hold values that the other does not.
            (Float, Float) if low.size() == high.size() => Self::F32,
            (_, Float) if low.to_float().size() > high.size() => low.to_float(),
            (_, Complex) if low.to_float() == Self::F64 => Self::C128,
            _ => high,
        })
    }

    /// The dtype in which an array of this dtype meets a bare number (a Python scalar) of `kind`.
    ///
    /// The number adapts to the array unless it is of a higher kind: `float32 * 2.0` is float32, and
    /// `int8 * 2.0` is float64. Beside a time it keeps its own default dtype.
    #[inline]
    pub fn promote_weak(self, kind: Kind) -> Self {
        use Kind::*;
        match (self.kind(), kind) {
            (Datetime | Timedelta, Bool) => Self::Bool,
            (Bool | Datetime | Timedelta, Signed | Unsigned) => Self::I64,
            (Bool | Signed | Unsigned | Datetime | Timedelta, Float) => Self::F64,
            (Float | Complex, Complex) => self.to_complex(),
            (_, Complex) => Self::C128,
            _ => self,
        }
    }

    /// Whether values of this dtype may be converted to `to` under this rule.
    pub fn can_cast(self, to: Self, casting: Casting) -> bool {
        let safe = || self.promote(to).is_ok_and(|common| common == to);
        match casting {
            Casting::No => self == to,
            Casting::Safe => safe(),
            Casting::SameKind if to.time_unit().is_some() => self.promote(to).is_ok(),
            Casting::SameKind => self.kind_rank() <= to.kind_rank(),
            Casting::Unsafe => true,
        }
    }

    /// The narrowest float that holds an integer or bool of this dtype. Other dtypes stay.
    #[inline]
    pub fn to_float(self) -> Self {
        match self {
            Self::Bool | Self::I8 | Self::U8 => Self::F16,
            Self::I16 | Self::U16 => Self::F32,
            _ if self.is_integer() => Self::F64,
            _ => self,
        }
    }

    /// The narrowest complex dtype that holds this one.
    #[inline]
    pub fn to_complex(self) -> Self {
        if self == Self::C64 || self.to_float().size() <= 4 { Self::C64 } else { Self::C128 }
    }

    /// The dtype of the parts of a complex number. Other dtypes stay.
    #[inline]
    pub fn to_real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            _ => self,
        }
    }

    fn kind_rank(self) -> u8 {
        match self.kind() {
            Kind::Bool => 0,
            Kind::Unsigned => 1,
            Kind::Signed => 2,
            Kind::Float => 3,
            Kind::Complex => 4,
            Kind::Timedelta => 5,
            Kind::Datetime => 6,
        }
    }
}

impl TimeUnit {
    /// The coarsest unit that divides both. Months and years have none in common with days.
    pub fn common(self, other: Self) -> Option<Self> {
        match (self.base, other.base) {
            (TimeBase::Generic, _) => Some(other),
            (_, TimeBase::Generic) => Some(self),
            _ if self.is_calendar() != other.is_calendar() => None,
            _ => {
                let base = self.base.max(other.base);
                let tick = crate::calendar::gcd(self.attoseconds(), other.attoseconds());
                Some(Self { base, multiple: (tick / Self::from(base).attoseconds()) as u32 })
            }
        }
    }

    /// As [`TimeUnit::common`] for dates, where every month and year starts on a whole day.
    pub fn common_for_dates(self, other: Self) -> Self {
        let day = Self::from(TimeBase::Day);
        let fixed = if self.is_calendar() { other } else { self };
        self.common(other).or_else(|| fixed.common(day)).unwrap_or(day)
    }
}

/// The range and precision of a float dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatLimits {
    /// The gap between 1 and the next number.
    pub eps: f64,
    /// The largest finite number.
    pub max: f64,
    /// The smallest positive number of full precision.
    pub smallest_normal: f64,
}

impl DType {
    /// The limits of a float, or of the parts of a complex number.
    pub fn float_limits(self) -> Option<FloatLimits> {
        macro_rules! limits {
            ($type:ty) => {
                [<$type>::EPSILON, <$type>::MAX, <$type>::MIN_POSITIVE].map(f64::from)
            };
        }
        let [eps, max, smallest_normal] = match self.to_real() {
            Self::F16 => limits!(crate::f16),
            Self::BF16 => limits!(crate::bf16),
            Self::F32 => limits!(f32),
            Self::F64 => limits!(f64),
            _ => return None,
        };
        Some(FloatLimits { eps, max, smallest_normal })
    }

    /// The values of an integer dtype, or the ticks of a time.
    pub fn integer_range(self) -> Option<std::ops::RangeInclusive<i128>> {
        let half = 1 << (8 * self.size().min(8) - 1);
        match self.kind() {
            Kind::Unsigned => Some(0..=2 * half - 1),
            Kind::Signed | Kind::Datetime | Kind::Timedelta => Some(-half..=half - 1),
            _ => None,
        }
    }
}
