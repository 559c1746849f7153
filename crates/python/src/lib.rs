//! Python bindings for nthdim: conversion, and nothing else.

mod args;
mod array;
mod array_like;
mod create;
mod dlpack;
mod door;
mod dtype;
mod error;
mod graph;
mod indexing;
mod inspection;
mod literal;
mod manipulate;
mod math;
mod ndarray;
mod options;
mod order;
mod store;

use pyo3::prelude::*;

pub(crate) use crate::array::PyArray;
pub(crate) use crate::array_like::ArrayLike;
pub(crate) use crate::error::Result;

/// Adds each of these functions to the module.
macro_rules! add_functions {
    ($module:expr, $($function:path),+ $(,)?) => {
        $($module.add_function(pyo3::wrap_pyfunction!($function, $module)?)?;)+
    };
}

pub(crate) use add_functions;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    door::listen_for_signals();
    array::register(module)?;
    create::register(module)?;
    dlpack::register(module)?;
    indexing::register(module)?;
    inspection::register(module)?;
    manipulate::register(module)?;
    dtype::register(module)?;
    graph::register(module)?;
    math::register(module)?;
    options::register(module)?;
    store::register(module)?;
    order::register(module)?;
    Ok(())
}
