//! What NumPy, xarray and notebooks ask of an array. The answers are in the package's Python files.

use pyo3::prelude::*;

use crate::{PyArray, adapter};

type Object<'py> = Bound<'py, PyAny>;

#[pymethods]
impl PyArray {
    /// Makes `np.median(x)` and the like our own functions, so that a stored `x` is not loaded.
    fn __array_function__<'py>(
        &self,
        function: Object<'py>,
        types: Object<'py>,
        arguments: Object<'py>,
        keywords: Object<'py>,
    ) -> PyResult<Object<'py>> {
        adapter::call(
            function.py(),
            "nthdim._numpy",
            "function",
            (function, types, arguments, keywords),
        )
    }

    /// The lengths of the chunks along each axis, in Dask's form. There is one chunk, since the
    /// planner picks the tiles. xarray takes an array that has this attribute for a lazy one.
    #[getter]
    fn chunks<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        adapter::call(this.py(), "nthdim._labelled", "chunks", (this,))
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        this.py().import("nthdim._display")?.call_method1("array_html", (this,))
    }

    /// One line for the table that xarray prints of a dataset.
    fn _repr_inline_<'py>(this: &Bound<'py, Self>, width: usize) -> PyResult<Object<'py>> {
        this.py().import("nthdim._display")?.call_method1("inline", (this, width))
    }

    /// "memory", "stored", "view" or "deferred", and the path or URL of what is stored.
    #[getter]
    fn _place(&self) -> crate::Result<(&'static str, Option<String>)> {
        let x = self.array()?;
        Ok(match x.as_stored() {
            Some(stored) => {
                (if stored.is_view() { "view" } else { "stored" }, Some(stored.label().into()))
            }
            None => (if x.is_deferred() { "deferred" } else { "memory" }, None),
        })
    }
}
