//! The exactly rounded functions of floats.

use nthdim_core::DType;
use nthdim_core::op::Func::{self, *};

use super::{Args, Kernel, typed};

/// The kernel of `nextafter` for floats whose bits are `$bits`, with this pattern for infinity.
macro_rules! next_after {
    ($bits:ty, $infinity:expr) => {
        map!(|x: $bits, y: $bits| {
            let magnitude = |bits: $bits| bits & <$bits>::MAX;
            let value = |bits: $bits| if bits < 0 { -magnitude(bits) } else { bits };
            if magnitude(x) > $infinity {
                x
            } else if magnitude(y) > $infinity || value(x) == value(y) {
                y
            } else if magnitude(x) == 0 {
                y & <$bits>::MIN | 1
            } else if (value(y) > value(x)) == (x > 0) {
                x + 1
            } else {
                x - 1
            }
        })
    };
}

/// The functions that half floats have of their own; the rest go through float32.
pub(super) fn half(func: Func, dtype: DType) -> Option<Kernel> {
    Some(match func {
        Abs => map!(|x: u16| x & 0x7fff),
        Negative => map!(|x: u16| x ^ 0x8000),
        Nextafter if dtype == DType::F16 => next_after!(i16, 0x7c00),
        Nextafter => next_after!(i16, 0x7f80),
        _ => return None,
    })
}

macro_rules! floats {
    ($name:ident, $float:ty, $bits:ty) => {
        pub(super) fn $name(func: Func) -> Option<Kernel> {
            type T = $float;

            /// The quotient rounded down and what remains, as Python has them, except that infinite
            /// operands give the quotients of the Array API.
            fn div_rem(x: T, y: T) -> (T, T) {
                let truncated = x % y;
                let past = truncated != 0.0 && (truncated < 0.0) != (y < 0.0);
                let rest = if past { truncated + y } else { truncated };
                let quotient = if x.is_finite() && y.is_finite() && y != 0.0 {
                    ((x - truncated) / y - T::from(past)).round().copysign(x / y)
                } else {
                    x / y
                };
                (quotient, if rest == 0.0 { rest.copysign(y) } else { rest })
            }

            /// Whether `quick_div_rem` is right: the quotient is so small that it is exact.
            #[inline(always)]
            fn is_quick(x: T, y: T) -> bool {
                ((x / y).abs() < 0.125 / T::EPSILON) & y.is_finite()
            }

            #[inline(always)]
            fn quick_div_rem(x: T, y: T) -> (T, T) {
                let guess = (x / y).floor();
                let rest = (-guess).mul_add(y, x);
                let past = (rest != 0.0) & ((rest < 0.0) != (y < 0.0));
                let quotient = if past { guess - 1.0 } else { guess };
                (quotient, (-quotient).mul_add(y, x).copysign(y))
            }

            macro_rules! division {
                ($part:tt) => {
                    Kernel::Loop(multiversion!(
                        |out: &mut [u8], args: &Args<'_>| -> nthdim_core::Result<()> {
                            map!(@run out, args, |x: T, y: T| quick_div_rem(x, y).$part);
                            let pairs = || typed::<T>(args[0]).iter().zip(typed::<T>(args[1]));
                            if !pairs().fold(true, |all, (&x, &y)| all & is_quick(x, y)) {
                                let slow = super::typed_mut::<T>(out).iter_mut().zip(pairs());
                                for (out, (&x, &y)) in slow.filter(|(_, (x, y))| !is_quick(**x, **y)) {
                                    *out = div_rem(x, y).$part;
                                }
                            }
                            Ok(())
                        }
                    ))
                };
            }

            Some(match func {
                Add => map!(|x: T, y: T| x + y),
                Subtract => map!(|x: T, y: T| x - y),
                Multiply => map!(|x: T, y: T| x * y),
                Divide => map!(|x: T, y: T| x / y),
                FloorDivide => division!(0),
                Remainder => division!(1),
                Fmod => map!(scalar |x: T, y: T| x % y),
                Reciprocal => map!(|x: T| 1.0 / x),
                Sqrt => map!(|x: T| x.sqrt()),

                Abs => map!(|x: T| x.abs()),
                Negative => map!(|x: T| -x),
                Copysign => map!(|x: T, y: T| x.copysign(y)),
                Sign => map!(|x: T| if x.is_nan() { x } else { T::from(x > 0.0) - T::from(x < 0.0) }),
                Nextafter => next_after!($bits, T::INFINITY.to_bits().cast_signed()),
                Ceil => map!(|x: T| x.ceil()),
                Floor => map!(|x: T| x.floor()),
                Rint => map!(|x: T| x.round_ties_even()),
                Trunc => map!(|x: T| x.trunc()),

                Equal => map!(|x: T, y: T| u8::from(x == y)),
                NotEqual => map!(|x: T, y: T| u8::from(x != y)),
                Less => map!(|x: T, y: T| u8::from(x < y)),
                LessEqual => map!(|x: T, y: T| u8::from(x <= y)),
                Maximum => map!(|x: T, y: T| if (x >= y) | x.is_nan() { x } else { y }),
                Minimum => map!(|x: T, y: T| if (x <= y) | x.is_nan() { x } else { y }),
                Fmax => map!(|x: T, y: T| if (x >= y) | y.is_nan() { x } else { y }),
                Fmin => map!(|x: T, y: T| if (x <= y) | y.is_nan() { x } else { y }),
                IsFinite => map!(|x: T| u8::from(x.is_finite())),
                IsInf => map!(|x: T| u8::from(x.is_infinite())),
                IsNan => map!(|x: T| u8::from(x.is_nan())),
                Signbit => map!(|x: $bits| u8::from(x < 0)),
                _ => return None,
            })
        }
    };
}

floats!(single, f32, i32);
floats!(double, f64, i64);
