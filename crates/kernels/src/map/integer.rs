//! Functions of bools and integers. They wrap on overflow and give 0 for division by 0, as NumPy's do.

use nthdim_core::op::Func::{self, *};
use nthdim_core::{DType, Result, bail};

use super::{Args, Kernel, typed};

/// Evaluates `$body` with `$name` as the type listed for `$dtype`.
macro_rules! by_type {
    ($dtype:expr, $name:ident = [$($pattern:pat => $type:ty),+] $body:expr) => {{
        use DType::*;
        match $dtype {
            $($pattern => {
                type $name = $type;
                $body
            })+
        }
    }};
}

/// For functions in which the sign makes no difference to the bits.
macro_rules! by_width {
    ($dtype:expr, $name:ident => $body:expr) => {
        by_type!($dtype, $name = [I8 | U8 => u8, I16 | U16 => u16, I32 | U32 => u32, _ => u64] $body)
    };
}

macro_rules! signed {
    ($dtype:expr, $name:ident => $body:expr) => {
        by_type!($dtype, $name = [I8 => i8, I16 => i16, I32 => i32, _ => i64] $body)
    };
}

macro_rules! any_integer {
    ($dtype:expr, $name:ident => $body:expr) => {
        if $dtype.kind() == nthdim_core::Kind::Signed {
            signed!($dtype, $name => $body)
        } else {
            by_width!($dtype, $name => $body)
        }
    };
}

pub(super) fn boolean(func: Func) -> Option<Kernel> {
    Some(match func {
        Add | BitwiseOr | LogicalOr | Maximum | Fmax => map!(|x: u8, y: u8| u8::from(x | y != 0)),
        Multiply | BitwiseAnd | LogicalAnd | Minimum | Fmin => {
            map!(|x: u8, y: u8| u8::from(x.min(y) != 0))
        }
        BitwiseXor | LogicalXor | NotEqual => map!(|x: u8, y: u8| u8::from((x == 0) != (y == 0))),
        BitwiseInvert | LogicalNot => map!(|x: u8| u8::from(x == 0)),
        Equal => map!(|x: u8, y: u8| u8::from((x == 0) == (y == 0))),
        Less => map!(|x: u8, y: u8| u8::from((x == 0) & (y != 0))),
        LessEqual => map!(|x: u8, y: u8| u8::from((x == 0) | (y != 0))),
        _ => return None,
    })
}

/// Comparisons of int64 with uint64, which no common dtype could make exactly.
pub(super) fn mixed_sign(func: Func, first: DType) -> Option<Kernel> {
    Some(match (func, first) {
        (Equal, _) => map!(|x: i64, y: i64| u8::from((x >= 0) & (x == y))),
        (NotEqual, _) => map!(|x: i64, y: i64| u8::from((x < 0) | (x != y))),
        (Less, DType::I64) => map!(|x: i64, y: u64| u8::from((x < 0) | ((x as u64) < y))),
        (Less, _) => map!(|x: u64, y: i64| u8::from((y >= 0) & (x < y as u64))),
        (LessEqual, DType::I64) => map!(|x: i64, y: u64| u8::from((x < 0) | (x as u64 <= y))),
        (LessEqual, _) => map!(|x: u64, y: i64| u8::from((y >= 0) & (x <= y as u64))),
        _ => return None,
    })
}

pub(super) fn kernel(func: Func, dtype: DType) -> Option<Kernel> {
    let unsigned = dtype.kind() == nthdim_core::Kind::Unsigned;
    Some(match func {
        Add => by_width!(dtype, T => map!(|x: T, y: T| x.wrapping_add(y))),
        Subtract => by_width!(dtype, T => map!(|x: T, y: T| x.wrapping_sub(y))),
        Multiply => by_width!(dtype, T => map!(|x: T, y: T| x.wrapping_mul(y))),
        Negative => by_width!(dtype, T => map!(|x: T| x.wrapping_neg())),
        Abs => signed!(dtype, T => map!(|x: T| x.wrapping_abs())),
        Sign if unsigned => by_width!(dtype, T => map!(|x: T| x.min(1))),
        Sign => signed!(dtype, T => map!(|x: T| x.clamp(-1, 1))),
        Signbit => signed!(dtype, T => map!(|x: T| u8::from(x < 0))),

        BitwiseAnd => map!(|x: u8, y: u8| x & y),
        BitwiseOr => map!(|x: u8, y: u8| x | y),
        BitwiseXor => map!(|x: u8, y: u8| x ^ y),
        BitwiseInvert => map!(|x: u8| !x),
        BitwiseLeftShift => {
            by_width!(dtype, T => map!(|x: T, y: T| if y < T::BITS as T { x << y } else { 0 }))
        }
        BitwiseRightShift if unsigned => {
            by_width!(dtype, T => map!(|x: T, y: T| if y < T::BITS as T { x >> y } else { 0 }))
        }
        BitwiseRightShift => {
            signed!(dtype, T => map!(|x: T, y: T| x >> y.cast_unsigned().min((T::BITS - 1) as _)))
        }

        Equal => by_width!(dtype, T => map!(|x: T, y: T| u8::from(x == y))),
        NotEqual => by_width!(dtype, T => map!(|x: T, y: T| u8::from(x != y))),
        Less => any_integer!(dtype, T => map!(|x: T, y: T| u8::from(x < y))),
        LessEqual => any_integer!(dtype, T => map!(|x: T, y: T| u8::from(x <= y))),
        Maximum | Fmax => any_integer!(dtype, T => map!(|x: T, y: T| x.max(y))),
        Minimum | Fmin => any_integer!(dtype, T => map!(|x: T, y: T| x.min(y))),

        FloorDivide | Remainder | Fmod => divide(func, dtype),
        Pow => power(dtype),
        _ => return None,
    })
}

