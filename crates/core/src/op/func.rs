//! Elementwise functions, and the dtypes that they compute in.

use serde::{Deserialize, Serialize};

use super::{Input, Output, Results};
use crate::{DType, Kind, Result, Shape, TimeBase, TimeUnit, bail, error, shape};

/// Calls the macro `$define` with the table of elementwise functions.
///
/// Each row is a description, then `Variant name(operands) Rule;`. The enum [`Func`], the Rust
/// methods and the Python functions are all made from it.
#[macro_export]
macro_rules! elementwise_table {
    ($define:ident) => {
        $define! {
            "The absolute value; for complex numbers, the modulus." Abs abs(x) Magnitude;
            "The inverse cosine, in radians." Acos acos(x) Analytic;
            "The inverse hyperbolic cosine." Acosh acosh(x) Analytic;
            "The sum." Add add(x1, x2) Any;
            "The inverse sine, in radians." Asin asin(x) Analytic;
            "The inverse hyperbolic sine." Asinh asinh(x) Analytic;
            "The inverse tangent, in radians." Atan atan(x) Analytic;
            "The angle of the point (`x2`, `x1`), in radians." Atan2 atan2(x1, x2) Float;
            "The inverse hyperbolic tangent." Atanh atanh(x) Analytic;
            "The bits set in both." BitwiseAnd bitwise_and(x1, x2) Bits;
            "Every bit flipped." BitwiseInvert bitwise_invert(x) Bits;
            "The bits of `x1` moved up by `x2`." BitwiseLeftShift bitwise_left_shift(x1, x2) Shift;
            "The bits set in either." BitwiseOr bitwise_or(x1, x2) Bits;
            "The bits of `x1` moved down by `x2`." BitwiseRightShift bitwise_right_shift(x1, x2) Shift;
            "The bits set in just one." BitwiseXor bitwise_xor(x1, x2) Bits;
            "The cube root." Cbrt cbrt(x) Float;
            "The least whole number that is not smaller." Ceil ceil(x) Real;
            "The complex conjugate." Conj conj(x) Any;
            "The magnitude of `x1` with the sign of `x2`." Copysign copysign(x1, x2) Float;
            "The cosine of an angle in radians." Cos cos(x) Analytic;
            "The hyperbolic cosine." Cosh cosh(x) Analytic;
            "The quotient; float64 for integers." Divide divide(x1, x2) Quotient;
            "Whether `x1 == x2`." Equal equal(x1, x2) Compare;
            "e to the power `x`." Exp exp(x) Analytic;
            "2 to the power `x`." Exp2 exp2(x) Float;
            "`exp(x) - 1`, accurate near zero." Expm1 expm1(x) Analytic;
            "The greatest whole number that is not larger." Floor floor(x) Real;
            "The quotient rounded down; 0 for an integer divided by 0." FloorDivide floor_divide(x1, x2) Division;
            "The larger, skipping NaN and NaT." Fmax fmax(x1, x2) Ordered;
            "The smaller, skipping NaN and NaT." Fmin fmin(x1, x2) Ordered;
            "The remainder with the sign of `x1`." Fmod fmod(x1, x2) Division;
            "Whether `x1 > x2`." Greater greater(x1, x2) Compare;
            "Whether `x1 >= x2`." GreaterEqual greater_equal(x1, x2) Compare;
            "`sqrt(x1**2 + x2**2)`, without overflow on the way." Hypot hypot(x1, x2) Float;
            "The imaginary part." Imag imag(x) Magnitude;
            "Whether it is neither infinite, NaN nor NaT." IsFinite isfinite(x) Test;
            "Whether it is infinite." IsInf isinf(x) Test;
            "Whether it is NaN or NaT." IsNan isnan(x) Test;
            "Whether `x1 < x2`." Less less(x1, x2) Compare;
            "Whether `x1 <= x2`." LessEqual less_equal(x1, x2) Compare;
            "The natural logarithm." Log log(x) Analytic;
            "The logarithm to base 10." Log10 log10(x) Analytic;
            "`log(1 + x)`, accurate near zero." Log1p log1p(x) Analytic;
            "The logarithm to base 2." Log2 log2(x) Analytic;
            "`log(exp(x1) + exp(x2))`, without overflow on the way." Logaddexp logaddexp(x1, x2) Float;
            "Whether both are non-zero." LogicalAnd logical_and(x1, x2) Logical;
            "Whether it is zero." LogicalNot logical_not(x) Logical;
            "Whether either is non-zero." LogicalOr logical_or(x1, x2) Logical;
            "Whether just one is non-zero." LogicalXor logical_xor(x1, x2) Logical;
            "The larger; NaN or NaT if either is." Maximum maximum(x1, x2) Ordered;
            "The smaller; NaN or NaT if either is." Minimum minimum(x1, x2) Ordered;
            "The product." Multiply multiply(x1, x2) Any;
            "The value with its sign reversed." Negative negative(x) Number;
            "The next float after `x1` in the direction of `x2`." Nextafter nextafter(x1, x2) Float;
            "Whether `x1 != x2`." NotEqual not_equal(x1, x2) Compare;
            "The value itself." Positive positive(x) Any;
            "`x1` to the power `x2`. A negative power of an integer is an error." Pow pow(x1, x2) Power;
            "The real part." Real real(x) Magnitude;
            "`1 / x`; float64 for integers." Reciprocal reciprocal(x) Quotient;
            "The remainder with the sign of `x2`, as Python's `%`." Remainder remainder(x1, x2) Division;
            "The nearest whole number, the even one at a tie." Rint rint(x) Any;
            "-1, 0 or 1; for complex numbers, `x / abs(x)`." Sign sign(x) Number;
            "Whether the sign bit is set." Signbit signbit(x) Test;
            "The sine of an angle in radians." Sin sin(x) Analytic;
            "The hyperbolic sine." Sinh sinh(x) Analytic;
            "The square root." Sqrt sqrt(x) Analytic;
            "`x * x`." Square square(x) Power;
            "The difference." Subtract subtract(x1, x2) Number;
            "The tangent of an angle in radians." Tan tan(x) Analytic;
            "The hyperbolic tangent." Tanh tanh(x) Analytic;
            "The nearest whole number towards zero." Trunc trunc(x) Real;
        }
    };
}

