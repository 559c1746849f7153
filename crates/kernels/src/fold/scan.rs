//! Running sums and products.
//!
//! Each lane is taken strictly in order, so that a running sum of non-negative numbers never
//! decreases. Float32 runs in float64.

use bytemuck::Pod;
use nthdim_core::{Complex64, DType, Kind, NAT, Result, bail};

use crate::map::{Level, add_ticks, typed, typed_mut};

/// Where a scan stands in a sequence of tables, each of `rows` rows of `width` lanes.
#[derive(Debug)]
pub struct Carry<'a> {
    /// Two words for each lane.
    totals: &'a mut [u64],
    rows: usize,
    row: usize,
    column: usize,
}

impl<'a> Carry<'a> {
    /// The start of the first table, with one lane for each two words of `totals`.
    pub fn new(totals: &'a mut [u64], rows: usize) -> Self {
        Self { totals, rows, row: 0, column: 0 }
    }
}

type Loop = fn(Level, bool, &mut Carry<'_>, &mut [u8], &[u8]) -> bool;

/// One kind of scan of one dtype.
#[derive(Clone, Copy, Debug)]
pub struct Scanner {
    /// The dtype that elements must be converted to, and that of the results.
    pub dtype: DType,
    skip_nan: bool,
    run: Loop,
}

/// Says whether `step`, which gives the next total, ever reported an overflow.
#[inline(always)]
fn scan<T: Pod, Total: Pod>(
    carry: &mut Carry<'_>,
    (mut out, mut xs): (&mut [T], &[T]),
    empty: Total,
    step: impl Fn(Total, T) -> (Total, bool),
    result: impl Fn(Total) -> T,
) -> bool {
    let (width, mut overflowed) = (carry.totals.len() / 2, false);
    let totals = &mut bytemuck::cast_slice_mut::<_, Total>(carry.totals)[..width];
    let (rows, mut row, mut column) = (carry.rows, carry.row, carry.column);
    while !xs.is_empty() {
        let len = xs.len().min(if width == 1 { rows - row } else { width - column });
        let (part, run);
        ((part, out), (run, xs)) = (out.split_at_mut(len), xs.split_at(len));
        let mut advance = |total, out: &mut T, x| {
            let (next, overflow) = step(total, x);
            (*out, overflowed) = (result(next), overflowed | overflow);
            next
        };
        if width == 1 {
            let mut total = if row == 0 { empty } else { totals[0] };
            for (out, &x) in part.iter_mut().zip(run) {
                total = advance(total, out, x);
            }
            (totals[0], row) = (total, row + len);
        } else {
            for ((out, &x), total) in part.iter_mut().zip(run).zip(&mut totals[column..]) {
                *total = advance(if row == 0 { empty } else { *total }, out, x);
            }
            column += len;
            if column == width {
                (row, column) = (row + 1, 0);
            }
        }
        if row == rows {
            row = 0;
        }
    }
    (carry.row, carry.column) = (row, column);
    overflowed
}

impl Scanner {
    /// The running sum, or with `product` the running product, whose results are of `dtype`.
    pub fn new(product: bool, skip_nan: bool, dtype: DType) -> Self {
        macro_rules! scanner {
            ($type:ty, $empty:expr, |$skip:ident, $total:ident, $x:ident| $step:expr, $result:expr) => {
                multiversion!(|$skip: bool,
                               carry: &mut Carry<'_>,
                               out: &mut [u8],
                               xs: &[u8]|
                 -> bool {
                    let _ = $skip;
                    let slices = (typed_mut::<$type>(out), typed(xs));
                    scan(
                        carry,
                        slices,
                        $empty,
                        #[inline(always)]
                        |$total, $x| $step,
                        $result,
                    )
                })
            };
        }
        macro_rules! inexact {
            ($type:ty, $total:ty, $result:expr) => {
                if product {
                    scanner!(
                        $type,
                        <$total>::from(1.0),
                        |skip, total, x| {
                            (
                                total
                                    * if skip & x.is_nan() {
                                        <$total>::from(1.0)
                                    } else {
                                        x.into()
                                    },
                                false,
                            )
                        },
                        $result
                    )
                } else {
                    scanner!(
                        $type,
                        -<$total>::from(0.0),
                        |skip, total, x| {
                            (
                                total
                                    + if skip & x.is_nan() {
                                        <$total>::from(0.0)
                                    } else {
                                        x.into()
                                    },
                                false,
                            )
                        },
                        $result
                    )
                }
            };
        }
        let (dtype, run): (_, Loop) = match dtype.kind() {
            Kind::Float if dtype.size() <= 4 => (DType::F32, inexact!(f32, f64, |x| x as f32)),
            Kind::Float => (dtype, inexact!(f64, f64, |x| x)),
            Kind::Complex => (DType::C128, inexact!(Complex64, Complex64, |x| x)),
            Kind::Timedelta => (
                dtype,
                scanner!(
                    i64,
                    0,
                    |skip, total, x| match (total, x) {
                        (_, NAT) if skip => (total, false),
                        (NAT, _) | (_, NAT) => (NAT, false),
                        _ => add_ticks(total, x),
                    },
                    |x| x
                ),
            ),
            _ => (
                if dtype == DType::U64 { dtype } else { DType::I64 },
                if product {
                    scanner!(i64, 1, |skip, total, x| (x.wrapping_mul(total), false), |x| x)
                } else {
                    scanner!(i64, 0, |skip, total, x| (x.wrapping_add(total), false), |x| x)
                },
            ),
        };
        Self { dtype, skip_nan, run }
    }

    /// Writes the running result at each of the next elements.
    #[inline]
    pub fn run(
        &self,
        level: Level,
        carry: &mut Carry<'_>,
        out: &mut [u8],
        xs: &[u8],
    ) -> Result<()> {
        if (self.run)(level, self.skip_nan, carry, out, xs) {
            bail!(Overflow, "the sum is outside the range of its unit");
        }
        Ok(())
    }
}
