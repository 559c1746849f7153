//! Conversions, elementwise functions and reductions.
//!
//! Each elementwise function is a method of [`Array`] and a function of this module, which also
//! takes a bare number first. Operators give a `Result`, since shapes may not broadcast.
//!
//! ```
//! use nthdim::{array, math};
//!
//! let x = array![[1.0f32, 2.0], [3.0, 4.0]];
//! let anomaly = (&x - x.mean(0))?;
//! assert_eq!((&anomaly * 2.0 + &x)?, array![[-1.0f32, 0.0], [5.0, 6.0]]);
//! assert_eq!(math::pow(2, &x)?.sum(..)?.item::<f32>()?, 30.0);
//! # Ok::<(), nthdim::Error>(())
//! ```

mod bins;
mod calculus;
mod derived;
mod masked;
mod operand;
mod operators;
mod reduce;

pub use nthdim_core::op::{Func, Reduction};
use nthdim_core::op::{Input, Op};
use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, Casting, DType, Kind, Layout, Result, Strides, TimeBase, bail};

pub use self::bins::{Beyond, Bins};
pub use self::calculus::Spacing;
pub use self::masked::Masked;
pub use self::operand::{IntoOperand, Operand, apply};
pub use self::reduce::Cumulative;
use crate::{Array, exec};

macro_rules! functions {
    ($($doc:literal $variant:ident $name:ident($first:ident $(, $second:ident)?) $rule:ident;)+) => {
        $(
            #[doc = $doc]
            pub fn $name<'a>(
                $first: impl IntoOperand<'a> $(, $second: impl IntoOperand<'a>)?
            ) -> Result<Array> {
                apply(Func::$variant, &mut [$first.into_operand()? $(, $second.into_operand()?)?])
            }
        )+

        impl Array {$(
            #[doc = $doc]
            $(#[doc = concat!("\n\n`self` is `x1`, and `", stringify!($second), "` may be a bare number.")])?
            #[allow(clippy::needless_lifetimes)]
            pub fn $name<'a>(&'a self $(, $second: impl IntoOperand<'a>)?) -> Result<Self> {
                $name(self $(, $second)?)
            }
        )+}
    };
}

nthdim_core::elementwise_table!(functions);

/// `x1` where `condition` is non-zero, and `x2` elsewhere: NumPy's `where`.
pub fn select<'a>(
    condition: impl IntoOperand<'a>,
    x1: impl IntoOperand<'a>,
    x2: impl IntoOperand<'a>,
) -> Result<Array> {
    apply(Func::Where, &mut [condition.into_operand()?, x1.into_operand()?, x2.into_operand()?])
}

/// The short cuts for small arrays in memory. They give `None` where the general route is needed.
#[doc(hidden)]
pub mod small {
    use nthdim_cpu::fused::small;

    use super::*;

    #[inline(always)]
    pub fn unary(func: Func, x: &Array) -> Option<Array> {
        if matches!(func, Func::Real | Func::Imag)
            && x.as_stored().is_none()
            && let Ok(part @ Some(_)) = x.part(func == Func::Imag)
        {
            return part;
        }
        small::map(func, [x.in_memory()?]).map(Array::from)
    }

    #[inline(always)]
    pub fn binary(func: Func, x: &Array, y: &Array) -> Option<Array> {
        small::map(func, [x.in_memory()?, y.in_memory()?]).map(Array::from)
    }

    #[inline(always)]
    pub fn cast(x: &Array, dtype: DType) -> Option<Array> {
        small::cast(x.in_memory().filter(|_| dtype.time_unit().is_none())?, dtype).map(Array::from)
    }

    #[inline(always)]
    pub fn reduce(x: &Array, reduction: Reduction, skip_nan: bool) -> Option<Array> {
        small::reduce(x.in_memory()?, reduction, skip_nan).map(Array::from)
    }
}

