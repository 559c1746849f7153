//! Pickles that refer to a store by its path.

use std::path::PathBuf;

use nthdim::Array;
use nthdim::store::{Access, StorageOptions};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use crate::Result;

/// The call that opens the same stored array again, for pickling, if it is a whole one on disk.
pub(crate) fn reopening<'py>(
    py: Python<'py>,
    array: &Array,
) -> Result<Option<Bound<'py, PyTuple>>> {
    let Some(stored) = array.as_stored().filter(|stored| !stored.is_view()) else {
        return Ok(None);
    };
    stored
        .path()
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
