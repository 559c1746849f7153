//! Arrays of other libraries as stored arrays.

use nthdim::store::Source;
use nthdim::{Array, ByteOrder, DType, Error, ErrorKind};
use nthdim_core::{Dense, Shape};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use crate::args::Ints;
use crate::dtype::Descr;
use crate::{ArrayLike, PyArray, Result, door};

struct Wrapped {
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
        let values = self.source.bind(py).get_item(PyTuple::new(py, ranges.iter().map(slice))?)?;
        let values = py.import("nthdim._mappings")?.call_method1("unmasked", (values,))?;
        let values: ArrayLike<'_> = values.extract()?;
        Ok(values.dense()?.into_owned())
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
        Python::attach(|py| {
            self.slice(py, ranges).map_err(|exception| {
                let exception = PyErr::from(exception);
                let error =
                    Error::new(ErrorKind::Io, format!("the wrapped source raised {exception}"));
                door::raise_later(exception);
                error
            })
        })
    }
}

/// A read-only stored array over anything with `shape`, `dtype` and slicing.
///
/// That may be an h5py dataset, a netCDF variable or a Blosc2 array. Each part is read from it when
/// it is needed, so `save(path, wrap(source))` converts it in bounded memory.
#[pyfunction]
pub(super) fn wrap(source: Bound<'_, PyAny>) -> Result<PyArray> {
    if !["shape", "dtype", "__getitem__"].iter().all(|name| source.hasattr(*name).unwrap_or(false))
    {
        let name = source.get_type().name()?;
        return Err(
            PyTypeError::new_err(format!("wrap: a {name} lacks shape, dtype or slicing")).into()
        );
    }
    let lengths = |name| source.getattr(name)?.extract::<Ints>()?.lengths();
    let (shape, dtype) = (lengths("shape")?, source.getattr("dtype")?.extract()?);
    let block =
        lengths("chunks").ok().filter(|block| block.len() == shape.len() && !block.contains(&0));
    let mut wrapped = Wrapped { source: source.clone().unbind(), shape, dtype, block };
    // A netCDF variable that is packed gives another dtype than the one that it declares.
    if source.hasattr("scale_factor")? && !wrapped.shape.contains(&0) {
        let first = wrapped.slice(source.py(), &vec![(0, 1, 1); wrapped.shape.len()])?;
        wrapped.dtype = Descr::of(&first.into());
    }
    Ok(Array::wrap(wrapped)?.into())
}
