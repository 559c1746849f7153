//! Transcendental functions of one number, written without branches so that loops over them vectorise.
//!
//! Each reduces its argument to a short interval and evaluates a minimax polynomial there. With
//! `FULL` the result has the precision of float64. Without, it has some 30 bits for much less work,
//! which rounds to float32 within one unit; [`super::single`] has the functions that are quicker in
//! float32 itself. Where a function is noted as wrong for some arguments, [`super::transcendental`]
//! detects those and computes them again with the C library.

use std::f64::consts::{
    FRAC_1_PI, FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2,
};
use std::ops::Mul;

use super::coefficients::double::*;

/// Adding 1.5 * 2^52 rounds a small number to an integer, which is then in the low bits of the sum.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// The true values of π/2 and ln 2, less their float64 roundings.
const FRAC_PI_2_REST: f64 = 6.123233995736766e-17;
const LN_2_REST: f64 = 2.3190468138462996e-17;
/// The first 40 bits of ln 2, whose product with any exponent is exact, and the remainder.
const LN_2_PARTS: [f64; 2] = [0.6931471805592082, 7.371002565167799e-13];

/// The polynomial with coefficients `c` at `x`. It takes the terms in pairs, which halves the chain
/// of dependent operations of Horner's rule.
#[inline(always)]
pub fn in_pairs<T: Copy + Mul<Output = T>, const N: usize>(
    x: T,
    c: [T; N],
    fma: impl Fn(T, T, T) -> T,
) -> T {
    let pair = |i: usize| if i + 1 < N { fma(c[i + 1], x, c[i]) } else { c[i] };
    let mut sum = pair((N - 1) & !1);
    for i in (0..(N - 1) / 2).rev() {
        sum = fma(sum, x * x, pair(2 * i));
    }
    sum
}

/// The `$full` polynomial at `$x` if `FULL` precision is wanted, and otherwise the `$short` one.
macro_rules! polynomial {
    ($x:expr, $full:ident, $short:ident) => {
        if FULL { in_pairs($x, $full, f64::mul_add) } else { in_pairs($x, $short, f64::mul_add) }
    };
}

/// Clamps `x`, and keeps NaN. Unlike `f64::clamp`, it is sure to compile to two instructions.
#[inline(always)]
pub fn within<T: PartialOrd>(x: T, least: T, greatest: T) -> T {
    let x = if x < least { least } else { x };
    if x > greatest { greatest } else { x }
}

/// `2^k`, given `k + ROUNDER` with `|k| < 1023`.
#[inline(always)]
fn power_of_two(rounded: f64) -> f64 {
    f64::from_bits((rounded.to_bits() << 52).wrapping_add(1f64.to_bits()))
}

/// `exp(r + rest) - 1 - r` for a reduced argument.
#[inline(always)]
fn exp_tail<const FULL: bool>(r: f64, rest: f64) -> f64 {
    let whole = if FULL { r + rest } else { r };
    (whole * whole).mul_add(polynomial!(whole, EXP, EXP_SHORT), if FULL { rest } else { -0.0 })
}

/// `exp(r + rest) * 2^k`, given `k + ROUNDER`.
#[inline(always)]
fn exp_scaled<const FULL: bool>(r: f64, rest: f64, rounded: f64) -> f64 {
    let near_one = 1.0 + (r + exp_tail::<FULL>(r, rest));
    if !FULL {
        return near_one * power_of_two(rounded);
    }
    // In two halves, so that results that overflow or are subnormal come out right.
    let biased = rounded.to_bits().wrapping_add(2 * 1023);
    near_one * f64::from_bits(biased >> 1 << 52) * f64::from_bits((biased - (biased >> 1)) << 52)
}

/// Splits `x` into `k ln(2) + r + rest`, and gives `r`, `rest` and `k + ROUNDER`.
#[inline(always)]
fn reduce_by_ln2<const FULL: bool>(x: f64) -> (f64, f64, f64) {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    (k.mul_add(if FULL { -LN_2_PARTS[0] } else { -LN_2 }, x), k * -LN_2_PARTS[1], rounded)
}

