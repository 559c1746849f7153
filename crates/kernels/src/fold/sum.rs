//! Sums, means and products.
//!
//! Float32 adds up in float64. Float64 adds short runs plainly, in 32 interleaved parts, and keeps
//! the rounding error of every addition after that, so the error does not grow with the length.

use std::marker::PhantomData;

use bytemuck::Pod;
use nthdim_core::{Complex64, DType, Kind, NAT, Result, error};

use super::{Choice, Fold, Loops, Settings, code};
use crate::map::prefetch_line;

pub(super) fn sum(dtype: DType, s: &Settings) -> Choice {
    use DType::*;
    let counts = s.derived && s.skip_nan;
    match dtype {
        Bool if !s.derived => (Bool, I64, code!(Count, 1)),
        F16 | BF16 | F32 if counts => (F32, F64, code!(FloatSum<f32>, 3)),
        F16 | BF16 | F32 => (F32, F64, code!(SingleSum, 1)),
        C64 | C128 => (C128, C128, code!(ComplexSum, 5)),
        Datetime(_) | Timedelta(_) => (dtype, dtype, code!(scalar TimeSum, 3)),
        _ if dtype.is_integer() && !s.derived => (I64, I64, code!(IntegerSum, 1)),
        _ if counts => (F64, F64, code!(FloatSum<f64>, 3)),
        _ => (F64, F64, code!(FloatSum<f64>, 2)),
    }
}

pub(super) fn product(dtype: DType) -> Choice {
    use DType::*;
    match dtype.kind() {
        Kind::Float => (F64, F64, code!(FloatProduct, 1)),
        Kind::Complex => (C128, C128, code!(scalar ComplexProduct, 2)),
        _ => (I64, I64, code!(IntegerProduct, 1)),
    }
}

/// Prefetches as many bytes as `chunk` has, 1024 elements further on, so that memory stays busy while
/// the partial sums of a block are combined.
#[inline(always)]
pub(super) fn prefetch_ahead<T, const N: usize>(chunk: &[T; N]) {
    for line in 0..size_of_val(chunk) / 64 {
        prefetch_line(chunk.as_ptr().wrapping_add(1024).wrapping_byte_add(64 * line));
    }
}

/// The sum of `f(x)`, as `W` sums of every `W`th element. `W` is 1 or 2.
#[inline(always)]
pub(super) fn add_up<T: Copy, const W: usize>(xs: &[T], f: impl Fn(T) -> f64) -> [f64; W] {
    let (wide, rest) = xs.as_chunks::<32>();
    let (narrow, tail) = rest.as_chunks::<8>();
    let mut eight = [0.0; 8];
    if !wide.is_empty() {
        let mut parts = [0.0; 32];
        for chunk in wide {
            prefetch_ahead(chunk);
            for i in 0..32 {
                parts[i] += f(chunk[i]);
            }
        }
        for i in 0..8 {
            eight[i] = (parts[i] + parts[i + 8]) + (parts[i + 16] + parts[i + 24]);
        }
    }
    for chunk in narrow {
        for i in 0..8 {
            eight[i] += f(chunk[i]);
        }
    }
    // This barrier hides the final additions, which would make the compiler narrow the vectors above.
    let eight = std::hint::black_box(eight);
    let four: [f64; 4] = std::array::from_fn(|i| eight[i] + eight[i + 4]);
    let two = [four[0] + four[2], four[1] + four[3]];
    let mut sums = std::array::from_fn(|i| if W == 1 { two[0] + two[1] } else { two[i] });
    for chunk in tail.as_chunks::<W>().0 {
        for i in 0..W {
            sums[i] += f(chunk[i]);
        }
    }
    sums
}

/// The sum of a run and the number of its elements, without the NaNs if those are skipped.
#[inline(always)]
pub(super) fn total<T: Copy + Into<f64> + PartialEq>(s: &Settings, xs: &[T]) -> (f64, f64) {
    #[expect(clippy::eq_op, reason = "the test for NaN")]
    if s.skip_nan {
        let [sum] = add_up(xs, |x| if x == x { x.into() } else { 0.0 });
        (sum, xs.iter().fold(0, |count, x| count + u32::from(x == x)).into())
    } else {
        (add_up::<T, 1>(xs, T::into)[0], xs.len() as f64)
    }
}

