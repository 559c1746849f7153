//! Minima, maxima and their places.
//!
//! Each is the maximum of signed integer keys. How elements become keys is decided at run time, so
//! one loop for each width serves both directions, both signs, times, and NaN either way.

use std::marker::PhantomData;

use bytemuck::Pod;
use nthdim_core::op::Reduction;
use nthdim_core::{Complex64, DType, Kind, Result, bail};

use super::sum::prefetch_ahead;
use super::{Choice, Fold, Loops, Settings, code};

/// How elements become keys. Each field is a key widened to 64 bits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Keys {
    /// Added to an integer, to move NaT from the bottom to the top.
    offset: i64,
    /// The bits to flip: all for a minimum, and the sign of an unsigned integer.
    flip: i64,
    /// The bits of a float's infinity; any larger magnitude is NaN.
    infinity: i64,
    /// The key of NaN: the highest if it propagates, the lowest if it is skipped.
    nan: i64,
    /// A key that no later element can improve on.
    enough: i64,
}

pub(super) fn extreme(reduction: Reduction, dtype: DType, s: &mut Settings) -> Choice {
    use DType::*;
    use Reduction::*;
    let least = matches!(reduction, Min | ArgMin | All);
    let place = matches!(reduction, ArgMin | ArgMax);
    let dtype = if matches!(reduction, Any | All) { Bool } else { dtype };
    let (kind, top) = (dtype.kind(), i64::MAX >> (64 - 8 * dtype.size().min(8)));
    let unsigned = matches!(kind, Kind::Bool | Kind::Unsigned);
    s.skip_nan &= dtype != Bool && !dtype.is_integer();
    s.keys = Keys {
        offset: -i64::from(dtype.time_unit().is_some() && least == s.skip_nan),
        flip: -i64::from(least) ^ if unsigned { !top } else { 0 },
        infinity: match dtype {
            F16 => 0x7c00,
            BF16 => 0x7f80,
            F32 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits().cast_signed(),
        },
        nan: if s.skip_nan { !top } else { top },
        enough: if dtype == Bool && !least { !top + 1 } else { top },
    };
    macro_rules! either {
        ($type:ty, $float:literal) => {
            if place { code!(Place<$type, $float>, 2) } else { code!(Extreme<$type, $float>, 1) }
        };
    }
    let code = match (kind, dtype.size()) {
        (Kind::Complex, _) if place => return (C128, I64, code!(scalar ComplexExtreme<i64>, 3)),
        (Kind::Complex, _) => return (C128, C128, code!(scalar ComplexExtreme<Complex64>, 3)),
        (Kind::Float, 2) => either!(i16, true),
        (Kind::Float, 4) => either!(i32, true),
        (Kind::Float, _) => either!(i64, true),
        (_, 1) => either!(i8, false),
        (_, 2) => either!(i16, false),
        (_, 4) => either!(i32, false),
        _ => either!(i64, false),
    };
    // Any byte but zero is true, so a bool must become 0 or 1, either before or after the comparisons.
    match (dtype, place) {
        (Bool, true) => (U8, I64, code),
        (Bool, false) => (Bool, U8, code),
        _ => (dtype, if place { I64 } else { dtype }, code),
    }
}

trait Key: Pod + Ord + Into<i64> {
    const LOWEST: Self;

    /// With `ZEROS_TIE`, -0.0 and 0.0 get one key.
    fn key<const FLOAT: bool, const ZEROS_TIE: bool>(self, keys: &Keys) -> Self;

    fn element<const FLOAT: bool>(self, keys: &Keys) -> Self;

    /// The least and the greatest of these bits as signed integers, and the greatest as unsigned.
    /// There is a multiple of 64 of them.
    fn bounds(xs: &[Self]) -> [Self; 3];
}

/// The highest key of a run.
#[inline(always)]
fn best_key<T: Key, const FLOAT: bool, const ZEROS_TIE: bool>(s: &Settings, xs: &[T]) -> T {
    let mut best = T::LOWEST;
    // Searching for three extremes at once pays only on a long run of whole vectors.
    if FLOAT && !s.skip_nan && xs.len() >= 512 && xs.len().is_multiple_of(64) {
        // Both extremes of the floats, and a NaN if there is one, are among these three.
        for x in T::bounds(xs) {
            best = best.max(x.key::<FLOAT, ZEROS_TIE>(&s.keys));
        }
        return best;
    }
    for x in xs {
        best = best.max(x.key::<FLOAT, ZEROS_TIE>(&s.keys));
    }
    best
}

macro_rules! keys {
    ($($type:ty),+) => {$(
        impl Key for $type {
            const LOWEST: Self = Self::MIN;

            #[inline(always)]
            fn bounds(xs: &[Self]) -> [Self; 3] {
                const LANES: usize = 128 / size_of::<$type>();
                let (mut least, mut greatest) = ([Self::MAX; LANES], [Self::MIN; LANES]);
                let mut unsigned = [0; LANES];
                for chunk in xs.as_chunks::<LANES>().0 {
                    prefetch_ahead(chunk);
                    for i in 0..LANES {
                        (least[i], greatest[i]) = (least[i].min(chunk[i]), greatest[i].max(chunk[i]));
                        unsigned[i] = chunk[i].cast_unsigned().max(unsigned[i]);
                    }
                }
                // This barrier hides the final comparisons, which would make the compiler narrow the vectors above.
                let (least, greatest, unsigned) = std::hint::black_box((least, greatest, unsigned));
                [
                    least.into_iter().fold(Self::MAX, Ord::min),
                    greatest.into_iter().fold(Self::MIN, Ord::max),
                    unsigned.into_iter().fold(0, Ord::max).cast_signed(),
                ]
            }

            #[inline(always)]
            fn key<const FLOAT: bool, const ZEROS_TIE: bool>(self, keys: &Keys) -> Self {
                if !FLOAT {
                    return self.wrapping_add(keys.offset as Self) ^ keys.flip as Self;
                }
                let (magnitude, sign) = (self & Self::MAX, self >> (Self::BITS - 1));
                let ordered = (magnitude ^ sign) - if ZEROS_TIE { sign } else { 0 };
                if magnitude > keys.infinity as Self { keys.nan as Self } else { ordered ^ keys.flip as Self }
            }

            #[inline(always)]
            fn element<const FLOAT: bool>(self, keys: &Keys) -> Self {
                let ordered = self ^ keys.flip as Self;
                if !FLOAT {
                    ordered.wrapping_sub(keys.offset as Self)
                } else if self == keys.nan as Self {
                    (keys.infinity | keys.infinity >> 1) as Self
                } else {
                    ordered ^ (ordered >> (Self::BITS - 1) & Self::MAX)
                }
            }
        }
    )+};
}