/// `exp(x + small)`.
#[inline(always)]
fn exp_of_sum<const FULL: bool>(x: f64, small: f64) -> f64 {
    let limit = if FULL { 750.0 } else { 150.0 };
    let (r, rest, rounded) = reduce_by_ln2::<FULL>(within(x, -limit, limit));
    exp_scaled::<FULL>(r, rest + small, rounded)
}

#[inline(always)]
pub fn exp<const FULL: bool>(x: f64) -> f64 {
    exp_of_sum::<FULL>(x, -0.0)
}

#[inline(always)]
pub fn exp2(x: f64) -> f64 {
    let x = within(x, -1100.0, 1100.0);
    let rounded = x + ROUNDER;
    let fraction = x - (rounded - ROUNDER);
    let r = fraction * LN_2;
    exp_scaled::<true>(r, fraction.mul_add(LN_2_REST, fraction.mul_add(LN_2, -r)), rounded)
}

/// Wrong above 709.
#[inline(always)]
pub fn expm1(x: f64) -> f64 {
    let (r, rest, rounded) = reduce_by_ln2::<true>(within(x, -40.0, 709.0));
    let scale = power_of_two(rounded);
    scale.mul_add(exp_tail::<true>(r, rest), scale.mul_add(r, scale - 1.0)).copysign(x)
}

/// Wrong above 709 in magnitude.
#[inline(always)]
pub fn sinh(x: f64) -> f64 {
    let grown = expm1(x.abs());
    (0.5 * (grown + grown / (grown + 1.0))).copysign(x)
}

/// Wrong above 709 in magnitude.
#[inline(always)]
pub fn cosh(x: f64) -> f64 {
    let grown = exp::<true>(x.abs());
    grown.mul_add(0.5, 0.5 / grown)
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let grown = expm1(2.0 * x.abs());
    (grown / (grown + 2.0)).copysign(x)
}

/// A positive normal `x` as `2^k * m` with `√½ <= m < √2`: `k`, and the bits to take from those of `x`.
#[inline(always)]
fn exponent(x: f64) -> (f64, u64) {
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let k = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    (k, (biased << 52).wrapping_sub(1f64.to_bits()))
}

/// A positive normal `x` as `2^k * (1 + f)`.
#[inline(always)]
fn split(x: f64) -> (f64, f64) {
    let (k, excess) = exponent(x);
    (k, f64::from_bits(x.to_bits().wrapping_sub(excess)) - 1.0)
}

/// `ln(1 + f) - f + small` for a reduced argument.
#[inline(always)]
fn ln_tail<const FULL: bool>(f: f64, small: f64) -> f64 {
    let (s, half_square) = (f / (2.0 + f), 0.5 * f * f);
    (-0.5 * f).mul_add(
        f,
        s.mul_add((s * s).mul_add(polynomial!(s * s, ATANH, ATANH_SHORT), half_square), small),
    )
}

#[inline(always)]
pub fn ln_of_parts<const FULL: bool>(k: f64, f: f64) -> f64 {
    if FULL {
        k.mul_add(LN_2_PARTS[0], f + ln_tail::<FULL>(f, k * LN_2_PARTS[1]))
    } else {
        let s = f / (2.0 + f);
        s.mul_add((s * s).mul_add(polynomial!(s * s, ATANH, ATANH_SHORT), 2.0), k * LN_2)
    }
}

/// `result` where `x` is positive and finite, and elsewhere the logarithm of `x`.
macro_rules! or_special {
    ($float:ty, $x:expr, $result:expr) => {{
        let (x, result) = ($x, $result);
        let special = if x == 0.0 { <$float>::NEG_INFINITY } else { <$float>::NAN };
        let result = if x == <$float>::INFINITY { x } else { result };
        if x > 0.0 { result } else { special }
    }};
}