/// Adds `x` to a sum and the rounding error of that to `error` (Knuth's two-sum).
#[inline(always)]
fn add_exactly(sum: f64, error: f64, x: f64) -> (f64, f64) {
    let next = sum + x;
    let added = next - sum;
    (next, error + ((sum - (next - added)) + (x - added)))
}

#[inline(always)]
fn conclude(s: &Settings, sum: f64, error: f64, count: f64) -> f64 {
    let sum = if error.is_finite() { sum + error } else { sum };
    if s.derived { sum / count } else { sum }
}

/// A sum, its rounding error and, as a third word, the count of the elements that were not skipped.
struct FloatSum<T>(PhantomData<T>);

impl<T: Pod + Into<f64> + PartialEq> FloatSum<T> {
    #[inline(always)]
    fn add<const N: usize>(mut state: [f64; N], sum: f64, count: f64) -> [f64; N] {
        (state[0], state[1]) = add_exactly(state[0], state[1], sum);
        if let Some(counted) = state.get_mut(2) {
            *counted += count;
        }
        state
    }
}

impl<T: Pod + Into<f64> + PartialEq, const N: usize> Fold<N> for FloatSum<T> {
    type In = T;
    type Word = f64;
    type Out = f64;

    const HAS_LOOP_WITHOUT_NAN: bool = N == 2;

    fn empty() -> [f64; N] {
        [0.0; N]
    }

    #[inline(always)]
    fn push(s: &Settings, state: [f64; N], x: T, _: usize) -> [f64; N] {
        let skipped = s.skip_nan & x.into().is_nan();
        Self::add(state, if skipped { 0.0 } else { x.into() }, if skipped { 0.0 } else { 1.0 })
    }

    #[inline(always)]
    fn row(s: &Settings, state: [f64; N], xs: &[T], _: usize) -> [f64; N] {
        let (sum, count) = total(s, xs);
        Self::add(state, sum, count)
    }

    fn merge(_: &Settings, mut a: [f64; N], b: [f64; N]) -> [f64; N] {
        a[1] += b[1];
        Self::add(a, b[0], b[N - 1])
    }

    fn finish(s: &Settings, state: [f64; N]) -> Result<f64> {
        Ok(conclude(s, state[0], state[1], state.get(2).copied().unwrap_or(s.count as f64)))
    }
}

struct SingleSum;

impl Fold<1> for SingleSum {
    type In = f32;
    type Word = f64;
    type Out = f64;

    const HAS_LOOP_WITHOUT_NAN: bool = true;

    fn empty() -> [f64; 1] {
        [0.0]
    }

    #[inline(always)]
    fn push(s: &Settings, [sum]: [f64; 1], x: f32, _: usize) -> [f64; 1] {
        [sum + f64::from(if s.skip_nan & x.is_nan() { 0.0 } else { x })]
    }

    #[inline(always)]
    fn row(s: &Settings, [sum]: [f64; 1], xs: &[f32], _: usize) -> [f64; 1] {
        [sum + total(s, xs).0]
    }

    fn merge(_: &Settings, [a]: [f64; 1], [b]: [f64; 1]) -> [f64; 1] {
        [a + b]
    }

    fn finish(s: &Settings, [sum]: [f64; 1]) -> Result<f64> {
        Ok(conclude(s, sum, 0.0, s.count as f64))
    }
}

/// The sum and error of each part, then the count.
struct ComplexSum;

impl Fold<5> for ComplexSum {
    type In = Complex64;
    type Word = f64;
    type Out = Complex64;

    fn empty() -> [f64; 5] {
        [0.0; 5]
    }

    #[inline(always)]
    fn push(s: &Settings, state: [f64; 5], x: Complex64, _: usize) -> [f64; 5] {
        let skipped = s.skip_nan & (x.re.is_nan() | x.im.is_nan());
        Self::merge(s, state, if skipped { [0.0; 5] } else { [x.re, 0.0, x.im, 0.0, 1.0] })
    }

    #[inline(always)]
    fn row(s: &Settings, state: [f64; 5], xs: &[Complex64], _: usize) -> [f64; 5] {
        let [re, im] = add_up(bytemuck::cast_slice::<_, f64>(xs), |x| x);
        if s.skip_nan && (re.is_nan() || im.is_nan()) {
            return xs.iter().fold(state, |state, &x| Self::push(s, state, x, 0));
        }
        Self::merge(s, state, [re, 0.0, im, 0.0, xs.len() as f64])
    }

