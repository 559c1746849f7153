//! Elementwise functions, operators, reductions and the functions about dtypes.

mod bins;
mod calculus;
mod dtypes;
mod elementwise;
mod operators;
mod reduce;

use std::borrow::Cow;

use nthdim::math::Operand;
use nthdim::{Array, Kind};
use pyo3::prelude::*;

use crate::array_like::Weak;
use crate::{ArrayLike, PyArray, Result, engine};

type Object<'py> = Bound<'py, PyAny>;

impl Weak {
    fn kind(self) -> Kind {
        match self {
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) | Self::HugeInt(_) => Kind::Signed,
            Self::Float(_) => Kind::Float,
            Self::Complex(_) => Kind::Complex,
        }
    }
}

impl ArrayLike<'_> {
    /// The array, and its kind if it was a Python number.
    #[inline]
    fn parts(&self) -> (&Array, Option<Kind>) {
        (&self.array, self.weak.map(Weak::kind))
    }

    #[inline]
    fn as_operand(&self) -> Operand<'_> {
        Operand::new(Cow::Borrowed(&self.array), self.weak.map(Weak::kind))
    }
}

/// An upper bound on the elements that these inputs broadcast to.
#[inline]
fn broadcast_elements<'a>(inputs: impl IntoIterator<Item = &'a Array>) -> usize {
    inputs.into_iter().map(|x| engine::elements([x]).max(1)).fold(1, usize::saturating_mul)
}

/// `result` as a new array, or else written to `out`, which is then returned.
fn return_or_write<'py>(
    py: Python<'py>,
    result: Array,
    out: Option<Bound<'py, PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    let Some(out) = out else { return PyArray::result(result).object(py) };
    let mut target = match (out.cast::<PyArray>(), out.cast::<numpy::PyUntypedArray>()) {
        (Ok(ours), _) => ours.get().target()?,
        (_, Ok(array)) => ArrayLike::in_place(array)?.array.into_owned(),
        _ => crate::error::raise!(Type, "out must be an array"),
    };
    let is_copy = target.in_memory().is_some_and(|target| !target.is_aliased());
    target = PyArray::from(target).target()?;
    engine::run(py, engine::elements([&result, &target]), || {
        target
            .check_receives(result.dtype(), result.known_shape()?)
            .map_err(|error| error.within("out"))?;
        target.assign(&[], &result)
    })?;
    if is_copy {
        // No array can lie over a misaligned ndarray, such as a field of packed records.
        out.set_item(py.Ellipsis(), PyArray::from(target))?;
    }
    Ok(out)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    bins::register(module)?;
    calculus::register(module)?;
    dtypes::register(module)?;
    elementwise::register(module)?;
    reduce::register(module)
}
