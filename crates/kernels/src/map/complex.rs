//! Functions of complex numbers, with the special cases of the Array API (those of C99).
//!
//! The inverse functions follow Kahan's "Branch cuts for complex elementary functions". They are
//! written for complex128 alone; complex64 goes through it.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

use nthdim_core::op::Func::{self, *};
use nthdim_core::{Complex, Complex64 as C};

use super::Kernel;

/// Beyond this, squares overflow and 1 is lost beside the value.
const HUGE: f64 = 1e150;

macro_rules! arithmetic {
    ($name:ident, $float:ty, $parts:path) => {
        pub(super) fn $name(func: Func) -> Option<Kernel> {
            type Z = Complex<$float>;

            /// NumPy's order: by real part, then by imaginary part; false if any is NaN.
            #[inline(always)]
            fn before(x: Z, y: Z, or_equal: bool) -> bool {
                let by_imaginary = (x.im < y.im) | (or_equal & (x.im == y.im));
                ((x.re < y.re) & !x.im.is_nan() & !y.im.is_nan()) | ((x.re == y.re) & by_imaginary)
            }

            /// Smith's division, which does not overflow on the way.
            #[inline(always)]
            fn divide(x: Z, y: Z) -> Z {
                let turn = y.re.abs() < y.im.abs();
                let (x, y) = if turn { (Z::new(x.im, -x.re), Z::new(y.im, -y.re)) } else { (x, y) };
                let ratio = y.im / y.re;
                let scale = y.re + y.im * ratio;
                let top = Z::new(x.re + x.im * ratio, x.im - x.re * ratio);
                let (top, scale) = if y == Z::ZERO { (x, 0.0) } else { (top, scale) };
                top / scale
            }

            Some(match func {
                Add | Subtract | Negative | Rint => return $parts(func),
                Multiply => map!(|x: Z, y: Z| x * y),
                Divide => map!(|x: Z, y: Z| divide(x, y)),
                Reciprocal => map!(|x: Z| divide(Z::ONE, x)),
                Conj => map!(|x: Z| x.conj()),
                Real => map!(|x: Z| x.re),
                Imag => map!(|x: Z| x.im),
                Equal => map!(|x: Z, y: Z| u8::from((x.re == y.re) & (x.im == y.im))),
                NotEqual => map!(|x: Z, y: Z| u8::from((x.re != y.re) | (x.im != y.im))),
                IsFinite => map!(|x: Z| u8::from(x.re.is_finite() & x.im.is_finite())),
                IsInf => map!(|x: Z| u8::from(x.re.is_infinite() | x.im.is_infinite())),
                IsNan => map!(|x: Z| u8::from(x.re.is_nan() | x.im.is_nan())),
                Less => map!(scalar |x: Z, y: Z| u8::from(before(x, y, false))),
                LessEqual => map!(scalar |x: Z, y: Z| u8::from(before(x, y, true))),
                Maximum => map!(scalar |x: Z, y: Z| if x.is_nan() | before(y, x, true) { x } else { y }),
                Minimum => map!(scalar |x: Z, y: Z| if x.is_nan() | before(x, y, true) { x } else { y }),
                Fmax => map!(scalar |x: Z, y: Z| if y.is_nan() | before(y, x, true) { x } else { y }),
                Fmin => map!(scalar |x: Z, y: Z| if y.is_nan() | before(x, y, true) { x } else { y }),
                _ => return None,
            })
        }
    };
}

arithmetic!(single, f32, super::float::single);
arithmetic!(double, f64, super::float::double);

pub(super) fn analytic(func: Func) -> Option<Kernel> {
    Some(match func {
        Acos => map!(scalar |z: C| acos(z)),
        Acosh => map!(scalar |z: C| {
            let angle = acos(z);
            C::new(angle.im.abs(), angle.re.copysign(z.im))
        }),
        Asin => map!(scalar |z: C| asin(z)),
        Asinh => map!(scalar |z: C| mirror(asin(mirror(z)))),
        Atan => map!(scalar |z: C| mirror(atanh(mirror(z)))),
        Atanh => map!(scalar |z: C| atanh(z)),
        Cos => map!(scalar |z: C| cosh(C::new(-z.im, z.re))),
        Cosh => map!(scalar |z: C| cosh(z)),
        Exp => map!(scalar |z: C| exp(z)),
        Expm1 => map!(scalar |z: C| expm1(z)),
        Log => map!(scalar |z: C| log(z)),
        Log10 => map!(scalar |z: C| log(z) / LN_10),
        Log1p => map!(scalar |z: C| log1p(z)),
        Log2 => map!(scalar |z: C| log(z) / LN_2),
        Pow => map!(scalar |x: C, y: C| pow(x, y)),
        Sign => map!(scalar |z: C| sign(z)),
        Sin => map!(scalar |z: C| mirror(sinh(mirror(z)))),
        Sinh => map!(scalar |z: C| sinh(z)),
        Sqrt => map!(scalar |z: C| sqrt(z)),
        Tan => map!(scalar |z: C| mirror(tanh(mirror(z)))),
        Tanh => map!(scalar |z: C| tanh(z)),
        _ => return None,
    })
}

