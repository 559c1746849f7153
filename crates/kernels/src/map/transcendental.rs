//! Transcendental functions of real numbers.
//!
//! The vector forms are SLEEF's, at most 1 ULP off. Some fail near the ends of the range; those
//! rare elements are done again by the scalar form, which also serves processors without FMA.

use elem_simd_math::{f32x, f64x};
use fearless_simd::prelude::*;
use nthdim_core::DType;
use nthdim_core::op::Func::{self, *};

use super::{Args, Kernel, Level, typed, typed_mut};

/// Applies `f` to whole vectors of `N` operands. The last vector is padded, so that every element
/// meets the same instructions.
#[inline(always)]
fn each_vector<S: Simd, V: SimdFloat<S>, const N: usize>(
    simd: S,
    out: &mut [V::Element],
    operands: [&[V::Element]; N],
    f: impl Fn([V; N]) -> V,
) {
    let ones = V::splat(simd, 1u8.into());
    for (index, out) in out.chunks_mut(V::LEN).enumerate() {
        let mut vectors = [ones; N];
        for (vector, operand) in vectors.iter_mut().zip(operands) {
            let part = &operand[index * V::LEN..][..out.len()];
            if out.len() == V::LEN {
                *vector = V::from_slice(simd, part);
            } else {
                let mut padded = ones;
                padded.as_mut_slice()[..part.len()].copy_from_slice(part);
                *vector = padded;
            }
        }
        let result = f(vectors);
        if out.len() == V::LEN {
            result.store_slice(out);
        } else {
            out.copy_from_slice(&result.to_array().as_ref()[..out.len()]);
        }
    }
}

/// The kernel for `$float`, from a vector function, a scalar one on float64, and a test of the
/// operands and the result for where the vector one is not to be trusted.
macro_rules! vectorised {
    ($float:ty, $lanes:ident, ($($x:ident),+), $vector:path, $scalar:expr $(, $result:ident $rare:expr)?) => {{
        type T = $float;
        const N: usize = [$(stringify!($x)),+].len();
        #[inline(always)]
        #[allow(unused_variables)]
        fn is_rare([$($x),+]: [T; N], result: T) -> bool {
            $(let $result = result;)?
            [$($rare)?].contains(&true)
        }
        #[inline(always)]
        fn vectors<S: Simd>(simd: S, out: &mut [T], args: [&[T]; N]) -> bool {
            each_vector::<S, S::$lanes, N>(simd, out, args, #[inline(always)] |[$($x),+]| {
                $vector(simd, $($x),+)
            });
            let (first, last) = (args[0].iter(), args[N - 1].iter());
            out.iter().zip(first.zip(last)).fold(false, |any, (&result, (&x, &y))| {
                any | is_rare(std::array::from_fn(|i| [x, y][i]), result)
            })
        }
        fearless_simd::kernel!(
            fn avx512(simd: Avx512, out: &mut [T], args: [&[T]; N]) -> bool {
                vectors(simd, out, args)
            }
        );
        fearless_simd::kernel!(
            fn avx2(simd: Avx2, out: &mut [T], args: [&[T]; N]) -> bool {
                vectors(simd, out, args)
            }
        );
        Kernel::Loop(|level, out, args: &Args<'_>| {
            let (out, args) = (typed_mut::<T>(out), std::array::from_fn(|i| typed(args[i])));
            let (redo_all, redo_rare) = match level {
                #[cfg(target_arch = "x86_64")]
                Level::Avx512(simd) => (false, avx512(simd, out, args)),
                #[cfg(target_arch = "x86_64")]
                Level::Avx2(simd) => (false, avx2(simd, out, args)),
                #[cfg(target_arch = "aarch64")]
                Level::Neon(simd) => (false, vectors(simd, out, args)),
                _ => (true, true),
            };
            for (i, out) in out.iter_mut().enumerate().take_while(|_| redo_rare) {
                let [$($x),+] = args.map(|operand| operand[i]);
                if redo_all || is_rare([$($x),+], *out) {
                    *out = $scalar($(f64::from($x)),+) as T;
                }
            }
            Ok(())
        })
    }};
}

