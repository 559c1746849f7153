//! The kernels of transcendental functions of real numbers.
//!
//! A vectorised approximation does every element. The rare ones outside its domain are then done
//! again by the C library, which also serves processors without a fused multiply-add.

use nthdim_core::op::Func::{self, *};
use nthdim_core::{DType, Result};

use super::{Args, Kernel, Level, approximate, single, typed, typed_mut};

fn has_fma(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return level.as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    return !level.is_fallback();
}

/// The kernel for `$float`, from a quick loop that says whether it met a rare element, the exact
/// function on float64, and the test of the operands and the result for such an element.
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
            let (out, first, last) = (typed_mut::<T>(out), typed(args[0]), typed(args[LAST]));
            let redo_all = !has_fma(level);
            if redo_all || $quick(level, out, first, last) {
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

/// The quick loop of a [`kernel!`] that applies an approximation to each element.
macro_rules! each {
    (($($x:ident),+) $approximation:expr) => {
        multiversion!(|out: &mut [T], first: &[T], last: &[T]| -> bool {
            let mut any_rare = false;
            for (out, (&first, &last)) in out.iter_mut().zip(first.iter().zip(last)) {
                let [$($x),+, ..] = [first, last];
                *out = $approximation;
                any_rare |= is_rare([first, last], *out);
            }
            any_rare
        })
    };
}

/// The kernel of `pow`. In one loop its chain of operations would be too long for the processor to
/// overlap, so it takes the logarithms of a run, then their exponentials, then any special cases.
macro_rules! power {
    ($float:ty, $module:ident) => {
        kernel!($float, (x, y) z, multiversion!(|out: &mut [T], xs: &[T], ys: &[T]| -> bool {
            const RUN: usize = 128;
            let (mut rests, mut any_rare) = ([0.0; RUN], false);
            for (out, (xs, ys)) in out.chunks_mut(RUN).zip(xs.chunks(RUN).zip(ys.chunks(RUN))) {
                let mut is_plain = true;
                for ((out, rest), (&x, &y)) in out.iter_mut().zip(&mut rests).zip(xs.iter().zip(ys)) {
                    (*out, *rest) = $module::ln_of_power(x, y);
                    is_plain &= (x >= T::MIN_POSITIVE) & (x + y.abs() < T::INFINITY);
                }
                for (out, &rest) in out.iter_mut().zip(&rests) {
                    *out = $module::power_from_ln((*out, rest));
                }
                if is_plain {
                    continue;
                }
                for (out, (&x, &y)) in out.iter_mut().zip(xs.iter().zip(ys)) {
                    let at_zero = if y < 0.0 { T::INFINITY } else { 0.0 };
                    let (size, is_whole) = (if x == 0.0 { at_zero } else { *out }, y.trunc() == y);
                    let is_odd = is_whole & ((0.5 * y).trunc() != 0.5 * y);
                    let signed = if is_odd { size.copysign(x) } else { size };
                    let is_undefined = x.is_nan() | y.is_nan() | ((x < 0.0) & !is_whole);
                    let result = if is_undefined { T::NAN } else { signed };
                    *out = if (y == 0.0) | (x == 1.0) { 1.0 } else { result };
                    any_rare |= is_rare([x, y], *out);
                }
            }
            any_rare
        }), f64::powf, subnormal!(x) | x.is_infinite() | y.is_infinite())
    };
}

macro_rules! table {
    ($func:expr, $dtype:expr, $result:ident, $(
        $variant:ident($($x:ident),+) => $quick:ident $(::<$full:literal>)?, $exact:expr, $rare_single:expr, $rare_double:expr;
    )+) => {
        match ($func, $dtype) {
            (Pow, DType::F32) => power!(f32, single),
            (Pow, _) => power!(f64, approximate),
            $(
                ($variant, DType::F32) => kernel!(
                    f32, ($($x),+) $result, each!(($($x),+) single::$quick($($x),+)), $exact, $rare_single
                ),
                ($variant, _) => kernel!(
                    f64, ($($x),+) $result,
                    each!(($($x),+) approximate::$quick $(::<$full>)? ($($x),+)), $exact, $rare_double
                ),
            )+
            _ => return None,
        }
    };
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

/// Whether the reciprocal or the rounding error of a float32 would lose bits.
#[inline(always)]
fn is_far(x: f32) -> bool {
    (x.abs() > 1e30) | ((x != 0.0) & (x.abs() < 1e-30))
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
        Acosh(x) => acosh, acosh, x > 1e18, x > 1e150;
        Asin(x) => asin, f64::asin, false, false;
        Asinh(x) => asinh, libm::asinh, x.abs() > 1e18, x.abs() > 1e150;
        Atan(x) => atan, f64::atan, false, false;
        Atan2(x, y) => atan2, f64::atan2, is_far(x) | is_far(y), (x.abs() > 1e307) | (y.abs() > 1e307) | subnormal!(x);
        Atanh(x) => atanh, libm::atanh, false, false;
        Cbrt(x) => cbrt, f64::cbrt, is_far(x), is_extreme(x);
        Cos(x) => cos::<true>, f64::cos, x.abs() > 2.5e8, is_hard_angle(x, z);
        Cosh(x) => cosh, f64::cosh, x.abs() > 85.0, x.abs() > 709.0;
        Exp(x) => exp::<true>, f64::exp, false, false;
        Exp2(x) => exp2, f64::exp2, false, false;
        Expm1(x) => expm1, f64::exp_m1, x > 88.0, x > 709.0;
        Hypot(x, y) => hypot::<true>, f64::hypot, x.is_infinite() | y.is_infinite(), is_extreme(x) | is_extreme(y);
        Log(x) => ln, f64::ln, subnormal!(x), subnormal!(x);
        Log10(x) => log10, f64::log10, subnormal!(x), subnormal!(x);
        Log1p(x) => ln_1p::<true>, f64::ln_1p, x > 1e37, x > 1e307;
        Log2(x) => log2, f64::log2, subnormal!(x), subnormal!(x);
        Logaddexp(x, y) => logaddexp::<true>, logaddexp, false, false;
        Sin(x) => sin::<true>, f64::sin, x.abs() > 2.5e8, is_hard_angle(x, z);
        Sinh(x) => sinh, f64::sinh, x.abs() > 85.0, x.abs() > 709.0;
        Tan(x) => tan::<true>, f64::tan, x.abs() > 2.5e8, is_hard_angle(x, z) | ((z * x).abs() > 6e13);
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