/// Swaps the parts, which turns an odd function into its hyperbolic twin.
fn mirror(z: C) -> C {
    C::new(z.im, z.re)
}

fn modulus(z: C) -> f64 {
    let square = z.norm_sqr();
    if (1e-290..1e290).contains(&square) { square.sqrt() } else { z.norm() }
}

fn log_modulus(z: C) -> f64 {
    let (large, small) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
    match z.norm_sqr() {
        0.5..2.0 => 0.5 * small.mul_add(small, (large - 1.0) * (large + 1.0)).ln_1p(),
        square @ 1e-290..1e290 => 0.5 * square.ln(),
        _ if large > 1.0 => (z * 0.5).norm().ln() + LN_2,
        _ => (z * 2f64.powi(100)).norm().ln() - 100.0 * LN_2,
    }
}

fn sign(z: C) -> C {
    match (z.re.is_infinite(), z.im.is_infinite()) {
        _ if z == C::ZERO => C::ZERO,
        _ if z.is_nan() => C::new(f64::NAN, f64::NAN),
        (true, false) => C::new(z.re.signum(), 0.0),
        (false, true) => C::new(0.0, z.im.signum()),
        _ => {
            let z = z / z.re.abs().max(z.im.abs());
            z / modulus(z)
        }
    }
}

fn sqrt(z: C) -> C {
    let size = z.re.abs().max(z.im.abs());
    if z.im.is_infinite() {
        return C::new(f64::INFINITY, z.im);
    } else if z == C::ZERO {
        return C::new(0.0, z.im);
    }
    let root = match size {
        _ if z.re.is_infinite() => f64::INFINITY,
        HUGE.. => 2.0 * (0.125 * z.re.abs() + modulus(z * 0.125)).sqrt(),
        ..1e-290 => {
            let z = z * 2f64.powi(199);
            (z.re.abs() + modulus(z)).sqrt() * 2f64.powi(-100)
        }
        _ => (0.5 * (z.re.abs() + modulus(z))).sqrt(),
    };
    let other = z.im.abs() / (2.0 * root);
    let (re, im) = if z.re >= 0.0 { (root, other) } else { (other, root) };
    C::new(re, im.copysign(z.im))
}

/// `factor * exp(x)`, finite wherever the product is.
fn times_exp(factor: C, x: f64) -> C {
    if x < 700.0 {
        factor * x.exp()
    } else {
        let root = (x / 4.0).exp();
        factor * root * root * root * root
    }
}

fn exp(z: C) -> C {
    match z.re {
        _ if z.im == 0.0 => C::new(z.re.exp(), z.im),
        f64::NEG_INFINITY if !z.im.is_finite() => C::ZERO,
        f64::INFINITY if !z.im.is_finite() => C::new(z.re, f64::NAN),
        _ => times_exp(C::cis(z.im), z.re),
    }
}

fn expm1(z: C) -> C {
    if z.re.abs() < 1.0 && z.im.is_finite() {
        let (turn, half) = (C::cis(z.im), (0.5 * z.im).sin());
        C::new(z.re.exp_m1() * turn.re - 2.0 * half * half + 0.0, z.re.exp() * turn.im)
    } else {
        exp(z) - 1.0
    }
}

fn log(z: C) -> C {
    C::new(log_modulus(z), z.arg())
}

fn log1p(z: C) -> C {
    let shifted = C::new(1.0 + z.re, z.im);
    if z.l1_norm() < 0.5 {
        C::new(0.5 * z.re.mul_add(2.0 + z.re, z.im * z.im).ln_1p(), shifted.arg())
    } else {
        log(shifted)
    }
}

