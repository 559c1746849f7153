//! Arrays and bare numbers as the operands of elementwise functions.

use std::borrow::Cow;
use std::ops::Deref;

use nthdim_core::op::{Func, Op};
use nthdim_core::{Complex32, Complex64, DType, Kind, Result, bail};
use nthdim_cpu::fused::small;

use crate::{Array, Scalar, exec};

/// An array, or a bare number that takes on the dtype of the arrays beside it.
#[derive(Clone, Debug)]
pub struct Operand<'a> {
    array: Cow<'a, Array>,
    /// The kind of a bare number.
    weak: Option<Kind>,
}

impl<'a> Operand<'a> {
    /// With `weak`, `array` is 0-d and holds a bare number of that kind.
    #[doc(hidden)]
    #[inline]
    pub fn new(array: Cow<'a, Array>, weak: Option<Kind>) -> Self {
        Self { array, weak }
    }

    /// Its value, if it is a bare real number.
    fn bare_value(&self) -> Option<f64> {
        match self.weak.and_then(|_| self.to_scalar().ok())? {
            Scalar::Int(int) => Some(int as f64),
            Scalar::Float(float) => Some(float),
            _ => None,
        }
    }

    /// Converts a bare number to the dtype in which `func` takes the operand at `place`.
    fn settle(&mut self, func: Func, place: usize, dtype: DType) -> Result<()> {
        if self.weak.is_none() || self.dtype() == dtype {
            return Ok(());
        }
        if let Some(range) = dtype.integer_range() {
            let value = match self.to_scalar()? {
                Scalar::Int(int) => int.into(),
                Scalar::UInt(int) => int.into(),
                Scalar::Float(huge) => (2.0 * huge) as i128,
                _ => 0,
            };
            if !range.contains(&value) {
                // No element is beyond it, so a bound that is just as far out does as well.
                let bound =
                    || Array::from(value.clamp(*range.start(), *range.end()) as i64).astype(dtype);
                self.array = Cow::Owned(match func {
                    _ if func.compares() && dtype.is_integer() => (value as f64 * 2.0).into(),
                    Func::Clip if (value < 0) == (place == 1) => bound()?,
                    Func::Maximum if value < 0 => bound()?,
                    Func::Minimum if value > 0 => bound()?,
                    _ => bail!(Overflow, "{} is outside the range of {dtype}", self.to_text()?),
                });
                return Ok(());
            }
        }
        let number = self.operand()?;
        let converted =
            small::cast(&number, dtype).map_or_else(|| nthdim_cpu::cast(&number, dtype), Ok)?;
        self.array = Cow::Owned(converted.into());
        Ok(())
    }
}

impl Deref for Operand<'_> {
    type Target = Array;

    #[inline]
    fn deref(&self) -> &Array {
        &self.array
    }
}

impl<'a> From<&'a Array> for Operand<'a> {
    #[inline]
    fn from(array: &'a Array) -> Self {
        Self::new(Cow::Borrowed(array), None)
    }
}

/// What elementwise functions take: an array, a bare number, or the result of another function.
pub trait IntoOperand<'a> {
    /// The operand, or the error of the function that should have made it.
    fn into_operand(self) -> Result<Operand<'a>>;
}

impl<'a> IntoOperand<'a> for Operand<'a> {
    fn into_operand(self) -> Result<Self> {
        Ok(self)
    }
}

impl<'a> IntoOperand<'a> for &'a Array {
    fn into_operand(self) -> Result<Operand<'a>> {
        Ok(self.into())
    }
}

impl<'a> IntoOperand<'a> for Array {
    fn into_operand(self) -> Result<Operand<'a>> {
        Ok(Operand::new(Cow::Owned(self), None))
    }
}

impl<'a> IntoOperand<'a> for Result<Array> {
    fn into_operand(self) -> Result<Operand<'a>> {
        self?.into_operand()
    }
}

macro_rules! bare_numbers {
    ($($type:ty),+) => {$(
        impl<'a> IntoOperand<'a> for $type {
            fn into_operand(self) -> Result<Operand<'a>> {
                let array = Array::from(self);
                let kind = array.dtype().kind();
                Ok(Operand::new(Cow::Owned(array), Some(kind)))
            }
        }
    )+};
}

bare_numbers!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, Complex32, Complex64);

/// Gives each bare number the dtype that `func` will compute it in.
#[inline]
pub(super) fn adapt(func: Func, operands: &mut [Operand<'_>]) -> Result<()> {
    if operands.iter().all(|x| x.weak.is_none()) {
        return Ok(());
    }
    let values = &operands[usize::from(func == Func::Where)..];
    let mut strong = values.iter().filter(|x| x.weak.is_none()).map(|x| x.dtype());
    let Some(first) = strong.next() else { return Ok(()) };
    let common = strong.try_fold(first, DType::promote)?;
    let mut dtypes = [common; 3];
    for (dtype, x) in dtypes.iter_mut().zip(&*operands) {
        *dtype = x.weak.map_or(x.dtype(), |kind| common.promote_weak(kind));
    }
    let signature = func.signature(&dtypes[..operands.len().min(3)])?;
    (operands.iter_mut().zip(signature.inputs).enumerate())
        .try_for_each(|(place, (x, dtype))| x.settle(func, place, dtype))
}

/// Any elementwise function, chosen at run time.
pub fn apply(func: Func, operands: &mut [Operand<'_>]) -> Result<Array> {
    if let (Func::Real | Func::Imag, [x]) = (func, &*operands)
        && let Some(part) = x.part(func == Func::Imag)?
    {
        return Ok(part);
    }
    if let (Func::Pow, [x, exponent]) = (func, &*operands)
        && matches!(x.dtype().kind(), Kind::Float | Kind::Complex)
    {
        // As in NumPy, these are exact and quick.
        let simpler = [(2.0, Func::Square), (0.5, Func::Sqrt), (-1.0, Func::Reciprocal)];
        if let Some((_, func)) = simpler.iter().find(|row| Some(row.0) == exponent.bare_value()) {
            return exec::apply(&Op::Map(*func), &[x]);
        }
    }
    adapt(func, operands).map_err(|error| error.within(func.name()))?;
    let quick = match &*operands {
        [x] => super::small::unary(func, x),
        [x, y] => super::small::binary(func, x, y),
        [x, y, z] => (|| small::map(func, [x.in_memory()?, y.in_memory()?, z.in_memory()?]))()
            .map(Array::from),
        _ => None,
    };
    if let Some(result) = quick {
        return Ok(result);
    }
    match &*operands {
        [x] => exec::apply(&Op::Map(func), &[x]),
        [x, y] => exec::apply(&Op::Map(func), &[x, y]),
        more => exec::apply(
            &Op::Map(func),
            &more.iter().map(Deref::deref).collect::<smallvec::SmallVec<[_; 3]>>(),
        ),
    }
}