pub(super) use or_special;

/// Wrong for subnormal numbers, like the other logarithms.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let (k, f) = split(x);
    or_special!(f64, x, ln_of_parts::<true>(k, f))
}

/// The logarithm to a base, given those of e and of 2 in two parts each.
#[inline(always)]
fn log(x: f64, of_e: [f64; 2], of_2: [f64; 2]) -> f64 {
    let (k, f) = split(x);
    let small = ln_tail::<true>(f, -0.0).mul_add(of_e[0], f.mul_add(of_e[1], k * of_2[1]));
    or_special!(f64, x, k.mul_add(of_2[0], f.mul_add(of_e[0], small)))
}

#[inline(always)]
pub fn log2(x: f64) -> f64 {
    log(x, [LOG2_E, 2.0355273740931033e-17], [1.0, 0.0])
}

#[inline(always)]
pub fn log10(x: f64) -> f64 {
    let of_2 = [0.301029995663157, 8.241712586023572e-13];
    log(x, [std::f64::consts::LOG10_E, 1.098319650216765e-17], of_2)
}

/// Wrong for finite arguments above 1e307.
#[inline(always)]
pub fn ln_1p<const FULL: bool>(x: f64) -> f64 {
    let (k, excess) = exponent(1.0 + x);
    let scale = f64::from_bits(1f64.to_bits().wrapping_sub(excess));
    or_special!(f64, 1.0 + x, ln_of_parts::<FULL>(k, x.mul_add(scale, scale - 1.0)).copysign(x))
}

/// Wrong where the square overflows.
#[inline(always)]
pub fn asinh(x: f64) -> f64 {
    ln_1p::<true>(x.abs() + x * x / (1.0 + x.mul_add(x, 1.0).sqrt())).copysign(x)
}

/// Wrong where the square overflows.
#[inline(always)]
pub fn acosh(x: f64) -> f64 {
    let above = if x >= 1.0 { x - 1.0 } else { f64::NAN };
    ln_1p::<true>(above + above.mul_add(above, 2.0 * above).sqrt())
}

#[inline(always)]
pub fn atanh(x: f64) -> f64 {
    let size = if x.abs() <= 1.0 { x.abs() } else { f64::NAN };
    (0.5 * ln_1p::<true>(2.0 * size / (1.0 - size))).copysign(x)
}

#[inline(always)]
pub fn logaddexp<const FULL: bool>(x: f64, y: f64) -> f64 {
    let gap = if x == y { 0.0 } else { (x - y).abs() };
    (if x > y { x } else { y }) + ln_1p::<FULL>(exp::<FULL>(-gap))
}

/// `ln(x)` to some 65 bits, as a sum, since `pow` multiplies its error by up to 700.
#[inline(always)]
fn ln_extended(x: f64) -> (f64, f64) {
    let (k, f) = split(x);
    let (divisor, inverse) = (2.0 + f, 1.0 / (2.0 + f));
    let s = f * inverse;
    let s_rest = (-s).mul_add(f - (divisor - 2.0), (-s).mul_add(divisor, f)) * inverse;
    let square = s * s;
    let cube = square * s;
    let cube_rest = s.mul_add(s, -square).mul_add(s, square.mul_add(s, -cube));
    let series = in_pairs(square, ATANH_TAIL, f64::mul_add);
    let factor = square.mul_add(series, 2.0 / 3.0);
    let factor_rest = square.mul_add(series, 2.0 / 3.0 - factor) + 3.700743415417188e-17;
    let term = cube * factor;
    let term_rest =
        cube_rest.mul_add(factor, cube.mul_add(factor_rest, cube.mul_add(factor, -term)));

    let whole = k * LN_2_PARTS[0];
    let partial = s.mul_add(2.0, whole);
    let sum = partial + term;
    let lost = s.mul_add(2.0, whole - partial) + (term - (sum - partial));
    let slope = square.mul_add(square.mul_add(2.0, 2.0), 2.0);
    (sum, lost + s_rest.mul_add(slope, k.mul_add(LN_2_PARTS[1], term_rest)))
}