fn pow(x: C, y: C) -> C {
    if y == C::ZERO {
        C::ONE
    } else if x == C::ZERO {
        if y.re > 0.0 { C::ZERO } else { C::new(f64::NAN, f64::NAN) }
    } else if y.im == 0.0 && y.re.abs() < 100.0 && y.re.fract() == 0.0 {
        (if y.re < 0.0 { x.finv() } else { x }).powu(y.re.abs() as u32)
    } else {
        exp(y * log(x))
    }
}

/// `cosh(x) * even + i * sinh(x) * odd`, finite wherever that is.
fn hyperbolic(x: f64, even: f64, odd: f64) -> C {
    if x.abs() < 700.0 {
        C::new(x.cosh() * even, x.sinh() * odd)
    } else {
        times_exp(C::new(even, odd * x.signum()) * (0.5 * 64f64.exp()), x.abs() - 64.0)
    }
}

fn sinh(z: C) -> C {
    if z.im == 0.0 {
        C::new(z.re.sinh(), z.im)
    } else if !z.im.is_finite() && (z.re == 0.0 || z.re.is_infinite()) {
        C::new(z.re, f64::NAN)
    } else {
        mirror(hyperbolic(z.re, z.im.sin(), z.im.cos()))
    }
}

fn cosh(z: C) -> C {
    if z.im == 0.0 {
        C::new(z.re.cosh(), z.im * 1f64.copysign(z.re))
    } else if !z.im.is_finite() && z.re == 0.0 {
        C::new(f64::NAN, 0.0)
    } else if !z.im.is_finite() && z.re.is_infinite() {
        C::new(f64::INFINITY, f64::NAN)
    } else {
        hyperbolic(z.re, z.im.cos(), z.im.sin())
    }
}

fn tanh(z: C) -> C {
    if z.im == 0.0 || z.re.is_infinite() {
        C::new(z.re.tanh(), 0f64.copysign(z.im))
    } else if !z.im.is_finite() {
        C::new(if z.re == 0.0 { z.re } else { f64::NAN }, f64::NAN)
    } else if z.re.abs() > 22.0 {
        C::new(z.re.signum(), 4.0 * z.im.sin() * z.im.cos() * (-2.0 * z.re.abs()).exp())
    } else {
        let (tan, sinh) = (z.im.tan(), z.re.sinh());
        let secant2 = 1.0 + tan * tan;
        C::new(secant2 * (1.0 + sinh * sinh).sqrt() * sinh, tan) / (1.0 + secant2 * sinh * sinh)
    }
}

fn is_huge(z: C) -> bool {
    z.re.abs() > HUGE || z.im.abs() > HUGE
}

/// The roots of `1 - z` and `1 + z`, and the imaginary part of `asin(z)`.
fn arc_parts(z: C) -> (C, C, f64) {
    let (below, above) = (sqrt(C::new(1.0 - z.re, -z.im)), sqrt(C::new(1.0 + z.re, z.im)));
    (below, above, libm::asinh(below.re * above.im - below.im * above.re))
}

fn asin(z: C) -> C {
    if is_huge(z) {
        return C::new(z.re.atan2(z.im.abs()), (log_modulus(z) + LN_2).copysign(z.im));
    }
    let (below, above, im) = arc_parts(z);
    C::new(if z.re == 0.0 { z.re } else { z.re.atan2((below * above).re) }, im)
}

fn acos(z: C) -> C {
    if is_huge(z) {
        return C::new(z.im.abs().atan2(z.re), -(log_modulus(z) + LN_2).copysign(z.im));
    }
    let (below, above, im) = arc_parts(z);
    C::new(if z.re == 0.0 { FRAC_PI_2 } else { 2.0 * below.re.atan2(above.re) }, -im)
}

fn atanh(z: C) -> C {
    let (x, y) = (z.re.abs(), z.im);
    let re = if x == 0.0 || x.is_infinite() || y.is_infinite() {
        0.0
    } else if is_huge(z) {
        let half = (z * 0.5).norm();
        0.25 * x / half / half
    } else if x == 1.0 && y.abs() < 1.0 / HUGE {
        0.5 * (LN_2 - y.abs().ln())
    } else {
        0.25 * (4.0 * x / ((1.0 - x) * (1.0 - x) + y * y)).ln_1p()
    };
    let im = if is_huge(z) && !(y.is_nan() || (x.is_nan() && y.is_finite())) {
        FRAC_PI_2.copysign(y)
    } else {
        0.5 * (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y)
    };
    C::new(re.copysign(z.re), im)
}
