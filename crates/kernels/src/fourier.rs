//! Discrete Fourier transforms of many lanes, or of one long one.
//!
//! Each task gathers a few lanes into contiguous memory and transforms them there. A lane too long
//! for the cache is seen as a matrix and transformed by columns and then by rows, which keeps the
//! work in cache and lets the threads share it.

use std::any::Any;
use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch};
use nthdim_core::op::FourierOp;
use nthdim_core::{Complex, Complex64, DType, Dense, Element, Layout, Result, Runs, parallel};
use nthdim_numerics::{FftNum, FftPlan, Float};

use crate::copy::strided;

/// The results of one task, which stay in the second-level cache with its input and scratch.
const TASK_BYTES: usize = 128 << 10;
/// Lanes are gathered at least this many at a time, so that strided reads use whole cache lines.
const GATHERED: usize = 16;
/// The number of points from which a lane is split: 2 MiB of complex128, more than a core caches.
const LONG: usize = 1 << 17;
const PLANS_KEPT: usize = 16;

/// Transforms the lanes along the last axis of `layout`, a layout in `source`, into `target`.
///
/// `target` is contiguous. Both have the dtypes that `op` takes and gives, in one precision.
pub fn transform(
    op: &FourierOp,
    source: &Dense,
    layout: &Layout,
    target: &mut Dense,
) -> Result<()> {
    let lanes = Lanes::new(source.dtype(), source.cells(), layout)?;
    match target.dtype().to_real() {
        DType::F32 => transform_typed::<f32>(op, &lanes, target.cells_mut()?),
        _ => transform_typed::<f64>(op, &lanes, target.cells_mut()?),
    }
}

trait Real: FftNum + Float + Element + Pod {
    const PLAN: fn(usize, bool, bool) -> FftPlan<Self>;

    fn of(value: f64) -> Self {
        Self::from(value).unwrap_or_default()
    }
}

impl Real for f32 {
    const PLAN: fn(usize, bool, bool) -> FftPlan<Self> = nthdim_numerics::plan_f32;
}

impl Real for f64 {
    const PLAN: fn(usize, bool, bool) -> FftPlan<Self> = nthdim_numerics::plan_f64;
}

/// Runs of `len` elements, `stride` apart, one at each position of `starts`.
struct Lanes<'a> {
    dtype: DType,
    bytes: &'a [u8],
    starts: Layout,
    len: usize,
    stride: isize,
}

impl<'a> Lanes<'a> {
    fn new(dtype: DType, bytes: &'a [u8], layout: &Layout) -> Result<Self> {
        let last = layout.rank() - 1;
        Ok(Self {
            dtype,
            bytes,
            starts: layout.select_axes(0..last)?,
            len: layout.shape()[last],
            stride: layout.strides()[last],
        })
    }

    /// The columns of a row-major matrix of complex numbers.
    fn columns<T: Real>(cells: &'a [T], rows: usize, columns: usize) -> Result<Self> {
        Self::new(
            T::DTYPE.to_complex(),
            cast_slice(cells),
            &Layout::new(&[columns, rows], &[1, columns as isize], 0)?,
        )
    }

    /// Copies these lanes to the rows of `target`, cut or padded with zeros to fill them.
    fn gather(&self, lanes: Range<usize>, mut target: &mut [u8]) -> Result<()> {
        let row_bytes = target.len() / lanes.len();
        let width = row_bytes / self.dtype.size();
        if self.len < width {
            target.fill(0);
        }
        Runs::new(&self.starts, lanes).try_for_each(|run| {
            let shape = [run.len, width.min(self.len)];
            let (to, from) = (
                Layout::new(&shape, &[width as isize, 1], 0)?,
                Layout::new(&shape, &[run.stride, self.stride], run.start)?,
            );
            let rows = target.split_off_mut(..run.len * row_bytes).unwrap_or_default();
            strided(self.dtype, (rows, &to), (self.bytes, &from), false)
        })
    }
}

