//! Matrix products.

use std::num::Wrapping;
use std::ops::{Add, AddAssign, Mul};

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use nthdim_core::{DType, Dense, Layout, Result, bail, parallel};
use nthdim_numerics::{MatRef, Par, multiply_c32, multiply_c64, multiply_f32, multiply_f64};

use crate::small;
use crate::stack::Schedule;

/// A larger product is done in bands of rows, with a look for Ctrl-C between them.
const BAND_STEPS: usize = 1 << 34;
/// A product this brief is shared out by rows, so that the caller need not wait for faer's threads to wake.
const BRIEF_STEPS: usize = 1 << 28;
const DOT_CHUNK: usize = 32 << 10;

/// A stack of matrices in a buffer.
#[derive(Clone, Copy)]
pub struct Matrices<'a> {
    /// The buffer.
    pub cells: &'a Dense,
    /// Over the axes of the stack, and then the two of a matrix.
    pub layout: &'a Layout,
}

impl<'a> Matrices<'a> {
    fn shape(&self) -> [usize; 2] {
        self.layout.shape().last_chunk().copied().unwrap_or_default()
    }

    fn starts(&self) -> Result<Layout> {
        self.layout.check_fits(self.cells.cells::<u8>().len() / self.cells.dtype().size())?;
        self.layout.select_axes(0..self.layout.rank() - 2)
    }

    /// # Safety
    /// `start` is a position of [`Self::starts`], and `T` is as large as an element.
    unsafe fn at<T: Pod>(&self, start: usize) -> MatRef<'a, T> {
        let ([rows, columns], [down, across]) =
            (self.shape(), self.layout.strides().last_chunk().copied().unwrap_or_default());
        // faer takes a stride of 1 for the direction to vectorise in, even along a single element.
        let (down, across) =
            (if rows == 1 { 0 } else { down }, if columns == 1 { 0 } else { across });
        // SAFETY: the layout fits the buffer.
        unsafe {
            MatRef::from_raw_parts(
                self.cells.cells::<T>().as_ptr().add(start),
                rows,
                columns,
                down,
                across,
            )
        }
    }
}

macro_rules! floats {
    ($multiply:ident) => {
        |product, a, b, par| {
            $multiply(product, a, b, par);
            Ok(())
        }
    };
}

/// Sets the contiguous `product` from stacks of one shape and of its dtype, none of them empty.
///
/// The dtype is a 32 or 64-bit integer, or a float or complex one of that precision.
pub fn multiply(a: Matrices<'_>, b: Matrices<'_>, product: &mut Dense) -> Result<()> {
    let (dtype, rank) = (product.dtype(), a.layout.rank());
    let suited = [a, b]
        .iter()
        .all(|x| x.cells.dtype() == dtype && x.layout.size() > 0 && x.layout.rank() == rank);
    if !suited || rank < 2 || a.shape()[1] != b.shape()[0] {
        bail!(Value, "the matrices do not match");
    }
    let packed = a.layout.is_contiguous() && b.layout.is_contiguous();
    match dtype {
        DType::F32 if packed && tiny::<f32>(a, b, product.cells_mut()?)? => Ok(()),
        DType::F64 if packed && tiny::<f64>(a, b, product.cells_mut()?)? => Ok(()),
        DType::F32 => stacks(a, b, product.cells_mut()?, floats!(multiply_f32)),
        DType::F64 => stacks(a, b, product.cells_mut()?, floats!(multiply_f64)),
        DType::C64 => stacks(a, b, product.cells_mut()?, floats!(multiply_c32)),
        DType::C128 => stacks(a, b, product.cells_mut()?, floats!(multiply_c64)),
        DType::I32 | DType::U32 => stacks::<Wrapping<u32>>(a, b, product.cells_mut()?, integers),
        DType::I64 | DType::U64 => stacks::<Wrapping<u64>>(a, b, product.cells_mut()?, integers),
        _ => bail!(Type, "cannot multiply matrices of {dtype}"),
    }
}

trait Number: Pod + Send + Sync + AddAssign + Mul<Output = Self> {}
impl<T: Pod + Send + Sync + AddAssign + Mul<Output = Self>> Number for T {}

/// Multiplies contiguous stacks if their matrices are tiny, and says whether they were.
fn tiny<T: Number + Add<Output = T>>(
    a: Matrices<'_>,
    b: Matrices<'_>,
    product: &mut [T],
) -> Result<bool> {
    const TASK_ROWS: usize = 8 << 10;
    let ([m, k], [_, n]) = (a.shape(), b.shape());
    let Some(kernel) = small::products::<T>(k, n).filter(|_| m <= TASK_ROWS) else {
        return Ok(false);
    };
    let ([a, b], count) =
        ([a, b].map(|x| &x.cells.cells::<T>()[x.layout.offset()..]), TASK_ROWS / m);
    let tasks =
        product.chunks_mut(count * m * n).zip(a.chunks(count * m * k).zip(b.chunks(count * k * n)));
    let run = |(): &mut (), (products, (a, b))| {
        kernel(products, a, b, m);
        Ok(())
    };
    if tasks.len() > 1 {
        parallel::for_each_in_runs(tasks, || Ok(()), run)?;
    } else {
        parallel::for_each_with(tasks, || Ok(()), run)?;
    }
    Ok(true)
}

