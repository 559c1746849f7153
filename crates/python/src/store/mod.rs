//! Stored arrays and groups.

mod dataset;
mod functions;
mod methods;
mod node;
mod pickle;
mod settings;
mod task;
mod transaction;
mod update;
mod values;
mod wrap;

use nthdim::Array;
use nthdim::store::Member;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use self::functions::{_run_command, create, create_group, open, open_many, remove, save};
use self::node::Node;
pub(crate) use self::pickle::reopening;
use self::settings::storage;
pub(crate) use self::update::{Origin, Update};
pub(crate) use self::values::values_for;
use crate::{PyArray, Result, add_functions, engine};

/// Runs work that may wait for a file or a lock.
fn wait<R: Send>(py: Python<'_>, work: impl FnOnce() -> nthdim::Result<R> + Send) -> Result<R> {
    engine::run(py, usize::MAX, work)
}

/// As [`wait`], for work on a path that may be a URL.
fn wait_with<R: Send>(
    py: Python<'_>,
    storage_options: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce() -> nthdim::Result<R> + Send,
) -> Result<R> {
    let options = storage_options.map(storage).transpose()?.unwrap_or_default();
    wait(py, || options.scope(work))
}

fn mapping<'py>(py: Python<'py>, class: &str, node: Node) -> Result<Bound<'py, PyAny>> {
    Ok(py.import("nthdim._mappings")?.getattr(class)?.call1((node,))?)
}

fn hand_out(py: Python<'_>, member: Member) -> Result<Bound<'_, PyAny>> {
    match member {
        Member::Array(stored) => Ok(Bound::new(py, PyArray::from(Array::from(stored)))?.into_any()),
        group => mapping(py, "Group", Node(group)),
    }
}

fn tuple<'py>(py: Python<'py>, shape: &[usize]) -> Result<Bound<'py, PyTuple>> {
    Ok(PyTuple::new(py, shape)?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, open, open_many, save, create, create_group, remove, wrap::wrap);
    // Set without being listed, so that `import *` leaves them out.
    module.setattr("_save_dataset", pyo3::wrap_pyfunction!(dataset::_save_dataset, module)?)?;
    module.setattr("_open_joined", pyo3::wrap_pyfunction!(pickle::_open_joined, module)?)?;
    module.setattr("_run_command", pyo3::wrap_pyfunction!(_run_command, module)?)
}