    #[inline(always)]
    fn merge(_: &Settings, a: [f64; 5], b: [f64; 5]) -> [f64; 5] {
        let (re, im) = (add_exactly(a[0], a[1] + b[1], b[0]), add_exactly(a[2], a[3] + b[3], b[2]));
        [re.0, re.1, im.0, im.1, a[4] + b[4]]
    }

    fn finish(s: &Settings, [re, re_error, im, im_error, count]: [f64; 5]) -> Result<Complex64> {
        Ok(Complex64::new(conclude(s, re, re_error, count), conclude(s, im, im_error, count)))
    }
}

/// A 128-bit sum of the ticks that are not NaT, then their count.
struct TimeSum;

fn wide([low, high, _]: [i64; 3]) -> i128 {
    i128::from(high) << 64 | i128::from(low as u64)
}

impl Fold<3> for TimeSum {
    type In = i64;
    type Word = i64;
    type Out = i64;

    fn empty() -> [i64; 3] {
        [0; 3]
    }

    #[inline(always)]
    fn push(s: &Settings, state: [i64; 3], x: i64, _: usize) -> [i64; 3] {
        Self::merge(s, state, if x == NAT { [0; 3] } else { [x, x >> 63, 1] })
    }

    #[inline(always)]
    fn merge(_: &Settings, a: [i64; 3], b: [i64; 3]) -> [i64; 3] {
        let sum = wide(a) + wide(b);
        [sum as i64, (sum >> 64) as i64, a[2] + b[2]]
    }

    fn finish(s: &Settings, state @ [.., count]: [i64; 3]) -> Result<i64> {
        if (!s.skip_nan && count != s.count as i64) || (s.derived && count == 0) {
            return Ok(NAT);
        }
        let ticks = wide(state) / if s.derived { count.into() } else { 1 };
        let fitting = i64::try_from(ticks).ok().filter(|&ticks| ticks != NAT);
        fitting.ok_or_else(|| error!(Overflow, "the sum is outside the range of its unit"))
    }
}

/// A fold whose state is its result.
macro_rules! plain {
    ($name:ident, $n:literal: $type:ty = $empty:expr, |$a:ident, $b:ident| $combine:expr, $missing:expr) => {
        struct $name;

        impl Fold<$n> for $name {
            type In = $type;
            type Word = u64;
            type Out = $type;

            fn empty() -> [u64; $n] {
                bytemuck::cast::<$type, _>($empty)
            }

            #[inline(always)]
            fn push(s: &Settings, a: [u64; $n], x: $type, _: usize) -> [u64; $n] {
                let x = if s.skip_nan & $missing(x) { $empty } else { x };
                Self::merge(s, a, bytemuck::cast(x))
            }

            #[inline(always)]
            fn merge(_: &Settings, a: [u64; $n], b: [u64; $n]) -> [u64; $n] {
                let ($a, $b): ($type, $type) = (bytemuck::cast(a), bytemuck::cast(b));
                bytemuck::cast($combine)
            }

            fn finish(_: &Settings, state: [u64; $n]) -> Result<$type> {
                Ok(bytemuck::cast(state))
            }
        }
    };
}

plain!(IntegerSum, 1: i64 = 0, |a, b| a.wrapping_add(b), |_| false);
plain!(IntegerProduct, 1: i64 = 1, |a, b| a.wrapping_mul(b), |_| false);
plain!(FloatProduct, 1: f64 = 1.0, |a, b| a * b, f64::is_nan);
plain!(ComplexProduct, 2: Complex64 = Complex64::ONE, |a, b| a * b, Complex64::is_nan);

/// The number of bytes that are not zero.
struct Count;

impl Fold<1> for Count {
    type In = u8;
    type Word = i64;
    type Out = i64;

    fn empty() -> [i64; 1] {
        [0]
    }

    #[inline(always)]
    fn push(_: &Settings, [count]: [i64; 1], x: u8, _: usize) -> [i64; 1] {
        [count + i64::from(x != 0)]
    }

    #[inline(always)]
    fn row(_: &Settings, [count]: [i64; 1], xs: &[u8], _: usize) -> [i64; 1] {
        [count + i64::from(xs.iter().fold(0, |count, &x| count + u16::from(x != 0)))]
    }

    fn merge(_: &Settings, [a]: [i64; 1], [b]: [i64; 1]) -> [i64; 1] {
        [a + b]
    }

    fn finish(_: &Settings, [count]: [i64; 1]) -> Result<i64> {
        Ok(count)
    }
}