macro_rules! table {
    ($func:expr, $dtype:expr, $(
        $variant:ident $operands:tt => $($vector:ident)::+, $scalar:expr $(, unless |$result:ident| $rare:expr)?;
    )+) => {
        match ($func, $dtype) {
            $(
                ($variant, DType::F32) => {
                    vectorised!(f32, f32s, $operands, single::$($vector)::+, $scalar $(, $result $rare)?)
                }
                ($variant, DType::F64) => {
                    vectorised!(f64, f64s, $operands, double::$($vector)::+, $scalar $(, $result $rare)?)
                }
            )+
            _ => return None,
        }
    };
}

/// Whether a float is too large to square, or too small to split in two.
macro_rules! extreme {
    ($x:expr) => {
        ($x.abs() > T::MAX.sqrt() / 2.0) | (($x != 0.0) & ($x.abs() < T::MIN_POSITIVE / T::EPSILON))
    };
}

pub(super) fn kernel(func: Func, dtype: DType) -> Option<Kernel> {
    Some(table! { func, dtype,
        Acos(x) => u10::acos, f64::acos;
        Acosh(x) => u10::acosh, libm::acosh, unless |y| extreme!(x);
        Asin(x) => u10::asin, f64::asin;
        Asinh(x) => u10::asinh, libm::asinh, unless |y| extreme!(x);
        Atan(x) => u10::atan, f64::atan;
        Atan2(x, y) => u10::atan2, f64::atan2, unless |z| extreme!(x) | extreme!(y);
        Atanh(x) => u10::atanh, libm::atanh;
        Cbrt(x) => u10::cbrt, f64::cbrt;
        Cos(x) => u10::cos_deterministic, f64::cos;
        Cosh(x) => u10::cosh, f64::cosh, unless |y| y.is_infinite();
        Exp(x) => u10::exp, f64::exp;
        Exp2(x) => u10::exp2, f64::exp2;
        Expm1(x) => u10::expm1, f64::exp_m1, unless |y| y.is_infinite();
        Hypot(x, y) => u05::hypot, f64::hypot;
        Log(x) => u10::log, f64::ln;
        Log10(x) => u10::log10, f64::log10;
        Log1p(x) => u10::log1p, f64::ln_1p, unless |y| x > T::MAX / 64.0;
        Log2(x) => u10::log2, f64::log2;
        Logaddexp(x, y) => logaddexp, logaddexp;
        Pow(x, y) => u10::pow, f64::powf, unless |z| z.is_infinite() | extreme!(y);
        Sin(x) => u10::sin_deterministic, f64::sin;
        Sinh(x) => u10::sinh, f64::sinh, unless |y| y.is_infinite();
        Tan(x) => u10::tan_deterministic, f64::tan;
        Tanh(x) => u10::tanh, f64::tanh;
    })
}

fn logaddexp(x: f64, y: f64) -> f64 {
    let gap = if x == y { 0.0 } else { (x - y).abs() };
    x.max(y) + (-gap).exp().ln_1p()
}

macro_rules! vector_functions {
    ($module:ident, $sleef:ident, $lanes:ident) => {
        mod $module {
            use super::*;
            pub(super) use $sleef::{u05, u10};

            #[inline(always)]
            pub(super) fn logaddexp<S: Simd>(simd: S, x: S::$lanes, y: S::$lanes) -> S::$lanes {
                let gap = x.simd_eq(y).select(S::$lanes::splat(simd, 0.0), (x - y).abs());
                x.max(y) + u10::log1p(simd, u10::exp(simd, -gap))
            }
        }
    };
}

vector_functions!(single, f32x, f32s);
vector_functions!(double, f64x, f64s);
