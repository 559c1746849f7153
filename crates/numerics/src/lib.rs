//! faer and RustFFT behind functions that are not generic.
//!
//! Both libraries take long to instantiate. This crate depends on no other of ours, so that happens
//! once, whatever else is edited.

mod decompose;

use std::sync::Arc;

use faer::{Accum, MatMut, c32, c64};
pub use faer::{MatRef, Par};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
pub use rustfft::FftNum;
pub use rustfft::num_traits::Float;
use rustfft::{Fft, FftDirection, FftPlanner};

pub use crate::decompose::{Decomposition, Job, Precision, Scratch};

macro_rules! products {
    ($($name:ident $type:ty),+) => {$(
        /// Sets the row-major `product` of two matrices.
        #[inline(never)]
        pub fn $name(product: &mut [$type], a: MatRef<'_, $type>, b: MatRef<'_, $type>, par: Par) {
            // faer is at its best on columns, so it computes the transposed product.
            let product = MatMut::from_column_major_slice_mut(product, b.ncols(), a.nrows());
            let one = <$type>::from(1.0);
            faer::linalg::matmul::matmul(product, Accum::Replace, b.transpose(), a.transpose(), one, par);
        }
    )+};
}

products!(multiply_f32 f32, multiply_f64 f64, multiply_c32 c32, multiply_c64 c64);

/// A Fourier transform of one length, ready to run.
#[allow(missing_docs)]
pub enum FftPlan<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

macro_rules! plans {
    ($($name:ident $type:ty),+) => {$(
        /// Plans the transform of a signal of `len` points, which may be `real`.
        #[inline(never)]
        pub fn $name(len: usize, real: bool, inverse: bool) -> FftPlan<$type> {
            let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
            match (real, inverse) {
                (false, _) => FftPlan::Complex(FftPlanner::new().plan_fft(len, direction)),
                (true, false) => FftPlan::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
                (true, true) => FftPlan::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
            }
        }
    )+};
}

plans!(plan_f32 f32, plan_f64 f64);
