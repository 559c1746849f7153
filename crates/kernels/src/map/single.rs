//! Transcendental functions that stay in float32, for twice the lanes of [`super::approximate`].
//!
//! To end within one unit of the truth, the large terms of each result are added without rounding:
//! each is kept as a `Sum` of a number and its rounding error. Where a function is noted as wrong for
//! some arguments, [`super::transcendental`] detects those and computes them again.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E, LOG10_2, LOG10_E};

use super::approximate::{self, in_pairs, or_special, within};
use super::coefficients::single::*;

/// A number, and a small correction to it.
type Sum = (f32, f32);

/// Adding 1.5 * 2^23 rounds a small number to an integer, which is then in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    in_pairs(x, coefficients, f32::mul_add)
}

/// As [`polynomial`], with one rounding at the size of the constant term instead of two.
#[inline(always)]
fn close_polynomial<const N: usize>(x: f32, constant: f32, rest: [f32; N]) -> f32 {
    polynomial(x, rest).mul_add(x, constant)
}

/// A constant, with the low bits that `dropped` names moved from the number to the correction.
const fn parts(constant: f64, dropped: u32) -> Sum {
    let high = f32::from_bits((constant as f32).to_bits() & !dropped);
    (high, (constant - high as f64) as f32)
}

/// `a * b + c`, where `c` is zero or the larger term.
#[inline(always)]
fn exact_mul_add(a: f32, b: f32, c: f32) -> Sum {
    let sum = a.mul_add(b, c);
    (sum, a.mul_add(b, c - sum))
}

/// `large + small`.
#[inline(always)]
fn exact_add(large: f32, small: f32) -> Sum {
    let sum = large + small;
    (sum, small + (large - sum))
}

/// `x` as `k ln(2) + r`, with `k + ROUNDER` last.
#[inline(always)]
fn reduce_by_ln2(x: f32) -> (Sum, f32) {
    let (rounded, ln_2) = (x.mul_add(LOG2_E as f32, ROUNDER), const { parts(LN_2, 0) });
    let k = rounded - ROUNDER;
    ((k.mul_add(-ln_2.0, x), k * -ln_2.1), rounded)
}

/// `x * 2^k`, given `k + ROUNDER`. In two halves, so that overflow and subnormals come out right.
#[inline(always)]
fn scaled(x: f32, rounded: f32) -> f32 {
    let biased = rounded.to_bits().wrapping_add(2 * 127);
    x * f32::from_bits(biased >> 1 << 23) * f32::from_bits((biased - (biased >> 1)) << 23)
}

/// `2^k` for a normal result, given `k + ROUNDER`.
#[inline(always)]
fn power_of_two(rounded: f32) -> f32 {
    f32::from_bits((rounded.to_bits() << 23).wrapping_add(1f32.to_bits()))
}

/// `exp(x + small)`.
#[inline(always)]
fn exp_of_sum(x: f32, small: f32) -> f32 {
    let ((r, rest), rounded) = reduce_by_ln2(within(x, -105.0, 105.0));
    let rest = rest + small;
    let whole = r + rest;
    scaled(1.0 + (r + (whole * whole).mul_add(polynomial(whole, EXP), rest)), rounded)
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    exp_of_sum(x, -0.0)
}

#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    let x = within(x, -152.0, 152.0);
    let rounded = x + ROUNDER;
    let r = x - (rounded - ROUNDER);
    scaled(polynomial(r, EXP2).mul_add(r, LN_2 as f32).mul_add(r, 1.0), rounded)
}

/// `constant + slope * sinh(r) + bend * (cosh(r) - 1)` for a reduced `r`.
#[inline(always)]
fn hyperbolic(constant: Sum, slope: f32, bend: f32, (r, rest): Sum) -> f32 {
    let square = r * r;
    let odd = (r * square).mul_add(polynomial(square, SINH), rest);
    let even = r.mul_add(rest, square * square * polynomial(square, COSH));
    let (high, low) = exact_mul_add(slope, r, constant.0);
    let small = slope.mul_add(odd, bend.mul_add(even, low + constant.1));
    high + (bend * r).mul_add(0.5 * r, small)
}

