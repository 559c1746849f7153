//! Stored arrays and groups.

mod dataset;
mod settings;
mod wrap;

use std::path::PathBuf;
use std::sync::Mutex;

use nthdim::store::{self, Access, Attributes, Group, Member, StorageOptions, Stored};
use nthdim::{Array, DType, TimeBase};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyKeyError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use self::settings::{attributes_from_python, attributes_to_python, settings, storage};
use crate::args::Ints;
use crate::dtype::Descr;
use crate::error::raise;
use crate::{ArrayLike, PyArray, Result, add_functions, door};

/// Runs work that may wait for a file or a lock.
fn wait<R: Send>(py: Python<'_>, work: impl FnOnce() -> nthdim::Result<R> + Send) -> Result<R> {
    door::run(py, usize::MAX, work)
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

/// The values for an edit of `target`. Times keep their own unit, so that the store can tell
/// whether they fit its own.
pub(crate) fn values_for<'a>(
    target: &Array,
    values: Borrowed<'a, '_, PyAny>,
) -> Result<ArrayLike<'a>> {
    match target.dtype() {
        _ if target.as_stored().is_none() => ArrayLike::read_as(values, target.dtype()),
        dtype => values_as(dtype, values),
    }
}

fn values_as<'a>(dtype: DType, values: Borrowed<'a, '_, PyAny>) -> Result<ArrayLike<'a>> {
    let any_unit = match dtype {
        _ if values.extract::<&str>().is_ok_and(|text| text.eq_ignore_ascii_case("nat")) => dtype,
        DType::Datetime(_) => DType::Datetime(TimeBase::Generic.into()),
        DType::Timedelta(_) => DType::Timedelta(TimeBase::Generic.into()),
        _ => return ArrayLike::read_as(values, dtype),
    };
    values.extract().or_else(|_| ArrayLike::read_as(values, any_unit))
}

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

fn opening<'py>(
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

/// Opens a Zarr v2 or v3 array or group (a folder or a zip file), or a `.npy` file.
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
fn open<'py>(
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

/// Writes `x` as Zarr v3, or as `.npy` for such a path, and returns the stored array, writable.
///
/// `mode` "w-" fails if the path exists, and "w" replaces an array. A path of None compresses it in
/// memory. A stored `x` is copied in bounded memory, with its dims, attributes and packing.
///
/// The layout keywords are `chunks`, `blocks`, `compression` ("lz4", "zstd" or None),
/// `storage_dtype`, `single_file`, `dims` and `attrs`. For a URL, `storage_options` is as in `open`.
///
/// An xarray Dataset or DataArray becomes a group that xarray reopens, and the group is returned.
/// `chunks` and `blocks` then map names of dimensions to lengths.
///
/// >>> nd.save("ones.zarr", nd.ones((40, 50)), chunks=(10, -1)).chunk_shape
/// (10, 50)
#[pyfunction]
#[pyo3(signature = (path, x, mode="w-", *, storage_options=None, **layout))]
fn save(
    py: Python<'_>,
    path: Option<PathBuf>,
    x: ArrayLike<'_>,
    mode: &str,
    storage_options: Option<&Bound<'_, PyAny>>,
    layout: Option<&Bound<'_, PyDict>>,
) -> Result<PyArray> {
    let settings = settings(mode, x.shape(), layout)?;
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
fn create(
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
    let settings = settings(mode, &shape, layout)?;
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
fn create_group<'py>(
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
fn remove(py: Python<'_>, path: PathBuf, storage_options: Option<&Bound<'_, PyAny>>) -> Result<()> {
    wait_with(py, storage_options, || store::remove(&path))
}

/// Runs the `nthdim` command with these arguments, and returns its exit status.
#[pyfunction]
fn _run_command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> Result<u8> {
    wait(py, || Ok(nthdim_cli::run(arguments)))
}

fn tuple<'py>(py: Python<'py>, shape: &[usize]) -> Result<Bound<'py, PyTuple>> {
    Ok(PyTuple::new(py, shape)?)
}

impl PyArray {
    fn stored(&self, attribute: &str) -> Result<Stored> {
        let missing = || PyAttributeError::new_err(format!("only a stored array has {attribute}"));
        Ok(self.array()?.as_stored().cloned().ok_or_else(missing)?)
    }
}

