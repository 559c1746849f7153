//! The Rust types of elements.

use std::fmt::Debug;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::{Complex32, Complex64, DType, bf16, f16};

/// "Not a time": the missing value of datetimes and timedeltas.
pub const NAT: i64 = i64::MIN;

/// A Rust type that an array can hold.
pub trait Element:
    NoUninit + CheckedBitPattern + PartialEq + Debug + Default + Send + Sync + sealed::Sealed
{
    /// The dtype of an array made from values of this type.
    const DTYPE: DType;

    /// Whether elements of `dtype` read as this type. Datetimes and timedeltas read as `i64` ticks.
    #[inline]
    fn reads(dtype: DType) -> bool {
        dtype == Self::DTYPE || (Self::DTYPE == DType::I64 && dtype.time_unit().is_some())
    }
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),+) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )+};
}

elements!(
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32,
    u64 => U64, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, Complex32 => C64, Complex64 => C128
);

/// Evaluates `$body` with `$word` naming a plain type as large as an element of `$dtype`.
///
/// Code that only moves elements is compiled five times this way, not once for each dtype.
#[macro_export]
macro_rules! with_word {
    ($dtype:expr, $word:ident => $body:expr) => {
        $crate::with_word!(@sizes $dtype, $word, $body, 1 u8, 2 u16, 4 u32, 8 u64, _ [u64; 2])
    };
    (@sizes $dtype:expr, $word:ident, $body:expr, $($size:tt $type:ty),+) => {
        match $dtype.size() {
            $($size => {
                type $word = $type;
                $body
            })+
        }
    };
}
