//! Arrays of other libraries as stored arrays.

use nthdim::store::Source;
use nthdim::{Array, ByteOrder, DType, Error, ErrorKind};
use nthdim_core::{Dense, Shape};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use crate::args::Ints;
use crate::dtype::Descr;
use crate::{PyArray, Result, adapter, engine, ndarray};

struct Wrapped {
    /// A `nthdim._foreign.Source`.
    source: Py<PyAny>,
    shape: Shape,
    dtype: Descr,
    block: Option<Shape>,
}

impl Wrapped {
    fn slice(&self, py: Python<'_>, ranges: &[(usize, usize, usize)]) -> Result<Dense> {
        let slice = |&(start, step, len): &(usize, usize, usize)| {
            PySlice::new(py, start as isize, (start + (len - 1) * step + 1) as isize, step as isize)
        };
        let key = PyTuple::new(py, ranges.iter().map(slice))?;
        ndarray::from_numpy(adapter::call_method(self.source.bind(py), "read", (key,))?.cast()?)
    }
}

impl Source for Wrapped {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> (DType, ByteOrder) {
        (self.dtype.dtype, self.dtype.byte_order)
    }

    fn block_shape(&self) -> Option<&[usize]> {
        self.block.as_deref()
    }

    fn read(&self, ranges: &[(usize, usize, usize)]) -> nthdim::Result<Dense> {
        let read = Python::try_attach(|py| {
            self.slice(py, ranges).map_err(|exception| {
                // Printing the exception could run Python code, and the caller gets it anyway.
                engine::raise_later(exception.into());
                Error::new(ErrorKind::Io, "the wrapped source raised an exception")
            })
        });
        read.unwrap_or_else(|| Err(Error::new(ErrorKind::Io, "Python is exiting")))
    }
}

/// A read-only stored array over anything with `shape`, `dtype` and slicing.
///
/// That may be an h5py dataset, a netCDF variable or a Dask array. Each part is read from it when
/// it is needed, so `save(path, wrap(source))` converts it in bounded memory.
///
/// Masked cells read as NaN or NaT, so integers that may be masked read as floats.
#[pyfunction]
pub(super) fn wrap(source: Bound<'_, PyAny>) -> Result<PyArray> {
    let source = adapter::call(source.py(), "nthdim._foreign", "source", (source,))?;
    let lengths = |name| source.getattr(name)?.extract::<Ints>()?.lengths();
    let shape = lengths("shape")?;
    let block =
        lengths("chunks").ok().filter(|block| block.len() == shape.len() && !block.contains(&0));
    let dtype = source.getattr("dtype")?.extract()?;
    Ok(Array::wrap(Wrapped { source: source.unbind(), shape, dtype, block })?.into())
}