#[pymethods]
impl PyArray {
    /// Gives a stored array another shape, and returns it.
    ///
    /// An axis gains cells of the fill value, or loses cells, at `start[axis]` or else at its end.
    #[pyo3(signature = (newshape, start=None))]
    fn resize<'py>(
        &self,
        py: Python<'py>,
        newshape: Ints,
        start: Option<Ints>,
    ) -> Result<Bound<'py, PyTuple>> {
        let (x, shape) = (self.array()?, newshape.lengths()?);
        let start = start.map(|start| start.lengths()).transpose()?;
        tuple(py, &wait(py, || x.resize(&shape, start.as_deref()))?)
    }

    /// Adds `values` to the end of an axis of a stored array, and returns the new shape.
    #[pyo3(signature = (values, axis=0))]
    fn append<'py>(&self, values: &Bound<'py, PyAny>, axis: isize) -> Result<Bound<'py, PyTuple>> {
        let (py, x) = (values.py(), self.array()?);
        let values = values_for(&x, values.as_borrowed())?;
        tuple(py, &wait(py, || x.append(&values, axis))?)
    }

    /// Inserts `values` before `index` on an axis of a stored array, and returns the new shape.
    #[pyo3(signature = (index, values, axis=0))]
    fn insert<'py>(
        &self,
        index: isize,
        values: &Bound<'py, PyAny>,
        axis: isize,
    ) -> Result<Bound<'py, PyTuple>> {
        let (py, x) = (values.py(), self.array()?);
        let values = values_for(&x, values.as_borrowed())?;
        tuple(py, &wait(py, || x.insert(index, &values, axis))?)
    }

    /// Deletes `start:stop` from an axis of a stored array, and returns the new shape.
    #[pyo3(signature = (start, stop, axis=0))]
    fn delete<'py>(
        &self,
        py: Python<'py>,
        start: isize,
        stop: Option<isize>,
        axis: isize,
    ) -> Result<Bound<'py, PyTuple>> {
        let x = self.array()?;
        tuple(py, &wait(py, || x.delete(start, stop, axis))?)
    }

    /// A `with` block in which this thread's edits to the array's store are one commit.
    ///
    /// Reads inside it see the edits, nobody else does until it ends, and an exception undoes them.
    fn transaction(&self) -> Result<Transaction> {
        Ok(Transaction::on(Member::Array(self.stored("transactions")?)))
    }

    /// The unit of storage; None for a source that has none.
    #[getter]
    fn chunk_shape<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyTuple>>> {
        let stored = self.stored("chunk_shape")?;
        wait(py, || stored.grid())?.map(|(chunk, _)| tuple(py, &chunk)).transpose()
    }

    /// The unit of compression inside a chunk.
    #[getter]
    fn block_shape<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyTuple>>> {
        let stored = self.stored("block_shape")?;
        wait(py, || stored.grid())?.map(|(_, block)| tuple(py, &block)).transpose()
    }

    /// The names of the axes of a stored array; None if it has none.
    #[getter]
    fn dims<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyTuple>>> {
        let stored = self.stored("dims")?;
        let dims =
            Some(wait(py, || stored.dims())?).filter(|dims| dims.iter().any(Option::is_some));
        Ok(dims.map(|dims| PyTuple::new(py, dims)).transpose()?)
    }

    /// The attributes of a stored array, as a mapping that writes each change through.
    #[getter]
    fn attrs<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        mapping(py, "Attributes", Node(Member::Array(self.stored("attrs")?)))
    }

    #[setter]
    fn set_attrs(&self, attrs: &Bound<'_, PyAny>) -> Result<()> {
        Node(Member::Array(self.stored("attrs")?)).update(attrs, None)
    }

    /// How a stored array is kept: a dictionary that prints as a table.
    #[getter]
    fn info<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let stored = self.stored("info")?;
        let info = wait(py, || stored.info())?;
        let sides =
            |sides: &Option<nthdim_core::Shape>| sides.as_ref().map(|s| tuple(py, s)).transpose();
        let fields = PyDict::new(py);
        fields.set_item("format", &info.format)?;
        fields.set_item("shape", tuple(py, &info.shape)?)?;
        fields.set_item("dtype", Descr::of(&*self.array()?))?;
        fields.set_item("storage_dtype", Descr::from(info.storage_dtype))?;
        fields.set_item("packing", attributes_to_python(py, info.packing.clone())?)?;
        fields.set_item("chunks", sides(&info.chunks)?)?;
        fields.set_item("blocks", sides(&info.blocks)?)?;
        fields.set_item("codecs", &info.codecs)?;
        fields.set_item("checksums", info.checksums)?;
        fields.set_item("nbytes", info.bytes())?;
        fields.set_item("stored_bytes", info.stored_bytes)?;
        Ok(py.import("nthdim._mappings")?.getattr("Info")?.call1((fields, info.to_string()))?)
    }
}

