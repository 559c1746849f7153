//! Variances, in one pass over memory and without cancellation.
//!
//! The state is a count, a mean and the squared deviations from it. A run is read twice while it is
//! in cache, or once if it is float32, and merged by Chan's formula; single elements go by Welford's.

use std::marker::PhantomData;

use bytemuck::Pod;
use nthdim_core::{Complex64, DType, Result};

use super::sum::{add_up, prefetch_ahead, total};
use super::{Choice, Fold, Loops, Settings, code};

pub(super) fn variance(dtype: DType) -> Choice {
    use DType::*;
    match dtype {
        F16 | BF16 | F32 => (F32, F64, code!(Moments<f32>, 3)),
        C64 | C128 => (C128, F64, code!(scalar ComplexMoments, 4)),
        _ => (F64, F64, code!(Moments<f64>, 3)),
    }
}

/// The state of a run of float32, read once, from the deviations from its first element.
///
/// Because the shift is one of the elements, the final subtraction cancels at most log2(count) bits,
/// and float64 has 29 more than float32.
#[inline(always)]
fn about_first<T: Copy + Into<f64>>(chunks: &[[T; 32]]) -> [f64; 3] {
    let (first, mut sums, mut squares) = (chunks[0][0].into(), [0.0; 32], [0.0; 32]);
    for chunk in chunks {
        prefetch_ahead(chunk);
        for i in 0..32 {
            let gap = chunk[i].into() - first;
            sums[i] += gap;
            squares[i] += gap * gap;
        }
    }
    let across = |parts: [f64; 32]| {
        let eight: [f64; 8] =
            std::array::from_fn(|i| (parts[i] + parts[i + 8]) + (parts[i + 16] + parts[i + 24]));
        add_up::<_, 1>(&eight, |x| x)[0]
    };
    let (sum, squares) = (across(sums), across(squares));
    let count = 32.0 * chunks.len() as f64;
    [count, first + sum / count, squares - sum * (sum / count)]
}

struct Moments<T>(PhantomData<T>);

impl<T: Pod + Into<f64> + PartialEq> Fold<3> for Moments<T> {
    type In = T;
    type Word = f64;
    type Out = f64;

    fn empty() -> [f64; 3] {
        [0.0; 3]
    }

    #[inline(always)]
    fn push(s: &Settings, [count, mean, squares]: [f64; 3], x: T, _: usize) -> [f64; 3] {
        let skipped = s.skip_nan & x.into().is_nan();
        let gap = if skipped { 0.0 } else { x.into() - mean };
        let shift = gap / (count + 1.0);
        [if skipped { count } else { count + 1.0 }, mean + shift, squares + gap * (gap - shift)]
    }

    #[inline(always)]
    fn row(s: &Settings, state: [f64; 3], xs: &[T], _: usize) -> [f64; 3] {
        if let (chunks, []) = xs.as_chunks()
            && xs.len() >= 256
            && size_of::<T>() < 8
            && !s.skip_nan
        {
            return Self::merge(s, state, about_first(chunks));
        }
        let (sum, count) = total(s, xs);
        let mean = sum / count;
        let square = |x: T| (x.into() - mean) * (x.into() - mean);
        let [squares] = if count < xs.len() as f64 {
            add_up(xs, |x| if x.into().is_nan() { 0.0 } else { square(x) })
        } else {
            add_up(xs, square)
        };
        Self::merge(s, state, [count, mean, squares])
    }

    #[inline(always)]
    fn merge(_: &Settings, a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
        if a[0] == 0.0 || b[0] == 0.0 {
            return if b[0] == 0.0 { a } else { b };
        }
        let (count, gap) = (a[0] + b[0], b[1] - a[1]);
        let shift = gap * (b[0] / count);
        [count, a[1] + shift, a[2] + b[2] + gap * shift * a[0]]
    }

    fn finish(s: &Settings, [count, _, squares]: [f64; 3]) -> Result<f64> {
        let freedom = count - s.correction;
        let variance = if freedom > 0.0 { squares / freedom } else { f64::NAN };
        Ok(if s.derived { variance.sqrt() } else { variance })
    }
}

/// A count, the two parts of the mean, and the squared deviations of both.
struct ComplexMoments;

impl Fold<4> for ComplexMoments {
    type In = Complex64;
    type Word = f64;
    type Out = f64;

    fn empty() -> [f64; 4] {
        [0.0; 4]
    }

    #[inline(always)]
    fn push(s: &Settings, state: [f64; 4], x: Complex64, _: usize) -> [f64; 4] {
        if s.skip_nan && x.is_nan() {
            return state;
        }
        Self::merge(s, state, [1.0, x.re, x.im, if x.is_finite() { 0.0 } else { f64::NAN }])
    }

    #[inline(always)]
    fn merge(s: &Settings, a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
        let [count, re, along] = Moments::<f64>::merge(s, [a[0], a[1], a[3]], [b[0], b[1], b[3]]);
        let [_, im, across] = Moments::<f64>::merge(s, [a[0], a[2], 0.0], [b[0], b[2], 0.0]);
        [count, re, im, along + across]
    }

    fn finish(s: &Settings, [count, _, _, squares]: [f64; 4]) -> Result<f64> {
        Moments::<f64>::finish(s, [count, 0.0, squares])
    }
}
