//! The bits of elements as 64-bit numbers, for kernels that are written for those alone.

use fearless_simd::prelude::*;

use crate::{Encoding, Word};

/// Evaluates `$body` with `$convert` naming the function from the bits of an element to its float64.
macro_rules! with_conversion {
    ($key:ty, $encoding:expr, $convert:ident => $body:expr) => {
        match $encoding {
            $crate::Encoding::Signed | $crate::Encoding::Time => {
                let $convert = |bits: $key| bits.into() as f64;
                $body
            }
            $crate::Encoding::Unsigned => {
                let $convert = |bits: $key| $crate::widen::unsigned(bits) as f64;
                $body
            }
            $crate::Encoding::Float(mantissa) => {
                let $convert = |bits: $key| $crate::widen::float(bits, mantissa);
                $body
            }
        }
    };
}
pub(crate) use with_conversion;

#[inline(always)]
pub fn unsigned<K: Word>(bits: K) -> u64 {
    bits.into() as u64 & u64::MAX >> (64 - 8 * size_of::<K>())
}

#[inline(always)]
pub fn float<K: Word>(bits: K, mantissa: u32) -> f64 {
    let bits = unsigned(bits);
    match size_of::<K>() {
        8 => f64::from_bits(bits),
        4 => f32::from_bits(bits as u32).into(),
        _ => {
            // A half float is moved into the fields of a float64, and scaled to make up for the bias.
            let bias = (1 << (14 - mantissa)) - 1;
            let magnitude = bits & 0x7FFF;
            let moved = (bits & 0x8000) << 48 | magnitude << (52 - mantissa);
            if magnitude >> mantissa > 2 * bias {
                f64::from_bits(moved | f64::INFINITY.to_bits())
            } else {
                f64::from_bits(moved) * f64::from_bits((2046 - bias) << 52)
            }
        }
    }
}

#[inline(always)]
pub fn to_floats<S: Simd, K: Word>(_: S, encoding: Encoding, bits: &[K], floats: &mut [f64]) {
    with_conversion!(K, encoding, convert => {
        floats.iter_mut().zip(bits).for_each(|(float, &bits)| *float = convert(bits));
    });
}

#[inline(always)]
pub fn to_integers<S: Simd, K: Word>(_: S, encoding: Encoding, bits: &[K], integers: &mut [i64]) {
    let mask = if encoding == Encoding::Unsigned { unsigned(K::truncate(-1)) as i64 } else { -1 };
    integers.iter_mut().zip(bits).for_each(|(integer, &bits)| *integer = bits.into() & mask);
}