/// What the mappings of `nthdim._mappings` stand for.
#[pyclass(frozen, module = "nthdim._native", name = "_Node")]
struct Node(Member);

impl Node {
    fn group(&self) -> Result<&Group> {
        let Member::Group(group) = &self.0 else { raise!(Type, "an array has no members") };
        Ok(group)
    }
}

#[pymethods]
impl Node {
    fn attrs<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let attributes = wait(py, || match &self.0 {
            Member::Array(array) => array.attrs(),
            Member::Group(group) => group.attrs(),
        })?;
        attributes_to_python(py, attributes)
    }

    /// Sets the attributes in `changed`, after dropping those in `removed`, or all for None.
    fn update(&self, changed: &Bound<'_, PyAny>, removed: Option<Vec<String>>) -> Result<()> {
        let (py, changed) = (changed.py(), attributes_from_python(changed)?);
        let change = |all: &mut Attributes| {
            all.retain(|name, _| removed.as_ref().is_some_and(|removed| !removed.contains(name)));
            all.extend(changed);
        };
        wait(py, || match &self.0 {
            Member::Array(array) => array.update_attrs(change),
            Member::Group(group) => group.update_attrs(change),
        })
    }

    fn names(&self, py: Python<'_>) -> Result<Vec<String>> {
        let group = self.group()?;
        wait(py, || group.names())
    }

    fn contains(&self, py: Python<'_>, name: &str) -> Result<bool> {
        let group = self.group()?;
        wait(py, || group.contains(name))
    }

    fn get<'py>(&self, py: Python<'py>, name: &str) -> Result<Bound<'py, PyAny>> {
        let group = self.group()?;
        match wait(py, || group.contains(name)?.then(|| group.get(name)).transpose())? {
            Some(member) => hand_out(py, member),
            None => Err(PyKeyError::new_err(name.to_owned()).into()),
        }
    }

    /// The strings, shape, dims and attributes of a member that is text.
    fn text<'py>(&self, py: Python<'py>, name: &str) -> Result<Bound<'py, PyTuple>> {
        let group = self.group()?;
        let store::Text { shape, values, dims, attrs } = wait(py, || group.text(name))?;
        Ok((values, tuple(py, &shape)?, dims, attributes_to_python(py, attrs)?)
            .into_pyobject(py)?)
    }

    /// A `pathlib.Path`, or the text of a URL.
    fn path<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let group = self.group()?;
        Ok(match group.storage_options() {
            Some(_) => group.label().into_bound_py_any(py)?,
            None => group.path().into_bound_py_any(py)?,
        })
    }

    fn reopening<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyTuple>> {
        let group = self.group()?;
        opening(py, group.path(), group.access(), group.storage_options())
    }

    fn transaction(&self) -> Transaction {
        Transaction::on(self.0.clone())
    }
}

/// A `with` block whose edits are one commit.
#[pyclass(frozen, module = "nthdim")]
struct Transaction {
    target: Member,
    /// One for each time that it has been entered.
    open: Mutex<Vec<store::Transaction>>,
}

impl Transaction {
    fn on(target: Member) -> Self {
        Self { target, open: Mutex::default() }
    }

    fn open(&self) -> std::sync::MutexGuard<'_, Vec<store::Transaction>> {
        self.open.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Transaction {
    fn __enter__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let transaction = wait(py, || match &self.target {
            Member::Array(array) => array.transaction(),
            Member::Group(group) => group.transaction(),
        })?;
        let target = hand_out(py, self.target.clone())?;
        self.open().push(transaction);
        Ok(target)
    }

    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _value: Py<PyAny>,
        _trace: Py<PyAny>,
    ) -> Result<()> {
        let (transaction, has_failed) = (self.open().pop(), !kind.is_none());
        let end = || transaction.filter(|_| !has_failed).map_or(Ok(()), store::Transaction::commit);
        wait(kind.py(), end)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, open, save, create, create_group, remove, wrap::wrap);
    // Set without being listed, so that `import *` leaves them out.
    module.setattr("_save_group", pyo3::wrap_pyfunction!(dataset::_save_group, module)?)?;
    module.setattr("_run_command", pyo3::wrap_pyfunction!(_run_command, module)?)
}