keys!(i8, i16, i32, i64);

struct Extreme<T, const FLOAT: bool>(PhantomData<T>);

impl<T: Key, const FLOAT: bool> Fold<1> for Extreme<T, FLOAT> {
    type In = T;
    type Word = T;
    type Out = T;

    fn empty() -> [T; 1] {
        [T::LOWEST]
    }

    #[inline(always)]
    fn push(s: &Settings, [best]: [T; 1], x: T, _: usize) -> [T; 1] {
        [best.max(x.key::<FLOAT, false>(&s.keys))]
    }

    #[inline(always)]
    fn row(s: &Settings, [best]: [T; 1], xs: &[T], _: usize) -> [T; 1] {
        [best.max(best_key::<T, FLOAT, false>(s, xs))]
    }

    fn merge(_: &Settings, [a]: [T; 1], [b]: [T; 1]) -> [T; 1] {
        [a.max(b)]
    }

    fn finish(s: &Settings, [best]: [T; 1]) -> Result<T> {
        Ok(best.element::<FLOAT>(&s.keys))
    }

    #[inline(always)]
    fn is_settled(s: &Settings, [best]: [T; 1]) -> bool {
        best.into() >= s.keys.enough
    }
}

/// The best key and its first index.
struct Place<T, const FLOAT: bool>(PhantomData<T>);

impl<T: Key, const FLOAT: bool> Fold<2> for Place<T, FLOAT> {
    type In = T;
    type Word = i64;
    type Out = i64;

    fn empty() -> [i64; 2] {
        [i64::MIN, i64::MAX]
    }

    #[inline(always)]
    fn push(s: &Settings, state: [i64; 2], x: T, index: usize) -> [i64; 2] {
        Self::merge(s, state, [x.key::<FLOAT, true>(&s.keys).into(), index as i64])
    }

    #[inline(always)]
    fn row(s: &Settings, state: [i64; 2], xs: &[T], first: usize) -> [i64; 2] {
        let best = best_key::<T, FLOAT, true>(s, xs);
        if best.into() <= state[0] && state[1] != i64::MAX {
            return state;
        }
        let mut place = u32::MAX;
        for (i, x) in xs.iter().enumerate() {
            let misses = x.key::<FLOAT, true>(&s.keys) != best;
            place = place.min(i as u32 | u32::from(misses).wrapping_neg());
        }
        // Another thread may have overwritten the element since the first loop.
        [best.into(), (first + (place as usize).min(xs.len() - 1)) as i64]
    }

    #[inline(always)]
    fn merge(_: &Settings, a: [i64; 2], b: [i64; 2]) -> [i64; 2] {
        let better = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]));
        [a[0].max(b[0]), if better { b[1] } else { a[1] }]
    }

    fn finish(s: &Settings, [best, index]: [i64; 2]) -> Result<i64> {
        place(s, best == s.keys.nan, index)
    }

    #[inline(always)]
    fn is_settled(s: &Settings, [best, _]: [i64; 2]) -> bool {
        best >= s.keys.enough
    }
}

#[inline(always)]
fn place(s: &Settings, is_nan: bool, index: i64) -> Result<i64> {
    if s.skip_nan && is_nan {
        bail!(Value, "a lane has only NaN or NaT");
    }
    Ok(if s.spacing > 1 { index / s.spacing as i64 } else { index })
}

/// The best value by real and then imaginary part, and its first index.
struct ComplexExtreme<Out>(PhantomData<Out>);

impl<Out: Pod> Fold<3> for ComplexExtreme<Out> {
    type In = Complex64;
    type Word = i64;
    type Out = Out;

    fn empty() -> [i64; 3] {
        [0, 0, i64::MAX]
    }

    #[inline(always)]
    fn push(s: &Settings, state: [i64; 3], x: Complex64, index: usize) -> [i64; 3] {
        let [re, im] = bytemuck::cast(x);
        Self::merge(s, state, [re, im, index as i64])
    }

    #[inline(always)]
    fn merge(s: &Settings, a: [i64; 3], b: [i64; 3]) -> [i64; 3] {
        let rank = |[re, im, index]: [i64; 3]| {
            let parts = [re, im].map(|part| part.key::<true, true>(&s.keys));
            let parts = if parts.contains(&s.keys.nan) { [s.keys.nan; 2] } else { parts };
            (index != i64::MAX, parts[0], parts[1], -index)
        };
        if rank(b) > rank(a) { b } else { a }
    }

    fn finish(s: &Settings, [re, im, index]: [i64; 3]) -> Result<Out> {
        let value: Complex64 = bytemuck::cast([re, im]);
        bytemuck::try_cast(value).or_else(|_| place(s, value.is_nan(), index).map(bytemuck::cast))
    }
}