type Kernel<T> = fn(&mut [T], MatRef<'_, T>, MatRef<'_, T>, Par) -> Result<()>;

fn stacks<T: Number>(
    a: Matrices<'_>,
    b: Matrices<'_>,
    product: &mut [T],
    kernel: Kernel<T>,
) -> Result<()> {
    let ([m, k], [_, n], a_starts, b_starts) = (a.shape(), b.shape(), a.starts()?, b.starts()?);
    // A thin product is bound by its reads, each worth several steps, and any product has a set-up.
    let steps = k.saturating_mul((m * n).max(8 * (m + n))).saturating_add(256);
    let schedule = Schedule::new(a_starts.size(), steps);
    // SAFETY: the positions come from `starts`, and `multiply` chose `T` by the dtype.
    let pair = |(i, j)| unsafe { (a.at::<T>(i), b.at::<T>(j)) };
    let pairs = |range: std::ops::Range<usize>| {
        a_starts.offsets_in(range.clone()).zip(b_starts.offsets_in(range)).map(pair)
    };
    if m * n == 1 && k > 2 * DOT_CHUNK {
        return product.iter_mut().zip(pairs(0..a_starts.size())).try_for_each(|(sum, (a, b))| {
            let mut parts = vec![T::zeroed(); k.div_ceil(DOT_CHUNK)];
            let tasks = parts.chunks_mut(1).zip((0..k).step_by(DOT_CHUNK));
            parallel::for_each_in_runs(
                tasks,
                || Ok(()),
                |(), (part, first)| {
                    let len = DOT_CHUNK.min(k - first);
                    kernel(part, a.subcols(first, len), b.subrows(first, len), Par::Seq)
                },
            )?;
            *sum = T::zeroed();
            parts.into_iter().for_each(|part| *sum += part);
            Ok(())
        });
    }
    if steps > BAND_STEPS {
        let (band, schedule) = ((BAND_STEPS / (k * n)).max(1), Schedule::new(1, steps));
        return product.chunks_mut(m * n).zip(pairs(0..a_starts.size())).try_for_each(
            |(product, (a, b))| {
                schedule.run(
                    product.chunks_mut(band * n).enumerate(),
                    || Ok(()),
                    |(), (task, rows)| {
                        kernel(rows, a.subrows(task * band, rows.len() / n), b, schedule.par)
                    },
                )
            },
        );
    }
    let bands = parallel::threads() * if n == 1 { 4 } else { 1 };
    if schedule.par != Par::Seq && steps <= BRIEF_STEPS && m >= 32 * bands {
        let band = m.div_ceil(bands).next_multiple_of(4);
        return product.chunks_mut(m * n).zip(pairs(0..a_starts.size())).try_for_each(
            |(product, (a, b))| {
                parallel::for_each_in_runs(
                    product.chunks_mut(band * n).enumerate(),
                    || Ok(()),
                    |(), (task, rows)| {
                        kernel(rows, a.subrows(task * band, rows.len() / n), b, Par::Seq)
                    },
                )
            },
        );
    }
    let tasks = product.chunks_mut(schedule.chunk * m * n).enumerate();
    schedule.run(
        tasks,
        || Ok(()),
        |(), (task, products)| {
            let pairs = pairs(task * schedule.chunk..(task + 1) * schedule.chunk);
            products
                .chunks_mut(m * n)
                .zip(pairs)
                .try_for_each(|(product, (a, b))| kernel(product, a, b, schedule.par))
        },
    )
}

/// Adds multiples of the rows of `b`, a panel of which stays in cache for a band of the product.
fn integers<T: Number>(
    product: &mut [T],
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    _: Par,
) -> Result<()> {
    const BAND: usize = 16;
    const WIDTH: usize = 256;
    let (k, n) = b.shape();
    parallel::for_each(product.chunks_mut(BAND * n).enumerate(), |(task, band)| {
        let a = a.subrows(task * BAND, band.len() / n);
        dispatch!(Level::new(), _ => match b.try_as_row_major().filter(|_| n >= 8) {
            Some(b) => {
                band.fill(T::zeroed());
                for (first, inner) in (0..n).step_by(WIDTH).flat_map(|first| (0..k).map(move |inner| (first, inner))) {
                    let values = &b.row(inner).as_slice()[first..n.min(first + WIDTH)];
                    for (row, sums) in band.chunks_exact_mut(n).enumerate() {
                        let factor = a[(row, inner)];
                        sums[first..].iter_mut().zip(values).for_each(|(sum, &value)| *sum += factor * value);
                    }
                }
            }
            None => for (row, sums) in band.chunks_exact_mut(n).enumerate() {
                for (column, cell) in sums.iter_mut().enumerate() {
                    let (left, right, mut sum) = (a.row(row), b.col(column), T::zeroed());
                    match (left.try_as_row_major(), right.try_as_col_major()) {
                        (Some(x), Some(y)) => x.as_slice().iter().zip(y.as_slice()).for_each(|(&x, &y)| sum += x * y),
                        _ => (0..k).for_each(|inner| sum += left[inner] * right[inner]),
                    }
                    *cell = sum;
                }
            },
        });
        Ok(())
    })
}
