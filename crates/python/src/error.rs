//! Errors as Python exceptions.

use std::convert::Infallible;
use std::error::Error as _;

use nthdim::ErrorKind;

use pyo3::exceptions::*;
use pyo3::prelude::*;

pyo3::import_exception!(numpy.exceptions, AxisError);
pyo3::import_exception!(numpy.linalg, LinAlgError);
pyo3::create_exception!(
    nthdim,
    NoSuchDType,
    PyTypeError,
    "Text, objects or other values that NumPy can hold and nthdim cannot."
);

/// A result in which `?` takes both nthdim's errors and Python's.
pub(crate) type Result<T> = std::result::Result<T, Exception>;

/// An exception on its way to Python.
#[derive(Debug)]
pub(crate) struct Exception(Box<PyErr>);

impl Exception {
    /// Whether it is of this Python type.
    pub fn is<T: pyo3::PyTypeInfo>(&self, py: Python<'_>) -> bool {
        self.0.is_instance_of::<T>(py)
    }
}

/// The exception that Python code raised inside the engine, with a note of where that was. `message`
/// is the engine's, which ends with the exception's own.
fn with_context(py: Python<'_>, cause: &PyErr, message: &str) -> PyErr {
    if let Some(context) = message.strip_suffix(&format!(": {cause}")) {
        // The exception matters more than a note that it refuses.
        let _ = cause.add_note(py, format!("raised in nthdim's {context}"));
    }
    cause.clone_ref(py)
}

impl From<nthdim::Error> for Exception {
    #[cold]
    fn from(error: nthdim::Error) -> Self {
        if let Some(cause) = error.source().and_then(|cause| cause.downcast_ref()) {
            return Python::attach(|py| with_context(py, cause, &error.to_string())).into();
        }
        let message = error.to_string();
        Self::from(match error.kind() {
            ErrorKind::Value => PyValueError::new_err(message),
            ErrorKind::Index => PyIndexError::new_err(message),
            ErrorKind::Axis => AxisError::new_err(message),
            ErrorKind::Type => PyTypeError::new_err(message),
            ErrorKind::Overflow => PyOverflowError::new_err(message),
            ErrorKind::LinAlg => LinAlgError::new_err(message),
            ErrorKind::Memory => PyMemoryError::new_err(message),
            ErrorKind::NotFound => PyFileNotFoundError::new_err(message),
            ErrorKind::Exists => PyFileExistsError::new_err(message),
            ErrorKind::Permission => PyPermissionError::new_err(message),
            ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(()),
            _ => PyOSError::new_err(message),
        })
    }
}

impl From<PyErr> for Exception {
    #[cold]
    fn from(error: PyErr) -> Self {
        Self(Box::new(error))
    }
}

impl From<pyo3::CastError<'_, '_>> for Exception {
    fn from(error: pyo3::CastError<'_, '_>) -> Self {
        PyErr::from(error).into()
    }
}

impl From<pyo3::CastIntoError<'_>> for Exception {
    fn from(error: pyo3::CastIntoError<'_>) -> Self {
        PyErr::from(error).into()
    }
}

impl From<Infallible> for Exception {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> Self {
        *exception.0
    }
}

/// Returns an exception whose kind and message are given as to [`nthdim_core::error`].
macro_rules! raise {
    ($($arguments:tt)+) => {
        return Err(nthdim_core::error!($($arguments)+).into())
    };
}

pub(crate) use raise;
