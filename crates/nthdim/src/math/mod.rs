//! Conversions, elementwise functions and reductions.

use nthdim_core::op::Op;
use nthdim_core::{DType, Result};

use crate::Array;
use crate::exec::apply;

impl Array {
    /// A copy with the values converted to `dtype`.
    ///
    /// Integers wrap, floats round to nearest (towards zero when they become integers), complex
    /// numbers lose their imaginary part, and a time that does not fit its new unit is an error.
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        apply(&Op::Cast(dtype), &[self])
    }
}