/// Division goes through floats, which vectors can divide, wherever those are exact.
fn divide(func: Func, dtype: DType) -> Kernel {
    macro_rules! through {
        ($type:ty, $float:ty, $whole:ty) => {{
            #[inline(always)]
            fn quotient(x: $type, y: $type, round: impl Fn($float) -> $float) -> $type {
                let exact = if y == 0 { 0.0 } else { x as $float / y as $float };
                // SAFETY: the quotient is finite and no larger than `x`, so the wider type holds it.
                unsafe { round(exact).to_int_unchecked::<$whole>() as $type }
            }
            #[inline(always)]
            fn rest(x: $type, y: $type, round: impl Fn($float) -> $float) -> $type {
                if y == 0 { 0 } else { x.wrapping_sub(quotient(x, y, round).wrapping_mul(y)) }
            }
            match func {
                FloorDivide => map!(|x: $type, y: $type| quotient(x, y, <$float>::floor)),
                Remainder => map!(|x: $type, y: $type| rest(x, y, <$float>::floor)),
                _ => map!(scalar |x: $type, y: $type| x.checked_rem(y).unwrap_or(0)),
            }
        }};
    }
    macro_rules! wide {
        ($part:tt) => {
            Kernel::Loop(multiversion!(|out: &mut [u8], args: &Args<'_>| -> Result<()> {
                let reach = |bytes| typed::<i64>(bytes).iter().fold(0, |all, x| all | x ^ x >> 63);
                if (reach(args[0]) | reach(args[1])) >> 52 == 0 {
                    map!(@run out, args, |x: i64, y: i64| small_div_rem(x, y).$part);
                } else {
                    map!(@run out, args, |x: i64, y: i64| floor_div_rem(x, y).$part);
                }
                Ok(())
            }))
        };
    }
    match (dtype, func) {
        (DType::I8, _) => through!(i8, f32, i32),
        (DType::U8, _) => through!(u8, f32, i32),
        (DType::I16, _) => through!(i16, f32, i32),
        (DType::U16, _) => through!(u16, f32, i32),
        (DType::I32, _) => through!(i32, f64, i64),
        (DType::U32, _) => through!(u32, f64, i64),
        (DType::U64, FloorDivide) => map!(scalar |x: u64, y: u64| x.checked_div(y).unwrap_or(0)),
        (DType::U64, _) => map!(scalar |x: u64, y: u64| x.checked_rem(y).unwrap_or(0)),
        (_, FloorDivide) => wide!(0),
        (_, Remainder) => wide!(1),
        _ => map!(scalar |x: i64, y: i64| x.checked_rem(y).unwrap_or(0)),
    }
}

/// The quotient rounded down, and what remains.
#[inline(always)]
pub(super) fn floor_div_rem(x: i64, y: i64) -> (i64, i64) {
    if y == 0 {
        return (0, 0);
    }
    let (quotient, rest) = (x.wrapping_div(y), x.wrapping_rem(y));
    let past = i64::from((rest != 0) & (rest ^ y < 0));
    (quotient - past, rest + past * y)
}

/// As [`floor_div_rem`], for operands below 2^52 in magnitude.
#[inline(always)]
fn small_div_rem(x: i64, y: i64) -> (i64, i64) {
    let exact = if y == 0 { 0.0 } else { x as f64 / y as f64 };
    // SAFETY: the quotient is finite, and the clamp keeps it in range whatever the operands are.
    let quotient = unsafe { exact.floor().clamp(-4e18, 4e18).to_int_unchecked::<i64>() };
    (quotient, if y == 0 { 0 } else { x.wrapping_sub(quotient.wrapping_mul(y)) })
}

fn power(dtype: DType) -> Kernel {
    any_integer!(dtype, T => Kernel::Loop(|_, out, args| {
        if typed::<T>(args[1]).iter().any(|&y| i128::from(y) < 0) {
            bail!(Value, "integers cannot be raised to negative powers");
        }
        map!(@run out, args, |x: T, y: T| {
            let (mut base, mut exponent, mut result): (T, u64, T) = (x, i128::from(y) as u64, 1);
            while exponent != 0 {
                result = result.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
                (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
            }
            result
        });
        Ok(())
    }))
}
