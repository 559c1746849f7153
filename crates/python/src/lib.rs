//! Python bindings for nthdim: conversion, and nothing else.

mod args;
mod array;
mod array_like;
mod door;
mod dtype;
mod error;
mod ndarray;
mod options;

use pyo3::prelude::*;

pub(crate) use crate::array::PyArray;
pub(crate) use crate::array_like::ArrayLike;
pub(crate) use crate::error::Result;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    door::listen_for_signals();
    array::register(module)?;
    dtype::register(module)?;
    options::register(module)?;
    Ok(())
}