fn plan<T: Real>(op: &FourierOp) -> Result<Arc<FftPlan<T>>> {
    type Key = (DType, usize, bool, bool);
    /// The latest plans. The lock is only ever tried, so a `fork` cannot hang on it.
    static KEPT: Mutex<Vec<(Key, Arc<dyn Any + Send + Sync>)>> = Mutex::new(Vec::new());
    let key = (T::DTYPE, op.len, op.inverse, op.real);
    let kept =
        KEPT.try_lock().ok().and_then(|kept| kept.iter().find(|entry| entry.0 == key).cloned());
    if let Some(plan) = kept.and_then(|entry| entry.1.downcast().ok()) {
        return Ok(plan);
    }
    if op.len >= LONG {
        // A planner aborts when memory runs out, so ask first for what its tables can take.
        Dense::zeros(T::DTYPE, &[op.len, 16])?;
    }
    let plan = Arc::new(T::PLAN(op.len, op.real, op.inverse));
    if let Some(mut kept) = KEPT.try_lock().ok().filter(|_| op.len <= 8 * LONG) {
        kept.truncate(PLANS_KEPT - 1);
        kept.insert(0, (key, plan.clone()));
    }
    Ok(plan)
}

/// Chooses between whole lanes and the four-step method. Here and below, a slice of `T` holds
/// complex numbers as pairs.
fn transform_typed<T: Real>(op: &FourierOp, lanes: &Lanes<'_>, target: &mut [T]) -> Result<()> {
    let points = if op.real { op.len / 2 } else { op.len };
    let splittable = points >= LONG && (!op.real || op.len.is_multiple_of(2));
    let rows = splittable
        .then(|| (GATHERED..=points.isqrt()).rfind(|&rows| points.is_multiple_of(rows)))
        .flatten();
    let Some(rows) = rows else {
        let scale = T::of(op.scale());
        return whole_lanes(op, lanes, target, &|_, lane| {
            if scale != T::one() {
                scaled(lane, scale)
            }
        });
    };
    let mut lane = Dense::empty(lanes.dtype, &[op.lens()[0]])?;
    for (index, target) in target.chunks_mut(target.len() / lanes.starts.size()).enumerate() {
        let ready = lanes.stride == 1 && lanes.len >= op.lens()[0] && !(op.real && op.inverse);
        let cells: &[T] = match lanes.starts.offsets_in(index..index + 1).next().filter(|_| ready) {
            Some(start) => cast_slice(&lanes.bytes[start * lanes.dtype.size()..]),
            None => {
                lanes.gather(index..index + 1, lane.cells_mut()?)?;
                if op.real && op.inverse {
                    convert_real_spectrum::<T>(lane.cells_mut()?, true)?;
                }
                lane.cells()
            }
        };
        four_step(op, [rows, points / rows], cells, &mut target[..2 * points])?;
        if op.real && !op.inverse {
            convert_real_spectrum(target, false)?;
        }
    }
    Ok(())
}

fn scaled<T: Real>(cells: &mut [T], scale: T) {
    dispatch!(Level::new(), _ => cells.iter_mut().for_each(|cell| *cell = *cell * scale));
}

/// Transforms each lane whole, and then calls `finish` with its number and its result.
fn whole_lanes<T: Real>(
    op: &FourierOp,
    lanes: &Lanes<'_>,
    target: &mut [T],
    finish: &(dyn Fn(usize, &mut [T]) + Sync),
) -> Result<()> {
    let (plan, count) = (plan::<T>(op)?, lanes.starts.size());
    let (before, after) =
        (op.lens()[0] * lanes.dtype.size() / size_of::<T>(), target.len() / count);
    let least = if lanes.stride == 1 { 1 } else { GATHERED };
    let chunk = (TASK_BYTES / (after * size_of::<T>())).max(least).min(count);
    let spare = match &*plan {
        FftPlan::Complex(plan) => plan.get_inplace_scratch_len(),
        FftPlan::FromReal(plan) => plan.get_scratch_len(),
        FftPlan::ToReal(plan) => plan.get_scratch_len(),
    };
    let scratch =
        || Dense::empty(T::DTYPE, &[2 * spare + if op.real { chunk * before } else { 0 }]);
    parallel::for_each_with(
        target.chunks_mut(chunk * after).enumerate(),
        scratch,
        |scratch, (task, target)| {
            let (spare, inputs) = scratch.cells_mut::<T>()?.split_at_mut(2 * spare);
            let (range, spare) =
                (task * chunk..task * chunk + target.len() / after, cast_slice_mut(spare));
            lanes.gather(
                range.clone(),
                cast_slice_mut(if op.real {
                    &mut inputs[..range.len() * before]
                } else {
                    &mut *target
                }),
            )?;
            let pairs = inputs.chunks_mut(before).zip(target.chunks_mut(after));
            // realfft's errors are dropped. It fails on wrong lengths, which these are not, and on
            // imaginary parts that the spectrum of a real signal cannot have. It reports those only
            // after a transform that ignored them, which is what NumPy does.
            match &*plan {
                FftPlan::Complex(plan) => plan.process_with_scratch(cast_slice_mut(target), spare),
                FftPlan::FromReal(plan) => pairs.for_each(|(from, to)| {
                    drop(plan.process_with_scratch(from, cast_slice_mut(to), spare))
                }),
                FftPlan::ToReal(plan) => pairs.for_each(|(from, to)| {
                    drop(plan.process_with_scratch(cast_slice_mut(from), to, spare))
                }),
            }
            range.zip(target.chunks_mut(after)).for_each(|(lane, cells)| finish(lane, cells));
            Ok(())
        },
    )
}

