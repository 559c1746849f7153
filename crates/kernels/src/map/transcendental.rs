//! The kernels of transcendental functions of real numbers.
//!
//! A vectorised approximation does every element. The rare ones outside its domain are then done
//! again by the C library, which also serves processors without a fused multiply-add.

use nthdim_core::op::Func::{self, *};
use nthdim_core::{DType, Result};

use super::{Args, Kernel, Level, approximate, typed, typed_mut};

fn has_fma(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return level.as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    return !level.is_fallback();
}

/// The kernel for `$float`, from an approximation, the exact function on float64, and a test of the
/// operands and the result for where the approximation is not to be trusted.
macro_rules! kernel {
    ($float:ty, ($($x:ident),+) $result:ident, $quick:expr, $exact:expr, $rare:expr) => {{
        type T = $float;
        const LAST: usize = [$(stringify!($x)),+].len() - 1;
        #[inline(always)]
        #[allow(unused_variables)]
        fn is_rare([$($x),+, ..]: [T; 2], $result: T) -> bool {
            $rare
        }
        Kernel::Loop(|level, out, args: &Args<'_>| -> Result<()> {
            let quick = multiversion!(|out: &mut [T], first: &[T], last: &[T]| -> bool {
                let mut any_rare = false;
                for (out, (&first, &last)) in out.iter_mut().zip(first.iter().zip(last)) {
                    let [$($x),+, ..] = [first, last];
                    *out = $quick;
                    any_rare |= is_rare([first, last], *out);
                }
                any_rare
            });
            let (out, first, last) = (typed_mut::<T>(out), typed(args[0]), typed(args[LAST]));
            let redo_all = !has_fma(level);
            if redo_all || quick(level, out, first, last) {
                for (out, (&first, &last)) in out.iter_mut().zip(first.iter().zip(last)) {
                    if redo_all || is_rare([first, last], *out) {
                        let [$($x),+, ..] = [first, last];
                        *out = $exact($(f64::from($x)),+) as T;
                    }
                }
            }
            Ok(())
        })
    }};
}

macro_rules! table {
    ($func:expr, $dtype:expr, $result:ident, $(
        $variant:ident($($x:ident),+) => $quick:ident, $exact:expr, $rare_single:expr, $rare_double:expr;
    )+) => {
        match ($func, $dtype) {
            $(
                ($variant, DType::F32) => kernel!(
                    f32, ($($x),+) $result,
                    table!(@single $quick($($x),+)), $exact, $rare_single
                ),
                ($variant, _) => kernel!(
                    f64, ($($x),+) $result, approximate::$quick::<true>($($x),+), $exact, $rare_double
                ),
            )+
            _ => return None,
        }
    };
    (@single exp($x:ident)) => { approximate::exp_single($x) };
    (@single ln($x:ident)) => { approximate::ln_single($x) };
    (@single $quick:ident($($x:ident),+)) => { approximate::$quick::<false>($($x.into()),+) as f32 };
}

macro_rules! subnormal {
    ($x:expr) => {
        (($x != 0.0) & ($x.abs() < T::MIN_POSITIVE))
    };
}

/// Whether the square of a float64 would overflow or lose bits.
#[inline(always)]
fn is_extreme(x: f64) -> bool {
    (x.abs() > 1e150) | ((x != 0.0) & (x.abs() < 1e-150))
}

/// Whether an angle is too large to reduce, or so near a zero or a pole that the reduction cancelled.
#[inline(always)]
fn is_hard_angle(x: f64, result: f64) -> bool {
    (x.abs() > 2.5e8) | (result.abs() < x.abs() * 1.5e-14)
}

pub(super) fn kernel(func: Func, dtype: DType) -> Option<Kernel> {
    // The function, its approximation, its exact form, and when float32 and float64 need that.
    Some(table! { func, dtype, z,
        Acos(x) => acos, f64::acos, false, false;
        Acosh(x) => acosh, acosh, false, x > 1e150;
        Asin(x) => asin, f64::asin, false, false;
        Asinh(x) => asinh, libm::asinh, x.is_infinite(), x.abs() > 1e150;
        Atan(x) => atan, f64::atan, false, false;
        Atan2(x, y) => atan2, f64::atan2, x.is_infinite(), (x.abs() > 1e307) | (y.abs() > 1e307) | subnormal!(x);
        Atanh(x) => atanh, libm::atanh, false, false;
        Cbrt(x) => cbrt, f64::cbrt, x.is_infinite(), is_extreme(x);
        Cos(x) => cos, f64::cos, x.abs() > 2.5e8, is_hard_angle(x, z);
        Cosh(x) => cosh, f64::cosh, false, x.abs() > 709.0;
        Exp(x) => exp, f64::exp, false, false;
        Exp2(x) => exp2, f64::exp2, false, false;
        Expm1(x) => expm1, f64::exp_m1, false, x > 709.0;
        Hypot(x, y) => hypot, f64::hypot, x.is_infinite() | y.is_infinite(), is_extreme(x) | is_extreme(y);
        Log(x) => ln, f64::ln, subnormal!(x), subnormal!(x);
        Log10(x) => log10, f64::log10, false, subnormal!(x);
        Log1p(x) => ln_1p, f64::ln_1p, false, x > 1e307;
        Log2(x) => log2, f64::log2, false, subnormal!(x);
        Logaddexp(x, y) => logaddexp, logaddexp, false, false;
        Pow(x, y) => pow, f64::powf, x.is_infinite() | y.is_infinite(), subnormal!(x) | x.is_infinite() | y.is_infinite();
        Sin(x) => sin, f64::sin, x.abs() > 2.5e8, is_hard_angle(x, z);
        Sinh(x) => sinh, f64::sinh, false, x.abs() > 709.0;
        Tan(x) => tan, f64::tan, x.abs() > 2.5e8, is_hard_angle(x, z) | ((z * x).abs() > 6e13);
        Tanh(x) => tanh, f64::tanh, false, false;
    })
}

/// `libm` gives numbers for some negative arguments.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn logaddexp(x: f64, y: f64) -> f64 {
    let gap = if x == y { 0.0 } else { (x - y).abs() };
    x.max(y) + (-gap).exp().ln_1p()
}
