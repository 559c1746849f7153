//! The `Array` class.

use std::borrow::Cow;

use nthdim::Array;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::dtype::Descr;
use crate::error::raise;
use crate::{ArrayLike, Result, door, ndarray};

/// An N-dimensional array. `nthdim.asarray` and the creation functions make one.
#[pyclass(frozen, weakref, module = "nthdim", name = "Array")]
pub(crate) struct PyArray {
    array: Array,
}

impl From<Array> for PyArray {
    #[inline]
    fn from(array: Array) -> Self {
        if let Some(dense) = array.in_memory() {
            // SAFETY: as with NumPy, Python code answers for races on the arrays that it holds.
            unsafe { dense.alias() };
        }
        Self { array }
    }
}

impl PyArray {
    /// The array as it is now. Its memory is aliased, so writing to a clone of it writes in place.
    #[inline]
    pub fn array(&self) -> Result<Cow<'_, Array>> {
        Ok(Cow::Borrowed(&self.array))
    }
}

#[pymethods]
impl PyArray {
    /// The type of the elements, as an `np.dtype`.
    #[getter]
    fn dtype(&self) -> Descr {
        Descr::of(&self.array)
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyTuple>> {
        Ok(PyTuple::new(py, self.array()?.shape())?)
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.array.ndim()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> Result<usize> {
        Ok(self.array()?.size())
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        let array = self.array()?;
        let (dense, copy) = match array.in_memory() {
            Some(dense) => (dense.clone(), copy),
            None if copy == Some(false) => raise!(Value, "this array has no memory to share"),
            None => (door::run(py, usize::MAX, || Ok(array.dense()?.into_owned()))?, None),
        };
        let shared = ndarray::to_numpy(py, dense)?;
        if dtype.is_none() && copy != Some(true) {
            return Ok(shared);
        }
        let keywords = PyDict::new(py);
        keywords.set_item("copy", copy)?;
        Ok(shared.call_method("__array__", (dtype,), Some(&keywords))?)
    }
}

/// An array with the elements of `obj`, sharing its memory where that is possible.
#[pyfunction]
fn asarray(obj: ArrayLike<'_>) -> PyArray {
    obj.array.into_owned().into()
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyArray>()?;
    module.add_function(wrap_pyfunction!(asarray, module)?)
}