/// The powers of one root of unity, each the product of entries from two small tables.
struct Roots {
    fine: Vec<Complex64>,
    coarse: Vec<Complex64>,
    shift: u32,
}

impl Roots {
    fn new(order: usize, inverse: bool) -> Self {
        let (shift, turn) = (order.ilog2().div_ceil(2), if inverse { TAU } else { -TAU });
        let root = |power: usize| Complex64::cis(turn * (power as f64 / order as f64));
        Self {
            fine: (0..1 << shift).map(root).collect(),
            coarse: (0..order).step_by(1 << shift).map(root).collect(),
            shift,
        }
    }

    #[inline(always)]
    fn power(&self, power: usize) -> Complex64 {
        self.coarse[power >> self.shift] * self.fine[power & ((1 << self.shift) - 1)]
    }
}

#[inline(always)]
fn narrowed<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(T::of(value.re), T::of(value.im))
}

/// The complex transform of `rows * columns` points, by Bailey's four steps.
fn four_step<T: Real>(
    op: &FourierOp,
    [rows, columns]: [usize; 2],
    source: &[T],
    target: &mut [T],
) -> Result<()> {
    const RUN: usize = 32;
    let (roots, scale) = (Roots::new(rows * columns, op.inverse), op.scale());
    let pass = |len| FourierOp { len, real: false, ..*op };
    whole_lanes(&pass(rows), &Lanes::columns(source, rows, columns)?, target, &|column, cells| {
        let steps: [Complex<T>; RUN] =
            std::array::from_fn(|i| narrowed(roots.power(column * i.min(rows - 1))));
        dispatch!(Level::new(), _ => for (run, cells) in cast_slice_mut::<T, Complex<T>>(cells).chunks_mut(RUN).enumerate() {
            let first = narrowed::<T>(roots.power(column * run * RUN) * scale);
            cells.iter_mut().zip(&steps).for_each(|(cell, step)| *cell = *cell * (first * step));
        });
    })?;
    let mut middle = Dense::empty(T::DTYPE.to_complex(), &[rows, columns])?;
    whole_lanes::<T>(
        &pass(columns),
        &Lanes::columns(target, columns, rows)?,
        middle.cells_mut()?,
        &|_, _| {},
    )?;
    Lanes::columns::<T>(middle.cells(), rows, columns)?.gather(0..columns, cast_slice_mut(target))
}

/// A real signal is transformed as a complex one of half its length. This turns the spectrum of that
/// into the spectrum of the real signal in place, or with `inverse` does the opposite.
///
/// `cells` has room for the real signal's spectrum, which is longer by one term.
fn convert_real_spectrum<T: Real>(cells: &mut [T], inverse: bool) -> Result<()> {
    const TASK: usize = 8 << 10;
    let terms: &mut [Complex<T>] = cast_slice_mut(cells);
    let half = terms.len() - 1;
    let (roots, weight) = (Roots::new(2 * half, inverse), T::of(if inverse { 1.0 } else { 0.5 }));
    if inverse {
        (terms[0].im, terms[half].im) = (T::zero(), T::zero());
    } else {
        terms[half] = terms[0];
    }
    let quarter_turn = Complex64::new(0.0, if inverse { 1.0 } else { -1.0 });
    let (front, back) = terms.split_at_mut(half.div_ceil(2));
    let (middle, back) = back.split_at_mut(back.len() - front.len());
    middle.iter_mut().for_each(|term| *term = term.conj() * (weight + weight));
    parallel::for_each(
        front.chunks_mut(TASK).zip(back.rchunks_mut(TASK)).enumerate(),
        |(task, (front, back))| {
            for (k, (low, high)) in (task * TASK..).zip(front.iter_mut().zip(back.iter_mut().rev()))
            {
                let even = (*low + high.conj()) * weight;
                let odd =
                    (*low - high.conj()) * weight * narrowed::<T>(roots.power(k) * quarter_turn);
                (*low, *high) = (even + odd, (even - odd).conj());
            }
            Ok(())
        },
    )
}
