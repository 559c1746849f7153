//! Pickles that refer to a store by its path.

use std::path::PathBuf;

use nthdim::Array;
use nthdim::store::{Access, StorageOptions, Stored};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use super::wait;
use crate::{PyArray, Result};

/// Restores a pickled array that is joined from many files.
#[pyfunction]
pub(super) fn _open_joined(py: Python<'_>, bytes: &[u8]) -> Result<PyArray> {
    Ok(Array::from(wait(py, || Stored::from_joined_bytes(bytes))?).into())
}

/// The call that opens the same stored array again, for pickling, if it is a whole one on disk or is
/// joined from many files.
pub(crate) fn reopening<'py>(
    py: Python<'py>,
    array: &Array,
) -> Result<Option<Bound<'py, PyTuple>>> {
    let Some(stored) = array.as_stored() else { return Ok(None) };
    if let Some(bytes) = wait(py, || stored.to_joined_bytes())? {
        let restore = py.import("nthdim._native")?.getattr("_open_joined")?;
        return Ok(Some((restore, (bytes,)).into_pyobject(py)?));
    }
    stored
        .path()
        .filter(|_| !stored.is_view())
        .map(|path| opening(py, path, stored.access(), stored.storage_options()))
        .transpose()
}

pub(super) fn opening<'py>(
    py: Python<'py>,
    path: PathBuf,
    access: Access,
    options: Option<&StorageOptions>,
) -> Result<Bound<'py, PyTuple>> {
    let options = options.map(|options| options.iter().into_py_dict(py)).transpose()?;
    let arguments =
        (path.into_os_string(), if access.writable { "r+" } else { "r" }, access.decode, options);
    Ok((py.import("nthdim")?.getattr("open")?, arguments).into_pyobject(py)?)
}
