//! The functions that rearrange, join and split arrays.

mod join;
mod repeat;
mod split;
mod views;

use pyo3::prelude::*;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    views::register(module)?;
    join::register(module)?;
    split::register(module)?;
    repeat::register(module)
}
