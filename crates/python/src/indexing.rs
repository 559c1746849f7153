//! Indexing, assignment and iteration.

use std::sync::atomic::{AtomicUsize, Ordering};

use nthdim::{Array, DType, Index, Key, Slice};
use nthdim_core::shape::Tuple;
use numpy::PyUntypedArray;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PySlice, PyTuple};
use smallvec::SmallVec;

use crate::args::{self, Ints};
use crate::error::raise;
use crate::{ArrayLike, PyArray, Result, add_functions, door};

/// The most items that a key can usefully have: each axis indexed, and as many new ones.
const LONGEST_KEY: usize = 2 * nthdim::MAX_RANK + 1;

/// The item as a basic index, or `None` if it should be an array.
#[inline(always)]
fn basic(item: Borrowed<'_, '_, PyAny>) -> Result<Option<Index>> {
    if item.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: the object is a slice. Missing bounds come back as the ends of the integers.
        if unsafe { ffi::PySlice_Unpack(item.as_ptr(), &mut start, &mut stop, &mut step) } < 0 {
            return Err(PyErr::fetch(item.py()).into());
        }
        return Ok(Some(Slice::new(Some(start), Some(stop)).step(step).into()));
    }
    let is_integer = item.is_exact_instance_of::<PyInt>() || {
        if item.is_none() {
            return Ok(Some(Index::NewAxis));
        } else if item.is(item.py().Ellipsis()) {
            return Ok(Some(Index::Ellipsis));
        }
        // SAFETY: any object can be asked.
        let indexes = unsafe { ffi::PyIndex_Check(item.as_ptr()) } != 0;
        indexes
            && !item.is_exact_instance_of::<PyArray>()
            && !item.is_instance_of::<PyUntypedArray>()
            && !item.is_exact_instance_of::<PyBool>()
    };
    match is_integer.then(|| item.extract()) {
        Some(Ok(index)) => Ok(Some(Index::At(index))),
        Some(Err(_)) if item.is_instance_of::<PyInt>() => {
            raise!(Index, "index {} is out of bounds", *item)
        }
        _ => Ok(None),
    }
}

/// A key as Python passed it. Each array stands in for the `None` in its place.
#[derive(Default)]
struct Parsed<'a> {
    items: SmallVec<[Option<Index>; 4]>,
    arrays: SmallVec<[ArrayLike<'a>; 1]>,
}

impl<'a> Parsed<'a> {
    #[inline]
    fn read(&mut self, key: &'a Bound<'_, PyAny>) -> Result<()> {
        let Ok(tuple) = key.cast::<PyTuple>() else { return self.push(key.as_borrowed()) };
        if tuple.len() > LONGEST_KEY {
            raise!(Index, "{} indices are too many for any array", tuple.len());
        }
        tuple.iter_borrowed().try_for_each(|item| self.push(item))
    }