/// Which dtypes a function takes, and what it makes of their common dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    /// Keeps any number or bool.
    Any,
    /// As `Any`, and keeps times too.
    Ordered,
    /// Refuses bools.
    Number,
    /// Refuses complex numbers.
    Real,
    /// Takes bools as int8.
    Power,
    /// Takes bools as int8, and refuses complex numbers.
    Division,
    /// Takes bools and integers as float64.
    Quotient,
    /// Takes bools and integers as the narrowest float that holds them.
    Analytic,
    /// As `Analytic`, but refuses complex numbers.
    Float,
    /// Takes only bools and integers.
    Bits,
    /// As `Bits`, with bools as int8.
    Shift,
    /// Gives real numbers for complex ones.
    Magnitude,
    /// Gives bools, and compares integers of mixed sign exactly.
    Compare,
    /// Gives bools.
    Test,
    /// Takes everything as bool.
    Logical,
}

macro_rules! define {
    ($($doc:literal $variant:ident $name:ident($($operand:ident),+) $rule:ident;)+) => {
        /// A function of the elements at the same place in arrays that broadcast.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Func {
            $(#[doc = $doc] $variant,)+
            /// The first operand, raised to the second and then lowered to the third.
            Clip,
            /// The second operand where the first is non-zero, and elsewhere the third.
            Where,
        }

        impl Func {
            /// Every function.
            pub const ALL: &[Self] = &[$(Self::$variant,)+ Self::Clip, Self::Where];

            #[inline]
            const fn facts(self) -> (&'static str, usize, Rule) {
                match self {
                    $(Self::$variant => {
                        (stringify!($name), [$(stringify!($operand)),+].len(), Rule::$rule)
                    })+
                    Self::Clip => ("clip", 3, Rule::Ordered),
                    Self::Where => ("where", 3, Rule::Ordered),
                }
            }
        }
    };
}

elementwise_table!(define);

/// The dtypes that a function's operands are converted to, and that of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Signature {
    /// Those beyond the function's arity mean nothing.
    pub inputs: [DType; 3],
    pub output: DType,
}

impl Func {
    /// The name that users call it by.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// The number of operands.
    #[inline]
    pub const fn arity(self) -> usize {
        self.facts().1
    }

    /// Whether it is one of the six comparisons.
    pub fn compares(self) -> bool {
        self.facts().2 == Rule::Compare
    }

    /// Whether it takes many times as long as reading its operands.
    #[inline]
    pub fn is_slow(self) -> bool {
        self == Self::Pow || matches!(self.facts().2, Rule::Analytic | Rule::Float | Rule::Division)
    }

    /// How it computes on operands of these dtypes.
    #[inline]
    pub fn signature(self, operands: &[DType]) -> Result<Signature> {
        let signature = match operands {
            _ if operands.len() != self.arity() => None,
            [_, x, y] if self == Self::Where => {
                let output = x.promote(*y)?;
                Some(Signature { inputs: [DType::Bool, output, output], output })
            }
            _ if operands.iter().any(|dtype| dtype.time_unit().is_some()) => {
                self.on_times(operands)
            }
            _ => self.on_numbers(operands),
        };
        signature.ok_or_else(|| {
            let names: Vec<_> = operands.iter().map(DType::to_string).collect();
            error!(Type, "not defined for {}", names.join(" and "))
        })
    }

