//! Kernels that compute each element of a dense block from the same element of other blocks.
//!
//! They all have one untyped signature, so the code that walks arrays is compiled once. Most are
//! plain loops that the compiler vectorises for each instruction set. A result never depends on the
//! element's place in the block, so any way of cutting an array into blocks gives the same bits.

use bytemuck::Pod;
pub use fearless_simd::Level;
use nthdim_core::{DType, Result, TimeCast};

/// A function of `(Level, arguments...)` that runs `$body` compiled for that level.
///
/// x86 older than AVX2 shares the baseline copy, which keeps the build short.
macro_rules! multiversion {
    (|$($argument:ident: $type:ty),*| $(-> $result:ty)? $body:block) => {{
        #[inline(always)]
        fn portable($($argument: $type),*) $(-> $result)? $body
        fearless_simd::kernel!(
            fn avx512(_simd: Avx512, $($argument: $type),*) $(-> $result)? { portable($($argument),*) }
        );
        fearless_simd::kernel!(
            fn avx2(_simd: Avx2, $($argument: $type),*) $(-> $result)? { portable($($argument),*) }
        );
        fn dispatch(level: fearless_simd::Level, $($argument: $type),*) $(-> $result)? {
            match level {
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::Avx512(simd) => avx512(simd, $($argument),*),
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::Avx2(simd) => avx2(simd, $($argument),*),
                _ => portable($($argument),*),
            }
        }
        dispatch
    }};
}

/// The kernel that applies an expression to each element: `map!(|x: f32, y: f32| x + y)`.
///
/// `map!(scalar ...)` compiles it once, for expressions that do not vectorise.
macro_rules! map {
    (scalar $($closure:tt)+) => {
        $crate::map::Kernel::Loop(|_, out, args| {
            map!(@run out, args, $($closure)+);
            Ok(())
        })
    };
    (@run $out:ident, $args:ident, |$x:ident: $a:ty| $body:expr) => {
        $crate::map::each($out, $args[0], #[inline(always)] |$x: $a| $body)
    };
    (@run $out:ident, $args:ident, |$x:ident: $a:ty, $y:ident: $b:ty| $body:expr) => {
        $crate::map::each_pair($out, $args, #[inline(always)] |$x: $a, $y: $b| $body)
    };
    (|$($closure:tt)+) => {
        $crate::map::Kernel::Loop(multiversion!(
            |out: &mut [u8], args: &$crate::map::Args<'_>| -> nthdim_core::Result<()> {
                map!(@run out, args, |$($closure)+);
                Ok(())
            }
        ))
    };
}

mod cast;
mod gather;

pub use cast::cast_step;
pub use gather::{Rows, gather};

/// The bytes of a kernel's operands, each aligned for its dtype. Those it does not take are empty.
pub type Args<'a> = [&'a [u8]; 3];

/// One step of elementwise work.
#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    /// A loop compiled for its dtypes.
    Loop(fn(Level, &mut [u8], &Args<'_>) -> Result<()>),
    /// A change from the first unit of time to the second.
    Retime(DType, DType),
}

impl Kernel {
    /// Copies bytes.
    pub const COPY: Self = Self::Loop(|_, out, args| {
        out.copy_from_slice(args[0]);
        Ok(())
    });

    /// Fills `out` from operands that have as many elements.
    #[inline]
    pub fn run(&self, level: Level, out: &mut [u8], args: &Args<'_>) -> Result<()> {
        match *self {
            Self::Loop(run) => run(level, out, args),
            Self::Retime(from, to) => retime(from, to, out, args[0]),
        }
    }
}

fn retime(from: DType, to: DType, out: &mut [u8], ticks: &[u8]) -> Result<()> {
    let cast = TimeCast::new(from, to)?;
    for (out, &ticks) in typed_mut(out).iter_mut().zip(typed(ticks)) {
        *out = cast.apply(ticks)?;
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn typed<T: Pod>(bytes: &[u8]) -> &[T] {
    bytemuck::cast_slice(bytes)
}

#[inline(always)]
pub(crate) fn typed_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    bytemuck::cast_slice_mut(bytes)
}

#[inline(always)]
fn each<A: Pod, R: Pod>(out: &mut [u8], x: &[u8], f: impl Fn(A) -> R) {
    let (out, x) = (typed_mut(out), typed(x));
    for i in 0..out.len().min(x.len()) {
        out[i] = f(x[i]);
    }
}

#[inline(always)]
#[allow(dead_code)]
fn each_pair<A: Pod, B: Pod, R: Pod>(out: &mut [u8], args: &Args<'_>, f: impl Fn(A, B) -> R) {
    let (out, x, y) = (typed_mut(out), typed(args[0]), typed(args[1]));
    for i in 0..out.len().min(x.len()).min(y.len()) {
        out[i] = f(x[i], y[i]);
    }
}