    #[inline]
    fn push(&mut self, item: Borrowed<'a, '_, PyAny>) -> Result<()> {
        let index = basic(item)?;
        self.items.push(index);
        if index.is_none() {
            match ArrayLike::read_indices(item) {
                Ok(array) => self.arrays.push(array),
                Err(error) if error.is::<pyo3::exceptions::PyTypeError>(item.py()) => raise!(
                    Index,
                    "an index is an integer, a slice, `...`, None or an array of integers or bools, not this {}",
                    item.get_type().name()?
                ),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn keys(&self) -> SmallVec<[Key<'_>; 4]> {
        let mut arrays = self.arrays.iter().map(|array| Key::Array(array));
        self.items
            .iter()
            .filter_map(|item| item.map(Key::Basic).or_else(|| arrays.next()))
            .collect()
    }

    fn weight(&self, x: &Array) -> usize {
        door::weight(self.arrays.iter().map(|array| &**array).chain([x]))
    }
}

/// Runs `work`, which writes `values` to `target` in place.
fn write(
    mut target: Array,
    values: &Bound<'_, PyAny>,
    weight: usize,
    work: impl FnOnce(&mut Array, &Array) -> nthdim::Result<()> + Send,
) -> Result<()> {
    let py = values.py();
    let values = crate::store::values_for(&target, values.as_borrowed())?;
    let weight = weight.saturating_add(door::weight([&target, &values]));
    door::run(py, weight, || work(&mut target, &values))
}

/// What a basic key picks: a view, or one element as a scalar.
#[inline]
fn pick(py: Python<'_>, x: &Array, key: &[Index]) -> Result<PyArray> {
    let part = match x.in_memory() {
        Some(_) => x.slice(key)?,
        None => door::run(py, usize::MAX, || x.slice(key))?,
    };
    Ok(if key.contains(&Index::Ellipsis) { part.into() } else { PyArray::result(part) })
}

#[pymethods]
impl PyArray {
    fn __getitem__(&self, py: Python<'_>, key: &Bound<'_, PyAny>) -> Result<Self> {
        let x = self.array()?;
        if let Some(index) = basic(key.as_borrowed())? {
            return pick(py, &x, &[index]);
        }
        let mut parsed = Parsed::default();
        parsed.read(key)?;
        if parsed.arrays.is_empty() {
            let key: SmallVec<[Index; 4]> = parsed.items.iter().flatten().copied().collect();
            return pick(py, &x, &key);
        }
        door::run(py, parsed.weight(&x), || x.index(&parsed.keys())).map(Self::result)
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, values: &Bound<'_, PyAny>) -> Result<()> {
        let mut parsed = Parsed::default();
        parsed.read(key)?;
        let is_mask = matches!(&parsed.arrays[..], [mask] if mask.dtype() == DType::Bool);
        let x = if is_mask { self.target_of_mask()? } else { self.target()? };
        let weight = parsed.weight(&x);
        write(x, values, weight, |x, values| x.assign(&parsed.keys(), values))
    }

    fn __delitem__(&self, _key: &Bound<'_, PyAny>) -> Result<()> {
        raise!(Value, "cannot delete the elements of an array")
    }

    fn __len__(&self) -> Result<usize> {
        match self.array()?.shape().first() {
            Some(&nthdim_core::op::UNKNOWN_LEN) => {
                raise!(Type, "the length depends on the data; compute the array first")
            }
            Some(&len) => Ok(len),
            None => raise!(Type, "an array of rank 0 has no length"),
        }
    }

    fn __contains__(slf: &Bound<'_, Self>, value: &Bound<'_, PyAny>) -> Result<bool> {
        let equal = slf.rich_compare(value, pyo3::basic::CompareOp::Eq)?;
        let equal: ArrayLike<'_> = equal.extract()?;
        door::run(slf.py(), door::weight([&*equal]), || equal.any(..)?.item())
    }

    fn __iter__(slf: Bound<'_, Self>) -> Result<Rows> {
        let len = slf.get().__len__()?;
        let x = slf.get().array()?.into_owned();
        if x.is_deferred() {
            door::run(slf.py(), usize::MAX, || x.compute_if_small())?;
        }
        Ok(Rows { len, array: slf.unbind(), next: AtomicUsize::new(0) })
    }

    /// Sets every element to `value`.
    fn fill(&self, value: &Bound<'_, PyAny>) -> Result<()> {
        write(self.target()?, value, 0, |x, value| x.assign(&[], value))
    }

    /// As `nthdim.take`.
    #[pyo3(signature = (indices, axis=None))]
    fn take(
        slf: &Bound<'_, Self>,
        indices: &Bound<'_, PyAny>,
        axis: Option<isize>,
    ) -> Result<Self> {
        take(slf.extract()?, indices, axis)
    }

    /// As `nthdim.compress`.
    #[pyo3(signature = (condition, axis=None))]
    fn compress(
        slf: &Bound<'_, Self>,
        condition: ArrayLike<'_>,
        axis: Option<isize>,
    ) -> Result<Self> {
        compress(slf.py(), condition, slf.extract()?, axis)
    }

    /// As `nthdim.nonzero`.
    fn nonzero<'py>(slf: &Bound<'py, Self>) -> Result<Bound<'py, PyTuple>> {
        nonzero(slf.py(), slf.extract()?)
    }
}

/// An iterator over the first axis.
#[pyclass(frozen, module = "nthdim")]
struct Rows {
    array: Py<PyArray>,
    len: usize,
    next: AtomicUsize,
}

#[pymethods]
impl Rows {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__(&self, py: Python<'_>) -> Result<Option<PyArray>> {
        let index = self.next.fetch_add(1, Ordering::Relaxed);
        if index >= self.len {
            return Ok(None);
        }
        pick(py, &*self.array.get().array()?, &[index.into()]).map(Some)
    }
}

/// `x` and `axis`, or for `None` the flattened `x` and its only axis.
pub(crate) fn or_flat<R>(
    x: &Array,
    axis: Option<isize>,
    work: impl FnOnce(&Array, isize) -> nthdim::Result<R>,
) -> nthdim::Result<R> {
    match axis {
        Some(axis) => work(x, axis),
        None if x.ndim() == 1 => work(x, 0),
        None => work(&x.ravel()?, 0),
    }
}

/// The elements of `x` at `indices` along `axis`; for `None`, those of the flattened `x`.
#[pyfunction]
#[pyo3(signature = (x, indices, /, axis=None))]
fn take(x: ArrayLike<'_>, indices: &Bound<'_, PyAny>, axis: Option<isize>) -> Result<PyArray> {
    let (py, indices) = (indices.py(), ArrayLike::read_indices(indices.as_borrowed())?);
    door::compute(py, &[&x, &indices], || or_flat(&x, axis, |x, axis| x.take(&indices, axis)))
}

/// For each lane of `x` along `axis`, its elements at the matching lane of `indices`.
#[pyfunction]
#[pyo3(signature = (x, indices, /, axis=Some(-1)), text_signature = "(x, indices, /, axis=-1)")]
fn take_along_axis(
    py: Python<'_>,
    x: ArrayLike<'_>,
    indices: ArrayLike<'_>,
    axis: Option<isize>,
) -> Result<PyArray> {
    door::compute(py, &[&x, &indices], || {
        or_flat(&x, axis, |x, axis| x.take_along_axis(&indices, axis))
    })
}

/// The target of a function that works in place: an array of ours, or an ndarray.
pub(crate) fn target(x: &Bound<'_, PyAny>) -> Result<Array> {
    if let Ok(ours) = x.cast::<PyArray>() {
        return ours.get().target();
    }
    // A misaligned ndarray is read as a copy, which nobody aliases.
    let array = x.cast::<PyUntypedArray>().ok().map(ArrayLike::in_place).transpose()?;
    match array.filter(|x| x.in_memory().is_none_or(|x| x.is_aliased())) {
        Some(array) => PyArray::from(array.array.into_owned()).target(),
        None => raise!(Type, "cannot write in place to this {}", x.get_type().name()?),
    }
}

/// Writes `values` to the elements of `x` that `take_along_axis` reads, in place.
#[pyfunction]
#[pyo3(signature = (x, indices, values, /, axis=-1), text_signature = "(x, indices, values, /, axis=-1)")]
fn put_along_axis(
    x: &Bound<'_, PyAny>,
    indices: ArrayLike<'_>,
    values: &Bound<'_, PyAny>,
    axis: isize,
) -> Result<()> {
    write(target(x)?, values, door::weight([&*indices]), |x, values| {
        x.put_along_axis(&indices, values, axis)
    })
}

/// Writes `values` into `x`, in place, as the block that begins at the coordinates `start`.
///
/// If the block does not fit, that is an error and nothing is written.
#[pyfunction]
fn update_slice(x: &Bound<'_, PyAny>, values: &Bound<'_, PyAny>, start: Ints) -> Result<()> {
    let Ok(start) = start.lengths() else {
        raise!(Index, "update_slice: start {} is negative", Tuple(&start))
    };
    write(target(x)?, values, 0, |x, values| x.update_slice(values, &start))
}

/// The positions of `x` along `axis` where the 1-D `condition` is true.
#[pyfunction]
#[pyo3(signature = (condition, x, /, axis=None))]
fn compress(
    py: Python<'_>,
    condition: ArrayLike<'_>,
    x: ArrayLike<'_>,
    axis: Option<isize>,
) -> Result<PyArray> {
    if condition.ndim() != 1 {
        raise!(Value, "compress: a condition of shape {} is not 1-D", Tuple(condition.shape()));
    }
    door::compute(py, &[&condition, &x], || {
        or_flat(&x, axis, |x, axis| match condition.dtype() {
            DType::Bool if x.shape() == condition.shape() && matches!(axis, 0 | -1) => {
                x.index(&[Key::Array(&condition)])
            }
            _ => x.take(&condition.nonzero()?[0], axis),
        })
    })
}

/// The coordinates of the elements that are not zero: a tuple with an int64 array for each axis.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub(crate) fn nonzero<'py>(py: Python<'py>, x: ArrayLike<'_>) -> Result<Bound<'py, PyTuple>> {
    args::tuple(py, door::run(py, door::weight([&*x]), || x.nonzero())?)
}