/// Wrong above 88.
#[inline(always)]
pub fn expm1(x: f32) -> f32 {
    let (r, rounded) = reduce_by_ln2(within(x, -18.0, 88.0));
    let scale = power_of_two(rounded);
    hyperbolic(exact_add(scale, -1.0), scale, scale, r).copysign(x)
}

/// `(exp(|x|) + sign * exp(-|x|)) / 2`. Wrong above 85 in magnitude.
#[inline(always)]
fn half_sum(x: f32, sign: f32) -> f32 {
    let (r, rounded) = reduce_by_ln2(x.abs());
    let grown = power_of_two(rounded - 1.0);
    let shrunk = f32::from_bits((2 * 0.5f32.to_bits()).wrapping_sub(grown.to_bits()));
    let constant = exact_add(grown, sign * shrunk);
    hyperbolic(constant, grown - sign * shrunk, constant.0, r)
}

#[inline(always)]
pub fn sinh(x: f32) -> f32 {
    half_sum(x, -1.0).copysign(x)
}

#[inline(always)]
pub fn cosh(x: f32) -> f32 {
    half_sum(x, 1.0)
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let (size, square) = (within(x.abs(), 0.0, 10.0), x * x);
    let [constant, others @ ..] = TANH;
    let near = (square * close_polynomial(square, constant, others)).mul_add(size, size);
    let ((r, rest), rounded) = reduce_by_ln2(2.0 * size);
    let (r, scale) = (r + rest, power_of_two(rounded));
    let above = scale.mul_add((r * r).mul_add(polynomial(r, EXP), r), scale + 1.0);
    (if size < 1.0 { near } else { (1.0 / above).mul_add(-2.0, 1.0) }).copysign(x)
}

/// The `k` of a positive normal `x = 2^k * m` with `√½ <= m < √2`.
#[inline(always)]
fn exponent(x: f32) -> i32 {
    x.to_bits().wrapping_sub((FRAC_1_SQRT_2 as f32).to_bits()).cast_signed() >> 23
}

/// `x / 2^k`, if that is normal.
#[inline(always)]
fn unscaled(x: f32, k: i32) -> f32 {
    f32::from_bits(x.to_bits().wrapping_sub((k << 23).cast_unsigned()))
}

/// A positive normal `x` as `2^k * (1 + f)`.
#[inline(always)]
fn split(x: f32) -> (f32, f32) {
    (exponent(x) as f32, unscaled(x, exponent(x)) - 1.0)
}

/// `ln(1 + f) - f + small` for a reduced argument.
#[inline(always)]
fn ln_tail<const N: usize>(f: f32, coefficients: [f32; N], small: f32) -> f32 {
    (-0.5 * f).mul_add(f, (f * f * f).mul_add(polynomial(f, coefficients), small))
}

/// ln 2, with so few bits in its first part that the product of that and any exponent is exact.
const SHORT_LN_2: Sum = (355.0 / 512.0, (LN_2 - 355.0 / 512.0) as f32);

/// Wrong for subnormal numbers, like the other logarithms.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    let (k, f) = split(x);
    or_special!(f32, x, k.mul_add(SHORT_LN_2.0, f + ln_tail(f, LN, k * SHORT_LN_2.1)))
}

/// The logarithm to a base, given that of e, of `1 + f` plus `whole`.
#[inline(always)]
fn log(f: f32, of_e: Sum, whole: f32, small: impl Fn(f32) -> f32) -> f32 {
    let high = f.mul_add(of_e.0, whole);
    // The sum is made coarse enough for its difference from `whole` to be exact.
    let high = whole + (high - whole);
    let low = f.mul_add(of_e.0, whole - high);
    let tail = ln_tail(f, LN_LONG, f * (of_e.1 / of_e.0));
    high + tail.mul_add(of_e.0, small(low))
}

#[inline(always)]
pub fn log2(x: f32) -> f32 {
    let (k, f) = split(x);
    or_special!(f32, x, log(f, const { parts(LOG2_E, 0) }, k, |low| low))
}

