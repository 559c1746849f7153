//! The functions that open, make and remove stores.

use std::path::PathBuf;

use nthdim::Array;
use nthdim::store::{self, Access, FileSet, JoinAxis, Member};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::settings::{attributes_from_python, settings};
use super::values::values_as;
use super::{hand_out, wait, wait_with};
use crate::args::Ints;
use crate::dtype::Descr;
use crate::error::raise;
use crate::{ArrayLike, PyArray, Result};

/// Opens an array or a group: Zarr v2 or v3 (a folder or a zip file), `.npy`, NetCDF, HDF5, TIFF or
/// FITS. The last four are read in place and are read-only, and a path may go on inside them, as
/// "tas.nc/tas" does.
///
/// `mode` is "r" or "r+". A group is a mapping of its members. Variables that were saved packed or
/// masked, and CF times, read as xarray reads them; `decode=False` gives the stored numbers.
///
/// A path may be an s3://, gs:// or https:// URL. `storage_options` then adds to the environment's
/// credentials and settings: `key`, `secret`, `region`, `endpoint_url`, `anon` and others.
///
/// >>> _ = nd.save("days.zarr", [[1, 2], [3, 4]])
/// >>> nd.open("days.zarr")[:, 1].tolist()
/// [2, 4]
#[pyfunction]
#[pyo3(signature = (path, mode="r", decode=true, storage_options=None))]
pub(super) fn open<'py>(
    py: Python<'py>,
    path: PathBuf,
    mode: &str,
    decode: bool,
    storage_options: Option<&Bound<'_, PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    if !matches!(mode, "r" | "r+") {
        raise!(Value, "open: the mode must be \"r\" or \"r+\", not {mode:?}");
    }
    let access = Access { writable: mode == "r+", decode };
    hand_out(py, wait_with(py, storage_options, || store::open(&path, access))?)
}

#[derive(FromPyObject)]
pub(super) enum GivenAxis {
    Number(isize),
    Name(String),
}

/// Opens NetCDF, HDF5, TIFF or FITS files as one read-only array.
///
/// `paths` is a pattern such as "tas_*.nc", or a list. `variable` names the array in each file; without
/// it, files that are groups open as one group. The files are joined along `axis`, by name or number,
/// or else stacked along a new first axis. Each is decoded with its own packing and units of time.
///
/// A pattern is ordered by the coordinate along `axis` where there is one, and otherwise by name, with
/// numbers compared as numbers. A list keeps its order. `decode` and `storage_options` are as in `open`.
///
/// >>> for night in (9, 10):
/// ...     _ = nd.save(f"night_{night}.fits", nd.full((2, 3), night))
/// >>> nd.open_many("night_*.fits")[:, 0, 0].tolist()
/// [9, 10]
#[pyfunction]
#[pyo3(signature = (paths, variable=None, axis=None, decode=true, storage_options=None))]
pub(super) fn open_many<'py>(
    paths: &Bound<'py, PyAny>,
    variable: Option<&str>,
    axis: Option<GivenAxis>,
    decode: bool,
    storage_options: Option<&Bound<'_, PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    let py = paths.py();
    let files = match paths.extract() {
        Ok(pattern) => FileSet::Pattern(pattern),
        Err(_) => {
            FileSet::List(paths.try_iter()?.map(|path| path?.extract()).collect::<PyResult<_>>()?)
        }
    };
    let axis = match axis {
        None => JoinAxis::New,
        Some(GivenAxis::Number(number)) => JoinAxis::Number(number),
        Some(GivenAxis::Name(name)) => JoinAxis::Named(name),
    };
    hand_out(
        py,
        wait_with(py, storage_options, || store::open_many(&files, variable, &axis, decode))?,
    )
}

