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

/// The plan of a function for arguments of certain dtypes and shapes, behind `nthdim.compile`.
#[pyclass(frozen, module = "nthdim", name = "_Trace")]
struct Trace(graph::Trace);

#[pymethods]
impl Trace {
    /// Traces `function`, which maps a list of arrays to a list of arrays and can reach `captured`.
    #[new]
    fn new(
        function: &Bound<'_, PyAny>,
        arguments: Vec<Bound<'_, PyAny>>,
        captured: Vec<Bound<'_, PyAny>>,
    ) -> Result<Self> {
        let call = |stand_ins: &[Array]| {
            let results = function.call1((args::tuple(function.py(), stand_ins.to_vec())?,))?;
            with_arrays(&args::items(&results)?, |results| {
                Ok(results.iter().copied().cloned().collect())
            })
        };
        let mut trace = with_arrays(&arguments, |arguments| graph::Trace::record(arguments, call))?;
        // What NumPy itself makes of an ndarray is not recorded, so the trace is good only while
        // that ndarray keeps its values.
        for object in captured.iter().filter(|x| !x.is_instance_of::<PyArray>()) {
            if let Ok(array) = object.extract::<ArrayLike<'_>>() {
                trace.pin(&array)?;
            }
        }
        Ok(Self(trace))
    }

    /// The results, or `None` if an array that the function looked at has changed.
    fn run(
        &self,
        py: Python<'_>,
        arguments: Vec<Bound<'_, PyAny>>,
    ) -> Result<Option<Vec<PyArray>>> {
        let assigned = self.0.assigned().iter().filter_map(|&position| arguments.get(position));
        for ndarray in assigned.filter(|x| x.is_instance_of::<numpy::PyUntypedArray>()) {
            crate::indexing::target(ndarray)?;
        }
        with_arrays(&arguments, |arguments| {
            let run = || self.0.suits(arguments)?.then(|| self.0.run(arguments)).transpose();
            let results = door::run(py, usize::MAX, run)?;
            Ok(results.map(|results| results.into_iter().map(PyArray::from).collect()))
        })
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    /// What a trace takes as fixed in an array outside memory: its shape, and the assignments to it.
    #[staticmethod]
    fn edition(x: ArrayLike<'_>) -> (Vec<usize>, u64) {
        (x.shape().to_vec(), x.assignments())
    }

    /// Whether a call with these arguments belongs to a larger graph, and needs no plan of its own.
    #[staticmethod]
    fn is_nested(arguments: Vec<Bound<'_, PyAny>>) -> bool {
        let is_deferred = |x: &Bound<'_, PyAny>| {
            x.cast_exact::<PyArray>().is_ok_and(|x| {
                x.get().array().is_ok_and(|x| x.is_deferred() || x.as_stored().is_some())
            })
        };
        graph::is_tracing() || arguments.iter().any(is_deferred)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, lazy, compute, persist, explain);
    module.setattr("_Trace", module.py().get_type::<Trace>())
}