#[inline(always)]
pub fn log10(x: f32) -> f32 {
    let ((k, f), of_2) = (split(x), const { parts(LOG10_2, 0xff) });
    let result = log(f, const { parts(LOG10_E, 0) }, k * of_2.0, |low| k.mul_add(of_2.1, low));
    or_special!(f32, x, result)
}

/// `ln(1 + x + rest)`, for `x` above -1 and below 1e37.
#[inline(always)]
fn ln_1p_of_sum((x, rest): Sum) -> f32 {
    let k = exponent(1.0 + x);
    let (k, scale) = (k as f32, unscaled(1.0, k));
    let (f, lost) = exact_mul_add(x, scale, scale - 1.0);
    let slope = f.mul_add(f.mul_add(0.9, -1.03), 1.0);
    let (high, low) = exact_mul_add(f, 1.0, k * SHORT_LN_2.0);
    let small = rest.mul_add(scale, lost).mul_add(slope, k.mul_add(SHORT_LN_2.1, low));
    high + ln_tail(f, LN_LONG, small)
}

/// Wrong above 1e37.
#[inline(always)]
pub fn ln_1p(x: f32) -> f32 {
    or_special!(f32, 1.0 + x, ln_1p_of_sum((x, 0.0)).copysign(x))
}

/// The square root of a sum that is not negative.
#[inline(always)]
fn sqrt((x, rest): Sum) -> Sum {
    let root = x.sqrt();
    (root, (root.mul_add(-root, x) + rest) / root.mul_add(2.0, 1e-30))
}

/// Wrong above 1e18 in magnitude.
#[inline(always)]
pub fn asinh(x: f32) -> f32 {
    let (root, rest) = sqrt(exact_mul_add(x, x, 1.0));
    let (high, low) = exact_add(x.abs(), root - 1.0);
    ln_1p_of_sum((high, low + rest)).copysign(x)
}

/// Wrong above 1e18.
#[inline(always)]
pub fn acosh(x: f32) -> f32 {
    let square = if x >= 1.0 { x * x } else { f32::NAN };
    let (root, rest) = sqrt(exact_add(square - 1.0, x.mul_add(x, -square)));
    let (high, low) = exact_add(root, x - 1.0);
    ln_1p_of_sum((high, low + rest))
}

#[inline(always)]
pub fn atanh(x: f32) -> f32 {
    let (twice, (below, rest)) = (2.0 * x.abs(), exact_add(1.0, -x.abs()));
    let inverse = 1.0 / below;
    let ratio = twice * inverse;
    let lost = ratio.mul_add(-rest, ratio.mul_add(-below, twice)) * inverse;
    let beyond = if below == 0.0 { f32::INFINITY } else { f32::NAN };
    (if below > 0.0 { 0.5 * ln_1p_of_sum((ratio, lost)) } else { beyond }).copysign(x)
}

/// `y * ln(|x|)`, from float64 since its error grows up to a hundredfold in a power.
#[inline(always)]
pub fn ln_of_power(x: f32, y: f32) -> Sum {
    let (k, f) = split(x.abs());
    let ln = f64::from(y) * approximate::ln_of_parts::<false>(k.into(), f.into());
    (ln as f32, (ln - f64::from(ln as f32)) as f32)
}

/// The exponential of a sum whose correction may be anything if the result is out of range.
#[inline(always)]
pub fn power_from_ln((ln, rest): Sum) -> f32 {
    exp_of_sum(ln, if ln.abs() < 105.0 { rest } else { 0.0 })
}

/// Wrong for infinite arguments, and for those below 1e-30 in magnitude but zero.
#[inline(always)]
pub fn cbrt(x: f32) -> f32 {
    let size = x.abs();
    // A third of the bits is near the logarithm of the root. From that, refine `1 / cbrt(size)`.
    let guess = f32::from_bits(0x54a2_1d2a - (size.to_bits() >> 16) * 0x5556);
    let miss = (size * guess).mul_add(-(guess * guess), 1.0);
    let inverse =
        (guess * miss).mul_add(polynomial(miss, [1.0 / 3.0, 2.0 / 9.0, 14.0 / 81.0]), guess);
    let root = size * (inverse * inverse);
    let miss = (root * root).mul_add(-root, size);
    miss.mul_add(inverse * inverse * (1.0 / 3.0), root).copysign(x)
}