/// `y * ln(|x|)`, as a sum.
#[inline(always)]
pub fn ln_of_power(x: f64, y: f64) -> (f64, f64) {
    let (ln, rest) = ln_extended(x.abs());
    (y * ln, y.mul_add(rest, y.mul_add(ln, -(y * ln))))
}

/// The exponential of a sum whose second part may be anything if the result is out of range.
#[inline(always)]
pub fn power_from_ln((ln, rest): (f64, f64)) -> f64 {
    exp_of_sum::<true>(ln, if ln.abs() < 750.0 { rest } else { 0.0 })
}

/// Wrong for subnormal and infinite arguments.
#[inline(always)]
pub fn cbrt(x: f64) -> f64 {
    let size = x.abs();
    // A third of the bits is near the logarithm of the root. From that, refine `1 / cbrt(size)`.
    let third = ((size.to_bits() >> 32) * 0x5555_5556) & !0xffff_ffff;
    let mut inverse = f64::from_bits(0x553e_f0ff_0000_0000 - third);
    for _ in 0..2 {
        let miss = (size * inverse).mul_add(-(inverse * inverse), 1.0);
        let series = in_pairs(miss, [1.0 / 3.0, 2.0 / 9.0, 14.0 / 81.0], f64::mul_add);
        inverse = (inverse * miss).mul_add(series, inverse);
    }
    let root = size * (inverse * inverse);
    let miss = (root * root).mul_add(-root, size);
    miss.mul_add(inverse * inverse * (1.0 / 3.0), root).copysign(x)
}

/// Takes a whole number of right angles from `x`. Gives the sine and the cosine of what remains, and
/// a word that has that number in its low bits.
///
/// Wrong above 2^28, and with `FULL` also where a result is below `|x| / 2^46`.
#[inline(always)]
fn sin_cos_reduced<const FULL: bool>(x: f64) -> (f64, f64, u64) {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let k = rounded - ROUNDER;
    let rough = k.mul_add(-FRAC_PI_2, x);
    let r = k.mul_add(-FRAC_PI_2_REST, rough);
    let square = r * r;
    let (sin_series, cos_series) =
        (polynomial!(square, SIN, SIN_SHORT), polynomial!(square, COS, COS_SHORT));
    if !FULL {
        let cos = square.mul_add(square.mul_add(cos_series, -0.5), 1.0);
        return ((r * square).mul_add(sin_series, r), cos, rounded.to_bits());
    }
    let rest = k.mul_add(-FRAC_PI_2_REST, rough - r);
    let near = (-0.5 * r).mul_add(r, 1.0);
    let sin = r + (r * square).mul_add(sin_series, rest * near);
    let lost = (-r).mul_add(rest, (-0.5 * r).mul_add(r, 1.0 - near));
    (sin, near + (square * square).mul_add(cos_series, lost), rounded.to_bits())
}

#[inline(always)]
fn flipped(x: f64, if_odd: u64) -> f64 {
    f64::from_bits(x.to_bits() ^ if_odd << 63)
}

/// The sine of `x` plus this many right angles, which is 0 or 1.
#[inline(always)]
fn shifted_sin<const FULL: bool>(x: f64, quarters: u32) -> f64 {
    if FULL {
        let (sin, cos, turns) = sin_cos_reduced::<FULL>(x);
        let turns = turns.wrapping_add(quarters.into());
        return flipped(if turns & 1 == 0 { sin } else { cos }, turns >> 1);
    }
    let shift = 0.5 * f64::from(quarters);
    let rounded = if quarters == 0 {
        x.mul_add(FRAC_1_PI, ROUNDER)
    } else {
        x.mul_add(FRAC_1_PI, shift) + ROUNDER
    };
    let k = (rounded - ROUNDER) - shift;
    let r = k.mul_add(-2.0 * FRAC_PI_2_REST, k.mul_add(-PI, x));
    flipped(r * (r * r).mul_add(in_pairs(r * r, SIN_WIDE, f64::mul_add), 1.0), rounded.to_bits())
}

