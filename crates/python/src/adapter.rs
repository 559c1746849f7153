//! Calls from Rust into Python code: the package's adapters, and users' own functions.
//!
//! Before Python 3.14, a daemon thread that wants the GIL while the interpreter exits is ended by
//! `pthread_exit`. That unwinds its stack, and aborts the process on reaching Rust's frames. So a
//! call from here stops the unwinding and sleeps until the process ends, as Python 3.14 itself does.

use pyo3::BoundObject;
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

// PyO3 declares it as a function that cannot unwind, around which no destructor would run.
unsafe extern "C-unwind" {
    fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
}

struct SleepForever;

impl Drop for SleepForever {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// Calls `function`, which may run any Python code.
pub(crate) fn call_object<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Target = PyTuple, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    let arguments = arguments.into_pyobject(function.py()).map_err(Into::into)?.into_bound();
    let if_unwound = SleepForever;
    // SAFETY: the thread is attached, and both objects are live.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(if_unwound);
    // SAFETY: the call returns a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// Calls the method `name` of `object`.
pub(crate) fn call_method<'py>(
    object: &Bound<'py, PyAny>,
    name: &str,
    arguments: impl IntoPyObject<'py, Target = PyTuple, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    call_object(&object.getattr(name)?, arguments)
}

/// Calls the function `name` of one of the package's modules.
pub(crate) fn call<'py>(
    py: Python<'py>,
    module: &str,
    name: &str,
    arguments: impl IntoPyObject<'py, Target = PyTuple, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    call_method(py.import(module)?.as_any(), name, arguments)
}