/// The arcsine of `|x|` if that is at most ½, and otherwise the angle `a` for which the arcsine is
/// `π/2 - 2a`.
#[inline(always)]
fn asin_reduced(x: f32) -> Sum {
    let is_far = x.abs() > 0.5;
    let square = if is_far { x.abs().mul_add(-0.5, 0.5) } else { x * x };
    let root = sqrt((square, -0.0));
    let (s, rest) = if is_far { root } else { (x.abs(), 0.0) };
    (s, (s * square).mul_add(polynomial(square, ASIN), rest))
}

/// `quarters * π/2 + factor * angle`, where the product is exact.
#[inline(always)]
fn turned(quarters: f32, factor: f32, angle: Sum) -> f32 {
    let quarter = const { parts(FRAC_PI_2, 0) };
    let (high, low) = exact_mul_add(factor, angle.0, quarters * quarter.0);
    high + angle.1.mul_add(factor, quarters.mul_add(quarter.1, low))
}

#[inline(always)]
pub fn asin(x: f32) -> f32 {
    let (quarters, factor) = if x.abs() > 0.5 { (1.0, -2.0) } else { (0.0, 1.0) };
    turned(quarters, factor, asin_reduced(x)).copysign(x)
}

#[inline(always)]
pub fn acos(x: f32) -> f32 {
    let side = 1f32.copysign(x);
    let (quarters, factor) = if x.abs() > 0.5 { (1.0 - side, 2.0) } else { (1.0, -1.0) };
    turned(quarters, factor * side, asin_reduced(x))
}

/// `quarters * π/2 + sign * atan(low / high)` for `0 <= low <= high`.
#[inline(always)]
fn angle(quarters: f32, sign: f32, low: f32, high: f32) -> f32 {
    let (low, inverse, quarter) = (sign * low, 1.0 / high, const { parts(FRAC_PI_2, 0) });
    let t = low * inverse;
    let square = t * t;
    let slope = square.mul_add(square.mul_add(0.3, -0.8), 1.0) * inverse;
    let (sum, lost) = exact_add(quarters * quarter.0, t);
    let small = t.mul_add(-high, low).mul_add(slope, quarters.mul_add(quarter.1, lost));
    let [constant, others @ ..] = ATAN;
    let (high, low) = exact_mul_add(square * close_polynomial(square, constant, others), t, sum);
    high + (low + small)
}

#[inline(always)]
pub fn atan(x: f32) -> f32 {
    let size = within(x.abs(), 0.0, 1e30);
    let (quarters, sign, low, high) =
        if size > 1.0 { (1.0, -1.0, 1.0, size) } else { (0.0, 1.0, size, 1.0) };
    angle(quarters, sign, low, high).copysign(x)
}

/// Wrong if the magnitude of an argument is above 1e30, or below 1e-30 but not zero.
#[inline(always)]
pub fn atan2(y: f32, x: f32) -> f32 {
    let (is_steep, side) = (y.abs() > x.abs(), 1f32.copysign(x));
    let (quarters, sign, low, high) = if is_steep {
        (1.0, -side, x.abs(), y.abs())
    } else {
        (1.0 - side, side, y.abs(), x.abs())
    };
    angle(quarters, sign, low, within(high, 1e-30, f32::INFINITY)).copysign(y)
}

/// Defines functions that compute in float64, with the short polynomials.
macro_rules! widened {
    ($($name:ident($($x:ident),+)),+) => {$(
        #[inline(always)]
        pub fn $name($($x: f32),+) -> f32 {
            approximate::$name::<false>($($x.into()),+) as f32
        }
    )+};
}

widened!(sin(x), cos(x), tan(x), hypot(x, y), logaddexp(x, y));