#[inline(always)]
pub fn sin<const FULL: bool>(x: f64) -> f64 {
    let sin = shifted_sin::<FULL>(x, 0);
    if FULL & (x == 0.0) { x } else { sin }
}

#[inline(always)]
pub fn cos<const FULL: bool>(x: f64) -> f64 {
    shifted_sin::<FULL>(x, 1)
}

#[inline(always)]
pub fn tan<const FULL: bool>(x: f64) -> f64 {
    let (sin, cos, turns) = sin_cos_reduced::<FULL>(x);
    let (over, under) = if turns & 1 == 0 { (sin, cos) } else { (-cos, sin) };
    if x == 0.0 { x } else { over / under }
}

/// The arcsine of `|x|` if that is at most ½, and otherwise the angle `a` for which the arcsine is
/// `π/2 - 2a`. The result is the sum of the two numbers.
#[inline(always)]
fn asin_reduced(x: f64) -> (f64, f64) {
    let is_far = x.abs() > 0.5;
    let square = if is_far { x.abs().mul_add(-0.5, 0.5) } else { x * x };
    let root = square.sqrt();
    let s = if is_far { root } else { x.abs() };
    (s, s * square * in_pairs(square, ASIN, f64::mul_add))
}

#[inline(always)]
pub fn asin(x: f64) -> f64 {
    let (s, tail) = asin_reduced(x);
    let far = s.mul_add(-2.0, FRAC_PI_2) + tail.mul_add(-2.0, FRAC_PI_2_REST);
    (if x.abs() > 0.5 { far } else { s + tail }).copysign(x)
}

#[inline(always)]
pub fn acos(x: f64) -> f64 {
    let (s, tail) = asin_reduced(x);
    let (quarters, factor) =
        if x.abs() > 0.5 { (1.0 - 1f64.copysign(x), 2.0) } else { (1.0, -1.0) };
    let factor = factor * 1f64.copysign(x);
    quarters.mul_add(FRAC_PI_2, s.mul_add(factor, tail.mul_add(factor, quarters * FRAC_PI_2_REST)))
}

/// Wrong if an argument is above 1e307 in magnitude.
#[inline(always)]
pub fn atan2(y: f64, x: f64) -> f64 {
    let is_steep = y.abs() > x.abs();
    let (low, high) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    let is_diagonal = low > (SQRT_2 - 1.0) * high;
    let (over, under) = if is_diagonal { (low - high, low + high) } else { (low, high) };
    let t = over / if under == 0.0 { 1.0 } else { under };
    let angle = (t * t * t).mul_add(in_pairs(t * t, ATAN, f64::mul_add), t);
    // The result is `eighths * π/4 ± angle`.
    let eighths = f64::from(u8::from(is_diagonal));
    let (eighths, angle) = if is_steep { (2.0 - eighths, -angle) } else { (eighths, angle) };
    let (eighths, angle) =
        if x.is_sign_negative() { (4.0 - eighths, -angle) } else { (eighths, angle) };
    eighths.mul_add(FRAC_PI_4, eighths.mul_add(0.5 * FRAC_PI_2_REST, angle)).copysign(y)
}

#[inline(always)]
pub fn atan(x: f64) -> f64 {
    atan2(x, 1.0)
}

/// Wrong where a square overflows or is subnormal.
#[inline(always)]
pub fn hypot<const FULL: bool>(x: f64, y: f64) -> f64 {
    let (low, high) = if x.abs() < y.abs() { (x, y) } else { (y, x) };
    high.mul_add(high, low * low).sqrt()
}