    #[inline]
    fn on_numbers(self, operands: &[DType]) -> Option<Signature> {
        use Rule::*;
        let rule = self.facts().2;
        let common = promote_all(operands)?;
        let input = match (rule, common.kind()) {
            (Logical, _) => DType::Bool,
            (Real | Division | Float, Kind::Complex) | (Number, Kind::Bool) => return None,
            (Bits | Shift, Kind::Float | Kind::Complex) => return None,
            (Test, Kind::Complex) if self == Self::Signbit => return None,
            (Power | Division | Shift, Kind::Bool) => DType::I8,
            (Quotient, Kind::Bool | Kind::Signed | Kind::Unsigned) => DType::F64,
            (Analytic | Float, _) => common.to_float(),
            (Compare, Kind::Float) if operands.iter().all(|dtype| dtype.is_integer()) => {
                let wide = |dtype| if dtype == DType::U64 { dtype } else { DType::I64 };
                let inputs = [wide(operands[0]), wide(operands[1]), common];
                return Some(Signature { inputs, output: DType::Bool });
            }
            _ => common,
        };
        let output = match rule {
            Compare | Test => DType::Bool,
            Magnitude => input.to_real(),
            _ => input,
        };
        Some(Signature { inputs: [input; 3], output })
    }

    fn on_times(self, operands: &[DType]) -> Option<Signature> {
        use DType::{Bool, Datetime, F64, I64, Timedelta};
        let signature = |a, b, output| Some(Signature { inputs: [a, b, a], output });
        let span = |dtype: DType| dtype.promote(Timedelta(TimeBase::Generic.into())).ok();
        let factor = |dtype: DType| match dtype.kind() {
            Kind::Bool | Kind::Signed | Kind::Unsigned => Some(I64),
            Kind::Float => Some(F64),
            _ => None,
        };
        // A month added to a day has no one meaning.
        let moved = |date: TimeUnit, by: DType| {
            let by = span(by)?.time_unit()?;
            (date.is_calendar() || !by.is_calendar()).then(|| date.common_for_dates(by))
        };
        let common = promote_all(operands);
        match (self, operands) {
            (Self::Subtract, [Datetime(_), Datetime(_)]) => {
                signature(common?, common?, Timedelta(common?.time_unit()?))
            }
            (Self::Add | Self::Subtract, &[Datetime(date), by]) => {
                let unit = moved(date, by)?;
                signature(Datetime(unit), Timedelta(unit), Datetime(unit))
            }
            (Self::Add, &[by, Datetime(date)]) => {
                let unit = moved(date, by)?;
                signature(Timedelta(unit), Datetime(unit), Datetime(unit))
            }
            (Self::Divide, [Timedelta(_), Timedelta(_)]) => signature(common?, common?, F64),
            (Self::FloorDivide, [Timedelta(_), Timedelta(_)]) => signature(common?, common?, I64),
            (Self::Multiply | Self::Divide | Self::FloorDivide, &[time @ Timedelta(_), by]) => {
                signature(time, factor(by)?, time)
            }
            (Self::Multiply, &[by, time @ Timedelta(_)]) => signature(factor(by)?, time, time),
            (Self::Remainder, [Timedelta(_), Timedelta(_)])
            | (Self::Add | Self::Subtract, _)
            | (Self::Abs | Self::Negative | Self::Positive | Self::Sign, [Timedelta(_)]) => {
                signature(common?, common?, common?)
            }
            _ => match self.facts().2 {
                Rule::Ordered => signature(common?, common?, common?),
                Rule::Compare | Rule::Test if self != Self::Signbit => {
                    signature(common?, common?, Bool)
                }
                Rule::Logical => signature(Bool, Bool, Bool),
                _ => None,
            },
        }
    }

    #[inline]
    pub(super) fn infer(self, inputs: &[Input<'_>]) -> Result<Results<Output>> {
        if inputs.len() != self.arity() {
            bail!(Type, "takes {} operands, not {}", self.arity(), inputs.len());
        }
        let (mut dtypes, mut shape) = ([inputs[0].dtype; 3], Shape::from_slice(inputs[0].shape));
        for (dtype, input) in dtypes.iter_mut().zip(inputs).skip(1) {
            *dtype = input.dtype;
            if !input.shape.is_empty() && !input.shape.iter().eq(&shape) {
                shape = shape::broadcast(&shape, input.shape)?;
                shape::checked_size(&shape)?;
            }
        }
        Ok(Output::one(self.signature(&dtypes[..inputs.len()])?.output, shape))
    }
}

#[inline]
fn promote_all(dtypes: &[DType]) -> Option<DType> {
    dtypes[1..].iter().try_fold(dtypes[0], |common, &dtype| common.promote(dtype).ok())
}