/// Writes `x` as Zarr v3, and returns the stored array, writable. A path that ends in `.npy`, `.nc`,
/// `.tif` or `.fits` gets that format instead, and the last three are read-only.
///
/// `mode` "w-" fails if the path exists, and "w" replaces an array. A path of None compresses it in
/// memory. A stored `x` is copied in bounded memory, with its dims, attributes and packing.
///
/// The layout keywords are `chunks`, `blocks`, `compression` ("lz4", "zstd" or None),
/// `storage_dtype`, `packing`, `single_file`, `dims` and `attrs`. `packing` holds attributes such as
/// `scale_factor` by which the values are to be packed. In `attrs` those say that the values are
/// packed already, unless a `storage_dtype` is given without a `packing`.
///
/// `fill_value` is what a cell reads as if it was never written: by default NaN, NaT or else zero.
/// For a URL, `storage_options` is as in `open`.
///
/// An xarray Dataset, DataArray or DataTree becomes a group that xarray reopens, and the group is
/// returned. `chunks` and `blocks` then map names of dimensions to lengths. As in xarray's `to_zarr`,
/// `append_dim=`, `region=` and `mode="a"` add to a group that exists, each in one commit.
///
/// >>> nd.save("ones.zarr", nd.ones((40, 50)), chunks=(10, -1)).chunk_shape
/// (10, 50)
#[pyfunction]
#[pyo3(signature = (path, x, mode="w-", *, fill_value=None, storage_options=None, **layout))]
pub(super) fn save(
    py: Python<'_>,
    path: Option<PathBuf>,
    x: ArrayLike<'_>,
    mode: &str,
    fill_value: Option<&Bound<'_, PyAny>>,
    storage_options: Option<&Bound<'_, PyAny>>,
    layout: Option<&Bound<'_, PyDict>>,
) -> Result<PyArray> {
    let mut settings = settings(mode, &x.lengths(), layout)?;
    if let Some(fill) = fill_value {
        settings.fill_value = Some(values_as(x.dtype(), fill.as_borrowed())?.dense()?.into_owned());
    }
    let save = || path.map_or_else(|| x.save_in_memory(&settings), |path| x.save(path, &settings));
    wait_with(py, storage_options, save).map(PyArray::from)
}

/// Creates a stored array whose cells read as `fill_value`. A path of None keeps it in memory.
///
/// `mode` "w-" fails if the path exists, "w" replaces an array, and "a" opens an array of this dtype
/// and rank if there is one. The layout keywords are those of `save`.
///
/// >>> log = nd.create(None, (0, 3), "float32")
/// >>> log.append([[1, 2, 3], [4, 5, 6]])
/// (2, 3)
#[pyfunction]
#[pyo3(
    signature = (path, shape, dtype, fill_value=None, mode="w-", *, storage_options=None, **layout),
    text_signature = "(path, shape, dtype, fill_value=0, mode='w-', *, storage_options=None, **layout)"
)]
#[allow(clippy::too_many_arguments)]
pub(super) fn create(
    py: Python<'_>,
    path: Option<PathBuf>,
    shape: Ints,
    dtype: Descr,
    fill_value: Option<&Bound<'_, PyAny>>,
    mode: &str,
    storage_options: Option<&Bound<'_, PyAny>>,
    layout: Option<&Bound<'_, PyDict>>,
) -> Result<PyArray> {
    let shape = shape.lengths()?;
    let settings = settings(mode, &Vec::from_iter(shape.iter().copied().map(Some)), layout)?;
    let fill = fill_value.map(|fill| values_as(dtype.dtype, fill.as_borrowed())).transpose()?;
    let (dtype, fill) = ((dtype.dtype, dtype.byte_order), fill.as_deref());
    wait_with(py, storage_options, || {
        Array::create_in_order(path.as_deref(), dtype, &shape, fill, &settings)
    })
    .map(PyArray::from)
}

/// Creates an empty group and returns it, writable. With `mode="a"` an existing one is opened.
///
/// Its members are made by `save` and `create`, at paths below it.
#[pyfunction]
#[pyo3(signature = (path, mode="w-", *, single_file=None, attrs=None, storage_options=None))]
pub(super) fn create_group<'py>(
    py: Python<'py>,
    path: PathBuf,
    mode: &str,
    single_file: Option<bool>,
    attrs: Option<&Bound<'_, PyAny>>,
    storage_options: Option<&Bound<'_, PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    let (mode, attrs) = (mode.parse()?, attrs.map(attributes_from_python).transpose()?);
    let create = || {
        let group = store::create_group(&path, mode, single_file)?;
        attrs.map_or(Ok(()), |attrs| group.update_attrs(|all| all.extend(attrs)))?;
        Ok(Member::Group(group))
    };
    hand_out(py, wait_with(py, storage_options, create)?)
}

/// Removes a stored array. Groups, and files that are not part of the array, are never deleted.
#[pyfunction]
#[pyo3(signature = (path, *, storage_options=None))]
pub(super) fn remove(
    py: Python<'_>,
    path: PathBuf,
    storage_options: Option<&Bound<'_, PyAny>>,
) -> Result<()> {
    wait_with(py, storage_options, || store::remove(&path))
}

/// Runs the `nthdim` command with these arguments, and returns its exit status.
#[pyfunction]
pub(super) fn _run_command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> Result<u8> {
    wait(py, || Ok(nthdim_cli::run(arguments)))
}
