//! Pickling. An array on disk is pickled as its path, and any other by its values.

use nthdim::store::Stored;
use nthdim::{Array, Device};
use nthdim_core::index::Pick;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use super::PyArray;
use crate::{Result, engine, store};

/// The pick as an item of a Python key.
fn key_item(py: Python<'_>, pick: Pick) -> PyResult<Bound<'_, PyAny>> {
    match pick {
        Pick::At(index) => index.into_bound_py_any(py),
        Pick::NewAxis => Ok(py.None().into_bound(py)),
        Pick::Range { start, len, step } => {
            let stop = Some(start as isize + len as isize * step).filter(|&stop| stop >= 0);
            py.get_type::<PySlice>().call1((start, stop, step))
        }
    }
}

/// The call that takes the same view again, if it is one of an array on disk.
fn view_again<'py>(py: Python<'py>, stored: &Stored) -> Result<Option<Bound<'py, PyTuple>>> {
    if !stored.is_view() || stored.path().is_none() || stored.shape().contains(&0) {
        return Ok(None);
    }
    // Opening it fails if the array has been resized since, as reading it would.
    let view = engine::run(py, usize::MAX, || Ok(stored.reader()?.view().clone()))?;
    let (picks, axes) = view.as_picks();
    let mut key = picks.0.iter().map(|&pick| key_item(py, pick)).collect::<PyResult<Vec<_>>>()?;
    key.push(py.Ellipsis().into_bound(py));
    let whole = PyArray::from(Array::from(stored.whole()));
    let restore = py.get_type::<PyArray>().getattr("_pick_and_permute")?;
    Ok(Some((restore, (whole, PyTuple::new(py, key)?, axes.to_vec())).into_pyobject(py)?))
}

#[pymethods]
impl PyArray {
    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyTuple>> {
        let x = &self.array;
        if let Some(call) = store::reopening(py, x)? {
            return Ok(call);
        } else if let Some(call) = x.as_stored().map_or(Ok(None), |x| view_again(py, x))? {
            return Ok(call);
        } else if self.is_scalar {
            let element = py.import("operator")?.getattr("getitem")?;
            return Ok((element, (Self::from(x.detached()?), ())).into_pyobject(py)?);
        }
        let load = || nthdim::compute_within_budget("pickle", &[x]);
        let loaded = Self::from(engine::run(py, engine::elements([x]), load)?.swap_remove(0));
        // NumPy would restore read-only memory as such, where a copy should be free to change.
        let read_only = x.in_memory().is_some_and(|dense| !dense.is_writable());
        let values = loaded.__array__(py, None, read_only.then_some(true))?;
        let asarray = py.import("nthdim")?.getattr("asarray")?;
        if x.device() != Device::Cpu {
            let to_device = py.get_type::<Self>().getattr("to_device")?;
            return Ok((to_device, (asarray.call1((values,))?, self.device())).into_pyobject(py)?);
        }
        Ok((asarray, (values,)).into_pyobject(py)?)
    }

    /// Restores a pickled view.
    fn _pick_and_permute<'py>(
        this: &Bound<'py, Self>,
        key: &Bound<'py, PyTuple>,
        axes: Vec<usize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.get_item(key)?.call_method1("transpose", (axes,))
    }
}
