//! Rust's operators on arrays. They give a `Result`, which the next operator accepts in turn.

use std::ops;

use nthdim_core::{Complex64, Result};

use super::IntoOperand;
use crate::Array;

macro_rules! binary {
    ($($trait:ident $method:ident $function:ident),+) => {$(
        binary!(@any $trait $method $function: Array, &'a Array);
        binary!(@left $trait $method $function: Result<Array>, i64, f64, Complex64);
    )+};
    (@any $trait:ident $method:ident $function:ident: $($left:ty),+) => {$(
        impl<'a, T: IntoOperand<'a>> ops::$trait<T> for $left {
            type Output = Result<Array>;

            fn $method(self, other: T) -> Result<Array> {
                super::$function(self, other)
            }
        }
    )+};
    (@left $trait:ident $method:ident $function:ident: $($left:ty),+) => {$(
        binary!(@pair $trait $method $function, $left, &Array);
        binary!(@pair $trait $method $function, $left, Array);
    )+};
    (@pair $trait:ident $method:ident $function:ident, $left:ty, $right:ty) => {
        impl ops::$trait<$right> for $left {
            type Output = Result<Array>;

            #[inline]
            fn $method(self, other: $right) -> Result<Array> {
                super::$function(self, other)
            }
        }
    };
}

binary!(
    Add add add, Sub sub subtract, Mul mul multiply, Div div divide, Rem rem remainder,
    BitAnd bitand bitwise_and, BitOr bitor bitwise_or, BitXor bitxor bitwise_xor,
    Shl shl bitwise_left_shift, Shr shr bitwise_right_shift
);

macro_rules! unary {
    ($($trait:ident $method:ident $function:ident for $type:ty),+) => {$(
        impl ops::$trait for $type {
            type Output = Result<Array>;

            #[inline]
            fn $method(self) -> Result<Array> {
                super::$function(self)
            }
        }
    )+};
}

unary!(
    Neg neg negative for Array, Neg neg negative for &Array,
    Not not bitwise_invert for Array, Not not bitwise_invert for &Array
);
