//! The transcendental functions of one float32 are within one unit in the last place (ULP).
//!
//! The reference is the C library's float64 function. To check all 2^32 arguments of each:
//!
//! ```sh
//! cargo test --release -p nthdim-kernels --test float32 -- --ignored --nocapture
//! ```

use bytemuck::{cast_slice, cast_slice_mut};
use nthdim_core::op::Func;
use nthdim_core::{DType, parallel};
use nthdim_kernels::map::{Kernel, Level};

type Reference = fn(f64) -> f64;

const FUNCTIONS: [(Func, Reference); 20] = [
    (Func::Exp, f64::exp),
    (Func::Log, f64::ln),
    (Func::Sin, f64::sin),
    (Func::Cos, f64::cos),
    (Func::Tan, f64::tan),
    (Func::Tanh, f64::tanh),
    (Func::Exp2, f64::exp2),
    (Func::Expm1, f64::exp_m1),
    (Func::Log2, f64::log2),
    (Func::Log10, f64::log10),
    (Func::Log1p, f64::ln_1p),
    (Func::Sinh, f64::sinh),
    (Func::Cosh, f64::cosh),
    (Func::Asin, f64::asin),
    (Func::Acos, f64::acos),
    (Func::Atan, f64::atan),
    (Func::Cbrt, f64::cbrt),
    (Func::Asinh, libm::asinh),
    (Func::Acosh, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    (Func::Atanh, libm::atanh),
];

/// The error of `result` in units of the last place of the float32 numbers around `exact`.
fn error_in_ulp(result: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if !rounded.is_finite() || !result.is_finite() {
        let agrees = result == rounded || (result.is_nan() && rounded.is_nan());
        return if agrees { 0.0 } else { f64::INFINITY };
    }
    let exponent_bits = exact.to_bits() & f64::INFINITY.to_bits();
    let binade = f64::from_bits(exponent_bits).max(f32::MIN_POSITIVE.into());
    (f64::from(result) - exact).abs() / (binade * f64::from(f32::EPSILON))
}

/// Checks each function on every `step`th pattern of bits.
fn check(step: usize) {
    const TASK: usize = 1 << 13;
    const PATTERNS: usize = 1 << 32;
    for (func, reference) in FUNCTIONS {
        let kernel = Kernel::of(func, [DType::F32; 3]).unwrap();
        let errors = parallel::map((0..PATTERNS).step_by(TASK * step), |first| {
            let patterns = (first..PATTERNS).step_by(step).take(TASK);
            let arguments: Vec<f32> = patterns.map(|bits| f32::from_bits(bits as u32)).collect();
            let mut results = vec![0f32; arguments.len()];
            kernel.run(
                Level::new(),
                cast_slice_mut(&mut results),
                &[cast_slice(&arguments), &[], &[]],
            )?;
            let errors = arguments.iter().zip(results).map(|(&x, result)| {
                let error = error_in_ulp(result, reference(x.into()));
                assert!(error <= 1.0, "{func:?}({x:e}) is {result:e}, which is {error} ULP off");
                error
            });
            Ok(errors.fold(0.0, f64::max))
        });
        println!("{func:?}: {:.3} ULP", errors.unwrap().into_iter().fold(0.0, f64::max));
    }
}

#[test]
fn a_million_arguments_are_within_one_ulp() {
    check(4099);
}

#[test]
#[ignore = "takes minutes"]
fn every_argument_is_within_one_ulp() {
    check(1);
}