/// The flat indices of the elements that are not zero.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn flatnonzero(py: Python<'_>, x: ArrayLike<'_>) -> Result<PyArray> {
    door::compute(py, &[&x], || or_flat(&x, None, |x, _| Ok(x.nonzero()?.swap_remove(0))))
}

/// The coordinates of the elements that are not zero, one row for each.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn argwhere(py: Python<'_>, x: ArrayLike<'_>) -> Result<PyArray> {
    door::compute(py, &[&x], || Array::stack(&x.nonzero()?.iter().collect::<Vec<_>>(), 1))
}

/// The row-major indices into the shape `dims` of coordinates, given as one array for each axis.
#[pyfunction]
fn ravel_multi_index(
    py: Python<'_>,
    multi_index: &Bound<'_, PyAny>,
    dims: Ints,
) -> Result<PyArray> {
    let shape = dims.lengths()?;
    args::with_arrays(&args::items(multi_index)?, |arrays| {
        door::compute(py, arrays, || Array::ravel_multi_index(arrays, &shape))
    })
}

/// The coordinates in `shape` of row-major `indices`: a tuple with an int64 array for each axis.
#[pyfunction]
fn unravel_index<'py>(
    py: Python<'py>,
    indices: ArrayLike<'_>,
    shape: Ints,
) -> Result<Bound<'py, PyTuple>> {
    let shape = shape.lengths()?;
    let coordinates = door::run(py, door::weight([&*indices]), || indices.unravel_index(&shape))?;
    Ok(PyTuple::new(py, coordinates.into_iter().map(PyArray::result))?)
}

/// Whether two arrays have the same shape and values. With `equal_nan`, NaN equals NaN.
#[pyfunction]
#[pyo3(signature = (a, b, /, equal_nan=false))]
fn array_equal(
    py: Python<'_>,
    a: ArrayLike<'_>,
    b: ArrayLike<'_>,
    equal_nan: bool,
) -> Result<bool> {
    door::run(py, door::weight([&*a, &*b]), || a.array_equal(&b, equal_nan))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, take, take_along_axis, put_along_axis, update_slice, compress);
    add_functions!(module, nonzero, flatnonzero, argwhere, ravel_multi_index, unravel_index);
    add_functions!(module, array_equal);
    Ok(())
}
