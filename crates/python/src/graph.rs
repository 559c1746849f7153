//! Deferred arrays and traced functions.

use nthdim::{Array, graph};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::args::{self, with_arrays};
use crate::{ArrayLike, PyArray, Result, add_functions, door};

/// A deferred array that reads `x` whenever it is computed.
///
/// Operations on it are checked at once but only recorded, and later run as one fused plan.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn lazy(x: ArrayLike<'_>) -> PyArray {
    x.lazy().into()
}

/// A tuple of the arrays in memory. Work that they have in common is done once.
///
/// An xarray Dataset or DataArray comes back as one, with NumPy arrays in it.
///
/// >>> x = nd.lazy([3, 1, 2])
/// >>> [int(each) for each in nd.compute(x.min(), nd.sort(x)[-1])]
/// [1, 3]
#[pyfunction]
#[pyo3(signature = (*arrays))]
fn compute<'py>(arrays: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyTuple>> {
    let py = arrays.py();
    let run = |arrays: &[&Array]| door::run(py, usize::MAX, || graph::compute(arrays));
    args::tuple(py, with_arrays(&args::items(arrays)?, run)?)
}

/// A tuple of the arrays as they are now, computed in shared passes and kept within the memory budget.
///
/// Small ones are kept in memory and large ones in spill files, for as long as the results live. The
/// results are deferred arrays that later edits of a store do not affect.
#[pyfunction]
#[pyo3(signature = (*arrays))]
fn persist<'py>(arrays: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyTuple>> {
    let py = arrays.py();
    let run = |arrays: &[&Array]| door::run(py, usize::MAX, || graph::persist(arrays));
    args::tuple(py, with_arrays(&args::items(arrays)?, run)?)
}

/// What `compute` would do, as text: its passes, the bytes that they read, and the peak memory.
#[pyfunction]
#[pyo3(signature = (*arrays))]
fn explain(arrays: &Bound<'_, PyTuple>) -> Result<String> {
    let py = arrays.py();
    with_arrays(&args::items(arrays)?, |arrays| {
        door::run(py, usize::MAX, || graph::explain(arrays))
    })
}

#[pymethods]
impl PyArray {
    /// The array in memory: computed if it is deferred, and loaded if it is stored.
    fn compute(&self, py: Python<'_>) -> Result<Self> {
        let x = self.array()?;
        door::compute(py, &[&x], || x.compute())
    }
}

/// Traces `function`, which maps a tuple of arrays to a list of arrays.
fn trace(function: &Bound<'_, PyAny>, arguments: &[&Array]) -> Result<graph::Trace> {
    graph::Trace::record(arguments, |stand_ins| {
        let results = function.call1((args::tuple(function.py(), stand_ins.to_vec())?,))?;
        with_arrays(&args::items(&results)?, |results| {
            Ok(results.iter().copied().cloned().collect())
        })
    })
}

/// The results of `function` as one fused plan gives them. It is `None`, and nothing is called, if
/// the call belongs to a larger graph and so needs no plan of its own.
#[pyfunction]
fn _run_traced(
    function: &Bound<'_, PyAny>,
    objects: Vec<Bound<'_, PyAny>>,
) -> Result<Option<Vec<PyArray>>> {
    with_arrays(&objects, |arguments| {
        let is_lazy = |x: &&Array| x.is_deferred() || x.as_stored().is_some();
        if graph::is_tracing() || arguments.iter().any(is_lazy) {
            return Ok(None);
        }
        let trace = trace(function, arguments)?;
        let assigned = trace.assigned().iter().map(|&position| &objects[position]);
        for ndarray in assigned.filter(|x| x.is_instance_of::<numpy::PyUntypedArray>()) {
            crate::indexing::target(ndarray)?;
        }
        let results = door::run(function.py(), usize::MAX, || trace.run(arguments))?;
        Ok(Some(results.into_iter().map(PyArray::from).collect()))
    })
}

/// The plan that `_run_traced` would run, as text.
#[pyfunction]
fn _explain_traced(function: &Bound<'_, PyAny>, objects: Vec<Bound<'_, PyAny>>) -> Result<String> {
    with_arrays(&objects, |arguments| Ok(trace(function, arguments)?.explain()))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, lazy, compute, persist, explain);
    module.setattr("_run_traced", wrap_pyfunction!(_run_traced, module)?)?;
    module.setattr("_explain_traced", wrap_pyfunction!(_explain_traced, module)?)
}
