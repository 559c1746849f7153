//! Element types, as run-time values.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{TimeBase, TimeUnit};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum DType {
    /// One byte; any byte other than zero is true.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// NumPy's complex64: two `f32`.
    C64,
    /// NumPy's complex128: two `f64`.
    C128,
    /// Ticks since 1970 as an `i64`, or [`NAT`](crate::NAT).
    Datetime(TimeUnit),
    /// A number of ticks as an `i64`, or [`NAT`](crate::NAT).
    Timedelta(TimeUnit),
}

/// A family of dtypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    Datetime,
    Timedelta,
}

impl DType {
    /// Every dtype that has no unit.
    pub const NUMERIC: [Self; 15] = {
        use DType::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128]
    };

    #[inline]
    const fn facts(self) -> (&'static str, Kind, usize) {
        match self {
            Self::Bool => ("bool", Kind::Bool, 1),
            Self::I8 => ("int8", Kind::Signed, 1),
            Self::I16 => ("int16", Kind::Signed, 2),
            Self::I32 => ("int32", Kind::Signed, 4),
            Self::I64 => ("int64", Kind::Signed, 8),
            Self::U8 => ("uint8", Kind::Unsigned, 1),
            Self::U16 => ("uint16", Kind::Unsigned, 2),
            Self::U32 => ("uint32", Kind::Unsigned, 4),
            Self::U64 => ("uint64", Kind::Unsigned, 8),
            Self::F16 => ("float16", Kind::Float, 2),
            Self::BF16 => ("bfloat16", Kind::Float, 2),
            Self::F32 => ("float32", Kind::Float, 4),
            Self::F64 => ("float64", Kind::Float, 8),
            Self::C64 => ("complex64", Kind::Complex, 8),
            Self::C128 => ("complex128", Kind::Complex, 16),
            Self::Datetime(_) => ("datetime64", Kind::Datetime, 8),
            Self::Timedelta(_) => ("timedelta64", Kind::Timedelta, 8),
        }
    }

    /// NumPy's name, without the unit.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// The family that it belongs to.
    #[inline]
    pub const fn kind(self) -> Kind {
        self.facts().1
    }

    /// The bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        self.facts().2
    }

    /// The alignment of elements in memory: enough to move them as whole words.
    #[inline]
    pub fn alignment(self) -> usize {
        self.size().min(8)
    }

    /// Whether it is a signed or unsigned integer.
    #[inline]
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Its position in [`DType::NUMERIC`].
    #[inline]
    pub fn numeric_index(self) -> Option<usize> {
        Some(match self {
            Self::Bool => 0,
            Self::I8 => 1,
            Self::I16 => 2,
            Self::I32 => 3,
            Self::I64 => 4,
            Self::U8 => 5,
            Self::U16 => 6,
            Self::U32 => 7,
            Self::U64 => 8,
            Self::F16 => 9,
            Self::BF16 => 10,
            Self::F32 => 11,
            Self::F64 => 12,
            Self::C64 => 13,
            Self::C128 => 14,
            Self::Datetime(_) | Self::Timedelta(_) => return None,
        })
    }

    /// The unit of a datetime or timedelta.
    #[inline]
    pub fn time_unit(self) -> Option<TimeUnit> {
        match self {
            Self::Datetime(unit) | Self::Timedelta(unit) => Some(unit),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.time_unit() {
            Some(unit) if unit.base != TimeBase::Generic => write!(f, "{}[{unit}]", self.name()),
            _ => f.write_str(self.name()),
        }
    }
}

/// The order of the bytes within each number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// This machine's order, the only one that kernels compute on.
    pub const NATIVE: Self = if cfg!(target_endian = "little") { Self::Little } else { Self::Big };
}