impl Array {
    /// A copy with the values converted to `dtype`.
    ///
    /// Integers wrap, floats round to nearest (towards zero when they become integers), complex
    /// numbers lose their imaginary part, and a time that does not fit its new unit is an error.
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        let keeps_unit = dtype.kind() == self.dtype().kind()
            && dtype.time_unit().is_some_and(|unit| unit.base == TimeBase::Generic);
        exec::apply(&Op::Cast(if keeps_unit { self.dtype() } else { dtype }), &[self])
    }

    /// The values raised to `min` and then lowered to `max`. NaN in any of the three gives NaN.
    pub fn clip<'a>(
        &'a self,
        min: impl IntoOperand<'a>,
        max: impl IntoOperand<'a>,
    ) -> Result<Self> {
        apply(Func::Clip, &mut [self.into(), min.into_operand()?, max.into_operand()?])
    }

    /// Replaces the values with `func(self, other)`: `x += y` is `x.update(Func::Add, &y)`.
    ///
    /// The result must have this shape, and a dtype of the same kind or a lower one.
    pub fn update<'a>(&mut self, func: Func, other: impl IntoOperand<'a>) -> Result<()> {
        // No other writer may come between reading a stored array and writing it.
        let transaction = self.as_stored().map(|stored| stored.transaction()).transpose()?;
        self.refresh()?;
        self.update_with(func, other.into_operand()?)?;
        transaction.map_or(Ok(()), |transaction| transaction.commit())
    }

    fn update_with(&mut self, func: Func, other: Operand<'_>) -> Result<()> {
        if let Some(result) = small::binary(func, self, &other).filter(|_| func != Func::Pow)
            && let Some(result) = result.in_memory()
            && (result.dtype(), result.shape()) == (self.dtype(), self.shape())
        {
            let bytes = result.cells::<u8>();
            let target = self.dense_mut()?;
            let start = target.layout().offset() * result.dtype().size();
            target.cells_mut()?[start..][..bytes.len()].copy_from_slice(bytes);
            return Ok(());
        }
        let mut operands = [Operand::from(&*self), other];
        let in_place = (|| {
            operand::adapt(func, &mut operands)?;
            Self::check_known(&[&operands[0], &operands[1]])?;
            let inputs = operands.each_ref().map(|x| Input { dtype: x.dtype(), shape: x.shape() });
            let output = &Op::Map(func).infer(&inputs)?[0];
            self.check_receives(output.dtype, &output.shape)?;
            let target = self.in_memory();
            let other = operands[1].in_memory();
            Ok(target.zip(other).is_some_and(|(target, other)| {
                target.layout().is_contiguous()
                    && target.byte_order() == ByteOrder::NATIVE
                    && !target.may_overlap(other)
                    // These can fail halfway, and must then leave the target as it was.
                    && func != Func::Pow
                    && target.dtype().time_unit().is_none()
            }))
        })()
        .map_err(|error: nthdim_core::Error| error.within(func.name()))?;
        if !in_place {
            let result = apply(func, &mut operands)?;
            drop(operands);
            return self.assign(&[], &result);
        }
        let other = operands[1].operand()?.into_owned();
        drop(operands);
        nthdim_cpu::fused::update(func, self.dense_mut()?, &other)
    }

    /// Fails unless a result of this dtype and shape may be written over this array.
    #[doc(hidden)]
    pub fn check_receives(&self, dtype: DType, shape: &[usize]) -> Result<()> {
        if !shape.iter().eq(self.known_shape()?) {
            bail!(
                Value,
                "a result of shape {} does not fit shape {}",
                Tuple(shape),
                Tuple(self.shape())
            );
        } else if dtype != self.dtype() && !dtype.can_cast(self.dtype(), Casting::SameKind) {
            bail!(Type, "a result of {dtype} cannot be written to {}", self.dtype());
        }
        Ok(())
    }

    /// The real or imaginary part as a view, where there is one.
    fn part(&self, imaginary: bool) -> Result<Option<Self>> {
        if self.dtype().kind() != Kind::Complex {
            return Ok(
                (!imaginary).then(|| self.deferred().map_or_else(|| self.clone(), Self::from))
            );
        }
        let locate = |layout: &Layout| {
            let strides: Strides =
                layout.strides().iter().map(|stride| stride.wrapping_mul(2)).collect();
            Layout::new(layout.shape(), &strides, 2 * layout.offset() + usize::from(imaginary))
        };
        let func = if imaginary { Func::Imag } else { Func::Real };
        let record = || Ok(exec::apply(&Op::Map(func), &[self])?.live_value());
        self.reinterpreted(self.dtype().to_real(), locate, record).map(Some)
    }
}
