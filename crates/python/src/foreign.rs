//! Other libraries' arrays as arguments. Small ones are loaded, and large ones are streamed.
//!
//! `nthdim._foreign` knows the libraries. Here is the choice, which needs the memory budget.

use nthdim::Array;
use numpy::PyUntypedArray;
use numpy::npyffi::{self, NpyTypes};
use pyo3::prelude::*;

use crate::{PyArray, Result, adapter, dlpack, engine, ndarray};

/// No budget is so small that this many bytes would be streamed, so they need not look it up.
const ALWAYS_HELD: usize = 32 << 10;

pub(crate) enum Read<'py> {
    Ours(Array),
    /// An object that is in memory and hides no mask.
    ForNumPy(Bound<'py, PyAny>),
}

/// Whether `x` is too large to be held in memory beside `held` bytes.
#[inline]
fn is_streamed(py: Python<'_>, x: &Array, held: usize) -> Result<bool> {
    let bytes = x.size().saturating_mul(x.itemsize()).saturating_add(held);
    Ok(bytes > ALWAYS_HELD && engine::run(py, 0, || Ok(nthdim::is_worth_streaming(bytes)))?)
}

/// The array over the memory of an ndarray, or a stored one if that is a large memory map.
#[inline]
pub(crate) fn from_ndarray(array: &Bound<'_, PyUntypedArray>, held: &mut usize) -> Result<Array> {
    let x = Array::from(ndarray::from_numpy(array)?);
    if is_streamed(array.py(), &x, *held)? {
        let wrapped = adapter::call(array.py(), "nthdim._foreign", "wrap_if_mapped", (array,))?;
        if let Ok(wrapped) = wrapped.cast::<PyArray>() {
            return Ok(wrapped.get().array()?.into_owned());
        }
    }
    *held = held.saturating_add(x.size().saturating_mul(x.itemsize()));
    Ok(x)
}

fn is_numpys(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: any object can be asked, and the type is NumPy's base class of scalars.
    let is_scalar = || unsafe {
        let scalar = npyffi::get_type_object(object.py(), NpyTypes::PyGenericArrType_Type);
        pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), scalar) != 0
    };
    object.is_instance_of::<PyUntypedArray>() || is_scalar()
}

/// Reads any object other than our arrays, Python's numbers and plain lists of those.
pub(crate) fn read<'py>(object: &Bound<'py, PyAny>, held: &mut usize) -> Result<Read<'py>> {
    let py = object.py();
    if is_numpys(object) {
        return Ok(Read::ForNumPy(object.clone()));
    } else if dlpack::is_on_gpu(object) {
        return Ok(Read::Ours(dlpack::borrow(object, false, None)?));
    }
    let (found, may_load): (Bound<'py, PyAny>, bool) =
        adapter::call(py, "nthdim._foreign", "argument", (object,))?.extract()?;
    let Ok(ours) = found.cast::<PyArray>() else { return Ok(Read::ForNumPy(found)) };
    let x = ours.get().array()?.into_owned();
    if !may_load || is_streamed(py, &x, *held)? {
        return Ok(Read::Ours(x));
    }
    *held += x.size() * x.itemsize();
    engine::run(py, usize::MAX, || x.compute()).map(Read::Ours)
}
