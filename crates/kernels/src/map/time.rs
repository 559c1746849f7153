//! Arithmetic on datetimes and timedeltas. NaT propagates, and a time that overflows is an error.

use bytemuck::Pod;
use nthdim_core::op::Func::{self, *};
use nthdim_core::{DType, NAT, Result, bail};

use super::integer::floor_div_rem;
use super::{Args, Kernel, typed, typed_mut};

/// The kernel of an expression that gives ticks and whether they overflowed.
macro_rules! checked {
    (|$x:ident, $y:ident: $type:ty| $body:expr) => {
        Kernel::Loop(multiversion!(|out: &mut [u8], args: &Args<'_>| -> Result<()> {
            each_checked(
                out,
                args,
                #[inline(always)]
                |$x: i64, $y: $type| $body,
            )
        }))
    };
}

#[inline(always)]
fn each_checked<T: Pod>(
    out: &mut [u8],
    args: &Args<'_>,
    f: impl Fn(i64, T) -> (i64, bool),
) -> Result<()> {
    let mut overflowed = false;
    for ((out, &x), &y) in typed_mut(out).iter_mut().zip(typed(args[0])).zip(typed(args[1])) {
        let (ticks, overflow) = f(x, y);
        *out = if x == NAT { NAT } else { ticks };
        overflowed |= overflow & (x != NAT);
    }
    if overflowed {
        bail!(Overflow, "a time is outside the range of its unit");
    }
    Ok(())
}

/// The sum of two times that are not NaT, and whether it overflowed.
#[inline(always)]
pub(crate) fn add_ticks(x: i64, y: i64) -> (i64, bool) {
    let sum = x.wrapping_add(y);
    (sum, ((x ^ sum) & (y ^ sum) < 0) | (sum == NAT))
}

#[inline(always)]
fn from_float(ticks: f64) -> (i64, bool) {
    if ticks.is_finite() { (ticks as i64, ticks.abs() >= -(NAT as f64)) } else { (NAT, false) }
}

#[inline(always)]
fn known(x: i64, y: i64) -> bool {
    (x != NAT) & (y != NAT)
}

/// The kernel whose first operand is a time and whose second, if any, is of dtype `second`.
pub(super) fn kernel(func: Func, second: DType) -> Option<Kernel> {
    Some(match (func, second) {
        (Add, _) => checked!(|x, y: i64| if y == NAT { (NAT, false) } else { add_ticks(x, y) }),
        (Subtract, _) => {
            checked!(|x, y: i64| if y == NAT { (NAT, false) } else { add_ticks(x, -y) })
        }
        (Multiply, DType::F64) => checked!(|x, y: f64| from_float(x as f64 * y)),
        (Multiply, _) => checked!(|x, y: i64| {
            let (product, overflow) = x.overflowing_mul(y);
            (product, overflow | (product == NAT))
        }),
        (Divide | FloorDivide, DType::F64) => checked!(|x, y: f64| from_float(x as f64 / y)),
        (Divide | FloorDivide, DType::I64) => {
            map!(scalar |x: i64, y: i64| if x == NAT || y == 0 { NAT } else { x / y })
        }
        (Divide, _) => {
            map!(|x: i64, y: i64| if known(x, y) { x as f64 / y as f64 } else { f64::NAN })
        }
        (FloorDivide, _) => {
            map!(scalar |x: i64, y: i64| if known(x, y) { floor_div_rem(x, y).0 } else { 0 })
        }
        (Remainder, _) => map!(scalar |x: i64, y: i64| {
            if known(x, y) && y != 0 { floor_div_rem(x, y).1 } else { NAT }
        }),
        (Sign, _) => map!(scalar |x: i64| if x == NAT { NAT } else { x.signum() }),

        (Equal, _) => map!(|x: i64, y: i64| u8::from((x == y) & (x != NAT))),
        (NotEqual, _) => map!(|x: i64, y: i64| u8::from((x != y) | (x == NAT))),
        (Less, _) => map!(|x: i64, y: i64| u8::from((x < y) & (x != NAT))),
        (LessEqual, _) => map!(|x: i64, y: i64| u8::from((x <= y) & (x != NAT))),
        (Maximum, _) => map!(|x: i64, y: i64| if known(x, y) { x.max(y) } else { NAT }),
        (Fmin, _) => map!(|x: i64, y: i64| if known(x, y) { x.min(y) } else { x.max(y) }),
        (IsNan, _) => map!(|x: i64| u8::from(x == NAT)),
        (IsFinite, _) => map!(|x: i64| u8::from(x != NAT)),
        // NaT is the least integer and its own negation, so these treat it rightly.
        (Abs | Negative | Minimum | Fmax, _) => return super::integer::kernel(func, DType::I64),
        _ => return None,
    })
}
